//! What people type because kubectl takes it.

use sandbox::{Claim, GI, Resizer, Scenario, StatefulSet, proto::PlanState};
use serde_json::json;

use crate::{
    HEADROOM,
    kubectl::{Kubectl, suggestions},
    with_db,
};

const NAMES_OF_DB: [&str; 12] = [
    "db",
    "sts db",
    "sts/db",
    "statefulsets.apps db",
    "StatefulSet/db",
    "cluster db",
    "data-db-0",
    "pvc data-db-0",
    "pvc/data-db-1",
    "persistentvolumeclaims data-db-0",
    "po db-1",
    "pod/db-0",
];

#[tokio::test]
async fn a_name_that_one_command_takes_they_all_take() {
    let s = with_db().await;
    s.claim(Claim::new("uploads", "1Gi")).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    service.resize("uploads", "2Gi").await;
    let kubectl = Kubectl::direct(&s, &service);

    for name in NAMES_OF_DB {
        let id = kubectl.run(&format!("resize {name} 15Gi -y --no-wait -o name")).await.ok();
        for command in ["list", "get"] {
            assert_eq!(kubectl.run(&format!("{command} {name} -o name")).await.ok(), "statefulset/db\n");
        }
        assert!(kubectl.run(&format!("describe {name}")).await.ok().contains(&id[..8]), "{name}");
        for command in ["plan", "plans --state active", "cancel"] {
            assert_eq!(kubectl.run(&format!("{command} {name} -o name")).await.ok(), id, "{command} {name}");
        }
        assert_eq!(service.plan(id.trim()).await.state(), PlanState::Cancelled);
    }
}

#[tokio::test]
async fn get_and_describe_take_types_names_and_plans() {
    let s = with_db().await;
    s.claim(Claim::new("uploads", "1Gi").class("fixed")).await;
    let service = s.serve().await;
    let id = service.succeeded(&service.resize("db", "15Gi").await).await.id;
    let kubectl = Kubectl::direct(&s, &service);

    let (short, db, both) = (&id[..8], "statefulset/db", "statefulset/db persistentvolumeclaim/uploads");
    for (line, expected) in [
        ("get", both),
        ("get all", both),
        ("get clusters", both),
        ("get sts", db),
        ("get statefulsets.apps -A", db),
        ("get pvc data-db-0 data-db-1 uploads", both),
        ("get sts/db pvc/uploads", both),
        ("get plans", &id),
        ("get plans db", &id),
        ("get plans.headroom.io pvc/data-db-0", &id),
        (&format!("get plan {short}"), &id),
        (&format!("get plan/{short}"), &id),
        (&format!("get {short}"), &id),
        (&format!("plans {short}"), &id),
        (&format!("describe {id}"), &id),
        (&format!("cancel plan {short}"), &id),
        ("describe plan db", &id),
        ("get plan db -w", &id),
    ] {
        let printed = kubectl.run(&format!("{line} -o name")).await.ok();
        assert_eq!(printed.trim().replace('\n', " "), expected, "{line}");
    }
    assert!(kubectl.run(&format!("describe plan {short}")).await.ok().contains("History:"));
    let obstacle = kubectl.run("describe uploads").await.ok();
    assert!(
        obstacle.contains("Cannot be resized:") && obstacle.contains("allowVolumeExpansion"),
        "{obstacle}"
    );

    let lines = [
        "get pvc",
        "describe db",
        "get nothing",
        "plan uploads",
        "cancel db",
        "resize pvc data-db-0",
        "get -w",
    ];
    insta::assert_snapshot!(kubectl.transcript(&lines).await);
}

#[tokio::test]
async fn flags_go_anywhere_and_are_spelled_as_in_kubectl() {
    let s = with_db().await;
    let service = s.serve().await;
    let (kubectl, namespace) = (Kubectl::direct(&s, &service).signed_in("admin", "default"), s.namespace());

    for line in [
        "-A -o name list".to_owned(),
        "-oname get --all-namespaces=true sts".to_owned(),
        format!("-n other -n{namespace} get sts -o=name db --request-timeout 60"),
        format!("-l !missing --namespace={namespace} --output name ls"),
    ] {
        assert_eq!(kubectl.run(&line).await.ok(), "statefulset/db\n", "{line}");
    }
    for line in ["--dry-run -y resize pvc data-db-0 15Gi", "resize pvc --dry-run=client data-db-0 -y 15Gi"] {
        assert!(kubectl.run(&format!("{line} -n {namespace}")).await.ok().contains("a dry run"), "{line}");
    }
    assert_eq!(kubectl.run(&format!("resize db 15Gi --yes=false -n {namespace}")).await.code, Some(2));
    assert!(s.writes().await.is_empty());
    kubectl.run(&format!("-y --dry-run=none resize pvc -n {namespace} data-db-0 15Gi")).await.ok();
    assert_eq!(s.capacity("data-db-1").await, 15 * GI);
}

