//! The command line.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::{
    fleet_args::{BatchCommand, Doctor, Report, Selection},
    name::Name,
};
use crate::proto::PlanState;

pub const DEFAULT_HEADROOM_NAMESPACE: &str = "headroom-system";
pub const DEFAULT_LIMIT: usize = 50;

const EXAMPLES: &str = "\
Examples:
  kubectl headroom list -A --sort-by fullest
  kubectl headroom resize orders-db 150Gi -n shop
  kubectl headroom resize pvc pgdata-orders-db-0 +25% -n shop
  kubectl headroom describe orders-db -n shop

Every command takes NAME, TYPE NAME or TYPE/NAME, where TYPE is pvc, sts, pod, deploy, ds, job or
an operator's kind.

Exit codes:
  0 done       1 other error   2 bad usage     3 refused     4 unreachable
  5 failed     6 cancelled     7 timed out     8 denied      9 declined
  10 drift     11 findings     130 interrupted";

/// Grow the volumes of stateful workloads
#[derive(Parser)]
#[command(name = "kubectl-headroom", bin_name = "kubectl headroom", version, after_help = EXAMPLES)]
#[command(args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Output format
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "table", display_order = 100)]
    pub output: Output,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Subcommand)]
pub enum Command {
    /// List clusters, their volumes and how full they are
    #[command(visible_alias = "ls")]
    List(List),
    /// List clusters, or with "get plans" their plans
    Get(Get),
    /// Show a cluster with its claims and latest plans, or with "describe plan" one plan
    Describe(List),
    /// Show each volume's policy, its next growth, when, why and the cost
    Growth(List),
    /// Show what growing one volume or many would do, ask, and do it
    Resize(Box<Resize>),
    /// Show one plan or a cluster's latest, or follow it
    Plan(ShowPlan),
    /// List plans, newest first
    Plans(Plans),
    /// List the sizes that Helm, Git or another source still holds although the volume has grown
    Drift(Drift),
    /// List, follow, pause, resume or cancel the resizes of many volumes
    #[command(subcommand)]
    Batch(BatchCommand),
    /// Say which volumes could not grow today, which differ or lie unused, and what Headroom lacks
    Doctor(Doctor),
    /// Stop what a plan has not begun
    Cancel(Cancel),
    /// Print the versions of the plugin and the service
    Version {
        /// Do not ask the service
        #[arg(long)]
        client: bool,
    },
}

// Which Kubernetes and which Headroom. A doc comment here would replace the program's description.
#[derive(Parser, Clone)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// Namespace of the workload [default: the context's]
    #[arg(short, long, global = true, value_parser = namespace)]
    pub namespace: Option<String>,
    /// Kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// Kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Namespace in which Headroom is installed
    #[arg(long, global = true, value_name = "NAMESPACE", value_parser = namespace)]
    #[arg(env = "HEADROOM_NAMESPACE", default_value = DEFAULT_HEADROOM_NAMESPACE)]
    pub headroom_namespace: String,
    /// Connect to Headroom at this address instead of port-forwarding
    #[arg(long, global = true, value_name = "HOST:PORT", env = "HEADROOM_SERVER")]
    pub server: Option<String>,
    /// CA that signed Headroom's certificate; with --server, turns on TLS and credentials
    #[arg(long, global = true, value_name = "FILE", env = "HEADROOM_CERTIFICATE_AUTHORITY")]
    pub certificate_authority: Option<PathBuf>,
    /// Name that Headroom's certificate must have [default: the host of --server]
    #[arg(long, global = true, value_name = "NAME", env = "HEADROOM_TLS_SERVER_NAME")]
    pub tls_server_name: Option<String>,
    /// How long to keep trying one call
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub request_timeout: Duration,
    /// How many clusters or plans to fetch in one call
    #[arg(long, global = true, value_name = "N", default_value_t = 500, value_parser = clap::value_parser!(u16).range(1..))]
    pub chunk_size: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Table,
    Wide,
    Json,
    Yaml,
    Name,
}

impl Output {
    pub fn is_for_programs(self) -> bool {
        matches!(self, Self::Json | Self::Yaml | Self::Name)
    }
}

#[derive(Args)]
pub struct List {
    /// Only what these names lead to: NAME, TYPE NAME... or TYPE/NAME...
    #[arg(value_name = "NAME")]
    pub words: Vec<String>,
    /// List every namespace that you may see
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Label selector, such as team=payments,tier!=dev
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Only clusters whose declared, requested and actual sizes disagree
    #[arg(long)]
    pub drifted: bool,
    /// Order of the clusters
    #[arg(long, value_name = "ORDER", default_value = "name")]
    pub sort_by: Order,
    /// Leave out the header line
    #[arg(long)]
    pub no_headers: bool,
}

#[derive(Args)]
pub struct Drift {
    /// List every namespace that you may see
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Label selector, such as team=payments,tier!=dev
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// List what must change before the admission webhook is turned off
    #[arg(long)]
    pub without_webhook: bool,
    /// Leave out the header line
    #[arg(long)]
    pub no_headers: bool,
}

#[derive(Args)]
pub struct Get {
    #[command(flatten)]
    pub list: List,
    /// Follow one plan until it ends
    #[arg(short, long)]
    pub watch: bool,
    /// Only plans in these states
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    pub state: Vec<State>,
    /// List at most this many plans; 0 lists all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT)]
    pub limit: usize,
}

