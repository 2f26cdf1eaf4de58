use serde_json::json;

use super::*;

fn written_by(manager: &str, operation: &str, fields: Value) -> Value {
    json!({"metadata": {"managedFields": [{"manager": manager, "operation": operation, "fieldsV1": fields}]}})
}

fn applied_by(manager: &str) -> Value {
    written_by(manager, "Apply", json!({"f:spec": {}}))
}

fn marked(map: &str, key: &str, value: &str) -> Value {
    json!({"metadata": {map: {key: value}}})
}

fn sources(object: &Value) -> Box<[Source]> {
    Sources::load(None).unwrap().of(object)
}

fn names(object: &Value) -> Vec<String> {
    sources(object).iter().map(ToString::to_string).collect()
}

#[test]
fn each_tool_is_known_by_what_it_leaves_on_an_object() {
    for (object, name) in [
        (applied_by("kustomize-controller"), "Flux Kustomization"),
        (applied_by("helm-controller"), "Flux HelmRelease"),
        (
            marked("annotations", "argocd.argoproj.io/tracking-id", "shop:apps/StatefulSet:a/b"),
            "Argo CD argocd/shop",
        ),
        (marked("labels", "argocd.argoproj.io/instance", "team_shop"), "Argo CD team/shop"),
        (applied_by("configsync.gke.io"), "Config Sync"),
        (applied_by("fleetagent"), "Fleet"),
        (applied_by("helm"), "Helm"),
        (marked("annotations", "kapp.k14s.io/identity", "v1;a//PersistentVolumeClaim/b;v1"), "kapp"),
        (applied_by("provider-kubernetes/db"), "Crossplane"),
        (
            marked("labels", "app.kubernetes.io/managed-by", "cluster-monitoring-operator"),
            "OpenShift monitoring",
        ),
        (marked("labels", "vcluster.loft.sh/managed-by", "dev"), "vCluster"),
        (marked("labels", "k3k.io/clusterName", "dev"), "k3k"),
        (applied_by("terraform-provider-helm_v2.13.0_x5"), "Terraform's helm_release"),
        (applied_by("pulumi-kubernetes-1a2b3c4d"), "Pulumi"),
        (applied_by("kubectl-client-side-apply"), "kubectl apply"),
        (applied_by("timoni"), "the field manager timoni"),
    ] {
        assert_eq!(names(&object), [name]);
    }
}

#[test]
fn a_label_or_an_edit_or_a_copy_from_a_template_makes_no_source() {
    let label = json!({"f:metadata": {"f:labels": {"f:app.kubernetes.io/managed-by": {}}}});
    let mut copied = written_by("kube-controller-manager", "Update", label.clone());
    copied["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    for object in [
        copied,
        written_by("Terraform", "Apply", label),
        written_by("kubectl-edit", "Update", json!({"f:spec": {}})),
        json!({"metadata": {"labels": 1, "managedFields": [null, 2]}}),
    ] {
        assert_eq!(names(&object), [""; 0], "{object}");
    }
}

#[test]
fn a_switch_counts_among_other_options_and_in_any_letter_case() {
    for (options, effect) in [
        ("Replace=true, Force=true", Effect::Delete),
        ("force=TRUE", Effect::Delete),
        ("Replace=true", Effect::Fail),
        ("Force=false", Effect::Fail),
    ] {
        let mut object = applied_by("argocd-controller");
        object["metadata"]["annotations"] = json!({"argocd.argoproj.io/sync-options": options});
        assert_eq!(sources(&object)[0].effect(|on| on.claim), effect, "{options}");
    }
}

#[test]
fn argo_cd_2_names_its_application_in_a_label_that_alone_says_nothing() {
    let mut object = applied_by("argocd-controller");
    object["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "shop"});
    assert_eq!(names(&object), ["Argo CD argocd/shop"]);
    assert_eq!(names(&marked("labels", "app.kubernetes.io/instance", "shop")), [""; 0]);
}

#[test]
fn what_flux_only_creates_has_no_source() {
    let mut object = applied_by("kustomize-controller");
    object["metadata"]["annotations"] = json!({"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"});
    assert_eq!(names(&object), [""; 0]);
}

#[test]
fn only_kubernetes_names_go_into_the_path_of_a_settings_object() {
    let path =
        |id| sources(&marked("annotations", "argocd.argoproj.io/tracking-id", id))[0].unread_settings();
    assert_eq!(path("a_b:c").unwrap(), "/apis/argoproj.io/v1alpha1/namespaces/a/applications/b");
    for odd in ["", "..:x", "a/b:x", "a?watch=1", "_b", "a_b_c", "é"] {
        assert_eq!(path(odd), None, "{odd}");
    }
}

const ROW: &str = "sources:
  - name: Shipper
    next_apply: {claim: delete, persistent_volume: revert, statefulset: fail, resource: revert}
    marks:
      - manager: shipper
";

#[test]
fn a_file_adds_a_source_or_replaces_the_one_of_its_name() {
    let added = Sources::load(Some(ROW)).unwrap();
    assert_eq!(added.of(&applied_by("shipper"))[0].effect(|on| on.claim), Effect::Delete);
    assert_eq!(added.of(&applied_by("fleetagent"))[0].to_string(), "Fleet");
    let replaced = Sources::load(Some(&ROW.replace("Shipper", "fleet"))).unwrap();
    assert_eq!(replaced.of(&applied_by("fleetagent"))[0].to_string(), "the field manager fleetagent");
}

#[test]
fn a_mistake_is_refused_with_its_line_and_cause() {
    let settings = "    settings: {api_version: v1, resource: a, name: [], deletes_if: []}\n";
    for (file, line, cause) in [
        (ROW.replace("claim: delete", "claim: destroy"), 3, "destroy"),
        (ROW.replace("claim: delete, ", ""), 3, "claim"),
        (ROW.replace("marks", "marked"), 4, "marked"),
        (ROW.replace("manager: shipper", "label: a=b"), 5, "can match nothing"),
        (ROW.replace("manager: shipper", "manager: '*-shipper'"), 5, "can match nothing"),
        (ROW.replace("manager: shipper", "{label: a, manager: b}"), 5, "exactly one"),
        (ROW.replace("manager: shipper", "{label: a, value: 'b,c'}"), 5, "no comma"),
        (ROW.replace("\n      - manager: shipper", " []"), 2, "marks or fallback"),
        (format!("{ROW}    suspend: stop it\n"), 2, "suspend and resume"),
        (format!("{ROW}{settings}"), 2, "api_version"),
        (format!("{ROW}{}", ROW.replace("sources:\n", "")), 6, "twice"),
        ("# none\n".into(), 1, "sources: []"),
    ] {
        let message = Sources::load(Some(&file)).unwrap_err();
        assert!(message.contains(&format!("line {line}")) && message.contains(cause), "{file}\n{message}");
    }
}
