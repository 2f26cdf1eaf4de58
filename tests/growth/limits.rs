//! Caps, quotas and budgets: a policy takes what fits, says so, and gives its author no more.

use sandbox::{Fill, GI, Service, ec2::Ec2};
use serde_json::json;

use crate::{Site, another_pass, await_plan, by_10gi, nearly_full, plans};

/// Waits for the first plan to succeed, reports the volume as full at that size, and returns the plan's reason.
async fn fills_again_at(s: &Site, service: &Service, gib: i64) -> String {
    let plan = service.succeeded(&await_plan(service, 0).await).await;
    assert_eq!(plan.target_bytes, gib * GI, "{}", plan.reason);
    s.prometheus.report(&plan.claims[0].name, Fill::new(gib as f64 - 1.0, gib as f64)).await;
    plan.reason
}

#[tokio::test]
async fn a_runaway_writer_stops_at_the_cap_and_people_hear_of_it_well_before() {
    let s = Site::new().await;
    s.set("db", "standard", Fill::new(30.0, 100.0).gaining(20.0)).await;
    s.policy("all", json!({"maxSize": "150Gi", "minStep": "100Gi"})).await;
    let service = s.serve().await;

    assert!(s.event("db", "NearCap").await.contains("150Gi"));
    s.await_status("all", |it| it["summary"] == "NEAR_CAP: db/data").await;
    assert_eq!(plans(&service).await, []);

    s.prometheus.report("data-db-0", Fill::new(99.0, 100.0)).await;
    assert!(fills_again_at(&s, &service, 150).await.contains("maxSize"));
    service.in_state("db", "AT_MAX_SIZE").await;
    assert!(s.event("db", "AtCap").await.contains("150Gi"));
    another_pass(&service, "db").await;
    assert_eq!((plans(&service).await.len(), s.requested("data-db-0").await), (1, 150 * GI));
}

#[tokio::test]
async fn it_takes_what_a_quota_leaves() {
    let s = Site::new().await;
    s.set("db", "standard", nearly_full()).await;
    let spec = json!({"hard": {"requests.storage": "106Gi"}});
    s.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "storage"}, "spec": spec}),
    )
    .await;
    s.await_object("ResourceQuota", "storage", |it| it["status"]["used"]["requests.storage"] == "100Gi")
        .await;
    s.policy("all", by_10gi("1Ti")).await;
    let service = s.serve().await;

    assert!(fills_again_at(&s, &service, 106).await.contains("quota"));
    service.in_state("db", "AT_QUOTA").await;
}

#[tokio::test]
async fn a_teams_policy_passes_neither_the_services_limits_nor_a_limit_range_nor_an_enforced_policy() {
    let s = Site::new().await;
    let [a, b, c] = ["capped", "ranged", "stepped"].map(|name| s.set(name, "standard", nearly_full()));
    tokio::join!(a, b, c);
    let only = json!({"matchLabels": {"name": "capped"}});
    s.cluster_policy(json!({"maxSize": "120Gi", "enforced": true, "selector": only})).await;
    s.policy("greedy", json!({"maxSize": "100Ti", "minStep": "50Ti", "mode": "Recommend"})).await;
    let next = async |service: &Service, cluster: &str, gib: i64| {
        service
            .await_growth(cluster, "its size", |it| {
                it.next.as_ref().is_some_and(|it| it.target_bytes == gib * GI)
            })
            .await;
    };

    // More than four times the size would need allow_large_growth.
    next(&s.serve().await, "stepped", 400).await;
    let service = s.service().args(&["--max-size", "300Gi"]).start().await;
    next(&service, "stepped", 300).await;

    let limits = json!({"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "200Gi"}}]});
    s.create(
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "claims"}, "spec": limits}),
    )
    .await;
    s.patch("GrowthPolicy", "greedy", json!({"spec": {"mode": "Grow", "clusters": ["capped", "ranged"]}}))
        .await;
    await_plan(&service, 1).await;
    for plan in plans(&service).await {
        assert!(service.succeeded(&plan).await.reason.contains("administrator"), "{}", plan.reason);
    }
    assert_eq!([s.capacity("data-capped-0").await, s.capacity("data-ranged-0").await], [120 * GI, 200 * GI]);
    assert_eq!(service.growth("stepped").await, None);
}

