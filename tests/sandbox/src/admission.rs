//! Admission policies that apply to the service alone, in one namespace.
//!
//! A policy takes effect a moment after it is stored. So each also refuses or marks a ConfigMap of
//! its own name, and a dry run of that shows when the moment has come.

use serde_json::{Value, json};

use crate::{Scenario, identity::USER_PREFIX, until};

const IS_PROBE: &str = "request.resource.resource == 'configmaps'";

impl Scenario {
    /// Refuses the service's creates, updates and deletes of `resource`, such as `statefulsets`,
    /// where the CEL expression `when` holds. Returns the rule's name.
    pub async fn refuse(&self, resource: &str, when: &str, message: &str) -> String {
        let validation = json!({"expression": format!("!({IS_PROBE}) && !({when})"), "message": message, "reason": "Forbidden"});
        let policy = json!({"validations": [validation]});
        let rule = Rule {
            kind: "ValidatingAdmissionPolicy",
            version: "v1",
            operations: &["CREATE", "UPDATE", "DELETE"],
        };
        self.install(rule, resource, policy, json!({"validationActions": ["Deny"]})).await
    }

    /// Sets a string at a JSON pointer whenever the service creates a `resource`. Returns the rule's name.
    pub async fn mutate(&self, resource: &str, pointer: &str, value: &str) -> String {
        self.mutate_with(resource, pointer, &format!("'{value}'")).await
    }

    /// The same with the value of a CEL expression.
    pub async fn mutate_with(&self, resource: &str, pointer: &str, value: &str) -> String {
        let expression = format!(
            "{IS_PROBE} ? [JSONPatch{{op: 'add', path: '/data/mark', value: 'yes'}}] : [JSONPatch{{op: 'add', path: '{pointer}', value: {value}}}]"
        );
        let policy = json!({
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}],
        });
        let rule = Rule { kind: "MutatingAdmissionPolicy", version: "v1beta1", operations: &["CREATE"] };
        self.install(rule, resource, policy, json!({})).await
    }

    /// Removes a rule and waits until it no longer applies.
    pub async fn lift(&self, rule: &str) {
        let kind = if rule.starts_with("mutating") { "Mutating" } else { "Validating" };
        self.delete(&format!("{kind}AdmissionPolicyBinding"), rule).await;
        until("the admission rule to lapse", || async { !self.is_in_force(rule).await }).await;
    }

    async fn install(&self, rule: Rule, resource: &str, mut policy: Value, mut binding: Value) -> String {
        let name = self.sandbox.enclosure.unique(&rule.kind.to_lowercase());
        policy["matchConstraints"] = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace()}},
            "resourceRules": [
                {"apiGroups": ["*"], "apiVersions": ["*"], "operations": rule.operations, "resources": [resource]},
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"], "resourceNames": [name]},
            ],
        });
        let applies = format!("{IS_PROBE} || request.userInfo.username.startsWith('{USER_PREFIX}')");
        policy["matchConditions"] = json!([{"name": "service", "expression": applies}]);
        binding["policyName"] = json!(name);
        for (kind, spec) in [(rule.kind.to_owned(), policy), (format!("{}Binding", rule.kind), binding)] {
            let version = format!("admissionregistration.k8s.io/{}", rule.version);
            self.create(
                json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
            )
            .await;
        }
        until("the admission rule to apply", || self.is_in_force(&name)).await;
        name
    }

    async fn is_in_force(&self, rule: &str) -> bool {
        let path = format!("{}?dryRun=All", self.path("ConfigMap", "").await);
        let probe = json!({"metadata": {"name": rule}, "data": {"mark": ""}});
        match self.request("POST", &path, Some(&probe)).await {
            Ok(created) => created["data"]["mark"] != "",
            Err(error) => matches!(error, kube::Error::Api(status) if status.code == 403),
        }
    }
}

struct Rule {
    kind: &'static str,
    version: &'static str,
    operations: &'static [&'static str],
}
