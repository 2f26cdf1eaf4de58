//! The `spec` of a GrowthPolicy and a ClusterGrowthPolicy. The comments on the fields are what
//! `kubectl explain` prints.

use std::collections::BTreeMap;

use jiff::{
    civil::{Time, Weekday},
    tz::TimeZone,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    decision::{self, Settings, Step},
    schema,
};
use crate::resize::{objects::Labels, typed};

pub const API_VERSION: &str = "headroom.io/v1";
pub const NAMESPACED_KIND: &str = "GrowthPolicy";
pub const CLUSTER_KIND: &str = "ClusterGrowthPolicy";
pub const MOST_NAMES: usize = 256;

/// Which volumes grow by themselves, when, and how far.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = schema::spec()))]
pub struct Spec {
    /// The largest size to which each claim is grown, such as 2Ti.
    #[schemars(length(max = 24), extend("x-kubernetes-validations" = schema::size()))]
    pub max_size: String,
    /// Grow, or Recommend, which only reports what it would do.
    #[serde(default)]
    pub mode: Mode,

    /// Labels of the StatefulSet, the operator's resource, or the claim that belongs to neither. Unset means all.
    pub selector: Option<LabelSelector>,
    /// Only the StatefulSets, operators' resources and lone claims with these names.
    #[schemars(length(min = 1, max = MOST_NAMES), inner(length(min = 1, max = 253)))]
    pub clusters: Option<Vec<String>>,
    /// Only the volumes with these names, as `kubectl headroom list` shows them.
    #[schemars(length(min = 1, max = MOST_NAMES), inner(length(min = 1, max = 253)))]
    pub volumes: Option<Vec<String>>,
    /// Only the volumes with a claim of one of these StorageClasses.
    #[schemars(length(min = 1, max = MOST_NAMES), inner(length(min = 1, max = 253)))]
    pub storage_classes: Option<Vec<String>>,
    /// Labels of the namespace. Unset means all.
    pub namespace_selector: Option<LabelSelector>,
    /// Makes maxSize and monthlyBudgetUsd bind even the volumes for which another policy wins.
    pub enforced: Option<bool>,

    /// A volume grows when its fullest claim is this full, or sooner if it fills fast. On EBS a burst may first go up to 6 points further. The default is 90.
    #[schemars(range(min = 10, max = Settings::THRESHOLD_PERCENT))]
    pub threshold_percent: Option<u8>,
    /// The same for inodes. The default is 90.
    #[schemars(range(min = 10, max = Settings::THRESHOLD_PERCENT))]
    pub inodes_threshold_percent: Option<u8>,
    /// How long a step should last at the volume's rate of growth, such as 36h or 7d.
    #[schemars(length(max = 8), extend("x-kubernetes-validations" = schema::duration()))]
    pub step_lasts: Option<String>,
    /// The least step, such as 20Gi or 10%.
    #[schemars(length(max = 24), extend("x-kubernetes-validations" = schema::step()))]
    pub min_step: Option<String>,
    /// The largest step, such as 500Gi or 50%.
    #[schemars(length(max = 24), extend("x-kubernetes-validations" = schema::step()))]
    pub max_step: Option<String>,
    /// The most that the growths of any 30 days may add to the monthly bill, in US dollars. Only EBS disks have a price, and no other grows under a budget.
    #[schemars(range(min = 0))]
    pub monthly_budget_usd: Option<f64>,
    /// Growth that is not urgent waits for these hours.
    pub window: Option<Window>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Grow,
    Recommend,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct LabelSelector {
    /// Labels that must all be there, with these values.
    #[schemars(extend("maxProperties" = 32))]
    match_labels: Option<BTreeMap<String, String>>,
    /// Requirements that must all hold.
    #[schemars(length(max = 32))]
    match_expressions: Option<Vec<Requirement>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = schema::requirement()))]
struct Requirement {
    #[schemars(length(min = 1, max = 317))]
    key: String,
    operator: Operator,
    #[schemars(length(max = MOST_NAMES), inner(length(max = 63)))]
    values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = schema::window()))]
pub struct Window {
    /// The days on which it opens. Unset means every day.
    #[schemars(length(min = 1, max = 7))]
    days: Option<Vec<Day>>,
    /// When it opens, such as "02:00".
    #[schemars(length(max = 8), extend("x-kubernetes-validations" = schema::time_of_day()))]
    start: String,
    /// When it closes. A time before the start is on the next day.
    #[schemars(length(max = 8), extend("x-kubernetes-validations" = schema::time_of_day()))]
    end: String,
    /// Such as Europe/Berlin. The default is UTC.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = schema::time_zone()))]
    time_zone: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        let holds = |Requirement { key, operator, values }: &Requirement| {
            let value = labels.get(key);
            let is_listed = values.iter().flatten().any(|listed| Some(listed.as_str()) == value);
            match operator {
                Operator::In => is_listed,
                Operator::NotIn => !is_listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        };
        self.match_labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value.as_str()))
            && self.match_expressions.iter().flatten().all(holds)
    }

    pub fn conditions(&self) -> usize {
        self.match_labels.iter().flatten().count() + self.match_expressions.iter().flatten().count()
    }
}