impl From<List> for Get {
    fn from(list: List) -> Self {
        Self { list, watch: false, state: Vec::new(), limit: DEFAULT_LIMIT }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Order {
    Name,
    Fullest,
}

#[derive(Args, Clone)]
#[command(
    override_usage = "kubectl headroom resize [OPTIONS] (NAME | TYPE NAME | TYPE/NAME) SIZE\n       kubectl headroom resize [OPTIONS] [-A] (-l SELECTOR | --storage-class NAME | --min-used PERCENT | --all) SIZE"
)]
pub struct Resize {
    /// What to grow, then its new size (150Gi, 2Ti, 500G) or its growth (+20Gi, +25%)
    #[arg(required_unless_present = "attributes_class", value_name = "NAME SIZE")]
    pub words: Vec<String>,
    // These two are read from `words`.
    #[arg(skip)]
    pub name: Name,
    #[arg(skip)]
    pub size: Option<String>,
    /// The volume, where the cluster has several
    #[arg(long)]
    pub volume: Option<String>,
    /// Grow only this claim, and leave the other replicas as they are
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    pub claim: Option<String>,
    /// Make a repeat harmless: the same command with the same id returns the first one's plan
    #[arg(long, value_name = "ID", value_parser = not_blank)]
    pub request_id: Option<String>,
    /// Why, for the plan's history
    #[arg(long)]
    pub reason: Option<String>,
    /// Show the plan and change nothing
    #[arg(long, value_name = "server", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "server", value_parser = ["server", "client", "none"], hide_possible_values = true)]
    pub dry_run: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Return as soon as the plan is stored
    #[arg(long, conflicts_with = "timeout")]
    pub no_wait: bool,
    /// Stop watching after this long; the plan goes on
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Allow growth so large that it looks like a typo
    #[arg(long)]
    pub allow_large_growth: bool,
    /// Leave the StatefulSet or the operator's resource as it is
    #[arg(long)]
    pub claims_only: bool,
    /// Cancel the volume's active plan in favour of this one
    #[arg(long)]
    pub replace: bool,
    /// Raise an operator's resource although Argo CD or Flux manages it
    #[arg(long)]
    pub override_gitops: bool,
    /// Change an object that its source would delete at the next apply; follow the refusal's steps first
    #[arg(long)]
    pub override_source: bool,
    /// How to grow the disks [default: the service's mode]
    #[arg(long)]
    pub mode: Option<Mode>,
    /// Also change the EBS volume type
    #[arg(long, value_name = "TYPE")]
    pub ebs_type: Option<String>,
    /// Also change the provisioned IOPS
    #[arg(long, value_name = "IOPS", value_parser = clap::value_parser!(i32).range(1..))]
    pub ebs_iops: Option<i32>,
    /// Also change the provisioned throughput
    #[arg(long, value_name = "MIB_PER_S", value_parser = clap::value_parser!(i32).range(1..))]
    pub ebs_throughput: Option<i32>,
    /// Also give the claims this VolumeAttributesClass
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    pub attributes_class: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
}

impl Resize {
    /// Only the service can work out a plan, so kubectl's `client` means `server` here.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run.as_ref().is_some_and(|strategy| strategy != "none")
    }

    pub fn needs_no_size(&self) -> bool {
        self.attributes_class.is_some()
            || self.ebs_type.is_some()
            || self.ebs_iops.is_some()
            || self.ebs_throughput.is_some()
    }
}

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Pvc,
    Ebs,
    Auto,
}

#[derive(Args)]
pub struct ShowPlan {
    /// The plan's id, a unique prefix of it, or any name that resize takes
    #[arg(required = true, value_name = "ID_OR_NAME")]
    pub words: Vec<String>,
    /// Look for the name in every namespace that you may see
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Follow the plan until it ends
    #[arg(short, long)]
    pub watch: bool,
    /// Stop watching after this long; the plan goes on
    #[arg(long, value_name = "DURATION", value_parser = duration, requires = "watch")]
    pub timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Plans {
    /// Only the plans that this name leads to: NAME, TYPE NAME or TYPE/NAME
    #[arg(value_name = "NAME")]
    pub words: Vec<String>,
    /// List every namespace that you may see
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only plans in these states
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    pub state: Vec<State>,
    /// List at most this many; 0 lists all [default: 50, or all in a report]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Leave out the header line
    #[arg(long)]
    pub no_headers: bool,
    #[command(flatten)]
    pub report: Report,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum State {
    Active,
    Pending,
    Running,
    Waiting,
    Succeeded,
    Failed,
    Cancelled,
}

impl State {
    pub fn in_api(self) -> Vec<i32> {
        let states: &[PlanState] = match self {
            Self::Active => &[PlanState::Pending, PlanState::Running, PlanState::Waiting],
            Self::Pending => &[PlanState::Pending],
            Self::Running => &[PlanState::Running],
            Self::Waiting => &[PlanState::Waiting],
            Self::Succeeded => &[PlanState::Succeeded],
            Self::Failed => &[PlanState::Failed],
            Self::Cancelled => &[PlanState::Cancelled],
        };
        states.iter().map(|&state| state.into()).collect()
    }
}

#[derive(Args)]
pub struct Cancel {
    /// The plan's id, a unique prefix of it, or any name that resize takes
    #[arg(required = true, value_name = "ID_OR_NAME")]
    pub words: Vec<String>,
    /// Why, for the plan's history
    #[arg(long)]
    pub reason: Option<String>,
}

/// Namespaces become part of URLs and host names, and an empty one would mean all of them.
fn namespace(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    match (1..=63).contains(&text.len()) && text.chars().all(allowed) {
        true => Ok(text.to_owned()),
        false => Err("a namespace is 1 to 63 lower-case letters, digits and dashes"),
    }
}

/// An unset variable in a script must not quietly turn the option off.
pub fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.trim().to_owned()) }
}

/// As in kubectl, a bare number is seconds and 0 means no limit. A year stands for that,
/// and keeps deadlines from overflowing.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let limit = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    limit.map(|limit| if limit.is_zero() { YEAR } else { limit.min(YEAR) })
}
