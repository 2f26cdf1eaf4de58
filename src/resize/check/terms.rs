//! Refuses growth that an operator's resource, as it stands, does not allow.

use crate::resize::{
    cluster::Volume,
    plan::Intent,
    reason::{Reason, Refusal},
};

pub fn check(intent: &Intent, volume: &Volume) -> Result<(), Refusal> {
    let target = intent.target();
    let requests = volume.members.iter().map(|member| member.claim.requested);
    if requests.chain(volume.declared).all(|size| size >= target) {
        return Ok(());
    }
    let id = intent.part_of.as_ref().map_or(&intent.cluster, |whole| &whole.cluster);
    if let Some(because) = volume.terms.forbids_growth() {
        let message = format!("it is not safe to grow {id} as it stands: {because}");
        return Err(Refusal::new(Reason::UnsafeForOwner, message).with("claimsOnlySafe", false));
    }
    if let Some((limit, path)) = volume.terms.limit.as_ref().filter(|(limit, _)| target > *limit) {
        let message = format!(
            "{target} is above the limit of {limit} that {id} sets in {path}, which its operator would keep to; raise that first"
        );
        let refusal = Refusal::new(Reason::SizeAboveLimit, message);
        return Err(refusal.with("target", target).with("limit", limit).with("field", path));
    }
    Ok(())
}
