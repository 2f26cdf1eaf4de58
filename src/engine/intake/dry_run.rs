//! Asks EC2, the namespace's limits and the API server whether they would let a plan through.

use futures::future::join_all;

use super::{Intake, NewPlan, gather::Facts};
use crate::{
    engine::outside::{Disks, Kubernetes, Outside, describe_disks, read_budget},
    kubernetes::Terms,
    resize::{
        check::{self, Draft},
        plan::Plan,
        reason::{Reason, Refusal},
        step::{Action, Observed, Sent},
    },
};

impl<O: Outside> Intake<O> {
    pub(super) async fn dry_run(&self, plan: Plan, facts: &Facts<'_>) -> Result<NewPlan, Refusal> {
        let (cluster, volume) = (&*facts.cluster, &facts.volume);
        // Which disks matter depends on what the plan does with the owner, so they could not be gathered.
        let disks = describe_disks(self.ebs.as_ref(), &plan, Some(cluster), plan.create_time).await;
        let seen = Observed { live: true, disks, ..Observed::default() };
        let draft =
            check::draft(plan, &seen, cluster, volume, &self.policy).map_err(|no| self.in_region(no))?;

        let budget = read_budget::<O, Refusal>(&self.store, &self.kubernetes, cluster);
        let (budget, answers) = tokio::join!(budget, self.send_dry_runs(&draft, &seen, facts));
        let (budget, reserved) = budget?;
        // Before the dry runs' verdict, since this refusal has the numbers.
        budget.check(&draft.plan, &reserved)?;
        let answers = answers?;

        // A patch names the claim's UID and version, so its dry run passes only if they are current.
        let current = (draft.rehearsals.iter().zip(&answers))
            .filter(|(action, sent)| matches!((action, sent), (Action::Request { .. }, Sent::Applied)));
        let claims_are_current = current.count() == cluster.members().count();
        let plan = draft.finish(&answers, cluster, volume)?;
        let replaces = facts.rivals.iter().map(|rival| rival.plan.id).collect();
        Ok(NewPlan { plan, grant: None, turn: None, replaces, budget, reserved, claims_are_current })
    }

    /// Gives the API server's answers, in the order of the draft's rehearsals.
    async fn send_dry_runs(
        &self,
        draft: &Draft,
        seen: &Observed,
        facts: &Facts<'_>,
    ) -> Result<Vec<Sent>, Refusal> {
        if let Some(ebs) = &self.ebs {
            for (id, change) in check::changes(&draft.plan, seen) {
                ebs.dry_run(&id, &change).await.map_err(|fault| fault.refusal(id.as_str()))?;
            }
        }
        let terms = Terms {
            namespace: &facts.cluster.id.namespace,
            look: facts.look,
            copy: None,
            dry_run: true,
            deadline: None,
        };
        Ok(join_all(draft.rehearsals.iter().map(|action| self.kubernetes.send(action, terms))).await)
    }

    /// A missing disk usually means the wrong region, which the checks do not know.
    fn in_region(&self, mut refusal: Refusal) -> Refusal {
        let Some(ebs) = self.ebs.as_ref().filter(|_| refusal.reason == Reason::DiskNotFound) else {
            return refusal;
        };
        refusal.message += &format!(" (it asked {})", ebs.region());
        refusal.with("region", ebs.region())
    }
}
