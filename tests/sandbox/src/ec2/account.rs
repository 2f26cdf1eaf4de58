//! The three actions, and what the whole account shares: token buckets and the record of calls.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::volume::{Change, Timing, Volume};
use super::wire::{self, Parameters};

/// An error as EC2 sends it.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, code: &str, message: &str) -> Self {
        Self { status, code: code.into(), message: message.into() }
    }

    pub fn throttled() -> Self {
        Self::new(503, "RequestLimitExceeded", "Request limit exceeded.")
    }

    pub fn unauthorized() -> Self {
        Self::new(403, "UnauthorizedOperation", "You are not authorized to perform this operation.")
    }

    pub fn internal() -> Self {
        Self::new(500, "InternalError", "An internal error has occurred")
    }
}

/// What can befall one ModifyVolume.
#[derive(Clone, Debug)]
pub enum Mishap {
    /// Nothing changes.
    Refuse(Refusal),
    /// The modification is accepted, and ends `failed`.
    Fail,
    /// The connection is closed without a reply.
    Cut { applied: bool },
    /// No reply ever comes.
    Hang { applied: bool },
    /// The change is made, and the reply is a 500.
    ErrorAfterApplying,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub time: Timestamp,
    pub action: String,
    pub dry_run: bool,
    /// The disks named, by id or by filter.
    pub ids: Vec<String>,
    /// The error code, whether or not the reply arrived. `None` if the call was carried out.
    pub error: Option<String>,
}

impl Call {
    /// A ModifyVolume that is no dry run.
    pub fn modifies(&self) -> bool {
        self.action == "ModifyVolume" && !self.dry_run
    }
}

pub enum Reply {
    Send(Result<String, Refusal>),
    Cut,
    Hang,
}

#[derive(Default)]
pub struct Account {
    pub volumes: BTreeMap<String, Volume>,
    pub calls: Vec<Call>,
    pub timing: Timing,
    pub refusals: BTreeMap<String, Refusal>,
    pub page_size: Option<usize>,
    /// Per action, the tokens left and when they were counted.
    buckets: BTreeMap<String, (f64, Timestamp)>,
}

impl Account {
    pub fn answer(&mut self, parameters: &Parameters) -> Reply {
        let now = Timestamp::now();
        let action = parameters.get("Action").unwrap_or_default();
        let dry_run = parameters.get("DryRun") == Some("true");
        let mut mishap = None;
        let outcome = self.admit(action, now).and_then(|()| match action {
            "ModifyVolume" => self.modify(parameters, dry_run, &mut mishap, now),
            "DescribeVolumes" | "DescribeVolumesModifications" => self.describe(action, parameters, now),
            _ => Err(Refusal::new(400, "InvalidAction", "The action is not valid for this web service.")),
        });
        let ids = [parameters.list("VolumeId"), parameters.list("Filter.1.Value")].concat();
        self.calls.push(Call {
            time: now,
            action: action.into(),
            dry_run,
            ids: ids.into_iter().map(Into::into).collect(),
            error: outcome.as_ref().err().map(|refusal| refusal.code.clone()),
        });
        match mishap {
            Some(Mishap::Cut { .. }) => Reply::Cut,
            Some(Mishap::Hang { .. }) => Reply::Hang,
            Some(Mishap::ErrorAfterApplying) => Reply::Send(Err(Refusal::internal())),
            _ => Reply::Send(outcome),
        }
    }

    fn admit(&mut self, action: &str, now: Timestamp) -> Result<(), Refusal> {
        let (size, refill) = if action == "ModifyVolume" { (50.0, 5.0) } else { (100.0, 20.0) };
        let (tokens, counted) = self.buckets.entry(action.into()).or_insert((size, now));
        *tokens = (*tokens + now.duration_since(*counted).as_secs_f64() * refill).min(size);
        *counted = now;
        if *tokens < 1.0 {
            return Err(Refusal::throttled());
        }
        *tokens -= 1.0;
        self.refusals.get(action).cloned().map_or(Ok(()), Err)
    }

