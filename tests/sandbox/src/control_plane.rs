//! Real etcd, kube-apiserver and kube-controller-manager.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    Authority, Daemon, Kubernetes, Options, Port, audit, authority::new_key, kubernetes::Discovery,
    process::Enclosure, try_tool,
};

/// The users with a static token, and the group of each. Only `system:masters` has any rights.
pub const USERS: [(&str, &str); 6] = [
    ("admin", "system:masters"),
    ("controller-manager", "system:masters"),
    ("stand-ins", "system:masters"),
    ("viewer", "viewers"),
    ("resizer", "resizers"),
    ("stranger", "strangers"),
];

/// The API server's names on loopback, and for pods.
const NAMES: [&str; 4] = ["127.0.0.1", "localhost", "10.96.0.1", "kubernetes.default.svc"];

pub struct ControlPlane {
    pub controller_manager: Daemon,
    pub api_server: Daemon,
    pub etcd: Daemon,
    /// Signs the API server's certificate, and is its client CA.
    pub authority: Authority,
    port: Port,
    _etcd_ports: [Port; 2],
    tokens: HashMap<&'static str, String>,
    discovery: Discovery,
    enclosure: Arc<Enclosure>,
}

impl ControlPlane {
    pub(crate) async fn launch(enclosure: Arc<Enclosure>, options: &Options) -> Result<Self> {
        let (etcd_ports, port) = ([Port::reserve(), Port::reserve()], Port::reserve());
        let authority = Authority::new("sandbox");
        let tokens: HashMap<_, _> =
            USERS.iter().map(|(user, _)| (*user, uuid::Uuid::new_v4().to_string())).collect();
        let api_server = try_tool("kube-apiserver").await?;

        let [client_url, peer_url] = etcd_ports.each_ref().map(|port| format!("http://{port}"));
        let mut etcd = enclosure.command(try_tool("etcd").await?);
        etcd.arg("--data-dir").arg(enclosure.path("etcd"));
        etcd.args(["--listen-client-urls", &client_url, "--advertise-client-urls", &client_url]);
        etcd.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        etcd.args(["--initial-cluster", &format!("default={peer_url}")]);
        if !options.durable {
            etcd.arg("--unsafe-no-fsync");
        }
        let etcd = Daemon::spawn(&enclosure, "etcd", etcd)?;
        etcd.await_ready(|| async { tokio::net::TcpStream::connect(etcd_ports[0].address()).await.is_ok() })
            .await?;

        let (serving, signing) = (authority.server(&NAMES), new_key());
        let to_kubelets = authority.client("kube-apiserver", Some("system:masters"));
        let token_lines = USERS.map(|(user, group)| {
            let name = if user == "controller-manager" { "system:kube-controller-manager" } else { user };
            format!("{},{name},{user},{group}\n", tokens[user])
        });
        let mut command = enclosure.command(api_server);
        for (flag, contents) in [
            ("tls-cert-file", serving.pem),
            ("tls-private-key-file", serving.key_pem),
            ("client-ca-file", authority.pem()),
            ("token-auth-file", token_lines.concat()),
            ("service-account-key-file", signing.public_key_pem()),
            ("service-account-signing-key-file", signing.serialize_pem()),
            ("kubelet-client-certificate", to_kubelets.pem),
            ("kubelet-client-key", to_kubelets.key_pem),
            ("audit-policy-file", audit::policy().to_string()),
        ] {
            command.arg(format!("--{flag}")).arg(enclosure.write(flag, contents)?);
        }
        if options.audit {
            command.arg("--audit-log-path").arg(enclosure.path(audit::LOG)).arg("--audit-log-maxsize=100000");
        }
        command.args(["--etcd-servers", &client_url, "--secure-port", &port.number().to_string()]).args([
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--kubelet-preferred-address-types=InternalIP",
            // Lets a test change objects at admission without serving a webhook.
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
            "--profiling=false",
        ]);
        match options.real_node {
            Some(address) => command.args(["--advertise-address", address]),
            None => command.args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                // Pods would otherwise wait for a default ServiceAccount in every new namespace.
                "--disable-admission-plugins=ServiceAccount",
            ]),
        };
        command.args(&options.api_server_args).env("GOGC", "200");
        let api_server = Daemon::spawn(&enclosure, "kube-apiserver", command)?;

        let config = kubeconfig(
            &format!("https://{port}"),
            &authority,
            json!({"token": tokens["controller-manager"]}),
            "default",
        );
        let discovery = Discovery::default();
        let kubernetes = Kubernetes::connect(config.clone(), discovery.clone()).await?;
        api_server.await_ready(|| kubernetes.is_ready()).await?;

        let mut command = enclosure.command(try_tool("kube-controller-manager").await?);
        command.arg("--kubeconfig").arg(enclosure.write("controller-manager", config.to_string())?);
        command.arg("--root-ca-file").arg(enclosure.path("client-ca-file"));
        command.args(["--controllers", &options.controllers.join(",")]).args([
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=2000",
            "--pvclaimbinder-sync-period=5s",
        ]);
        let controller_manager = Daemon::spawn(&enclosure, "kube-controller-manager", command)?;
        if options.controllers.contains(&"clusterrole-aggregation-controller") {
            // It serves no port, but a filled-in role shows that it is at work.
            let aggregated =
                || async { kubernetes.get("ClusterRole", "admin").await["rules"][0].is_object() };
            controller_manager.await_ready(aggregated).await?;
        }
        Ok(Self {
            controller_manager,
            api_server,
            etcd,
            authority,
            port,
            _etcd_ports: etcd_ports,
            tokens,
            discovery,
            enclosure,
        })
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port)
    }

    /// The token of one of [`USERS`].
    pub fn token(&self, user: &str) -> &str {
        &self.tokens[user]
    }

    /// A client that belongs to the calling runtime: its connections end with that runtime.
    pub async fn connect(&self, token: &str, namespace: &str) -> Kubernetes {
        let config = kubeconfig(&self.url(), &self.authority, json!({"token": token}), namespace);
        Kubernetes::connect(config, self.discovery.clone()).await.expect("building a Kubernetes client")
    }

    /// Writes a kubeconfig. `server` is [`Self::url`] or a proxy's; `user` is such as `{"token": …}`.
    pub fn kubeconfig(&self, server: &str, user: Value, namespace: &str) -> PathBuf {
        let config = kubeconfig(server, &self.authority, user, namespace).to_string();
        let path =
            self.enclosure.write(&self.enclosure.unique("kubeconfig"), config).expect("writing a kubeconfig");
        make_private(&path);
        path
    }

    /// Kills the API server if it runs, starts it on the same port, and waits for it.
    pub async fn restart_api_server(&self) {
        self.api_server.respawn();
        let kubernetes = self.connect(self.token("admin"), "default").await;
        self.api_server
            .await_ready(|| kubernetes.is_ready())
            .await
            .unwrap_or_else(|error| panic!("{error:#}"));
    }
}

fn kubeconfig(server: &str, authority: &Authority, user: Value, namespace: &str) -> Value {
    let cluster =
        json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(authority.pem())});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "sandbox", "user": user}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}}],
    })
}

/// Helm warns about a kubeconfig that others could read.
fn make_private(path: &Path) {
    let _ = std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600));
}
