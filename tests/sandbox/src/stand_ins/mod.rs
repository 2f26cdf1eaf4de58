//! Stand-ins for what needs a node or a storage system: the CSI provisioner and resizer, the
//! scheduler and the kubelet. They act through the API server alone, as the real ones do.

mod claim;
mod filesystem;
mod modifier;
mod moods;
mod pods;
mod provisioner;
mod resizer;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::Write,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event},
};
pub(crate) use moods::Moods;
pub use moods::{Disk, Disks, Filesystem, Growth, PodMood, Provisioner, Resizer};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Kubernetes, Port, background, kubernetes::text};

/// The one node.
pub const NODE: &str = "sandbox-node";
const RETRY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Claim,
    Volume,
    Pod,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    kind: Kind,
    namespace: String,
    name: String,
}

impl Key {
    fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// From an object's metadata or a reference to it.
    fn of(kind: Kind, named: &Value) -> Self {
        Self::new(kind, text(&named["namespace"]), text(&named["name"]))
    }

    fn path(&self) -> String {
        let Self { namespace, name, .. } = self;
        match self.kind {
            Kind::Claim => format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"),
            Kind::Volume => format!("/api/v1/persistentvolumes/{name}"),
            Kind::Pod => format!("/api/v1/namespaces/{namespace}/pods/{name}"),
        }
    }
}

/// Whether to look again without a change in Kubernetes.
#[derive(PartialEq)]
enum Next {
    OnChange,
    Soon,
}

type Outcome = kube::Result<Next>;

pub(crate) struct StandIns {
    kubernetes: Kubernetes,
    objects: Mutex<HashMap<Key, Arc<Value>>>,
    /// The pods that have named each claim. Some may be gone.
    users: Mutex<HashMap<Key, HashSet<Key>>>,
    /// What is being worked on, and whether it has changed since that work began.
    busy: Mutex<HashMap<Key, bool>>,
    moods: Mutex<Moods>,
    /// By class.
    backends: Mutex<HashMap<String, Arc<dyn Disks>>>,
    /// By claim UID, so that a repeated attempt makes no second disk.
    disks: Mutex<HashMap<String, Disk>>,
    slots: Semaphore,
    stop: CancellationToken,
    log: PathBuf,
    /// A real scheduler and kubelet see to pods and filesystems.
    storage_only: bool,
}

impl StandIns {
    pub fn new(kubernetes: Kubernetes, log: PathBuf, storage_only: bool) -> (Arc<Self>, DropGuard) {
        let this = Arc::new(Self {
            kubernetes,
            objects: Mutex::default(),
            users: Mutex::default(),
            busy: Mutex::default(),
            moods: Mutex::default(),
            backends: Mutex::default(),
            disks: Mutex::default(),
            slots: Semaphore::new(32),
            stop: CancellationToken::new(),
            log,
            storage_only,
        });
        let stop = this.stop.clone().drop_guard();
        (this, stop)
    }

    pub async fn start(self: &Arc<Self>, kubelet: &Port) {
        self.spawn(self.clone().follow(Kind::Claim, ApiResource::erase::<PersistentVolumeClaim>(&())));
        self.spawn(self.clone().follow(Kind::Volume, ApiResource::erase::<PersistentVolume>(&())));
        if !self.storage_only {
            pods::register_node(&self.kubernetes, kubelet).await;
            self.spawn(self.clone().follow(Kind::Pod, ApiResource::erase::<Pod>(&())));
        }
    }

    pub fn change_moods(self: &Arc<Self>, namespace: &str, change: impl FnOnce(&mut Moods)) {
        change(&mut self.moods.lock());
        let keys: Vec<_> =
            self.objects.lock().keys().filter(|key| key.namespace == namespace).cloned().collect();
        keys.into_iter().for_each(|key| self.wake(key));
    }

    pub fn back_class(&self, class: &str, disks: Arc<dyn Disks>) {
        self.backends.lock().insert(class.into(), disks);
    }

