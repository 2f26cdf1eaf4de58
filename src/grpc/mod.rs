//! The gRPC API. Requests are parsed here and plans are converted here; no proto type goes further in.

mod access;
mod batches;
mod clusters;
mod convert;
mod drift;
mod findings;
mod growth;
mod incurred;
mod named;
mod new_batch;
pub mod page;
pub mod parse;
mod plans;
mod status;
mod stream;
mod walk;

use std::{pin::Pin, sync::Arc};

use futures::{Stream, TryStreamExt};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::{
    auth::{Action, Caller},
    engine::intake::Intake,
    growth::Controller,
    kubernetes::for_a_caller,
    proto::{self, storage_service_server::StorageService},
    resize::{batch::State, reason::Refusal},
    telemetry::call_is_about,
    usage::Usage,
};

#[derive(Clone)]
pub struct Service {
    pub intake: Arc<Intake>,
    pub usage: Arc<Usage>,
    pub growth: Arc<Controller>,
    /// Ends the streams, which would otherwise keep the server from stopping.
    pub stop: CancellationToken,
}

type Answer<T> = Result<Response<T>, Status>;

impl Service {
    async fn scope_of_clusters(&self, caller: &Caller, namespace: &str) -> Result<access::Scope, Status> {
        let all =
            async { self.intake.require_cache().map(|()| self.intake.kubernetes.cache.namespaces_from("")) };
        access::scope(caller, Action::ListClusters, namespace, all).await
    }
}

