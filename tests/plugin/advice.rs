//! Every command that the plugin suggests is pasted into a shell, and must work.

use sandbox::{Authority, Claim, GI, Resizer, Scenario, StatefulSet, operators::Operator, until};
use serde_json::json;

use crate::{
    HEADROOM,
    connecting::{secured, secured_with},
    kubectl::{Kubectl, suggestions},
    with_db,
};

/// Runs a line that must be refused for `reason`, and then each suggestion, a resize as a dry run.
/// Returns the suggestions.
async fn refused(kubectl: &Kubectl<'_>, line: &str, reason: &str) -> Vec<String> {
    let output = kubectl.run(line).await;
    assert!(output.code != Some(0) && output.stderr.contains(reason), "{line}: {output:?}");
    let suggested = suggestions(&output);
    assert!(!suggested.is_empty(), "{line}: {output:?}");
    // A watch lasts as long as its plan, so the tests that end the plan run those.
    for command in suggested.iter().filter(|command| !command.contains("--watch")) {
        let flag = if command.contains(" resize ") { " --dry-run" } else { "" };
        kubectl.sh(&format!("{command}{flag}")).await.ok();
    }
    suggested
}

/// Runs the suggestion that has `flag`, and says yes.
async fn follow(kubectl: &Kubectl<'_>, suggested: &[String], flag: &str) {
    let command = suggested.iter().find(|command| command.contains(flag));
    kubectl
        .sh(&format!("{} --yes", command.unwrap_or_else(|| panic!("no {flag} in {suggested:?}"))))
        .await
        .ok();
}

#[tokio::test]
async fn a_resizer_can_run_every_suggestion() {
    let s = Scenario::new(HEADROOM).await;
    let owner =
        s.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "boss"}})).await;
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "boss", "uid": owner["metadata"]["uid"], "controller": true});
    tokio::join!(
        s.statefulset(StatefulSet::new("orders").volume("pgdata", "10Gi").volume("wal", "2Gi")),
        s.statefulset(StatefulSet::new("cache").volume("data", "10Gi")),
        s.statefulset(
            StatefulSet::new("owned")
                .volume("data", "1Gi")
                .with(json!({"metadata": {"ownerReferences": [owner]}}))
        ),
        s.claim(Claim::new("cache", "1Gi")),
        s.claim(Claim::new("rigid", "1Gi").class("fixed")),
    );
    let _service = secured(&s, &Authority::new("headroom")).await;
    let kubectl = Kubectl::forwarding(&s).signed_in("resizer", s.namespace());

    for (line, reason) in [
        ("resize ownd 20Gi --claims-only", "CLUSTER_NOT_FOUND"),
        ("resize nothing-like-it 20Gi", "CLUSTER_NOT_FOUND"),
        ("resize orders 20Gi", "AMBIGUOUS_VOLUME"),
        ("resize orders 20Gi --volume logs", "VOLUME_NOT_FOUND"),
        ("resize cache 20Gi", "AMBIGUOUS_CLUSTER"),
        ("resize sts/cache 150", "INVALID_SIZE"),
        ("resize sts/cache 5Gi", "SHRINK_NOT_SUPPORTED"),
        ("resize rigid 2Gi", "CLASS_NOT_EXPANDABLE"),
        ("resize rigid 2Gi --mode ebs", "MODE_NOT_ALLOWED"),
        ("plan 0000", "PLAN_NOT_FOUND"),
        ("list -n default", "NOT_ALLOWED"),
        ("plans -n default", "NOT_ALLOWED"),
    ] {
        refused(&kubectl, line, reason).await;
    }
    follow(
        &kubectl,
        &refused(&kubectl, "resize sts/cache 1Ti", "GROWTH_TOO_LARGE").await,
        "--allow-large-growth",
    )
    .await;
    follow(&kubectl, &refused(&kubectl, "resize owned 2Gi", "UNKNOWN_OWNER").await, "--claims-only").await;
    assert_eq!([s.capacity("data-cache-0").await, s.capacity("data-owned-0").await], [1024 * GI, 2 * GI]);
    refused(&kubectl, "cancel owned", "no active plan").await;
}

