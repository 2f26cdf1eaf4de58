//! Whether a plan's VolumeAttributesClass goes into the claim template too, for the replicas to come.

use super::{
    cluster::{Cluster, Owner, Volume},
    objects::StatefulSet,
    plan::{Intent, Progress},
    reason::Notice,
};

/// The class that the successor of `set` is to name, if it does not name it already.
///
/// The webhook keeps only sizes, so a source's next apply would fail on a class that it does not have.
pub fn due<'a>(intent: &'a Intent, cluster: &Cluster, set: &StatefulSet, template: &str) -> Option<&'a str> {
    let is_free = cluster.id.is_set() && (set.meta.sources.is_empty() || intent.override_source);
    intent.attributes_class.as_deref().filter(|&class| is_free && !names(set, template, class))
}

pub fn is_due(intent: &Intent, cluster: &Cluster, volume: &Volume) -> bool {
    cluster
        .templates(volume)
        .any(|(workload, template, _)| due(intent, cluster, &workload.set, template).is_some())
}

/// Says that the owner stays without the plan's class, if it does.
pub fn note_left_out(progress: &mut Progress, intent: &Intent, cluster: &Cluster, volume: &Volume) {
    let Some(class) = &intent.attributes_class else { return };
    let advice = match &cluster.owner {
        Owner::Claim(_) => return,
        Owner::Set(_) if cluster.templates(volume).all(|(it, name, _)| names(&it.set, name, class)) => return,
        Owner::Set(set) => set.meta.sources.first().map_or(String::new(), |source| {
            format!(", since {source} could not apply a template that differs from its own")
        }),
        Owner::Operator(..) => ", unless it names that already".into(),
    };
    let message = format!(
        "{} is not given VolumeAttributesClass {class}, so new replicas will start without it{advice}",
        cluster.id
    );
    progress.notice(Notice::OwnerLeftAlone, message);
}

fn names(set: &StatefulSet, template: &str, class: &str) -> bool {
    set.templates.iter().any(|it| it.name == template && it.attributes_class.as_deref() == Some(class))
}
