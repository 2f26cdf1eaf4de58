//! Which policy wins, and what `Recommend` and the plugin show.

use sandbox::{Class, Fill, GI};
use serde_json::{Value, json};

use crate::{Site, another_pass, by_10gi, nearly_full, plans, rows};

#[tokio::test]
async fn the_nearest_policy_wins_and_the_listing_says_which() {
    let s = Site::new().await;
    let fast = s.class(Class::new("fast")).await;
    tokio::join!(
        s.set("db", &fast, Fill::new(10.0, 100.0)),
        s.set("other", "standard", Fill::new(10.0, 100.0))
    );
    // A change of a policy starts a pass at once.
    let service = s.prometheus.connect(s.scenario.service()).args(&["--growth-interval", "1h"]).start().await;
    let wins = async |cluster: &str, name: &str| {
        service.await_growth(cluster, name, |growth| growth.policy.ends_with(name)).await
    };
    let platform = s.cluster_policy(json!({"maxSize": "200Gi", "clusters": ["db", "other"]})).await;
    wins("db", &format!("ClusterGrowthPolicy {platform}")).await;

    let by_label =
        |operator| json!({"matchExpressions": [{"key": "name", "operator": operator, "values": ["db"]}]});
    for (name, mut spec) in [
        ("m-everything", json!({"selector": {}})),
        ("y-one-condition", json!({"selector": by_label("In")})),
        ("x-earlier-name", json!({"storageClasses": [fast]})),
        ("z-two-conditions", json!({"volumes": ["data"], "selector": {"matchLabels": {"name": "db"}}})),
        ("zz-by-name", json!({"clusters": ["db"]})),
    ] {
        spec["maxSize"] = json!("1Ti");
        s.policy(name, spec).await;
        wins("db", name).await;
    }
    s.policy("a-misses", json!({"maxSize": "1Ti", "selector": by_label("NotIn"), "volumes": ["wal"]})).await;
    s.await_status("a-misses", |it| it["summary"] == "NO_VOLUMES" && it["conditions"][0]["status"] == "True")
        .await;
    s.await_status("m-everything", |it| it["volumes"] == 1 && it["overridden"] == 1 && it["summary"] == "OK")
        .await;
    wins("other", "m-everything").await;
    let growth = wins("db", "zz-by-name").await;
    assert_eq!((growth.overridden_policies.len(), growth.max_bytes), (5, 1024 * GI));

    s.run("kubectl", &["delete", "growthpolicies", "--all"]).await.ok();
    wins("db", &platform).await;
    s.patch(
        "ClusterGrowthPolicy",
        &platform,
        json!({"spec": {"namespaceSelector": {"matchLabels": {"no": "such"}}}}),
    )
    .await;
    sandbox::until("no policy", || async { service.growth("db").await.is_none() }).await;
}

#[tokio::test]
async fn recommend_changes_nothing_and_the_plugin_shows_what_would_happen_when_and_why() {
    let s = Site::new().await;
    let rising = Fill::new(80.0, 100.0).gaining(0.05);
    s.prometheus.remember(&[("data-rising-0", rising)]).await;
    tokio::join!(
        s.set("full", "standard", nearly_full()),
        s.set("rising", "standard", rising),
        s.set("stuck", "fixed", Fill::new(10.0, 100.0)),
        s.set("unmanaged", "standard", nearly_full()),
    );
    let mut spec = by_10gi("16Ti");
    (spec["mode"], spec["clusters"]) = (json!("Recommend"), json!(["full", "rising", "stuck"]));
    s.policy("trial", spec).await;
    let service = s.serve().await;
    service.in_state("full", "RECOMMENDED").await;
    another_pass(&service, "full").await;

    let shown = s.plugin(&service, "growth").await;
    let table = rows(&shown);
    assert_eq!(table[0], "NAME VOLUME POLICY SIZE MAX NEXT WHEN COST STATUS");
    assert_eq!(table[1], "full data trial 100Gi 16Ti 110Gi now - RECOMMENDED");
    assert!(table[2].starts_with("rising data trial 100Gi 16Ti 110Gi in "), "{shown}");
    assert_eq!(
        table[3..5],
        ["stuck data trial 100Gi 16Ti - - - REFUSED", "unmanaged data - 100Gi - - - - -"]
    );
    for why in [
        "full/data: Claim data-full-0 is 93% full",
        "stuck/data: Growth would be refused with CLASS_NOT_EXPANDABLE",
    ] {
        assert!(shown.contains(why), "{shown}");
    }
    let listing = rows(&s.plugin(&service, "list").await);
    assert!(
        listing[0].ends_with("POLICY GROWTH") && listing[1].ends_with("trial RECOMMENDED"),
        "{listing:?}"
    );
    let described = s.plugin(&service, "describe full").await;
    assert!(
        described.contains("/trial, which only recommends") && described.contains("110Gi now"),
        "{described}"
    );
    let document: Value = serde_json::from_str(&s.plugin(&service, "growth full -o json").await).unwrap();
    assert_eq!(
        document["clusters"][0]["volumes"][0]["growth"]["next"]["targetBytes"],
        (110 * GI).to_string()
    );

    s.await_status("trial", |it| it["attention"][1]["reason"] == "RECOMMENDED").await;
    assert_eq!(plans(&service).await, []);
    assert!(s.writes().await.iter().all(|call| call.resource.starts_with("growthpolicies")));
}
