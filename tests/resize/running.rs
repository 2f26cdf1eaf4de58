//! The process: how it starts and stops, its modes, and what it does without Postgres or Kubernetes.

use sandbox::{Claim, GI, Options, Port, Sandbox, proto::PlanState, until};
use tonic::Code;

use crate::*;

#[tokio::test]
async fn grpcurl_needs_no_proto_file_to_learn_the_api_and_to_call_it() {
    const SERVICE: &str = "headroom.v1.StorageService";
    let s = with_db(1).await;
    let service = s.serve().await;
    assert_mentions(&service.grpcurl(&[], &["list"]).await.ok(), &[SERVICE, "grpc.health.v1.Health"]);
    assert_mentions(
        &service.grpcurl(&[], &["describe", SERVICE]).await.ok(),
        &["Growth cannot be undone", "QUOTA_EXCEEDED"],
    );
    let request = service.grpcurl(&[], &["describe", "headroom.v1.ResizeVolumeRequest"]).await.ok();
    assert_mentions(&request, &["validate_only", "Nothing is stored or changed"]);

    let call = async |method: &str, body: Value| service.grpcurl(&["-d", &body.to_string()], &[method]).await;
    assert_mentions(
        &call("grpc.health.v1.Health/Check", json!({"service": SERVICE})).await.ok(),
        &["\"SERVING\""],
    );
    let method = format!("{SERVICE}/ResizeVolume");
    let resize = |size| call(&method, json!({"namespace": s.namespace(), "cluster": "db", "size": size}));
    // The details are readable only if reflection also serves google.rpc.ErrorInfo.
    assert_mentions(
        &resize("5Gi").await.failed(),
        &["FailedPrecondition", "\"reason\": \"SHRINK_NOT_SUPPORTED\""],
    );
    let answer: Value = serde_json::from_str(&resize("15Gi").await.ok()).unwrap();
    assert_eq!(service.plan(answer["plan"]["id"].as_str().unwrap()).await.target_bytes, 15 * GI);
}

#[tokio::test]
async fn older_clients_find_reflection_under_v1alpha() {
    use tonic_reflection::pb::v1alpha::{
        ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
        server_reflection_request::MessageRequest,
    };
    let service = scenario().await.serve().await;
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut client = ServerReflectionClient::new(service.channel());
    let mut answers = client.server_reflection_info(tokio_stream::once(request)).await.unwrap().into_inner();
    assert_mentions(&format!("{:?}", answers.message().await), &["headroom.v1.StorageService"]);
}

#[tokio::test]
async fn an_accepted_plan_outlives_a_service_that_never_began_it() {
    let s = with_db(1).await;
    let api = s.service().args(&["--workers", "0"]).start().await;
    let plan = api.resize("db", "15Gi").await;
    assert_eq!(plan.state(), PlanState::Pending);
    api.kill();
    assert_eq!(changes(&s).await, [""; 0]);

    s.serve().await.succeeded(&plan).await;
    assert_claims(&s, &["data-db-0"], "15Gi").await;
}

#[tokio::test]
async fn sigterm_hands_a_plan_back_long_before_its_lease_would_end() {
    let s = with_db(1).await;
    // A webhook that never answers keeps the worker inside its first write, holding the lease.
    let port = Port::reserve();
    let webhook = tokio::net::TcpListener::bind(port.address()).await.unwrap();
    s.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": s.namespace()},
        "webhooks": [{
            "name": "silent.example.com",
            "clientConfig": {"url": format!("https://{port}")},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": s.namespace()}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumeclaims"]}],
            "matchConditions": [{"name": "real", "expression": "!request.dryRun"}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }],
    }))
    .await;
    let touch = || async { s.try_patch("pvc", "data-db-0", json!({})).await.is_err() };
    tokio::join!(until("the webhook to apply", touch), async { drop(webhook.accept().await) });

    let first = s.service().args(&["--lease", "10m"]).start().await;
    let plan = first.resize("db", "15Gi").await;
    let call = tokio::time::timeout(sandbox::PATIENCE, webhook.accept()).await.unwrap();

    assert!(first.terminate().await.success());
    s.delete("ValidatingWebhookConfiguration", s.namespace()).await;
    drop((call, webhook));
    s.serve().await.succeeded(&plan).await;
}

