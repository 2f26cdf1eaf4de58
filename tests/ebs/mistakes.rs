//! What a mistyped size costs, and asking again after a failure.

use sandbox::{Filesystem, GI, Resizer, notice};

use crate::*;

#[tokio::test]
async fn a_size_that_the_resizer_has_begun_on_is_warned_of_and_ends_up_in_the_cost() {
    let s = Aws::new().await;
    s.mounted(Claim::new("files", "100Gi").class(&s.expandable)).await;
    s.resizer("*", Resizer::Uncertain("context deadline exceeded"));
    let service = s.scenario.serve().await;
    service.waiting(&service.resize("files", "400Gi").await, "RESIZE_ERROR").await;

    let plan =
        service.accepted(ResizeVolumeRequest { replace: true, ..service.request("files", "150Gi") }).await;
    assert_says(notice(&plan, "LARGER_RESIZE_IN_PROGRESS"), &["may still reach 400Gi", "$24.00", "files"]);
    until("the lower request", || async { s.requested("files").await == 150 * GI }).await;
    s.resizer("*", Resizer::Working);

    let plan = service.succeeded(&plan).await;
    assert_says(notice(&plan, "GREW_LARGER"), &["files to 400Gi", "150Gi"]);
    assert_eq!((plan.claims[0].capacity_bytes, plan.cost.unwrap().added_monthly_usd), (400 * GI, 24.0));
}

#[tokio::test]
async fn a_filesystem_that_the_kubelet_gave_up_on_grows_when_it_is_asked_for_again() {
    let s = Aws::new().await;
    let disk = s.mounted(Claim::new("files", "10Gi").class(&s.expandable)).await;
    let service = s.serve().await;
    service.succeeded(&service.resize("files", "12Gi").await).await;
    s.patch("sc", &s.expandable, serde_json::json!({"allowVolumeExpansion": false})).await;
    s.filesystem("*", Filesystem::Infeasible("needs fsck"));
    let message = service.failed(&service.resize("files", "15Gi").await, "RESIZE_INFEASIBLE").await;
    assert_says(&message, &["needs fsck", "same size again"]);

    s.filesystem("*", Filesystem::Working);
    service.succeeded(&service.resize("files", "15Gi").await).await;
    assert_eq!((s.capacity("files").await, s.accepted(&disk)), (15 * GI, vec![12, 15]));
}
