//! Transforms a response's body on its way to the client: first gzip, and then the pacing of
//! `limit-rate`.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Method, StatusCode};
use lodesman_http::{Frame, Headers};
use lodesman_route::policy::limits::Pace;
use tokio::time::{Instant, Sleep, sleep_until};

use super::gzip::{Gzip, Next};
use crate::{client::SendQueue, request::RequestContext, upstream::BodySource};

pub(super) struct BodyFilter {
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

impl BodyFilter {
    /// Returns `None` if the body passes unchanged. If it is to be compressed, `headers` are
    /// adjusted.
    pub fn new(
        context: &RequestContext,
        status: StatusCode,
        headers: &mut Headers,
    ) -> Option<Box<Self>> {
        let settings = &context.settings.gzip;
        let compresses = settings.is_enabled
            && !context.is_standard()
            && settings.negotiate(&context.own_head(), status, headers);
        let pace = context.policy().and_then(|policy| policy.limits.pace());
        if !compresses && pace.is_none() || context.head.method == Method::HEAD {
            return None;
        }
        Some(Box::new(Self {
            gzip: compresses.then(|| Gzip::new(settings.level)),
            pacer: pace.map(Pacer::new),
        }))
    }

    pub fn poll_frame(
        &mut self,
        source: &mut BodySource,
        send_queue: Option<&SendQueue>,
        cx: &mut Context<'_>,
    ) -> Poll<Next> {
        let mut next = |cx: &mut Context<'_>| match &mut self.gzip {
            Some(gzip) => gzip.poll_frame(source, send_queue, cx),
            None => source.poll_frame(cx),
        };
        match &mut self.pacer {
            Some(pacer) => pacer.poll_frame(next, cx),
            None => next(cx),
        }
    }

    /// The bytes that are still to be sent, if that is known.
    pub fn remaining(&self, source: &BodySource) -> Option<u64> {
        let held = self.pacer.as_ref().map_or(0, |pacer| pacer.held.len() as u64);
        source.remaining().filter(|_| self.gzip.is_none()).map(|bytes| bytes + held)
    }

    /// The bytes read from the source, if the body is being compressed.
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
                Some(Ok(Frame::Data(data))) => self.held = data,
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
        Poll::Ready(Some(Ok(Frame::Data(self.held.split_to(length)))))
    }
}
