//! 1,000 disks through the EC2 stand-in, whose token buckets are those that AWS publishes.

use std::time::Instant;

use sandbox::{Claim, Options, Scenario, StatefulSet, ec2::Ec2};

use crate::{
    HEADROOM, durable,
    fleet::Fleet,
    meter::{Database, Metered},
    report::{Report, Target},
};

const DISKS: usize = 1000;
/// The default share of a bucket of 50 that refills at 5 a second.
const BURST: f64 = 25.0;
const PER_SECOND: f64 = 2.5;

pub async fn run(report: &mut Report) {
    let s = Scenario::named(&durable(Options::default()).await, HEADROOM, "ebs").await;
    let ec2 = Ec2::start().unwrap();
    let class = s.class(ec2.class("fixed", "gp3").fixed()).await;
    let fleet = Fleet::seed(s, DISKS / 4, |name| {
        StatefulSet::new(name).replicas(4).template(Claim::new("data", "10Gi").class(&class))
    })
    .await;
    let service = Metered::start(ec2.service(&fleet.scenario)).await;

    let size = fleet.next_size().await;
    let started = Instant::now();
    fleet.ask_all(&service, &size).await;
    Database::of(&fleet.scenario).await.await_success().await;
    let seconds = started.elapsed().as_secs_f64();

    let calls = ec2.calls();
    let count = |counts: fn(&&sandbox::ec2::Call) -> bool| calls.iter().filter(counts).count() as f64;
    let least = (DISKS as f64 - BURST) / PER_SECOND;
    report.row(
        "1,000 EBS disks, one run",
        &format!("{seconds:.0} s"),
        &format!("{least:.0} s by the token bucket"),
        (seconds / least, "x"),
        Target::AtMost(1.1),
    );
    assert_eq!(count(|call| call.modifies() && call.error.is_none()), DISKS as f64, "accepted modifications");
    report.row(
        "the same: ModifyVolume calls sent",
        "",
        "",
        (count(|call| call.modifies()), ""),
        Target::AtMost(1000.0),
    );
    report.row(
        "the same: describes",
        "",
        "",
        (count(|call| call.action.starts_with("Describe")), ""),
        Target::AtMost(999.0),
    );
    let throttled = count(|call| call.error.as_deref() == Some("RequestLimitExceeded"));
    report.row("the same: calls throttled", "", "", (throttled, ""), Target::AtMost(0.0));
}
