//! Tests `use-gzip` and the `gzip-*` keys.

use std::io::{Read, Write};

use flate2::{read, write};
use http_body_util::BodyExt;
use lodesman_testkit::{Backend, Protocol, Reply, Request, body, within_deadline};

use crate::obedient::{obedient, sites, to};

#[tokio::test]
async fn a_response_is_compressed_if_its_status_type_length_and_client_allow() {
    let app = obedient("app");
    let proxy = sites(&app, &[("a", &[])]).setting("use-gzip", "true");
    let proxy = proxy.setting("gzip-disable", "old-?browser").start().await;
    // Whether it is compressed, and whether it could have been.
    for (name, value, expected) in [
        ("x-length", "256", (true, true)),
        ("x-length", "300000", (true, true)),
        ("x-length", "255", (false, false)),
        ("x-status", "404", (true, true)),
        ("x-status", "206", (false, false)),
        ("reply-content-type", "Application/JSON; charset=utf-8", (true, true)),
        ("reply-content-type", "image/png", (false, false)),
        ("reply-content-encoding", "br", (false, false)),
        ("accept-encoding", "br, gzip;q=0", (false, true)),
        ("user-agent", "OldBrowser/1", (false, true)),
    ] {
        let length = if name == "x-length" { value.parse().unwrap() } else { 1000 };
        let request = request_with(name, value);
        let over_http2 = proxy.tls_client(Protocol::Http2).await.send(&request).await;
        for reply in [proxy.send(&request).await, over_http2] {
            assert_eq!(
                (is_gzip(&reply), reply.header("vary").is_some()),
                expected,
                "{name}: {value}"
            );
            assert!(content(&reply) == body::pattern(length), "{name}: {value}");
        }
    }

    let tagged = request_with("reply-etag", "\"1\"").header("reply-accept-ranges", "bytes");
    let reply = proxy.send(&tagged).await;
    assert_eq!(
        (reply.header("etag"), reply.header("accept-ranges")),
        (Some("W/\"1\"".into()), None)
    );

    let text = String::from_utf8(request_with("x-a", "1").to_bytes()).unwrap();
    let mut wire = proxy.wire().await;
    wire.send(text.replacen("GET", "HEAD", 1)).await;
    let head = wire.reply_head().await;
    assert_eq!((is_gzip(&head), head.header("content-length")), (true, None));
    wire.send(text.replacen("HTTP/1.1", "HTTP/1.0", 1)).await;
    let reply = wire.reply().await;
    assert_eq!((reply.status, is_gzip(&reply)), (200, false));
}

#[tokio::test]
async fn it_is_off_by_default_and_its_keys_change_what_is_compressed_and_how() {
    let app = obedient("app");
    let proxy = sites(&app, &[("a", &[])]).start().await;
    assert!(!is_gzip(&proxy.send(&request_with("x-a", "1")).await));

    let proxy = sites(&app, &[("a", &[])])
        .setting("use-gzip", "true")
        .setting("gzip-level", "9")
        .setting("gzip-min-length", "10")
        .setting("gzip-types", "image/bmp text/csv")
        .setting("log-format-upstream", "$upstream_response_length $body_bytes_sent");
    let proxy = proxy.start().await;
    let reply = proxy.send(&request_with("reply-content-type", "text/csv")).await;
    assert_eq!((is_gzip(&reply), reply.body[8]), (true, 2), "gzip's mark for the best level");
    assert_eq!(proxy.access_log(1).await, [format!("1000 {}", reply.body.len())]);
    assert!(is_gzip(&proxy.send(&request_with("x-length", "10")).await));
    assert!(!is_gzip(&proxy.send(&request_with("reply-content-type", "text/css")).await));
}

#[tokio::test]
async fn each_piece_arrives_before_the_next_is_sent_and_a_cut_shows() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = sites(&app, &[("a", &[])]).setting("use-gzip", "true").start().await;
    let (mut client, request) = (proxy.client().await, request_with("x-a", "1"));
    let answer = async {
        let mut backend = accepted.next_request().await;
        let head =
            "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\n\r\n";
        backend.send(head).await;
        backend
    };
    let (response, mut backend) = tokio::join!(client.stream(&request, body::whole("")), answer);
    let (mut incoming, mut decoder) = (response.into_body(), write::GzDecoder::new(Vec::new()));
    for piece in ["one", "two"] {
        backend.send(format!("3\r\n{piece}\r\n")).await;
        while !decoder.get_ref().ends_with(piece.as_bytes()) {
            let frame = within_deadline("a piece", incoming.frame()).await.unwrap().unwrap();
            decoder.write_all(frame.data_ref().unwrap()).and_then(|()| decoder.flush()).unwrap();
        }
    }
    drop(backend);
    assert!(body::rest(incoming).await.is_err());
}

/// A request whose response is compressed, but for one header.
fn request_with(name: &str, value: &str) -> Request {
    let usual = [
        ("accept-encoding", "deflate, gzip"),
        ("reply-content-type", "text/html"),
        ("x-length", "1000"),
    ];
    let others = usual.into_iter().filter(|(each, _)| *each != name);
    others.fold(to("a").header(name, value), |request, (name, value)| request.header(name, value))
}

fn is_gzip(reply: &Reply) -> bool {
    reply.header("content-encoding").as_deref() == Some("gzip")
}

fn content(reply: &Reply) -> Vec<u8> {
    if !is_gzip(reply) {
        return reply.body.to_vec();
    }
    let mut content = Vec::new();
    read::GzDecoder::new(&reply.body[..]).read_to_end(&mut content).unwrap();
    content
}

#[tokio::test]
async fn more_responses_on_a_connection_than_it_has_encoders_are_all_compressed() {
    let app = obedient("app");
    let proxy = sites(&app, &[("a", &[])]).setting("use-gzip", "true").start().await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    let request = (to("a").header("accept-encoding", "gzip").header("x-length", "200000"))
        .header("reply-content-type", "application/json");
    let mut clients: Vec<_> = (0..12).map(|_| client.share()).collect();
    let replies =
        futures_util::future::join_all(clients.iter_mut().map(|it| it.send(&request))).await;
    for reply in replies.into_iter().chain([client.send(&request).await]) {
        let mut plain = Vec::new();
        read::GzDecoder::new(&reply.body[..]).read_to_end(&mut plain).unwrap();
        assert!(plain == body::pattern(200_000));
    }
}
