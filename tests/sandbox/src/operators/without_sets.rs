//! The operators that make claims and pods themselves.

use serde_json::{Value, json};

use super::pass::{Pass, name_of};
use crate::{
    Claim, bytes_at,
    kubernetes::{items, text},
};

impl Pass<'_> {
    pub(super) async fn cloudnative_pg(&mut self) -> kube::Result<()> {
        let spec = self.resource["spec"].clone();
        let mut volumes = vec![(String::new(), &spec["storage"], json!({"cnpg.io/pvcRole": "PG_DATA"}))];
        if spec["walStorage"].is_object() {
            volumes.push(("-wal".into(), &spec["walStorage"], json!({"cnpg.io/pvcRole": "PG_WAL"})));
        }
        for tablespace in items(&spec["tablespaces"]) {
            let labels =
                json!({"cnpg.io/pvcRole": "PG_TABLESPACE", "cnpg.io/tablespaceName": tablespace["name"]});
            volumes.push((format!("-tbs-{}", text(&tablespace["name"])), &tablespace["storage"], labels));
        }
        // It gives up on a cluster that is out of disk space before it comes to the sizes.
        let crashes = |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["waiting"].is_object();
        let disk_is_full = self.pods.iter().any(crashes);

        for number in 1..=self.count("instances") {
            let instance = format!("{}-{number}", self.blueprint.name);
            let mut claims = Vec::new();
            for (suffix, storage, labels) in &volumes {
                let name = format!("{instance}{suffix}");
                let from = if storage["size"].is_string() {
                    "/size"
                } else {
                    "/pvcTemplate/resources/requests/storage"
                };
                let size = bytes_at(storage, from);
                match self.requested(&name) {
                    None => {
                        let claim = self.claim(&name, size).label("cnpg.io/instanceName", &instance);
                        self.create_claim(claim.with(json!({"metadata": {"labels": labels}}))).await?;
                    }
                    Some(requested) if requested < size && !disk_is_full => self.request(&name, size).await?,
                    Some(_) => {}
                }
                claims.push(name);
            }
            self.keep_pod(&instance, &claims).await?;
        }
        Ok(())
    }

    pub(super) async fn strimzi(&mut self) -> kube::Result<()> {
        if self.resource["metadata"]["annotations"]["strimzi.io/pause-reconciliation"] == "true" {
            return Ok(());
        }
        let pool = self.blueprint.name.clone();
        let storage = &self.resource["spec"]["storage"];
        let disks = items(&storage["volumes"]).iter();
        let mut volumes =
            Vec::from_iter(disks.map(|disk| (format!("data-{}", disk["id"]), bytes_at(disk, "/size"))));
        if storage["type"] != "jbod" {
            volumes = vec![("data".into(), self.size())];
        }
        let ids = Vec::from_iter(0..self.count("replicas"));
        if self.resource["status"]["nodeIds"] != json!(ids) {
            let status = json!({"status": {"nodeIds": ids}});
            self.write("PATCH", "kafkanodepools", &format!("{pool}/status"), status).await?;
        }

        let pods = Vec::from_iter(ids.iter().map(|id| format!("kafka-{pool}-{id}")));
        for pod in &pods {
            let mut claims = Vec::new();
            for (prefix, size) in &volumes {
                let name = format!("{prefix}-{pod}");
                match self.requested(&name) {
                    None => self.create_claim(self.claim(&name, *size)).await?,
                    Some(requested) if requested < *size => self.request(&name, *size).await?,
                    Some(requested) if requested > *size => {
                        self.harm("tried to shrink a claim and stopped reconciling");
                        return Ok(());
                    }
                    Some(_) => {}
                }
                claims.push(name);
            }
            self.keep_pod(pod, &claims).await?;
        }
        for surplus in self.pods.clone().iter().filter(|pod| !pods.iter().any(|name| name == name_of(pod))) {
            self.write("DELETE", "pod", name_of(surplus), json!({})).await?;
        }
        Ok(())
    }

    pub(super) async fn create_claim(&mut self, claim: Claim) -> kube::Result<()> {
        let metadata = json!({"labels": self.labels(), "ownerReferences": self.owner_references()});
        self.write("POST", "pvc", "", claim.with(json!({"metadata": metadata})).into()).await
    }

    pub(super) async fn keep_pod(&mut self, name: &str, claims: &[String]) -> kube::Result<()> {
        self.wanted_pods += 1;
        if self.pods.iter().any(|pod| name_of(pod) == name) {
            return Ok(());
        }
        let volumes =
            claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
        let pod = json!({
            "metadata": {"name": name, "labels": self.labels(), "ownerReferences": self.owner_references()},
            "spec": {"containers": [{"name": "main", "image": "server:1"}], "volumes": Value::from_iter(volumes)},
        });
        self.write("POST", "pod", "", pod).await
    }
}
