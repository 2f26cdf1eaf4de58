//! Leads from a Deployment, a Job or the like to the claims that its pods mount.

use super::{
    inventory::Kind,
    kinds::BuiltIn,
    objects::{Labels, Meta, Pod},
    reason::{Reason, Refusal, some_of},
    world::World,
};

/// An object that makes pods from a template. These are read when a request needs them, and never cached.
#[derive(Clone, Debug)]
pub struct PodController {
    pub kind: BuiltIn,
    pub namespace: String,
    pub meta: Meta,
    pub pod_labels: Labels,
    /// The claims that the template names.
    pub claims: Vec<String>,
    /// The names of the template's generic ephemeral volumes.
    pub ephemeral: Vec<String>,
}

impl PodController {
    /// The template's claims, which need no pod to be found, and those of its pods' ephemeral volumes.
    pub fn mounted(&self, world: &World<'_>) -> Vec<String> {
        let pods = world.local.with_prefix::<Pod>(Kind::Pod, format!("{}-", self.meta.name));
        let ephemeral = pods.filter(|pod| pod.meta.labels.include(&self.pod_labels)).flat_map(|pod| {
            self.ephemeral
                .iter()
                .map(|volume| format!("{}-{volume}", pod.meta.name))
                .filter(|claim| pod.claims.contains(claim))
        });
        self.claims.iter().cloned().chain(ephemeral).collect()
    }
}

/// The one claim that `controllers`, which share a name, mount. `chosen` may name one of several.
pub fn only_claim(
    world: &World<'_>,
    controllers: &[PodController],
    chosen: &[&str],
) -> Result<Option<String>, Refusal> {
    let mut claims: Vec<_> = controllers.iter().flat_map(|controller| controller.mounted(world)).collect();
    claims.sort();
    claims.dedup();
    if claims.iter().any(|claim| chosen.contains(&claim.as_str())) {
        claims.retain(|claim| chosen.contains(&claim.as_str()));
    }
    if claims.len() < 2 {
        return Ok(claims.pop());
    }
    let named = controllers.iter().map(|it| format!("{} {}/{}", it.kind.kind, it.namespace, it.meta.name));
    let message = format!(
        "the pods of {} mount several claims; name one of them instead: {}",
        some_of(named),
        some_of(&claims)
    );
    let choices: Vec<_> = claims.iter().map(|claim| format!("PersistentVolumeClaim/{claim}")).collect();
    Err(Refusal::new(Reason::AmbiguousCluster, message).with("choices", choices.join(",")))
}
