//! Tests that each answer of the proxy's own has its cause in the logs and the metrics.

use http::Response;
use lodesman_testkit::{
    Backend, Client, HOST, Ingress, Port, Process, Protocol, Request, Service, Wire, body,
    eventually, pem_secret,
};
use serde_json::{Value, json};

use super::metrics::eventually_sums;
use crate::{in_front_of, lodesman, tally};

const REPLIES: &str = "lodesman_local_replies_total";

#[tokio::test]
async fn each_answer_has_its_cause_in_the_error_log_the_access_log_and_a_label() {
    let (app, dead) = (Backend::echo("app"), Port::reserve());
    let garbled = Backend::named("garbled").script(|mut wire| async move {
        wire.request().await;
        wire.send("nonsense\r\n\r\n").await;
    });
    let (slow, _held) = Backend::named("slow").manual();
    let teapot = Backend::named("teapot")
        .serve(|_| async { Response::builder().status(418).body(body::whole("")).unwrap() });
    let (no_auth, odd_auth) = (dead.address(), teapot.address());
    let (no_auth, odd_auth) = (format!("http://{no_auth}/"), format!("http://{odd_auth}/"));
    let strict = Backend::named("strict")
        .serve(|_| async { Response::builder().status(401).body(body::whole("")).unwrap() });
    let strict_auth = format!("http://{}/", strict.address());
    let one = |name, value| vec![(name, value)];
    let cases = [
        ("no_endpoints", 503, "empty", vec![]),
        ("backend_unreachable", 502, "dead", vec![]),
        ("backend_failed", 502, "garbled", vec![]),
        ("backend_timeout", 504, "slow", one("proxy-read-timeout", "1")),
        ("closed_route", 503, "app", one("allowlist-source-range", "nonsense")),
        ("denied", 403, "app", one("allowlist-source-range", "203.0.113.7")),
        ("basic_auth", 401, "app", vec![("auth-type", "basic"), ("auth-secret", "users")]),
        ("auth_failed", 500, "app", one("auth-url", &*no_auth)),
        ("auth_failed", 500, "app", one("auth-url", &*odd_auth)),
        ("auth_denied", 401, "app", one("auth-url", &*strict_auth)),
        ("snippet", 403, "app", vec![("auth-url", &*no_auth), ("auth-snippet", "return 403;")]),
        ("body_too_large", 413, "app", one("proxy-body-size", "1")),
        ("redirect", 301, "app", one("permanent-redirect", "https://example.com/")),
        ("snippet", 503, "app", one("configuration-snippet", "return 503;")),
        ("no_error_page", 418, "teapot", one("custom-http-errors", "418")),
        ("rate_limit", 503, "app", one("limit-rpm", "1")),
    ];
    let mut proxy = (lodesman().argument("--log-format=json").with(&app).with(&garbled))
        .with(&slow)
        .with(&teapot)
        .with(&Service::new("empty"))
        .with(&Service::new("dead").endpoint(dead.address()))
        .with(&pem_secret("users", &[("auth", "ann:{PLAIN}secret")]))
        .setting("allow-snippet-annotations", "true");
    for (index, (.., service, annotations)) in cases.iter().enumerate() {
        let ingress = Ingress::new(&format!("i{index}")).host(&format!("i{index}.test"));
        let ingress = annotations.iter().fold(ingress, |it, (name, to)| it.annotation(name, to));
        proxy = proxy.with(&ingress.prefix("/", service));
    }
    let proxy = proxy.start().await;
    for (index, (cause, status, ..)) in cases.into_iter().enumerate() {
        let (name, id) = (format!("i{index}"), format!("id \"{index}\""));
        let request = Request::post("/a?token=hidden").host(&format!("{name}.test")).body("ab");
        let request = request.header("X-Request-ID", &id);
        eventually(cause, async || proxy.send(&request).await.status == status).await;
        for log in [Process::stderr, Process::stdout] {
            let find = || {
                json_lines(&log(&proxy.process))
                    .into_iter()
                    .find(|it| it["request_id"] == id && it["status"] == status)
            };
            eventually(&format!("a line for {cause}"), async || find().is_some()).await;
            let line = find().unwrap();
            assert_eq!(
                [&line["cause"], &line["namespace"], &line["ingress"]],
                [cause, "default", &name]
            );
        }
        let labels = [("ingress", &*name), ("cause", cause), ("status", &status.to_string())];
        eventually_sums(&proxy, REPLIES, &labels, 1.0).await;
    }
    assert!(!proxy.process.stderr().contains("hidden"));

    assert_eq!(proxy.get("/").await.status, 404);
    let mut plain = Wire::connect(proxy.https_address()).await;
    plain.send(Request::get("/").to_bytes()).await;
    assert_eq!(plain.reply_head().await.status, 400);
    for cause in ["no_route", "malformed"] {
        eventually_sums(&proxy, REPLIES, &[("ingress", ""), ("cause", cause)], 1.0).await;
    }
    eventually_sums(&proxy, REPLIES, &[], 18.0).await;
}