#[tokio::test]
async fn an_option_that_the_service_would_refuse_is_not_offered() {
    let s = Scenario::new(HEADROOM).await;
    s.claim(Claim::new("rigid", "1Gi").class("fixed")).await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let suggested = refused(&kubectl, "resize rigid 1Ti", "also this in the way").await;
    assert!(suggested.iter().all(|command| !command.contains(" resize ")), "{suggested:?}");
}

#[tokio::test]
async fn an_active_plan_can_be_followed_or_replaced_and_a_failed_one_looked_at() {
    let s = with_db().await;
    s.claim(Claim::new("doomed", "1Gi")).await;
    s.resizer("*", Resizer::Held);
    s.resizer("doomed", Resizer::Infeasible("the disk is at its maximum"));
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let accepted = kubectl.run("resize db 15Gi -y --no-wait").await;
    let suggested = refused(&kubectl, "resize db 20Gi", "PLAN_IN_PROGRESS").await;
    assert_eq!(suggestions(&accepted), suggested[..1]);
    let watch = kubectl.sh_in_background(&suggested[0]).await;
    watch.shows("Waiting").await;
    let replacement = kubectl.sh(&format!("{} --yes --no-wait", suggested[1])).await;
    watch.exits(6).await;
    s.resizer("*", Resizer::Working);
    kubectl.sh(&suggestions(&replacement)[0]).await.ok();
    assert_eq!(s.capacity("data-db-1").await, 20 * GI);

    refused(&kubectl, "resize doomed 9Gi -y", "failed (RESIZE_INFEASIBLE)").await;
}

