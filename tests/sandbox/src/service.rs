//! The real `headroom` binary as a child process, and a client for it.

use std::{ffi::OsStr, ops::Deref, path::Path, process::Command, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tonic::{Code, Status, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_types::StatusExt;

use crate::{
    Daemon, Output, PATIENCE, Port, Sandbox, Scenario, background,
    proto::{
        Cluster, GetPlanRequest, ListClustersRequest, Plan, PlanState, ResizeVolumeRequest, Waiting,
        storage_service_client::StorageServiceClient,
    },
    tool,
    wait::Pace,
};

/// How to run `headroom`. The defaults are variables, so any flag overrides them.
pub struct ServiceBuilder {
    command: Command,
    args: Vec<String>,
    chart_values: Value,
    kubernetes_url: String,
    namespace: String,
    sandbox: Arc<Sandbox>,
}

impl ServiceBuilder {
    pub(crate) fn new(scenario: &Scenario, headroom: &Path) -> Self {
        let sandbox = scenario.sandbox.clone();
        let (kubernetes_url, namespace) = (sandbox.control_plane.url(), scenario.namespace().to_owned());
        let mut command = sandbox.command(headroom);
        command
            .env("DATABASE_URL", &scenario.database_url)
            .env("HEADROOM_NAMESPACES", &namespace)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_ENDPOINT_URL", format!("http://{}", sandbox.closed_port))
            .envs([
                ("AWS_REGION", "us-east-1"),
                ("AWS_ACCESS_KEY_ID", "sandbox"),
                ("AWS_SECRET_ACCESS_KEY", "sandbox"),
            ])
            .envs(std::env::var_os("HEADROOM_LOG_LEVEL").map(|level| ("HEADROOM_LOG_LEVEL", level)));
        Self { command, args: Vec::new(), chart_values: json!({}), kubernetes_url, namespace, sandbox }
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|arg| arg.to_string()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Watches every namespace, other tests' too.
    pub fn all_namespaces(self) -> Self {
        self.without_env("HEADROOM_NAMESPACES")
    }

    pub fn database_url(self, url: &str) -> Self {
        self.env("DATABASE_URL", url)
    }

    pub fn kubeconfig(self, path: &Path) -> Self {
        self.env("KUBECONFIG", path)
    }

    /// Reaches Kubernetes, under the service's own identity, through a proxy at this URL.
    pub fn kubernetes_url(mut self, url: &str) -> Self {
        self.kubernetes_url = url.into();
        self
    }

    /// Sets one of the chart's values for the service's role, such as `rbac` with `extraRules`.
    /// The mode and `--replace-statefulsets` are taken from the flags.
    pub fn chart_value(mut self, name: &str, value: Value) -> Self {
        self.chart_values[name] = value;
        self
    }

    /// The value of a flag, or else of its variable.
    fn setting(&self, flag: &str) -> Option<&str> {
        let mut words = self.args.iter().flat_map(|arg| arg.splitn(2, '='));
        let variable = format!("HEADROOM_{}", flag[2..].replace('-', "_").to_uppercase());
        words.find(|word| *word == flag).and_then(|_| words.next()).or_else(|| self.variable(&variable))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.command.get_envs().find(|(key, _)| *key == name)?.1?.to_str()
    }

    /// Gives the service the chart's identity for its flags, unless the test chose a kubeconfig.
    fn sign_in(&mut self) {
        if self.variable("KUBECONFIG").is_some() {
            return;
        }
        let mut values = self.chart_values.clone();
        if let Some(mode @ ("ebs" | "auto" | "off")) = self.setting("--resize-mode")
            && values.get("storageResizeMode").is_none()
        {
            values["storageResizeMode"] = mode.into();
        }
        if self.setting("--replace-statefulsets") == Some("false") {
            values["replaceStatefulSets"] = false.into();
        }
        // A runtime's own thread may not block on another runtime.
        let find = || background().block_on(self.sandbox.identity_for(&values));
        let identity = std::thread::scope(|scope| scope.spawn(find).join()).expect("making an identity");
        let user = json!({"token": identity.token});
        self.command
            .env("KUBECONFIG", self.sandbox.control_plane.kubeconfig(&self.kubernetes_url, user, "default"));
    }

    /// Runs another subcommand to its end, as in `run(&["admin", "abandon", id])`.
    pub async fn run(mut self, subcommand: &[&str]) -> Output {
        self.sign_in();
        self.command.args(subcommand).args(&self.args);
        Output::of(self.command).await
    }

    /// Starts `headroom serve` and waits until it serves.
    pub async fn start(self) -> Service {
        let service = self.spawn();
        service.await_serving().await;
        service
    }

    /// Starts `headroom serve` and does not wait.
    pub fn spawn(mut self) -> Service {
        self.sign_in();
        let port = Port::reserve();
        self.command.arg("serve").args(&self.args).env("HEADROOM_LISTEN", port.to_string());
        Service {
            daemon: self.sandbox.spawn("headroom", self.command),
            channel: Mutex::new(channel(&port)),
            port,
            namespace: self.namespace,
            sandbox: self.sandbox,
        }
    }
}

fn channel(port: &Port) -> Channel {
    Channel::from_shared(format!("http://{port}")).expect("a valid address").timeout(PATIENCE).connect_lazy()
}

/// One replica. Dereferences to its [`Daemon`], for signals and the log, which a failing test prints.
pub struct Service {
    daemon: Daemon,
    pub port: Port,
    channel: Mutex<Channel>,
    namespace: String,
    sandbox: Arc<Sandbox>,
}

impl Deref for Service {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.daemon.log_tail());
        }
    }
}

