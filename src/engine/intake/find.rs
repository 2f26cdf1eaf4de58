//! Finds the cluster that a request names, and looks at it.

use std::sync::Arc;

use super::Intake;
use crate::{
    kubernetes::{Look, Purpose},
    resize::{
        check::Request,
        objects::{StatefulSet, split_ordinal},
        reason::{Reason, Refusal},
        resolve::{self, Found},
    },
};

impl Intake {
    /// The cache gives a first guess at what the name means. Anything but a plain answer is asked again
    /// of the API server, and so is the cluster itself.
    /// `first` is the purpose of the look at a plain StatefulSet.
    pub(super) async fn find(&self, request: &Request, first: Purpose<'_>) -> Result<(Found, Look), Refusal> {
        let Request { namespace, cluster: name, kind, .. } = request;
        if !self.kubernetes.serves(namespace) {
            let message = format!(
                "this server works only in the namespaces given to --namespaces, and {namespace} is not one"
            );
            return Err(Refusal::new(Reason::ClusterNotFound, message));
        }
        self.require_cache()?;
        let purpose = Purpose::Check(request.mode);
        let guess = |ghosts: &[_]| {
            self.kubernetes.cache.world(namespace, ghosts, |world| resolve::cluster(world, name, kind)).ok()
        };
        // A StatefulSet that is there and is named itself is in no plan's gap.
        let plain = guess(&[]).filter(|found| found.id.is_set() && found.id.name == *name);
        if let Some(confirmed) = self.confirm(plain, &[], first).await? {
            return Ok(confirmed);
        }
        let mut ghosts =
            self.store.sets_being_replaced(namespace).await?.remove(namespace).unwrap_or_default();
        // A claim that looks single may belong to a StatefulSet that the cache has yet to hear of.
        let is_sure = |found: &Found| !found.id.is_claim() || split_ordinal(&found.id.name).is_none();
        if let Some(confirmed) = self.confirm(guess(&ghosts).filter(is_sure), &ghosts, purpose).await? {
            return Ok(confirmed);
        }
        let mut found =
            self.kubernetes.survey(namespace, &ghosts, |world| resolve::cluster(world, name, kind)).await?;
        if !found.as_ref().is_ok_and(is_sure) {
            // A gap may have opened since the plans were read.
            let since =
                self.store.sets_being_replaced(namespace).await?.remove(namespace).unwrap_or_default();
            if since.iter().any(|ghost| !ghosts.contains(ghost)) {
                ghosts = since;
                found = self
                    .kubernetes
                    .survey(namespace, &ghosts, |world| resolve::cluster(world, name, kind))
                    .await?;
            }
        }
        let found = found?;
        let look = self.kubernetes.look(&found.id, &ghosts, purpose).await?;
        Ok((found, look))
    }

    /// `None` unless the API server shows the guess to be a cluster that Headroom can work with.
    async fn confirm(
        &self,
        guess: Option<Found>,
        ghosts: &[Arc<StatefulSet>],
        purpose: Purpose<'_>,
    ) -> Result<Option<(Found, Look)>, Refusal> {
        let Some(found) = guess else { return Ok(None) };
        match self.kubernetes.look(&found.id, ghosts, purpose).await {
            Ok(look) if look.cluster.as_ref().is_some_and(|cluster| cluster.stranger.is_none()) => {
                Ok(Some((found, look)))
            }
            Err(error) if !error.is_definite() => Err(error.into()),
            _ => Ok(None),
        }
    }
}
