//! Quotas and LimitRanges, over the whole plan. A dry run checks one claim at a time and
//! reserves nothing, and growth through EBS never meets either.

use std::{collections::BTreeMap, sync::Arc};

use crate::resize::{
    cluster::Volume,
    inventory::Kind,
    objects::{Claim, LimitRange, PersistentVolume, Quota, QuotaLimit},
    plan::{Intent, Plan},
    reason::{Reason, Refusal},
    size::Size,
    world::World,
};

/// The size that an active plan is taking a claim to.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub claim_uid: String,
    pub size: Size,
}

/// A namespace's limits, and what its claims use of them.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    quotas: Vec<Arc<Quota>>,
    ranges: Vec<Arc<LimitRange>>,
    /// By namespace: the plan's own, and those that share a quota with it.
    claims: BTreeMap<String, Vec<Usage>>,
}

#[derive(Clone, Debug)]
struct Usage {
    claim: Arc<Claim>,
    size: Size,
}

impl Usage {
    /// What an intent adds to a limit. Another VolumeAttributesClass can bring the whole claim under it.
    fn need(&self, intent: &Intent, quota: &Quota, limit: &QuotaLimit) -> Size {
        if quota.covers(limit, &self.claim) {
            return intent.target().minus(self.size);
        }
        let Some(class) = &intent.attributes_class else { return Size::ZERO };
        let mut moved = Claim::clone(&self.claim);
        moved.attributes.get_or_insert_default().wanted.clone_from(class);
        if quota.covers(limit, &moved) { intent.target().max(self.size) } else { Size::ZERO }
    }
}

impl Budget {
    pub fn new(namespace: &str, quotas: Vec<Arc<Quota>>, ranges: Vec<Arc<LimitRange>>) -> Self {
        let sharing = quotas.iter().flat_map(|quota| &quota.limits).flat_map(|limit| limit.used_by.keys());
        let namespaces = sharing.map(String::as_str).chain([namespace]);
        let claims = namespaces.map(|name| (name.to_owned(), Vec::new())).collect();
        Self { quotas, ranges, claims }
    }

    /// The namespaces whose claims and plans count, in order.
    pub fn namespaces(&self) -> Vec<String> {
        self.claims.keys().cloned().collect()
    }

    /// Where there is a quota, `world` must hold every claim of its namespace.
    pub fn count(&mut self, world: &World<'_>) {
        let usage = |claim: &Arc<Claim>| {
            let pv = claim
                .bound_to
                .as_ref()
                .and_then(|name| world.global.get::<PersistentVolume>(Kind::PersistentVolume, name));
            let direct = pv.filter(|pv| pv.grown_directly).map(|pv| pv.capacity);
            Usage {
                claim: claim.clone(),
                size: claim.requested.max(claim.allocated.max(direct).unwrap_or_default()),
            }
        };
        self.claims.insert(world.namespace.to_owned(), world.local.all(Kind::Claim).map(usage).collect());
    }

    pub fn has_quota(&self) -> bool {
        !self.quotas.is_empty()
    }

    /// `reserved` is what other active plans have asked for or are going to.
    pub fn check(&self, plan: &Plan, reserved: &[Reservation]) -> Result<(), Refusal> {
        let (target, namespace) = (plan.intent.target(), &plan.intent.cluster.namespace);
        let is_ours =
            |usage: &&Usage| plan.progress.claims.iter().any(|claim| claim.uid == usage.claim.meta.uid);
        let grows = self.claims.values().flatten().filter(is_ours).any(|usage| usage.size < target);
        for range in self.ranges.iter().filter(|_| grows) {
            let above = range.max.filter(|&most| target > most).map(|most| ("at most", most));
            if let Some((bound, limit)) =
                above.or(range.min.filter(|&least| target < least).map(|least| ("at least", least)))
            {
                let name = &range.meta.name;
                let message = format!(
                    "LimitRange {namespace}/{name} wants {bound} {limit} for a claim, not {target}; change the size or the LimitRange"
                );
                return Err(Refusal::new(Reason::QuotaExceeded, message)
                    .with("limitRange", name)
                    .with("limit", limit));
            }
        }

        self.check_together(namespace, &[plan], reserved).map_err(|(refusal, _)| refusal)
    }

