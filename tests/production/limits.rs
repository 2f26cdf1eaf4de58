//! What one caller can ask of a replica.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use futures::{StreamExt, stream::FuturesUnordered};
use sandbox::{Claim, GI, Port, Resizer, Scenario, eventually, proto::*, reason, until};
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    net::{TcpListener, TcpStream},
};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_types::StatusExt;

use crate::{HEADROOM, callers::*, scenario};

#[tokio::test]
async fn an_oversized_request_or_field_is_refused_by_name() {
    let s = scenario().await;
    let service = s.serve().await;
    let long = |length| "x".repeat(length);
    let base = || ResizeVolumeRequest { validate_only: true, ..service.request("db", "15Gi") };

    let huge = ResizeVolumeRequest { reason: long(1 << 20), ..base() };
    assert!(
        service.refused(huge, Code::ResourceExhausted, "REQUEST_TOO_LARGE").await.contains("65536 bytes")
    );
    for (field, request) in [
        ("namespace", ResizeVolumeRequest { namespace: long(5000), ..base() }),
        ("cluster", ResizeVolumeRequest { cluster: long(5000), ..base() }),
        ("kind", ResizeVolumeRequest { kind: long(5000), ..base() }),
        ("volume", ResizeVolumeRequest { volume: long(5000), ..base() }),
        ("size", ResizeVolumeRequest { size: "1".repeat(5000), ..base() }),
        ("request_id", ResizeVolumeRequest { request_id: long(129), ..base() }),
        ("reason", ResizeVolumeRequest { reason: long(1025), ..base() }),
    ] {
        let status = service.send(request).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{field}: {}", status.message());
        assert!(status.message().contains(field) && status.message().len() < 500, "{}", status.message());
    }
    service.accepted(ResizeVolumeRequest { request_id: long(128), reason: long(1024), ..base() }).await;

    for (field, request) in [
        ("label_selector", ListClustersRequest { label_selector: long(5000), ..Default::default() }),
        ("page_token", ListClustersRequest { page_token: long(5000), ..Default::default() }),
        ("page_size", ListClustersRequest { page_size: -1, ..Default::default() }),
    ] {
        let message =
            denied(service.client().list_clusters(request).await, Code::InvalidArgument, "INVALID_REQUEST");
        assert!(message.contains(field) && message.len() < 500, "{message}");
    }
}

#[tokio::test]
async fn a_long_token_fits_in_the_headers_and_an_endless_one_does_not() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.serve().await;
    version(&with_token(service.channel(), &"x".repeat(40_000))).await.unwrap();
    version(&with_token(service.channel(), &"x".repeat(70_000))).await.unwrap_err();
    until("the service to answer again", || service.is_serving()).await;
}

#[tokio::test]
async fn a_page_holds_a_thousand_at_most_and_a_forged_token_is_the_callers_error() {
    let s = scenario().await;
    s.statefulset(sandbox::StatefulSet::new("other").volume("data", "1Gi")).await;
    let service = s.service().args(&["--workers", "0", "--rate-limit", "0"]).start().await;
    service.succeeded(&service.resize("db", "10Gi").await).await;
    let copies = "INSERT INTO plans SELECT (jsonb_populate_record(plans, jsonb_build_object('id', gen_random_uuid()))).*
                  FROM plans, generate_series(1, 1000)";
    sqlx::raw_sql(copies).execute(&mut s.database().await).await.unwrap();
    let plans = async |page_size, page_token| {
        let request = ListPlansRequest { page_size, page_token, ..Default::default() };
        service.client().list_plans(request).await.map(|page| page.into_inner())
    };
    let clusters = async |page_token| {
        let request = ListClustersRequest { page_size: 1, page_token, ..Default::default() };
        service.client().list_clusters(request).await.map(|page| page.into_inner())
    };
    let page = plans(i32::MAX, String::new()).await.unwrap();
    assert_eq!(page.plans.len(), 1000);

    // Every byte of a real token in turn, since what a token holds reaches SQL and the caches.
    for token in [page.next_page_token, clusters(String::new()).await.unwrap().next_page_token] {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap();
        assert!(!bytes.is_empty());
        for (index, byte) in
            (0..bytes.len()).flat_map(|index| [0, b'9', b'-', b'\''].map(|byte| (index, byte)))
        {
            let forged =
                BASE64_URL_SAFE_NO_PAD.encode([&bytes[..index], &[byte], &bytes[index + 1..]].concat());
            for status in
                [plans(1, forged.clone()).await.err(), clusters(forged).await.err()].iter().flatten()
            {
                assert_eq!(reason(status), "INVALID_REQUEST", "byte {index} as {byte}: {status}");
            }
        }
    }
}

#[tokio::test]
async fn a_caller_past_its_rate_is_told_when_to_return_and_others_are_served() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.service().args(&AUTH).args(&["--rate-limit", "1"]).start().await;
    let eager = user(&s, &service, "viewer");
    for _ in 0..5 {
        version(&eager).await.expect("a burst of five");
    }
    let status = eventually("a refusal", || async { version(&eager).await.err() }).await;
    assert!(status.get_details_retry_info().and_then(|info| info.retry_delay).is_some());
    assert!(denied::<()>(Err(status), Code::ResourceExhausted, "RATE_LIMITED").contains("--rate-limit"));

    version(&user(&s, &service, "resizer")).await.unwrap();
    assert!(service.is_serving().await);
    until("the rate to allow another call", || async { version(&eager).await.is_ok() }).await;
}

