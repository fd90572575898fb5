//! Sends an HTTP/1 response. It reads more of the body only when the client has taken the last
//! piece, so a response holds at most one.

use std::{
    io,
    task::{Context, Poll, ready},
};

use lodesman_http::{Frame, http1::Encoder};

use crate::{
    client::{BodyChunk, Client},
    pipeline::{CutOff, ResponseBody},
    pipes::Pipe,
    request::RequestContext,
};

pub(super) struct ResponseWriter {
    encoder: Encoder<BodyChunk>,
    /// A piece that follows all that the encoder holds.
    pipe: Option<Pipe>,
    /// The encoder has all of the response.
    is_complete: bool,
    takes_trailers: bool,
}

/// How the reading of a body ended. The last of it is still to be sent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Written {
    Whole,
    /// The backend broke off.
    CutOff,
    /// The client is gone.
    Failed,
}

impl ResponseWriter {
    #[inline]
    pub fn new(encoder: Encoder<BodyChunk>, has_body: bool, takes_trailers: bool) -> Self {
        Self { encoder, pipe: None, is_complete: !has_body, takes_trailers }
    }

    /// Passes the body on until its last piece has been read.
    #[inline]
    pub fn poll_body(
        &mut self,
        cx: &mut Context<'_>,
        body: &mut ResponseBody,
        context: &mut RequestContext,
    ) -> Poll<Written> {
        loop {
            let Ok(filled) = self.fill(cx, body, context) else {
                return Poll::Ready(Written::CutOff);
            };
            if self.is_complete {
                return Poll::Ready(Written::Whole);
            }
            let had_bytes = !self.encoder.is_empty() || self.pipe.is_some();
            if ready!(self.poll_send(cx, &context.client)).is_err() {
                return Poll::Ready(Written::Failed);
            }
            if filled.is_pending() && !had_bytes {
                return Poll::Pending;
            }
        }
    }

    /// Sends all that has been read.
    #[inline]
    pub fn poll_send(&mut self, cx: &mut Context<'_>, client: &Client) -> Poll<io::Result<()>> {
        let socket = &mut *client.socket.borrow_mut();
        while !self.encoder.is_empty() {
            let (slices, count) = self.encoder.slices();
            let written = ready!(socket.poll_write(cx, &slices[..count]))?;
            self.encoder.advance(written);
        }
        while let Some(pipe) = &mut self.pipe {
            let drained = pipe.poll_drain(cx, socket.transport.socket());
            if ready!(socket.note_progress(drained))? {
                self.pipe.take().into_iter().for_each(|pipe| client.worker.pipes.put(pipe));
            }
        }
        socket.poll_flush(cx)
    }

    /// Takes what is ready of the body. It is pending if that leaves room for more.
    #[inline]
    fn fill(
        &mut self,
        cx: &mut Context<'_>,
        body: &mut ResponseBody,
        context: &mut RequestContext,
    ) -> Result<Poll<()>, CutOff> {
        while !self.is_complete {
            if body.remaining() == Some(0) {
                self.encoder.finish(None);
                self.is_complete = true;
            } else if !self.encoder.has_room() || self.pipe.is_some() {
                break;
            } else if body.poll_room(cx, context).is_pending()
                || self.poll_piece(cx, body, context)?.is_pending()
            {
                return Ok(Poll::Pending);
            }
        }
        Ok(Poll::Ready(()))
    }

    #[inline]
    fn poll_piece(
        &mut self,
        cx: &mut Context<'_>,
        body: &mut ResponseBody,
        context: &mut RequestContext,
    ) -> Poll<Result<(), CutOff>> {
        let worker = &context.client.worker;
        if body.can_splice()
            && !context.client.connection.is_secure
            && let Some(mut pipe) = worker.pipes.take(&worker.shared.budgets)
        {
            let moved = body.poll_splice(cx, &mut pipe, context);
            match moved {
                Poll::Ready(Ok(())) => self.pipe = Some(pipe),
                _ => context.client.worker.pipes.put(pipe),
            }
            return moved;
        }
        let trailers = match ready!(body.poll_frame(cx, context))? {
            Some(Frame::Data(data)) => {
                self.encoder.push(data);
                return Poll::Ready(Ok(()));
            }
            Some(Frame::Trailers(trailers)) => self.takes_trailers.then_some(trailers),
            None => None,
        };
        self.encoder.finish(trailers.as_deref());
        self.is_complete = true;
        Poll::Ready(Ok(()))
    }
}
