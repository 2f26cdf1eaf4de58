//! The modes `ebs` and `auto`, through the real binary and the real AWS SDK, against a stand-in for EC2.

mod fleet;
mod hand_over;
mod iops_per_gib;
mod mistakes;
mod moto;
mod once;
mod refusals;
mod settings;
mod stopping;
mod waits;

use std::ops::Deref;

use sandbox::ec2::{Ec2, disk_of};
use sandbox::proto::{EbsSettings, ResizeVolumeRequest};
use sandbox::{Claim, Class, Scenario, Service, ServiceBuilder, StatefulSet, bytes_at, until};

const HEADROOM: &str = env!("CARGO_BIN_EXE_headroom");

/// A namespace, an EC2 account, and two classes of gp3 disks in it.
struct Aws {
    scenario: Scenario,
    ec2: Ec2,
    expandable: String,
    fixed: String,
}

impl Deref for Aws {
    type Target = Scenario;

    fn deref(&self) -> &Scenario {
        &self.scenario
    }
}

impl Aws {
    async fn new() -> Self {
        let (scenario, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
        let expandable = scenario.class(ec2.class("expandable", "gp3")).await;
        let fixed = scenario.class(ec2.class("fixed", "gp3").fixed()).await;
        Self { scenario, ec2, expandable, fixed }
    }

    fn service(&self) -> ServiceBuilder {
        self.ec2.service(self)
    }

    async fn serve(&self) -> Service {
        self.service().start().await
    }

    /// Makes a claim that a running pod mounts, and returns its disk.
    async fn mounted(&self, claim: Claim) -> String {
        let name = claim.name().to_owned();
        self.create(claim.pod(&format!("user-of-{name}"))).await;
        self.claim(claim).await;
        disk_of(self, &name).await
    }

    /// The same on the class that forbids expansion, where only Headroom can have modified the disk.
    async fn disk(&self, claim: &str, size: &str) -> String {
        self.mounted(Claim::new(claim, size).class(&self.fixed)).await
    }

    async fn disk_of_type(&self, claim: &str, size: &str, volume_type: &str) -> String {
        let class = self.class(self.ec2.class(claim, volume_type).fixed()).await;
        self.mounted(Claim::new(claim, size).class(&class)).await
    }

    /// Makes a claim whose PV has this driver and handle, whatever EC2 knows of it.
    async fn with_handle(&self, claim: &str, driver: &str, handle: &str) {
        let class = Class::new(claim).provisioner(driver).fixed();
        let class = self.class(class.disks(std::sync::Arc::new(Handle(handle.into())))).await;
        self.mounted(Claim::new(claim, "10Gi").class(&class)).await;
    }

    /// Makes the StatefulSet `db` with a volume `data` of 10Gi, and returns its disks.
    async fn db(&self, class: &str, replicas: i32) -> Vec<String> {
        let set = StatefulSet::new("db").replicas(replicas).parallel();
        self.statefulset(set.template(Claim::new("data", "10Gi").class(class))).await;
        let claims = Vec::from_iter((0..replicas).map(|ordinal| format!("data-db-{ordinal}")));
        futures::future::join_all(claims.iter().map(|claim| disk_of(self, claim))).await
    }

    async fn pv_bytes(&self, claim: &str) -> i64 {
        let volume = self.await_bound(claim).await["spec"]["volumeName"].take();
        bytes_at(&self.get("PersistentVolume", volume.as_str().unwrap()).await, "/spec/capacity/storage")
    }

    /// The sizes of the modifications that EC2 accepted for a disk.
    fn accepted(&self, disk: &str) -> Vec<u32> {
        self.ec2.modifications(disk).iter().map(|modification| modification.target.gib).collect()
    }

    /// How many times ModifyVolume was sent for a disk, accepted or not.
    fn sent(&self, disk: &str) -> usize {
        self.ec2.calls().iter().filter(|call| call.modifies() && call.ids == [disk]).count()
    }

    /// Waits until the service has looked at EC2 twice more, and so has acted on what it saw first.
    async fn looked_again(&self) {
        let looks = || self.ec2.calls().iter().filter(|call| call.action == "DescribeVolumes").count();
        let before = looks();
        until("two more describes", || async { looks() >= before + 2 }).await;
    }

    /// The resources that the service wrote to in Kubernetes, Events aside.
    async fn written(&self) -> Vec<String> {
        let writes = self.writes().await.into_iter().map(|call| call.resource);
        writes.filter(|resource| resource != "events").collect()
    }

    async fn assert_untouched(&self) {
        assert_eq!(self.written().await, [""; 0]);
        assert!(!self.ec2.calls().iter().any(|call| call.modifies()), "{:#?}", self.ec2.calls());
    }
}

struct Handle(String);

impl sandbox::Disks for Handle {
    fn create(&self, _: &serde_json::Value, bytes: i64) -> sandbox::Disk {
        sandbox::Disk { handle: self.0.clone(), bytes }
    }

    fn grow(&self, _: &str, _: i64) -> sandbox::Growth {
        unreachable!("its class forbids expansion")
    }
}

fn preview(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { validate_only: true, ..request }
}

fn with_ebs(
    request: ResizeVolumeRequest,
    volume_type: &str,
    iops: i32,
    throughput: i32,
) -> ResizeVolumeRequest {
    ResizeVolumeRequest {
        ebs: Some(EbsSettings { volume_type: volume_type.into(), iops, throughput }),
        ..request
    }
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    for word in words {
        assert!(message.contains(word), "{word:?} is not in {message:?}");
    }
}
