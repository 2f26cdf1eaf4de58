//! What a resize reads from the API server. A fleet's resize multiplies it.

use sandbox::{
    Call, GI,
    proxy::{Held, Outcome, Proxy, Write},
    until,
};

use crate::*;

fn saves_a_copy(write: &Write) -> bool {
    write.to_string().starts_with("patch controllerrevisions") && write.body.is_object()
}

/// A resize that is held as it saves its copy, which is after its probe and before its delete.
async fn about_to_save(s: &Scenario, proxy: &Proxy) -> (Service, Plan, Held) {
    let service = proxy.route(s.service()).start().await;
    let saving = proxy.hold_if(saves_a_copy);
    let plan = service.resize("a", "15Gi").await;
    (service, plan, saving.caught().await)
}

/// The calls of a resize whose filesystem grows before its set is replaced, so that nothing is left to wait for.
async fn calls_of_a_resize() -> Vec<Call> {
    let s = fleet("a").await;
    let proxy = Proxy::start(&s);
    let (service, plan, held) = about_to_save(&s, &proxy).await;
    let cached = async || service.clusters().await[0].volumes[0].claims[0].capacity_bytes;
    until("the cache to show the capacity", || async { cached().await == 15 * GI }).await;
    held.release().await;
    service.succeeded(&plan).await;
    s.sandbox.calls(s.namespace()).await
}

fn reads_after_the_last_write(calls: &[Call], verb: &str, resource: &str) -> Vec<String> {
    let last = calls.iter().rposition(|it| it.is_write() && it.verb == verb && it.resource == resource);
    calls[last.unwrap()..].iter().filter(|it| it.verb == "get").map(ToString::to_string).collect()
}

#[tokio::test]
async fn a_plan_reads_only_its_new_set_before_it_erases_its_copy_and_nothing_afterwards() {
    let calls = calls_of_a_resize().await;
    assert_eq!(reads_after_the_last_write(&calls, "create", "statefulsets"), ["get statefulsets a"]);
    assert_eq!(reads_after_the_last_write(&calls, "patch", "controllerrevisions"), [""; 0]);
}

#[tokio::test]
async fn a_copy_is_saved_on_the_revision_as_the_probe_read_it() {
    let calls = calls_of_a_resize().await;
    let before = Vec::from_iter(calls.iter().take_while(|it| it.verb != "delete"));
    // Of a probe's two dry runs, the one under the set's own name finds it taken.
    let probes = before.iter().filter(|it| it.dry_run && it.code == 409).count();
    let reads = before.iter().filter(|it| it.verb == "get" && it.resource == "controllerrevisions").count();
    assert!(probes >= 2);
    assert_eq!(reads, probes);
}

#[tokio::test]
async fn no_set_is_deleted_on_a_revision_that_has_changed_since_the_probe() {
    let s = fleet("a").await;
    let proxy = Proxy::start(&s);
    let (service, plan, held) = about_to_save(&s, &proxy).await;
    let revision = s.get("StatefulSet", "a").await["status"]["updateRevision"].take();
    let edit = json!({"metadata": {"annotations": {"edited": "true"}}});
    s.patch("ControllerRevision", revision.as_str().unwrap(), edit).await;
    held.release().await;
    service.succeeded(&plan).await;

    let writes = proxy.writes();
    let before = writes.iter().take_while(|it| it.to_string() != "delete statefulsets/a");
    let saves = Vec::from_iter(before.filter(|it| saves_a_copy(it)).map(|it| it.outcome));
    assert_eq!(saves, [Outcome::NotApplied, Outcome::Applied]);
}
