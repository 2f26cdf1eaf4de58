//! Clients with credentials, and one request for every method.

use sandbox::{
    Certificate, Scenario,
    proto::{storage_service_client::StorageServiceClient, *},
    reason, until,
};
use serde_json::{Value, json};
use tonic::{
    Code, Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{self, Channel, ClientTlsConfig, Identity},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::helm;

pub const AUTH: [&str; 2] = ["--auth", "kubernetes"];
pub const METHODS: [&str; 17] = [
    "CancelBatch",
    "CancelPlan",
    "CreateBatch",
    "GetBatch",
    "GetPlan",
    "GetVersion",
    "ListBatchVolumes",
    "ListBatches",
    "ListClusters",
    "ListDrift",
    "ListFindings",
    "ListPlans",
    "PauseBatch",
    "ResizeVolume",
    "ResumeBatch",
    "WatchBatch",
    "WatchPlan",
];

pub type Client = StorageServiceClient<InterceptedService<Channel, Header>>;

/// Adds one header to every call.
#[derive(Clone)]
pub struct Header(&'static str, String);

impl Interceptor for Header {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(self.0, self.1.parse().unwrap());
        Ok(request)
    }
}

pub fn with_header(channel: Channel, name: &'static str, value: &str) -> Client {
    StorageServiceClient::with_interceptor(channel, Header(name, value.into()))
}

pub fn with_token(channel: Channel, token: &str) -> Client {
    with_header(channel, "authorization", &format!("Bearer {token}"))
}

pub fn without_token(channel: Channel) -> Client {
    with_header(channel, "x-test", "no token")
}

/// A client for one of the sandbox's users.
pub fn user(s: &Scenario, service: &sandbox::Service, name: &str) -> Client {
    with_token(service.channel(), s.sandbox.control_plane.token(name))
}

/// A new connection, which trusts `ca` for `name` and may show a certificate.
pub fn tls(port: &sandbox::Port, ca: &str, name: &str, shown: Option<&Certificate>) -> Channel {
    let mut config =
        ClientTlsConfig::new().ca_certificate(transport::Certificate::from_pem(ca)).domain_name(name);
    if let Some(certificate) = shown {
        config = config.identity(Identity::from_pem(&certificate.pem, &certificate.key_pem));
    }
    Channel::from_shared(format!("https://{port}")).unwrap().tls_config(config).unwrap().connect_lazy()
}

pub async fn is_serving(channel: Channel) -> bool {
    let answer = HealthClient::new(channel).check(HealthCheckRequest::default()).await;
    answer.is_ok_and(|answer| answer.get_ref().status() == ServingStatus::Serving)
}

/// Binds one of the chart's roles to a group in the scenario's namespace. The binding has the group's name.
pub async fn grant(s: &Scenario, role: &str, group: &str) {
    helm::caller_roles(s).await;
    bind(
        s,
        "ClusterRole",
        role,
        group,
        json!({"group": "headroom.io", "resource": "clusters", "verb": "list"}),
    )
    .await;
}

/// Binds a role, and waits until the group has the right that `probe` describes.
pub async fn bind(s: &Scenario, kind: &str, role: &str, group: &str, mut probe: Value) {
    s.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": group},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role},
        "subjects": [{"kind": "Group", "name": group}],
    }))
    .await;
    probe["namespace"] = s.namespace().into();
    until("the binding to take effect", || {
        allowed(s, json!({"groups": [group], "resourceAttributes": probe}))
    })
    .await;
}

/// The answer to a SubjectAccessReview.
pub async fn allowed(s: &Scenario, spec: Value) -> bool {
    let review =
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    s.create(review).await["status"]["allowed"] == true
}

/// What a call is about.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    pub namespace: &'a str,
    pub cluster: &'a str,
    pub plan: &'a str,
    pub batch: &'a str,
}

