//! What each volume type allows, and the one modification that takes a disk to what was asked.
//!
//! AWS adds types over time, so a type that is not listed here passes and EC2 judges it.

use std::ops::RangeInclusive;

use super::{Change, Disk, Settings, Shape};
use crate::resize::size::Size;

/// Why EC2 would refuse a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Breach {
    Size(String),
    Settings(String),
}

/// What gp3 gives at any size, and what gp2 bursts to.
const BASELINE_IOPS: u32 = 3000;
const IOPS_PER_MIB_PER_SECOND: u32 = 4;

struct Limits {
    gib: RangeInclusive<u64>,
    /// `None` where the value cannot be provisioned.
    iops: Option<RangeInclusive<u32>>,
    throughput: Option<RangeInclusive<u32>>,
    /// `None` where AWS's ratios are not known to us.
    iops_per_gib: Option<u64>,
}

impl Limits {
    fn of(volume_type: &str) -> Option<Self> {
        let (gib, iops, throughput, iops_per_gib) = match volume_type {
            "gp2" => (1..=16_384, None, None, None),
            "gp3" => (1..=65_536, Some(3000..=80_000), Some(125..=2000), Some(500)),
            "gp3a" => (1..=65_536, Some(1000..=80_000), Some(125..=2000), None),
            "io1" => (4..=16_384, Some(100..=64_000), None, Some(50)),
            "io2" => (4..=65_536, Some(100..=256_000), None, Some(1000)),
            "io2a" => (4..=65_536, Some(100..=256_000), None, None),
            "st1" | "sc1" => (125..=16_384, None, None, None),
            "standard" => (1..=1024, None, None, None),
            _ => return None,
        };
        Some(Self { gib, iops, throughput, iops_per_gib })
    }

    /// The IOPS that a disk of this size may have. The type's least is allowed at any size.
    fn iops_at(&self, gib: u64) -> Option<RangeInclusive<u32>> {
        let range = self.iops.as_ref()?;
        let by_size = self.iops_per_gib.map_or(u32::MAX, |ratio| narrow(ratio.saturating_mul(gib)));
        Some(*range.start()..=nearest(by_size, range))
    }

    fn throughput_at(&self, iops: Option<u32>) -> Option<RangeInclusive<u32>> {
        let range = self.throughput.as_ref()?;
        let by_iops = self.iops_per_gib.and(iops).map_or(u32::MAX, |iops| iops / IOPS_PER_MIB_PER_SECOND);
        Some(*range.start()..=nearest(by_iops, range))
    }
}

fn narrow(value: u64) -> u32 {
    value.try_into().unwrap_or(u32::MAX)
}

fn nearest(value: u32, range: &RangeInclusive<u32>) -> u32 {
    value.min(*range.end()).max(*range.start())
}

impl Shape {
    /// What the disk is once the change has been made.
    pub fn after(&self, change: &Change) -> Shape {
        let asked = &change.settings;
        let volume_type = asked.volume_type.as_ref().unwrap_or(&self.volume_type);
        let kept = |value: Option<u32>| value.filter(|_| *volume_type == self.volume_type);
        Shape {
            gib: change.gib.unwrap_or(self.gib),
            volume_type: volume_type.clone(),
            iops: asked.iops.or(kept(self.iops)),
            throughput: asked.throughput.or(kept(self.throughput)),
        }
    }

    /// The most IOPS that the disk delivers, bursts included.
    fn peak_iops(&self) -> u32 {
        match self.volume_type.as_str() {
            "gp2" => nearest(narrow(self.gib.saturating_mul(3)), &(BASELINE_IOPS..=16_000)),
            _ => self.iops.unwrap_or(BASELINE_IOPS),
        }
    }

    /// The most MiB/s that the disk delivers, bursts included. EC2 reports it for gp3 alone.
    fn peak_throughput(&self) -> u32 {
        let per_tib = |rate: u64| narrow(self.gib.saturating_mul(rate).div_ceil(1024));
        let by_iops = self.peak_iops() / IOPS_PER_MIB_PER_SECOND;
        match self.volume_type.as_str() {
            "gp2" if self.gib <= 170 => 128,
            "gp2" => 250,
            "io1" => by_iops.min(500).max(self.peak_iops() / 64),
            "io2" | "io2a" => by_iops.min(4000),
            "st1" => per_tib(250).min(500),
            "sc1" => per_tib(80).min(250),
            _ => self.throughput.unwrap_or(0),
        }
    }
}