impl Service {
    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.port)
    }

    pub fn channel(&self) -> Channel {
        self.channel.lock().clone()
    }

    pub fn client(&self) -> StorageServiceClient<Channel> {
        StorageServiceClient::new(self.channel())
    }

    /// What gRPC health says now.
    pub async fn is_serving(&self) -> bool {
        let answer = HealthClient::new(self.channel()).check(HealthCheckRequest::default()).await;
        answer.is_ok_and(|answer| answer.get_ref().status() == ServingStatus::Serving)
    }

    pub async fn await_serving(&self) {
        self.daemon.await_ready(|| self.is_serving()).await.unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// Kills the process if it runs, starts it on the same port, and waits until it serves.
    pub async fn restart(&self) {
        self.daemon.respawn();
        *self.channel.lock() = channel(&self.port);
        self.await_serving().await;
    }

    /// A request in the scenario's namespace, to be filled in further.
    pub fn request(&self, cluster: &str, size: &str) -> ResizeVolumeRequest {
        let namespace = self.namespace.clone();
        ResizeVolumeRequest { namespace, cluster: cluster.into(), size: size.into(), ..Default::default() }
    }

    pub async fn send(&self, request: ResizeVolumeRequest) -> Result<Plan, Status> {
        Ok(self.client().resize_volume(request).await?.into_inner().plan.expect("an answer has a plan"))
    }

    /// Sends a request that must be accepted.
    pub async fn accepted(&self, request: ResizeVolumeRequest) -> Plan {
        self.send(request).await.unwrap_or_else(|status| panic!("refused with {}: {status}", reason(&status)))
    }

    /// Sends a request that must be refused with this code and reason, and returns the message.
    pub async fn refused(&self, request: ResizeVolumeRequest, code: Code, expected: &str) -> String {
        let status = match self.send(request.clone()).await {
            Ok(plan) => panic!("expected {expected} for {request:?}, got {plan:#?}"),
            Err(status) => status,
        };
        assert_eq!((status.code(), reason(&status).as_str()), (code, expected), "{}", status.message());
        status.message().into()
    }

    /// Asks for a resize that must be accepted.
    pub async fn resize(&self, cluster: &str, size: &str) -> Plan {
        self.accepted(self.request(cluster, size)).await
    }

    pub async fn try_plan(&self, id: &str) -> Result<Plan, Status> {
        let answer = self.client().get_plan(GetPlanRequest { id: id.into() }).await?;
        Ok(answer.into_inner().plan.expect("an answer has a plan"))
    }

    pub async fn plan(&self, id: &str) -> Plan {
        self.try_plan(id).await.unwrap_or_else(|status| panic!("getting plan {id}: {status}"))
    }

    /// Waits until `holds` is true of the plan. Fails at once if the plan ends without that.
    pub async fn await_plan(&self, plan: &Plan, what: &str, holds: impl Fn(&Plan) -> bool) -> Plan {
        let mut pace = Pace::new();
        loop {
            let seen = self.try_plan(&plan.id).await;
            match &seen {
                Ok(plan) if holds(plan) => return plan.clone(),
                Ok(plan) => {
                    assert!(plan.finish_time.is_none(), "expected {what}, but the plan ended: {plan:#?}")
                }
                Err(status) => assert_ne!(status.code(), Code::NotFound, "{status}"),
            }
            assert!(pace.again().await, "gave up waiting for {what}: {seen:#?}");
        }
    }

    pub async fn await_state(&self, plan: &Plan, state: PlanState) -> Plan {
        self.await_plan(plan, state.as_str_name(), |plan| plan.state() == state).await
    }

    pub async fn succeeded(&self, plan: &Plan) -> Plan {
        self.await_state(plan, PlanState::Succeeded).await
    }

    /// Waits until the plan fails, asserts the reason, and returns the message.
    pub async fn failed(&self, plan: &Plan, reason: &str) -> String {
        let error =
            self.await_state(plan, PlanState::Failed).await.error.expect("a failed plan has an error");
        assert_eq!(error.reason, reason, "{}", error.message);
        error.message
    }

    /// Waits until the plan waits for this reason.
    pub async fn waiting(&self, plan: &Plan, reason: &str) -> Waiting {
        let holds = |plan: &Plan| plan.waiting.as_ref().is_some_and(|waiting| waiting.reason == reason);
        self.await_plan(plan, reason, holds).await.waiting.unwrap_or_default()
    }

    /// The clusters of the scenario's namespace, up to 1,000.
    pub async fn clusters(&self) -> Vec<Cluster> {
        let request =
            ListClustersRequest { namespace: self.namespace.clone(), page_size: 1000, ..Default::default() };
        self.client().list_clusters(request).await.expect("listing clusters").into_inner().clusters
    }

    /// Runs `grpcurl -plaintext FLAGS ADDRESS ARGS`.
    pub async fn grpcurl(&self, flags: &[&str], args: &[&str]) -> Output {
        let mut command = self.sandbox.command(tool("grpcurl").await);
        command.arg("-plaintext").args(flags).arg(self.port.to_string()).args(args);
        Output::of(command).await
    }
}

/// The reason in an error's ErrorInfo, or "" if it has none.
pub fn reason(status: &Status) -> String {
    status.get_details_error_info().map(|info| info.reason).unwrap_or_default()
}

/// The message of a plan's notice, which must be there.
#[track_caller]
pub fn notice<'a>(plan: &'a Plan, reason: &str) -> &'a str {
    let found = plan.notices.iter().find(|notice| notice.reason == reason);
    &found.unwrap_or_else(|| panic!("no notice {reason} in {:#?}", plan.notices)).message
}
