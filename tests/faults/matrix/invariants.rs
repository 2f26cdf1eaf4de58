//! What must hold of every run, clean or not.

use std::collections::BTreeMap;

use sandbox::{
    GI, bytes_at,
    proto::Plan,
    proxy::{Outcome, System, Write},
};

use super::{stage::Stage, state::leaves};

type Uids = BTreeMap<String, String>;

pub struct Before {
    pods: Uids,
    claims: Uids,
}

impl Before {
    pub async fn read(Stage { s, .. }: &Stage) -> Self {
        Self { pods: s.uids("Pod").await, claims: s.uids("PersistentVolumeClaim").await }
    }

    /// For the moment at which the plans have succeeded.
    pub async fn assert_grown(Stage { s, .. }: &Stage) {
        for claim in s.list("PersistentVolumeClaim").await {
            assert_eq!(
                bytes_at(&claim, "/status/capacity/storage"),
                15 * GI,
                "{}",
                claim["metadata"]["name"]
            );
        }
    }

    pub async fn assert_kept(&self, stage: &Stage, plans: &[Plan], writes: &[Write]) {
        if let Some(operated) = &stage.operated {
            operated.assert_unharmed().await;
        }
        let now = Self::read(stage).await;
        assert_eq!((&now.pods, &now.claims), (&self.pods, &self.claims), "a pod or a claim was replaced");

        let query =
            "SELECT count(*), count(saved_statefulset), (SELECT count(*) FROM active_claims) FROM plans";
        let rows: (i64, i64, i64) =
            sqlx::query_as(query).fetch_one(&mut stage.s.database().await).await.unwrap();
        assert_eq!(rows, (plans.len() as i64, 0, 0), "plans, saved copies and pinned claims");

        let applied: Vec<_> = writes.iter().filter(|write| write.outcome == Outcome::Applied).collect();
        let commit = applied.iter().find(|write| write.verb == "COMMIT").expect("a commit");
        let first = writes.iter().find(|write| write.system != System::Postgres).expect("a change");
        assert!(commit.index < first.index, "{first} came before the intent was committed");

        // A process that starts after the end sends CREATE TABLE IF NOT EXISTS, and commits that.
        let last = writes.iter().rfind(|write| !["NOTIFY", "CREATE", "COMMIT"].contains(&&*write.verb));
        let last = last.expect("a write");
        assert_eq!(last.body[0], "succeeded", "{last} came after the end");

        for (at, write) in applied.iter().enumerate() {
            let times = applied[..=at].iter().filter(|other| other.to_string() == write.to_string()).count();
            assert!(write.verb != "delete" || times <= plans.len(), "{write} happened {times} times");
            if write.system == System::Ec2 {
                let again =
                    writes.iter().any(|other| other.index > write.index && other.object == write.object);
                assert!(!again, "{write} was sent again after it had been carried out");
            }
        }
        if let Some(ec2) = &stage.ec2 {
            for claim in plans.iter().flat_map(|plan| &plan.claims) {
                let sizes: Vec<_> =
                    ec2.modifications(&claim.disk_id).iter().map(|it| it.target.gib).collect();
                assert_eq!(sizes, [15], "the modifications of {}", claim.name);
            }
        }
        assert_no_size_went_down(&applied);
    }
}

/// Follows each field to which a size was ever written.
fn assert_no_size_went_down(applied: &[&Write]) {
    let mut sizes = BTreeMap::new();
    for write in applied {
        for (path, value) in leaves(&write.body) {
            let Some(gib) = value.as_str().and_then(|text| text.strip_suffix("Gi")?.parse::<i64>().ok())
            else {
                continue;
            };
            let size = gib * GI;
            let before = sizes.insert((&write.object, path.clone()), size).unwrap_or(10 * GI);
            assert!(size >= before, "{write} lowered {path} to {value}");
        }
    }
    assert!(sizes.values().any(|&size| size == 15 * GI), "the record shows no new size");
}
