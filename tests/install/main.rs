//! Installs both binaries outside the checkout, in the two ways a user can, and resizes with them.
//!
//! It compiles the crate twice, so `cargo test` leaves it out: run `cargo test --test install`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use parking_lot::Mutex;
use sandbox::{GI, Output, Scenario, StatefulSet, public_directory};
use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn run(command: &mut Command) {
    let status = command.status().unwrap();
    assert!(status.success(), "{command:?} ended with {status}");
}

/// Shares the dependencies that this test was built with, and leaves its results in `scratch`.
fn cargo(scratch: &Path) -> Command {
    let mut cargo = sandbox::cargo(env!("CARGO"));
    cargo.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    cargo.env("CARGO_TARGET_DIR", scratch.join("target")).current_dir(scratch);
    cargo
}

/// Runs `cargo install`, and says whether it compiled Headroom.
///
/// Cargo tells these sources from an earlier run's neither by place nor by age, and would install
/// the old binaries. So a build script that it reused is removed, which outdates all the rest.
fn install_afresh(scratch: &Path, from: &[&str]) -> bool {
    let mut cargo = cargo(scratch);
    cargo.args(["install", "--debug", "--locked", "--force", "--message-format=json-render-diagnostics"]);
    // A profile of its own keeps this build apart from the checkout's.
    for setting in ["codegen-units=255", "incremental=false"] {
        cargo.arg(format!("--config=profile.dev.package.headroom.{setting}"));
    }
    let output = cargo.arg("--root").arg(scratch).args(from).stderr(Stdio::inherit()).output().unwrap();

    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let is_ours =
        |message: &Value| message["package_id"].as_str().is_some_and(|id| !id.starts_with("registry+"));
    let reused: Vec<_> = messages.filter(|message| is_ours(message) && message["fresh"] == true).collect();
    for script in reused.iter().filter(|artifact| artifact["target"]["kind"][0] == "custom-build") {
        fs::remove_dir_all(Path::new(script["filenames"][0].as_str().unwrap()).parent().unwrap()).unwrap();
    }
    assert!(output.status.success() || !reused.is_empty(), "cargo install ended with {}", output.status);
    reused.is_empty()
}

/// Returns the directory of the binaries, which must work once their `source` is gone.
fn install(scratch: &Path, source: &Path, from: &[&str]) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    assert!((0..2).any(|_| install_afresh(scratch, from)), "cargo keeps reusing an earlier build");
    fs::remove_dir_all(source).unwrap();
    scratch.join("bin")
}

async fn resize_with(bin: &Path) {
    let s = Scenario::new(bin.join("headroom")).await;
    s.statefulset(StatefulSet::new("db").replicas(2).volume("data", "10Gi")).await;
    let service = s.serve().await;

    let mut kubectl = s.command("kubectl").await;
    kubectl.env("PATH", bin).args([
        "headroom",
        "resize",
        "db",
        "15Gi",
        "--yes",
        "--server",
        &service.port.to_string(),
    ]);
    Output::of(kubectl).await.ok();
    assert_eq!((s.capacity("data-db-1").await, s.declared("db", "data").await), (15 * GI, 15 * GI));
}

#[tokio::test]
async fn the_binaries_from_cargo_package_resize_a_volume() {
    let scratch = public_directory();
    let (scratch, name) = (scratch.path(), concat!("headroom-", env!("CARGO_PKG_VERSION")));
    run(cargo(scratch)
        .args(["package", "--package=headroom", "--locked", "--allow-dirty", "--no-verify"])
        .current_dir(ROOT));
    run(Command::new("tar").arg("-xzmf").arg(format!("target/package/{name}.crate")).current_dir(scratch));
    assert!(scratch.join(name).join("LICENSE").is_file());
    resize_with(&install(scratch, &scratch.join(name), &["--path", name])).await;
}

#[tokio::test]
async fn the_binaries_from_a_git_url_resize_a_volume() {
    let scratch = public_directory();
    let (scratch, clone) = (scratch.path(), scratch.path().join("headroom.git"));
    run(Command::new("git").args(["clone", "--quiet", "--bare", ROOT]).arg(&clone));
    resize_with(&install(scratch, &clone, &["--git", &format!("file://{}", clone.display()), "headroom"]))
        .await;
}
