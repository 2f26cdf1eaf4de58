//! JSON in and out of the API server, for any kind.

use std::sync::Arc;

use anyhow::Result;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{eventually, wait::Pace};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// A client with a namespace. A `kind` is whatever kubectl takes: `StatefulSet`, `sts`,
/// `clusters.postgresql.cnpg.io`. Methods without `try_` panic if the API server says no.
#[derive(Clone)]
pub struct Kubernetes {
    client: kube::Client,
    namespace: String,
    discovery: Discovery,
}

pub(crate) type Discovery = Arc<Mutex<Vec<Resource>>>;

#[derive(Clone)]
pub(crate) struct Resource {
    /// Lower case, each with and without the group.
    names: Vec<String>,
    api_version: String,
    plural: String,
    namespaced: bool,
}

impl Kubernetes {
    pub(crate) async fn connect(kubeconfig: Value, discovery: Discovery) -> Result<Self> {
        let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig)?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(Self { namespace: config.default_namespace.clone(), client: config.try_into()?, discovery })
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub(crate) async fn is_ready(&self) -> bool {
        self.send("GET", "/readyz", JSON, None).await.is_ok()
    }

    /// Any request. The body of a PATCH is a merge patch.
    pub async fn request(&self, method: &str, path: &str, body: Option<&Value>) -> kube::Result<Value> {
        self.send(method, path, if method == "PATCH" { MERGE_PATCH } else { JSON }, body).await
    }

    async fn send(
        &self,
        method: &str,
        path: &str,
        media_type: &str,
        body: Option<&Value>,
    ) -> kube::Result<Value> {
        let header = if body.is_some() { http::header::CONTENT_TYPE } else { http::header::ACCEPT };
        let request = http::Request::builder().method(method).uri(path).header(header, media_type);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let text = self.client.request_text(request.map_err(kube::Error::HttpError)?).await?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    /// The URL path of an object, or of the collection if `name` is empty.
    pub async fn path(&self, kind: &str, name: &str) -> String {
        let resource = self.resource(kind, None).await;
        resource.path(&self.namespace, name)
    }

    async fn path_of(&self, object: &Value, name: &str) -> String {
        let kind = object["kind"].as_str().expect("an object needs a kind");
        let resource = self.resource(kind, object["apiVersion"].as_str()).await;
        resource.path(object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace), name)
    }

    /// Waits for the kind to be served, since a new definition takes a moment.
    async fn resource(&self, kind: &str, api_version: Option<&str>) -> Resource {
        let name = kind.to_lowercase();
        let known = || {
            let fits =
                |it: &&Resource| it.names.contains(&name) && api_version.is_none_or(|v| v == it.api_version);
            self.discovery.lock().iter().find(fits).cloned()
        };
        eventually(&format!("the API server to serve {kind}"), || async {
            if known().is_none() {
                let found = self.discover().await.ok()?;
                *self.discovery.lock() = found;
            }
            known()
        })
        .await
    }

    async fn discover(&self) -> kube::Result<Vec<Resource>> {
        let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let mut found = Vec::new();
        for root in ["/api", "/apis"] {
            for group in items(&self.send("GET", root, aggregated, None).await?["items"]) {
                for version in items(&group["versions"]) {
                    let (group, resources) = (text(&group["metadata"]["name"]), items(&version["resources"]));
                    found.extend(
                        resources.iter().map(|it| Resource::new(group, text(&version["version"]), it)),
                    );
                }
            }
        }
        Ok(found)
    }

    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.find(kind, name).await.unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// `None` if there is no such object.
    pub async fn find(&self, kind: &str, name: &str) -> Option<Value> {
        match self.request("GET", &self.path(kind, name).await, None).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            answer => Some(granted(answer, "get", kind)),
        }
    }

    /// Sorted by name.
    pub async fn list(&self, kind: &str) -> Vec<Value> {
        items(&self.get(kind, "").await["items"]).to_vec()
    }

    pub async fn create(&self, object: impl Into<Value>) -> Value {
        granted(self.try_create(object).await, "create", "an object")
    }

    pub async fn try_create(&self, object: impl Into<Value>) -> kube::Result<Value> {
        let object = object.into();
        self.request("POST", &self.path_of(&object, "").await, Some(&object)).await
    }

    /// A forced server-side apply.
    pub async fn apply(&self, object: impl Into<Value>) -> Value {
        granted(self.try_apply(object, "sandbox", true).await, "apply", "an object")
    }

    pub async fn try_apply(
        &self,
        object: impl Into<Value>,
        manager: &str,
        force: bool,
    ) -> kube::Result<Value> {
        let object = object.into();
        let path = self.path_of(&object, text(&object["metadata"]["name"])).await;
        let path = format!("{path}?fieldManager={manager}&force={force}");
        self.send("PATCH", &path, "application/apply-patch+yaml", Some(&object)).await
    }

    /// A merge patch. `name` may end in a subresource, as in `db/status`.
    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        granted(self.try_patch(kind, name, patch).await, "patch", kind)
    }

    pub async fn try_patch(&self, kind: &str, name: &str, patch: Value) -> kube::Result<Value> {
        self.request("PATCH", &self.path(kind, name).await, Some(&patch)).await
    }

    /// Deletes as kubectl does, dependents included, without waiting.
    pub async fn delete(&self, kind: &str, name: &str) {
        self.delete_with(kind, name, json!({"propagationPolicy": "Background"})).await;
    }

    /// Deletes with these DeleteOptions.
    pub async fn delete_with(&self, kind: &str, name: &str, options: Value) {
        granted(self.request("DELETE", &self.path(kind, name).await, Some(&options)).await, "delete", kind);
    }

    /// Waits until the object exists and `holds` is true of it, and returns it.
    pub async fn await_object(&self, kind: &str, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut pace = Pace::new();
        loop {
            match self.find(kind, name).await {
                Some(object) if holds(&object) => return object,
                last => assert!(pace.again().await, "gave up waiting for {kind} {name}: {:#}", json!(last)),
            }
        }
    }

    pub async fn await_gone(&self, kind: &str, name: &str) {
        crate::until(&format!("{kind} {name} to go"), || async { self.find(kind, name).await.is_none() })
            .await;
    }

    /// A token of an existing ServiceAccount in this namespace.
    pub async fn token_for(&self, service_account: &str) -> String {
        let path = self.path("ServiceAccount", &format!("{service_account}/token")).await;
        let request = json!({"spec": {"expirationSeconds": 7 * 24 * 3600}});
        text(&granted(self.request("POST", &path, Some(&request)).await, "create", "a token")["status"]["token"]).into()
    }
}

impl Resource {
    fn new(group: &str, version: &str, entry: &Value) -> Self {
        let names = [&entry["responseKind"]["kind"], &entry["resource"]]
            .into_iter()
            .chain(items(&entry["shortNames"]));
        let names = names.map(|name| text(name).to_lowercase());
        Self {
            names: names.flat_map(|name| [format!("{name}.{group}"), name]).collect(),
            api_version: format!("{group}/{version}").trim_start_matches('/').into(),
            plural: text(&entry["resource"]).into(),
            namespaced: entry["scope"] == "Namespaced",
        }
    }

    fn path(&self, namespace: &str, name: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = if self.namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        format!("/{root}/{}{scope}/{}/{name}", self.api_version, self.plural).trim_end_matches('/').into()
    }
}

fn granted(answer: kube::Result<Value>, verb: &str, what: &str) -> Value {
    answer.unwrap_or_else(|error| panic!("could not {verb} {what}: {error}"))
}

/// A JSON string, or "" for anything else.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array, or an empty one for anything else.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
