//! Plans that 0.1.0 left unfinished are finished by this release.

use sandbox::{GI, Resizer, Scenario, operators::Operator, proto::Plan};
use serde_json::Value;

use crate::{db, first_release, killed_at, request, scenario};

/// Finishes the plan, with every pod and claim that there was.
async fn upgrade(s: &Scenario, plan: &Plan) {
    let kept = async || (s.uids("pod").await, s.uids("pvc").await);
    let before = kept().await;
    s.serve().await.succeeded(plan).await;
    assert_eq!(kept().await, before);
    for claim in s.list("pvc").await {
        assert_eq!(claim["metadata"]["deletionTimestamp"], Value::Null);
        assert_eq!(claim["status"]["capacity"]["storage"], "15Gi");
    }
}

#[tokio::test]
async fn a_plan_that_waits_reads_the_same_keeps_its_request_id_and_goes_on() {
    let s = scenario().await;
    s.statefulset(db()).await;
    s.resizer("*", Resizer::Held);
    let old = first_release(&s).start().await;
    let plan = old.accepted(request(&old, "db")).await;
    old.waiting(&plan, "DISK_RESIZING").await;
    assert!(old.terminate().await.success());
    let old = first_release(&s).args(&["--workers", "0"]).start().await;

    let new = s.service().args(&["--workers", "0"]).start().await;

    let without_the_next_attempt = |mut plan: Plan| {
        plan.waiting.iter_mut().for_each(|waiting| waiting.next_attempt_time = None);
        plan
    };
    assert_eq!(
        without_the_next_attempt(new.plan(&plan.id).await),
        without_the_next_attempt(old.plan(&plan.id).await)
    );
    assert_eq!(new.accepted(request(&new, "db")).await.id, plan.id);
    s.resizer("*", Resizer::Working);
    upgrade(&s, &plan).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}

#[tokio::test]
async fn a_statefulset_that_is_missing_comes_back() {
    let s = scenario().await;
    s.statefulset(db()).await;
    let plan = killed_at(&s, first_release(&s), "db", "create statefulsets/db").await;
    assert!(s.list("sts").await.is_empty());

    upgrade(&s, &plan).await;

    assert_eq!(s.declared("db", "data").await, 15 * GI);
}

#[tokio::test]
async fn a_retention_policy_that_was_switched_is_put_back() {
    let policy = |set: &Value| set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"].clone();
    let run = async |write: &str| {
        let s = scenario().await;
        s.statefulset(db().deleting_claims()).await;
        s.await_object("pvc", "data-db-0", |claim| claim["metadata"]["ownerReferences"][0].is_object()).await;
        let plan = killed_at(&s, first_release(&s), "db", write).await;
        assert!(s.list("sts").await.iter().all(|set| policy(set) == "Retain"));

        upgrade(&s, &plan).await;

        let set = s.get("sts", "db").await;
        assert_eq!((policy(&set), s.declared("db", "data").await), ("Delete".into(), 15 * GI));
        let is_owned =
            |claim: &Value| claim["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
        s.await_object("pvc", "data-db-0", is_owned).await;
    };
    tokio::join!(run("delete statefulsets/db"), run("create statefulsets/db"));
}

#[tokio::test]
async fn an_operator_that_was_paused_runs_again_and_agrees_with_its_shards() {
    let run = async |write: &str| {
        let s = scenario().await;
        let cluster = s.operated(Operator::Prometheus.cluster("main").replicas(1)).await;
        let plan = killed_at(&s, first_release(&s), "main", write).await;
        assert_eq!(cluster.resource().await["spec"]["paused"], true);

        upgrade(&s, &plan).await;

        cluster.assert_unharmed().await;
        assert_eq!(cluster.resource().await["spec"]["paused"], Value::Null);
        assert_eq!((cluster.declared().await, cluster.templates().await), (15 * GI, vec![15 * GI; 2]));
    };
    tokio::join!(
        run("delete statefulsets/prometheus-main"),
        run("create statefulsets/prometheus-main-shard-1")
    );
}
