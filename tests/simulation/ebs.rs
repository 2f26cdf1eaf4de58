//! EBS: modifications that take time and can fail, and describes that lag behind them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    process::Process,
    setup::FIRST_GIB,
    world::{Millis, SECOND, World, timestamp},
};
use crate::{
    engine::outside::Disks,
    resize::{
        ebs::{Change, Disk, DiskId, Fault, Modification, ModificationState, Shape},
        size::Size,
        step::{Action, Sent},
    },
};

/// The CSI driver calls a larger size infeasible.
pub const LARGEST_GIB: u64 = 90;

pub struct Growth {
    from: u64,
    to: u64,
    start: Millis,
    usable: Millis,
    complete: Millis,
    pub fails: bool,
    /// The plan that asked, if it was not the CSI driver.
    pub plan: Option<usize>,
}

pub struct Volume {
    first: u64,
    pub growths: Vec<Growth>,
}

#[derive(Default)]
pub struct Ebs {
    pub volumes: BTreeMap<String, Volume>,
}

impl Volume {
    pub fn new(size: Size) -> Self {
        Self { first: size.gib().max(FIRST_GIB), growths: Vec::new() }
    }

    /// What a filesystem could use.
    pub fn size(&self, now: Millis) -> Size {
        let grown = self.growths.iter().rfind(|growth| !growth.fails && growth.usable <= now);
        Size::from_gib(grown.map_or(self.first, |growth| growth.to))
    }

    /// When the modification under way next changes its state.
    pub fn busy_until(&self, now: Millis) -> Option<Millis> {
        let last = self.growths.last()?;
        [last.usable, last.complete].into_iter().find(|&time| time > now)
    }

    fn describe(&self, at: Millis) -> Disk {
        let shape = |gib| Shape { gib, volume_type: "gp3".into(), iops: Some(3000), throughput: Some(125) };
        let last = self.growths.iter().rfind(|growth| growth.start <= at);
        let modification = last.map(|growth| Modification {
            state: match () {
                () if at < growth.usable => ModificationState::Modifying,
                () if growth.fails => ModificationState::Failed,
                () if at < growth.complete => ModificationState::Optimizing,
                () => ModificationState::Completed,
            },
            original: shape(growth.from),
            target: shape(growth.to),
            start_time: Some(timestamp(growth.start - growth.start % SECOND)),
            percent: 50,
            message: String::new(),
        });
        // The new size shows before it is there.
        let gib = last.filter(|growth| at < growth.usable).map_or(self.size(at).gib(), |growth| growth.to);
        Disk { shape: shape(gib), multi_attach: false, iops_per_gib: None, modification }
    }
}

impl World {
    /// Like EC2, it accepts a call that changes nothing.
    pub fn modify_volume(&mut self, id: &str, gib: u64, plan: Option<usize>) -> Result<(), Fault> {
        let (now, fails) = (self.now, self.chance(self.odds.ebs / 2));
        let usable = now + self.rng.i64(50..SECOND) + if fails { SECOND } else { 0 };
        let complete = if fails || self.rng.bool() { usable } else { usable + self.rng.i64(0..8 * SECOND) };
        let volume = self.ebs.volumes.get_mut(id).unwrap();
        if volume.busy_until(now).is_some() {
            return Err(Fault::Busy("IncorrectModificationState".into()));
        }
        let from = volume.size(now).gib();
        if gib < from {
            return Err(Fault::Invalid("New size cannot be smaller than existing size".into()));
        }
        volume.growths.push(Growth { from, to: gib, start: now, usable, complete, fails, plan });
        trace!(self, "ebs {id} {from} -> {gib}, usable {usable}, complete {complete}, fails {fails}");
        Ok(())
    }

    fn describe(&mut self, id: &DiskId) -> Disk {
        let lag = if self.chance(self.odds.ebs * 2) { self.rng.i64(0..10 * SECOND) } else { 0 };
        let volume = &self.ebs.volumes[id.as_str()];
        let disk = volume.describe(self.now - lag);
        if lag > 0 && disk != volume.describe(self.now) {
            self.meet("a stale describe");
        }
        disk
    }
}

impl Disks for Process {
    fn region(&self) -> &str {
        "us-east-1"
    }

    fn reserve(&self) -> Result<(), Duration> {
        let world = &mut *self.world();
        if world.chance(world.odds.ebs / 4) {
            Err(Duration::from_millis(world.rng.u64(1..2000)))
        } else {
            Ok(())
        }
    }

    async fn describe(&self, ids: &[DiskId]) -> Result<BTreeMap<DiskId, Disk>, Fault> {
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        let answer = {
            let world = &mut *self.world();
            match world.chance(world.odds.ebs / 2) {
                true => Err(Fault::Unavailable("no route".into())),
                false => Ok(ids.iter().map(|id| (id.clone(), world.describe(id))).collect()),
            }
        };
        self.pass(0).await;
        answer
    }

    async fn dry_run(&self, _: &DiskId, _: &Change) -> Result<(), Fault> {
        Ok(())
    }

    async fn modify(&self, id: &DiskId, change: &Change, _: Duration) -> Result<(), Fault> {
        let action = Action::ModifyDisk {
            claim: Arc::default(),
            disk: id.clone(),
            change: change.clone(),
            before: None,
        };
        match self.deliver(self.write(action, None)).await {
            Sent::Ebs(fault) => Err(fault),
            _ => Ok(()),
        }
    }
}
