//! A Prometheus of two shards is never left paused, and never unpaused while it and a shard disagree.

use futures::{StreamExt, future::join_all, stream};
use sandbox::{
    Filesystem, GI, PodMood, Resizer, notice,
    operators::{Blueprint, Operator},
    proto::{CancelPlanRequest, Plan, PlanState},
    proxy::{Held, Proxy, System, Write},
    reason, until,
};
use serde_json::{Value, json};

use crate::{Site, assert_mentions, written};

const PAUSE: &str = "patch prometheuses/main";
const FIRST_DELETE: &str = "delete statefulsets/prometheus-main";
const REVISION: &str = "patch controllerrevisions";
const FIRST_CLAIM: &str = "prometheus-main-db-prometheus-main-0";
const SECOND: &str = "prometheus-main-shard-1";

fn prometheus() -> Blueprint {
    Operator::Prometheus.cluster("main").replicas(1)
}

impl Site {
    /// Asks for 15Gi and holds the plan's first write of this kind.
    async fn held_at(&self, proxy: &Proxy, write: &str) -> (Plan, Held) {
        let trap = proxy.hold(write);
        (self.service.accepted(self.request("15Gi")).await, trap.caught().await)
    }

    /// Says whether the cancel was accepted.
    pub async fn cancel(&self, plan: &Plan) -> bool {
        let request = CancelPlanRequest { id: plan.id.clone(), ..Default::default() };
        let answer = self.service.client().cancel_plan(request).await;
        answer.inspect_err(|status| assert_eq!(reason(status), "PLAN_NOT_CANCELLABLE")).is_ok()
    }

    async fn flag(&self) -> Value {
        self.cluster.resource().await["spec"]["paused"].take()
    }

    /// The resource and both shards declare this many Gi, and nothing of the plan is left on them.
    async fn assert_settled(&self, size: i64, flag: Value) {
        self.assert_unharmed().await;
        let found = (self.cluster.declared().await, self.cluster.templates().await, self.flag().await);
        assert_eq!(found, (size * GI, vec![size * GI; 2], flag));
        for object in self.s.list("sts").await.into_iter().chain([self.cluster.resource().await]) {
            assert_eq!(object["metadata"]["annotations"]["headroom.io/fence"], Value::Null);
        }
    }
}

/// A revision's name ends in a hash of the pod template.
fn without_hash(write: &Write) -> String {
    let text = write.to_string();
    text.rsplit_once('-').filter(|_| text.starts_with(REVISION)).map_or(text.clone(), |(name, _)| name.into())
}

fn is_step(write: &Write) -> bool {
    write.system == System::Kubernetes && !write.object.starts_with("events/")
}

#[tokio::test]
async fn a_cancel_at_every_write_leaves_it_unpaused_and_in_agreement() {
    use PlanState::{Cancelled, Succeeded};
    // Each write of a plan in turn, and the size that the owner ends with after a cancel there.
    let steps = [
        (format!("patch persistentvolumeclaims/{FIRST_CLAIM}"), 10),
        (PAUSE.into(), 10),
        (format!("{REVISION}/prometheus-main"), 15),
        (FIRST_DELETE.into(), 15),
        ("create statefulsets/prometheus-main".into(), 15),
        ("patch statefulsets/prometheus-main".into(), 15),
        (format!("{REVISION}/{SECOND}"), 15),
        (format!("delete statefulsets/{SECOND}"), 15),
        (format!("create statefulsets/{SECOND}"), 15),
        (format!("patch statefulsets/{SECOND}"), 15),
        (PAUSE.into(), 15),
    ];
    let all = Vec::from_iter(steps.iter().map(|(write, _)| write.clone()));
    let run = async |(index, (write, size)): (usize, (String, i64))| {
        let (site, proxy) = Site::proxied(prometheus()).await;
        let (unpausing, wanted) = (index + 1 == all.len(), write.clone());
        let trap = proxy.hold_if(move |write| {
            without_hash(write) == wanted && (!unpausing || write.body.to_string().contains("\"remove\""))
        });
        let plan = site.service.accepted(site.request("15Gi")).await;

        let held = trap.caught().await;
        let accepted = site.cancel(&plan).await;
        assert!(accepted || size == 15, "a cancel at {write} was refused");
        assert!(held.release().await, "{write}");

        let plan = site.service.await_plan(&plan, "its end", |plan| plan.finish_time.is_some()).await;
        assert!(plan.state() == Cancelled || (plan.state() == Succeeded && size == 15), "{write}: {plan:#?}");
        site.assert_settled(size, Value::Null).await;
        for made in proxy.writes().iter().filter(|made| is_step(made) && !made.object.contains("claims")) {
            assert!(all.contains(&without_hash(made)), "no cancel was tried at {made}");
        }
    };
    stream::iter(steps.into_iter().enumerate()).for_each_concurrent(5, run).await;
}

