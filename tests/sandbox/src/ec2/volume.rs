//! One disk and its modifications. Its state is a function of time, so a stale read is an earlier time.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Mishap, Refusal};

const DAY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub volume_type: String,
    pub gib: u32,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
}

impl Shape {
    /// With the performance that EC2 reports for the type when none is asked for.
    pub fn new(volume_type: &str, gib: u32) -> Self {
        let (iops, throughput) = match volume_type {
            "gp2" => (Some(gib.saturating_mul(3).clamp(100, 16_000)), None),
            "gp3" => (Some(3000), Some(125)),
            "io1" | "io2" => (Some(100), None),
            _ => (None, None),
        };
        Self { volume_type: volume_type.into(), gib, iops, throughput }
    }

    pub fn gp3(gib: u32) -> Self {
        Self::new("gp3", gib)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub modifying: Duration,
    pub optimizing: Duration,
    /// How far DescribeVolumes lags behind the truth.
    pub stale_volumes: Duration,
    /// How far DescribeVolumesModifications does.
    pub stale_modifications: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            modifying: Duration::from_millis(300),
            optimizing: Duration::from_secs(1),
            stale_volumes: Duration::ZERO,
            stale_modifications: Duration::ZERO,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Modifying,
    Optimizing,
    Completed,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Modification {
    pub original: Shape,
    pub target: Shape,
    pub start_time: Timestamp,
    /// When it leaves `Modifying`, and `Optimizing`. `None` while it is held.
    modified: Option<Timestamp>,
    optimized: Option<Timestamp>,
    fails: bool,
}

impl Modification {
    pub fn stage(&self, at: Timestamp) -> Stage {
        let past = |time: Option<Timestamp>| time.is_some_and(|time| time <= at);
        match (past(self.modified), past(self.optimized)) {
            (false, _) => Stage::Modifying,
            _ if self.fails => Stage::Failed,
            (true, false) => Stage::Optimizing,
            (true, true) => Stage::Completed,
        }
    }
}

#[derive(Default)]
pub struct Change {
    pub volume_type: Option<String>,
    pub gib: Option<u32>,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
}

pub struct Volume {
    created: Shape,
    pub modifications: Vec<Modification>,
    /// What counts against the four a day.
    pub starts: Vec<Timestamp>,
    pub timing: Timing,
    pub hold: Option<Stage>,
    pub mishaps: VecDeque<Mishap>,
    pub denied: bool,
    pub hidden: bool,
    pub multi_attach: bool,
    /// Tagged as by a class with `iopsPerGB` and `allowAutoIOPSIncreaseOnModify`.
    pub iops_per_gib: Option<u32>,
}

impl Volume {
    pub fn new(created: Shape, timing: Timing) -> Self {
        Self {
            created,
            modifications: Vec::new(),
            starts: Vec::new(),
            timing,
            hold: None,
            mishaps: VecDeque::new(),
            denied: false,
            hidden: false,
            multi_attach: false,
            iops_per_gib: None,
        }
    }

    pub fn latest(&self, at: Timestamp) -> Option<&Modification> {
        self.modifications.iter().rfind(|modification| modification.start_time <= at)
    }

    pub fn usable(&self, at: Timestamp) -> Shape {
        match self.latest(at) {
            Some(last) if last.stage(at) == Stage::Modifying => last.original.clone(),
            _ => self.described(at),
        }
    }

    /// DescribeVolumes shows the new values before they are usable, and takes them back on failure.
    pub fn described(&self, at: Timestamp) -> Shape {
        match self.latest(at) {
            None => self.created.clone(),
            Some(last) if last.stage(at) == Stage::Failed => last.original.clone(),
            Some(last) => last.target.clone(),
        }
    }

    pub fn release(&mut self, now: Timestamp) {
        self.hold = None;
        if let Some(last) = self.modifications.last_mut() {
            last.optimized.get_or_insert(match last.modified {
                Some(modified) => modified.max(now),
                None => now + self.timing.optimizing,
            });
            last.modified.get_or_insert(now);
        }
    }

    /// As on AWS, a call that changes nothing starts a modification all the same.
    pub fn modify(
        &mut self,
        id: &str,
        change: &Change,
        fails: bool,
        now: Timestamp,
    ) -> Result<Modification, Refusal> {
        if let Some(stage @ (Stage::Modifying | Stage::Optimizing)) = self.latest(now).map(|m| m.stage(now)) {
            let stage = format!("{stage:?}").to_uppercase();
            let message = format!("Volume {id} cannot be modified in modification state {stage}");
            return Err(Refusal::new(400, "IncorrectModificationState", &message));
        }
        self.starts.retain(|&start| start + DAY > now);
        if let [oldest, _, _, _, ..] = self.starts[..] {
            let message = format!(
                "You've reached the maximum modification rate per volume limit. Wait until {:.3} before \
                 you can issue the next modification request for this volume.",
                oldest + DAY
            );
            return Err(Refusal::new(400, "VolumeModificationRateExceeded", &message));
        }
        let original = self.usable(now);
        let target = target(&original, change)
            .map_err(|message| Refusal::new(400, "InvalidParameterValue", &message))?;
        let modified = Some(now + self.timing.modifying).filter(|_| self.hold != Some(Stage::Modifying));
        let optimized = modified.filter(|_| self.hold.is_none()).map(|time| time + self.timing.optimizing);
        let modification = Modification { original, target, start_time: now, modified, optimized, fails };
        self.starts.push(now);
        self.modifications.push(modification.clone());
        Ok(modification)
    }
}

/// A new type starts from its own defaults: the less kind of the two behaviours that AWS documents.
fn target(now: &Shape, change: &Change) -> Result<Shape, String> {
    let gib = change.gib.unwrap_or(now.gib);
    let volume_type = change.volume_type.as_deref().unwrap_or(&now.volume_type);
    let mut target = Shape::new(volume_type, gib);
    if volume_type == now.volume_type && volume_type != "gp2" {
        (target.iops, target.throughput) = (now.iops, now.throughput);
    }
    target.iops = change.iops.or(target.iops);
    target.throughput = change.throughput.or(target.throughput);

    let (most_gib, most_iops) = match volume_type {
        "gp2" | "st1" | "sc1" => (16_384, None),
        "gp3" | "gp3a" => (65_536, Some(gib.saturating_mul(500).clamp(3000, 80_000))),
        "io1" => (16_384, Some(gib.saturating_mul(50).min(64_000))),
        "io2" | "io2a" => (65_536, Some(gib.saturating_mul(1000).min(256_000))),
        _ if change.volume_type.is_none() => (u32::MAX, None),
        other => return Err(format!("Unsupported volume type '{other}' for volume modification.")),
    };
    let most_throughput = target.iops.filter(|_| volume_type.starts_with("gp3")).map(|iops| iops / 4);
    if gib < now.gib {
        Err("New size cannot be smaller than existing size".into())
    } else if gib > most_gib {
        Err(format!("Volume of {gib}GiB is too large; maximum is {most_gib}GiB."))
    } else if change.iops > most_iops {
        Err(format!("Volume iops is too high or not supported for {volume_type} volumes"))
    } else if change.throughput > most_throughput {
        Err(format!("Volume throughput is too high or not supported for {volume_type} volumes"))
    } else {
        Ok(target)
    }
}
