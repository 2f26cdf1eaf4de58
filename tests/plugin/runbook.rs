//! The runbook's commands, run as they are printed.

use sandbox::{Authority, GI, Output, Scenario, tool};

use crate::{connecting::secured, kubectl::Kubectl, with_db};

const RUNBOOK: &str = include_str!("../../docs/runbook.md");

/// The block of shell commands that contains `text`.
fn block(text: &str) -> &'static str {
    let mut blocks = RUNBOOK.split("```sh").skip(1).filter_map(|rest| rest.split("```").next());
    blocks.find(|block| block.contains(text)).unwrap_or_else(|| panic!("no block has {text}"))
}

async fn run(s: &Scenario, size: &str, script: &str) -> String {
    let mut shell = s.command("/bin/sh").await;
    let kubectl = Kubectl::forwarding(s).command(&[]).await;
    shell.envs(kubectl.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.envs([("NAMESPACE", s.namespace()), ("CLAIM", "data-db-0"), ("SIZE", size)]);
    shell.env("TOKEN", s.sandbox.control_plane.token("resizer"));
    let mut tools = String::new();
    for name in ["kubectl", "grpcurl"] {
        tools += &format!("{name}() {{ '{}' \"$@\"; }}\n", tool(name).await.display());
    }
    shell.args(["-ec", &(tools + &script.replace("headroom-system", s.namespace()))]);
    Output::of(shell).await.ok()
}

#[tokio::test]
async fn the_plugin_and_grpcurl_each_take_an_alert_to_its_fix() {
    let s = with_db().await;
    let service = secured(&s, &Authority::new("headroom")).await;
    run(&s, "15Gi", &format!("{} --yes", block("headroom resize").trim_end())).await;
    assert_eq!(s.capacity("data-db-1").await, 15 * GI);

    // The stand-in kubelet cannot serve `kubectl port-forward`, so grpcurl gets the service's own port.
    let fetch_ca = block("headroom-ca").lines().find(|line| line.contains("headroom-ca")).unwrap();
    let script = [fetch_ca, block("validate_only"), block("WatchPlan")].concat();
    let printed = run(&s, "20Gi", &script.replace("127.0.0.1:50051", &service.port.to_string())).await;
    assert!(printed.contains("PLAN_STATE_SUCCEEDED"), "{printed}");
    assert_eq!(s.capacity("data-db-1").await, 20 * GI);
}

#[tokio::test]
async fn a_claim_grown_by_hand_is_brought_into_line_afterwards() {
    let s = with_db().await;
    run(&s, "15Gi", block("kubectl patch")).await;
    assert_eq!(s.capacity("data-db-0").await, 15 * GI);

    let service = s.serve().await;
    service.succeeded(&service.resize("db", "15Gi").await).await;
    assert_eq!([s.capacity("data-db-1").await, s.declared("db", "data").await], [15 * GI; 2]);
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
