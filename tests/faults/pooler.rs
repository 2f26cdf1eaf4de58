//! Through PgBouncer in transaction mode.

use std::os::unix::fs::MetadataExt;

use futures::future::join_all;
use sandbox::{GI, Port, Scenario, StatefulSet, proto::WatchPlanRequest, public_directory};

use crate::headroom;

#[tokio::test]
#[ignore = "needs PGBOUNCER, the path of PgBouncer 1.21 or later, which conda-forge does not have"]
async fn three_replicas_migrate_and_resize_through_two_pooled_connections() {
    let program = std::env::var_os("PGBOUNCER").expect("PGBOUNCER is the path of PgBouncer 1.21 or later");
    let s = Scenario::new(headroom()).await;
    let (postgres, port, home) = (&s.sandbox.postgres, Port::reserve(), public_directory());
    let (users, settings) = (home.path().join("users"), home.path().join("pgbouncer.ini"));
    let lines = [
        "[databases]".into(),
        format!("* = host=127.0.0.1 port={}", postgres.port().number()),
        "[pgbouncer]\nlisten_addr = 127.0.0.1\nunix_socket_dir =\nauth_type = plain".into(),
        format!("listen_port = {}\nauth_file = {}", port.number(), users.display()),
        "pool_mode = transaction\ndefault_pool_size = 2\nmax_prepared_statements = 200".into(),
    ];
    std::fs::write(&users, format!("\"headroom\" \"{}\"", postgres.password())).unwrap();
    std::fs::write(&settings, lines.join("\n")).unwrap();
    let mut command = s.sandbox.command(program);
    // It refuses to run as root.
    command.args((users.metadata().unwrap().uid() == 0).then_some("--user=nobody")).arg(&settings);
    let pooler = s.sandbox.spawn("pgbouncer", command);
    pooler
        .await_ready(|| async { tokio::net::TcpStream::connect(port.address()).await.is_ok() })
        .await
        .unwrap();

    let names = ["a", "b", "c", "d", "e", "f"];
    join_all(names.map(|name| s.statefulset(StatefulSet::new(name).volume("data", "10Gi")))).await;
    let url = s.database_url.replace(&postgres.port().to_string(), &port.to_string());
    let start = |workers| s.service().database_url(&url).args(&["--workers", workers]).start();
    let replicas = join_all(["0", "4", "4"].map(start)).await;
    let (s, api) = (&s, &replicas[0]);

    // The replica that is asked does no work, and no notification tells it what the others did.
    join_all(names.map(|name| async move {
        let request = WatchPlanRequest { id: api.resize(name, "15Gi").await.id };
        let mut updates = api.client().watch_plan(request).await.unwrap().into_inner();
        while updates.message().await.unwrap().is_some() {}
        assert_eq!(s.declared(name, "data").await, 15 * GI);
    }))
    .await;
    for log in replicas.iter().map(|replica| replica.log()) {
        assert!(!log.contains("Postgres failed"), "{log}\n{}", pooler.log());
    }
}
