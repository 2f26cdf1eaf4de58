//! What Flux, Argo CD and tools of a user's own would do at their next sync. Flux is played by
//! [`flux_syncs`], and the others by their marks.

use sandbox::{Claim, GI, notice};
use tonic::Code;

use crate::*;

const KUSTOMIZATION: [&str; 4] = ["kustomize.toolkit.fluxcd.io", "v1", "Kustomization", "kustomizations"];
const HELM_RELEASE: [&str; 4] = ["helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases"];
const APPLICATION: [&str; 4] = ["argoproj.io", "v1alpha1", "Application", "applications"];
const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";

/// Creates or changes a tool's own object `shop`.
async fn configure(s: &Scenario, [group, version, kind, plural]: [&str; 4], spec: Value) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    s.define(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    }))
    .await;
    s.apply(json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "metadata": {"name": "shop"}, "spec": spec})).await;
}

fn flux_labels(s: &Scenario, [group, ..]: [&str; 4]) -> Value {
    json!({"metadata": {"labels": {format!("{group}/name"): "shop", format!("{group}/namespace"): s.namespace()}}})
}

/// A sync with force: an object that Kubernetes refuses to update is deleted and created again.
async fn flux_syncs(s: &Scenario, manifest: impl Into<Value>) {
    let manifest = manifest.into();
    let apply = || s.try_apply(manifest.clone(), "kustomize-controller", true);
    match apply().await {
        Err(kube::Error::Api(status)) if matches!(status.code, 409 | 422) => {
            let (kind, name) =
                (manifest["kind"].as_str().unwrap(), manifest["metadata"]["name"].as_str().unwrap());
            s.delete_with(kind, name, json!({"propagationPolicy": "Background"})).await;
            s.await_gone(kind, name).await;
            apply().await.unwrap();
        }
        applied => drop(applied.unwrap()),
    }
}

pub fn overriding(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { override_source: true, ..request }
}

pub async fn refused(service: &Service, request: ResizeVolumeRequest) -> String {
    service.refused(request, Code::FailedPrecondition, "UNSAFE_FOR_SOURCE").await
}

/// Waits until the only volume that is listed has this reason not to grow.
pub async fn await_why_not(service: &Service, reason: Option<&str>) {
    sandbox::until("the listing to agree", || async {
        let clusters = service.clusters().await;
        let volume = clusters.first().and_then(|cluster| cluster.volumes.first());
        volume.is_some_and(|volume| volume.why_not.as_ref().map(|why| why.reason.as_str()) == reason)
    })
    .await;
}

#[tokio::test]
async fn a_statefulset_that_flux_forces_loses_nothing_at_the_next_sync_or_by_the_safe_order() {
    let s = scenario().await;
    let git =
        |size| StatefulSet::new("db").volume("data", size).deleting_claims().annotation(FORCE, "enabled");
    flux_syncs(&s, git("10Gi")).await;
    s.await_ready("db").await;
    let (pods, claims) = (s.uids("pod").await, s.uids("pvc").await);
    let service = s.serve().await;

    let plan = service.succeeded(&service.resize("db", "15Gi").await).await;
    let advice =
        ["Flux", FORCE, "its claims", "Leave the old size in Git", "(2) resize to 15Gi with override_source"];
    assert_mentions(notice(&plan, "STATEFULSET_NOT_REPLACED"), &advice);
    assert!(plan.notices.iter().all(|notice| notice.reason != "UPDATE_SOURCE"));
    flux_syncs(&s, git("10Gi")).await;
    assert_eq!((s.capacity("data-db-0").await, s.declared("db", "data").await), (15 * GI, 10 * GI));
    assert_same_pods(&s, &pods).await;

    service.succeeded(&service.accepted(overriding(service.request("db", "15Gi"))).await).await;
    assert_eq!(s.declared("db", "data").await, 15 * GI);
    flux_syncs(&s, git("15Gi")).await;
    assert_same_pods(&s, &pods).await;
    assert_eq!(s.uids("pvc").await, claims);
}

