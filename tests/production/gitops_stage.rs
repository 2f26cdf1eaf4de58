//! Installs a chart as a GitOps tool does, and plays the kubelet for its Job.

use base64::{Engine, prelude::BASE64_STANDARD};
use sandbox::{Output, Scenario, objects, tool};
use serde_json::{Value, json};

/// What `helm template` prints. The release keeps to the scenario's namespace.
pub async fn rendered(s: &Scenario, chart: &str, values: &str) -> String {
    let own = format!("--set=rbac.callerRoles=false,replicas=0,namespaces={{{}}}", s.namespace());
    let values = s.file("gitops-values.yaml", values);
    s.run("helm", &["template", "headroom", chart, "--kube-version=1.34.0", "--values", &values, &own])
        .await
        .ok()
}

/// `side` is kubectl's flag for client- or server-side.
pub async fn apply(s: &Scenario, manifests: &str, side: &str) {
    // Definitions are shared with the other tests, and have their own.
    let items =
        Vec::from_iter(objects(manifests).into_iter().filter(|it| it["kind"] != "CustomResourceDefinition"));
    let file =
        s.file("manifests.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    let mut kubectl = s.command("kubectl").await;
    let plane = &s.sandbox.control_plane;
    kubectl
        .env("KUBECONFIG", plane.kubeconfig(&plane.url(), json!({"token": plane.token("admin")}), "default"));
    kubectl.args(["apply", side, "-f", &file]);
    Output::of(kubectl).await.ok();
}

/// Runs the Job's container as a process, with its ServiceAccount's token, and returns its log.
pub async fn run_job(s: &Scenario, manifests: &str) -> String {
    let job = objects(manifests).into_iter().find(|it| it["kind"] == "Job").expect("a Job");
    let (pod, plane) = (&job["spec"]["template"]["spec"], &s.sandbox.control_plane);
    let token = s.token_for(pod["serviceAccountName"].as_str().unwrap()).await;
    let mut command = s.sandbox.command(env!("CARGO_BIN_EXE_headroom"));
    command.env("KUBECONFIG", plane.kubeconfig(&plane.url(), json!({"token": token}), s.namespace()));
    command.args(pod["containers"][0]["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    let output = Output::of(command).await;
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    output.stderr
}

/// The password, the key pair and the published CA.
pub async fn generated(s: &Scenario) -> [Value; 3] {
    [
        s.get("Secret", "headroom-postgres").await["data"].take(),
        s.get("Secret", "headroom-tls").await["data"].take(),
        s.get("ConfigMap", "headroom-ca").await["data"].take(),
    ]
}

/// Has the service serve a Secret's certificate to a Go client, as the API server is one, that trusts `ca`.
pub async fn assert_verifies(s: &Scenario, pair: &Value, ca: &str, name: &str) {
    let file = |key: &str| s.file(key, BASE64_STANDARD.decode(pair[key].as_str().unwrap()).unwrap());
    let service = s.service().args(&["--tls-cert", &file("tls.crt"), "--tls-key", &file("tls.key")]).spawn();
    sandbox::until("it to listen", || async { service.log().contains("listening") }).await;
    let mut grpcurl = s.sandbox.command(tool("grpcurl").await);
    grpcurl.args([
        "-cacert",
        &s.file("trusted.crt", ca),
        "-authority",
        name,
        &service.port.to_string(),
        "list",
    ]);
    assert!(Output::of(grpcurl).await.ok().contains("StorageService"));
}
