//! The EBS CSI driver's dealings with EC2, so that a class's claims have disks in the stand-in.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{Ec2, Shape, Stage, volume::Change};
use crate::{Class, Disk, Disks, GI, Growth};

impl Ec2 {
    /// An expandable class of `ebs.csi.aws.com`, for `Scenario::class`.
    pub fn class(&self, name: &str, volume_type: &str) -> Class {
        let driver = Driver { ec2: self.clone(), volume_type: volume_type.into() };
        let class = Class::new(name).provisioner("ebs.csi.aws.com").whole_gib().disks(Arc::new(driver));
        class.with(serde_json::json!({"parameters": {"type": volume_type}}))
    }
}

struct Driver {
    ec2: Ec2,
    volume_type: String,
}

fn gib(bytes: i64) -> u32 {
    (bytes / GI).try_into().unwrap_or(u32::MAX)
}

impl Disks for Driver {
    fn create(&self, _: &Value, bytes: i64) -> Disk {
        Disk { handle: self.ec2.create(Shape::new(&self.volume_type, gib(bytes))), bytes }
    }

    /// Like the real driver, it makes one modification of a class and a size that reach it together.
    fn modify(&self, handle: &str, parameters: &Value, bytes: i64) -> Growth {
        let (now, mut account) = (Timestamp::now(), self.ec2.account.lock());
        let Some(volume) = account.volumes.get_mut(handle) else { return Growth::Error("not found".into()) };
        let iops = parameters["iops"].as_str().and_then(|iops| iops.parse().ok());
        if volume.latest(now).is_some_and(|modification| modification.stage(now) == Stage::Modifying) {
            return Growth::Working;
        }
        if volume.usable(now).iops == iops {
            return Growth::Done(bytes);
        }
        match volume.modify(handle, &Change { gib: Some(gib(bytes)), iops, ..Change::default() }, false, now)
        {
            Ok(_) => Growth::Working,
            Err(no) => Growth::Error(format!("{}: {}", no.code, no.message)),
        }
    }

    /// Like the real driver, it leaves alone a disk that has the size and the IOPS that it wants, and
    /// calls no size infeasible.
    fn grow(&self, handle: &str, bytes: i64) -> Growth {
        let id = handle.rsplit('/').next().unwrap_or(handle);
        let (now, mut account) = (Timestamp::now(), self.ec2.account.lock());
        let Some(volume) = account.volumes.get_mut(id) else {
            return Growth::Error(format!("Could not resize volume {id}: not found"));
        };
        if volume.latest(now).is_some_and(|modification| modification.stage(now) == Stage::Modifying) {
            return Growth::Working;
        }
        let has = volume.usable(now);
        let least = Shape::new(&has.volume_type, 0).iops.unwrap_or(0);
        let iops = volume.iops_per_gib.map(|ratio| (ratio * gib(bytes)).max(least));
        if has.gib >= gib(bytes) && iops.is_none_or(|iops| has.iops == Some(iops)) {
            return Growth::Done(i64::from(has.gib) * GI);
        }
        match volume.modify(id, &Change { gib: Some(gib(bytes)), iops, ..Change::default() }, false, now) {
            Ok(_) => Growth::Working,
            Err(no) => Growth::Error(format!("Could not resize volume {id}: {}: {}", no.code, no.message)),
        }
    }
}
