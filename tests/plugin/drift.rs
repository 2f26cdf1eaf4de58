//! `kubectl headroom drift`, with the real Helm and kubectl, and with and without the webhook.

use sandbox::{
    Claim, GI, Output, Port, Scenario, Service, StatefulSet, eventually, operators::Operator,
    proto::ResizeVolumeRequest, until,
};
use serde_json::{Value, json};

use crate::{HEADROOM, kubectl::Kubectl};

const DRIFTED: i32 = 10;
const TEMPLATE: &str = "spec.volumeClaimTemplates[data].spec.resources.requests.storage";

fn db(size: &str) -> StatefulSet {
    StatefulSet::new("db").volume("data", size).volume("wal", "1Gi")
}

/// Waits until the listing has these objects, each with the size held and the one to write.
async fn lists(kubectl: &Kubectl<'_>, expected: &[&str]) -> Vec<Value> {
    eventually(&format!("the drift {expected:?}"), || async {
        let Output { code, stdout, stderr } = kubectl.run("drift -o json --chunk-size 1").await;
        let listing: Value = serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{stderr}"));
        let drifts = listing["drifts"].as_array().cloned().unwrap_or_default();
        assert_eq!(code, Some(if drifts.is_empty() { 0 } else { DRIFTED }), "{stderr}");
        let line = |it: &Value| {
            ["objectName", "sourceSize", "targetSize"].map(|key| it[key].as_str().unwrap()).join(" ")
        };
        (Vec::from_iter(drifts.iter().map(line)) == expected).then_some(drifts)
    })
    .await
}

async fn grow(service: &Service, cluster: &str, volume: &str, size: &str) {
    let request = ResizeVolumeRequest { volume: volume.into(), ..service.request(cluster, size) };
    service.succeeded(&service.accepted(request).await).await;
}

async fn counts(port: &Port, certain: u32, uncertain: u32) {
    let series = |label, count| format!("headroom_source_drift_volumes{{certain=\"{label}\"}} {count}\n");
    until(&format!("the metric to be {certain} and {uncertain}"), || async {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let text = client.get(format!("http://{port}/metrics")).send().await.unwrap().text().await.unwrap();
        text.contains(&series(true, certain)) && text.contains(&series(false, uncertain))
    })
    .await;
}

/// The release `orders`, with the StatefulSet `db` and the claim `media`.
struct Release<'a> {
    s: &'a Scenario,
    side: &'a str,
}

impl<'a> Release<'a> {
    async fn install(s: &'a Scenario, side: &'a str) -> Self {
        s.file("chart/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}");
        let set = db("{{ .Values.db }}").label("round", "r{{ .Values.round }}");
        s.file("chart/templates/db.yaml", Value::from(set).to_string());
        s.file(
            "chart/templates/media.yaml",
            Value::from(Claim::new("media", "{{ .Values.media }}")).to_string(),
        );
        let release = Self { s, side };
        release.upgrade("db=10Gi,media=10Gi").await.ok();
        s.create(Claim::new("media", "10Gi").pod("media")).await;
        tokio::join!(s.await_ready("db"), s.await_bound("media"));
        release
    }

    async fn upgrade(&self, values: &str) -> Output {
        self.s.run("helm", &["upgrade", "--install", "orders", "./chart", self.side, "--set", values]).await
    }
}

#[tokio::test]
async fn a_helm_release_is_listed_until_it_has_been_upgraded_with_the_new_sizes() {
    let (s, metrics) = (Scenario::new(HEADROOM).await, Port::reserve());
    let release = Release::install(&s, "--server-side=true").await;
    s.create(Claim::new("by-hand", "1Gi")).await;
    s.await_bound("by-hand").await;
    let service = s.service().args(&["--metrics-listen", &metrics.to_string()]).start().await;
    let kubectl = Kubectl::direct(&s, &service);
    let before = kubectl.transcript(&["drift"]).await;

    tokio::join!(
        grow(&service, "db", "data", "15Gi"),
        grow(&service, "media", "", "12Gi"),
        grow(&service, "by-hand", "", "2Gi")
    );
    grow(&service, "media", "", "20Gi").await;
    let drifts = lists(&kubectl, &["db 10Gi 15Gi", "media 10Gi 20Gi"]).await;
    let name = format!("{}/orders", s.namespace());
    let expected = json!({
        "namespace": s.namespace(), "cluster": "db", "kind": "StatefulSet", "group": "apps", "volume": "data",
        "tool": "Helm", "source": name, "helmRelease": name, "place": "in the release's values",
        "objectKind": "StatefulSet", "objectGroup": "apps", "objectName": "db", "field": TEMPLATE,
        "fieldPointer": "/spec/volumeClaimTemplates/0/spec/resources/requests/storage",
        "sourceSize": "10Gi", "sourceBytes": (10 * GI).to_string(), "targetSize": "15Gi", "targetBytes": (15 * GI).to_string(),
    });
    assert_eq!(drifts[0], expected);
    insta::assert_snapshot!(
        before + &kubectl.transcript(&["drift", "drift -A -o name", "drift -l round=other"]).await
    );
    counts(&metrics, 2, 0).await;

    release.upgrade("db=10Gi,media=20Gi").await.failed();
    lists(&kubectl, &["db 10Gi 15Gi"]).await;
    release.upgrade("db=15Gi,media=20Gi").await.ok();
    lists(&kubectl, &[]).await;
    counts(&metrics, 0, 0).await;
}

