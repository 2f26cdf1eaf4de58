//! A real Postgres server.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Result, ensure};
use nix::{
    sys::signal::kill,
    unistd::{Pid, User, geteuid},
};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{Daemon, Output, Port, Signal, process::Enclosure, try_tool};

pub struct Postgres {
    daemon: Daemon,
    port: Port,
    password: String,
    enclosure: Arc<Enclosure>,
}

impl Postgres {
    pub(crate) async fn launch(enclosure: Arc<Enclosure>, durable: bool) -> Result<Self> {
        let password = uuid::Uuid::new_v4().simple().to_string();
        let home = home(&enclosure)?;
        fs::write(home.join("password"), &password)?;
        if let Some(user) = unprivileged_user() {
            chown(home.join("password"), Some(user.uid.as_raw()), None)?;
        }
        let mut initdb = command(&enclosure, &home, "initdb").await?;
        // Not SCRAM: an unoptimised client spends longer on it than on most tests.
        initdb.args([
            "--username=headroom",
            "--auth=password",
            "--pwfile=password",
            "--encoding=UTF8",
            "--no-sync",
        ]);
        let output = Output::of(initdb).await;
        ensure!(output.code == Some(0), "initdb failed: {}", output.stderr);
        fs::remove_file(home.join("password"))?;
        Self::serve(enclosure, &home, password, durable).await
    }

    /// A hot standby that follows this server.
    pub async fn standby(&self) -> Self {
        let start = async {
            let home = home(&self.enclosure)?;
            let mut backup = command(&self.enclosure, &home, "pg_basebackup").await?;
            backup.args([
                "--write-recovery-conf",
                "--checkpoint=fast",
                "--no-sync",
                "-d",
                &self.url("postgres"),
            ]);
            let output = Output::of(backup).await;
            ensure!(output.code == Some(0), "pg_basebackup failed: {}", output.stderr);
            Self::serve(self.enclosure.clone(), &home, self.password.clone(), false).await
        };
        start.await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    async fn serve(enclosure: Arc<Enclosure>, home: &Path, password: String, durable: bool) -> Result<Self> {
        let port = Port::reserve();
        let mut server = command(&enclosure, home, "postgres").await?;
        server.args(["-h", "127.0.0.1", "-p", &port.number().to_string(), "--unix_socket_directories="]);
        server.args(["--max_connections=300", "--dynamic_shared_memory_type=mmap"]);
        if !durable {
            server.args(["--fsync=off", "--full_page_writes=off", "--max_wal_size=128MB"]);
        }
        let daemon = Daemon::spawn(&enclosure, "postgres", server)?;
        let postgres = Self { daemon, port, password, enclosure };
        postgres.await_ready().await?;
        Ok(postgres)
    }

    async fn await_ready(&self) -> Result<()> {
        let url = self.url("postgres");
        self.daemon.await_ready(|| async { PgConnection::connect(&url).await.is_ok() }).await
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    pub fn pid(&self) -> u32 {
        self.daemon.pid()
    }

    pub fn password(&self) -> &str {
        &self.password
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://headroom:{}@{}/{database}?sslmode=disable", self.password, self.port)
    }

    /// Creates an empty database and returns its URL.
    pub async fn create_database(&self) -> String {
        let name = self.enclosure.unique("headroom").replace('-', "_");
        let mut connection =
            PgConnection::connect(&self.url("postgres")).await.expect("connecting to Postgres");
        let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
        create.execute(&mut connection).await.expect("creating a database");
        self.url(&name)
    }

    /// Stops at once, as in a crash. What was committed is there after [`Self::restart`].
    pub fn stop(&self) {
        self.thaw();
        self.daemon.end_with(Signal::SIGQUIT);
    }

    /// Stops the server if it runs, starts it on the same port, and waits for it.
    pub async fn restart(&self) {
        self.stop();
        self.daemon.respawn();
        self.await_ready().await.unwrap_or_else(|error| panic!("{error:#}"));
    }

    /// Leaves every connection open and unanswered.
    pub fn freeze(&self) {
        self.daemon.freeze();
        self.signal_backends(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal_backends(Signal::SIGCONT);
        self.daemon.thaw();
    }

    /// Each backend is a process group of its own, so they have to be found by their parent.
    fn signal_backends(&self, signal: Signal) {
        if self.daemon.exit_status().is_some() {
            return;
        }
        let Ok(children) = Command::new("pgrep").args(["-P", &self.daemon.pid().to_string()]).output() else {
            return assert_ne!(signal, Signal::SIGSTOP, "freezing Postgres needs pgrep");
        };
        for pid in String::from_utf8_lossy(&children.stdout).lines().filter_map(|line| line.parse().ok()) {
            let _ = kill(Pid::from_raw(pid), signal);
        }
    }

    pub fn log(&self) -> String {
        self.daemon.log()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn home(enclosure: &Enclosure) -> Result<PathBuf> {
    // The reaper looks for servers under this name.
    let home = enclosure.root().join(enclosure.unique("postgres"));
    fs::create_dir(&home)?;
    if let Some(user) = unprivileged_user() {
        chown(&home, Some(user.uid.as_raw()), None)?;
    }
    Ok(home)
}

/// One of Postgres's programs, on the data directory in `home`.
async fn command(enclosure: &Enclosure, home: &Path, program: &str) -> Result<Command> {
    let mut command = enclosure.command(try_tool(program).await?);
    drop_root(command.current_dir(home).env("LC_ALL", "C").args(["-D", "data"]));
    Ok(command)
}

/// Postgres refuses to run as root.
pub(crate) fn drop_root(command: &mut Command) {
    if let Some(user) = unprivileged_user() {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
}

fn unprivileged_user() -> Option<User> {
    let nobody =
        || User::from_name("nobody").ok().flatten().expect("as root, Postgres needs the user nobody");
    geteuid().is_root().then(nobody)
}
