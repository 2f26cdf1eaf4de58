//! A burst of single calls holds itself back, and gives way to another namespace.

use sandbox::{
    proto::{PlanState, ResizeVolumeRequest},
    until,
};

use crate::*;

#[tokio::test]
async fn a_burst_waits_while_its_window_is_full_and_another_namespace_does_not() {
    let (s, other) = tokio::join!(fleet("abcdef"), fleet("u"));
    let both = format!("{},{}", s.namespace(), other.namespace());
    let start = |workers| {
        s.service().args(&["--namespaces", &both, "--burst-window", "4", "--workers", workers]).start()
    };
    let front = start("0").await;
    for name in ["a", "b", "c", "d", "e", "f"] {
        front.resize(name, "15Gi").await;
    }
    // The first four stay busy for as long as the test wants, which no real plan does.
    let mut database = s.database().await;
    let mut run = async |statement| sqlx::raw_sql(statement).execute(&mut database).await.unwrap();
    run("UPDATE plans SET state = 'waiting', woken = true, busy_until = now() + '1 hour', due_time = now() + '1 hour' WHERE rank < 4").await;

    let service = start("32").await;
    let urgent = ResizeVolumeRequest { namespace: other.namespace().into(), ..service.request("u", "15Gi") };
    service.succeeded(&service.accepted(urgent).await).await;
    let pending =
        async || plans(&service).await.iter().filter(|plan| plan.state() == PlanState::Pending).count();
    assert_eq!(pending().await, 2);

    run("UPDATE plans SET busy_until = NULL WHERE rank = 0").await;
    until("the rest of the burst", || async { requests(&s, "ef").await == [15, 15] }).await;
}