    /// The requests of the stand-ins that failed.
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        background().spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    async fn follow(self: Arc<Self>, kind: Kind, resource: ApiResource) {
        let api = Api::<DynamicObject>::all_with(self.kubernetes.client(), &resource);
        let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
        let mut unseen = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => {
                    unseen = self.objects.lock().keys().filter(|key| key.kind == kind).cloned().collect()
                }
                Ok(Event::InitApply(mut object) | Event::Apply(mut object)) => {
                    object.metadata.managed_fields = None;
                    let object = json!(object);
                    let key = Key::of(kind, &object["metadata"]);
                    unseen.remove(&key);
                    self.record(key, Some(object));
                }
                Ok(Event::Delete(object)) => self.record(Key::of(kind, &json!(object.metadata)), None),
                Ok(Event::InitDone) => unseen.drain().for_each(|key| self.record(key, None)),
                Err(_) => tokio::time::sleep(RETRY).await,
            }
        }
    }

    /// Stores a change and wakes whatever depends on the object.
    fn record(self: &Arc<Self>, key: Key, object: Option<Value>) {
        let changed = match object.map(Arc::new) {
            Some(object) => {
                self.objects.lock().insert(key.clone(), object.clone());
                Some(object)
            }
            None => self.objects.lock().remove(&key),
        };
        let Some(object) = changed else { return };
        let related = match key.kind {
            Kind::Claim => self.users.lock().get(&key).into_iter().flatten().cloned().collect(),
            Kind::Volume => vec![Key::of(Kind::Claim, &object["spec"]["claimRef"])],
            Kind::Pod => {
                let claims: Vec<_> = pods::claims_of(&object).map(|(claim, _)| claim).collect();
                for claim in &claims {
                    self.users.lock().entry(claim.clone()).or_default().insert(key.clone());
                }
                claims
            }
        };
        related.into_iter().chain([key]).for_each(|key| self.wake(key));
    }

    fn cached(&self, key: &Key) -> Option<Arc<Value>> {
        self.objects.lock().get(key).cloned()
    }

    fn wake(self: &Arc<Self>, key: Key) {
        if self.busy.lock().insert(key.clone(), true).is_none() {
            self.spawn(self.clone().work_on(key));
        }
    }

    async fn work_on(self: Arc<Self>, key: Key) {
        loop {
            let slot = self.slots.acquire().await;
            self.busy.lock().insert(key.clone(), false);
            let next = match self.step(&key).await {
                Ok(next) => next,
                // The cache was behind, and the change that it lacked wakes this again.
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Next::OnChange,
                Err(error) => {
                    let log = File::options().create(true).append(true).open(&self.log);
                    let _ = log
                        .and_then(|mut log| log.write_all(format!("{}: {error}\n", key.path()).as_bytes()));
                    Next::Soon
                }
            };
            drop(slot);
            if next == Next::Soon {
                tokio::time::sleep(RETRY).await;
                continue;
            }
            let mut busy = self.busy.lock();
            if busy.get(&key) != Some(&true) {
                busy.remove(&key);
                return;
            }
        }
    }

    async fn step(&self, key: &Key) -> Outcome {
        let Some(object) = self.cached(key) else { return Ok(Next::OnChange) };
        match key.kind {
            Kind::Pod => self.run_pod(key, &object).await,
            Kind::Volume => self.reclaim(key, &object).await,
            Kind::Claim if object["status"]["phase"] != "Bound" => self.provision(key, &object).await,
            Kind::Claim => {
                let volume = self.cached(&Key::new(Kind::Volume, "", text(&object["spec"]["volumeName"])));
                let Some(volume) = volume else { return Ok(Next::OnChange) };
                let claim = claim::Bound { key, object: &object, volume: &volume, stand_ins: self };
                if let Some(outcome) = modifier::step(&claim).await {
                    outcome
                } else if claim.is_resizers_turn() {
                    resizer::step(&claim).await
                } else if self.storage_only {
                    Ok(Next::OnChange)
                } else {
                    filesystem::step(&claim).await
                }
            }
        }
    }

    async fn send(&self, method: &str, path: &str, body: Value) -> Outcome {
        self.kubernetes.request(method, path, Some(&body)).await.map(|_| Next::OnChange)
    }

    /// A merge patch that holds only if the object is still as it was seen.
    async fn patch(&self, path: &str, seen: &Value, mut patch: Value) -> Outcome {
        patch["metadata"]["resourceVersion"] = seen["metadata"]["resourceVersion"].clone();
        self.send("PATCH", path, patch).await
    }
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
