//! One test's share of a sandbox: a namespace and a database.

use std::{
    collections::BTreeMap,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use crate::{
    Call, Claim, Class, Filesystem, Kubernetes, Output, PodMood, Provisioner, Resizer, Sandbox, Service,
    ServiceBuilder, bytes_at,
    kubernetes::{items, text},
    tool,
};

/// Dereferences to an administrator's [`Kubernetes`] client in the scenario's namespace.
pub struct Scenario {
    pub sandbox: Arc<Sandbox>,
    pub database_url: String,
    /// An administrator's kubeconfig, with the scenario's namespace.
    pub kubeconfig: PathBuf,
    headroom: PathBuf,
    kubernetes: Kubernetes,
    home: PathBuf,
}

impl Deref for Scenario {
    type Target = Kubernetes;

    fn deref(&self) -> &Kubernetes {
        &self.kubernetes
    }
}

impl Scenario {
    /// A scenario in the shared sandbox. `headroom` is `env!("CARGO_BIN_EXE_headroom")`.
    pub async fn new(headroom: impl AsRef<Path>) -> Self {
        Self::on(&Sandbox::shared().await, headroom).await
    }

    pub async fn on(sandbox: &Arc<Sandbox>, headroom: impl AsRef<Path>) -> Self {
        // Of one length, so that no name is part of another.
        let namespace = format!("test-{:08x}", fastrand::u32(..));
        Self::named(sandbox, headroom, &namespace).await
    }

    pub async fn named(sandbox: &Arc<Sandbox>, headroom: impl AsRef<Path>, namespace: &str) -> Self {
        let kubernetes = sandbox.admin(namespace).await;
        kubernetes
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))
            .await;
        let plane = &sandbox.control_plane;
        Self {
            database_url: sandbox.postgres.create_database().await,
            kubeconfig: plane.kubeconfig(&plane.url(), json!({"token": plane.token("admin")}), namespace),
            headroom: headroom.as_ref().into(),
            home: sandbox.directory(namespace),
            sandbox: sandbox.clone(),
            kubernetes,
        }
    }

    /// Starts `headroom serve` and waits until it serves. Each call adds a replica.
    pub async fn serve(&self) -> Service {
        self.service().start().await
    }

    /// For a service with other flags, variables or addresses.
    pub fn service(&self) -> ServiceBuilder {
        self.service_of(&self.headroom)
    }

    /// The same for another build of `headroom`, such as an earlier release.
    pub fn service_of(&self, headroom: &Path) -> ServiceBuilder {
        ServiceBuilder::new(self, headroom)
    }

    /// Creates a class and returns its name, which has the namespace in front to keep tests apart.
    pub async fn class(&self, class: Class) -> String {
        let name = format!("{}-{}", self.namespace(), class.name());
        if let Some(disks) = &class.disks {
            self.sandbox.stand_ins.back_class(&name, disks.clone());
        }
        self.create(class.with(json!({"metadata": {"name": name}}))).await;
        name
    }

    /// Creates a VolumeAttributesClass that sets 6,000 IOPS, and returns its name.
    pub async fn attributes_class(&self, name: &str, driver: &str) -> String {
        let name = format!("{}-{name}", self.namespace());
        self.create(json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttributesClass", "metadata": {"name": name},
            "driverName": driver, "parameters": {"iops": "6000"},
        }))
        .await;
        name
    }

    /// Creates a StatefulSet and waits until all its pods are ready.
    pub async fn statefulset(&self, set: impl Into<Value>) -> Value {
        self.await_ready(text(&self.create(set).await["metadata"]["name"])).await
    }

    /// Waits until a StatefulSet has exactly the pods that it should, all ready.
    pub async fn await_ready(&self, set: &str) -> Value {
        self.await_object("StatefulSet", set, |set| {
            let count = |field: &str| set["status"][field].as_i64().unwrap_or(0);
            set["status"]["observedGeneration"] == set["metadata"]["generation"]
                && set["spec"]["replicas"] == count("replicas")
                && set["spec"]["replicas"] == count("readyReplicas")
        })
        .await
    }

    /// Scales a StatefulSet and waits for its pods.
    pub async fn scale(&self, set: &str, replicas: i32) {
        self.patch("StatefulSet", set, json!({"spec": {"replicas": replicas}})).await;
        self.await_ready(set).await;
    }

    /// Creates a claim and waits until it is bound.
    pub async fn claim(&self, claim: Claim) -> Value {
        self.await_bound(text(&self.create(claim).await["metadata"]["name"])).await
    }

    pub async fn await_bound(&self, claim: &str) -> Value {
        self.await_object("PersistentVolumeClaim", claim, |claim| claim["status"]["phase"] == "Bound").await
    }

    /// Sets how the provisioner treats a claim, a class, or with `*` the whole namespace.
    pub fn provisioner(&self, name: &str, mood: Provisioner) {
        self.sandbox
            .stand_ins
            .change_moods(self.namespace(), |it| it.provisioner.set(self.namespace(), name, mood));
    }

    /// Sets how the resizer treats a claim, a class, or with `*` the whole namespace.
    pub fn resizer(&self, name: &str, mood: Resizer) {
        self.sandbox
            .stand_ins
            .change_moods(self.namespace(), |it| it.resizer.set(self.namespace(), name, mood));
    }

    /// Sets how the kubelet treats the filesystem of a claim, a class, or with `*` the whole namespace.
    pub fn filesystem(&self, name: &str, mood: Filesystem) {
        self.sandbox
            .stand_ins
            .change_moods(self.namespace(), |it| it.filesystem.set(self.namespace(), name, mood));
    }

    /// Sets how a pod, a StatefulSet's pods, or with `*` all pods of the namespace behave.
    pub fn pod(&self, name: &str, mood: PodMood) {
        self.sandbox.stand_ins.change_moods(self.namespace(), |it| it.pod.set(self.namespace(), name, mood));
    }

    /// The request in a claim's spec, in bytes.
    pub async fn requested(&self, claim: &str) -> i64 {
        bytes_at(&self.get("PersistentVolumeClaim", claim).await, "/spec/resources/requests/storage")
    }

    /// The capacity in a claim's status, in bytes.
    pub async fn capacity(&self, claim: &str) -> i64 {
        bytes_at(&self.get("PersistentVolumeClaim", claim).await, "/status/capacity/storage")
    }

    /// The size in a StatefulSet's claim template, in bytes.
    pub async fn declared(&self, set: &str, volume: &str) -> i64 {
        let set = self.get("StatefulSet", set).await;
        let template =
            items(&set["spec"]["volumeClaimTemplates"]).iter().find(|it| it["metadata"]["name"] == volume);
        bytes_at(
            template.unwrap_or_else(|| panic!("no template {volume}")),
            "/spec/resources/requests/storage",
        )
    }

    /// The UID of every object of a kind, by name.
    pub async fn uids(&self, kind: &str) -> BTreeMap<String, String> {
        let objects = self.list(kind).await;
        objects
            .iter()
            .map(|it| (text(&it["metadata"]["name"]).into(), text(&it["metadata"]["uid"]).into()))
            .collect()
    }

    /// What the service has tried to change in this namespace and on its PVs, Events included and
    /// dry runs left out, oldest first.
    pub async fn writes(&self) -> Vec<Call> {
        let mut calls = self.sandbox.calls("\"level\":\"Request\"").await;
        let claims = self.list("PersistentVolumeClaim").await;
        let is_our_volume = |name: &str| claims.iter().any(|claim| claim["spec"]["volumeName"] == name);
        calls.retain(|call| {
            call.is_write() && (call.namespace == self.namespace() || is_our_volume(&call.name))
        });
        calls
    }

    /// A connection to the scenario's database.
    pub async fn database(&self) -> PgConnection {
        PgConnection::connect(&self.database_url).await.expect("connecting to Postgres")
    }

    /// Writes a file that goes with the sandbox. `name` may contain directories.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.home.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&self.home)).expect("making a directory");
        std::fs::write(&path, contents).expect("writing a file");
        path.display().to_string()
    }

    /// A command for a tool's name or a program's path. It runs as the administrator, in the
    /// directory of [`Self::file`].
    pub async fn command(&self, program: &str) -> Command {
        let path = if program.contains('/') { program.into() } else { tool(program).await };
        let mut command = self.sandbox.command(path);
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", &self.home).current_dir(&self.home);
        command
    }

    /// Runs a [`Self::command`] to its end, as in `run("helm", &["list"])`.
    pub async fn run(&self, program: &str, args: &[&str]) -> Output {
        let mut command = self.command(program).await;
        command.args(args);
        Output::of(command).await
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.sandbox.stand_ins.log();
            for line in log.lines().filter(|line| line.contains(self.namespace())).take(10) {
                eprintln!("a stand-in failed: {line}");
            }
        }
    }
}
