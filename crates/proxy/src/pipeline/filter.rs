//! Transforms a response's body on its way to the client: first compression, and then the pacing
//! of `limit-rate`.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::SystemTime,
};

use bytes::Bytes;
use http::{Method, StatusCode};
use lodesman_http::{Frame, Headers};
use lodesman_route::policy::{limits::Pace, response::compression::CompressionRules};
use tokio::time::{Instant, Sleep, sleep_until};

use super::compress::{Compressor, Next};
use crate::{client::SendQueue, request::RequestContext, upstream::BodySource};

pub(super) struct BodyFilter {
    compressor: Option<Compressor>,
    pacer: Option<Pacer>,
}

/// The function that starts a compressor, and the level for it.
type Coding = (fn(u32) -> Compressor, u32);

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
        let (settings, mut levels) = (&context.settings, context.response_rules());
        let may_compress = settings.gzip.is_enabled
            || settings.brotli.is_enabled
            || levels.any(|it| it.gzip.is_enabled.is_some() || it.brotli.is_enabled.is_some());
        let coding = (may_compress && !context.is_standard())
            .then(|| negotiate(context, status, headers))
            .flatten();
        let pace = context.policy().and_then(|policy| policy.limits.pace());
        if coding.is_none() && pace.is_none() || context.head.method == Method::HEAD {
            return None;
        }
        Some(Box::new(Self {
            compressor: coding.map(|(start, level)| start(level)),
            pacer: pace.map(Pacer::new),
        }))
    }

    pub fn poll_frame(
        &mut self,
        source: &mut BodySource,
        send_queue: Option<&SendQueue>,
        cx: &mut Context<'_>,
    ) -> Poll<Next> {
        let mut next = |cx: &mut Context<'_>| match &mut self.compressor {
            Some(compressor) => compressor.poll_frame(source, send_queue, cx),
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
        source.remaining().filter(|_| self.compressor.is_none()).map(|bytes| bytes + held)
    }

    /// The bytes read from the source, if the body is being compressed.
    pub fn consumed(&self) -> Option<u64> {
        self.compressor.as_ref().map(|compressor| compressor.consumed)
    }
}

/// Chooses Brotli, gzip or neither, and makes the headers say so.
fn negotiate(
    context: &RequestContext,
    status: StatusCode,
    headers: &mut Headers,
) -> Option<Coding> {
    let (settings, request) = (&context.settings, context.own_head());
    let rules = CompressionRules::of(context.response_rules().map(|level| &level.brotli));
    if let Some(level) = settings.brotli.negotiate(&rules, &request, status, headers) {
        return Some((Compressor::brotli, level));
    }
    let rules = CompressionRules::of(context.response_rules().map(|level| &level.gzip));
    let level = settings.gzip.negotiate(&rules, &request, status, headers, SystemTime::now)?;
    Some((Compressor::gzip, level))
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
