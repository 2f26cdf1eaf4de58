//! Whether each claim has a way to grow, and what would give it one.

use crate::resize::{
    cluster::{Member, Volume},
    objects::Backing,
    plan::{Intent, Mode},
    reason::{Reason, Refusal},
    size::Size,
};

/// Every claim that must grow needs a way to: an expandable class, or an EBS disk.
pub fn check_routes(intent: &Intent, volume: &Volume, keeps_requests: bool) -> Result<(), Refusal> {
    for member in &volume.members {
        let claim = &member.claim;
        // A request that is already raised needs no class, but still needs storage that can follow it.
        let must_grow = claim.capacity < intent.target()
            && (claim.requested < intent.target() || !member.can_grow())
            && (member.is_bound() || member.needed);
        let fixed = || member.why_fixed().map(|why| format!("{why}; {}", advice(member, intent.target())));
        if intent.is_direct(member, keeps_requests) {
            member.ebs_id().map(drop).map_err(|why| {
                let message = match fixed() {
                    Some(fixed) if !member.can_grow() => fixed,
                    Some(fixed) => format!("{why}, so it needs mode pvc or auto. There {fixed}"),
                    None if intent.ebs.is_some() => {
                        format!("{why}; leave out the EBS settings and use mode pvc or auto")
                    }
                    None => format!("{why}; use mode pvc or auto"),
                };
                Refusal::new(Reason::NotAnEbsVolume, message).with("claim", member.name())
            })?;
        } else if let Some(fixed) = fixed().filter(|_| must_grow && intent.mode == Mode::Pvc) {
            let or_else = if member.ebs_id().is_ok() && intent.attributes_class.is_none() {
                ". Or use mode ebs or auto"
            } else {
                ""
            };
            return Err(Refusal::new(Reason::ClassNotExpandable, format!("{fixed}{or_else}"))
                .with("claim", member.name())
                .with("storageClass", claim.class.as_deref().unwrap_or_default()));
        }
    }
    Ok(())
}

/// What a person can do for a claim that is not expandable.
fn advice(member: &Member, target: Size) -> String {
    const MOVE: &str = "copy the data to a new claim on a class that can grow";
    let backing = member.pv.as_ref().map_or(Backing::Growable, |pv| pv.backing);
    let driver = member.pv.as_ref().map_or("its driver", |pv| pv.driver.as_str());
    match (backing, member.claim.class.as_deref(), &member.pv) {
        (Backing::Sizeless, ..) => format!(
            "its pods can use all the space of the filesystem behind it, whatever the claim says. Add space there, or {MOVE}"
        ),
        (Backing::Static, ..) => format!("grow the device and its filesystem outside Kubernetes, or {MOVE}"),
        // Kubernetes lets an unset class be set once, and never lets any other be changed.
        (_, None, _) => format!(
            "set its spec.storageClassName, which Kubernetes allows once, to a class of {driver} with allowVolumeExpansion: true"
        ),
        (_, Some(""), Some(pv)) => format!(
            "Kubernetes lets neither that name nor the request change. Grow the disk in its storage system, then run \
             `kubectl patch pv {} -p '{{\"spec\":{{\"capacity\":{{\"storage\":\"{target}\"}}}}}}'`, \
             and the kubelet grows the filesystem",
            pv.meta.name
        ),
        (_, Some(""), None) => "bind it to a PersistentVolume that is large enough".into(),
        _ if member.class.is_none() => {
            format!("create a class of that name for {driver}, with allowVolumeExpansion: true")
        }
        (_, Some(class), _) => format!(
            "if its driver can expand volumes, run `kubectl patch storageclass {class} -p '{{\"allowVolumeExpansion\":true}}'`"
        ),
    }
}
