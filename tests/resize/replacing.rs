//! The StatefulSet is replaced with nothing changed but the size, or is left alone with a notice.

use sandbox::{GI, Resizer, notice, proto::StepState};

use crate::{sources_fields::without_source_note, *};

#[tokio::test]
async fn claims_grow_first_and_the_set_is_then_orphaned_under_preconditions_and_made_again() {
    let s = with_db(3).await;
    let (old, pods, claims) = (s.get("sts", "db").await, s.uids("pod").await, s.uids("pvc").await);
    let revisions = s.uids("controllerrevision").await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;

    assert_claims(&s, &["data-db-0", "data-db-1", "data-db-2"], "15Gi").await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert_same_pods(&s, &pods).await;
    assert_eq!((s.uids("pvc").await, s.uids("controllerrevision").await), (claims, revisions));

    let mut writes = s.writes().await;
    writes.retain(|call| call.resource != "events" && call.code < 300);
    let order: Vec<_> =
        writes.iter().take(6).map(|call| format!("{} {}", call.verb, call.resource)).collect();
    let patch = "patch persistentvolumeclaims";
    assert_eq!(
        order,
        [patch, patch, patch, "patch controllerrevisions", "delete statefulsets", "create statefulsets"]
    );
    let delete = &writes[4].body;
    assert_eq!(delete["propagationPolicy"], "Orphan");
    assert_eq!(delete["preconditions"]["uid"], old["metadata"]["uid"]);
    assert!(delete["preconditions"]["resourceVersion"].is_string());
}

#[tokio::test]
async fn the_new_set_differs_from_the_old_in_nothing_but_the_size() {
    let s = scenario().await;
    let set = db(2).parallel().label("team", "payments").annotation("note", "kept").with(json!({
        "spec": {
            "revisionHistoryLimit": 3,
            "template": {"spec": {
                // Newer than the API version that the service is compiled against.
                "resources": {"requests": {"cpu": "500m"}},
                "tolerations": [{"key": "dedicated", "operator": "Exists"}],
            }},
        },
    }));
    s.apply(set.clone()).await;
    let mut before = s.await_ready("db").await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;

    let after = without_source_note(s.get("sts", "db").await);
    assert_ne!(after["metadata"]["uid"], before["metadata"]["uid"]);
    let size = "/spec/volumeClaimTemplates/0/spec/resources/requests/storage";
    *before.pointer_mut(size).unwrap() = json!("15Gi");
    assert_eq!(after["spec"], before["spec"]);
    for field in ["labels", "annotations"] {
        assert_eq!(after["metadata"][field], before["metadata"][field], "{field}");
    }

    // Its first manager still owns its fields, so an apply that is not forced meets no conflict.
    let mut next = Value::from(set.replicas(1));
    *next.pointer_mut(size).unwrap() = json!("15Gi");
    s.try_apply(next, "sandbox", false).await.unwrap();
}

/// Resizes `db`, expects its claim alone to grow, and returns the notice that says why.
async fn grows_only_the_claim(s: &Scenario, service: &Service, plan: &Plan) -> String {
    let plan = service.succeeded(plan).await;
    assert_claims(s, &["data-db-0"], "15Gi").await;
    assert_eq!(s.declared("db", "data").await, 10 * GI);
    assert_eq!(changes(s).await, ["patch persistentvolumeclaims data-db-0"]);
    assert!(plan.steps.iter().all(|step| matches!(step.state(), StepState::Done | StepState::Skipped)));
    notice(&plan, "STATEFULSET_NOT_REPLACED").into()
}

/// The same, where the first answer already has the notice.
async fn is_left_alone(s: &Scenario) -> String {
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    notice(&plan, "STATEFULSET_NOT_REPLACED");
    grows_only_the_claim(s, &service, &plan).await
}

#[tokio::test]
async fn a_set_that_is_marked_to_be_kept_is_not_replaced() {
    const MARK: &str = "headroom.io/keep-statefulset";
    for set in [db(1).annotation(MARK, "true"), db(1).label(MARK, "true")] {
        let s = scenario().await;
        s.statefulset(set).await;
        assert_mentions(&is_left_alone(&s).await, &[MARK]);
    }
}

#[tokio::test]
async fn a_set_with_someone_elses_finalizer_is_not_replaced() {
    let s = scenario().await;
    s.statefulset(db(1).with(json!({"metadata": {"finalizers": ["example.com/backup"]}}))).await;
    assert_mentions(&is_left_alone(&s).await, &["example.com/backup"]);
}

#[tokio::test]
async fn a_set_that_admission_would_not_let_back_in_is_not_deleted() {
    let s = with_db(1).await;
    s.refuse("statefulsets", "request.operation == 'CREATE'", "images must be signed").await;
    assert_mentions(&is_left_alone(&s).await, &["images must be signed"]);
}

#[tokio::test]
async fn a_set_whose_pod_template_admission_would_change_is_not_deleted() {
    let s = with_db(1).await;
    s.mutate("statefulsets", "/spec/template/spec/containers/0/image", "mirror.example.com/postgres:17")
        .await;
    assert_mentions(&is_left_alone(&s).await, &["pod template"]);
}

#[tokio::test]
async fn admission_that_changes_only_the_sets_own_metadata_is_no_obstacle() {
    let s = scenario().await;
    s.statefulset(db(1).label("team", "payments")).await;
    s.mutate("statefulsets", "/metadata/labels/reviewed", "yes").await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}

#[tokio::test]
async fn admission_is_asked_again_just_before_the_delete() {
    let s = with_db(1).await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    assert_eq!(plan.notices, []);
    s.refuse("statefulsets", "request.operation == 'CREATE'", "change freeze").await;
    s.resizer("*", Resizer::Working);
    assert_mentions(&grows_only_the_claim(&s, &service, &plan).await, &["change freeze"]);
}

#[tokio::test]
async fn a_set_that_admission_protects_from_deletion_does_not_hold_up_the_plan() {
    let s = with_db(1).await;
    s.refuse("statefulsets", "request.operation == 'DELETE'", "deletion is protected").await;
    let service = s.serve().await;
    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_mentions(notice(&plan, "STATEFULSET_NOT_REPLACED"), &["deletion is protected"]);
    assert_eq!((s.capacity("data-db-0").await, s.declared("db", "data").await), (15 * GI, 10 * GI));
}

#[tokio::test]
async fn claims_that_were_grown_by_hand_need_only_the_template_to_follow() {
    let s = with_db(1).await;
    raise_by_hand(&s, "data-db-0", "15Gi").await;
    await_capacity(&s, "data-db-0", "15Gi").await;
    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    assert!(changes(&s).await.iter().all(|change| !change.contains("persistentvolumeclaims")));
}