#[tokio::test]
async fn off_mode_reads_and_previews_but_refuses_new_plans_and_holds_active_ones() {
    let s = with_db(1).await;
    s.claim(Claim::new("files", "10Gi")).await;
    let plan = s.service().args(&["--workers", "0"]).start().await.resize("db", "15Gi").await;

    let off = s.service().env("HEADROOM_RESIZE_MODE", "off").start().await;
    assert_eq!(off.clusters().await.len(), 2);
    assert_eq!(off.accepted(dry(off.request("files", "15Gi"))).await.target_bytes, 15 * GI);
    off.refused(off.request("files", "15Gi"), Code::FailedPrecondition, "RESIZE_DISABLED").await;
    off.waiting(&plan, "RESIZE_DISABLED").await;
    assert_eq!((stored_plans(&off).await.len(), changes(&s).await), (1, vec![]));

    let _on = s.serve().await;
    off.succeeded(&plan).await;
}

#[tokio::test]
async fn with_postgres_down_a_call_is_unavailable_and_kubernetes_is_untouched() {
    let s = with_db(2).await;
    let postgres = s.sandbox.private_postgres().await;
    let service = s.service().database_url(&postgres.create_database().await).start().await;
    postgres.stop();
    let request = with_id("retried", service.request("db", "15Gi"));
    let message = service.refused(request.clone(), Code::Unavailable, "POSTGRES_UNAVAILABLE").await;
    assert!(!message.contains(postgres.password()));
    until("health to follow Postgres", || async { !service.is_serving().await }).await;

    postgres.restart().await;
    service.await_serving().await;
    assert_untouched(&s, &service).await;
    service.succeeded(&service.accepted(request).await).await;
}

#[tokio::test]
async fn with_postgres_frozen_a_call_is_unavailable_rather_than_endless() {
    let s = with_db(1).await;
    let postgres = s.sandbox.private_postgres().await;
    let service = s.service().database_url(&postgres.create_database().await).start().await;
    postgres.freeze();
    service.refused(service.request("db", "15Gi"), Code::Unavailable, "POSTGRES_UNAVAILABLE").await;
    assert!(s.writes().await.is_empty());
}

/// Two things in one test, since each needs a second control plane.
#[tokio::test]
async fn a_database_serves_one_kubernetes_and_without_that_one_a_call_is_unavailable() {
    let elsewhere = scenario().await;
    let s = Scenario::on(&Sandbox::start(Options::default()).await, HEADROOM).await;
    s.statefulset(db(1)).await;
    let service = s.serve().await;

    let misplaced = elsewhere.service().database_url(&s.database_url).spawn();
    assert!(!misplaced.exited().await.success());
    for scenario in [&s, &elsewhere] {
        let uid = scenario.get("namespace", "kube-system").await["metadata"]["uid"].take();
        assert_mentions(&misplaced.log(), &[uid.as_str().unwrap()]);
    }

    s.sandbox.control_plane.api_server.kill();
    service.refused(service.request("db", "15Gi"), Code::Unavailable, "KUBERNETES_UNAVAILABLE").await;
    assert_eq!(stored_plans(&service).await, []);
    assert_eq!(service.clusters().await.len(), 1);
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_and_is_named() {
    let s = scenario().await;
    for [flag, value] in [
        ["--resize-mode", "fast"],
        ["--lease", "10ms"],
        ["--max-size", "100"],
        ["--growth-factor", "0"],
        ["--listen", "nowhere"],
    ] {
        assert_mentions(&s.service().run(&["serve", flag, value]).await.failed(), &[flag]);
    }
    assert_mentions(
        &s.service().without_env("DATABASE_URL").run(&["serve"]).await.failed(),
        &["--database-url"],
    );
}
