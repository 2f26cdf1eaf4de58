//! A stored batch: its canary, its limits, pausing, cancelling and repeating.

use sandbox::{
    Resizer,
    proto::{
        Batch, BatchState, CancelBatchRequest, CreateBatchRequest, ListBatchVolumesRequest,
        ListBatchesRequest, PauseBatchRequest, PlanState, ResumeBatchRequest,
    },
    proxy::Proxy,
    until,
};

use crate::*;

async fn await_plans(service: &Service, count: usize) {
    until("the batch's plans", || async { plans(service).await.len() >= count }).await;
}

/// Returns once the runner has gone through every active batch again.
async fn another_round(s: &Scenario, service: &Service) {
    let name = format!("marker{}", fastrand::u32(..));
    s.create(StatefulSet::new(&name).replicas(0).volume(&name, "1Gi")).await;
    let request = CreateBatchRequest { volume: name, ..service.batch_request("2Gi") };
    until("the cache to have it", || async { service.send_batch(request.clone()).await.is_ok() }).await;
    service.batch_in(&service.batch(request).await, BatchState::Succeeded).await;
}

async fn resume(service: &Service, batch: &Batch) {
    service.client().resume_batch(ResumeBatchRequest { id: batch.id.clone() }).await.unwrap();
}

#[tokio::test]
async fn one_volume_goes_first_and_then_no_more_than_the_limit_whatever_the_replicas() {
    let s = fleet("abcde").await;
    s.resizer("*", Resizer::Held);
    let (service, _other) = tokio::join!(s.serve(), s.serve());
    let batch =
        service.batch(CreateBatchRequest { max_concurrent: 2, ..service.batch_request("+50%") }).await;

    await_plans(&service, 1).await;
    another_round(&s, &service).await;
    assert_eq!(requests(&s, "abcde").await, [15, 10, 10, 10, 10]);
    s.resizer("data-a-0", Resizer::Working);
    until("two more", || async { requests(&s, "bc").await == [15, 15] }).await;
    another_round(&s, &service).await;
    assert_eq!(requests(&s, "de").await, [10, 10]);

    s.resizer("*", Resizer::Working);
    service.batch_in(&batch, BatchState::Succeeded).await;
    let mut made = plans(&service).await;
    made.retain(|plan| plan.reason.contains(&batch.id[..8]));
    assert_eq!((made.len(), requests(&s, "abcde").await), (5, vec![15; 5]));
}

#[tokio::test]
async fn a_failed_canary_and_then_too_many_failures_pause_it_until_it_is_resumed() {
    let s = fleet("abcde").await;
    for claim in ["data-a-0", "data-c-0", "data-d-0"] {
        s.resizer(claim, Resizer::Infeasible("no room"));
    }
    let service = s.serve().await;
    let request = CreateBatchRequest { max_concurrent: 1, max_failures: 2, ..service.batch_request("15Gi") };
    let batch = service.batch(request).await;
    let stop = async || service.batch_in(&batch, BatchState::Paused).await.stop.unwrap().reason;

    assert_eq!(stop().await, "CANARY_FAILED");
    assert_eq!(requests(&s, "bcde").await, [10; 4]);
    resume(&service, &batch).await;
    assert_eq!(stop().await, "TOO_MANY_FAILURES");
    let failed = |name| format!("{name} Failed RESIZE_INFEASIBLE");
    let expected = [failed("a"), "b Succeeded".into(), failed("c"), failed("d"), "e Queued".into()];
    assert_eq!(states(&service.batch_volumes(&batch).await), expected);

    resume(&service, &batch).await;
    service.batch_in(&batch, BatchState::Failed).await;
    assert_eq!(requests(&s, "e").await, [15]);
}

#[tokio::test]
async fn once_a_pause_is_answered_a_plan_that_was_about_to_be_stored_is_not() {
    let s = fleet("ab").await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;
    let trap = proxy.hold_if(|write| write.verb == "INSERT" && write.object == "active_claims");
    let batch = service.batch(service.batch_request("15Gi")).await;
    let held = trap.caught().await;

    let request = PauseBatchRequest { id: batch.id[..6].into(), reason: "not today".into() };
    let paused = service.client().pause_batch(request).await.unwrap().into_inner().batch.unwrap();
    assert_eq!(paused.stop.unwrap().message, "paused by anonymous: not today");
    held.release().await;
    another_round(&s, &service).await;
    assert_eq!(states(&service.batch_volumes(&batch).await), ["a Queued", "b Queued"]);
    assert_eq!(requests(&s, "ab").await, [10, 10]);

    resume(&service, &batch).await;
    service.batch_in(&batch, BatchState::Succeeded).await;
}

