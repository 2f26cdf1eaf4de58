//! What the parts of the demo share: the sandbox, the service, and ways to show things.

use std::{os::unix::fs::symlink, path::PathBuf, sync::Arc};

use console::style;
use sandbox::{Options, Output, Prometheus, Sandbox, Scenario, Service, try_tool};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");

pub struct Stage {
    /// Watches every namespace.
    pub service: Service,
    /// The namespace `shop`, which commands use unless they name another.
    pub shop: Scenario,
    pub sandbox: Arc<Sandbox>,
    /// Has the figures of `shop`.
    pub prometheus: Prometheus,
    /// Links to kubectl, Helm, the plugin and grpcurl.
    programs: PathBuf,
}

impl Stage {
    pub async fn set_up() -> anyhow::Result<Self> {
        heading("Starting etcd, kube-apiserver, kube-controller-manager, Postgres, Prometheus and Headroom");
        println!("All are real and on loopback. The CSI driver and the kubelet are stand-ins.");
        let sandbox = Sandbox::try_start(Options::default()).await?;
        let programs = sandbox.directory("bin");
        symlink(env!("CARGO_BIN_EXE_kubectl-headroom"), programs.join("kubectl-headroom"))?;
        for program in ["kubectl", "helm", "grpcurl"] {
            symlink(try_tool(program).await?, programs.join(program))?;
        }
        let shop = Scenario::named(&sandbox, HEADROOM, "shop").await;
        let prometheus = Prometheus::start(&shop).await;
        // A short lease, so that nobody has to wait long for a killed worker's to end.
        let flags = ["--lease", "3s", "--growth-interval", "2s"];
        let service = prometheus.connect(shop.service()).all_namespaces().args(&flags).start().await;
        Ok(Self { service, shop, sandbox, prometheus, programs })
    }

    /// A further namespace, which also has a database for a service of its own.
    pub async fn namespace(&self, name: &str) -> Scenario {
        Scenario::named(&self.sandbox, HEADROOM, name).await
    }

    /// Prints a shell command and what it prints. `kubectl headroom` talks to `service`.
    pub async fn run_against(&self, service: &Service, line: &str) -> Output {
        println!("\n{} {}", style("$").dim(), style(line).cyan());
        let mut command = self.shop.command("/bin/sh").await;
        command
            .args(["-c", line])
            .env("PATH", &self.programs)
            .env("HEADROOM_SERVER", service.port.to_string());
        let output = Output::of(command).await;
        print!("{}{}", output.stdout, output.stderr);
        output
    }

    pub async fn run(&self, line: &str) -> Output {
        self.run_against(&self.service, line).await
    }

    pub async fn stay_up(&self) {
        heading("It is all still running. In another terminal, paste:");
        println!(
            r#"
export PATH="{programs}:$PATH"
export KUBECONFIG="{kubeconfig}"
export HEADROOM_SERVER={server}

kubectl headroom list -A
kubectl headroom resize cache +25%
kubectl headroom plans
kubectl headroom growth
kubectl get sts,pvc

grpcurl -plaintext $HEADROOM_SERVER describe headroom.v1.StorageService
grpcurl -plaintext -d '{{"namespace": "shop", "cluster": "orders-db", "size": "20Gi"}}' \
  $HEADROOM_SERVER headroom.v1.StorageService/ResizeVolume

Ctrl-C stops everything and removes its files."#,
            programs = self.programs.display(),
            kubeconfig = self.shop.kubeconfig.display(),
            server = self.service.port,
        );
        let _ = tokio::signal::ctrl_c().await;
    }
}

pub fn heading(text: &str) {
    println!("\n{}", style(format!("== {text}")).bold());
}

/// Prints a claim about the outcome, and ends the demo if it is untrue.
#[track_caller]
pub fn check(claim: &str, holds: bool) {
    assert!(holds, "untrue: {claim}");
    println!("  {} {claim}", style("ok").green());
}
