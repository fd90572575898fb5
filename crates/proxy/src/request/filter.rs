//! What may stand between a response's source and the client: compression, then pacing.

use std::{
    io::Write,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{HeaderMap, Method, StatusCode};
use http_body::Frame;
use lodesman_routing::policy::limits::Pace;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::{
    telemetry::Record,
    upstream::{Download, Failure},
};

type Next = Option<Result<Frame<Bytes>, Failure>>;

pub(super) struct Filter {
    gzip: Option<Gzip>,
    pacer: Option<Pacer>,
}

struct Gzip {
    /// It writes to memory, which cannot fail.
    encoder: GzEncoder<Vec<u8>>,
    consumed: u64,
    has_unflushed: bool,
    /// How the source ended. It follows the last of the data.
    end: Option<Next>,
}

struct Pacer {
    pace: Pace,
    started: Instant,
    sent: u64,
    held: Bytes,
    timer: Pin<Box<Sleep>>,
}

impl Filter {
    /// `None` when the body passes as it is. Compression changes the headers.
    pub fn new(record: &Record, status: StatusCode, headers: &mut HeaderMap) -> Option<Box<Self>> {
        let settings = &record.settings.gzip;
        let compresses =
            settings.is_enabled && settings.negotiate(&record.own_head(), status, headers);
        let pace = record.policy().and_then(|policy| policy.limits.pace());
        if !compresses && pace.is_none() || record.head.method == Method::HEAD {
            return None;
        }
        Some(Box::new(Self {
            gzip: compresses.then(|| Gzip::new(settings.level)),
            pacer: pace.map(Pacer::new),
        }))
    }

    pub fn poll_frame(&mut self, source: &mut Download, cx: &mut Context<'_>) -> Poll<Next> {
        let mut next = |cx: &mut Context<'_>| match &mut self.gzip {
            Some(gzip) => gzip.poll_frame(source, cx),
            None => source.poll_frame(cx),
        };
        match &mut self.pacer {
            Some(pacer) => pacer.poll_frame(next, cx),
            None => next(cx),
        }
    }

    /// In bytes, when that is known.
    pub fn remaining(&self, source: &Download) -> Option<u64> {
        let held = self.pacer.as_ref().map_or(0, |pacer| pacer.held.len() as u64);
        source.remaining().filter(|_| self.gzip.is_none()).map(|bytes| bytes + held)
    }

    /// The bytes that the source gave, if the client got another number.
    pub fn consumed(&self) -> Option<u64> {
        self.gzip.as_ref().map(|gzip| gzip.consumed)
    }
}

impl Gzip {
    fn new(level: u32) -> Self {
        let encoder = GzEncoder::new(Vec::new(), Compression::new(level));
        Self { encoder, consumed: 0, has_unflushed: false, end: None }
    }

    fn poll_frame(&mut self, source: &mut Download, cx: &mut Context<'_>) -> Poll<Next> {
        loop {
            if !self.encoder.get_ref().is_empty() {
                let output = std::mem::take(self.encoder.get_mut());
                return Poll::Ready(Some(Ok(Frame::data(output.into()))));
            }
            if let Some(end) = &mut self.end {
                return Poll::Ready(end.take());
            }
            match source.poll_frame(cx) {
                // What a backend has sent must not wait for what it has not.
                Poll::Pending if self.has_unflushed => {
                    drop(self.encoder.flush());
                    self.has_unflushed = false;
                }
                Poll::Pending => return Poll::Pending,
                Poll::Ready(Some(Ok(frame))) if frame.is_data() => {
                    let data = frame.into_data().unwrap_or_default();
                    drop(self.encoder.write_all(&data));
                    self.consumed += data.len() as u64;
                    self.has_unflushed = true;
                }
                // A response that was cut off gets no checksum, which would pass it as whole.
                Poll::Ready(end) => {
                    let is_cut_off = matches!(end, Some(Err(_)));
                    drop(if is_cut_off { self.encoder.flush() } else { self.encoder.try_finish() });
                    self.end = Some(end);
                }
            }
        }
    }
}

impl Pacer {
    fn new(pace: Pace) -> Self {
        let started = Instant::now();
        Self { pace, started, sent: 0, held: Bytes::new(), timer: Box::pin(sleep_until(started)) }
    }

    fn poll_frame(
        &mut self,
        mut next: impl FnMut(&mut Context<'_>) -> Poll<Next>,
        cx: &mut Context<'_>,
    ) -> Poll<Next> {
        if self.held.is_empty() {
            match ready!(next(cx)) {
                Some(Ok(frame)) if frame.is_data() => {
                    self.held = frame.into_data().unwrap_or_default();
                }
                end => return Poll::Ready(end),
            }
        }
        let length = self.held.len().min(self.pace.piece());
        let due = self.started + self.pace.due(self.sent + length as u64);
        if due > Instant::now() {
            self.timer.as_mut().reset(due);
            ready!(self.timer.as_mut().poll(cx));
        }
        self.sent += length as u64;
        Poll::Ready(Some(Ok(Frame::data(self.held.split_to(length)))))
    }
}
