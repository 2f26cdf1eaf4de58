//! Works out what a batch would do to each of its volumes. It changes nothing anywhere.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    engine::intake::{Intake, Limits},
    resize::{
        batch::{Entry, Item, ItemState, Terms},
        check::Request,
        cluster::{Cluster, Volume, VolumeRef},
        plan::Plan,
        reason::{Message, Reason, Refusal},
    },
};

const AT_ONCE: usize = 8;

type Selected<'a> = (&'a Cluster, &'a Volume);

/// `change` has all of a request but the volume. With `dry_runs`, every volume meets every check. Without,
/// only one that the cache would refuse does. The totals are added to `terms`.
pub async fn survey(
    intake: &Intake,
    selected: &[Selected<'_>],
    change: &Request,
    dry_runs: bool,
    terms: &mut Terms,
) -> Result<Vec<Entry>, Refusal> {
    let request = |(cluster, volume): Selected<'_>| {
        let Request { namespace, cluster, kind, volume, .. } =
            Request::exact(&cluster.id, &volume.name, None, change.mode);
        Request { namespace, cluster, kind, volume, ..change.clone() }
    };
    let class = intake.attributes_class(change.attributes_class.as_deref()).await?;
    let active = intake.store.active_plan_ids(&Vec::from_iter(selected.iter().map(|(it, _)| &it.id))).await?;
    let mut limits = BTreeMap::<&str, Limits>::new();

    let mut verdicts = Vec::new();
    for some in selected.chunks(AT_ONCE) {
        let mut checks = Vec::new();
        for &(cluster, volume) in some {
            let (request, limits) =
                (request((cluster, volume)), limits.entry(&cluster.id.namespace).or_default());
            let rival = active.get(&cluster.id).into_iter().flatten().find(|(name, _)| *name == volume.name);
            let known = match rival {
                // A relative size would count from a capacity that is about to change.
                Some((_, id)) => Some(Err(in_progress(id))),
                None if dry_runs => None,
                None => {
                    intake.foresee(&request, (cluster, volume), class.as_ref(), limits).await.ok().map(Ok)
                }
            };
            checks.push(async move {
                match known {
                    Some(verdict) => verdict,
                    None => match intake.resize(&request, None, true).await?.plan {
                        plan if plan.id.is_nil() => Ok(plan),
                        joined => Err(in_progress(&joined.id)),
                    },
                }
            });
        }
        for verdict in join_all(checks).await {
            match verdict {
                Err(refusal) if refusal.reason.is_outage() => return Err(refusal),
                verdict => verdicts.push(verdict),
            }
        }
        tokio::task::yield_now().await;
    }

    let mut done = BTreeSet::new();
    for (cluster, _) in selected {
        let namespace = cluster.id.namespace.as_str();
        if done.insert(namespace) {
            let (budget, reserved) = intake.limits_of(cluster, limits.entry(namespace).or_default()).await?;
            // Taking the volumes that happen to come first would be no choice that anyone has made.
            while let Err((mut refusal, takers)) =
                budget.check_together(namespace, &Vec::from_iter(verdicts.iter().flatten()), reserved)
            {
                refusal.message = format!("for the batch as a whole, {}", refusal.message);
                let takers = BTreeSet::from_iter(takers);
                let takes = |plan: &Plan| {
                    plan.progress.claims.iter().any(|claim| takers.contains(claim.uid.as_str()))
                };
                for verdict in verdicts.iter_mut().filter(|verdict| verdict.as_ref().is_ok_and(takes)) {
                    *verdict = Err(refusal.clone());
                }
            }
        }
    }

    let entries =
        Vec::from_iter(selected.iter().zip(&verdicts).map(|(&it, verdict)| entry(it, change, verdict)));
    add_totals(terms, &entries, verdicts.iter().flatten());
    Ok(entries)
}

fn in_progress(plan: &uuid::Uuid) -> Refusal {
    Refusal::new(Reason::PlanInProgress, format!("plan {plan} is already changing it"))
}

fn entry((cluster, volume): Selected<'_>, change: &Request, verdict: &Result<Plan, Refusal>) -> Entry {
    let mut item = Item {
        volume: VolumeRef { cluster: cluster.id.clone(), volume: volume.name.clone() },
        claim_uids: volume.members.iter().map(|member| member.claim.meta.uid.clone()).collect(),
        before: volume.base(),
        target: change.size.and_then(|size| size.resolve(volume.base()).ok()),
        added: Default::default(),
        added_monthly_usd: None,
        notices: Vec::new(),
    };
    let (state, problem) = match verdict {
        Err(refusal) => {
            (ItemState::Refused, Some(Message::new(refusal.reason.to_string(), &refusal.message)))
        }
        Ok(plan) if plan.state.has_ended() => (ItemState::Unchanged, None),
        Ok(plan) => {
            (item.target, item.added) = (plan.intent.size, plan.planned_growth());
            item.added_monthly_usd = plan.progress.cost.as_ref().map(|cost| cost.added_monthly_usd);
            let reasons = BTreeSet::from_iter(plan.progress.notices.iter().map(|notice| notice.reason));
            item.notices = reasons.iter().map(ToString::to_string).collect();
            (ItemState::Queued, None)
        }
    };
    Entry { item, state, problem, plan: None }
}

fn add_totals<'a>(terms: &mut Terms, entries: &[Entry], plans: impl Iterator<Item = &'a Plan>) {
    let queued = || entries.iter().filter(|entry| entry.state == ItemState::Queued).map(|entry| &entry.item);
    terms.added = queued().map(|item| item.added).sum();
    let usd = queued().filter_map(|item| item.added_monthly_usd).reduce(|sum, usd| sum + usd);
    terms.added_monthly_usd = usd.map(|usd| (usd * 100.0).round() / 100.0);

    let mut examples = BTreeMap::new();
    for notice in plans.filter(|plan| !plan.state.has_ended()).flat_map(|plan| &plan.progress.notices) {
        examples.entry(notice.reason).or_insert(&notice.message);
    }
    terms.notices =
        examples.into_iter().map(|(reason, message)| Message::new(reason.to_string(), message)).collect();

    // The order by fullness may change between the preview and the real request.
    let confirmed = |item: &Item| (item.target, BTreeSet::from_iter(item.claim_uids.clone()));
    let targets = BTreeMap::from_iter(queued().map(|item| (&item.volume, confirmed(item))));
    let digest = Sha256::digest(json!(Vec::from_iter(targets)).to_string());
    terms.digest = digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect();
}
