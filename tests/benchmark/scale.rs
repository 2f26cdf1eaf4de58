//! 10,000 clusters with 30,000 claims, PVs and pods: memory, waiting plans and an urgent one among them.
//!
//! The objects are written straight into the API server and no controller or driver runs, since
//! starting that many pods would take most of an hour.

use std::time::{Duration, Instant};

use sandbox::{Claim, Options, Scenario, StatefulSet, proto::ResizeVolumeRequest};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    HEADROOM, durable, for_each,
    meter::{Database, Metered},
    policies, reads,
    report::{Report, Samples, Target},
};

pub const CLUSTERS: usize = 10_000;
const NAMESPACES: usize = 100;
const URGENT: usize = 15;

fn place(index: usize) -> (String, String) {
    (format!("team-{:03}", index % NAMESPACES), format!("db{index:05}"))
}

/// A StatefulSet with its three claims, PVs and pods.
async fn seed(s: &Scenario, namespace: &str, name: &str, requested: &str, capacity: &str) {
    let s = s.in_namespace(namespace);
    let set = s.create(StatefulSet::new(name).replicas(3).volume("data", "10Gi")).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": set["metadata"]["uid"], "controller": true});
    for ordinal in 0..3 {
        let (claim_name, pod_name) = (format!("data-{name}-{ordinal}"), format!("{name}-{ordinal}"));
        let volume = format!("pvc-{:032x}", fastrand::u128(..));
        let claim = Claim::new(&claim_name, requested)
            .label("app", name)
            .with(json!({"spec": {"volumeName": volume}}));
        let mut pod = claim.pod(&pod_name);
        let labels = json!({"app": name, "statefulset.kubernetes.io/pod-name": pod_name, "apps.kubernetes.io/pod-index": ordinal.to_string(), "controller-revision-hash": format!("{name}-5d8f7c9b64")});
        pod["metadata"] = json!({"name": pod_name, "labels": labels, "ownerReferences": [owner]});
        s.create(pod).await;
        s.create(claim).await;
        let status = json!({"status": {"phase": "Bound", "capacity": {"storage": capacity}}});
        s.request("PATCH", &format!("{}/status", s.path("pvc", &claim_name).await), Some(&status))
            .await
            .unwrap();
        let spec: Value = json!({
            "capacity": {"storage": capacity}, "accessModes": ["ReadWriteOnce"], "storageClassName": "standard",
            "csi": {"driver": "disk.csi.example.com", "volumeHandle": volume}, "claimRef": {"namespace": namespace, "name": claim_name},
        });
        s.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec})).await;
    }
}

fn bare() -> Options {
    Options { controllers: vec!["namespace-controller"], stand_ins: false, ..Options::default() }
}

/// The part `policies` without the rest.
pub async fn policies_alone(report: &mut Report, runs: usize) {
    let s = Scenario::named(&durable(bare()).await, HEADROOM, "urgent").await;
    seed_fleet(&s, "10Gi").await;
    policies::run(report, &s, runs, &places()).await;
}

fn places() -> Vec<(String, String)> {
    (0..CLUSTERS).map(place).collect()
}

/// To the size that the plans are going to ask for.
async fn raise_requests(s: &Scenario) {
    for_each(places(), async |(namespace, name)| {
        for ordinal in 0..3 {
            let raise = json!({"spec": {"resources": {"requests": {"storage": "15Gi"}}}});
            s.in_namespace(&namespace).patch("pvc", &format!("data-{name}-{ordinal}"), raise).await;
        }
    })
    .await;
}

async fn seed_fleet(s: &Scenario, requested: &str) {
    eprintln!("seeding {CLUSTERS} clusters");
    for index in 0..NAMESPACES {
        s.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": place(index).0}}))
            .await;
    }
    for_each((0..CLUSTERS).map(place), async |(namespace, name)| {
        seed(s, &namespace, &name, requested, "10Gi").await
    })
    .await;
}

