//! A stand-in for EC2 that the real SDK talks to over HTTP on loopback.
//!
//! It keeps AWS's documented rules for ModifyVolume and the two describe calls: states that take
//! time, stale reads, four modifications a day, token buckets, filters and paging. It shares no code
//! with the product, and has never been compared with AWS itself.

mod account;
mod driver;
mod volume;
mod wire;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use self::account::Account;
pub use self::account::{Call, Mishap, Refusal};
use self::volume::Volume;
pub use self::volume::{Modification, Shape, Stage, Timing};
use crate::{Scenario, ServiceBuilder, kubernetes::text};

/// One account in one region. It serves from a thread of its own until the last clone is dropped.
///
/// Methods that take an id panic if there is no such disk.
#[derive(Clone)]
pub struct Ec2 {
    address: SocketAddr,
    account: Arc<Mutex<Account>>,
    _serving: Arc<DropGuard>,
}

impl Ec2 {
    pub fn start() -> Result<Self> {
        let (account, stop) = (Arc::default(), CancellationToken::new());
        let address = wire::serve(Arc::clone(&account), stop.clone())?;
        Ok(Self { address, account, _serving: Arc::new(stop.drop_guard()) })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A service in mode `ebs` that talks to this stand-in. A `--resize-mode` flag overrides the mode.
    pub fn service(&self, scenario: &Scenario) -> ServiceBuilder {
        scenario.service().env("AWS_ENDPOINT_URL", self.url()).env("HEADROOM_RESIZE_MODE", "ebs")
    }

    /// Makes a disk and returns its id.
    pub fn create(&self, shape: Shape) -> String {
        let id = format!("vol-{:017x}", fastrand::u64(..));
        self.add(&id, shape);
        id
    }

    /// Makes a disk under an id that a PV already has.
    pub fn add(&self, id: &str, shape: Shape) {
        let mut account = self.account.lock();
        let volume = Volume::new(shape, account.timing);
        account.volumes.insert(id.into(), volume);
    }

    pub fn delete(&self, id: &str) {
        self.account.lock().volumes.remove(id);
    }

    /// What a machine that has the disk attached can use now.
    pub fn shape(&self, id: &str) -> Shape {
        self.with(id, |volume| volume.usable(Timestamp::now()))
    }

    /// The disk's accepted modifications, oldest first.
    pub fn modifications(&self, id: &str) -> Vec<Modification> {
        self.with(id, |volume| volume.modifications.clone())
    }

    /// Every request so far, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.account.lock().calls.clone()
    }

    /// For every disk, present and future.
    pub fn set_timing(&self, timing: Timing) {
        let mut account = self.account.lock();
        account.timing = timing;
        account.volumes.values_mut().for_each(|volume| volume.timing = timing);
    }

    /// Keeps the disk's next modifications at `Modifying` or `Optimizing` until [`Ec2::release`].
    pub fn hold(&self, id: &str, stage: Stage) {
        self.with(id, |volume| volume.hold = Some(stage));
    }

    pub fn release(&self, id: &str) {
        self.with(id, |volume| volume.release(Timestamp::now()));
    }

    /// Grows the disk as another actor in the account would.
    pub fn grow(&self, id: &str, gib: u32) -> Result<(), Refusal> {
        let change = volume::Change { gib: Some(gib), ..Default::default() };
        self.with(id, |volume| volume.modify(id, &change, false, Timestamp::now()).map(drop))
    }

    /// As if the disk had had its four modifications of the day. Returns when the next is allowed.
    pub fn use_up_the_day(&self, id: &str, free_in: Duration) -> Timestamp {
        let free = Timestamp::from_millisecond((Timestamp::now() + free_in).as_millisecond()).unwrap();
        self.with(id, |volume| volume.starts = vec![free - SignedDuration::from_hours(24); 4]);
        free
    }

    /// Queues a mishap for the disk's next ModifyVolume. Dry runs do not meet it.
    pub fn inject(&self, id: &str, mishap: Mishap) {
        self.with(id, |volume| volume.mishaps.push_back(mishap));
    }

    /// Whether IAM refuses ModifyVolume on this disk, as a condition on its tags would.
    pub fn deny(&self, id: &str, denied: bool) {
        self.with(id, |volume| volume.denied = denied);
    }

    /// Shows the disk only to describes that send `IncludeManagedResources`.
    pub fn hide(&self, id: &str) {
        self.with(id, |volume| volume.hidden = true);
    }

    /// Tags the disk so that the CSI driver sets this many IOPS for each GiB whenever it is asked to grow it.
    pub fn tag_iops_per_gib(&self, id: &str, ratio: u32) {
        self.with(id, |volume| volume.iops_per_gib = Some(ratio));
    }

    pub fn enable_multi_attach(&self, id: &str) {
        self.with(id, |volume| volume.multi_attach = true);
    }

    /// Answers every call of this action so, dry runs included, until called with `None`.
    pub fn refuse(&self, action: &str, refusal: Option<Refusal>) {
        let refusals = &mut self.account.lock().refusals;
        match refusal {
            Some(refusal) => refusals.insert(action.into(), refusal),
            None => refusals.remove(action),
        };
    }

    /// Pages hold at most this many items, whatever the caller asks for.
    pub fn set_page_size(&self, items: usize) {
        self.account.lock().page_size = Some(items);
    }

    fn with<T>(&self, id: &str, act: impl FnOnce(&mut Volume) -> T) -> T {
        act(self.account.lock().volumes.get_mut(id).unwrap_or_else(|| panic!("EC2 has no disk {id}")))
    }
}

/// The id of the EBS disk behind a bound claim.
pub async fn disk_of(scenario: &Scenario, claim: &str) -> String {
    let claim = scenario.await_bound(claim).await;
    let volume = scenario.get("PersistentVolume", text(&claim["spec"]["volumeName"])).await;
    let handle =
        volume.pointer("/spec/csi/volumeHandle").or(volume.pointer("/spec/awsElasticBlockStore/volumeID"));
    text(handle.expect("an EBS volume")).rsplit('/').next().unwrap_or_default().into()
}
