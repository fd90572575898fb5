//! Tests the directives that tune nginx, and those for request headers, compression, retries and TLS.
//! `snippets` has the directives that rewrite, guard and set response headers.

use http::Response;
use lodesman_testkit::{
    Backend, Identity, Ingress, LodesmanBuilder, Port, Process, Protocol, Reply, Request,
    TlsBackend, Wire, body, nginx, pem_secret, tools,
};
use tempfile::TempDir;

use crate::{
    lodesman,
    obedient::{Annotations, obedient, site, to},
};

const SERVER: &str = "server-snippet";
const ROUTE: &str = "configuration-snippet";

#[tokio::test]
async fn what_only_tunes_nginx_is_accepted_and_what_we_lack_still_closes() {
    let harmless = "proxy_cache off; proxy_cache_bypass $http_upgrade; proxy_no_cache 1;
        proxy_cache_valid 200 404 1m; proxy_cache_use_stale error updating; etag off;
        chunked_transfer_encoding off; tcp_nodelay on; sendfile off; grpc_socket_keepalive on;
        proxy_ignore_headers Cache-Control Set-Cookie; gzip_buffers 16 8k; gzip_static on;
        proxy_pass_request_headers on; proxy_intercept_errors off; proxy_ssl_verify off;
        proxy_ssl_session_reuse off; auth_basic off; lingering_close off; http2_push_preload on;";
    let refused = [
        "proxy_cache pages;",
        "proxy_pass_request_headers off;",
        "merge_slashes off;",
        "auth_basic Staff;",
        "auth_request /auth;",
        "modsecurity on;",
        "ssl_verify_client on;",
        "proxy_ssl_verify on;",
        "set_real_ip_from 10.0.0.0/8;",
        "satisfy any;",
        "tcp_nodelay maybe;",
        "proxy_buffers 4;",
        "proxy_cache_valid 200 soon;",
        "proxy_ignore_headers X-Other;",
        "gzip_comp_level 10;",
        "more_set_input_headers -s 200 'A: b';",
        "proxy_ssl_name $unheard_of;",
    ];
    let app = Backend::echo("app");
    let builder = with_snippets().with(&app).setting("location-snippet", harmless);
    let builder = builder.setting(SERVER, "ssl_session_timeout 1d; http2_max_requests 9;");
    let builder = builder.with(&site("fine", &[(ROUTE, harmless), (SERVER, harmless)]));
    let add = |all: LodesmanBuilder, (index, text)| all.with(&numbered(index, &[(SERVER, text)]));
    let mut proxy = refused.into_iter().enumerate().fold(builder, add).start().await;
    assert_eq!(proxy.send(&to("fine")).await.outcome(), "app");
    for (index, text) in refused.iter().enumerate() {
        assert_eq!(proxy.send(&to_number(index)).await.status, 503, "{text}");
    }
    proxy.eventually_reports("`proxy_cache`: only `off` is supported").await;
    proxy.stop().await;
    assert!(!proxy.process.stderr().contains("has no effect"), "{}", proxy.process.stderr());
}

#[tokio::test]
async fn input_headers_change_the_request_for_variables_and_the_backend() {
    let server = "underscores_in_headers on; more_set_input_headers 'X-A: outer' 'X-B: outer';
        more_clear_input_headers X-Secret-* X-Forwarded-*;
        if ($http_x_stop) { return 403; }";
    let route = "more_set_input_headers 'X-A: $http_x_a $service_name' 'X-Real-IP: 192.0.2.1';
        more_set_input_headers 'X-Forwarded-User: me' 'X-Request-ID: ours';
        more_set_input_headers -r 'X-Known: new' 'X-Absent: new';
        more_set_input_headers -t a/b 'X-Typed: 1';
        proxy_set_header X-Copy $http_x_b;
        if ($arg_a) { more_set_input_headers 'X-If: 1'; }";
    let app = Backend::echo("app");
    let builder = with_snippets().with(&app).with(&site("plain", &[]));
    let builder = builder.with(&site("a", &[(SERVER, server), (ROUTE, route)]));
    let proxy = builder.setting("use-forwarded-headers", "true").start().await;
    let sent = ["X-A", "X_B", "X-Known", "X-Secret-1", "X_Secret_2", "X_Own"];
    let request = sent.iter().fold(to("a"), |request, name| request.header(name, "client"));
    let request = request.header("Connection", "X-A").header("X-Forwarded-Proto", "https");
    let echo = proxy.send(&request).await.echo();
    for (name, expected) in [
        ("x-a", Some("outer app")),
        ("x-b", Some("outer")),
        ("x_b", None),
        ("x-copy", Some("outer")),
        ("x-known", Some("new")),
        ("x-absent", None),
        ("x-typed", None),
        ("x-if", None),
        ("x-secret-1", None),
        ("x_secret_2", None),
        ("x_own", Some("client")),
        ("x-forwarded-user", Some("me")),
        ("x-forwarded-proto", Some("https")),
        ("x-request-id", Some("ours")),
        ("x-real-ip", Some("127.0.0.1")),
    ] {
        assert_eq!(echo.header(name), expected, "{name}");
    }
    let typed = Request::get("/?a=1").host("a.test").header("Content-Type", "a/b");
    let echo = proxy.send(&typed).await.echo();
    assert_eq!([echo.header("x-typed"), echo.header("x-if")], [Some("1"); 2]);
    assert_eq!(proxy.send(&to("a").header("X_Stop", "1")).await.status, 403);
    assert_eq!(proxy.send(&to("plain").header("X_Own", "1")).await.echo().header("x_own"), None);
}

