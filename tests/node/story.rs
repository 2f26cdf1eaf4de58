//! What happens to two databases, from Headroom's install to its uninstall.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use sandbox::{GI, MI, Resizer, Scenario, until};
use serde_json::{Value, json};

use crate::database::{self, Database, ROW_BYTES, Rows};
use crate::release::{NAMESPACE, Release};

/// In percent. It leaves room for two more of Postgres's log files.
const NEARLY_FULL: i64 = 80;

fn succeeded(plan: &Value) -> bool {
    plan["state"] == "PLAN_STATE_SUCCEEDED"
}

fn waits_for_its_disk(plan: &Value) -> bool {
    plan["waiting"]["reason"] == "DISK_RESIZING"
}

/// Rows are written until they would not have fitted on the first disk.
pub async fn a_policy_grows_a_busy_database(
    s: &Scenario,
    headroom: &Release<'_>,
    orders: &Database<'_>,
) -> Result<()> {
    let (life, (first_size, _)) = (orders.life().await, orders.df().await?);
    s.resizer(&orders.claim, Resizer::Held);
    s.policy("orders", json!({"clusters": [orders.name], "maxSize": "3Gi", "thresholdPercent": 20, "minStep": "1Gi", "maxStep": "1Gi"}))
        .await;
    let rows = Rows::write(orders.connect().await);

    headroom.await_plan(orders.name, 1, waits_for_its_disk).await;
    headroom.kill(&headroom.servers().await[0]).await?;
    s.resizer(&orders.claim, Resizer::Working);
    for number in [1, 2] {
        let plan = headroom.await_plan(orders.name, number, succeeded).await;
        ensure!(plan["requestedBy"].to_string().contains("orders"), "no policy made {plan:#}");
        println!("{}", plan["reason"].as_str().unwrap_or_default());
    }
    while !rows.have_failed() && orders.df().await?.1 <= first_size {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }

    let acknowledged = rows.stop().await?;
    orders.holds(acknowledged).await?;
    let (size, used) = orders.df().await?;
    assert_eq!((size - first_size, s.declared(orders.name, "data").await), (2 * GI, 3 * GI));
    assert_eq!((headroom.plans(orders.name).await.len(), orders.life().await), (2, life));
    let written = acknowledged as i64 * ROW_BYTES as i64;
    let [first_size, size, used, written] = [first_size, size, used, written].map(|bytes| bytes / MI);
    println!(
        "df went from {first_size} to {size} MiB, of which {used} are used; {acknowledged} rows hold {written}"
    );
    Ok(())
}

/// A replication slot that nobody reads keeps the write-ahead log, until Postgres cannot even recover.
pub async fn the_plugin_rescues_a_full_database(s: &Scenario, headroom: &Release<'_>) -> Result<()> {
    let ledger = Database::install(s, "ledger", "400Mi").await?;
    let (mut connection, mut acknowledged) = (ledger.connect().await, 0);
    sqlx::raw_sql("SELECT pg_create_physical_replication_slot('forgotten', true)")
        .execute(&mut connection)
        .await?;
    while acknowledged < 200 {
        database::insert(&mut connection, acknowledged).await?;
        acknowledged += 1;
    }
    let log_only = "SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1 << 20))";
    // The kubelet reports nothing of a pod without a running container, so the listing is read before the crash.
    while ledger.df().await.map(|(size, used)| 100 * used / size)? <= NEARLY_FULL {
        for _ in 0..4 {
            sqlx::raw_sql(log_only).execute(&mut connection).await?;
        }
    }
    until("the listing to show the fullest disk first", || async {
        let listing = headroom.as_resizer(&["list", "--sort-by", "fullest", "--no-headers"]).await.ok();
        let percent = listing.split_whitespace().find_map(|word| word.strip_suffix('%')?.parse().ok());
        listing.starts_with(ledger.name) && percent >= Some(NEARLY_FULL)
    })
    .await;
    assert!(kubelet_reports(s, &ledger).await);

    while sqlx::raw_sql(log_only).execute(&mut connection).await.is_ok() {}
    let crash_loops = |pod: &Value| {
        pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
    };
    let pod = s.await_object("Pod", &ledger.pod, crash_loops).await;
    let log = async || s.run("kubectl", &["logs", &ledger.pod]).await.stdout;
    until("Postgres to name the full disk", || async { log().await.contains("No space left on device") })
        .await;
    until("the kubelet to leave the pod out", || async { !kubelet_reports(s, &ledger).await }).await;

    let refusal =
        headroom.as_resizer(&["resize", "headroom-postgres", "2Gi", "--yes", "-n", NAMESPACE]).await;
    assert_eq!(refusal.code, Some(8), "the role must not reach another namespace: {refusal:?}");
    let claim = format!("pvc/{}", ledger.claim);
    println!(
        "{}",
        headroom.as_resizer(&["resize", &claim, "1Gi", "--yes", "--reason", "disk alert"]).await.ok()
    );

    s.await_ready(ledger.name).await;
    ledger.holds(acknowledged).await?;
    database::insert(&mut ledger.connect().await, acknowledged).await?;
    ensure!(ledger.df().await?.0 > 900 * MI, "the filesystem has not grown");
    assert_eq!(ledger.life().await[0], pod["metadata"]["uid"]);
    let declared = || async { s.declared(ledger.name, "data").await == GI };
    until("the claim template to have the new size", declared).await;
    Ok(())
}

