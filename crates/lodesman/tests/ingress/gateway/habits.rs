//! Tests that a Gateway's routes have none of nginx's habits, whatever the ConfigMap asks of the
//! Ingresses, and that they are still guarded, logged and counted.

use http::Response;
use lodesman_testkit::{Backend, Ingress, Protocol, Request, Wire, body};
use serde_json::json;

use super::{Site, gateway, route, rule};
use crate::{MEBIBYTE, OK, lodesman};

#[tokio::test]
async fn a_request_passes_as_it_came_but_for_the_headers_that_only_a_proxy_may_send() {
    let (app, (slow, mut accepted)) = (Backend::echo("app"), Backend::named("slow").manual());
    let rules = json!([rule("/", "app", json!({})), rule("/slow", "slow", json!({}))]);
    let builder = (lodesman().with(&app).with(&slow).with(&route("HTTPRoute", rules)))
        .setting("generate-request-id", "false")
        .setting("ignore-invalid-headers", "false")
        .setting("proxy-add-original-uri-header", "true");
    let site = Site::start(builder).await;
    let forged =
        ["X-Forwarded-For", "X_Forwarded_For", "X.Real.IP", "Forwarded", "ssl_client_verify"];
    let forged = forged.into_iter().chain(["ssl-client-cert", "X-Forwarded-Port", "X-Scheme"]);
    let request = forged.fold(Request::post("/healthz"), |it, name| it.header(name, "forged"));
    let request = request.header("a_b", "1").header("a.b", "2").body(body::pattern(2 * MEBIBYTE));
    let mut echo = site.send(&request.header("a[b]", "3")).await.echo();
    assert_eq!(echo.headers.remove("x-request-id").unwrap().len(), 32);
    let port = site.port.number().to_string();
    let expected = [
        ("a.b", "2"),
        ("a_b", "1"),
        ("content-length", "2097152"),
        ("host", "app.example.com"),
        ("x-forwarded-for", "127.0.0.1"),
        ("x-forwarded-host", "app.example.com"),
        ("x-forwarded-port", &port),
        ("x-forwarded-proto", "http"),
        ("x-real-ip", "127.0.0.1"),
    ];
    assert_eq!(
        Vec::from_iter(echo.headers.iter().map(|(name, value)| (&**name, &**value))),
        expected
    );

    // The backend gets the start of a body before the client has sent the rest.
    let mut client = Wire::connect(site.port.address()).await;
    client.send("POST /slow HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nab").await;
    let mut backend = accepted.next_request().await;
    assert_eq!(backend.take(2).await.unwrap(), "ab");
    backend.send(OK).await;
    assert_eq!(client.reply().await.status, 200);
}

#[tokio::test]
async fn a_response_is_left_alone_on_the_port_where_an_ingress_has_its_own_changed() {
    let app = Backend::named("app").serve(|request| {
        let status = if request.uri().path() == "/missing" { 404 } else { 200 };
        let reply = Response::builder().status(status).header("content-type", "text/html");
        let reply = reply.header("server", "app").header("x-accel-buffering", "no");
        let reply = match request.uri().path() {
            "/accel" => reply.header("x-accel-redirect", "/missing"),
            _ => reply,
        };
        std::future::ready(reply.body(body::whole("a".repeat(2000))).unwrap())
    });
    let headers = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "added", "namespace": "default"},
        "data": {"X-Added": "1"},
    });
    let proxy =
        (lodesman().with(&app).with(&headers).with(&Ingress::to("app").host("old.example")))
            .setting("use-gzip", "true")
            .setting("server-tokens", "true")
            .setting("add-headers", "default/added")
            .setting("custom-http-errors", "404")
            .setting("block-user-agents", "scanner");
    let proxy = proxy.with(&route("HTTPRoute", json!([rule("/", "app", json!({}))]))).start().await;
    let listener = json!({"name": "http", "protocol": "HTTP", "port": proxy.http_address().port()});
    proxy.apply(&gateway("edge", json!([listener])));
    proxy.eventually_answers(&Request::get("/"), "200").await;

    let mut client = proxy.client().await;
    let get = |path| Request::get(path).header("Accept-Encoding", "gzip");
    let old = client.send(&get("/").host("old.example")).await;
    let changed = ["content-encoding", "x-added", "server", "x-accel-buffering"];
    let values =
        |reply: &lodesman_testkit::Reply| changed.map(|it| reply.header(it).unwrap_or_default());
    assert_eq!(values(&old), ["gzip", "1", "lodesman", ""]);
    for (path, status) in [("/", 200), ("/accel", 200), ("/missing", 404)] {
        let reply = client.send(&get(path)).await;
        assert_eq!((reply.status, reply.body.len()), (status, 2000), "{path}");
        assert_eq!(values(&reply), ["", "", "app", "no"], "{path}");
    }
    assert_eq!(client.send(&get("/").header("User-Agent", "scanner")).await.status, 403);
}

#[tokio::test]
async fn the_log_and_the_metrics_name_the_route_and_no_host_that_a_client_chose() {
    let app = Backend::echo("app");
    let rules = json!([rule("/api", "app", json!({}))]);
    let proxy = lodesman().with(&app).with(&route("HTTPRoute", rules));
    let site = Site::start(proxy.setting("server-tokens", "true")).await;
    let mut client = site.client(Protocol::Http1).await;
    for host in ["a.example", "b.example"] {
        assert_eq!(client.send(&Request::get("/api/a").host(host)).await.outcome(), "app");
    }
    let unmatched = client.send(&Request::get("/healthz")).await;
    assert_eq!((unmatched.status, unmatched.header("server")), (404, None));
    let line = &site.proxy.access_log(2).await[0];
    assert!(line.contains("[default-app-80] [httproute/app]"), "{line}");
    let labels =
        [("ingress", "httproute/app"), ("host", "_"), ("path", "/api"), ("service", "app")];
    assert_eq!(site.proxy.metrics().await.sum("nginx_ingress_controller_requests", &labels), 2.0);
}
