//! Starts the plans of batches. Every replica does so, with no leader, and a crash costs only time.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    engine::{
        intake::{Attempt, Halt, Intake, Prepared},
        outside,
    },
    resize::{
        batch::{Batch, Item, ItemState, Next},
        plan::{Cancel, ClaimProgress},
        reason::{Reason, Refusal},
    },
    store::{self, Reach, Store, Turn},
};

/// How many plans one replica prepares at once.
const AT_ONCE: usize = 16;
/// Every change to any plan wakes the runner while a batch is active.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// While the workers have plenty to do, turns gather, and then share their reads.
const DEBOUNCE_WHEN_BUSY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_secs(2);
/// Before a turn that met another plan or an outage is tried again.
const REST: Duration = Duration::from_secs(2);

pub struct Runner {
    pub intake: Arc<Intake>,
    pub store: Store,
    pub reach: Reach,
    /// How long a dead replica keeps a turn.
    pub lease: Duration,
}

impl Runner {
    pub async fn run(self: Arc<Self>) {
        self.intake.kubernetes.cache.filled().await;
        let (mut starting, mut changes) = (JoinSet::new(), self.store.signals.change.subscribe());
        loop {
            while starting.try_join_next().is_some() {}
            changes.mark_unchanged();
            let under_way = self.advance_all(&mut starting).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot advance the batches");
                0
            });
            sleep(if under_way as usize > AT_ONCE { DEBOUNCE_WHEN_BUSY } else { DEBOUNCE }).await;
            tokio::select! {
                _ = changes.changed(), if under_way > 0 => {}
                Some(_) = starting.join_next() => {}
                () = self.store.signals.batches.notified() => {}
                () = sleep(POLL) => {}
            }
        }
    }

    /// Says how many volumes of batches are under way.
    async fn advance_all(self: &Arc<Self>, starting: &mut JoinSet<()>) -> Result<u32, store::Error> {
        let batches = self.store.active_batches(&self.reach).await?;
        let mut under_way = 0;
        for (batch, is_overdue) in batches {
            under_way += batch.counts.started + batch.counts.starting;
            let free = u32::try_from(AT_ONCE.saturating_sub(starting.len())).unwrap_or(0);
            match batch.next() {
                Next::CancelPlans => self.cancel_plans(&batch).await?,
                Next::Start(count) if free == 0 || (count == 0 && !is_overdue) => {}
                Next::Start(_) | Next::Pause(_) | Next::End(_) => {
                    let batch = Arc::new(batch);
                    for (turn, item) in self.store.advance_batch(batch.id, free, self.lease).await? {
                        starting.spawn(self.clone().take_turn(batch.clone(), turn, item));
                    }
                }
            }
        }
        Ok(under_way)
    }

    /// A plan that cannot be cancelled just now is asked again in the next round.
    async fn cancel_plans(&self, batch: &Batch) -> Result<(), store::Error> {
        let reason = batch.stop.as_ref().map(|stop| stop.message.clone()).unwrap_or_default();
        for id in self.store.uncancelled_plans(batch.id).await? {
            let by = format!("batch {:.8}", batch.id.to_string());
            self.store.cancel(id, Cancel { by, reason: reason.clone(), time: Timestamp::now() }).await?;
        }
        Ok(())
    }

    async fn take_turn(self: Arc<Self>, batch: Arc<Batch>, turn: Turn, item: Item) {
        let mut outcome = self.start(&batch, turn, &item, true).await;
        if matches!(outcome, Err(Halt::Outdated)) {
            outcome = self.start(&batch, turn, &item, false).await;
        }
        let (state, refusal) = match outcome {
            Ok(ItemState::Started) => return,
            Ok(state) => (state, None),
            Err(Halt::Outdated) => (ItemState::Starting, None),
            Err(Halt::Refused(refusal)) if refusal.reason.is_passing() => {
                (ItemState::Starting, Some(refusal))
            }
            // Someone may have taken it past the target meanwhile.
            Err(Halt::Refused(refusal))
                if refusal.reason == Reason::ShrinkNotSupported && batch.terms.attributes_class.is_none() =>
            {
                match self.has_target(&item).await {
                    Ok(true) => (ItemState::Unchanged, Some(refusal)),
                    Ok(false) => (ItemState::Failed, Some(refusal)),
                    Err(outage) => (ItemState::Starting, Some(outage.into())),
                }
            }
            Err(Halt::Refused(refusal)) => (ItemState::Failed, Some(refusal)),
        };
        if let Err(error) = self.store.end_turn(turn, state, refusal.as_ref(), REST).await {
            tracing::warn!(%error, batch = %batch.id, "cannot record a volume's turn, so it is taken again");
        }
    }

    /// A disk can be past the target while its filesystem has not grown at all.
    async fn has_target(&self, item: &Item) -> Result<bool, store::Error> {
        let id = &item.volume.cluster;
        // The plan that took it there may be replacing its StatefulSet just now.
        let replaced = outside::Store::sets_being_replaced(&self.store, &id.namespace).await?;
        let cluster = self.intake.kubernetes.cache.world(&id.namespace, &replaced, |world| world.cluster(id));
        Ok(cluster.as_ref().and_then(|it| it.volume(&item.volume.volume)).is_some_and(|volume| {
            volume.members.iter().filter(|it| it.is_bound()).all(|it| Some(it.claim.capacity) >= item.target)
        }))
    }

    async fn start(
        &self,
        batch: &Batch,
        turn: Turn,
        item: &Item,
        claims_from_cache: bool,
    ) -> Result<ItemState, Halt> {
        let attempt = Attempt { validate_only: false, claims_from_cache };
        let mut new = match self.intake.prepare(&batch.request_for(item), attempt).await? {
            Prepared::New(new) => new,
            Prepared::Join(other) => {
                let message = format!("plan {} is already changing it", other.plan.id);
                return Err(Refusal::new(Reason::PlanInProgress, message).into());
            }
        };
        let (plan, cluster) = (&new.plan, &item.volume.cluster);
        let is_known = |claim: &ClaimProgress| item.claim_uids.contains(&claim.uid);
        let has_its_claims = item.claim_uids.is_empty() || plan.progress.claims.iter().any(is_known);
        if plan.intent.cluster != *cluster || !has_its_claims {
            let message = format!("{cluster} is no longer the one that the batch was made for");
            return Err(Refusal::new(Reason::ClusterNotFound, message).into());
        }
        if plan.state.has_ended() {
            return Ok(ItemState::Unchanged);
        }
        new.turn = Some(turn);
        self.intake.commit(Prepared::New(new), None).await?;
        Ok(ItemState::Started)
    }
}
