//! One resize from request to silence, with at most one fault.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::{join_all, maybe_done};
use sandbox::{
    Sandbox, Service, eventually,
    proto::{
        BatchState, CreateBatchRequest, CreateBatchResponse, ListPlansRequest, Plan, ResizeVolumeRequest,
    },
    proxy::{Held, Outcome, System, Write},
    reason, until,
};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{
    cell::{Cell, Fault, Kind, RENEWAL},
    invariants::Before,
    stage::{LEASE, Stage, Story},
    state,
};

/// How long Kubernetes' own controllers get to catch up once the plan has ended.
const CATCH_UP: Duration = Duration::from_secs(45);

pub struct Recording {
    pub writes: Vec<Kind>,
    pub state: Value,
}

pub async fn clean(sandbox: &Arc<Sandbox>, story: Story) -> Recording {
    let run = Run::start(sandbox, story).await;
    let (plans, ()) = tokio::join!(run.resize(), run.provoke_a_renewal());
    run.finish(&plans).await;
    let state = eventually("Kubernetes to come to rest", || async {
        let before = state::read(&run.stage, &plans).await;
        sleep(Duration::from_secs(1)).await;
        Some(state::read(&run.stage, &plans).await).filter(|after| *after == before)
    })
    .await;
    let writes = run.writes().into_iter().filter(|write| write.outcome == Outcome::Applied);
    Recording { writes: writes.map(|write| run.kind(&write)).collect(), state }
}

/// False if the run never made the write, so that the fault did not fire.
pub async fn faulty(sandbox: &Arc<Sandbox>, story: Story, cell: &Cell, expected: &Value) -> bool {
    let run = Run::start(sandbox, story).await;
    let (kind, occurrence) = &cell.target;
    let mut trap = {
        let (stage, kind) = (Arc::downgrade(&run.stage), kind.clone());
        let fits = move |write: &Write| {
            stage.upgrade().is_some_and(|it| Kind::of(write, |text| it.plain(text)) == kind)
        };
        run.stage.proxy.hold_if(fits)
    };
    let mut resize = pin!(maybe_done(async {
        match kind.name == RENEWAL {
            true => tokio::join!(run.resize(), run.provoke_a_renewal()).0,
            false => run.resize().await,
        }
    }));
    let late = loop {
        let held = tokio::select! {
            held = trap.next() => held,
            () = &mut resize => return false,
        };
        let earlier = run.writes().into_iter().filter(|write| {
            write.index < held.index && write.outcome != Outcome::NotApplied && run.kind(write) == *kind
        });
        if earlier.count() + 1 >= *occurrence
            && let Some(late) = run.strike(held, cell.fault).await
        {
            break late;
        }
    };
    drop(trap);
    if cell.fault == Fault::StaleCaches {
        sleep(LEASE).await;
        run.stage.proxy.expire_watches();
        run.stage.proxy.delay_watches(false);
    }
    if cell.fault == Fault::ReadOnly {
        // Long enough for a lease to run out, and for every pool to have connected again.
        sleep(LEASE * 2).await;
        run.stage.proxy.end_failover();
    }
    resize.as_mut().await;
    let plans = resize.take_output().unwrap();
    if let Some(held) = late {
        held.release().await;
    }
    run.finish(&plans).await;

    // An Event is a courtesy: one that Kubernetes fails to take is not sent again.
    let excused = match cell.fault {
        Fault::Error => kind.name.starts_with("create events"),
        Fault::SilenceBefore | Fault::SilenceAfter => kind.system == System::Kubernetes,
        _ => false,
    };
    let differences = || async {
        let mut differences = state::differences(expected, &state::read(&run.stage, &plans).await);
        differences.retain(|line| !(excused && line.starts_with("/events")));
        // A set that the source has made in the gap has none of Headroom's annotations.
        differences.retain(|line| !(cell.fault == Fault::Sync && line.contains("annotations")));
        differences
    };
    if timeout(CATCH_UP, until("the end state", || async { differences().await.is_empty() })).await.is_err() {
        panic!("{cell}: the end state is not the clean run's: {:#?}", differences().await);
    }
    true
}

struct Run {
    service: Service,
    stage: Arc<Stage>,
    before: Before,
    /// How many writes the service's start took.
    start: usize,
}

impl Run {
    async fn start(sandbox: &Arc<Sandbox>, story: Story) -> Self {
        let stage = Arc::new(Stage::set(sandbox, story).await);
        let (service, before) = tokio::join!(stage.service().start(), Before::read(&stage));
        if let Some(webhook) = &stage.webhook {
            until("the webhook to be called", || webhook.is_called()).await;
        }
        Self { service, before, start: stage.proxy.writes().len(), stage }
    }

    fn writes(&self) -> Vec<Write> {
        self.stage.proxy.writes().split_off(self.start)
    }

    fn kind(&self, write: &Write) -> Kind {
        Kind::of(write, |text| self.stage.plain(text))
    }

