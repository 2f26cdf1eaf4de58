//! Traces and logs.

use sandbox::{Collector, Port, Resizer, Scenario, ServiceBuilder, eventually, until};

use crate::{HEADROOM, callers::*, log_lines, scenario};

const TRACE: &str = "7d3f0c52a9e14b6d8c21f04e5b9a6c37";
const CALLERS_SPAN: &str = "1f2e3d4c5b6a7988";

fn exporting(s: &Scenario, protocol: &str, port: &Port) -> ServiceBuilder {
    s.service()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{port}"))
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        .env("OTEL_BSP_SCHEDULE_DELAY", "50")
}

fn traced(service: &sandbox::Service) -> Client {
    with_header(service.channel(), "traceparent", &format!("00-{TRACE}-{CALLERS_SPAN}-01"))
}

#[tokio::test]
async fn one_trace_holds_the_call_and_the_steps_after_a_crash() {
    let (s, collector) = tokio::join!(scenario(), Collector::start());
    s.resizer("*", Resizer::Absent);
    let first = exporting(&s, "grpc", &collector.grpc).args(&["--lease", "2s"]).start().await;
    let plan = accepted(&traced(&first), resize(s.namespace(), "db", "15Gi")).await;
    until("the claim to be patched", || async { s.requested("data-db-0").await == 15 * sandbox::GI }).await;
    let find_call = || collector.spans().into_iter().find(|span| span.name.ends_with("/ResizeVolume"));
    let call = eventually("the call's span", || async { find_call() }).await;
    assert_eq!((call.trace.as_str(), call.parent.as_str()), (TRACE, CALLERS_SPAN));
    assert_eq!((&*call.attributes["service.name"], &*call.attributes["rpc.code"]), ("headroom", "OK"));
    first.kill();

    let second =
        exporting(&s, "http/protobuf", &collector.http).env("OTEL_SERVICE_NAME", "second").start().await;
    s.resizer("*", Resizer::Working);
    second.succeeded(&plan).await;
    assert!(second.terminate().await.success());

    let mut later = collector.spans();
    later.retain(|span| span.attributes["service.name"] == "second");
    let steps: Vec<_> =
        later.iter().filter(|span| span.attributes.get("plan_id") == Some(&plan.id)).collect();
    assert!(!steps.is_empty() && steps.iter().all(|step| step.trace == TRACE), "{steps:#?}");
    assert!(steps.iter().any(|step| step.parent == call.id), "{steps:#?}");
    for name in ["kubernetes delete", "kubernetes create"] {
        assert!(later.iter().any(|span| span.name == name && span.trace == TRACE), "{name}: {later:#?}");
    }
}

#[tokio::test]
async fn logs_are_json_with_the_plan_and_its_trace_even_without_a_collector() {
    let s = scenario().await;
    let service = s.serve().await;
    let request = sandbox::proto::ResizeVolumeRequest {
        reason: "a\nb \u{1b}[2J\"".into(),
        ..service.request("db", "15Gi")
    };
    let plan = accepted(&traced(&service), request).await;
    service.succeeded(&plan).await;
    service.terminate().await;

    let mut lines = log_lines(&service);
    assert!(lines.iter().all(|line| ["time", "level", "message"].iter().all(|key| line[key].is_string())));
    lines.retain(|line| line["plan_id"] == plan.id);
    assert!(lines.len() > 1 && lines.iter().all(|line| line["trace_id"] == TRACE), "{lines:#?}");
}

#[tokio::test]
async fn a_collector_that_is_gone_or_never_answers_holds_up_neither_a_plan_nor_shutdown() {
    let silent = Port::reserve();
    let _never_accepts = std::net::TcpListener::bind(silent.address()).unwrap();
    let closed = Port::reserve();
    let cases =
        [("grpc", &silent), ("http/protobuf", &silent), ("grpc", &closed), ("http/protobuf", &closed)];
    let run = async |(protocol, port)| {
        let s = scenario().await;
        // An export would wait for an hour, far longer than this test does, with a queue that is soon full.
        let service = exporting(&s, protocol, port).env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
        let service = service.env("OTEL_BSP_MAX_QUEUE_SIZE", "4").start().await;
        service.succeeded(&service.resize("db", "15Gi").await).await;
        assert!(service.terminate().await.success());
        assert!(!service.log().contains("panicked"), "{}", service.log());
    };
    futures::future::join_all(cases.map(run)).await;
}

#[tokio::test]
async fn an_exporter_that_headroom_lacks_stops_the_start_and_is_named() {
    let s = Scenario::new(HEADROOM).await;
    let error = exporting(&s, "http/json", &s.sandbox.closed_port).run(&["serve"]).await.failed();
    assert!(error.contains("OTEL_EXPORTER_OTLP_PROTOCOL") && error.contains("http/protobuf"), "{error}");
}
