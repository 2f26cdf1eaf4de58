//! Follows the name of a Deployment, a Job or the like to the claim that it mounts.

use super::Intake;
use crate::{
    engine::outside::{Kubernetes, Outside},
    kubernetes::Look,
    resize::{
        check::Request,
        kinds::{self, BuiltIn},
        mounts,
        reason::{Reason, Refusal},
        resolve::{self, Found},
    },
};

impl<O: Outside> Intake<O> {
    /// A name without a kind means a workload only where it means nothing else.
    pub(super) async fn find_by_any_name(
        &self,
        request: &Request,
        claims_from_cache: bool,
    ) -> Result<(Found, Look), Refusal> {
        let workloads = resolve::controller_kinds(&request.kind, &[]);
        let (first, otherwise) =
            if request.kind.is_empty() { (Vec::new(), workloads) } else { (workloads, Vec::new()) };
        if let Some(found) = self.find_mounted(request, &first).await? {
            return Ok(found);
        }
        let direct = self.find(request, claims_from_cache).await;
        let kinds = match &direct {
            Ok((_, Look { cluster: Some(cluster), .. })) => {
                resolve::controller_kinds(&request.kind, &[cluster])
            }
            Err(refusal) if refusal.reason == Reason::ClusterNotFound => otherwise,
            _ => Vec::new(),
        };
        self.find_mounted(request, &kinds).await?.map_or(direct, Ok)
    }

    async fn find_mounted(
        &self,
        request: &Request,
        kinds: &[BuiltIn],
    ) -> Result<Option<(Found, Look)>, Refusal> {
        let Request { namespace, cluster: name, .. } = request;
        if kinds.is_empty() {
            return Ok(None);
        }
        self.require_cache()?;
        let controllers = match self.kubernetes.controllers_named(namespace, name, kinds).await {
            Err(error) if error.has_code(403) && request.kind.is_empty() => Vec::new(),
            answer => answer?,
        };
        let chosen = [request.claim.as_str(), request.volume.as_str()];
        let claim = self
            .kubernetes
            .cached(namespace, &[], |world| mounts::only_claim(world, &controllers, &chosen))?;
        match (claim, controllers.first()) {
            (Some(claim), _) => {
                let by_claim = Request { cluster: claim, kind: kinds::CLAIM.kind.into(), ..request.clone() };
                self.find(&by_claim, false).await.map(Some)
            }
            (None, Some(controller))
                if !request.kind.is_empty() && controller.kind != kinds::STATEFUL_SET =>
            {
                let message = format!("{} {namespace}/{name} mounts no claim", controller.kind.kind);
                Err(Refusal::new(Reason::VolumeNotFound, message))
            }
            (None, _) => Ok(None),
        }
    }
}
