//! Callers, who send a request again under the same id until they have an answer.

use std::sync::{Arc, LazyLock};

use super::{
    process::Process,
    setup::{NAME, NAMESPACE},
    world::{SECOND, World},
};
use crate::{
    engine::intake::Intake,
    resize::{
        check::{Policy, Request},
        ebs::Prices,
        plan::Mode,
        reason::Reason,
        size::Size,
        typed::{Amount, Typed},
    },
    store::RequestKey,
};

static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    Arc::new(Policy {
        max_size: None,
        growth_factor: 4.0,
        growth_allowance: Size::from_gib(100),
        replace_statefulsets: true,
        prices: Prices::builtin().unwrap(),
    })
});

#[derive(Clone, Copy, Debug)]
pub struct Call {
    id: u64,
    volume: &'static str,
    gib: u64,
    replace: bool,
    /// No caller, but a replica that has seen an annotation.
    follows_annotation: bool,
}

impl World {
    /// The call is the next thing to happen.
    pub fn request(&mut self, volume: &'static str, gib: u64, replace: bool) {
        self.calls
            .push((self.now, Call { id: self.rng.u64(..), volume, gib, replace, follows_annotation: false }));
    }

    pub fn wake_controllers(&mut self) {
        let call = Call { id: 0, volume: "", gib: 0, replace: false, follows_annotation: true };
        self.calls.retain(|(_, call)| !call.follows_annotation);
        self.calls.extend([(self.now, call); 2]);
    }

    pub fn call_again(&mut self, call: Call) {
        self.calls.push((self.store.down_until.max(self.now + SECOND / 2), call));
    }
}

impl Process {
    pub fn intake(&self) -> Intake<Self> {
        Intake {
            store: self.clone(),
            kubernetes: self.shared(),
            ebs: Some(self.clone()),
            clock: self.clone(),
            policy: POLICY.clone(),
            mode: Some(Mode::Auto),
        }
    }

    pub async fn answer(self, call: Call) {
        let request = Request {
            namespace: NAMESPACE.into(),
            cluster: NAME.into(),
            kind: String::new(),
            volume: call.volume.into(),
            size: Some(Typed::Absolute(Amount { size: Size::from_gib(call.gib), decimal: false })),
            mode: self.world().setup.mode,
            ebs: None,
            attributes_class: None,
            allow_large_growth: false,
            claims_only: false,
            replace: call.replace,
            override_gitops: false,
            claim: String::new(),
            override_source: false,
            requested_by: "someone".into(),
            reason: String::new(),
        };
        let key = RequestKey {
            requested_by: request.requested_by.clone(),
            request_id: call.id.to_string(),
            fingerprint: Vec::new(),
        };
        let intake = self.intake();
        if call.follows_annotation {
            if !self.follow_annotation(&intake).await {
                let world = &mut *self.world();
                world.calls.push((world.now + 5 * SECOND, call));
            }
            return;
        }
        let answer = intake.resize(&request, Some(&key), false).await.map(|stored| stored.plan.id.as_u128());

        let mut world = self.world();
        trace!(world, "{call:?}: {answer:?}");
        use Reason::{EbsUnavailable, KubernetesUnavailable, PostgresUnavailable};
        if answer.is_err_and(|no| {
            matches!(no.reason, EbsUnavailable | KubernetesUnavailable | PostgresUnavailable)
        }) {
            world.call_again(call);
        }
    }
}
