//! What a caller may do and see.

use sandbox::{Resizer, Scenario, Service, StatefulSet, proto::*, reason, until};
use serde_json::json;
use tonic::Code;

use crate::{callers::*, scenario};

/// Two namespaces with an active plan each, and a user `resizer` who has rights only in ours.
struct Teams {
    ours: Scenario,
    theirs: Scenario,
    service: Service,
    our_plan: Plan,
    their_plan: Plan,
    /// Of ours, of theirs, and of both.
    batches: [String; 3],
}

async fn teams() -> Teams {
    // Theirs sorts first, so that a listing has to skip it.
    let (a, b) = tokio::join!(scenario(), scenario());
    let (theirs, ours) = if a.namespace() < b.namespace() { (a, b) } else { (b, a) };
    grant(&ours, "headroom-resizer", "resizers").await;
    let both = format!("{},{}", ours.namespace(), theirs.namespace());
    let service = ours.service().args(&AUTH).args(&["--namespaces", &both, "--workers", "0"]).start().await;
    let admin = user(&ours, &service, "admin");
    let batches = futures::future::join_all(
        [ours.namespace(), theirs.namespace(), ""].map(|it| stored_batch(&admin, it)),
    );
    let batches = batches.await.try_into().unwrap();
    let our_plan = accepted(&admin, resize(ours.namespace(), "db", "15Gi")).await;
    let their_plan = accepted(&admin, resize(theirs.namespace(), "db", "15Gi")).await;
    Teams { ours, theirs, service, our_plan, their_plan, batches }
}

#[tokio::test]
async fn in_the_wrong_namespace_every_method_answers_the_same_whatever_exists() {
    let t = teams().await;
    let resizer = user(&t.ours, &t.service, "resizer");
    let real = Target {
        namespace: t.theirs.namespace(),
        cluster: "db",
        plan: &t.their_plan.id,
        batch: &t.batches[1],
    };
    let unreal = Target {
        namespace: "no-such-namespace",
        cluster: "nothing",
        plan: &uuid::Uuid::new_v4().to_string(),
        batch: &uuid::Uuid::new_v4().to_string(),
    };

    for method in METHODS {
        let (code, reason) = match method {
            "GetVersion" => continue,
            "GetPlan" | "WatchPlan" | "CancelPlan" => (Code::NotFound, "PLAN_NOT_FOUND"),
            "CreateBatch" | "ListBatches" => (Code::PermissionDenied, "NOT_ALLOWED"),
            _ if method.contains("Batch") => (Code::NotFound, "BATCH_NOT_FOUND"),
            _ => (Code::PermissionDenied, "NOT_ALLOWED"),
        };
        let mut answers = Vec::new();
        for target in [real, unreal] {
            let message = denied(call(&resizer, method, target).await, code, reason);
            answers.push(
                [target.plan, target.batch, target.namespace]
                    .iter()
                    .fold(message, |text, name| text.replace(name, "_")),
            );
        }
        assert_eq!(answers[0], answers[1], "{method}");
    }
    let get = GetPlanRequest { id: t.their_plan.id.clone() };
    let after = user(&t.ours, &t.service, "admin").get_plan(get).await.unwrap().into_inner().plan;
    assert_eq!(after.as_ref(), Some(&t.their_plan));

    let allowed =
        Target { namespace: t.ours.namespace(), cluster: "db", plan: &t.our_plan.id, batch: &t.batches[0] };
    for method in METHODS {
        call(&resizer, method, allowed).await.unwrap_or_else(|status| panic!("{method}: {status}"));
    }
    // It names no namespace, so having a name is enough.
    version(&user(&t.ours, &t.service, "stranger")).await.unwrap();
}

