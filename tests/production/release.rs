//! What ships beside the binaries, each checked by its own tool, and the scripts that make a release.

use std::fs;

use sandbox::{CHART, DebianProgram, Output, Scenario, objects, tool};
use serde_json::{Value, json};

use crate::{
    HEADROOM,
    helm::{container, find, list},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));
const REPOSITORY: &str = "registry.example.com:5000/team/headroom";

/// The paths of the scripts that a person or the workflow runs.
fn scripts() -> Vec<String> {
    let files = fs::read_dir(format!("{ROOT}/deploy/release")).unwrap();
    files
        .map(|file| file.unwrap().path().display().to_string())
        .filter(|path| path.ends_with(".sh") && !path.ends_with("/common.sh"))
        .chain([format!("{ROOT}/deploy/krew/manifest.sh")])
        .collect()
}

/// Runs a script of `deploy/release` in the scenario's directory. It finds the real Helm, unless a stand-in
/// has that name. The container engine is always a stand-in, so that no test can reach a real one.
async fn release(s: &Scenario, script: &str, args: &[&str]) -> Output {
    let helm = tool("helm").await;
    let mut command = s.command(&format!("{ROOT}/deploy/release/{script}")).await;
    command.env("PATH", format!("stand-ins:{}:/usr/bin:/bin", helm.parent().unwrap().display()));
    command.env("CONTAINER_ENGINE", "stand-ins/engine").env("CARGO_TARGET_DIR", "elsewhere").args(args);
    Output::of(command).await
}

/// Makes a program for [`release`] that only prints how it was called.
async fn stand_in(s: &Scenario, name: &str) {
    let source = s.file("stand-in.sh", "#!/bin/sh\necho \"${0##*/} $*\"\n");
    // A file that this process wrote may still be open in another test's fork, and then cannot be run.
    s.run("/usr/bin/install", &["-D", &source, &format!("stand-ins/{name}")]).await.ok();
}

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
    for script in scripts().into_iter().chain([format!("{ROOT}/deploy/release/common.sh")]) {
        s.run("shellcheck", &[&script]).await.ok();
    }
}

#[tokio::test]
async fn every_script_is_in_the_workflow_and_the_docs_and_gives_its_usage() {
    let s = Scenario::new(HEADROOM).await;
    let workflow = fs::read_to_string(format!("{ROOT}/.github/workflows/release.yml")).unwrap();
    let docs = fs::read_to_string(format!("{ROOT}/docs/releasing.md")).unwrap();
    for script in scripts() {
        let relative = &script[ROOT.len() + 1..];
        assert!(workflow.contains(relative) && docs.contains(relative), "{relative}");
        let output = s.run(&script, &[]).await;
        assert_eq!(output.code, Some(2), "{relative}");
        assert!(output.stderr.starts_with(&format!("usage: {script} ")), "{}", output.stderr);
    }
}

#[tokio::test]
async fn the_scripts_say_what_is_wrong_with_their_arguments() {
    let s = Scenario::new(HEADROOM).await;
    let cases: [(&str, &[&str], &str); 9] = [
        ("pack-plugin.sh", &["linux-x86_64", "plugin", "dist"], "usage: "),
        ("pack-plugin.sh", &["linux-amd64", "plugin", "dist"], "there is no file 'plugin'"),
        ("build-image.sh", &[REPOSITORY, "x86_64"], "usage: "),
        ("build-image.sh", &["example.com/Team/headroom", "amd64"], "not an image repository"),
        ("package-chart.sh", &["example.com/headroom:1.2.3", "dist"], "not an image repository"),
        ("push-chart.sh", &["oci://example.com/charts", "dist"], "package-chart.sh makes it"),
        ("checksums.sh", &["dist"], "there are no files in 'dist'"),
        ("create-release.sh", &[TAG, "dist"], "checksums.sh makes it"),
        ("../krew/manifest.sh", &[TAG, "https://example.com", "dist"], "there is no archive"),
    ];
    for (script, args, expected) in cases {
        let error = release(&s, script, args).await.failed();
        assert!(error.contains(expected), "{script} {args:?}: {error}");
    }
}

