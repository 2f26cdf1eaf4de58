//! A size in a chart's values is all that it takes, and an old one does no harm.

use sandbox::{GI, StatefulSet, eventually, proto::ListPlansRequest};
use serde_json::Value;

use crate::stage::{Stage, check, heading};

pub async fn play(stage: &Stage) {
    heading("With the webhook: change the size in a Helm release, and it just works");
    let s = stage.namespace("search").await;
    let webhook = s.webhook().await;
    let service = webhook.start(s.service()).await;
    let set = StatefulSet::new("index").replicas(2).parallel().volume("data", "{{ .Values.size }}");
    stage.shop.file("index/Chart.yaml", "{apiVersion: v2, name: index, version: 1.0.0}");
    stage.shop.file("index/templates/statefulset.yaml", Value::from(set).to_string());
    let run = async |line| stage.run_against(&service, line).await.ok();

    run("helm install index ./index -n search --set size=10Gi").await;
    s.await_ready("index").await;
    let pods = s.uids("pod").await;
    run("helm upgrade index ./index -n search --set size=30Gi").await;
    let plan = eventually("its plan", || async {
        service.client().list_plans(ListPlansRequest::default()).await.ok()?.into_inner().plans.pop()
    });
    let plan = service.succeeded(&plan.await).await;
    run("kubectl headroom plans -n search").await;
    check("the plan names whoever ran Helm", plan.requested_by == "admin");

    run("helm rollback index 1 -n search").await;
    for claim in s.uids("pvc").await.keys() {
        check(&format!("{claim} has a capacity of 30Gi"), s.capacity(claim).await == 30 * GI);
    }
    check(
        "the template still declares 30Gi after the rollback",
        s.declared("index", "data").await == 30 * GI,
    );
    check("every pod has the UID that it had", s.uids("pod").await == pods);
}
