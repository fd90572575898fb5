//! What may stand between a response's source and the client: compression, then pacing.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};
use http_body::Frame;
use lodesman_routing::policy::limits::Pace;
use tokio::time::{Instant, Sleep, sleep_until};

use super::gzip::{Gzip, Next};
use crate::{client::Outflow, telemetry::Record, upstream::Download};

pub(super) struct Filter {
    gzip: Option<Gzip>,
    pacer: Option<Pacer>,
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

    pub fn poll_frame(
        &mut self,
        source: &mut Download,
        outflow: Option<&Outflow>,
        cx: &mut Context<'_>,
    ) -> Poll<Next> {
        let mut next = |cx: &mut Context<'_>| match &mut self.gzip {
            Some(gzip) => gzip.poll_frame(source, outflow, cx),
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
