//! `kubectl headroom doctor`.

use sandbox::{
    Fill, Prometheus,
    ec2::{Ec2, disk_of},
    proto::ResizeVolumeRequest,
};

use crate::*;

#[tokio::test]
async fn it_names_what_cannot_grow_what_differs_what_lies_unused_and_what_has_no_figures() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    let sets =
        [db_on("legacy", "fixed"), db("uneven").replicas(2), db_on("shrunk", &class).replicas(2), db("well")];
    let (prometheus, _) = tokio::join!(Prometheus::start(&s), join_all(sets.map(|set| s.statefulset(set))));
    s.scale("shrunk", 1).await;
    for claim in ["data-legacy-0", "data-uneven-0", "data-shrunk-0", "data-well-0"] {
        let labels = [("namespace", s.namespace()), ("persistentvolumeclaim", claim)];
        prometheus.write(Fill::new(5.0, 10.0).series(&labels, -20..=5)).await;
    }
    let service = prometheus.connect(s.service()).start().await;
    let one = ResizeVolumeRequest { claim: "data-uneven-1".into(), ..service.request("uneven", "15Gi") };
    service.succeeded(&service.accepted(one).await).await;
    let writes = s.writes().await.len();

    let report = plugin(&s, &service, "doctor --chunk-size 1").await;
    assert_eq!(report.code, Some(11), "{}", report.stderr);
    let findings = [
        "legacy, volume data: StorageClass fixed",
        "(CLASS_NOT_EXPANDABLE)",
        "uneven, volume data: its replicas have from 10Gi to 15Gi; a resize to 15Gi grows data-uneven-0",
        "there are no figures for data-uneven-1",
        "no pod mounts claim data-shrunk-1, which holds 10Gi ($0.80/month)",
        "Unmounted claims hold 10Gi, and those with a price cost $0.80 a month",
        "Examined 4 volumes",
        "4 findings",
    ];
    assert_mentions(&report.stdout, &findings);
    assert_eq!(s.writes().await.len(), writes);
    assert_mentions(
        &plugin(&s, &service, "doctor -l tier!=db").await.ok(),
        &["0 volumes", "nothing to mend"],
    );
}

#[tokio::test]
async fn a_full_quota_and_the_services_own_limit_keep_a_volume_from_growing() {
    let s = fleet("a").await;
    let refusal = async |service: Service| {
        let json: serde_json::Value =
            serde_json::from_str(&plugin(&s, &service, "doctor -o json").await.stdout).unwrap();
        assert_eq!(json["findings"][0]["reason"], "NO_FIGURES");
        json["findings"][1]["refusal"].clone()
    };
    assert_eq!(refusal(s.service().args(&["--max-size", "10Gi"]).start().await).await, "SIZE_ABOVE_LIMIT");
    quota(&s, "10Gi", "10Gi").await;
    assert_eq!(refusal(s.serve().await).await, "QUOTA_EXCEEDED");
}

#[tokio::test]
async fn it_names_the_rights_that_the_role_and_iam_lack_and_none_under_the_charts_role() {
    let (s, ec2) = (Scenario::new(HEADROOM).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    tokio::join!(s.statefulset(db("before")), s.statefulset(db_on("db", &class)));
    let whole = ec2.service(&s).start().await;
    assert!(!plugin(&s, &whole, "doctor").await.stdout.contains("Rights"));

    ec2.deny(&disk_of(&s, "data-db-0").await, true);
    let narrow = ec2
        .service(&s)
        .chart_value("storageResizeMode", "pvc".into())
        .chart_value("replaceStatefulSets", false.into());
    let report = plugin(&s, &narrow.start().await, "doctor --chunk-size 1").await;
    assert_eq!(report.code, Some(11));
    let missing =
        ["create or patch or delete statefulsets of apps", "may not patch persistentvolumes,", "IAM refuses"];
    assert_mentions(&report.stdout, &missing);
}

#[tokio::test]
async fn a_right_that_the_checks_need_is_reported_and_does_not_fail_the_call() {
    let s = fleet("a").await;
    let proxy = sandbox::proxy::Proxy::start(&s);
    let service = proxy.route(s.service()).start().await;
    proxy.answer_in_place(|request| {
        let status = json!({"kind": "Status", "status": "Failure", "code": 403, "message": "resourcequotas is forbidden"});
        request.contains("/resourcequotas").then_some((403, status))
    });
    let report = plugin(&s, &service, "doctor").await;
    assert_eq!(report.code, Some(11), "{}", report.stderr);
    assert_mentions(&report.stdout, &["a, volume data:", "resourcequotas"]);
}
