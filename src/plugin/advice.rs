//! The command to run next, ready to paste.

use std::{env, path::PathBuf};

use super::{
    Session,
    args::{DEFAULT_HEADROOM_NAMESPACE, Resize, Target},
    encode::printable,
    failure::{Exit, Failure},
};

/// Enough of a plan's id to find it.
pub fn short(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

/// A kind as `ResizeVolume` takes it. Several operators call theirs `Cluster`.
pub fn kind(kind: &str, group: &str) -> String {
    if matches!(group, "" | "apps") { kind.to_owned() } else { format!("{kind}.{group}") }
}

pub fn none_found(what: &str, namespace: &str) -> String {
    match namespace {
        "" => format!("No {what} found."),
        namespace => format!("No {what} found in namespace {}.", printable(namespace)),
    }
}

/// A command of the plugin that reaches the same Headroom as this one.
pub fn command(target: &Target, words: &[&str]) -> String {
    let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.to_string_lossy().into_owned());
    let installed = Some(target.headroom_namespace.clone());
    let inherited = env::var("HEADROOM_NAMESPACE").unwrap_or_else(|_| DEFAULT_HEADROOM_NAMESPACE.to_owned());
    // A flag is left out where the environment says the same.
    let flags = [
        ("--context", target.context.clone(), None),
        ("--kubeconfig", path(&target.kubeconfig), None),
        ("--headroom-namespace", installed, Some(inherited)),
        ("--server", target.server.clone(), env::var("HEADROOM_SERVER").ok()),
        (
            "--certificate-authority",
            path(&target.certificate_authority),
            env::var("HEADROOM_CERTIFICATE_AUTHORITY").ok(),
        ),
        ("--tls-server-name", target.tls_server_name.clone(), env::var("HEADROOM_TLS_SERVER_NAME").ok()),
    ];
    let mut all = vec!["kubectl", "headroom"];
    all.extend(words);
    for (flag, value, implied) in &flags {
        all.extend(value.iter().filter(|_| value != implied).flat_map(|value| [*flag, value]));
    }
    shell(&all)
}

/// A command of kubectl itself, for the same Kubernetes.
fn kubectl(session: &Session, words: &[&str]) -> String {
    let kubeconfig = session.target.kubeconfig.as_ref().map(|path| path.to_string_lossy());
    let mut all = [&["kubectl"][..], words].concat();
    all.extend(session.target.context.iter().flat_map(|context| ["--context", context]));
    all.extend(kubeconfig.iter().flat_map(|path| ["--kubeconfig", path]));
    shell(&all)
}

/// Some words come from the server, and the line is meant for a shell.
fn shell(words: &[&str]) -> String {
    let quote = |word: &&str| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_./:+%,@".contains(c);
        match !word.is_empty() && word.chars().all(plain) {
            true => (*word).to_owned(),
            false => format!("'{}'", printable(word).replace('\'', r"'\''")),
        }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The command line of a resize.
pub fn resize(session: &Session, args: &Resize) -> String {
    let values = [
        ("--volume", args.volume.clone()),
        ("--reason", args.reason.clone()),
        ("--mode", args.mode.map(|mode| mode.to_string())),
        ("--ebs-type", args.ebs_type.clone()),
        ("--ebs-iops", args.ebs_iops.map(|iops| iops.to_string())),
        ("--ebs-throughput", args.ebs_throughput.map(|throughput| throughput.to_string())),
        ("--timeout", args.timeout.map(|limit| humantime::format_duration(limit).to_string())),
    ];
    let switches = [
        ("--allow-large-growth", args.allow_large_growth),
        ("--claims-only", args.claims_only),
        ("--replace", args.replace),
        ("--override-gitops", args.override_gitops),
        ("--dry-run", args.dry_run.is_some()),
        ("--no-wait", args.no_wait),
        ("--yes", args.yes),
    ];
    let mut words = vec!["resize", &args.name];
    words.extend(args.size.as_deref());
    words.extend(["-n", &session.namespace]);
    words.extend(values.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?])).flatten());
    words.extend(switches.iter().filter(|(_, on)| *on).map(|(flag, _)| *flag));
    command(&session.target, &words)
}

fn choices(failure: &Failure) -> Vec<String> {
    let listed = failure.detail("choices").or(failure.detail("suggestions")).unwrap_or_default().split(',');
    listed.map(str::trim).filter(|choice| !choice.is_empty()).take(10).map(str::to_owned).collect()
}

