//! CreateBatch: from a request to a selection, and from its survey to a stored batch.

use std::collections::BTreeSet;

use jiff::Timestamp;
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::Status;

use super::{Service, access::Scope, batches, parse, walk::Among};
use crate::{
    auth::{Action, Caller},
    batch::survey,
    engine::intake,
    kubernetes::for_a_caller,
    proto::{self, CreateBatchRequest, CreateBatchResponse},
    resize::{
        batch::{Batch, BatchId, Counts, Entry, ItemState, MOST_VOLUMES, State, Terms},
        check::Request,
        cluster::{Cluster, ClusterRef, Volume},
        reason::{Reason, Refusal},
        selector::Selector,
    },
    store::RequestKey,
    usage::{Moment, Snapshot},
};

struct Selection<'a> {
    namespace: &'a str,
    labels: Selector,
    class: &'a str,
    volume: &'a str,
    least_percent: u32,
}

impl Selection<'_> {
    /// In millionths, if the volume is selected.
    fn fullness(&self, cluster: &Cluster, volume: &Volume, usage: Option<&Snapshot>) -> Option<u32> {
        let fills =
            volume.members.iter().filter_map(|member| usage?.get(&cluster.id.namespace, member.name()));
        let fullness = fills.map(|fill| fill.fullness()).max().unwrap_or(0);
        let has_class = volume.members.iter().any(|member| member.claim.class.as_deref() == Some(self.class));
        let is_selected = (self.volume.is_empty() || volume.name == self.volume)
            && (self.class.is_empty() || has_class)
            && fullness >= self.least_percent * 10_000;
        is_selected.then_some(fullness)
    }
}

impl Service {
    pub(super) async fn new_batch(
        &self,
        caller: &Caller,
        request: &CreateBatchRequest,
    ) -> Result<CreateBatchResponse, Status> {
        if !parse::namespace(&request.namespace)?.is_empty() {
            caller.require(Action::CreatePlan, &request.namespace).await?;
        }
        let scope = self.scope_of_clusters(caller, &request.namespace).await?;
        let (selection, change, mut terms, key) = self.read_batch(request, caller.name())?;
        if let Some(earlier) = self.repeated_batch(caller, key.as_ref()).await? {
            return Ok(earlier);
        }
        if self.intake.mode.is_none() && !request.validate_only {
            return Err(intake::disabled().into());
        }

        let (clusters, usage) = self.select(&selection, &scope).await?;
        let mut selected = Vec::new();
        for cluster in &clusters {
            let fullness =
                |volume| Some((selection.fullness(cluster, volume, usage.as_deref())?, (cluster, volume)));
            selected.extend(cluster.volumes.iter().filter_map(fullness));
        }
        selected.sort_by_key(|&(fullness, _)| std::cmp::Reverse(fullness));
        let selected = Vec::from_iter(selected.into_iter().map(|(_, volume)| volume));
        check_count(selected.len())?;
        let namespaces =
            Vec::from_iter(BTreeSet::from_iter(clusters.iter().map(|it| it.id.namespace.clone())));
        caller.require_in_each(Action::CreatePlan, &namespaces).await?;

        let mut entries =
            for_a_caller(survey(&self.intake, &selected, &change, request.validate_only, &mut terms)).await?;
        let is_as_shown = |terms: &Terms| request.digest.is_empty() || request.digest == terms.digest;
        if !is_as_shown(&terms) && !request.validate_only {
            // The preview may have left out a volume that only a dry run refuses.
            entries = for_a_caller(survey(&self.intake, &selected, &change, true, &mut terms)).await?;
        }
        let batch = unsaved(terms, namespaces, caller.name(), &entries);
        let refusal = if !is_as_shown(&batch.terms) {
            let message =
                "the selection or its sizes have changed since that digest was made; look at the batch again";
            Refusal::new(Reason::BatchChanged, message)
        } else if request.validate_only {
            return Ok(self.show_whole(&batch, &entries));
        } else if batch.counts.queued == 0 {
            let Counts { refused, unchanged, .. } = batch.counts;
            let message = format!(
                "{refused} of the volumes are refused and {unchanged} need no change; validate_only shows each"
            );
            Refusal::new(Reason::NothingToStart, message)
        } else {
            match self
                .intake
                .store
                .create_batch(&batch, &entries, key.as_ref())
                .await
                .map_err(Refusal::from)?
            {
                Some(id) => return Ok(self.show_whole(&Batch { id, ..batch }, &entries)),
                None => Refusal::new(
                    Reason::BatchChanged,
                    "another call with this request_id came between; try again",
                ),
            }
        };
        // The refusal may be owed to a twin of this call that has just won.
        self.repeated_batch(caller, key.as_ref()).await?.ok_or_else(|| refusal.into())
    }