#[tokio::test]
async fn a_batch_needs_the_right_in_each_of_its_namespaces_and_a_denial_is_logged_with_its_target() {
    let t = teams().await;
    let mut resizer = user(&t.ours, &t.service, "resizer");
    let listed = resizer.list_batches(ListBatchesRequest::default()).await.unwrap().into_inner().batches;
    assert_eq!(Vec::from_iter(listed.iter().map(|batch| &batch.id)), [&t.batches[0]]);
    let shared = Target { batch: &t.batches[2], ..Target::default() };
    denied(call(&resizer, "CancelBatch", shared).await, Code::NotFound, "BATCH_NOT_FOUND");

    grant(&t.theirs, "headroom-viewer", "resizers").await;
    until("the new right to count", || async { call(&resizer, "GetBatch", shared).await.is_ok() }).await;
    until("the listing to have their volume", || async {
        call(&resizer, "CreateBatch", shared).await.is_err()
    })
    .await;
    for method in ["CreateBatch", "PauseBatch", "ResumeBatch", "CancelBatch"] {
        let message = denied(call(&resizer, method, shared).await, Code::PermissionDenied, "NOT_ALLOWED");
        assert!(message.contains(t.theirs.namespace()), "{method}: {message}");
    }

    resizer.resize_volume(resize(t.theirs.namespace(), "ledger", "9Ti")).await.unwrap_err();
    let target = format!("{} ledger 9Ti", t.theirs.namespace());
    let is_it = |line: &str| ["denied", "resizer", &target].iter().all(|part| line.contains(part));
    until("the denial in the log", || async { t.service.log().lines().any(is_it) }).await;
}

#[tokio::test]
async fn listings_hold_only_what_the_caller_may_see() {
    let t = teams().await;
    let (ours, theirs) = (t.ours.namespace(), t.theirs.namespace());
    for (name, visible) in [("admin", vec![theirs, ours]), ("resizer", vec![ours]), ("stranger", vec![])] {
        let mut client = user(&t.ours, &t.service, name);
        // A page that is just large enough: hidden items must take no place and leave no token.
        let page_size = visible.len().max(1) as i32;
        let page = client
            .list_clusters(ListClustersRequest { page_size, ..Default::default() })
            .await
            .unwrap()
            .into_inner();
        assert_eq!(
            page.clusters.iter().map(|cluster| &cluster.namespace).collect::<Vec<_>>(),
            visible,
            "{name}"
        );
        assert_eq!(page.next_page_token, "", "{name}");
        let page = client
            .list_plans(ListPlansRequest { page_size, ..Default::default() })
            .await
            .unwrap()
            .into_inner();
        assert_eq!(page.plans.iter().map(|plan| &plan.namespace).collect::<Vec<_>>(), visible, "{name}");
        assert_eq!(page.next_page_token, "", "{name}");
    }
}

#[tokio::test]
async fn a_plan_elsewhere_does_not_make_a_prefix_ambiguous() {
    let t = teams().await;
    let prefix = &t.our_plan.id[..8];
    let twin = "INSERT INTO plans SELECT (jsonb_populate_record(plans, jsonb_build_object(
                    'id', $1 || substr(id::text, 9), 'state', 'cancelled', 'finish_time', now(), 'due_time', null))).*
                FROM plans WHERE id::text = $2";
    sqlx::query(twin)
        .bind(prefix)
        .bind(&t.their_plan.id)
        .execute(&mut t.ours.database().await)
        .await
        .unwrap();

    let get =
        async |name| user(&t.ours, &t.service, name).get_plan(GetPlanRequest { id: prefix.into() }).await;
    denied(get("admin").await, Code::InvalidArgument, "AMBIGUOUS_PLAN");
    assert_eq!(get("resizer").await.unwrap().into_inner().plan.unwrap().id, t.our_plan.id);
}

