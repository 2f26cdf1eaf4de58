//! A burst of single calls holds itself back, and gives way to another namespace.

use sandbox::{
    proto::{PlanState, ResizeVolumeRequest},
    until,
};

use crate::*;

const GAVE_WAY: &str = "gave way to another namespace";

/// Six plans that no worker has seen, of which the last two are a burst, and a second namespace.
struct Burst {
    s: Scenario,
    other: Scenario,
    front: Service,
}

impl Burst {
    async fn accept() -> Self {
        let (s, other) = tokio::join!(fleet("abcdef"), fleet("u"));
        let front = replica(&s, &other, "0").await;
        for name in ["a", "b", "c", "d", "e", "f"] {
            front.resize(name, "15Gi").await;
        }
        Self { s, other, front }
    }

    async fn workers(&self) -> Service {
        replica(&self.s, &self.other, "32").await
    }

    fn urgent(&self, size: &str) -> ResizeVolumeRequest {
        ResizeVolumeRequest { namespace: self.other.namespace().into(), ..self.front.request("u", size) }
    }

    async fn run(&self, statement: &'static str) {
        sqlx::raw_sql(statement).execute(&mut self.s.database().await).await.unwrap();
    }

    /// The first four stay busy for as long as the test wants, which no real plan does.
    async fn keep_four_busy(&self) {
        self.run("UPDATE plans SET state = 'waiting', woken = true, busy_until = now() + '1 hour', due_time = now() + '1 hour' WHERE rank < 4").await;
    }

    /// Once a plan that came later has been carried out.
    async fn pending_after_an_urgent_plan(&self) -> usize {
        self.front.succeeded(&self.front.accepted(self.urgent("15Gi")).await).await;
        plans(&self.front).await.iter().filter(|plan| plan.state() == PlanState::Pending).count()
    }

    async fn await_rest(&self) {
        until("the rest of the burst", || async { requests(&self.s, "ef").await == [15, 15] }).await;
    }

    /// Carries out every plan while the other namespace keeps calling, and says which of them gave way.
    async fn gave_way_under_constant_calls(&self, workers: &str) -> Vec<bool> {
        // A refused call stores nothing, so only the replica's own word can reach the other.
        let calls = async {
            loop {
                refusal(self.front.send(self.urgent("1Gi")).await, "SHRINK_NOT_SUPPORTED");
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            }
        };
        let work = async {
            let workers = replica(&self.s, &self.other, workers).await;
            self.await_all().await;
            workers.log()
        };
        let log = tokio::select! { log = work => log, never = calls => never };
        let gave_way =
            |plan: &Plan| log.lines().any(|line| line.contains(GAVE_WAY) && line.contains(&plan.id));
        plans(&self.front).await.iter().map(gave_way).collect()
    }

    async fn await_all(&self) {
        for plan in plans(&self.front).await {
            self.front.succeeded(&plan).await;
        }
    }
}

async fn replica(s: &Scenario, other: &Scenario, workers: &str) -> Service {
    let both = format!("{},{}", s.namespace(), other.namespace());
    s.service().args(&["--namespaces", &both, "--burst-window", "4", "--workers", workers]).start().await
}

#[tokio::test]
async fn a_burst_waits_while_its_window_is_full_and_another_namespace_does_not() {
    let burst = Burst::accept().await;
    burst.keep_four_busy().await;

    let _workers = burst.workers().await;
    assert_eq!(burst.pending_after_an_urgent_plan().await, 2);

    burst.run("UPDATE plans SET busy_until = NULL WHERE rank = 0").await;
    burst.await_rest().await;
}

#[tokio::test]
async fn a_wave_waits_for_the_last_of_the_one_before_but_not_for_a_plan_that_has_come_back() {
    let burst = Burst::accept().await;
    burst.keep_four_busy().await;
    burst.run("UPDATE plans SET busy_until = NULL WHERE rank > 0; UPDATE plans SET leased = true, lease_epoch = 1, write_epoch = 1 WHERE rank = 0").await;

    let _workers = burst.workers().await;
    assert_eq!(burst.pending_after_an_urgent_plan().await, 2);

    burst.run("UPDATE plans SET lease_epoch = 2, write_epoch = 2 WHERE cluster = 'a'").await;
    burst.await_rest().await;
}

#[tokio::test]
async fn a_burst_gives_way_to_calls_that_another_replica_takes_and_ends_although_they_never_stop() {
    let gave_way = Burst::accept().await.gave_way_under_constant_calls("32").await;
    assert_eq!(gave_way, [false, false, false, false, true, true]);
}

#[tokio::test]
async fn a_burst_does_not_hold_still_on_the_last_worker() {
    assert_eq!(Burst::accept().await.gave_way_under_constant_calls("1").await, [false; 6]);
}

#[tokio::test]
async fn a_burst_does_not_give_way_to_its_own_namespace() {
    let burst = Burst::accept().await;
    let workers = burst.workers().await;
    burst.await_all().await;
    assert!(!workers.log().contains(GAVE_WAY), "{}", workers.log());
}
