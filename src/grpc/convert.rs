//! Plans and clusters as the API shows them.

use jiff::Timestamp;

use crate::{
    proto,
    resize::{
        cluster::{Cluster, Volume},
        ebs::Prices,
        plan::{ClaimProgress, ClaimState, Mode, PlanId, State, Step, StepState},
        reason::{Message, Refusal},
    },
    store::Stored,
};

const STATES: [(State, proto::PlanState); 6] = [
    (State::Pending, proto::PlanState::Pending),
    (State::Running, proto::PlanState::Running),
    (State::Waiting, proto::PlanState::Waiting),
    (State::Succeeded, proto::PlanState::Succeeded),
    (State::Failed, proto::PlanState::Failed),
    (State::Cancelled, proto::PlanState::Cancelled),
];

pub fn state_of(number: i32) -> Option<State> {
    STATES.iter().find(|&&(_, shown)| i32::from(shown) == number).map(|&(state, _)| state)
}

pub fn time(time: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: time.as_second(), nanos: time.subsec_microsecond() * 1000 }
}

pub fn count(count: u32) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

pub fn cost(usd: f64, prices: &Prices) -> proto::CostEstimate {
    proto::CostEstimate {
        added_monthly_usd: (usd * 100.0).round() / 100.0,
        price_region: prices.region.clone(),
        price_date: prices.date.clone(),
    }
}

pub fn message<R: ToString>(message: &Message<R>) -> proto::Explanation {
    proto::Explanation { reason: message.reason.to_string(), message: message.message.clone() }
}

pub fn plan(stored: &Stored) -> proto::Plan {
    let (plan, intent, progress) = (&stored.plan, &stored.plan.intent, &stored.plan.progress);
    let (cluster, volume, alone) = match &intent.part_of {
        Some(whole) => (&whole.cluster, &whole.volume, intent.cluster.name.clone()),
        None => (&intent.cluster, &intent.volume, String::new()),
    };
    let mode = match intent.mode {
        Mode::Pvc => proto::ResizeMode::Pvc,
        Mode::Ebs => proto::ResizeMode::Ebs,
        Mode::Auto => proto::ResizeMode::Auto,
    };
    let waiting =
        progress.waiting.as_ref().filter(|_| plan.state == State::Waiting).map(|waiting| proto::Waiting {
            reason: waiting.reason.to_string(),
            message: waiting.message.clone(),
            since: Some(time(waiting.since)),
            // A leased plan is being looked at now, and its due time is the end of the lease.
            next_attempt_time: if stored.leased { Some(Timestamp::now()) } else { stored.due_time }
                .max(waiting.until)
                .map(time),
        });
    let history = progress.history.0.iter().map(|entry| proto::HistoryEntry {
        reason: entry.reason.clone(),
        message: entry.message.clone(),
        first_time: Some(time(entry.first_time)),
        last_time: Some(time(entry.last_time)),
        count: count(entry.count),
    });
    let priced = |usd: Option<f64>| {
        let (added_monthly_usd, cost) = usd.zip(progress.cost.as_ref())?;
        Some(proto::CostEstimate {
            added_monthly_usd,
            price_region: cost.region.clone(),
            price_date: cost.date.clone(),
        })
    };
    proto::Plan {
        id: plan.id.to_string(),
        namespace: cluster.namespace.clone(),
        cluster: cluster.name.clone(),
        kind: cluster.kind.clone(),
        group: cluster.group.clone(),
        volume: volume.clone(),
        claim: alone,
        state: STATES.iter().find(|(state, _)| *state == plan.state).map_or(0, |&(_, shown)| shown.into()),
        mode: mode.into(),
        target_size: intent.size.map(|size| size.to_string()).unwrap_or_default(),
        target_bytes: intent.target().bytes(),
        claims: progress.claims.iter().map(claim).collect(),
        steps: progress.steps.iter().map(step).collect(),
        waiting,
        error: progress.error.as_ref().filter(|_| plan.state == State::Failed).map(message),
        notices: progress.notices.iter().map(message).collect(),
        requested_by: plan.requested_by.clone(),
        reason: plan.reason.clone(),
        create_time: Some(time(plan.create_time)),
        update_time: Some(time(stored.update_time)),
        finish_time: stored.finish_time.map(time),
        history: history.collect(),
        ebs: intent.ebs.as_ref().map(|ebs| proto::EbsSettings {
            volume_type: ebs.volume_type.clone().unwrap_or_default(),
            iops: ebs.iops.map_or(0, count),
            throughput: ebs.throughput.map_or(0, count),
        }),
        cost: priced(progress.cost.as_ref().map(|cost| cost.added_monthly_usd)),
        attributes_class: intent.attributes_class.clone().unwrap_or_default(),
        overrides: plan.overrides().map(String::from).collect(),
        grown_bytes: plan.grown().bytes(),
        incurred_cost: priced(plan.incurred_usd()),
    }
}

