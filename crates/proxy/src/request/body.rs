//! A request's body: counted, limited, and kept for a retry while it is small.

use std::{
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, Frame};
use hyper::body::Incoming;

use crate::client::Client;

/// A body that has outgrown this cannot be sent a second time.
const REPLAY_LIMIT: u64 = 64 << 10;
const REPLAY_PIECE_LIMIT: usize = 64;

pub(crate) struct RequestBody {
    /// `None` once all of it has been read.
    incoming: Option<Incoming>,
    client: Rc<Client>,
    length: Option<u64>,
    limit: u64,
    received: u64,
    /// All that has been read, or `None` when some of it is gone.
    kept: Option<Vec<Bytes>>,
    /// The next piece of `kept` to hand out.
    position: usize,
}

impl RequestBody {
    pub fn new(client: &Rc<Client>, incoming: Incoming) -> Self {
        client.has_unread_body.set(!incoming.is_end_stream());
        match incoming.is_end_stream() {
            true => Self::empty(client),
            false => Self {
                length: incoming.size_hint().exact(),
                incoming: Some(incoming),
                ..Self::empty(client)
            },
        }
    }

    pub fn empty(client: &Rc<Client>) -> Self {
        let (client, kept) = (client.clone(), Some(Vec::new()));
        Self {
            incoming: None,
            client,
            length: Some(0),
            limit: u64::MAX,
            received: 0,
            kept,
            position: 0,
        }
    }

    pub fn limit_to(&mut self, limit: Option<u64>) -> Result<(), StatusCode> {
        self.limit = limit.unwrap_or(u64::MAX);
        match self.length {
            Some(length) if length > self.limit => Err(StatusCode::PAYLOAD_TOO_LARGE),
            _ => Ok(()),
        }
    }

    /// `None` when the client did not say.
    pub fn length(&self) -> Option<u64> {
        self.length
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    pub fn is_end(&self) -> bool {
        self.incoming.is_none() && self.kept.as_ref().is_none_or(|kept| self.position == kept.len())
    }

    /// Starts over, if nothing has been lost.
    pub fn rewind(&mut self) -> bool {
        self.position = 0;
        self.kept.is_some()
    }

    /// An error is the status that the client has earned.
    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, StatusCode>>> {
        if let Some(piece) = self.kept.as_ref().and_then(|kept| kept.get(self.position)) {
            self.position += 1;
            return Poll::Ready(Some(Ok(Frame::data(piece.clone()))));
        }
        let Some(incoming) = &mut self.incoming else { return Poll::Ready(None) };
        let frame = match ready!(Pin::new(&mut *incoming).poll_frame(cx)) {
            Some(Ok(frame)) => Some(frame),
            Some(Err(_)) => return Poll::Ready(Some(Err(StatusCode::BAD_REQUEST))),
            None => None,
        };
        let data = frame.as_ref().and_then(Frame::data_ref);
        let is_end = data.is_none() || incoming.is_end_stream();
        self.received += data.map_or(0, Bytes::len) as u64;
        if self.received > self.limit {
            return Poll::Ready(Some(Err(StatusCode::PAYLOAD_TOO_LARGE)));
        }
        // A backend must never get more or less than the length that it was promised.
        if self
            .length
            .is_some_and(|length| self.received > length || is_end && self.received < length)
        {
            return Poll::Ready(Some(Err(StatusCode::BAD_REQUEST)));
        }
        if is_end {
            self.incoming = None;
            self.client.has_unread_body.set(false);
        }
        if frame.is_some() {
            self.keep(data);
        }
        Poll::Ready(frame.map(Ok))
    }

    fn keep(&mut self, data: Option<&Bytes>) {
        match (&mut self.kept, data) {
            (Some(kept), Some(data))
                if self.received <= REPLAY_LIMIT && kept.len() < REPLAY_PIECE_LIMIT =>
            {
                kept.push(data.clone());
                self.position += 1;
            }
            _ => self.kept = None,
        }
    }
}