    /// Checks the quotas of `namespace` for several plans at once. With a refusal come the UIDs of the
    /// claims that would take from that quota.
    pub fn check_together(
        &self,
        namespace: &str,
        plans: &[&Plan],
        reserved: &[Reservation],
    ) -> Result<(), (Refusal, Vec<&str>)> {
        let mut intents = BTreeMap::new();
        for plan in plans {
            intents.extend(plan.progress.claims.iter().map(|claim| (claim.uid.as_str(), &plan.intent)));
        }
        let is_ours = |usage: &&Usage| intents.contains_key(usage.claim.meta.uid.as_str());
        for (quota, limit) in self.limits() {
            let QuotaLimit { class, hard, .. } = limit;
            let needs = self.sharing(namespace, limit).flat_map(|(_, claims)| claims).filter_map(|usage| {
                let uid = usage.claim.meta.uid.as_str();
                Some((uid, usage.need(intents.get(uid)?, quota, limit)))
                    .filter(|&(_, need)| need > Size::ZERO)
            });
            let (takers, needs): (Vec<_>, Vec<_>) = needs.unzip();
            let needed: Size = needs.into_iter().sum();
            let (taken, promised) = self.taken(namespace, (quota, limit), reserved, is_ours);
            let free = hard.minus(taken);
            if needed > free {
                let name = &quota.meta.name;
                let which = if quota.spans_namespaces {
                    format!("ClusterResourceQuota {name}")
                } else {
                    format!("ResourceQuota {namespace}/{name}")
                };
                let scope = class.as_ref().map_or(String::new(), |class| format!(" for class {class}"));
                let others = if promised > Size::ZERO {
                    format!(" after {} promised to other plans", promised.in_gi())
                } else {
                    String::new()
                };
                let message = format!(
                    "the claims together need {} more, but {which} has {} of {} free{scope}{others}; raise it by {} or ask for less",
                    needed.in_gi(),
                    free.in_gi(),
                    hard.in_gi(),
                    taken.plus(needed).minus(*hard)
                );
                let refusal = Refusal::new(Reason::QuotaExceeded, message).with("quota", name);
                return Err((refusal.with("needed", needed).with("free", free), takers));
            }
        }
        Ok(())
    }

    /// What the limits leave for volumes that have no active plan.
    pub fn room(&self, namespace: &str, reserved: &[Reservation]) -> Room {
        let free = |(quota, limit): (&Arc<Quota>, &QuotaLimit)| {
            let (taken, _) = self.taken(namespace, (quota, limit), reserved, |_| false);
            (quota.clone(), limit.clone(), limit.hard.minus(taken))
        };
        let largest_claim = self.ranges.iter().filter_map(|range| range.max).min();
        Room { largest_claim, free: self.limits().map(free).collect() }
    }

    fn limits(&self) -> impl Iterator<Item = (&Arc<Quota>, &QuotaLimit)> {
        self.quotas.iter().flat_map(|quota| quota.limits.iter().map(move |limit| (quota, limit)))
    }

    /// The claims of each namespace that a limit of `namespace` applies to.
    fn sharing(&self, namespace: &str, limit: &QuotaLimit) -> impl Iterator<Item = (&String, &Vec<Usage>)> {
        self.claims.iter().filter(move |(name, _)| *name == namespace || limit.used_by.contains_key(*name))
    }

    /// How much of a limit is taken, and how much of that is only promised to other plans.
    fn taken(
        &self,
        namespace: &str,
        (quota, limit): (&Arc<Quota>, &QuotaLimit),
        reserved: &[Reservation],
        is_ours: impl Fn(&&Usage) -> bool,
    ) -> (Size, Size) {
        let reserved: BTreeMap<_, _> =
            reserved.iter().map(|reservation| (reservation.claim_uid.as_str(), reservation.size)).collect();
        let QuotaLimit { used, used_by, .. } = limit;
        let covered = |usage: &&Usage| quota.covers(limit, &usage.claim);
        // One list of claims gives both what is used and what is promised, so that a request
        // which lands meanwhile is counted once. The quota's own figure can lag.
        let promise =
            |usage: &Usage| reserved.get(usage.claim.meta.uid.as_str()).map(|size| size.minus(usage.size));
        let (mut taken, mut promised) = (Size::ZERO, Size::ZERO);
        for (name, claims) in self.sharing(namespace, limit) {
            let counted: Size = claims.iter().filter(covered).map(|usage| usage.size).sum();
            let promised_here: Size =
                claims.iter().filter(covered).filter(|usage| !is_ours(usage)).filter_map(promise).sum();
            // A namespace that Headroom does not watch shows no claims.
            taken =
                taken.plus(counted.plus(promised_here).max(used_by.get(name).copied().unwrap_or_default()));
            promised = promised.plus(promised_here);
        }
        // The total can hold usage that no namespace's share accounts for.
        let shares: Size = used_by.values().copied().sum();
        (if used_by.is_empty() { taken.max(*used) } else { taken.plus(used.minus(shares)) }, promised)
    }
}

#[derive(Debug, Default)]
pub struct Room {
    /// By the LimitRanges.
    pub largest_claim: Option<Size>,
    free: Vec<(Arc<Quota>, QuotaLimit, Size)>,
}

impl Room {
    /// What the volume's claims together may add. `None` if no quota covers them.
    pub fn free_for(&self, volume: &Volume) -> Option<Size> {
        let free = self.free.iter();
        free.filter(|(quota, limit, _)| {
            volume.members.iter().any(|member| quota.covers(limit, &member.claim))
        })
        .map(|(.., free)| *free)
        .min()
    }
}
