//! New replicas start at the grown size, unless someone means to shrink.

use sandbox::{Claim, Resizer, proto::ResizeVolumeRequest};

use crate::*;

impl Site {
    async fn grow_claims(&self, claim: &str, size: &str) {
        let request = ResizeVolumeRequest {
            claims_only: true,
            claim: claim.into(),
            ..self.service.request("db", size)
        };
        self.service.succeeded(&self.service.accepted(request).await).await;
    }

    /// Scales up by one replica, and gives its claim's request in Gi.
    async fn add_replica(&self, ordinal: i32) -> i64 {
        self.s.scale("db", ordinal + 1).await;
        self.s.requested(&format!("data-db-{ordinal}")).await / GI
    }
}

#[tokio::test]
async fn a_new_replica_gets_the_size_that_the_whole_volume_has_reached() {
    let site = Site::new().await;
    site.s.statefulset(db("10Gi")).await;
    site.grow_claims("data-db-0", "12Gi").await;
    assert_eq!(site.add_replica(2).await, 10, "one claim that grew alone");

    site.grow_claims("", "15Gi").await;
    assert_eq!(site.add_replica(3).await, 15);
    assert_eq!(site.s.declared("db", "data").await, 10 * GI);

    site.s.resizer("*", Resizer::Absent);
    for claim in site.s.uids("pvc").await.keys() {
        site.s.patch("pvc", claim, claim_size("1900Gi")).await;
    }
    assert_eq!(site.add_replica(4).await, 15, "a request that no disk has reached");

    let restored =
        Claim::new("data-db-5", "10Gi").label("app", "db").with(json!({"spec": {"volumeName": "kept"}}));
    site.s.create(restored).await;
    assert_eq!(site.s.requested("data-db-5").await, 10 * GI, "a claim for one particular disk");
}

#[tokio::test]
async fn the_documented_steps_rebuild_a_replica_on_a_smaller_disk() {
    let site = Site::new().await;
    site.s.statefulset(db("10Gi")).await;
    site.grow("db", "15Gi").await;
    let kubectl = async |args: &[&str]| site.s.run("kubectl", args).await.ok();

    kubectl(&["delete", "sts/db", "--cascade=orphan"]).await;
    site.kubectl(&["apply"], db("5Gi").annotation("headroom.io/allow-shrink", "true")).await.ok();
    site.s.await_ready("db").await;
    sandbox::until("Headroom to see the new set", || async {
        site.service
            .clusters()
            .await
            .iter()
            .any(|it| it.name == "db" && it.volumes[0].declared_bytes == 5 * GI)
    })
    .await;
    site.s.scale("db", 1).await;
    kubectl(&["delete", "pvc/data-db-1"]).await;

    assert_eq!(site.add_replica(1).await, 5);
}
