//! What a request would come to, by the cache alone. It serves whoever asks about thousands of volumes.

use super::Intake;
use crate::{
    engine::outside::{Clock, Kubernetes, Outside, read_budget},
    resize::{
        check::{self, Budget, Request, Reservation},
        cluster::{Cluster, Volume},
        objects::AttributesClass,
        plan::Plan,
        reason::Refusal,
        step::Observed,
    },
};

/// The limits of the namespace that was last asked about, so that a walk through clusters reads each once.
#[derive(Default)]
pub struct Limits(Option<(String, Budget, Vec<Reservation>)>);

impl<O: Outside> Intake<O> {
    /// Makes every check but the dry runs. The plan is good for showing, and cannot be committed.
    pub async fn foresee(
        &self,
        request: &Request,
        (cluster, volume): (&Cluster, &Volume),
        class: Option<&AttributesClass>,
        limits: &mut Limits,
    ) -> Result<Plan, Refusal> {
        let intent = check::intent(request, cluster, volume)?;
        check::check_attributes(&intent, class, cluster, volume)?;
        let plan = check::begin(request, intent, cluster, volume, &self.policy, self.clock.now())?;
        let draft = check::draft(plan, &Observed::default(), cluster, volume, &self.policy)?;
        let plan = draft.finish(&[], cluster, volume)?;
        match self.limits_of(cluster, limits).await? {
            (budget, reserved) if budget.has_quota() => budget.check(&plan, reserved)?,
            // Without a quota, a budget holds the claims of just one cluster.
            (budget, _) => self.kubernetes.count_claims(cluster, budget.clone()).await?.check(&plan, &[])?,
        }
        Ok(plan)
    }

    pub async fn limits_of<'a>(
        &self,
        cluster: &Cluster,
        Limits(last): &'a mut Limits,
    ) -> Result<(&'a Budget, &'a [Reservation]), Refusal> {
        let current = match last.take().filter(|(namespace, ..)| *namespace == cluster.id.namespace) {
            Some(current) => current,
            None => {
                let (budget, reserved) =
                    read_budget::<O, Refusal>(&self.store, &self.kubernetes, cluster).await?;
                (cluster.id.namespace.clone(), budget, reserved)
            }
        };
        let (_, budget, reserved) = last.insert(current);
        Ok((budget, reserved))
    }
}
