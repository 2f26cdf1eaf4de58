//! A larger size in a manifest leads to exactly one ordinary plan.

use sandbox::{Claim, Resizer, proto::CancelPlanRequest};

use crate::*;

async fn helm_grows_a_volume(server_side: &str) {
    let site = Site::new().await;
    site.helm(&[server_side], "10Gi", "first").await.ok();
    site.s.await_ready("db").await;
    let before = site.uids().await;

    let answer = said(site.helm(&[server_side], "30Gi", "second").await);
    assert_mentions(&answer, &["Headroom will grow volume data", "30Gi", "kubectl headroom plans db"]);
    let plan = site.succeeded(1).await;
    assert_eq!((plan.requested_by.as_str(), reasons(&plan)), ("admin", vec![]));
    assert_eq!(plan.reason, "the applied manifest asks for 30Gi");
    assert_mentions(&site.event("ResizeStarted").await, &[&plan.id, "for admin"]);
    assert_mentions(&site.event("ResizeSucceeded").await, &[&plan.id]);
    site.assert_sizes(30, 30).await;

    site.helm(&[server_side], "30Gi", "third").await.ok();
    site.s.run("helm", &["rollback", "orders", "1"]).await.ok();
    site.s.run("helm", &["rollback", "orders", "2"]).await.ok();
    site.assert_sizes(30, 30).await;
    site.helm(&[server_side], "40Gi", "fourth").await.ok();
    site.succeeded(2).await;
    site.assert_sizes(40, 40).await;
    assert_eq!(site.uids().await, before);
    site.assert_plans(2).await;
}

#[tokio::test]
async fn helm_grows_a_volume_server_side() {
    helm_grows_a_volume("--server-side=true").await;
}

#[tokio::test]
async fn helm_grows_a_volume_client_side() {
    helm_grows_a_volume("--server-side=false").await;
}

#[tokio::test]
async fn two_replicas_make_one_plan_for_each_of_two_volumes() {
    let site = Site::new().await;
    let [cert, key] = &site.webhook.files;
    let port = sandbox::Port::reserve();
    let flags = ["--webhook-listen", &port.to_string(), "--webhook-cert", cert, "--webhook-key", key];
    let _other = site.s.service().chart_value("webhook", json!({"enabled": true})).args(&flags).start().await;
    site.flux(db("10Gi").volume("wal", "1Gi")).await.unwrap();
    site.s.await_ready("db").await;

    site.flux(db("20Gi").volume("wal", "2Gi")).await.unwrap();

    tokio::join!(site.succeeded(1), site.succeeded(2));
    assert_eq!(site.annotation(WANTED_SIZE).await, "data=20Gi,wal=2Gi");
    assert_eq!((site.s.declared("db", "data").await, site.s.capacity("wal-db-1").await), (20 * GI, 2 * GI));
    site.assert_plans(2).await;
}

#[tokio::test]
async fn a_size_that_is_applied_again_changes_nothing_and_a_larger_one_waits_its_turn() {
    let site = Site::new().await;
    site.s.resizer("*", Resizer::Held);
    site.flux(db("10Gi")).await.unwrap();
    site.s.await_ready("db").await;
    let first = site.flux(db("20Gi")).await.unwrap();
    site.plan(1).await;

    let again = site.flux(db("20Gi")).await.unwrap();
    assert_eq!(again["metadata"]["annotations"], first["metadata"]["annotations"]);
    for size in ["40Gi", "30Gi"] {
        site.flux(db(size)).await.unwrap();
    }
    assert_mentions(&site.event("ResizeQueued").await, &[&site.plan(1).await.id]);
    site.s.resizer("*", Resizer::Working);

    site.succeeded(2).await;
    site.assert_sizes(30, 30).await;
    site.assert_plans(2).await;
}

#[tokio::test]
async fn a_plan_that_failed_or_was_cancelled_starts_again_only_when_asked_to() {
    let site = Site::new().await;
    site.s.resizer("*", Resizer::Held);
    site.s.apply(db("10Gi")).await;
    site.s.await_ready("db").await;
    let apply =
        async || said(site.kubectl(&["apply", "--server-side", "--field-manager=sandbox"], db("20Gi")).await);
    let ask_again = async || {
        site.s.run("kubectl", &["annotate", "sts/db", &format!("{WANTED_SIZE}-")]).await.ok();
        apply().await
    };
    apply().await;
    let cancel = CancelPlanRequest { id: site.plan(1).await.id, ..Default::default() };
    site.service.client().cancel_plan(cancel).await.unwrap();

    assert_mentions(&apply().await, &["admin has already asked", "remove the annotation"]);
    site.service.restart().await;
    site.assert_plans(1).await;

    ask_again().await;
    let of_db = async || site.plans().await.into_iter().filter(|plan| plan.cluster == "db").nth(1);
    let second = eventually("a second plan", of_db).await;
    site.s.resizer("*", Resizer::Infeasible("too large"));
    site.service.failed(&second, "RESIZE_INFEASIBLE").await;
    assert_mentions(&site.event("ResizeFailed").await, &["too large"]);
    assert_mentions(&apply().await, &["has already asked"]);
    site.service.restart().await;
    site.assert_plans(2).await;
}

