//! What to run after a refusal.
//!
//! A resize with another size or option is suggested only after its dry run has passed, so the
//! plugin cannot offer what the service would then refuse. Every suggestion is a command of the
//! plugin, since its users need no right to read anything in Kubernetes.

use std::collections::BTreeSet;

use super::{
    args::{Resize, Target},
    failure::{Exit, Failure},
    name::Name,
    request,
    session::{Session, unless_interrupted},
    shell,
    units::short_id,
};

const MOST_CHOICES: usize = 10;

/// Adds the way out of a refused resize.
pub async fn for_resize(session: &mut Session, args: &Resize, mut failure: Failure) -> Failure {
    // A different request deserves a look at its plan, so it is never offered with --yes.
    let args = Resize { yes: false, ..args.clone() };
    let (target, namespace) = (session.target.clone(), session.namespace.clone());
    let plugin = |words: &[&str]| [shell::plugin(&target, words)];
    let line = |args: Resize| shell::resize(&target, &namespace, &args);
    let reason = failure.reason().to_owned();

    if matches!(reason.as_str(), "CLUSTER_NOT_FOUND" | "NOT_ALLOWED") {
        let others = other_namespaces(session, &args.name).await;
        if !others.is_empty() {
            let commands = others.iter().map(|other| shell::resize(&target, other, &args));
            return without_role_advice(session, failure).next(found_in(&args.name, &others), commands);
        }
    }
    if let ("PLAN_IN_PROGRESS" | "REQUEST_ID_REUSED", Some(id)) = (reason.as_str(), failure.detail("planId"))
    {
        let watch = plugin(&["plan", short_id(id), "--watch"]);
        failure = failure.next("To follow that plan:", watch);
    }
    if let Some((lead_in, changed)) = remedy(&args, &failure) {
        session.client.retries = false;
        match unless_interrupted(session.client.resize(request::dry_run(&namespace, &changed))).await {
            Some(Ok(_)) => return failure.next(lead_in, [line(changed)]),
            Some(Err(second))
                if matches!(second.exit, Exit::Refused | Exit::Denied) && second.reason() != reason =>
            {
                failure = failure.next(format!("There is also this in the way: {}", second.message), []);
            }
            _ => {}
        }
    }

    let listed = failure.detail("choices").or(failure.detail("suggestions")).unwrap_or_default();
    let choices: Vec<_> =
        listed.split(',').filter(|choice| !choice.is_empty()).take(MOST_CHOICES).map(str::to_owned).collect();
    let names = choices
        .iter()
        .filter_map(|name| Some(line(Resize { name: Name::parse(name).ok()?, ..args.clone() })));
    let volumes = choices.iter().map(|name| line(Resize { volume: Some(name.clone()), ..args.clone() }));
    match reason.as_str() {
        "AMBIGUOUS_CLUSTER" if !choices.is_empty() => failure.next("Choose one:", names),
        "AMBIGUOUS_VOLUME" | "VOLUME_NOT_FOUND" if !choices.is_empty() && args.claim.is_none() => {
            failure.next("Choose one:", volumes)
        }
        "CLUSTER_NOT_FOUND" if !choices.is_empty() => failure.next("Did you mean:", names),
        "CLUSTER_NOT_FOUND" => {
            failure.next("To list what you may see:", plugin(&["list", "-A", "-o", "wide"]))
        }
        "MODE_NOT_ALLOWED" | "RESIZE_DISABLED" => {
            failure.next("To see the service's mode:", plugin(&["version"]))
        }
        "PLAN_IN_PROGRESS" | "REQUEST_ID_REUSED" => failure,
        _ if failure.exit == Exit::Refused => {
            failure.next("To see the claims:", plugin(&["list", "-n", &namespace, "-o", "wide"]))
        }
        _ => failure,
    }
}

