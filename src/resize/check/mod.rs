//! Turns a request into a plan or a refusal, before anything is stored.

mod alone;
mod attributes;
mod disks;
mod known;
mod notices;
mod owner;
mod quota;
mod routes;
mod size;
mod sources;
mod steps;
mod terms;

use jiff::Timestamp;

pub use self::{
    alone::narrow,
    attributes::check_attributes,
    disks::{changes, ebs_terms, monthly_usd},
    quota::{Budget, Reservation, Room},
};
use super::{
    cluster::{Cluster, ClusterRef, Member, Volume},
    ebs::{Prices, Settings},
    history::Happened,
    plan::{Intent, Mode, Plan, PlanId, Progress, State},
    reason::{Failure, Notice, Reason, Refusal},
    size::Size,
    step::{self, Action, Observed, Reached, Rejection, Sent},
    typed::{Amount, Typed},
};

/// A request, parsed.
#[derive(Clone, Debug)]
pub struct Request {
    pub namespace: String,
    pub cluster: String,
    pub kind: String,
    pub volume: String,
    /// Empty unless one claim is to grow alone.
    pub claim: String,
    pub size: Option<Typed>,
    pub mode: Mode,
    pub ebs: Option<Settings>,
    pub attributes_class: Option<String>,
    pub allow_large_growth: bool,
    pub claims_only: bool,
    pub replace: bool,
    pub override_gitops: bool,
    pub override_source: bool,
    pub requested_by: String,
    pub reason: String,
}

impl Request {
    /// For a volume that is known already, with no option set.
    pub fn exact(cluster: &ClusterRef, volume: &str, size: Option<Size>, mode: Mode) -> Self {
        let is_built_in = cluster.is_set() || cluster.is_claim();
        Self {
            namespace: cluster.namespace.clone(),
            cluster: cluster.name.clone(),
            kind: if is_built_in {
                cluster.kind.clone()
            } else {
                format!("{}.{}", cluster.kind, cluster.group)
            },
            volume: volume.into(),
            claim: String::new(),
            size: size.map(|size| Typed::Absolute(Amount { size, decimal: false })),
            mode,
            ebs: None,
            attributes_class: None,
            allow_large_growth: false,
            claims_only: false,
            replace: false,
            override_gitops: false,
            override_source: false,
            requested_by: String::new(),
            reason: String::new(),
        }
    }
}

/// What this installation allows.
#[derive(Debug)]
pub struct Policy {
    pub max_size: Option<Size>,
    pub growth_factor: f64,
    pub growth_allowance: Size,
    pub replace_statefulsets: bool,
    pub prices: Prices,
}

impl Policy {
    /// The largest target that needs no `allow_large_growth`.
    pub fn largest_ordinary_growth(&self, from: Size) -> Size {
        let by_factor = Size::from_bytes((from.bytes() as f64 * self.growth_factor) as u128);
        by_factor.max(from.plus(self.growth_allowance))
    }
}

/// A plan that has passed every check that needs no dry run.
pub struct Draft {
    pub plan: Plan,
    /// The writes to dry-run.
    pub rehearsals: Vec<Action>,
    reached: Reached,
}

/// Resolves the request to an absolute target.
pub fn intent(request: &Request, cluster: &Cluster, volume: &Volume) -> Result<Intent, Refusal> {
    let mut intent = Intent {
        cluster: cluster.id.clone(),
        volume: volume.name.clone(),
        size: request.size.map(|size| size.resolve(volume.base())).transpose()?,
        mode: request.mode,
        claims_only: request.claims_only,
        override_gitops: request.override_gitops,
        override_source: request.override_source,
        ebs: request.ebs.clone(),
        attributes_class: request.attributes_class.clone(),
        part_of: cluster.part_of.clone(),
    };
    let fixed = volume.members.iter().any(|member| member.is_bound() && !member.is_expandable());
    let by_ebs = intent.mode == Mode::Ebs || (intent.mode == Mode::Auto && (fixed || intent.ebs.is_some()));
    if by_ebs || volume.terms.whole_gib {
        intent.size = intent.size.map(|size| size.round_up(Size::GI));
    }
    Ok(intent)
}

