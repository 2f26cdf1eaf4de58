//! Requests that cannot be understood or are not allowed. None may store or change anything.

use sandbox::{Claim, StatefulSet, notice, proto::ResizeMode, reason};
use tonic::Code;
use tonic_types::StatusExt;

use crate::*;

#[tokio::test]
async fn a_size_that_is_probably_a_slip_is_refused_with_a_hint() {
    let s = with_db(1).await;
    let service = s.serve().await;
    for (size, hint) in [
        ("150", "150Gi"),
        ("500m", "500Mi"),
        ("1,5Gi", "comma"),
        ("0Gi", "zero"),
        ("-5Gi", "negative"),
        ("99999999Ei", "8Ei"),
        ("large", "150Gi"),
        ("", "empty"),
    ] {
        let message =
            service.refused(service.request("db", size), Code::InvalidArgument, "INVALID_SIZE").await;
        assert_mentions(&message, &[hint]);
    }
    for relative in ["+5Gi", "+25%"] {
        let request = service.request("db", relative);
        assert_mentions(
            &service.refused(request, Code::InvalidArgument, "REQUEST_ID_REQUIRED").await,
            &["request_id"],
        );
    }
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn a_malformed_request_is_refused_by_the_name_of_its_field() {
    let s = with_db(1).await;
    let service = s.serve().await;
    let valid = || service.request("db", "15Gi");
    for (field, request) in [
        ("namespace", ResizeVolumeRequest { namespace: String::new(), ..valid() }),
        ("namespace", ResizeVolumeRequest { namespace: "../kube-system".into(), ..valid() }),
        ("cluster", ResizeVolumeRequest { cluster: String::new(), ..valid() }),
        ("request_id", with_id(&"x".repeat(129), valid())),
        ("request_id", with_id("a\0b", valid())),
        ("reason", ResizeVolumeRequest { reason: "x".repeat(1025), ..valid() }),
        ("mode", ResizeVolumeRequest { mode: 99, ..valid() }),
    ] {
        assert_mentions(&service.refused(request, Code::InvalidArgument, "INVALID_REQUEST").await, &[field]);
    }
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn a_name_that_finds_nothing_is_answered_with_near_names() {
    let s = scenario().await;
    s.statefulset(StatefulSet::new("orders-db").volume("pgdata", "10Gi")).await;
    let service = s.serve().await;

    let status = service.send(service.request("order-db", "15Gi")).await.unwrap_err();
    let info = status.get_details_error_info().unwrap();
    assert_eq!(
        (status.code(), &*info.reason, &*info.domain),
        (Code::NotFound, "CLUSTER_NOT_FOUND", "headroom.io")
    );
    assert_mentions(status.message(), &["order-db", "orders-db", s.namespace()]);

    let request = of_volume("data", service.request("orders-db", "15Gi"));
    assert_mentions(&service.refused(request, Code::NotFound, "VOLUME_NOT_FOUND").await, &["pgdata"]);

    let status = service.try_plan("0b0e7a52-5f5c-4d9e-9d55-3c1f4f6a7e21").await.unwrap_err();
    assert_eq!((status.code(), &*reason(&status)), (Code::NotFound, "PLAN_NOT_FOUND"));
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn a_namespace_that_the_service_does_not_watch_is_out_of_reach() {
    let (watched, other) = (scenario().await, with_db(1).await);
    let service = watched.serve().await;
    let request =
        ResizeVolumeRequest { namespace: other.namespace().into(), ..service.request("db", "15Gi") };
    service.refused(request, Code::NotFound, "CLUSTER_NOT_FOUND").await;
    assert_untouched(&other, &service).await;
}

#[tokio::test]
async fn an_ambiguous_name_is_refused_with_the_choices_and_a_kind_settles_it() {
    let s = with_db(1).await;
    s.claim(Claim::new("db", "10Gi")).await;
    let service = s.serve().await;
    let message =
        service.refused(service.request("db", "15Gi"), Code::InvalidArgument, "AMBIGUOUS_CLUSTER").await;
    assert_mentions(&message, &["StatefulSet", "PersistentVolumeClaim"]);

    for (kind, claim) in [("statefulset", "data-db-0"), ("STS", "data-db-0"), ("pvc", "db")] {
        let request = ResizeVolumeRequest { kind: kind.into(), ..service.request("db", "15Gi") };
        assert_eq!(claim_names(&service.accepted(dry(request)).await), [claim]);
    }
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn what_an_unknown_controller_manages_is_refused_unless_only_its_claims_are_to_grow() {
    let s = scenario().await;
    // A real object, or the garbage collector would take the dependents of a missing one.
    let owner =
        s.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "blocks"}})).await;
    let owned = json!({"metadata": {"ownerReferences": [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "blocks", "uid": owner["metadata"]["uid"], "controller": true},
    ]}});
    let set = s.statefulset(db(1).with(owned.clone())).await;
    s.claim(Claim::new("files", "10Gi").with(owned)).await;
    let service = s.serve().await;
    for name in ["db", "data-db-0", "files"] {
        let message =
            service.refused(service.request(name, "15Gi"), Code::FailedPrecondition, "UNKNOWN_OWNER").await;
        assert_mentions(&message, &["ConfigMap", "blocks", "claims_only"]);
    }
    assert_untouched(&s, &service).await;

    let plan =
        service.accepted(ResizeVolumeRequest { claims_only: true, ..service.request("db", "15Gi") }).await;
    notice(&plan, "OWNER_LEFT_ALONE");
    service.succeeded(&plan).await;
    assert_claims(&s, &["data-db-0"], "15Gi").await;
    assert_eq!(s.get("sts", "db").await["metadata"], set["metadata"]);
}

