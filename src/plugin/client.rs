//! Calls that outlast a restart of the service.

use std::{error::Error, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tonic::{Request, Response, Status, transport::Channel};

use super::{
    args::Target,
    connect::Dialer,
    encode::printable,
    failure::{Exit, Failure},
    screen::Screen,
};
use crate::proto::{
    GetPlanRequest, GetVersionRequest, GetVersionResponse, ListClustersRequest, ListClustersResponse,
    ListPlansRequest, ListPlansResponse, Plan, PlanState, ResizeVolumeRequest, WatchPlanRequest,
    storage_service_client::StorageServiceClient,
};

pub type Stub = StorageServiceClient<Channel>;

/// A page of clusters or plans with many claims each can pass gRPC's default of 4 MiB.
const LARGEST_ANSWER: usize = 256 << 20;

pub struct Client {
    dialer: Dialer,
    stub: Option<Stub>,
    request_timeout: Duration,
    page_size: u16,
    /// Until the first answer, a broken connection may mean a wrong address or a missing CA.
    has_answered: bool,
    /// Whether a call is tried more than once.
    pub retries: bool,
}

/// What a watch reports.
pub enum WatchEvent<'a> {
    Plan(&'a Plan),
    /// The stream broke and is being opened again.
    Outage(&'a Failure),
}

impl Client {
    pub fn new(dialer: Dialer, target: &Target) -> Self {
        Self {
            dialer,
            stub: None,
            request_timeout: target.request_timeout,
            page_size: target.chunk_size,
            has_answered: false,
            retries: true,
        }
    }

    /// Sends the same request until it is answered or `--request-timeout` is over.
    pub async fn call<Q: Clone, A>(
        &mut self,
        request: Q,
        rpc: impl AsyncFn(&mut Stub, Request<Q>) -> Result<Response<A>, Status>,
    ) -> Result<A, Failure> {
        self.call_within(self.request_timeout, request, rpc).await
    }

    pub async fn call_within<Q: Clone, A>(
        &mut self,
        patience: Duration,
        request: Q,
        rpc: impl AsyncFn(&mut Stub, Request<Q>) -> Result<Response<A>, Status>,
    ) -> Result<A, Failure> {
        let deadline = Instant::now() + patience;
        let mut last: Option<Failure> = None;
        for pause in backoff() {
            let failure = match timeout_at(deadline, self.attempt(request.clone(), &rpc)).await {
                Ok(Err(failure)) if self.retries && failure.exit == Exit::Unreachable => failure,
                Ok(answer) => return answer,
                Err(_) => break,
            };
            self.stub = None;
            if last.is_none() {
                let screen = Screen::stderr();
                let (cause, limit) = (printable(&failure.message), humantime::format_duration(patience));
                screen.say(&screen.wrap("", &format!("Retrying for up to {limit}: {cause}")));
            }
            last = Some(failure);
            if timeout_at(deadline, sleep(pause)).await.is_err() {
                break;
            }
        }
        Err(last.unwrap_or_else(|| no_answer(patience)))
    }

    async fn attempt<Q, A>(
        &mut self,
        request: Q,
        rpc: &impl AsyncFn(&mut Stub, Request<Q>) -> Result<Response<A>, Status>,
    ) -> Result<A, Failure> {
        let stub = match &mut self.stub {
            Some(stub) => stub,
            none => {
                none.insert(Stub::new(self.dialer.dial().await?).max_decoding_message_size(LARGEST_ANSWER))
            }
        };
        let mut request = Request::new(request);
        self.dialer.authorize(&mut request).await?;
        match rpc(stub, request).await {
            Err(status) if status.source().is_some() && !self.has_answered => {
                Err(self.dialer.explain_hang_up().await)
            }
            answer => {
                self.has_answered = true;
                Ok(answer?.into_inner())
            }
        }
    }

    pub async fn version(&mut self) -> Result<GetVersionResponse, Failure> {
        self.call(GetVersionRequest {}, async |stub, request| stub.get_version(request).await).await
    }

    pub async fn resize(&mut self, request: ResizeVolumeRequest) -> Result<Plan, Failure> {
        require_plan(self.call(request, async |stub, request| stub.resize_volume(request).await).await?.plan)
    }

    pub async fn plan(&mut self, id: &str) -> Result<Plan, Failure> {
        let request = GetPlanRequest { id: id.to_owned() };
        require_plan(self.call(request, async |stub, request| stub.get_plan(request).await).await?.plan)
    }

    /// All pages as one.
    pub async fn clusters(
        &mut self,
        mut request: ListClustersRequest,
    ) -> Result<ListClustersResponse, Failure> {
        request.page_size = self.page_size.into();
        let mut all = ListClustersResponse::default();
        loop {
            let page =
                self.call(request.clone(), async |stub, request| stub.list_clusters(request).await).await?;
            all.clusters.extend(page.clusters);
            if all.usage_unknown_reason.is_empty() {
                all.usage_unknown_reason = page.usage_unknown_reason;
            }
            if page.next_page_token.is_empty() {
                return Ok(all);
            }
            request.page_token = page.next_page_token;
        }
    }

    /// The newest `limit` plans as one page, whose token says whether there are more.
    pub async fn plans(
        &mut self,
        mut request: ListPlansRequest,
        limit: usize,
    ) -> Result<ListPlansResponse, Failure> {
        let mut plans = Vec::new();
        loop {
            request.page_size =
                u16::try_from(limit - plans.len()).unwrap_or(self.page_size).min(self.page_size).into();
            let page =
                self.call(request.clone(), async |stub, request| stub.list_plans(request).await).await?;
            plans.extend(page.plans);
            if page.next_page_token.is_empty() || plans.len() >= limit {
                return Ok(ListPlansResponse { plans, next_page_token: page.next_page_token });
            }
            request.page_token = page.next_page_token;
        }
    }

    /// Follows a plan to its end, through outages of any length.
    pub async fn watch(&mut self, id: &str, mut report: impl FnMut(WatchEvent)) -> Result<Plan, Failure> {
        let mut waits = backoff();
        loop {
            let mut answered = false;
            let outcome = self
                .stream(id, |plan| {
                    answered = true;
                    report(WatchEvent::Plan(plan));
                })
                .await;
            match outcome {
                Err(failure) if failure.exit == Exit::Unreachable => report(WatchEvent::Outage(&failure)),
                outcome => return outcome,
            }
            self.stub = None;
            if answered {
                waits = backoff();
            }
            sleep(waits.next().unwrap_or_default()).await;
        }
    }

    async fn stream(&mut self, id: &str, mut report: impl FnMut(&Plan)) -> Result<Plan, Failure> {
        let request = WatchPlanRequest { id: id.to_owned() };
        let rpc = async |stub: &mut Stub, request: Request<WatchPlanRequest>| stub.watch_plan(request).await;
        let opened = timeout(self.request_timeout, self.attempt(request, &rpc)).await;
        let mut stream = opened.map_err(|_| no_answer(self.request_timeout))??;
        while let Some(message) = stream.message().await? {
            let plan = require_plan(message.plan)?;
            report(&plan);
            if has_ended(&plan) {
                return Ok(plan);
            }
        }
        Err(Failure::new(Exit::Unreachable, "Headroom closed the stream"))
    }
}

fn no_answer(patience: Duration) -> Failure {
    Failure::new(
        Exit::Unreachable,
        format!("Headroom did not answer within {}", humantime::format_duration(patience)),
    )
}

pub fn require_plan(plan: Option<Plan>) -> Result<Plan, Failure> {
    plan.ok_or_else(|| Failure::new(Exit::Error, "Headroom answered without a plan"))
}

pub fn has_ended(plan: &Plan) -> bool {
    matches!(plan.state(), PlanState::Succeeded | PlanState::Failed | PlanState::Cancelled)
}

fn backoff() -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(1))
        .with_jitter()
        .without_max_times()
        .build()
}
