//! Reading, following and cancelling plans.

use std::time::Duration;

use futures::{Stream, stream};
use jiff::Timestamp;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};
use tonic::Status;

use super::{
    Service,
    access::{self, Scope},
    convert,
    named::Name,
    page::{self, Query},
    parse,
};
use crate::{
    auth::{Action, Caller},
    proto,
    resize::{
        plan::{Cancel, PlanId, State, Waiting},
        reason::{Blocker, Reason, Refusal, some_of},
    },
    store::{PlanFilter, Stored},
};

/// Every change to any plan wakes every watcher, so each rests this long between two reads.
const WATCH_DEBOUNCE: Duration = Duration::from_millis(20);
pub(super) const WATCH_POLL: Duration = Duration::from_secs(2);
/// However many watchers there are, they use only this many of the callers' connections to Postgres.
pub(super) static WATCH_READS: Semaphore = Semaphore::const_new(3);
/// How long a cancel waits for a worker to end the plan before it answers.
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);

impl Service {
    /// A plan that this replica's mode cannot run, and that nobody has picked up, shows as waiting for that.
    pub(super) fn show(&self, stored: &Stored) -> proto::Plan {
        let plan = &stored.plan;
        let overdue = stored.due_time.filter(|&due| !stored.leased || due < Timestamp::now());
        let runnable = self.intake.modes().contains(&plan.intent.mode)
            || plan.progress.owner.holds_lock
            || plan.cancel.is_some();
        let Some(due) = overdue.filter(|_| !runnable) else { return convert::plan(stored) };
        let mut shown = stored.clone();
        let message = format!(
            "this replica's --resize-mode does not run {} plans; the plan goes on under one that does",
            plan.intent.mode
        );
        shown.plan.state = State::Waiting;
        shown.plan.progress.waiting = Some(Waiting {
            reason: Blocker::ResizeDisabled,
            message,
            since: due.min(stored.update_time),
            until: None,
        });
        convert::plan(&shown)
    }

    /// A plan on which the caller has none of `actions` is as good as absent.
    pub(super) async fn find_plan(
        &self,
        caller: &Caller,
        actions: &[Action],
        prefix: &str,
    ) -> Result<Stored, Status> {
        let (first, last) = parse::ids(prefix, "plan")?;
        let lookup = async { Ok(self.intake.store.plans_between(first, last).await?) };
        let mut found = access::visible(caller, actions, lookup).await?;
        if found.len() > 1 {
            let ids: Vec<_> = found.iter().take(8).map(|stored| stored.plan.id.to_string()).collect();
            let message = format!(
                "several plans begin with {prefix:?}, such as {}; give more of the id",
                some_of(&ids)
            );
            return Err(Refusal::new(Reason::AmbiguousPlan, message).with("choices", ids.join(",")).into());
        }
        found.pop().ok_or_else(|| not_found(prefix).into())
    }

    pub(super) async fn plans(
        &self,
        mut request: proto::ListPlansRequest,
        scope: Scope,
    ) -> Result<proto::ListPlansResponse, Refusal> {
        let size = page::size(std::mem::take(&mut request.page_size))?;
        let token = std::mem::take(&mut request.page_token);
        let query = Query::of(&request);
        let state = |&state: &i32| {
            convert::state_of(state).ok_or_else(|| {
                parse::invalid("states", format!("has {state}, which is not a state of a plan"))
            })
        };
        let subject = match Name::parse(&request.cluster, &request.kind)? {
            Some(name) => Some(self.plan_subject(&request.namespace, &scope, &name).await?),
            None => None,
        };
        let filter = PlanFilter {
            namespaces: scope.map(Vec::from_iter),
            subject,
            states: request.states.iter().map(state).collect::<Result<_, _>>()?,
            since: parse::time("since", request.since)?,
            until: parse::time("until", request.until)?,
            requested_by: Some(parse::line("requested_by", &request.requested_by, 1024)?)
                .filter(|name| !name.is_empty())
                .map(String::from),
            before: query.position(&token)?.map(page::time_and_id).transpose()?,
        };

        let mut found = self.intake.store.plans(&filter, size + 1).await?;
        self.settle_growth(&mut found).await?;
        let plans = page::fitting(found.iter().take(size).map(|stored| self.show(stored)));
        let last = found.get(plans.len().saturating_sub(1)).filter(|_| found.len() > plans.len());
        let next_page_token =
            last.map(|last| query.token([last.plan.create_time.to_string(), last.plan.id.to_string()]));
        Ok(proto::ListPlansResponse { plans, next_page_token: next_page_token.unwrap_or_default() })
    }

    pub(super) fn follow(
        self,
        first: Stored,
    ) -> impl Stream<Item = Result<proto::WatchPlanResponse, Status>> {
        stream::try_unfold((self, first, false), |(service, mut stored, sent)| async move {
            if sent {
                if stored.plan.state.has_ended() {
                    return Ok(None);
                }
                let stopping =
                    || Refusal::new(Reason::ShuttingDown, "this replica is stopping; watch the plan again");
                stored = service
                    .stop
                    .run_until_cancelled(service.next_change(&stored))
                    .await
                    .ok_or_else(stopping)??;
            }
            Ok(Some((
                proto::WatchPlanResponse { plan: Some(service.show(&stored)) },
                (service, stored, true),
            )))
        })
    }

    async fn next_change(&self, known: &Stored) -> Result<Stored, Refusal> {
        let store = &self.intake.store;
        let mut signal = store.signals.change.subscribe();
        loop {
            let turn = WATCH_READS.acquire().await;
            signal.mark_unchanged();
            if let Some(stored) = store.plan_after(known.plan.id, known.revision).await? {
                return Ok(stored);
            }
            drop(turn);
            sleep(WATCH_DEBOUNCE).await;
            timeout(WATCH_POLL, signal.changed()).await.ok();
        }
    }

    pub(super) async fn cancel(&self, id: PlanId, caller: &str, reason: &str) -> Result<Stored, Refusal> {
        let cancel = Cancel { by: caller.into(), reason: parse::reason(reason)?, time: Timestamp::now() };
        let mut stored =
            self.intake.store.cancel(id, cancel).await?.ok_or_else(|| not_found(&id.to_string()))?;
        if !stored.plan.state.has_ended() && stored.plan.cancel.is_none() {
            let advice = stored.opaque_advice().unwrap_or_else(|| "try again in a moment".into());
            let message = format!(
                "plan {id} is replacing a StatefulSet of {}, and stopping now could leave it missing; {advice}",
                stored.plan.intent.cluster
            );
            return Err(Refusal::new(Reason::PlanNotCancellable, message).with("planId", id));
        }
        let end = async {
            while !stored.plan.state.has_ended() {
                stored = self.next_change(&stored).await?;
            }
            Ok::<(), Refusal>(())
        };
        // The cancel is stored, so the answer is the plan whether or not its end was seen.
        timeout(CANCEL_PATIENCE, end).await.ok();
        Ok(stored)
    }
}

fn not_found(id: &str) -> Refusal {
    Refusal::new(
        Reason::PlanNotFound,
        format!("there is no plan {id:?}; ListPlans shows those that are kept"),
    )
    .with("id", id)
}