#[tokio::test]
async fn a_run_of_bad_tokens_stops_reaching_kubernetes_and_known_callers_go_on() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.service().args(&AUTH).args(&["--rate-limit", "1", "--auth-cache", "0s"]).start().await;
    let known = user(&s, &service, "viewer");
    version(&known).await.unwrap();
    until("bad tokens to be turned away unreviewed", || async {
        let client = with_token(service.channel(), &uuid::Uuid::new_v4().to_string());
        reason(&version(&client).await.unwrap_err()) == "RATE_LIMITED"
    })
    .await;
    version(&known).await.unwrap();
}

#[tokio::test]
async fn a_caller_has_only_so_many_watches_and_closing_one_frees_its_place() {
    let s = scenario().await;
    grant(&s, "headroom-viewer", "viewers").await;
    let service = s.service().args(&AUTH).args(&["--max-watches", "2", "--workers", "0"]).start().await;
    let (admin, viewer) = (user(&s, &service, "admin"), user(&s, &service, "viewer"));
    let plan = accepted(&admin, resize(s.namespace(), "db", "15Gi")).await;
    let watch =
        async |client: &Client| client.clone().watch_plan(WatchPlanRequest { id: plan.id.clone() }).await;

    let (first, _second) = (watch(&viewer).await.unwrap(), watch(&viewer).await.unwrap());
    denied(watch(&viewer).await, Code::ResourceExhausted, "TOO_MANY_WATCHES");
    version(&viewer).await.unwrap();
    watch(&admin).await.unwrap();
    drop(first);
    until("the place to be free", || async { watch(&viewer).await.is_ok() }).await;
}

#[tokio::test]
async fn health_needs_no_credentials_and_still_has_limits() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.service().args(&AUTH).args(&["--max-watches", "1"]).start().await;
    let health = || HealthClient::new(service.channel());
    let huge = HealthCheckRequest { service: "x".repeat(5000) };
    until("a refusal by size", || async {
        health().check(huge.clone()).await.unwrap_err().code() == Code::OutOfRange
    })
    .await;

    let _open =
        eventually("a watch", || async { health().watch(HealthCheckRequest::default()).await.ok() }).await;
    denied(health().watch(HealthCheckRequest::default()).await, Code::ResourceExhausted, "TOO_MANY_WATCHES");
}

#[tokio::test]
async fn a_call_past_the_concurrency_limit_is_refused_while_the_others_still_wait() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.service().args(&["--max-calls", "2"]).start().await;
    let mut blocker = s.database().await;
    sqlx::raw_sql("BEGIN; LOCK TABLE plans").execute(&mut blocker).await.unwrap();

    let client = without_token(service.channel());
    let mut calls: FuturesUnordered<_> =
        (0..3).map(|_| call(&client, "ListPlans", Target::default())).collect();
    denied(calls.next().await.unwrap(), Code::ResourceExhausted, "TOO_MANY_CALLS");
    drop(blocker);
    while let Some(answer) = calls.next().await {
        assert!(answer.is_ok() || answer.is_err_and(|status| status.code() == Code::Unavailable));
    }
    until("the places to be free", || async { version(&client).await.is_ok() }).await;
}

#[tokio::test]
async fn a_connection_past_the_limit_is_closed_and_the_earlier_one_works_on() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.service().args(&["--max-connections", "1"]).start().await;
    let mut second = TcpStream::connect(service.port.address()).await.unwrap();
    // A connection that is served gets HTTP/2 settings first.
    assert_eq!(second.read(&mut [0]).await.unwrap(), 0);
    assert!(service.is_serving().await);
}

/// Makes the API server hang on every change to one claim, by a webhook that never answers.
async fn hang_on(s: &Scenario, claim: &str, silent: &Port) {
    s.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": s.namespace()},
        "webhooks": [{
            "name": "silent.example.com",
            "clientConfig": {"url": format!("https://{silent}")},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": s.namespace()}},
            "matchConditions": [{"name": "one-claim", "expression": format!("request.name == '{claim}'")}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }],
    }))
    .await;
}

#[tokio::test]
async fn a_plan_finishes_while_a_flood_of_calls_is_stuck_on_kubernetes() {
    let s = scenario().await;
    s.claim(Claim::new("slow", "10Gi")).await;
    s.resizer("*", Resizer::Absent);
    let service = s.service().args(&["--rate-limit", "0", "--kubernetes-concurrency", "2"]).start().await;
    let plan = service.resize("db", "15Gi").await;

    let port = Port::reserve();
    let silent = TcpListener::bind(port.address()).await.unwrap();
    hang_on(&s, "slow", &port).await;
    let trial = ResizeVolumeRequest { validate_only: true, ..service.request("slow", "15Gi") };
    let flood = futures::future::join_all((0..40).map(|_| async {
        loop {
            let _ = service.send(trial.clone()).await;
        }
    }));
    let finish = async {
        let _stuck = silent.accept().await.unwrap();
        s.resizer("*", Resizer::Working);
        service.succeeded(&plan).await
    };
    let plan = tokio::select! { _ = flood => unreachable!(), plan = finish => plan };
    assert!(plan.history.iter().all(|entry| entry.reason != "KUBERNETES_UNAVAILABLE"), "{plan:#?}");
    assert_eq!(s.declared("db", "data").await, 15 * GI);
}
