//! Through PgBouncer.

use std::{os::unix::fs::MetadataExt, process::Command};

use futures::future::join_all;
use sandbox::{
    DebianProgram, GI, Port, Scenario, StatefulSet,
    proto::{ResizeVolumeRequest, WatchPlanRequest},
    public_directory,
};

use crate::headroom;

const TWO_SHARED_CONNECTIONS: &str = "pool_mode = transaction\ndefault_pool_size = 2";

async fn debians(s: &Scenario) -> Command {
    let pgbouncer = DebianProgram::find("pgbouncer", &["pgbouncer"]).await;
    let mut command = s.sandbox.command(pgbouncer.path);
    command.env("LD_LIBRARY_PATH", pgbouncer.libraries);
    command
}

#[tokio::test]
async fn in_session_mode() {
    let s = Scenario::new(headroom()).await;
    let settings = "pool_mode = session\ndefault_pool_size = 60";
    three_replicas_migrate_and_resize(&s, debians(&s).await, settings, "").await;
}

#[tokio::test]
async fn in_transaction_mode_without_prepared_statements() {
    let s = Scenario::new(headroom()).await;
    let parameters = "&statement-cache-capacity=0";
    three_replicas_migrate_and_resize(&s, debians(&s).await, TWO_SHARED_CONNECTIONS, parameters).await;
}

#[tokio::test]
#[ignore = "needs PGBOUNCER, the path of PgBouncer 1.21 or later; Debian 12 has 1.18"]
async fn in_transaction_mode_with_prepared_statements() {
    let program = std::env::var_os("PGBOUNCER").expect("PGBOUNCER is the path of PgBouncer 1.21 or later");
    let s = Scenario::new(headroom()).await;
    let settings = format!("{TWO_SHARED_CONNECTIONS}\nmax_prepared_statements = 200");
    three_replicas_migrate_and_resize(&s, s.sandbox.command(program), &settings, "").await;
}

async fn three_replicas_migrate_and_resize(s: &Scenario, mut command: Command, mode: &str, parameters: &str) {
    let (postgres, port, home) = (&s.sandbox.postgres, Port::reserve(), public_directory());
    let (users, settings) = (home.path().join("users"), home.path().join("pgbouncer.ini"));
    let lines = [
        "[databases]".into(),
        format!("* = host=127.0.0.1 port={}", postgres.port().number()),
        "[pgbouncer]\nlisten_addr = 127.0.0.1\nunix_socket_dir =\nauth_type = plain".into(),
        format!("listen_port = {}\nauth_file = {}", port.number(), users.display()),
        mode.into(),
    ];
    std::fs::write(&users, format!("\"headroom\" \"{}\"", postgres.password())).unwrap();
    std::fs::write(&settings, lines.join("\n")).unwrap();
    // It refuses to run as root.
    command.args((users.metadata().unwrap().uid() == 0).then_some("--user=nobody")).arg(&settings);
    let pooler = s.sandbox.spawn("pgbouncer", command);
    pooler
        .await_ready(|| async { tokio::net::TcpStream::connect(port.address()).await.is_ok() })
        .await
        .unwrap();

    let names = ["a", "b", "c", "d", "e", "f"];
    join_all(names.map(|name| s.statefulset(StatefulSet::new(name).volume("data", "10Gi")))).await;
    let url = s.database_url.replace(&postgres.port().to_string(), &port.to_string()) + parameters;
    let start = |workers| s.service().database_url(&url).args(&["--workers", workers]).start();
    let replicas = join_all(["0", "4", "4"].map(start)).await;
    let api = &replicas[0];

    // The replica that is asked does no work. In transaction mode no notification reaches it either.
    join_all(names.map(|name| async move {
        let resize = ResizeVolumeRequest { request_id: name.into(), ..api.request(name, "15Gi") };
        let request = WatchPlanRequest { id: api.accepted(resize).await.id };
        let mut updates = api.client().watch_plan(request).await.unwrap().into_inner();
        while updates.message().await.unwrap().is_some() {}
        assert_eq!(s.declared(name, "data").await, 15 * GI);
    }))
    .await;
    for log in replicas.iter().map(|replica| replica.log()) {
        assert!(!log.contains("Postgres failed"), "{log}\n{}", pooler.log());
    }
}
