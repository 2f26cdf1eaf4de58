//! Gathers every caller's ids into few describe calls.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::time::Duration;

use aws_sdk_ec2::Client;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::types::{Filter, Volume, VolumeModification, VolumeModificationState, VolumeType};
use backon::{ExponentialBuilder, Retryable};
use governor::DefaultDirectRateLimiter;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};

use super::budget::Rate;
use super::{READ_TIMEOUT, fault};
use crate::resize::ebs::{Disk, DiskId, Fault, Modification, ModificationState, Shape};

const IDS_PER_FILTER: usize = 200;
const PAGE_SIZE: i32 = 500;
/// An idle service looks at once. A busy one looks once a second, however many plans ask.
const BATCHES: Rate = Rate { burst: 20.0, per_second: 1.0 };

type Disks = BTreeMap<DiskId, Disk>;

struct Question {
    ids: Vec<DiskId>,
    answer: oneshot::Sender<Result<Disks, Fault>>,
}

#[derive(Clone)]
pub struct Describer(mpsc::UnboundedSender<Question>);

impl Describer {
    /// Its task ends with the last clone.
    pub fn start(client: Client, share: f64) -> Self {
        let (questions, queue) = mpsc::unbounded_channel();
        let rate = Rate::DESCRIBE.times(share);
        tokio::spawn(Reader { client, volumes: rate.bucket(), modifications: rate.bucket() }.serve(queue));
        Self(questions)
    }

    #[tracing::instrument(name = "ec2.DescribeVolumes", skip_all, fields(disks = ids.len()))]
    pub async fn describe(&self, ids: &[DiskId]) -> Result<Disks, Fault> {
        let stopped = || Fault::Unavailable("Headroom is shutting down".into());
        let (answer, answered) = oneshot::channel();
        self.0.send(Question { ids: ids.to_vec(), answer }).map_err(|_| stopped())?;
        answered.await.map_err(|_| stopped())?
    }
}

struct Reader {
    client: Client,
    volumes: DefaultDirectRateLimiter,
    modifications: DefaultDirectRateLimiter,
}

impl Reader {
    async fn serve(self, mut queue: mpsc::UnboundedReceiver<Question>) {
        let pace = BATCHES.bucket();
        while let Some(first) = queue.recv().await {
            pace.until_ready().await;
            // Nobody joins a batch that is under way: its answer may predate their last write.
            let mut batch = vec![first];
            batch.extend(std::iter::from_fn(|| queue.try_recv().ok()));
            batch.retain(|question| !question.answer.is_closed());

            let ids = batch.iter().flat_map(|question| &question.ids).collect();
            let found = self.read(ids).await;
            for Question { ids, answer } in batch {
                let theirs = found.as_ref().map_err(Fault::clone).map(|disks| {
                    ids.into_iter().filter_map(|id| disks.get(&id).map(|disk| (id, disk.clone()))).collect()
                });
                answer.send(theirs).ok();
            }
        }
    }

    async fn read(&self, ids: BTreeSet<&DiskId>) -> Result<Disks, Fault> {
        let mut disks = Disks::new();
        for ids in Vec::from_iter(ids).chunks(IDS_PER_FILTER) {
            disks.extend(self.read_chunk(ids, None).await?);
            // An account can hide disks that AWS manages, as it may those of EKS Auto Mode. The
            // parameter that shows them is recent, so an endpoint that rejects it is no fault.
            let missing: Vec<_> = ids.iter().copied().filter(|id| !disks.contains_key(id)).collect();
            if !missing.is_empty() {
                match self.read_chunk(&missing, Some(true)).await {
                    Err(Fault::Invalid(_)) => {}
                    hidden => disks.extend(hidden?),
                }
            }
        }
        Ok(disks)
    }

    /// Volumes are read first. The other way round, a modification that began between the two calls
    /// would show as a larger disk with nothing under way, which reads as usable.
    async fn read_chunk(&self, ids: &[&DiskId], managed: Option<bool>) -> Result<Disks, Fault> {
        // With VolumeIds instead of a filter, one unknown id would fail the call for everyone.
        let values = ids.iter().map(ToString::to_string).collect();
        let filter = Filter::builder().name("volume-id").set_values(Some(values)).build();

        let call = self.client.describe_volumes().filters(filter.clone()).max_results(PAGE_SIZE);
        let call = call.set_include_managed_resources(managed);
        let volumes = all_pages("DescribeVolumes", &self.volumes, |token| {
            let call = call.clone().set_next_token(token);
            async move { call.send().await.map(|page| (page.volumes, page.next_token)).map_err(Box::new) }
        });
        let mut disks: Disks = volumes.await?.iter().filter_map(disk).collect();
        if disks.is_empty() {
            return Ok(disks);
        }

        let call = self.client.describe_volumes_modifications().filters(filter).max_results(PAGE_SIZE);
        let call = call.set_include_managed_resources(managed);
        let records = all_pages("DescribeVolumesModifications", &self.modifications, |token| {
            let call = call.clone().set_next_token(token);
            async move {
                call.send().await.map(|page| (page.volumes_modifications, page.next_token)).map_err(Box::new)
            }
        });
        let mut records = records.await?;
        records.sort_by_key(|record| record.start_time);
        for record in &records {
            if let Some(disk) = record.volume_id().and_then(DiskId::parse).and_then(|id| disks.get_mut(&id)) {
                disk.modification = Some(modification(record, &disk.shape));
            }
        }
        Ok(disks)
    }
}

