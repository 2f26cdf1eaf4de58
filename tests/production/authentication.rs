//! Who a caller is.

use sandbox::{Port, Resizer, Scenario, proto::PlanState};
use serde_json::json;
use tonic::Code;

use crate::{HEADROOM, callers::*, log_lines, scenario};

#[tokio::test]
async fn every_method_refuses_a_missing_or_bad_token_and_changes_nothing() {
    let s = scenario().await;
    s.resizer("*", Resizer::Absent);
    let service = s.service().args(&AUTH).start().await;
    let admin = user(&s, &service, "admin");
    let plan = accepted(&admin, resize(s.namespace(), "db", "12Gi")).await;
    let target = Target { namespace: s.namespace(), cluster: "db", plan: &plan.id, batch: "abcd" };

    let token = s.sandbox.control_plane.token("admin");
    let header = |value: &str| with_header(service.channel(), "authorization", value);
    for (client, reason) in [
        (without_token(service.channel()), "NO_CREDENTIALS"),
        (header("Bearer not-a-token"), "BAD_CREDENTIALS"),
        (header("Bearer "), "BAD_CREDENTIALS"),
        (header(token), "BAD_CREDENTIALS"),
        (header(&format!("Basic {token}")), "BAD_CREDENTIALS"),
    ] {
        for method in METHODS {
            let message = denied(call(&client, method, target).await, Code::Unauthenticated, reason);
            assert!(!message.contains(token), "{message}");
        }
    }

    s.resizer("*", Resizer::Working);
    assert_eq!(succeeded(&admin, &plan).await.target_size, "12Gi");
}

#[tokio::test]
async fn health_and_reflection_need_no_credentials_and_show_no_method_that_goes_untested() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.service().args(&AUTH).start().await;
    assert!(service.grpcurl(&[], &["grpc.health.v1.Health/Check"]).await.ok().contains("\"SERVING\""));
    let listed = service.grpcurl(&[], &["list", "headroom.v1.StorageService"]).await.ok();
    assert_eq!(listed.lines().filter_map(|line| line.rsplit('.').next()).collect::<Vec<_>>(), METHODS);
}

#[tokio::test]
async fn a_plan_records_the_verified_name_and_a_request_id_belongs_to_its_caller() {
    let s = scenario().await;
    s.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}})).await;
    grant(&s, "headroom-resizer", "system:serviceaccounts").await;
    let service = s.service().args(&AUTH).start().await;
    let robot = with_token(service.channel(), &s.token_for("robot").await);

    let request = |size| sandbox::proto::ResizeVolumeRequest {
        request_id: "one".into(),
        ..resize(s.namespace(), "db", size)
    };
    let plan = accepted(&robot, request("12Gi")).await;
    assert_eq!(
        succeeded(&robot, &plan).await.requested_by,
        format!("system:serviceaccount:{}:robot", s.namespace())
    );

    let other = accepted(&user(&s, &service, "admin"), request("14Gi")).await;
    assert_eq!((other.requested_by.as_str(), other.target_size.as_str()), ("admin", "14Gi"));
    assert_ne!(other.state(), PlanState::Failed);
}

#[tokio::test]
async fn with_an_audience_only_tokens_made_for_it_are_taken() {
    let s = Scenario::new(HEADROOM).await;
    s.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}})).await;
    let service = s.service().args(&AUTH).args(&["--token-audience", "headroom"]).start().await;

    let token = s.run("kubectl", &["create", "token", "robot", "--audience=headroom"]).await.ok();
    version(&with_token(service.channel(), token.trim())).await.unwrap();
    for token in [&s.token_for("robot").await, s.sandbox.control_plane.token("admin")] {
        let answer = version(&with_token(service.channel(), token)).await;
        assert!(denied(answer, Code::Unauthenticated, "BAD_CREDENTIALS").contains("audience \"headroom\""));
    }
}

#[tokio::test]
async fn when_no_review_can_be_made_even_an_administrator_is_refused() {
    let s = scenario().await;
    let service = s.service().args(&AUTH).chart_value("auth", json!({"mode": "none"})).start().await;
    let target = Target { namespace: s.namespace(), cluster: "db", plan: "abcd", batch: "abcd" };
    for method in METHODS {
        denied(
            call(&user(&s, &service, "admin"), method, target).await,
            Code::Unavailable,
            "KUBERNETES_UNAVAILABLE",
        );
    }
    assert!(s.writes().await.is_empty());
    assert!(service.log().contains("system:auth-delegator"), "{}", service.log());
}

#[tokio::test]
async fn no_token_or_password_is_logged_at_any_level() {
    let s = scenario().await;
    let url = format!("{}&sslpassword=key-passphrase", s.database_url);
    let service = s.service().args(&AUTH).args(&["--log-level", "trace"]).database_url(&url).start().await;
    let admin = user(&s, &service, "admin");
    succeeded(&admin, &accepted(&admin, resize(s.namespace(), "db", "12Gi")).await).await;
    version(&with_token(service.channel(), "a-mistyped-token")).await.unwrap_err();
    service.terminate().await;
    assert!(log_lines(&service).iter().any(|line| line["caller"] == "admin" && line["level"] == "DEBUG"));

    let password = s.sandbox.postgres.password();
    let mut printed = service.log() + &s.service().run(&["serve", "--help"]).await.ok();
    for broken in
        [format!("{}&sslmode=never", s.database_url), format!("postgres://a:{password}@127.0.0.1:port/b")]
    {
        printed += &s.service().database_url(&broken).run(&["serve"]).await.failed();
    }
    let tokens = [s.sandbox.control_plane.token("admin"), &s.sandbox.identity.token, "a-mistyped-token"];
    for secret in tokens.into_iter().chain([password, "key-passphrase"]) {
        assert!(!printed.contains(secret), "{secret} is in:\n{printed}");
    }
}

#[tokio::test]
async fn it_will_not_start_beyond_loopback_without_authentication_or_tls() {
    let s = Scenario::new(HEADROOM).await;
    let port = Port::reserve();
    let everywhere = format!("--listen=0.0.0.0:{}", port.number());
    let error = s.service().run(&["serve", &everywhere]).await.failed();
    assert!(error.contains("--allow-unauthenticated"), "{error}");
    let error = s.service().args(&AUTH).run(&["serve", &everywhere]).await.failed();
    assert!(error.contains("--allow-plaintext-tokens"), "{error}");
}
