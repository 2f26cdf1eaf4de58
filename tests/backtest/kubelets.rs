//! Figures from stand-ins for kubelets, which check tokens with the real API server as a kubelet does.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use sandbox::{
    Authority, Kubernetes, Port, Scenario, Service, StatefulSet, eventually,
    proto::{ListClustersRequest, ListPlansRequest},
    until,
};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{GI, HEADROOM};

#[derive(Default)]
struct Kubelet {
    /// `None` never answers.
    summary: Mutex<Option<Bytes>>,
    /// Who asked, for each request.
    users: Mutex<Vec<String>>,
}

async fn may(api: &Kubernetes, user: &str, verb: &str, resource: &str, subresource: &str) -> bool {
    let attributes = json!({"verb": verb, "resource": resource, "subresource": subresource});
    let spec = json!({"user": user, "resourceAttributes": attributes});
    let review =
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    api.create(review).await["status"]["allowed"] == true
}

async fn node(s: &Scenario, name: &str, port: u16) {
    let addresses = json!([{"type": "InternalIP", "address": "127.0.0.1"}]);
    let status = json!({"addresses": addresses, "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
    s.create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})).await;
}

impl Kubelet {
    async fn start(s: &Scenario, name: &str, authority: &Authority, summary: Option<Bytes>) -> Arc<Self> {
        let certificate = authority.server(&["127.0.0.1"]);
        let chain = vec![CertificateDer::from_pem_slice(certificate.pem.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(certificate.key_pem.as_bytes()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(
            rustls::crypto::CryptoProvider::get_default().unwrap().clone(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        node(s, name, listener.local_addr().unwrap().port()).await;

        let kubelet = Arc::new(Self { summary: Mutex::new(summary), ..Self::default() });
        let served = Arc::new((kubelet.clone(), s.in_namespace(s.namespace())));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, served) = (acceptor.accept(stream), served.clone());
                tokio::spawn(async move {
                    let service = service_fn(|request| served.0.answer(&served.1, request));
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(handshake.await.ok()?), service)
                        .await
                        .ok()
                });
            }
        });
        kubelet
    }

    async fn answer(
        &self,
        api: &Kubernetes,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let token = request.headers()["authorization"].to_str().unwrap().trim_start_matches("Bearer ");
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}});
        let user =
            api.create(review).await["status"]["user"]["username"].as_str().unwrap_or_default().to_owned();
        let allowed =
            request.uri().path() == "/stats/summary" && may(api, &user, "get", "nodes", "stats").await;
        self.users.lock().push(user);
        let summary = self.summary.lock().clone();
        let Some(summary) = summary else { return std::future::pending().await };
        Ok(Response::builder().status(if allowed { 200 } else { 403 }).body(Full::new(summary)).unwrap())
    }
}

/// Beside the claim, it has what else a kubelet reports: a token's volume, a block volume and a bare pod.
fn summary(s: &Scenario, name: &str, used_gib: u64, gib: u64, inodes_used: u64) -> Option<Bytes> {
    let time = jiff::Timestamp::now().to_string();
    let claim = |name: &str| json!({"name": name, "namespace": s.namespace()});
    let volumes = json!([
        {"name": "kube-api-access", "time": time, "capacityBytes": 4096, "usedBytes": 12},
        {"name": "raw", "time": null, "capacityBytes": GI, "pvcRef": claim("raw")},
        {
            "name": "data", "time": time, "pvcRef": claim(name), "capacityBytes": gib * GI, "usedBytes": used_gib * GI,
            "availableBytes": (gib - used_gib) * GI, "inodes": 1000, "inodesUsed": inodes_used, "inodesFree": 0,
        },
    ]);
    Some(json!({"node": {}, "pods": [{"volume": volumes}, {"podRef": {}}]}).to_string().into())
}

/// The used GiB of each claim, or why there are no figures.
async fn listed(service: &Service) -> Result<Value, String> {
    let listing = service.client().list_clusters(ListClustersRequest::default()).await.unwrap().into_inner();
    let claims = listing.clusters.iter().flat_map(|cluster| &cluster.volumes[0].claims);
    let used = claims.map(|claim| claim.usage.map(|usage| usage.used_bytes as u64 / GI)).collect();
    if listing.usage_unknown_reason.is_empty() { Ok(used) } else { Err(listing.usage_unknown_reason) }
}

