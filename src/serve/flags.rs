//! The flags of `headroom serve`.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{ArgAction, Args, ValueEnum};

use crate::{
    auth::{AuthArgs, LimitArgs},
    database_args::DatabaseArgs,
    durations::between,
    notify::NotifyArgs,
    resize::{plan::Mode, size::Size, typed},
    telemetry::LogArgs,
    transport::TlsArgs,
    usage::UsageArgs,
    webhook::WebhookArgs,
};

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    pub database: DatabaseArgs,

    /// Where to serve gRPC
    #[arg(long, env = "HEADROOM_LISTEN", default_value = "127.0.0.1:50051", value_name = "ADDRESS")]
    pub listen: SocketAddr,

    /// Where to serve /metrics, /readyz and /livez over plain HTTP [default: nowhere]
    #[arg(long, env = "HEADROOM_METRICS_LISTEN", value_name = "ADDRESS")]
    pub metrics_listen: Option<SocketAddr>,

    /// How to grow disks
    #[arg(long, env = "HEADROOM_RESIZE_MODE", default_value = "pvc", value_name = "MODE")]
    pub resize_mode: ResizeMode,

    /// How many plans to work on at once; 0 serves the API only
    #[arg(long, env = "HEADROOM_WORKERS", default_value_t = 32, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(..=1024))]
    pub workers: u16,

    /// How many plans of one namespace start together in a wave of a burst
    #[arg(long, env = "HEADROOM_BURST_WINDOW", default_value_t = 8, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub burst_window: u16,

    /// How long a dead worker keeps a plan; at least 1s
    #[arg(long, env = "HEADROOM_LEASE", default_value = "15s", value_name = "DURATION", value_parser = between(1, 3600))]
    pub lease: Duration,

    /// Work only in these namespaces [default: all]
    #[arg(long, env = "HEADROOM_NAMESPACES", value_delimiter = ',', value_name = "NAMES", value_parser = namespace)]
    pub namespaces: Vec<String>,

    /// Refuse any size above this
    #[arg(long, env = "HEADROOM_MAX_SIZE", value_name = "SIZE", value_parser = typed::absolute)]
    pub max_size: Option<Size>,

    /// Growth by more than this factor and more than --growth-allowance needs allow_large_growth
    #[arg(long, env = "HEADROOM_GROWTH_FACTOR", default_value = "4", value_name = "FACTOR", value_parser = number(1.0, 1e9))]
    pub growth_factor: f64,

    /// Growth by no more than this never needs allow_large_growth
    #[arg(long, env = "HEADROOM_GROWTH_ALLOWANCE", default_value = "100Gi", value_name = "SIZE", value_parser = typed::absolute)]
    pub growth_allowance: Size,

    /// A YAML file of further operators, or of changes to the built-in ones
    #[arg(long, env = "HEADROOM_OWNERS", value_name = "FILE")]
    pub owners: Option<PathBuf>,

    /// A YAML file of further tools that apply workloads, or of changes to the built-in ones
    #[arg(long, env = "HEADROOM_SOURCES", value_name = "FILE")]
    pub sources: Option<PathBuf>,

    /// Whether to replace StatefulSets so that their templates have the new size
    #[arg(long, env = "HEADROOM_REPLACE_STATEFULSETS", default_value_t = true, action = ArgAction::Set, value_name = "BOOL")]
    pub replace_statefulsets: bool,

    /// How long ended plans, and so their request ids, are kept
    #[arg(long, env = "HEADROOM_PLAN_RETENTION", default_value = "90d", value_name = "DURATION", value_parser = between(1, 100 * 365 * 86_400))]
    pub plan_retention: Duration,

    /// How often to judge the volumes that have a growth policy
    #[arg(long, env = "HEADROOM_GROWTH_INTERVAL", default_value = "30s", value_name = "DURATION", value_parser = between(1, 3600))]
    pub growth_interval: Duration,

    /// The most requests in flight to the API server, not counting watches; calls get half at most
    #[arg(long, env = "HEADROOM_KUBERNETES_CONCURRENCY", default_value_t = 64, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    pub kubernetes_concurrency: u16,

    /// The share of the account's EC2 request rate that this replica may use
    #[arg(long, env = "HEADROOM_EBS_API_SHARE", default_value = "0.5", value_name = "SHARE", value_parser = number(0.01, 1.0))]
    pub ebs_api_share: f64,

    /// How long after a ModifyVolume without a clear answer EC2's describes may still not show it
    #[arg(long, env = "HEADROOM_EBS_SETTLE", default_value = "60s", value_name = "DURATION", value_parser = between(1, 3600))]
    pub ebs_settle: Duration,

    /// A YAML price table to use in place of the built-in one
    #[arg(long, env = "HEADROOM_EBS_PRICES", value_name = "FILE")]
    pub ebs_prices: Option<PathBuf>,

    #[command(flatten)]
    pub usage: UsageArgs,

    #[command(flatten)]
    pub auth: AuthArgs,

    #[command(flatten)]
    pub tls: TlsArgs,

    #[command(flatten)]
    pub webhook: WebhookArgs,

    #[command(flatten)]
    pub limits: LimitArgs,

    #[command(flatten)]
    pub notify: NotifyArgs,

    #[command(flatten)]
    pub log: LogArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ResizeMode {
    /// Raise the claims' requests; works with any CSI driver
    Pvc,
    /// Modify EBS disks directly
    Ebs,
    /// pvc where a claim's class allows expansion, else ebs
    Auto,
    /// Take no new plans; active ones wait
    Off,
}

impl ResizeMode {
    pub fn mode(self) -> Option<Mode> {
        match self {
            Self::Pvc => Some(Mode::Pvc),
            Self::Ebs => Some(Mode::Ebs),
            Self::Auto => Some(Mode::Auto),
            Self::Off => None,
        }
    }
}

fn number(least: f64, most: f64) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        text.parse()
            .ok()
            .filter(|value| (least..=most).contains(value))
            .ok_or_else(|| format!("must be a number from {least} to {most}"))
    }
}

/// Empty is let through, since an empty variable is how templates say "not set".
fn namespace(text: &str) -> Result<String, String> {
    crate::grpc::parse::namespace(text.trim()).map(String::from).map_err(|refusal| refusal.message)
}
