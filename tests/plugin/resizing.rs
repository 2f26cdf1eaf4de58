//! `resize` without a terminal.

use sandbox::{
    Claim, GI, Resizer, Scenario, StatefulSet,
    ec2::{Ec2, disk_of},
    proto::PlanState,
};

use crate::{HEADROOM, kubectl::Kubectl, with_db};

#[tokio::test]
async fn a_resize_in_a_pipe_prints_plain_lines_and_grows_every_replica() {
    let s = with_db().await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let printed = kubectl.run("resize pvc/data-db-1 +50% --yes").await.ok();
    assert!(printed.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{printed:?}");
    for line in ["Growth cannot be undone.", "Claim data-db-0: done (capacity 15Gi)", "succeeded in"] {
        assert!(printed.contains(line), "{printed}");
    }
    assert_eq!([s.capacity("data-db-0").await, s.capacity("data-db-1").await], [15 * GI; 2]);
    assert_eq!(s.declared("db", "data").await, 15 * GI);

    assert!(kubectl.run("resize db 15Gi").await.ok().ends_with("Nothing was changed.\n"));
    let plan = &kubectl.json("resize db 16Gi --yes --claims-only --reason paged").await["plan"];
    assert_eq!([&plan["state"], &plan["reason"]], ["PLAN_STATE_SUCCEEDED", "paged"]);
    assert_eq!((s.capacity("data-db-0").await, s.declared("db", "data").await), (16 * GI, 15 * GI));
}

#[tokio::test]
async fn a_preview_or_a_missing_terminal_changes_nothing() {
    let s = with_db().await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let lines = ["resize db 20GB --dry-run", "resize db +5Gi --reason paged"];
    insta::assert_snapshot!(kubectl.transcript(&lines).await);
    for name in ["sts/db", "statefulset/db", "pvc/data-db-0", "data-db-0", "pod/db-1"] {
        let plan = &kubectl.json(&format!("resize {name} +25% --dry-run=server --yes")).await["plan"];
        assert_eq!(
            [&plan["cluster"], &plan["volume"], &plan["targetSize"]],
            ["db", "data", "13Gi"],
            "{name}"
        );
    }
    assert_eq!(kubectl.run("plans -o name").await.ok(), "");
    assert!(s.writes().await.is_empty());
}

#[tokio::test]
async fn a_refusal_prints_its_cause_and_the_command_to_run_next() {
    let s = Scenario::new(HEADROOM).await;
    tokio::join!(
        s.statefulset(StatefulSet::new("orders").volume("pgdata", "10Gi").volume("wal", "2Gi")),
        s.statefulset(StatefulSet::new("cache").volume("data", "10Gi")),
        s.claim(Claim::new("cache", "1Gi").class("fixed")),
    );
    s.resizer("*", Resizer::Absent);
    let service = s.serve().await;
    service.waiting(&service.resize("pgdata-orders-0", "20Gi").await, "NO_RESIZER").await;

    let lines = [
        "resize order 20Gi",
        "resize nothing-like-it 20Gi",
        "resize orders 20Gi --yes",
        "resize cache 20Gi",
        "resize sts/cache 150",
        "resize sts/cache 5Gi",
        "resize sts/cache 10Ti --yes",
        "resize pvc/cache 2Gi",
        "resize orders 30Gi --volume pgdata",
        "resize sts/ 20Gi",
    ];
    insta::assert_snapshot!(Kubectl::direct(&s, &service).transcript(&lines).await);
}

#[tokio::test]
async fn a_suggested_command_runs_as_it_is_printed() {
    let s = with_db().await;
    let service = s.serve().await;
    let kubectl = Kubectl::forwarding(&s);
    let (server, reason) = (service.port.to_string(), "it's 97% full; $HOME");
    let words = ["headroom", "resize", "db", "+5Gi", "--no-wait", "--reason", reason, "--server", &server];
    let first = kubectl.command(&words).await;
    let mut shell = s.command("/bin/sh").await;
    shell.envs(first.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let real = first.get_program().to_str().unwrap().to_owned();

    let advice = sandbox::Output::of(first).await.failed();
    shell.args(["-c", &advice.lines().last().unwrap().replacen("kubectl", &real, 1)]);
    sandbox::Output::of(shell).await.ok();
    let plan = &Kubectl::direct(&s, &service).json("plans").await["plans"][0];
    assert_eq!([&plan["targetSize"], &plan["reason"]], ["15Gi", reason]);
}

#[tokio::test]
async fn neither_a_timeout_nor_ctrl_c_stops_the_plan() {
    let s = with_db().await;
    s.resizer("*", Resizer::Held);
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let timed_out = kubectl.run("resize db 15Gi --yes --timeout 1s -o name").await;
    let id = timed_out.stdout.trim();
    let resume = format!("To watch it again:\n  kubectl headroom plan {} --watch\n", &id[..8]);
    assert_eq!(timed_out.code, Some(7));
    assert!(timed_out.stderr.ends_with(&resume), "{}", timed_out.stderr);

    let watch = kubectl.spawn(&format!("plan {} --watch", &id[..8])).await;
    watch.shows("Waiting (DISK_RESIZING)").await;
    watch.interrupt();
    assert!(watch.exits(130).await.ends_with(&resume));

    s.resizer("*", Resizer::Working);
    service.succeeded(&service.plan(id).await).await;
}

#[tokio::test]
async fn a_watch_is_picked_up_again_after_the_service_is_killed() {
    let s = with_db().await;
    s.resizer("*", Resizer::Held);
    let service = s.service().args(&["--lease", "2s"]).start().await;
    let resize = Kubectl::direct(&s, &service).spawn("resize db 15Gi --yes").await;
    resize.shows("Waiting (DISK_RESIZING)").await;

    service.kill();
    resize.shows("Reconnecting").await;
    service.restart().await;
    resize.shows("Reconnected.").await;
    s.resizer("*", Resizer::Working);
    assert!(resize.exits(0).await.contains("Claim data-db-1: done (capacity 15Gi)"));
}

#[tokio::test]
async fn a_failed_and_a_cancelled_plan_have_exit_codes_of_their_own() {
    let s = Scenario::new(HEADROOM).await;
    tokio::join!(s.claim(Claim::new("doomed", "1Gi")), s.claim(Claim::new("held", "1Gi")));
    s.resizer("doomed", Resizer::Infeasible("the disk is at its maximum\u{1b}[2J"));
    s.resizer("held", Resizer::Held);
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let failed = kubectl.spawn("resize doomed 2Gi --yes").await.exits(5).await;
    assert!(failed.contains("failed (RESIZE_INFEASIBLE)") && failed.contains("at its maximum"), "{failed}");
    assert!(!failed.contains('\u{1b}'), "{failed:?}");

    let id = kubectl.run("resize held 2Gi --yes --no-wait -o name").await.ok();
    let watch = kubectl.spawn(&format!("plan {} --watch", id.trim())).await;
    watch.shows("Waiting").await;
    let replacement = kubectl.json("resize held 3Gi --yes --no-wait --replace").await;
    assert!(watch.exits(6).await.contains("was cancelled"));
    assert_eq!(service.plan(id.trim()).await.state(), PlanState::Cancelled);
    assert_eq!(replacement["plan"]["targetSize"], "3Gi");
}

#[tokio::test]
async fn an_ebs_resize_shows_its_cost_and_may_change_only_the_type() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let claim = Claim::new("uploads", "100Gi").class(&s.class(ec2.class("old", "gp2").fixed()).await);
    tokio::join!(s.create(claim.pod("web")), s.claim(claim));
    let service = ec2.service(&s).start().await;
    let kubectl = Kubectl::direct(&s, &service);

    // 50 GiB more of gp2, at $0.10 each.
    let preview = kubectl.run("resize uploads 150Gi --mode ebs --dry-run").await.ok();
    assert!(preview.contains("Cost: about $5.00 a month more"), "{preview}");

    let retyped =
        kubectl.run("resize uploads --ebs-type gp3 --ebs-iops 4000 --ebs-throughput 200 --yes").await.ok();
    assert!(retyped.contains("to gp3, 4000 IOPS, 200 MiB/s") && !retyped.contains("Growth"), "{retyped}");
    let shape = ec2.shape(&disk_of(&s, "uploads").await);
    assert_eq!((shape.volume_type.as_str(), shape.gib), ("gp3", 100));
}
