//! Tests `enable-brotli` and the `brotli-*` keys.

use std::io::Write;

use http_body_util::BodyExt;
use lodesman_testkit::{Backend, Protocol, Reply, Request, body, within_deadline};

use crate::obedient::{obedient, sites, to};

fn request(accepted: &str, kind: &str, length: usize) -> Request {
    (to("a").header("accept-encoding", accepted).header("reply-content-type", kind))
        .header("x-length", &length.to_string())
}

fn unpacked(reply: &Reply) -> Vec<u8> {
    let mut content = Vec::new();
    brotli::BrotliDecompress(&mut &reply.body[..], &mut content).unwrap();
    content
}

#[tokio::test]
async fn it_wins_over_gzip_where_its_own_keys_and_the_client_allow() {
    let app = obedient("app");
    let proxy = (sites(&app, &[("a", &[])]).setting("use-gzip", "true"))
        .setting("enable-brotli", "true")
        .setting("brotli-level", "11")
        .setting("brotli-min-length", "30")
        .setting("brotli-types", "text/csv");
    let proxy = proxy.start().await;
    proxy.eventually_reports("level 6 is used").await;
    for (accepted, kind, length, expected) in [
        ("gzip, br", "text/html", 100_000, Some("br")),
        ("BR;q=0.1", "text/csv", 30, Some("br")),
        ("br", "text/csv", 29, None),
        ("gzip, br", "text/css", 1000, Some("gzip")),
        ("gzip, br;q=0", "text/html", 1000, Some("gzip")),
        ("*", "text/html", 1000, None),
    ] {
        let reply = proxy.send(&request(accepted, kind, length)).await;
        assert_eq!(reply.header("content-encoding").as_deref(), expected, "{accepted}, {kind}");
        assert_eq!(reply.header("vary").as_deref(), (length > 29).then_some("Accept-Encoding"));
        assert!(expected != Some("br") || unpacked(&reply) == body::pattern(length));
    }

    // Only one of these may keep its encoder, so the others get a new one for each slice.
    let (client, large) =
        (proxy.tls_client(Protocol::Http2).await, request("br", "text/csv", 90_000));
    let mut clients: Vec<_> = (0..4).map(|_| client.share()).collect();
    for reply in futures_util::future::join_all(clients.iter_mut().map(|it| it.send(&large))).await
    {
        assert!(unpacked(&reply) == body::pattern(90_000));
    }
}

#[tokio::test]
async fn each_piece_arrives_before_the_next_is_sent_and_a_cut_shows() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = sites(&app, &[("a", &[])]).setting("enable-brotli", "true").start().await;
    let (mut client, request) = (proxy.client().await, request("br", "text/html", 0));
    let answer = async {
        let mut backend = accepted.next_request().await;
        backend
            .send("HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 99\r\n\r\n")
            .await;
        backend
    };
    let (response, mut backend) = tokio::join!(client.stream(&request, body::whole("")), answer);
    let mut incoming = response.into_body();
    let mut decoder = brotli::DecompressorWriter::new(Vec::new(), 4096);
    for piece in ["one", "two"] {
        backend.send(piece).await;
        while !decoder.get_ref().ends_with(piece.as_bytes()) {
            let frame = within_deadline("a piece", incoming.frame()).await.unwrap().unwrap();
            decoder.write_all(frame.data_ref().unwrap()).unwrap();
        }
    }
    drop(backend);
    assert!(body::rest(incoming).await.is_err());
}