/// Starts a plan: decides what becomes of the owner, and so which disks must be described.
pub fn begin(
    request: &Request,
    intent: Intent,
    cluster: &Cluster,
    volume: &Volume,
    policy: &Policy,
    now: Timestamp,
) -> Result<Plan, Refusal> {
    let mut progress = Progress {
        allowed_large_growth: request.allow_large_growth,
        may_replace: request.replace,
        ..Progress::default()
    };
    let why = if request.reason.is_empty() { String::new() } else { format!(": {}", request.reason) };
    progress.history.note(Happened::Requested, &format!("by {}{why}", request.requested_by), now);
    notices::about_size(&mut progress, request, &intent, volume);

    known::check_known(&mut progress, &intent, cluster, volume)?;
    size::check_size(request, &intent, volume, policy)?;
    disks::check_type_limits(&intent, volume)?;
    size::check_growth(request, &intent, volume, policy)?;
    decide_owner(&mut progress, &intent, cluster, volume, policy)?;
    progress.owner.may_lower =
        size::check_take_back(request, &intent, cluster, volume, &progress.owner.step)?;
    routes::check_routes(&intent, volume, progress.owner.keeps_requests)?;
    sources::check(&intent, &progress.owner, cluster, volume)?;

    let (requested_by, reason) = (request.requested_by.clone(), request.reason.clone());
    Ok(Plan {
        id: PlanId::nil(),
        intent,
        requested_by,
        reason,
        create_time: now,
        cancel: None,
        state: State::Pending,
        progress,
    })
}

fn decide_owner(
    progress: &mut Progress,
    intent: &Intent,
    cluster: &Cluster,
    volume: &Volume,
    policy: &Policy,
) -> Result<(), Refusal> {
    terms::check(intent, volume)?;
    if volume.claims_only { Ok(()) } else { owner::decide(progress, intent, cluster, volume, policy) }
}

/// Checks the disks and lists the dry runs.
pub fn draft(
    mut plan: Plan,
    seen: &Observed,
    cluster: &Cluster,
    volume: &Volume,
    policy: &Policy,
) -> Result<Draft, Refusal> {
    disks::check(&mut plan, seen, volume, &policy.prices)?;
    let now = plan.create_time;
    let (reached, failure) = step::preview(&mut plan, seen, cluster, volume, now);
    match failure.map(|failure| (failure.reason, failure.message)) {
        Some((Failure::ResizeInfeasible, why)) => return Err(Refusal::new(Reason::ResizeInfeasible, why)),
        Some((Failure::ClassNotExpandable, why)) => {
            return Err(Refusal::new(Reason::ClassNotExpandable, why));
        }
        Some((Failure::AttributesClassUnusable, why)) => {
            return Err(Refusal::new(Reason::AttributesClassUnusable, why));
        }
        // The checks of routes and disks have refused the others, in words of their own.
        _ => {}
    }
    notices::about_claims(&mut plan, volume);

    let (target, owner) = (plan.intent.target(), &plan.progress.owner);
    let request = |member: &Member| {
        let claim = member.claim.clone();
        let raised =
            member.is_bound() && member.is_expandable() && !owner.keeps_requests && claim.requested < target;
        let size = (raised || owner.lowers(member, target)).then_some(target);
        let class = plan.intent.class_to_ask(member).map(String::from);
        (size.is_some() || class.is_some()).then(|| Action::Request {
            size: size.unwrap_or(claim.requested),
            claim,
            class,
        })
    };
    let requests = volume.members.iter().filter_map(request);
    // A disk that has grown cannot be taken back if Kubernetes then refuses to hear of it.
    let handed_over = |member: &&Member| {
        plan.intent.is_direct(member, owner.keeps_requests)
            && member.claim.requested.max(member.claim.capacity) < target
            && (owner.keeps_requests || !member.is_expandable())
    };
    let hand_overs =
        volume.members.iter().filter(handed_over).flat_map(|member| step::hand_over(member, target));
    let rehearsals =
        requests.chain(hand_overs).chain(owner::rehearsals(&plan, seen, cluster, volume)).collect();
    Ok(Draft { plan, rehearsals, reached })
}

