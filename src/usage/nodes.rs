//! What reading the kubelets needs from the API server: their addresses, and a token.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::{Api, Client, api::ListParams};
use serde_json::{Value, json};

/// A node's object is large, so few are held at a time.
const PAGE: u32 = 200;

/// Each node's name, and the address of its kubelet if it has one.
pub async fn list(client: &Client) -> Result<Vec<(String, Option<SocketAddr>)>> {
    let (api, mut found) = (Api::<Node>::all(client.clone()), Vec::new());
    let mut page = ListParams::default().limit(PAGE);
    loop {
        let nodes =
            api.list(&page).await.map_err(|error| anyhow::anyhow!("cannot list the nodes: {error}"))?;
        found.extend(
            nodes.items.iter().map(|node| (node.metadata.name.clone().unwrap_or_default(), address(node))),
        );
        match nodes.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => page = page.continue_token(&token),
            None => return Ok(found),
        }
    }
}

fn address(node: &Node) -> Option<SocketAddr> {
    let status = node.status.as_ref()?;
    let of_type = |wanted: &str| {
        let addresses = status.addresses.iter().flatten().filter(|address| address.type_ == wanted);
        addresses.filter_map(|address| address.address.parse::<IpAddr>().ok()).next()
    };
    let port = status.daemon_endpoints.as_ref()?.kubelet_endpoint.as_ref()?.port;
    let port = u16::try_from(port).ok().filter(|&port| port > 0)?;
    Some(SocketAddr::new(of_type("InternalIP").or_else(|| of_type("ExternalIP"))?, port))
}

/// A token of the ServiceAccount that expires in 10 minutes, the least that Kubernetes grants.
pub async fn token(client: &Client, namespace: &str, account: &str) -> Result<String> {
    let body = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 600}});
    let request =
        http::Request::post(format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"))
            .header("content-type", "application/json")
            .body(body.to_string().into_bytes())?;
    let answer: Value = client
        .request(request)
        .await
        .map_err(|error| anyhow::anyhow!("cannot get a token for {namespace}/{account}: {error}"))?;
    Ok(answer["status"]["token"].as_str().context("Kubernetes granted no token")?.to_owned())
}
