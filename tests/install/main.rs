//! Installs both binaries outside the checkout, in the two ways a user can, and resizes with them.
//!
//! It compiles the crate twice, so `cargo test` leaves it out: run `cargo test --test install`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use sandbox::{GI, Output, Scenario, StatefulSet, public_directory};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn run(command: &mut Command) {
    let status = command.status().unwrap();
    assert!(status.success(), "{command:?} ended with {status}");
}

/// Shares the dependencies that this test was built with, and leaves its results in `scratch`.
fn cargo(scratch: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.env("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    cargo.env("CARGO_TARGET_DIR", scratch.join("target")).current_dir(scratch);
    cargo
}

/// Returns the directory of the binaries, which must work once their `source` is gone.
fn install(scratch: &Path, source: &Path, from: &[&str]) -> PathBuf {
    run(cargo(scratch).args(["install", "--debug", "--locked", "--root"]).arg(scratch).args(from));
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
    run(Command::new("tar").arg("-xzf").arg(format!("target/package/{name}.crate")).current_dir(scratch));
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