#[tokio::test]
async fn a_cancel_ends_the_plans_under_way_and_starts_no_other() {
    let s = fleet("abc").await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let batch = service.batch(service.batch_request("15Gi")).await;
    await_plans(&service, 1).await;

    service
        .client()
        .cancel_batch(CancelBatchRequest { id: batch.id.clone(), ..Default::default() })
        .await
        .unwrap();
    service.batch_in(&batch, BatchState::Cancelled).await;
    resume(&service, &batch).await;
    assert_eq!(states(&service.batch_volumes(&batch).await), ["a Cancelled", "b Cancelled", "c Cancelled"]);
    assert_eq!(Vec::from_iter(plans(&service).await.iter().map(Plan::state)), [PlanState::Cancelled]);
    assert_eq!(requests(&s, "bc").await, [10, 10]);
}

#[tokio::test]
async fn the_same_request_id_gives_the_same_batch_at_once_and_later_and_grows_nothing_twice() {
    let s = fleet("ab").await;
    let service = s.serve().await;
    let request = service.batch_request("+50%");
    let twins = join_all([(); 4].map(|()| service.batch(request.clone()))).await;
    assert!(twins.iter().all(|twin| twin.id == twins[0].id));
    service.batch_in(&twins[0], BatchState::Succeeded).await;
    service.restart().await;

    assert_eq!(service.batch(request.clone()).await.id, twins[0].id);
    for other in [
        CreateBatchRequest { size: "+51%".into(), ..request.clone() },
        CreateBatchRequest { label_selector: "tier=db".into(), ..request },
    ] {
        refusal(service.send_batch(other).await, "REQUEST_ID_REUSED");
    }
    assert_eq!(requests(&s, "ab").await, [15, 15]);
}

#[tokio::test]
async fn each_volume_is_checked_again_at_its_turn_and_keeps_the_target_that_was_stored() {
    let s = fleet("abcde").await;
    s.resizer("data-a-0", Resizer::Held);
    let service = s.serve().await;
    let batch = service.batch(CreateBatchRequest { max_failures: 5, ..service.batch_request("+50%") }).await;
    for (cluster, size) in [("b", "12Gi"), ("c", "20Gi")] {
        service.succeeded(&service.resize(cluster, size).await).await;
    }
    s.delete("sts", "d").await;
    s.delete("pvc", "data-d-0").await;
    s.await_gone("pvc", "data-d-0").await;
    s.statefulset(db("d")).await;
    s.refuse("persistentvolumeclaims", "object.metadata.name == 'data-e-0'", "not any more").await;

    s.resizer("data-a-0", Resizer::Working);
    service.batch_in(&batch, BatchState::Failed).await;
    let expected = [
        "a Succeeded",
        "b Succeeded",
        "c Unchanged SHRINK_NOT_SUPPORTED",
        "d Failed CLUSTER_NOT_FOUND",
        "e Failed KUBERNETES_REFUSED",
    ];
    assert_eq!(states(&service.batch_volumes(&batch).await), expected);
    assert_eq!(requests(&s, "abcde").await, [15, 15, 20, 10, 10]);
}

#[tokio::test]
async fn batches_and_their_volumes_come_in_pages() {
    let s = fleet("abc").await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let first = service.batch(service.batch_request("11Gi")).await;
    let second = service.batch(service.batch_request("12Gi")).await;

    let (mut seen, mut page_token) = (Vec::new(), String::new());
    for _ in 0..2 {
        let request = ListBatchesRequest { page_size: 1, page_token, ..Default::default() };
        let page = service.client().list_batches(request).await.unwrap().into_inner();
        seen.extend(page.batches.into_iter().map(|batch| batch.id));
        page_token = page.next_page_token;
    }
    for _ in 0..2 {
        let request = ListBatchVolumesRequest { id: first.id.clone(), page_size: 2, page_token };
        let page = service.client().list_batch_volumes(request).await.unwrap().into_inner();
        seen.extend(page.volumes.into_iter().map(|volume| volume.cluster));
        page_token = page.next_page_token;
    }
    assert_eq!(seen, [&second.id, &first.id, "a", "b", "c"]);
    assert_eq!(page_token, "");
}

#[tokio::test]
async fn a_disk_past_the_target_under_a_small_filesystem_is_no_success() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, sandbox::ec2::Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    s.statefulset(db_on("db", &class)).await;
    let disk = sandbox::ec2::disk_of(&s, "data-db-0").await;
    ec2.grow(&disk, 50).unwrap();
    until("the disk to have grown", || async { ec2.shape(&disk).gib == 50 }).await;
    let service = ec2.service(&s).start().await;

    let batch = service.batch(service.batch_request("15Gi")).await;

    service.batch_in(&batch, BatchState::Failed).await;
    assert_eq!(states(&service.batch_volumes(&batch).await), ["db Failed SHRINK_NOT_SUPPORTED"]);
}
