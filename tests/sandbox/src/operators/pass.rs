//! One reconciliation of one cluster: what the operator saw, and the moves that all operators share.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Blueprint, Operator, modelled::Way};
use crate::{
    Claim, Kubernetes, StatefulSet, bytes_at,
    kubernetes::{items, text},
    quantity,
};

pub const REQUEST: &str = "/spec/resources/requests/storage";

/// What an operator keeps from one pass to the next.
#[derive(Default)]
pub struct Memory {
    pub stopped: bool,
    pub harm: BTreeSet<String>,
    /// The StatefulSets that it has deleted itself, in order to make them again.
    pub replacing: BTreeSet<String>,
    /// The resource as it last saw it, while its watch is late.
    pub stale: Option<Value>,
    pub refused_deletes: u32,
}

pub struct Pass<'a> {
    pub blueprint: &'a Blueprint,
    pub memory: &'a mut Memory,
    pub resource: Value,
    pub claims: Vec<Value>,
    pub pods: Vec<Value>,
    /// How many pods the resource asks for.
    pub wanted_pods: usize,
    /// Whether it changed something, or waits to.
    pub busy: bool,
    sets: Vec<Value>,
    kubernetes: &'a Kubernetes,
}

/// A StatefulSet as its operator wants it.
pub struct Wanted {
    pub name: String,
    pub replicas: i64,
    /// Each template's name and size.
    pub templates: Vec<(String, i64)>,
    /// Tells it from the cluster's other sets.
    pub label: Option<(&'static str, String)>,
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// The objects of a kind that carry the cluster's labels.
pub async fn members(kubernetes: &Kubernetes, blueprint: &Blueprint, kind: &str) -> kube::Result<Vec<Value>> {
    let labels = blueprint.operator.labels(&blueprint.name);
    let terms = labels.as_object().into_iter().flatten().map(|(key, value)| format!("{key}={}", text(value)));
    let path =
        format!("{}?labelSelector={}", kubernetes.path(kind, "").await, Vec::from_iter(terms).join(","));
    Ok(items(&kubernetes.request("GET", &path, None).await?["items"]).to_vec())
}

impl<'a> Pass<'a> {
    pub async fn look(
        kubernetes: &'a Kubernetes,
        blueprint: &'a Blueprint,
        memory: &'a mut Memory,
    ) -> kube::Result<Self> {
        let path = kubernetes.path(&blueprint.operator.resource(), &blueprint.name).await;
        let of = |kind| members(kubernetes, blueprint, kind);
        loop {
            // On a loaded machine a pass could otherwise judge new sets by a resource of long ago.
            let resource = kubernetes.request("GET", &path, None).await?;
            let (sets, claims, pods) = tokio::try_join!(of("sts"), of("pvc"), of("pod"))?;
            if kubernetes.request("GET", &path, None).await? == resource {
                let resource = memory.stale.clone().unwrap_or(resource);
                return Ok(Self {
                    blueprint,
                    memory,
                    resource,
                    claims,
                    pods,
                    wanted_pods: 0,
                    busy: false,
                    sets,
                    kubernetes,
                });
            }
        }
    }

    pub async fn reconcile(&mut self) -> kube::Result<()> {
        match self.blueprint.operator {
            Operator::Zalando => self.zalando().await,
            Operator::CloudNativePg => self.cloudnative_pg().await,
            Operator::Eck => self.eck().await,
            Operator::RabbitMq => self.rabbitmq().await,
            Operator::Strimzi => self.strimzi().await,
            Operator::Prometheus | Operator::Alertmanager => self.prometheus().await,
            Operator::Awx => self.awx().await,
            Operator::Modelled(model) if model.way == Way::LikePrometheus => self.prometheus().await,
            Operator::Modelled(model) => self.modelled(model).await,
        }
    }

    pub fn harm(&mut self, what: &str) {
        self.memory.harm.insert(what.into());
    }

    /// The size of the resource's first volume.
    pub fn size(&self) -> i64 {
        bytes_at(&self.resource, self.blueprint.operator.size_pointer())
    }

    pub fn count(&self, field: &str) -> i64 {
        self.resource["spec"][field].as_i64().unwrap_or(1)
    }

    pub async fn write(&mut self, method: &str, kind: &str, name: &str, body: Value) -> kube::Result<()> {
        self.kubernetes.request(method, &self.kubernetes.path(kind, name).await, Some(&body)).await?;
        self.busy = true;
        Ok(())
    }

    pub fn labels(&self) -> Value {
        self.blueprint.operator.labels(&self.blueprint.name)
    }

    pub fn owner_references(&self) -> Value {
        let Value::Object(resource) = &self.resource else { return Value::Null };
        match self.blueprint.operator {
            // It passes on its resource's owners and does not name the resource itself.
            Operator::Zalando => resource["metadata"]["ownerReferences"].clone(),
            Operator::Strimzi | Operator::Awx => Value::Null,
            Operator::Modelled(model) if model.way == Way::OwnClaims => Value::Null,
            _ => json!([{
                "apiVersion": resource["apiVersion"], "kind": resource["kind"], "name": self.blueprint.name,
                "uid": resource["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
            }]),
        }
    }

    pub fn claim(&self, name: &str, size: i64) -> Claim {
        Claim::new(name, &quantity(size)).class(&self.blueprint.class)
    }

    pub fn requested(&self, claim: &str) -> Option<i64> {
        self.claims.iter().find(|it| name_of(it) == claim).map(|claim| bytes_at(claim, REQUEST))
    }

    pub async fn request(&mut self, claim: &str, size: i64) -> kube::Result<()> {
        let patch = json!({"spec": {"resources": {"requests": {"storage": quantity(size)}}}});
        self.write("PATCH", "pvc", claim, patch).await
    }

    /// The replicas' claims that request less than they should, each with what it should.
    pub fn small_claims(&self, wanted: &Wanted) -> Vec<(String, i64)> {
        let all = wanted.templates.iter().flat_map(|(template, size)| {
            (0..wanted.replicas).map(move |ordinal| (format!("{template}-{}-{ordinal}", wanted.name), *size))
        });
        all.filter(|(claim, size)| self.requested(claim).is_some_and(|requested| requested < *size)).collect()
    }

    pub async fn grow_claims(&mut self, wanted: &Wanted) -> kube::Result<()> {
        for (claim, size) in self.small_claims(wanted) {
            self.request(&claim, size).await?;
        }
        Ok(())
    }

    pub fn set(&mut self, wanted: &Wanted) -> Found {
        self.wanted_pods += wanted.replicas as usize;
        let Some(set) = self.sets.iter().find(|set| name_of(set) == wanted.name) else {
            return Found::Missing;
        };
        if set["metadata"]["deletionTimestamp"].is_string() {
            self.busy = true;
            return Found::Going;
        }
        let sizes = items(&set["spec"]["volumeClaimTemplates"]).iter().map(|it| bytes_at(it, REQUEST));
        match sizes.cmp(wanted.templates.iter().map(|(_, size)| *size)) {
            std::cmp::Ordering::Less => Found::Smaller(set.clone()),
            std::cmp::Ordering::Equal => Found::Same(set.clone()),
            std::cmp::Ordering::Greater => Found::Larger(set.clone()),
        }
    }

    pub async fn create_set(&mut self, wanted: &Wanted) -> kube::Result<()> {
        let mut labels = self.labels();
        if let Some((key, value)) = &wanted.label {
            labels[key] = json!(value);
        }
        let mut set = StatefulSet::new(&wanted.name).replicas(wanted.replicas as i32).parallel();
        for (name, size) in &wanted.templates {
            set = set.template(self.claim(name, *size));
        }
        let mut set = Value::from(set);
        set["metadata"]["ownerReferences"] = self.owner_references();
        set["metadata"]["labels"] = labels.clone();
        set["spec"]["selector"]["matchLabels"] = labels.clone();
        set["spec"]["template"]["metadata"]["labels"] = labels;
        self.write("POST", "sts", "", set).await?;
        self.memory.replacing.remove(&wanted.name);
        Ok(())
    }

    pub async fn scale(&mut self, set: &Value, replicas: i64) -> kube::Result<()> {
        if set["spec"]["replicas"] == replicas {
            return Ok(());
        }
        self.write("PATCH", "sts", name_of(set), json!({"spec": {"replicas": replicas}})).await
    }

    pub async fn delete_set(&mut self, set: &Value, policy: &str) -> kube::Result<()> {
        let options = json!({"propagationPolicy": policy, "preconditions": {"uid": set["metadata"]["uid"]}});
        self.write("DELETE", "sts", name_of(set), options).await
    }

    /// Deletes the set and keeps its pods. A later pass finds it missing.
    pub async fn begin_replacing(&mut self, set: &Value) -> kube::Result<()> {
        // The garbage collector deletes the pods that it hears of only after the orphaning.
        let born = |object: &Value| text(&object["metadata"]["creationTimestamp"]).parse::<Timestamp>().ok();
        if let Some(youngest) = self.pods.iter().chain([set]).filter_map(born).max() {
            let age = Duration::try_from(Timestamp::now().duration_since(youngest)).unwrap_or_default();
            tokio::time::sleep(Duration::from_secs(2).saturating_sub(age)).await;
        }
        self.memory.replacing.insert(name_of(set).into());
        self.delete_set(set, "Orphan").await
    }
}

/// A StatefulSet, by how its templates compare with those that are wanted.
pub enum Found {
    Missing,
    Going,
    Smaller(Value),
    Same(Value),
    Larger(Value),
}
