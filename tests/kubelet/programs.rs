//! The programs of a node, and running them.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

/// Debian's packages are unpacked, not installed: installing containerd would start it and add runc.
const PACKAGES: [&str; 4] = ["containerd", "xfsprogs", "libinih1", "liburcu8"];
const PROGRAMS: [&str; 4] = ["containerd", "ctr", "mkfs.xfs", "xfs_growfs"];
const FROM_THE_SANDBOX: [&str; 4] = ["etcd", "kube-apiserver", "postgres", "kubelet"];

fn unpacked() -> PathBuf {
    sandbox::cache().unwrap_or_default().join("node-programs")
}

fn search_path() -> OsString {
    let system = env::var_os("PATH").unwrap_or_default();
    let system = env::split_paths(&system).chain(["/usr/sbin".into(), "/sbin".into()]);
    let ours = ["usr/bin", "usr/sbin", "sbin"].map(|directory| unpacked().join(directory));
    env::join_paths(system.chain(ours)).unwrap_or_default()
}

fn missing() -> Option<&'static str> {
    let found = |program: &str| env::split_paths(&search_path()).any(|path| path.join(program).is_file());
    PROGRAMS.into_iter().find(|program| !found(program))
}

/// Fetches what is missing. Inside the namespaces there is no network to fetch it from.
pub async fn install() -> Result<()> {
    for program in FROM_THE_SANDBOX {
        sandbox::try_tool(program).await?;
    }
    let Some(program) = missing() else { return Ok(()) };
    unpack(&unpacked()).with_context(|| format!("{program} is missing: install containerd and xfsprogs"))
}

fn unpack(destination: &Path) -> Result<()> {
    println!("unpacking {} into {}", PACKAGES.join(", "), destination.display());
    let partial = destination.with_extension(std::process::id().to_string());
    fs::create_dir_all(&partial)?;
    let download = || output(command("apt-get").arg("download").args(PACKAGES).current_dir(&partial));
    download().or_else(|_| run("apt-get", &["update"]).and_then(|_| download()))?;
    for archive in fs::read_dir(&partial)?.collect::<Result<Vec<_>, _>>()? {
        output(command("dpkg-deb").arg("--extract").arg(archive.path()).arg(&partial))?;
        fs::remove_file(archive.path())?;
    }
    Ok(fs::rename(partial, destination)?)
}

pub fn command(program: &str) -> Command {
    let libraries = unpacked().join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH));
    let mut command = Command::new(program);
    command.env("PATH", search_path()).env("LD_LIBRARY_PATH", libraries).stdin(Stdio::null());
    command
}

/// Runs a program that must succeed, and returns what it printed.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    output(command(program).args(arguments))
}

fn output(command: &mut Command) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let output = command.output().with_context(|| format!("running {line}"))?;
    ensure!(
        output.status.success(),
        "{line}: {}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