    fn modify(
        &mut self,
        parameters: &Parameters,
        dry_run: bool,
        mishap: &mut Option<Mishap>,
        now: Timestamp,
    ) -> Result<String, Refusal> {
        let id = parameters.get("VolumeId").unwrap_or_default();
        let volume = self.volumes.get_mut(id).ok_or_else(|| not_found(id))?;
        if volume.denied {
            return Err(Refusal::unauthorized());
        }
        if dry_run {
            return Err(Refusal::new(412, "DryRunOperation", "Request would have succeeded."));
        }
        let change = Change {
            volume_type: parameters.get("VolumeType").map(Into::into),
            gib: parameters.number("Size")?,
            iops: parameters.number("Iops")?,
            throughput: parameters.number("Throughput")?,
        };
        *mishap = volume.mishaps.pop_front();
        match mishap {
            Some(Mishap::Refuse(refusal)) => Err(refusal.clone()),
            Some(Mishap::Cut { applied: false } | Mishap::Hang { applied: false }) => {
                Err(Refusal::internal())
            }
            _ => {
                let started = volume.modify(id, &change, matches!(mishap, Some(Mishap::Fail)), now)?;
                Ok(wire::element("volumeModification", wire::modification(id, &started, now)))
            }
        }
    }

    fn describe(&self, action: &str, parameters: &Parameters, now: Timestamp) -> Result<String, Refusal> {
        let volumes = action == "DescribeVolumes";
        let (named, filter) = (parameters.list("VolumeId"), parameters.list("Filter.1.Value"));
        let most = parameters.number("MaxResults")?;
        if parameters.get("Filter.1.Name").is_some_and(|name| name != "volume-id") {
            return Err(Refusal::new(400, "InvalidParameterValue", "The stand-in filters by volume-id only"));
        }
        if filter.len() > 200 {
            let message = "The maximum number of filter values specified on a single call is 200";
            return Err(Refusal::new(400, "FilterLimitExceeded", message));
        }
        if volumes && !named.is_empty() && most.is_some() {
            let message = "The parameter volumeSet cannot be used with the parameter maxResults";
            return Err(Refusal::new(400, "InvalidParameterCombination", message));
        }
        for id in &named {
            if self.volumes.get(*id).ok_or_else(|| not_found(id))?.modifications.is_empty() && !volumes {
                let message = format!("Modification for volume '{id}' does not exist.");
                return Err(Refusal::new(400, "InvalidVolumeModification.NotFound", &message));
            }
        }

        let after = parameters.get("NextToken").unwrap_or_default();
        let managed = parameters.get("IncludeManagedResources") == Some("true");
        let matches =
            |value: &str, id: &str| value.strip_suffix('*').map_or(value == id, |v| id.starts_with(v));
        let mut items = self
            .volumes
            .iter()
            .filter(|(id, volume)| id.as_str() > after && (managed || !volume.hidden))
            .filter(|(id, _)| named.is_empty() || named.contains(&id.as_str()))
            .filter(|(id, _)| filter.is_empty() || filter.iter().any(|value| matches(value, id)))
            .filter_map(|(id, volume)| {
                let item = if volumes {
                    wire::volume(
                        id,
                        &volume.described(now - volume.timing.stale_volumes),
                        volume.multi_attach,
                    ) + &wire::tags(volume.iops_per_gib)
                } else {
                    let at = now - volume.timing.stale_modifications;
                    wire::modification(id, volume.latest(at)?, at)
                };
                Some((id, wire::element("item", item)))
            });
        let page_size = most.map_or(usize::MAX, |most| most as usize).min(self.page_size.unwrap_or(500));
        let page: Vec<_> = items.by_ref().take(page_size).collect();
        let token = items.next().and(page.last()).map(|(id, _)| wire::element("nextToken", id));
        // AWS promises no order.
        let items: String = page.into_iter().rev().map(|(_, item)| item).collect();
        let set = if volumes { "volumeSet" } else { "volumeModificationSet" };
        Ok(wire::element(set, items) + &token.unwrap_or_default())
    }
}

fn not_found(id: &str) -> Refusal {
    Refusal::new(400, "InvalidVolume.NotFound", &format!("The volume '{id}' does not exist."))
}
