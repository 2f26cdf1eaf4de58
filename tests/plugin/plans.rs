//! `plan`, `plans` and `cancel`.

use sandbox::{Claim, Resizer, Scenario, proto::ResizeVolumeRequest};
use serde_json::Value;

use crate::{HEADROOM, kubectl::Kubectl, with_db};

#[tokio::test]
async fn plans_are_listed_shown_and_cancelled_by_a_prefix_of_their_id() {
    let s = with_db().await;
    s.claim(Claim::new("uploads", "1Gi")).await;
    s.resizer("data-db-1", Resizer::Held);
    let service = s.serve().await;
    service.succeeded(&service.resize("uploads", "2Gi").await).await;
    let plan = ResizeVolumeRequest { reason: "paged at 97%".into(), ..service.request("db", "15Gi") };
    let plan = service.accepted(plan).await;
    let one_grew = |plan: &sandbox::proto::Plan| {
        let states: Vec<_> = plan.claims.iter().map(|claim| claim.state().as_str_name()).collect();
        let waits =
            plan.waiting.as_ref().is_some_and(|waiting| waiting.message.contains("data-db-1 is growing"));
        waits && states == ["CLAIM_STATE_DONE", "CLAIM_STATE_GROWING_DISK"]
    };
    service.await_plan(&plan, "one grown claim", one_grew).await;
    let kubectl = Kubectl::direct(&s, &service);

    // How often a wait repeats, and so the history, differs from run to run.
    let id = &plan.id[..8];
    let shown = kubectl.transcript(&[&format!("plan {id}")]).await;
    let (shown, history) = shown.split_once("History:").unwrap();
    assert!(history.contains("REQUESTED") && history.contains("DISK_RESIZING"), "{history}");
    let cancel = format!("cancel {id} --reason typo");
    let lines = [
        "plans --chunk-size 1",
        "plans -o wide",
        "plans uploads",
        "plans sts/db",
        "plans pvc/data-db-0",
        "plans --state active",
        "plans --limit 1",
        &cancel,
    ];
    let rest = [kubectl.transcript(&lines).await, kubectl.transcript(&["plan 0000", "cancel x"]).await];
    insta::assert_snapshot!(shown.to_owned() + &rest.concat());
}

#[tokio::test]
async fn a_watch_for_programs_prints_a_document_for_each_change() {
    let s = Scenario::new(HEADROOM).await;
    s.claim(Claim::new("uploads", "1Gi")).await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let plan = service.resize("uploads", "2Gi").await;
    service.waiting(&plan, "DISK_RESIZING").await;

    let words = ["headroom", "plan", &plan.id, "--watch", "-o", "json"];
    let (mut command, file) = (Kubectl::direct(&s, &service).command(&words).await, s.file("watched", ""));
    command.stdout(std::fs::File::create(&file).unwrap()).stderr(std::process::Stdio::null());
    let mut watch = tokio::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
    let printed = || std::fs::read_to_string(&file).unwrap();
    sandbox::until("the first document", || async { printed().contains("PLAN_STATE") }).await;
    s.resizer("*", Resizer::Working);

    assert!(tokio::time::timeout(sandbox::PATIENCE, watch.wait()).await.unwrap().unwrap().success());
    let plans: Vec<Value> =
        serde_json::Deserializer::from_str(&printed()).into_iter().map(Result::unwrap).collect();
    assert_ne!(plans[0]["plan"]["state"], "PLAN_STATE_SUCCEEDED");
    assert_eq!(plans.last().unwrap()["plan"]["state"], "PLAN_STATE_SUCCEEDED");
}

#[tokio::test]
async fn a_reason_cannot_steer_the_terminal_of_whoever_reads_it() {
    let s = Scenario::new(HEADROOM).await;
    s.claim(Claim::new("uploads", "1Gi")).await;
    let service = s.serve().await;
    let reason = "before\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}after".into();
    let plan = service.accepted(ResizeVolumeRequest { reason, ..service.request("uploads", "2Gi") }).await;

    for line in [format!("plan {}", plan.id), "plans -o wide".into(), "plans -o json".into()] {
        let printed = Kubectl::direct(&s, &service).run(&line).await.ok();
        assert!(printed.contains("before") && printed.contains("after"), "{printed}");
        assert!(printed.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{printed:?}");
    }
}