#[tokio::test]
async fn a_cancel_while_the_disks_grow_never_pauses_it() {
    let site = Site::new(prometheus()).await;
    site.s.resizer(FIRST_CLAIM, Resizer::Held);
    let plan = site.service.accepted(site.request("15Gi")).await;
    site.service.waiting(&plan, "DISK_RESIZING").await;

    assert!(site.cancel(&plan).await);

    site.service.await_state(&plan, PlanState::Cancelled).await;
    site.assert_settled(10, Value::Null).await;
    assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);
}

#[tokio::test]
async fn a_cancel_between_the_shards_keeps_it_paused_until_both_are_replaced() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    let keep = async |value: Value| {
        site.s
            .patch(
                "sts",
                SECOND,
                json!({"metadata": {"annotations": {"headroom.io/keep-statefulset": value}}}),
            )
            .await
    };
    let (plan, held) = site.held_at(&proxy, FIRST_DELETE).await;
    keep("true".into()).await;
    drop(held);
    assert_mentions(&site.service.waiting(&plan, "OWNER_CONFLICT").await.message, &["stays paused", SECOND]);

    assert!(site.cancel(&plan).await);
    assert_eq!((site.flag().await, site.cluster.templates().await), (json!(true), vec![15 * GI, 10 * GI]));
    keep(Value::Null).await;

    site.service.await_state(&plan, PlanState::Cancelled).await;
    site.assert_settled(15, Value::Null).await;
}

#[tokio::test]
async fn the_flag_goes_back_to_what_it_was_after_a_crash() {
    join_all([false, true].map(async |flag| {
        let s = sandbox::Scenario::new(crate::HEADROOM).await;
        let (cluster, proxy) = (s.operated(prometheus()).await, Proxy::start(&s));
        cluster.patch(json!({"spec": {"paused": flag}})).await;
        let service = proxy.route(s.service()).args(&["--lease", "4s"]).start().await;
        let site = Site::around(service, cluster, s).await;
        let (plan, held) = site.held_at(&proxy, PAUSE).await;

        let answer = held.deliver().await;
        site.service.kill();
        assert!(answer.applied && site.flag().await == true);
        drop(answer);
        site.service.restart().await;

        site.service.succeeded(&plan).await;
        site.assert_settled(15, flag.into()).await;
    }))
    .await;
}

#[tokio::test]
async fn a_pause_by_someone_else_just_before_ours_is_kept() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    let (plan, held) = site.held_at(&proxy, PAUSE).await;

    site.cluster.patch(json!({"spec": {"paused": true}})).await;
    assert!(!held.release().await);

    site.service.succeeded(&plan).await;
    site.assert_settled(15, true.into()).await;
}

#[tokio::test]
async fn a_failure_while_it_is_paused_puts_the_old_size_back_with_the_flag() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    site.s.filesystem(FIRST_CLAIM, Filesystem::Held);
    let (plan, held) = site.held_at(&proxy, PAUSE).await;

    site.s.filesystem(FIRST_CLAIM, Filesystem::Infeasible("the filesystem is corrupt"));
    let status =
        |claim: &Value| claim["status"]["allocatedResourceStatuses"]["storage"] == "NodeResizeInfeasible";
    site.s.await_object("pvc", FIRST_CLAIM, status).await;
    assert!(held.release().await);

    site.service.failed(&plan, "RESIZE_INFEASIBLE").await;
    site.assert_settled(10, Value::Null).await;
}

#[tokio::test]
async fn a_refused_delete_of_the_first_shard_puts_the_old_size_back_with_the_flag() {
    let site = Site::new(prometheus()).await;
    site.s.refuse("statefulsets", "request.operation == 'DELETE'", "no deletes here").await;

    let plan = site.grow(site.request("15Gi")).await;

    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["no deletes here"]);
    site.assert_settled(10, Value::Null).await;
    site.assert_sizes(15, 10, 10).await;
}

