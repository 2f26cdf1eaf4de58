//! What would harm an operator is refused before anything is stored or changed.

use sandbox::{Claim, Provisioner, Scenario, StatefulSet, operators::Operator};
use serde_json::json;
use tonic::Code;

use crate::{HEADROOM, Site, assert_mentions, await_listing, claims_only, written};

#[tokio::test]
async fn claims_only_is_refused_where_it_does_harm_by_whichever_name() {
    for operator in [Operator::RabbitMq, Operator::Strimzi] {
        let site = Site::new(operator.cluster("bus").replicas(1)).await;
        for name in ["bus", &site.cluster.claims().await[0]] {
            let message =
                site.refused(claims_only(site.service.request(name, "15Gi")), "UNSAFE_FOR_OWNER").await;
            assert_mentions(&message, &[operator.kind(), "leave out claims_only"]);
        }
        site.assert_untouched().await;
    }
}

#[tokio::test]
async fn rabbitmq_is_not_raised_to_a_size_that_a_quota_or_a_class_forbids() {
    let limited = async {
        let site = Site::new(Operator::RabbitMq.cluster("queue")).await;
        let spec = json!({"hard": {"requests.storage": "27Gi"}});
        site.s.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "disks"}, "spec": spec})).await;
        site.s
            .await_object("quota", "disks", |quota| quota["status"]["used"]["requests.storage"] == "20Gi")
            .await;
        (site, "QUOTA_EXCEEDED")
    };
    let fixed = async {
        (Site::new(Operator::RabbitMq.cluster("queue").class("fixed")).await, "CLASS_NOT_EXPANDABLE")
    };
    for (site, reason) in <[_; 2]>::from(tokio::join!(limited, fixed)) {
        site.refused(site.request("15Gi"), reason).await;
        site.assert_untouched().await;

        site.cluster.declare("15Gi").await;
        assert_mentions(&site.cluster.harm().await.concat(), &["left the StatefulSet deleted"]);
        assert_eq!(site.cluster.sets().await, [""; 0]);
    }
}

#[tokio::test]
async fn rabbitmq_is_not_raised_while_a_claim_is_unbound_or_no_replica_has_one() {
    let site = Site::new(Operator::RabbitMq.cluster("queue").replicas(1)).await;
    site.s.provisioner("*", Provisioner::Held);
    site.cluster.patch(json!({"spec": {"replicas": 2}})).await;
    site.s.await_object("pvc", "persistence-queue-server-1", |_| true).await;
    let message = site.refused(site.request("15Gi"), "UNSAFE_FOR_OWNER").await;
    assert_mentions(&message, &["persistence-queue-server-1 is not bound"]);

    site.cluster.patch(json!({"spec": {"replicas": 0}})).await;
    site.cluster.await_ready().await;
    assert_mentions(
        &site.refused(site.request("15Gi"), "UNSAFE_FOR_OWNER").await,
        &["no replica has a claim"],
    );
    site.assert_untouched().await;
}

#[tokio::test]
async fn a_size_that_the_resources_schema_or_admission_refuses_grows_no_claim() {
    let site = Site::new(Operator::Zalando.cluster("orders-db").replicas(1)).await;

    let message = site.refused(site.request("15000001k"), "KUBERNETES_REFUSED").await;
    assert_mentions(&message, &["spec.volume.size", "nothing was changed"]);

    site.s.refuse("postgresqls", "true", "ask the database team").await;
    assert_mentions(
        &site.refused(site.request("15Gi"), "KUBERNETES_REFUSED").await,
        &["ask the database team"],
    );
    site.assert_untouched().await;
}