#[tokio::test]
async fn an_auth_server_gets_the_changed_headers_and_a_canary_reads_the_clients() {
    let auth = Backend::named("auth").serve(async |request| {
        let has = |name| request.headers().contains_key(name);
        let status = if has("x-token") && !has("x-admin") { 200 } else { 403 };
        Response::builder().status(status).body(body::whole("")).unwrap()
    });
    let (app, new) = (Backend::echo("app"), Backend::echo("new"));
    let guarded = (Ingress::new("guarded").host("a.test").prefix("/admin", "app"))
        .annotation("auth-url", &format!("http://{}/", auth.address()))
        .annotation(ROUTE, "more_set_input_headers 'X-Token: 1' 'X-Admin:';");
    let canary = (Ingress::new("canary").host("a.test").prefix("/", "new"))
        .annotation("canary", "true")
        .annotation("canary-by-header", "X-New");
    let open = site("a", &[(ROUTE, "more_clear_input_headers X-New;")]);
    let builder = with_snippets().with(&app).with(&new).with(&open);
    let proxy = builder.with(&guarded).with(&canary).start().await;
    // `/ADMIN` meets the guard of `/admin`, but its backend gets nothing from that route's snippet.
    for (path, token) in [("/admin", Some("1")), ("/ADMIN", None)] {
        let request = Request::get(path).host("a.test").header("X-Admin", "1");
        assert_eq!(proxy.send(&request).await.echo().header("x-token"), token, "{path}");
    }
    let echo = proxy.send(&to("a").header("X-New", "always")).await.echo();
    assert_eq!((&*echo.service, echo.header("x-new")), ("new", None));
}