fn claim(claim: &ClaimProgress) -> proto::PlanClaim {
    let state = match claim.state {
        ClaimState::Pending => proto::ClaimState::Pending,
        ClaimState::GrowingDisk => proto::ClaimState::GrowingDisk,
        ClaimState::GrowingFilesystem => proto::ClaimState::GrowingFilesystem,
        ClaimState::AwaitingMount => proto::ClaimState::AwaitingMount,
        ClaimState::Done => proto::ClaimState::Done,
        ClaimState::Unbound => proto::ClaimState::Unbound,
        ClaimState::Failed => proto::ClaimState::Failed,
        ClaimState::Gone => proto::ClaimState::Gone,
    };
    proto::PlanClaim {
        name: claim.name.clone(),
        state: state.into(),
        initial_bytes: claim.initial.bytes(),
        requested_bytes: claim.requested.bytes(),
        capacity_bytes: claim.capacity.bytes(),
        disk_id: claim.disk_id.clone(),
        message: claim.message.clone(),
    }
}

fn step(step: &Step) -> proto::Step {
    let state = match step.state {
        StepState::Pending => proto::StepState::Pending,
        StepState::Running => proto::StepState::Running,
        StepState::Done => proto::StepState::Done,
        StepState::Skipped => proto::StepState::Skipped,
        StepState::Failed => proto::StepState::Failed,
    };
    proto::Step {
        description: step.description.clone(),
        state: state.into(),
        start_time: step.start_time.map(time),
        finish_time: step.finish_time.map(time),
    }
}

pub fn cluster(
    cluster: &Cluster,
    plans: &[(String, PlanId)],
    why_not: impl Fn(&Cluster, &Volume) -> Option<Refusal>,
) -> proto::Cluster {
    let volume = |volume: &Volume| {
        let why_not = why_not(cluster, volume).map(|refusal| proto::Explanation {
            reason: refusal.reason.to_string(),
            message: refusal.message,
        });
        let claims = volume.members.iter().map(|member| proto::Claim {
            name: member.name().into(),
            requested_bytes: member.claim.requested.bytes(),
            capacity_bytes: member.claim.capacity.bytes(),
            storage_class: member.claim.class.clone().unwrap_or_default(),
            usage: None,
        });
        proto::Volume {
            name: volume.name.clone(),
            declared_bytes: volume.declared.unwrap_or_default().bytes(),
            claims: claims.collect(),
            drifted: volume.is_drifted(),
            resizable: why_not.is_none(),
            why_not,
            growth: None,
            active_plan_id: (plans.iter().find(|(name, _)| *name == volume.name))
                .map_or_else(String::new, |(_, id)| id.to_string()),
        }
    };
    proto::Cluster {
        namespace: cluster.id.namespace.clone(),
        name: cluster.id.name.clone(),
        kind: cluster.id.kind.clone(),
        group: cluster.id.group.clone(),
        replicas: count(cluster.replicas),
        volumes: cluster.volumes.iter().map(volume).collect(),
        active_plan_ids: plans.iter().map(|(_, id)| id.to_string()).collect(),
    }
}
