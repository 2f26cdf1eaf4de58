//! Callers that do not read their answer, or do not finish their request.

use futures::future::join_all;
use sandbox::{
    PATIENCE, Port, Resizer, Scenario,
    proto::{PlanState, WatchPlanRequest, storage_service_client::StorageServiceClient},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tonic::transport::Channel;

use crate::{Db, headroom};

/// Well above the callers' ten connections to Postgres.
const WATCHERS: usize = 28;

#[tokio::test]
async fn watchers_that_do_not_read_hold_up_nobody_and_catch_up_when_they_do() {
    let s = Db::new().await;
    s.resizer("*", Resizer::Absent);
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;

    // A window smaller than one update is full at once, as a suspended client's is in the end.
    let endpoint = Channel::from_shared(service.url()).unwrap().initial_stream_window_size(64);
    let mut stalled = Vec::new();
    for _ in 0..WATCHERS {
        let mut client = StorageServiceClient::new(endpoint.connect().await.unwrap());
        stalled.push(client.watch_plan(WatchPlanRequest { id: plan.id.clone() }).await.unwrap().into_inner());
    }
    let mut database = s.database().await;
    for _ in 0..10 {
        let change = "UPDATE plans SET revision = revision + 1; NOTIFY headroom_change";
        sqlx::raw_sql(change).execute(&mut database).await.unwrap();
        service.plan(&plan.id).await;
    }

    let follow = async |mut updates: tonic::Streaming<sandbox::proto::WatchPlanResponse>| {
        let mut last = None;
        while let Some(update) = updates.message().await.unwrap() {
            last = update.plan;
        }
        assert_eq!(last.unwrap().state(), PlanState::Succeeded);
    };
    let reader = service.client().watch_plan(WatchPlanRequest { id: plan.id.clone() }).await.unwrap();
    s.resizer("*", Resizer::Working);
    follow(reader.into_inner()).await;
    assert!(service.is_serving().await);

    join_all(stalled.into_iter().map(follow)).await;
}

#[tokio::test]
async fn the_metrics_port_closes_a_connection_whose_request_never_ends() {
    let (s, port) = (Scenario::new(headroom()).await, Port::reserve());
    let service = s.service().args(&["--metrics-listen", &port.to_string()]).start().await;
    let mut stalled = TcpStream::connect(port.address()).await.unwrap();
    stalled.write_all(b"GET /readyz HTTP/1.1\r\n").await.unwrap();

    assert_eq!(reqwest::get(format!("http://{port}/readyz")).await.unwrap().status(), 200);
    assert_eq!(timeout(PATIENCE, stalled.read(&mut [0])).await.unwrap().unwrap(), 0);
    assert_eq!(service.exit_status(), None);
}