#[tokio::test]
async fn a_flood_is_counted_in_full_but_hides_no_other_ingress_or_cause() {
    let empty = |name: &str| Ingress::new(name).prefix(&format!("/{name}"), "empty");
    let proxy = (lodesman().workers(2).with(&Service::new("empty")).with(&empty("quiet")))
        .with(&empty("flooded").annotation("proxy-body-size", "1"))
        .start()
        .await;
    let flood = Request::get("/flooded");
    tokio::join!(tally(&proxy, &flood, 250), tally(&proxy, &flood, 250));
    proxy.send(&Request::get("/quiet").header("X-Request-ID", "other-ingress")).await;
    proxy.send(&Request::post("/flooded").header("X-Request-ID", "other-cause").body("ab")).await;
    proxy.eventually_reports("other-ingress").await;
    proxy.eventually_reports("other-cause").await;
    let lines = proxy.process.stderr().matches("default/flooded: no Service").count();
    assert!((10..20).contains(&lines), "{lines} lines");
    let labels = [("ingress", "flooded"), ("cause", "no_endpoints")];
    eventually_sums(&proxy, REPLIES, &labels, 500.0).await;
}

#[tokio::test]
async fn a_retry_is_logged_but_is_no_answer_and_the_configmaps_format_wins() {
    let (app, dead) = (Backend::echo("app"), Port::reserve());
    let service = Service::new("app").endpoint(dead.address()).endpoint(app.address());
    let proxy = (in_front_of(&app).with(&service).argument("--log-format=json"))
        .setting("log-format-upstream", "$host $status $lodesman_cause")
        .start()
        .await;
    assert_eq!(tally(&proxy, &Request::get("/"), 2).await["app"], 2);
    proxy.eventually_reports("the request is tried again").await;
    assert_eq!(proxy.access_log(2).await[0], format!("{HOST} 200 -"));
    assert!(proxy.metrics().await.series(REPLIES).is_empty());
}

#[tokio::test]
async fn an_error_page_that_cannot_be_fetched_is_logged_with_the_reason() {
    let dead = Port::reserve();
    let missing = Backend::named("missing")
        .serve(|_| async { Response::builder().status(404).body(body::whole("")).unwrap() });
    let ingress = |name: &str, service| {
        (Ingress::new(name).prefix(&format!("/{name}"), service))
            .annotation("custom-http-errors", "403,404")
            .annotation("default-backend", "pages")
    };
    let own = ingress("own", "missing").annotation("allowlist-source-range", "203.0.113.7");
    let proxy = (lodesman().with(&missing).with(&own).with(&ingress("backends", "missing")))
        .with(&Service::new("pages").endpoint(dead.address()))
        .start()
        .await;
    for (name, status, cause) in [("own", 403, "denied"), ("backends", 404, "no_error_page")] {
        assert_eq!(proxy.get(&format!("/{name}")).await.status, status);
        let line =
            format!("default/{name}: the error page cannot be fetched: Service default/pages");
        proxy.eventually_reports(&line).await;
        eventually_sums(&proxy, REPLIES, &[("ingress", name), ("cause", cause)], 1.0).await;
    }
}

#[tokio::test]
async fn a_refused_handshake_is_logged_with_its_name_and_counted_without_a_status() {
    let proxy = lodesman().setting("ssl-reject-handshake", "true").start().await;
    assert!(Client::tls(proxy.https_address(), "unknown.test", Protocol::Http1).await.is_err());
    proxy.eventually_reports("`ssl-reject-handshake` is on").await;
    proxy.eventually_reports("unknown.test").await;
    eventually_sums(&proxy, REPLIES, &[("cause", "no_route"), ("status", "")], 1.0).await;
}

#[tokio::test]
async fn a_request_that_fastcgi_cannot_carry_is_not_blamed_on_the_backend() {
    let dead = Port::reserve();
    let parameters = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "php", "namespace": "default"},
        "data": {"SCRIPT_FILENAME": "/index.php"},
    });
    let ingress = (Ingress::to("php").annotation("backend-protocol", "FCGI"))
        .annotation("fastcgi-params-configmap", "php");
    let proxy = (lodesman().with(&ingress).with(&parameters))
        .with(&Service::new("php").endpoint(dead.address()))
        .setting("large-client-header-buffers", "4 128k")
        .start()
        .await;
    let request = Request::get("/").header("X-Large", &"a".repeat(70_000));
    assert_eq!(proxy.send(&request).await.status, 431);
    proxy.eventually_reports("the FastCGI parameters take 64 KiB or more").await;
    eventually_sums(&proxy, REPLIES, &[("cause", "malformed"), ("status", "431")], 1.0).await;
}

/// Fails the test if a whole line is not JSON.
pub(super) fn json_lines(log: &str) -> Vec<Value> {
    let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).expect(line)).collect()
}
