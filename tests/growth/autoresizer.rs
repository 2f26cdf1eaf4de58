//! Beside other autoscalers, and moving over from pvc-autoresizer. Only their annotations are here.

use sandbox::{Claim, Class, Fill, GI, StatefulSet, objects};
use serde_json::json;

use crate::{HEADROOM, Site, another_pass, await_plan, by_10gi, nearly_full, plans};

fn annotated(name: &str, class: &str, annotations: &[(&str, &str)]) -> Claim {
    let annotate = |claim: Claim, (key, value): &(&str, &str)| {
        claim.annotation(&format!("resize.topolvm.io/{key}"), value)
    };
    annotations.iter().fold(Claim::new(name, "100Gi").class(class), annotate)
}

#[tokio::test]
async fn it_stands_aside_until_the_printed_policies_and_command_take_over() {
    let s = Site::new().await;
    let class = s.class(Class::new("topolvm").annotation("resize.topolvm.io/enabled", "true")).await;
    let data =
        annotated("data", &class, &[("storage_limit", "500Gi"), ("threshold", "20%"), ("increase", "25Gi")]);
    let db = StatefulSet::new("db").replicas(2).parallel().template(data).volume("wal", "10Gi");
    let lone = [
        annotated("logs", &class, &[("storage_limit", "1Ti")]),
        annotated("media", &class, &[("storage_limit", "1Ti"), ("threshold", "5Gi")]),
        annotated("off", &class, &[("storage_limit", "0")]),
        annotated("slip", &class, &[("storage_limit", "lots\nkind: Secret")]),
    ];
    tokio::join!(s.statefulset(db), futures::future::join_all(lone.map(|claim| s.claim(claim))));
    for claim in ["data-db-0", "data-db-1"] {
        s.prometheus.report(claim, Fill::new(82.0, 100.0)).await;
    }

    let printed = s.run(HEADROOM, &["policies", "from-autoresizer", "-n", s.namespace()]).await.ok();
    let specs: Vec<_> = objects(&printed).iter().map(|policy| policy["spec"].clone()).collect();
    let expected = json!([
        {"clusters": ["logs", "media"], "maxSize": "1Ti", "thresholdPercent": 90, "inodesThresholdPercent": 90, "minStep": "10%"},
        {"clusters": ["db"], "volumes": ["data"], "maxSize": "500Gi", "thresholdPercent": 80, "inodesThresholdPercent": 90, "minStep": "25Gi"},
    ]);
    assert_eq!(json!(specs), expected, "{printed}");
    for note in ["threshold of 5Gi free becomes 90% in use", "claim slip is left out"] {
        assert!(printed.contains(note), "{printed}");
    }
    s.run("kubectl", &["apply", "-f", &s.file("policies.yaml", &printed)]).await.ok();

    let service = s.serve().await;
    assert!(service.in_state("db", "OTHER_AUTOSCALER").await.contains("pvc-autoresizer"));
    s.await_status("from-autoresizer-2", |it| it["summary"] == "OTHER_AUTOSCALER: db/data").await;
    another_pass(&service, "db").await;
    assert_eq!(plans(&service).await, []);

    let command = printed.lines().find_map(|line| line.strip_prefix("#   kubectl ")).unwrap();
    s.run("kubectl", &command.split(' ').collect::<Vec<_>>()).await.ok();
    service.succeeded(&await_plan(&service, 0).await).await;
    assert_eq!(s.capacity("data-db-1").await, 125 * GI);
}

#[tokio::test]
async fn it_stands_aside_for_two_more_and_tells_when_they_let_a_volume_fill() {
    let s = Site::new().await;
    let sets = [
        ("gardener", "pvc.autoscaling.gardener.cloud/is-enabled", "true", Fill::new(99.0, 100.0)),
        ("nirvana", "volume.autoscaler.kubernetes.io/scale-above-percent", "80", nearly_full()),
        ("released", "volume.autoscaler.kubernetes.io/ignore", "true", nearly_full()),
    ];
    let make = async |(name, key, value, fill): (&str, &str, &str, Fill)| {
        s.statefulset(StatefulSet::new(name).template(Claim::new("data", "100Gi").annotation(key, value)))
            .await;
        s.prometheus.report(&format!("data-{name}-0"), fill).await;
    };
    futures::future::join_all(sets.map(make)).await;
    s.policy("all", by_10gi("1Ti")).await;
    let service = s.serve().await;

    service.in_state("nirvana", "OTHER_AUTOSCALER").await;
    assert!(s.event("gardener", "GrowthBlocked").await.contains("Gardener"));
    await_plan(&service, 0).await;
    assert_eq!(plans(&service).await.iter().map(|plan| &plan.cluster).collect::<Vec<_>>(), ["released"]);
}
