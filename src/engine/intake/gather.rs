//! Finds the cluster that a request names, and gathers what is known of it.

use std::borrow::Cow;

use super::{Halt, Intake};
use crate::{
    engine::outside::{Kubernetes, Outside, Sets, Store},
    kubernetes::{Look, Purpose},
    resize::{
        check::{self, Request},
        cluster::{Cluster, Volume},
        objects::{AttributesClass, split_ordinal},
        plan::{Intent, Mode},
        reason::{Reason, Refusal},
        resolve::{self, Found},
        world::World,
    },
    store::Stored,
};

pub struct Facts<'a> {
    pub look: &'a Look,
    pub cluster: Cow<'a, Cluster>,
    pub volume: Volume,
    pub intent: Intent,
    /// The one that the request names, if it exists.
    pub attributes_class: Option<AttributesClass>,
    /// The active plans on the volume or on any of its claims.
    pub rivals: Vec<Stored>,
}

impl<O: Outside> Intake<O> {
    pub(super) async fn gather<'a>(
        &self,
        request: &Request,
        found: &Found,
        look: &'a Look,
    ) -> Result<Facts<'a>, Halt> {
        let cluster = check::narrow(request, look.cluster.as_ref().ok_or(Halt::Outdated)?)?;
        let volume = resolve::volume(&cluster, &request.volume, &found.through)?.clone();
        let intent = check::intent(request, &cluster, &volume)?;
        let uids: Vec<_> = volume.members.iter().map(|member| member.claim.meta.uid.as_str()).collect();
        let rivals = self.store.rivals(&intent, &uids).await?;
        let attributes_class = self.attributes_class(request.attributes_class.as_deref()).await?;
        Ok(Facts { look, cluster, volume, intent, attributes_class, rivals })
    }

    pub async fn attributes_class(&self, name: Option<&str>) -> Result<Option<AttributesClass>, Refusal> {
        match name {
            Some(name) => Ok(self.kubernetes.attributes_class(name).await?),
            None => Ok(None),
        }
    }

    /// The cache gives a first guess at what the name means. Anything but a plain answer is asked again
    /// of the API server, and so is the cluster itself.
    pub(super) async fn find(
        &self,
        request: &Request,
        claims_from_cache: bool,
    ) -> Result<(Found, Look), Refusal> {
        let Request { namespace, cluster: name, kind, .. } = request;
        if !self.kubernetes.serves(namespace) {
            let message = format!(
                "this server works only in the namespaces given to --namespaces, and {namespace} is not one"
            );
            return Err(Refusal::new(Reason::ClusterNotFound, message));
        }
        self.require_cache()?;
        let purpose = Purpose::Check(request.mode);
        let named = |world: &World<'_>| resolve::cluster(world, name, kind);

        // A StatefulSet that is there and is named itself is in no plan's gap.
        let plain = self.kubernetes.cached(namespace, &[], named).ok();
        let plain = plain.filter(|found| found.id.is_set() && found.id.name == *name);
        let first = if claims_from_cache && request.mode == Mode::Pvc { Purpose::Rehearsal } else { purpose };
        if let Some(confirmed) = self.confirm_guess(plain, &[], first).await? {
            return Ok(confirmed);
        }
        let mut replaced = self.store.sets_being_replaced(namespace).await?;
        // A claim that looks single may belong to a StatefulSet that the cache has yet to hear of.
        let is_sure = |found: &Found| !found.id.is_claim() || split_ordinal(&found.id.name).is_none();
        let guess = self.kubernetes.cached(namespace, &replaced, named).ok().filter(is_sure);
        if let Some(confirmed) = self.confirm_guess(guess, &replaced, purpose).await? {
            return Ok(confirmed);
        }
        let mut found = self.kubernetes.survey(namespace, &replaced, named).await?;
        if !found.as_ref().is_ok_and(is_sure) {
            // A gap may have opened since the plans were read.
            let since = self.store.sets_being_replaced(namespace).await?;
            if since.iter().any(|set| !replaced.contains(set)) {
                replaced = since;
                found = self.kubernetes.survey(namespace, &replaced, named).await?;
            }
        }
        let found = found?;
        let look = self.kubernetes.look(&found.id, &replaced, purpose).await?;
        Ok((found, look))
    }

    /// `None` unless the API server shows the guess to be a cluster that Headroom can work with.
    async fn confirm_guess(
        &self,
        guess: Option<Found>,
        replaced: &Sets,
        purpose: Purpose<'_>,
    ) -> Result<Option<(Found, Look)>, Refusal> {
        let Some(found) = guess else { return Ok(None) };
        match self.kubernetes.look(&found.id, replaced, purpose).await {
            Ok(look) if look.cluster.as_ref().is_some_and(|cluster| cluster.stranger.is_none()) => {
                Ok(Some((found, look)))
            }
            Err(error) if !error.is_definite() => Err(error.into()),
            _ => Ok(None),
        }
    }

    /// Reads the claims that `look` took from the cache, with their volumes and classes.
    pub(super) async fn confirm_cached_claims(
        &self,
        request: &Request,
        found: &Found,
        look: &Look,
    ) -> Result<(), Halt> {
        let fresh = self.kubernetes.look(&found.id, &[], Purpose::Check(request.mode)).await?;
        let claims = |look: &Look| -> Vec<_> {
            let members = look.cluster.iter().flat_map(Cluster::members);
            members.map(|member| (member.claim.clone(), member.pv.clone(), member.class.clone())).collect()
        };
        if claims(&fresh) == claims(look) { Ok(()) } else { Err(Halt::Outdated) }
    }

    /// `look` came before the rivals were read, so it may show a size that one of them has since taken back.
    /// A worker would see that, but none follows a request that has nothing to do.
    pub(super) async fn confirm_declared_sizes(
        &self,
        request: &Request,
        found: &Found,
        look: &Look,
    ) -> Result<(), Halt> {
        let replaced = self.store.sets_being_replaced(&request.namespace).await?;
        let fresh = self.kubernetes.look(&found.id, &replaced, Purpose::Check(request.mode)).await?;
        let declared = |look: &Look| {
            Vec::from_iter(look.cluster.iter().flat_map(|it| &it.volumes).map(|it| it.declared))
        };
        if declared(&fresh) == declared(look) { Ok(()) } else { Err(Halt::Outdated) }
    }

    pub fn require_cache(&self) -> Result<(), Refusal> {
        let message = "this replica has not finished reading Kubernetes; try again in a moment, and if it lasts see its log";
        if self.kubernetes.is_cache_ready() {
            Ok(())
        } else {
            Err(Refusal::new(Reason::CacheNotReady, message))
        }
    }
}
