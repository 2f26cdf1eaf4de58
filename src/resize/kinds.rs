//! The kinds that a request can name, in the spellings that kubectl takes.

/// One of Kubernetes' own kinds. Each is served at version `v1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BuiltIn {
    pub kind: &'static str,
    pub group: &'static str,
    short_names: &'static [&'static str],
}

const fn built_in(kind: &'static str, group: &'static str, short_names: &'static [&'static str]) -> BuiltIn {
    BuiltIn { kind, group, short_names }
}

pub const CLAIM: BuiltIn = built_in("PersistentVolumeClaim", "", &["pvc"]);
pub const POD: BuiltIn = built_in("Pod", "", &["po"]);
pub const STATEFUL_SET: BuiltIn = built_in("StatefulSet", "apps", &["sts"]);
pub const DEPLOYMENT: BuiltIn = built_in("Deployment", "apps", &["deploy"]);
pub const DAEMON_SET: BuiltIn = built_in("DaemonSet", "apps", &["ds"]);
pub const JOB: BuiltIn = built_in("Job", "batch", &[]);
pub const CRON_JOB: BuiltIn = built_in("CronJob", "batch", &["cj"]);

/// The kinds that make pods from a template.
pub const CONTROLLERS: [BuiltIn; 7] = [
    STATEFUL_SET,
    DEPLOYMENT,
    DAEMON_SET,
    JOB,
    CRON_JOB,
    built_in("ReplicaSet", "apps", &["rs"]),
    built_in("ReplicationController", "", &["rc"]),
];

impl BuiltIn {
    pub fn is_spelled(&self, typed: &str) -> bool {
        spells(typed, self.kind, self.group, self.short_names)
    }

    pub fn plural(&self) -> String {
        format!("{}s", self.kind.to_lowercase())
    }
}

/// Whether `typed` is the kind, its plural or a short name, in any letter case. Its group may
/// follow, with or without a version, as in `deployments.v1.apps`.
pub fn spells(typed: &str, kind: &str, group: &str, short_names: &[impl AsRef<str>]) -> bool {
    let (typed, kind) = (typed.to_ascii_lowercase(), kind.to_ascii_lowercase());
    let (name, qualifier) = typed.split_once('.').unwrap_or((&typed, group));
    let (version, after_version) = qualifier.split_once('.').unwrap_or((qualifier, ""));
    let is_version =
        version.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let named = matches!(name.strip_prefix(&kind), Some("" | "s" | "es"))
        || short_names.iter().any(|short| short.as_ref().eq_ignore_ascii_case(name));
    named && (qualifier == group || (is_version && after_version == group))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_spelled_as_kubectl_spells_it() {
        for typed in ["deploy", "Deployment", "DEPLOYMENTS", "deployment.apps", "deployments.v1.apps"] {
            assert!(DEPLOYMENT.is_spelled(typed), "{typed}");
        }
        for typed in ["", ".", "deployment.", "deployment.v1", "deployment.example.com", "deploymentconfig"] {
            assert!(!DEPLOYMENT.is_spelled(typed), "{typed}");
        }
        assert!(CLAIM.is_spelled("persistentvolumeclaims.v1."));
    }
}