#[tokio::test]
async fn a_statefulset_is_replaced_unless_its_sync_would_delete_it_or_might_erase_data() {
    let s = scenario().await;
    let sets = [("keeping", false), ("erasing", true)];
    let tracked = json!({"metadata": {"annotations": {TRACKING_ID: format!("{}_shop:apps/StatefulSet:a/b", s.namespace())}}});
    let uninstalling = json!({"upgrade": {"remediation": {"strategy": "uninstall"}}});
    let forcing = json!({"syncPolicy": {"syncOptions": ["Replace=true", "Force=true"]}});
    let tools = [
        (KUSTOMIZATION, flux_labels(&s, KUSTOMIZATION), json!({"force": false}), json!({"force": true})),
        (HELM_RELEASE, flux_labels(&s, HELM_RELEASE), json!({"upgrade": {"force": true}}), uninstalling),
        (APPLICATION, tracked, json!({"syncPolicy": {"syncOptions": ["Replace=true"]}}), forcing),
    ];
    let service = s.serve().await;
    for (tool, marks, harmless, deleting) in tools {
        for (name, erases) in sets {
            let set = StatefulSet::new(&format!("{name}-{}", tool[3]))
                .replicas(0)
                .volume("data", "10Gi")
                .with(marks.clone());
            s.statefulset(if erases { set.deleting_claims() } else { set }).await;
        }
        for (settings, replaced) in
            [(None, [true, false]), (Some(harmless), [true; 2]), (Some(deleting), [false; 2])]
        {
            if let Some(spec) = &settings {
                configure(&s, tool, spec.clone()).await;
            }
            for ((name, _), replaced) in sets.into_iter().zip(replaced) {
                let plan =
                    service.accepted(dry(service.request(&format!("{name}-{}", tool[3]), "15Gi"))).await;
                let reason = if replaced { "UPDATE_SOURCE" } else { "STATEFULSET_NOT_REPLACED" };
                assert_mentions(notice(&plan, reason), &[&format!("{}/shop", s.namespace())]);
            }
        }
    }
}

#[tokio::test]
async fn force_that_is_switched_on_while_the_disks_grow_keeps_the_statefulset() {
    let s = scenario().await;
    configure(&s, KUSTOMIZATION, json!({"force": false})).await;
    let git = db(1).with(flux_labels(&s, KUSTOMIZATION));
    flux_syncs(&s, git.clone()).await;
    s.await_ready("db").await;
    let pods = s.uids("pod").await;
    s.resizer("*", sandbox::Resizer::Absent);
    let service = s.serve().await;
    let plan = service.resize("db", "15Gi").await;
    service.await_plan(&plan, "a wait", |plan| plan.waiting.is_some()).await;

    configure(&s, KUSTOMIZATION, json!({"force": true})).await;
    s.resizer("*", sandbox::Resizer::Working);

    assert_mentions(
        notice(&service.succeeded(&plan).await, "STATEFULSET_NOT_REPLACED"),
        &["spec.force: true"],
    );
    flux_syncs(&s, git).await;
    assert_same_pods(&s, &pods).await;
    assert_eq!(deletes(&s).await, 0);
}

#[tokio::test]
async fn a_claim_under_flux_is_refused_unless_force_is_known_to_be_off() {
    let s = scenario().await;
    let git = |size| Claim::new("media", size).with(flux_labels(&s, KUSTOMIZATION));
    flux_syncs(&s, git("10Gi")).await;
    s.await_bound("media").await;
    let claims = s.uids("pvc").await;
    let service = s.serve().await;
    let request = || service.request("media", "15Gi");

    assert_mentions(&refused(&service, request()).await, &["might delete", "cannot find or read"]);
    await_why_not(&service, Some("UNSAFE_FOR_SOURCE")).await;

    configure(&s, KUSTOMIZATION, json!({})).await;
    let plan = service.accepted(dry(request())).await;
    assert_mentions(
        notice(&plan, "UPDATE_SOURCE"),
        &["claim media", "requests.storage to 15Gi in Git", "will fail"],
    );
    await_why_not(&service, None).await;
    let unentitled = s.service().chart_value("rbac", json!({"readSources": false})).start().await;
    assert_mentions(&refused(&unentitled, request()).await, &["might delete"]);

    configure(&s, KUSTOMIZATION, json!({"force": true})).await;
    assert_mentions(
        &refused(&service, request()).await,
        &["would delete", "spec.force: true", "(1) set", "15Gi in Git"],
    );
    await_why_not(&service, Some("UNSAFE_FOR_SOURCE")).await;
    assert_untouched(&s, &service).await;

    // Git has the new size, and the sync comes after the resize.
    service.succeeded(&service.accepted(overriding(request())).await).await;
    flux_syncs(&s, git("15Gi")).await;
    assert_eq!(s.uids("pvc").await, claims);
}

