//! Which volumes a batch takes, and what is refused before anything is stored.

use sandbox::{
    Fill, GI, Prometheus, Resizer,
    proto::{BatchState, CreateBatchRequest},
};

use crate::*;

fn preview(request: CreateBatchRequest) -> CreateBatchRequest {
    CreateBatchRequest { validate_only: true, ..request }
}

#[tokio::test]
async fn a_preview_has_every_volume_with_its_target_or_refusal_and_changes_nothing() {
    let s = fleet("abc").await;
    let web = StatefulSet::new("web").volume("data", "10Gi");
    tokio::join!(
        s.statefulset(db_on("fixed", "fixed")),
        s.statefulset(db("two").replicas(2)),
        s.statefulset(web)
    );
    s.refuse("persistentvolumeclaims", "object.metadata.name == 'data-c-0'", "not this one").await;
    s.resizer("data-b-0", Resizer::Held);
    let service = s.serve().await;
    service.waiting(&service.resize("b", "12Gi").await, "DISK_RESIZING").await;
    let before = s.writes().await.len();

    let request = CreateBatchRequest { label_selector: "tier=db".into(), ..service.batch_request("+50%") };
    let answer = service.send_batch(preview(request.clone())).await.unwrap();
    let expected = [
        "a Queued",
        "b Refused PLAN_IN_PROGRESS",
        "c Refused KUBERNETES_REFUSED",
        "fixed Refused CLASS_NOT_EXPANDABLE",
        "two Queued",
    ];
    assert_eq!(states(&answer.volumes), expected);
    let shown = answer.batch.unwrap();
    assert_eq!(
        (shown.id.as_str(), shown.added_bytes, answer.volumes[4].target_bytes),
        ("", 15 * GI, 15 * GI)
    );
    assert_eq!((s.writes().await.len(), plans(&service).await.len()), (before, 1));

    // What only a dry run refused is left out of the real batch too.
    let stored = service.send_batch(CreateBatchRequest { digest: shown.digest, ..request }).await.unwrap();
    assert_eq!(states(&stored.volumes), expected);
    service.batch_in(&stored.batch.unwrap(), BatchState::Succeeded).await;
    assert_eq!([s.capacity("data-two-1").await, s.declared("two", "data").await], [15 * GI; 2]);
    assert_eq!(s.requested("data-web-0").await, 10 * GI);
}

#[tokio::test]
async fn volumes_are_chosen_by_class_name_and_fullness_and_the_fullest_goes_first() {
    let s = fleet("abc").await;
    let (prometheus, _) =
        tokio::join!(Prometheus::start(&s), s.statefulset(db_on("d", "fixed").volume("wal", "1Gi")));
    for (claim, used) in [("data-a-0", 8.0), ("data-b-0", 9.5), ("data-c-0", 7.9)] {
        prometheus
            .write(
                Fill::new(used, 10.0)
                    .series(&[("namespace", s.namespace()), ("persistentvolumeclaim", claim)], -20..=5),
            )
            .await;
    }
    let service = prometheus.connect(s.service()).start().await;
    let all = || CreateBatchRequest { all: false, ..preview(service.batch_request("+1Gi")) };
    for (request, expected) in [
        (CreateBatchRequest { min_used_percent: 80, ..all() }, &["b/data", "a/data"][..]),
        (CreateBatchRequest { storage_class: "fixed".into(), ..all() }, &["d/data"]),
        (CreateBatchRequest { volume: "wal".into(), ..all() }, &["d/wal"]),
    ] {
        let volumes = service.send_batch(request).await.unwrap().volumes;
        assert_eq!(
            Vec::from_iter(volumes.iter().map(|it| format!("{}/{}", it.cluster, it.volume))),
            expected
        );
    }
}

#[tokio::test]
async fn a_quota_that_each_volume_fits_and_the_batch_does_not_refuses_them_all() {
    let s = fleet("abc").await;
    quota(&s, "42Gi", "30Gi").await;
    let service = s.serve().await;

    let volumes = service.send_batch(preview(service.batch_request("+5Gi"))).await.unwrap().volumes;
    assert_eq!(states(&volumes), ["a", "b", "c"].map(|name| format!("{name} Refused QUOTA_EXCEEDED")));
    assert_mentions(
        &volumes[0].problem.as_ref().unwrap().message,
        &["as a whole", "need 15Gi", "raise it by 3Gi"],
    );
    refusal(service.send_batch(service.batch_request("+5Gi")).await, "NOTHING_TO_START");
    assert!(s.writes().await.is_empty());

    service.batch_in(&service.batch(service.batch_request("+4Gi")).await, BatchState::Succeeded).await;
    assert_eq!(requests(&s, "abc").await, [14; 3]);
}

#[tokio::test]
async fn a_batch_that_is_no_longer_what_was_shown_is_refused() {
    let s = fleet("ab").await;
    let service = s.serve().await;
    let digest = service.batch(preview(service.batch_request("+50%"))).await.digest;
    service.succeeded(&service.resize("b", "20Gi").await).await;

    refusal(
        service.send_batch(CreateBatchRequest { digest, ..service.batch_request("+50%") }).await,
        "BATCH_CHANGED",
    );
    assert_eq!(requests(&s, "ab").await, [10, 20]);
}

#[tokio::test]
async fn a_batch_that_has_gained_replicas_since_it_was_shown_is_refused() {
    let s = fleet("a").await;
    let service = s.serve().await;
    let show = async || service.batch(preview(service.batch_request("+50%"))).await.digest;
    let digest = show().await;
    s.scale("a", 3).await;
    sandbox::until("the digest to change", || async { show().await != digest }).await;

    refusal(
        service.send_batch(CreateBatchRequest { digest, ..service.batch_request("+50%") }).await,
        "BATCH_CHANGED",
    );
}

#[tokio::test]
async fn a_mistake_in_the_request_is_named() {
    let s = fleet("a").await;
    let service = s.serve().await;
    let good = || service.batch_request("+1Gi");
    for (request, reason, named) in [
        (CreateBatchRequest { all: false, ..good() }, "INVALID_REQUEST", "all is required"),
        (CreateBatchRequest { request_id: String::new(), ..good() }, "REQUEST_ID_REQUIRED", "+1Gi"),
        (CreateBatchRequest { size: "lots".into(), ..good() }, "INVALID_SIZE", "lots"),
        (CreateBatchRequest { max_concurrent: -1, ..good() }, "INVALID_REQUEST", "max_concurrent"),
        (CreateBatchRequest { min_used_percent: 101, ..good() }, "INVALID_REQUEST", "min_used_percent"),
        (CreateBatchRequest { min_used_percent: 80, ..good() }, "INVALID_REQUEST", "needs figures"),
        (
            CreateBatchRequest { label_selector: "tier=none".into(), ..good() },
            "VOLUME_NOT_FOUND",
            "no volume",
        ),
    ] {
        assert_mentions(&refusal(service.send_batch(request).await, reason), &[named]);
    }
}

#[tokio::test]
async fn a_selection_of_more_than_two_thousand_volumes_is_refused() {
    let s = Scenario::new(HEADROOM).await;
    for name in 0..21 {
        let set = StatefulSet::new(&format!("wide{name}")).replicas(0);
        s.create((0..100).fold(set, |set, volume| set.volume(&format!("v{volume}"), "1Gi"))).await;
    }
    let service = s.serve().await;
    assert_mentions(
        &refusal(service.send_batch(service.batch_request("+1Gi")).await, "BATCH_TOO_LARGE"),
        &["2000"],
    );
}
