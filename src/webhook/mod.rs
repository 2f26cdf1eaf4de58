//! The admission webhook, which makes an old size harmless and a larger one a request.
//!
//! [`server`] speaks HTTPS, [`review`] reads and writes the API server's format, and [`admit`] answers
//! one review by the rules of [`crate::resize::manifests`]. None of them changes anything: the request
//! is an annotation in the answer, and [`requests`] turns stored annotations into plans.

mod admit;
mod edit;
mod requests;
mod review;
mod server;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use crate::{
    auth::GateLayer, engine::intake::Intake, resize::manifests::Key, store, transport::webhook_acceptor,
};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Admission webhook")]
pub struct WebhookArgs {
    /// Where to serve the admission webhook over HTTPS [default: nowhere]
    #[arg(long, env = "HEADROOM_WEBHOOK_LISTEN", value_name = "ADDRESS", requires_all = ["webhook_cert", "webhook_key"])]
    webhook_listen: Option<SocketAddr>,

    /// Its certificate chain in PEM. Read again when it changes
    #[arg(long, env = "HEADROOM_WEBHOOK_CERT", value_name = "FILE", requires = "webhook_listen")]
    webhook_cert: Option<PathBuf>,

    /// Its private key in PEM
    #[arg(long, env = "HEADROOM_WEBHOOK_KEY", value_name = "FILE", requires = "webhook_listen")]
    webhook_key: Option<PathBuf>,
}

struct Webhook {
    intake: Arc<Intake>,
    /// Says whether an applier may start plans.
    gate: GateLayer,
    key: Key,
}

/// Serves if the flags ask for it, in a task that ends some seconds after `stop`. `retention` is how long
/// ended plans are kept.
pub async fn start(
    args: &WebhookArgs,
    intake: &Arc<Intake>,
    gate: &GateLayer,
    retention: Duration,
    stop: &CancellationToken,
) -> anyhow::Result<Option<JoinHandle<()>>> {
    let WebhookArgs { webhook_listen: Some(address), webhook_cert: Some(chain), webhook_key: Some(key) } =
        args.clone()
    else {
        return Ok(None);
    };
    let tls = webhook_acceptor(chain, key).await?;
    let patience = ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(60);
    let secret = (|| intake.store.webhook_key()).retry(patience).when(store::Error::is_passing).await?;
    let key = Key::new(&secret).context("the database holds no usable key for the webhook")?;
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("--webhook-listen: cannot listen on {address}"))?;
    tracing::info!(address = %listener.local_addr()?, "serving the webhook");

    intake.kubernetes.expect_webhook();
    let webhook = Arc::new(Webhook { intake: intake.clone(), gate: gate.clone(), key });
    tokio::spawn(requests::follow(webhook.clone(), retention));
    Ok(Some(tokio::spawn(server::serve(listener, tls, webhook, stop.clone()))))
}
