//! Checks a plan against what EBS allows, and prices it.

use std::collections::BTreeMap;

use crate::resize::{
    cluster::{Member, Volume},
    ebs::{self, Breach, Change, Cost, Disk, DiskId, Fault, Prices, Settings, Shape},
    objects::PersistentVolume,
    plan::{Intent, Mode, Plan},
    reason::{Notice, Reason, Refusal},
    size::Size,
    step::Observed,
};

/// The shape of an EBS disk as far as Kubernetes tells: the type is the one that its class asks for.
fn assumed_shape(member: &Member) -> Option<Shape> {
    let pv = member.pv.as_ref().filter(|pv| pv.is_ebs())?;
    let default = if pv.driver == PersistentVolume::IN_TREE_EBS { "gp2" } else { "gp3" };
    let volume_type = member.class.as_ref()?.disk_type.as_deref().unwrap_or(default).to_ascii_lowercase();
    Some(Shape { gib: member.disk_size().gib(), volume_type, iops: None, throughput: None })
}

/// What the size of a claim's disk costs, if it is on EBS and its class's type has a price.
pub fn monthly_usd(member: &Member, prices: &Prices) -> Option<f64> {
    let disk = prices.priced(&assumed_shape(member)?)?;
    Some((disk.usd_per_gib * disk.gib as f64 * 100.0).round() / 100.0)
}

/// What holds for all of a volume's EBS disks, by their classes' types.
pub struct EbsTerms {
    pub largest: Option<Size>,
    /// The dearest disk's. `None` unless every disk of the volume has a price.
    pub usd_per_gib: Option<f64>,
}

/// `None` if no disk of the volume is on EBS.
pub fn ebs_terms(volume: &Volume, prices: &Prices) -> Option<EbsTerms> {
    let bound = || volume.members.iter().filter(|member| member.is_bound());
    bound().find(|member| member.pv.as_ref().is_some_and(|pv| pv.is_ebs()))?;
    let price = |member| Some(prices.priced(&assumed_shape(member)?)?.usd_per_gib);
    Some(EbsTerms {
        largest: bound().filter_map(|member| ebs::largest(&assumed_shape(member)?.volume_type)).min(),
        usd_per_gib: bound().try_fold(0.0, |dearest: f64, member| Some(dearest.max(price(member)?))),
    })
}

/// For the disks that EC2 is not asked about.
pub fn check_type_limits(intent: &Intent, volume: &Volume) -> Result<(), Refusal> {
    let through_driver =
        |member: &&Member| !intent.is_direct(member, false) && member.disk_size() < intent.target();
    for member in volume.members.iter().filter(through_driver) {
        if let Some(shape) = assumed_shape(member) {
            ebs::check_size(&shape.volume_type, intent.target()).map_err(|breach| {
                let mut refusal = refuse(member, breach);
                refusal.message += "; that type is its class's, and mode ebs goes by the disk's own";
                refusal
            })?;
        }
    }
    Ok(())
}

/// The ModifyVolume calls that the plan would make.
pub fn changes(plan: &Plan, seen: &Observed) -> Vec<(DiskId, Change)> {
    let settings = plan.intent.ebs.clone().unwrap_or_default();
    let change = |(id, answer): (&DiskId, &Result<Option<ebs::Disk>, Fault>)| {
        Some((
            id.clone(),
            ebs::wanted(answer.as_ref().ok()?.as_ref()?.proven(), plan.intent.target(), &settings)?,
        ))
    };
    seen.disks.iter().filter_map(change).collect()
}

