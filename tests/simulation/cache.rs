//! A replica's watch cache. Each kind lags by its own amount.

use super::{
    api::{Api, Change},
    world::Millis,
};
use crate::resize::inventory::{Inventory, Kind};

const WATCHES: usize = 4;

#[derive(Default)]
pub struct Cache {
    pub objects: Inventory,
    pub lags: [Millis; WATCHES],
    /// How far each watch has come in the log.
    places: [usize; WATCHES],
}

fn watch(kind: Kind) -> usize {
    match kind {
        Kind::StatefulSet => 0,
        Kind::Claim => 1,
        Kind::Pod => 2,
        _ => 3,
    }
}

impl Cache {
    /// Takes in what the watches have delivered by now, and says whether that is everything.
    pub fn follow(&mut self, api: &Api) -> bool {
        for index in 0..WATCHES {
            while let Some(change) = api.log.get(self.places[index]) {
                if watch(change.kind) == index {
                    // The first list is never late.
                    if change.time > 0 && change.time + self.lags[index] > api.now {
                        break;
                    }
                    self.take(change);
                }
                self.places[index] += 1;
            }
        }
        self.places.iter().all(|&place| place == api.log.len())
    }

    /// Takes in what reads or a write have returned. Neither tells it of a deletion.
    pub fn learn(&mut self, api: &Api, from: usize, to: usize) {
        let from = from.max(self.places.into_iter().min().unwrap_or(0));
        for (place, change) in api.log.iter().enumerate().take(to).skip(from) {
            if place >= self.places[watch(change.kind)] && !change.deleted {
                self.take(change);
            }
        }
    }

    fn take(&mut self, Change { kind, object, deleted, .. }: &Change) {
        let meta = object.meta();
        if self.objects.object(*kind, &meta.name).is_some_and(|known| known.meta().version >= meta.version) {
            return;
        }
        if *deleted {
            self.objects.remove(*kind, &meta.name);
        } else {
            self.objects.put(*kind, object.clone());
        }
    }
}