impl Spec {
    /// A file for the backtest has met no API server, so this checks again what the decision relies on.
    pub fn settings(&self) -> Result<Settings, String> {
        let defaults =
            Settings::new(typed::absolute(&self.max_size).map_err(|why| format!("maxSize: {why}"))?);
        let percent = |name: &str, value: Option<u8>, default| match value.unwrap_or(default) {
            percent @ 10..=Settings::THRESHOLD_PERCENT => Ok(percent),
            other => {
                Err(format!("{name} is {other}, and must be from 10 to {}", Settings::THRESHOLD_PERCENT))
            }
        };
        if self.monthly_budget_usd.is_some_and(|usd| usd.is_nan() || usd < 0.0) {
            return Err("monthlyBudgetUsd must be 0 or more".into());
        }
        let window = self.window.as_ref().map(Window::read).transpose();
        Ok(Settings {
            threshold_percent: percent(
                "thresholdPercent",
                self.threshold_percent,
                defaults.threshold_percent,
            )?,
            inodes_threshold_percent: percent(
                "inodesThresholdPercent",
                self.inodes_threshold_percent,
                defaults.inodes_threshold_percent,
            )?,
            lasts: field("stepLasts", &self.step_lasts, duration)?.unwrap_or(defaults.lasts),
            min_step: field("minStep", &self.min_step, step)?.unwrap_or(defaults.min_step),
            max_step: field("maxStep", &self.max_step, step)?,
            monthly_budget_usd: self.monthly_budget_usd,
            window: window.map_err(|why| format!("window: {why}"))?,
            ..defaults
        })
    }
}

fn field<T>(
    name: &str,
    text: &Option<String>,
    read: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    text.as_deref().map(read).transpose().map_err(|why| format!("{name}: {why}"))
}

fn duration(text: &str) -> Result<jiff::SignedDuration, String> {
    let read =
        humantime::parse_duration(text).ok().filter(|it| (3600..=365 * 86_400).contains(&it.as_secs()));
    read.and_then(|it| it.try_into().ok())
        .ok_or_else(|| format!("{text:?} is not a time from an hour to a year, such as 36h or 7d"))
}

fn step(text: &str) -> Result<Step, String> {
    let Some(percent) = text.strip_suffix('%') else { return typed::absolute(text).map(Step::Bytes) };
    let percent = percent.trim().parse().ok().filter(|percent| (1..1000).contains(percent));
    percent.map(Step::Percent).ok_or_else(|| format!("{text:?} is not a whole percentage from 1% to 999%"))
}

impl Window {
    fn read(&self) -> Result<decision::Window, String> {
        let time = |text: &str| {
            Time::strptime("%H:%M", text).map_err(|_| format!("{text:?} is not a time of day such as 02:30"))
        };
        let zone = |name| TimeZone::get(name).map_err(|_| format!("the time zone {name:?} is not known"));
        let weekday = |&day: &Day| Weekday::Monday.wrapping_add(day as i8);
        Ok(decision::Window {
            days: self.days.iter().flatten().map(weekday).collect(),
            start: time(&self.start)?,
            end: time(&self.end)?,
            zone: self.time_zone.as_deref().map_or(Ok(TimeZone::UTC), zone)?,
        })
    }
}

/// The settings of the one policy in a YAML file.
pub fn settings_from_manifest(yaml: &str) -> Result<Settings, String> {
    let documents: Vec<serde_json::Value> = serde_saphyr::from_multiple(yaml)
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    let policies: Vec<_> =
        documents.iter().filter(|it| it["kind"] == NAMESPACED_KIND || it["kind"] == CLUSTER_KIND).collect();
    match policies[..] {
        [policy] => Spec::deserialize(&policy["spec"]).map_err(|error| format!("spec: {error}"))?.settings(),
        [] => Err(format!("it holds no object of the kind {NAMESPACED_KIND} or {CLUSTER_KIND}")),
        _ => Err(format!("it holds {} policies; give one", policies.len())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resize::size::Size;

    fn read(spec: &str) -> Result<Settings, String> {
        settings_from_manifest(&format!("kind: Namespace\n---\nkind: GrowthPolicy\nspec: {{{spec}}}"))
    }

    #[test]
    fn every_field_reaches_the_decision_and_only_the_cap_is_required() {
        let defaults = Settings::new(Size::from_gib(2048));
        assert_eq!(read("maxSize: 2Ti"), Ok(defaults.clone()));
        let all = "maxSize: 2Ti, thresholdPercent: 80, inodesThresholdPercent: 70, stepLasts: 7d, minStep: 20Gi, \
                   maxStep: 50%, monthlyBudgetUsd: 40, window: {days: [Mon, Sun], start: '22:30', end: '4:00'}";
        let window = decision::Window {
            days: vec![Weekday::Monday, Weekday::Sunday],
            start: Time::constant(22, 30, 0, 0),
            end: Time::constant(4, 0, 0, 0),
            zone: TimeZone::UTC,
        };
        let expected = Settings {
            threshold_percent: 80,
            inodes_threshold_percent: 70,
            lasts: jiff::SignedDuration::from_hours(168),
            min_step: Step::Bytes(Size::from_gib(20)),
            max_step: Some(Step::Percent(50)),
            monthly_budget_usd: Some(40.0),
            window: Some(window),
            ..defaults
        };
        assert_eq!(read(all), Ok(expected));
    }

    #[test]
    fn a_slip_in_a_file_is_named() {
        for (spec, named) in [
            ("mode: Grow", "maxSize"),
            ("maxSize: '500'", "did you mean 500Gi"),
            ("maxSize: 1Ti, treshold: 80", "treshold"),
            ("maxSize: 1Ti, thresholdPercent: 95", "thresholdPercent"),
            ("maxSize: 1Ti, minStep: 0%", "minStep"),
            ("maxSize: 1Ti, stepLasts: soon", "stepLasts"),
            ("maxSize: 1Ti, window: {start: '02:00', end: '03:00', timeZone: Mars/Olympus}", "Mars/Olympus"),
        ] {
            let error = read(spec).unwrap_err();
            assert!(error.contains(named), "{spec}: {error}");
        }
    }
}
