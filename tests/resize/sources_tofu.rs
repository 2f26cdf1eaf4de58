//! The real OpenTofu with the real kubernetes provider.

use sandbox::{GI, notice, terraform_plugins};

use crate::{
    sources::{await_why_not, overriding, refused},
    *,
};

const CLAIM_SPEC: &str = r#"spec {
    access_modes = ["ReadWriteOnce"]
    storage_class_name = "standard"
    resources { requests = { storage = var.size } }
  }"#;

/// Writes a configuration with the variables `size` and `namespace`, and applies it at 10Gi.
async fn with_tofu(resources: &str) -> Scenario {
    let s = scenario().await;
    let (kubeconfig, namespace) = (s.kubeconfig.display(), s.namespace());
    let configuration = format!(
        r#"terraform {{
  required_providers {{
    kubernetes = {{ source = "registry.terraform.io/hashicorp/kubernetes" }}
  }}
}}
provider "kubernetes" {{ config_path = "{kubeconfig}" }}
variable "size" {{}}
variable "namespace" {{ default = "{namespace}" }}
{resources}"#
    );
    s.file("main.tf", configuration);
    s.run("tofu", &["init", &format!("-plugin-dir={}", terraform_plugins().await.display())]).await.ok();
    apply(&s, "10Gi").await.ok();
    s
}

async fn apply(s: &Scenario, size: &str) -> sandbox::Output {
    s.run("tofu", &["apply", "-no-color", "-auto-approve", &format!("-var=size={size}")]).await
}

#[tokio::test]
async fn a_claim_that_the_next_apply_would_destroy_is_refused_and_grows_by_the_safe_order() {
    let s = with_tofu(&format!(
        r#"resource "kubernetes_persistent_volume_claim_v1" "media" {{
  metadata {{
    name = "media"
    namespace = var.namespace
  }}
  {CLAIM_SPEC}
}}"#
    ))
    .await;
    let claims = s.uids("pvc").await;
    let service = s.serve().await;

    let message = refused(&service, service.request("media", "20Gi")).await;
    assert_mentions(
        &message,
        &["Terraform", "claim media", "(1) set", "20Gi in the configuration", "override_source"],
    );
    assert_untouched(&s, &service).await;
    await_why_not(&service, Some("UNSAFE_FOR_SOURCE")).await;

    // The configuration says 20Gi, and is applied after the resize.
    service.succeeded(&service.accepted(overriding(service.request("media", "20Gi"))).await).await;
    assert_mentions(&apply(&s, "20Gi").await.ok(), &["No changes"]);
    assert_eq!(s.uids("pvc").await, claims);

    // Headroom's write has not hidden whose claim it is, and the refusal is no false alarm.
    refused(&service, service.request("media", "30Gi")).await;
    let plan = s.run("tofu", &["plan", "-no-color", "-var=size=10Gi"]).await.ok();
    assert_mentions(&plan, &["must be replaced", "1 to destroy"]);
}

#[tokio::test]
async fn a_statefulset_grows_with_one_call_and_keeps_its_pods_at_either_size() {
    let s = with_tofu(&format!(
        r#"resource "kubernetes_stateful_set_v1" "db" {{
  metadata {{
    name = "db"
    namespace = var.namespace
  }}
  wait_for_rollout = false
  spec {{
    service_name = "db"
    replicas = 1
    selector {{ match_labels = {{ app = "db" }} }}
    template {{
      metadata {{ labels = {{ app = "db" }} }}
      spec {{
        container {{
          name = "main"
          image = "postgres:17"
        }}
      }}
    }}
    volume_claim_template {{
      metadata {{ name = "data" }}
      {CLAIM_SPEC}
    }}
  }}
}}"#
    ))
    .await;
    s.await_ready("db").await;
    let (pods, claims) = (s.uids("pod").await, s.uids("pvc").await);
    let service = s.serve().await;

    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;

    assert_mentions(
        notice(&plan, "UPDATE_SOURCE"),
        &["Terraform", "volumeClaimTemplates", "15Gi", "no harm"],
    );
    for size in ["10Gi", "15Gi"] {
        assert_mentions(&apply(&s, size).await.ok(), &["0 destroyed"]);
        assert_eq!(s.declared("db", "data").await, 15 * GI);
        assert_same_pods(&s, &pods).await;
    }
    assert_eq!(s.uids("pvc").await, claims);
}

#[tokio::test]
async fn a_claim_in_a_kubernetes_manifest_only_fails_to_apply_until_it_has_the_new_size() {
    let mut claim = Value::from(sandbox::Claim::new("media", "${var.size}"));
    claim["metadata"]["namespace"] = "${var.namespace}".into();
    let s =
        with_tofu(&format!("resource \"kubernetes_manifest\" \"media\" {{\n  manifest = {claim}\n}}")).await;
    s.await_bound("media").await;
    let claims = s.uids("pvc").await;
    let service = s.serve().await;

    let plan = service.succeeded(&service.resize("media", "15Gi").await).await;

    assert_mentions(
        notice(&plan, "UPDATE_SOURCE"),
        &["kubernetes_manifest", "claim media", "15Gi", "will fail"],
    );
    assert_mentions(&apply(&s, "10Gi").await.failed(), &["Forbidden"]);
    apply(&s, "20Gi").await.ok();
    assert_eq!((s.requested("media").await, s.uids("pvc").await), (20 * GI, claims));
}
