//! Tests connection upgrades, which need no annotation.

use lodesman_testkit::{Backend, Ingress, Request, WebSocket, body};

use crate::{MEBIBYTE, OK, in_front_of, lodesman};

#[tokio::test]
async fn messages_pass_both_ways_with_and_without_tls() {
    let app = Backend::named("app").websocket();
    let proxy = in_front_of(&app).start().await;
    let plain = WebSocket::plain(proxy.http_address(), "/chat").await;
    let secure = WebSocket::tls(proxy.https_address(), "/chat").await;
    for mut socket in [plain, secure] {
        socket.assert_echoes("hello").await;
        // More than `proxy-body-size`, which is not about tunnels.
        socket.assert_echoes(body::pattern(2 * MEBIBYTE)).await;
    }
}

#[tokio::test]
async fn a_websocket_reaches_an_https_backend() {
    let app = Backend::named("app").tls().websocket();
    let ingress = Ingress::to("app").annotation("backend-protocol", "HTTPS");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    WebSocket::plain(proxy.http_address(), "/").await.assert_echoes("hello").await;
}

#[tokio::test]
async fn bytes_that_come_with_the_101_are_not_lost_and_a_close_is_passed_on() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    client.send(upgrade().to_bytes()).await;
    let mut backend = accepted.next_request().await;
    let head = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n";
    backend.send(format!("{head}\r\nearly")).await;
    assert_eq!(client.reply_head().await.status, 101);
    assert_eq!(client.take(5).await.unwrap(), "early");

    client.send("goodbye").await;
    drop(client);
    assert_eq!(backend.until_closed().await, "goodbye");
}

#[tokio::test]
async fn a_declined_upgrade_opens_no_tunnel() {
    let app = Backend::named("app").script(|mut wire| async move {
        while wire.request().await.is_some() {
            wire.send(OK).await;
        }
    });
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    assert_eq!(client.exchange(&upgrade()).await.status, 200);
    // Through a tunnel, this would reach the backend unrouted.
    assert_eq!(client.exchange(&Request::get("/").host("other.example.com")).await.status, 404);
}

#[tokio::test]
async fn an_idle_websocket_is_closed_after_the_read_timeout() {
    let app = Backend::named("app").websocket();
    // On a busy machine, the wait for the 101 may time out too.
    let ingress = Ingress::to("app").annotation("proxy-next-upstream-tries", "30");
    let ingress = ingress.annotation("proxy-read-timeout", "1");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    assert_eq!(WebSocket::plain(proxy.http_address(), "/").await.receive().await, None);
}

fn upgrade() -> Request {
    Request::get("/").header("Connection", "Upgrade").header("Upgrade", "websocket")
}
