//! Refuses a cluster whose owner Headroom cannot work with, and says who else has a say in its claims.

use crate::resize::{
    cluster::{Cluster, Owner, Stranger, Volume},
    objects::Instead,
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
    if let Some(stranger) = &cluster.stranger {
        check_stranger(intent, stranger)?;
        let message = format!("{id} is managed by {}. Only the claims change", stranger.description);
        progress.notice(Notice::OwnerLeftAlone, message);
    }
    cluster.notices.iter().for_each(|notice| progress.notice(Notice::OwnerLeftAlone, notice));

    let Owner::Operator(definition, _) = &cluster.owner else { return Ok(()) };
    let Definition { operator, kind, procedure, .. } = definition.as_ref();
    if volume.claims_only && volume.declared.unwrap_or_default() < intent.target() {
        let usual = format!("{operator} cannot follow a new one, and may stop reconciling");
        let message = format!(
            "{id} keeps its old size for volume {}, and should: {}. New replicas will start small",
            volume.name,
            volume.terms.because(Instead::ClaimsOnly).unwrap_or(&usual)
        );
        progress.notice(Notice::OwnerLeftAlone, message);
    }
    // Leaving the option out is no way out where the resource forbids all growth.
    let could_raise = !volume.claims_only && volume.terms.forbids_growth().is_none();
    if intent.claims_only && *procedure == Procedure::ResourceOnly && could_raise {
        let message = format!(
            "growing only the claims of {id} would leave {operator} unable to reconcile it; leave out claims_only, so that its {kind} is raised"
        );
        return Err(Refusal::new(Reason::UnsafeForOwner, message));
    }
    Ok(())
}

/// `claims_only` gets past a stranger, unless that is an operator which must grow the claims itself.
/// The way out is the same with and without the option, so that one refusal never leads to another.
fn check_stranger(intent: &Intent, stranger: &Stranger) -> Result<(), Refusal> {
    let Stranger { description, definition, advice } = stranger;
    let claims_only_is_safe =
        definition.as_ref().is_none_or(|known| known.procedure != Procedure::ResourceOnly);
    if intent.claims_only && claims_only_is_safe {
        return Ok(());
    }
    let advice = advice.as_deref().unwrap_or("check Headroom's role and its --owners file");
    let way_out = match definition {
        None => {
            "describe that owner in the --owners file, or set claims_only if it tolerates claims that grow"
                .to_owned()
        }
        Some(_) if claims_only_is_safe => format!("{advice}, or set claims_only to grow just the claims"),
        Some(_) => format!("that operator does not tolerate claims that others grow, so {advice}"),
    };
    let reason = if intent.claims_only { Reason::UnsafeForOwner } else { Reason::UnknownOwner };
    Err(Refusal::new(reason, format!("{} is managed by {description}; {way_out}", intent.cluster))
        .with("owner", description)
        .with("claimsOnlySafe", claims_only_is_safe))
}
