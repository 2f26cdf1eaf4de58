//! Headroom as a neighbour of the API server's other clients.

use std::time::Duration;

use sandbox::{Scenario, StatefulSet, proxy::Proxy};

use crate::{Db, headroom};

#[tokio::test]
async fn no_more_requests_are_in_flight_than_the_cap_allows() {
    let s = Scenario::new(headroom()).await;
    s.statefulset(StatefulSet::new("db").replicas(6).parallel().volume("data", "10Gi")).await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).args(&["--kubernetes-concurrency", "3"]).start().await;
    // The lists that fill the cache belong to the watches.
    proxy.kubernetes_load.forget();
    let mut patches = proxy.hold_if(|write| write.object.starts_with("persistentvolumeclaims/"));

    let plan = service.resize("db", "15Gi").await;
    let held = [patches.next().await, patches.next().await, patches.next().await];
    drop((patches, held));

    service.succeeded(&plan).await;
    assert_eq!(proxy.kubernetes_load.most_in_flight(), 3);
}

#[tokio::test]
async fn after_a_429_nothing_is_sent_for_as_long_as_it_asks_and_the_call_still_succeeds() {
    let s = Db::new().await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).args(&["--kubernetes-concurrency", "1"]).start().await;

    proxy.kubernetes_load.throttle_once(2);
    service.succeeded(&service.resize("db", "15Gi").await).await;

    let rest = proxy.kubernetes_load.rest_after_throttling().unwrap();
    assert!(rest >= Duration::from_secs(2), "{rest:?}");
    s.assert_grown_to(15).await;
}
