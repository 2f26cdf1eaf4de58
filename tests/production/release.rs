//! What ships beside the binaries, each checked by its own tool.

use std::fs;

use sandbox::{CHART, DebianProgram, Scenario, tool};
use serde_json::{Value, json};

use crate::HEADROOM;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[tokio::test]
async fn promtool_accepts_the_alerts_and_each_fires_on_its_cause_only() {
    // conda-forge's Prometheus lacks it, and newer Debian releases give it a package of its own.
    let promtool = DebianProgram::find("promtool", &["promtool", "prometheus"]);
    let (s, promtool) = tokio::join!(Scenario::new(HEADROOM), promtool);
    let promtool = promtool.path.to_str().unwrap();
    s.run(promtool, &["check", "rules", &format!("{CHART}/files/alerts.yaml")]).await.ok();
    s.run(promtool, &["test", "rules", &format!("{ROOT}/tests/production/alerts.test.yaml")]).await.ok();
}

#[tokio::test]
async fn actionlint_accepts_the_release_workflow_and_shellcheck_its_scripts() {
    let s = Scenario::new(HEADROOM).await;
    let shellcheck = format!("-shellcheck={}", tool("shellcheck").await.display());
    s.run("actionlint", &[&shellcheck, &format!("{ROOT}/.github/workflows/release.yml")]).await.ok();
    s.run("shellcheck", &[&format!("{ROOT}/deploy/krew/manifest.sh")]).await.ok();
}

#[tokio::test]
async fn the_krew_manifest_names_each_archive_with_its_digest() {
    let s = Scenario::new(HEADROOM).await;
    s.file("dist/kubectl-headroom-darwin-arm64.tar.gz", "");
    s.file("dist/kubectl-headroom-linux-amd64.tar.gz", "abc");
    let script = format!("{ROOT}/deploy/krew/manifest.sh");
    let manifest = s.run(&script, &["v1.2.3", "https://example.com/headroom", "dist"]).await.ok();
    let spec = &serde_saphyr::from_str::<Value>(&manifest).unwrap()["spec"];
    assert_eq!((&spec["version"], crate::helm::list(&spec["platforms"]).len()), (&json!("v1.2.3"), 2));
    let linux = json!({
        "selector": {"matchLabels": {"os": "linux", "arch": "amd64"}},
        "uri": "https://example.com/headroom/releases/download/v1.2.3/kubectl-headroom-linux-amd64.tar.gz",
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "bin": "kubectl-headroom",
    });
    assert_eq!(spec["platforms"][1], linux);
}

#[test]
fn the_chart_the_image_and_the_workflow_agree_with_the_crate() {
    let read = |path: &str| fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let chart: Value = serde_saphyr::from_str(&read("deploy/helm/headroom/Chart.yaml")).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    let rust = env!("CARGO_PKG_RUST_VERSION");
    assert!(read("deploy/Containerfile").contains(&format!("rust:{rust}-")));
    assert!(read(".github/workflows/release.yml").contains(&format!("RUSTUP_TOOLCHAIN: \"{rust}\"")));
}
