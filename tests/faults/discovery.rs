//! An API server that is starting leaves groups out of discovery, and answers 404 for their kinds.

use sandbox::{
    GI, Resizer, Scenario, StatefulSet,
    operators::{Operator, definition},
    proto::PlanState,
    proxy::Proxy,
    until,
};
use serde_json::{Value, json};

use crate::{Replica, headroom};

fn without_groups(request: &str) -> Option<(u16, Value)> {
    (request == "GET /apis").then(|| (200, json!({"kind": "APIGroupList", "groups": []})))
}

#[tokio::test]
async fn a_plan_that_paused_an_operator_waits_for_a_group_that_discovery_leaves_out() {
    let s = Scenario::new(headroom()).await;
    let cluster = s.operated(Operator::Prometheus.cluster("main").replicas(1)).await;
    let service = Replica::start(&s).await;
    let trap = service.proxy.hold("patch prometheuses/main");
    let plan = service.resize("main", "15Gi").await;
    let paused = trap.caught().await.deliver().await;
    assert_eq!(cluster.resource().await["spec"]["paused"], true);

    service.proxy.answer_in_place(|request| {
        let unserved =
            request.contains(" /apis/monitoring.coreos.com/").then(|| (404, json!("page not found")));
        without_groups(request).or(unserved)
    });
    // The next process has never known the kind.
    service.kill();
    paused.lose();
    service.restart().await;
    let waiting = service.waiting(&plan, "KUBERNETES_UNAVAILABLE").await;
    assert!(waiting.message.contains("prometheuses.monitoring.coreos.com exists"), "{}", waiting.message);

    service.proxy.answer_in_place(|_| None);
    service.succeeded(&plan).await;
    assert_eq!(cluster.resource().await["spec"]["paused"], Value::Null);
    cluster.assert_unharmed().await;
}

#[tokio::test]
async fn a_kind_that_still_answers_is_kept_although_discovery_leaves_it_out() {
    let s = Scenario::new(headroom()).await;
    let cluster = s.operated(Operator::Zalando.cluster("db").replicas(1)).await;
    s.resizer("*", Resizer::Absent);
    let service = Replica::start(&s).await;
    let plan = service.resize("db", "15Gi").await;

    service.proxy.answer_in_place(without_groups);
    // Looking for a name that does not exist runs discovery.
    service.refused(service.request("absent", "15Gi"), tonic::Code::NotFound, "CLUSTER_NOT_FOUND").await;
    s.resizer("*", Resizer::Working);

    service.succeeded(&plan).await;
    assert_eq!(cluster.declared().await, 15 * GI);
}

#[tokio::test]
async fn a_plan_ends_when_the_definition_of_its_resource_is_deleted() {
    let s = Scenario::new(headroom()).await;
    let owners = json!({"owners": [{
        "group": "gone.example.com", "kind": "Cache", "procedure": "claims-then-resource",
        "labels": {"gone.example.com/cache": "{name}"},
        "volumes": [{"name": "data", "size": ["spec.size"], "claims": "data-{name}-{number}"}],
    }]});
    let rule = json!({"apiGroups": ["gone.example.com"], "resources": ["caches"], "verbs": ["get", "list", "watch", "patch"]});
    s.define(definition("gone.example.com", "v1", "Cache", "caches")).await;
    // Another kind of the same group stays.
    s.define(definition("gone.example.com", "v1", "Backup", "backups")).await;
    s.create(json!({"apiVersion": "gone.example.com/v1", "kind": "Cache", "metadata": {"name": "db"}, "spec": {"size": "10Gi"}})).await;
    s.statefulset(StatefulSet::new("db").volume("data", "10Gi").label("gone.example.com/cache", "db")).await;
    s.resizer("*", Resizer::Absent);
    let service = s.service().args(&["--owners", &s.file("owners.yaml", owners.to_string())]);
    let service =
        Replica::spawn(Proxy::start(&s), service.chart_value("rbac", json!({"extraRules": [rule]})));
    service.await_serving().await;
    let plan = service.resize("db", "15Gi").await;
    assert_eq!(plan.kind, "Cache");
    until("the request to be raised", || async { s.requested("data-db-0").await == 15 * GI }).await;

    service.kill();
    s.delete("crd", "caches.gone.example.com").await;
    s.await_gone("crd", "caches.gone.example.com").await;
    service.restart().await;
    let ended = service.await_state(&plan, PlanState::Failed).await;
    assert_eq!(ended.error.unwrap().reason, "CLUSTER_DELETED");
}
