//! A workload leads to the claims that it mounts, and whoever owns it has a say in them.

use sandbox::{
    Claim, GI, notice,
    proto::{ListClustersRequest, ResizeVolumeRequest},
    until,
};
use tonic::Code;

use crate::*;

/// A workload of one of Kubernetes' own kinds, whose pods mount these claims.
fn workload(kind: &str, name: &str, claims: &[&str]) -> Value {
    let volumes =
        claims.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
    let labels = json!({"app": name});
    let pod =
        json!({"containers": [{"name": "main", "image": "app:1"}], "volumes": Value::from_iter(volumes)});
    let mut spec = json!({"template": {"metadata": {"labels": labels}, "spec": pod}});
    let version = if kind.ends_with("Job") {
        spec["template"]["spec"]["restartPolicy"] = "Never".into();
        "batch/v1"
    } else {
        spec["selector"] = json!({"matchLabels": labels});
        "apps/v1"
    };
    if kind == "CronJob" {
        spec = json!({"schedule": "@daily", "jobTemplate": {"spec": spec}});
    }
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn scaled_to_zero(mut workload: Value) -> Value {
    workload["spec"]["replicas"] = 0.into();
    workload
}

/// Gives an object an owner that does not call itself its controller.
fn owned_by(version: &str, kind: &str, object: impl Into<Value>) -> Value {
    let mut object = object.into();
    object["metadata"]["ownerReferences"] =
        json!([{"apiVersion": version, "kind": kind, "name": "main", "uid": "1"}]);
    object
}

fn of_kind(kind: &str, request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { kind: kind.into(), ..request }
}

fn claims_only(request: ResizeVolumeRequest) -> ResizeVolumeRequest {
    ResizeVolumeRequest { claims_only: true, ..request }
}

async fn with_claims(names: &[&str]) -> Scenario {
    let s = scenario().await;
    futures::future::join_all(names.iter().map(|name| s.claim(Claim::new(name, "10Gi")))).await;
    s
}

async fn await_running(s: &Scenario, count: usize) {
    until("the pods to run", || async {
        s.list("pod").await.iter().filter(|pod| pod["status"]["phase"] == "Running").count() == count
    })
    .await;
}

async fn listed(service: &Service, namespace: &str, name: &str, kind: &str) -> Vec<String> {
    let request = ListClustersRequest {
        namespace: namespace.into(),
        cluster: name.into(),
        kind: kind.into(),
        ..Default::default()
    };
    let clusters = service.client().list_clusters(request).await.unwrap().into_inner().clusters;
    clusters.into_iter().map(|cluster| cluster.name).collect()
}

/// The targets of the plans that a name leads to, newest first.
async fn planned(service: &Service, namespace: &str, name: &str, kind: &str) -> Vec<String> {
    let request = ListPlansRequest {
        namespace: namespace.into(),
        cluster: name.into(),
        kind: kind.into(),
        ..Default::default()
    };
    let plans = service.client().list_plans(request).await.unwrap().into_inner().plans;
    plans.into_iter().map(|plan| plan.target_size).collect()
}

#[tokio::test]
async fn an_ordinary_deployment_leads_to_its_claim_which_grows_with_no_option_and_no_notice() {
    let s = with_claims(&["uploads"]).await;
    s.create(workload("Deployment", "blog", &["uploads"])).await;
    await_running(&s, 1).await;
    let (pods, service) = (s.uids("pod").await, s.serve().await);

    for kind in ["", "deploy", "Deployments", "deployment.apps", "deployments.v1.apps"] {
        assert_eq!(
            service.accepted(dry(of_kind(kind, service.request("blog", "20Gi")))).await.cluster,
            "uploads"
        );
    }
    let plan = service.accepted(of_kind("deployment", service.request("blog", "20Gi"))).await;
    assert_eq!(service.succeeded(&plan).await.notices, []);
    assert_claims(&s, &["uploads"], "20Gi").await;
    assert_eq!(s.uids("pod").await, pods);
}

#[tokio::test]
async fn a_workload_of_any_kind_leads_to_its_claim_without_a_pod() {
    let s = with_claims(&["uploads"]).await;
    let kinds = [
        ("Deployment", "deploy"),
        ("ReplicaSet", "rs"),
        ("StatefulSet", "sts"),
        ("DaemonSet", "ds"),
        ("Job", "jobs.batch"),
        ("CronJob", "cj"),
    ];
    for (kind, _) in kinds {
        let object = workload(kind, &kind.to_lowercase(), &["uploads"]);
        // No controller of the other kinds runs here.
        let scales = matches!(kind, "Deployment" | "ReplicaSet" | "StatefulSet");
        s.create(if scales { scaled_to_zero(object) } else { object }).await;
    }
    let service = s.serve().await;
    service.succeeded(&service.resize("uploads", "15Gi").await).await;

    for (kind, short) in kinds {
        for typed in [kind, short, ""] {
            let name = kind.to_lowercase();
            let plan = service.accepted(dry(of_kind(typed, service.request(&name, "20Gi")))).await;
            assert_eq!(plan.cluster, "uploads", "{typed}/{name}");
            assert_eq!(listed(&service, s.namespace(), &name, typed).await, ["uploads"], "{typed}/{name}");
            assert_eq!(planned(&service, "", &name, typed).await, ["15Gi"], "{typed}/{name}");
        }
    }
}

#[tokio::test]
async fn a_workload_with_several_claims_or_none_says_so() {
    let s = with_claims(&["cache", "uploads"]).await;
    s.create(scaled_to_zero(workload("Deployment", "blog", &["uploads", "cache"]))).await;
    s.create(scaled_to_zero(workload("Deployment", "proxy", &[]))).await;
    let service = s.serve().await;
    let deployment = |name| of_kind("deployment", service.request(name, "20Gi"));

    let message = service.refused(deployment("blog"), Code::InvalidArgument, "AMBIGUOUS_CLUSTER").await;
    assert_mentions(&message, &["Deployment", "cache, uploads"]);
    assert_eq!(service.accepted(dry(service.request("cache", "20Gi"))).await.cluster, "cache");
    assert_eq!(service.accepted(dry(of_volume("cache", deployment("blog")))).await.cluster, "cache");
    assert_eq!(listed(&service, "", "blog", "deploy").await, ["cache", "uploads"]);

    let message = service.refused(deployment("proxy"), Code::NotFound, "VOLUME_NOT_FOUND").await;
    assert_mentions(&message, &["Deployment", "no claim"]);
    for name in ["blogs", "blog&watch=true", "../pods", "blog,metadata.name!=x"] {
        service.refused(deployment(name), Code::NotFound, "CLUSTER_NOT_FOUND").await;
        assert_eq!(listed(&service, "", name, "deploy").await, [""; 0]);
    }
    assert_untouched(&s, &service).await;
}

#[tokio::test]
async fn listings_take_every_name_that_a_resize_takes_also_after_the_cluster_is_gone() {
    let s = scenario().await;
    s.statefulset(db(2).volume("wal", "1Gi")).await;
    s.claim(Claim::new("other", "10Gi")).await;
    let service = s.serve().await;
    let alone = ResizeVolumeRequest { claim: "wal-db-0".into(), ..service.request("db", "3Gi") };
    for request in [service.request("data-db-0", "15Gi"), alone, service.request("other", "11Gi")] {
        service.succeeded(&service.accepted(request).await).await;
    }

    let kept = [
        ("db", "", vec!["3Gi", "15Gi"]),
        ("db", "statefulsets.apps", vec!["3Gi", "15Gi"]),
        ("data-db-1", "", vec!["15Gi"]),
        ("wal-db-0", "pvc", vec!["3Gi"]),
    ];
    let of_pods = [("db-0", "po", vec!["3Gi", "15Gi"]), ("db-1", "", vec!["15Gi"])];
    for (name, kind, targets) in kept.iter().chain(&of_pods) {
        assert_eq!(listed(&service, s.namespace(), name, kind).await, ["db"], "{kind}/{name}");
        assert_eq!(&planned(&service, s.namespace(), name, kind).await, targets, "{kind}/{name}");
    }
    for (name, kind) in [("db", "pvc"), ("other", "sts"), ("db", "nonsense"), ("d", "")] {
        assert_eq!(listed(&service, "", name, kind).await, [""; 0], "{kind}/{name}");
        assert_eq!(planned(&service, "", name, kind).await, [""; 0], "{kind}/{name}");
    }

    s.delete("sts", "db").await;
    for claim in ["data-db-0", "data-db-1", "wal-db-0", "wal-db-1"] {
        s.delete("pvc", claim).await;
    }
    until("the cluster to go", || async { service.clusters().await.len() == 1 }).await;
    for (name, kind, targets) in &kept {
        assert_eq!(&planned(&service, "", name, kind).await, targets, "{kind}/{name}");
    }
}

#[tokio::test]
async fn an_owner_reference_counts_although_it_names_no_controller() {
    let s = scenario().await;
    let galaxy = |object: Value| owned_by("galaxy.ansible.com/v1beta1", "Galaxy", object);
    s.statefulset(galaxy(db(1).into())).await;
    s.create(galaxy(Claim::new("single", "10Gi").into())).await;
    s.create(galaxy(Claim::new("data-cache-0", "10Gi").into())).await;
    s.statefulset(StatefulSet::new("cache").volume("data", "10Gi")).await;
    s.await_bound("single").await;
    let service = s.serve().await;

    for name in ["db", "single", "cache"] {
        let message =
            service.refused(service.request(name, "15Gi"), Code::FailedPrecondition, "UNKNOWN_OWNER").await;
        assert_mentions(&message, &["Galaxy.galaxy.ansible.com main", "claims_only"]);
    }
    assert_untouched(&s, &service).await;
    for name in ["db", "single", "cache"] {
        service.succeeded(&service.accepted(claims_only(service.request(name, "15Gi"))).await).await;
    }
    assert_eq!((s.capacity("data-db-0").await, s.declared("db", "data").await), (15 * GI, 10 * GI));
}

#[tokio::test]
async fn whoever_owns_the_workload_that_mounts_a_claim_has_a_say() {
    let names = ["of-set", "of-deployment", "of-pod", "of-stopped-set", "of-stopped-deployment"];
    let s = with_claims(&names).await;
    let users = [
        workload("StatefulSet", "a", &[names[0]]),
        workload("Deployment", "b", &[names[1]]),
        Claim::new(names[2], "10Gi").pod("c"),
        scaled_to_zero(workload("StatefulSet", "d", &[names[3]])),
        scaled_to_zero(workload("Deployment", "e", &[names[4]])),
    ];
    for user in users {
        s.create(owned_by("columns.example.com/v1", "Warehouse", user)).await;
    }
    await_running(&s, 3).await;
    let service = s.serve().await;

    let owner = "Warehouse.columns.example.com main";
    for (name, through) in
        names.into_iter().zip(["StatefulSet a", "Deployment b", "Pod c", "StatefulSet d", "Deployment e"])
    {
        let message =
            service.refused(service.request(name, "15Gi"), Code::FailedPrecondition, "UNKNOWN_OWNER").await;
        assert_mentions(&message, &[owner, through, "claims_only"]);
        let plan = service.accepted(claims_only(service.request(name, "15Gi"))).await;
        assert_mentions(notice(&service.succeeded(&plan).await, "OWNER_LEFT_ALONE"), &[owner]);
    }
}

#[tokio::test]
async fn a_backup_job_a_rollout_and_a_known_operators_extra_mount_stop_nothing() {
    let s = with_claims(&["backed-up", "rolled-out", "extra"]).await;
    let job = s.create(owned_by("k8up.io/v1", "Backup", workload("Job", "nightly", &["backed-up"]))).await;
    let mut pod = Claim::new("backed-up", "10Gi").pod("nightly-x");
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "nightly", "uid": job["metadata"]["uid"], "controller": true}]);
    s.create(pod).await;
    s.create(owned_by("argoproj.io/v1alpha1", "Rollout", workload("ReplicaSet", "web", &["rolled-out"])))
        .await;
    let mut pod = Claim::new("extra", "10Gi").pod("orders-0");
    pod["metadata"]["labels"] = json!({"application": "spilo", "cluster-name": "orders"});
    s.create(pod).await;
    await_running(&s, 3).await;
    let service = s.serve().await;

    let grow = async |name: &str| service.succeeded(&service.resize(name, "15Gi").await).await;
    assert_mentions(
        notice(&grow("backed-up").await, "OWNER_LEFT_ALONE"),
        &["Backup.k8up.io main", "Job nightly"],
    );
    assert_mentions(notice(&grow("extra").await, "OWNER_LEFT_ALONE"), &["Zalando"]);
    assert_eq!(grow("rolled-out").await.notices, []);
}