/// The change that gives a disk `target` and `settings`, or `None` if it has them. It never shrinks.
pub fn wanted(now: &Shape, target: Size, settings: &Settings) -> Option<Change> {
    let gib = Some(target.gib()).filter(|&gib| gib > now.gib);
    let settings = match settings.volume_type.as_ref().filter(|&asked| *asked != now.volume_type) {
        None => Settings {
            volume_type: None,
            iops: settings.iops.filter(|&iops| Some(iops) != now.iops),
            throughput: settings.throughput.filter(|&throughput| Some(throughput) != now.throughput),
        },
        // AWS's documents disagree on what an omitted value becomes when the type changes.
        Some(volume_type) => {
            let limits = Limits::of(volume_type);
            let iops = settings.iops.or_else(|| {
                Some(nearest(now.peak_iops(), &limits.as_ref()?.iops_at(gib.unwrap_or(now.gib))?))
            });
            let throughput = settings
                .throughput
                .or_else(|| Some(nearest(now.peak_throughput(), &limits.as_ref()?.throughput_at(iops)?)));
            Settings { volume_type: Some(volume_type.clone()), iops, throughput }
        }
    };
    // A call that changes nothing would still use one of the disk's four modifications a day.
    Some(Change { gib, settings }).filter(|change| *change != Change::default())
}

/// The IOPS that the CSI driver insists on at this size. With any other, it asks for a second modification,
/// which EBS refuses for as long as the first is optimizing, and the filesystem stays small until then.
pub fn iops_of_driver(disk: &Disk, target: Size, settings: &Settings) -> Option<u32> {
    let by_ratio = narrow(target.gib().saturating_mul(disk.iops_per_gib?.into()));
    match Limits::of(settings.volume_type.as_ref().unwrap_or(&disk.shape.volume_type)) {
        Some(limits) => Some(nearest(by_ratio, &limits.iops_at(target.gib())?)),
        None => Some(by_ratio),
    }
}

/// Whether a disk of this type can be as large as `target`.
pub fn check_size(volume_type: &str, target: Size) -> Result<(), Breach> {
    let (gib, Some(limits)) = (target.gib(), Limits::of(volume_type)) else {
        return Ok(());
    };
    let most = *limits.gib.end();
    if gib <= most {
        return Ok(());
    }
    let larger = Limits::of("gp3").map(|gp3| *gp3.gib.end()).filter(|&reach| gib <= reach);
    let or_else = larger.map(|reach| format!(", or change the type to gp3 or io2, which reach {reach}Gi"));
    Err(Breach::Size(format!(
        "{gib}Gi is above the {most}Gi that an EBS {volume_type} disk can have; ask for at most {most}Gi{}",
        or_else.unwrap_or_default()
    )))
}

/// `None` for a type that is not known.
pub fn largest(volume_type: &str) -> Option<Size> {
    Limits::of(volume_type).map(|limits| Size::from_gib(*limits.gib.end()))
}

/// Whether EC2 would take this change for this disk.
pub fn check(disk: &Disk, change: &Change) -> Result<(), Breach> {
    let after = disk.shape.after(change);
    check_multi_attach(disk, change)?;
    if change.gib.is_some() || change.settings.volume_type.is_some() {
        check_size(&after.volume_type, Size::from_gib(after.gib))?;
    }
    // Values that the disk already has are EC2's business, even where this table disagrees.
    match Limits::of(&after.volume_type) {
        Some(limits) if change.settings != Settings::default() => {
            check_settings(&limits, &after, &change.settings).map_err(Breach::Settings)
        }
        _ => Ok(()),
    }
}

fn check_multi_attach(disk: &Disk, change: &Change) -> Result<(), Breach> {
    let volume_type = disk.shape.volume_type.as_str();
    let cannot = |what: &str| {
        format!(
            "an {volume_type} disk with Multi-Attach cannot change its {what}; \
             detach it and turn Multi-Attach off first"
        )
    };
    match volume_type {
        _ if !disk.multi_attach => Ok(()),
        "io1" if change.gib.is_some() => Err(Breach::Size(cannot("size"))),
        "io1" if change.settings.iops.is_some() => Err(Breach::Settings(cannot("IOPS"))),
        "io1" | "io2" if change.settings.volume_type.is_some() => Err(Breach::Settings(cannot("type"))),
        _ => Ok(()),
    }
}

