//! Child processes and files that cannot outlive the sandbox.

use std::{
    ffi::OsStr,
    fs::{self, DirBuilder, File, Permissions},
    os::unix::{
        fs::{DirBuilderExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, bail};
pub use nix::sys::signal::Signal;
use nix::{sys::statvfs::statvfs, unistd::Pid};
use parking_lot::Mutex;

use crate::wait::{PATIENCE, Pace, eventually};

/// A directory and a process group, and a reaper outside both that removes them when a pipe
/// closes. Destructors alone would miss statics, Ctrl-C and SIGKILL.
pub(crate) struct Enclosure {
    root: PathBuf,
    leader: Child,
    reaper: Child,
    names: AtomicU32,
}

impl Enclosure {
    pub fn new(on_disk: bool) -> Result<Self> {
        let parent = if !on_disk && memory_has_room() { "/dev/shm".into() } else { std::env::temp_dir() };
        let root = tempfile::Builder::new().prefix("headroom-sandbox-").tempdir_in(&parent);
        let root = root.with_context(|| format!("making a directory in {}", parent.display()))?.keep();
        let shell = |script: &str| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", script, "headroom-sandbox"]).process_group(0);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            shell
        };
        let leader = shell("read -r _").spawn()?;
        let reaper = shell(include_str!("reaper.sh")).arg(leader.id().to_string()).arg(&root).spawn()?;

        // Postgres may run as another user, who must get through to its directory but not to the keys.
        fs::set_permissions(&root, Permissions::from_mode(0o711))?;
        DirBuilder::new().mode(0o700).create(root.join("private"))?;
        Ok(Self { root, leader, reaper, names: AtomicU32::new(0) })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A name that this enclosure has not given out before.
    pub fn unique(&self, prefix: &str) -> String {
        format!("{prefix}-{}", self.names.fetch_add(1, Ordering::Relaxed))
    }

    /// A path that only this user can read.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("private").join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, contents).with_context(|| format!("writing {}", path.display()))?;
        Ok(path)
    }

    /// A command that sees none of the user's kubeconfig, AWS profile or proxy settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.path(""));
        command.stdin(Stdio::null()).process_group(self.leader.id() as i32);
        command
    }
}

impl Drop for Enclosure {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.reaper.wait();
        let _ = self.leader.wait();
    }
}

/// A directory from which any user can run programs. It is removed when dropped.
pub fn public_directory() -> tempfile::TempDir {
    let directory =
        tempfile::Builder::new().prefix("headroom-").permissions(Permissions::from_mode(0o755)).tempdir();
    directory.expect("making a directory")
}

/// Containers often have a /dev/shm of 64 MiB, which etcd alone would fill.
fn memory_has_room() -> bool {
    statvfs("/dev/shm").is_ok_and(|fs| fs.blocks_available() as u128 * fs.fragment_size() as u128 >= 3 << 30)
}

/// A server that can be killed, frozen and started again. Dropping it kills it.
pub struct Daemon {
    name: String,
    log: PathBuf,
    command: Mutex<Command>,
    child: Mutex<Child>,
}

impl Daemon {
    pub(crate) fn spawn(enclosure: &Enclosure, name: &str, mut command: Command) -> Result<Self> {
        let log = enclosure.path(&format!("{}.log", enclosure.unique(name)));
        let file = File::options().create(true).append(true).open(&log)?;
        command.stdout(file.try_clone()?).stderr(file);
        let child = command.spawn().with_context(|| format!("starting {:?}", command.get_program()))?;
        Ok(Self { name: name.into(), log, command: Mutex::new(command), child: Mutex::new(child) })
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Does nothing if the process has ended, since its id may be someone else's by now.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        if let Ok(None) = child.try_wait() {
            let _ = nix::sys::signal::kill(Pid::from_raw(child.id() as i32), signal);
        }
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        self.end_with(Signal::SIGKILL);
    }

    pub(crate) fn end_with(&self, signal: Signal) {
        self.signal(signal);
        let _ = self.child.lock().wait();
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.exited().await
    }

    pub fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Kills the process if it runs, and runs the same command again, without waiting for it.
    pub fn respawn(&self) {
        self.kill();
        let child = self.command.lock().spawn();
        *self.child.lock() = child.unwrap_or_else(|error| panic!("starting {}: {error}", self.name));
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    pub async fn exited(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), || async { self.exit_status() }).await
    }

    /// Everything that it has printed, across restarts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        format!("--- log of {} ---\n{}", self.name, lines[lines.len().saturating_sub(60)..].join("\n"))
    }

    /// Waits until `ready` holds, and fails at once, with the log, if the process ends first.
    pub async fn await_ready<F: Future<Output = bool>>(&self, mut ready: impl FnMut() -> F) -> Result<()> {
        let mut pace = Pace::new();
        while !tokio::time::timeout(PATIENCE / 4, ready()).await.unwrap_or(false) {
            if let Some(status) = self.exit_status() {
                bail!("{} ended at start with {status}\n{}", self.name, self.log_tail());
            }
            if !pace.again().await {
                bail!("{} did not become ready\n{}", self.name, self.log_tail());
            }
        }
        Ok(())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a program printed, and how it ended.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs a command to its end.
    pub async fn of(command: impl Into<tokio::process::Command>) -> Self {
        let mut command = command.into();
        let program = command.as_std().get_program().to_owned();
        let output = tokio::time::timeout(PATIENCE, command.kill_on_drop(true).output()).await;
        let output = output.unwrap_or_else(|_| panic!("{program:?} did not end"));
        let output = output.unwrap_or_else(|error| panic!("running {program:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts that it succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts that it failed, and returns its standard error.
    #[track_caller]
    pub fn failed(self) -> String {
        assert_ne!(self.code, Some(0), "it succeeded: {}{}", self.stdout, self.stderr);
        self.stderr
    }
}
