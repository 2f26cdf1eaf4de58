//! One stand-in for every operator that is a row of [`super::models`].

use serde_json::{Value, json};

use super::pass::{Found, Pass, REQUEST, Wanted, name_of};
use crate::{GI, bytes_at};

const CAPACITY: &str = "/status/capacity/storage";
const RESIZING: &str = "percona.com/pvc-resize-in-progress";

/// An operator as data. In its texts, `NAME` stands for the name of the resource.
#[derive(Debug, PartialEq, Eq)]
pub struct Model {
    /// Group, version, kind and plural.
    pub names: [&'static str; 4],
    /// The resource as JSON, with `SIZE` and `REPLICAS` to fill in.
    pub resource: &'static str,
    pub size_pointer: &'static str,
    pub replicas_pointer: &'static str,
    /// As `key=value,key=value`.
    pub labels: &'static str,
    /// The name of its StatefulSet, or of its pods without their ordinal.
    pub set: &'static str,
    pub templates: &'static [&'static str],
    pub way: Way,
    pub traps: &'static [Trap],
}

/// What it does about a larger size in its resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// It makes claims and pods itself, and grows the claims.
    OwnClaims,
    /// It grows the claims, deletes the set with its pods orphaned, and makes it anew.
    RebuildsSet,
    /// The same, but only for as long as some capacity is too small.
    ByCapacity,
    /// It grows the claims, and leaves the set as it is.
    KeepsSet,
    /// Kubernetes refuses its update, and it tries again.
    Fails,
    RestartsPods,
    LikePrometheus,
}