impl Draft {
    /// Takes the answers to the rehearsals, in their order, and completes the plan.
    pub fn finish(mut self, answers: &[Sent], cluster: &Cluster, volume: &Volume) -> Result<Plan, Refusal> {
        let progress = &mut self.plan.progress;
        for (action, sent) in self.rehearsals.iter().zip(answers) {
            let cause = match sent {
                Sent::Refused { kind: Rejection::CannotLower, .. } => format!(
                    "{} keeps its larger request and grows to it, since this Kubernetes lowers none; \
                     that takes the feature RecoverVolumeExpansionFailure, which is on from 1.32",
                    action.object()
                ),
                Sent::Refused { message, .. } => {
                    format!("Kubernetes refuses to {}: {message}", action.describe())
                }
                Sent::Altered => format!(
                    "admission would change the pod template or the spec of {}, which could restart its pods",
                    action.object()
                ),
                Sent::Unsafe(cause) => cause.clone(),
                // The worker asks again before it deletes, and a full disk should not wait for that answer.
                Sent::Unknown(cause) if !matches!(action, Action::Probe { .. }) => {
                    return Err(Refusal::new(
                        Reason::KubernetesUnavailable,
                        format!("a dry run to {} failed: {cause}", action.describe()),
                    ));
                }
                _ => continue,
            };
            match action {
                Action::Probe { .. } => progress.skip_owner(&cause),
                _ => {
                    let reason = if matches!(sent, Sent::Refused { kind: Rejection::OverLimit, .. }) {
                        Reason::QuotaExceeded
                    } else {
                        Reason::KubernetesRefused
                    };
                    return Err(Refusal::new(reason, format!("{cause}; nothing was changed"))
                        .with("object", action.object()));
                }
            }
        }

        let mut plan = self.plan;
        sources::notices(&mut plan, cluster, volume);
        plan.progress.steps = steps::list(&plan, self.reached, cluster, volume);
        attributes::add_steps(&mut plan, volume);
        let owner = &plan.progress.owner;
        let owner_settled = !owner.step.is_due();
        if self.reached == Reached::Settled && owner_settled {
            let message = format!("volume {} of {} needs no change", plan.intent.volume, plan.intent.cluster);
            plan.progress.notice(Notice::NothingToDo, message);
            plan.state = State::Succeeded;
            step::close(&mut plan.progress, plan.state, None, plan.create_time);
        }
        Ok(plan)
    }
}

/// A size that makes every claim of the volume grow, and by little.
pub fn least_growth(volume: &Volume) -> Size {
    let sizes = volume.members.iter().flat_map(|member| [member.claim.requested, member.disk_size()]);
    let larger = sizes.chain(volume.declared).max().unwrap_or_default().plus(Size::GI);
    if volume.terms.whole_gib { larger.round_up(Size::GI) } else { larger }
}

/// The refusal that any growth of this volume would meet in this mode, whatever its size.
pub fn obstacle(cluster: &Cluster, volume: &Volume, mode: Mode, policy: &Policy) -> Option<Refusal> {
    let intent = Intent {
        cluster: cluster.id.clone(),
        volume: volume.name.clone(),
        size: Some(least_growth(volume)),
        mode,
        claims_only: false,
        override_gitops: false,
        override_source: false,
        ebs: None,
        attributes_class: None,
        part_of: None,
    };
    let mut progress = Progress::default();
    (known::check_known(&mut progress, &intent, cluster, volume))
        .and_then(|()| decide_owner(&mut progress, &intent, cluster, volume, policy))
        .and_then(|()| routes::check_routes(&intent, volume, progress.owner.keeps_requests))
        .and_then(|()| sources::check(&intent, &progress.owner, cluster, volume))
        .err()
}
