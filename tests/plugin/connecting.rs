//! The port-forward through the real API server, TLS, and each kind of credential.

use sandbox::{Authority, Claim, Resizer, Scenario, Service};
use serde_json::{Value, json};

use crate::{
    HEADROOM,
    kubectl::{Kubectl, suggestions},
    with_db,
};

#[tokio::test]
async fn it_finds_the_service_and_moves_to_another_pod_when_its_own_dies() {
    let s = with_db().await;
    s.resizer("*", Resizer::Held);
    let (first, second) = tokio::join!(s.service().args(&["--workers", "0"]).start(), s.serve());
    s.expose("headroom-0", &first).await;
    let resize = Kubectl::forwarding(&s).spawn("resize db 15Gi --yes").await;
    resize.shows("Waiting (DISK_RESIZING)").await;

    // Its pod stays ready, as one does on a node that has just died.
    s.expose("headroom-1", &second).await;
    first.kill();
    resize.shows("Reconnected.").await;
    s.resizer("*", Resizer::Working);
    resize.exits(0).await;
}

#[tokio::test]
async fn it_looks_in_one_namespace_only() {
    let (installed, elsewhere) = tokio::join!(Scenario::new(HEADROOM), Scenario::new(HEADROOM));
    let service = installed.serve().await;
    installed.expose("headroom-0", &service).await;
    let kubectl = Kubectl::forwarding(&elsewhere);
    let missing = kubectl.transcript(&["list"]).await;
    kubectl.run(&format!("version --headroom-namespace {}", installed.namespace())).await.ok();

    // The same Service, whose selector matches a pod only in the other namespace.
    let spec = &installed.get("Service", "headroom").await["spec"];
    let spec = json!({"selector": spec["selector"], "ports": spec["ports"]});
    elsewhere
        .create(
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "headroom"}, "spec": spec}),
        )
        .await;
    let given_up = kubectl.run("list --request-timeout 10").await;
    kubectl.sh(&suggestions(&given_up)[0]).await.ok();
    let podless = kubectl.spawn("list").await;
    podless.shows(&format!("no pod of Headroom is running in namespace {}", elsewhere.namespace())).await;
    elsewhere.patch("Service", "headroom", json!({"spec": {"selector": null}})).await;
    assert!(podless.exits(1).await.contains("needs a selector"));
    insta::assert_snapshot!(missing);
}

/// A service with TLS and authentication behind the Service, with the chart's roles for the groups
/// `resizers` and `viewers`.
pub async fn secured(s: &Scenario, authority: &Authority) -> Service {
    secured_with(s, authority, &[]).await
}

pub async fn secured_with(s: &Scenario, authority: &Authority, flags: &[&str]) -> Service {
    let certificate = authority.server(&[&format!("headroom.{}.svc", s.namespace())]);
    let (pem, key) = (s.file("tls.crt", certificate.pem), s.file("tls.key", certificate.key_pem));
    let service = s
        .service()
        .args(&["--auth", "kubernetes", "--tls-cert", &pem, "--tls-key", &key])
        .args(flags)
        .spawn();
    s.expose("headroom-0", &service).await;
    publish(s, authority).await;

    grant(s, &[("resizer", "resizers"), ("viewer", "viewers")]).await;
    // A client certificate is taken whatever the audience of tokens is.
    let admin = s.sandbox.control_plane.authority.client("admin", Some("system:masters"));
    let admin = json!({"client-certificate": s.file("admin.crt", admin.pem), "client-key": s.file("admin.key", admin.key_pem)});
    as_user(s, admin).run("list --request-timeout 2m").await.ok();
    service
}

/// Gives groups the chart's roles in the scenario's namespace, through the value `access`.
pub async fn grant(s: &Scenario, roles_and_groups: &[(&str, &str)]) {
    let access = roles_and_groups.iter().map(|(role, group)| {
        json!({"role": role, "namespaces": [s.namespace()], "subjects": [{"kind": "Group", "name": group}]})
    });
    let access: Vec<_> = access.collect();
    let values = s.file("values.json", json!({"access": access}).to_string());
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/headroom");
    let render =
        ["template", "headroom", chart, "-n", s.namespace(), "-f", &values, "-s", "templates/callers.yaml"];
    let roles = s.file("roles.yaml", s.run("helm", &render).await.ok());
    s.run("kubectl", &["apply", "--server-side", "-f", &roles]).await.ok();
    for (role, group) in roles_and_groups {
        let ask = format!("kubectl auth can-i list clusters.headroom.io --as {role} --as-group {group}");
        sandbox::until("the binding", || async { Kubectl::forwarding(s).sh(&ask).await.code == Some(0) })
            .await;
    }
}

async fn publish(s: &Scenario, authority: &Authority) {
    let data = json!({"ca.crt": authority.pem()});
    s.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "headroom-ca"}, "data": data}),
    )
    .await;
}

fn as_user(s: &Scenario, user: Value) -> Kubectl<'_> {
    let plane = &s.sandbox.control_plane;
    Kubectl::forwarding(s).env("KUBECONFIG", plane.kubeconfig(&plane.url(), user, s.namespace()))
}

