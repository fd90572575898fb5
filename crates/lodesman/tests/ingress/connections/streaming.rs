//! Tests that bodies flow as they arrive, at the pace of the slower side.

use std::time::Duration;

use http::Response;
use http_body_util::BodyExt;
use lodesman_testkit::{Backend, DEADLINE, Ingress, Lodesman, Protocol, Request, Wire, body};

use crate::{MEBIBYTE, OK, in_front_of, lodesman};

#[tokio::test]
async fn each_server_sent_event_arrives_before_the_next_is_written() {
    for protocol in Protocol::ALL {
        let (app, mut accepted) = Backend::named("app").manual();
        let proxy = in_front_of(&app).start().await;
        let (mut client, request) = (proxy.tls_client(protocol).await, Request::get("/events"));
        let (reply, mut backend) = tokio::join!(client.stream(&request, body::whole("")), async {
            let mut backend = accepted.next_request().await;
            let headers = "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked";
            backend.send(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n")).await;
            backend
        });
        let mut events = reply.into_body();
        for event in ["data: one\n\n", "data: two\n\n"] {
            backend.send(format!("{:x}\r\n{event}\r\n", event.len())).await;
            assert_eq!(body::read(&mut events, event.len()).await, event.as_bytes());
        }
        backend.send("0\r\n\r\n").await;
        assert_eq!(body::rest(events).await.unwrap().0, "");
    }
}

#[tokio::test]
async fn an_upload_reaches_the_backend_before_it_ends() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = unlimited(&app).await;
    let mut client = proxy.wire().await;
    client.send(Request::post("/").header("Transfer-Encoding", "chunked").to_bytes()).await;
    client.send("5\r\nfirst\r\n").await;
    let mut backend = accepted.next_request().await;
    backend.until(b"first").await.expect("the first chunk");
    client.send("4\r\nlast\r\n0\r\n\r\n").await;
    backend.until(b"last\r\n0\r\n\r\n").await.expect("the last chunk");
    backend.send(OK).await;
    assert_eq!(client.reply().await.status, 200);
}

#[tokio::test]
async fn large_bodies_cross_unchanged_in_both_directions() {
    let app = Backend::named("app").serve(|request| async {
        Response::new(body::whole(request.into_body().collect().await.unwrap().to_bytes()))
    });
    let proxy = unlimited(&app).await;
    let sent = body::pattern(5 * MEBIBYTE + 7);
    let request = Request::post("/").body(sent.clone());
    let clients = [
        proxy.client().await,
        proxy.tls_client(Protocol::Http1).await,
        proxy.tls_client(Protocol::Http2).await,
    ];
    for mut client in clients {
        let reply = client.send(&request).await;
        assert!(reply.body == sent, "{} in {:?} came back changed", reply.status, reply.version);
    }
}

#[tokio::test]
async fn a_client_that_does_not_read_holds_back_the_backend() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = unlimited(&app).await;
    let mut client = proxy.wire().await;
    client.send(Request::get("/").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    backend.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {HUGE}\r\n\r\n")).await;
    assert_eq!(client.reply_head().await.status, 200);
    assert_back_pressure(&proxy, &mut backend, &mut client).await;
}

#[tokio::test]
async fn a_backend_that_does_not_read_holds_back_the_client() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = unlimited(&app).await;
    let mut client = proxy.wire().await;
    client
        .send(Request::post("/").header("Content-Length", &(HUGE + 1).to_string()).to_bytes())
        .await;
    client.send("x").await;
    let mut backend = accepted.next_request().await;
    backend.skip(1).await;
    assert_back_pressure(&proxy, &mut client, &mut backend).await;
    backend.send(OK).await;
    assert_eq!(client.reply().await.status, 200);
}

#[tokio::test]
async fn a_backend_may_answer_before_the_upload_ends() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = unlimited(&app).await;
    let mut client = proxy.wire().await;
    client.send(Request::post("/").header("Content-Length", "1000").to_bytes()).await;
    client.send("a start").await;
    let mut backend = accepted.next_request().await;
    backend.send("HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n").await;
    assert_eq!(client.reply().await.status, 401);
}

#[tokio::test]
async fn a_reply_that_is_cut_short_never_looks_complete() {
    for rest in
        ["Content-Length: 100\r\n\r\npart", "Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n"]
    {
        let app = Backend::named("app").script(move |mut wire| async move {
            wire.request().await;
            wire.send(format!("HTTP/1.1 200 OK\r\n{rest}")).await;
        });
        let proxy = in_front_of(&app).start().await;
        for protocol in Protocol::ALL {
            let reply = proxy.tls_client(protocol).await.try_send(&Request::get("/")).await;
            assert!(!matches!(&reply, Ok(reply) if reply.status != 502), "{protocol:?}: {reply:?}");
        }
    }
}

/// Far more than the kernel's buffers along the way can hold.
const HUGE: usize = 256 * MEBIBYTE;

async fn unlimited(backend: &Backend) -> Lodesman {
    let ingress = Ingress::to("app")
        .annotation("proxy-body-size", "0")
        .annotation("proxy-request-buffering", "off");
    lodesman().with(backend).with(&ingress).start().await
}

/// `writer` must stall while `reader` rests, and then get [`HUGE`] bytes through a small proxy.
async fn assert_back_pressure(proxy: &Lodesman, writer: &mut Wire, reader: &mut Wire) {
    let memory_before = proxy.process.peak_memory();
    let taken = writer.flood(HUGE, Duration::from_millis(500)).await;
    assert!(taken < HUGE / 2, "the proxy took {taken} bytes that nobody read");

    let finish = writer.flood(HUGE - taken, DEADLINE);
    assert_eq!(tokio::join!(finish, reader.skip(HUGE)).0, HUGE - taken);
    let growth = proxy.process.peak_memory().saturating_sub(memory_before);
    assert!(growth < 32 * MEBIBYTE as u64, "the proxy grew by {growth} bytes");
}
