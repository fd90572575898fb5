//! Tests the ConfigMap's keys for headers, logs and idle connections, and its limits on Ingresses.

use lodesman_testkit::{
    Backend, ConfigMap, Ingress, Protocol, Request, Wire, body, eventually, eventually_equals,
};
use serde_json::{Value, json};

use crate::{OK, in_front_of, lodesman};

#[tokio::test]
async fn global_headers_reach_backends_and_clients_and_follow_their_configmaps() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app)
        .with(&config_map("default", "in", json!({"X-Path": "$uri", "X-Bad": "$unheard_of"})))
        .with(&config_map("other", "out", json!({"X-Frame-Options": "DENY"})))
        .setting("proxy-set-headers", "default/in")
        .setting("add-headers", "other/out")
        .start()
        .await;
    let reply = proxy.send(&Request::get("/a%0Ab").header("X-Path", "forged")).await;
    assert_eq!(reply.echo().header("x-path"), Some("/a%0Ab"));
    assert_eq!(reply.header("x-frame-options").as_deref(), Some("DENY"));
    proxy.eventually_reports("$unheard_of").await;

    proxy.apply(&config_map("other", "out", json!({"X-Frame-Options": "SAMEORIGIN"})));
    let unknown_host = Request::get("/").host("unknown.test");
    let header = async || proxy.send(&unknown_host).await.header("x-frame-options");
    eventually_equals("the edited header", Some("SAMEORIGIN".into()), header).await;
}

#[tokio::test]
async fn keys_hide_and_pass_a_backends_headers_and_shape_hsts() {
    let app = Backend::named("app").serve(async |_| {
        let reply = http::Response::builder().header("server", "pod").header("x-powered-by", "x");
        reply.body(body::whole("")).unwrap()
    });
    let proxy = in_front_of(&app)
        .setting("hide-headers", "X-Other, X-Powered-By")
        .setting("allow-backend-server-header", "true")
        .setting("server-tokens", "true")
        .setting("hsts-max-age", "60")
        .setting("hsts-include-subdomains", "false")
        .setting("hsts-preload", "true")
        .start()
        .await;
    let ask = async |name| {
        proxy.tls_client(Protocol::Http1).await.send(&Request::get("/")).await.header(name)
    };
    assert_eq!(ask("server").await.as_deref(), Some("pod"));
    assert_eq!(ask("x-powered-by").await, None);
    assert_eq!(ask("strict-transport-security").await.as_deref(), Some("max-age=60; preload"));
    let edited = ConfigMap::default().set("hsts", "false");
    proxy.apply(&edited.set("allow-backend-server-header", "true"));
    eventually_equals("HSTS", None, async || ask("strict-transport-security").await).await;
    assert_eq!(ask("server").await, None, "it also takes `server-tokens`");
}

#[tokio::test]
async fn underscores_can_be_let_through_but_never_pose_as_the_proxys_own_headers() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("enable-underscores-in-headers", "true").start().await;
    let request = Request::get("/").header("api_key", "1").header("X_Real_IP", "192.0.2.1");
    let echo = proxy.send(&request).await.echo();
    assert_eq!((echo.header("api_key"), echo.header("x_real_ip")), (Some("1"), None));
}

#[tokio::test]
async fn the_request_id_can_be_left_out_and_the_original_uri_added() {
    let app = Backend::echo("app");
    let proxy =
        (lodesman().with(&app).with(&Ingress::to("app").annotation("rewrite-target", "/new")))
            .setting("generate-request-id", "false")
            .setting("proxy-add-original-uri-header", "true")
            .setting("log-format-upstream", "[$req_id] $request_id")
            .start()
            .await;
    let request = Request::get("/old%20?a=1").header("X-Original-URI", "/forged");
    let echo = proxy.send(&request).await.echo();
    assert_eq!(echo.header("x-original-uri"), Some("/old%20?a=1"));
    assert_eq!(echo.header("x-request-id"), None);
    let echo = proxy.send(&request.header("X-Request-ID", "mine")).await.echo();
    assert_eq!(echo.header("x-request-id"), Some("mine"));
    let lines = proxy.access_log(2).await;
    let ids = lines.iter().map(|line| line.split_once(' ').unwrap());
    let ids: Vec<_> = ids.map(|(passed, own)| (passed, own.len())).collect();
    assert_eq!(ids, [("[]", 32), ("[mine]", 32)]);
}

#[tokio::test]
async fn custom_headers_need_their_configmap_its_namespace_and_allowed_names() {
    let app = Backend::echo("app");
    let site = |host: &str, reference| {
        Ingress::new(host).host(host).prefix("/", "app").annotation("custom-headers", reference)
    };
    let settings = ConfigMap::default().set("global-allowed-response-headers", "X-A,X-B");
    let proxy = (lodesman().with(&app).setting("global-allowed-response-headers", "X-A,X-B"))
        .with(&config_map("default", "good", json!({"X-A": "$5"})))
        .with(&config_map("default", "unlisted", json!({"X-C": "1"})))
        .with(&config_map("other", "far", json!({"X-B": "1"})))
        .with(&site("good", "default/good"))
        .with(&site("unlisted", "default/unlisted"))
        .with(&site("missing", "default/missing"))
        .with(&site("far", "other/far"))
        .start()
        .await;
    let to = |host| Request::get("/").host(host);
    assert_eq!(proxy.send(&to("good")).await.header("x-a").as_deref(), Some("$5"));
    for host in ["unlisted", "missing", "far"] {
        assert_eq!(proxy.send(&to(host)).await.status, 503, "{host}");
    }
    proxy.apply(&settings.set("allow-cross-namespace-resources", "true"));
    proxy.eventually_answers(&to("far"), "app").await;
}

