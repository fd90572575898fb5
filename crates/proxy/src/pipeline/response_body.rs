//! A response's body on its way to the client. It applies the filters, keeps to the budgets, and
//! counts what is sent.

use std::{
    rc::Rc,
    task::{Context, Poll, ready},
};

use lodesman_http::Frame;

use super::filter::BodyFilter;
use crate::{
    budgets::RequestPermit,
    client::{BodyChunk, SMALL_READ, SendQueue},
    pipes::Pipe,
    relay::Tunnel,
    request::RequestContext,
    upstream::{BodySource, Failure},
};

pub(crate) struct ResponseBody {
    source: BodySource,
    filter: Option<Box<BodyFilter>>,
    /// `None` for a short body, which is not worth tracking.
    pub send_queue: Option<Rc<SendQueue>>,
}

/// The body broke off. The cause has been logged, and the client must not take it for complete.
pub(crate) struct CutOff;

impl ResponseBody {
    #[inline]
    pub(super) fn new(
        context: &RequestContext,
        source: BodySource,
        filter: Option<Box<BodyFilter>>,
    ) -> Self {
        let is_short = match &source {
            BodySource::Whole(bytes) => bytes.len() <= SMALL_READ && filter.is_none(),
            other => matches!(other, BodySource::Upgraded(..)),
        };
        let client = &context.client;
        let claim = || client.worker.shared.budgets.claim(context.charged_backend());
        Self { source, filter, send_queue: (!is_short).then(|| client.send_queue(claim())) }
    }

    /// The bytes that are still to come, if that is known.
    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        match &self.filter {
            Some(filter) => filter.remaining(&self.source),
            None => self.source.remaining(),
        }
    }

    /// Waits until the client has taken enough for more to be read. Call it before each read.
    #[inline]
    pub fn poll_room(&mut self, cx: &Context<'_>, context: &RequestContext) -> Poll<()> {
        if let Some(send_queue) = &self.send_queue {
            self.source.limit_reads(ready!(send_queue.poll_room(cx, context.client.in_flight())));
        }
        Poll::Ready(())
    }

    #[inline]
    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        context: &mut RequestContext,
    ) -> Poll<Result<Option<Frame<BodyChunk>>, CutOff>> {
        let next = match &mut self.filter {
            Some(filter) => filter.poll_frame(&mut self.source, self.send_queue.as_deref(), cx),
            None => self.source.poll_frame(cx),
        };
        #[cfg(test)]
        crate::fault_tests::trip(context, "body");
        let frame = ready!(next).transpose().map_err(|failure| cut_off(&failure, context))?;
        Poll::Ready(Ok(frame.map(|frame| match frame {
            Frame::Data(data) => {
                context.sent_body += data.len() as u64;
                Frame::Data(BodyChunk::new(data, self.send_queue.as_ref()))
            }
            Frame::Trailers(trailers) => {
                context.tracked.iter_mut().for_each(|tracked| tracked.note_trailers(&trailers));
                Frame::Trailers(trailers)
            }
        })))
    }

    /// Whether the next part is better moved by [`Self::poll_splice`] than read.
    #[inline]
    pub fn can_splice(&self) -> bool {
        self.filter.is_none() && self.source.can_splice()
    }

    pub fn poll_splice(
        &mut self,
        cx: &mut Context<'_>,
        pipe: &mut Pipe,
        context: &mut RequestContext,
    ) -> Poll<Result<(), CutOff>> {
        let moved = ready!(self.source.poll_splice(cx, pipe));
        context.sent_body += moved.map_err(|failure| cut_off(&failure, context))? as u64;
        Poll::Ready(Ok(()))
    }

    /// Adds the figures that only the body knows to the context, once no more of it is sent.
    #[inline]
    pub fn finish(&self, context: &mut RequestContext) {
        context.received += self.source.uploaded();
        if let Some(bytes) = self.filter.as_ref().and_then(|filter| filter.consumed()) {
            context.extras().uncompressed = Some(bytes);
        }
    }

    /// The tunnel that follows a 101. It keeps the context, so the request is logged when it ends.
    pub fn into_tunnel(self, mut context: Box<RequestContext>) -> Option<Box<Tunnel>> {
        let BodySource::Upgraded(backend, early) = self.source else { return None };
        let idle_limit = context.policy().map(|policy| policy.timeouts.read).unwrap_or_default();
        context.permit.iter_mut().for_each(RequestPermit::become_tunnel);
        let on_close = Box::new(move |from_client: u64, from_backend: u64| {
            context.received += from_client;
            context.sent_body += from_backend;
        });
        Some(Box::new(Tunnel { backend: *backend, early, idle_limit, on_close }))
    }
}

#[cold]
fn cut_off(failure: &Failure, context: &mut RequestContext) -> CutOff {
    failure.cut_off_response(context);
    CutOff
}