pub async fn call(client: &Client, method: &str, target: Target<'_>) -> Result<(), Status> {
    let mut client = client.clone();
    let (namespace, id) = (target.namespace.to_owned(), target.plan.to_owned());
    let id = if method.contains("Batch") { target.batch.to_owned() } else { id };
    match method {
        "CreateBatch" => client
            .create_batch(CreateBatchRequest { validate_only: true, ..batch(&namespace) })
            .await
            .map(drop),
        "GetBatch" => client.get_batch(GetBatchRequest { id }).await.map(drop),
        "ListBatches" => {
            client.list_batches(ListBatchesRequest { namespace, ..Default::default() }).await.map(drop)
        }
        "ListBatchVolumes" => {
            client.list_batch_volumes(ListBatchVolumesRequest { id, ..Default::default() }).await.map(drop)
        }
        "WatchBatch" => {
            client.watch_batch(WatchBatchRequest { id }).await?.into_inner().message().await.map(drop)
        }
        "PauseBatch" => client.pause_batch(PauseBatchRequest { id, ..Default::default() }).await.map(drop),
        "ResumeBatch" => client.resume_batch(ResumeBatchRequest { id }).await.map(drop),
        "CancelBatch" => client.cancel_batch(CancelBatchRequest { id, ..Default::default() }).await.map(drop),
        "ListFindings" => {
            client.list_findings(ListFindingsRequest { namespace, ..Default::default() }).await.map(drop)
        }
        "ResizeVolume" => {
            client.resize_volume(resize(target.namespace, target.cluster, "15Gi")).await.map(drop)
        }
        "GetPlan" => client.get_plan(GetPlanRequest { id }).await.map(drop),
        "WatchPlan" => {
            client.watch_plan(WatchPlanRequest { id }).await?.into_inner().message().await.map(drop)
        }
        "CancelPlan" => client.cancel_plan(CancelPlanRequest { id, ..Default::default() }).await.map(drop),
        "ListClusters" => {
            client.list_clusters(ListClustersRequest { namespace, ..Default::default() }).await.map(drop)
        }
        "ListDrift" => {
            let request = sandbox::proto::ListDriftRequest { namespace, ..Default::default() };
            client.list_drift(request).await.map(drop)
        }
        "ListPlans" => {
            client.list_plans(ListPlansRequest { namespace, ..Default::default() }).await.map(drop)
        }
        "GetVersion" => client.get_version(GetVersionRequest {}).await.map(drop),
        other => panic!("no request for {other}"),
    }
}

pub async fn version(client: &Client) -> Result<(), Status> {
    call(client, "GetVersion", Target::default()).await
}

pub fn resize(namespace: &str, cluster: &str, size: &str) -> ResizeVolumeRequest {
    ResizeVolumeRequest {
        namespace: namespace.into(),
        cluster: cluster.into(),
        size: size.into(),
        ..Default::default()
    }
}

pub fn batch(namespace: &str) -> CreateBatchRequest {
    CreateBatchRequest { namespace: namespace.into(), all: true, size: "15Gi".into(), ..Default::default() }
}

/// Stores a [`batch`], and returns its id.
pub async fn stored_batch(client: &Client, namespace: &str) -> String {
    client.clone().create_batch(batch(namespace)).await.unwrap().into_inner().batch.unwrap().id
}

pub async fn accepted(client: &Client, request: ResizeVolumeRequest) -> Plan {
    client.clone().resize_volume(request).await.unwrap().into_inner().plan.unwrap()
}

/// Follows a plan to its end, which must be success.
pub async fn succeeded(client: &Client, plan: &Plan) -> Plan {
    let watch = client.clone().watch_plan(WatchPlanRequest { id: plan.id.clone() }).await;
    let (mut stream, mut last) = (watch.unwrap().into_inner(), plan.clone());
    while let Some(update) =
        tokio::time::timeout(sandbox::PATIENCE, stream.message()).await.expect("an update").unwrap()
    {
        last = update.plan.unwrap();
    }
    assert_eq!(last.state(), PlanState::Succeeded, "{last:#?}");
    last
}

/// Asserts the code and the reason of a refusal, and returns its message.
#[track_caller]
pub fn denied<T: std::fmt::Debug>(answer: Result<T, Status>, code: Code, expected: &str) -> String {
    let status = answer.expect_err(expected);
    assert_eq!((status.code(), reason(&status).as_str()), (code, expected), "{}", status.message());
    status.message().into()
}