    /// Asks as a careful caller does, again and again under one request id, and follows the plans to their end.
    async fn resize(&self) -> Vec<Plan> {
        let service = &self.service;
        let plans = join_all(self.stage.volumes.iter().map(|&volume| async move {
            if self.stage.webhook.is_some() {
                return self.raise_in_manifest().await;
            }
            if let Story::Batch = self.stage.story {
                return self.plan_in_batch(volume).await;
            }
            let (volume, request_id) = (volume.to_owned(), format!("id-{volume}"));
            let attributes_class = self.stage.attributes_class.clone();
            let request =
                ResizeVolumeRequest { volume, request_id, attributes_class, ..service.request("db", "15Gi") };
            let plan = eventually("the request to be accepted", || async {
                let answer = service.send(request.clone()).await;
                let refusal = answer.as_ref().err().filter(|it| it.code() != tonic::Code::Unavailable);
                assert_eq!(refusal.map(reason).unwrap_or_default(), "", "{answer:?}");
                answer.ok()
            });
            plan.await
        }))
        .await;
        // Asking the service again and again would cost more than the resize does.
        let is_end = |write: &&Write| {
            write.outcome == Outcome::Applied
                && ["succeeded", "failed"].iter().any(|end| write.body[0] == *end)
        };
        until("the plans to end", || async { self.writes().iter().filter(is_end).count() >= plans.len() })
            .await;
        let plans = join_all(plans.iter().map(|plan| service.succeeded(plan))).await;
        Before::assert_grown(&self.stage).await;
        plans
    }

    /// The batch is asked for once more after its end, which must only repeat it.
    async fn plan_in_batch(&self, volume: &str) -> Plan {
        let request = CreateBatchRequest { request_id: "id".into(), ..self.service.batch_request("+5Gi") };
        let is_last = self.stage.volumes.last() == Some(&volume);
        let send = async || {
            let answer = self.service.send_batch(request.clone()).await;
            let refusal = answer.as_ref().err().filter(|it| it.code() != tonic::Code::Unavailable);
            assert_eq!(refusal.map(reason).unwrap_or_default(), "", "{answer:?}");
            answer.ok()
        };
        if is_last {
            eventually("the batch to be accepted", send).await;
        }
        let is_end = |write: &Write| write.object == "batches.state" && write.outcome == Outcome::Applied;
        until("the batch to end", || async { self.writes().iter().any(is_end) }).await;
        // That write may not have been committed.
        let has_ended = |answer: &CreateBatchResponse| answer.batch.iter().any(|it| it.finish_time.is_some());
        let CreateBatchResponse { batch, volumes } =
            eventually("the batch", || async { send().await.filter(has_ended) }).await;
        assert_eq!(batch.unwrap().state(), BatchState::Succeeded);
        Plan { id: volumes.into_iter().find(|it| it.volume == volume).unwrap().plan_id, ..Plan::default() }
    }

    /// One apply, and no second one: the stored annotation must be enough.
    async fn raise_in_manifest(&self) -> Plan {
        self.stage.sync("15Gi").await.unwrap();
        eventually("the manifest's plan", || async {
            self.service.client().list_plans(ListPlansRequest::default()).await.ok()?.into_inner().plans.pop()
        })
        .await
    }

    /// A quick run never renews its lease, so this keeps a worker waiting until it has.
    async fn provoke_a_renewal(&self) {
        let _held = self.stage.proxy.hold_if(|write| write.system == System::Kubernetes).caught().await;
        until("a renewal", || async { self.writes().iter().any(|write| write.to_string() == RENEWAL) }).await;
    }

    /// `None` if the write was refused, so that the fault has yet to fire. Else a write that is still on its way.
    async fn strike(&self, held: Held, fault: Fault) -> Option<Option<Held>> {
        let mut late = None;
        match fault {
            Fault::Error => held.fail(),
            Fault::Sync => drop(self.stage.sync("15Gi").await.unwrap()),
            Fault::StaleCaches => {
                self.stage.proxy.delay_watches(true);
                drop(held);
            }
            Fault::SilenceBefore => {
                self.stage.proxy.silence(held.system);
                held.discard();
            }
            Fault::SilenceAfter => {
                let system = held.system;
                let _reply = Some(held.deliver().await).filter(|answered| answered.applied)?;
                self.stage.proxy.silence(system);
            }
            Fault::ReadOnly => {
                self.stage.proxy.fail_over_to_read_only();
                if held.system == System::Postgres {
                    held.discard();
                }
            }
            Fault::DieBefore => {
                self.service.kill();
                held.discard();
            }
            Fault::ArriveLate => {
                self.service.kill();
                late = Some(held);
            }
            Fault::DieAfter | Fault::LoseReply => {
                let answered = Some(held.deliver().await).filter(|answered| answered.applied)?;
                if fault == Fault::DieAfter {
                    self.service.kill();
                }
                answered.lose();
            }
        }
        if matches!(fault, Fault::DieBefore | Fault::DieAfter | Fault::ArriveLate) {
            self.service.respawn();
        }
        Some(late)
    }

    async fn finish(&self, plans: &[Plan]) {
        self.service.await_serving().await;
        // Silence can only be waited out. By now a lease would have been renewed, or run out and been taken.
        sleep(LEASE * 5 / 4).await;
        assert_eq!(self.service.exit_status(), None, "the service ended by itself");
        self.before.assert_kept(&self.stage, plans, &self.writes()).await;
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for write in self.writes() {
                eprintln!("{:?}: {}", write.outcome, self.kind(&write).name);
            }
        }
    }
}
