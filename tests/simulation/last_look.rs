//! When the look that follows a replacement may take a claim from the cache.

use super::{
    races::{resizing, set, stop, waits},
    setup::Setup,
    world::Actor,
};
use crate::resize::{
    inventory::Kind,
    objects::Claim,
    plan::{FenceClaim, Plan},
    reason::Blocker,
    size::Size,
    step::proven_by_cache,
};

#[test]
fn a_claim_is_read_again_unless_it_has_grown_under_a_pod_that_lived_and_owes_no_fence() {
    let mut history = resizing(Setup::PLAIN);
    history.run_up_to("delete");
    stop(&history, Actor::Controller, 10);
    history.run_until(|world| waits(world, 0, Blocker::PodAdoption));
    let adopting = history.world().store.rows[0].plan.clone();
    history.finish();
    let (set, cache) = (set(&history), history.world().api.objects.clone());
    let claim = history.world().api.get::<Claim>("data-db-0").unwrap().meta.clone();
    let is_taken = |change: &dyn Fn(&mut Plan)| {
        let mut plan = adopting.clone();
        change(&mut plan);
        let proven = proven_by_cache(&plan, &set, &cache);
        proven.iter().any(|(kind, object)| *kind == Kind::Claim && object.meta().uid == claim.uid)
    };

    assert!(is_taken(&|_| {}));
    assert!(!is_taken(&|plan| plan.intent.size = Some(Size::from_gib(20))));
    assert!(!is_taken(&|plan| plan.intent.attributes_class = Some("fast".into())));
    assert!(!is_taken(&|plan| plan.progress.claims.clear()));
    assert!(!is_taken(&|plan| plan.progress.owner.step.replacements_mut()[0].pods.clear()));
    let fence = FenceClaim { uid: claim.uid.clone(), version: claim.version.clone() };
    assert!(!is_taken(&|plan| plan.progress.owner.obligations.add(fence.clone())));
}
