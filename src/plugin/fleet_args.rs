//! The parts of the command line that are about many volumes at once.

use std::time::Duration;

use clap::{Args, Subcommand, value_parser};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::args::{DEFAULT_LIMIT, duration, not_blank};

#[derive(Args, Clone, Default, PartialEq, Eq)]
#[command(next_help_heading = "Many volumes, in place of a name")]
pub struct Selection {
    /// Look in every namespace that you may see
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Label selector, such as team=payments,tier!=dev
    #[arg(short = 'l', long, value_parser = not_blank)]
    pub selector: Option<String>,
    /// Only volumes of this StorageClass
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    pub storage_class: Option<String>,
    /// Only volumes that are at least this full, such as 80%
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub min_used: Option<i32>,
    /// Every volume
    #[arg(long)]
    pub all: bool,
    /// How many volumes may grow at once after the first has succeeded [default: 8]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub max_concurrent: Option<i32>,
    /// Pause after this many failures [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    pub max_failures: Option<i32>,
}

#[derive(Subcommand)]
pub enum BatchCommand {
    /// List batches, newest first
    #[command(visible_alias = "ls")]
    List {
        /// List every namespace that you may see
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// List at most this many; 0 lists all
        #[arg(long, value_name = "N", default_value_t = DEFAULT_LIMIT)]
        limit: usize,
    },
    /// Show a batch with each of its volumes, or follow it
    Status {
        /// The batch's id, or a unique prefix of it
        id: String,
        /// Follow the batch until it ends, or pauses after a failure
        #[arg(short, long)]
        watch: bool,
        /// Stop watching after this long; the batch goes on
        #[arg(long, value_name = "DURATION", value_parser = duration, requires = "watch")]
        timeout: Option<Duration>,
    },
    /// Start no further plan; those under way go on
    Pause(Stop),
    /// Go on after a pause, without the volumes that have failed
    Resume {
        /// The batch's id, or a unique prefix of it
        id: String,
    },
    /// Start no further plan, and cancel those under way
    Cancel(Stop),
}

#[derive(Args)]
pub struct Stop {
    /// The batch's id, or a unique prefix of it
    pub id: String,
    /// Why
    #[arg(long)]
    pub reason: Option<String>,
}

#[derive(Args)]
pub struct Doctor {
    /// Examine every namespace that you may see
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Label selector, such as team=payments,tier!=dev
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

#[derive(Args, Default, PartialEq, Eq)]
#[command(next_help_heading = "Report of growth and cost")]
pub struct Report {
    /// Only plans made since then: 7d, 2026-03-01 or 2026-03-01T08:00Z; in UTC unless it has an offset
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub since: Option<Timestamp>,
    /// Only plans made before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    pub until: Option<Timestamp>,
    /// Only the plans of this caller or policy
    #[arg(long, value_name = "NAME", value_parser = not_blank)]
    pub by: Option<String>,
}

fn percent(text: &str) -> Result<i32, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|percent| (1..=100).contains(percent)).ok_or("it must be a whole number from 1 to 100")
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let moment = text.parse().ok().or_else(in_utc).or_else(ago);
    moment.ok_or("write a time ago such as 7d or 12h, or a date such as 2026-03-01")
}
