//! The programs that the sandbox runs: from PATH where the version fits, else from conda-forge.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File, Permissions},
    io::{self, Write},
    ops::RangeInclusive,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::{Port, background, postgres};

/// A conda-forge package.
struct Package {
    name: &'static str,
    pin: &'static str,
    /// The first is asked for its version.
    programs: &'static [&'static str],
    version_args: &'static str,
    /// The major and minor versions that are taken from PATH.
    fits: RangeInclusive<(u32, u32)>,
}

#[rustfmt::skip]
const PACKAGES: &[Package] = &[
    Package { name: "etcd", pin: "3.4.16", programs: &["etcd"], version_args: "--version", fits: (3, 4)..=(3, 6) },
    Package { name: "kubernetes-server", pin: "1.34.3", programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"], version_args: "--version", fits: (1, 34)..=(1, 34) },
    Package { name: "kubernetes-node", pin: "1.34.3", programs: &["kubelet", "kube-proxy"], version_args: "--version", fits: (1, 34)..=(1, 34) },
    Package { name: "kubernetes-client", pin: "1.34.3", programs: &["kubectl"], version_args: "version --client", fits: (1, 33)..=(1, 35) },
    Package { name: "coredns", pin: "1.8.4", programs: &["coredns"], version_args: "-version", fits: (1, 9)..=(1, 99) },
    Package { name: "postgresql", pin: "18.6", programs: &["postgres", "initdb", "psql", "pgbench", "pg_basebackup"], version_args: "--version", fits: (15, 0)..=(18, 99) },
    Package { name: "grpcurl", pin: "1.9.3", programs: &["grpcurl"], version_args: "-version", fits: (1, 9)..=(1, 99) },
    Package { name: "kubernetes-helm", pin: "4.2.0", programs: &["helm"], version_args: "version --short", fits: (4, 0)..=(4, 99) },
    Package { name: "buf", pin: "1.66.0", programs: &["buf"], version_args: "--version", fits: (1, 40)..=(1, 999) },
    Package { name: "prometheus", pin: "2.34.0", programs: &["prometheus"], version_args: "--version", fits: (2, 34)..=(3, 99) },
    Package { name: "actionlint", pin: "1.7.12", programs: &["actionlint"], version_args: "-version", fits: (1, 7)..=(1, 99) },
    Package { name: "shellcheck", pin: "0.11.0", programs: &["shellcheck"], version_args: "--version", fits: (0, 9)..=(0, 99) },
    Package { name: "opentofu", pin: "1.11.5", programs: &["tofu"], version_args: "version", fits: (1, 8)..=(1, 99) },
    Package { name: "terraform-provider-kubernetes", pin: "3.1.0", programs: &["terraform-provider-kubernetes"], version_args: "--version", fits: (3, 1)..=(3, 1) },
    Package { name: "moto", pin: "5.1.22", programs: &["moto_server"], version_args: "--version", fits: (5, 1)..=(5, 1) },
];

const MICROMAMBA_RELEASE: &str = "https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0";

/// The path of a program, installed first if need be.
pub async fn tool(program: &str) -> PathBuf {
    try_tool(program).await.unwrap_or_else(|error| panic!("{error:#}"))
}

/// The directory with the kubernetes provider, for `tofu init -plugin-dir`. Its package has it beside `bin`.
pub async fn terraform_plugins() -> PathBuf {
    let mut path = tool("terraform-provider-kubernetes").await;
    path.pop();
    path.with_file_name("plugins")
}

/// Like [`tool`], but returns the failure.
pub async fn try_tool(program: &str) -> Result<PathBuf> {
    static FOUND: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());

    let package = PACKAGES.iter().find(|package| package.programs.contains(&program));
    let package = package.with_context(|| format!("no package of the sandbox has {program}"))?;
    let directory = background().spawn_blocking(move || {
        let mut found = FOUND.lock();
        if !found.contains_key(package.name) {
            let directory = package.on_path().map_or_else(|| package.in_cache(), Ok);
            found.insert(package.name, directory.with_context(|| package.advice())?);
        }
        anyhow::Ok(found[package.name].clone())
    });
    Ok(directory.await??.join(program))
}

impl Package {
    fn on_path(&self) -> Option<PathBuf> {
        let found = which::which(self.programs[0]).ok()?;
        // Distributions often link only some of a package's programs into PATH.
        let directory = [found.clone(), found.canonicalize().ok()?]
            .into_iter()
            .filter_map(|program| Some(program.parent()?.to_owned()))
            .find(|directory| self.programs.iter().all(|program| directory.join(program).is_file()))?;
        self.fits.contains(&self.version_in(&directory)?).then_some(directory)
    }