/// Each text is a JSON pointer into the resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trap {
    /// It stops at a claim that requests more than the resource says.
    LargerClaim,
    /// The same, but only while the set has an older size.
    LargerClaimInResize,
    /// It passes no size on to the claims.
    GrowsNoClaim,
    /// It does nothing while a pod is not ready.
    WaitsForPods,
    /// Unless this is true, it does not take a new size.
    Needs(&'static str),
    /// The size here overrules a larger one.
    Limit(&'static str),
    /// Where this says `Delete`, it deletes a claim that requests more than the resource says.
    Purges(&'static str),
    /// Where this is set, it deletes a set of another size with its pods.
    Recreates(&'static str),
    /// An annotation on the resource goes into the pod template.
    AnnotatesPods,
}

impl Pass<'_> {
    pub(super) async fn modelled(&mut self, model: &Model) -> kube::Result<()> {
        let named = |text: &str| text.replace("NAME", &self.blueprint.name);
        let at = |pointer: &str| self.resource.pointer(pointer).cloned().unwrap_or_default();
        let mut size = self.size();
        for trap in model.traps {
            if let Trap::Limit(pointer) = trap
                && !at(pointer).is_null()
            {
                size = size.min(bytes_at(&self.resource, pointer));
            }
        }
        let wanted = Wanted {
            name: named(model.set),
            replicas: at(model.replicas_pointer).as_i64().unwrap_or(1),
            templates: model.templates.iter().map(|template| (named(template), size)).collect(),
            label: None,
        };
        if model.way == Way::OwnClaims {
            if self.springs_a_trap(model, size, false) {
                return Ok(());
            }
            return self.own_claims(model, &wanted).await;
        }
        let found = self.set(&wanted);
        if self.springs_a_trap(model, size, matches!(found, Found::Smaller(_))) {
            return Ok(());
        }
        match (found, model.way) {
            (Found::Going, _) => {}
            (Found::Missing, _) => self.create_set(&wanted).await?,
            (Found::Same(set) | Found::Smaller(set), Way::ByCapacity) => {
                self.by_capacity(&wanted, &set).await?
            }
            (Found::Same(set), _) => self.scale(&set, wanted.replicas).await?,
            // It fails for as long as the two differ, and no longer.
            (_, Way::Fails) => self.busy = true,
            (_, Way::KeepsSet) => self.grow_claims(&wanted).await?,
            (Found::Larger(_), _) => self.harm("stopped, since a volume cannot shrink"),
            (Found::Smaller(_), Way::RestartsPods) => self.harm("restarted every pod"),
            (Found::Smaller(set), _) => {
                if !model.traps.contains(&Trap::GrowsNoClaim) {
                    self.grow_claims(&wanted).await?;
                }
                if set["spec"]["template"]["metadata"]["annotations"].is_object() {
                    self.harm("restarted every pod, since its new template lacks an annotation");
                }
                self.begin_replacing(&set).await?;
            }
        }
        Ok(())
    }

    /// Whether the pass ends here.
    fn springs_a_trap(&mut self, model: &Model, size: i64, resizes: bool) -> bool {
        let resource = self.resource.clone();
        let at = |pointer: &str| resource.pointer(pointer).unwrap_or(&Value::Null);
        let has_larger_claim = self.claims.iter().any(|claim| bytes_at(claim, REQUEST) > size);
        let mut annotations = resource["metadata"]["annotations"].as_object().into_iter().flatten();
        let has_foreign_annotation = annotations.any(|(key, _)| key.starts_with("headroom.io/"));
        let is_unready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] != true;
        for &trap in model.traps {
            let harm = match trap {
                Trap::LargerClaim if has_larger_claim => "stopped at a larger claim",
                Trap::LargerClaimInResize if has_larger_claim && resizes => "stopped at a larger claim",
                Trap::Needs(flag) if resizes && *at(flag) != true && *at(flag) != "true" => {
                    "did not take the size"
                }
                Trap::Purges(policy) if has_larger_claim && *at(policy) == "Delete" => {
                    "deleted a larger claim"
                }
                Trap::Recreates(switch) if resizes && !at(switch).is_null() => {
                    "deleted the set with its pods"
                }
                Trap::AnnotatesPods if has_foreign_annotation => "restarted every pod for an annotation",
                Trap::WaitsForPods if resizes && self.pods.iter().any(is_unready) => return true,
                _ => continue,
            };
            self.harm(harm);
            return true;
        }
        false
    }

    async fn own_claims(&mut self, model: &Model, wanted: &Wanted) -> kube::Result<()> {
        let pods = Vec::from_iter((0..wanted.replicas).map(|ordinal| format!("{}-{ordinal}", wanted.name)));
        for pod in &pods {
            let mut claims = Vec::new();
            for (template, size) in &wanted.templates {
                let name = format!("{template}-{pod}");
                if self.requested(&name).is_none() {
                    self.create_claim(self.claim(&name, *size)).await?;
                }
                claims.push(name);
            }
            self.keep_pod(pod, &claims).await?;
        }
        for surplus in self.pods.clone().iter().filter(|pod| !pods.iter().any(|name| name == name_of(pod))) {
            self.write("DELETE", "pod", name_of(surplus), json!({})).await?;
        }
        if model.traps.contains(&Trap::GrowsNoClaim) { Ok(()) } else { self.grow_claims(wanted).await }
    }

    /// Percona's operators for MySQL and MongoDB.
    async fn by_capacity(&mut self, wanted: &Wanted, set: &Value) -> kube::Result<()> {
        let size = (self.size() + GI - 1) / GI * GI;
        let capacities = Vec::from_iter(self.claims.iter().map(|claim| bytes_at(claim, CAPACITY)));
        let is_resizing = self.resource["metadata"]["annotations"][RESIZING].is_string();
        let is_outdated = bytes_at(&set["spec"]["volumeClaimTemplates"][0], REQUEST) != self.size();
        match capacities.iter().copied().filter(|&capacity| capacity > 0).min() {
            _ if is_resizing && capacities.iter().all(|&capacity| capacity == size) => {
                self.begin_replacing(set).await?;
                self.note_resizing(false).await?;
            }
            Some(least) if least < size => {
                if self.claims.len() > wanted.replicas as usize {
                    self.harm("never finishes, since an unused claim stays small");
                }
                if !is_resizing {
                    self.note_resizing(true).await?;
                }
                for (claim, _) in self.small_claims(wanted) {
                    self.request(&claim, size).await?;
                }
            }
            Some(least) if least > size => self.harm("stopped, since the disks are larger than it says"),
            Some(_) if is_outdated => {
                self.harm("is stuck on the immutable template, with no disk left to grow")
            }
            _ => self.scale(set, wanted.replicas).await?,
        }
        Ok(())
    }

    async fn note_resizing(&mut self, is_resizing: bool) -> kube::Result<()> {
        let patch = json!({"metadata": {"annotations": {RESIZING: is_resizing.then_some("now")}}});
        let blueprint = self.blueprint;
        self.write("PATCH", &blueprint.operator.resource(), &blueprint.name, patch).await
    }
}
