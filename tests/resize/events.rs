//! Kubernetes Events on the owner.

use sandbox::{Claim, Resizer, eventually};

use crate::*;

async fn await_event(s: &Scenario, reason: &str) -> Value {
    let find = || async { s.list("events").await.into_iter().find(|event| event["reason"] == reason) };
    eventually(reason, find).await
}

#[tokio::test]
async fn the_start_and_the_success_of_a_plan_show_on_its_statefulset() {
    let s = with_db(1).await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    for reason in ["ResizeStarted", "ResizeSucceeded"] {
        let event = await_event(&s, reason).await;
        let object = &event["involvedObject"];
        assert_eq!(
            json!([event["type"], object["kind"], object["name"]]),
            json!(["Normal", "StatefulSet", "db"])
        );
        assert_mentions(event["message"].as_str().unwrap(), &["15Gi", &plan.id]);
    }
    // kubectl picks events by UID, and the set has a new one.
    assert_mentions(&s.run("kubectl", &["describe", "sts", "db"]).await.ok(), &["ResizeSucceeded"]);
    assert_eq!(s.writes().await.iter().filter(|call| call.resource == "events").count(), 2);
}

#[tokio::test]
async fn a_failure_is_a_warning_with_its_cause() {
    let s = scenario().await;
    let claim = s.claim(Claim::new("files", "10Gi")).await;
    s.resizer("*", Resizer::Infeasible("no such size"));
    let service = s.serve().await;
    service.resize("files", "15Gi").await;
    let event = await_event(&s, "ResizeFailed").await;
    assert_eq!(
        (&event["type"], &event["involvedObject"]["uid"]),
        (&json!("Warning"), &claim["metadata"]["uid"])
    );
    assert_mentions(event["message"].as_str().unwrap(), &["no such size"]);
}

#[tokio::test]
async fn an_event_that_cannot_be_written_does_not_affect_the_plan() {
    let s = scenario().await;
    s.claim(Claim::new("files", "10Gi")).await;
    s.refuse("events", "true", "no events").await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("files", "15Gi").await).await;
    assert!(plan.history.iter().all(|entry| !entry.message.contains("no events")), "{:#?}", plan.history);
    let refused =
        || async { s.writes().await.iter().any(|call| call.resource == "events" && call.code == 403) };
    sandbox::until("an event to be refused", refused).await;
}
