//! In mode `ebs` the disks grow first, and the operator's procedure follows.

use futures::future::join_all;
use sandbox::{
    GI, Scenario,
    ec2::{Ec2, Stage, disk_of},
    notice,
    operators::Operator,
    proto::{CancelPlanRequest, PlanState},
};
use serde_json::json;

use crate::{HEADROOM, Site, assert_mentions, written};

/// A cluster of one replica, and its first disk.
async fn on_ebs(operator: Operator, expandable: bool) -> (Site, Ec2, String) {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let class = ec2.class("gp3", "gp3");
    let class = s.class(if expandable { class } else { class.fixed() }).await;
    let cluster = s.operated(operator.cluster("db").replicas(1).class(&class)).await;
    let disk = disk_of(&s, &cluster.claims().await[0]).await;
    (Site::around(ec2.service(&s).start().await, cluster, s).await, ec2, disk)
}

#[tokio::test]
async fn the_resource_is_raised_only_once_the_disk_has_grown() {
    join_all([Operator::Zalando, Operator::RabbitMq].map(async |operator| {
        let (site, ec2, disk) = on_ebs(operator, true).await;
        ec2.hold(&disk, Stage::Modifying);
        let plan = site.service.accepted(site.request("15Gi")).await;
        site.service.waiting(&plan, "EBS_MODIFYING").await;
        assert_eq!(written(&site.s).await, [""; 0]);

        ec2.release(&disk);

        site.service.succeeded(&plan).await;
        site.assert_sizes(15, 15, 15).await;
        assert_eq!(ec2.modifications(&disk).len(), 1);
    }))
    .await;
}

#[tokio::test]
async fn on_a_class_that_forbids_expansion_the_resource_and_the_requests_stay() {
    join_all([Operator::Zalando, Operator::Strimzi, Operator::Prometheus].map(async |operator| {
        let (site, _ec2, _) = on_ebs(operator, false).await;

        let plan = site.grow(site.request("15Gi")).await;

        assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["allowVolumeExpansion"]);
        site.assert_sizes(15, 10, 10).await;
        assert_eq!(site.s.requested(&plan.claims[0].name).await, 10 * GI);
    }))
    .await;
}

#[tokio::test]
async fn rabbitmq_is_not_raised_into_a_quota_that_filled_while_the_disk_grew() {
    let (site, ec2, disk) = on_ebs(Operator::RabbitMq, true).await;
    ec2.hold(&disk, Stage::Modifying);
    let plan = site.service.accepted(site.request("15Gi")).await;
    site.service.waiting(&plan, "EBS_MODIFYING").await;
    let spec = json!({"hard": {"requests.storage": "12Gi"}});
    site.s
        .create(
            json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": spec}),
        )
        .await;

    ec2.release(&disk);

    assert_mentions(&site.service.waiting(&plan, "QUOTA_EXCEEDED").await.message, &["tight"]);
    assert_eq!(written(&site.s).await, [""; 0]);
    let cancel = CancelPlanRequest { id: plan.id.clone(), ..Default::default() };
    site.service.client().cancel_plan(cancel).await.unwrap();
    let cancelled = site.service.await_state(&plan, PlanState::Cancelled).await;
    assert_mentions(notice(&cancelled, "REQUEST_UNCHANGED"), &[&plan.claims[0].name, "same size again"]);

    site.s.patch("quota", "tight", json!({"spec": {"hard": {"requests.storage": "15Gi"}}})).await;
    site.s.await_object("quota", "tight", |it| it["status"]["hard"]["requests.storage"] == "15Gi").await;
    site.grow(site.request("15Gi")).await;
    assert_eq!(ec2.modifications(&disk).len(), 1);
}
