//! Disks whose class has the CSI driver keep their IOPS in proportion to their size.

use sandbox::{GI, ec2::Stage, notice};
use tonic::Code;

use crate::*;

#[tokio::test]
async fn the_iops_that_the_driver_wants_go_into_the_one_modification() {
    let s = Aws::new().await;
    let service = s.serve().await;
    // The second ratio gives less than a gp3 disk can have.
    for (claim, ratio, iops) in [("busy", 300, 6000), ("quiet", 10, 3000)] {
        let disk = s.mounted(Claim::new(claim, "10Gi").class(&s.expandable)).await;
        s.ec2.tag_iops_per_gib(&disk, ratio);
        s.ec2.hold(&disk, Stage::Optimizing);

        let plan = service.succeeded(&service.resize(claim, "20Gi").await).await;

        assert_eq!((s.capacity(claim).await, s.accepted(&disk)), (20 * GI, vec![20]));
        assert_eq!(s.ec2.shape(&disk).iops, Some(iops));
        if claim == "busy" {
            assert_says(notice(&plan, "IOPS_FOLLOW_SIZE"), &["6000"]);
            assert_eq!(plan.cost.unwrap().added_monthly_usd, 15.8);
        }
    }
}

#[tokio::test]
async fn iops_that_the_driver_would_change_again_are_refused() {
    let s = Aws::new().await;
    let disk = s.mounted(Claim::new("busy", "10Gi").class(&s.expandable)).await;
    s.ec2.tag_iops_per_gib(&disk, 300);
    let service = s.serve().await;

    let request = with_ebs(service.request("busy", "20Gi"), "", 4000, 0);
    let message = service.refused(request, Code::InvalidArgument, "INVALID_EBS_SETTINGS").await;

    assert_says(&message, &["iopsPerGB", "6000"]);
    s.assert_untouched().await;
}
