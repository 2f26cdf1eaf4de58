//! The connections to EC2, Prometheus and the trace collector go silent.

use sandbox::proxy::Relay;
use sandbox::{
    Claim, Collector, Port, Scenario, StatefulSet,
    ec2::Ec2,
    eventually,
    proto::{GetVersionRequest, ListClustersRequest, ResizeVolumeRequest},
    proxy::{Proxy, System},
    until,
};

use crate::{Db, headroom};

#[tokio::test]
async fn a_disk_is_modified_once_after_the_connections_to_ec2_went_silent() {
    let (s, ec2) = (Scenario::new(headroom()).await, Ec2::start().unwrap());
    let class = s.class(ec2.class("ebs", "gp3")).await;
    s.statefulset(StatefulSet::new("db").template(Claim::new("data", "10Gi").class(&class))).await;
    let proxy = Proxy::start(&s).with_ec2(&ec2);
    let service = proxy.route(ec2.service(&s)).args(&["--ebs-settle", "2s"]).start().await;
    service.accepted(ResizeVolumeRequest { validate_only: true, ..service.request("db", "15Gi") }).await;

    proxy.silence(System::Ec2);
    let plan =
        eventually("EC2 to answer", || async { service.send(service.request("db", "15Gi")).await.ok() });
    let plan = service.succeeded(&plan.await).await;
    assert_eq!(ec2.modifications(&plan.claims[0].disk_id).len(), 1);
}

#[tokio::test]
async fn listings_do_without_a_silent_prometheus_and_then_reach_it_again() {
    let (s, port) = (Db::new().await, Port::reserve());
    let mut command = s.command("prometheus").await;
    command.args([
        "--config.file",
        &s.file("prometheus.yml", "{}"),
        "--web.listen-address",
        &port.to_string(),
    ]);
    let _prometheus = s.sandbox.spawn("prometheus", command);
    let relay = Relay::to(port.address());
    let service =
        s.service().args(&["--prometheus-url", &format!("http://{}", relay.address())]).start().await;
    let await_reason = async |text: &str| {
        until(text, || async {
            let listing = service.client().list_clusters(ListClustersRequest::default()).await.unwrap();
            listing.get_ref().usage_unknown_reason.contains(text)
        })
        .await;
    };
    // Only a Prometheus that answers can say this.
    await_reason("has no kubelet_volume_stats").await;

    relay.silence();
    await_reason("--prometheus-timeout passed").await;
    await_reason("has no kubelet_volume_stats").await;
}

#[tokio::test]
async fn spans_reach_the_collector_again_after_its_connection_went_silent() {
    let s = Scenario::new(headroom()).await;
    for protocol in ["grpc", "http/protobuf"] {
        let collector = Collector::start().await;
        let relay = Relay::to(if protocol == "grpc" { &collector.grpc } else { &collector.http }.address());
        let service = s
            .service()
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", relay.address()))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
            .env("OTEL_BSP_SCHEDULE_DELAY", "50");
        let service = service.start().await;
        let has = |method: &str| {
            let spans = collector.spans();
            spans
                .iter()
                .any(|span| span.name.ends_with(method) && span.attributes["service.name"] == "headroom")
        };
        until("a span", || async {
            service.client().get_version(GetVersionRequest {}).await.unwrap();
            has("/GetVersion")
        })
        .await;

        relay.silence();
        until("a later span", || async {
            service.clusters().await;
            has("/ListClusters")
        })
        .await;
    }
}
