//! Who grew what, and what it costs.

use sandbox::{
    GI, Resizer,
    ec2::Ec2,
    proto::{CancelPlanRequest, EbsSettings, ResizeVolumeRequest},
    until,
};

use crate::*;

/// Each plan's growth in Gi and its cost in cents, oldest first.
async fn account(service: &Service) -> Vec<(i64, i64)> {
    let cents = |plan: &Plan| (plan.incurred_cost.as_ref().unwrap().added_monthly_usd * 100.0).round() as i64;
    plans(service).await.iter().map(|plan| (plan.grown_bytes / GI, cents(plan))).collect()
}

#[tokio::test]
async fn each_gib_counts_once_whether_its_plan_was_replaced_cancelled_or_failed() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    s.statefulset(db_on("db", &class)).await;
    let service = s.serve().await;
    let asked = async |request| {
        s.resizer("*", Resizer::Absent);
        let plan = service.accepted(request).await;
        service.waiting(&plan, "DISK_RESIZING").await;
        plan
    };
    let replacing = |size| ResizeVolumeRequest { replace: true, ..service.request("db", size) };

    asked(ResizeVolumeRequest { allow_large_growth: true, ..service.request("db", "2000Gi") }).await;
    let id = asked(replacing("20Gi")).await.id;
    service.client().cancel_plan(CancelPlanRequest { id, ..Default::default() }).await.unwrap();
    assert_eq!(account(&service).await, [(0, 0), (0, 0)]);
    s.resizer("*", Resizer::Working);
    until("the cancelled plan's disk to grow", || async { account(&service).await == [(0, 0), (10, 80)] })
        .await;
    s.await_object("pvc", "data-db-0", |it| it["status"]["capacity"]["storage"] == "20Gi").await;

    let failing = asked(service.request("db", "90Gi")).await;
    s.resizer("*", Resizer::Infeasible("no room"));
    service.failed(&failing, "RESIZE_INFEASIBLE").await;
    let last = asked(replacing("25Gi")).await;
    s.resizer("*", Resizer::Working);
    service.succeeded(&last).await;
    assert_eq!(account(&service).await, [(0, 0), (10, 80), (0, 0), (5, 40)]);

    let report = plugin(&s, &service, "plans -A --since 7d").await.ok();
    assert_mentions(&report, &["+$0.00/month allow_large_growth", "Succeeded 5Gi +$0.40/month replace"]);
    assert!(report.ends_with("Total: 4 plans, 15Gi grown, +$1.20/month\n"), "{report}");
}

#[tokio::test]
async fn what_someone_grows_by_hand_after_a_plan_has_failed_is_not_that_plans() {
    let s = fleet("a").await;
    s.resizer("*", Resizer::Infeasible("no room"));
    let service = s.serve().await;
    service.failed(&service.resize("a", "90Gi").await, "RESIZE_INFEASIBLE").await;

    s.patch("pvc", "data-a-0", json!({"spec": {"resources": {"requests": {"storage": "50Gi"}}}})).await;
    s.resizer("*", Resizer::Working);
    let has_grown = || async { service.clusters().await[0].volumes[0].claims[0].capacity_bytes == 50 * GI };
    until("the service to see the new capacity", has_grown).await;
    assert_eq!(plans(&service).await[0].grown_bytes, 0);
}

#[tokio::test]
async fn ebs_settings_cost_what_was_estimated_once_they_have_taken_effect() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    s.statefulset(db_on("db", &class)).await;
    let service = ec2.service(&s).start().await;
    let ebs = Some(EbsSettings { iops: 4000, ..Default::default() });

    let plan = service.accepted(ResizeVolumeRequest { ebs, ..service.request("db", "20Gi") }).await;
    assert_eq!(plan.incurred_cost.as_ref().unwrap().added_monthly_usd, 0.0);
    service.succeeded(&plan).await;
    assert_eq!(account(&service).await, [(10, 580)]);
}

#[tokio::test]
async fn plans_are_chosen_by_time_and_caller() {
    let s = fleet("ab").await;
    let service = s.serve().await;
    service.resize("a", "11Gi").await;
    let made = service.resize("b", "11Gi").await.create_time.unwrap();
    let time = jiff::Timestamp::new(made.seconds, made.nanos).unwrap();
    for (flags, expected) in [
        (format!("--since {time}"), &["b"][..]),
        (format!("--until {time}"), &["a"]),
        ("--since 2020-01-01 --by anonymous".into(), &["b", "a"]),
        ("--by anonymous'--".into(), &[]),
        ("--until 1h".into(), &[]),
    ] {
        let rows = plugin(&s, &service, &format!("plans {flags} --no-headers")).await.ok();
        assert_eq!(
            Vec::from_iter(rows.lines().map(|row| row.split_whitespace().nth(3).unwrap())),
            expected,
            "{flags}"
        );
    }
    assert_mentions(&plugin(&s, &service, "plans --since 01/02/2026").await.failed(), &["such as 7d"]);
}
