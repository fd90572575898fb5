//! Tests malformed HTTP/2 in front of an HTTP/1.1 backend. Each case names its section of RFC 9113.

use std::time::{Duration, Instant};

use lodesman_testkit::{Backend, HOST};

use super::{Site, frames::*};
use crate::in_front_of;

const POST: [(&str, &str); 4] =
    [(":method", "POST"), (":scheme", "http"), (":authority", HOST), (":path", "/")];
const NO_ERROR: u32 = 0;
const REFUSED_STREAM: u32 = 7;
const CANCEL: u32 = 8;
const ENHANCE_YOUR_CALM: u32 = 11;

fn with<'a>(more: &Fields<'a>) -> Vec<(&'a str, &'a str)> {
    [&POST, more].concat()
}

fn replacing<'a>(name: &'a str, value: &'a str) -> Vec<(&'a str, &'a str)> {
    POST.map(|field| if field.0 == name { (name, value) } else { field }).into()
}

#[tokio::test]
async fn a_field_that_would_change_an_http1_head_is_refused() {
    let site = Site::start("off").await;
    for (section, fields) in [
        ("8.2.1", with(&[("x-a", "1\r\ntransfer-encoding: chunked")])),
        ("8.2.1", with(&[("x-a", "1\nx-b: 2")])),
        ("8.2.1", with(&[("x-a", "1\0")])),
        ("8.2.1", with(&[("x-a: 1\r\nx-b", "2")])),
        ("8.2.1", with(&[("content-length ", "1")])),
        ("8.2.1", with(&[("Transfer-Encoding", "chunked")])),
        ("8.2.1", with(&[("", "a")])),
        ("8.2.2", with(&[("transfer-encoding", "chunked")])),
        ("8.2.2", with(&[("connection", "x-real-ip")])),
        ("8.2.2", with(&[("keep-alive", "1")])),
        ("8.2.2", with(&[("upgrade", "websocket")])),
        ("8.2.2", with(&[("te", "chunked")])),
        ("8.3", with(&[(":path", "/other")])),
        ("8.3", with(&[(":authority", "other.test")])),
        ("8.3", with(&[(":status", "200")])),
        ("8.3", with(&[(":other", "a")])),
        ("8.3", [&[("x-a", "1")], &POST[..]].concat()),
        ("8.3.1", POST[1..].into()),
        ("8.3.1", POST[..3].into()),
        ("8.3.1", vec![POST[0], POST[1], POST[3]]),
        ("8.3.1", replacing(":method", "GET /other HTTP/1.1\r\nx-a:")),
        ("8.3.1", replacing(":method", "GET /other")),
        ("8.3.1", replacing(":path", "/ HTTP/1.1\r\nx-a: 1")),
        ("8.3.1", replacing(":path", "/a b")),
        ("8.3.1", replacing(":path", "")),
        ("8.3.1", replacing(":path", "other")),
        ("8.3.1", replacing(":path", "http://other.test/")),
        ("8.3.1", replacing(":authority", "app.example.com\r\nx-a: 1")),
        ("8.3.1", replacing(":authority", "other.test@app.example.com")),
        ("8.3.1", with(&[("host", "other.test"), ("host", HOST)])),
        ("8.5", [&replacing(":method", "CONNECT")[..], &[(":protocol", "websocket")]].concat()),
    ] {
        let mut peer = Peer::connect(&site.proxy).await;
        let outcome = peer.ask(1, &[headers(1, END_STREAM, &fields)]).await;
        assert_ne!(outcome, Outcome::Ok, "{section}: {fields:?}");
        assert_eq!(site.app.connections(), 0, "{section}: {fields:?}");
    }
    let mut peer = Peer::connect(&site.proxy).await;
    assert_eq!(peer.ask(1, &[headers(1, END_STREAM, &POST)]).await, Outcome::Ok);
}

#[tokio::test]
async fn a_body_that_differs_from_its_length_never_passes_for_a_whole_one() {
    for buffering in ["on", "off"] {
        let site = Site::start(buffering).await;
        for (lengths, body) in [
            (&["0"][..], Some("abc")),
            (&["2"], Some("abc")),
            (&["4"], Some("abc")),
            (&["4"], None),
            (&["-3"], Some("abc")),
            (&["+3"], Some("abc")),
            (&["2", "3"], Some("abc")),
        ] {
            let lengths: Vec<_> = lengths.iter().map(|it| ("content-length", *it)).collect();
            let head = headers(1, if body.is_some() { 0 } else { END_STREAM }, &with(&lengths));
            let data = body.map(|body| frame(DATA, END_STREAM, 1, body.as_bytes()));
            let mut peer = Peer::connect(&site.proxy).await;
            let outcome = peer.ask(1, &[head, data.unwrap_or_default()]).await;
            assert_ne!(outcome, Outcome::Ok, "8.1.1: {lengths:?}");
            assert_eq!(site.seen(), [""; 0], "8.1.1: {lengths:?}");
        }
    }
}

