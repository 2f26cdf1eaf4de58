//! The two CustomResourceDefinitions, made from the Rust types.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{
    spec::{CLUSTER_KIND, NAMESPACED_KIND, Spec},
    status::Status,
};

const ONLY_FOR_THE_CLUSTER_KIND: [&str; 2] = ["namespaceSelector", "enforced"];

pub fn definitions() -> [Value; 2] {
    let mut namespaced = schema_of::<Spec>();
    if let Some(fields) = namespaced["properties"].as_object_mut() {
        fields.retain(|name, _| !ONLY_FOR_THE_CLUSTER_KIND.contains(&name.as_str()));
    }
    [
        definition(NAMESPACED_KIND, "growthpolicies", "Namespaced", namespaced),
        definition(CLUSTER_KIND, "clustergrowthpolicies", "Cluster", schema_of::<Spec>()),
    ]
}

fn definition(kind: &str, plural: &str, scope: &str, spec: Value) -> Value {
    let column = |name: &str, kind: &str, path: &str, priority: u8| json!({"name": name, "type": kind, "jsonPath": path, "priority": priority});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.headroom.io"),
            // Deleting a definition deletes every policy.
            "annotations": {
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
                "kustomize.toolkit.fluxcd.io/prune": "disabled",
            },
        },
        "spec": {
            "group": "headroom.io",
            "scope": scope,
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "categories": ["headroom"]},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Mode", "string", ".spec.mode", 0),
                    column("Max-Size", "string", ".spec.maxSize", 0),
                    column("Volumes", "integer", ".status.volumes", 0),
                    column("Held", "integer", ".status.held", 0),
                    column("Status", "string", ".status.summary", 0),
                    column("Last-Growth", "date", ".status.lastGrowth.time", 0),
                    column("Grown", "string", ".status.lastGrowth.volume", 1),
                    column("To", "string", ".status.lastGrowth.size", 1),
                    column("Overridden", "integer", ".status.overridden", 1),
                    column("Age", "date", ".metadata.creationTimestamp", 0),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "A standing rule under which Headroom grows volumes before they fill.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {"spec": spec, "status": schema_of::<Status>()},
                }},
            }],
        },
    })
}

/// In the structural form that Kubernetes demands.
fn schema_of<T: JsonSchema>() -> Value {
    let structural = |schema: &mut Schema| {
        for key in ["$schema", "title", "format", "nullable"] {
            schema.remove(key);
        }
        if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
            schema.remove("additionalProperties");
        }
        if schema.get("default") == Some(&Value::Null) {
            schema.remove("default");
        }
    };
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(structural)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("$schema");
    schema.to_value()
}
