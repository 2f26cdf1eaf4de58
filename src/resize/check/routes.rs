//! Whether each claim has a way to grow.

use crate::resize::{
    cluster::Volume,
    plan::{Intent, Mode},
    reason::{Reason, Refusal},
};

/// Every claim that must grow needs a way to: an expandable class, or an EBS disk.
pub fn check_routes(intent: &Intent, volume: &Volume, hands_off: bool) -> Result<(), Refusal> {
    for member in &volume.members {
        let must_grow = member.claim.capacity.max(member.claim.requested) < intent.target
            && (member.is_bound() || member.needed);
        if intent.is_direct(member, hands_off) {
            member.ebs_id().map(drop).map_err(|why| {
                let way_out = match member.why_fixed() {
                    None if intent.ebs.is_some() => {
                        "leave out the EBS settings and use mode pvc or auto".to_owned()
                    }
                    None => "use mode pvc or auto".to_owned(),
                    Some(fixed) => {
                        format!("mode pvc or auto can grow it once its class allows that, but {fixed}")
                    }
                };
                Refusal::new(Reason::NotAnEbsVolume, format!("{why}; {way_out}")).with("claim", member.name())
            })?;
        } else if let Some(why) = member.why_fixed().filter(|_| must_grow && intent.mode == Mode::Pvc) {
            let set_it =
                "give it a class with allowVolumeExpansion: true, which an existing class can be changed to";
            let or_else = if member.ebs_id().is_ok() { ", or use mode ebs or auto" } else { "" };
            return Err(Refusal::new(Reason::ClassNotExpandable, format!("{why}; {set_it}{or_else}"))
                .with("claim", member.name())
                .with("storageClass", member.claim.class.as_deref().unwrap_or_default()));
        }
    }
    Ok(())
}
