//! The tower layer that every call passes: credentials first, then the limits.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use http::{HeaderMap, Request, Response, header::AUTHORIZATION};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use tonic::{Status, body::Body};
use tower::{Layer, Service};

use super::{
    args::{AuthArgs, Mode},
    caller::Caller,
    certificates::{Authority, ClientCa},
    denial::Denial,
    identity::User,
    limits::{Account, LimitArgs, Limits},
    reviews::Reviews,
};
use crate::{
    telemetry::storage_method,
    transport::{Peer, Slot},
};

/// Services that need no credentials. Any other path does, so a new method is closed by default.
const OPEN: [&str; 3] = [
    "/grpc.health.v1.Health/",
    "/grpc.reflection.v1.ServerReflection/",
    "/grpc.reflection.v1alpha.ServerReflection/",
];
const REQUEST_BYTES: usize = 64 << 10;
const REQUEST_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct GateLayer(Arc<Rules>);

struct Rules {
    limits: Limits,
    kubernetes: Option<(Arc<Reviews>, Authority)>,
}

impl GateLayer {
    pub async fn new(args: &AuthArgs, limits: &LimitArgs, tls: bool) -> anyhow::Result<Self> {
        let kubernetes = match args.auth {
            Mode::None => None,
            Mode::Kubernetes => {
                let client = crate::kubernetes::client().await?;
                let source = if tls { args.client_ca.clone() } else { ClientCa::None };
                let authority = Authority::follow(source, client.clone()).await?;
                Some((Arc::new(Reviews::new(client, args)), authority))
            }
        };
        Ok(Self(Arc::new(Rules { limits: Limits::new(limits), kubernetes })))
    }

    pub fn authenticates(&self) -> bool {
        self.0.kubernetes.is_some()
    }

    /// For a user whom the API server has identified.
    pub fn caller(&self, user: User) -> Caller {
        let reviews = self.0.kubernetes.as_ref().map(|(reviews, _)| reviews.clone());
        reviews.map_or(Caller::Anonymous, |reviews| Caller::Verified(Arc::new(user), reviews))
    }
}

impl Rules {
    async fn admit(&self, request: Request<Body>) -> Result<(Request<Body>, Slot<Account>), Denial> {
        let (mut head, body) = request.into_parts();
        let peer = head.extensions.remove::<Peer>().ok_or(Denial::NoCredentials)?;
        if OPEN.iter().any(|service| head.uri.path().starts_with(service)) {
            return Ok((Request::from_parts(head, body), self.limits.admit_open(peer.address)?));
        }
        let (caller, account) = match &self.kubernetes {
            None => (Caller::Anonymous, Account::Address(peer.address)),
            Some((reviews, authority)) => {
                let user = self.identify(&head.headers, &peer, reviews, authority).await?;
                let account = Account::User(user.username.clone());
                (Caller::Verified(user, reviews.clone()), account)
            }
        };
        tracing::Span::current().record("caller", caller.name());
        // What a handler never sees, it cannot log.
        head.headers.remove(AUTHORIZATION);
        head.extensions.insert(caller);

        let slot = self
            .limits
            .admit(account, matches!(storage_method(head.uri.path()), Some("WatchPlan" | "WatchBatch")))?;
        Ok((Request::from_parts(head, read_whole(body).await?), slot))
    }

    /// In Kubernetes' own order: a good certificate, else the token.
    async fn identify(
        &self,
        headers: &HeaderMap,
        peer: &Peer,
        reviews: &Reviews,
        authority: &Authority,
    ) -> Result<Arc<User>, Denial> {
        let without_token = match peer
            .certificates
            .split_first()
            .map(|(leaf, chain)| authority.user_of_certificate(leaf, chain))
        {
            Some(Ok(user)) => return Ok(Arc::new(user)),
            Some(Err(denial)) => denial,
            None => Denial::NoCredentials,
        };
        let header = headers.get(AUTHORIZATION).ok_or(without_token)?;
        let token = header.to_str().ok().and_then(bearer).ok_or_else(|| {
            Denial::BadCredentials("the authorization header must read \"Bearer TOKEN\"".to_owned())
        })?;
        reviews.user_of_token(token, || self.limits.check_rate(&Account::Address(peer.address))).await
    }
}

fn bearer(header: &str) -> Option<&str> {
    let (scheme, token) = header.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Every method takes one message. Reading it here gives an oversized or stalled request a reason.
async fn read_whole(body: Body) -> Result<Body, Denial> {
    match tokio::time::timeout(REQUEST_TIME, Limited::new(body, REQUEST_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(Body::new(Full::new(whole.to_bytes()))),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Denial::TooLarge { limit: REQUEST_BYTES }),
        Ok(Err(_)) | Err(_) => Err(Denial::Incomplete { seconds: REQUEST_TIME.as_secs() }),
    }
}

impl<S> Layer<S> for GateLayer {
    type Service = Gate<S>;

    fn layer(&self, inner: S) -> Gate<S> {
        Gate { inner, rules: self.0.clone() }
    }
}

#[derive(Clone)]
pub struct Gate<S> {
    inner: S,
    rules: Arc<Rules>,
}

impl<S> Service<Request<Body>> for Gate<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send> + Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        // The service that was polled ready goes with the call; its clone stays behind.
        let fresh = self.clone();
        let Self { mut inner, rules } = std::mem::replace(self, fresh);
        Box::pin(async move {
            let (request, slot) = match rules.admit(request).await {
                Ok(admitted) => admitted,
                Err(denial) => return Ok(Status::from(denial).into_http()),
            };
            let response = inner.call(request).await?;
            // A stream is under way until its body is dropped.
            Ok(response.map(|body| {
                Body::new(body.map_err(move |status| {
                    let _held = &slot;
                    status
                }))
            }))
        })
    }
}