async fn kubelet_reports(s: &Scenario, database: &Database<'_>) -> bool {
    let pod = s.get("Pod", &database.pod).await;
    let path = format!("/api/v1/nodes/{}/proxy/stats/summary", pod["spec"]["nodeName"].as_str().unwrap());
    s.run("kubectl", &["get", "--raw", &path]).await.ok().contains(&database.claim)
}

pub async fn upgrades_do_no_harm(s: &Scenario, headroom: &Release<'_>, orders: &Database<'_>) -> Result<()> {
    let (life, (before, _)) = (orders.life().await, orders.df().await?);
    let upgrade = orders.deploy("1Gi").await;
    ensure!(upgrade.stderr.contains("Headroom keeps"), "no warning in {upgrade:?}");
    upgrade.ok();
    assert_eq!(s.get("StatefulSet", orders.name).await["metadata"]["annotations"]["revision"], "2");
    assert_eq!(s.declared(orders.name, "data").await, 3 * GI);
    assert_eq!(headroom.as_resizer(&["drift"]).await.code, Some(10));

    s.resizer(&orders.claim, Resizer::Held);
    orders.deploy("4Gi").await.ok();
    headroom.await_plan(orders.name, 3, waits_for_its_disk).await;
    tokio::select! {
        upgraded = headroom.upgrade() => upgraded?,
        failure = apply_an_old_size_until_it_fails(s, orders) => bail!("during the upgrade: {failure}"),
    }
    s.resizer(&orders.claim, Resizer::Working);
    headroom.await_plan(orders.name, 3, succeeded).await;
    assert_eq!((orders.df().await?.0 - before, s.declared(orders.name, "data").await), (GI, 4 * GI));
    assert_eq!((headroom.plans(orders.name).await.len(), orders.life().await), (3, life));
    Ok(())
}

/// As dry runs. Kubernetes refuses each of them unless the webhook answers.
async fn apply_an_old_size_until_it_fails(s: &Scenario, orders: &Database<'_>) -> kube::Error {
    let path = s.path("PersistentVolumeClaim", &orders.claim).await + "?dryRun=All";
    let old = json!({"spec": {"resources": {"requests": {"storage": "1Gi"}}}});
    loop {
        match s.request("PATCH", &path, Some(&old)).await {
            Ok(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            Err(failure) => return failure,
        }
    }
}

pub async fn headroom_grows_its_own_database(s: &Scenario, headroom: &Release<'_>) -> Result<()> {
    let size = async || {
        anyhow::Ok(database::df(s, NAMESPACE, "headroom-postgres-0", "/var/lib/postgresql/data").await?.0)
    };
    let container = async || {
        headroom.own.get("Pod", "headroom-postgres-0").await["status"]["containerStatuses"][0]["containerID"]
            .take()
    };
    let before = (size().await?, container().await);
    headroom.as_administrator(&["resize", "headroom-postgres", "2Gi", "-n", NAMESPACE, "--yes"]).await.ok();
    assert_eq!((size().await? - GI, container().await), before);
    println!("{}", headroom.as_administrator(&["doctor"]).await.ok());
    Ok(())
}

/// What could stand in someone's way, or give someone a right.
pub async fn rules_and_roles(s: &Scenario) -> String {
    let kinds = "mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,\
                 clusterroles,clusterrolebindings,roles,rolebindings";
    s.run("kubectl", &["get", kinds, "--all-namespaces", "-o", "name"]).await.ok()
}

/// `before` are the [`rules_and_roles`] from before the install.
pub async fn an_uninstall_blocks_nobody(s: &Scenario, orders: &Database<'_>, before: &str) -> Result<()> {
    let life = orders.life().await;
    s.run("helm", &["uninstall", "headroom", "-n", NAMESPACE, "--wait"]).await.ok();
    assert_eq!(rules_and_roles(s).await, before);

    orders.deploy("4Gi").await.ok();
    assert_eq!(orders.life().await, life);
    for namespace in [NAMESPACE, s.namespace()] {
        s.delete("Namespace", namespace).await;
    }
    for namespace in [NAMESPACE, s.namespace()] {
        s.await_gone("Namespace", namespace).await;
    }
    Ok(())
}
