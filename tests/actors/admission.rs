//! Admission rules that arrive after the last dry run.

use crate::*;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// The delete lands after the service has died, so the next worker asks admission afresh.
async fn resume_in_the_gap(stage: &Stage, delete: Moment) {
    stage.service.kill();
    assert!(delete.go_on().await);
    stage.service.restart().await;
}

async fn assert_recovers_once_lifted(stage: &Stage, plan: &Plan, rule: &str) {
    let Stage { s, service, .. } = stage;
    assert_eq!((s.find("sts", "db").await, &s.uids("pod").await), (None, &stage.pods));
    s.lift(rule).await;
    service.succeeded(plan).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    stage.assert_same_pods().await;
}

#[tokio::test]
async fn a_create_that_starts_being_refused_is_a_wait_that_names_the_rule_and_the_way_out() {
    let stage = Stage::new(db(1)).await;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    let rule = stage.s.refuse("statefulsets", "request.operation == 'CREATE'", "change freeze").await;
    assert!(delete.go_on().await);

    let message = stage.service.waiting(&plan, "CREATE_REFUSED").await.message;
    assert_mentions(&message, "change freeze");
    assert_mentions(&message, &format!("headroom admin saved-statefulset {}", plan.id));
    assert_recovers_once_lifted(&stage, &plan, &rule).await;
}

#[tokio::test]
async fn a_resumed_plan_holds_back_a_create_that_would_now_restart_every_pod() {
    let stage = Stage::new(db(1)).await;
    let (plan, delete) = stage.resize_up_to(DELETE).await;
    let rule = stage.s.mutate("statefulsets", IMAGE, "mirror.example.com/db").await;
    resume_in_the_gap(&stage, delete).await;

    assert_mentions(&stage.service.waiting(&plan, "CREATE_REFUSED").await.message, "pod template");
    assert_recovers_once_lifted(&stage, &plan, &rule).await;
}

#[tokio::test]
async fn a_pod_template_that_admission_changes_in_the_create_itself_is_reported() {
    let stage = Stage::new(db(1)).await;
    let Stage { s, service, .. } = &stage;
    let (plan, create) = stage.resize_up_to(CREATE).await;
    s.mutate("statefulsets", IMAGE, "mirror.example.com/db").await;
    assert!(create.go_on().await);

    assert_mentions(&service.failed(&plan, "PODS_LOST").await, "db-0");
    assert_mentions(notice(&service.plan(&plan.id).await, "POD_TEMPLATE_CHANGED"), "may restart");
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}