/// One test, since every service reads every node of the sandbox.
#[tokio::test]
async fn the_kubelets_serve_listings_and_policies_and_no_node_spoils_another() {
    let s = Scenario::new(HEADROOM).await;
    let db = s.statefulset(StatefulSet::new("db").replicas(2).parallel().volume("data", "100Gi"));
    tokio::join!(db, s.install_policies());
    let (trusted, stranger, closed) =
        (&s.sandbox.control_plane.authority, Authority::new("stranger"), Port::reserve());
    node(&s, "a-down", closed.number()).await;
    Kubelet::start(&s, "b-silent", trusted, None).await;
    Kubelet::start(&s, "c-huge", trusted, Some(vec![b' '; 9 << 20].into())).await;
    Kubelet::start(&s, "d-garbled", trusted, Some("<html>".into())).await;
    let untrusted = Kubelet::start(&s, "e-untrusted", &stranger, summary(&s, "data-db-1", 20, 100, 1)).await;
    let good = Kubelet::start(&s, "f-good", trusted, summary(&s, "data-db-0", 50, 100, 1)).await;

    let enabled = json!({"enabled": true});
    let own = s.sandbox.identity_for(&json!({"kubeletStats": enabled})).await.user;
    let (reader, namespace) = (format!("{own}-kubelet-stats"), own.split(':').nth(2).unwrap());
    let start = |account: &str, flags: &[&str]| {
        let account = format!("--kubelet-account={namespace}/{account}");
        let service = s.service().chart_value("kubeletStats", enabled.clone());
        service.args(&[&account, "--kubelet-interval=2s", "--growth-interval=1s"]).args(flags).start()
    };
    let service = start("headroom-kubelet-stats", &[]).await;
    until("the good node's figures", || async { listed(&service).await == Ok(json!([50, null])) }).await;
    for (node, cause) in [
        ("a-down", "refused"),
        ("c-huge", "larger than"),
        ("d-garbled", "not a summary"),
        ("e-untrusted", "certificate"),
    ] {
        until(node, || async {
            service.log().lines().any(|line| line.contains(node) && line.contains(cause))
        })
        .await;
    }
    assert!(untrusted.users.lock().is_empty(), "the token went to a certificate that nobody vouches for");
    assert!(good.users.lock().iter().all(|user| *user == reader));
    for (user, verb, resource, subresource) in [
        (&reader, "get", "nodes", "proxy"),
        (&reader, "list", "persistentvolumeclaims", ""),
        (&own, "get", "nodes", "proxy"),
    ] {
        assert!(!may(&s, user, verb, resource, subresource).await);
    }

    s.policy("all", json!({"maxSize": "1Ti"})).await;
    *good.summary.lock() = summary(&s, "data-db-0", 50, 100, 950);
    until("both claims to grow", || async { s.capacity("data-db-1").await == 106 * GI as i64 }).await;
    // The kubelet measures anew, and still finds the old filesystem.
    let is_stale = || async {
        *good.summary.lock() = summary(&s, "data-db-0", 51, 100, 950);
        listed(&service).await == Ok(json!([51, null]))
    };
    until("new figures", is_stale).await;
    service.await_growth("db", "doubt", |growth| format!("{growth:?}").contains("present size")).await;
    let plans = service.client().list_plans(ListPlansRequest::default()).await.unwrap().into_inner().plans;
    assert_eq!(plans.len(), 1);
    drop(service);

    let ca = s.file("stranger.crt", stranger.pem());
    for (flags, expected) in
        [(&["--kubelet-ca-file", &ca][..], json!([null, 20])), (&["--kubelet-insecure-tls"], json!([51, 20]))]
    {
        let service = start("headroom-kubelet-stats", flags).await;
        until("other trust", || async { listed(&service).await.as_ref() == Ok(&expected) }).await;
    }
    let as_itself = start("headroom", &[]).await;
    eventually("a refusal", || async {
        listed(&as_itself).await.err().filter(|why| why.contains("cannot get a token"))
    })
    .await;
}
