//! Tests each directive that a snippet may hold. `differential` compares their interplay with
//! nginx's.

use std::{future::pending, time::Duration};

use lodesman_testkit::{
    Backend, DEADLINE, Ingress, Lodesman, LodesmanBuilder, Protocol, Request, Service, Unreachable,
    body,
};
use tempfile::TempDir;

use crate::{MEBIBYTE, lodesman};

const SERVER: &str = "server-snippet";
const ROUTE: &str = "configuration-snippet";

#[tokio::test]
async fn directives_change_the_headers_of_a_response() {
    let cases = [
        ("more_set_headers 'X-Own: $host' 'X-B: 2';", "/", "x-own", Some("0.test")),
        ("more_set_headers -s '404 500' 'X-Own: new';", "/", "x-own", Some("pod")),
        ("more_set_headers -s '404 500' 'X-Own: new';", "/404", "x-own", Some("new")),
        ("more_set_headers -t text/css 'X-Own: new';", "/", "x-own", Some("new")),
        ("more_set_headers -t text/html 'X-Own: new';", "/", "x-own", Some("pod")),
        ("more_set_headers -a 'X-Own: new';", "/", "x-own", Some("pod, new")),
        ("more_set_headers 'Server: ours';", "/", "server", Some("ours")),
        ("more_set_headers 'X-A: a;\n  b';", "/", "x-a", Some("a; b")),
        ("more_set_headers 'X-A: $uri';", "/a%0D%0AX-B:%201", "x-a", Some("/a%0D%0AX-B: 1")),
        ("more_clear_headers X-Own;", "/", "x-own", None),
        ("more_clear_headers 'X-O*';", "/", "x-own", None),
        ("add_header X-Own new;", "/", "x-own", Some("pod, new")),
        ("add_header X-A 1;", "/404", "x-a", None),
        ("add_header X-A 1 always;", "/404", "x-a", Some("1")),
        ("add_header X-A $upstream_http_x_own-$status;", "/", "x-a", Some("pod-200")),
        ("add_header X-A $sent_http_content_type;", "/", "x-a", Some("text/css")),
        ("if ($arg_a) { add_header X-A 1; }", "/?a=1", "x-a", Some("1")),
        ("if ($arg_a) { add_header X-A 1; }", "/", "x-a", None),
        ("proxy_hide_header X-Own;", "/", "x-own", None),
        ("proxy_hide_header X-Own; add_header X-Own new;", "/", "x-own", Some("new")),
        ("proxy_pass_header Server;", "/", "server", Some("pod")),
        ("expires 1h;", "/", "cache-control", Some("max-age=3600")),
        ("expires 1h;", "/404", "cache-control", None),
        ("expires -1;", "/", "cache-control", Some("no-cache")),
        ("expires max;", "/", "expires", Some("Thu, 31 Dec 2037 23:55:55 GMT")),
        ("default_type a/b; return 200 x;", "/", "content-type", Some("a/b")),
        ("return 200 x;", "/robots.txt", "content-type", Some("text/plain")),
    ];
    let app = Backend::named("app").serve(async |request| {
        let status = if request.uri().path() == "/404" { 404 } else { 200 };
        let reply = http::Response::builder().status(status).header("content-type", "text/css");
        reply.header("x-own", "pod").header("server", "pod").body(body::whole("")).unwrap()
    });
    let proxy = hosts(&app, cases.map(|(snippet, ..)| (ROUTE, snippet))).start().await;
    for (index, (snippet, target, name, expected)) in cases.into_iter().enumerate() {
        let reply = proxy.send(&to(index, "GET", target)).await;
        assert_eq!(reply.header(name).as_deref(), expected, "{snippet} for {target}");
    }
}

#[tokio::test]
async fn set_header_changes_what_a_backend_of_its_own_protocol_gets() {
    let snippet = "proxy_set_header X-A 'http $arg_a'; grpc_set_header X-A grpc;
        proxy_set_header X-Gone ''; proxy_set_header X-Forwarded-Proto https;
        proxy_set_header Host inner.test;
        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;";
    let (app, grpc) =
        (Backend::echo("app"), Backend::named("grpc").protocol(Protocol::Http2).echo());
    let over_grpc = Ingress::to("grpc").annotation("backend-protocol", "GRPC");
    let builder = hosts(&app, [(ROUTE, snippet)]).with(&grpc);
    let mut proxy = builder.with(&over_grpc.annotation(ROUTE, snippet)).start().await;
    let request = to(0, "GET", "/?a=1").header("X-A", "forged").header("X-Gone", "1");
    let echo = proxy.send(&request).await.echo();
    let seen = ["x-a", "x-gone", "x-forwarded-proto", "host"].map(|name| echo.header(name));
    assert_eq!(seen, [Some("http 1"), None, Some("https"), Some("inner.test")]);
    assert_eq!(proxy.get("/").await.echo().header("x-a"), Some("grpc"));
    proxy.stop().await;
    assert!(!proxy.process.stderr().contains("no effect"));
}

