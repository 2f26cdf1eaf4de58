//! OpenShift's ClusterResourceQuota. A custom resource stands in for the view of it that OpenShift gives
//! each namespace, and nothing enforces it but Headroom.

use sandbox::{GI, quantity, reason};
use tonic::Code::FailedPrecondition;

use crate::*;

/// Puts these namespaces, each with what it uses, under the quota `team`.
async fn share(hard: i64, namespaces: &[(&Scenario, i64)]) {
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "appliedclusterresourcequotas.quota.openshift.io"},
        "spec": {
            "group": "quota.openshift.io", "scope": "Namespaced",
            "names": {"kind": "AppliedClusterResourceQuota", "plural": "appliedclusterresourcequotas"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {
                "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
            }}],
        },
    });
    let storage = |gib: i64| json!({"requests.storage": quantity(gib * GI)});
    let status = |used| json!({"hard": storage(hard), "used": storage(used)});
    let shares =
        namespaces.iter().map(|(s, used)| json!({"namespace": s.namespace(), "status": status(*used)}));
    let quota = json!({
        "apiVersion": "quota.openshift.io/v1", "kind": "AppliedClusterResourceQuota", "metadata": {"name": "team"},
        "spec": {"quota": {"hard": storage(hard)}},
        "status": {"total": status(namespaces.iter().map(|(_, used)| used).sum()), "namespaces": shares.collect::<Value>()},
    });
    namespaces[0].0.apply(definition).await;
    for (s, _) in namespaces {
        s.apply(quota.clone()).await;
    }
}

#[tokio::test]
async fn the_claims_are_refused_whole_on_what_a_namespace_out_of_sight_has_left() {
    let (s, unwatched) = tokio::join!(with_db(3), scenario());
    share(145, &[(&s, 30), (&unwatched, 100)]).await;
    let service = s.serve().await;

    let message = service.refused(service.request("db", "20Gi"), FailedPrecondition, "QUOTA_EXCEEDED").await;

    assert_mentions(&message, &["ClusterResourceQuota team", "need 30Gi", "has 15Gi", "raise it by 15Gi"]);
    assert_untouched(&s, &service).await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
}

#[tokio::test]
async fn plans_of_other_namespaces_count_and_of_two_that_race_one_is_accepted() {
    let (a, b) = tokio::join!(with_db(1), with_db(1));
    share(35, &[(&a, 10), (&b, 10)]).await;
    let both = format!("{},{}", a.namespace(), b.namespace());
    let start = || a.service().env("HEADROOM_NAMESPACES", &both).args(&["--workers", "0"]).start();
    let (first, second) = tokio::join!(start(), start());
    let request = |s: &Scenario, size| ResizeVolumeRequest {
        namespace: s.namespace().into(),
        ..first.request("db", size)
    };

    let answers = tokio::join!(first.send(request(&a, "20Gi")), second.send(request(&b, "20Gi")));

    let (loser, refusal) = match answers {
        (Ok(_), Err(refusal)) => (&b, refusal),
        (Err(refusal), Ok(_)) => (&a, refusal),
        both => panic!("{both:?}"),
    };
    assert_eq!(reason(&refusal), "QUOTA_EXCEEDED");
    assert_mentions(refusal.message(), &["10Gi promised to other plans"]);
    first.accepted(request(loser, "15Gi")).await;
}
