//! Reading, following and steering batches.

use std::time::Duration;

use futures::{Stream, stream};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::{
    Service, access,
    convert::{self, count},
    page::{self, Query},
    parse,
    plans::{WATCH_POLL, WATCH_READS},
};
use crate::{
    auth::{Action, Caller},
    proto::{self, BatchState, BatchVolumeState},
    resize::{
        batch::{Batch, BatchId, Entry, ItemState, State},
        ebs::Prices,
        reason::{Message, Reason, Refusal, Stop},
    },
};

/// Counting a batch's volumes is dearer than reading a plan.
const WATCH_DEBOUNCE: Duration = Duration::from_millis(250);

impl Service {
    pub(super) async fn batch(&self, id: BatchId) -> Result<Batch, Refusal> {
        self.intake.store.batches_between(id, id).await?.pop().ok_or_else(|| not_found(&id.to_string()))
    }

    /// A batch is as good as absent unless the caller may read the plans of all its namespaces.
    pub(super) async fn find_batch(&self, caller: &Caller, prefix: &str) -> Result<Batch, Status> {
        let (first, last) = parse::ids(prefix, "batch")?;
        // Asked first, so that a review that fails does so whether or not the batch exists.
        caller.may(Action::GetPlan, "").await?;
        let mut found = Vec::new();
        for batch in self.intake.store.batches_between(first, last).await.map_err(Refusal::from)? {
            if caller.first_denied(Action::GetPlan, &batch.namespaces).await?.is_none() {
                found.push(batch);
            }
        }
        if found.len() > 1 {
            let message = format!("several batches begin with {prefix:?}; give more of the id");
            return Err(Refusal::new(Reason::AmbiguousBatch, message).into());
        }
        found.pop().ok_or_else(|| not_found(prefix).into())
    }

    pub(super) fn show_batch(&self, batch: &Batch) -> Option<proto::Batch> {
        Some(show(batch, &self.intake.policy.prices))
    }

    pub(super) async fn batches(
        &self,
        caller: &Caller,
        mut request: proto::ListBatchesRequest,
    ) -> Result<proto::ListBatchesResponse, Status> {
        let store = &self.intake.store;
        if !parse::namespace(&request.namespace)?.is_empty() {
            caller.require(Action::ListPlans, &request.namespace).await?;
        }
        let scope =
            access::scope(caller, Action::ListPlans, "", async { Ok(store.batch_namespaces().await?) })
                .await?;
        let size = page::size(std::mem::take(&mut request.page_size))?;
        let token = std::mem::take(&mut request.page_token);
        let query = Query::of(&request);
        let before = query.position(&token)?.map(page::time_and_id).transpose()?;
        let found = store.batches(scope.map(Vec::from_iter), &request.namespace, before, size + 1).await;
        let found = found.map_err(Refusal::from)?;
        let batches = page::fitting(found.iter().take(size).filter_map(|batch| self.show_batch(batch)));
        let last = found.get(batches.len().saturating_sub(1)).filter(|_| found.len() > batches.len());
        let token = last.map(|last| query.token([last.create_time.to_string(), last.id.to_string()]));
        Ok(proto::ListBatchesResponse { batches, next_page_token: token.unwrap_or_default() })
    }

    pub(super) async fn batch_volumes(
        &self,
        id: BatchId,
        mut request: proto::ListBatchVolumesRequest,
    ) -> Result<proto::ListBatchVolumesResponse, Refusal> {
        let size = page::size(std::mem::take(&mut request.page_size))?;
        let token = std::mem::take(&mut request.page_token);
        let query = Query::of(&request);
        let skip =
            query.position(&token)?.map_or(Ok(0), |[skip]| skip.parse().map_err(|_| page::bad_token()))?;
        let entries = self.intake.store.batch_entries(id, skip, size + 1).await?;
        let token = (entries.len() > size).then(|| query.token([(usize::from(skip) + size).to_string()]));
        Ok(proto::ListBatchVolumesResponse {
            volumes: entries
                .iter()
                .take(size)
                .map(|entry| show_entry(entry, &self.intake.policy.prices))
                .collect(),
            next_page_token: token.unwrap_or_default(),
        })
    }

    /// To resume takes the right to start plans, and to stop takes the right to cancel them.
    pub(super) async fn steer(
        &self,
        caller: &Caller,
        (prefix, reason): (&str, &str),
        to: State,
    ) -> Result<Option<proto::Batch>, Status> {
        crate::telemetry::call_is_about(&[prefix]);
        let Batch { id, namespaces, .. } = self.find_batch(caller, prefix).await?;
        let (action, stop) = match to {
            State::Running => (Action::CreatePlan, None),
            State::Paused => (Action::CancelPlan, Some((Stop::Paused, "paused"))),
            _ => (Action::CancelPlan, Some((Stop::Cancelled, "cancelled"))),
        };
        caller.require_in_each(action, &namespaces).await?;
        let reason = parse::reason(reason)?;
        let why = if reason.is_empty() { reason } else { format!(": {reason}") };
        let stop = stop.map(|(stop, done)| Message::new(stop, format!("{done} by {}{why}", caller.name())));
        self.intake.store.steer_batch(id, to, stop).await.map_err(Refusal::from)?;
        Ok(self.show_batch(&self.batch(id).await?))
    }