#[tokio::test]
async fn a_client_side_helm_release_is_read_by_the_plugin_where_the_user_may() {
    let (s, metrics) = (Scenario::new(HEADROOM).await, Port::reserve());
    let release = Release::install(&s, "--server-side=false").await;
    let service = s.service().args(&["--metrics-listen", &metrics.to_string()]).start().await;
    let kubectl = Kubectl::direct(&s, &service);
    tokio::join!(grow(&service, "db", "data", "15Gi"), grow(&service, "media", "", "20Gi"));
    let drifts = lists(&kubectl, &["db 10Gi 15Gi", "media 10Gi 20Gi"]).await;
    assert!(drifts.iter().all(|drift| drift["uncertain"].is_null()));
    counts(&metrics, 0, 2).await;

    release.upgrade("db=15Gi,media=20480Mi").await.ok();
    lists(&kubectl, &[]).await;
    let stranger = kubectl.signed_in("stranger", s.namespace()).run("drift").await;
    let remarks = stranger.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        stranger.stdout.contains("10Gi?") && remarks.contains("Cannot read the Helm release"),
        "{remarks}"
    );

    // The service learns of it from the next upgrade that changes the object.
    release.upgrade("db=15Gi,media=20Gi,round=2").await.ok();
    counts(&metrics, 0, 1).await;
    s.run("kubectl", &["annotate", "pvc/media", "headroom.io/source-sizes-"]).await.ok();
    counts(&metrics, 0, 0).await;
}

async fn the_webhook_hides_no_drift(side: &str) {
    let s = Scenario::new(HEADROOM).await;
    let release = Release::install(&s, side).await;
    let webhook = s.webhook().await;
    let service = webhook.start(s.service()).await;
    let kubectl = Kubectl::direct(&s, &service);
    tokio::join!(grow(&service, "db", "data", "15Gi"), grow(&service, "media", "", "20Gi"));
    lists(&kubectl, &["db 10Gi 15Gi", "media 10Gi 20Gi"]).await;

    release.upgrade("db=12Gi,media=11Gi,round=2").await.ok();
    lists(&kubectl, &["db 12Gi 15Gi", "media 11Gi 20Gi"]).await;
    s.run("helm", &["rollback", "orders", "1"]).await.ok();
    lists(&kubectl, &["db 10Gi 15Gi", "media 10Gi 20Gi"]).await;
    release.upgrade("db=15Gi,media=20Gi").await.ok();
    lists(&kubectl, &[]).await;

    // Growth that the source asks for is no drift.
    release.upgrade("db=18Gi,media=20Gi").await.ok();
    until("the new template", || async {
        let set = s.find("sts", "db").await.unwrap_or_default();
        set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"] == "18Gi"
            && set["metadata"]["annotations"]["headroom.io/source-sizes"].is_null()
    })
    .await;
    lists(&kubectl, &[]).await;
}

#[tokio::test]
async fn before_the_webhook_is_turned_off_a_source_that_is_ahead_of_its_owner_is_listed() {
    let s = Scenario::new(HEADROOM).await;
    let release = Release::install(&s, "--server-side=true").await;
    let webhook = s.webhook().await;
    let service = webhook.start(s.service().args(&["--replace-statefulsets", "false"])).await;
    let kubectl = Kubectl::direct(&s, &service);
    release.upgrade("db=15Gi,media=10Gi").await.ok();
    s.await_object("pvc", "data-db-0", |it| it["status"]["capacity"]["storage"] == "15Gi").await;
    lists(&kubectl, &[]).await;

    let rows = async || kubectl.run("drift --without-webhook --no-headers").await.stdout;
    let row = rows().await;
    assert_eq!(row.split_whitespace().rev().take(2).collect::<Vec<_>>(), ["10Gi", "15Gi"], "{row}");
    release.upgrade("db=10Gi,media=10Gi").await.ok();
    until("the row to go", || async { rows().await.is_empty() }).await;
}

