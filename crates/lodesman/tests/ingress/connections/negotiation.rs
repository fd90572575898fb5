//! Tests what an HTTP/1.1 client asks of its connection with `Expect`, `Upgrade` and `TE`.

use lodesman_testkit::{Backend, Request};

use crate::in_front_of;

#[tokio::test]
async fn an_empty_put_that_expects_100_gets_it_and_its_connection_stays_usable() {
    let app = Backend::echo("app");
    for buffering in ["on", "off"] {
        let proxy = in_front_of(&app).setting("proxy-request-buffering", buffering).start().await;
        let mut client = proxy.wire().await;
        for body in ["", "hello", ""] {
            let request = Request::new("PUT", "/").header("Expect", "100-continue");
            let request = request.header("Content-Length", &body.len().to_string());
            assert_eq!(client.exchange(&request).await.status, 100, "{buffering}, {body:?}");
            client.send(body).await;
            assert_eq!(client.reply().await.echo().body_bytes, body.len(), "{buffering}");
        }
    }
}

#[tokio::test]
async fn a_request_with_a_body_can_upgrade() {
    for buffering in ["on", "off"] {
        let (app, mut accepted) = Backend::named("app").manual();
        let proxy = in_front_of(&app).setting("proxy-request-buffering", buffering).start().await;
        let mut client = proxy.wire().await;
        let request = Request::post("/").header("Connection", "Upgrade").header("Upgrade", "tcp");
        client.send(request.body("start").to_bytes()).await;
        let mut backend = accepted.next().await;
        let received = backend.request().await.unwrap();
        assert_eq!(received.body, "start", "{buffering}");
        assert_eq!(received.headers["upgrade"], "tcp", "{buffering}");
        assert!(received.headers["connection"].as_bytes().eq_ignore_ascii_case(b"upgrade"));

        backend.send("HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n").await;
        let reply = client.reply_head().await;
        assert_eq!((reply.status, reply.header("upgrade").as_deref()), (101, Some("tcp")));
        client.send("ping").await;
        assert_eq!(backend.take(4).await.unwrap(), "ping", "{buffering}");
        backend.send("pong").await;
        assert_eq!(client.take(4).await.unwrap(), "pong", "{buffering}");
    }
}

#[tokio::test]
async fn a_426_still_names_the_protocol_that_it_wants() {
    let app = answering(
        "HTTP/1.1 426 Upgrade Required\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
        Content-Length: 0\r\n\r\n",
    );
    let proxy = in_front_of(&app).start().await;
    let reply = proxy.get("/").await;
    assert_eq!((reply.status, reply.header("upgrade").as_deref()), (426, Some("websocket")));
}

#[tokio::test]
async fn trailers_reach_only_a_client_that_asked_for_them() {
    let app = answering(
        "HTTP/1.1 200 OK\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n\
        2\r\nok\r\n0\r\nX-Sum: 7\r\n\r\n",
    );
    let proxy = in_front_of(&app).start().await;
    let plain = Request::get("/").header("Connection", "close");
    let asking = plain.clone().header("TE", "trailers");
    for (request, end) in [(plain, "ok\r\n0\r\n\r\n"), (asking, "ok\r\n0\r\nX-Sum: 7\r\n\r\n")] {
        let mut client = proxy.wire().await;
        client.send(request.to_bytes()).await;
        let reply = client.until_closed().await;
        assert!(reply.ends_with(end.as_bytes()), "{request:?} got {reply:?}");
    }
}

fn answering(response: &'static str) -> Backend {
    Backend::named("app").script(move |mut wire| async move {
        while wire.request().await.is_some() {
            wire.send(response).await;
        }
    })
}
