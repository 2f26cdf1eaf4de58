//! A fault between the plugin and the volume is told in a user's words, whatever text it carries.

use sandbox::{Authority, Claim, Port, Resizer, Scenario, proto::ListClustersRequest};
use serde_json::{Value, json};

use crate::{HEADROOM, connecting::secured, kubectl::Kubectl, with_db};

/// Asserts the exit code and the cause, and that no library or internal operation is named.
#[track_caller]
fn assert_explains(output: sandbox::Output, code: i32, cause: &str) {
    assert!(output.code == Some(code) && output.stderr.contains(cause), "{output:?}");
    for jargon in ["pipe", "transport", "h2", "os error", "Error", "failed to", "list_"] {
        assert!(!output.stderr.contains(jargon), "{jargon}: {output:?}");
    }
}

#[tokio::test]
async fn tls_on_one_side_only_is_named_and_the_remedy_works() {
    let (s, authority) = (Scenario::new(HEADROOM).await, Authority::new("headroom"));
    let (service, plaintext) = tokio::join!(secured(&s, &authority), s.serve());
    let (kubectl, ca) = (Kubectl::forwarding(&s), s.file("ca", authority.pem()));

    let direct = format!("list --server {}", service.port);
    assert_explains(kubectl.run(&direct).await, 1, "expects TLS; pass its CA with --certificate-authority");
    let needless = format!("list --server {} --certificate-authority {ca}", plaintext.port);
    assert_explains(kubectl.run(&needless).await, 1, "does not speak TLS");
    let other_ca = s.file("other", Authority::new("other").pem());
    assert_explains(kubectl.run(&format!("list --certificate-authority {other_ca}")).await, 1, "another CA");

    s.delete("ConfigMap", "headroom-ca").await;
    assert_explains(kubectl.run("list").await, 1, "no ConfigMap headroom-ca");
    kubectl.run(&format!("list --certificate-authority {ca}")).await.ok();
}

#[tokio::test]
async fn a_closed_port_a_wrong_port_and_a_stale_login_are_each_named() {
    let s = Scenario::new(HEADROOM).await;
    let (kubectl, plane) = (Kubectl::forwarding(&s), &s.sandbox.control_plane);
    let (closed, metrics) = (Port::reserve(), Port::reserve());
    let _service = s.service().args(&["--metrics-listen", &metrics.to_string()]).start().await;
    let signed_in =
        |server: &str| kubectl.env("KUBECONFIG", plane.kubeconfig(server, json!({"token": "old"}), "a"));

    let lines = [&closed, &metrics].map(|port| format!("list --request-timeout 10s --server {port}"));
    let no_kubernetes = signed_in(&format!("https://{closed}"));
    let (refused, wrong, unreachable) = tokio::join!(
        kubectl.run(&lines[0]),
        kubectl.run(&lines[1]),
        no_kubernetes.run("list --request-timeout 10s")
    );
    assert_explains(refused, 4, &format!("cannot connect to {closed}: Connection refused"));
    assert_explains(wrong, 4, "not its gRPC port");
    assert_explains(unreachable, 4, &format!("cannot reach Kubernetes at {closed}: Connection refused"));
    assert_explains(signed_in(&plane.url()).run("list").await, 8, "log in again");
}

#[tokio::test]
async fn a_database_that_is_down_is_named_without_the_statement_that_failed() {
    let s = with_db().await;
    let postgres = s.sandbox.private_postgres().await;
    let service = s.service().database_url(&postgres.create_database().await).start().await;
    postgres.stop();
    let kubectl = Kubectl::direct(&s, &service);
    let run = async |line: &str| kubectl.run(&format!("{line} --request-timeout 20s")).await;
    for output in futures::future::join_all(["list", "plans", "resize db 15Gi -y"].map(run)).await {
        assert_explains(output, 4, "Postgres is unavailable");
    }
}

#[tokio::test]
async fn invisible_characters_in_an_event_reach_no_output_and_no_client() {
    let s = Scenario::new(HEADROOM).await;
    s.claim(Claim::new("uploads", "1Gi")).await;
    s.resizer("uploads", Resizer::Infeasible("before\u{202e}\u{200b}\u{2067}\u{e0041}after"));
    let service = s.serve().await;
    let plan = service.resize("uploads", "2Gi").await;
    let message = service.failed(&plan, "RESIZE_INFEASIBLE").await;
    assert!(message.contains(r"before\u{202e}\u{200b}\u{2067}\u{e0041}after"), "{message:?}");

    // An earlier release stored such text as it came.
    let raw = "stored\u{202e}\u{e0041}raw";
    let mut database = s.database().await;
    sqlx::query("UPDATE plans SET reason = $1").bind(raw).execute(&mut database).await.unwrap();
    let kubectl = Kubectl::direct(&s, &service);
    for line in ["plan uploads", "plans -o wide", "plans -o json", "plans -o yaml", "plan uploads -o yaml"] {
        let printed = kubectl.run(line).await.ok();
        assert!(printed.is_ascii() && printed.contains("stored\\"), "{line}: {printed:?}");
    }
    let yaml: Value = serde_saphyr::from_str(&kubectl.run("plan uploads -o yaml").await.ok()).unwrap();
    assert_eq!(yaml["plan"]["reason"], raw);
    for line in
        ["plan uploads --watch", "get a\u{202e}b", "resize a\u{202e}b 2Gi", "resize uploads 2\u{200b}Gi"]
    {
        let output = kubectl.run(line).await;
        assert!(
            output.stderr.contains("\\u{") && output.stderr.is_ascii() && output.stdout.is_ascii(),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn an_error_that_quotes_long_input_fits_in_the_headers_that_clients_take() {
    let s = Scenario::new(HEADROOM).await;
    let service = s.serve().await;
    let emoji = |count: usize| "💾".repeat(count);
    let listing = ListClustersRequest { label_selector: emoji(1024), ..Default::default() };
    let statuses = [
        service.client().list_clusters(listing).await.unwrap_err(),
        service.send(service.request(&emoji(253), "2Gi")).await.unwrap_err(),
        service.send(service.request(&emoji(9000), &emoji(64))).await.unwrap_err(),
    ];
    for status in statuses {
        assert_ne!(sandbox::reason(&status), "", "{status}");
        let response = status.into_http::<()>();
        let bytes: usize =
            response.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 32).sum();
        assert!(bytes < 8192, "{bytes}");
    }
    let output = Kubectl::direct(&s, &service).run(&format!("list -l {}", emoji(1024))).await;
    assert!(output.code == Some(3) && output.stderr.contains("INVALID_REQUEST"), "{output:?}");
}
