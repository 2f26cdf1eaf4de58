//! From a parsed request to a stored plan, in four stages: [`gather`] the facts, [`assess`] them,
//! [`dry_run`] the plan's writes, and commit.
//!
//! [`Intake::prepare`] is the first three, and changes nothing anywhere. [`Intake::commit`] is the last.

mod assess;
mod dry_run;
mod foresee;
mod gather;
mod workloads;

use std::sync::Arc;

use self::assess::{Assessment, assess};
pub use self::{assess::disabled, foresee::Limits};
use super::{
    Live,
    outside::{Clock, Outside, Store},
};
use crate::{
    kubernetes,
    resize::{
        check::{Budget, Policy, Request, Reservation},
        plan::{Mode, Plan, PlanId},
        reason::{Reason, Refusal},
    },
    store::{Accepted, Admission, Grant, RequestKey, Stored, Turn},
    telemetry,
};

const ATTEMPTS: usize = 4;

pub struct Intake<O: Outside = Live> {
    pub store: O::Store,
    pub kubernetes: Arc<O::Kubernetes>,
    pub ebs: Option<O::Disks>,
    pub clock: O::Clock,
    pub policy: Arc<Policy>,
    /// `None` is `--resize-mode off`.
    pub mode: Option<Mode>,
}

/// How a request is to be prepared.
#[derive(Clone, Copy)]
pub struct Attempt {
    /// Nothing is going to be committed.
    pub validate_only: bool,
    /// Saves reading the claims wherever the dry runs can show that the cache has them right.
    pub claims_from_cache: bool,
}

/// A request that has passed every check.
pub enum Prepared {
    /// An active plan already does what it asks.
    Join(Box<Stored>),
    New(Box<NewPlan>),
}

pub struct NewPlan {
    pub plan: Plan,
    /// A policy sets this between the two calls.
    pub grant: Option<Grant>,
    /// And a batch this.
    pub turn: Option<Turn>,
    replaces: Vec<PlanId>,
    budget: Budget,
    reserved: Vec<Reservation>,
    /// The dry runs have shown that every claim is at the version that was assessed.
    claims_are_current: bool,
}

/// Why an attempt gave no plan.
pub enum Halt {
    Refused(Refusal),
    /// What it was decided on has changed. Another attempt may succeed.
    Outdated,
}

impl<E> From<E> for Halt
where
    Refusal: From<E>,
{
    fn from(cause: E) -> Self {
        Self::Refused(cause.into())
    }
}

impl From<kubernetes::Error> for Refusal {
    fn from(error: kubernetes::Error) -> Self {
        Self::new(Reason::KubernetesUnavailable, format!("cannot read from Kubernetes: {error}"))
    }
}

impl<O: Outside> Intake<O> {
    /// The modes whose plans this replica can run.
    pub fn modes(&self) -> Vec<Mode> {
        match self.mode {
            None => Vec::new(),
            Some(Mode::Pvc) => vec![Mode::Pvc],
            Some(Mode::Ebs | Mode::Auto) => vec![Mode::Pvc, Mode::Ebs, Mode::Auto],
        }
    }

    /// Takes one request all the way.
    pub async fn resize(
        &self,
        request: &Request,
        key: Option<&RequestKey>,
        validate_only: bool,
    ) -> Result<Stored, Refusal> {
        if !validate_only {
            self.store.set_precedence(&request.namespace, true);
        }
        for number in 0..ATTEMPTS {
            if let Some(stored) = self.repeated(key).await? {
                return Ok(stored);
            }
            let attempt = Attempt { validate_only, claims_from_cache: number == 0 };
            let outcome = match self.prepare(request, attempt).await {
                Ok(Prepared::Join(stored)) if validate_only => Ok(*stored),
                Ok(Prepared::New(new)) if validate_only => Ok(Stored::unsaved(new.plan)),
                Ok(prepared) => self.commit(prepared, key).await,
                Err(halt) => Err(halt),
            };
            match outcome {
                Ok(stored) => return Ok(stored),
                // The refusal may be owed to a twin of this call that has just won.
                Err(Halt::Refused(refusal)) => return self.repeated(key).await?.ok_or(refusal),
                Err(Halt::Outdated) => {}
            }
        }
        Err(Refusal::new(
            Reason::PlanInProgress,
            "other requests keep changing this volume's plan; try again",
        ))
    }

    pub async fn prepare(&self, request: &Request, attempt: Attempt) -> Result<Prepared, Halt> {
        let (found, look) = self.find_by_any_name(request, attempt.claims_from_cache).await?;
        let takes_plans = self.mode.is_some() || attempt.validate_only;
        let stages = async {
            let facts = self.gather(request, &found, &look).await?;
            Ok::<_, Halt>(match assess(request, &facts, &self.policy, takes_plans, self.clock.now())? {
                Assessment::Join(stored) => Prepared::Join(stored),
                Assessment::Begin(plan) => Prepared::New(Box::new(self.dry_run(*plan, &facts).await?)),
            })
        };
        let verdict = stages.await;

        let rests_on_the_cache = match &verdict {
            Ok(Prepared::New(new)) => !new.claims_are_current,
            Ok(Prepared::Join(_)) => true,
            Err(Halt::Refused(refusal)) => {
                !matches!(refusal.reason, Reason::KubernetesUnavailable | Reason::PostgresUnavailable)
            }
            Err(Halt::Outdated) => false,
        };
        if look.unconfirmed && rests_on_the_cache {
            self.confirm_cached_claims(request, &found, &look).await?;
        }
        if matches!(&verdict, Ok(Prepared::New(new)) if new.plan.state.has_ended()) {
            self.confirm_declared_sizes(request, &found, &look).await?;
        }
        verdict
    }

    pub async fn commit(&self, prepared: Prepared, key: Option<&RequestKey>) -> Result<Stored, Halt> {
        match prepared {
            Prepared::Join(stored) => match key {
                Some(key) if !self.store.join(key, stored.plan.id).await? => Err(Halt::Outdated),
                _ => Ok(*stored),
            },
            Prepared::New(new) => {
                let NewPlan { plan, replaces, budget, reserved, grant, turn, .. } = &*new;
                let (grant, traceparent) = (grant.as_ref(), telemetry::traceparent());
                match self
                    .store
                    .accept(Admission {
                        plan,
                        key,
                        replaces,
                        budget,
                        reserved,
                        grant,
                        turn: *turn,
                        traceparent,
                    })
                    .await?
                {
                    Accepted::Stored(stored) => Ok(*stored),
                    Accepted::Raced => Err(Halt::Outdated),
                    Accepted::Refused(refusal) => Err(Halt::Refused(refusal)),
                }
            }
        }
    }

    /// The plan that an earlier call with this request id made or joined.
    pub async fn repeated(&self, key: Option<&RequestKey>) -> Result<Option<Stored>, Refusal> {
        let Some(key) = key else { return Ok(None) };
        match self.store.repeated(key).await? {
            Some((earlier, false)) => {
                let Plan { id, intent, .. } = earlier.plan;
                let message = format!(
                    "request_id {:?} was used for a different request, whose plan {id} takes {} to {}; use a new id",
                    key.request_id,
                    intent.cluster,
                    intent.changes()
                );
                Err(Refusal::new(Reason::RequestIdReused, message).with("planId", id))
            }
            found => Ok(found.map(|(stored, _)| stored)),
        }
    }
}
