//! Tests how a rule's backends are chosen and spoken to: shares, faults, timeouts, retries and HTTP/2.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use http::Response;
use lodesman_testkit::{Backend, Port, Protocol, Request, Service, WebSocket, Wire, body, grpc};
use serde_json::{Value, json};

use super::{Site, Speaking, route, rule};
use crate::{MEBIBYTE, OK, counts, lodesman};

const H2C: &str = "kubernetes.io/h2c";
const UNAVAILABLE: &str = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";

#[tokio::test]
async fn a_backend_that_cannot_serve_fails_exactly_its_share() {
    let app = Backend::echo("app");
    let rules = json!([
        rule(
            "/split",
            "",
            json!({"backendRefs": [to("app", 3), to("missing", 2), to("empty", 1)]})
        ),
        rule("/zero", "", json!({"backendRefs": [to("app", 0)]})),
        rule("/none", "", json!({"backendRefs": []})),
    ]);
    let proxy = lodesman().with(&app).with(&Service::new("empty"));
    let site = Site::start(proxy.with(&route("HTTPRoute", rules))).await;
    let (mut client, mut outcomes) = (site.client(Protocol::Http1).await, BTreeMap::new());
    for _ in 0..12 {
        *outcomes.entry(client.send(&Request::get("/split")).await.outcome()).or_default() += 1;
    }
    assert_eq!(outcomes, counts([("app", 6), ("500", 4), ("503", 2)]));
    assert_eq!((site.get("/zero").await.status, site.get("/none").await.status), (500, 500));
    let labels = [("ingress", "httproute/app"), ("service", "empty")];
    assert_eq!(site.proxy.metrics().await.sum("lodesman_service_errors_total", &labels), 2.0);
}

#[tokio::test]
async fn the_proxys_own_errors_reach_a_grpc_client_as_unavailable() {
    let (app, closed) =
        (Backend::named("app").protocol(Protocol::Http2).serve(grpc::echo), Port::reserve());
    let rules = ["app", "missing", "empty", "closed"].map(
        |name| json!({"matches": [{"method": {"service": name}}], "backendRefs": [to(name, 1)]}),
    );
    let proxy = lodesman().with(&app).with(&Service::new("empty"));
    let proxy = proxy.with(&Service::new("closed").endpoint(closed.address()));
    let site = Site::start(proxy.with(&route("GRPCRoute", json!(rules)))).await;
    let mut client = site.client(Protocol::Http2).await;
    let reply = client.send(&grpc::call("/app/Say").body(grpc::message(b"hello"))).await;
    assert_eq!(reply.trailers["grpc-status"], "0");
    for path in ["/missing/Say", "/empty/Say", "/closed/Say"] {
        let reply = client.stream(&grpc::call(path), body::whole(grpc::message(b""))).await;
        assert_eq!(reply.status(), 200, "{path}");
        assert_eq!(reply.headers()["grpc-status"], "14", "{path}");
        assert!(hyper::body::Body::is_end_stream(reply.body()), "{path}");
    }
}