#[tokio::test]
async fn a_deployment_leads_to_its_claim_in_every_command() {
    let s = Scenario::new(HEADROOM).await;
    let claim = Claim::new("uploads", "10Gi");
    let (labels, pod) = (json!({"app": "blog"}), claim.pod("blog"));
    let template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    s.create(
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "blog"}, "spec": spec}),
    )
    .await;
    s.claim(claim).await;
    s.await_object("Deployment", "blog", |it| it["status"]["readyReplicas"] == 1).await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);

    let id = kubectl.run("resize deployment/blog 20Gi -y -o name").await.ok();
    assert_eq!(s.capacity("uploads").await, 20 * GI);
    assert_eq!(kubectl.run("plans deploy blog -o name").await.ok(), id);
    assert_eq!(kubectl.run("get deploy/blog -o name").await.ok(), "persistentvolumeclaim/uploads\n");
}

#[tokio::test]
async fn one_replicas_claim_grows_alone() {
    let s = with_db().await;
    let service = s.serve().await;
    let printed = Kubectl::direct(&s, &service).run("resize db +50% --claim data-db-1 -y").await.ok();
    assert!(printed.contains("only claim data-db-1 of volume data to 15Gi"), "{printed}");
    let sizes =
        [s.requested("data-db-0").await, s.capacity("data-db-1").await, s.declared("db", "data").await];
    assert_eq!(sizes, [10 * GI, 15 * GI, 10 * GI]);
    assert_eq!(Kubectl::direct(&s, &service).json("plan sts db").await["plan"]["claim"], "data-db-1");
}

#[tokio::test]
async fn a_job_that_runs_twice_with_one_request_id_grows_once() {
    let s = with_db().await;
    s.resizer("data-db-1", Resizer::Held);
    let service = s.serve().await;
    let (kubectl, job) = (Kubectl::direct(&s, &service), "resize db +50% -y --request-id job-7");

    let id = kubectl.run(&format!("{job} --no-wait -o name")).await.ok();
    s.await_object("pvc", "data-db-0", |claim| claim["status"]["capacity"]["storage"] == "15Gi").await;
    assert_eq!(kubectl.run(&format!("{job} --no-wait -o name")).await.ok(), id);
    s.resizer("data-db-1", Resizer::Working);
    service.succeeded(&service.plan(id.trim()).await).await;
    assert!(kubectl.run(job).await.ok().contains("accepted earlier, so no new plan was made"));
    assert_eq!(kubectl.run("plans -o name").await.ok(), id);
    assert_eq!([s.requested("data-db-0").await, s.requested("data-db-1").await], [15 * GI; 2]);

    let reused = kubectl.run("resize db +60% -y --request-id job-7").await;
    assert!(reused.stderr.contains("REQUEST_ID_REUSED"), "{reused:?}");
    kubectl.sh(&suggestions(&reused)[0]).await.ok();
    assert_eq!(kubectl.sh("kubectl headroom resize db +50% -y --request-id \"$UNSET\"").await.code, Some(2));
}

#[tokio::test]
async fn with_a_request_id_a_size_that_changed_after_the_question_is_not_sent() {
    let s = with_db().await;
    let service = s.serve().await;
    let mut resize = Kubectl::direct(&s, &service).on_terminal("resize db +5Gi --request-id a").await;
    resize.shows("[y/N]").await;
    service.succeeded(&service.resize("db", "12Gi").await).await;
    resize.types("y\n");
    resize.exits(3).await;
    assert_eq!(s.requested("data-db-0").await, 12 * GI);
}

#[tokio::test]
async fn cancel_never_guesses_among_plans() {
    let s = Scenario::new(HEADROOM).await;
    s.statefulset(StatefulSet::new("db").volume("data", "10Gi").volume("wal", "2Gi")).await;
    let service = s.service().args(&["--workers", "0"]).start().await;
    let (data, wal) = (service.resize("data-db-0", "15Gi").await, service.resize("wal-db-0", "3Gi").await);
    let kubectl = Kubectl::direct(&s, &service);

    // A claim whose name is also how the id of another plan begins.
    let namesake = &data.id[..8];
    s.claim(Claim::new(namesake, "1Gi")).await;
    service.resize(namesake, "2Gi").await;
    for name in ["db", namesake] {
        let refused = kubectl.run(&format!("cancel {name}")).await;
        assert_eq!((refused.code, suggestions(&refused).len()), (Some(3), 2), "{refused:?}");
    }
    assert_eq!(kubectl.run("plans --state active -o name").await.ok().lines().count(), 3);

    kubectl.sh(&suggestions(&kubectl.run("cancel db").await)[0]).await.ok();
    assert_eq!(service.plan(&wal.id).await.state(), PlanState::Cancelled);
    assert_eq!(kubectl.run("cancel pvc wal-db-0").await.code, Some(3));
    assert_eq!(service.plan(&data.id).await.state(), PlanState::Pending);
}