#[tokio::test]
async fn volumes_and_replicas_share_an_enforced_budget_which_an_unpriced_disk_cannot_evade() {
    let (s, ec2) = (Site::new().await, Ec2::start().unwrap());
    let class = s.class(ec2.class("gp3", "gp3")).await;
    let [a, b, c] = ["a", "b", "c"].map(|name| s.set(name, &class, nearly_full()));
    tokio::join!(a, b, c, s.set("unpriced", "standard", nearly_full()));
    // At 8 cents for each GiB, this buys 15.
    let platform = s
        .cluster_policy(
            json!({"maxSize": "1Ti", "monthlyBudgetUsd": 1.21, "enforced": true, "mode": "Recommend"}),
        )
        .await;
    let replicas = tokio::join!(s.serve(), s.serve());
    let service = &replicas.0;
    service.in_state("a", "RECOMMENDED").await;
    let mut spec = by_10gi("1Ti");
    (spec["monthlyBudgetUsd"], spec["mode"]) = (json!(1000), json!("Recommend"));
    s.policy("team", spec).await;
    service.await_growth("a", "the team's policy", |it| it.policy.ends_with("/team")).await;
    assert!(s.plugin(service, "growth a").await.contains("+$0.80/month"));

    s.patch("GrowthPolicy", "team", json!({"spec": {"mode": "Grow"}})).await;
    await_plan(service, 1).await;
    s.await_status("team", |it| it["attention"][0]["reason"] == "AT_BUDGET" && it["spentUsd"] == 1.2).await;
    s.await_object("ClusterGrowthPolicy", &platform, |it| it["status"]["spentUsd"] == 1.2).await;
    let sizes: Vec<_> = plans(service).await.into_iter().map(|plan| plan.target_size).collect();
    assert_eq!(sizes, ["110Gi", "105Gi"]);
    service.in_state("unpriced", "NO_PRICE").await;
}

#[tokio::test]
async fn growth_that_is_not_urgent_waits_for_the_window_and_mode_off_grows_nothing() {
    let s = Site::new().await;
    tokio::join!(
        s.set("calm", "standard", Fill::new(91.0, 100.0)),
        s.set("urgent", "standard", Fill::new(99.0, 100.0))
    );
    let in_hours = |hours| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).strftime("%H:%M").to_string()
    };
    s.policy("all", json!({"maxSize": "1Ti", "window": {"start": in_hours(6), "end": in_hours(7)}})).await;

    let off = s.service().args(&["--resize-mode", "off"]).start().await;
    assert!(off.in_state("urgent", "REFUSED").await.contains("RESIZE_DISABLED"));
    drop(off);

    let service = s.serve().await;
    service.in_state("calm", "OUTSIDE_WINDOW").await;
    assert!(s.plugin(&service, "growth calm").await.contains("in 5h"));
    await_plan(&service, 0).await;
    assert_eq!(plans(&service).await.iter().map(|plan| &plan.cluster).collect::<Vec<_>>(), ["urgent"]);
}

#[tokio::test]
async fn a_plan_that_grew_nothing_leaves_its_budget_to_the_retry_and_people_hear_of_the_wait() {
    let (s, ec2) = (Site::new().await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    s.set("db", &class, Fill::new(97.0, 100.0)).await;
    let mut spec = by_10gi("1Ti");
    spec["monthlyBudgetUsd"] = json!(0.8);
    s.policy("all", spec).await;
    let service = s.service().args(&["--workers", "0"]).start().await;

    let id = await_plan(&service, 0).await.id;
    service
        .client()
        .cancel_plan(sandbox::proto::CancelPlanRequest { id, ..Default::default() })
        .await
        .unwrap();
    service.in_state("db", "RETRYING_LATER").await;
    assert!(s.event("db", "GrowthBlocked").await.contains("was cancelled"));
}
