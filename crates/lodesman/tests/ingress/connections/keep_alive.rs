//! Tests when an HTTP/1 client's connection is kept for another request, and when it is closed.

use lodesman_testkit::{Backend, HOST, Lodesman, Request, Visitor, Wire};

use crate::in_front_of;

#[tokio::test]
async fn an_http10_connection_is_kept_only_on_request() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    for _ in 0..2 {
        client
            .send(format!("GET / HTTP/1.0\r\nHost: {HOST}\r\nConnection: keep-alive\r\n\r\n"))
            .await;
        let reply = client.reply().await;
        assert_eq!(reply.outcome(), "app");
        assert_eq!(reply.header("connection").as_deref(), Some("keep-alive"));
    }
    client.send(format!("GET / HTTP/1.0\r\nHost: {HOST}\r\n\r\n")).await;
    assert_eq!(client.reply().await.outcome(), "app");
    assert_eq!(client.until_closed().await, "");
}

#[tokio::test]
async fn nothing_is_served_after_a_request_that_says_close() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let requests = [Request::get("/").header("Connection", "close"), Request::get("/behind")];
    let mut client = proxy.wire().await;
    client.send(requests.map(|request| request.to_bytes()).concat()).await;
    let reply = client.reply().await;
    assert_eq!((reply.outcome().as_str(), reply.closes()), ("app", true));
    assert_eq!(client.until_closed().await, "");
    assert_eq!(app.requests(), 1);
}

#[tokio::test]
async fn an_idle_connection_is_closed_at_its_timeout_and_until_then_keeps_its_count() {
    let app = Backend::echo("app");
    let patient = in_front_of(&app).setting("keep-alive-requests", "3").start().await;
    let hasty = in_front_of(&app).setting("keep-alive", "1").start().await;
    let mut kept = [served_once(&patient, false).await, served_once(&patient, true).await];
    // Waiting for these to be closed also leaves the others idle for a second.
    for mut client in [served_once(&hasty, false).await, served_once(&hasty, true).await] {
        assert_eq!(client.until_closed().await, "");
    }
    for client in &mut kept {
        for is_last in [false, true] {
            let reply = client.exchange(&Request::get("/")).await;
            assert_eq!((reply.outcome().as_str(), reply.closes()), ("app", is_last));
        }
        assert_eq!(client.until_closed().await, "");
    }
}

#[tokio::test]
async fn empty_lines_after_a_request_leave_its_connection_idle() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("keep-alive", "1").start().await;
    let mut clients = Vec::new();
    for lines in ["\n", "\r\n", "\r\n\r\n\n"] {
        let client = clients.push_mut(served_once(&proxy, false).await);
        client.send(lines).await;
    }
    // An unfinished head would be given a minute, which is longer than a test may wait.
    for mut client in clients {
        assert_eq!(client.until_closed().await, "");
    }
}

#[tokio::test]
async fn a_refused_head_request_gets_no_body() {
    let proxy = in_front_of(&Backend::echo("app")).start().await;
    let mut client = proxy.wire().await;
    client.send("HEAD /a b HTTP/1.1\r\n\r\n").await;
    let reply = client.until_closed().await;
    assert!(reply.starts_with(b"HTTP/1.1 400") && reply.ends_with(b"\r\n\r\n"), "{reply:?}");
}

async fn served_once(proxy: &Lodesman, is_secure: bool) -> Wire {
    let mut client = match is_secure {
        true => Visitor::showing(None).visit(proxy.https_address(), HOST).await.unwrap().wire,
        false => proxy.wire().await,
    };
    let reply = client.exchange(&Request::get("/")).await;
    assert_eq!((reply.outcome().as_str(), reply.closes()), ("app", false));
    client
}
