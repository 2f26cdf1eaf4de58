//! From a parsed request to a stored plan: gathers the facts, lets [`check`] judge them, and commits.

mod find;

use std::sync::Arc;

use futures::{TryFutureExt, future::join_all};
use jiff::Timestamp;

use crate::{
    ebs::Ebs,
    engine::worker,
    kubernetes::{self, Kubernetes, Look, Purpose, Terms},
    resize::{
        check::{self, Policy, Request},
        cluster::{Cluster, Volume},
        plan::{Intent, Mode, Plan},
        reason::{Reason, Refusal},
        resolve::{self, Found},
        size::Size,
        step::{Action, Observed, Sent},
    },
    store::{Accepted, Admission, RequestKey, Store, Stored},
    telemetry,
};

pub struct Intake {
    pub store: Store,
    pub kubernetes: Arc<Kubernetes>,
    pub ebs: Option<Ebs>,
    pub policy: Policy,
    /// `None` is `--resize-mode off`.
    pub mode: Option<Mode>,
}

impl From<kubernetes::Error> for Refusal {
    fn from(error: kubernetes::Error) -> Self {
        Self::new(Reason::KubernetesUnavailable, format!("cannot read from Kubernetes: {error}"))
    }
}

impl Intake {
    /// The modes whose plans this replica can run.
    pub fn modes(&self) -> Vec<Mode> {
        match self.mode {
            None => Vec::new(),
            Some(Mode::Pvc) => vec![Mode::Pvc],
            Some(Mode::Ebs | Mode::Auto) => vec![Mode::Pvc, Mode::Ebs, Mode::Auto],
        }
    }

    pub async fn resize(
        &self,
        request: &Request,
        key: Option<&RequestKey>,
        validate_only: bool,
    ) -> Result<Stored, Refusal> {
        let mut outcome = Ok(None);
        for _ in 0..4 {
            // Also before a refusal, which may be owed to a twin of this call that has just won.
            if let Some(stored) = self.repeated(key).await? {
                return Ok(stored);
            }
            outcome?;
            outcome = self.attempt(request, key, validate_only).await;
            if let Ok(Some(stored)) = outcome {
                return Ok(stored);
            }
        }
        outcome?;
        Err(Refusal::new(
            Reason::PlanInProgress,
            "other requests keep changing this volume's plan; try again",
        ))
    }

    async fn repeated(&self, key: Option<&RequestKey>) -> Result<Option<Stored>, Refusal> {
        let Some(key) = key else { return Ok(None) };
        match self.store.repeated(key).await? {
            Some((earlier, false)) => {
                let Plan { id, intent, .. } = earlier.plan;
                let message = format!(
                    "request_id {:?} was used for a different request, whose plan {id} takes {} to {}; use a new id",
                    key.request_id, intent.cluster, intent.target
                );
                Err(Refusal::new(Reason::RequestIdReused, message).with("planId", id))
            }
            found => Ok(found.map(|(stored, _)| stored)),
        }
    }

    /// `None` if another call got in between.
    async fn attempt(
        &self,
        request: &Request,
        key: Option<&RequestKey>,
        validate_only: bool,
    ) -> Result<Option<Stored>, Refusal> {
        let check = Purpose::Check(request.mode);
        let first = if request.mode == Mode::Pvc { Purpose::Rehearsal } else { check };
        let (mut found, mut look) = self.find(request, first).await?;
        if look.unconfirmed {
            // Only a yes can be proven by dry runs. Any no is decided again, on fresh reads.
            match self.judge(request, key, validate_only, &found, &look).await {
                Ok(Some(stored)) => return Ok(Some(stored)),
                Err(no)
                    if matches!(no.reason, Reason::KubernetesUnavailable | Reason::PostgresUnavailable) =>
                {
                    return Err(no);
                }
                _ => (found, look) = self.find(request, check).await?,
            }
        }
        self.judge(request, key, validate_only, &found, &look).await
    }