/// Adds the way out of a refused resize.
pub fn for_resize(session: &Session, args: &Resize, failure: Failure) -> Failure {
    // A different request deserves a look at its plan, so it is never offered with --yes.
    let changed = |change: &dyn Fn(&mut Resize)| {
        let mut args = Resize { yes: false, ..args.clone() };
        change(&mut args);
        resize(session, &args)
    };
    let plugin = |words: &[&str]| [command(&session.target, words)];
    let claims = plugin(&["list", "-n", &session.namespace, "-o", "wide"]);
    let choices = choices(&failure);
    let names = choices.iter().map(|name| changed(&|args| args.name = name.clone()));
    let volumes = choices.iter().map(|name| changed(&|args| args.volume = Some(name.clone())));
    let safe_size = failure.detail("smallestSafeSize").map(str::to_owned);
    let claims_only = [changed(&|args| args.claims_only = true)];

    match failure.reason().to_owned().as_str() {
        "AMBIGUOUS_CLUSTER" if !choices.is_empty() => failure.next("Choose one:", names),
        "AMBIGUOUS_VOLUME" | "VOLUME_NOT_FOUND" if !choices.is_empty() => {
            failure.next("Choose one:", volumes)
        }
        "CLUSTER_NOT_FOUND" if !choices.is_empty() => failure.next("Did you mean:", names),
        "CLUSTER_NOT_FOUND" => {
            failure.next("To look in every namespace:", plugin(&["list", "-A", "-o", "wide"]))
        }
        "INVALID_SIZE" => {
            failure.next("For example:", [changed(&|args| args.size = Some("+25%".to_owned()))])
        }
        "GROWTH_TOO_LARGE" => {
            failure.next("If you mean it:", [changed(&|args| args.allow_large_growth = true)])
        }
        "PLAN_IN_PROGRESS" => {
            let watch = match failure.detail("planId") {
                Some(id) => plugin(&["plan", short(id), "--watch"]),
                None => plugin(&["plans", "-n", &session.namespace, "--state", "active"]),
            };
            failure
                .next("To follow that plan:", watch)
                .next("To replace it:", [changed(&|args| args.replace = true)])
        }
        "RESIZE_INFEASIBLE" if !args.replace => {
            failure.next("To lower a request that is larger:", [changed(&|args| args.replace = true)])
        }
        "MANAGED_BY_GITOPS" => {
            failure.next("Once the sync is suspended:", [changed(&|args| args.override_gitops = true)])
        }
        "UNSAFE_FOR_OWNER" if safe_size.is_some() => {
            failure.next("The smallest safe size:", [changed(&|args| args.size = safe_size.clone())])
        }
        "UNKNOWN_OWNER" if !args.claims_only => {
            failure.next("If its owner tolerates claims that grew without it:", claims_only)
        }
        "QUOTA_EXCEEDED" => failure.next(
            "To see the limits:",
            [kubectl(session, &["describe", "resourcequota,limitrange", "-n", &session.namespace])],
        ),
        "CLASS_NOT_EXPANDABLE" => {
            failure.next("To see the classes:", [kubectl(session, &["get", "storageclass"])])
        }
        "MODE_NOT_ALLOWED" | "RESIZE_DISABLED" => {
            failure.next("To see the service's mode:", plugin(&["version"]))
        }
        _ if failure.exit == Exit::Refused => failure.next("To see the claims:", claims),
        _ => failure,
    }
}

pub fn for_plan(target: &Target, failure: Failure) -> Failure {
    match failure.reason() {
        "PLAN_NOT_FOUND" | "AMBIGUOUS_PLAN" => {
            failure.next("To list plans:", [command(target, &["plans", "-A", "-o", "wide"])])
        }
        _ => failure,
    }
}

pub fn for_cancel(target: &Target, id: &str, failure: Failure) -> Failure {
    match failure.reason() {
        "PLAN_NOT_CANCELLABLE" => failure.next("To follow it:", [command(target, &["plan", id, "--watch"])]),
        _ => for_plan(target, failure),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_suggested_command_keeps_each_word_as_text() {
        let line = super::shell(&["+25%", "pvc/a", "it's $(full)", ""]);
        assert_eq!(line, r"+25% pvc/a 'it'\''s $(full)' ''");
    }
}
