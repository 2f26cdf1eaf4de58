//! What one caller can ask of a replica.

use futures::{StreamExt, stream::FuturesUnordered};
use sandbox::{Scenario, eventually, proto::*, reason, until};
use tokio::{io::AsyncReadExt, net::TcpStream};
use tonic::Code;
use tonic_types::StatusExt;

use crate::{HEADROOM, callers::*, metrics, scenario};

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
    let service = s.service().args(&AUTH).args(&["--rate-limit", "1", "--auth-cache", "1h"]).start().await;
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

#[tokio::test]
async fn a_plan_finishes_in_the_middle_of_a_flood_of_calls() {
    let s = scenario().await;
    s.claim(sandbox::Claim::new("other", "10Gi")).await;
    let unlimited = ["--rate-limit", "0", "--max-calls", "0", "--kubernetes-concurrency", "2"];
    let (service, metrics) = metrics::serve(s.service().args(&unlimited)).await;
    let trial = ResizeVolumeRequest { validate_only: true, ..service.request("other", "15Gi") };
    let flood = futures::future::join_all((0..200).map(|_| async {
        loop {
            let _ = service.send(trial.clone()).await;
        }
    }));

    s.resizer("*", sandbox::Resizer::Absent);
    let plan = service.resize("db", "15Gi").await;
    let finish = async {
        let answered = r#"headroom_rpcs_total{method="ResizeVolume",code="OK"}"#;
        until("the flood to be under way", || async { metrics.value(answered).await > Some(20.0) }).await;
        s.resizer("*", sandbox::Resizer::Working);
        service.succeeded(&plan).await
    };
    tokio::select! {
        _ = flood => unreachable!(),
        _ = finish => assert_eq!(s.declared("db", "data").await, 15 * sandbox::GI),
    }
}
