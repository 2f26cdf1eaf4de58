//! Batches from the command line, as the manual prints them.

use sandbox::{Resizer, ec2::Ec2};

use crate::*;

const MANUAL: &str = include_str!("../../docs/fleet.md");

#[tokio::test]
async fn one_table_shows_every_volume_refusal_and_the_total_and_one_yes_grows_them() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    let sets = [db_on("orders", &class).replicas(2), db_on("legacy", "fixed"), db("search")];
    join_all(sets.map(|set| s.statefulset(set))).await;
    let service = s.serve().await;
    let line = "resize -A -l tier=db +50%";
    assert!(MANUAL.contains(&format!("kubectl headroom {line}")));

    let unasked = plugin(&s, &service, line).await;
    assert_eq!(unasked.code, Some(2), "{}", unasked.stderr);
    let rows = [
        "legacy data 1 10Gi 15Gi - Refused:CLASS_NOT_EXPANDABLE",
        "orders data 2 10Gi 15Gi +$0.80/month Ready EBS_COOLDOWN",
        "legacy, volume data: StorageClass fixed",
        "Total: 2 volumes, +15Gi, +$0.80/month",
        "(1 without a price); 1 refused",
    ];
    assert_mentions(&unasked.stdout, &rows);
    assert!(s.writes().await.is_empty());

    let line = format!("{line} --yes --request-id job-1");
    assert_mentions(&plugin(&s, &service, &line).await.ok(), &["accepted", "2 of 2 done", "succeeded in"]);
    assert_mentions(&plugin(&s, &service, &line).await.ok(), &["accepted earlier", "succeeded in"]);
    assert_eq!(s.capacity("data-orders-1").await >> 30, 15);
    assert_mentions(
        &plugin(&s, &service, "batch list").await.ok(),
        &["Succeeded 2 of 2 done labels tier=db: +50%"],
    );
}

#[tokio::test]
async fn a_watch_stops_at_a_failure_and_the_commands_that_it_suggests_work() {
    let s = fleet("abc").await;
    s.resizer("data-a-0", Resizer::Infeasible("no room"));
    s.resizer("data-b-0", Resizer::Held);
    let service = s.serve().await;

    let stopped = plugin(&s, &service, "resize --all 15Gi --yes -o name").await;
    assert_eq!(stopped.code, Some(5), "{}", stopped.stderr);
    let id = &stopped.stdout[..8];
    assert_mentions(
        &stopped.stderr,
        &["no room", &format!("batch resume {id}"), &format!("batch cancel {id}")],
    );
    let run = async |line: &str| plugin(&s, &service, &line.replace("ID", id)).await;
    assert_mentions(
        &run("batch status ID").await.ok(),
        &["Paused:CANARY_FAILED", "Failed:RESIZE_INFEASIBLE"],
    );
    assert_mentions(&run("batch resume ID").await.ok(), &["Running"]);
    assert_eq!(run("batch status ID --watch --timeout 1s").await.code, Some(7));
    assert_mentions(&run("batch pause ID").await.ok(), &["Paused"]);
    run("batch cancel ID --reason enough").await.ok();
    let ended = run("batch status ID --watch -o json").await;
    assert_eq!(ended.code, Some(6), "{}", ended.stderr);
    let json: serde_json::Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(json["batch"]["stop"]["message"], "cancelled by anonymous: enough");
    assert_eq!(json["volumes"][2]["state"], "BATCH_VOLUME_STATE_CANCELLED");
}

#[tokio::test]
async fn a_selection_is_never_mixed_with_a_name_and_never_empty() {
    let s = fleet("a").await;
    let service = s.serve().await;
    for (line, named) in [
        ("resize a 15Gi -l tier=db", "either a name"),
        ("resize -A 15Gi", "--all"),
        ("resize --all 15Gi --replace", "for one volume"),
        ("resize --min-used 0 15Gi", "1 to 100"),
    ] {
        let output = plugin(&s, &service, &format!("{line} --yes")).await;
        assert_eq!(output.code, Some(2), "{line}");
        assert_mentions(&output.stderr, &[named]);
    }
    assert_eq!(requests(&s, "a").await, [10]);
}
