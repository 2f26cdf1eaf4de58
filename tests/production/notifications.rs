//! Being told, through Events and the outgoing webhook.

use futures::future::join_all;
use sandbox::{
    Claim, Fill, GI, Port, Prometheus, Resizer, Scenario, eventually, proto::ResizeVolumeRequest, until,
};
use serde_json::{Value, json};

use crate::{
    HEADROOM,
    helm::{container, find, list, render, text},
    inbox::{Answer, Inbox, KEY, Received, TOKEN},
    metrics::serve,
    scenario,
};

const OK: Answer = Answer::Status(204);

async fn queued(s: &Scenario) -> i64 {
    sqlx::query_scalar("SELECT count(*) FROM outbox").fetch_one(&mut s.database().await).await.unwrap()
}

async fn await_empty_outbox(s: &Scenario) {
    until("the outbox to empty", || async { queued(s).await == 0 }).await;
}

async fn events(s: &Scenario, reason: &str) -> Vec<Value> {
    let all =
        || async { Vec::from_iter(s.list("Event").await.into_iter().filter(|it| it["reason"] == reason)) };
    eventually(reason, || async { Some(all().await).filter(|found| !found.is_empty()) }).await
}

async fn with_claim() -> Scenario {
    let s = Scenario::new(HEADROOM).await;
    mounted(&s, "media", "10Gi").await;
    s
}

async fn mounted(s: &Scenario, name: &str, size: &str) {
    s.create(Claim::new(name, size).pod(name)).await;
    s.claim(Claim::new(name, size)).await;
}

#[tokio::test]
async fn growth_is_told_once_by_three_replicas_with_a_signature_and_nothing_to_do_is_not() {
    let (s, inbox) = (scenario().await, Inbox::start(OK).await);
    let replica = || inbox.told_by(s.service()).args(&["--notify-installation", "prod-eu"]);
    let ((service, http), _second, _third) =
        tokio::join!(serve(replica()), replica().start(), replica().start());
    let request = ResizeVolumeRequest { reason: "the sale".into(), ..service.request("db", "15Gi") };
    let plan = service.succeeded(&service.accepted(request).await).await;
    service.succeeded(&service.resize("db", "15Gi").await).await;

    let told = inbox.of_type("grown").await;
    let (namespace, id) = (s.namespace(), &plan.id);
    let volume = json!({
        "namespace": namespace, "cluster": "db", "kind": "StatefulSet", "group": "apps", "volume": "data",
        "planId": id, "requestedBy": "anonymous", "reason": "the sale", "initialBytes": 10 * GI, "targetBytes": 15 * GI,
        "message": format!("Volume data of StatefulSet {namespace}/db has grown from 10Gi to 15Gi. anonymous asked for plan {id}: the sale."),
    });
    let expected = json!({
        "id": told.header("webhook-id"), "type": "grown", "timestamp": told.body["timestamp"], "installation": "prod-eu",
        "summary": format!("[prod-eu] Volume data of StatefulSet {namespace}/db has grown"), "count": 1, "volumes": [volume],
    });
    assert_eq!(told.body, expected);
    assert!(told.is_signed_with(KEY) && !told.is_signed_with("some other key"));
    await_empty_outbox(&s).await;
    assert_eq!(inbox.all().len(), 1);
    http.reaches("headroom_plans_grown_last_hour", 1.0).await;
}

#[tokio::test]
async fn a_long_wait_and_then_a_failure_are_each_told_once_with_their_cause() {
    let (s, inbox) = (with_claim().await, Inbox::start(OK).await);
    s.resizer("*", Resizer::Error("the array is offline"));
    let first = inbox.told_by(s.service()).start().await;
    let plan = first.resize("media", "15Gi").await;
    first.waiting(&plan, "RESIZE_ERROR").await;
    let impatient = || inbox.told_by(s.service()).args(&["--notify-after", "1s", "--workers", "0"]).start();
    let _others = tokio::join!(impatient(), impatient());

    let waiting = inbox.of_type("waiting").await.body["volumes"][0].take();
    assert_eq!((&waiting["planId"], &waiting["cause"]["reason"]), (&json!(plan.id), &json!("RESIZE_ERROR")));
    let event = events(&s, "ResizeWaiting").await.remove(0);
    assert_eq!((&event["type"], &event["involvedObject"]["name"]), (&json!("Warning"), &json!("media")));
    assert!(text(&event["message"]).contains("the array is offline"), "{event}");

    s.resizer("*", Resizer::Infeasible("no such size"));
    first.failed(&plan, "RESIZE_INFEASIBLE").await;
    let failed = inbox.of_type("failed").await.body["volumes"][0].take();
    assert_eq!(failed["cause"]["reason"], "RESIZE_INFEASIBLE");
    assert!(text(&failed["message"]).contains("no such size"), "{failed}");
    await_empty_outbox(&s).await;
    assert_eq!((inbox.all().len(), events(&s, "ResizeWaiting").await.len()), (2, 1));
}

