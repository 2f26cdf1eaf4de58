//! The admission webhook, through the real binary, the chart's own configuration, the real API server,
//! Helm and kubectl. Flux and Argo CD are played by their requests.

mod chart;
mod down;
mod growing;
mod old_sizes;
mod operators;
mod port;
mod power;
mod replicas;
mod sources;
mod syncs;

use std::collections::BTreeMap;

use sandbox::{
    GI, Output, Scenario, Service, StatefulSet, Webhook, eventually,
    proto::{ListPlansRequest, Plan},
};
use serde_json::{Value, json};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");
const WANTED_SIZE: &str = "headroom.io/wanted-size";
const WANTED_BY: &str = "headroom.io/wanted-by";

/// A namespace in which the webhook is at work.
struct Site {
    service: Service,
    webhook: Webhook,
    s: Scenario,
}

/// The UIDs of the pods and of the claims.
type Uids = [BTreeMap<String, String>; 2];

impl Site {
    async fn new() -> Self {
        Self::with_args(&[]).await
    }

    async fn with_args(args: &[&str]) -> Self {
        let s = Scenario::new(HEADROOM).await;
        let webhook = s.webhook().await;
        Self { service: webhook.start(s.service().args(args)).await, webhook, s }
    }

    async fn uids(&self) -> Uids {
        [self.s.uids("pod").await, self.s.uids("pvc").await]
    }

    async fn grow(&self, cluster: &str, size: &str) -> Plan {
        self.service.succeeded(&self.service.resize(cluster, size).await).await
    }

    /// Oldest first.
    async fn plans(&self) -> Vec<Plan> {
        let answer = self.service.client().list_plans(ListPlansRequest::default()).await;
        answer.unwrap().into_inner().plans.into_iter().rev().collect()
    }

    /// Waits for the plan with this number, counted from 1.
    async fn plan(&self, number: usize) -> Plan {
        eventually("a plan", || async { self.plans().await.into_iter().nth(number - 1) }).await
    }

    async fn succeeded(&self, number: usize) -> Plan {
        self.service.succeeded(&self.plan(number).await).await
    }

    /// Asserts the number of plans so far. A later request of another set shows that the controller has
    /// been through every earlier annotation.
    async fn assert_plans(&self, count: usize) {
        let name = format!("marker{}", fastrand::u32(..));
        let marker = |size| StatefulSet::new(&name).replicas(0).volume("data", size);
        self.s.apply(marker("1Gi")).await;
        self.s.apply(marker("2Gi")).await;
        let plans = eventually("the marker's plan", || async {
            Some(self.plans().await).filter(|plans| plans.iter().any(|plan| plan.cluster == name))
        });
        let mut plans = plans.await;
        plans.retain(|plan| !plan.cluster.starts_with("marker"));
        assert_eq!(plans.len(), count, "{plans:#?}");
    }

    /// In Gi: the capacity of every claim of `db`, and the size in its template.
    async fn assert_sizes(&self, claims: i64, template: i64) {
        for claim in self.s.uids("pvc").await.keys() {
            assert_eq!(self.s.capacity(claim).await, claims * GI, "{claim}");
        }
        assert_eq!(self.s.declared("db", "data").await, template * GI, "the template");
    }

    async fn annotation(&self, key: &str) -> Value {
        self.s.get("sts", "db").await["metadata"]["annotations"][key].take()
    }

    /// The message of the first Event of Headroom's with this reason.
    async fn event(&self, reason: &str) -> String {
        eventually(reason, || async {
            let mut events = self.s.list("Event").await.into_iter();
            Some(events.find(|event| event["reason"] == reason)?["message"].as_str()?.to_owned())
        })
        .await
    }

    async fn kubectl(&self, args: &[&str], object: impl Into<Value>) -> Output {
        let file = self.s.file("manifest.json", object.into().to_string());
        self.s.run("kubectl", &[args, &["-f", &file]].concat()).await
    }

    /// Installs or upgrades a chart of `db`, whose label `release` shows that the rest was applied.
    async fn helm(&self, flags: &[&str], size: &str, release: &str) -> Output {
        let template = db("{{ .Values.size }}").label("release", "{{ .Values.release }}");
        self.s.file("chart/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}");
        self.s.file("chart/templates/statefulset.yaml", Value::from(template).to_string());
        let values = format!("size={size},release={release}");
        self.s
            .run("helm", &[&["upgrade", "--install", "orders", "./chart", "--set", &values], flags].concat())
            .await
    }

    /// Applies as Flux does with `force`: server-side, and on some errors by deleting and creating.
    async fn flux(&self, object: impl Into<Value>) -> kube::Result<Value> {
        let mut object = object.into();
        object["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "shop".into();
        object["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/force"] = "enabled".into();
        let answer = self.s.try_apply(object, "kustomize-controller", true).await;
        if let Err(kube::Error::Api(status)) = &answer {
            let deletes = [409, 422].contains(&status.code) || status.message.contains("immutable");
            assert!(!deletes, "Flux would delete the object: {status:?}");
        }
        answer
    }
}

fn db(size: &str) -> StatefulSet {
    StatefulSet::new("db").replicas(2).parallel().volume("data", size)
}

fn claim_size(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

/// The code and the message of a request that must fail.
#[track_caller]
fn denial(answer: kube::Result<Value>) -> (u16, String) {
    match answer {
        Err(kube::Error::Api(status)) => (status.code, status.message),
        other => panic!("expected a denial, got {other:?}"),
    }
}

/// Asserts that a command succeeded, and returns all that it printed.
#[track_caller]
fn said(output: Output) -> String {
    let warnings = output.stderr.clone();
    output.ok() + &warnings
}

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}

fn reasons(plan: &Plan) -> Vec<&str> {
    plan.notices.iter().map(|notice| notice.reason.as_str()).collect()
}
