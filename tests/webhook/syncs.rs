//! A forcing sync that lands before each write of a replacement, the gap included.

use std::collections::BTreeSet;

use sandbox::{
    Options, Sandbox,
    proxy::{Proxy, System},
    until,
};

use crate::*;

const CREATE: &str = "create statefulsets/db";

/// Grows `db` to 15Gi while its source holds `size`. A sync in the gap makes the plan's own create and
/// what follows it needless, so that point is a run of its own.
async fn syncs_before_each_write(size: &str, in_the_gap: bool) {
    let s = Scenario::new(HEADROOM).await;
    let (webhook, proxy) = (s.webhook().await, Proxy::start(&s));
    let site = Site { service: webhook.start(proxy.route(s.service())).await, webhook, s };
    site.flux(db("10Gi").deleting_claims()).await.unwrap();
    site.s.await_ready("db").await;
    let before = site.uids().await;

    let mut trap = proxy.hold_if(|write| write.system == System::Kubernetes);
    let plan = match size {
        "10Gi" => site.service.resize("db", "15Gi").await,
        _ => tokio::join!(site.flux(db(size).deleting_claims()), site.plan(1)).1,
    };
    let mut met = BTreeSet::new();
    let syncs = async {
        loop {
            let held = trap.next().await;
            let point = held.to_string();
            if point == CREATE && !in_the_gap {
                met.insert("after the create".to_owned());
                continue;
            }
            // A sync that changes something makes the held write conflict, so each point gets one.
            let again = if met.contains("after the create") { " of the successor" } else { "" };
            if met.insert(format!("{point}{again}")) {
                if point == CREATE {
                    until("Headroom's cache to show the gap", || enlarges_a_create(&site)).await;
                }
                site.flux(db(size).deleting_claims().label("sync", &met.len().to_string())).await.unwrap();
            }
        }
    };
    let plan = tokio::select! { plan = site.service.succeeded(&plan) => plan, () = syncs => unreachable!() };
    drop(trap);

    let last = if in_the_gap { CREATE } else { "patch statefulsets/db of the successor" };
    for point in
        ["patch persistentvolumeclaims/data-db-0", "patch statefulsets/db", "delete statefulsets/db", last]
    {
        assert!(met.contains(point), "no sync before {point}: {met:#?}");
    }
    assert_eq!(reasons(&plan), [""; 0]);
    site.flux(db(size).deleting_claims()).await.unwrap();
    site.s.await_ready("db").await;
    site.assert_sizes(15, 15).await;
    assert_eq!(site.uids().await, before);
    site.assert_plans(1).await;
}

async fn enlarges_a_create(site: &Site) -> bool {
    let path = format!("{}?dryRun=All", site.s.path("sts", "").await);
    let created = site.s.request("POST", &path, Some(&db("10Gi").into())).await.unwrap();
    created["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] == "15Gi"
}

#[tokio::test]
async fn with_the_old_size() {
    tokio::join!(syncs_before_each_write("10Gi", false), syncs_before_each_write("10Gi", true));
}

#[tokio::test]
async fn with_the_new_size() {
    tokio::join!(syncs_before_each_write("15Gi", false), syncs_before_each_write("15Gi", true));
}

#[tokio::test]
async fn a_still_larger_size_in_the_gap_gets_its_own_plan() {
    let s = Scenario::new(HEADROOM).await;
    let (webhook, proxy) = (s.webhook().await, Proxy::start(&s));
    let site = Site { service: webhook.start(proxy.route(s.service())).await, webhook, s };
    site.flux(db("10Gi")).await.unwrap();
    site.s.await_ready("db").await;
    let trap = proxy.hold(CREATE);
    site.flux(db("15Gi")).await.unwrap();
    let held = trap.caught().await;

    site.flux(db("20Gi")).await.unwrap();
    drop(held);

    site.succeeded(2).await;
    site.assert_sizes(20, 20).await;
}

#[tokio::test]
async fn a_change_to_the_deleted_set_is_put_off_and_not_lost() {
    let s = Scenario::on(&Sandbox::start(Options::default()).await, HEADROOM).await;
    let (webhook, proxy) = (s.webhook().await, Proxy::start(&s));
    let site = Site { service: webhook.start(proxy.route(s.service())).await, webhook, s };
    site.flux(db("10Gi")).await.unwrap();
    site.s.await_ready("db").await;
    let (trap, collector) =
        (proxy.hold("delete statefulsets/db"), &site.s.sandbox.control_plane.controller_manager);
    site.flux(db("15Gi")).await.unwrap();
    let delete = trap.caught().await;
    collector.freeze();
    assert!(delete.release().await);

    site.flux(db("15Gi")).await.unwrap();
    let (code, message) = denial(site.flux(db("20Gi")).await);

    assert_eq!(code, 503);
    assert_mentions(&message, &["is being replaced; apply again"]);
    collector.thaw();
    site.succeeded(1).await;
    site.flux(db("20Gi")).await.unwrap();
    site.succeeded(2).await;
}
