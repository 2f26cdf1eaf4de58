//! Command lines to suggest, ready to paste into a shell.

use std::{env, path::PathBuf};

use super::{
    args::{DEFAULT_HEADROOM_NAMESPACE, Resize, Target},
    encode::printable,
};

/// A command of the plugin that reaches the same Headroom as this one.
pub fn plugin(target: &Target, words: &[&str]) -> String {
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
    join_quoted(&all)
}

/// A command of kubectl itself, for the same Kubernetes.
pub fn kubectl(target: &Target, words: &[&str]) -> String {
    let kubeconfig = target.kubeconfig.as_ref().map(|path| path.to_string_lossy());
    let mut all = [&["kubectl"][..], words].concat();
    all.extend(target.context.iter().flat_map(|context| ["--context", context]));
    all.extend(kubeconfig.iter().flat_map(|path| ["--kubeconfig", path]));
    join_quoted(&all)
}

/// Some words come from the server, and the line is meant for a shell.
fn join_quoted(words: &[&str]) -> String {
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
pub fn resize(target: &Target, namespace: &str, args: &Resize) -> String {
    let values = [
        ("--volume", args.volume.clone()),
        ("--claim", args.claim.clone()),
        ("--request-id", args.request_id.clone()),
        ("--reason", args.reason.clone()),
        ("--mode", args.mode.map(|mode| mode.to_string())),
        ("--ebs-type", args.ebs_type.clone()),
        ("--ebs-iops", args.ebs_iops.map(|iops| iops.to_string())),
        ("--ebs-throughput", args.ebs_throughput.map(|throughput| throughput.to_string())),
        ("--attributes-class", args.attributes_class.clone()),
        ("--timeout", args.timeout.map(|limit| humantime::format_duration(limit).to_string())),
    ];
    let switches = [
        ("--allow-large-growth", args.allow_large_growth),
        ("--claims-only", args.claims_only),
        ("--replace", args.replace),
        ("--override-gitops", args.override_gitops),
        ("--override-source", args.override_source),
        ("--dry-run", args.is_dry_run()),
        ("--no-wait", args.no_wait),
        ("--yes", args.yes),
    ];
    let name = args.name.to_string();
    let mut words = vec!["resize", &name];
    words.extend(args.size.as_deref());
    words.extend(["-n", namespace]);
    words.extend(values.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?])).flatten());
    words.extend(switches.iter().filter(|(_, on)| *on).map(|(flag, _)| *flag));
    plugin(target, &words)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_suggested_command_keeps_each_word_as_text() {
        let line = super::join_quoted(&["+25%", "pvc/a", "it's $(full)", ""]);
        assert_eq!(line, r"+25% pvc/a 'it'\''s $(full)' ''");
    }
}
