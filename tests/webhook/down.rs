//! Only a changed size reaches the webhook, and while Headroom is down nothing else waits for it.

use sandbox::{Claim, operators::Operator};

use crate::*;

#[tokio::test]
async fn no_other_update_reaches_it_and_no_write_of_a_resize() {
    let site = Site::new().await;
    site.s.apply(db("10Gi").deleting_claims()).await;
    site.s.await_ready("db").await;
    let prometheus = site.s.operated(Operator::Prometheus.cluster("main").replicas(1)).await;
    let before = site.webhook.reviews().await;

    site.s.apply(db("10240Mi").deleting_claims().label("release", "second").annotation("note", "x")).await;
    site.s.patch("pvc", "data-db-0", json!({"metadata": {"labels": {"note": "x"}}})).await;
    site.s.patch("pvc", "data-db-0", claim_size("11Gi")).await;
    site.s.create(Claim::new("uploads", "1Gi")).await;
    prometheus.patch(json!({"spec": {"retention": "7d"}})).await;
    tokio::join!(site.grow("db", "15Gi"), site.grow("main", "15Gi"));
    site.s.scale("db", 1).await;
    assert_eq!(site.webhook.reviews().await, before);

    site.s.apply(db("10Gi")).await;
    assert_eq!(site.webhook.reviews().await, before + 1);
}

#[tokio::test]
async fn while_it_is_down_only_what_would_fail_or_do_harm_is_refused_and_never_with_a_422() {
    let site = Site::new().await;
    site.flux(db("10Gi")).await.unwrap();
    site.s.await_ready("db").await;
    let make = |operator: Operator, name| site.s.operated(operator.cluster(name).replicas(1));
    let (prometheus, postgres) =
        tokio::join!(make(Operator::Prometheus, "main"), make(Operator::CloudNativePg, "ledger"));
    site.grow("db", "15Gi").await;
    site.service.kill();

    site.flux(db("15Gi").label("release", "second")).await.unwrap();
    site.s.scale("db", 3).await;
    site.s.patch("pvc", "data-db-2", claim_size("20Gi")).await;
    site.s
        .statefulset(StatefulSet::new("new").volume("data", "1Gi").annotation(WANTED_SIZE, "data=2Gi"))
        .await;
    prometheus.patch(json!({"spec": {"retention": "7d"}})).await;
    for size in ["20Gi", "10Gi"] {
        postgres.declare(size).await;
    }

    let resized = json!({"spec": {"storage": {"volumeClaimTemplate": claim_size("20Gi")}}});
    for answer in [
        site.flux(db("10Gi")).await,
        site.flux(db("20Gi")).await,
        site.s.try_patch("pvc", "data-db-0", claim_size("10Gi")).await,
        site.s.try_patch("prometheuses", "main", resized).await,
    ] {
        assert_eq!(denial(answer).0, 500);
    }
    // An operator that Headroom does not know gets the answer that it counts on, whatever its group.
    let owner = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Unknown", "name": "x", "uid": "1"});
    let theirs = |size| {
        StatefulSet::new("theirs")
            .replicas(0)
            .volume("data", size)
            .with(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    site.s.apply(theirs("1Gi")).await;
    assert_eq!(denial(site.s.try_apply(theirs("2Gi"), "sandbox", true).await).0, 422);

    site.s.delete("sts", "db").await;
    site.s.await_gone("sts", "db").await;
}

#[tokio::test]
async fn it_works_without_postgres_and_the_plan_follows_when_that_is_back() {
    let s = Scenario::new(HEADROOM).await;
    let postgres = s.sandbox.private_postgres().await;
    let (url, webhook) = tokio::join!(postgres.create_database(), s.webhook());
    s.apply(db("10Gi")).await;
    s.await_ready("db").await;
    let service = webhook.start(s.service().database_url(&url).args(&["--max-size", "1Ti"])).await;
    let site = Site { service, webhook, s };
    postgres.stop();
    let apply = |size| site.kubectl(&["apply", "--server-side", "--field-manager=sandbox"], db(size));

    assert_mentions(&said(apply("5Gi").await), &["Headroom keeps"]);
    assert_mentions(&apply("2Ti").await.failed(), &["SIZE_ABOVE_LIMIT"]);
    assert_mentions(&said(apply("20Gi").await), &["will grow", "could not finish its checks"]);
    site.service.kill();
    postgres.restart().await;
    site.service.restart().await;

    assert_eq!(site.succeeded(1).await.requested_by, "admin");
    site.assert_sizes(20, 20).await;
}
