//! A real kubelet over a containerd that has no runc and no shim.
//!
//! The kubelet mounts and grows volumes although no container ever starts, so no cgroup is made.

use std::fs::{self, File};
use std::path::Path;
use std::process::Child;

use anyhow::Result;
use sandbox::Authority;
use serde_json::json;

use crate::csi;
use crate::isolation::NODE_IP;
use crate::programs::{command, run, sha256};

pub const NODE: &str = "real-kubelet";
pub const IMAGE: &str = "localhost/empty:1";
const KUBELET_LOG: &str = "/var/log/kubelet.log";
const CONTAINERD_LOG: &str = "/var/log/containerd.log";
const RUNTIME: &str = "/run/containerd/containerd.sock";

/// Its processes end with the PID namespace.
pub struct Node {
    _containerd: Child,
    _kubelet: Child,
}

pub async fn start(kubeconfig: &Path, authority: &Authority) -> Result<Node> {
    fs::write("/run/containerd.toml", containerd_config())?;
    let containerd = spawn("containerd", &["--config", "/run/containerd.toml"], CONTAINERD_LOG)?;
    let archive = empty_image()?;
    let import =
        ["--address", RUNTIME, "-n", "k8s.io", "images", "import", "--snapshotter", "native", archive];
    sandbox::until("containerd's socket", || async { Path::new(RUNTIME).exists() }).await;
    run("ctr", &import)?;

    csi::serve()?;
    let certificate = authority.server(&[NODE_IP]);
    fs::write("/run/kubelet.crt", certificate.pem)?;
    fs::write("/run/kubelet.key", certificate.key_pem)?;
    fs::write("/run/kubelet.json", kubelet_config())?;
    let arguments = [
        "--config=/run/kubelet.json",
        &format!("--kubeconfig={}", kubeconfig.display()),
        &format!("--hostname-override={NODE}"),
        &format!("--node-ip={NODE_IP}"),
        "--v=2",
    ];
    let kubelet = spawn(&sandbox::tool("kubelet").await.to_string_lossy(), &arguments, KUBELET_LOG)?;
    Ok(Node { _containerd: containerd, _kubelet: kubelet })
}

pub fn print_logs() {
    for log in [CONTAINERD_LOG, KUBELET_LOG] {
        eprintln!("--- {log} ---\n{}", run("tail", &["-n", "60", log]).unwrap_or_default());
    }
}

fn spawn(program: &str, arguments: &[&str], log: &str) -> Result<Child> {
    let log = File::create(log)?;
    Ok(command(program).args(arguments).current_dir("/run").stdout(log.try_clone()?).stderr(log).spawn()?)
}

fn containerd_config() -> String {
    format!(
        r#"version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.overlayfs",
  "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_apparmor = true
cni = {{ bin_dir = "/run/cni/bin", conf_dir = "/run/cni/conf" }}
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
runtimes.runc.runtime_type = "io.containerd.absent.v1"
"#
    )
}

fn kubelet_config() -> String {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{RUNTIME}"),
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "makeIPTablesUtilChains": false,
        "oomScoreAdj": 0,
        "protectKernelDefaults": true,
        "syncFrequency": "3s",
        "failSwapOn": false,
        "failCgroupV1": false,
        "tlsCertFile": "/run/kubelet.crt",
        "tlsPrivateKeyFile": "/run/kubelet.key",
        "volumeStatsAggPeriod": "2s",
        "healthzPort": 0,
        "resolvConf": "",
        "volumePluginDir": "/var/lib/kubelet/flexvolume",
        "evictionHard": { "memory.available": "1Mi" },
    })
    .to_string()
}

/// An image of one empty layer, so that containerd never asks a registry for anything.
fn empty_image() -> Result<&'static str> {
    let layer = [0; 1024];
    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "config": { "Entrypoint": ["/none"] },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))] },
    });
    let manifest = json!([{ "Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"] }]);
    fs::create_dir("/run/image")?;
    fs::write("/run/image/layer.tar", layer)?;
    fs::write("/run/image/config.json", config.to_string())?;
    fs::write("/run/image/manifest.json", manifest.to_string())?;
    run("tar", &["-cf", "/run/image.tar", "-C", "/run/image", "layer.tar", "config.json", "manifest.json"])?;
    Ok("/run/image.tar")
}
