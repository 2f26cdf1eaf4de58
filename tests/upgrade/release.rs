//! Builds the first release from this repository's history.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

const COMMIT: &str = "f1172fd";

/// `UPGRADE_FROM` names a build of it that is already at hand.
pub static FIRST_RELEASE: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("UPGRADE_FROM").map_or_else(build_once, PathBuf::from));

fn run(command: &mut Command) {
    let status = command.status().unwrap();
    assert!(
        status.success(),
        "{command:?} ended with {status}; building {COMMIT} needs a clone with its history"
    );
}

fn build_once() -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (binary, source) = (cache.join(format!("headroom-{COMMIT}")), cache.join(format!("source-{COMMIT}")));
    // Another run of the tests may be building it too.
    let lock = fs::File::create(binary.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if binary.exists() {
        return binary;
    }

    fs::create_dir_all(&source).unwrap();
    let archive = source.join("source.tar");
    run(Command::new("git")
        .args(["-C", env!("CARGO_MANIFEST_DIR"), "archive", COMMIT, "--output"])
        .arg(&archive));
    run(Command::new("tar").arg("-xf").arg(&archive).current_dir(&source));

    // It shares this test's dependencies. Cargo does not tell two checkouts apart by their place, so only
    // a profile of its own keeps it from being taken for the binary under test, and from overwriting it.
    let mut cargo = sandbox::cargo(env!("CARGO"));
    cargo
        .env("CARGO_BUILD_BUILD_DIR", cache.parent().unwrap())
        .env("CARGO_TARGET_DIR", source.join("target"));
    cargo.args(["build", "--locked", "--bin", "headroom"]).current_dir(&source);
    for setting in ["codegen-units=101", "incremental=false"] {
        cargo.arg(format!("--config=profile.dev.package.headroom.{setting}"));
    }
    run(&mut cargo);
    fs::rename(source.join("target/debug/headroom"), &binary).unwrap();
    fs::remove_dir_all(source).unwrap();
    binary
}

/// Unpacks its chart, and gives the directory.
pub fn first_chart(s: &sandbox::Scenario) -> String {
    let (archive, chart) = (s.file("first/chart.tar", ""), "deploy/helm/headroom");
    run(Command::new("git").args([
        "-C",
        env!("CARGO_MANIFEST_DIR"),
        "archive",
        COMMIT,
        "--output",
        &archive,
        chart,
    ]));
    let directory = Path::new(&archive).parent().unwrap();
    run(Command::new("tar").args(["-xf", &archive]).current_dir(directory));
    directory.join(chart).display().to_string()
}
