//! What a notification says, as JSON and in Slack's form.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::resize::{reason::plain, size::Size};

/// Slack refuses a message with a longer section.
const SLACK_SECTION: usize = 3000;
/// The most volumes that one Slack message names.
pub const SLACK_VOLUMES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Slack,
}

/// The `type` of a notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Topic {
    Grown,
    Failed,
    Waiting,
    NearCap,
    AtCap,
    Blocked,
    NoFigures,
}

impl Topic {
    /// In the spelling of a plan's reasons.
    pub fn reason(self) -> String {
        <&str>::from(self).to_uppercase().replace('-', "_")
    }

    pub fn event_reason(self) -> String {
        match self {
            Self::Waiting => "ResizeWaiting".into(),
            Self::Blocked => "GrowthBlocked".into(),
            other => format!("{other:?}"),
        }
    }

    /// Completes "A volume …" and "Some volumes …".
    fn predicates(self) -> (&'static str, &'static str) {
        match self {
            Self::Grown => ("has grown", "have grown"),
            Self::Failed => ("has a plan that failed", "have plans that failed"),
            Self::Waiting => ("is still waiting to grow", "are still waiting to grow"),
            Self::NearCap => ("is near its cap", "are near their caps"),
            Self::AtCap => ("is at its cap", "are at their caps"),
            Self::Blocked => ("needs to grow and cannot", "need to grow and cannot"),
            Self::NoFigures => ("has no usage figures", "have no usage figures"),
        }
    }
}

pub struct Notification<'a> {
    pub id: &'a str,
    pub topic: Topic,
    pub time: Timestamp,
    pub installation: &'a str,
    /// May be more than there are `volumes`.
    pub count: usize,
    /// The facts of each, as the outbox holds them.
    pub volumes: &'a [Value],
}

fn subject(facts: &Value) -> String {
    let text = |key: &str| facts[key].as_str().unwrap_or_default();
    let part = match text("claim") {
        "" if text("kind") == "PersistentVolumeClaim" => String::new(),
        "" => format!("Volume {} of ", text("volume")),
        claim => format!("Claim {claim} of "),
    };
    format!("{part}{} {}/{}", text("kind"), text("namespace"), text("cluster"))
}

/// All that is known of one volume, on one line.
pub fn sentence(topic: Topic, facts: &Value) -> String {
    let size = |key: &str| {
        facts[key].as_u64().filter(|&bytes| bytes > 0).map(|bytes| Size::from_bytes(bytes.into()))
    };
    let what = match (topic, size("initialBytes"), size("targetBytes")) {
        (Topic::Grown, _, None) => "has new EBS settings".into(),
        (Topic::Grown, Some(from), Some(to)) if from < to => format!("has grown from {from} to {to}"),
        (Topic::Grown | Topic::Waiting, _, Some(to)) => format!("{} to {to}", topic.predicates().0),
        (Topic::Failed, _, Some(to)) => format!("was to grow to {to}, and the plan failed"),
        _ => topic.predicates().0.into(),
    };
    let mut parts = vec![format!("{} {what}", subject(facts))];
    let (cause, plan) = (&facts["cause"], facts["planId"].as_str());
    parts.extend(match (cause["reason"].as_str(), cause["message"].as_str()) {
        (Some(reason), Some(message)) if plan.is_some() => Some(format!("{reason}: {message}")),
        (_, None) if topic == Topic::Waiting => Some("No worker has taken the plan".into()),
        (_, message) => message.map(String::from),
    });
    let cost = facts["addedMonthlyUsd"].as_f64().filter(|&cost| topic == Topic::Grown && cost > 0.0);
    parts.extend(cost.map(|cost| format!("That adds about ${cost:.2} a month")));
    parts.extend(facts["policy"].as_str().map(|policy| format!("Its policy is {policy}")));
    parts.extend(plan.map(|plan| {
        let reason = facts["reason"].as_str().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("{} asked for plan {plan}{reason}", facts["requestedBy"].as_str().unwrap_or_default())
    }));
    let parts: Vec<_> = parts.iter().map(|part| plain(part.trim_end_matches('.'))).collect();
    parts.join(". ") + "."
}

impl Notification<'_> {
    pub fn body(&self, format: Format) -> Value {
        match format {
            Format::Json => self.json(),
            Format::Slack => self.slack(),
        }
    }

    fn summary(&self) -> String {
        let (one, many) = self.topic.predicates();
        let summary = match self.volumes {
            [only] if self.count == 1 => format!("{} {one}", subject(only)),
            _ => format!("{} volumes {many}", self.count),
        };
        self.with_installation(&plain(&summary))
    }

    fn with_installation(&self, text: &str) -> String {
        if self.installation.is_empty() {
            text.into()
        } else {
            format!("[{}] {text}", plain(self.installation))
        }
    }

    fn json(&self) -> Value {
        let volumes = self.volumes.iter().filter_map(|facts| {
            let mut volume = facts.as_object()?.clone();
            volume.insert("message".into(), sentence(self.topic, facts).into());
            Some(Value::Object(volume))
        });
        json!({
            "id": self.id,
            "type": <&str>::from(self.topic),
            "timestamp": self.time,
            "installation": self.installation,
            "summary": self.summary(),
            "count": self.count,
            "volumes": Value::from_iter(volumes),
        })
    }

    /// Whoever asks for a resize chooses its reason, which must not become a mention or a link. Slack
    /// parses nothing in `plain_text`, and `text`, which it shows only in alerts, holds just the summary.
    fn slack(&self) -> Value {
        let named = self.volumes.iter().take(SLACK_VOLUMES).map(|facts| sentence(self.topic, facts));
        let mut lines = Vec::from_iter(named);
        let unnamed = self.count.saturating_sub(lines.len());
        match lines.as_mut_slice() {
            [only] if unnamed == 0 => *only = self.with_installation(only),
            _ => lines.insert(0, self.summary() + ":"),
        }
        lines.extend((unnamed > 0).then(|| format!("And {unnamed} more.")));
        let section = |line: &String| json!({"type": "section", "text": {"type": "plain_text", "text": slack_text(line), "emoji": false}});
        json!({
            "text": slack_text(&self.summary()),
            "mrkdwn": false,
            "unfurl_links": false,
            "blocks": Value::from_iter(lines.iter().map(section)),
        })
    }
}

fn slack_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").chars().take(SLACK_SECTION).collect()
}
