//! The part of a request's body that the client has still to send, in either version of HTTP.

use std::{
    task::{Context, Poll, ready},
    time::Duration,
};

use h2::RecvStream;
use http::StatusCode;
use lodesman_http::{Frame, http1::Decoder};
use tokio::{
    task::{coop, spawn_local},
    time::timeout,
};

use super::Client;

/// Dropping an HTTP/2 body resets its stream. Some clients, such as curl 7.88, then throw away a
/// response that came in the same read, so the rest is first taken in for this long.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) enum Incoming {
    /// Read from the client's socket by whoever polls it.
    Http1(Decoder),
    /// The stream until it has ended, and the length that the client stated.
    Http2(Option<RecvStream>, Option<u64>),
}

impl Incoming {
    /// The length that the client stated. Ask before anything is read.
    pub fn length(&self) -> Option<u64> {
        match self {
            Self::Http1(decoder) => decoder.remaining(),
            Self::Http2(_, length) => *length,
        }
    }

    pub fn is_http2(&self) -> bool {
        matches!(self, Self::Http2(..))
    }

    pub fn is_end(&self) -> bool {
        match self {
            Self::Http1(decoder) => decoder.is_done(),
            Self::Http2(stream, _) => stream.as_ref().is_none_or(RecvStream::is_end_stream),
        }
    }

    /// `None` is the body's end. An error means that it is malformed or cut short.
    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        client: &Client,
    ) -> Poll<Result<Option<Frame>, StatusCode>> {
        // One read may bring thousands of tiny chunks, which must not hold up the worker.
        let turn = ready!(coop::poll_proceed(cx));
        let frame = match self {
            Self::Http1(decoder) => ready!(poll_http1(cx, decoder, client)),
            Self::Http2(Some(stream), _) => ready!(poll_http2(cx, stream)).ok(),
            Self::Http2(None, _) => Some(None),
        };
        turn.made_progress();
        if let Self::Http2(stream, _) = self
            && !matches!(frame, Some(Some(Frame::Data(_))))
        {
            *stream = None;
        }
        Poll::Ready(frame.ok_or(StatusCode::BAD_REQUEST))
    }
}

/// The outer `None` is a failure.
fn poll_http1(
    cx: &mut Context<'_>,
    decoder: &mut Decoder,
    client: &Client,
) -> Poll<Option<Option<Frame>>> {
    let socket = &mut *client.socket.borrow_mut();
    socket.send_continue(cx);
    loop {
        match decoder.decode(&mut socket.unread) {
            Ok(None) if !decoder.is_done() => {}
            decoded => return Poll::Ready(decoded.ok()),
        }
        if !ready!(socket.poll_more(cx)) {
            return Poll::Ready(None);
        }
    }
}

fn poll_http2(
    cx: &mut Context<'_>,
    stream: &mut RecvStream,
) -> Poll<Result<Option<Frame>, h2::Error>> {
    if let Some(data) = ready!(stream.poll_data(cx)).transpose()? {
        _ = stream.flow_control().release_capacity(data.len());
        return Poll::Ready(Ok(Some(Frame::Data(data))));
    }
    let trailers = ready!(stream.poll_trailers(cx))?;
    Poll::Ready(Ok(trailers.map(|map| Frame::Trailers(Box::new((&map).into())))))
}

impl Drop for Incoming {
    /// In HTTP/1, the connection discards the rest before it closes.
    fn drop(&mut self) {
        if let Self::Http2(stream, _) = self
            && let Some(mut stream) = stream.take().filter(|stream| !stream.is_end_stream())
        {
            spawn_local(timeout(LINGER, async move {
                while let Ok(Some(_)) = std::future::poll_fn(|cx| poll_http2(cx, &mut stream)).await
                {
                }
            }));
        }
    }
}
