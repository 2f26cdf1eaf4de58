//! The operators that work through StatefulSets.

use serde_json::json;

use super::pass::{Found, Pass, REQUEST, Wanted, name_of};
use crate::{
    GI, bytes_at,
    kubernetes::{items, text},
};

impl Pass<'_> {
    pub(super) async fn zalando(&mut self) -> kube::Result<()> {
        let wanted = Wanted {
            name: self.blueprint.name.clone(),
            replicas: self.count("numberOfInstances"),
            templates: vec![("pgdata".into(), self.size())],
            label: None,
        };
        match self.set(&wanted) {
            Found::Going => Ok(()),
            Found::Same(set) => self.scale(&set, wanted.replicas).await,
            Found::Smaller(set) => {
                self.grow_claims(&wanted).await?;
                self.begin_replacing(&set).await
            }
            Found::Larger(set) => {
                self.harm("put the smaller template back");
                self.begin_replacing(&set).await
            }
            Found::Missing => {
                if !self.memory.replacing.contains(&wanted.name) {
                    for pod in self.pods.clone() {
                        self.harm("rolled every pod");
                        self.write("DELETE", "pod", name_of(&pod), json!({})).await?;
                    }
                }
                self.create_set(&wanted).await
            }
        }
    }

    pub(super) async fn eck(&mut self) -> kube::Result<()> {
        for nodes in items(&self.resource["spec"]["nodeSets"].clone()) {
            let name = format!("{}-es-{}", self.blueprint.name, text(&nodes["name"]));
            let declared = items(&nodes["volumeClaimTemplates"]).iter();
            let mut templates =
                Vec::from_iter(declared.map(|it| (name_of(it).into(), bytes_at(it, REQUEST))));
            if templates.is_empty() {
                templates.push(("elasticsearch-data".into(), GI));
            }
            let label = Some(("elasticsearch.k8s.elastic.co/statefulset-name", name.clone()));
            let wanted = Wanted { name, replicas: nodes["count"].as_i64().unwrap_or(1), templates, label };
            match self.set(&wanted) {
                Found::Going => {}
                Found::Missing => self.create_set(&wanted).await?,
                Found::Same(set) => self.scale(&set, wanted.replicas).await?,
                Found::Larger(_) => self.harm("stopped, since a size cannot decrease"),
                Found::Smaller(set) => {
                    self.grow_claims(&wanted).await?;
                    self.begin_replacing(&set).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) async fn rabbitmq(&mut self) -> kube::Result<()> {
        let overrides = &self.resource["spec"]["override"]["statefulSet"]["spec"]["volumeClaimTemplates"];
        let overridden = items(overrides).iter().find(|it| name_of(it) == "persistence");
        let size = overridden.map_or(self.size(), |template| bytes_at(template, REQUEST));
        let others = items(overrides).iter().filter(|it| name_of(it) != "persistence");
        let others = others.map(|it| (name_of(it).to_owned(), bytes_at(it, REQUEST)));
        let wanted = Wanted {
            name: format!("{}-server", self.blueprint.name),
            replicas: self.count("replicas"),
            templates: (size > 0)
                .then(|| ("persistence".to_owned(), size))
                .into_iter()
                .chain(others)
                .collect(),
            label: None,
        };
        match self.set(&wanted) {
            _ if self.resource["metadata"]["labels"]["rabbitmq.com/pauseReconciliation"] == "true" => {}
            Found::Going => {}
            Found::Same(set) => self.scale(&set, wanted.replicas).await?,
            Found::Larger(_) => self.harm("stopped, since a volume cannot shrink"),
            Found::Smaller(_) if self.small_claims(&wanted).is_empty() => {
                self.harm("is stuck on the immutable template, with no claim left to grow")
            }
            Found::Smaller(set) => self.begin_replacing(&set).await?,
            Found::Missing => match self.grow_claims(&wanted).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => {
                    self.harm("left the StatefulSet deleted, since a claim could not grow")
                }
                grown => {
                    grown?;
                    self.create_set(&wanted).await?;
                }
            },
        }
        Ok(())
    }

    pub(super) async fn awx(&mut self) -> kube::Result<()> {
        let size = if self.size() > 0 { self.size() } else { 8 * GI };
        let wanted = Wanted {
            name: format!("{}-postgres-15", self.blueprint.name),
            replicas: 1,
            templates: vec![("postgres-15".into(), size)],
            label: None,
        };
        match self.set(&wanted) {
            Found::Going => Ok(()),
            Found::Missing => self.create_set(&wanted).await,
            Found::Same(set) => self.scale(&set, 1).await,
            Found::Smaller(set) | Found::Larger(set) => {
                self.harm("scaled Postgres to zero");
                self.scale(&set, 0).await
            }
        }
    }
}