/// The SDK's paginator would send its later pages without a token from the bucket.
async fn all_pages<T, E, F>(
    action: &str,
    bucket: &DefaultDirectRateLimiter,
    page: impl Fn(Option<String>) -> F,
) -> Result<Vec<T>, Fault>
where
    E: ProvideErrorMetadata + Error + 'static,
    F: Future<Output = Result<(Option<Vec<T>>, Option<String>), Box<SdkError<E>>>>,
{
    let mut items = Vec::new();
    let mut token = None;
    loop {
        let attempt = || async {
            bucket.until_ready().await;
            Box::pin(page(token.clone())).await.map_err(|error| fault::of(action, &error))
        };
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_jitter();
        let attempts = attempt
            .retry(backoff.with_max_times(2))
            .when(|fault| matches!(fault, Fault::Throttled(_) | Fault::Unknown(_)));
        let outcome = tokio::time::timeout(READ_TIMEOUT, attempts).await;
        let (found, next) =
            outcome.unwrap_or_else(|_| Err(fault::timeout(action, READ_TIMEOUT))).map_err(fault::harmless)?;
        items.extend(found.into_iter().flatten());
        match next.filter(|next| !next.is_empty()) {
            None => return Ok(items),
            next if next == token => {
                return Err(Fault::Unavailable(format!("EC2 {action} keeps sending the same page")));
            }
            next => token = next,
        }
    }
}

fn disk(volume: &Volume) -> Option<(DiskId, Disk)> {
    let shape = Shape {
        gib: positive(volume.size)?.into(),
        volume_type: volume.volume_type().map(VolumeType::as_str).unwrap_or_default().into(),
        iops: positive(volume.iops),
        throughput: positive(volume.throughput),
    };
    let multi_attach = volume.multi_attach_enabled.unwrap_or(false);
    Some((
        DiskId::parse(volume.volume_id()?)?,
        Disk { shape, multi_attach, iops_per_gib: iops_per_gib(volume), modification: None },
    ))
}

/// The CSI driver copies its class's `iopsPerGB` and `allowAutoIOPSIncreaseOnModify` into tags under its own name.
fn iops_per_gib(volume: &Volume) -> Option<u32> {
    let tag = |suffix: &str| {
        volume.tags().iter().find(|tag| tag.key().is_some_and(|key| key.ends_with(suffix)))?.value()
    };
    let allowed =
        matches!(tag("/AllowAutoIOPSIncreaseOnModify")?, "true" | "True" | "TRUE" | "t" | "T" | "1");
    tag("/IOPSPerGb")?.parse().ok().filter(|&ratio| allowed && ratio > 0)
}

/// What the record leaves out is taken to be as the disk has it now.
fn modification(record: &VolumeModification, now: &Shape) -> Modification {
    let shape = |gib, volume_type: Option<&VolumeType>, iops, throughput| {
        let volume_type = volume_type.map_or(now.volume_type.as_str(), VolumeType::as_str);
        let kept = |value: Option<u32>| value.filter(|_| volume_type == now.volume_type);
        Shape {
            gib: positive(gib).map_or(now.gib, u64::from),
            volume_type: volume_type.into(),
            iops: positive(iops).or(kept(now.iops)),
            throughput: positive(throughput).or(kept(now.throughput)),
        }
    };
    Modification {
        state: match record.modification_state {
            Some(VolumeModificationState::Optimizing) => ModificationState::Optimizing,
            Some(VolumeModificationState::Completed) => ModificationState::Completed,
            Some(VolumeModificationState::Failed) => ModificationState::Failed,
            _ => ModificationState::Modifying,
        },
        original: shape(
            record.original_size,
            record.original_volume_type(),
            record.original_iops,
            record.original_throughput,
        ),
        target: shape(
            record.target_size,
            record.target_volume_type(),
            record.target_iops,
            record.target_throughput,
        ),
        start_time: record
            .start_time
            .and_then(|time| Timestamp::from_millisecond(time.to_millis().ok()?).ok()),
        percent: record.progress.unwrap_or(0).clamp(0, 100) as u8,
        message: record.status_message().unwrap_or_default().into(),
    }
}

fn positive(value: Option<i32>) -> Option<u32> {
    u32::try_from(value?).ok().filter(|&value| value > 0)
}
