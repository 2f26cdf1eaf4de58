//! The Prometheus operator, as version 0.87.1 treats its StatefulSets.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::{
    Operator,
    pass::{Found, Pass, Wanted},
};

const HASH: &str = "prometheus-operator-input-hash";
const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

impl Pass<'_> {
    pub(super) async fn prometheus(&mut self) -> kube::Result<()> {
        let (stem, template) = match self.blueprint.operator {
            Operator::Modelled(model) => (model.set.to_owned(), model.templates.concat()),
            operator => {
                let stem = format!("{}-NAME", operator.kind().to_lowercase());
                (stem.clone(), stem + "-db")
            }
        };
        let [stem, template] = [stem, template].map(|text| text.replace("NAME", &self.blueprint.name));
        for shard in 0..self.count("shards") {
            let wanted = Wanted {
                name: if shard == 0 { stem.clone() } else { format!("{stem}-shard-{shard}") },
                replicas: self.count("replicas"),
                templates: Vec::from_iter((self.size() > 0).then(|| (template.clone(), self.size()))),
                label: (self.blueprint.operator == Operator::Prometheus)
                    .then(|| ("operator.prometheus.io/shard", shard.to_string())),
            };
            match self.set(&wanted) {
                _ if self.resource["spec"]["paused"] == true => {}
                Found::Going => {}
                Found::Missing => self.create_set(&wanted).await?,
                Found::Same(set) | Found::Smaller(set) | Found::Larger(set) => {
                    self.update(&wanted, &set).await?
                }
            }
        }
        Ok(())
    }

    /// It writes only if a hash of its inputs has changed, and answers a 422 by deleting the set.
    async fn update(&mut self, wanted: &Wanted, set: &Value) -> kube::Result<()> {
        let (metadata, mut hasher) = (&self.resource["metadata"], DefaultHasher::new());
        let inputs = [
            &metadata["generation"],
            &metadata["annotations"],
            &set["spec"]["replicas"],
            &set["spec"][POLICY],
        ];
        json!(inputs).to_string().hash(&mut hasher);
        let hash = hasher.finish().to_string();
        if set["metadata"]["annotations"][HASH] == hash {
            return Ok(());
        }
        let templates = wanted.templates.iter().map(|(name, size)| Value::from(self.claim(name, *size)));
        let when_deleted = self.resource["spec"][POLICY]["whenDeleted"].as_str().unwrap_or("Retain");
        let update = json!({
            "metadata": {"annotations": {HASH: hash}},
            "spec": {"replicas": wanted.replicas, POLICY: {"whenDeleted": when_deleted}, "volumeClaimTemplates": Vec::from_iter(templates)},
        });
        match self.write("PATCH", "sts", &wanted.name, update).await {
            Err(kube::Error::Api(status)) if status.code == 422 => {}
            answer => return answer,
        }
        match self.write("DELETE", "sts", &wanted.name, json!({"propagationPolicy": "Foreground"})).await {
            Err(kube::Error::Api(status)) if status.code == 403 => self.memory.refused_deletes += 1,
            answer => {
                answer?;
                self.harm("deleted a StatefulSet with its pods");
            }
        }
        Ok(())
    }
}
