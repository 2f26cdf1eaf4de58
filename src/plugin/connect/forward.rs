//! A port-forward to a pod of the Service `headroom`.
//!
//! It looks in one namespace only. A search by label would hand the user's token to anyone who
//! can label a pod.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{ConfigMap, Pod, Service, ServicePort},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{Api, ResourceExt, api::ListParams, core::Selector};
use tokio::io::DuplexStream;

use super::kubeconfig::Credentials;
use crate::plugin::{
    args::Target,
    failure::{Exit, Failure},
    shell,
};

#[derive(Clone)]
pub struct Forward {
    credentials: Arc<Credentials>,
    target: Target,
    /// The pods tried so far, the latest last.
    tried: Vec<String>,
}

impl Forward {
    pub fn new(credentials: Arc<Credentials>, target: &Target) -> Self {
        Self { credentials, target: target.clone(), tried: Vec::new() }
    }

    /// Returns a tunnel and, if `want_ca`, the CA that the installation publishes.
    pub async fn open(&mut self, want_ca: bool) -> Result<(DuplexStream, Option<Vec<u8>>), Failure> {
        let client = self.credentials.kubernetes().await?;
        let (selector, port) = self.service(&client).await?;
        let ca = if want_ca { self.ca(&client).await? } else { None };

        let pods = Api::<Pod>::namespaced(client, &self.target.headroom_namespace);
        let listed = pods.list(&ListParams::default().labels_from(&selector)).await;
        let mut listed = listed.map_err(|error| self.failure("list pods", &error))?.items;
        fastrand::shuffle(&mut listed);
        let Some((name, port)) = choose(&listed, &port, &self.tried) else {
            let command = shell::kubectl(
                &self.target,
                &["get", "pods", "-n", &self.target.headroom_namespace, "-l", &selector.to_string()],
            );
            let message =
                format!("no pod of Headroom is running in namespace {}", self.target.headroom_namespace);
            return Err(Failure::new(Exit::Unreachable, message).next("To see why:", [command]));
        };
        self.tried.retain(|tried| *tried != name);
        self.tried.push(name.clone());

        let forwarder = pods.portforward(&name, &[port]).await;
        let mut forwarder =
            forwarder.map_err(|error| self.failure(&format!("port-forward to {name}"), &error))?;
        // Once the forwarder is dropped, an error from the kubelet closes the stream.
        let stream = forwarder.take_stream(port);
        Ok((stream.ok_or_else(|| Failure::new(Exit::Error, "the port-forward has no stream"))?, ca))
    }

    async fn service(&self, client: &kube::Client) -> Result<(Selector, ServicePort), Failure> {
        let namespace = &self.target.headroom_namespace;
        let service = Api::<Service>::namespaced(client.clone(), namespace).get_opt("headroom").await;
        let Some(service) = service.map_err(|error| self.failure("get the Service headroom", &error))? else {
            let message = format!(
                "there is no Service headroom in namespace {namespace}. If Headroom is installed elsewhere, \
                 set --headroom-namespace or HEADROOM_NAMESPACE"
            );
            return Err(Failure::new(Exit::Error, message));
        };
        let spec = service.spec.unwrap_or_default();
        // An empty selector would match every pod of the namespace.
        let selector = spec.selector.filter(|labels| !labels.is_empty());
        let port = spec.ports.into_iter().flatten().find(|port| port.name.as_deref() == Some("grpc"));
        let unfit = || {
            format!("the Service headroom in namespace {namespace} needs a selector and a port named grpc")
        };
        let (selector, port) = selector.zip(port).ok_or_else(|| Failure::new(Exit::Error, unfit()))?;
        Ok((selector.into_iter().collect(), port))
    }

    /// Only a ConfigMap that does not exist means plaintext; one that cannot be read is an error.
    async fn ca(&self, client: &kube::Client) -> Result<Option<Vec<u8>>, Failure> {
        let map = Api::<ConfigMap>::namespaced(client.clone(), &self.target.headroom_namespace)
            .get_opt("headroom-ca")
            .await;
        let Some(map) = map.map_err(|error| self.failure("get the ConfigMap headroom-ca", &error))? else {
            return Ok(None);
        };
        let missing = || {
            format!(
                "the ConfigMap headroom-ca in namespace {} has no key ca.crt",
                self.target.headroom_namespace
            )
        };
        // The second is where OpenShift puts its service CA.
        let mut data = map.data.unwrap_or_default();
        let ca = (data.remove("ca.crt").or_else(|| data.remove("service-ca.crt")))
            .ok_or_else(|| Failure::new(Exit::Error, missing()))?;
        Ok(Some(ca.into_bytes()))
    }

    fn failure(&self, action: &str, error: &kube::Error) -> Failure {
        let what = format!("cannot {action} in namespace {}", self.target.headroom_namespace);
        match error {
            kube::Error::Api(status) if status.code == 401 => Failure::new(
                Exit::Denied,
                "Kubernetes does not accept the kubeconfig's credentials; log in again",
            ),
            kube::Error::Api(status) => {
                let exit = if status.code == 403 { Exit::Denied } else { Exit::Unreachable };
                let hint =
                    if status.code == 403 { ". The Role headroom-connect there allows it" } else { "" };
                Failure::new(exit, format!("{what}: {}{hint}", status.message))
            }
            kube::Error::Service(_) | kube::Error::HyperError(_) => Failure::unreachable(
                format!("cannot reach Kubernetes at {}", self.credentials.api_server()),
                error,
            ),
            error => Failure::unreachable(what, error),
        }
    }
}

/// The pod least recently tried, ready ones first. One that is not ready can still say why.
fn choose(pods: &[Pod], port: &ServicePort, tried: &[String]) -> Option<(String, u16)> {
    let running = pods.iter().filter_map(|pod| {
        let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
        let ready = status.conditions.iter().flatten().any(|is| is.type_ == "Ready" && is.status == "True");
        let name = pod.name_any();
        let rank = (
            tried.iter().position(|tried| *tried == name),
            pod.metadata.deletion_timestamp.is_some(),
            !ready,
        );
        Some((rank, name, container_port(pod, port)?))
    });
    running.min_by_key(|(rank, ..)| *rank).map(|(_, name, port)| (name, port))
}

fn container_port(pod: &Pod, port: &ServicePort) -> Option<u16> {
    let number = match &port.target_port {
        None => port.port,
        Some(IntOrString::Int(number)) => *number,
        Some(IntOrString::String(name)) => {
            let mut ports =
                pod.spec.as_ref()?.containers.iter().flat_map(|container| container.ports.iter().flatten());
            ports.find(|port| port.name.as_ref() == Some(name))?.container_port
        }
    };
    number.try_into().ok()
}
