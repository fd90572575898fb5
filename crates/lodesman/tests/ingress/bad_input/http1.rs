//! Tests malformed HTTP/1.1. Each case names its section of RFC 9112.

use lodesman_testkit::HOST;

use super::Site;

/// What a second reading of the framing would take for a request.
const HIDDEN: &str = "GET /hidden HTTP/1.1\r\nHost: app.example.com\r\n\r\n";

fn post(lines: &str, body: &str) -> String {
    format!("POST / HTTP/1.1\r\nHost: {HOST}\r\n{lines}\r\n\r\n{body}")
}

fn chunked(body: &str) -> String {
    post("Transfer-Encoding: chunked", body)
}

async fn is_refused_and_closed(site: &Site, section: &str, request: &str) {
    let mut client = site.proxy.wire().await;
    _ = client.try_send(format!("{request}{HIDDEN}")).await;
    let status = client.reply().await.status;
    assert!(matches!(status, 400 | 501 | 505), "{section}: {status} for {request:.200?}");
    assert_eq!(client.until_closed().await, "", "{section}: {request:.200?}");
    assert_eq!(site.seen(), [""; 0], "{section}: {request:.200?}");
}

#[tokio::test]
async fn a_head_that_could_be_read_in_two_ways_is_refused_and_ends_the_connection() {
    let site = Site::start("off").await;
    let line = |line: &str| format!("{line}\r\nHost: {HOST}\r\n\r\n");
    let last = "0\r\n\r\n";
    for (section, request) in [
        ("2.2", post("X-A: 1\rContent-Length: 1", "a")),
        ("2.2", format!("GET / HTTP/1.1\r\n Host: {HOST}\r\n\r\n")),
        ("2.3", line("GET / HTTP/1.10")),
        ("2.3", line("GET / http/1.1")),
        ("3", line("GET /a b HTTP/1.1")),
        ("3", line("GET\t/ HTTP/1.1")),
        ("3", line("GET /a\rb HTTP/1.1")),
        ("3", line("GET /")),
        ("5", post("X-A: a\0b", "")),
        ("5", post(": a", "")),
        ("5.1", post("Content-Length : 1", "a")),
        ("5.1", post("Transfer-Encoding\t: chunked", last)),
        ("5.2", post("Transfer-Encoding:\r\n chunked", last)),
        ("5.2", post("X-A: 1\r\n\tContent-Length: 1", "a")),
        ("6.1", post("Transfer-Encoding: gzip, chunked", last)),
        ("6.1", post("Transfer-Encoding: chunked, chunked", last)),
        ("6.1", post("Transfer-Encoding: identity\r\nTransfer-Encoding: chunked", last)),
        ("6.1", chunked(last).replace("HTTP/1.1", "HTTP/1.0")),
        ("6.3", post("Transfer-Encoding: chunked, identity", last)),
        ("6.3", post("Transfer-Encoding: chunked\r\nTransfer-Encoding: identity", last)),
        ("6.3", post("Transfer-Encoding: xchunked", last)),
        ("6.3", post("Transfer-Encoding: \"chunked\"", last)),
        ("6.3", post("Transfer-Encoding: \x0bchunked", last)),
        ("6.3", post("Transfer-Encoding:\r\nContent-Length: 1", "a")),
        ("6.3", post("Content-Length: 1\r\nContent-Length: 2", "ab")),
        ("6.3", post("Content-Length: 1, 2", "ab")),
        ("6.3", post("Content-Length: +1", "a")),
        ("6.3", post("Content-Length: 0x1", "a")),
        ("6.3", post("Content-Length: 1 1", "a")),
        ("6.3", post("Content-Length:", "")),
        ("6.3", post("Content-Length: 18446744073709551617", "a")),
    ] {
        is_refused_and_closed(&site, section, &request).await;
    }
    assert_eq!(site.app.connections(), 0);
}

