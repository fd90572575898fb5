//! Tests keep-alive, towards clients and towards backends.

use lodesman_testkit::{Backend, Protocol, Request, eventually};

use crate::{OK, counts, in_front_of, tally};

#[tokio::test]
async fn separate_clients_share_one_backend_connection() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    for _ in 0..10 {
        let reply = proxy.send(&Request::post("/").header("Connection", "close").body("x")).await;
        assert_eq!(reply.outcome(), "app");
    }
    assert_eq!(app.connections(), 1);
}

#[tokio::test]
async fn upstream_keepalive_requests_retires_a_backend_connection() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("upstream-keepalive-requests", "3").start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 9).await, counts([("app", 9)]));
    assert_eq!(app.connections(), 3);
}

#[tokio::test]
async fn keep_alive_requests_closes_a_client_connection_and_says_so() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("keep-alive-requests", "3").start().await;
    let mut client = proxy.wire().await;
    for last in [false, false, true] {
        let reply = client.exchange(&Request::get("/")).await;
        assert_eq!((reply.status, reply.closes()), (200, last));
    }
    assert_eq!(client.until_closed().await, "");
}

#[tokio::test]
async fn keep_alive_requests_also_retires_an_http2_connection() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("keep-alive-requests", "3").start().await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    for _ in 0..3 {
        assert_eq!(client.send(&Request::get("/")).await.outcome(), "app");
    }
    eventually("the connection closes", async || client.is_closed()).await;
}

#[tokio::test]
async fn a_backend_that_says_close_is_not_reused_and_the_client_stays_connected() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    for _ in 0..2 {
        client.send(Request::get("/").to_bytes()).await;
        let mut backend = accepted.next_request().await;
        backend.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").await;
        assert!(!client.reply().await.closes());
        assert_eq!(backend.until_closed().await, "");
    }
}

#[tokio::test]
async fn a_connection_that_the_backend_closed_while_idle_costs_no_request() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    for request in [Request::get("/"), Request::get("/"), Request::post("/").body("once")] {
        client.send(request.to_bytes()).await;
        let mut backend = accepted.next().await;
        backend.request().await.expect("a request");
        backend.send(OK).await;
        assert_eq!(client.reply().await.status, 200, "{request:?}");
        // A drop alone closes nothing while a child that is being spawned holds a copy.
        backend.half_close().await;
        drop(backend);
        // A round trip through the only worker, after which it can know of the close.
        assert_eq!(client.exchange(&Request::get("/").host("example.org")).await.status, 404);
    }
}

#[tokio::test]
async fn a_reused_connection_that_closes_under_a_get_costs_no_request() {
    // Closes on its second request, as a server does whose keep-alive timer has just fired.
    let app = Backend::named("app").script(|mut wire| async move {
        wire.request().await;
        wire.send(OK).await;
        wire.request().await;
    });
    let proxy = in_front_of(&app).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 5).await, counts([("200", 5)]));
    assert_eq!(app.connections(), 5);
}

#[tokio::test]
async fn a_half_read_connection_is_closed_not_pooled() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut leaver = proxy.wire().await;
    leaver.send(Request::get("/").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    backend.send("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\npart").await;
    leaver.until(b"part").await.expect("the start of the reply");
    drop(leaver);
    assert_eq!(backend.until_closed().await, "");
}

#[tokio::test]
async fn bytes_after_a_reply_never_reach_the_next_client() {
    let app = Backend::named("app").script(|mut wire| async move {
        while wire.request().await.is_some() {
            wire.send(format!("{OK}HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray")).await;
        }
    });
    let proxy = in_front_of(&app).start().await;
    for _ in 0..3 {
        assert_eq!(proxy.get("/").await.text(), "ok");
    }
}

#[tokio::test]
async fn a_connection_whose_bodiless_reply_announces_a_body_is_not_pooled() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    for (method, head) in [
        ("HEAD", "200 OK\r\nContent-Length: 40"),
        ("HEAD", "200 OK\r\nTransfer-Encoding: chunked"),
        ("HEAD", "200 OK"),
        ("GET", "304 Not Modified\r\nContent-Length: 40"),
    ] {
        let mut client = proxy.wire().await;
        client.send(Request::new(method, "/").to_bytes()).await;
        let mut backend = accepted.next_request().await;
        backend.send(format!("HTTP/1.1 {head}\r\n\r\n")).await;
        client.reply_head().await;
        assert_eq!(backend.until_closed().await, "", "{head}");
    }
}