#[tokio::test]
async fn an_ephemeral_volume_grows_with_a_notice_that_its_size_ends_with_the_pod() {
    let s = scenario().await;
    let mut deployment = workload("Deployment", "build", &[]);
    let template = json!({"spec": Value::from(Claim::new("scratch", "10Gi"))["spec"]});
    deployment["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]);
    s.create(deployment).await;
    until("the pod", || async { s.list("pod").await.len() == 1 }).await;
    let (pod, uid) = s.uids("pod").await.pop_first().unwrap();
    // As the ephemeral volume controller makes it.
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": uid, "controller": true});
    let claim = format!("{pod}-scratch");
    s.claim(Claim::new(&claim, "10Gi").with(json!({"metadata": {"ownerReferences": [owner]}}))).await;
    let service = s.serve().await;

    for (kind, name) in [("pod", &*pod), ("", &*claim), ("deployment", "build")] {
        let plan = service.accepted(dry(of_kind(kind, service.request(name, "15Gi")))).await;
        assert_eq!(plan.cluster, claim);
        assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &[&pod, "end with that pod", "other replicas"]);
    }
}

#[tokio::test]
async fn under_a_role_that_may_not_list_deployments_a_claim_grows_and_the_plan_says_what_was_not_checked() {
    let s = with_claims(&["uploads"]).await;
    s.create(workload("Deployment", "blog", &["uploads"])).await;
    await_running(&s, 1).await;
    // A rule of no use gives this test a role of its own to take the right out of.
    let mark = json!({"apiGroups": [s.namespace()], "resources": ["marks"], "verbs": ["get"]});
    let rbac = json!({"extraRules": [mark]});
    let user = s.sandbox.identity_for(&json!({"rbac": rbac})).await.user;
    let rules = |role: &Value| role["rules"].as_array().cloned().unwrap_or_default();
    let role = s.list("clusterrole").await.into_iter().find(|role| rules(role).contains(&mark)).unwrap();
    let mut fewer = rules(&role);
    fewer.retain(|rule| rule["resources"][0] != "deployments");
    s.patch("clusterrole", role["metadata"]["name"].as_str().unwrap(), json!({"rules": fewer})).await;
    let spec = json!({"user": user, "resourceAttributes": {"verb": "list", "group": "apps", "resource": "deployments"}});
    let review =
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    until("the role to change", || async { s.create(review.clone()).await["status"]["allowed"] == false })
        .await;
    let service = s.service().chart_value("rbac", rbac).start().await;

    let plan = service.succeeded(&service.resize("uploads", "15Gi").await).await;
    assert_mentions(notice(&plan, "OWNER_LEFT_ALONE"), &["could not check", "forbidden"]);
    service.refused(service.request("upload", "20Gi"), Code::NotFound, "CLUSTER_NOT_FOUND").await;
}