/// The change that answers a refusal, and the condition under which it is right to make it.
fn remedy(args: &Resize, failure: &Failure) -> Option<(&'static str, Resize)> {
    let args = args.clone();
    let size = |key: &str| failure.detail(key).map(str::to_owned);
    Some(match failure.reason() {
        "INVALID_SIZE" => ("For example:", Resize { size: Some("+25%".to_owned()), ..args }),
        "GROWTH_TOO_LARGE" => ("If you mean it:", Resize { allow_large_growth: true, ..args }),
        "PLAN_IN_PROGRESS" => ("To replace it:", Resize { replace: true, ..args }),
        "RESIZE_INFEASIBLE" => ("To lower a request that is larger:", Resize { replace: true, ..args }),
        "SHRINK_NOT_SUPPORTED" => (
            "To take the larger request back as far as it goes:",
            Resize { size: Some(size("smallestSize")?), replace: true, ..args },
        ),
        "MANAGED_BY_GITOPS" => ("Once the sync is suspended:", Resize { override_gitops: true, ..args }),
        "UNSAFE_FOR_OWNER" if size("smallestSafeSize").is_some() => {
            ("The smallest safe size:", Resize { size: size("smallestSafeSize"), ..args })
        }
        // No way of growing it is safe.
        "UNSAFE_FOR_OWNER" if failure.detail("claimsOnlySafe") == Some("false") => return None,
        "UNSAFE_FOR_OWNER" if args.claim.is_some() || args.claims_only => (
            "To grow every replica through the operator:",
            Resize { claim: None, claims_only: false, ..args },
        ),
        "UNSAFE_FOR_SOURCE" => {
            // The source is given an absolute size, and a relative one would go past it.
            let size = size("target").or(args.size.clone());
            let claims_only = args.claims_only || failure.detail("claimsOnly") == Some("true");
            let lead_in =
                "Only after those steps, since the source's next apply would otherwise destroy data:";
            (lead_in, Resize { size, claims_only, override_source: true, ..args })
        }
        "UNKNOWN_OWNER" if failure.detail("claimsOnlySafe") != Some("false") => {
            ("If its owner tolerates claims that grew without it:", Resize { claims_only: true, ..args })
        }
        _ => return None,
    })
}

/// Adds the way out for a caller who may not read the namespace, which is often just the context's default.
pub async fn for_namespace(session: &mut Session, command: &str, name: &Name, failure: Failure) -> Failure {
    if failure.reason() != "NOT_ALLOWED" {
        return failure;
    }
    if let Some((lead_in, commands)) = in_other_namespaces(session, command, name).await {
        return without_role_advice(session, failure).next(lead_in, commands);
    }
    let listing = if matches!(command, "list" | "describe") { "list" } else { "plans" };
    failure.next("To list what you may see:", [shell::plugin(&session.target, &[listing, "-A"])])
}

/// The same command for each other namespace in which the name is found, with a lead-in.
pub async fn in_other_namespaces(
    session: &mut Session,
    command: &str,
    name: &Name,
) -> Option<(String, Vec<String>)> {
    let others = other_namespaces(session, name).await;
    let line = |other: &String| shell::plugin(&session.target, &[command, &name.to_string(), "-n", other]);
    (!others.is_empty()).then(|| (found_in(name, &others), others.iter().map(line).collect()))
}

/// Where the name leads to a cluster that the caller may see. Empty if it does so in the session's namespace.
async fn other_namespaces(session: &mut Session, name: &Name) -> Vec<String> {
    if name.name.is_empty() {
        return Vec::new();
    }
    session.client.retries = false;
    let listing = unless_interrupted(session.client.clusters(name.clusters_request(""))).await;
    let clusters = listing.and_then(Result::ok).unwrap_or_default().clusters;
    let found: BTreeSet<_> = clusters.into_iter().map(|cluster| cluster.namespace).collect();
    if found.contains(&session.namespace) {
        Vec::new()
    } else {
        found.into_iter().take(MOST_CHOICES).collect()
    }
}

fn found_in(name: &Name, namespaces: &[String]) -> String {
    format!("Found {name} in namespace {}:", namespaces.join(" and in "))
}

/// Someone who is in the wrong namespace needs no role there.
fn without_role_advice(session: &Session, mut failure: Failure) -> Failure {
    if failure.exit == Exit::Denied {
        failure.message = format!("you may not do that{}", session.in_scope(false));
    }
    failure
}

pub fn for_plan(target: &Target, failure: Failure) -> Failure {
    match failure.reason() {
        "PLAN_NOT_FOUND" | "AMBIGUOUS_PLAN" => {
            failure.next("To list plans:", [shell::plugin(target, &["plans", "-A", "-o", "wide"])])
        }
        _ => failure,
    }
}

pub fn for_cancel(target: &Target, id: &str, failure: Failure) -> Failure {
    match failure.reason() {
        "PLAN_NOT_CANCELLABLE" => {
            failure.next("To follow it:", [shell::plugin(target, &["plan", id, "--watch"])])
        }
        _ => for_plan(target, failure),
    }
}