fn check_settings(limits: &Limits, after: &Shape, asked: &Settings) -> Result<(), String> {
    let Shape { gib, volume_type, .. } = after;
    let least = *limits.gib.start();
    if *gib < least {
        return Err(format!(
            "{volume_type} disks have at least {least}Gi and this one would have {gib}Gi; \
             grow it in the same request"
        ));
    }
    check_range(volume_type, "IOPS", asked.iops, limits.iops.as_ref())?;
    check_range(volume_type, "MiB/s of throughput", asked.throughput, limits.throughput.as_ref())?;

    if let (Some(iops), Some(allowed), Some(ratio)) = (asked.iops, limits.iops_at(*gib), limits.iops_per_gib)
        && iops > *allowed.end()
    {
        return Err(format!(
            "{volume_type} allows {ratio} IOPS per Gi, so {gib}Gi can have {} and not {iops}; \
             ask for fewer or for at least {}Gi",
            allowed.end(),
            u64::from(iops).div_ceil(ratio)
        ));
    }
    if let (Some(throughput), Some(iops), Some(allowed)) =
        (after.throughput, after.iops, limits.throughput_at(after.iops))
        && throughput > *allowed.end()
    {
        return Err(format!(
            "{volume_type} allows 1 MiB/s per {IOPS_PER_MIB_PER_SECOND} IOPS, so {iops} IOPS carry {} MiB/s \
             and not {throughput}; ask for less throughput or for at least {} IOPS",
            allowed.end(),
            throughput.saturating_mul(IOPS_PER_MIB_PER_SECOND)
        ));
    }
    Ok(())
}