#[tokio::test]
async fn the_way_out_under_an_operator_leaves_it_unharmed() {
    let s = Scenario::new(HEADROOM).await;
    let cluster = s.operated(Operator::Strimzi.cluster("events")).await;
    let service = s.serve().await;
    let (kubectl, claim) = (Kubectl::direct(&s, &service), cluster.claims().await.remove(0));

    for flag in ["--claims-only".to_owned(), format!("--claim {claim}")] {
        let suggested =
            refused(&kubectl, &format!("resize pvc/{claim} 15Gi {flag}"), "UNSAFE_FOR_OWNER").await;
        assert!(suggested[0].contains(" resize ") && !suggested[0].contains("--claim"), "{suggested:?}");
    }
    cluster
        .patch(json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:events"}}}))
        .await;
    let suggested = refused(&kubectl, &format!("resize pvc/{claim} 15Gi"), "MANAGED_BY_GITOPS").await;
    follow(&kubectl, &suggested, "--override-gitops").await;
    assert_eq!(cluster.declared().await, 15 * GI);
    cluster.assert_unharmed().await;
}

#[tokio::test]
async fn in_the_wrong_namespace_one_is_told_where_it_is_among_those_that_one_may_see() {
    let (s, hidden) = tokio::join!(with_db(), with_db());
    let namespaces = format!("default,{},{}", s.namespace(), hidden.namespace());
    let _service = secured_with(&s, &Authority::new("headroom"), &["--namespaces", &namespaces]).await;
    let resizer = Kubectl::forwarding(&s).signed_in("resizer", "default");

    let denied = resizer.run("resize pvc/data-db-0 +50%").await;
    assert_eq!(denied.code, Some(8));
    assert!(!denied.stderr.contains("bind") && !denied.stderr.contains(hidden.namespace()), "{denied:?}");
    let expected = format!("kubectl headroom resize pvc/data-db-0 +50% -n {}", s.namespace());
    assert_eq!(suggestions(&denied), [expected]);
    follow(&resizer, &suggestions(&denied), "resize").await;
    assert_eq!([s.capacity("data-db-1").await, hidden.requested("data-db-1").await], [15 * GI, 10 * GI]);

    let found = format!("in namespace {}:", s.namespace());
    for line in ["list db", "describe pvc data-db-0", "plans sts/db", "plan pod/db-1"] {
        assert_eq!(refused(&resizer, line, &found).await.len(), 1, "{line}");
    }
    let admin = Kubectl::forwarding(&s).signed_in("admin", "default");
    for line in ["resize db 20Gi", "get db", "cancel db"] {
        assert_eq!(refused(&admin, line, hidden.namespace()).await.len(), 2, "{line}");
    }
    assert_eq!(suggestions(&admin.run("plans db").await).len(), 2);
}

#[tokio::test]
async fn the_override_of_a_source_has_an_absolute_size_and_spares_a_forced_statefulset() {
    let s = Scenario::new(HEADROOM).await;
    let force = "kustomize.toolkit.fluxcd.io/force";
    let claim = Claim::new("data-db-0", "10Gi").annotation(force, "enabled");
    let set = StatefulSet::new("db").volume("data", "10Gi").annotation(force, "enabled");
    s.try_apply(claim, "kustomize-controller", true).await.unwrap();
    s.try_apply(set, "kustomize-controller", true).await.unwrap();
    s.await_ready("db").await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let suggested = refused(&kubectl, "resize db +50%", "UNSAFE_FOR_SOURCE").await;
    follow(&kubectl, &suggested, "--override-source").await;

    assert!(suggested[0].contains(" 15Gi "), "{suggested:?}");
    assert_eq!((s.capacity("data-db-0").await, s.declared("db", "data").await), (15 * GI, 10 * GI));
}

#[tokio::test]
async fn the_smallest_size_that_an_operator_survives_is_offered() {
    let s = Scenario::new(HEADROOM).await;
    let cluster = s.operated(Operator::RabbitMq.cluster("queue").replicas(1)).await;
    let claim = cluster.claims().await.remove(0);
    s.patch("pvc", &claim, json!({"spec": {"resources": {"requests": {"storage": "20Gi"}}}})).await;
    s.await_object("pvc", &claim, |claim| claim["status"]["capacity"]["storage"] == "20Gi").await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    follow(&kubectl, &refused(&kubectl, "resize queue 20Gi", "UNSAFE_FOR_OWNER").await, "21Gi").await;
    assert_eq!(cluster.declared().await, 21 * GI);
    cluster.assert_unharmed().await;
}

#[tokio::test]
async fn a_mistyped_size_is_taken_back_as_far_as_it_goes() {
    let s = with_db().await;
    s.resizer("*", Resizer::Absent);
    let service = s.serve().await;
    service.waiting(&service.resize("db", "100Gi").await, "NO_RESIZER").await;
    let kubectl = Kubectl::direct(&s, &service);

    assert!(kubectl.run("cancel db").await.ok().contains("11Gi"));
    let suggested = refused(&kubectl, "resize db 10Gi", "SHRINK_NOT_SUPPORTED").await;
    let lowering = kubectl.sh(&format!("{} --yes --no-wait", suggested[0])).await;
    for claim in ["data-db-0", "data-db-1"] {
        until("the lower request", || async { s.requested(claim).await == 11 * GI }).await;
    }
    s.resizer("*", Resizer::Working);
    kubectl.sh(&suggestions(&lowering)[0]).await.ok();
    assert_eq!(s.capacity("data-db-1").await, 11 * GI);
}

#[tokio::test]
async fn a_size_that_the_driver_gave_up_on_is_lowered() {
    let s = with_db().await;
    s.resizer("*", Resizer::Infeasible("the largest disk is 20Gi"));
    let service = s.serve().await;
    service.failed(&service.resize("db", "30Gi").await, "RESIZE_INFEASIBLE").await;
    let kubectl = Kubectl::direct(&s, &service);
    let suggested = refused(&kubectl, "resize db 15Gi", "RESIZE_INFEASIBLE").await;
    kubectl.sh(&format!("{} --yes --no-wait", suggested[0])).await.ok();
    until("the lower request", || async { s.requested("data-db-0").await == 15 * GI }).await;
}