#[tokio::test]
async fn rules_answer_rewrite_and_refuse() {
    let raw_capture = "if ($request_uri ~ ^/old/(.*)) { return 301 /new/$1; }";
    let limited = "limit_except GET { deny all; }";
    let hidden = "set $args a; rewrite ^/x /in; location /in { internal; return 200 inside; }";
    let cases = [
        (ROUTE, "return 418 'tea $arg_a';", "GET /?a=1", "418 tea 1"),
        (ROUTE, "return https://b.test$request_uri;", "GET /a?b", "302 https://b.test/a?b"),
        (ROUTE, "return 308 $uri;", "GET /a%3F%0D%0A", "308 http://2.test/a%3F%0D%0A"),
        (ROUTE, raw_capture, "GET /old/a%20b?c=1", "301 http://3.test/new/a%20b?c=1"),
        (ROUTE, "rewrite ^/a(.*) /b$1 break;", "GET /a/1?q", "app /b/1?q"),
        (ROUTE, "rewrite ^/a /b last; rewrite ^/b /c;", "GET /a", "app /c"),
        (ROUTE, "rewrite ^ /b?x=1 redirect;", "GET /?q", "302 http://6.test/b?x=1&q"),
        (ROUTE, "rewrite ^ /b? permanent;", "GET /?q", "301 http://7.test/b"),
        (ROUTE, "rewrite (.*) /a$1 last;", "GET /", "500"),
        (ROUTE, "set $a $args$args$args; set $args $a$a; rewrite ^ /;", "GET /?abc", "500"),
        (ROUTE, "rewrite ^/static(.*) /files/$1 break;", "GET /static../key", "400"),
        (ROUTE, "deny 127.0.0.1; allow all;", "GET /", "403"),
        (ROUTE, "allow 127.0.0.0/8; deny all;", "GET /", "app /"),
        (SERVER, "deny all;", "GET /", "403"),
        (ROUTE, limited, "GET /", "app /"),
        (ROUTE, limited, "DELETE /", "403"),
        (ROUTE, "limit_except GET { deny all; } return 200 x;", "POST /", "403"),
        (ROUTE, "location /a { return 200 inner; }", "GET /a", "200 inner"),
        (SERVER, r"location ~ \.php$ { deny all; }", "GET /a.php%0A", "403"),
        (SERVER, "location /a { allow all; }", "GET /a", "404"),
        (SERVER, hidden, "GET /in", "404"),
        (SERVER, hidden, "GET /x", "200 inside"),
    ];
    let app = Backend::echo("app");
    let proxy = hosts(&app, cases.map(|(kind, snippet, ..)| (kind, snippet))).start().await;
    for (index, (_, snippet, request, expected)) in cases.into_iter().enumerate() {
        assert_eq!(outcome(&proxy, index, request).await, expected, "{snippet} for {request}");
    }
}

#[tokio::test]
async fn return_444_closes_the_connection_without_an_answer() {
    let proxy = hosts(&Backend::echo("app"), [(SERVER, "return 444;")]).start().await;
    let mut wire = proxy.wire().await;
    wire.send(to(0, "GET", "/").to_bytes()).await;
    assert_eq!(wire.until_closed().await, "");
}

#[tokio::test]
async fn an_internal_route_takes_only_what_a_backend_redirects_to_it() {
    let app = Backend::named("app").serve(async |_| {
        let reply = http::Response::builder().header("x-accel-redirect", "/files/a");
        reply.body(body::whole("")).unwrap()
    });
    let files = Backend::echo("files");
    let internal = Ingress::new("files").host("0.test").prefix("/files", "files");
    let builder = hosts(&app, [(ROUTE, "")]).with(&files);
    let proxy = builder.with(&internal.annotation(ROUTE, "internal;")).start().await;
    assert_eq!(outcome(&proxy, 0, "GET /files/a").await, "404");
    assert_eq!(outcome(&proxy, 0, "GET /download").await, "files /files/a");
}

