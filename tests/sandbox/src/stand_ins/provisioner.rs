//! Makes a PV for each new claim; the real controller binds the two. Where a claim has no class
//! that exists, this plays the administrator who makes a PV by hand.

use serde_json::{Value, json};

use super::{Disk, Key, Next, Outcome, Provisioner, StandIns, claim::class_of};
use crate::{bytes_at, kubernetes::text, quantity};

pub(super) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

impl StandIns {
    pub(super) async fn provision(&self, key: &Key, claim: &Value) -> Outcome {
        let (class_name, uid) = (class_of(claim), text(&claim["metadata"]["uid"]));
        let name = format!("pvc-{uid}");
        let mood = self.moods.lock().provisioner.get(&key.namespace, &key.name, class_name);
        if matches!(mood, Provisioner::Held)
            || claim["spec"]["volumeName"].is_string()
            || claim["metadata"]["deletionTimestamp"].is_string()
            || self.cached(&Key::new(super::Kind::Volume, "", &name)).is_some()
        {
            return Ok(Next::OnChange);
        }
        let class = self.class(class_name).await?;
        if waits_for_consumer(claim, &class) {
            return Ok(Next::OnChange);
        }

        // The PV remembers its class's rounding, since the class may be deleted.
        let provisioner = class["provisioner"].as_str().unwrap_or("disk.csi.example.com");
        let mut annotations = json!({"pv.kubernetes.io/provisioned-by": provisioner});
        for rule in ["unit", "minimum"].into_iter().filter(|rule| class["parameters"][rule].is_string()) {
            annotations[rule] = class["parameters"][rule].clone();
        }
        let bytes = disk_size(&annotations, bytes_at(claim, "/spec/resources/requests/storage"));
        let backend = self.backends.lock().get(class_name).cloned();
        let create = || match backend {
            Some(disks) => disks.create(claim, bytes),
            None => Disk { handle: format!("vol-{:017x}", fastrand::u64(..)), bytes },
        };
        let disk = self.disks.lock().entry(uid.into()).or_insert_with(create).clone();

        let (field, source) = match provisioner {
            "kubernetes.io/aws-ebs" => ("awsElasticBlockStore", json!({"volumeID": disk.handle})),
            "kubernetes.io/cinder" => ("cinder", json!({"volumeID": disk.handle})),
            driver => ("csi", json!({"driver": driver, "volumeHandle": disk.handle})),
        };
        let volume = json!({
            "metadata": {"name": name, "annotations": annotations},
            "spec": {
                field: source,
                "capacity": {"storage": quantity(disk.bytes)},
                "accessModes": claim["spec"]["accessModes"],
                "volumeMode": claim["spec"]["volumeMode"],
                "storageClassName": class_name,
                "mountOptions": class["mountOptions"],
                "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
                "claimRef": {
                    "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                    "namespace": key.namespace, "name": key.name, "uid": uid,
                },
            },
        });
        self.send("POST", "/api/v1/persistentvolumes", volume).await
    }

    /// Null if there is no such class.
    pub(super) async fn class(&self, name: &str) -> kube::Result<Value> {
        if name.is_empty() {
            return Ok(Value::Null);
        }
        match self
            .kubernetes
            .request("GET", &format!("/apis/storage.k8s.io/v1/storageclasses/{name}"), None)
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Value::Null),
            answer => answer,
        }
    }

    pub(super) async fn reclaim(&self, key: &Key, volume: &Value) -> Outcome {
        if matches!(text(&volume["status"]["phase"]), "Released" | "Failed")
            && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
            && volume["metadata"]["deletionTimestamp"].is_null()
        {
            return self.send("DELETE", &key.path(), json!({})).await;
        }
        Ok(Next::OnChange)
    }
}

pub(super) fn waits_for_consumer(claim: &Value, class: &Value) -> bool {
    class["volumeBindingMode"] == "WaitForFirstConsumer"
        && claim["metadata"]["annotations"][SELECTED_NODE].is_null()
}

/// What the driver makes of a request, given a `unit` and a `minimum` among `rules`.
pub(super) fn disk_size(rules: &Value, requested: i64) -> i64 {
    let unit = bytes_at(rules, "/unit").max(1);
    let bytes = requested.max(bytes_at(rules, "/minimum"));
    bytes.saturating_add(unit - 1) / unit * unit
}

pub(super) fn handle_of(volume: &Value) -> &str {
    let places = ["/spec/csi/volumeHandle", "/spec/awsElasticBlockStore/volumeID", "/spec/cinder/volumeID"];
    places.iter().find_map(|place| volume.pointer(place)?.as_str()).unwrap_or_default()
}
