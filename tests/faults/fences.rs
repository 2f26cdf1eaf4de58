//! A replica that has lost its plan, and what it had already sent, can change nothing.

use futures::future::join_all;
use sandbox::{
    Claim, GI, Resizer, Scenario, StatefulSet,
    ec2::{Ec2, disk_of},
    proxy::{Outcome, Proxy, Write},
    until,
};
use serde_json::json;

use crate::{DELETE, Db, Replica, headroom};

#[derive(Clone, Copy, Debug)]
enum Moment {
    /// The write is on its way, and arrives only when the replica wakes.
    Sending(&'static str),
    /// The write is done, and the reply waits for the replica to wake.
    After(&'static str),
}

#[tokio::test]
async fn a_replica_frozen_past_its_lease_changes_nothing_when_it_wakes() {
    let moments = [
        // It has stored that it will modify the disk, and has not yet.
        Moment::After(r#"UPDATE plans.state ["running",false"#),
        Moment::Sending("ModifyVolume"),
        Moment::Sending("patch persistentvolumeclaims"),
        // It has saved the set, and not yet deleted it.
        Moment::After(r#"UPDATE plans.state ["running",true"#),
        Moment::After(DELETE),
        Moment::Sending("create statefulsets"),
    ];
    join_all(moments.map(freeze_at)).await;
}

async fn freeze_at(moment: Moment) {
    let (s, ec2) = (Scenario::new(headroom()).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    s.statefulset(StatefulSet::new("db").template(Claim::new("data", "10Gi").class(&class))).await;
    let (pods, disk) = (s.uids("Pod").await, disk_of(&s, "data-db-0").await);
    let replica = || Replica::spawn(Proxy::start(&s).with_ec2(&ec2), ec2.service(&s));
    let sleeper = replica();
    sleeper.await_serving().await;

    let (Moment::Sending(start) | Moment::After(start)) = moment;
    let trap = sleeper.proxy.hold_if(move |write| format!("{write} {}", write.body).starts_with(start));
    let plan = sleeper.resize("db", "15Gi").await;
    let held = trap.caught().await;
    sleeper.freeze();
    let (index, earlier) = (held.index, sleeper.log().matches("letting go of the plan").count());
    let late = match moment {
        Moment::Sending(_) => Some(held),
        Moment::After(_) => {
            drop(held);
            None
        }
    };

    let other = replica();
    other.await_serving().await;
    other.succeeded(&plan).await;
    other.succeeded(&other.resize("db", "20Gi").await).await;
    let (sets, asleep) = (s.uids("StatefulSet").await, sleeper.proxy.writes().len());

    match late {
        Some(held) => assert!(!held.release().await, "{moment:?} was applied"),
        None => assert_eq!(sleeper.proxy.writes()[index].outcome, Outcome::Applied),
    }
    sleeper.thaw();
    until("the sleeper to let go", || async {
        sleeper.log().matches("letting go of the plan").count() > earlier
    })
    .await;
    let sent = sleeper.proxy.writes().split_off(asleep);
    let sent: Vec<_> = sent.iter().filter(|write| write.verb != "NOTIFY").map(Write::to_string).collect();
    assert_eq!(sent, [""; 0], "{moment:?}");
    assert_eq!((s.declared("db", "data").await, s.requested("data-db-0").await), (20 * GI, 20 * GI));
    assert_eq!((s.uids("StatefulSet").await, s.uids("Pod").await), (sets, pods));
    assert_eq!(Vec::from_iter(ec2.modifications(&disk).iter().map(|it| it.target.gib)), [15, 20]);
}

#[tokio::test]
async fn a_late_statement_of_an_earlier_lease_cannot_erase_the_saved_statefulset() {
    let s = Db::new().await;
    s.resizer("*", Resizer::Held);
    let first = Replica::start(&s).await;
    let trap = first.proxy.hold_unsent(|write| write.body[0] == "waiting");
    let plan = first.resize("db", "15Gi").await;
    let stale = trap.caught().await;
    first.kill();

    s.resizer("*", Resizer::Working);
    let proxy = Proxy::start(&s);
    let trap = proxy.hold(DELETE);
    let second = Replica::spawn(proxy, s.service());
    let delete = trap.caught().await;
    // The plan is leased again. With the count of its writes at 0, only the epoch tells the two apart.
    sqlx::raw_sql("UPDATE plans SET write_sequence = 0").execute(&mut s.database().await).await.unwrap();
    assert!(!stale.release().await, "the statement of the earlier lease changed the plan");
    second.kill();
    drop(delete);

    second.restart().await;
    second.succeeded(&plan).await;
    s.assert_grown_to(15).await;
}

#[tokio::test]
async fn a_late_delete_cannot_hit_the_successor_even_if_that_has_the_same_resource_version() {
    let s = Db::new().await;
    let service = Replica::start(&s).await;
    let trap = service.proxy.hold(DELETE);
    let plan = service.resize("db", "15Gi").await;
    let late = trap.caught().await;
    service.restart().await;
    service.succeeded(&plan).await;
    let mut options = late.body.clone();
    assert!(!late.release().await, "the successor was deleted");

    // Versions repeat only once etcd has been restored from a backup, so the test makes them equal.
    let successor = s.await_ready("db").await;
    options["preconditions"]["resourceVersion"] = successor["metadata"]["resourceVersion"].clone();
    let answer = s.request("DELETE", &s.path("sts", "db").await, Some(&options)).await;
    assert!(answer.expect_err("the successor was deleted").to_string().contains("UID"));
    s.assert_grown_to(15).await;
}

#[tokio::test]
async fn a_set_that_was_edited_after_it_was_saved_is_saved_again() {
    let s = Db::new().await;
    let service = Replica::start(&s).await;
    let trap = service.proxy.hold(DELETE);
    let plan = service.resize("db", "15Gi").await;
    let delete = trap.caught().await;
    s.patch("sts", "db", json!({"metadata": {"labels": {"tier": "gold"}}})).await;
    drop(delete);

    service.succeeded(&plan).await;
    assert_eq!(s.get("sts", "db").await["metadata"]["labels"]["tier"], "gold");
    s.assert_grown_to(15).await;
}

#[tokio::test]
async fn a_set_comes_back_from_postgres_alone_after_a_crash_in_the_gap() {
    let s = Db::new().await;
    let service = Replica::start(&s).await;
    let trap = service.proxy.hold("create statefulsets/db");
    let plan = service.resize("db", "15Gi").await;
    let create = trap.caught().await;
    service.kill();
    create.discard();
    assert_eq!(s.find("sts", "db").await, None);
    let saved = sqlx::query_scalar("SELECT count(saved_statefulset) FROM plans");
    assert_eq!(saved.fetch_one(&mut s.database().await).await.ok(), Some(1_i64), "no copy was saved");

    service.restart().await;
    service.succeeded(&plan).await;
    s.assert_grown_to(15).await;
}
