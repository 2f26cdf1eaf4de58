//! The runbook's commands, run as they are printed and as the role that they are written for.

use sandbox::{Authority, GI, Port, Scenario};

use crate::{
    HEADROOM,
    connecting::{grant, secured},
    docs::block,
    kubectl::{Kubectl, suggestions},
    with_db,
};

const RUNBOOK: &str = include_str!("../../docs/runbook.md");

/// The shell of a user whose context has another namespace, with the runbook's variables.
fn shell<'a>(s: &'a Scenario, user: &str, size: &str) -> Kubectl<'a> {
    let shell = Kubectl::forwarding(s).signed_in(user, "default");
    shell.env("NAMESPACE", s.namespace()).env("CLAIM", "data-db-0").env("SIZE", size)
}

#[tokio::test]
async fn a_resizer_takes_an_alert_to_its_fix_with_the_plugin() {
    let s = with_db().await;
    let _service = secured(&s, &Authority::new("headroom")).await;
    let script = format!("{} --yes", block(RUNBOOK, "headroom resize pvc/$CLAIM $SIZE").trim_end());
    for (size, grown) in [("16Gi", 16), ("+25%", 20)] {
        shell(&s, "resizer", size).sh(&script).await.ok();
        assert_eq!(s.capacity("data-db-1").await, grown * GI);
    }
}

#[tokio::test]
async fn a_resizer_takes_back_a_size_that_was_too_large() {
    let s = with_db().await;
    s.resizer("*", sandbox::Resizer::Absent);
    let _service = secured(&s, &Authority::new("headroom")).await;
    let requests = async |size| {
        for claim in ["data-db-0", "data-db-1"] {
            sandbox::until("the request", || async { s.requested(claim).await == size * GI }).await;
        }
    };
    for (text, size) in [("headroom resize pvc/$CLAIM $SIZE", 100), ("--replace", 11)] {
        let script = format!("{} --yes --no-wait", block(RUNBOOK, text).trim_end());
        shell(&s, "resizer", &format!("{size}Gi")).sh(&script).await.ok();
        requests(size).await;
    }
}

#[tokio::test]
async fn a_resizer_does_the_same_with_a_port_forward_and_grpcurl() {
    let s = with_db().await;
    let _service = secured(&s, &Authority::new("headroom")).await;
    let local = Port::reserve();
    let here = |text: &str| {
        let text =
            text.replace("headroom-system", s.namespace()).replace("127.0.0.1:50051", &local.to_string());
        text.replace(" 50051 &", &format!(" {}:50051", local.number()))
    };
    let setup = here(block(RUNBOOK, "port-forward"));
    let (forward, setup) = setup.trim().split_once('\n').unwrap();
    let forward = shell(&s, "resizer", "").sh_in_background(forward).await;
    forward.shows("Forwarding from").await;

    let setup = setup.replace("TOKEN=...", &format!("TOKEN={}", s.sandbox.control_plane.token("resizer")));
    let send = block(RUNBOOK, "WatchPlan");
    // The last block is run twice, as it would be after a broken connection.
    let script = [&setup, &here(block(RUNBOOK, "validate_only")), send, send].join("\n");
    for (size, grown) in [("16Gi", 16), ("+25%", 20), ("+25%", 25)] {
        let printed = shell(&s, "resizer", size).sh(&script).await.ok();
        assert!(printed.contains("PLAN_STATE_SUCCEEDED"), "{printed}");
        assert_eq!(s.capacity("data-db-1").await, grown * GI);
    }
}

#[tokio::test]
async fn someone_on_call_grows_a_claim_by_hand_and_it_is_brought_into_line_afterwards() {
    let s = with_db().await;
    grant(&s, &[("on-call", "strangers"), ("resizer", "resizers")]).await;
    let (look, patch) = (block(RUNBOOK, "managedFields"), block(RUNBOOK, "kubectl patch pvc"));
    assert!(shell(&s, "resizer", "15Gi").sh(patch).await.failed().contains("Forbidden"));

    // Kubernetes writes this size as 15Gi.
    let on_call = shell(&s, "stranger", "15360Mi");
    assert!(on_call.sh(look).await.ok().contains("kube-controller-manager"));
    on_call.sh(patch).await.ok();
    assert_eq!(s.capacity("data-db-0").await, 15 * GI);
    let events = "kubectl events --for pvc/$CLAIM -n $NAMESPACE";
    assert!(RUNBOOK.contains(events));
    on_call.sh(events).await.ok();
    assert_eq!(on_call.sh("kubectl auth can-i delete pvc -n $NAMESPACE").await.stdout, "no\n");

    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!([s.capacity("data-db-1").await, s.declared("db", "data").await], [15 * GI; 2]);
}

#[tokio::test]
async fn an_administrator_puts_a_missing_statefulset_back() {
    let s = with_db().await;
    let pods = s.uids("Pod").await;
    let only_headroom =
        "request.operation == 'CREATE' && !request.dryRun && request.userInfo.username != 'admin'";
    s.refuse("statefulsets", only_headroom, "change freeze").await;
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    service.waiting(&plan, "CREATE_REFUSED").await;

    let refused = Kubectl::direct(&s, &service).run("cancel db").await;
    assert!(refused.stderr.contains("PLAN_NOT_CANCELLABLE"), "{refused:?}");
    let watch = Kubectl::direct(&s, &service).sh_in_background(&suggestions(&refused)[0]).await;

    // No container runs here, so what `kubectl exec` would run in the pod runs beside it.
    let exec =
        r#"kubectl() { if [ "$1" = exec ]; then shift 6; "$HEADROOM" "$@"; else command kubectl "$@"; fi; }"#;
    let recipe = block(RUNBOOK, "saved-statefulset").replace("PLAN_ID", &plan.id);
    let admin = shell(&s, "admin", "").env("HEADROOM", HEADROOM).env("DATABASE_URL", &s.database_url);
    admin.sh(&format!("{exec}\n{recipe}")).await.ok();
    s.await_ready("db").await;
    watch.exits(0).await;
    assert_eq!((s.uids("Pod").await, s.declared("db", "data").await), (pods, 15 * GI));
}

#[test]
fn the_runbook_covers_every_reason_for_which_a_plan_can_wait() {
    let proto = include_str!("../../proto/headroom/v1/storage.proto");
    let (_, waiting) = proto.split_once("message Waiting {").unwrap();
    let (comment, _) = waiting.split_once("string reason").unwrap();
    let words = comment.split(|c: char| !c.is_ascii_uppercase() && c != '_');
    let reasons: Vec<_> = words.filter(|word| word.contains('_')).collect();
    assert!(reasons.len() > 20, "{reasons:?}");
    for reason in reasons {
        assert!(RUNBOOK.contains(&format!("`{reason}`")), "{reason}");
    }
}
