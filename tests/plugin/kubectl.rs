//! Runs the plugin as a user does: through kubectl, in a pipe or on a terminal.

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Write},
    os::{fd::OwnedFd, unix::fs::symlink},
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    thread::JoinHandle,
};

use nix::{
    pty::{Winsize, openpty},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use parking_lot::Mutex;
use sandbox::{Output, PATIENCE, Scenario, Service, tool, until};
use serde_json::json;

#[derive(Clone)]
pub struct Kubectl<'a> {
    s: &'a Scenario,
    bin: PathBuf,
    env: Vec<(&'static str, std::ffi::OsString)>,
}

impl<'a> Kubectl<'a> {
    /// Looks for Headroom in the scenario's namespace, and port-forwards to it.
    pub fn forwarding(s: &'a Scenario) -> Self {
        let bin = s.sandbox.directory("bin");
        for name in ["kubectl-headroom", "kubectl_complete-headroom"] {
            symlink(env!("CARGO_BIN_EXE_kubectl-headroom"), bin.join(name)).unwrap();
        }
        Self { s, bin, env: Vec::new() }.env("HEADROOM_NAMESPACE", s.namespace())
    }

    pub fn direct(s: &'a Scenario, service: &Service) -> Self {
        Self::forwarding(s).env("HEADROOM_SERVER", service.port.to_string())
    }

    pub fn env(&self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut changed = self.clone();
        changed.env.push((name, value.as_ref().into()));
        changed
    }

    pub async fn command(&self, words: &[&str]) -> Command {
        let mut command = self.s.command("kubectl").await;
        command.env("PATH", format!("{}:/usr/bin:/bin", self.bin.display()));
        command.envs(self.env.iter().cloned()).args(words);
        command
    }

    /// As one of the sandbox's users, in a context whose namespace is `namespace`.
    pub fn signed_in(&self, user: &str, namespace: &str) -> Self {
        let plane = &self.s.sandbox.control_plane;
        self.env("KUBECONFIG", plane.kubeconfig(&plane.url(), json!({"token": plane.token(user)}), namespace))
    }

    async fn shell(&self, script: &str) -> Command {
        for name in ["kubectl", "grpcurl"] {
            // An earlier call may have made the link.
            symlink(tool(name).await, self.bin.join(name)).ok();
        }
        let mut shell = self.s.command("/bin/sh").await;
        shell.env("PATH", format!("{}:/usr/bin:/bin", self.bin.display()));
        shell.envs(self.env.iter().cloned()).args(["-ec", script]);
        shell
    }

    /// Runs a script as if it were pasted, up to the first command that fails.
    pub async fn sh(&self, script: &str) -> Output {
        Output::of(self.shell(script).await).await
    }

    /// Starts one command of the shell, with both outputs in one pipe.
    pub async fn sh_in_background(&self, line: &str) -> Running {
        Running::in_pipe(self.shell(&format!("exec {line}")).await)
    }

    async fn plugin(&self, line: &str) -> Command {
        self.command(&["headroom"].into_iter().chain(line.split(' ')).collect::<Vec<_>>()).await
    }

    /// Runs `kubectl headroom LINE` without a terminal. Words are split at spaces.
    pub async fn run(&self, line: &str) -> Output {
        Output::of(self.plugin(line).await).await
    }

    pub async fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{line} -o json")).await.ok()).unwrap()
    }

    /// The commands with their output and exit codes, less what differs from run to run.
    pub async fn transcript(&self, lines: &[&str]) -> String {
        let mut text = String::new();
        for line in lines {
            let Output { code, stdout, stderr } = self.run(line).await;
            let stderr: String = stderr.lines().map(|line| format!("2> {line}\n")).collect();
            text += &format!("$ kubectl headroom {line}\n{stdout}{stderr}[exit {}]\n\n", code.unwrap());
        }
        steady(&text.replace(self.s.namespace(), "shop"))
    }

    /// Starts it with both outputs in one pipe.
    pub async fn spawn(&self, line: &str) -> Running {
        Running::in_pipe(self.plugin(line).await)
    }

    /// Starts it on a terminal of 80 columns.
    pub async fn on_terminal(&self, line: &str) -> Running {
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        // Unlike the originals, copies are closed on exec, so no other test's child keeps them open.
        let (master, slave) = (pty.master.try_clone().unwrap(), pty.slave.try_clone().unwrap());
        drop(pty);
        let mut command = self.env("TERM", "xterm").env("LANG", "C.UTF-8").plugin(line).await;
        let end = || Stdio::from(slave.try_clone().unwrap());
        command.stdin(end()).stdout(end()).stderr(end());
        Running::start(command, master.into())
    }
}

/// The commands that the plugin suggested.
pub fn suggestions(output: &Output) -> Vec<String> {
    let lines = output.stderr.lines().chain(output.stdout.lines());
    lines.filter(|line| line.starts_with("  kubectl ")).map(|line| line.trim().to_owned()).collect()
}

/// Replaces ids, times and ages.
fn steady(text: &str) -> String {
    let is_hex = |word: &str| word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let mut steadied = String::new();
    let mut after_age = false;
    for piece in text.split_inclusive([' ', '\n']) {
        let word = piece.trim_end_matches([' ', '\n', '.', ':', ',', ';']);
        let is_age = word.strip_suffix(['s', 'm']).is_some_and(|number| number.parse::<u16>().is_ok());
        let stand_in = match word {
            // An age's padding depends on its digits.
            "" if after_age && piece == " " => continue,
            _ if is_age => {
                steadied.truncate(steadied.trim_end_matches(' ').len());
                " AGE"
            }
            _ if word.len() == 8 && is_hex(word) => "ID______",
            _ if word.len() == 36 && is_hex(word) => "ID__________________________________",
            _ if word.parse::<jiff::Timestamp>().is_ok() => "TIME",
            _ => word,
        };
        after_age = is_age;
        steadied.extend([stand_in, &piece[word.len()..]]);
    }
    steadied
}

pub struct Running {
    child: tokio::process::Child,
    keyboard: File,
    printed: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Running {
    fn in_pipe(mut command: Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        Self::start(command, OwnedFd::from(reader).into())
    }

    fn start(command: Command, mut screen: File) -> Self {
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
        let (keyboard, printed) = (screen.try_clone().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let sink = printed.clone();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                sink.lock().extend(&buffer[..length]);
            }
        });
        Self { child, keyboard, printed, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.printed.lock()).replace("\r\n", "\n")
    }

    pub async fn shows(&self, expected: &str) {
        until(expected, || async { self.reader.is_finished() || self.text().contains(expected) }).await;
        assert!(self.text().contains(expected), "it ended without {expected:?}:\n{}", self.text());
    }

    pub fn types(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn interrupt(&self) {
        kill(Pid::from_raw(self.child.id().unwrap() as i32), Signal::SIGINT).unwrap();
    }

    /// Asserts the exit code, and returns all that it printed.
    pub async fn exits(mut self, code: i32) -> String {
        let status = tokio::time::timeout(PATIENCE, self.child.wait()).await;
        let status = status.unwrap_or_else(|_| panic!("it did not end:\n{}", self.text())).unwrap();
        until("the end of the output", || async { self.reader.is_finished() }).await;
        assert_eq!(status.code(), Some(code), "{}", self.text());
        self.text()
    }
}
