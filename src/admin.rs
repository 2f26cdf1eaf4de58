//! `headroom admin`: the way out of a plan that cannot put its StatefulSet back, or that no replica can run.
//!
//! These need the database itself, because the saved copy can hold secrets and never goes over gRPC.

use std::io::Write;

use anyhow::{Context, bail};
use clap::{Args, Subcommand};

use crate::{
    database_args::DatabaseArgs,
    resize::{
        plan::{PlanId, State, Stopping},
        reason::Failure,
    },
    store::Store,
};

#[derive(Args)]
pub struct Admin {
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the StatefulSet that a plan has saved, ready for `kubectl create -f -`
    SavedStatefulset { plan_id: PlanId },
    /// Print the saved StatefulSet, then fail the plan without putting anything back
    Abandon { plan_id: PlanId },
}

pub async fn run(Admin { database, command }: Admin) -> anyhow::Result<()> {
    let store = Store::new(&database.url()?, 1)?;
    let (Command::SavedStatefulset { plan_id } | Command::Abandon { plan_id }) = command;
    let stored = store.plan(plan_id).await?.with_context(|| format!("there is no plan {plan_id}"))?;
    let abandon = matches!(command, Command::Abandon { .. });
    let is_opaque = stored.opaque.is_some() && !stored.plan.state.has_ended();
    if abandon
        && (stored.plan.state.has_ended() || stored.plan.progress.stopping() == Stopping::AtOnce)
        && !is_opaque
    {
        bail!(
            "plan {plan_id} is {} and has nothing to put back; CancelPlan stops an active plan",
            stored.plan.state
        );
    }

    // Abandoning erases the copy, so it must be safely out first.
    match store.saved_statefulset(plan_id).await? {
        Some(copy) => {
            let mut out = std::io::stdout().lock();
            writeln!(out, "{copy}").and_then(|()| out.flush()).context("cannot print the StatefulSet")?;
        }
        None if abandon => {}
        None => bail!(
            "plan {plan_id} is {} and holds no StatefulSet; a copy is kept only while one is being replaced",
            stored.plan.state
        ),
    }
    if abandon {
        let plan = store.abandon(plan_id).await?.map(|stored| stored.plan);
        match plan.filter(|plan| plan.state == State::Failed).and_then(|plan| plan.progress.error) {
            Some(_) if is_opaque => eprintln!(
                "the plan is abandoned, and this release cannot tell what it had changed: check that its StatefulSet \
                 exists, that its whenDeleted policy is as it should be, and that its operator is not paused"
            ),
            Some(error) if error.reason == Failure::Abandoned => eprintln!("{}", error.message),
            _ => bail!("plan {plan_id} has put everything back meanwhile, and was not abandoned"),
        }
    }
    Ok(())
}
