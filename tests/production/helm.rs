//! Real Helm, against the sandbox's API server or none.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox::{CHART, Output, Scenario, objects};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::HEADROOM;

/// A scenario whose namespace refuses pods that do not meet the `restricted` level.
pub async fn restricted() -> Scenario {
    let s = Scenario::new(HEADROOM).await;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    s.patch("Namespace", s.namespace(), json!({"metadata": {"labels": labels}})).await;
    s
}

/// Installs or upgrades the release in the scenario's namespace. `values` is YAML.
pub async fn install(s: &Scenario, values: &str) {
    caller_roles(s).await;
    let values = s.file("values.yaml", values);
    let own_roles = "--set=rbac.callerRoles=false";
    s.run("helm", &["upgrade", "--install", "headroom", CHART, "--values", &values, own_roles]).await.ok();
}

/// Installs and upgrades a release with the default values, once. It brings the viewer and resizer roles,
/// which only one release can own.
pub async fn caller_roles(s: &Scenario) {
    static CREATED: OnceCell<()> = OnceCell::const_new();
    let create = async || {
        let command = [
            "upgrade",
            "--install",
            "headroom",
            CHART,
            "--namespace=headroom-defaults",
            "--create-namespace",
        ];
        for _ in 0..2 {
            s.run("helm", &command).await.ok();
        }
    };
    CREATED.get_or_init(create).await;
}

pub async fn template(s: &Scenario, values: &str, flags: &[&str]) -> Output {
    let values = s.file("template-values.yaml", values);
    let args =
        [&["template", "headroom", CHART, "--kube-version=1.34.0", "--values", &values], flags].concat();
    s.run("helm", &args).await
}

pub async fn render(s: &Scenario, values: &str) -> Vec<Value> {
    objects(&template(s, values, &[]).await.ok())
}

#[track_caller]
pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("the chart has no {kind} {name}"))
}

/// The one container of a Deployment or a StatefulSet.
pub fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

pub fn decoded(secret_value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(secret_value)).unwrap()).unwrap()
}
