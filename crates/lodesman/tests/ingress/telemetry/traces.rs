//! Tests OpenTelemetry tracing: what backends and logs are told, and what a collector gets.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use hyper::body::Incoming;
use lodesman_testkit::{
    Backend, Ingress, LodesmanBuilder, Port, Process, Protocol, Request, eventually,
    eventually_equals, grpc, tools,
};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest, common::v1::any_value::Value, trace::v1::Span,
};
use prost::Message;
use regex::Regex;

use crate::{in_front_of, lodesman};

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const PARENT: &str = "00000000000000aa";
const SPANS: &str = "lodesman_trace_spans_total";

/// Keeps the spans that it is sent.
struct Collector {
    server: Backend,
    spans: Arc<Mutex<Vec<Span>>>,
}

impl Collector {
    fn start() -> Self {
        let spans = Arc::<Mutex<Vec<Span>>>::default();
        let kept = spans.clone();
        let take = move |request: hyper::Request<Incoming>| {
            let kept = kept.clone();
            async move {
                let (message, response) = grpc::accept(request).await;
                let all = ExportTraceServiceRequest::decode(message).unwrap().resource_spans;
                let scopes = all.into_iter().flat_map(|it| it.scope_spans);
                kept.lock().unwrap().extend(scopes.flat_map(|it| it.spans));
                response
            }
        };
        Self { server: Backend::named("collector").protocol(Protocol::Http2).serve(take), spans }
    }

    async fn spans(&self, count: usize) -> Vec<Span> {
        eventually_equals("the spans", count, async || self.spans.lock().unwrap().len()).await;
        self.spans.lock().unwrap().clone()
    }
}

fn exporting(proxy: LodesmanBuilder, port: u16) -> LodesmanBuilder {
    (proxy.workers(1).setting("enable-opentelemetry", "true"))
        .setting("otlp-collector-host", "127.0.0.1")
        .setting("otlp-collector-port", &port.to_string())
        .setting("otel-schedule-delay-millis", "20")
}

fn continuing(path: &str, flags: &str) -> Request {
    let parent = format!("00-{TRACE}-{PARENT}-{flags}");
    Request::get(path).header("traceparent", &parent).header("tracestate", "a=b")
}

fn hex(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).concat()
}

fn attributes(span: &Span) -> BTreeMap<&str, String> {
    let text = |value: Value| match value {
        Value::StringValue(text) => text,
        other => format!("{other:?}"),
    };
    let pairs = span.attributes.iter();
    pairs.map(|it| (&*it.key, text(it.value.clone().unwrap().value.unwrap()))).collect()
}

#[tokio::test]
async fn a_span_continues_the_clients_trace_and_is_the_parent_of_the_backends() {
    let (app, collector) = (Backend::echo("app"), Collector::start());
    let format = "$opentelemetry_trace_id $opentelemetry_span_id";
    let proxy = exporting(in_front_of(&app), collector.server.address().port());
    let proxy = proxy.setting("log-format-upstream", format).start().await;
    let echo = proxy.send(&continuing("/a?b", "01")).await.echo();
    let span = collector.spans(1).await.remove(0);
    let own = hex(&span.span_id);
    assert_eq!([hex(&span.trace_id), hex(&span.parent_span_id)], [TRACE, PARENT]);
    assert_eq!(echo.header("traceparent"), Some(&*format!("00-{TRACE}-{own}-01")));
    assert_eq!([echo.header("tracestate"), Some(&*span.trace_state)], [Some("a=b"); 2]);
    assert_eq!(proxy.access_log(1).await, [format!("{TRACE} {own}")]);
    assert!(span.name == "/" && span.status.is_none(), "{span:?}");
    assert!(span.start_time_unix_nano < span.end_time_unix_nano, "{span:?}");
    let attributes = attributes(&span);
    for (key, value) in [
        ("http.method", "GET"),
        ("http.target", "/a?b"),
        ("http.status_code", "IntValue(200)"),
        ("lodesman.service", "app"),
        ("lodesman.request_id", &echo.headers["x-request-id"]),
    ] {
        assert_eq!(attributes[key], value, "{key}");
    }
}

#[tokio::test]
async fn an_ingress_overrules_the_settings_and_a_failure_marks_its_span() {
    let (app, collector) = (Backend::echo("app"), Collector::start());
    let ingress = |name: &str, service| Ingress::new(name).prefix(&format!("/{name}"), service);
    let snippet = "opentelemetry_attribute team $http_x_team; opentelemetry_propagate;";
    let wary = (ingress("wary", "app").annotation("opentelemetry-trust-incoming-span", "false"))
        .annotation("opentelemetry-operation-name", "checkout")
        .annotation("configuration-snippet", snippet);
    let proxy = (lodesman().with(&app).with(&wary).with(&ingress("down", "missing")))
        .with(&ingress("off", "app").annotation("enable-opentelemetry", "false"))
        .setting("allow-snippet-annotations", "true")
        .setting("opentelemetry-operation-name", "$request_method $uri");
    let proxy = exporting(proxy, collector.server.address().port()).start().await;

    let untouched = proxy.send(&continuing("/off", "01")).await.echo();
    assert_eq!(untouched.headers["traceparent"], format!("00-{TRACE}-{PARENT}-01"));
    let unsampled = proxy.send(&continuing("/down", "00")).await;
    let restarted = proxy.send(&continuing("/wary", "00").header("x-team", "blue")).await.echo();
    assert_eq!([unsampled.status, proxy.get("/down").await.status], [503; 2]);

    let spans = collector.spans(2).await;
    assert_eq!([&spans[0].name, &spans[1].name], ["checkout", "GET /down"]);
    assert!(hex(&spans[0].trace_id) != TRACE && spans[0].parent_span_id.is_empty());
    assert!(restarted.headers["traceparent"].contains(&hex(&spans[0].trace_id)));
    assert_eq!(restarted.header("tracestate"), None);
    assert_eq!(attributes(&spans[0])["team"], "blue");
    assert_eq!(spans[1].status.as_ref().map(|status| status.code), Some(2));
    assert_eq!(attributes(&spans[1])["lodesman.cause"], "no_endpoints");
    proxy.eventually_reports(&format!("trace_id=\"{}\"", hex(&spans[1].trace_id))).await;
}

