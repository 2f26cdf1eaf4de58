//! Tells of changes in Kubernetes by their keys: to the workers here at once, and in batches to whoever
//! wakes the plans that no worker has.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::resize::{inventory::Object, plan::watch_key};

#[derive(Default)]
pub struct Changes {
    batch: Mutex<BTreeSet<String>>,
    has_batch: Notify,
    listeners: Mutex<HashMap<String, Vec<Arc<Notify>>>>,
}

pub struct Listener<'a> {
    changes: &'a Changes,
    keys: Vec<String>,
    heard: Arc<Notify>,
}

impl Changes {
    /// Waits for changes, and gives their keys.
    pub async fn batch(&self) -> Vec<String> {
        self.has_batch.notified().await;
        std::mem::take(&mut *self.batch.lock()).into_iter().collect()
    }

    pub fn listen(&self, keys: Vec<String>) -> Listener<'_> {
        let (heard, mut listeners) = (Arc::<Notify>::default(), self.listeners.lock());
        keys.iter().for_each(|key| listeners.entry(key.clone()).or_default().push(heard.clone()));
        Listener { changes: self, keys, heard }
    }

    pub fn note(&self, namespace: &str, object: &Object) {
        for key in keys(namespace, object) {
            self.listeners.lock().get(&key).into_iter().flatten().for_each(|heard| heard.notify_one());
            self.batch.lock().insert(key);
            self.has_batch.notify_one();
        }
    }
}

impl Listener<'_> {
    /// Returns at once if there has been a change since the last call.
    pub async fn change(&self) {
        self.heard.notified().await;
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let mut listeners = self.changes.listeners.lock();
        for key in &self.keys {
            let Some(others) = listeners.get_mut(key) else { continue };
            others.retain(|heard| !Arc::ptr_eq(heard, &self.heard));
            if others.is_empty() {
                listeners.remove(key);
            }
        }
    }
}

fn keys(namespace: &str, object: &Object) -> Vec<String> {
    let key = |name: &str| watch_key(namespace, name);
    match object {
        Object::StatefulSet(set) => {
            let claims =
                set.templates.iter().map(|template| key(&format!("{}-{}-0", template.name, set.meta.name)));
            claims.chain([key(&set.meta.name)]).collect()
        }
        Object::Claim(_) | Object::Resource(_) => vec![key(&object.meta().name)],
        Object::Pod(_) | Object::Warning(_) => object.mentions().iter().map(|claim| key(claim)).collect(),
        Object::PersistentVolume(pv) => {
            pv.claim.iter().map(|(namespace, name)| watch_key(namespace, name)).collect()
        }
        Object::Quota(_) | Object::LimitRange(_) => vec![key("")],
        Object::StorageClass(_) => Vec::new(),
    }
}
