//! Tests the headers that the proxy adds to and removes from requests and responses.

use lodesman_testkit::{Backend, HOST, Protocol, Request, body};

use crate::in_front_of;

#[tokio::test]
async fn the_backend_learns_who_asked_and_how() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let host = format!("{HOST}:8080");
    // ingress-nginx reports its HTTPS listener as 443, and its HTTP listener as it is.
    let clients = [
        (proxy.client().await, "http", proxy.http_address().port()),
        (proxy.tls_client(Protocol::Http1).await, "https", 443),
        (proxy.tls_client(Protocol::Http2).await, "https", 443),
    ];
    for (mut client, scheme, port) in clients {
        let echo = client.send(&Request::get("/").host(&host)).await.echo();
        let expected = [
            ("host", &*host),
            ("x-forwarded-host", &*host),
            ("x-real-ip", "127.0.0.1"),
            ("x-forwarded-for", "127.0.0.1"),
            ("x-forwarded-proto", scheme),
            ("x-forwarded-scheme", scheme),
            ("x-scheme", scheme),
        ];
        for (name, value) in expected {
            assert_eq!(echo.header(name), Some(value), "{name} over {scheme}");
        }
        assert_eq!(echo.header("x-forwarded-port"), Some(&*port.to_string()));
    }
}

#[tokio::test]
async fn a_client_cannot_forge_the_forwarded_headers() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("enable-underscores-in-headers", "true").start().await;
    let honest = proxy.get("/").await.echo();
    let forgeries = [
        ("X-Forwarded-For", "203.0.113.7"),
        ("X-Real-IP", "203.0.113.7"),
        ("X-Forwarded-Host", "forged.example.org"),
        ("X-Forwarded-Port", "1"),
        ("X-Forwarded-Proto", "https"),
        ("X-Forwarded-Scheme", "https"),
        ("X-Scheme", "https"),
        ("Forwarded", "for=203.0.113.7"),
        ("X-Forwarded-Prefix", "/other"),
        ("X-Forwarded-Client-Cert", "Subject=root"),
        ("X_Forwarded_User", "root"),
    ];
    let forge = |request: Request, &(name, value)| request.header(name, value);
    let echo = proxy.send(&forgeries.iter().fold(Request::get("/"), forge)).await.echo();
    for (name, _) in forgeries {
        assert_eq!(echo.header(name), honest.header(name), "{name}");
    }
    assert_eq!(echo.header("x-original-forwarded-for"), Some("203.0.113.7"));
    assert_eq!(echo.header("x-original-forwarded-host"), Some("forged.example.org"));
    assert_eq!(honest.header("x-original-forwarded-for"), None);
}

#[tokio::test]
async fn a_request_id_is_kept_or_made_and_not_added_to_the_reply() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let given = proxy.send(&Request::get("/").header("X-Request-ID", "mine")).await;
    assert_eq!(given.echo().header("x-request-id"), Some("mine"));

    let replies = [proxy.get("/").await, proxy.get("/").await];
    let [first, second] =
        replies.each_ref().map(|reply| reply.echo().headers["x-request-id"].clone());
    assert!(first.len() == 32 && first.bytes().all(|byte| byte.is_ascii_hexdigit()), "{first}");
    assert_ne!(first, second);
    assert_eq!(replies[0].header("x-request-id"), None);
}

#[tokio::test]
async fn underscored_hop_by_hop_and_proxy_headers_stop_here_and_others_pass() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let request = Request::get("/")
        .header("X_Forwarded_For", "203.0.113.7")
        .header("Proxy", "proxy.invalid")
        .header("Keep-Alive", "timeout=5")
        .header("Connection", "keep-alive, X-Hop, X-Real-IP")
        .header("X-Hop", "private")
        .header("Authorization", "Bearer token")
        .header("Accept", "text/html")
        .header("Accept", "*/*");
    let echo = proxy.send(&request).await.echo();
    for name in ["x_forwarded_for", "proxy", "keep-alive", "x-hop"] {
        assert_eq!(echo.header(name), None, "{name}");
    }
    assert_eq!(echo.header("x-real-ip"), Some("127.0.0.1"));
    assert_eq!(echo.header("authorization"), Some("Bearer token"));
    assert_eq!(echo.header("accept"), Some("text/html, */*"));
}

#[tokio::test]
async fn a_reply_loses_server_date_and_x_accel_and_keeps_the_rest() {
    let app = talkative_backend();
    let proxy = in_front_of(&app).start().await;
    for mut client in [proxy.client().await, proxy.tls_client(Protocol::Http2).await] {
        let reply = client.send(&Request::get("/")).await;
        assert_eq!(reply.status, 302);
        for name in ["server", "x-accel-buffering", "keep-alive"] {
            assert_eq!(reply.header(name), None, "{name}");
        }
        assert!(!reply.header("date").expect("a date").contains("1994"));
        assert_eq!(reply.header("location").as_deref(), Some("http://pod.invalid:8080/next"));
        assert_eq!(Vec::from_iter(reply.headers.get_all("set-cookie")), ["a=1", "b=2"]);
    }
    assert_eq!(proxy.send(&Request::get("/").host("example.org")).await.header("server"), None);
}

#[tokio::test]
async fn an_x_accel_header_that_nginx_does_not_know_is_passed_on() {
    let app = Backend::named("app").serve(async |_| {
        let reply = http::Response::builder().header("X-Accel-Expires", "1");
        reply.header("X-Accel-Version", "0.01").body(body::whole("")).unwrap()
    });
    let reply = in_front_of(&app).start().await.get("/").await;
    assert_eq!(reply.header("x-accel-expires"), None);
    assert_eq!(reply.header("x-accel-version").as_deref(), Some("0.01"));
}

#[tokio::test]
async fn server_tokens_names_the_proxy_not_the_backend() {
    let app = talkative_backend();
    let proxy = in_front_of(&app).setting("server-tokens", "true").start().await;
    for host in [HOST, "example.org"] {
        let server = proxy.send(&Request::get("/").host(host)).await.header("server");
        assert!(server.as_ref().is_some_and(|name| !name.contains("pod")), "{host}: {server:?}");
    }
}

fn talkative_backend() -> Backend {
    const REPLY: &str = "HTTP/1.1 302 Found\r\n\
        Server: pod/1.0\r\n\
        Date: Sun, 06 Nov 1994 08:49:37 GMT\r\n\
        X-Accel-Buffering: no\r\n\
        Keep-Alive: timeout=5\r\n\
        Location: http://pod.invalid:8080/next\r\n\
        Set-Cookie: a=1\r\n\
        Set-Cookie: b=2\r\n\
        Content-Length: 0\r\n\r\n";
    Backend::named("app").script(|mut wire| async move {
        while wire.request().await.is_some() {
            wire.send(REPLY).await;
        }
    })
}
