//! What an applied object asks for: by a raised size, or by an annotation that someone wrote.

use super::{Key, Need, Ruling, Seal, Wish, need_of};
use crate::resize::{cluster::ClusterRef, objects::Meta, reason::Refusal, world::World};

/// One entry that the object's annotation is to have.
#[derive(Debug, PartialEq, Eq)]
pub struct Ask {
    pub wish: Wish,
    /// Set if it has been asked for before. Asking again then does nothing, whatever came of its plan.
    pub seal: Option<Seal>,
    /// [`Need::Nothing`] for an entry that this update merely carries along.
    pub need: Need,
    /// It comes from a size in the spec, and is in the annotation only if it is accepted.
    pub is_raise: bool,
}

/// Only the stored object's seals count. Those of the applied one could be anyone's.
pub fn asks(
    world: &World<'_>,
    id: &ClusterRef,
    (old, new): (Option<&Meta>, &Meta),
    rulings: &[Ruling],
    key: &Key,
) -> Result<Vec<Ask>, Refusal> {
    let stored = old.and_then(|old| old.wanted.as_deref());
    let before = stored.and_then(|wanted| wanted.wishes(id).ok()).unwrap_or_default();
    let written = match new.wanted.as_deref() {
        // An old mistake must not block an update that has nothing to do with it.
        Some(wanted) if stored.is_some_and(|stored| stored.sizes == wanted.sizes) => before.clone(),
        Some(wanted) => wanted.wishes(id)?,
        None => Vec::new(),
    };
    let ask = |wish: Wish, need, is_raise| {
        let seal = stored.filter(|_| before.contains(&wish)).and_then(|stored| stored.seal(&wish, key));
        Ask { wish, seal, need, is_raise }
    };
    let raises = rulings.iter().filter(|ruling| ruling.need != Need::Nothing);
    let mut asks = Vec::from_iter(raises.map(|Ruling { volume, applied, need, .. }| {
        ask(Wish { cluster: id.clone(), volume: volume.clone(), size: *applied }, *need, true)
    }));
    for wish in written {
        if asks.iter().all(|raise| raise.wish.volume != wish.volume) {
            let is_new = !before.contains(&wish);
            let need = if is_new { need_of(world, id, &wish.volume, wish.size) } else { Need::Nothing };
            asks.push(ask(wish, need, false));
        }
    }
    asks.sort_by(|one, other| one.wish.cmp(&other.wish));
    Ok(asks)
}