#[tokio::test]
async fn size_timeout_and_logging_directives_equal_their_settings() {
    let app = Backend::named("app").serve(async |request| {
        if request.uri().path() == "/slow" {
            pending::<()>().await;
        }
        http::Response::new(body::whole("ok"))
    });
    let snippets = [
        (ROUTE, "access_log off; proxy_buffering off; proxy_buffers 4 8k;"),
        (ROUTE, "client_max_body_size 4;"),
        (SERVER, "client_max_body_size 4;"),
        (ROUTE, "proxy_read_timeout 50ms; proxy_connect_timeout 1m; proxy_send_timeout 1m;"),
        (SERVER, "client_body_timeout 50ms;"),
    ];
    let proxy = hosts(&app, snippets).setting("log-format-upstream", "$host").start().await;
    assert_eq!(outcome(&proxy, 0, "GET /").await, "200 ok");
    assert_eq!(proxy.send(&to(1, "POST", "/").body("12345")).await.status, 413);
    assert_eq!(proxy.access_log(1).await, ["1.test"]);
    assert_eq!(proxy.send(&to(2, "POST", "/").body("12345")).await.status, 200);
    proxy.eventually_reports("`client_max_body_size` has no effect").await;
    assert_eq!(outcome(&proxy, 3, "GET /slow").await, "504");
    assert_eq!(proxy.send(&to(4, "POST", "/slow").header("Content-Length", "1")).await.status, 408);
}

#[tokio::test]
async fn a_backend_that_never_accepts_reads_or_answers_meets_the_snippets_timeout() {
    const LENGTH: usize = 256 * MEBIBYTE;
    let (lost, (deaf, _accepted)) = (Unreachable::start().await, Backend::named("app").manual());
    let mute = Backend::named("mute").protocol(Protocol::Http2).serve(|_| pending());
    let to_service = |name: &str, snippet| Ingress::to(name).host(name).annotation(ROUTE, snippet);
    let connect = to_service("lost", "proxy_connect_timeout 50ms;");
    let read = to_service("mute", "grpc_read_timeout 50ms;");
    let send = "client_max_body_size 0; proxy_request_buffering off; proxy_send_timeout 200ms;";
    let proxy = (hosts(&deaf, [(ROUTE, send)]).setting("proxy-connect-timeout", "3600"))
        .with(&Service::new("lost").endpoint(lost.address()))
        .with(&connect)
        .with(&mute)
        .with(&read.annotation("backend-protocol", "GRPC"))
        .start()
        .await;
    for host in ["lost", "mute"] {
        assert_eq!(proxy.send(&Request::get("/").host(host)).await.status, 504, "{host}");
    }
    let mut client = proxy.wire().await;
    client.send(to(0, "POST", "/").header("Content-Length", &LENGTH.to_string()).to_bytes()).await;
    client.flood(LENGTH, DEADLINE).await;
    assert_eq!(client.reply_head().await.status, 504);
}

#[tokio::test]
async fn directives_that_equal_an_annotation_act_like_it() {
    let app = Backend::named("app").serve(async |request| {
        let reply = http::Response::builder().header("set-cookie", "a=1; Domain=pod.test");
        reply.body(body::whole(format!("{:?}", request.version()))).unwrap()
    });
    let snippet = "proxy_http_version 1.0; proxy_cookie_domain pod.test public.test;";
    let proxy = hosts(&app, [(ROUTE, snippet)]).start().await;
    let reply = proxy.send(&to(0, "GET", "/")).await;
    assert_eq!(reply.text(), "HTTP/1.0");
    assert_eq!(reply.header("set-cookie").as_deref(), Some("a=1; Domain=public.test"));
}

#[tokio::test]
async fn client_body_buffer_size_keeps_a_body_off_the_disk() {
    let (app, folder) = (Backend::echo("app"), TempDir::new().unwrap());
    let builder = hosts(&app, [(ROUTE, "client_body_buffer_size 1m;"), (ROUTE, "")]);
    let proxy = builder.env("TMPDIR", folder.path().join("missing")).start().await;
    for (host, expected) in [(0, "app"), (1, "500")] {
        let request = to(host, "POST", "/").body(vec![b'x'; MEBIBYTE / 8]);
        assert_eq!(proxy.send(&request).await.outcome(), expected);
    }
}

