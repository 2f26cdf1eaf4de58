//! A request on its way through the real checks, in the order of `src/intake/`.

use std::sync::{Arc, LazyLock};

use super::{
    setup::{NAME, NAMESPACE},
    world::{World, timestamp},
};
use crate::resize::{
    check::{self, Policy, Request},
    cluster::Cluster,
    ebs::Prices,
    inventory::Inventory,
    objects::StatefulSet,
    plan::PlanId,
    reason::Refusal,
    size::Size,
    step::{Action, Observed, Sent},
    typed::{Amount, Typed},
    world,
};

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy {
    max_size: None,
    growth_factor: 4.0,
    growth_allowance: Size::from_gib(100),
    replace_statefulsets: true,
    prices: Prices::builtin().unwrap(),
});

impl World {
    pub fn cluster(&self, objects: &Inventory, ghosts: &[Arc<StatefulSet>]) -> Option<Cluster> {
        let owners = self.setup.owners();
        world::World { namespace: NAMESPACE, local: objects, global: objects, owners, ghosts }
            .cluster(&self.setup.cluster())
    }

    pub fn request(&mut self, volume: &str, gib: u64, replace: bool) {
        let request = Request {
            namespace: NAMESPACE.into(),
            cluster: NAME.into(),
            kind: String::new(),
            volume: volume.into(),
            size: Some(Typed::Absolute(Amount { size: Size::from_gib(gib), decimal: false })),
            mode: self.setup.mode,
            ebs: None,
            allow_large_growth: false,
            claims_only: false,
            replace,
            override_gitops: false,
            claim: String::new(),
            override_source: false,
            requested_by: "someone".into(),
            reason: String::new(),
        };
        let (index, outcome) = (self.store.rows.len(), self.admit(&request));
        trace!(self, "request {volume} {gib}Gi, replace {replace}, as plan {index}: {outcome:?}");
    }

    /// Says whether a plan was stored.
    fn admit(&mut self, request: &Request) -> Result<bool, Refusal> {
        let rival = self.store.active().find(|(_, plan)| plan.intent.volume == request.volume);
        if self.now < self.store.down_until
            || rival.is_some_and(|(_, plan)| !request.replace || plan.progress.owner.turn)
        {
            return Ok(false);
        }
        let rival = rival.map(|(index, _)| index);
        let Some(cluster) = self.cluster(&self.api.objects, &self.store.ghosts()) else { return Ok(false) };
        let volume = cluster.volume(&request.volume).unwrap();

        let intent = check::intent(request, &cluster, volume)?;
        let plan = check::begin(request, intent, &cluster, volume, &POLICY, timestamp(self.now))?;
        let seen =
            Observed { live: true, disks: self.describe(&plan, Some(&cluster)), ..Observed::default() };
        let draft = check::draft(plan, &seen, &cluster, volume, &POLICY)?;
        let rehearse = |action: &Action| self.admission.judge(action, self.now).unwrap_or(Sent::Applied);
        let answers: Vec<_> = draft.rehearsals.iter().map(rehearse).collect();
        let mut plan = draft.finish(&answers, &cluster, volume)?;

        if let Some(rival) = rival {
            self.meet("a replaced plan");
            self.end_at_once(rival);
        }
        let index = self.store.rows.len();
        plan.id = PlanId::from_u128(index as u128);
        if plan.state.has_ended() {
            self.check_success(&plan, self.now + 1);
        }
        self.store.insert(plan, self.now);
        Ok(true)
    }
}
