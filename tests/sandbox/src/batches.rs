//! Making and following batches.

use tonic::Status;

use crate::{
    Service,
    proto::{
        Batch, BatchState, BatchVolume, CreateBatchRequest, CreateBatchResponse, GetBatchRequest,
        ListBatchVolumesRequest,
    },
    wait::Pace,
};

impl Service {
    /// A request for every volume in the scenario's namespace, to be filled in further.
    pub fn batch_request(&self, size: &str) -> CreateBatchRequest {
        let (namespace, request_id) = (self.request("", "").namespace, format!("{:x}", fastrand::u64(..)));
        CreateBatchRequest { namespace, request_id, all: true, size: size.into(), ..Default::default() }
    }

    pub async fn send_batch(&self, request: CreateBatchRequest) -> Result<CreateBatchResponse, Status> {
        Ok(self.client().create_batch(request).await?.into_inner())
    }

    /// Sends a request that must be accepted.
    pub async fn batch(&self, request: CreateBatchRequest) -> Batch {
        self.send_batch(request).await.expect("making a batch").batch.expect("an answer has a batch")
    }

    /// Waits until `holds` is true of the batch. Fails at once if the batch ends without that.
    pub async fn await_batch(&self, batch: &Batch, what: &str, holds: impl Fn(&Batch) -> bool) -> Batch {
        let mut pace = Pace::new();
        loop {
            let seen = self.client().get_batch(GetBatchRequest { id: batch.id.clone() }).await;
            let seen = seen.ok().and_then(|answer| answer.into_inner().batch);
            match &seen {
                Some(batch) if holds(batch) => return batch.clone(),
                Some(batch) => {
                    assert!(batch.finish_time.is_none(), "expected {what}, but the batch ended: {batch:#?}")
                }
                None => {}
            }
            assert!(pace.again().await, "gave up waiting for {what}: {seen:#?}");
        }
    }

    pub async fn batch_in(&self, batch: &Batch, state: BatchState) -> Batch {
        self.await_batch(batch, state.as_str_name(), |batch| batch.state() == state).await
    }

    /// Its first 1,000 volumes.
    pub async fn batch_volumes(&self, batch: &Batch) -> Vec<BatchVolume> {
        let request = ListBatchVolumesRequest { id: batch.id.clone(), page_size: 1000, ..Default::default() };
        self.client().list_batch_volumes(request).await.expect("listing a batch").into_inner().volumes
    }
}