#[tokio::test]
async fn no_try_starts_after_proxy_next_upstream_timeout() {
    let app = Backend::named("app").script(|mut wire| async move {
        wire.request().await;
        tokio::time::sleep(Duration::from_millis(1100)).await;
    });
    let proxy = hosts(&app, [(ROUTE, "proxy_next_upstream_timeout 1000ms;")]).start().await;
    assert_eq!((&*outcome(&proxy, 0, "GET /").await, app.connections()), ("502", 1));
}

#[tokio::test]
async fn any_other_directive_closes_what_the_snippet_covers_and_names_its_line() {
    let snippets = [
        (ROUTE, "add_header X-A 1;\nproxy_pass http://b.test;"),
        (SERVER, "location /a {\n\n  root /etc;\n}"),
        (ROUTE, "add_header X-A $unheard_of;"),
        (ROUTE, "return 200; } location /b {"),
    ];
    let app = Backend::echo("app");
    let neighbour = |host: &str| Ingress::new(host).host(host).prefix("/next", "app");
    let builder = hosts(&app, snippets).with(&neighbour("0.test")).with(&neighbour("1.test"));
    let proxy = builder.start().await;
    for (index, snippet) in snippets.iter().enumerate() {
        assert_eq!(outcome(&proxy, index, "GET /").await, "503", "{snippet:?}");
    }
    assert_eq!(outcome(&proxy, 0, "GET /next").await, "app /next");
    assert_eq!(outcome(&proxy, 1, "GET /next").await, "503");
    proxy.eventually_reports("`proxy_pass` is not a supported directive").await;
}

#[tokio::test]
async fn snippets_are_off_by_default_and_then_close_no_neighbour() {
    let app = Backend::echo("app");
    let neighbour = Ingress::new("next").host("0.test").prefix("/next", "app");
    let builder = hosts(&app, [(SERVER, "return 200;")]).with(&neighbour);
    let proxy = builder.setting("allow-snippet-annotations", "").start().await;
    assert_eq!(outcome(&proxy, 0, "GET /").await, "503");
    assert_eq!(outcome(&proxy, 0, "GET /next").await, "app /next");
}

#[tokio::test]
async fn the_configmaps_snippets_hold_for_every_host_and_route() {
    let app = Backend::echo("app");
    let builder = hosts(&app, [(ROUTE, "")]).setting("location-snippet", "add_header X-A 1;");
    let proxy = builder.setting(SERVER, "location /metrics { deny all; }").start().await;
    assert_eq!(proxy.send(&to(0, "GET", "/")).await.header("x-a").as_deref(), Some("1"));
    assert_eq!(outcome(&proxy, 0, "GET /metrics").await, "403");
    for key in [SERVER, "location-snippet"] {
        let proxy = hosts(&app, [(ROUTE, "")]).setting(key, "auth_jwt on;").start().await;
        assert_eq!(outcome(&proxy, 0, "GET /").await, "503", "{key}");
    }
}

/// The hosts `0.test`, `1.test` and so on, each with one snippet.
fn hosts<const N: usize>(app: &Backend, snippets: [(&str, &str); N]) -> LodesmanBuilder {
    let builder = lodesman().with(app).setting("allow-snippet-annotations", "true");
    snippets.into_iter().enumerate().fold(builder, |builder, (index, (kind, snippet))| {
        let ingress = Ingress::new(&format!("site-{index}")).host(&format!("{index}.test"));
        builder.with(&ingress.prefix("/", "app").annotation(kind, snippet))
    })
}

fn to(host: usize, method: &str, target: &str) -> Request {
    Request::new(method, target).host(&format!("{host}.test"))
}

/// The backend and its target; or else the status, with the location or a snippet's text.
async fn outcome(proxy: &Lodesman, host: usize, request: &str) -> String {
    let (method, target) = request.split_once(' ').unwrap();
    let reply = proxy.send(&to(host, method, target)).await;
    let text = Some(reply.text()).filter(|text| !text.starts_with('<'));
    match (reply.try_echo(), reply.header("location").or(text)) {
        (Some(echo), _) => format!("{} {}", echo.service, echo.target),
        (None, Some(detail)) => format!("{} {detail}", reply.status),
        (None, None) => reply.status.to_string(),
    }
}