    fn version_in(&self, directory: &Path) -> Option<(u32, u32)> {
        // Some wrappers of kubectl ask a cluster which version to be. This leaves them none to ask.
        let closed = Port::reserve();
        let mut command = Command::new(directory.join(self.programs[0]));
        command.args(self.version_args.split(' ')).env_clear().env("PATH", env::var_os("PATH")?);
        command.env("KUBECONFIG", "/dev/null").env("KUBERNETES_MASTER", format!("http://{closed}"));
        if self.name == "postgresql" {
            postgres::drop_root(&mut command);
        }
        let output = command.current_dir("/").output().ok()?;
        let text = String::from_utf8([output.stdout, output.stderr].concat()).ok()?;
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(str::parse);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        })
    }

    fn in_cache(&self) -> Result<PathBuf> {
        let cache = cache()?;
        let prefix = cache.join(format!("{}-{}", self.name, self.pin));
        // Conda prefixes cannot be moved into place, so a marker tells a whole one from an interrupted one.
        let marker = prefix.join(".complete");
        if marker.exists() {
            return Ok(prefix.join("bin"));
        }
        fs::create_dir_all(&cache).with_context(|| format!("creating {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        if lock.try_lock().is_err() {
            progress("waiting for another process that is installing tools");
            lock.lock()?;
        }
        if !marker.exists() {
            let installer = installer(&cache)?;
            progress(&format!("installing {} {} into {}", self.name, self.pin, cache.display()));
            let _ = fs::remove_dir_all(&prefix);
            let status = Command::new(&installer)
                .args([
                    "create",
                    "--yes",
                    "--quiet",
                    "--override-channels",
                    "--channel",
                    "conda-forge",
                    "--prefix",
                ])
                .arg(&prefix)
                .arg(format!("{}={}", self.name, self.pin))
                .env("MAMBA_ROOT_PREFIX", cache.join("mamba"))
                .env("CONDA_PKGS_DIRS", cache.join("downloads"))
                .stdin(Stdio::null())
                .stdout(io::stderr())
                .status()?;
            ensure!(status.success(), "{} ended with {status}", installer.display());
            File::create(&marker)?;
        }
        Ok(prefix.join("bin"))
    }

    fn advice(&self) -> String {
        let ((major, minor), programs) = (self.fits.start(), self.programs.join(", "));
        format!(
            "cannot install {name}. Install micromamba, mamba or conda, or put {programs} on PATH \
             (version {pin} is tested; {major}.{minor} is the oldest that fits)",
            name = self.name,
            pin = self.pin,
        )
    }
}

/// A run of cargo from within a test, sharing the test's own build.
pub fn cargo(program: &str) -> Command {
    let mut cargo = Command::new(program);
    // `cargo test` sets these, and ring is built anew whenever one of them changes.
    for (name, _) in env::vars_os() {
        let begins = |prefix: &&str| name.to_string_lossy().starts_with(prefix);
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(begins) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Where installed tools are kept.
pub fn cache() -> Result<PathBuf> {
    if let Some(chosen) = env::var_os("SANDBOX_CACHE") {
        return Ok(std::path::absolute(chosen)?);
    }
    if nix::unistd::geteuid().is_root() {
        // Not under root's home: Postgres runs as another user, who must read its binaries.
        return Ok("/var/cache/headroom-sandbox".into());
    }
    let base =
        env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("there is no home directory; set SANDBOX_CACHE")?.join("headroom-sandbox"))
}

fn installer(cache: &Path) -> Result<PathBuf> {
    if let Some(found) = ["micromamba", "mamba", "conda"].iter().find_map(|name| which::which(name).ok()) {
        return Ok(found);
    }
    let path = cache.join("micromamba");
    if path.exists() {
        return Ok(path);
    }
    // The release's program is conda-forge's, whose package lists its checksum in `info/paths.json`.
    let (platform, pinned) = match (env::consts::OS, env::consts::ARCH) {
        ("linux", "x86_64") => {
            ("linux-64", Some("366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3"))
        }
        ("linux", "aarch64") => {
            ("linux-aarch64", Some("9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7"))
        }
        ("macos", "x86_64") => ("osx-64", None),
        ("macos", "aarch64") => ("osx-arm64", None),
        (os, arch) => bail!("there is no micromamba for {os} on {arch}"),
    };
    let expected = env::var("SANDBOX_MICROMAMBA_SHA256").ok().or(pinned.map(String::from));
    let expected = expected.with_context(|| {
        format!("no checksum of micromamba is pinned for {platform}; set SANDBOX_MICROMAMBA_SHA256")
    })?;
    let release = env::var("SANDBOX_MICROMAMBA_RELEASE").unwrap_or_else(|_| MICROMAMBA_RELEASE.into());
    let url = format!("{release}/micromamba-{platform}");
    progress(&format!("fetching {url}"));
    let program = background().block_on(async {
        let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(30)).build()?;
        client.get(&url).send().await?.error_for_status()?.bytes().await
    });
    let program = program.context("fetching micromamba")?;
    let found: String = Sha256::digest(&program).iter().map(|byte| format!("{byte:02x}")).collect();
    ensure!(found.eq_ignore_ascii_case(&expected), "{url} has the SHA-256 {found}, not {expected}");
    let partial = path.with_extension("partial");
    fs::write(&partial, program)?;
    fs::set_permissions(&partial, Permissions::from_mode(0o755))?;
    fs::rename(partial, &path)?;
    Ok(path)
}

/// Not `eprintln!`, which the test harness would hide.
fn progress(message: &str) {
    let _ = writeln!(io::stderr(), "sandbox: {message}");
}
