//! The programs of a node, and running them.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

/// Unpacked, not installed: installing containerd or the registry would start it on the machine.
const PACKAGES: &[&str] = &[
    "buildah",
    "containerd",
    "containernetworking-plugins",
    "crun",
    "docker-registry",
    "iproute2",
    "nftables",
    "xfsprogs",
];
const FROM_THE_SANDBOX: [&str; 7] =
    ["coredns", "etcd", "helm", "kube-apiserver", "kubectl", "kubelet", "postgres"];

/// The file trees that the test makes from Debian's packages.
#[derive(Clone, Copy, Debug)]
pub enum Tree {
    /// The node's programs, with those of their libraries that the machine lacks.
    Node,
    /// What the image `gcr.io/distroless/cc-debian12` holds, less its certificates and users.
    Base,
    Builder,
    Postgres,
}

impl Tree {
    fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Node => PACKAGES,
            Self::Base => &["libc6", "libgcc-s1"],
            Self::Builder => &["dash", "gcc", "libc6-dev"],
            Self::Postgres => &["bash", "coreutils", "dash", "libnss-wrapper", "postgresql"],
        }
    }

    pub fn path(self) -> PathBuf {
        let name = format!("node-{}", &sha256(self.packages().join(" ").as_bytes())[..12]);
        sandbox::cache().unwrap_or_default().join(name)
    }

    fn unpack(self) -> Result<()> {
        println!("unpacking {} into {}", self.packages().join(", "), self.path().display());
        let partial = self.path().with_extension(std::process::id().to_string());
        let archives = partial.join("archives");
        fs::create_dir_all(archives.join("partial"))?;
        let mut download = command("apt-get");
        download.args(["install", "--download-only", "--reinstall", "--no-install-recommends", "--yes"]);
        download.arg(format!("-oDir::Cache::archives={}", archives.display())).args(self.packages());
        if !matches!(self, Self::Node) {
            download.arg("-oDir::State::status=/dev/null");
        }
        output(&mut download)?;
        for archive in fs::read_dir(&archives)? {
            let archive = archive?.path();
            if archive.extension().is_some_and(|it| it == "deb") {
                output(command("dpkg-deb").arg("--extract").arg(archive).arg(&partial))?;
            }
        }
        fs::remove_dir_all(archives)?;
        Ok(fs::rename(partial, self.path())?)
    }
}

/// Fetches what is missing. Inside the namespaces there is no network to fetch it from.
pub async fn install() -> Result<()> {
    for program in FROM_THE_SANDBOX {
        sandbox::try_tool(program).await?;
    }
    let mut missing = vec![Tree::Node, Tree::Base, Tree::Builder, Tree::Postgres];
    missing.retain(|tree| !tree.path().exists());
    if !missing.is_empty() {
        run("apt-get", &["update"]).context("this test takes its programs from Debian's packages")?;
    }
    missing.into_iter().try_for_each(Tree::unpack)
}

pub fn search_path() -> OsString {
    let ours = ["usr/bin", "usr/sbin", "bin", "sbin"].map(|directory| Tree::Node.path().join(directory));
    let system = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].map(PathBuf::from);
    env::join_paths(ours.into_iter().chain(system)).unwrap_or_default()
}

/// Lets the node's programs find their libraries. A variable would not do, since buildah clears its children's.
pub fn link_libraries() -> Result<()> {
    let mut ldconfig = command("ldconfig");
    ldconfig.args(["-X", "-C", "/run/ld.so.cache"]);
    output(ldconfig.args(
        ["usr/lib", "lib"].map(|it| Tree::Node.path().join(format!("{it}/{}-linux-gnu", env::consts::ARCH))),
    ))?;
    run("mount", &["--bind", "/run/ld.so.cache", "/etc/ld.so.cache"]).map(drop)
}

pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", search_path()).stdin(Stdio::null());
    command
}

/// Runs a program that must succeed, and returns what it printed.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    output(command(program).args(arguments))
}

pub fn output(command: &mut Command) -> Result<String> {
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

/// Writes a file that anyone can run.
pub fn script(path: impl AsRef<std::path::Path>, text: &str) -> Result<()> {
    fs::write(&path, text)?;
    Ok(fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?)
}