#[tonic::async_trait]
impl StorageService for Service {
    async fn resize_volume(
        &self,
        request: Request<proto::ResizeVolumeRequest>,
    ) -> Answer<proto::ResizeVolumeResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        call_is_about(&[&request.namespace, &request.kind, &request.cluster, &request.volume, &request.size]);
        let about = |refusal: Refusal| {
            refusal.with("namespace", &request.namespace).with("cluster", &request.cluster)
        };
        let namespace =
            parse::namespace(&request.namespace).and_then(|name| parse::required("namespace", name));
        let namespace = namespace.map_err(about)?;
        caller.require(Action::CreatePlan, namespace).await?;
        if request.replace {
            caller.require(Action::CancelPlan, namespace).await?;
        }
        let (parsed, key) = parse::resize(&request, self.intake.mode, caller.name()).map_err(about)?;
        let stored = for_a_caller(self.intake.resize(&parsed, key.as_ref(), request.validate_only))
            .await
            .map_err(about)?;
        let mut plan = self.show(&stored);
        if request.validate_only {
            plan.id.clear();
        }
        Ok(Response::new(proto::ResizeVolumeResponse { plan: Some(plan) }))
    }

    async fn get_plan(&self, request: Request<proto::GetPlanRequest>) -> Answer<proto::GetPlanResponse> {
        let mut stored =
            self.find_plan(&Caller::of(&request)?, &[Action::GetPlan], &request.get_ref().id).await?;
        self.settle_growth(std::slice::from_mut(&mut stored)).await?;
        Ok(Response::new(proto::GetPlanResponse { plan: Some(self.show(&stored)) }))
    }

    async fn list_clusters(
        &self,
        request: Request<proto::ListClustersRequest>,
    ) -> Answer<proto::ListClustersResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let scope = self.scope_of_clusters(&caller, &request.namespace).await?;
        Ok(Response::new(self.clusters(request, &scope).await?))
    }

    async fn list_drift(
        &self,
        request: Request<proto::ListDriftRequest>,
    ) -> Answer<proto::ListDriftResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let scope = self.scope_of_clusters(&caller, &request.namespace).await?;
        Ok(Response::new(self.drift(request, &scope).await?))
    }

    async fn list_plans(
        &self,
        request: Request<proto::ListPlansRequest>,
    ) -> Answer<proto::ListPlansResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let all = async { Ok(self.intake.store.namespaces().await?) };
        let scope = access::scope(&caller, Action::ListPlans, &request.namespace, all).await?;
        Ok(Response::new(self.plans(request, scope).await?))
    }

    type WatchPlanStream = Pin<Box<dyn Stream<Item = Result<proto::WatchPlanResponse, Status>> + Send>>;

    async fn watch_plan(&self, request: Request<proto::WatchPlanRequest>) -> Answer<Self::WatchPlanStream> {
        let caller = Caller::of(&request)?;
        let stored = self.find_plan(&caller, &[Action::GetPlan], &request.get_ref().id).await?;
        let namespace = stored.plan.intent.cluster.namespace.clone();
        // A stream can outlast the right that opened it.
        let updates = self.clone().follow(stored).and_then(move |update| {
            let (caller, namespace) = (caller.clone(), namespace.clone());
            async move { caller.require(Action::GetPlan, &namespace).await.map(|()| update) }
        });
        Ok(Response::new(Box::pin(stream::detached(updates))))
    }

    async fn cancel_plan(
        &self,
        request: Request<proto::CancelPlanRequest>,
    ) -> Answer<proto::CancelPlanResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        call_is_about(&[&request.id]);
        // Whoever can read the plan may as well be told which right they lack.
        let stored = self.find_plan(&caller, &[Action::CancelPlan, Action::GetPlan], &request.id).await?;
        caller.require(Action::CancelPlan, &stored.plan.intent.cluster.namespace).await?;
        let stored = self.cancel(stored.plan.id, caller.name(), &request.reason).await?;
        Ok(Response::new(proto::CancelPlanResponse { plan: Some(self.show(&stored)) }))
    }

    async fn create_batch(
        &self,
        request: Request<proto::CreateBatchRequest>,
    ) -> Answer<proto::CreateBatchResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        call_is_about(&[&request.namespace, &request.label_selector, &request.storage_class, &request.size]);
        Ok(Response::new(self.new_batch(&caller, &request).await?))
    }

    async fn get_batch(&self, request: Request<proto::GetBatchRequest>) -> Answer<proto::GetBatchResponse> {
        let batch = self.find_batch(&Caller::of(&request)?, &request.get_ref().id).await?;
        Ok(Response::new(proto::GetBatchResponse { batch: self.show_batch(&batch) }))
    }

    async fn list_batches(
        &self,
        request: Request<proto::ListBatchesRequest>,
    ) -> Answer<proto::ListBatchesResponse> {
        Ok(Response::new(self.batches(&Caller::of(&request)?, request.into_inner()).await?))
    }

    async fn list_batch_volumes(
        &self,
        request: Request<proto::ListBatchVolumesRequest>,
    ) -> Answer<proto::ListBatchVolumesResponse> {
        let batch = self.find_batch(&Caller::of(&request)?, &request.get_ref().id).await?;
        Ok(Response::new(self.batch_volumes(batch.id, request.into_inner()).await?))
    }

    type WatchBatchStream = Pin<Box<dyn Stream<Item = Result<proto::WatchBatchResponse, Status>> + Send>>;

    async fn watch_batch(
        &self,
        request: Request<proto::WatchBatchRequest>,
    ) -> Answer<Self::WatchBatchStream> {
        let caller = Caller::of(&request)?;
        let batch = self.find_batch(&caller, &request.get_ref().id).await?;
        let namespaces = Arc::new(batch.namespaces.clone());
        let updates = self.clone().follow_batch(batch).and_then(move |update| {
            let (caller, namespaces) = (caller.clone(), namespaces.clone());
            async move { caller.require_in_each(Action::GetPlan, &namespaces).await.map(|()| update) }
        });
        Ok(Response::new(Box::pin(stream::detached(updates))))
    }

    async fn pause_batch(
        &self,
        request: Request<proto::PauseBatchRequest>,
    ) -> Answer<proto::PauseBatchResponse> {
        let proto::PauseBatchRequest { id, reason } = request.get_ref();
        let batch = self.steer(&Caller::of(&request)?, (id, reason), State::Paused).await?;
        Ok(Response::new(proto::PauseBatchResponse { batch }))
    }

    async fn resume_batch(
        &self,
        request: Request<proto::ResumeBatchRequest>,
    ) -> Answer<proto::ResumeBatchResponse> {
        let batch = self.steer(&Caller::of(&request)?, (&request.get_ref().id, ""), State::Running).await?;
        Ok(Response::new(proto::ResumeBatchResponse { batch }))
    }

    async fn cancel_batch(
        &self,
        request: Request<proto::CancelBatchRequest>,
    ) -> Answer<proto::CancelBatchResponse> {
        let proto::CancelBatchRequest { id, reason } = request.get_ref();
        let batch = self.steer(&Caller::of(&request)?, (id, reason), State::Cancelling).await?;
        Ok(Response::new(proto::CancelBatchResponse { batch }))
    }

    async fn list_findings(
        &self,
        request: Request<proto::ListFindingsRequest>,
    ) -> Answer<proto::ListFindingsResponse> {
        let (caller, request) = (Caller::of(&request)?, request.into_inner());
        let scope = self.scope_of_clusters(&caller, &request.namespace).await?;
        Ok(Response::new(for_a_caller(self.findings(request, &scope)).await?))
    }

    async fn get_version(&self, _: Request<proto::GetVersionRequest>) -> Answer<proto::GetVersionResponse> {
        let resize_mode = self.intake.mode.map_or_else(|| "off".into(), |mode| mode.to_string());
        Ok(Response::new(proto::GetVersionResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            resize_mode,
        }))
    }
}