#[tokio::test]
async fn the_version_check_passes_only_if_the_tag_the_crate_and_the_chart_agree() {
    let s = Scenario::new(HEADROOM).await;
    release(&s, "check-version.sh", &[TAG]).await.ok();
    for tag in ["v999.0.0", VERSION] {
        let error = release(&s, "check-version.sh", &[tag]).await.failed();
        assert!(error.contains(&format!("Cargo.toml has version {VERSION}")), "{error}");
    }

    s.file("copy/Cargo.toml", "[package]\nversion = \"1.2.3\"\n");
    s.run("/bin/cp", &["-R", &format!("{ROOT}/deploy"), "copy"]).await.ok();
    for (chart, expected) in [
        ("version: 1.2.2\nappVersion: 1.2.3\n", "Chart.yaml has version 1.2.2"),
        ("version: 1.2.3\nappVersion: 1.2.2\n", "Chart.yaml has appVersion 1.2.2"),
    ] {
        s.file("copy/deploy/helm/headroom/Chart.yaml", chart);
        let error = s.run("/bin/bash", &["copy/deploy/release/check-version.sh", "v1.2.3"]).await.failed();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn the_plugin_is_built_without_the_server_in_the_chosen_target_directory() {
    let s = Scenario::new(HEADROOM).await;
    stand_in(&s, "cargo").await;
    let output = release(&s, "build-plugin.sh", &["aarch64-apple-darwin"]).await;
    for flag in ["--target-dir elsewhere", "--target aarch64-apple-darwin", "--no-default-features"] {
        assert!(output.stderr.contains(flag), "{}", output.stderr);
    }
    assert_eq!(output.ok(), "elsewhere/aarch64-apple-darwin/release/kubectl-headroom\n");
}

#[tokio::test]
async fn the_plugin_runs_from_its_unpacked_archive() {
    let s = Scenario::new(HEADROOM).await;
    release(&s, "pack-plugin.sh", &["linux-amd64", env!("CARGO_BIN_EXE_kubectl-headroom"), "dist"])
        .await
        .ok();
    let unpack = "tar -xvzf dist/kubectl-headroom-linux-amd64.tar.gz";
    assert_eq!(s.run("/bin/sh", &["-c", unpack]).await.ok(), "LICENSE\nkubectl-headroom\n");
    let version = s.run("/bin/sh", &["-c", "./kubectl-headroom --version"]).await.ok();
    assert_eq!(version.split_whitespace().next_back(), Some(VERSION));
}

#[tokio::test]
async fn the_packaged_chart_names_the_given_image_and_the_checkout_is_unchanged() {
    let s = Scenario::new(HEADROOM).await;
    let values = || fs::read_to_string(format!("{CHART}/values.yaml")).unwrap();
    let before = values();
    release(&s, "package-chart.sh", &[REPOSITORY, "dist"]).await.ok();
    assert_eq!(values(), before);

    let package = format!("dist/headroom-{VERSION}.tgz");
    let rendered = s.run("helm", &["template", "headroom", &package, "--kube-version=1.34.0"]).await.ok();
    let rendered = objects(&rendered);
    let image = &container(find(&rendered, "Deployment", "headroom"))["image"];
    assert_eq!(image, &json!(format!("{REPOSITORY}:{VERSION}")));
}

#[tokio::test]
async fn building_an_image_pushes_nothing_and_the_joined_tag_is_the_one_that_the_chart_names() {
    let s = Scenario::new(HEADROOM).await;
    stand_in(&s, "engine").await;
    let image = format!("{REPOSITORY}:{VERSION}");
    for arch in ["amd64", "arm64"] {
        let calls = release(&s, "build-image.sh", &[REPOSITORY, arch]).await.ok();
        let verbs: Vec<_> = calls.lines().filter_map(|call| call.split(' ').nth(1)).collect();
        assert_eq!(verbs, ["build", "run"]);
        let (platform, tag) = (format!("--platform linux/{arch} "), format!("{image}-{arch} "));
        assert!(calls.lines().all(|call| call.contains(&platform) && call.contains(&tag)), "{calls}");
        let calls = release(&s, "push-image.sh", &[REPOSITORY, arch]).await.ok();
        assert_eq!(calls, format!("engine push {image}-{arch}\n"));
    }
    assert_eq!(
        release(&s, "join-images.sh", &[REPOSITORY]).await.ok(),
        format!("engine manifest create {image} {image}-amd64 {image}-arm64\nengine manifest push {image}\n")
    );
}

#[tokio::test]
async fn sha256sum_verifies_the_checksums_until_a_file_changes() {
    let s = Scenario::new(HEADROOM).await;
    s.file("dist/chart.tgz", "chart");
    s.file("dist/plugin.tar.gz", "plugin");
    let check = ["-c", "cd dist && sha256sum --check SHA256SUMS"];
    // The second run must not list the file that the first wrote.
    for _ in 0..2 {
        release(&s, "checksums.sh", &["dist"]).await.ok();
        assert_eq!(s.run("/bin/sh", &check).await.ok(), "chart.tgz: OK\nplugin.tar.gz: OK\n");
    }
    s.file("dist/plugin.tar.gz", "changed");
    s.run("/bin/sh", &check).await.failed();
}

#[tokio::test]
async fn the_chart_and_the_release_are_published_from_the_directory_and_a_changed_file_stops_the_release() {
    let s = Scenario::new(HEADROOM).await;
    stand_in(&s, "helm").await;
    stand_in(&s, "gh").await;
    let package = format!("dist/headroom-{VERSION}.tgz");
    s.file(&package, "chart");
    release(&s, "checksums.sh", &["dist"]).await.ok();

    let calls = release(&s, "push-chart.sh", &["oci://example.com/charts", "dist"]).await.ok();
    assert_eq!(calls, format!("helm push {package} oci://example.com/charts\n"));
    let calls = release(&s, "create-release.sh", &[TAG, "dist"]).await.ok();
    let expected = format!("gh release create {TAG} --verify-tag --generate-notes dist/SHA256SUMS {package}");
    assert_eq!(calls.lines().next_back(), Some(expected.as_str()));

    s.file(&package, "changed");
    let output = release(&s, "create-release.sh", &[TAG, "dist"]).await;
    assert!(!output.stdout.contains("gh release"), "{}", output.stdout);
    output.failed();
}

#[tokio::test]
async fn the_krew_manifest_names_each_archive_with_its_digest() {
    let s = Scenario::new(HEADROOM).await;
    s.file("dist/kubectl-headroom-darwin-arm64.tar.gz", "");
    s.file("dist/kubectl-headroom-linux-amd64.tar.gz", "abc");
    let script = format!("{ROOT}/deploy/krew/manifest.sh");
    let manifest = s.run(&script, &["v1.2.3", "https://example.com/headroom", "dist"]).await.ok();
    let spec = &serde_saphyr::from_str::<Value>(&manifest).unwrap()["spec"];
    assert_eq!((&spec["version"], list(&spec["platforms"]).len()), (&json!("v1.2.3"), 2));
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
    assert_eq!([&chart["version"], &chart["appVersion"]], [VERSION; 2]);
    let rust = env!("CARGO_PKG_RUST_VERSION");
    assert!(read("deploy/Containerfile").contains(&format!("rust:{rust}-")));
    assert!(read(".github/workflows/release.yml").contains(&format!("RUSTUP_TOOLCHAIN: \"{rust}\"")));
}