    async fn judge(
        &self,
        request: &Request,
        key: Option<&RequestKey>,
        validate_only: bool,
        found: &Found,
        look: &Look,
    ) -> Result<Option<Stored>, Refusal> {
        let Some(cluster) = &look.cluster else { return Ok(None) };
        let narrowed = check::narrow(request, cluster)?;
        let cluster = narrowed.as_ref();
        let volume = resolve::volume(cluster, &request.volume, &found.through)?;
        let intent = check::intent(request, cluster, volume)?;

        let uids: Vec<_> = volume.members.iter().map(|member| member.claim.meta.uid.as_str()).collect();
        let rivals = self.store.rivals(&intent, &uids).await?;
        if look.unconfirmed && !rivals.is_empty() {
            return Ok(None);
        }
        // Only a plan that was made with `replace` lowers a request.
        let must_lower =
            request.replace && volume.members.iter().any(|member| member.can_be_lowered_to(intent.target));
        let serves =
            |rival: &Plan| can_join(rival, &intent) && (!must_lower || rival.progress.owner.may_lower);
        if let Some(same) = rivals.iter().find(|rival| serves(&rival.plan)) {
            let joined = match key {
                Some(key) if !validate_only => self.store.join(key, same.plan.id).await?,
                _ => true,
            };
            return Ok(joined.then(|| same.clone()));
        }
        if self.mode.is_none() && !validate_only {
            return Err(disabled());
        }
        if let Some(rival) = rivals.iter().find(|rival| !request.replace || rival.plan.progress.owner.turn) {
            return Err(in_progress(&rival.plan));
        }

        let plan = check::begin(request, intent, cluster, volume, &self.policy, Timestamp::now())?;
        let seen = Observed {
            live: true,
            disks: worker::describe(self.ebs.as_ref(), &plan, Some(cluster)).await,
            ..Observed::default()
        };
        let draft =
            check::draft(plan, &seen, cluster, volume, &self.policy).map_err(|no| self.in_region(no))?;

        let promised = self.store.reservations(&request.namespace).err_into::<Refusal>();
        let drafted = draft.plan.clone();
        let (budget, plan) = tokio::join!(
            self.kubernetes.budget(cluster, promised),
            self.rehearse(draft, &seen, look, cluster, volume)
        );
        let (budget, reserved) = budget?;
        // Before the dry runs' verdict, since this refusal has the numbers.
        budget.check(&drafted, &reserved)?;
        let Some(plan) = plan? else { return Ok(None) };
        if validate_only {
            return Ok(Some(Stored::unsaved(plan)));
        }

        let replaces: Vec<_> = rivals.iter().map(|rival| rival.plan.id).collect();
        let traceparent = telemetry::traceparent();
        match self
            .store
            .accept(Admission {
                plan: &plan,
                key,
                replaces: &replaces,
                budget: &budget,
                reserved: &reserved,
                traceparent,
            })
            .await?
        {
            Accepted::Stored(stored) => Ok(Some(*stored)),
            Accepted::Raced => Ok(None),
            Accepted::Refused(refusal) => Err(refusal),
        }
    }

    pub fn require_cache(&self) -> Result<(), Refusal> {
        let message = "this replica has not finished reading Kubernetes; try again in a moment, and if it lasts see its log";
        if self.kubernetes.cache.is_ready() {
            Ok(())
        } else {
            Err(Refusal::new(Reason::CacheNotReady, message))
        }
    }

    /// A missing disk usually means the wrong region, which the checks do not know.
    fn in_region(&self, mut refusal: Refusal) -> Refusal {
        let Some(ebs) = self.ebs.as_ref().filter(|_| refusal.reason == Reason::DiskNotFound) else {
            return refusal;
        };
        refusal.message += &format!(" (it asked {})", ebs.region());
        refusal.with("region", ebs.region())
    }

    /// Dry-runs every write that the plan is going to make. `None` if that leaves the look unconfirmed.
    async fn rehearse(
        &self,
        draft: check::Draft,
        seen: &Observed,
        look: &Look,
        cluster: &Cluster,
        volume: &Volume,
    ) -> Result<Option<Plan>, Refusal> {
        if let Some(ebs) = &self.ebs {
            for (id, change) in check::changes(&draft.plan, seen) {
                ebs.dry_run(&id, &change).await.map_err(|fault| fault.refusal(id.as_str()))?;
            }
        }
        let terms = Terms {
            namespace: &cluster.id.namespace,
            raw_sets: &look.raw_sets,
            copy: None,
            dry_run: true,
            deadline: None,
        };
        let answers =
            join_all(draft.rehearsals.iter().map(|action| self.kubernetes.send(action, terms))).await;
        // A patch names the claim's UID and version, so its dry run passes only if they are current.
        let current = (draft.rehearsals.iter().zip(&answers))
            .filter(|(action, sent)| matches!((action, sent), (Action::Request { .. }, Sent::Applied)));
        let confirmed = !look.unconfirmed || current.count() == cluster.members().count();
        Ok(Some(draft.finish(&answers, cluster, volume)?).filter(|_| confirmed))
    }
}

pub fn disabled() -> Refusal {
    Refusal::new(
        Reason::ResizeDisabled,
        "this server runs with --resize-mode off and takes no new plans; validate_only still works",
    )
}

fn can_join(active: &Plan, intent: &Intent) -> bool {
    // Whether a target is rounded for EBS can depend on how far the active plan has come.
    let rounded = intent.mode == Mode::Auto && active.intent.target == intent.target.round_up(Size::GI);
    let target = if rounded { active.intent.target } else { intent.target };
    active.cancel.is_none()
        && active.progress.error.is_none()
        && active.intent == Intent { target, ..intent.clone() }
}

fn in_progress(active: &Plan) -> Refusal {
    let Plan { id, intent, .. } = active;
    let way_out = match active.progress.owner.turn {
        true => "it is changing the owner just now and cannot be replaced, so wait for that",
        false => "wait for it, or set replace to cancel it",
    };
    let message = format!(
        "plan {id} is already taking volume {} of {} to {}; {way_out}",
        intent.volume, intent.cluster, intent.target
    );
    Refusal::new(Reason::PlanInProgress, message).with("planId", id)
}