#[tokio::test]
async fn an_unknown_controller_is_named_and_gets_only_claims_only() {
    let s = Scenario::new(HEADROOM).await;
    let owner = json!({"apiVersion": "blocks.example.com/v1", "kind": "InstanceSet", "name": "mongo", "uid": "1", "controller": true});
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    s.statefulset(StatefulSet::new("db").volume("data", "10Gi").with(owned.clone())).await;
    s.claim(Claim::new("single", "10Gi").with(owned)).await;
    let service = s.serve().await;

    for name in ["db", "data-db-0", "single"] {
        let message =
            service.refused(service.request(name, "15Gi"), Code::FailedPrecondition, "UNKNOWN_OWNER").await;
        assert_mentions(&message, &["InstanceSet.blocks.example.com mongo", "--owners", "claims_only"]);
    }
    service.succeeded(&service.accepted(claims_only(service.request("db", "15Gi"))).await).await;
    assert_eq!(written(&s).await, ["patch persistentvolumeclaims"]);
}

#[tokio::test]
async fn a_statefulset_with_an_operators_labels_and_no_resource_is_never_replaced() {
    let s = Scenario::new(HEADROOM).await;
    let set = |name, labels| {
        StatefulSet::new(name).volume("data", "10Gi").with(json!({"metadata": {"labels": labels}}))
    };
    let operators =
        Operator::ALL.map(|operator| (format!("{operator:?}").to_lowercase(), operator.labels("gone")));
    let relabelled = ("relabelled".to_owned(), json!({"application": "spilo", "version": "gone"}));
    let sets = Vec::from_iter(operators.into_iter().chain([relabelled]));
    for (name, labels) in &sets {
        s.create(set(name, labels).replicas(0)).await;
    }
    let service = s.serve().await;

    for (name, _) in &sets {
        service.refused(service.request(name, "15Gi"), Code::FailedPrecondition, "UNKNOWN_OWNER").await;
    }
    service
        .refused(
            claims_only(service.request("rabbitmq", "15Gi")),
            Code::FailedPrecondition,
            "UNSAFE_FOR_OWNER",
        )
        .await;
    assert_eq!(written(&s).await, [""; 0]);
}

#[tokio::test]
async fn a_resource_that_may_not_be_read_protects_its_statefulset_and_breaks_nothing_else() {
    let s = Scenario::new(HEADROOM).await;
    let (cluster, _) = tokio::join!(
        s.operated(Operator::Zalando.cluster("orders-db").replicas(1)),
        s.statefulset(StatefulSet::new("plain").volume("data", "10Gi"))
    );
    // A rule of no use gives this test a role of its own to take Zalando out of.
    let mark = json!({"apiGroups": [s.namespace()], "resources": ["marks"], "verbs": ["get"]});
    let rbac = json!({"extraRules": [mark]});
    let user = s.sandbox.identity_for(&json!({"rbac": rbac})).await.user;
    let roles = s.list("clusterrole").await;
    let role =
        roles.iter().find(|role| role["rules"].as_array().is_some_and(|all| all.contains(&mark))).unwrap();
    let grant = async |allowed: bool| {
        let rules = role["rules"].as_array().unwrap().iter();
        let rules = Vec::from_iter(rules.filter(|rule| allowed || rule["apiGroups"][0] != "acid.zalan.do"));
        s.patch("clusterrole", role["metadata"]["name"].as_str().unwrap(), json!({"rules": rules})).await;
        let spec = json!({"user": user, "resourceAttributes": {"verb": "get", "group": "acid.zalan.do", "resource": "postgresqls"}});
        let review =
            json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        sandbox::until("the role to change", || async {
            s.create(review.clone()).await["status"]["allowed"] == allowed
        })
        .await;
    };
    grant(false).await;
    let service = s.service().chart_value("rbac", rbac).start().await;

    await_listing(
        &service,
        &["orders-db StatefulSet 1: pgdata 10×1 UNKNOWN_OWNER", "plain StatefulSet 1: data 10×1"],
    )
    .await;
    let message = service
        .refused(service.request("orders-db", "15Gi"), Code::FailedPrecondition, "UNKNOWN_OWNER")
        .await;
    assert_mentions(&message, &["Zalando", "may not read"]);
    service.succeeded(&service.resize("plain", "15Gi").await).await;

    grant(true).await;
    assert_eq!(service.succeeded(&service.resize("orders-db", "15Gi").await).await.kind, "postgresql");
    cluster.assert_unharmed().await;
}
