//! A VolumeAttributesClass, alone or with a size.

use sandbox::{
    GI, Resizer,
    ec2::{Ec2, disk_of},
    notice,
    operators::Operator,
    proto::{BatchState, CreateBatchRequest, EbsSettings, ResizeVolumeRequest},
};
use serde_json::Value;

use crate::*;

const DRIVER: &str = "disk.csi.example.com";

fn with_class(service: &Service, cluster: &str, size: &str, class: &str) -> ResizeVolumeRequest {
    ResizeVolumeRequest { attributes_class: class.into(), ..service.request(cluster, size) }
}

async fn current(s: &Scenario, claim: &str) -> Value {
    s.get("pvc", claim).await["status"]["currentVolumeAttributesClassName"].take()
}

async fn in_template(s: &Scenario, set: &str) -> Value {
    s.get("sts", set).await["spec"]["volumeClaimTemplates"][0]["spec"]["volumeAttributesClassName"].take()
}

#[tokio::test]
async fn a_class_reaches_every_replica_and_only_then_the_template_and_the_pods_stay() {
    let s = Scenario::new(HEADROOM).await;
    let (fast, _) = tokio::join!(s.attributes_class("fast", DRIVER), s.statefulset(db("db").replicas(2)));
    s.resizer("data-db-1", Resizer::Held);
    let (service, pods) = (s.serve().await, s.uids("Pod").await);

    let plan = service.accepted(with_class(&service, "db", "", &fast)).await;
    service.waiting(&plan, "DISK_MODIFYING").await;
    s.resizer("data-db-1", Resizer::Error("the backend is busy"));
    assert_mentions(
        &service.waiting(&plan, "RESIZE_ERROR").await.message,
        &["data-db-1", "the backend is busy"],
    );
    assert_eq!(in_template(&s, "db").await, Value::Null);
    s.resizer("data-db-1", Resizer::Working);

    assert_eq!(service.succeeded(&plan).await.attributes_class, fast);
    for class in [current(&s, "data-db-0").await, current(&s, "data-db-1").await, in_template(&s, "db").await]
    {
        assert_eq!(class, fast);
    }
    assert_eq!((s.declared("db", "data").await, s.uids("Pod").await), (10 * GI, pods));
    notice(&service.accepted(with_class(&service, "db", "", &fast)).await, "NOTHING_TO_DO");
}

#[tokio::test]
async fn on_ebs_a_class_and_a_size_are_one_write_and_one_modification_even_in_mode_ebs() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let (class, fast) =
        tokio::join!(s.class(ec2.class("ebs", "gp3")), s.attributes_class("fast", "ebs.csi.aws.com"));
    s.statefulset(db_on("db", &class)).await;
    let service = ec2.service(&s).start().await;

    let line = format!("resize db 20Gi --attributes-class {fast} --yes");
    assert_mentions(
        &plugin(&s, &service, &line).await.ok(),
        &[&format!("to 20Gi, VolumeAttributesClass {fast}")],
    );
    let modifications = ec2.modifications(&disk_of(&s, "data-db-0").await);
    assert_eq!(
        Vec::from_iter(modifications.iter().map(|it| (it.target.gib, it.target.iops))),
        [(20, Some(6000))]
    );
    let writes = s.writes().await;
    assert_eq!(
        writes.iter().filter(|it| it.resource == "persistentvolumeclaims" && it.code < 300).count(),
        1
    );
    assert_eq!((s.declared("db", "data").await, in_template(&s, "db").await), (20 * GI, fast.into()));
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_any_claim_changes() {
    let s = fleet("a").await;
    let (fast, foreign) =
        tokio::join!(s.attributes_class("fast", DRIVER), s.attributes_class("foreign", "other.example.com"));
    s.try_apply(Claim::new("applied", "1Gi"), "kubectl", true).await.unwrap();
    let (_rabbit, _) =
        tokio::join!(s.operated(Operator::RabbitMq.cluster("queue").replicas(1)), s.await_bound("applied"));
    let service = s.serve().await;
    let ebs = Some(EbsSettings { iops: 4000, ..Default::default() });
    for (request, reason, named) in [
        (with_class(&service, "a", "20Gi", "absent"), "ATTRIBUTES_CLASS_UNUSABLE", "does not exist"),
        (with_class(&service, "a", "20Gi", &foreign), "ATTRIBUTES_CLASS_UNUSABLE", "other.example.com"),
        (with_class(&service, "a", "", "../secrets"), "INVALID_REQUEST", "not a Kubernetes name"),
        (
            ResizeVolumeRequest { ebs, ..with_class(&service, "a", "", &fast) },
            "INVALID_REQUEST",
            "EBS settings",
        ),
        (with_class(&service, "applied", "", &fast), "UNSAFE_FOR_SOURCE", "spec.volumeAttributesClassName"),
        (with_class(&service, "queue", "", &fast), "UNSAFE_FOR_OWNER", "does not tolerate"),
    ] {
        assert_mentions(&refusal(service.send(request).await, reason), &[named]);
    }
    assert!(s.writes().await.is_empty());
}

