//! Reads Deployments, Jobs and the other controllers of pods, when a request needs them. They are many
//! and change often, so nothing watches them.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::Value;

use super::{
    Error, Kubernetes,
    api::collection,
    reader::Reader,
    trim::{self, items, text},
};
use crate::object_name::is_name;
use crate::resize::{
    cluster::{Cluster, Owner},
    inventory::Kind,
    kinds::{self, BuiltIn},
    mounts::PodController,
    objects::{Claim, Meta, Pod},
    strangers::controller_kind,
};

/// Bounds the reads for a claim that very many workloads share.
const MOST_OWNERS: usize = 32;

fn resource(kind: BuiltIn) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group, "v1", kind.kind), &kind.plural())
}

fn pod_controller(kind: BuiltIn, raw: &Value) -> PodController {
    let spec = if kind == kinds::CRON_JOB { &raw["spec"]["jobTemplate"]["spec"] } else { &raw["spec"] };
    let volumes = || items(&spec["template"]["spec"]["volumes"]);
    let claims = volumes().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
    PodController {
        kind,
        namespace: text(&raw["metadata"]["namespace"]),
        meta: trim::meta(raw),
        pod_labels: trim::meta(&spec["template"]).labels,
        claims: claims.map(String::from).collect(),
        ephemeral: volumes().filter(|it| it["ephemeral"].is_object()).map(|it| text(&it["name"])).collect(),
    }
}

impl Kubernetes {
    /// The objects of these kinds that have this name. An empty `namespace` is every one that is served.
    pub async fn controllers_named(
        &self,
        namespace: &str,
        name: &str,
        kinds: &[BuiltIn],
    ) -> Result<Vec<PodController>, Error> {
        let namespaces = match namespace {
            _ if !is_name(name) => Vec::new(),
            "" if !self.namespaces.is_empty() => self.namespaces.clone(),
            _ if namespace.is_empty() || self.serves(namespace) => vec![namespace.to_owned()],
            _ => Vec::new(),
        };
        let mut reads = Vec::new();
        for namespace in &namespaces {
            // Across namespaces the selector needs a scan, which only the API server's cache can afford.
            let from_cache = if namespace.is_empty() { "&resourceVersion=0" } else { "" };
            for &kind in kinds {
                let path = format!(
                    "{}?fieldSelector=metadata.name%3D{name}{from_cache}",
                    collection(&resource(kind), namespace)
                );
                reads.push(async move {
                    let list = self.api.get(&path).await?;
                    Ok::<Vec<_>, Error>(items(&list["items"]).map(|raw| pod_controller(kind, raw)).collect())
                });
            }
        }
        Ok(try_join_all(reads).await?.concat())
    }

    async fn controllers_mounting(
        &self,
        namespace: &str,
        claim: &str,
        kind: BuiltIn,
    ) -> Result<Vec<PodController>, Error> {
        let mut found = Vec::new();
        let keep = |raw: Value| {
            found.extend(
                Some(pod_controller(kind, &raw)).filter(|it| it.claims.iter().any(|name| name == claim)),
            )
        };
        self.api.list(&resource(kind), namespace, "", keep).await?;
        Ok(found)
    }

    /// Adds the StatefulSet and the operator's resource that the cache has for a claim. They say whether
    /// a replica needs it.
    pub(super) fn add_cached_owners(&self, reader: &Reader<'_>, namespace: &str, claim: &str) {
        self.cache.world(namespace, &[], |cached| {
            let mut inventory = reader.inventory.lock();
            let Some(claim) = inventory.get::<Claim>(Kind::Claim, claim).cloned() else { return };
            let set = cached.set_of(&claim).map(|set| (Kind::StatefulSet, set.meta.name.clone()));
            let operator = self.owners.recognise(&[&claim.meta.labels], &claim.meta.owners);
            let resource = operator.and_then(|found| Some((Kind::Resource(found.index), found.name?)));
            for (kind, name) in set.into_iter().chain(resource) {
                cached
                    .local
                    .object(kind, &name)
                    .into_iter()
                    .for_each(|object| inventory.put(kind, object.clone()));
            }
        });
    }

    /// For a claim that is a cluster of its own, reads whatever controls the pods that mount it.
    pub(super) async fn add_users(&self, reader: &Reader<'_>, cluster: &mut Cluster) -> Result<(), Error> {
        let Owner::Claim(claim) = cluster.owner.clone() else { return Ok(()) };
        let (namespace, name) = (cluster.id.namespace.as_str(), claim.meta.name.as_str());
        let pods: Vec<Meta> = reader.world(&[], |world| {
            let pods = world.local.mentioning::<Pod>(Kind::Pod, name);
            pods.filter(|pod| !pod.finished).map(|pod| pod.meta.clone()).collect()
        });
        let owners = |meta: &Meta| -> Vec<(BuiltIn, String)> {
            meta.owners.iter().filter_map(|by| Some((controller_kind(by)?, by.name.clone()))).collect()
        };

        // With no pod but a Job's, the workload that keeps the claim may be scaled to zero.
        let mut answers = Vec::new();
        if pods.iter().all(|pod| owners(pod).iter().any(|(kind, _)| *kind == kinds::JOB)) {
            let lasting = [kinds::STATEFUL_SET, kinds::DEPLOYMENT, kinds::DAEMON_SET];
            answers = join_all(lasting.map(|kind| self.controllers_mounting(namespace, name, kind))).await;
        }
        let (mut controllers, mut asked, mut forbidden) =
            (Vec::<PodController>::new(), BTreeSet::new(), None);
        loop {
            for answer in answers {
                match answer {
                    Ok(found) => controllers.extend(found),
                    Err(error) if error.has_code(403) => forbidden = Some(error),
                    Err(error) => return Err(error),
                }
            }
            let mut reads = Vec::new();
            for (kind, name) in pods.iter().chain(controllers.iter().map(|it| &it.meta)).flat_map(owners) {
                if asked.len() < MOST_OWNERS && asked.insert((kind, name.clone())) {
                    reads.push(async move { self.controllers_named(namespace, &name, &[kind]).await });
                }
            }
            if reads.is_empty() {
                break;
            }
            answers = join_all(reads).await;
        }

        let say = reader.world(&[], |world| world.say_in_claim(&claim, &controllers));
        (cluster.stranger, cluster.notices) = (say.stranger, say.notices);
        cluster.notices.extend(forbidden.map(|error| {
            format!("Headroom could not check whether an operator controls the pods that mount claim {name}: {error}")
        }));
        Ok(())
    }
}
