//! `headroom backtest`: what a policy would have done with a volume's past use. It changes nothing.
//!
//! The [`series`] comes from a [`file`] or from Prometheus, and [`replay`] plays it against the [`rules`].

mod cells;
mod dates;
mod drawing;
mod file;
mod replay;
mod report;
mod rules;
mod series;
mod table;

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use jiff::Timestamp;

use self::{
    file::FileArgs,
    replay::{Rule, replay},
    report::Report,
    rules::{FixedStep, Policy, Rds},
    series::Series,
};
use crate::{
    durations::between,
    growth::{
        decision::{Disk, Settings},
        settings_from_manifest,
    },
    resize::{
        ebs::{Prices, Shape},
        reason::plain,
        size::Size,
        typed,
    },
    usage::{Prometheus, PrometheusArgs},
};

const LARGEST_USAGE: u64 = 64 << 20;
const LARGEST_POLICY: u64 = 1 << 20;
/// The seconds between the points of a history from Prometheus.
const STEP: i64 = 300;
/// Prometheus gives at most 11,000 points for one query.
const POINTS_A_QUERY: i64 = 10_000;

#[derive(Args)]
#[command(group = ArgGroup::new("history").required(true).args(["usage", "claims"]))]
pub struct Backtest {
    /// A CSV file of times and used bytes, or - for standard input
    #[arg(long, value_name = "FILE")]
    usage: Option<PathBuf>,

    /// Take this claim's history from Prometheus; repeat it for replicas, and the fullest counts
    #[arg(long = "claim", value_name = "NAME", requires = "namespace")]
    claims: Vec<String>,

    /// The namespace of --claim
    #[arg(short, long, value_name = "NAME", requires = "claims")]
    namespace: Option<String>,

    /// How far back to take the history of --claim
    #[arg(long, default_value = "30d", value_name = "DURATION", value_parser = between(600, 5 * 366 * 86_400))]
    since: Duration,

    /// The volume's size at the start
    #[arg(long, value_name = "SIZE", value_parser = typed::absolute)]
    size: Size,

    /// The largest size, in place of the policy's maxSize
    #[arg(long, value_name = "SIZE", value_parser = typed::absolute, required_unless_present = "policy")]
    max_size: Option<Size>,

    /// A GrowthPolicy manifest [default: a policy with only maxSize]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// How often the disk can be modified
    #[arg(long, default_value = "other", value_name = "KIND", ignore_case = true)]
    disk: DiskKind,

    /// What to print
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Output,

    #[command(flatten)]
    file: FileArgs,

    #[command(flatten)]
    prometheus: PrometheusArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum DiskKind {
    /// Four times in 24 hours, with 6 hours between for each TiB
    Ebs,
    /// As soon as the last resize has finished
    Other,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

pub async fn run(args: Backtest) -> Result<()> {
    let settings = args.settings()?;
    let (first, max_size) = (args.size, settings.max_size);
    ensure!(first <= max_size, "--size {first} is above the largest size, {max_size}");
    let series = match &args.usage {
        Some(path) => from_file(path, &args.file).with_context(|| format!("--usage {}", path.display()))?,
        None => args.history().await?,
    };

    let disk = match args.disk {
        DiskKind::Ebs => Disk::Ebs,
        DiskKind::Other => Disk::Other,
    };
    let gp3 = Shape { gib: first.gib(), volume_type: "gp3".into(), iops: None, throughput: None };
    let price = Prices::builtin().map_err(|cause| anyhow!(cause))?.priced(&gp3).map(|disk| disk.usd_per_gib);
    let play = |rule: &mut dyn Rule| replay(&series.rows, first, disk, rule);
    let mut rule = Policy::new(&settings, disk, series.start, price);
    let policy = play(&mut rule);
    let others = vec![
        ("Amazon RDS", play(&mut Rds::new(max_size))),
        ("pvc-autoresizer", play(&mut FixedStep { percent: 90, max_size })),
        ("Gardener pvc-autoscaler", play(&mut FixedStep { percent: 80, max_size })),
    ];
    let report = Report { series, first, policy, warned: rule.warned, others };

    let text = match args.output {
        Output::Json => format!("{:#}", report.json()),
        Output::Text => {
            report.text(console::Term::stdout().size_checked().map_or(80, |(_, width)| width.into()))
        }
    };
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(()),
    }
}

impl Backtest {
    fn settings(&self) -> Result<Settings> {
        let mut settings = match &self.policy {
            Some(path) => text_of(path, LARGEST_POLICY)
                .and_then(|yaml| settings_from_manifest(&yaml).map_err(|cause| anyhow!(plain(&cause))))
                .with_context(|| format!("--policy {}", path.display()))?,
            None => Settings::new(Size::MAX),
        };
        settings.max_size = self.max_size.unwrap_or(settings.max_size);
        Ok(settings)
    }

    async fn history(&self) -> Result<Series> {
        let prometheus = Prometheus::new(&self.prometheus)?.context("--claim needs --prometheus-url")?;
        let end = Timestamp::now().as_second() / STEP * STEP;
        let start = end - self.since.as_secs() as i64 / STEP * STEP;
        let mut points = Vec::new();
        for claim in &self.claims {
            // A string in JSON is one in PromQL too.
            let [namespace, name] =
                [self.namespace.as_deref(), Some(claim)].map(|text| serde_json::json!(text));
            let metric = prometheus
                .metric("used_bytes", &format!("namespace={namespace},persistentvolumeclaim={name},"));
            let before = points.len();
            for from in (start..=end).step_by((STEP * POINTS_A_QUERY) as usize) {
                let to = end.min(from + STEP * (POINTS_A_QUERY - 1));
                let found = prometheus.range(&format!("max({metric})"), from, to, STEP).await;
                let found = found.context("Prometheus did not answer")?;
                points.extend(found.into_iter().map(|(second, used)| (second, used as u64)));
            }
            ensure!(points.len() > before, "Prometheus has no {} within --since", plain(&metric));
        }
        Series::new(points, true).map_err(|cause| anyhow!(cause))
    }
}

fn from_file(path: &Path, args: &FileArgs) -> Result<Series> {
    let (series, notes) = file::read(&text_of(path, LARGEST_USAGE)?, args).map_err(|cause| anyhow!(cause))?;
    notes.iter().for_each(|note| eprintln!("note: {}: {note}", path.display()));
    Ok(series)
}

fn text_of(path: &Path, largest: u64) -> Result<String> {
    let file: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    file.take(largest + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= largest, "it is larger than {} MiB", largest >> 20);
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
