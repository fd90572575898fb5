//! Tests requests that are refused for their head, and the trace that each refusal leaves.

use lodesman_testkit::{Backend, HOST, Ingress, Lodesman, Protocol, Request, eventually_equals};

use super::frames::{DATA, END_STREAM, Outcome, Peer, frame, headers};
use crate::in_front_of;

const REFUSED: &str = "lodesman_refused_requests_total";
const PROTOCOL_ERROR: u32 = 1;

#[tokio::test]
async fn a_header_that_may_come_only_once_is_refused_when_repeated() {
    const DATE: &str = "Thu, 01 Jan 2026 00:00:00 GMT";
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    for (name, value) in [
        ("Authorization", "Bearer a"),
        ("Proxy-Authorization", "Bearer a"),
        ("If-None-Match", "\"a\""),
        ("If-Match", "\"a\""),
        ("If-Modified-Since", DATE),
        ("If-Unmodified-Since", DATE),
        ("If-Range", DATE),
        ("Content-Range", "bytes 0-1/2"),
        ("Expect", "100-continue"),
    ] {
        let once = Request::get("/").header(name, value);
        let twice = once.clone().header(&name.to_lowercase(), value);
        for protocol in Protocol::ALL {
            let before = app.requests();
            for (request, status) in [(&twice, 400), (&once, 200)] {
                let reply = proxy.tls_client(protocol).await.send(request).await;
                assert_eq!(reply.status, status, "{protocol:?} {request:?}");
            }
            assert_eq!(app.requests(), before + 1, "{protocol:?} {name}");
        }
    }
}

#[tokio::test]
async fn a_guarded_path_with_a_byte_that_python_strips_as_a_space_is_refused() {
    let app = Backend::echo("app");
    let guarded = Ingress::new("admin").prefix("/admin", "app");
    let guarded = guarded.annotation("allowlist-source-range", "203.0.113.7");
    let proxy = in_front_of(&app).with(&guarded).start().await;
    for path in [b"/admin\xa0", b"/admin\x85"] {
        let mut client = proxy.wire().await;
        let end = format!(" HTTP/1.1\r\nHost: {HOST}\r\n\r\n");
        client.send([&b"GET "[..], &path[..], end.as_bytes()].concat()).await;
        assert_eq!(client.reply().await.status, 400, "{}", path.escape_ascii());
    }
    assert_eq!(app.connections(), 0);
    assert_eq!(proxy.get("/admin").await.status, 403);
    assert_eq!(proxy.get("/").await.outcome(), "app");
}

#[tokio::test]
async fn a_path_that_leads_to_no_route_is_counted_too() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    assert_eq!(proxy.get("/%zz").await.status, 400);
    assert_counted(&proxy, "routing", 1.0).await;
}

#[tokio::test]
async fn a_refused_head_is_logged_explained_and_counted() {
    let app = Backend::echo("app");
    let get = || Request::get("/");
    for (cause, request) in [
        ("request_line", Request::get("/a\x1b[2J\x7f")),
        ("request_line", Request::new("G\x01\rT\0", "/")),
        ("header", get().header("User-Agent", "a\x1b[2J").header("Bad\x01Name", "1")),
        ("header", get().header("Referer", "a\rb\0")),
        ("size", get().header("X-Long", &"a".repeat(9000))),
        ("framing", get().header("Content-Length", "1x")),
    ] {
        // Each case has its own proxy, since stderr need not repeat itself.
        let proxy = in_front_of(&app).start().await;
        assert_eq!(proxy.send(&request).await.status, 400, "{request:?}");
        assert_traced(&proxy, cause).await;
    }
    assert_eq!(app.connections(), 0);
}

#[tokio::test]
async fn a_malformed_http2_request_costs_only_its_stream_and_leaves_a_trace() {
    let app = Backend::echo("app");
    let get = |path: &'static str| {
        vec![(":method", "GET"), (":scheme", "http"), (":authority", HOST), (":path", path)]
    };
    for fields in [[get("/"), vec![("te", "chunked")]].concat(), get("/a<b")] {
        let proxy = in_front_of(&app).start().await;
        let mut peer = Peer::connect(&proxy).await;
        let outcome = peer.ask(1, &[headers(1, END_STREAM, &fields)]).await;
        assert_eq!(outcome, Outcome::Reset(PROTOCOL_ERROR), "{fields:?}");
        assert_traced(&proxy, "http2_stream").await;
        assert_eq!(peer.ask(3, &[headers(3, END_STREAM, &get("/"))]).await, Outcome::Ok);
    }
    assert_eq!(app.requests(), 2);
}

#[tokio::test]
async fn a_frame_that_ends_an_http2_connection_leaves_a_trace() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let outcome = Peer::connect(&proxy).await.ask(0, &[frame(DATA, 0, 0, b"a")]).await;
    assert_eq!(outcome, Outcome::GoAway(PROTOCOL_ERROR));
    assert_traced(&proxy, "http2_connection").await;
}

/// Checks the trace of the only request that `proxy` has had.
async fn assert_traced(proxy: &Lodesman, cause: &str) {
    assert_counted(proxy, cause, 1.0).await;
    proxy.eventually_reports("is malformed").await;
    let log = proxy.access_log(1).await;
    assert_eq!(log.len(), 1, "{cause}: {log:?}");
    assert!(log[0].contains("\" 400 "), "{cause}: {log:?}");
    assert!(!log[0].bytes().any(|byte| byte.is_ascii_control()), "{cause}: {log:?}");
}

async fn assert_counted(proxy: &Lodesman, cause: &str, expected: f64) {
    let labels = [("cause", cause), ("status", "400")];
    let count = async || proxy.metrics().await.sum(REFUSED, &labels);
    eventually_equals(&format!("refusals for {cause}"), expected, count).await;
    assert_eq!(proxy.metrics().await.sum(REFUSED, &[]), expected, "refusals for any cause");
}
