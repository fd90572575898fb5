//! Tests the size limits on a request and on a response's head.

use http::Response;
use lodesman_testkit::{Backend, Ingress, Lodesman, Protocol, Reply, Request, body};

use crate::{MEBIBYTE, Switch, in_front_of, lodesman};

#[tokio::test]
async fn a_body_may_be_one_mebibyte_and_a_longer_one_is_refused_unread() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let announced = Request::post("/").header("Content-Length", &(MEBIBYTE + 1).to_string());
    assert_eq!(proxy.send(&announced).await.status, 413);
    assert_eq!(proxy.send(&announced.header("Expect", "100-continue")).await.status, 413);
    assert_eq!(app.connections(), 0);
    assert_eq!(proxy.send(&upload(MEBIBYTE)).await.echo().body_bytes, MEBIBYTE);
}

#[tokio::test]
async fn a_client_that_sends_all_of_a_refused_body_still_gets_its_413() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    // Many clients read nothing until they have written everything, and fail on a reset.
    client.try_send(upload(8 * MEBIBYTE).to_bytes()).await.expect("the rest to be discarded");
    assert_eq!(client.reply().await.status, 413);
}

#[tokio::test]
async fn requests_behind_a_connections_last_do_not_reset_its_reply() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("keep-alive-requests", "1").start().await;
    let mut client = proxy.wire().await;
    let request = Request::get("/").to_bytes();
    let requests = request.repeat(8 * MEBIBYTE / request.len());
    client.try_send(requests).await.expect("the surplus to be discarded");
    assert_eq!(client.reply().await.outcome(), "app");
    assert_eq!(client.until_closed().await, "");
}

#[tokio::test]
async fn proxy_body_size_holds_with_and_without_a_length() {
    let app = Backend::echo("app");
    for switch in Switch::BOTH {
        let proxy =
            switch.set(Ingress::to("app"), "proxy-body-size", "2k").with(&app).start().await;
        assert_eq!(proxy.send(&upload(2048)).await.echo().body_bytes, 2048);
        assert_eq!(proxy.send(&upload(2049)).await.status, 413);
        assert_eq!(send_chunked(&proxy, &[1024, 1024]).await.echo().body_bytes, 2048);
        assert_eq!(send_chunked(&proxy, &[1024, 1024, 1]).await.status, 413);
    }
}

#[tokio::test]
async fn proxy_body_size_holds_for_an_http2_stream_without_a_length() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("proxy-body-size", "2k").start().await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    let (feed, upload) = body::streamed();
    feed.send(vec![b'x'; 2049]);
    assert_eq!(client.stream(&Request::post("/"), upload).await.status(), 413);
    assert_eq!(client.send(&Request::get("/")).await.outcome(), "app");
}

#[tokio::test]
async fn an_annotation_of_zero_lifts_the_configmaps_limit_for_its_ingress_only() {
    let app = Backend::echo("app");
    let uploads = Ingress::new("uploads").prefix("/up", "app").annotation("proxy-body-size", "0");
    let proxy = in_front_of(&app).with(&uploads).setting("proxy-body-size", "1k").start().await;
    let large = Request::post("/up").body(vec![b'x'; 3 * MEBIBYTE]);
    assert_eq!(proxy.send(&large).await.echo().body_bytes, 3 * MEBIBYTE);
    assert_eq!(proxy.send(&upload(1025)).await.status, 413);
}

#[tokio::test]
async fn a_bad_body_size_is_reported_and_the_default_holds() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").annotation("proxy-body-size", "plenty");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    proxy.eventually_reports("proxy-body-size").await;
    assert_eq!(proxy.send(&upload(MEBIBYTE)).await.status, 200);
    assert_eq!(proxy.send(&upload(MEBIBYTE + 1)).await.status, 413);
}

#[tokio::test]
async fn a_request_line_over_8_kib_gives_414() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    for (length, status) in [(8000, 200), (8200, 414), (20_000, 414)] {
        assert_eq!(proxy.get(&format!("/{}", "a".repeat(length))).await.status, status, "{length}");
    }
}

#[tokio::test]
async fn a_header_over_8_kib_or_headers_over_33_kib_give_400() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    for (lines, length, status) in [(1, 8000, 200), (1, 8200, 400), (4, 7000, 200), (5, 7000, 400)]
    {
        let add =
            |request: Request, line| request.header(&format!("x-{line}"), &"v".repeat(length));
        let reply = proxy.send(&(0..lines).fold(Request::get("/"), add)).await;
        assert_eq!(reply.status, status, "{lines} headers of {length} bytes");
    }
}

#[tokio::test]
async fn the_limits_on_a_target_and_a_header_hold_in_http2_and_cost_only_that_stream() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    let long = "a".repeat(9000);
    assert_eq!(client.send(&Request::get(&format!("/{long}"))).await.status, 414);
    assert_eq!(client.send(&Request::get("/").header("x-long", &long)).await.status, 400);
    assert_eq!(client.send(&Request::get("/")).await.outcome(), "app");
}

#[tokio::test]
async fn a_reply_may_have_64_kib_of_headers_and_more_gives_502() {
    let app = Backend::named("app").serve(|request| async move {
        let length = request.uri().path()[1..].parse().unwrap();
        Response::builder().header("set-cookie", "v".repeat(length)).body(body::whole("")).unwrap()
    });
    let proxy = in_front_of(&app).start().await;
    let reply = proxy.get("/60000").await;
    assert_eq!(reply.header("set-cookie").map(|value| value.len()), Some(60_000));
    assert_eq!(proxy.get("/70000").await.status, 502);
}

#[tokio::test]
async fn a_malformed_request_gives_400() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let requests = [
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: app.example.com\r\nHost: example.org\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: app.example.com\r\nno colon\r\n\r\n",
        "POST / HTTP/1.1\r\nHost: app.example.com\r\nContent-Length: -1\r\n\r\n",
    ];
    for request in requests {
        let mut client = proxy.wire().await;
        client.send(request).await;
        assert_eq!(client.reply().await.status, 400, "{request:?}");
    }
    assert_eq!(app.connections(), 0);
}

fn upload(length: usize) -> Request {
    Request::post("/").body(vec![b'x'; length])
}

async fn send_chunked(proxy: &Lodesman, chunks: &[usize]) -> Reply {
    let mut bytes = Request::post("/").header("Transfer-Encoding", "chunked").to_bytes();
    for &length in chunks.iter().chain(&[0]) {
        bytes.extend(format!("{length:x}\r\n{}\r\n", "x".repeat(length)).bytes());
    }
    let mut client = proxy.wire().await;
    client.send(bytes).await;
    client.reply().await
}
