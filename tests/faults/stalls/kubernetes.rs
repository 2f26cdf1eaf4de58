//! The API server's connections go silent, or its watches fail.

use std::time::{Duration, Instant};

use sandbox::{
    Claim, GI, Scenario, Service, ServiceBuilder, StatefulSet,
    proto::GetVersionRequest,
    proxy::{Proxy, Relay, System},
    until,
};
use serde_json::json;

use super::report;
use crate::{DELETE, Db, headroom};

const GAP_CLOSED: Duration = Duration::from_secs(15);
const DEAD_WATCH_NOTICED: Duration = Duration::from_secs(60);

/// Through TLS, as in production.
fn relayed(s: &Scenario) -> (Relay, ServiceBuilder) {
    let relay = Relay::to(s.sandbox.control_plane.port().address());
    let service = s.service().kubernetes_url(&format!("https://{}", relay.address()));
    (relay, service)
}

async fn await_a_new_claim_in_the_listing(s: &Scenario, service: &Service) {
    s.claim(Claim::new("new", "10Gi")).await;
    until("the cache to have it", || async { service.clusters().await.iter().any(|it| it.name == "new") })
        .await;
}

async fn the_gap_closes_after_silence_at(write: &str, arrives: bool) {
    let s = Scenario::new(headroom()).await;
    // Reading many replicas at once leaves many idle connections, each of which could cost a deadline.
    s.statefulset(StatefulSet::new("db").replicas(4).parallel().volume("data", "10Gi")).await;
    let (pods, proxy) = (s.uids("Pod").await, Proxy::start(&s));
    let service = proxy.route(s.service()).start().await;
    let trap = proxy.hold(write);
    let plan = service.resize("db", "15Gi").await;
    let held = trap.caught().await;

    proxy.silence(System::Kubernetes);
    let since = Instant::now();
    if arrives {
        drop(held)
    } else {
        held.discard()
    }
    s.await_object("sts", "db", |set| set["spec"]["volumeClaimTemplates"].to_string().contains("15Gi")).await;
    report(&format!("the gap closed, with silence at {write},"), since, GAP_CLOSED);

    service.succeeded(&plan).await;
    assert_eq!((s.declared("db", "data").await, s.uids("Pod").await), (15 * GI, pods));
    let log = service.log();
    assert!(!log.contains("did not answer within"), "a call sat out its deadline:\n{log}");
}

#[tokio::test]
async fn the_gap_closes_when_the_answer_to_the_delete_is_lost_in_silence() {
    the_gap_closes_after_silence_at(DELETE, true).await;
}

#[tokio::test]
async fn the_gap_closes_when_the_create_is_lost_in_silence() {
    the_gap_closes_after_silence_at("create statefulsets/db", false).await;
}

#[tokio::test]
async fn a_write_that_is_only_slow_is_waited_for_and_sent_once() {
    let s = Db::new().await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;
    let trap = proxy.hold(DELETE);
    let plan = service.resize("db", "15Gi").await;
    let held = trap.caught().await;

    // Longer than it takes to find silence. That nothing happens can only be waited out.
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert_eq!(proxy.writes().iter().filter(|write| write.to_string() == DELETE).count(), 1);
    drop(held);
    service.succeeded(&plan).await;
    s.assert_grown_to(15).await;
}

#[tokio::test]
async fn the_caches_follow_again_after_every_connection_went_silent() {
    let s = Db::new().await;
    let (relay, service) = relayed(&s);
    let service = service.start().await;

    relay.silence();
    let since = Instant::now();
    await_a_new_claim_in_the_listing(&s, &service).await;
    report("the cache was current", since, DEAD_WATCH_NOTICED);
}

#[tokio::test]
async fn a_watch_that_dies_while_other_connections_live_is_opened_again() {
    let s = Scenario::new(headroom()).await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;
    s.claim(Claim::new("old", "10Gi")).await;
    until("the watch to run", || async { !service.clusters().await.is_empty() }).await;

    proxy.silence_watches();
    let since = Instant::now();
    await_a_new_claim_in_the_listing(&s, &service).await;
    report("the cache was current", since, DEAD_WATCH_NOTICED);
}

#[tokio::test]
async fn a_token_is_reviewed_although_the_reviews_connections_went_silent() {
    let s = Scenario::new(headroom()).await;
    let (relay, service) = relayed(&s);
    let service = service.args(&["--auth", "kubernetes"]).start().await;
    let call = async |user: &str| {
        let mut request = tonic::Request::new(GetVersionRequest {});
        let bearer = format!("Bearer {}", s.sandbox.control_plane.token(user));
        request.metadata_mut().insert("authorization", bearer.parse().unwrap());
        service.client().get_version(request).await
    };
    call("admin").await.unwrap();

    relay.silence();
    call("viewer").await.unwrap();
}

#[tokio::test]
async fn readiness_follows_a_watch_that_fails_after_the_start() {
    let s = Scenario::new(headroom()).await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;

    // The right to list stays, and nothing changes that the watch could deliver once it is back.
    proxy.answer_in_place(|request| {
        let forbidden = json!({"kind": "Status", "status": "Failure", "code": 403, "reason": "Forbidden"});
        (request.contains("/statefulsets?") && request.contains("watch=true")).then_some((403, forbidden))
    });
    proxy.cut_watches();
    until("health to say so", || async { !service.is_serving().await }).await;
    until("the log to say why", || async { service.log().contains("watch of statefulsets keeps failing") })
        .await;

    proxy.answer_in_place(|_| None);
    service.await_serving().await;
}