#[tokio::test]
async fn it_is_not_paused_if_any_shard_could_not_be_created_again() {
    let site = Site::new(prometheus()).await;
    let second = "request.operation == 'CREATE' && object.metadata.name.contains('shard-1')";
    site.s.refuse("statefulsets", second, "no new sets here").await;

    let plan = site.grow(site.request("15Gi")).await;

    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["no new sets here"]);
    assert_eq!(written(&site.s).await, ["patch persistentvolumeclaims"]);
}

#[tokio::test]
async fn it_is_unpaused_while_the_plan_waits_for_a_pod() {
    let site = Site::new(prometheus()).await;
    site.s.pod("prometheus-main-0", PodMood::Unschedulable);
    site.s.delete("pod", "prometheus-main-0").await;
    site.s.await_object("pod", "prometheus-main-0", |pod| pod["spec"]["nodeName"].is_null()).await;

    let plan = site.service.accepted(site.request("15Gi")).await;

    until("both shards to be replaced and unpaused", || async {
        site.cluster.templates().await == [15 * GI; 2] && site.flag().await.is_null()
    })
    .await;
    site.service.waiting(&plan, "POD_NEEDED").await;
    site.s.pod("prometheus-main-0", PodMood::Healthy);
    site.service.succeeded(&plan).await;
    site.cluster.assert_unharmed().await;
}

#[tokio::test]
async fn a_size_that_is_put_back_before_the_first_delete_is_reported_and_left() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    let (plan, held) = site.held_at(&proxy, PAUSE).await;

    let answer = held.deliver().await;
    site.cluster.declare("10Gi").await;
    drop(answer);

    assert_mentions(notice(&site.service.succeeded(&plan).await, "OWNER_REVERTED"), &["spec.storage."]);
    site.assert_settled(10, Value::Null).await;
}

#[tokio::test]
async fn a_size_that_is_put_back_after_the_first_delete_keeps_it_paused() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    let (plan, held) = site.held_at(&proxy, FIRST_DELETE).await;

    site.cluster.declare("10Gi").await;
    drop(held);

    assert_mentions(
        &site.service.waiting(&plan, "OWNER_CONFLICT").await.message,
        &["stays paused", "to 15Gi"],
    );
    site.assert_unharmed().await;
    site.cluster.declare("15Gi").await;
    site.service.succeeded(&plan).await;
    site.assert_settled(15, Value::Null).await;
}

#[tokio::test]
async fn a_cancel_does_not_put_the_old_size_back_over_a_shard_that_someone_else_replaced() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    let (plan, held) = site.held_at(&proxy, PAUSE).await;
    let answer = held.deliver().await;
    site.s.create(site.orphan_by_hand(SECOND, "15Gi").await).await;

    assert!(site.cancel(&plan).await);
    drop(answer);

    let waiting = site.service.waiting(&plan, "OWNER_CONFLICT").await;
    assert_mentions(&waiting.message, &["stays paused", "--cascade=orphan"]);
    site.s.create(site.orphan_by_hand("prometheus-main", "15Gi").await).await;
    site.service.await_state(&plan, PlanState::Cancelled).await;
    site.assert_settled(15, Value::Null).await;
}

#[tokio::test]
async fn one_that_someone_paused_and_raised_gets_its_claims_grown_and_a_warning() {
    let site = Site::new(prometheus()).await;
    site.cluster.patch(json!({"spec": {"paused": true}})).await;
    site.cluster.declare("15Gi").await;

    let plan = site.grow(site.request("15Gi")).await;

    assert_mentions(notice(&plan, "STATEFULSET_NOT_REPLACED"), &["prometheus-main 10Gi", "deletes the pods"]);
    site.assert_sizes(15, 15, 10).await;
}

#[tokio::test]
async fn a_size_that_is_put_back_after_someone_ended_the_pause_is_reported_too() {
    let (site, proxy) = Site::proxied(prometheus()).await;
    site.cluster.stop().await;
    site.s.filesystem("*", Filesystem::Held);
    let (plan, held) = site.held_at(&proxy, PAUSE).await;
    let answer = held.deliver().await;
    site.cluster.patch(json!({"spec": {"paused": null}})).await;
    drop(answer);
    site.service
        .await_plan(&plan, "a wait without the owner's step", |plan| {
            let skipped = plan.notices.iter().any(|notice| notice.reason == "STATEFULSET_NOT_REPLACED");
            skipped && plan.waiting.is_some()
        })
        .await;

    site.cluster.declare("10Gi").await;
    site.s.filesystem("*", Filesystem::Working);

    assert_mentions(notice(&site.service.succeeded(&plan).await, "OWNER_REVERTED"), &["10Gi"]);
}