    fn read_batch<'a>(
        &self,
        request: &'a CreateBatchRequest,
        caller: &str,
    ) -> Result<(Selection<'a>, Request, Terms, Option<RequestKey>), Refusal> {
        let labels = parse::line("label_selector", &request.label_selector, 1024)?;
        let selection = Selection {
            namespace: &request.namespace,
            labels: labels.parse()?,
            class: parse::line("storage_class", &request.storage_class, 253)?,
            volume: parse::line("volume", &request.volume, 253)?,
            least_percent: bounded("min_used_percent", request.min_used_percent, 0, 100)?,
        };
        let Selection { class, volume, least_percent, .. } = selection;
        let conditions = [
            (!labels.is_empty()).then(|| format!("labels {labels}")),
            (!class.is_empty()).then(|| format!("class {class}")),
            (!volume.is_empty()).then(|| format!("volume {volume}")),
            (least_percent > 0).then(|| format!("at least {least_percent}% full")),
        ];
        let conditions = Vec::from_iter(conditions.into_iter().flatten());
        if conditions.is_empty() && !request.all {
            let problem = "is required where no label_selector, storage_class, volume or min_used_percent narrows the batch";
            return Err(parse::invalid("all", problem));
        }

        // The fields that it shares with one resize are read as those are.
        let one = proto::ResizeVolumeRequest {
            namespace: "any".into(),
            cluster: "any".into(),
            size: request.size.clone(),
            attributes_class: request.attributes_class.clone(),
            mode: request.mode,
            request_id: request.request_id.clone(),
            reason: request.reason.clone(),
            validate_only: request.validate_only,
            allow_large_growth: request.allow_large_growth,
            claims_only: request.claims_only,
            ..Default::default()
        };
        let (change, mut key) = parse::resize(&one, self.intake.mode, caller)?;
        let (max_concurrent, max_failures) = (
            bounded("max_concurrent", request.max_concurrent, 8, 256)?,
            bounded("max_failures", request.max_failures, 1, MOST_VOLUMES as u32)?,
        );
        if let Some(key) = &mut key {
            let rest = CreateBatchRequest {
                namespace: request.namespace.clone(),
                label_selector: labels.into(),
                storage_class: class.into(),
                volume: volume.into(),
                min_used_percent: request.min_used_percent,
                ..Default::default()
            };
            key.fingerprint = Sha256::new()
                .chain_update(&key.fingerprint)
                .chain_update(rest.encode_to_vec())
                .finalize()
                .to_vec();
        }

        let attributes = change.attributes_class.iter().map(|class| format!("VolumeAttributesClass {class}"));
        let changes =
            Vec::from_iter(change.size.map(|_| request.size.trim().to_owned()).into_iter().chain(attributes));
        let which = if conditions.is_empty() { "every volume".into() } else { conditions.join(", ") };
        let terms = Terms {
            description: crate::resize::reason::plain(&format!("{which}: {}", changes.join(" and "))),
            reason: change.reason.clone(),
            mode: change.mode,
            attributes_class: change.attributes_class.clone(),
            allow_large_growth: change.allow_large_growth,
            claims_only: change.claims_only,
            max_concurrent,
            max_failures,
            added: Default::default(),
            added_monthly_usd: None,
            notices: Vec::new(),
            digest: String::new(),
        };
        Ok((selection, change, terms, key))
    }

    /// The clusters that have a selected volume, and the figures by which they were chosen.
    async fn select(
        &self,
        selection: &Selection<'_>,
        scope: &Scope,
    ) -> Result<(Vec<Cluster>, Option<std::sync::Arc<Snapshot>>), Refusal> {
        self.intake.require_cache()?;
        let usage = match selection.least_percent {
            0 => None,
            _ => Some(self.usage.at(Moment::recent()).await.map_err(|why| match why {
                crate::usage::Unknown::NotConfigured => {
                    parse::invalid("min_used_percent", format!("needs figures, and {why}"))
                }
                _ => Refusal::new(
                    Reason::PrometheusUnavailable,
                    format!("min_used_percent needs figures, and {why}"),
                ),
            })?),
        };
        let keep = |cluster: &Cluster| {
            cluster
                .volumes
                .iter()
                .any(|volume| selection.fullness(cluster, volume, usage.as_deref()).is_some())
        };
        let among = Among { namespace: selection.namespace, selector: selection.labels.clone(), scope };
        let mut clusters = self.walk(&among, ClusterRef::default(), MOST_VOLUMES + 1, keep).await?;
        self.intake.kubernetes.recall_source_settings(&mut clusters).await;
        Ok((clusters, usage))
    }

    async fn repeated_batch(
        &self,
        caller: &Caller,
        key: Option<&RequestKey>,
    ) -> Result<Option<CreateBatchResponse>, Status> {
        let (store, Some(key)) = (&self.intake.store, key) else { return Ok(None) };
        let Some((id, is_same)) = store.repeated_batch(key).await.map_err(Refusal::from)? else {
            return Ok(None);
        };
        if !is_same {
            let message = format!(
                "request_id {:?} was used for a different request, which made batch {id}; use a new id",
                key.request_id
            );
            return Err(Refusal::new(Reason::RequestIdReused, message).with("batchId", id).into());
        }
        let batch = self.batch(id).await?;
        caller.require_in_each(Action::CreatePlan, &batch.namespaces).await?;
        let entries = store.batch_entries(id, 0, MOST_VOLUMES).await.map_err(Refusal::from)?;
        Ok(Some(self.show_whole(&batch, &entries)))
    }

    fn show_whole(&self, batch: &Batch, entries: &[Entry]) -> CreateBatchResponse {
        let prices = &self.intake.policy.prices;
        let volumes = entries.iter().map(|entry| batches::show_entry(entry, prices)).collect();
        CreateBatchResponse { batch: Some(batches::show(batch, prices)), volumes }
    }
}

