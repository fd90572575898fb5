//! Bodies for requests and replies: whole, or fed piece by piece.

use std::convert::Infallible;

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::sync::mpsc;

use crate::within_deadline;

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

/// A body of known length.
pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).boxed_unsync()
}

/// A body of unknown length, which ends when its [`Feed`] is dropped.
pub fn streamed() -> (Feed, Body) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let frames = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    (Feed(sender), StreamBody::new(frames).boxed_unsync())
}

/// The writing end of a [`streamed`] body. What is fed after the peer has left is dropped.
pub struct Feed(mpsc::UnboundedSender<Result<Frame<Bytes>, Infallible>>);

impl Feed {
    pub fn send(&self, bytes: impl Into<Bytes>) {
        let _ = self.0.send(Ok(Frame::data(bytes.into())));
    }

    /// Whether the reading end is gone, as it is once the peer has hung up.
    pub fn is_abandoned(&self) -> bool {
        self.0.is_closed()
    }

    pub fn finish_with(self, trailers: HeaderMap) {
        let _ = self.0.send(Ok(Frame::trailers(trailers)));
    }
}

/// Reads the next `length` bytes, however they were cut into frames on the way.
pub async fn read(body: &mut Incoming, length: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let frame = within_deadline("more of the body", body.frame()).await;
        let frame = frame.expect("the body ended early").expect("the body broke off");
        bytes.extend_from_slice(frame.data_ref().expect("data, not trailers"));
    }
    bytes
}

/// Reads the rest of a body, and its trailers.
pub async fn rest(body: Incoming) -> hyper::Result<(Bytes, HeaderMap)> {
    let collected = within_deadline("the end of the body", body.collect()).await?;
    let trailers = collected.trailers().cloned().unwrap_or_default();
    Ok((collected.to_bytes(), trailers))
}

/// `length` bytes whose period is prime, so that a lost, repeated or swapped buffer shows.
pub fn pattern(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut bytes = period.repeat(length / period.len() + 1);
    bytes.truncate(length);
    bytes
}
