//! Where a source still holds a smaller size than a volume has been grown to, and what to write there.

use super::{
    cluster::{Cluster, Member, Owner, Volume},
    inventory::Object,
    manifests::grown_size,
    next_apply::harm_of_changing,
    size::Size,
    size_fields::SizeField,
    sources::{Effect, NextApply, Source},
};

/// One field of one object.
pub struct Drift {
    pub volume: String,
    pub kind: String,
    pub group: String,
    pub name: String,
    /// Outermost first, and never empty.
    pub sources: Vec<Source>,
    pub field: SizeField,
    pub held: Size,
    /// What the source should hold.
    pub size: Size,
    pub is_certain: bool,
    /// Set where writing that size now would fail or do harm.
    pub caution: Option<String>,
}

pub fn of(cluster: &Cluster, volume: &Volume) -> Vec<Drift> {
    let grown = |members: &[Member]| Some(grown_size(members).unwrap_or_default());
    of_owner(cluster, volume, grown).into_iter().chain(of_claims(cluster, volume)).collect()
}

fn of_claims(cluster: &Cluster, volume: &Volume) -> Vec<Drift> {
    let mut found = Vec::new();
    for Member { claim, pv, .. } in &volume.members {
        let mut check = |object: Object, kind| {
            let field = object.size_fields().pop();
            found.extend(
                field.and_then(|field| behind(cluster, volume, &object, (kind, ""), field, Some(Size::ZERO))),
            );
        };
        if !claim.meta.sources.is_empty() {
            check(Object::Claim(claim.clone()), "PersistentVolumeClaim");
        }
        if let Some(pv) = pv.as_ref().filter(|pv| !pv.meta.sources.is_empty()) {
            check(Object::PersistentVolume(pv.clone()), "PersistentVolume");
        }
    }
    found
}

/// What must change before the webhook is turned off. A source must then hold the very size that its owner
/// declares, even where the claims are larger.
pub fn without_webhook(cluster: &Cluster, volume: &Volume) -> Vec<Drift> {
    let mut found = Vec::from_iter(of_owner(cluster, volume, |_| None));
    found.extend(of_claims(cluster, volume));
    found
}

/// `grown` gives the size to which the volume has grown, if the source should hold that.
fn of_owner(cluster: &Cluster, volume: &Volume, grown: fn(&[Member]) -> Option<Size>) -> Option<Drift> {
    let object = match &cluster.owner {
        // What a stranger makes has only copies of the marks that the stranger's resource has.
        _ if cluster.meta().sources.is_empty() || cluster.stranger.is_some() => return None,
        Owner::Claim(_) => return None,
        Owner::Set(set) => Object::StatefulSet(set.clone()),
        Owner::Operator(_, resource) => Object::Resource(resource.clone()),
    };
    let field = object.size_fields().into_iter().find(|field| field.volume == volume.name)?;
    let (kind, grown) = ((cluster.id.kind.as_str(), cluster.id.group.as_str()), grown(&volume.members));
    let mut drift = behind(cluster, volume, &object, kind, field, grown)?;
    drift.caution = caution(cluster, &drift);
    Some(drift)
}

/// `None` unless the source holds less than the live field or `at_least`. Without `at_least`, more counts too.
fn behind(
    cluster: &Cluster,
    volume: &Volume,
    object: &Object,
    (kind, group): (&str, &str),
    field: SizeField,
    at_least: Option<Size>,
) -> Option<Drift> {
    let meta = object.meta();
    let noted = meta.held.as_ref().and_then(|held| Some((*held.sizes.get(&field.path)?, held.is_certain)));
    let (held, is_certain) = noted.unwrap_or((field.size, true));
    let size = field.size.max(at_least.unwrap_or_default());
    if held == size || (held > size && at_least.is_some()) {
        return None;
    }
    let is_copy = |source: &Source| matches!(object, Object::Claim(_)) && cluster.has_copied(source);
    let sources = Vec::from_iter(meta.sources.iter().filter(|source| !is_copy(source)).cloned());
    let (volume, kind, group, name) = (volume.name.clone(), kind.into(), group.into(), meta.name.clone());
    (!sources.is_empty()).then_some(Drift {
        volume,
        kind,
        group,
        name,
        sources,
        field,
        held,
        size,
        is_certain,
        caution: None,
    })
}

/// Applying the size that an object already has changes nothing. Any other is a change of the owner.
fn caution(cluster: &Cluster, Drift { field, size, sources, .. }: &Drift) -> Option<String> {
    let kind: fn(&NextApply) -> Effect =
        if cluster.id.is_set() { |on| on.statefulset } else { |on| on.resource };
    let webhook_takes_it = sources.iter().all(|source| source.is_harmless(kind, cluster.meta().webhook));
    let harm = match &cluster.owner {
        _ if field.size == *size || webhook_takes_it => return None,
        Owner::Operator(definition, _) => harm_of_changing(definition)?,
        _ => "Kubernetes refuses the update, and a tool that forces then deletes the pods".into(),
    };
    Some(format!(
        "Do not write {size} yet. {} itself still declares {}, and if its source changes that, {harm}. \
         Resize it to {size} first. Write the size only if that plan changes the {}; if not, its notice says why",
        cluster.id, field.size, cluster.id.kind
    ))
}
