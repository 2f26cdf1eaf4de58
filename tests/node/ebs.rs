//! The kubelet grows a mounted XFS filesystem on a class that forbids expansion, after Headroom has
//! modified its disk directly. EC2 is the stand-in, so this service runs beside the node and not in a pod.

use std::sync::Arc;

use anyhow::Result;
use sandbox::ec2::{Ec2, Shape, Stage};
use sandbox::{Claim, GI, Sandbox, Scenario, Service, StatefulSet, eventually, until};
use serde_json::json;

use crate::programs::run;
use crate::writer::Writer;
use crate::{csi, images};

const CLASS: &str = "fixed";

pub async fn a_class_that_forbids_expansion_grows(sandbox: &Arc<Sandbox>) -> Result<()> {
    let s = Scenario::on(sandbox, env!("CARGO_BIN_EXE_headroom")).await;
    csi::serve(&s, csi::EBS_DRIVER).await?;
    let ec2 = Ec2::start()?;
    let (fresh, expanded) =
        tokio::try_join!(Database::new(&s, &ec2, "fresh"), Database::new(&s, &ec2, "expanded"))?;
    // What an expansion leaves behind for good, from Kubernetes 1.32 on.
    let status = json!({"status": {"allocatedResources": {"storage": "1Gi"}}});
    let path = s.path("PersistentVolumeClaim", &expanded.claim).await;
    s.request("PATCH", &format!("{path}/status"), Some(&status)).await?;

    let service = ec2.service(&s).chart_value("storageResizeMode", json!("ebs")).start().await;
    tokio::try_join!(fresh.grows_twice(&s, &ec2, &service), expanded.grows_twice(&s, &ec2, &service))?;
    Ok(())
}

/// A StatefulSet of one pod, whose claim the kubelet has mounted.
struct Database {
    name: &'static str,
    claim: String,
    disk: String,
    mount_point: String,
}

impl Database {
    async fn new(s: &Scenario, ec2: &Ec2, name: &'static str) -> Result<Self> {
        let (disk, claim) = (ec2.create(Shape::gp3(1)), format!("data-{name}-0"));
        csi::make_disk(&disk, GI)?;
        s.create(json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                "capacity": {"storage": "1Gi"},
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": CLASS,
                "csi": {"driver": csi::EBS_DRIVER, "volumeHandle": disk, "fsType": "xfs"},
                "claimRef": {"namespace": s.namespace(), "name": claim},
            },
        }))
        .await;
        let mounts = json!([{"name": "data", "mountPath": "/data"}]);
        let pod = json!({"containers": [{"name": "main", "image": images::PAUSE, "volumeMounts": mounts}]});
        let set = StatefulSet::new(name).template(Claim::new("data", "1Gi").class(CLASS));
        s.create(set.with(json!({"spec": {"template": {"spec": pod}}}))).await;

        let suffix = format!("/{name}/mount");
        let mount_point = eventually("the kubelet to mount the claim", || async {
            let mounts = run("findmnt", &["--list", "--types", "xfs", "--output", "TARGET"]).ok()?;
            mounts.lines().find(|target| target.ends_with(&suffix)).map(String::from)
        });
        Ok(Self { name, claim, mount_point: mount_point.await, disk })
    }

    async fn grows_twice(&self, s: &Scenario, ec2: &Ec2, service: &Service) -> Result<()> {
        let pod = format!("{}-0", self.name);
        let uid = s.uids("Pod").await[&pod].clone();
        let writer = Writer::start(format!("{}/log", self.mount_point).into())?;
        for (round, gib) in [(1, 2), (2, 3)] {
            let before = self.filesystem_bytes()?;
            // The image must have grown by the time EC2 calls the size usable.
            ec2.hold(&self.disk, Stage::Modifying);
            let plan = service.resize(self.name, &format!("{gib}Gi")).await;
            until("ModifyVolume", || async { ec2.modifications(&self.disk).len() == round }).await;
            let asked = ec2.modifications(&self.disk)[round - 1].target.gib;
            csi::grow_disk(&self.disk, i64::from(asked) * GI)?;
            ec2.release(&self.disk);
            service.succeeded(&plan).await;

            let after = self.filesystem_bytes()?;
            assert_eq!(after - before, GI, "the plan succeeded, so df must have grown");
            assert_eq!(s.capacity(&self.claim).await, gib * GI);
            assert_eq!(s.requested(&self.claim).await, GI);
            assert_eq!(s.declared(self.name, "data").await, gib * GI);
            assert_eq!(ec2.modifications(&self.disk).len(), round);
            println!("{}: df went from {} to {} MiB", self.claim, before >> 20, after >> 20);
        }
        run("fallocate", &["--length", "2500MiB", &format!("{}/more", self.mount_point)])?;
        let so_far = writer.written()?;
        until("the writer to go on", || async { writer.written().is_ok_and(|now| now > so_far) }).await;
        println!("{}: the file written meanwhile is whole: {}", self.claim, writer.verify()?);
        assert_eq!(s.uids("Pod").await[&pod], uid);
        Ok(())
    }

    fn filesystem_bytes(&self) -> Result<i64> {
        let table = run("df", &["--block-size=1", "--output=size", &self.mount_point])?;
        Ok(table.lines().last().unwrap_or_default().trim().parse()?)
    }
}
