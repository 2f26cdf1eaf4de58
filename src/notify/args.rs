//! The flags for notifications.

use std::{path::PathBuf, time::Duration};

use super::wording::{Format, Topic};
use crate::durations::between;

// The address and the key are plain strings here, because clap repeats a value that it cannot parse.
#[derive(clap::Args)]
#[command(next_help_heading = "Notifications")]
pub struct NotifyArgs {
    /// The webhook to tell of growth and trouble. It may be a secret, so prefer the variable [default: none]
    #[arg(long, env = "HEADROOM_NOTIFY_URL", hide_env_values = true, value_name = "URL")]
    pub(super) notify_url: Option<String>,

    /// The key that signs each request; required unless the format is slack. Prefer the variable
    #[arg(long, env = "HEADROOM_NOTIFY_SIGNING_KEY", hide_env_values = true, value_name = "KEY")]
    pub(super) notify_signing_key: Option<String>,

    /// The form of the requests
    #[arg(long, env = "HEADROOM_NOTIFY_FORMAT", default_value = "json", value_name = "FORMAT")]
    pub(super) notify_format: Format,

    /// What to send to the webhook [default: all]
    #[arg(long, env = "HEADROOM_NOTIFY_TYPES", value_delimiter = ',', value_name = "TYPES")]
    pub(super) notify_types: Vec<Topic>,

    /// What the messages call this Kubernetes, such as prod-eu
    #[arg(
        long,
        env = "HEADROOM_NOTIFY_INSTALLATION",
        default_value = "",
        hide_default_value = true,
        value_name = "NAME"
    )]
    pub(super) notify_installation: String,

    /// How long a plan may wait, or a volume with a policy have no figures, before that is told
    #[arg(long, env = "HEADROOM_NOTIFY_AFTER", default_value = "15m", value_name = "DURATION", value_parser = between(1, 7 * 86_400))]
    pub(super) notify_after: Duration,

    /// How long the webhook gets to answer
    #[arg(long, env = "HEADROOM_NOTIFY_TIMEOUT", default_value = "10s", value_name = "DURATION", value_parser = between(1, 300))]
    pub(super) notify_timeout: Duration,

    /// The CAs to trust for the webhook, in PEM [default: the system's]
    #[arg(long, env = "HEADROOM_NOTIFY_CA_FILE", value_name = "FILE")]
    pub(super) notify_ca_file: Option<PathBuf>,
}
