//! Turns the stored annotations into plans. Every replica does, and a request id keeps it to one plan.
//!
//! It writes nothing to Kubernetes but Events. What it remembers only saves work.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout_at};

use super::Webhook;
use crate::{
    kubernetes::{Event, for_a_caller},
    resize::{
        cluster::ClusterRef,
        inventory::Kind,
        manifests::{self, Need, WANTED_SIZE, Wish},
        objects::{Keeping, Meta, Wanted},
        reason::{Reason, Refusal, plain},
    },
};

const AT_ONCE: usize = 8;
/// Changes that come this close together share one pass over the cache.
const DEBOUNCE: Duration = Duration::from_millis(50);
/// The longest time between two tries: while something passes, and after a refusal.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_REFUSAL: Duration = Duration::from_secs(600);
/// A request lapses before its plan is forgotten, or a cancelled plan would then start again.
const SHORTEST_LIFE: Duration = Duration::from_secs(3600);
const LONGEST_LIFE: Duration = Duration::from_secs(7 * 86_400);

#[derive(Clone, Copy)]
enum Standing {
    Settled,
    Due { at: Instant, failures: u32 },
}

pub async fn follow(webhook: Arc<Webhook>, retention: Duration) {
    let (cache, life) = (&webhook.intake.kubernetes.cache, retention.clamp(SHORTEST_LIFE, LONGEST_LIFE));
    cache.filled().await;
    let mut known = BTreeMap::<(ClusterRef, Wanted), Standing>::new();
    loop {
        let (mut due, mut before, now) = (Vec::new(), std::mem::take(&mut known), Instant::now());
        for (id, meta, wanted) in webhook.annotated() {
            let key = (id, wanted);
            match before.remove(&key).unwrap_or(Standing::Due { at: now, failures: 0 }) {
                Standing::Due { at, failures } if at <= now => due.push((key, meta, failures)),
                standing => drop(known.insert(key, standing)),
            }
        }
        let tries = stream::iter(due).map(|(key, meta, failures)| {
            let webhook = webhook.clone();
            for_a_caller(async move {
                let longest = webhook.settle(&key.0, &meta, &key.1, life).await;
                let wait = |longest| (Duration::from_millis(250) * (1 << failures.min(16))).min(longest);
                let again =
                    |longest| Standing::Due { at: Instant::now() + wait(longest), failures: failures + 1 };
                (key, longest.map_or(Standing::Settled, again))
            })
        });
        known.extend(tries.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await);

        let times =
            known.values().filter_map(|it| if let Standing::Due { at, .. } = it { Some(*at) } else { None });
        let next = times.min().unwrap_or_else(|| Instant::now() + LONGEST_REFUSAL);
        timeout_at(next, cache.wanted.notified()).await.ok();
        sleep(DEBOUNCE).await;
    }
}

impl Webhook {
    /// Every owner that asks for something.
    fn annotated(&self) -> Vec<(ClusterRef, Meta, Wanted)> {
        let (cache, mut found) = (&self.intake.kubernetes.cache, Vec::new());
        for namespace in cache.namespaces_from("") {
            cache.world(&namespace, &[], |world| {
                let operators =
                    world.owners.iter().map(|(index, it)| (Kind::Resource(index), &*it.kind, &*it.group));
                for (kind, name, group) in operators.chain([(Kind::StatefulSet, "StatefulSet", "apps")]) {
                    for object in world.local.objects_from(kind, "") {
                        let meta = object.meta();
                        if let Some(wanted) =
                            meta.wanted.as_deref().filter(|_| manifests::is_owner(world, object))
                        {
                            let id = ClusterRef::new(&namespace, &meta.name, name, group);
                            found.push((id, meta.clone(), wanted.clone()));
                        }
                    }
                }
            });
        }
        found
    }

    /// `None` once there is nothing left to try. Otherwise the longest time to wait before the next try.
    async fn settle(
        &self,
        id: &ClusterRef,
        meta: &Meta,
        wanted: &Wanted,
        life: Duration,
    ) -> Option<Duration> {
        let kubernetes = &self.intake.kubernetes;
        let wishes = match wanted.wishes(id) {
            Ok(wishes) => wishes,
            Err(mistake) => {
                kubernetes.write_event(event(id, meta, &wanted.sizes, &mistake)).await;
                return None;
            }
        };
        let mut waits = Vec::new();
        for wish in &wishes {
            let Err(refusal) = self.submit(wish, meta, wanted, life).await else { continue };
            tracing::info!(cluster = %id, volume = wish.volume, %refusal, "a manifest's size gets no plan yet");
            if !refusal.reason.is_passing() || refusal.reason == Reason::PlanInProgress {
                kubernetes.write_event(event(id, meta, &manifests::write_sizes([wish]), &refusal)).await;
            }
            waits.push(if refusal.reason.is_passing() { LONGEST_WAIT } else { LONGEST_REFUSAL });
        }
        waits.into_iter().min()
    }

    async fn submit(&self, wish: &Wish, meta: &Meta, wanted: &Wanted, life: Duration) -> Result<(), Refusal> {
        let (kubernetes, Wish { cluster: id, volume, size }) = (&self.intake.kubernetes, wish);
        let seal = wanted.seal(wish, &self.key);
        let lapsed =
            seal.as_ref().is_some_and(|it| Timestamp::now().duration_since(it.time).unsigned_abs() > life);
        let need =
            kubernetes.cache.world(&id.namespace, &[], |world| manifests::need_of(world, id, volume, *size));
        if lapsed || need == Need::Nothing {
            return Ok(());
        }
        let refuse = |why: &str| Err(Refusal::new(Reason::InvalidRequest, format!("{WANTED_SIZE} {why}")));
        // Elsewhere nothing keeps someone from writing back a seal that was withdrawn.
        if kubernetes.cover(&id.namespace).await?.keeping(&id.kind, &id.group, meta) == Keeping::No {
            return refuse("counts only where Headroom's webhook applies, and it does not apply here");
        }
        if seal.is_none() && self.gate.authenticates() {
            return refuse(
                "was written without the webhook seeing who wrote it; remove it and write it again",
            );
        }
        self.intake.fulfil(wish, seal.as_ref()).await.map(drop)
    }
}

/// Its name is the same on every replica and at every try, so it is written once.
fn event(id: &ClusterRef, meta: &Meta, sizes: &str, Refusal { reason, message, .. }: &Refusal) -> Event {
    let digest = Sha256::digest(format!("{} {sizes} {reason}", meta.uid));
    let is_queued = *reason == Reason::PlanInProgress;
    Event {
        about: id.clone(),
        name: digest
            .iter()
            .take(12)
            .fold("headroom-wanted-".into(), |name, byte| format!("{name}{byte:02x}")),
        is_warning: !is_queued,
        reason: if is_queued { "ResizeQueued" } else { "ResizeRefused" }.into(),
        message: plain(&match is_queued {
            true => format!("{sizes} gets its plan once the one before it has ended: {message}"),
            false => format!("{sizes:.200} gets no plan: {reason}: {message}"),
        }),
    }
}
