//! Tests that a body of any size passes in constant memory. `LODESMAN_TRANSFER_MIB` sets the size.

use std::convert::Infallible;

use bytes::Bytes;
use http::Response;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use lodesman_testkit::{Backend, Lodesman, Protocol, Request, body, within_deadline};

use super::serving_app;
use crate::{MEBIBYTE, lodesman};

const GROWTH_LIMIT: u64 = 24 * MEBIBYTE as u64;

#[tokio::test]
async fn a_large_upload_and_download_pass_by_way_of_the_disk() {
    let (_pod, proxy, before) = start("on").await;
    let (mut client, blocks) = (proxy.wire().await, Blocks::new());
    let length = (blocks.count * MEBIBYTE).to_string();
    client.send(Request::post("/").header("Content-Length", &length).to_bytes()).await;
    for number in 0..blocks.count {
        client.send(blocks.at(number * MEBIBYTE, MEBIBYTE)).await;
    }
    assert_eq!(client.reply_head().await.header("content-length"), Some(length));
    for number in 0..blocks.count {
        let block = client.take(MEBIBYTE).await.expect("more of the reply");
        assert!(block == blocks.at(number * MEBIBYTE, MEBIBYTE), "mebibyte {number} changed");
    }
    assert_constant_memory(&proxy, before);
}

#[tokio::test]
async fn a_large_upload_and_download_stream_side_by_side_in_http2() {
    let (_pod, proxy, before) = start("off").await;
    let (mut client, blocks) = (proxy.tls_client(Protocol::Http2).await, Blocks::new());
    let source = blocks.clone();
    let frames = (0..blocks.count)
        .map(move |number| Ok(Frame::data(source.at(number * MEBIBYTE, MEBIBYTE))));
    let upload = StreamBody::new(futures_util::stream::iter(frames)).boxed_unsync();
    let (mut download, mut offset) = (client.stream(&Request::post("/"), upload).await, 0);
    while let Some(frame) = within_deadline("more of the reply", download.frame()).await {
        let data = frame.unwrap().into_data().unwrap();
        assert!(data == blocks.at(offset, data.len()), "the bytes at {offset} changed");
        offset += data.len();
    }
    assert_eq!(offset, blocks.count * MEBIBYTE);
    assert_constant_memory(&proxy, before);
}

/// A [pattern](body::pattern) that is too long to hold.
#[derive(Clone)]
struct Blocks {
    /// In mebibytes.
    count: usize,
    pattern: Bytes,
}

impl Blocks {
    const PERIOD: usize = 251;

    fn new() -> Self {
        let count = std::env::var("LODESMAN_TRANSFER_MIB").map(|text| text.parse().unwrap());
        Self { count: count.unwrap_or(48), pattern: body::pattern(MEBIBYTE + Self::PERIOD).into() }
    }

    fn at(&self, offset: usize, length: usize) -> Bytes {
        self.pattern.slice(offset % Self::PERIOD..).split_to(length)
    }
}

/// A pod that sends back what it gets as it comes, the proxy, and its peak memory so far.
async fn start(buffering: &str) -> (Backend, Lodesman, u64) {
    let pod = Backend::named("app").serve(|request| async {
        let upload = request.into_body().map_err(|error| -> Infallible { panic!("{error}") });
        Response::new(upload.boxed_unsync())
    });
    let builder = serving_app(lodesman()).setting("proxy-request-buffering", buffering);
    let proxy = builder.with(&pod).start().await;
    let warm_up = Request::post("/").body(vec![0; MEBIBYTE]);
    assert_eq!(proxy.tls_client(Protocol::Http2).await.send(&warm_up).await.status, 200);
    let before = proxy.process.peak_memory();
    (pod, proxy, before)
}

fn assert_constant_memory(proxy: &Lodesman, before: u64) {
    let growth = proxy.process.peak_memory().saturating_sub(before);
    println!("peak memory rose by {} KiB", growth / 1024);
    assert!(growth < GROWTH_LIMIT, "the proxy grew by {growth} bytes");
}
