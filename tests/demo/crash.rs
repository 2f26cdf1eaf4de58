//! A resize that is killed at the worst moment, and finishes all the same.

use std::{cell::RefCell, collections::HashMap, time::Duration};

use sandbox::{
    GI, Resizer,
    proto::{ClaimState, Plan, PlanState, StepState},
    quantity,
};

use crate::stage::{Stage, check, heading};

const CLAIMS: [&str; 3] = ["pgdata-orders-db-0", "pgdata-orders-db-1", "pgdata-orders-db-2"];

pub async fn play(stage: &Stage) {
    let Stage { shop, service, .. } = stage;
    let (pods, claims, sets) = (shop.uids("pod").await, shop.uids("pvc").await, shop.uids("sts").await);
    let progress = Progress::default();

    heading("Growing orders-db from 10Gi to 15Gi");
    stage.run("kubectl headroom resize orders-db 15Gi --dry-run").await.ok();
    // A deleted StatefulSet stays until the garbage collector has orphaned its pods. With the
    // collector frozen, a moment of some milliseconds lasts long enough to aim a SIGKILL at.
    let collector = &stage.sandbox.control_plane.controller_manager;
    collector.freeze();
    CLAIMS.iter().for_each(|claim| shop.resizer(claim, Resizer::Held));
    let plan = service.resize("orders-db", "15Gi").await;
    println!("\nSent without --dry-run, it is plan {}:", plan.id);
    for (index, claim) in CLAIMS.iter().enumerate() {
        progress.follow(stage, &plan, |plan| plan.claims[index].requested_bytes == 15 * GI).await;
        // The stand-in grows a disk faster than anyone reads.
        tokio::time::sleep(Duration::from_millis(700)).await;
        shop.resizer(claim, Resizer::Working);
        progress
            .follow(stage, &plan, |plan| plan.claims[index].state() >= ClaimState::GrowingFilesystem)
            .await;
    }
    shop.await_object("sts", "orders-db", |set| set["metadata"]["deletionTimestamp"].is_string()).await;
    progress.follow(stage, &plan, |_| true).await;

    service.kill();
    heading("SIGKILL: Headroom has deleted the StatefulSet and has not made the new one");
    collector.thaw();
    shop.await_gone("sts", "orders-db").await;
    stage.run("kubectl get sts orders-db").await.failed();
    stage.run("kubectl get pods -l app=orders-db").await.ok();

    heading("Starting Headroom again. Nobody repeats the request");
    service.restart().await;
    progress.follow(stage, &plan, |plan| plan.state() == PlanState::Succeeded).await;

    heading("Read back from Kubernetes");
    for claim in CLAIMS {
        check(&format!("{claim} has a capacity of 15Gi"), shop.capacity(claim).await == 15 * GI);
    }
    let set = shop.await_ready("orders-db").await;
    let uid = &set["metadata"]["uid"];
    check("the StatefulSet is a new one", *uid != sets["orders-db"]);
    check("its template declares 15Gi", shop.declared("orders-db", "pgdata").await == 15 * GI);
    check("every claim has the UID that it had", shop.uids("pvc").await == claims);
    check("every pod has the UID that it had", shop.uids("pod").await == pods);
    let adopted =
        shop.list("pod").await.into_iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == *uid);
    check("the new StatefulSet has adopted all three", adopted.count() == 3);
}

/// Prints each step and claim of a plan whenever it changes.
#[derive(Default)]
struct Progress(RefCell<HashMap<String, String>>);

impl Progress {
    async fn follow(&self, stage: &Stage, plan: &Plan, done: impl Fn(&Plan) -> bool) {
        let show = |plan: &Plan| {
            self.show(plan);
            done(plan)
        };
        stage.service.await_plan(plan, "the plan to move on", show).await;
    }

    fn show(&self, plan: &Plan) {
        let word = |name: &str, prefix| name.trim_start_matches(prefix).replace('_', " ").to_lowercase();
        let claims = plan.claims.iter().map(|claim| {
            let subject = format!("{} has {}", claim.name, quantity(claim.capacity_bytes));
            (word(claim.state().as_str_name(), "CLAIM_STATE_"), subject)
        });
        let steps = plan.steps.iter().filter(|step| step.state() != StepState::Pending);
        let steps =
            steps.map(|step| (word(step.state().as_str_name(), "STEP_STATE_"), step.description.clone()));
        let end =
            plan.finish_time.map(|_| (word(plan.state().as_str_name(), "PLAN_STATE_"), "The plan".into()));
        for (state, subject) in claims.chain(steps).chain(end) {
            if self.0.borrow_mut().insert(subject.clone(), state.clone()).as_ref() != Some(&state) {
                println!("  {state:<18} {subject}");
            }
        }
    }
}
