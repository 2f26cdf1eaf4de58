//! What a resize reads from the API server. A fleet's resize multiplies it.

use sandbox::{GI, proxy::Proxy, until};

use crate::*;

#[tokio::test]
async fn the_read_that_lets_a_plan_erase_its_copy_also_lets_it_end() {
    let s = fleet("a").await;
    let proxy = Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;
    // With the filesystem grown before the set is replaced, nothing is left to wait for after that.
    let saving = proxy.hold_if(|write| write.to_string().starts_with("patch controllerrevisions"));
    let plan = service.resize("a", "15Gi").await;
    let held = saving.caught().await;
    until("the filesystem to grow", || async { s.capacity("data-a-0").await == 15 * GI }).await;
    held.release().await;
    service.succeeded(&plan).await;

    let calls = s.sandbox.calls(s.namespace()).await;
    let erased = calls.iter().rposition(|it| it.is_write() && it.resource == "controllerrevisions").unwrap();
    let reads = Vec::from_iter(calls[erased..].iter().filter(|it| it.verb == "get").map(ToString::to_string));
    assert_eq!(reads, [""; 0]);
}
