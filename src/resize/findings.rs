//! What is amiss with a volume that needs no resize today.

use super::{
    check::monthly_usd,
    cluster::{Member, Volume},
    ebs::Prices,
    reason::{Finding, Message, some_of},
    size::Size,
};

/// Replicas whose sizes differ by more than a driver's rounding.
pub fn differing_replicas(volume: &Volume) -> Option<Message<Finding>> {
    let in_use = || volume.members.iter().filter(|member| member.needed && member.is_bound());
    let sizes = || in_use().map(|member| member.claim.capacity);
    let (smallest, largest) = sizes().min().zip(sizes().max())?;
    let behind = in_use().filter(|member| largest.minus(member.claim.capacity) >= Size::GI);
    (largest.minus(smallest) >= Size::GI).then(|| {
        let names = some_of(behind.map(Member::name));
        let message =
            format!("its replicas have from {smallest} to {largest}; a resize to {largest} grows {names}");
        Message::new(Finding::ReplicasDiffer, message)
    })
}

/// The claims that have a disk and no pod, each with its monthly cost.
pub fn unmounted<'a>(
    volume: &'a Volume,
    prices: &'a Prices,
) -> impl Iterator<Item = (&'a Member, Message<Finding>, Option<f64>)> {
    volume.members.iter().filter(|member| member.is_bound() && member.pod.is_none()).map(|member| {
        let message = format!("no pod mounts claim {}, which holds {}", member.name(), member.disk_size());
        (member, Message::new(Finding::Unmounted, message), monthly_usd(member, prices))
    })
}
