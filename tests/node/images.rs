//! The images, built with buildah from Debian's packages and pushed to a registry on loopback.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;

use crate::ROOT;
use crate::programs::{Tree, command, output, run, script, search_path};

pub const REGISTRY: &str = "127.0.0.1:5000";
pub const PAUSE: &str = "127.0.0.1:5000/pause:1";
pub const POSTGRES: &str = "127.0.0.1:5000/postgres:1";
const BASE: &str = "127.0.0.1:5000/base:1";
const BUILDER: &str = "127.0.0.1:5000/builder:1";
/// Holds `docker`, which here is buildah.
pub const BIN: &str = "/var/lib/bin";

const PAUSE_SOURCE: &str = "#include <signal.h>
#include <unistd.h>
static void stop(int signal) { _exit(0); }
int main(void) { signal(SIGTERM, stop); for (;;) pause(); }
";

/// Everything but Headroom's own image, which the README's commands make with `docker`.
pub fn prepare() -> Result<()> {
    install_docker()?;
    fs::create_dir("/var/lib/pause")?;
    fs::write("/run/pause.c", PAUSE_SOURCE)?;
    run("cc", &["-static", "-o", "/var/lib/pause/pause", "/run/pause.c"])?;
    pack(PAUSE, Path::new("/var/lib/pause"), &["--entrypoint", r#"["/pause"]"#], |_| Ok(()))?;
    pack(BASE, &Tree::Base.path(), &[], |_| Ok(()))?;
    postgres()?;
    builder()?;
    [PAUSE, POSTGRES].into_iter().try_for_each(|image| docker(&["push", image]).map(drop))
}

pub fn docker(arguments: &[&str]) -> Result<String> {
    run(&format!("{BIN}/docker"), arguments)
}

/// The machine's compiler and its crates, and the dependencies that it has compiled for this test.
fn borrowed() -> Result<[String; 3]> {
    let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap_or(Path::new("/"));
    let home = std::env::var("CARGO_HOME").or_else(|_| std::env::var("HOME").map(|home| home + "/.cargo"))?;
    let build = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap_or(Path::new("/"));
    Ok([toolchain.display().to_string(), home, build.display().to_string()])
}

/// `docker build` also gets what a machine with no network needs.
fn install_docker() -> Result<()> {
    fs::create_dir(BIN)?;
    fs::write("/run/policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#)?;
    fs::write("/run/registries.conf", format!("[[registry]]\nlocation = \"{REGISTRY}\"\ninsecure = true\n"))?;
    let volumes = borrowed()?.map(|directory| format!("--volume '{directory}:{directory}'")).join(" ");
    let path = search_path();
    let text = format!(
        r#"#!/bin/sh
export PATH={path:?} TMPDIR=/var/tmp
verb=$1; shift
case $verb in
  build) set -- --signature-policy /run/policy.json --isolation chroot --pull-never {volumes} \
    --build-arg BUILDER={BUILDER} --build-arg BASE={BASE} --build-arg PROFILE=dev "$@" ;;
  push) set -- --signature-policy /run/policy.json --compression-format gzip "$@" ;;
  from | commit) set -- --signature-policy /run/policy.json "$@" ;;
esac
exec buildah --storage-driver vfs --registries-conf /run/registries.conf "$verb" "$@"
"#
    );
    script(format!("{BIN}/docker"), &text)
}

/// Makes an image of `tree`, after `finish` has changed a copy of it.
fn pack(image: &str, tree: &Path, config: &[&str], finish: impl Fn(&Path) -> Result<()>) -> Result<()> {
    let container = docker(&["from", "scratch"])?;
    let root = docker(&["mount", &container])?;
    output(command("cp").args(["--archive", "--no-target-directory"]).arg(tree).arg(&root))?;
    finish(Path::new(&root))?;
    docker(&[&["config"], config, &[&container]].concat())?;
    docker(&["commit", "--rm", &container, image]).map(drop)
}

/// Debian's Postgres, behind an entry point that takes the variables of the image `postgres`.
fn postgres() -> Result<()> {
    let versions = Tree::Postgres.path().join("usr/lib/postgresql");
    let version = run("ls", &[&versions.to_string_lossy()])?;
    let path = format!("PATH=/usr/lib/postgresql/{version}/bin:/usr/bin:/bin");
    pack(
        POSTGRES,
        &Tree::Postgres.path(),
        &["--env", &path, "--entrypoint", r#"["/entrypoint.sh"]"#],
        |root| {
            fs::copy(format!("{ROOT}/tests/node/postgres-entrypoint.sh"), root.join("entrypoint.sh"))?;
            Ok(fs::create_dir_all(root.join("var/run/postgresql"))?)
        },
    )
}

fn builder() -> Result<()> {
    let [toolchain, home, build] = borrowed()?;
    let variables = [
        format!("PATH={toolchain}/bin:/usr/bin:/bin"),
        format!("CARGO_HOME={home}"),
        format!("CARGO_BUILD_BUILD_DIR={build}"),
        "CARGO_NET_OFFLINE=true".into(),
    ];
    let config: Vec<_> = variables.iter().flat_map(|variable| ["--env", variable]).collect();
    pack(BUILDER, &Tree::Builder.path(), &config, |root| {
        symlink("gcc", root.join("usr/bin/cc"))?;
        // A profile of its own keeps this build apart from the checkout's.
        fs::create_dir(root.join(".cargo"))?;
        Ok(fs::write(root.join(".cargo/config.toml"), "profile.dev.package.headroom.codegen-units = 254\n")?)
    })
}
