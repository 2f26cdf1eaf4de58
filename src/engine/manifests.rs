//! A size that a manifest asks for goes through the same intake as a call: once as a dry run while the
//! webhook holds the update, and once for real when the annotation has been stored.

use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    intake::{Intake, disabled},
    outside::{Clock, Kubernetes, Outside, timeout},
};
use crate::{
    resize::{
        check::{self, Request},
        manifests::{Need, Seal, Wish, need_of},
        plan::Mode,
        reason::{Reason, Refusal, plain},
        resolve,
    },
    store::{RequestKey, Stored},
};

/// How far a wish could be checked.
#[derive(Debug, PartialEq, Eq)]
pub enum Vetted {
    Wholly,
    /// Only against the cache, for this cause. The rest comes before its plan does.
    Partly(String),
    /// The disks are larger already, which the cache did not show. It holds the refusal's message.
    Needless(String),
}

impl<O: Outside> Intake<O> {
    /// A manifest has no way to set an option, so it gets none.
    fn request_for(&self, Wish { cluster, volume, size }: &Wish, user: &str) -> Request {
        Request {
            requested_by: plain(user),
            reason: format!("the applied manifest asks for {size}"),
            ..Request::exact(cluster, volume, Some(*size), self.mode.unwrap_or(Mode::Pvc))
        }
    }

    /// Stores nothing. Without Postgres, or once `patience` has run out, it goes by the cache.
    pub async fn vet(&self, wish: &Wish, user: &str, patience: Duration) -> Result<Vetted, Refusal> {
        self.mode.ok_or_else(disabled)?;
        self.require_cache()?;
        let request = self.request_for(wish, user);
        let rehearsal = async {
            match self.resize(&request, None, true).await {
                // The wish is going to wait for that plan, and can be judged as if it took its place.
                Err(no) if no.reason == Reason::PlanInProgress => {
                    self.resize(&Request { replace: true, ..request.clone() }, None, true).await
                }
                answer => answer,
            }
        };
        let cause = match timeout(&self.clock, patience, rehearsal).await {
            Some(Ok(_)) => return Ok(Vetted::Wholly),
            Some(Err(no)) if no.reason == Reason::ShrinkNotSupported => {
                return Ok(Vetted::Needless(no.message));
            }
            Some(Err(refusal)) if !refusal.reason.is_passing() => return Err(refusal),
            Some(Err(refusal)) => refusal.reason.to_string(),
            None => "no answer in time".to_owned(),
        };
        let cluster = self.kubernetes.cached(&request.namespace, &[], |world| world.cluster(&wish.cluster));
        if let Some(cluster) = &cluster {
            let volume = resolve::volume(cluster, &wish.volume, &[])?;
            let intent = check::intent(&request, cluster, volume)?;
            match check::begin(&request, intent, cluster, volume, &self.policy, self.clock.now()) {
                // The cache knows neither the sources' settings nor where the webhook applies.
                Err(no) if !matches!(no.reason, Reason::UnsafeForSource | Reason::ManagedByGitops) => {
                    return Err(no);
                }
                _ => {}
            }
        }
        Ok(Vetted::Partly(cause))
    }

    /// Gives the wish's one plan, which may have ended long ago, or `None` if it needs none.
    pub async fn fulfil(&self, wish: &Wish, seal: Option<&Seal>) -> Result<Option<Stored>, Refusal> {
        let Wish { cluster: id, volume, size } = wish;
        let (need, first_claim) = self.kubernetes.cached(&id.namespace, &[], |world| {
            let cluster = world.cluster(id);
            let first = cluster.as_ref().and_then(|it| Some(it.members().next()?.claim.meta.uid.clone()));
            (need_of(world, id, volume, *size), first)
        });
        if need == Need::Nothing {
            return Ok(None);
        }
        let request = self.request_for(wish, seal.map_or("anonymous", |seal| &seal.user));
        // Every replica derives the same id, before and after a crash. Without a seal, only its claims
        // tell a cluster from an earlier one of that name.
        let occasion = seal.map(|seal| seal.signature.clone()).or(first_claim);
        let fingerprint = Sha256::digest(json!([id, volume, size, occasion]).to_string()).to_vec();
        let digits: String = fingerprint.iter().map(|byte| format!("{byte:02x}")).collect();
        let (requested_by, request_id) = (request.requested_by.clone(), format!("manifest/{digits}"));
        self.resize(&request, Some(&RequestKey { requested_by, request_id, fingerprint }), false)
            .await
            .map(Some)
    }
}
