//! Growth policies, and what a service makes of them.

use serde_json::{Value, json};

use crate::{CHART, Scenario, Service, objects, proto::Growth, until, wait::Pace};

impl Scenario {
    /// Applies the chart's CustomResourceDefinitions, and waits until both kinds are served.
    pub async fn install_policies(&self) {
        let file =
            std::fs::read_to_string(format!("{CHART}/files/crds.yaml")).expect("reading the definitions");
        for definition in objects(&file) {
            let path = self.path("CustomResourceDefinition", "").await;
            match self.request("POST", &path, Some(&definition)).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                answer => drop(answer.expect("installing a definition")),
            }
            let path = self.path(definition["spec"]["names"]["kind"].as_str().unwrap_or_default(), "").await;
            until("the kind to be served", || async { self.request("GET", &path, None).await.is_ok() }).await;
        }
    }

    /// Applies a GrowthPolicy.
    pub async fn policy(&self, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name});
        self.apply(json!({"apiVersion": "headroom.io/v1", "kind": "GrowthPolicy", "metadata": metadata, "spec": spec}))
            .await
    }
}

impl Service {
    /// What a policy makes of a cluster's first volume.
    pub async fn growth(&self, cluster: &str) -> Option<Growth> {
        self.clusters().await.into_iter().find(|it| it.name == cluster)?.volumes.remove(0).growth
    }

    pub async fn await_growth(&self, cluster: &str, what: &str, holds: impl Fn(&Growth) -> bool) -> Growth {
        let mut pace = Pace::new();
        loop {
            match self.growth(cluster).await {
                Some(growth) if holds(&growth) => return growth,
                last => assert!(pace.again().await, "gave up waiting for {what} of {cluster}: {last:#?}"),
            }
        }
    }

    /// Waits until a policy has the cluster's first volume in this state, and returns the message.
    pub async fn in_state(&self, cluster: &str, reason: &str) -> String {
        let holds = |growth: &Growth| growth.state.as_ref().is_some_and(|state| state.reason == reason);
        self.await_growth(cluster, reason, holds).await.state.unwrap_or_default().message
    }
}
