//! Headroom as a neighbour of the API server's other clients.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use sandbox::{Scenario, StatefulSet, proto::ResizeVolumeRequest, proxy::Proxy};
use serde_json::json;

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

#[tokio::test]
async fn a_throttled_event_holds_up_no_other_request() {
    let s = Db::new().await;
    s.statefulset(StatefulSet::new("other").volume("data", "10Gi")).await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).args(&["--kubernetes-concurrency", "1"]).start().await;
    // E for each try of an Event, and o for each request about the other set.
    let order = Arc::new(Mutex::new(String::new()));
    let noted = order.clone();
    proxy.answer_in_place(move |request| {
        let is_event = request.starts_with("POST") && request.contains("/events");
        noted.lock().extend(is_event.then_some('E').or(request.contains("other").then_some('o')));
        is_event.then(|| (429, json!({})))
    });

    let plan = service.resize("db", "15Gi").await;
    let others = async {
        loop {
            service
                .accepted(ResizeVolumeRequest { validate_only: true, ..service.request("other", "15Gi") })
                .await;
        }
    };
    tokio::select! { _ = service.succeeded(&plan) => {}, () = others => {} }

    // The plan has two Events, so only tries of the same one can make a third run of E.
    let order = order.lock();
    assert!(order.split('o').filter(|tries| !tries.is_empty()).count() > 2, "{order}");
}