    pub(super) fn follow_batch(
        self,
        first: Batch,
    ) -> impl Stream<Item = Result<proto::WatchBatchResponse, Status>> {
        stream::try_unfold((self, first, false), |(service, mut batch, sent)| async move {
            if sent {
                if batch.finish_time.is_some() {
                    return Ok(None);
                }
                let stopping =
                    || Refusal::new(Reason::ShuttingDown, "this replica is stopping; watch the batch again");
                batch = service
                    .stop
                    .run_until_cancelled(service.next_batch(&batch))
                    .await
                    .ok_or_else(stopping)??;
            }
            Ok(Some((
                proto::WatchBatchResponse { batch: service.show_batch(&batch) },
                (service, batch, true),
            )))
        })
    }

    async fn next_batch(&self, known: &Batch) -> Result<Batch, Refusal> {
        let mut signal = self.intake.store.signals.change.subscribe();
        loop {
            sleep(WATCH_DEBOUNCE).await;
            let turn = WATCH_READS.acquire().await;
            signal.mark_unchanged();
            let batch = self.batch(known.id).await?;
            if batch != *known {
                return Ok(batch);
            }
            drop(turn);
            timeout(WATCH_POLL, signal.changed()).await.ok();
        }
    }
}

fn not_found(id: &str) -> Refusal {
    Refusal::new(
        Reason::BatchNotFound,
        format!("there is no batch {id:?}; ListBatches shows those that are kept"),
    )
    .with("id", id)
}

pub fn show(batch: &Batch, prices: &Prices) -> proto::Batch {
    let (terms, counts) = (&batch.terms, batch.counts);
    let state = match batch.state {
        State::Running => BatchState::Running,
        State::Paused => BatchState::Paused,
        State::Cancelling => BatchState::Cancelling,
        State::Succeeded => BatchState::Succeeded,
        State::Failed => BatchState::Failed,
        State::Cancelled => BatchState::Cancelled,
    };
    proto::Batch {
        id: if batch.id.is_nil() { String::new() } else { batch.id.to_string() },
        state: state.into(),
        stop: batch.stop.as_ref().map(convert::message),
        description: terms.description.clone(),
        namespaces: batch.namespaces.clone(),
        requested_by: batch.requested_by.clone(),
        reason: terms.reason.clone(),
        max_concurrent: count(terms.max_concurrent),
        max_failures: count(terms.max_failures),
        counts: Some(proto::BatchCounts {
            queued: count(counts.queued),
            active: count(counts.starting + counts.started),
            succeeded: count(counts.succeeded),
            failed: count(counts.failed),
            cancelled: count(counts.cancelled),
            refused: count(counts.refused),
            unchanged: count(counts.unchanged),
        }),
        added_bytes: terms.added.bytes(),
        cost: terms.added_monthly_usd.map(|usd| convert::cost(usd, prices)),
        notices: terms.notices.iter().map(convert::message).collect(),
        digest: terms.digest.clone(),
        create_time: Some(convert::time(batch.create_time)),
        finish_time: batch.finish_time.map(convert::time),
    }
}

pub fn show_entry(Entry { item, state, problem, plan }: &Entry, prices: &Prices) -> proto::BatchVolume {
    let cluster = &item.volume.cluster;
    let state = match state {
        ItemState::Queued => BatchVolumeState::Queued,
        ItemState::Starting | ItemState::Started => BatchVolumeState::Active,
        ItemState::Succeeded => BatchVolumeState::Succeeded,
        ItemState::Failed => BatchVolumeState::Failed,
        ItemState::Cancelled => BatchVolumeState::Cancelled,
        ItemState::Refused => BatchVolumeState::Refused,
        ItemState::Unchanged => BatchVolumeState::Unchanged,
    };
    proto::BatchVolume {
        namespace: cluster.namespace.clone(),
        cluster: cluster.name.clone(),
        kind: cluster.kind.clone(),
        group: cluster.group.clone(),
        volume: item.volume.volume.clone(),
        state: state.into(),
        claims: item.claim_uids.len().try_into().unwrap_or(i32::MAX),
        initial_bytes: item.before.bytes(),
        target_bytes: item.target.unwrap_or_default().bytes(),
        added_bytes: item.added.bytes(),
        cost: item.added_monthly_usd.map(|usd| convert::cost(usd, prices)),
        notices: item.notices.clone(),
        problem: problem.as_ref().map(convert::message),
        plan_id: plan.map(|id| id.to_string()).unwrap_or_default(),
    }
}