#[tokio::test]
async fn a_refused_size_fails_the_whole_apply_in_a_way_that_nothing_forces() {
    let site = Site::with_args(&["--max-size", "1Ti"]).await;
    let fixed = |size| StatefulSet::new("immutable").template(Claim::new("data", size).class("fixed"));
    for set in [db("10Gi"), fixed("10Gi")] {
        site.flux(set.clone()).await.unwrap();
        site.s.await_ready(set.name()).await;
    }
    let quota = json!({"hard": {"requests.storage": "100Gi"}});
    site.s.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disks"}, "spec": quota})).await;
    site.s
        .await_object("ResourceQuota", "disks", |it| it["status"]["used"]["requests.storage"] == "30Gi")
        .await;

    for (set, words) in [
        (db("2Ti"), ["SIZE_ABOVE_LIMIT", "--max-size of 1Ti"]),
        (db("900Gi"), ["GROWTH_TOO_LARGE", "resize with `kubectl headroom resize` first"]),
        (db("101Gi"), ["QUOTA_EXCEEDED", "disks"]),
        (fixed("20Gi"), ["CLASS_NOT_EXPANDABLE", "allowVolumeExpansion"]),
    ] {
        let (code, message) = denial(site.flux(set.label("release", "second")).await);
        assert_eq!(code, 403, "{message}");
        assert_mentions(&message, &words);
    }
    let set = site.s.get("sts", "db").await;
    assert_eq!(
        [&set["metadata"]["labels"]["release"], &set["metadata"]["annotations"][WANTED_SIZE]],
        [&Value::Null; 2]
    );
    site.assert_plans(0).await;
}

#[tokio::test]
async fn a_dry_run_gives_the_same_answers_and_starts_nothing() {
    let site = Site::with_args(&["--max-size", "1Ti"]).await;
    site.kubectl(&["apply"], db("10Gi")).await.ok();
    site.s.await_ready("db").await;
    let dry = ["apply", "--dry-run=server"];

    assert_mentions(&said(site.kubectl(&dry, db("20Gi")).await), &["Headroom will grow volume data"]);
    assert_mentions(&site.kubectl(&dry, db("2Ti")).await.failed(), &["SIZE_ABOVE_LIMIT"]);

    assert_eq!(site.annotation(WANTED_SIZE).await, Value::Null);
    site.assert_plans(0).await;
    site.assert_sizes(10, 10).await;
}

#[tokio::test]
async fn a_size_between_a_template_that_was_left_alone_and_its_claims_is_an_old_one() {
    let site = Site::new().await;
    site.kubectl(&["apply"], db("10Gi")).await.ok();
    site.s.await_ready("db").await;
    let request =
        sandbox::proto::ResizeVolumeRequest { claims_only: true, ..site.service.request("db", "30Gi") };
    site.service.succeeded(&site.service.accepted(request).await).await;

    assert_mentions(&said(site.kubectl(&["apply"], db("20Gi")).await), &["its claims already ask for more"]);
    site.assert_sizes(30, 10).await;

    site.kubectl(&["apply"], db("30Gi")).await.ok();
    site.succeeded(2).await;
    site.assert_sizes(30, 30).await;
}

#[tokio::test]
async fn a_size_below_disks_that_are_larger_than_their_requests_is_an_old_one_too() {
    let site = Site::new().await;
    let class = site.s.class(sandbox::Class::new("generous").minimum("30Gi")).await;
    let set = |size| StatefulSet::new("db").template(Claim::new("data", size).class(&class));
    site.kubectl(&["apply"], set("10Gi")).await.ok();
    site.s.await_ready("db").await;

    assert_mentions(&said(site.kubectl(&["apply"], set("20Gi")).await), &["is already 30Gi"]);

    assert_eq!(site.annotation(WANTED_SIZE).await, Value::Null);
    site.assert_sizes(30, 10).await;
}