/// A user whose exec plugin answers with `status`, and adds a line to `NAME.runs` each time.
fn exec(s: &Scenario, name: &str, status: Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let answer = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let answer = s.file(&format!("{name}.json"), answer.to_string());
    let script = s.file(name, format!("echo >> \"$0.runs\"\ncat '{answer}'\n"));
    json!({"exec": {"apiVersion": version, "command": "/bin/sh", "args": [script], "interactiveMode": "Never"}})
}

#[tokio::test]
async fn a_token_an_exec_plugin_and_a_client_certificate_each_name_the_caller() {
    let s = Scenario::new(HEADROOM).await;
    let claim = Claim::new("uploads", "1Gi");
    tokio::join!(s.create(claim.pod("web")), s.claim(claim));
    let _service = secured(&s, &Authority::new("headroom")).await;
    let plane = &s.sandbox.control_plane;
    let token = plane.token("resizer");
    let [from_file, from_plugin] =
        ["from-file", "from-plugin"].map(|it| plane.authority.client(it, Some("resizers")));
    let files = json!({
        "client-certificate": s.file("client.crt", from_file.pem),
        "client-key": s.file("client.key", from_file.key_pem),
    });
    let issued = json!({"clientCertificateData": from_plugin.pem, "clientKeyData": from_plugin.key_pem});
    let runs = s.file("token.runs", "");

    let users = [
        (json!({"token": token}), "resizer"),
        (
            exec(&s, "token", json!({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"})),
            "resizer",
        ),
        (files, "from-file"),
        (exec(&s, "certificate", issued), "from-plugin"),
    ];
    for ((user, name), size) in users.into_iter().zip(2..) {
        let plan = &as_user(&s, user).json(&format!("resize uploads {size}Gi --yes")).await["plan"];
        assert_eq!([&plan["requestedBy"], &plan["state"]], [name, "PLAN_STATE_SUCCEEDED"]);
    }
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "\n", "a login must not be asked for twice");

    let viewer = as_user(&s, json!({"token": plane.token("viewer")}));
    assert_eq!(viewer.run("plans -o name").await.ok().lines().count(), 4);
    let stranger = as_user(&s, json!({"token": plane.token("stranger")}));
    insta::assert_snapshot!(
        viewer.transcript(&["resize uploads 9Gi --yes"]).await + &stranger.transcript(&["list"]).await
    );
    let plan = &viewer.env("HEADROOM_TOKEN", token).json("resize uploads 9Gi --yes --no-wait").await["plan"];
    assert_eq!(plan["requestedBy"], "resizer");
}

#[tokio::test]
async fn credentials_go_only_to_a_server_that_was_verified() {
    let (s, authority) = (Scenario::new(HEADROOM).await, Authority::new("headroom"));
    let service = secured(&s, &authority).await;
    let kubectl = Kubectl::forwarding(&s);
    let unverified = |output: sandbox::Output| {
        assert!(output.stderr.contains("no credentials were sent"), "{output:?}");
        assert_eq!(output.code, Some(1));
    };

    let direct =
        format!("list --server {} --certificate-authority {}", service.port, s.file("ca", authority.pem()));
    kubectl.run(&format!("{direct} --tls-server-name headroom.{}.svc", s.namespace())).await.ok();
    let misnamed = kubectl.run(&direct).await;
    assert!(misnamed.stderr.contains("for another name; pass that with --tls-server-name"), "{misnamed:?}");
    unverified(misnamed);

    publish(&s, &Authority::new("headroom")).await;
    unverified(kubectl.run("list").await);
    let mut lax: Value = serde_json::from_slice(&std::fs::read(&s.kubeconfig).unwrap()).unwrap();
    lax["clusters"][0]["cluster"] =
        json!({"server": s.sandbox.control_plane.url(), "insecure-skip-tls-verify": true});
    unverified(kubectl.env("KUBECONFIG", s.file("lax", lax.to_string())).run("list").await);

    // This one would take the administrator's token in the clear, if it were sent.
    let plaintext = s.service().args(&["--auth", "kubernetes"]).start().await;
    s.pod_listens("headroom-0", 50051, &plaintext.port);
    s.delete("ConfigMap", "headroom-ca").await;
    let own_token = kubectl.env("HEADROOM_TOKEN", s.sandbox.control_plane.token("admin"));
    for kubectl in [kubectl, own_token, Kubectl::direct(&s, &plaintext)] {
        let output = kubectl.run("list").await;
        assert!(output.code == Some(8) && output.stderr.contains("NO_CREDENTIALS"), "{output:?}");
        assert!(output.stderr.contains("only over TLS"), "{output:?}");
    }
}

#[tokio::test]
async fn the_ca_is_also_found_where_openshift_injects_it() {
    let (s, authority) = (Scenario::new(HEADROOM).await, Authority::new("service-ca"));
    let _service = secured(&s, &authority).await;
    let injected = json!({"data": {"ca.crt": null, "service-ca.crt": authority.pem()}});
    s.patch("ConfigMap", "headroom-ca", injected).await;
    Kubectl::forwarding(&s).run("list").await.ok();
}