#[tokio::test]
async fn bad_chunks_never_pass_for_a_whole_body() {
    for buffering in ["on", "off"] {
        let site = Site::start(buffering).await;
        for body in [
            "1\r\nab\r\n0\r\n\r\n",
            "1\na\r\n0\r\n\r\n",
            "1\r\na\n0\r\n\r\n",
            "1\ra\r\n0\r\n\r\n",
            "1;a\nb\r\nc\r\n0\r\n\r\n",
            "0x1\r\na\r\n0\r\n\r\n",
            "+1\r\na\r\n0\r\n\r\n",
            " 1\r\na\r\n0\r\n\r\n",
            "1 1\r\na\r\n0\r\n\r\n",
            "\r\n\r\n",
            "10000000000000001\r\na\r\n0\r\n\r\n",
            "0\r\n",
            &format!("1;{}\r\na\r\n0\r\n\r\n", "x".repeat(17 << 10)),
            &format!("0\r\nX-A: {}\r\n\r\n", "x".repeat(17 << 10)),
        ] {
            is_refused_and_closed(&site, "7.1", &chunked(body)).await;
        }
    }
}

#[tokio::test]
async fn chunks_beat_a_length_and_nothing_after_them_is_read() {
    for buffering in ["on", "off"] {
        let site = Site::start(buffering).await;
        let body = format!("1\r\na\r\n0\r\n\r\n{HIDDEN}");
        let (length, coding) =
            (format!("Content-Length: {}", body.len()), "Transfer-Encoding: chunked");
        for lines in [format!("{length}\r\n{coding}"), format!("{coding}\r\n{length}")] {
            let mut client = site.proxy.wire().await;
            client.send(post(&lines, &body)).await;
            assert_eq!(client.reply().await.status, 200);
            assert_eq!(client.until_closed().await, "", "6.1: {lines:?}");
            assert_eq!(site.seen(), ["POST / a"]);
        }
    }
}

#[tokio::test]
async fn a_backend_gets_framing_of_the_proxys_own_making() {
    for buffering in ["on", "off"] {
        let site = Site::start(buffering).await;
        let length = format!("Content-Length: {}", HIDDEN.len());
        let mut client = site.proxy.wire().await;
        for (request, expected) in [
            (post("Content-Length: 1\r\nContent-Length: 1", "a"), "POST / a".into()),
            (post("Content-Length: 001", "a"), "POST / a".into()),
            (post("Transfer-Encoding: \tChunked ", "1\r\na\r\n0\r\n\r\n"), "POST / a".into()),
            (chunked("01;b=\"c\"\r\na\r\n0\r\nContent-Length: 9\r\n\r\n"), "POST / a".into()),
            (post("Transfer_Encoding: chunked\r\nContent-Length: 1", "a"), "POST / a".into()),
            (post("Connection: content-length\r\nContent-Length: 1", "a"), "POST / a".into()),
            (
                format!("\r\nPOST / HTTP/1.1\nHost: {HOST}\nContent-Length: 1\n\na"),
                "POST / a".into(),
            ),
            (post(&length, HIDDEN).replacen("POST", "GET", 1), format!("GET / {HIDDEN}")),
            (post(&format!("Upgrade: a\r\n{length}"), HIDDEN), format!("POST / {HIDDEN}")),
        ] {
            client.send(&request).await;
            assert_eq!(client.reply().await.status, 200, "{request:?}");
            assert_eq!(site.seen(), [expected], "{request:?}");
        }
    }
}

#[tokio::test]
async fn the_body_of_a_refused_request_is_never_read_as_a_request() {
    let site = Site::start("on").await;
    let refused = post(&format!("Content-Length: {}", HIDDEN.len()), HIDDEN);
    let mut client = site.proxy.wire().await;
    client.send(refused.replacen(HOST, "unknown.test", 1) + &post("Connection: close", "")).await;
    assert_eq!(client.reply().await.status, 404);
    client.until_closed().await;
    assert!(site.seen().iter().all(|request| request == "POST / "));
}

#[tokio::test]
async fn a_head_has_at_most_256_lines_and_one_that_never_ends_is_cut_off() {
    let site = Site::start("on").await;
    for (lines, status) in [(200, 200), (256, 431)] {
        let mut client = site.proxy.wire().await;
        client.send(post(&vec!["X-A: 1"; lines].join("\r\n"), "")).await;
        assert_eq!(client.reply().await.status, status, "{lines} lines");
    }
    let mut client = site.proxy.wire().await;
    client.send(format!("GET / HTTP/1.1\r\nX-A: {}", "a".repeat(1 << 20))).await;
    assert_eq!(client.reply().await.status, 431);
}