pub fn check(plan: &mut Plan, seen: &Observed, volume: &Volume, prices: &Prices) -> Result<(), Refusal> {
    let target = plan.intent.target();
    let (mut costs, mut priced) = (Vec::new(), BTreeMap::new());
    let mut price = |member: &Member, before: Option<&Shape>, change: &Change| {
        let added = before.and_then(|shape| prices.added_monthly_usd(shape, change));
        costs.push(added);
        if let Some((before, added)) = before.zip(added)
            && let Some(mut disk) = prices.priced(&before.after(change))
        {
            disk.usd_for_settings = added - disk.usd_per_gib * disk.gib.saturating_sub(before.gib) as f64;
            priced.insert(member.claim.meta.uid.clone(), disk);
        }
    };
    let mut smallest = None;
    for member in volume.members.iter().filter(|member| member.is_bound()) {
        let described = member.ebs_id().ok().and_then(|id| seen.disks.get_key_value(&id));
        let mut size = member.disk_size();
        match described {
            Some((_, Err(fault))) => return Err(fault.refusal(member.name())),
            Some((id, Ok(None))) => {
                let message = format!(
                    "EC2 has no volume {id}, the disk of claim {}; check that Headroom runs in its region and account",
                    member.name()
                );
                return Err(Refusal::new(Reason::DiskNotFound, message)
                    .with("claim", member.name())
                    .with("disk", id));
            }
            Some((_, Ok(Some(disk)))) => {
                size = size.max(Size::from_gib(disk.proven().gib));
                let settings = settings_for(plan, member, disk)?;
                if let Some(change) = ebs::wanted(disk.proven(), target, &settings) {
                    ebs::check(disk, &change).map_err(|breach| refuse(member, breach))?;
                    price(member, Some(disk.proven()), &change);
                }
            }
            None if member.ebs_id().is_ok() && size < target => {
                let change = Change { gib: Some(target.gib()), ..Change::default() };
                price(member, assumed_shape(member).as_ref(), &change);
            }
            None => {}
        }
        smallest = Some(smallest.map_or(size, |least: Size| least.min(size)));
    }
    // Kubernetes may not know of a disk that was grown by hand.
    if let Some(smallest) =
        smallest.filter(|&size| !seen.disks.is_empty() && plan.intent.size.is_some() && size > target)
    {
        return Err(super::size::shrink(&plan.intent, smallest));
    }

    if !costs.is_empty() {
        let progress = &mut plan.progress;
        progress.notice(
            Notice::EbsCooldown,
            "an EBS disk cannot grow again until this modification has finished optimizing, which can take hours, \
             nor more than four times in 24 hours; ask for enough now",
        );
        if plan.intent.mode != Mode::Ebs && target != target.round_up(Size::GI) {
            progress.notice(
                Notice::SizeRounded,
                format!("EBS counts whole GiB, so {target} gives disks of {}Gi", target.gib()),
            );
        }
        let total: Option<f64> = costs.into_iter().sum();
        progress.cost = total.filter(|usd| usd.is_finite()).map(|usd| Cost {
            added_monthly_usd: (usd * 100.0).round() / 100.0,
            region: prices.region.clone(),
            date: prices.date.clone(),
            disks: priced,
        });
    }
    Ok(())
}

/// The settings that were asked for, with the IOPS that the CSI driver is going to insist on.
fn settings_for(plan: &mut Plan, member: &Member, disk: &Disk) -> Result<Settings, Refusal> {
    let (target, asked) = (plan.intent.target(), plan.intent.ebs.clone().unwrap_or_default());
    let through_driver = member.goes_through_driver(target, plan.progress.owner.keeps_requests);
    let Some(iops) = ebs::iops_of_driver(disk, target, &asked).filter(|_| through_driver) else {
        return Ok(asked);
    };
    let rule = format!("the class's iopsPerGB has the CSI driver keep a disk of {target} at {iops} IOPS");
    if asked.iops.is_some_and(|asked| asked != iops) {
        let why = format!("{rule}, so it would modify the disk a second time; leave out the IOPS");
        return Err(refuse(member, Breach::Settings(why)));
    }
    if disk.proven().iops != Some(iops) {
        plan.progress
            .notice(Notice::IopsFollowSize, format!("{rule}, so they are set in the same modification"));
    }
    Ok(Settings { iops: Some(iops), ..asked })
}

fn refuse(member: &Member, breach: Breach) -> Refusal {
    let (reason, why) = match breach {
        Breach::Size(why) => (Reason::SizeAboveLimit, why),
        Breach::Settings(why) => (Reason::InvalidEbsSettings, why),
    };
    Refusal::new(reason, format!("claim {}: {why}", member.name())).with("claim", member.name())
}

impl Fault {
    /// The answer to a caller whose check met this fault.
    pub fn refusal(&self, about: &str) -> Refusal {
        let (reason, what) = match self {
            Self::Denied(_) => (
                Reason::EbsPermissionDenied,
                "IAM refuses Headroom; grant it the policy in deploy/iam-policy.json",
            ),
            Self::NotFound(_) => (Reason::DiskNotFound, "EC2 does not know the disk"),
            Self::Invalid(_) => (Reason::EbsRefused, "EC2 refuses the modification"),
            _ => (Reason::EbsUnavailable, "EC2 cannot be asked just now"),
        };
        Refusal::new(reason, format!("{about}: {what}: {self}"))
    }
}