#[tokio::test]
async fn a_timeout_gives_504_or_cuts_off_a_response_that_keeps_coming() {
    let silent =
        |protocol| Backend::named("silent").protocol(protocol).serve(|_| std::future::pending());
    let (http1, http2, app) =
        (silent(Protocol::Http1), silent(Protocol::Http2), Backend::echo("app"));
    let endless = Backend::named("endless").script(|mut wire| async move {
        wire.request().await;
        let mut text = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
        while wire.try_send(text).await.is_ok() {
            text = "1\r\na\r\n";
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    let rules = json!([
        rule("/request", "silent", json!({"timeouts": {"request": "50ms"}})),
        rule("/backend", "silent", json!({"timeouts": {"backendRequest": "50ms"}})),
        rule("/http2", "h2c", json!({"timeouts": {"request": "50ms"}})),
        rule(
            "/backoff",
            "silent",
            json!({
                "timeouts": {"request": "100ms", "backendRequest": "20ms"},
                "retry": {"attempts": 5, "backoff": "1h"},
            })
        ),
        rule("/endless", "endless", json!({"timeouts": {"request": "500ms"}})),
        rule("/off", "app", json!({"timeouts": {"request": "0s", "backendRequest": "0s"}})),
    ]);
    let proxy = lodesman().with(&http1).with(&app).with(&endless);
    let proxy = proxy.with(&Speaking(H2C, Service::new("h2c").endpoint(http2.address())));
    let site = Site::start(proxy.with(&route("HTTPRoute", rules))).await;
    for path in ["/request", "/backend", "/http2", "/backoff"] {
        assert_eq!(site.get(path).await.status, 504, "{path}");
    }
    assert_eq!(site.get("/off").await.outcome(), "app");
    let mut wire = Wire::connect(site.port.address()).await;
    wire.send(Request::get("/endless").header("Connection", "close").to_bytes()).await;
    assert!(!wire.until_closed().await.ends_with(b"\r\n0\r\n\r\n"));
}

#[tokio::test]
async fn a_retry_repeats_the_body_after_a_status_a_reset_and_a_timeout() {
    let (app, mut accepted) = Backend::named("app").manual();
    let retry = json!({"codes": [503], "attempts": 3, "backoff": "30ms"});
    let more = json!({"retry": retry, "timeouts": {"backendRequest": "2s"}});
    let rules = json!([rule("/", "app", more)]);
    let site = Site::start(lodesman().with(&app).with(&route("HTTPRoute", rules))).await;
    let request = Request::post("/").body("hello");
    let backend = async {
        let mut wire = accepted.next().await;
        assert_eq!(wire.request().await.unwrap().body, "hello");
        let refused = Instant::now();
        wire.send(UNAVAILABLE).await;
        assert_eq!(wire.request().await.unwrap().body, "hello");
        assert!(refused.elapsed() >= Duration::from_millis(30));
        drop(wire);
        let _silent = accepted.next_request().await;
        let mut wire = accepted.next().await;
        assert_eq!(wire.request().await.unwrap().body, "hello");
        wire.send(OK).await;
    };
    assert_eq!(tokio::join!(site.send(&request), backend).0.status, 200);
}

#[tokio::test]
async fn retries_are_bounded_and_need_a_body_that_was_kept() {
    let failing = Backend::named("failing").serve(|request| async {
        body::rest(request.into_body()).await.unwrap();
        Response::builder().status(503).body(body::whole("")).unwrap()
    });
    let (app, closed) = (Backend::echo("app"), Port::reserve());
    let half_dead = Service::new("app").endpoint(closed.address()).endpoint(app.address());
    let rules = json!([
        rule("/listed", "failing", json!({"retry": {"codes": [503], "attempts": 2}})),
        rule("/other", "failing", json!({"retry": {"codes": [500], "attempts": 2}})),
        rule("/", "app", json!({})),
    ]);
    let proxy = lodesman().with(&failing).with(&half_dead);
    let site = Site::start(proxy.with(&route("HTTPRoute", rules))).await;
    let large = Request::post("/listed").body(body::pattern(MEBIBYTE));
    for (request, tries) in [(Request::get("/listed"), 3), (Request::get("/other"), 1), (large, 1)]
    {
        let before = failing.requests();
        assert_eq!(site.send(&request).await.status, 503);
        assert_eq!(failing.requests() - before, tries);
    }
    let (before, (feed, chunks)) = (failing.requests(), body::streamed());
    feed.send("hello");
    drop(feed);
    let reply = site.client(Protocol::Http1).await.stream(&Request::post("/listed"), chunks).await;
    assert_eq!((reply.status().as_u16(), failing.requests() - before), (503, 3));
    for _ in 0..2 {
        assert_eq!(site.send(&Request::post("/").body("hello")).await.outcome(), "app");
    }
}

#[tokio::test]
async fn ordinary_clients_reach_http2_backends_and_websockets() {
    let app = Backend::named("app").protocol(Protocol::Http2).echo();
    let chat = Backend::named("chat").websocket();
    let rules = json!([
        rule("/", "app", json!({})),
        rule("/ws", "ws", json!({})),
        rule("/mixed", "mixed", json!({})),
    ]);
    let proxy = lodesman()
        .with(&Speaking(H2C, Service::new("app").endpoint(app.address())))
        .with(&Speaking("kubernetes.io/ws", Service::new("ws").endpoint(chat.address())))
        .with(&Speaking(H2C, Service::new("mixed").endpoint(chat.address())));
    let site = Site::start(proxy.with(&route("HTTPRoute", rules))).await;
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let mut client = site.client(protocol).await;
        for length in [0, MEBIBYTE] {
            let reply = client.send(&Request::post("/a?b").body(body::pattern(length))).await;
            assert_eq!(reply.header("content-length"), Some(reply.body.len().to_string()));
            let echo = reply.echo();
            assert_eq!((&*echo.version, &*echo.target), ("HTTP/2.0", "/a?b"));
            assert_eq!((echo.body_bytes, echo.header("te")), (length, None));
        }
        assert_eq!(client.send(&Request::new("HEAD", "/")).await.status, 200);
    }
    assert_eq!(app.connections(), 1);
    for path in ["/ws", "/mixed"] {
        WebSocket::plain(site.port.address(), path).await.assert_echoes("hello").await;
    }
}

fn to(service: &str, weight: u32) -> Value {
    json!({"name": service, "port": 80, "weight": weight})
}