#[tokio::test]
async fn a_body_is_framed_anew_and_the_authority_is_the_host() {
    let site = Site::start("off").await;
    let body = "0\r\n\r\nGET /hidden HTTP/1.1\r\n\r\n";
    let frames = [
        headers(1, 0, &with(&[("host", "other.test")])),
        frame(DATA, 0, 1, b""),
        frame(DATA, 0, 1, body.as_bytes()),
        headers(1, END_STREAM, &[("x-real-ip", "203.0.113.7")]),
    ];
    assert_eq!(Peer::connect(&site.proxy).await.ask(1, &frames).await, Outcome::Ok);
    assert_eq!(site.received.lock().unwrap()[0].headers["host"], HOST);
    assert_eq!(site.seen(), [format!("POST / {body}")]);
}

#[tokio::test]
async fn an_unwanted_upload_is_reset_without_an_error_and_well_after_its_answer() {
    let site = Site::start("on").await;
    let (mut peer, started) = (Peer::connect(&site.proxy).await, Instant::now());
    let too_long = [headers(1, 0, &with(&[("content-length", "2000000")]))];
    assert_eq!(peer.ask(1, &too_long).await, Outcome::Refused);
    assert_eq!(peer.ask(1, &[]).await, Outcome::Reset(NO_ERROR), "8.1");
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[tokio::test]
async fn windows_that_are_granted_after_the_last_frame_cost_nothing_of_the_last_response() {
    // More than the client's socket takes unread, so the rest waits in the proxy's.
    const LENGTH: usize = 250_000;
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).setting("keep-alive-requests", "1").start().await;
    let mut peer = Peer::connect(&proxy).await;
    let grant = |stream| frame(WINDOW_UPDATE, 0, stream, &(1u32 << 20).to_be_bytes());
    peer.0.send(headers(1, END_STREAM, &POST)).await;
    let mut backend = accepted.next_request().await;
    assert_eq!(peer.ask(1, &[grant(0), grant(1)]).await, Outcome::GoAway(NO_ERROR));
    let (kind, _, payload) = peer.next().await.unwrap();
    assert_eq!(kind, PING);
    peer.0.send(frame(PING, 1, 0, &payload)).await;
    let reply =
        format!("HTTP/1.1 200 OK\r\nContent-Length: {LENGTH}\r\n\r\n{}", "x".repeat(LENGTH));
    backend.send(reply).await;
    proxy.access_log(1).await;

    peer.0.send(grant(0)).await;
    let mut received = 0;
    while let Some((kind, _, payload)) = peer.next().await {
        received += if kind == DATA { payload.len() } else { 0 };
    }
    assert_eq!(received, LENGTH);
}

#[tokio::test]
async fn a_connection_has_128_streams_and_one_more_is_refused() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let frames: Vec<_> = (0..129).map(|at| headers(at * 2 + 1, END_STREAM, &POST)).collect();
    let mut peer = Peer::connect(&proxy).await;
    assert_eq!(peer.ask(257, &frames).await, Outcome::Reset(REFUSED_STREAM), "5.1.2");
    let mut held = Vec::new();
    while held.len() < 128 {
        held.push(accepted.next_request().await);
    }
}

#[tokio::test]
async fn a_flood_of_frames_ends_its_connection_and_no_other() {
    let site = Site::start("on").await;
    let streams = || (0..2000).map(|at| at * 2 + 1);
    let cancelled = |id| [headers(id, 0, &POST), frame(RST_STREAM, 0, id, &CANCEL.to_be_bytes())];
    let malformed = |id| headers(id, END_STREAM, &with(&[("te", "a")]));
    let endless = |piece: &[u8]| {
        let rest = vec![frame(CONTINUATION, 0, 1, piece); 2000];
        [vec![frame(HEADERS, 0, 1, &block(&POST))], rest].concat()
    };
    for (name, frames) in [
        ("resets", streams().flat_map(cancelled).collect()),
        ("malformed requests", streams().map(malformed).collect()),
        ("empty continuations", endless(b"")),
        ("full continuations", endless(&block(&[("x-a", &"a".repeat(200))]))),
    ] {
        // No answer comes on stream 0 but the end of the connection.
        let outcome = Peer::connect(&site.proxy).await.ask(0, &frames).await;
        let is_ended = matches!(outcome, Outcome::GoAway(1 | ENHANCE_YOUR_CALM) | Outcome::Closed);
        assert!(is_ended, "10.5, {name}: {outcome:?}");
    }
    assert_eq!(site.seen(), [""; 0]);
    assert_eq!(site.proxy.get("/").await.status, 200);
}

#[tokio::test]
async fn a_small_block_cannot_unfold_into_a_large_head() {
    const INDEXED_LITERAL: u8 = 0x40;
    const LAST_INDEXED: u8 = 0x80 | 62;
    let site = Site::start("on").await;
    let field = [vec![INDEXED_LITERAL], string("x-a"), string(&"a".repeat(4000))].concat();
    let block = [block(&POST), field, vec![LAST_INDEXED; 12_000]].concat();
    let frames = [frame(HEADERS, END_HEADERS | END_STREAM, 1, &block)];
    assert_ne!(Peer::connect(&site.proxy).await.ask(1, &frames).await, Outcome::Ok, "10.5.1");
    assert_eq!(site.app.connections(), 0);
}