#[tokio::test]
async fn a_service_in_pvc_mode_refuses_the_modes_that_call_aws() {
    let s = with_db(1).await;
    let service = s.serve().await;
    for mode in [ResizeMode::Ebs, ResizeMode::Auto] {
        let request = ResizeVolumeRequest { mode: mode.into(), ..service.request("db", "15Gi") };
        service.refused(request, Code::FailedPrecondition, "MODE_NOT_ALLOWED").await;
    }
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn a_claim_that_admission_would_not_let_grow_stops_the_whole_request() {
    let s = with_db(2).await;
    s.refuse("persistentvolumeclaims", "request.name == 'data-db-1'", "frozen for the audit").await;
    let service = s.serve().await;
    let message =
        service.refused(service.request("db", "15Gi"), Code::FailedPrecondition, "KUBERNETES_REFUSED").await;
    assert_mentions(&message, &["data-db-1", "frozen for the audit"]);
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn validate_only_returns_the_plan_that_the_real_request_gets_and_stores_nothing() {
    let s = with_db(2).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let preview = service.accepted(dry(with_id("once", service.request("db", "15G")))).await;
    assert_eq!(preview.id, "");
    service
        .refused(dry(service.request("db", "5Gi")), Code::FailedPrecondition, "SHRINK_NOT_SUPPORTED")
        .await;
    assert_untouched(&s, &service).await;

    let plan = service.accepted(with_id("once", service.request("db", "15G"))).await;
    assert_ne!(plan.id, "");
    assert!(!plan.steps.is_empty() && !plan.notices.is_empty());
    assert_eq!((plan.claims, plan.steps, plan.notices), (preview.claims, preview.steps, preview.notices));
}

#[tokio::test]
async fn a_refusal_is_not_taken_for_a_quotas_because_of_a_name_or_a_message() {
    let s = scenario().await;
    s.claim(Claim::new("quota-reports", "10Gi")).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let plan = service.resize("quota-reports", "15Gi").await;
    s.refuse("persistentvolumeclaims", "true", "exceeded quota: of patience").await;
    let request = replacing(service.request("quota-reports", "20Gi"));
    service.refused(request, Code::FailedPrecondition, "KUBERNETES_REFUSED").await;

    let _worker = s.serve().await;
    assert_mentions(&service.waiting(&plan, "KUBERNETES_REFUSED").await.message, &["of patience"]);
}