pub async fn run(report: &mut Report, runs: usize, with_policies: bool) {
    let s = Scenario::named(&durable(bare()).await, HEADROOM, "urgent").await;
    let empty = Metered::start(s.service()).await;
    empty.clusters().await;
    report.row(
        "Peak memory, no clusters",
        "",
        "",
        (empty.peak_memory().round(), " MiB"),
        Target::AtMost(28.0),
    );
    drop(empty);

    if with_policies {
        seed_fleet(&s, "10Gi").await;
        policies::run(report, &s, runs, &places()).await;
        raise_requests(&s).await;
    } else {
        seed_fleet(&s, "15Gi").await;
    }
    // These disks are large already, so that their plans wait for nothing but Headroom.
    for_each(0..2 * URGENT, async |index| seed(&s, "urgent", &format!("db{index}"), "10Gi", "20Gi").await)
        .await;

    let service = Metered::start(s.service()).await;
    reads::list_clusters(report, &s, &service, runs).await;

    eprintln!("starting {CLUSTERS} plans that will wait for a resizer");
    for_each((0..CLUSTERS).map(place), async |(namespace, name)| {
        service.accepted(ResizeVolumeRequest { namespace, ..service.request(&name, "15Gi") }).await;
    })
    .await;
    let mut database = Database::of(&s).await;
    let unsettled = "SELECT count(*) FROM plans WHERE finish_time IS NULL AND progress#>>'{waiting,reason}' IS DISTINCT FROM 'NO_RESIZER'";
    while database.count(unsettled).await > 0 {
        sleep(Duration::from_secs(2)).await;
    }
    add_history(&mut database).await;

    waiting(report, &service, &mut database).await;
    // In turns with a service on an empty database, so that the machine's moods meet both alike.
    let other = Metered::start(s.service().database_url(&s.sandbox.postgres.create_database().await)).await;
    let (mut loaded, mut idle) = (Samples::default(), Samples::default());
    for index in 0..URGENT {
        loaded.push(urgent(&service, index).await);
        idle.push(urgent(&other, URGENT + index).await);
    }
    drop(other);
    report.ratio(
        "Urgent resize while 10,000 plans wait and a million have ended",
        &loaded,
        ("idle", &idle),
        "ms",
        Target::AtMost(1.5),
    );
    relist(report, &s, &service).await;
}

async fn urgent(service: &Metered, index: usize) -> f64 {
    sleep(Duration::from_millis(200)).await;
    let request = ResizeVolumeRequest { claims_only: true, ..service.request(&format!("db{index}"), "20Gi") };
    1000.0 * service.time_one(request).await
}

/// A million ended plans, as small copies of a real one.
async fn add_history(database: &mut Database) {
    eprintln!("adding a million ended plans");
    let statements = "
        INSERT INTO plans (id, intent, namespace, cluster, kind, api_group, volume, mode, requested_by, reason, state, progress, watches, rank, create_time, finish_time)
        SELECT gen_random_uuid(), intent, 'team-' || lpad((n % 100)::text, 3, '0'), cluster, kind, api_group, volume, mode, requested_by, reason, state, '{}', watches, 0,
               now() - n * interval '1 second', now() - n * interval '1 second'
        FROM (SELECT * FROM plans WHERE state = 'succeeded' LIMIT 1) model, generate_series(1, 1000000) n";
    sqlx::raw_sql(statements).execute(&mut database.0).await.unwrap();
    database.settle().await;
}

async fn waiting(report: &mut Report, service: &Metered, database: &mut Database) {
    // As after a while: the slow polls are spread over their whole interval, so the window has its share.
    let spread = "UPDATE plans SET due_time = now() + random() * (due_time - update_time) WHERE finish_time IS NULL AND NOT leased";
    sqlx::raw_sql(spread).execute(&mut database.0).await.unwrap();
    sleep(Duration::from_secs(3)).await;
    let about_objects = async || service.requests("").await - service.requests("verb=\"discover\"").await;
    let before = (about_objects().await, service.cpu_seconds(), Instant::now());
    sleep(Duration::from_secs(30)).await;
    let share = 100.0 * (service.cpu_seconds() - before.1) / before.2.elapsed().as_secs_f64();
    report.row("10,000 waiting plans: share of a core over 30 s", "", "", (share, "%"), Target::AtMost(2.0));
    report.row(
        "the same: requests for objects",
        "",
        "",
        (about_objects().await - before.0, ""),
        Target::AtMost(0.0),
    );
}

/// A restarted API server has forgotten the watches' places, so each lists again.
async fn relist(report: &mut Report, s: &Scenario, service: &Metered) {
    let relists = || {
        let log = service.log();
        let again: Vec<_> = log.lines().filter(|line| line.contains("listed again")).collect();
        ["statefulsets", "persistentvolumeclaims", "persistentvolumes", "pods"]
            .map(|resource| again.iter().filter(|line| line.contains(&format!("\"{resource}\""))).count())
    };
    let before = relists();
    s.sandbox.control_plane.restart_api_server().await;
    sandbox::until("a relist", || async { relists().iter().zip(before).all(|(&now, before)| now > before) })
        .await;
    let peak = (service.peak_memory().round(), " MiB");
    report.row(
        "Peak memory with that fleet, through all of the above and a relist",
        "",
        "",
        peak,
        Target::AtMost(138.0),
    );
}
