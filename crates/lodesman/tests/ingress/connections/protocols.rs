//! Tests HTTP/1.x and HTTP/2 towards clients.

use std::net::Ipv6Addr;
use std::sync::Arc;

use http::{Response, Version};
use lodesman_testkit::{Backend, HOST, Ingress, Protocol, Request, body};
use tokio::sync::Barrier;
use tokio::task::JoinSet;

use crate::{OK, in_front_of, lodesman};

#[tokio::test]
async fn method_target_and_body_reach_the_backend_in_http1_whatever_the_client_speaks() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let clients = [
        (proxy.client().await, Version::HTTP_11),
        (proxy.tls_client(Protocol::Http1).await, Version::HTTP_11),
        (proxy.tls_client(Protocol::Http2).await, Version::HTTP_2),
    ];
    for (mut client, version) in clients {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"] {
            let reply = client.send(&Request::new(method, "/a%20b?c=d&e").body("hello")).await;
            let echo = reply.echo();
            assert_eq!(reply.version, version);
            assert_eq!((&*echo.method, &*echo.target), (method, "/a%20b?c=d&e"));
            assert_eq!((&*echo.version, echo.host.as_deref()), ("HTTP/1.1", Some(HOST)));
            assert_eq!(echo.body_bytes, 5, "{method} in {version:?}");
        }
    }
}

#[tokio::test]
async fn a_status_line_keeps_the_backends_own_words() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    for (sent, seen) in
        [("409 That version exists", "409 That version exists"), ("404", "404 Not Found")]
    {
        client.send(Request::get("/").to_bytes()).await;
        let mut backend = accepted.next_request().await;
        backend
            .send(format!("HTTP/1.1 {sent}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"))
            .await;
        let head = client.until(b"\r\n\r\n").await.unwrap();
        assert!(head.starts_with(format!("HTTP/1.1 {seen}\r\n").as_bytes()), "{head:?}");
    }
}

#[tokio::test]
async fn streams_of_one_http2_connection_run_side_by_side() {
    const STREAMS: usize = 32;
    // Nobody is answered until everybody has arrived.
    let barrier = Arc::new(Barrier::new(STREAMS));
    let app = Backend::named("app").serve(move |request| {
        let barrier = Arc::clone(&barrier);
        async move {
            barrier.wait().await;
            Response::new(body::whole(request.uri().to_string()))
        }
    });
    let proxy = in_front_of(&app).start().await;
    let client = proxy.tls_client(Protocol::Http2).await;
    let mut streams = JoinSet::new();
    for number in 0..STREAMS {
        let (mut client, target) = (client.share(), format!("/{number}"));
        streams.spawn(async move { (client.send(&Request::get(&target)).await.text(), target) });
    }
    for (answer, target) in streams.join_all().await {
        assert_eq!(answer, target);
    }
}

#[tokio::test]
async fn http2_cookie_crumbs_reach_an_http1_backend_as_one_line() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let request = Request::get("/").header("cookie", "a=1").header("cookie", "b=2");
    let reply = proxy.tls_client(Protocol::Http2).await.send(&request).await;
    assert_eq!(reply.echo().header("cookie"), Some("a=1; b=2"));
}

#[tokio::test]
async fn pipelined_requests_are_answered_in_order() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let targets = ["/1", "/2", "/3"];
    let mut client = proxy.wire().await;
    client.send(targets.map(|target| Request::post(target).body("x").to_bytes()).concat()).await;
    for target in targets {
        assert_eq!(client.reply().await.echo().target, target);
    }
}

#[tokio::test]
async fn an_http10_client_gets_a_chunked_reply_unchunked() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    client.send(format!("GET / HTTP/1.0\r\nHost: {HOST}\r\n\r\n")).await;
    let mut backend = accepted.next_request().await;
    backend.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n").await;
    assert_eq!(client.reply_head().await.status, 200);
    assert_eq!(client.until_closed().await, "ok");
}

#[tokio::test]
async fn replies_without_a_body_leave_both_connections_usable() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    client.send(Request::new("HEAD", "/").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    backend.send("HTTP/1.1 200 OK\r\nContent-Length: 1234\r\n\r\n").await;
    assert_eq!(client.reply_head().await.header("content-length").as_deref(), Some("1234"));

    // That reply announced a body, so only the client's connection is kept.
    client.send(Request::new("HEAD", "/").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    backend.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").await;
    assert_eq!(client.reply_head().await.status, 200);

    let replies = [
        (204, "HTTP/1.1 204 No Content\r\n\r\n"),
        (304, "HTTP/1.1 304 Not Modified\r\n\r\n"),
        (200, OK),
    ];
    for (status, reply) in replies {
        client.send(Request::get("/").to_bytes()).await;
        backend.request().await.expect("the same connection again");
        backend.send(reply).await;
        assert_eq!(client.reply().await.status, status);
    }
}

#[tokio::test]
async fn a_204_loses_the_length_that_its_backend_gave_it() {
    let app = Backend::named("app").script(|mut wire| async move {
        wire.request().await;
        wire.send("HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n").await;
    });
    let proxy = in_front_of(&app).start().await;
    for protocol in Protocol::ALL {
        let reply = proxy.tls_client(protocol).await.send(&Request::get("/")).await;
        assert_eq!((reply.status, reply.header("content-length")), (204, None), "{protocol:?}");
    }
}

#[tokio::test]
async fn a_client_that_expects_100_continue_is_told_to_go_on() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let head = Request::post("/").header("Expect", "100-continue").header("Content-Length", "5");
    let mut client = proxy.wire().await;
    assert_eq!(client.exchange(&head).await.status, 100);
    client.send("hello").await;
    assert_eq!(client.reply().await.echo().body_bytes, 5);
}

#[tokio::test]
async fn a_reply_that_ends_by_closing_arrives_whole_even_without_a_close_notify() {
    for (scheme, app) in [("HTTP", Backend::named("app")), ("HTTPS", Backend::named("app").tls())] {
        let app = app.script(|mut wire| async move {
            wire.request().await;
            wire.send("HTTP/1.0 200 OK\r\n\r\nuntil the end").await;
        });
        let ingress = Ingress::to("app").annotation("backend-protocol", scheme);
        let proxy = lodesman().with(&app).with(&ingress).start().await;
        for protocol in Protocol::ALL {
            let reply = proxy.tls_client(protocol).await.send(&Request::get("/")).await;
            assert_eq!(reply.text(), "until the end", "{scheme} {protocol:?}");
        }
    }
}

#[tokio::test]
async fn trace_and_connect_get_405_and_reach_no_backend() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    assert_eq!(proxy.send(&Request::new("TRACE", "/")).await.status, 405);
    assert_eq!(proxy.send(&Request::new("CONNECT", &app.address().to_string())).await.status, 405);
    assert_eq!(app.connections(), 0);
}

#[tokio::test]
async fn clients_listeners_and_endpoints_may_all_be_ipv6() {
    let app = Backend::named("app").on(Ipv6Addr::LOCALHOST).echo();
    let proxy = in_front_of(&app).bind(Ipv6Addr::LOCALHOST).start().await;
    for mut client in [proxy.client().await, proxy.tls_client(Protocol::Http2).await] {
        let echo = client.send(&Request::get("/")).await.echo();
        assert_eq!(echo.header("x-forwarded-for"), Some("::1"));
    }
}
