//! TokenReview and SubjectAccessReview, briefly cached. A review that could not be made is a no,
//! and is not remembered.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use moka::future::Cache;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::{
    args::AuthArgs,
    denial::Denial,
    identity::{Action, User},
};
use crate::telemetry::{self, Outcome, System};

const CONCURRENT_REVIEWS: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);
const REMEMBER_ACCEPTED_FOR: Duration = Duration::from_secs(3600);
const TOKENS_KEPT: u64 = 10_000;
const DECISIONS_KEPT: u64 = 100_000;

pub struct Reviews {
    client: kube::Client,
    audience: Option<String>,
    permits: Semaphore,
    /// By digest, so that no token outlives its call.
    tokens: Cache<[u8; 32], Option<Arc<User>>>,
    /// These tokens are reviewed like any other, but do not count against their address's rate limit.
    accepted_before: Cache<[u8; 32], ()>,
    decisions: Cache<(Arc<User>, Action, String), bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenStatus {
    authenticated: bool,
    user: User,
    audiences: Vec<String>,
}

#[derive(Deserialize)]
struct AccessStatus {
    allowed: bool,
}

#[derive(Deserialize)]
struct Review<T> {
    status: T,
}

impl Reviews {
    pub fn new(client: kube::Client, args: &AuthArgs) -> Self {
        Self {
            client,
            audience: args.token_audience.clone(),
            permits: Semaphore::new(CONCURRENT_REVIEWS),
            tokens: Cache::builder().max_capacity(TOKENS_KEPT).time_to_live(args.auth_cache).build(),
            accepted_before: Cache::builder()
                .max_capacity(TOKENS_KEPT)
                .time_to_live(REMEMBER_ACCEPTED_FOR)
                .build(),
            decisions: Cache::builder().max_capacity(DECISIONS_KEPT).time_to_live(args.auth_cache).build(),
        }
    }

    /// Whose token it is. `admit` is asked first if that takes a review, so that a flood of made-up
    /// tokens does not become a flood on the API server.
    pub async fn user_of_token(
        &self,
        token: &str,
        admit: impl FnOnce() -> Result<(), Denial>,
    ) -> Result<Arc<User>, Denial> {
        let digest = Sha256::digest(token).into();
        let review = async {
            if !self.accepted_before.contains_key(&digest) {
                admit()?;
            }
            let spec = json!({"token": token, "audiences": self.audience.as_slice()});
            let status: TokenStatus = self.review("authentication.k8s.io", "TokenReview", spec).await?;
            // An authenticator that knows nothing of audiences says yes and leaves them out.
            let meant_for_us = self.audience.as_ref().is_none_or(|ours| status.audiences.contains(ours));
            let known = status.authenticated && meant_for_us && !status.user.username.is_empty();
            if known {
                self.accepted_before.insert(digest, ()).await;
            } else {
                self.accepted_before.invalidate(&digest).await;
            }
            Ok(known.then(|| Arc::new(status.user)))
        };
        let user = self.tokens.try_get_with(digest, review).await;
        user.map_err(Arc::<Denial>::unwrap_or_clone)?.ok_or_else(|| {
            Denial::BadCredentials(match &self.audience {
                None => "Kubernetes does not accept the token; it may have expired".to_owned(),
                Some(audience) => {
                    format!("Kubernetes does not accept the token for the audience {audience:?}")
                }
            })
        })
    }

    pub async fn allows(&self, user: &Arc<User>, action: Action, namespace: &str) -> Result<bool, Denial> {
        let review = async {
            let spec = json!({
                "user": user.username,
                "uid": user.uid,
                "groups": user.groups,
                "extra": user.extra,
                "resourceAttributes": {
                    "group": "headroom.io",
                    "resource": action.resource(),
                    "verb": action.verb(),
                    "namespace": namespace,
                },
            });
            let status: AccessStatus =
                self.review("authorization.k8s.io", "SubjectAccessReview", spec).await?;
            Ok(status.allowed)
        };
        let key = (user.clone(), action, namespace.to_owned());
        self.decisions.try_get_with(key, review).await.map_err(Arc::unwrap_or_clone)
    }

    async fn review<T: DeserializeOwned>(
        &self,
        group: &str,
        kind: &'static str,
        spec: Value,
    ) -> Result<T, Denial> {
        let began = Instant::now();
        let answer = tokio::time::timeout(TIMEOUT, self.post(group, kind, spec)).await;
        let answer = answer.unwrap_or_else(|_| Err("no answer in time".to_owned()));
        let outcome = if answer.is_ok() { Outcome::Ok } else { Outcome::Unknown };
        telemetry::outside_call(System::Kubernetes, "review", outcome, began.elapsed());
        answer.map_err(|cause| {
            tracing::warn!(kind, cause, "a review could not be made, so its caller is refused");
            Denial::NoReview
        })
    }

    /// The error is safe to log. The answer is not: it repeats the token.
    async fn post<T: DeserializeOwned>(&self, group: &str, kind: &str, spec: Value) -> Result<T, String> {
        let _permit = self.permits.acquire().await;
        let review = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "spec": spec});
        let request = http::Request::post(format!("/apis/{group}/v1/{}s", kind.to_lowercase()))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(review.to_string().into_bytes())
            .map_err(|error| error.to_string())?;
        let text = self.client.request_text(request).await.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 403 => {
                "forbidden; bind Headroom's ServiceAccount to system:auth-delegator".to_owned()
            }
            kube::Error::Api(status) => format!("HTTP {}", status.code),
            other => other.to_string(),
        })?;
        serde_json::from_str(&text)
            .map(|Review { status }| status)
            .map_err(|_| "unreadable answer".to_owned())
    }
}
