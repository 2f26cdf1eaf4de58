//! A verified caller, and the questions that handlers ask about one.

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use tonic::Status;

use super::{
    denial::Denial,
    identity::{Action, User},
    reviews::Reviews,
};

/// Fewer than the reviews allowed at once, so that one wide listing leaves room for other callers.
const NAMESPACES_AT_ONCE: usize = 8;

#[derive(Clone)]
pub enum Caller {
    /// The service runs without authentication.
    Anonymous,
    Verified(Arc<User>, Arc<Reviews>),
}

impl Caller {
    /// A request that did not pass the gate has no caller, and is refused.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(|| Denial::NoCredentials.into())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Anonymous => "anonymous",
            Self::Verified(user, _) => &user.username,
        }
    }

    /// An empty `namespace` asks about all namespaces at once.
    pub async fn may(&self, action: Action, namespace: &str) -> Result<bool, Status> {
        let Self::Verified(user, reviews) = self else { return Ok(true) };
        Ok(reviews.allows(user, action, namespace).await?)
    }

    /// Call it before looking anything up, so that the error is the same whatever exists.
    pub async fn require(&self, action: Action, namespace: &str) -> Result<(), Status> {
        if self.may(action, namespace).await? {
            return Ok(());
        }
        Err(self.deny(action, namespace))
    }

    fn deny(&self, action: Action, namespace: &str) -> Status {
        tracing::info!(verb = action.verb(), resource = action.resource(), namespace, "denied");
        Denial::NotAllowed { user: self.name().to_owned(), action, namespace: namespace.to_owned() }.into()
    }

    /// The error names the first namespace in which the caller lacks the right.
    pub async fn require_in_each(&self, action: Action, namespaces: &[String]) -> Result<(), Status> {
        match self.first_denied(action, namespaces).await? {
            Some(namespace) => Err(self.deny(action, namespace)),
            None => Ok(()),
        }
    }

    pub async fn first_denied<'a>(
        &self,
        action: Action,
        namespaces: &'a [String],
    ) -> Result<Option<&'a String>, Status> {
        if self.may(action, "").await? {
            return Ok(None);
        }
        let allowed = self.filter(action, namespaces.iter().cloned().collect()).await?;
        Ok(namespaces.iter().find(|namespace| !allowed.contains(*namespace)))
    }

    /// Those of `namespaces` in which the caller may act.
    pub async fn filter(
        &self,
        action: Action,
        namespaces: BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Status> {
        stream::iter(namespaces)
            .map(|namespace| async move { Ok(self.may(action, &namespace).await?.then_some(namespace)) })
            .buffer_unordered(NAMESPACES_AT_ONCE)
            .try_filter_map(|allowed| std::future::ready(Ok(allowed)))
            .try_collect()
            .await
    }
}
