//! The scenarios of the matrix. In each, volumes of 10Gi grow to 15Gi.

use std::{sync::Arc, time::Duration};

use sandbox::{
    Claim, PodMood, Sandbox, Scenario, ServiceBuilder, StatefulSet, Webhook,
    ec2::{Ec2, Timing, disk_of},
    operators::{Operated, Operator},
    proxy::Proxy,
};

use crate::headroom;

pub const LEASE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub enum Story {
    StatefulSet,
    /// With `whenDeleted: Delete`, and pods too sick for the controller to release their claims.
    DeletingClaims,
    /// The size is raised in a manifest, and reaches Headroom through the webhook.
    Manifest,
    TwoVolumes,
    /// The same two volumes as one batch, in which the first is the canary.
    Batch,
    /// A VolumeAttributesClass comes with the size.
    Attributes,
    Ebs {
        expandable: bool,
    },
    Operated(Operator),
}

pub struct Stage {
    pub s: Scenario,
    pub story: Story,
    /// Empty if the request names none.
    pub attributes_class: String,
    pub proxy: Proxy,
    pub ec2: Option<Ec2>,
    pub operated: Option<Operated>,
    pub webhook: Option<Webhook>,
    /// One plan for each.
    pub volumes: Vec<&'static str>,
    /// The kinds whose objects make up the end state.
    pub kinds: Vec<&'static str>,
    /// The names that differ from run to run, and what to call them.
    aliases: Vec<(String, String)>,
}

impl Stage {
    pub async fn set(sandbox: &Arc<Sandbox>, story: Story) -> Self {
        let s = Scenario::on(sandbox, headroom()).await;
        let mut stage = Self {
            proxy: Proxy::start(&s),
            story,
            attributes_class: String::new(),
            ec2: None,
            operated: None,
            webhook: None,
            volumes: vec![""],
            kinds: vec!["StatefulSet", "ControllerRevision", "Pod", "PersistentVolumeClaim"],
            aliases: vec![(s.namespace().into(), "NAMESPACE".into())],
            s,
        };
        let (s, db) = (&stage.s, StatefulSet::new("db").parallel());
        match story {
            Story::StatefulSet => drop(s.statefulset(db.replicas(2).volume("data", "10Gi")).await),
            Story::DeletingClaims => {
                s.pod("*", PodMood::CrashLooping);
                s.create(db.volume("data", "10Gi").deleting_claims()).await;
                s.await_object("Pod", "db-0", |pod| pod["status"]["phase"] == "Running").await;
                s.await_object("pvc", "data-db-0", |claim| claim["metadata"]["ownerReferences"].is_array())
                    .await;
            }
            Story::Manifest => {
                stage.sync("10Gi").await.unwrap();
                s.await_ready("db").await;
                stage.webhook = Some(s.webhook().await);
            }
            Story::Attributes => {
                stage.attributes_class = s.attributes_class("fast", "disk.csi.example.com").await;
                s.statefulset(db.volume("data", "10Gi")).await;
            }
            Story::TwoVolumes | Story::Batch => {
                s.statefulset(db.volume("data", "10Gi").volume("wal", "10Gi")).await;
                stage.volumes = vec!["data", "wal"];
            }
            Story::Ebs { expandable } => {
                let ec2 = Ec2::start().unwrap();
                // EC2 would accept a repeat at once, and its describes lag.
                let (modifying, stale) = (Duration::from_millis(50), Duration::from_secs(1));
                let optimizing = Duration::ZERO;
                ec2.set_timing(Timing {
                    modifying,
                    optimizing,
                    stale_volumes: stale,
                    stale_modifications: stale,
                });
                let class = ec2.class("ebs", "gp3");
                let class = s.class(if expandable { class } else { class.fixed() }).await;
                s.statefulset(db.replicas(2).template(Claim::new("data", "10Gi").class(&class))).await;
                stage.proxy = stage.proxy.with_ec2(&ec2);
                stage.ec2 = Some(ec2);
            }
            Story::Operated(operator) => {
                stage.operated = Some(s.operated(operator.cluster("db").replicas(1)).await);
                stage.kinds.push(operator.plural());
            }
        }
        for (claim, uid) in stage.s.uids("PersistentVolumeClaim").await {
            stage.s.await_bound(&claim).await;
            if stage.ec2.is_some() {
                stage.aliases.push((disk_of(&stage.s, &claim).await, format!("disk-of-{claim}")));
            }
            stage.aliases.push((uid, format!("of-{claim}")));
        }
        stage
    }

    pub fn service(&self) -> ServiceBuilder {
        let service = self.ec2.as_ref().map_or_else(|| self.s.service(), |ec2| ec2.service(&self.s));
        let service = self.webhook.iter().fold(service, |service, webhook| webhook.served_by(service));
        let lease = format!("{}s", LEASE.as_secs());
        self.proxy.route(service).args(&["--lease", &lease, "--ebs-settle", "4s", "--workers", "2"])
    }

    /// Applies the manifest of [`Story::Manifest`] as Flux does.
    pub async fn sync(&self, size: &str) -> kube::Result<serde_json::Value> {
        let set = StatefulSet::new("db").parallel().replicas(2).volume("data", size);
        self.s
            .try_apply(set.label("kustomize.toolkit.fluxcd.io/name", "shop"), "kustomize-controller", true)
            .await
    }

    /// The text as it would be in any run.
    pub fn plain(&self, text: &str) -> String {
        self.aliases.iter().fold(text.into(), |text, (name, alias)| text.replace(name, alias))
    }
}
