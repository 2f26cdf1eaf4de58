//! How a sandbox gets its tools and how it ends. Each test runs a second copy of itself as the subject.

use std::{env, fs, path::Path, process::Stdio};

use sandbox::{Options, Output, Port, Sandbox, try_tool, until};
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

fn is_subject() -> bool {
    env::var_os("SANDBOX_SUBJECT").is_some()
}

fn subject() -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    let test = std::thread::current().name().unwrap().to_owned();
    command.args([&test, "--exact", "--nocapture"]).env("SANDBOX_SUBJECT", "1").kill_on_drop(true);
    command
}

/// A zombie does not count: in a container there may be nobody to collect it.
async fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().await.unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[tokio::test]
async fn sigkill_leaves_no_process_and_no_file_even_of_frozen_servers() {
    if is_subject() {
        let sandbox = Sandbox::start(Options::default()).await;
        let mut database =
            <sqlx::PgConnection as sqlx::Connection>::connect(&sandbox.postgres.url("postgres"))
                .await
                .unwrap();
        let mut pids: Vec<i32> =
            sqlx::query_scalar("SELECT pid FROM pg_stat_activity").fetch_all(&mut database).await.unwrap();
        let plane = &sandbox.control_plane;
        pids.extend(
            [&plane.etcd, &plane.api_server, &plane.controller_manager].map(|daemon| daemon.pid() as i32),
        );
        sandbox.postgres.freeze();
        plane.controller_manager.freeze();
        println!("\n{}", serde_json::json!([sandbox.directory("files"), pids]));
        return std::future::pending().await;
    }

    let mut owner = subject().stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines();
    let (files, pids): (String, Vec<i32>) = loop {
        if let Ok(report) =
            serde_json::from_str(&lines.next_line().await.unwrap().expect("the subject ended"))
        {
            break report;
        }
    };
    let root = Path::new(&files).ancestors().nth(2).unwrap();
    for pid in &pids {
        assert!(root.exists() && is_running(&pid.to_string()).await);
    }
    owner.kill().await.unwrap();
    until("the files to go", || async { !root.exists() }).await;
    for pid in pids.iter().map(i32::to_string) {
        until("every process to end", || async { !is_running(&pid).await }).await;
    }
}

/// Asks for grpcurl on a machine with no installer, whose PATH has only `directory`.
async fn ask_for_grpcurl(directory: &Path, release: &Port, trusted: Option<&str>) -> Output {
    let mut command = subject();
    command
        .env_clear()
        .env("SANDBOX_SUBJECT", "1")
        .env("PATH", directory)
        .env("SANDBOX_CACHE", directory.join("cache"));
    // The download's client wants roots even for plain HTTP, and finds them by these.
    command.envs(env::vars().filter(|(name, _)| name.starts_with("SSL_CERT_")));
    command.env("SANDBOX_MICROMAMBA_RELEASE", format!("http://{release}"));
    command.envs(trusted.map(|program| ("SANDBOX_MICROMAMBA_SHA256", sha256(program))));
    Output::of(command).await
}

fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn a_tool_comes_from_path_if_it_fits_and_else_through_a_fetched_micromamba() {
    if is_subject() {
        return println!(
            "found {}",
            try_tool("grpcurl").await.unwrap_or_else(|error| panic!("{error:#}")).display()
        );
    }
    let (directory, release) = (tempfile::tempdir().unwrap(), Port::reserve());
    let directory = directory.path();
    let put_on_path = |version: &str| {
        fs::write(directory.join("grpcurl"), format!("#!/bin/sh\necho grpcurl v{version}")).unwrap();
        fs::set_permissions(directory.join("grpcurl"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
    };

    put_on_path("1.9.1");
    let found = ask_for_grpcurl(directory, &release, None).await.ok();
    assert!(found.contains(&format!("found {}/grpcurl", directory.display())), "{found}");

    put_on_path("1.2.0");
    let advice = ask_for_grpcurl(directory, &release, None).await.failed();
    assert!(advice.contains("Install micromamba, mamba or conda, or put grpcurl on PATH"), "{advice}");

    let micromamba =
        "#!/bin/sh\nuntil [ \"$1\" = --prefix ]; do shift; done\n/bin/mkdir -p \"$2/bin\" && echo \"got $3\"";
    let releases = axum::Router::new().fallback(move || async move { micromamba });
    tokio::spawn(
        axum::serve(tokio::net::TcpListener::bind(release.address()).await.unwrap(), releases).into_future(),
    );
    // It is not the pinned release, so it is neither run nor kept.
    let refusal = ask_for_grpcurl(directory, &release, None).await.failed();
    assert!(refusal.contains("SHA-256") && !refusal.contains("got grpcurl="), "{refusal}");
    assert!(!directory.join("cache/micromamba").exists());

    let first = ask_for_grpcurl(directory, &release, Some(micromamba)).await;
    assert!(
        first.stderr.contains("installing grpcurl") && first.stderr.contains("got grpcurl="),
        "{first:?}"
    );
    assert!(first.ok().contains(&format!("found {}/cache/grpcurl-", directory.display())));
    let second = ask_for_grpcurl(directory, &release, None).await;
    assert_eq!((second.code, &*second.stderr), (Some(0), ""));
}
