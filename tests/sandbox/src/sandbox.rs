//! The servers and stand-ins together.

use std::{
    ffi::OsStr,
    path::PathBuf,
    process::Command,
    sync::{Arc, LazyLock},
};

use anyhow::Result;
use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::OnceCell};
use tokio_util::sync::DropGuard;

use crate::{
    Call, Class, ControlPlane, Daemon, Identity, Kubernetes, Port, Postgres, audit, identity::Identities,
    port_forward::PortForward, process::Enclosure, stand_ins::StandIns,
};

/// How to start a private sandbox.
#[derive(Clone)]
pub struct Options {
    /// The controller manager's controllers.
    pub controllers: Vec<&'static str>,
    pub api_server_args: Vec<String>,
    /// Keeps data on disk and syncs it, as benchmarks must.
    pub durable: bool,
    /// Keeps the audit log that [`Sandbox::calls`] reads.
    pub audit: bool,
    /// Runs the stand-ins. Without them no claim is bound and no pod starts.
    pub stand_ins: bool,
    /// The address of a real node, whose kubelet and scheduler replace their stand-ins. The API server
    /// then listens on every address, so this is only for a network namespace of the test's own.
    pub real_node: Option<&'static str>,
}

impl Default for Options {
    fn default() -> Self {
        let controllers = vec![
            "clusterrole-aggregation-controller",
            "daemonset-controller",
            "deployment-controller",
            "garbage-collector-controller",
            "namespace-controller",
            "persistentvolume-binder-controller",
            "persistentvolume-expander-controller",
            "persistentvolume-protection-controller",
            "persistentvolumeclaim-protection-controller",
            "replicaset-controller",
            "resourcequota-controller",
            "statefulset-controller",
        ];
        Self {
            controllers,
            api_server_args: Vec::new(),
            durable: false,
            audit: true,
            stand_ins: true,
            real_node: None,
        }
    }
}

/// Kubernetes, Postgres and the stand-ins. Dropping it stops them and removes their files.
pub struct Sandbox {
    _stop_stand_ins: DropGuard,
    pub(crate) stand_ins: Arc<StandIns>,
    pub control_plane: ControlPlane,
    pub postgres: Postgres,
    /// Who the service runs as with the chart's default values, and so in mode `pvc`.
    pub identity: Identity,
    identities: Identities,
    /// Where the API server expects the node's kubelet. Nothing listens until a test does.
    pub kubelet_port: Port,
    pub(crate) port_forward: PortForward,
    /// An address at which nothing listens.
    pub closed_port: Port,
    pub(crate) enclosure: Arc<Enclosure>,
}

/// A runtime that outlives every test's own, for stand-ins that tests share.
pub fn background() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        #[allow(deprecated, reason = "loopback traffic needs no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        runtime.expect("starting a runtime")
    });
    &RUNTIME
}

impl Sandbox {
    /// The sandbox that all tests of this binary share. They must not stop any part of it.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Result<Arc<Sandbox>>> = OnceCell::const_new();
        let started = SHARED.get_or_init(|| Self::try_start(Options::default())).await;
        started.as_ref().unwrap_or_else(|error| panic!("{error:#}")).clone()
    }

    /// A sandbox of the caller's own. It costs seconds of CPU.
    pub async fn start(options: Options) -> Arc<Self> {
        Self::try_start(options).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// Like [`Self::start`], but returns the failure.
    pub async fn try_start(options: Options) -> Result<Arc<Self>> {
        background().spawn(Self::launch(options)).await?.map(Arc::new)
    }

    async fn launch(options: Options) -> Result<Self> {
        let enclosure = Arc::new(Enclosure::new(options.durable)?);
        let (control_plane, postgres) = tokio::try_join!(
            ControlPlane::launch(enclosure.clone(), &options),
            Postgres::launch(enclosure.clone(), options.durable),
        )?;
        let kubernetes = control_plane.connect(control_plane.token("stand-ins"), "default").await;
        kubernetes.create(Class::new("standard")).await;
        kubernetes.create(Class::new("fixed").fixed()).await;
        let kubelet_port = Port::reserve();
        let (stand_ins, stop) =
            StandIns::new(kubernetes, enclosure.path("stand-ins.log"), options.real_node.is_some());
        if options.stand_ins {
            stand_ins.start(&kubelet_port).await;
        }
        let identities = Identities::new(enclosure.clone());
        Ok(Self {
            _stop_stand_ins: stop,
            stand_ins,
            identity: identities.get(&control_plane, &json!({})).await,
            identities,
            control_plane,
            postgres,
            kubelet_port,
            port_forward: PortForward::default(),
            closed_port: Port::reserve(),
            enclosure,
        })
    }

    /// The ServiceAccount that the chart makes from these values. The first call for them needs Kubernetes up.
    pub async fn identity_for(self: &Arc<Self>, values: &Value) -> Identity {
        // This holds a lock for which starting a service blocks the test's thread, so it must not run there.
        let (sandbox, values) = (self.clone(), values.clone());
        let find = async move { sandbox.identities.get(&sandbox.control_plane, &values).await };
        background().spawn(find).await.expect("making an identity")
    }

    /// A second Postgres, for a test that stops or freezes it. Far cheaper than a second sandbox.
    pub async fn private_postgres(&self) -> Postgres {
        Postgres::launch(self.enclosure.clone(), false).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// A client with every right, for the calling runtime.
    pub async fn admin(&self, namespace: &str) -> Kubernetes {
        self.control_plane.connect(self.control_plane.token("admin"), namespace).await
    }

    /// A new, empty directory that goes with the sandbox.
    pub fn directory(&self, prefix: &str) -> PathBuf {
        let path = self.enclosure.path(&self.enclosure.unique(prefix));
        std::fs::create_dir(&path).expect("making a directory");
        path
    }

    /// A command with a cleared environment, whose process cannot outlive the sandbox.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.enclosure.command(program)
    }

    /// Starts a further server from a [`Self::command`].
    pub fn spawn(&self, name: &str, command: Command) -> Daemon {
        Daemon::spawn(&self.enclosure, name, command).unwrap_or_else(|error| panic!("{error:#}"))
    }

    /// The finished requests of every service in this sandbox whose audit record contains `text`.
    pub async fn calls(&self, text: &str) -> Vec<Call> {
        audit::calls(&self.enclosure.path(audit::LOG), &self.admin("default").await, text).await
    }
}
