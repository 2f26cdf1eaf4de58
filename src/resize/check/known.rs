//! Refuses a cluster whose owner Headroom cannot work with.

use crate::resize::{
    cluster::{Cluster, Owner, Volume},
    owners::{Definition, Procedure},
    plan::{Intent, Progress},
    reason::{Notice, Reason, Refusal},
};

pub fn check_known(
    progress: &mut Progress,
    intent: &Intent,
    cluster: &Cluster,
    volume: &Volume,
) -> Result<(), Refusal> {
    let id = &cluster.id;
    cluster.notices.iter().for_each(|notice| progress.notice(Notice::OwnerLeftAlone, notice));
    if volume.claims_only {
        return Ok(());
    }
    let definition = match (&cluster.stranger, &cluster.owner) {
        (Some(stranger), _) if !intent.claims_only => {
            let harmful =
                stranger.definition.as_ref().is_some_and(|known| known.procedure == Procedure::ResourceOnly);
            let way_out = match &stranger.definition {
                Some(_) if harmful => "check Headroom's role and its --owners file",
                Some(_) => {
                    "check Headroom's role and its --owners file, or set claims_only to grow just the claims"
                }
                None => {
                    "describe that owner in the --owners file, or set claims_only if it tolerates claims that grow"
                }
            };
            let message = format!("{id} is managed by {}; {way_out}", stranger.description);
            return Err(Refusal::new(Reason::UnknownOwner, message).with("owner", &stranger.description));
        }
        (Some(stranger), _) => stranger.definition.as_ref(),
        (None, Owner::Operator(definition, _)) => Some(definition),
        (None, _) => None,
    };
    match definition.map(AsRef::as_ref).filter(|definition: &&Definition| {
        intent.claims_only && definition.procedure == Procedure::ResourceOnly
    }) {
        Some(Definition { operator, kind, .. }) => Err(Refusal::new(
            Reason::UnsafeForOwner,
            format!(
                "growing only the claims of {id} would leave {operator} unable to reconcile it; leave out claims_only, so that its {kind} is raised"
            ),
        )),
        _ => Ok(()),
    }
}