fn check_range(
    volume_type: &str,
    unit: &str,
    asked: Option<u32>,
    allowed: Option<&RangeInclusive<u32>>,
) -> Result<(), String> {
    match (asked, allowed) {
        (Some(asked), None) => Err(format!(
            "{volume_type} disks cannot be provisioned with {asked} {unit}; \
             leave that out or change the type to gp3"
        )),
        (Some(asked), Some(range)) if !range.contains(&asked) => {
            Err(format!("{volume_type} takes {} to {} {unit}, not {asked}", range.start(), range.end()))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Zero is unset.
    fn shape(volume_type: &str, gib: u64, iops: u32, throughput: u32) -> Shape {
        let Settings { iops, throughput, .. } = settings("", iops, throughput);
        Shape { gib, volume_type: volume_type.into(), iops, throughput }
    }

    fn settings(volume_type: &str, iops: u32, throughput: u32) -> Settings {
        Settings {
            volume_type: (!volume_type.is_empty()).then(|| volume_type.into()),
            iops: (iops > 0).then_some(iops),
            throughput: (throughput > 0).then_some(throughput),
        }
    }

    fn verdict(shape: Shape, multi_attach: bool, gib: u64, asked: &Settings) -> Result<(), Breach> {
        let change = wanted(&shape, Size::from_gib(gib), asked).unwrap();
        check(&Disk { shape, multi_attach, iops_per_gib: None, modification: None }, &change)
    }

    #[test]
    fn a_disk_that_has_it_all_needs_no_change() {
        let now = shape("gp3", 100, 3000, 125);
        for gib in [0, 99, 100] {
            assert_eq!(wanted(&now, Size::from_gib(gib), &settings("gp3", 3000, 125)), None);
        }
    }

    #[test]
    fn growth_rounds_up_and_sends_nothing_else() {
        let change =
            wanted(&shape("gp2", 400, 1200, 0), Size::from_bytes(500_000_000_000), &settings("", 0, 0));
        assert_eq!(change, Some(Change { gib: Some(466), settings: Settings::default() }));
    }

    #[test]
    fn a_new_type_keeps_the_performance_unless_asked_otherwise() {
        for (now, asked, sent) in [
            (shape("gp2", 170, 510, 0), settings("gp3", 0, 0), settings("gp3", 3000, 128)),
            (shape("gp2", 171, 513, 0), settings("gp3", 0, 0), settings("gp3", 3000, 250)),
            (shape("gp2", 2000, 6000, 0), settings("gp3", 0, 0), settings("gp3", 6000, 250)),
            (shape("gp2", 9000, 16_000, 0), settings("gp3", 0, 0), settings("gp3", 16_000, 250)),
            (shape("gp2", 2000, 6000, 0), settings("gp3", 3000, 125), settings("gp3", 3000, 125)),
            (shape("io1", 500, 10_000, 0), settings("gp3", 0, 0), settings("gp3", 10_000, 500)),
            (shape("gp3", 10, 3000, 125), settings("io1", 0, 0), settings("io1", 500, 0)),
            (shape("gp3", 10, 3000, 125), settings("gp2", 0, 0), settings("gp2", 0, 0)),
            (shape("gp3", 10, 3000, 125), settings("gp9", 0, 0), settings("gp9", 0, 0)),
        ] {
            assert_eq!(wanted(&now, Size::ZERO, &asked).unwrap().settings, sent, "{now:?}");
        }
    }

    #[test]
    fn a_change_of_type_alone_is_valid_and_is_wanted_only_once() {
        let types = ["gp2", "gp3", "gp3a", "io1", "io2", "io2a", "st1", "sc1"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let (from, to) = (types[random.usize(..8)], types[random.usize(..8)]);
            let now = shape(from, random.u64(125..16_000), random.u32(..256_000), random.u32(..2000));
            let (gib, asked) = (now.gib + 1, settings(to, 0, 0));
            let after = now.after(&wanted(&now, Size::from_gib(gib), &asked).unwrap());
            assert_eq!(wanted(&after, Size::from_gib(gib), &asked), None);
            assert_eq!(verdict(now, false, gib, &asked), Ok(()));
        }
    }

    #[test]
    fn the_maximum_size_is_that_of_the_type_the_disk_will_have() {
        let gp2 = || shape("gp2", 100, 300, 0);
        assert_eq!(verdict(gp2(), false, 16_384, &settings("", 0, 0)), Ok(()));
        assert!(matches!(verdict(gp2(), false, 16_385, &settings("", 0, 0)), Err(Breach::Size(_))));
        assert_eq!(verdict(gp2(), false, 16_385, &settings("gp3", 0, 0)), Ok(()));
        let large = shape("gp3", 20_000, 3000, 125);
        assert!(matches!(verdict(large, false, 0, &settings("gp2", 0, 0)), Err(Breach::Size(_))));
        assert_eq!(check_size("gp9", Size::MAX), Ok(()));
    }

    #[test]
    fn bad_settings_are_refused_with_the_way_out() {
        for (now, asked, way_out) in [
            (shape("gp3", 10, 3000, 125), settings("", 6000, 0), "at least 12Gi"),
            (shape("gp3", 10, 3000, 125), settings("", 0, 1000), "at least 4000 IOPS"),
            (shape("gp3", 100, 8000, 2000), settings("", 3000, 0), "at least 8000 IOPS"),
            (shape("gp3", 999, 3000, 125), settings("", 80_001, 0), "3000 to 80000"),
            (shape("gp3", 10, 3000, 125), settings("st1", 0, 0), "at least 125Gi"),
            (shape("gp2", 10, 100, 0), settings("", 4000, 0), "change the type to gp3"),
            (shape("io2", 10, 100, 0), settings("", 0, 500), "leave that out"),
        ] {
            let verdict = verdict(now, false, 0, &asked);
            assert!(matches!(&verdict, Err(Breach::Settings(text)) if text.contains(way_out)), "{verdict:?}");
        }
    }

    #[test]
    fn multi_attach_pins_all_of_io1_and_the_type_of_io2() {
        assert!(verdict(shape("io1", 10, 100, 0), true, 20, &settings("", 0, 0)).is_err());
        assert!(verdict(shape("io1", 10, 100, 0), true, 0, &settings("", 200, 0)).is_err());
        assert!(verdict(shape("io2", 10, 100, 0), true, 0, &settings("gp3", 0, 0)).is_err());
        assert_eq!(verdict(shape("io2", 10, 100, 0), true, 20, &settings("", 200, 0)), Ok(()));
    }
}
