//! The gRPC API. Requests are parsed here and plans are converted here; no proto type goes further in.

mod clusters;
mod convert;
mod page;
pub mod parse;
mod plans;
mod status;

use std::{pin::Pin, sync::Arc};

use futures::Stream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use crate::{
    intake::Intake,
    proto::{self, storage_service_server::StorageService},
    usage::Usage,
};

#[derive(Clone)]
pub struct Service {
    pub intake: Arc<Intake>,
    pub usage: Arc<Usage>,
    /// Ends the streams, which would otherwise keep the server from stopping.
    pub stop: CancellationToken,
}

type Answer<T> = Result<Response<T>, Status>;

const ANONYMOUS: &str = "anonymous";

#[tonic::async_trait]
impl StorageService for Service {
    async fn resize_volume(
        &self,
        request: Request<proto::ResizeVolumeRequest>,
    ) -> Answer<proto::ResizeVolumeResponse> {
        let request = request.into_inner();
        let resize = async {
            let (parsed, key) = parse::resize(&request, self.intake.mode, ANONYMOUS)?;
            self.intake.resize(&parsed, key.as_ref(), request.validate_only).await
        };
        let stored = resize.await.map_err(|refusal| {
            refusal.with("namespace", &request.namespace).with("cluster", &request.cluster)
        })?;
        let mut plan = self.show(&stored);
        if request.validate_only {
            plan.id.clear();
        }
        Ok(Response::new(proto::ResizeVolumeResponse { plan: Some(plan) }))
    }

    async fn get_plan(&self, request: Request<proto::GetPlanRequest>) -> Answer<proto::GetPlanResponse> {
        let stored = self.find_plan(&request.get_ref().id).await?;
        Ok(Response::new(proto::GetPlanResponse { plan: Some(self.show(&stored)) }))
    }

    async fn list_clusters(
        &self,
        request: Request<proto::ListClustersRequest>,
    ) -> Answer<proto::ListClustersResponse> {
        Ok(Response::new(self.clusters(request.into_inner()).await?))
    }

    async fn list_plans(
        &self,
        request: Request<proto::ListPlansRequest>,
    ) -> Answer<proto::ListPlansResponse> {
        Ok(Response::new(self.plans(request.into_inner()).await?))
    }

    type WatchPlanStream = Pin<Box<dyn Stream<Item = Result<proto::WatchPlanResponse, Status>> + Send>>;

    async fn watch_plan(&self, request: Request<proto::WatchPlanRequest>) -> Answer<Self::WatchPlanStream> {
        let stored = self.find_plan(&request.get_ref().id).await?;
        Ok(Response::new(Box::pin(self.clone().follow(stored))))
    }

    async fn cancel_plan(
        &self,
        request: Request<proto::CancelPlanRequest>,
    ) -> Answer<proto::CancelPlanResponse> {
        let request = request.into_inner();
        let stored = self.find_plan(&request.id).await?;
        let stored = self.cancel(stored.plan.id, ANONYMOUS, &request.reason).await?;
        Ok(Response::new(proto::CancelPlanResponse { plan: Some(self.show(&stored)) }))
    }

    async fn get_version(&self, _: Request<proto::GetVersionRequest>) -> Answer<proto::GetVersionResponse> {
        let resize_mode = self.intake.mode.map_or_else(|| "off".into(), |mode| mode.to_string());
        Ok(Response::new(proto::GetVersionResponse {
            version: env!("CARGO_PKG_VERSION").into(),
            resize_mode,
        }))
    }
}
