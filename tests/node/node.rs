//! One real node: containerd with crun, the kubelet, the scheduler, kube-proxy, CoreDNS and a registry.
//!
//! No cgroup is made, so no limit on a pod is enforced. Every process ends with the PID namespace.

use std::fs::{self, File};
use std::path::Path;

use anyhow::Result;
use sandbox::{Scenario, tool, until};
use serde_json::json;

use crate::images::{PAUSE, REGISTRY};
use crate::isolation::NODE_IP;
use crate::programs::{Tree, command, run, script};

pub const NODE: &str = "real-node";
const PODS: &str = "10.244.0.0/24";
const RUNTIME: &str = "/run/containerd/containerd.sock";

pub async fn start_registry() -> Result<()> {
    let storage = json!({"filesystem": {"rootdirectory": "/var/lib/registry"}});
    let config = json!({"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}});
    spawn("docker-registry", &["serve", &file("registry.json", config)?])?;
    until("the registry", || async { tokio::net::TcpStream::connect(REGISTRY).await.is_ok() }).await;
    Ok(())
}

pub async fn start(s: &Scenario) -> Result<()> {
    start_runtime().await?;
    let kubeconfig = format!("--kubeconfig={}", s.kubeconfig.display());
    let name = format!("--hostname-override={NODE}");
    let config = format!("--config={}", kubelet_config(s)?);
    spawn(tool("kubelet").await, &[&kubeconfig, &name, &config, &format!("--node-ip={NODE_IP}"), "--v=2"])?;
    spawn(tool("kube-scheduler").await, &[&kubeconfig, "--leader-elect=false", "--secure-port=0"])?;
    let proxy = [
        &kubeconfig,
        &name,
        &format!("--cluster-cidr={PODS}"),
        "--proxy-mode=nftables",
        "--oom-score-adj=0",
        // At zero it leaves the kernel's settings alone.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    ];
    spawn(tool("kube-proxy").await, &proxy)?;
    let zone = format!("kubernetes cluster.local {{\nkubeconfig {} sandbox\n}}", s.kubeconfig.display());
    spawn(tool("coredns").await, &["-conf", &file("Corefile", format!(".:53 {{\nerrors\n{zone}\n}}"))?])?;

    s.await_object("Node", NODE, |node| node["spec"]["taints"].is_null()).await;
    Ok(())
}

/// Ends a container as a crash does, with no SIGTERM first.
pub fn kill(container: &str) -> Result<()> {
    let id = container.trim_start_matches("containerd://");
    run("ctr", &["--address", RUNTIME, "--namespace", "k8s.io", "tasks", "kill", "--signal", "KILL", id])
        .map(drop)
}

/// The end of the log of each server and each container.
pub fn print_logs() {
    let logs = run("sh", &["-c", "tail -n 40 /var/log/*.log /var/log/pods/*/*/*.log; true"]);
    eprintln!("{}", logs.unwrap_or_default());
}

fn file(name: &str, contents: impl ToString) -> Result<String> {
    let path = format!("/run/{name}");
    fs::write(&path, contents.to_string())?;
    Ok(path)
}

fn spawn(program: impl AsRef<Path>, arguments: &[&str]) -> Result<()> {
    let program = program.as_ref();
    let log = File::create(
        Path::new("/var/log").join(program.file_name().unwrap_or_default()).with_extension("log"),
    )?;
    let mut command = command(&program.to_string_lossy());
    command.args(arguments).current_dir("/run").stdout(log.try_clone()?).stderr(log);
    Ok(command.spawn().map(drop)?)
}

async fn start_runtime() -> Result<()> {
    // /run may forbid programs.
    script("/var/lib/crun", "#!/bin/sh\nexec crun --cgroup-manager=disabled \"$@\"\n")?;
    let addresses = json!({"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]});
    fs::create_dir("/run/networks")?;
    let network =
        json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]});
    file("networks/pods.conflist", network)?;
    let plugins = Tree::Node.path().join("usr/lib/cni");
    let config = format!(
        r#"version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.overlayfs",
  "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE}"
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{ bin_dir = {plugins:?}, conf_dir = "/run/networks" }}
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
runtimes.runc = {{ runtime_type = "io.containerd.runc.v2", options = {{ BinaryName = "/var/lib/crun" }} }}
"#
    );
    spawn("containerd", &["--config", &file("containerd.toml", config)?])?;
    until("containerd's socket", || async { Path::new(RUNTIME).exists() }).await;
    Ok(())
}

fn kubelet_config(s: &Scenario) -> Result<String> {
    let authority = &s.sandbox.control_plane.authority;
    let certificate = authority.server(&[NODE_IP]);
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{RUNTIME}"),
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": false,
        "oomScoreAdj": 0,
        "protectKernelDefaults": true,
        "failSwapOn": false,
        "failCgroupV1": false,
        "tlsCertFile": file("kubelet.crt", certificate.pem)?,
        "tlsPrivateKeyFile": file("kubelet.key", certificate.key_pem)?,
        "authentication": {"x509": {"clientCAFile": file("ca.crt", authority.pem())?}},
        // Both are a minute by default.
        "syncFrequency": "3s",
        "volumeStatsAggPeriod": "2s",
        "healthzPort": 0,
        "clusterDNS": [NODE_IP],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/flexvolume",
        "evictionHard": {"memory.available": "1Mi"},
    });
    file("kubelet.json", config)
}
