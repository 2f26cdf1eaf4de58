//! The EBS CSI driver's dealings with EC2, so that a class's claims have disks in the stand-in.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{Ec2, Shape, Stage};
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

    /// Like the real driver, it leaves alone a disk that is large enough, and calls no failure final.
    fn grow(&self, handle: &str, bytes: i64) -> Growth {
        let id = handle.rsplit('/').next().unwrap_or(handle);
        let now = Timestamp::now();
        let seen = self.ec2.account.lock().volumes.get(id).map(|volume| {
            (volume.latest(now).map(|modification| modification.stage(now)), volume.usable(now).gib)
        });
        match seen {
            None => Growth::Error(format!("Could not resize volume {id}: not found")),
            Some((Some(Stage::Modifying), _)) => Growth::Working,
            Some((_, has)) if has >= gib(bytes) => Growth::Done(i64::from(has) * GI),
            Some(_) => match self.ec2.grow(id, gib(bytes)) {
                Ok(()) => Growth::Working,
                Err(no) => {
                    Growth::Error(format!("Could not resize volume {id}: {}: {}", no.code, no.message))
                }
            },
        }
    }
}