#[tokio::test]
async fn a_viewer_reads_and_cannot_resize_or_cancel() {
    let s = scenario().await;
    grant(&s, "headroom-viewer", "viewers").await;
    let service = s.service().args(&AUTH).args(&["--workers", "0"]).start().await;
    let plan = accepted(&user(&s, &service, "admin"), resize(s.namespace(), "db", "15Gi")).await;

    s.statefulset(StatefulSet::new("other").volume("data", "10Gi")).await;
    let admin = user(&s, &service, "admin");
    until("the cache to have it", || async {
        admin.clone().create_batch(batch(s.namespace())).await.is_ok()
    })
    .await;
    let batch = admin
        .clone()
        .list_batches(ListBatchesRequest::default())
        .await
        .unwrap()
        .into_inner()
        .batches
        .remove(0)
        .id;
    let mut viewer = user(&s, &service, "viewer");
    for method in METHODS {
        let answer = call(
            &viewer,
            method,
            Target { namespace: s.namespace(), cluster: "db", plan: &plan.id, batch: &batch },
        )
        .await;
        if ["Resize", "Cancel", "Create", "Pause", "Resume"].iter().any(|verb| method.starts_with(verb)) {
            let message = denied(answer, Code::PermissionDenied, "NOT_ALLOWED");
            assert!(message.contains("\"viewer\"") && message.contains("headroom-resizer"), "{message}");
        } else {
            answer.unwrap_or_else(|status| panic!("{method}: {status}"));
        }
    }
    let trial = ResizeVolumeRequest { validate_only: true, ..resize(s.namespace(), "db", "15Gi") };
    denied(viewer.resize_volume(trial).await, Code::PermissionDenied, "NOT_ALLOWED");
}

#[tokio::test]
async fn replacing_a_plan_needs_the_right_to_cancel_one() {
    let s = scenario().await;
    s.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {"name": "creator"},
        "rules": [{"apiGroups": ["headroom.io"], "resources": ["plans"], "verbs": ["create"]}],
    }))
    .await;
    bind(
        &s,
        "Role",
        "creator",
        "resizers",
        json!({"group": "headroom.io", "resource": "plans", "verb": "create"}),
    )
    .await;
    let service = s.service().args(&AUTH).args(&["--workers", "0"]).start().await;
    let mut creator = user(&s, &service, "resizer");
    accepted(&creator, resize(s.namespace(), "db", "15Gi")).await;

    let replace = ResizeVolumeRequest { replace: true, ..resize(s.namespace(), "db", "20Gi") };
    let message = denied(creator.resize_volume(replace).await, Code::PermissionDenied, "NOT_ALLOWED");
    assert!(message.contains("may not delete plans"), "{message}");
}

#[tokio::test]
async fn a_withdrawn_right_ends_calls_and_open_streams() {
    let s = scenario().await;
    s.resizer("*", Resizer::Absent);
    grant(&s, "headroom-viewer", "viewers").await;
    let service = s.service().args(&AUTH).args(&["--auth-cache", "200ms"]).start().await;
    let plan = accepted(&user(&s, &service, "admin"), resize(s.namespace(), "db", "15Gi")).await;
    let mut viewer = user(&s, &service, "viewer");
    let mut stream = viewer.watch_plan(WatchPlanRequest { id: plan.id.clone() }).await.unwrap().into_inner();
    stream.message().await.unwrap();

    s.delete("RoleBinding", "viewers").await;
    let target = Target { plan: &plan.id, ..Target::default() };
    until("the right to lapse", || async { call(&viewer, "GetPlan", target).await.is_err() }).await;
    s.resizer("*", Resizer::Working);
    let end = loop {
        match stream.message().await {
            Ok(update) => assert_ne!(update.expect("an error").plan.unwrap().state(), PlanState::Succeeded),
            Err(status) => break status,
        }
    };
    assert_eq!(reason(&end), "NOT_ALLOWED");
}

#[tokio::test]
async fn calls_that_follow_each_other_share_one_review() {
    let s = Scenario::new(crate::HEADROOM).await;
    s.statefulset(StatefulSet::new("db")).await;
    grant(&s, "headroom-viewer", "viewers").await;
    let (service, metrics) =
        crate::metrics::serve(s.service().args(&AUTH).args(&["--auth-cache", "1h"])).await;
    let viewer = user(&s, &service, "viewer");
    let target = Target { namespace: s.namespace(), ..Target::default() };
    futures::future::try_join_all((0..20).map(|_| call(&viewer, "ListClusters", target))).await.unwrap();

    let reviews = r#"headroom_outside_calls_total{system="kubernetes",verb="review",outcome="ok"}"#;
    assert_eq!(metrics.value(reviews).await, Some(2.0), "one for the token, one for the right");
}
