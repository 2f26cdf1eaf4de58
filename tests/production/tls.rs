//! The server's certificate, and callers' own.

use sandbox::{Authority, Certificate, Scenario, Service, until};
use tonic::Code;

use crate::{HEADROOM, callers::*, scenario};

fn write_pair(s: &Scenario, pair: &Certificate) -> [String; 2] {
    [s.file("tls.crt", &pair.pem), s.file("tls.key", &pair.key_pem)]
}

/// A service with TLS and authentication, and the CA that signed its certificate.
async fn serve(s: &Scenario, args: &[&str]) -> (Service, String) {
    let authority = Authority::new("server");
    let [cert, key] = write_pair(s, &authority.server(&["localhost"]));
    let service = s.service().args(&AUTH).args(&["--tls-cert", &cert, "--tls-key", &key]).args(args).spawn();
    let ca = authority.pem();
    service.await_ready(|| is_serving(tls(&service.port, &ca, "localhost", None))).await.unwrap();
    (service, ca)
}

#[tokio::test]
async fn a_certificate_from_kubernetes_own_client_ca_names_a_user_and_a_group() {
    let s = scenario().await;
    grant(&s, "headroom-resizer", "dbas").await;
    let (service, ca) = serve(&s, &[]).await;
    let holder = |name, group| {
        let certificate = s.sandbox.control_plane.authority.client(name, group);
        without_token(tls(&service.port, &ca, "localhost", Some(&certificate)))
    };

    let target = Target { namespace: s.namespace(), cluster: "db", plan: "", batch: "" };
    denied(
        call(&holder("outsider", None), "ResizeVolume", target).await,
        Code::PermissionDenied,
        "NOT_ALLOWED",
    );
    let dba = holder("dba", Some("dbas"));
    let plan = accepted(&dba, resize(s.namespace(), "db", "15Gi")).await;
    assert_eq!(succeeded(&dba, &plan).await.requested_by, "dba");
}

#[tokio::test]
async fn a_certificate_that_kubernetes_would_refuse_is_refused_and_a_token_still_counts() {
    let s = Scenario::new(HEADROOM).await;
    let (service, ca) = serve(&s, &[]).await;
    let kubernetes = &s.sandbox.control_plane.authority;
    for (certificate, why) in [
        (Authority::new("another").client("admin", Some("system:masters")), "not signed by"),
        (Authority::new("sandbox").client("admin", Some("system:masters")), "not signed by"),
        (kubernetes.expired_client("admin"), "expired"),
        (kubernetes.server(&["localhost"]), "not valid"),
        (kubernetes.client("", Some("system:masters")), "common name"),
    ] {
        let channel = tls(&service.port, &ca, "localhost", Some(&certificate));
        let message =
            denied(version(&without_token(channel.clone())).await, Code::Unauthenticated, "BAD_CREDENTIALS");
        assert!(message.contains(why), "{message}");
        version(&with_token(channel, s.sandbox.control_plane.token("stranger"))).await.unwrap();
    }
    assert!(!service.is_serving().await, "it answered without TLS");
}

#[tokio::test]
async fn a_given_client_ca_stands_in_for_kubernetes_own_and_a_change_reaches_open_connections() {
    let s = Scenario::new(HEADROOM).await;
    let (first, second) = (Authority::new("first"), Authority::new("second"));
    let (service, ca) = serve(&s, &["--client-ca", &s.file("clients.crt", first.pem())]).await;
    let [old, new, kubernetes] = [&first, &second, &s.sandbox.control_plane.authority]
        .map(|signer| without_token(tls(&service.port, &ca, "localhost", Some(&signer.client("dba", None)))));
    version(&old).await.unwrap();
    for refused in [&new, &kubernetes] {
        denied(version(refused).await, Code::Unauthenticated, "BAD_CREDENTIALS");
    }

    s.file("clients.crt", second.pem());
    until("the new CA to count", || async { version(&new).await.is_ok() }).await;
    denied(version(&old).await, Code::Unauthenticated, "BAD_CREDENTIALS");
}

#[tokio::test]
async fn a_new_certificate_is_served_without_a_restart_and_half_of_one_is_not() {
    let s = Scenario::new(HEADROOM).await;
    let (service, old_ca) = serve(&s, &[]).await;
    let open = tls(&service.port, &old_ca, "localhost", None);
    assert!(is_serving(open.clone()).await);
    let authority = Authority::new("renewed");
    let (pair, new_ca) = (authority.server(&["localhost"]), authority.pem());

    s.file("tls.crt", &pair.pem);
    until("the mismatch to be logged", || async { service.log().contains("does not go with") }).await;
    assert!(is_serving(tls(&service.port, &old_ca, "localhost", None)).await);

    write_pair(&s, &pair);
    until("the new certificate", || is_serving(tls(&service.port, &new_ca, "localhost", None))).await;
    assert!(!is_serving(tls(&service.port, &old_ca, "localhost", None)).await);
    assert!(is_serving(open).await, "an open connection was dropped");
}

#[tokio::test]
async fn a_client_that_never_finishes_its_handshake_holds_up_neither_others_nor_shutdown() {
    let s = Scenario::new(HEADROOM).await;
    let (service, ca) = serve(&s, &[]).await;
    let silent = tokio::net::TcpStream::connect(service.port.address()).await.unwrap();
    assert!(is_serving(tls(&service.port, &ca, "localhost", None)).await);
    let still_open = silent.try_read(&mut [0]).unwrap_err();
    assert_eq!(still_open.kind(), std::io::ErrorKind::WouldBlock);
    assert!(service.terminate().await.success());
}

#[tokio::test]
async fn unusable_files_stop_the_start_and_are_named() {
    let s = Scenario::new(HEADROOM).await;
    let authority = Authority::new("server");
    let [cert, key] = write_pair(&s, &authority.server(&["localhost"]));
    let other_key = s.file("other.key", authority.server(&["localhost"]).key_pem);
    let missing = format!("{cert}.missing");
    for (flags, words) in [
        ([&missing, &key, &cert], "cannot read --tls-cert"),
        ([&key, &key, &cert], "holds no PEM certificate"),
        ([&cert, &cert, &cert], "holds no unencrypted PEM key"),
        ([&cert, &other_key, &cert], "does not go with"),
        ([&cert, &key, &key], "holds no usable certificate"),
    ] {
        let args = ["serve", "--tls-cert", flags[0], "--tls-key", flags[1], "--client-ca", flags[2]];
        let error = s.service().args(&AUTH).run(&args).await.failed();
        assert!(error.contains(words), "{error}");
    }
}
