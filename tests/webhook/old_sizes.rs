//! After a resize, whatever applies the old size succeeds, changes the rest, and is warned.

use sandbox::Claim;

use crate::*;

const WARNING: [&str; 3] = ["Headroom keeps spec.volumeClaimTemplates[data]", "at 15Gi", "not 10Gi"];

impl Site {
    async fn assert_kept(&self, release: &str, before: &Uids) {
        assert_eq!(self.s.get("sts", "db").await["metadata"]["labels"]["release"], release);
        self.assert_sizes(15, 15).await;
        assert_eq!(self.uids().await, *before);
    }
}

async fn helm_upgrades_and_rolls_back(server_side: &str) {
    let site = Site::new().await;
    site.helm(&[server_side], "10Gi", "first").await.ok();
    site.s.await_ready("db").await;
    let before = site.uids().await;
    assert_eq!(reasons(&site.grow("db", "15Gi").await), [""; 0]);

    assert_mentions(&said(site.helm(&[server_side], "10Gi", "second").await), &WARNING);
    site.assert_kept("second", &before).await;
    assert_mentions(&said(site.s.run("helm", &["rollback", "orders", "1"]).await), &WARNING);
    site.assert_kept("first", &before).await;

    // Once the source has caught up there is nothing to say, and the way back stays harmless.
    assert!(!said(site.helm(&[server_side], "15Gi", "third").await).contains("Headroom"));
    site.s.run("helm", &["rollback", "orders", "2"]).await.ok();
    site.assert_kept("second", &before).await;
    site.assert_plans(1).await;
}

#[tokio::test]
async fn helm_upgrades_and_rolls_back_server_side() {
    helm_upgrades_and_rolls_back("--server-side=true").await;
}

#[tokio::test]
async fn helm_upgrades_and_rolls_back_client_side() {
    helm_upgrades_and_rolls_back("--server-side=false").await;
}

#[tokio::test]
async fn kubectl_and_argo_cd_apply_and_replace() {
    // Argo CD runs kubectl's own code, under its name.
    let ways: [&[&str]; 5] = [
        &["apply"],
        &["apply", "--server-side"],
        &["apply", "--field-manager=argocd-controller"],
        &["apply", "--server-side", "--force-conflicts", "--field-manager=argocd-controller"],
        &["replace"],
    ];
    let tries = ways.map(async |way| {
        let site = Site::new().await;
        let first = if way == ["replace"] { &["create"] } else { way };
        site.kubectl(first, db("10Gi").label("release", "first")).await.ok();
        site.s.await_ready("db").await;
        let before = site.uids().await;
        site.grow("db", "15Gi").await;

        assert_mentions(&said(site.kubectl(way, db("10Gi").label("release", "second")).await), &WARNING);
        site.assert_kept("second", &before).await;
    });
    futures::future::join_all(tries).await;
}

#[tokio::test]
async fn a_forcing_flux_deletes_neither_a_replaced_set_nor_a_grown_claim() {
    let site = Site::new().await;
    let (set, claim) = (db("10Gi").deleting_claims(), Claim::new("uploads", "10Gi"));
    site.flux(set.clone()).await.unwrap();
    site.flux(claim.clone()).await.unwrap();
    site.s.create(claim.pod("web")).await;
    site.s.await_bound("uploads").await;
    site.s.await_ready("db").await;
    let before = site.uids().await;
    for cluster in ["db", "uploads"] {
        assert_eq!(reasons(&site.grow(cluster, "15Gi").await), [""; 0]);
    }

    site.flux(set.label("release", "second")).await.unwrap();
    let stored = site.flux(claim.clone().label("release", "second")).await.unwrap();
    assert_eq!(stored["metadata"]["labels"]["release"], "second");
    assert_eq!(site.s.requested("uploads").await, 15 * GI);
    site.assert_kept("second", &before).await;
    let warned = said(site.kubectl(&["apply"], claim).await);
    assert_mentions(&warned, &["keeps spec.resources.requests.storage of PersistentVolumeClaim"]);
}

#[tokio::test]
async fn a_request_can_still_be_taken_back_to_above_its_capacity() {
    let site = Site::new().await;
    site.s.resizer("*", sandbox::Resizer::Absent);
    site.s.claim(Claim::new("uploads", "10Gi")).await;
    for (applied, stored) in [("1900Gi", 1900), ("10Gi", 1900), ("19Gi", 19)] {
        site.s.patch("pvc", "uploads", claim_size(applied)).await;
        assert_eq!(site.s.requested("uploads").await, stored * GI, "after {applied}");
    }
}

#[tokio::test]
async fn the_set_of_an_unknown_operator_gets_the_refusal_that_it_may_count_on() {
    let site = Site::new().await;
    let owner =
        site.s.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owner"}})).await;
    let reference =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
    let owned = |size| db(size).with(json!({"metadata": {"ownerReferences": [reference]}}));
    site.s.apply(owned("10Gi")).await;
    for size in ["5Gi", "20Gi"] {
        assert_eq!(denial(site.s.try_apply(owned(size), "sandbox", true).await).0, 422);
    }
}