#[tokio::test]
async fn a_quota_of_the_class_is_checked_for_all_replicas_together() {
    let s = Scenario::new(HEADROOM).await;
    let (fast, _) = tokio::join!(s.attributes_class("fast", DRIVER), s.statefulset(db("db").replicas(2)));
    let scope = json!({"scopeName": "VolumeAttributesClass", "operator": "In", "values": [fast]});
    let spec = json!({"hard": {"requests.storage": "15Gi"}, "scopeSelector": {"matchExpressions": [scope]}});
    s.create(
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "fast"}, "spec": spec}),
    )
    .await;
    s.await_object("ResourceQuota", "fast", |it| it["status"]["used"].is_object()).await;
    let service = s.serve().await;

    assert_mentions(
        &refusal(service.send(with_class(&service, "db", "", &fast)).await, "QUOTA_EXCEEDED"),
        &["need 20Gi"],
    );
}

#[tokio::test]
async fn a_template_that_a_source_or_an_operator_holds_keeps_its_class_and_still_gets_the_size() {
    let s = Scenario::new(HEADROOM).await;
    let fast = s.attributes_class("fast", DRIVER).await;
    s.try_apply(db("db"), "helm", true).await.unwrap();
    let (postgres, _) =
        tokio::join!(s.operated(Operator::Zalando.cluster("pg").replicas(1)), s.await_ready("db"));
    let service = s.serve().await;

    for cluster in ["db", "pg"] {
        let plan =
            service.succeeded(&service.accepted(with_class(&service, cluster, "15Gi", &fast)).await).await;
        assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["new replicas", &fast]);
        assert_eq!(current(&s, &plan.claims[0].name).await, fast);
    }
    assert_eq!((in_template(&s, "db").await, s.declared("db", "data").await), (Value::Null, 15 * GI));
    assert_eq!(postgres.declared().await, 15 * GI);
    s.try_apply(StatefulSet::new("db").parallel().volume("data", "15Gi"), "helm", false).await.unwrap();
}

#[tokio::test]
async fn a_plan_says_when_no_resizer_comes_fails_when_the_driver_refuses_and_does_not_fight_another_writer() {
    let s = fleet("ab").await;
    let (fast, slow) = tokio::join!(s.attributes_class("fast", DRIVER), s.attributes_class("slow", DRIVER));
    s.resizer("*", Resizer::Absent);
    let service = s.serve().await;
    let [a, b] = join_all(["a", "b"].map(|name| service.accepted(with_class(&service, name, "", &fast))))
        .await
        .try_into()
        .unwrap();
    tokio::join!(service.waiting(&a, "NO_RESIZER"), service.waiting(&b, "NO_RESIZER"));

    s.resizer("data-a-0", Resizer::Infeasible("6000 IOPS are too many"));
    assert_mentions(&service.failed(&a, "ATTRIBUTES_CLASS_UNUSABLE").await, &["too many"]);
    refusal(service.send(with_class(&service, "a", "", &fast)).await, "ATTRIBUTES_CLASS_UNUSABLE");
    s.patch("pvc", "data-b-0", json!({"spec": {"volumeAttributesClassName": slow}})).await;
    service.failed(&b, "OWNER_REVERTED").await;
    assert_eq!([in_template(&s, "a").await, in_template(&s, "b").await], [Value::Null, Value::Null]);
}

#[tokio::test]
async fn a_claim_goes_back_to_its_class_after_the_driver_has_refused_another() {
    let s = fleet("a").await;
    let (fast, slow) = tokio::join!(s.attributes_class("fast", DRIVER), s.attributes_class("slow", DRIVER));
    let service = s.serve().await;
    let ask = async |class| service.accepted(with_class(&service, "a", "", class)).await;
    service.succeeded(&ask(&slow).await).await;
    s.resizer("*", Resizer::Infeasible("6000 IOPS are too many"));
    service.failed(&ask(&fast).await, "ATTRIBUTES_CLASS_UNUSABLE").await;

    service.succeeded(&ask(&slow).await).await;
    assert_eq!(s.get("pvc", "data-a-0").await["spec"]["volumeAttributesClassName"], slow);
}

#[tokio::test]
async fn a_batch_gives_each_volume_the_class() {
    let s = fleet("ab").await;
    let (fast, service) = tokio::join!(s.attributes_class("fast", DRIVER), s.serve());
    let batch = service
        .batch(CreateBatchRequest { attributes_class: fast.clone(), ..service.batch_request("") })
        .await;
    service.batch_in(&batch, BatchState::Succeeded).await;
    assert_eq!((current(&s, "data-b-0").await, requests(&s, "ab").await), (fast.into(), vec![10, 10]));
}
