//! A policy's `status`. The comments on the fields are what `kubectl explain` prints.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    outlook::{Outlook, State, warning_reason},
    policy::Policy,
};
use crate::{resize::cluster::VolumeRef, store::PastPlan};

const MOST_LISTED: usize = 10;
/// Messages hold figures that change in every pass, and are not worth a write each time.
const MESSAGES_KEPT: SignedDuration = SignedDuration::from_mins(10);

/// What the policy covers, what it last did and what holds it back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    observed_generation: i64,
    /// When this was written. It is written only when something has changed.
    update_time: String,
    /// How many volumes go by this policy.
    volumes: usize,
    /// How many more it matches, for which another policy wins.
    overridden: usize,
    /// How many of its volumes something holds back.
    held: usize,
    /// The first entry of attention in a few words, or OK.
    summary: String,
    /// Up to ten volumes that are held back, near their cap or recommended to grow, the gravest first.
    attention: Vec<Attention>,
    /// The latest growth that it asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_growth: Option<LastGrowth>,
    /// What its growths of the last 30 days add to the monthly bill, in US dollars.
    spent_usd: f64,
    /// Ready is true if Headroom can use the policy.
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Attention {
    volume: String,
    reason: String,
    message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct LastGrowth {
    time: String,
    volume: String,
    size: String,
    /// The plan's id, for `kubectl headroom plan`.
    plan: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_transition_time: String,
}

/// What one pass found of one policy.
#[derive(Default)]
pub struct Tally<'a> {
    pub volumes: Vec<(&'a VolumeRef, &'a Outlook)>,
    pub overridden: usize,
    pub last_growth: Option<(&'a VolumeRef, &'a PastPlan)>,
    pub spent_usd: f64,
}

/// The status to write, unless the one in Kubernetes will do.
pub fn update(policy: &Policy, tally: &Tally<'_>, now: Timestamp) -> Option<Status> {
    let old = Status::deserialize(&policy.status).unwrap_or_default();
    let name = |VolumeRef { cluster, volume }: &VolumeRef| match policy.namespace.is_empty() {
        true => format!("{}/{}/{volume}", cluster.namespace, cluster.name),
        false => format!("{}/{volume}", cluster.name),
    };
    let mut notable: Vec<_> =
        tally.volumes.iter().filter_map(|&(id, outlook)| Some((notable(outlook)?, name(id)))).collect();
    notable.sort_by(|(one, a), (other, b)| (one.0, a).cmp(&(other.0, b)));
    let summary = match &notable[..] {
        _ if policy.settings.is_err() => State::InvalidPolicy.to_string(),
        [] if tally.volumes.is_empty() => "NO_VOLUMES".into(),
        [] => "OK".into(),
        [((_, reason, _), volume)] => format!("{reason}: {volume}"),
        [((_, reason, _), volume), more @ ..] => format!("{reason}: {volume}, and {} more", more.len()),
    };
    let attention = notable.into_iter().take(MOST_LISTED);
    let last_growth = tally.last_growth.map(|(id, plan)| LastGrowth {
        time: spell(plan.asked),
        volume: name(id),
        size: plan.to.to_string(),
        plan: plan.id.to_string(),
    });
    let new = Status {
        observed_generation: policy.generation,
        update_time: old.update_time.clone(),
        volumes: tally.volumes.len(),
        overridden: tally.overridden,
        held: tally.volumes.iter().filter(|(_, outlook)| outlook.state.is_held()).count(),
        summary,
        attention: attention
            .map(|((_, reason, message), volume)| Attention { volume, reason, message: message.into() })
            .collect(),
        // The ledger may have let go of it.
        last_growth: old.last_growth.clone().into_iter().chain(last_growth).max_by_key(|it| it.time.clone()),
        spent_usd: (tally.spent_usd * 100.0).round() / 100.0,
        conditions: vec![ready(policy, old.conditions.first(), now)],
    };
    let is_recent = old.update_time.parse().is_ok_and(|time| now.duration_since(time) < MESSAGES_KEPT);
    let will_do = new == old || (is_recent && new.without_messages() == old.without_messages());
    (!will_do).then(|| Status { update_time: spell(now), ..new })
}

/// A rank, a reason and a message.
fn notable(outlook: &Outlook) -> Option<(State, String, &str)> {
    if outlook.state.is_held() || outlook.state == State::Recommended {
        return Some((outlook.state, outlook.state.to_string(), &outlook.message));
    }
    let (condition, message) = outlook.warnings.first()?;
    Some((State::Due, warning_reason(*condition).into(), message))
}

/// A volume that is held back leaves it true, or a full disk would also stop a GitOps sync.
fn ready(policy: &Policy, old: Option<&Condition>, now: Timestamp) -> Condition {
    let (status, reason, message) = match &policy.settings {
        Ok(_) => ("True", "Accepted", ""),
        Err(why) => ("False", "Invalid", why.as_str()),
    };
    let since = old.filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
    Condition {
        r#type: "Ready".into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: since.unwrap_or_else(|| spell(now)),
    }
}

fn spell(time: Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

impl Status {
    fn without_messages(&self) -> Self {
        let mut status = self.clone();
        status.attention.iter_mut().for_each(|entry| entry.message.clear());
        status
    }
}