#[tokio::test]
async fn a_route_inherits_attributes_and_a_name_unless_it_has_its_own() {
    let (app, collector) = (Backend::echo("app"), Collector::start());
    let ingress = |name: &str| Ingress::new(name).host("a.test").prefix(&format!("/{name}"), "app");
    let server = "set $team blue; opentelemetry_attribute team $team;
        opentelemetry_operation_name outer; opentelemetry_trust_incoming_spans off;";
    let named = (ingress("named").annotation("opentelemetry-operation-name", "own"))
        .annotation("configuration-snippet", "opentelemetry_attribute zone inner;");
    let proxy = (lodesman().with(&app).with(&named).with(&ingress("plain")))
        .with(&ingress("owner").annotation("server-snippet", server))
        .setting("allow-snippet-annotations", "true")
        .setting("http-snippet", "opentelemetry_attribute zone http;");
    let proxy = exporting(proxy, collector.server.address().port()).start().await;
    for path in ["/plain", "/named"] {
        proxy.send(&continuing(path, "01").host("a.test")).await;
    }
    let spans = collector.spans(2).await;
    let seen = spans.iter().map(|span| {
        let attributes = attributes(span);
        format!("{} {} {}", span.name, attributes["team"], attributes["zone"])
    });
    assert_eq!(Vec::from_iter(seen), ["outer blue http", "own blue inner"]);
    proxy.eventually_reports("`opentelemetry_trust_incoming_spans` has no effect").await;
}

#[tokio::test]
async fn waiting_spans_are_sent_at_shutdown() {
    let (app, collector) = (Backend::echo("app"), Collector::start());
    let proxy = exporting(in_front_of(&app), collector.server.address().port());
    let mut proxy = proxy.setting("otel-schedule-delay-millis", "3600000").start().await;
    proxy.get("/").await;
    proxy.access_log(1).await;
    assert!(proxy.stop().await.success());
    assert_eq!(collector.spans.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_collector_that_is_dead_or_silent_costs_only_spans() {
    let (app, dead) = (Backend::echo("app"), Port::reserve());
    let (silent, _connections) = Backend::named("collector").manual();
    for port in [dead.number(), silent.address().port()] {
        let proxy = exporting(in_front_of(&app), port).setting("otel-max-queuesize", "4");
        let mut proxy = proxy.start().await;
        for _ in 0..50 {
            assert_eq!(proxy.get("/").await.status, 200);
        }
        let dropped = async || proxy.metrics().await.sum(SPANS, &[("outcome", "dropped")]);
        eventually("spans are dropped", async || dropped().await >= 40.0).await;
        if port == dead.number() {
            proxy.eventually_reports("spans are dropped: the collector 127.0.0.1:").await;
        }
        assert!(proxy.stop().await.success());
    }
}

/// otel-tui shows on a terminal what the OpenTelemetry Collector's own receiver has taken.
#[tokio::test]
async fn the_opentelemetry_collectors_receiver_takes_the_spans() {
    let (app, grpc, http) = (Backend::echo("app"), Port::reserve(), Port::reserve());
    let viewer = format!(
        "stty cols 250 rows 50; exec '{}' --host 127.0.0.1 --grpc {} --http {} --disable-internal-metrics",
        tools::OTEL_TUI.path().unwrap().display(),
        grpc.number(),
        http.number(),
    );
    let mut script = tools::SCRIPT.command().unwrap();
    script.args(["--quiet", "--flush", "--command", &viewer, "/dev/null"]).env("TERM", "xterm");
    let mut viewer = Process::spawn(&mut script);
    viewer.listening_on(grpc.address()).await;
    let proxy = exporting(in_front_of(&app), grpc.number()).setting("otel-service-name", "harbour");
    let proxy = proxy.setting("opentelemetry-operation-name", "$request_method-$uri").start().await;
    proxy.get("/quay").await;
    let exported = async || proxy.metrics().await.sum(SPANS, &[("outcome", "exported")]);
    eventually_equals("the exported spans", 1.0, exported).await;
    let styles = Regex::new(r"\x1b(\[[0-9;?]*[a-zA-Z]|\(B)").unwrap();
    eventually("the span is shown", async || {
        let screen = styles.replace_all(&viewer.stdout(), "").into_owned();
        screen.contains("harbour") && screen.contains("GET-/quay")
    })
    .await;
}
