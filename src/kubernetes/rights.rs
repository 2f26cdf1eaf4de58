//! Asks Kubernetes whether Headroom's own role has what its settings need.

use futures::future::try_join_all;
use http::Method;
use serde_json::json;

use super::{
    Error, Kubernetes,
    api::{Call, DEADLINE},
};
use crate::resize::{inventory::Kind, owners::Procedure};

/// Verbs, a group, a resource, and what does not work without them.
type Rule<'a> = (&'a str, &'a str, &'a str, &'a str);

const GROWING: &str = "no volume can grow";
const REPLACING: &str = "StatefulSets keep their old size";
const DIRECTLY: &str = "a disk on a class that does not expand cannot grow";

const IN_NAMESPACES: &[Rule] = &[
    ("get list watch patch", "", "persistentvolumeclaims", GROWING),
    ("get list watch", "apps", "statefulsets", GROWING),
    ("get list watch", "", "pods", GROWING),
    ("list", "", "resourcequotas", GROWING),
    ("list", "", "limitranges", GROWING),
    ("list watch create", "", "events", "plans neither write Events nor see the errors in them"),
];
const TO_REPLACE: &[Rule] = &[
    ("create patch delete", "apps", "statefulsets", REPLACING),
    ("patch", "apps", "statefulsets/status", REPLACING),
    ("get list patch", "apps", "controllerrevisions", REPLACING),
    ("list", "apps", "daemonsets", REPLACING),
    ("list", "apps", "replicasets", REPLACING),
    ("list", "batch", "jobs", REPLACING),
    ("list", "", "replicationcontrollers", REPLACING),
];
const OUTSIDE_NAMESPACES: &[Rule] = &[
    ("get list watch", "", "persistentvolumes", GROWING),
    ("get list watch", "storage.k8s.io", "storageclasses", GROWING),
    ("get", "storage.k8s.io", "volumeattributesclasses", "no request can name such a class"),
];

impl Kubernetes {
    /// A sentence for each rule that the role lacks. An empty namespace stands for all.
    pub async fn missing_rights(
        &self,
        namespaces: &[String],
        replaces: bool,
        uses_ebs: bool,
    ) -> Result<Vec<String>, Error> {
        let raised = self.owners.iter().filter(|(_, owner)| owner.procedure != Procedure::ClaimsOnly);
        let operators = Vec::from_iter(raised.filter_map(|(index, _)| self.kinds.get(Kind::Resource(index))));
        let mut local = IN_NAMESPACES.to_vec();
        local.extend(TO_REPLACE.iter().filter(|_| replaces));
        local.extend(uses_ebs.then_some(("patch", "", "persistentvolumeclaims/status", DIRECTLY)));
        let of_operators = operators.iter().map(|it| {
            ("get list watch patch", &*it.group, &*it.plural, "that operator's volumes cannot grow")
        });
        local.extend(of_operators);
        let mut global = OUTSIDE_NAMESPACES.to_vec();
        global.extend(uses_ebs.then_some(("patch", "", "persistentvolumes", DIRECTLY)));

        let mut missing = Vec::new();
        for (namespace, rules) in namespaces.iter().map(|name| (name.as_str(), &local)).chain([("", &global)])
        {
            let mut reviews = Vec::new();
            for &rule in rules {
                reviews.push(self.lacks(namespace, rule));
            }
            missing.extend(try_join_all(reviews).await?.into_iter().flatten());
        }
        Ok(missing)
    }

    async fn lacks(
        &self,
        namespace: &str,
        (verbs, group, resource, effect): Rule<'_>,
    ) -> Result<Option<String>, Error> {
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let mut denied = Vec::new();
        for verb in verbs.split_whitespace().map(String::from).collect::<Vec<_>>() {
            let attributes = json!({"namespace": namespace, "verb": verb, "group": group, "resource": plural, "subresource": subresource});
            let review = json!({"kind": "SelfSubjectAccessReview", "apiVersion": "authorization.k8s.io/v1", "spec": {"resourceAttributes": attributes}});
            let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".into();
            let body = Some(("application/json", review));
            let answer = self
                .api
                .call(Call { verb: "review", method: Method::POST, path, body, deadline: DEADLINE })
                .await?;
            if answer["status"]["allowed"] != true {
                denied.push(verb);
            }
        }
        let group = if group.is_empty() { String::new() } else { format!(" of {group}") };
        let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        Ok((!denied.is_empty()).then(|| {
            format!("Headroom may not {} {resource}{group}{place}, so {effect}", denied.join(" or "))
        }))
    }
}
