//! One pass: judges every volume that a policy covers from the caches, and asks for what is due.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::Instant;

use super::{
    ask,
    decision::Reading,
    judge::{Case, Facts, judge},
    outlook::{Outlook, Outlooks, State},
    policy::{Matches, Policy},
};
use crate::{
    engine::intake::Intake,
    kubernetes::for_a_caller,
    notify::Condition,
    resize::{
        check::Budget,
        cluster::{Cluster, Volume},
        inventory::Kind,
        objects::{Labels, StatefulSet},
        world::World,
    },
    usage::Readings,
};

/// Clusters that are copied out of the cache at a time. The watches wait meanwhile.
const BATCH: usize = 250;
const ASKED_AT_ONCE: usize = 8;
/// A refusal costs the API server a dozen requests, and seldom ends by itself.
const PASSES_AFTER_A_REFUSAL: u32 = 4;

pub struct Pass<'a> {
    pub intake: &'a Intake,
    pub policies: &'a [Policy],
    pub namespace_labels: &'a BTreeMap<String, Labels>,
    pub being_replaced: &'a BTreeMap<String, Vec<Arc<StatefulSet>>>,
    pub readings: Option<&'a Readings>,
    pub facts: Facts<'a>,
    pub interval: Duration,
}

/// A volume whose growth is to be asked for.
pub struct Due<'a> {
    cluster: Cluster,
    volume: Volume,
    policies: Matches<'a>,
    readings: Vec<Option<Reading>>,
    outlook: Outlook,
}

impl Due<'_> {
    fn case(&self) -> Case<'_> {
        Case {
            cluster: &self.cluster,
            volume: &self.volume,
            policies: &self.policies,
            readings: &self.readings,
        }
    }

    fn least_free_share(&self) -> f64 {
        let share = |it: &Reading| it.bytes.free as f64 / it.filesystem_bytes.max(1) as f64;
        self.readings.iter().flatten().map(share).fold(1.0, f64::min)
    }
}

impl<'a> Pass<'a> {
    pub async fn judge_all(&self, previous: &Outlooks) -> (Outlooks, Vec<Due<'a>>) {
        let (mut outlooks, mut due) = (Outlooks::with_capacity(previous.len()), Vec::new());
        let kubernetes = &self.intake.kubernetes;
        for namespace in kubernetes.cache.namespaces_from("") {
            // A namespace whose labels were not read is newer than this pass.
            let labels = self.namespace_labels.get(&namespace).cloned();
            if labels.is_none() && !self.namespace_labels.is_empty() {
                continue;
            }
            let labels = labels.unwrap_or_default();
            let policies: Vec<_> =
                self.policies.iter().filter(|it| it.reaches(&namespace, &labels)).collect();
            if policies.is_empty() {
                continue;
            }
            let replaced = self.being_replaced.get(&namespace).map_or(&[][..], Vec::as_slice);
            let (ids, room) = kubernetes.cache.world(&namespace, replaced, |world| {
                (
                    world.clusters_from("", usize::MAX, &|meta| !meta.deleting),
                    limits(world).room(&namespace, &[]),
                )
            });
            for ids in ids.chunks(BATCH) {
                let mut clusters: Vec<_> = kubernetes.cache.world(&namespace, replaced, |world| {
                    ids.iter().filter_map(|id| world.cluster(id)).collect()
                });
                kubernetes.recall_source_settings(&mut clusters).await;
                for cluster in &clusters {
                    for volume in &cluster.volumes {
                        let Some(policies) = Matches::among(&policies, cluster, volume) else { continue };
                        let readings = self.readings_of(&namespace, volume);
                        let case = Case { cluster, volume, policies: &policies, readings: &readings };
                        let (id, mut outlook) = (case.id(), judge(case, &room, self.facts));
                        if outlook.state == State::Due {
                            match previous.get(&id).filter(|before| self.is_recent_refusal(before)) {
                                Some(before) => outlook = before.clone(),
                                None => {
                                    let (cluster, volume, outlook) =
                                        (cluster.clone(), volume.clone(), outlook.clone());
                                    due.push(Due { cluster, volume, policies, readings, outlook });
                                }
                            }
                        }
                        outlooks.insert(id, outlook);
                    }
                }
                tokio::task::yield_now().await;
            }
        }
        (outlooks, due)
    }

    /// Asks for the fullest first. What one interval has no time for is left to the next pass.
    pub async fn ask(&self, mut due: Vec<Due<'a>>, outlooks: &mut Outlooks) {
        due.sort_by(|one, other| one.least_free_share().total_cmp(&other.least_free_share()));
        let started = Instant::now();
        for some in due.chunks(ASKED_AT_ONCE) {
            let mut asked = Vec::new();
            for it in some {
                asked.push(for_a_caller(ask::grow(self.intake, it.case(), self.facts, it.outlook.clone())));
            }
            let answers = join_all(asked).await;
            outlooks.extend(some.iter().map(|it| it.case().id()).zip(answers));
            if started.elapsed() > self.interval {
                break;
            }
        }
    }

    fn readings_of(&self, namespace: &str, volume: &Volume) -> Vec<Option<Reading>> {
        volume.members.iter().map(|member| self.readings?.get(namespace, member.name()).copied()).collect()
    }

    fn is_recent_refusal(&self, outlook: &Outlook) -> bool {
        outlook.state == State::Refused
            && outlook.warnings.iter().any(|(condition, _)| *condition == Condition::Blocked)
            && self.facts.now.duration_since(outlook.decided).unsigned_abs()
                < self.interval * PASSES_AFTER_A_REFUSAL
    }
}

/// A namespace's quotas and LimitRanges as the cache has them.
fn limits(world: &World<'_>) -> Budget {
    let quotas = world.local.all(Kind::Quota).cloned().collect();
    let mut budget =
        Budget::new(world.namespace, quotas, world.local.all(Kind::LimitRange).cloned().collect());
    if budget.has_quota() {
        budget.count(world);
    }
    budget
}