#[tokio::test]
async fn errors_redirects_and_silence_are_tried_again_under_one_id_and_never_logged_with_the_address() {
    let (s, inbox) = (with_claim().await, Inbox::start(Answer::Never).await);
    let service = inbox.told_by(s.service()).args(&["--notify-timeout", "2s", "--log-level", "trace"]);
    let (service, http) = serve(service).await;
    service.resize("media", "15Gi").await;
    for (next, logged) in
        [(307, "did not answer in time"), (404, "no redirect is followed"), (200, "404 Not Found")]
    {
        until(logged, || async { service.log().contains(logged) }).await;
        inbox.answer(Answer::Status(next));
    }
    await_empty_outbox(&s).await;

    let all = inbox.all();
    for request in &all {
        assert_eq!((&request.text, request.path.as_str()), (&all[0].text, &*format!("/services/{TOKEN}")));
    }
    assert!(http.value(r#"headroom_notifications_total{outcome="failed"}"#).await >= Some(3.0));
    assert_eq!(http.value(r#"headroom_notifications_total{outcome="delivered"}"#).await, Some(1.0));
    assert!(!service.log().contains(TOKEN));
}

#[tokio::test]
async fn news_commits_with_the_plan_holds_up_none_and_outlives_a_crash_and_a_wrong_address() {
    let (s, inbox) = (with_claim().await, Inbox::start(Answer::Never).await);
    let stuck = inbox.told_by(s.service()).args(&["--notify-timeout", "5m", "--workers", "1"]).start().await;
    stuck.succeeded(&stuck.resize("media", "15Gi").await).await;
    let first = inbox.request(0).await;
    stuck.succeeded(&stuck.resize("media", "20Gi").await).await;
    assert_eq!((inbox.all().len(), queued(&s).await), (1, 2));
    stuck.kill();
    sqlx::query("UPDATE outbox SET due_time = now()").execute(&mut s.database().await).await.unwrap();

    let closed = Port::reserve();
    let wrong = inbox
        .told_by(s.service())
        .env("HEADROOM_NOTIFY_URL", format!("http://{closed}/{TOKEN}"))
        .start()
        .await;
    until("a refused connection", || async { wrong.log().contains("Connection refused") }).await;
    wrong.terminate().await;
    assert!(!wrong.log().contains(TOKEN));

    inbox.answer(OK);
    let _service = inbox.told_by(s.service()).start().await;
    await_empty_outbox(&s).await;
    let later = &inbox.all()[1..];
    assert!(later.iter().any(|request| request.text == first.text));
    assert!(later.iter().any(|request| request.body["volumes"][0]["targetBytes"] == 20 * GI));
}

#[tokio::test]
async fn slack_gets_a_reason_as_text_and_a_flood_as_one_message() {
    let (s, inbox) = (with_claim().await, Inbox::start(OK).await);
    let slack = || s.service().env("HEADROOM_NOTIFY_URL", inbox.url()).args(&["--notify-format", "slack"]);
    let service = slack().start().await;
    let reason = "<!channel> *now* <https://example.com|see> & \u{202e}";
    service.accepted(ResizeVolumeRequest { reason: reason.into(), ..service.request("media", "15Gi") }).await;

    let told = inbox.request(0).await;
    let section = &told.body["blocks"][0]["text"];
    assert_eq!((&section["type"], &told.body["mrkdwn"]), (&json!("plain_text"), &json!(false)));
    let shown = r"&lt;!channel&gt; *now* &lt;https://example.com|see&gt; &amp; \u{202e}";
    assert!(text(&section["text"]).contains(shown) && !told.text.contains('<'), "{}", told.text);
    await_empty_outbox(&s).await;
    service.kill();

    // These end while no replica sends.
    let names = Vec::from_iter((0..12).map(|number| format!("disk{number}")));
    join_all(names.iter().map(|name| mounted(&s, name, "1Gi"))).await;
    let silent = s.serve().await;
    join_all(names.iter().map(async |name| silent.succeeded(&silent.resize(name, "2Gi").await).await)).await;
    let _service = slack().start().await;
    await_empty_outbox(&s).await;
    let texts = Vec::from_iter(inbox.all()[1..].iter().map(|request| request.body["text"].clone()));
    assert_eq!(texts, ["12 volumes have grown"]);
}

#[tokio::test]
async fn nothing_is_queued_without_an_address_and_nothing_sent_of_a_type_that_is_not_wanted() {
    let (s, inbox) = (with_claim().await, Inbox::start(OK).await);
    let service = s.serve().await;
    service.succeeded(&service.resize("media", "15Gi").await).await;
    assert_eq!(queued(&s).await, 0);

    let picky = inbox.told_by(s.service()).args(&["--notify-types", "failed,at-cap"]).start().await;
    picky.succeeded(&picky.resize("media", "20Gi").await).await;
    await_empty_outbox(&s).await;
    assert!(inbox.all().is_empty());
}

#[tokio::test]
async fn a_bad_setting_stops_the_start_with_its_cause_and_without_the_secret() {
    let s = Scenario::new(HEADROOM).await;
    let url = format!("http://{}/{TOKEN}", s.sandbox.closed_port);
    let cases = [
        (format!("hooks/{TOKEN}"), KEY, "http:// or https://"),
        (url.clone(), "", "needs --notify-signing-key"),
        (url.clone(), "short", "at least 16 bytes"),
        (url.clone(), "whsec_not base64, but long", "not base64"),
    ];
    let start = async |(url, key, cause): (String, &str, &str)| {
        let service =
            s.service().env("HEADROOM_NOTIFY_URL", url).env("HEADROOM_NOTIFY_SIGNING_KEY", key).spawn();
        assert!(!service.exited().await.success());
        let log = service.log();
        assert!(log.contains(cause) && !log.contains(TOKEN), "{log}");
    };
    join_all(cases.map(start)).await;
    let help = s.service().env("HEADROOM_NOTIFY_URL", url).run(&["serve", "--help"]).await.ok();
    assert!(help.contains("--notify-url") && !help.contains(TOKEN));
}

#[tokio::test]
async fn the_charts_values_set_the_address_from_a_secret_and_the_service_takes_them() {
    let (s, inbox) = (with_claim().await, Inbox::start(OK).await);
    let values =
        "notifications: {secretName: hook, format: slack, types: [grown, no-figures], installation: eu}";
    let rendered = render(&s, values).await;
    let secret = json!({"url": inbox.url()});
    let mut service = s.service();
    for variable in list(&container(find(&rendered, "Deployment", "headroom"))["env"]) {
        let (name, from) = (text(&variable["name"]), &variable["valueFrom"]["secretKeyRef"]);
        let value = if from["name"] == "hook" { &secret[text(&from["key"])] } else { &variable["value"] };
        if name.starts_with("HEADROOM_NOTIFY") && !(value.is_null() && from["optional"] == true) {
            service = service.env(name, text(value));
        }
    }
    let service = service.start().await;
    service.resize("media", "15Gi").await;
    let expected = format!("[eu] PersistentVolumeClaim {}/media has grown", s.namespace());
    assert_eq!(inbox.request(0).await.body["text"], expected);
}

#[tokio::test]
async fn a_retry_waits_for_as_long_as_the_receiver_asks() {
    let (s, inbox) = (with_claim().await, Inbox::start(Answer::Status(429)).await);
    let service = inbox.told_by(s.service()).start().await;
    service.resize("media", "15Gi").await;
    let put_off = "SELECT EXISTS (SELECT FROM outbox WHERE attempts = 1 AND due_time > create_time + interval '9 minutes')";
    until("the retry to be put off", || async {
        sqlx::query_scalar(put_off).fetch_one(&mut s.database().await).await.unwrap()
    })
    .await;
}

#[tokio::test]
async fn each_condition_of_a_policy_is_told_once_by_two_replicas_and_counted_while_it_lasts() {
    let (s, inbox) = (Scenario::new(HEADROOM).await, Inbox::start(OK).await);
    let (prometheus, ()) = tokio::join!(Prometheus::start(&s), s.install_policies());
    let fixed = s.claim(Claim::new("fixed", "100Gi").class("fixed"));
    tokio::join!(
        mounted(&s, "near", "100Gi"),
        mounted(&s, "full", "150Gi"),
        mounted(&s, "blind", "100Gi"),
        fixed
    );
    s.create(Claim::new("fixed", "100Gi").pod("fixed")).await;
    prometheus.report("near", Fill::new(30.0, 100.0).gaining(20.0)).await;
    prometheus.report("full", Fill::new(149.0, 150.0)).await;
    prometheus.report("fixed", Fill::new(93.0, 100.0)).await;
    s.policy("all", json!({"maxSize": "150Gi"})).await;
    let replica = || {
        prometheus.connect(inbox.told_by(s.service())).args(&[
            "--growth-interval",
            "1s",
            "--notify-after",
            "3s",
        ])
    };
    let ((_service, http), _second) = tokio::join!(serve(replica()), replica().start());

    let told = |wanted: &str, cluster: &str| {
        let fits = |it: &Received| it.body["type"] == wanted && it.body["volumes"][0]["cluster"] == cluster;
        Vec::from_iter(inbox.all().into_iter().filter(fits))
    };
    let cases = [("near-cap", "near"), ("at-cap", "full"), ("blocked", "fixed"), ("no-figures", "blind")];
    for (wanted, cluster) in cases {
        let first = eventually(wanted, || async { told(wanted, cluster).pop() }).await;
        assert_eq!(first.body["volumes"][0]["policy"], format!("GrowthPolicy {}/all", s.namespace()));
    }
    assert!(text(&events(&s, "AtCap").await[0]["message"]).contains("150Gi"));
    http.reaches(r#"headroom_volume_conditions{condition="AT_CAP"}"#, 1.0).await;
    s.delete("GrowthPolicy", "all").await;
    http.reaches(r#"headroom_volume_conditions{condition="AT_CAP"}"#, 0.0).await;
    await_empty_outbox(&s).await;
    assert_eq!(cases.map(|(wanted, cluster)| told(wanted, cluster).len()), [1; 4]);
}