#[tokio::test]
async fn compression_charsets_and_cookie_flags_agree_with_nginx() {
    // The `server-snippet` and the `configuration-snippet` of each host.
    let sites = [
        ("", ""),
        ("", "gzip off;"),
        ("", "gzip on;"),
        ("gzip on; gzip_types application/json; gzip_vary on;", "gzip_min_length 1k;"),
        ("gzip on; gzip_types text/css;", "gzip_types text/plain; gzip_types application/json;"),
        ("gzip on; gzip_vary off; gzip_disable old;", "if ($http_via) { gzip off; }"),
        ("gzip_proxied expired no-cache auth;", "gzip on; gzip_comp_level 9;"),
        ("gzip_proxied no_etag;", "gzip on; gzip_disable msie6 ^New;"),
        ("charset utf-8; proxy_cookie_flags ~ secure samesite=lax;", ""),
        ("charset utf-8; proxy_cookie_flags ~ secure;", "charset off; proxy_cookie_flags off;"),
        (
            "charset_types application/json;",
            "charset koi8-r; proxy_cookie_flags ID nohttponly nosamesite; proxy_cookie_flags ~^i secure;",
        ),
    ];
    let via = ("via", "1.1 cdn");
    let requests: &[&[(&str, &str)]] = &[
        &[],
        &[("x-length", "100")],
        &[("x-length", "10")],
        &[("x-status", "302")],
        &[("accept-encoding", "identity")],
        &[("reply-content-type", "text/css")],
        &[("reply-content-type", "application/json")],
        &[("reply-content-type", "text/plain; charset=ascii")],
        &[("user-agent", "Old")],
        &[("user-agent", "newer")],
        &[("reply-set-cookie", "id=1; Path=/; HttpOnly; SameSite=None")],
        &[("reply-set-cookie", "item=secure")],
        &[via],
        &[via, ("authorization", "Bearer a")],
        &[via, ("reply-etag", "\"1\"")],
        &[via, ("reply-cache-control", "no-cache")],
        &[via, ("reply-cache-control", "private")],
        &[via, ("reply-expires", "Thu, 01 Jan 2015 00:00:00 GMT")],
    ];
    let keys = "gzip on; gzip_min_length 256; gzip_types text/css; gzip_proxied any; gzip_vary on;";
    let app = obedient("app");
    for (uses_gzip, http) in [("false", ""), ("true", keys)] {
        let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
        let (mut http, mut builder) = (http.to_owned(), with_snippets().with(&app));
        for (index, (server, route)) in sites.into_iter().enumerate() {
            http += &format!(
                "server {{ listen {}; server_name h{index}.test; {server}
                location / {{ {route} proxy_pass http://{}; }} }}",
                port.address(),
                app.address()
            );
            builder = builder.with(&numbered(index, &[(SERVER, server), (ROUTE, route)]));
        }
        let mut command = tools::NGINX.command().unwrap();
        nginx::configure(&mut command, folder.path(), "emerg", &http).unwrap();
        let mut oracle = Process::spawn(&mut command);
        let builder = builder.setting("use-gzip", uses_gzip).setting("gzip-types", "text/css");
        let proxy = builder.start().await;
        oracle.listening_on(port.address()).await;
        for (index, site) in sites.iter().enumerate() {
            for headers in requests {
                let request = with_headers(to_number(index), headers);
                let theirs = Wire::connect(port.address()).await.exchange(&request).await;
                let ours = proxy.send(&request).await;
                assert_eq!(content(&ours), content(&theirs), "{uses_gzip} {site:?} {headers:?}");
            }
        }
    }
}

#[tokio::test]
async fn retries_follow_the_directives_of_the_backends_protocol_and_the_innermost_level() {
    let (app, grpc) = (obedient("app"), unavailable_over_grpc());
    let retry = "grpc_next_upstream http_503; grpc_next_upstream_tries 2;";
    let both = [("proxy-next-upstream", "http_503"), (ROUTE, "proxy_next_upstream http_500;")];
    let cases: &[(&Backend, Annotations, usize)] = &[
        (&grpc, &[], 1),
        (&grpc, &[(ROUTE, retry)], 2),
        (&grpc, &[(SERVER, retry)], 2),
        (&grpc, &[(SERVER, retry), (ROUTE, "grpc_next_upstream_tries 4;")], 4),
        (&grpc, &[(ROUTE, "proxy_next_upstream http_503;")], 1),
        (&app, &[(SERVER, retry), (ROUTE, "grpc_read_timeout 0;")], 1),
        (&app, &both, 3),
    ];
    let mut builder = with_snippets().with(&app).with(&grpc);
    for (index, (backend, annotations, _)) in cases.iter().enumerate() {
        let protocol = if backend.name() == "grpc" { "GRPC" } else { "HTTP" };
        let name = format!("h{index}");
        let ingress = Ingress::new(&name).host(&format!("{name}.test")).prefix("/", backend.name());
        let ingress =
            annotations.iter().fold(ingress, |it, (name, text)| it.annotation(name, text));
        builder = builder.with(&ingress.annotation("backend-protocol", protocol));
    }
    let proxy = builder.start().await;
    for (index, (backend, annotations, tries)) in cases.iter().enumerate() {
        let before = backend.requests();
        let status = proxy.send(&to_number(index).header("x-status", "503")).await.status;
        assert_eq!((status, backend.requests() - before), (503, *tries), "{annotations:?}");
    }
}

#[tokio::test]
async fn proxy_ssl_directives_shape_the_handshake_and_never_weaken_verification() {
    let root = Identity::root("root");
    let app = TlsBackend::start("app", &root.issue_for_server("app.internal"), &root).await;
    let by_host = "proxy_ssl_server_name on; proxy_ssl_name $http_host;";
    let (secret, verify) = (("proxy-ssl-secret", "ca"), ("proxy-ssl-verify", "on"));
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[(ROUTE, by_host)], "h0.test anonymous TLSv1_3"),
        (&[(SERVER, by_host)], "h1.test anonymous"),
        (&[(SERVER, by_host), (ROUTE, "proxy_ssl_name own.test:443;")], "own.test anonymous"),
        (&[(SERVER, by_host), secret], "- anonymous"),
        (&[(ROUTE, "proxy_ssl_name own.test; grpc_ssl_server_name on;")], "- anonymous"),
        (&[(ROUTE, "proxy_ssl_server_name on; proxy_ssl_name $arg_none;")], "- anonymous"),
        (
            &[(ROUTE, "proxy_ssl_protocols TLSv1.2; proxy_ssl_ciphers CHACHA20;")],
            "- anonymous TLSv1_2 TLS_ECDHE_ECDSA_WITH_CHACHA20",
        ),
        (&[(ROUTE, "proxy_ssl_name app.internal;"), secret, verify], "- anonymous"),
        (&[(ROUTE, "proxy_ssl_name $host; proxy_ssl_verify off;"), secret, verify], "502"),
    ];
    let mut builder =
        with_snippets().with(&app).with(&pem_secret("ca", &[("ca.crt", &root.pem())]));
    for (index, (annotations, _)) in cases.iter().enumerate() {
        builder =
            builder.with(&numbered(index, annotations).annotation("backend-protocol", "HTTPS"));
    }
    let proxy = builder.start().await;
    // The second round finds the pool full of the other routes' connections.
    for (index, case) in cases.iter().enumerate().cycle().take(2 * cases.len()) {
        let reply = proxy.send(&to_number(index)).await;
        let seen = reply.header("x-handshake").unwrap_or(reply.status.to_string());
        assert!(seen.starts_with(case.1), "{case:?}: {seen}");
    }
}