/// 0 stands for `default`.
fn bounded(field: &'static str, asked: i32, default: u32, most: u32) -> Result<u32, Refusal> {
    match u32::try_from(asked) {
        Ok(0) => Ok(default),
        Ok(number) if number <= most => Ok(number),
        _ => Err(parse::invalid(field, format!("is {asked}, and must be from 1 to {most}"))),
    }
}

fn check_count(volumes: usize) -> Result<(), Refusal> {
    match volumes {
        0 => Err(Refusal::new(
            Reason::VolumeNotFound,
            "no volume matches the selection; ListClusters shows those there are",
        )),
        1..=MOST_VOLUMES => Ok(()),
        _ => {
            let message = format!(
                "the selection has more than {MOST_VOLUMES} volumes; divide it by namespace or by label"
            );
            Err(Refusal::new(Reason::BatchTooLarge, message).with("limit", MOST_VOLUMES))
        }
    }
}

fn unsaved(terms: Terms, namespaces: Vec<String>, caller: &str, entries: &[Entry]) -> Batch {
    let count = |state| entries.iter().filter(|entry| entry.state == state).count() as u32;
    let [queued, refused, unchanged] =
        [ItemState::Queued, ItemState::Refused, ItemState::Unchanged].map(count);
    Batch {
        id: BatchId::nil(),
        terms,
        namespaces,
        requested_by: caller.into(),
        state: State::Running,
        stop: None,
        counts: Counts { queued, refused, unchanged, ..Counts::default() },
        forgiven: 0,
        create_time: Timestamp::now(),
        finish_time: None,
    }
}
