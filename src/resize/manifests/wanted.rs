//! The annotations by which an owner asks for larger volumes.
//!
//! Whoever can edit the owner can write both. So the one that says who asked is signed, and a size
//! without a good signature is the request of nobody in particular.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;

use crate::resize::{
    cluster::ClusterRef,
    objects::Wanted,
    reason::{Reason, Refusal},
    size::Size,
    typed,
};

/// Such as `data=30Gi,wal=5Gi`.
pub const WANTED_SIZE: &str = "headroom.io/wanted-size";
/// The owner's kind in lower case, a space, and a [`Seal`] for each volume as JSON. By the kind, the
/// chart's policy tells it from the copy that an operator puts on its StatefulSets.
pub const WANTED_BY: &str = "headroom.io/wanted-by";
/// With `true`, the webhook leaves an object and its new claims alone.
pub const MAY_SHRINK: &str = "headroom.io/allow-shrink";

const MOST_VOLUMES: usize = 32;

/// One volume's wanted size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wish {
    pub cluster: ClusterRef,
    pub volume: String,
    pub size: Size,
}

/// The webhook's word that this user asked for a size, and was allowed to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    pub user: String,
    pub time: Timestamp,
    pub signature: String,
}

/// What the replicas of one installation sign with.
#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

impl Key {
    pub fn new(secret: &[u8]) -> Option<Self> {
        Hmac::new_from_slice(secret).ok().map(Self)
    }

    pub fn seal(&self, wish: &Wish, user: &str, time: Timestamp) -> Seal {
        let signature = BASE64_URL_SAFE_NO_PAD.encode(self.digest(wish, user, time).finalize().into_bytes());
        Seal { user: user.into(), time, signature }
    }

    fn has_made(&self, seal: &Seal, wish: &Wish) -> bool {
        let signature = BASE64_URL_SAFE_NO_PAD.decode(&seal.signature).unwrap_or_default();
        self.digest(wish, &seal.user, seal.time).verify_slice(&signature).is_ok()
    }

    /// It leaves out the UID, which a replaced StatefulSet does not keep.
    fn digest(&self, Wish { cluster, volume, size }: &Wish, user: &str, time: Timestamp) -> Hmac<Sha256> {
        let ClusterRef { namespace, name, kind, group } = cluster;
        let fields = json!([namespace, name, kind.to_lowercase(), group, volume, size, user, time]);
        self.0.clone().chain_update(fields.to_string())
    }
}

impl Wanted {
    pub fn wishes(&self, cluster: &ClusterRef) -> Result<Vec<Wish>, Refusal> {
        let invalid = |problem: String| {
            Refusal::new(Reason::InvalidRequest, format!("the annotation {WANTED_SIZE} {problem}"))
        };
        let mut wishes = Vec::<Wish>::new();
        for entry in self.sizes.split([',', ';', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let Some((volume, size)) = entry.split_once('=').filter(|(volume, _)| !volume.is_empty()) else {
                return Err(invalid(format!("must name each volume, as in data=30Gi, and has {entry:.64}")));
            };
            let volume = volume.trim();
            let size = typed::absolute(size).map_err(|why| invalid(format!("has a mistake: {why}")))?;
            if wishes.iter().any(|earlier| earlier.volume == volume) {
                return Err(invalid(format!("names volume {volume} twice")));
            }
            if wishes.len() == MOST_VOLUMES {
                return Err(invalid(format!("names more than {MOST_VOLUMES} volumes")));
            }
            wishes.push(Wish { cluster: cluster.clone(), volume: volume.into(), size });
        }
        Ok(wishes)
    }

    /// The seal of a wish, if the webhook made it for that very wish.
    pub fn seal(&self, wish: &Wish, key: &Key) -> Option<Seal> {
        let mut seals: BTreeMap<String, Seal> =
            serde_json::from_str(self.seals.strip_prefix(&heading(wish))?).ok()?;
        seals.remove(&wish.volume).filter(|seal| key.has_made(seal, wish))
    }
}

pub fn write_sizes<'a>(wishes: impl IntoIterator<Item = &'a Wish>) -> String {
    Vec::from_iter(wishes.into_iter().map(|wish| format!("{}={}", wish.volume, wish.size))).join(",")
}

/// `None` if there are no seals.
pub fn write_seals<'a>(sealed: impl IntoIterator<Item = (&'a Wish, &'a Seal)>) -> Option<String> {
    let mut sealed = sealed.into_iter().peekable();
    let heading = heading(sealed.peek()?.0);
    let seals = BTreeMap::from_iter(sealed.map(|(wish, seal)| (&wish.volume, seal)));
    Some(format!("{heading}{}", json!(seals)))
}

fn heading(wish: &Wish) -> String {
    wish.cluster.kind.to_lowercase() + " "
}