#[tokio::test]
async fn an_override_for_a_claim_is_not_offered_alone_where_it_would_endanger_the_statefulset() {
    let s = scenario().await;
    let (claim, set) = (
        |size| Claim::new("data-db-0", size).annotation(FORCE, "enabled"),
        db(1).annotation(FORCE, "enabled"),
    );
    flux_syncs(&s, claim("10Gi")).await;
    flux_syncs(&s, set.clone()).await;
    s.await_ready("db").await;
    let pods = s.uids("pod").await;
    let service = s.serve().await;

    assert_mentions(
        &refused(&service, service.request("db", "15Gi")).await,
        &["override_source and claims_only"],
    );

    let request = ResizeVolumeRequest { claims_only: true, ..overriding(service.request("db", "15Gi")) };
    service.succeeded(&service.accepted(request).await).await;
    flux_syncs(&s, claim("15Gi")).await;
    flux_syncs(&s, set).await;
    assert_same_pods(&s, &pods).await;
}

#[tokio::test]
async fn a_claim_that_argo_cd_tracks_beside_its_statefulset_gets_a_notice_of_its_own() {
    let s = scenario().await;
    let id = |object: &str| format!("loki:{object}");
    s.claim(
        Claim::new("data-loki-0", "10Gi")
            .annotation(TRACKING_ID, &id("/PersistentVolumeClaim:a/data-loki-0")),
    )
    .await;
    // The second replica's claim gets this label from the template, and nothing applies that claim.
    let template = Claim::new("data", "10Gi").label("app.kubernetes.io/managed-by", "Helm");
    let set = StatefulSet::new("loki").replicas(2).template(template);
    s.statefulset(set.annotation(TRACKING_ID, &id("apps/StatefulSet:a/loki"))).await;
    let service = s.serve().await;
    let request = ResizeVolumeRequest { claims_only: true, ..service.request("loki", "15Gi") };

    let plan = service.succeeded(&service.accepted(request).await).await;

    let about: Vec<_> = plan.notices.iter().filter(|notice| notice.reason == "UPDATE_SOURCE").collect();
    assert_eq!(about.len(), 1, "{about:?}");
    assert_mentions(
        &about[0].message,
        &["Argo CD", "claim data-loki-0;", "spec.resources.requests.storage to 15Gi"],
    );

    let options = json!({"argocd.argoproj.io/sync-options": "Force=true,Replace=true"});
    s.patch("pvc", "data-loki-0", json!({"metadata": {"annotations": options}})).await;
    assert_mentions(&refused(&service, service.request("loki", "20Gi")).await, &["Argo CD", "Force=true"]);
}

#[tokio::test]
async fn the_example_in_the_docs_protects_the_claims_of_a_tool_of_ones_own() {
    let example =
        include_str!("../../docs/sources.md").split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let s = scenario().await;
    s.claim(Claim::new("media", "10Gi").label("shipper.example.com/release", "shop")).await;
    let service = s.service().args(&["--sources", &s.file("sources.yaml", example)]).start().await;
    assert_mentions(
        &refused(&service, service.request("media", "15Gi")).await,
        &["Shipper", "in the release file"],
    );

    let mistaken = s.file("mistaken.yaml", example.replace("claim: delete", "claim: destroy"));
    let failure = s.service().args(&["--sources", &mistaken]).run(&["serve"]).await.failed();
    assert_mentions(&failure, &["--sources", "mistaken.yaml", "line 7", "destroy"]);
}

#[tokio::test]
async fn a_request_id_cannot_be_reused_with_the_override() {
    let s = with_db(0).await;
    let service = s.serve().await;
    let request = with_id("once", service.request("db", "15Gi"));
    service.accepted(request.clone()).await;
    service.refused(overriding(request), Code::AlreadyExists, "REQUEST_ID_REUSED").await;
}