#[tokio::test]
async fn directives_steer_redirects_error_pages_and_satisfy() {
    let (app, pages) = (obedient("app"), Backend::echo("pages"));
    let errors = [("custom-http-errors", "404"), ("default-backend", "pages")];
    let auth_url = format!("http://{}/", pages.address());
    let proxy = (with_snippets().with(&app).with(&pages))
        .with(&site("relative", &[(SERVER, "absolute_redirect off;"), (ROUTE, "return 302 /b;")]))
        .with(&site("stays", &[(SERVER, "proxy_ignore_headers X-Accel-Redirect;")]))
        .with(&site("paged", &errors).annotation(SERVER, "proxy_intercept_errors off;"))
        .with(&site("spared", &errors).annotation(ROUTE, "proxy_intercept_errors off;"))
        .with(&site("any", &[("auth-url", &auth_url), (ROUTE, "deny all; satisfy any;")]))
        .start()
        .await;
    assert_eq!(proxy.send(&to("relative")).await.header("location").as_deref(), Some("/b"));
    assert_eq!(proxy.send(&to("stays").header("reply-x-accel-redirect", "/")).await.status, 200);
    for (host, expected) in [("paged", "pages"), ("spared", "404")] {
        assert_eq!(proxy.send(&to(host).header("x-status", "404")).await.outcome(), expected);
    }
    assert_eq!(proxy.send(&to("any")).await.status, 200);
}

fn with_snippets() -> LodesmanBuilder {
    lodesman().setting("allow-snippet-annotations", "true")
}

fn numbered(index: usize, annotations: &[(&str, &str)]) -> Ingress {
    site(&format!("h{index}"), annotations)
}

fn to_number(index: usize) -> Request {
    to(&format!("h{index}"))
}

fn unavailable_over_grpc() -> Backend {
    let backend = Backend::named("grpc").protocol(Protocol::Http2);
    backend.serve(async |_| Response::builder().status(503).body(body::whole("")).unwrap())
}

/// A request for 2,000 bytes of HTML that may be compressed, unless `headers` say otherwise.
fn with_headers(request: Request, headers: &[(&str, &str)]) -> Request {
    let usual =
        [("x-length", "2000"), ("reply-content-type", "text/html"), ("accept-encoding", "gzip")];
    let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(own, _)| own != name));
    usual.chain(headers).fold(request, |request, (name, value)| request.header(name, value))
}

/// What has to be equal. The order of a cookie's attributes means nothing.
fn content(reply: &Reply) -> ([Option<String>; 3], Vec<String>) {
    let cookie = reply.header("set-cookie").unwrap_or_default();
    let mut attributes: Vec<_> = cookie.split("; ").map(String::from).collect();
    attributes.sort();
    (["content-encoding", "vary", "content-type"].map(|name| reply.header(name)), attributes)
}