#[tokio::test]
async fn upstream_vhost_sets_the_host_and_the_risk_level_refuses_what_is_above_it() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app")
        .annotation("upstream-vhost", "$service_name.$namespace.svc")
        .annotation("app-root", "/home");
    let proxy =
        lodesman().with(&app).with(&ingress).setting("annotations-risk-level", "Low").start().await;
    assert_eq!(proxy.get("/").await.echo().host.as_deref(), Some("app.default.svc"));
    proxy.eventually_reports("its risk is Medium").await;
}

#[tokio::test]
async fn no_value_breaks_out_of_a_log_line_in_any_escaping() {
    let app = Backend::echo("app");
    let format = "{\"path\": \"$uri\",\n \"none\": \"$http_none\", \"status\": $status}";
    for (key, path, none) in [
        ("log-format-escape-json", r#"/\"\u000Aé"#, ""),
        ("log-format-escape-none", r#"/"\x0Aé"#, ""),
        ("hsts", r"/\x22\x0A\xC3\xA9", "-"),
    ] {
        let builder = in_front_of(&app).setting("log-format-upstream", format);
        let proxy = builder.setting(key, "true").start().await;
        proxy.get("/%22%0A%C3%A9").await;
        let expected = format!(r#"{{"path": "{path}", "none": "{none}", "status": 200}}"#);
        assert_eq!(proxy.access_log(1).await, [expected]);
    }
}

#[tokio::test]
async fn an_ingress_or_a_target_can_be_left_out_of_the_log() {
    let app = Backend::echo("app");
    let quiet = Ingress::new("quiet").prefix("/quiet", "app");
    let proxy = in_front_of(&app)
        .with(&quiet.annotation("enable-access-log", "false"))
        .setting("skip-access-log-urls", "/ping, /health")
        .setting("log-format-upstream", "$request_uri $ingress_name $sent_http_content_type")
        .start()
        .await;
    let mut client = proxy.client().await;
    for target in ["/quiet", "/health", "/loud"] {
        client.send(&Request::get(target)).await;
    }
    assert_eq!(proxy.access_log(1).await, ["/loud app application/json"]);
}

#[tokio::test]
async fn idle_and_stalled_connections_are_closed_after_their_timeouts() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app)
        .setting("keep-alive", "1")
        .setting("upstream-keepalive-timeout", "1")
        .setting("client-body-timeout", "1")
        .start()
        .await;
    let mut client = proxy.wire().await;
    client.send(Request::get("/").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    backend.send(OK).await;
    assert!(!client.reply().await.closes());
    let stalled = Request::post("/").header("Content-Length", "1");
    assert_eq!(client.until_closed().await, "");
    assert_eq!(backend.until_closed().await, "");
    assert_eq!(proxy.send(&stalled).await.status, 408);
}

#[tokio::test]
async fn with_no_idle_connections_kept_each_request_dials() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("upstream-keepalive-connections", "0").start().await;
    for _ in 0..3 {
        assert_eq!(proxy.get("/").await.outcome(), "app");
    }
    assert_eq!(app.connections(), 3);
}

#[tokio::test]
async fn a_busy_backend_connection_is_replaced_after_its_time() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("upstream-keepalive-time", "100ms").start().await;
    let is_replaced = async || proxy.get("/").await.outcome() == "app" && app.connections() > 1;
    eventually("a second connection", is_replaced).await;
}

/// The default is longer than a test waits.
#[tokio::test]
async fn a_client_that_is_slow_with_its_handshake_or_head_is_disconnected() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("client-header-timeout", "1").start().await;
    let (silent, mut unfinished) = (proxy.wire().await, proxy.wire().await);
    unfinished.send("GET / HTTP/1.1\r\nHost: a").await;
    for mut wire in [silent, unfinished, Wire::connect(proxy.https_address()).await] {
        assert_eq!(wire.until_closed().await, "");
    }
}

#[tokio::test]
async fn an_http2_client_is_told_how_many_streams_it_may_open() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("http2-max-concurrent-streams", "300").start().await;
    let mut wire = proxy.wire().await;
    wire.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await;
    // The first frame is SETTINGS, and the limit is its setting 3.
    let length = wire.take(9).await.unwrap()[2];
    let settings = wire.take(length.into()).await.unwrap();
    assert!(settings.chunks(6).any(|setting| setting == [0, 3, 0, 0, 1, 44]), "{settings:?}");
}

fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}