#[tokio::test]
async fn with_the_webhook_a_server_side_upgrade_with_an_old_size_is_still_listed() {
    the_webhook_hides_no_drift("--server-side=true").await;
}

#[tokio::test]
async fn with_the_webhook_a_client_side_upgrade_with_an_old_size_is_still_listed() {
    the_webhook_hides_no_drift("--server-side=false").await;
}

#[tokio::test]
async fn kubectl_argo_cd_and_flux_are_listed_by_name_until_they_apply_the_size() {
    let s = Scenario::new(HEADROOM).await;
    let apply = async |size: &str| {
        let argo = Claim::new("argo", size).annotation("argocd.argoproj.io/tracking-id", "store:/x:a/b");
        let flux = db(size)
            .label("kustomize.toolkit.fluxcd.io/name", "apps")
            .label("kustomize.toolkit.fluxcd.io/namespace", "flux");
        for (object, how) in [
            (Value::from(argo), ["--server-side=false", "--field-manager=argocd-controller"]),
            (flux.into(), ["--server-side=true", "--field-manager=kustomize-controller"]),
            (Claim::new("plain", size).into(), ["--server-side=false", "--overwrite"]),
        ] {
            s.run("kubectl", &["apply", how[0], how[1], "-f", &s.file("object.json", object.to_string())])
                .await
                .ok();
        }
    };
    apply("10Gi").await;
    tokio::join!(s.await_ready("db"), s.await_bound("argo"), s.await_bound("plain"));
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);
    tokio::join!(
        grow(&service, "db", "data", "15Gi"),
        grow(&service, "argo", "", "15Gi"),
        grow(&service, "plain", "", "15Gi")
    );

    let drifts = lists(&kubectl, &["argo 10Gi 15Gi", "db 10Gi 15Gi", "plain 10Gi 15Gi"]).await;
    let named = Value::from_iter(drifts.iter().map(|it| json!([it["tool"], it["source"], it["uncertain"]])));
    let expected = json!([
        ["Argo CD", "argocd/store", null],
        ["Flux Kustomization", "flux/apps", null],
        ["kubectl apply", null, null]
    ]);
    assert_eq!(named, expected);
    apply("15Gi").await;
    lists(&kubectl, &[]).await;
}

#[tokio::test]
async fn an_owner_that_was_left_alone_has_a_caution_whose_advice_works_and_one_large_replica_is_no_drift() {
    let s = Scenario::new(HEADROOM).await;
    s.try_apply(db("10Gi").replicas(2).parallel(), "deployer", false).await.unwrap();
    s.await_ready("db").await;
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);
    kubectl.run("resize db 12Gi --volume data --claim data-db-1 --yes").await.ok();
    lists(&kubectl, &[]).await;

    kubectl.run("resize db 15Gi --volume data --claims-only --yes").await.ok();
    let caution = lists(&kubectl, &["db 10Gi 15Gi"]).await[0]["caution"].take();
    assert!(caution.as_str().unwrap().contains("Resize it to 15Gi first"), "{caution}");
    assert!(kubectl.run("drift").await.stdout.contains("15Gi (not yet)"));
    grow(&service, "db", "data", "15Gi").await;
    assert_eq!(lists(&kubectl, &["db 10Gi 15Gi"]).await[0]["caution"], Value::Null);
    s.try_apply(db("15Gi").replicas(2).parallel(), "deployer", false).await.unwrap();
    lists(&kubectl, &[]).await;
}

#[tokio::test]
async fn an_operators_resource_is_listed_and_only_a_prometheus_has_a_caution() {
    let s = Scenario::new(HEADROOM).await;
    let ledger = |size| Operator::CloudNativePg.cluster("ledger").replicas(1).size(size);
    let main = || Operator::Prometheus.cluster("main").replicas(1).size("10Gi");
    let _running = tokio::join!(s.operated(ledger("10Gi")), s.operated(main()));
    s.try_apply(ledger("10Gi"), "kubectl", false).await.unwrap();
    s.try_apply(main(), "kubectl", false).await.unwrap();
    let service = s.serve().await;
    let kubectl = Kubectl::direct(&s, &service);
    tokio::join!(grow(&service, "ledger", "", "15Gi"), grow(&service, "main", "", "15Gi"));

    let drifts = lists(&kubectl, &["ledger 10Gi 15Gi", "main 10Gi 15Gi"]).await;
    assert_eq!((&drifts[0]["field"], &drifts[0]["caution"]), (&json!("spec.storage.size"), &Value::Null));
    assert!(
        drifts[1]["caution"].as_str().unwrap().contains("deletes and recreates every pod"),
        "{}",
        drifts[1]
    );
    s.try_apply(ledger("15Gi"), "kubectl", false).await.unwrap();
    lists(&kubectl, &["main 10Gi 15Gi"]).await;
}
