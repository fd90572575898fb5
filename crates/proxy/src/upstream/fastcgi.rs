//! Sends a request to a FastCGI backend, such as php-fpm, and reads the script's output as an HTTP
//! response.
//!
//! The socket is driven by the same code as an HTTP/1.1 backend's, so the body streams in both
//! directions at once and the timeouts are the same. The `fastcgi-client` crate can do neither: it
//! writes the whole request before it reads anything, and its parameters must be UTF-8.
//!
//! As in ingress-nginx, each request has a connection of its own. php-fpm gives a process to each
//! open connection, so idle ones in a pool would starve other replicas.

mod parameters;
mod records;
mod script_log;

use std::{
    future::poll_fn,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, BytesMut};
use http::{Method, StatusCode};
use lodesman_http::{
    Frame, HeaderName, Malformed, header,
    http1::{Decoder, Framing, HeadReader, ResponseStart},
};
use lodesman_route::Reply;

use self::{records::RecordReader, script_log::ScriptLog};
use super::{
    Answer, AttemptResult, BodySource, Failure, Target,
    dial::dial,
    failure::Cause,
    http1::{
        BODY_READ, Expected, HEAD_READ, InFlight, large_head,
        response_head::{Head, interpret},
        upload::Upload,
    },
};
use crate::{
    pool::BackendConnection,
    request::{RequestBody, RequestContext},
};

/// A script's output starts with headers. With this line in front, it reads as an HTTP response.
const STATUS_LINE: &[u8] = b"HTTP/1.1 200 OK\r\n";
const STATUS: HeaderName = HeaderName::from_static("Status");

/// A response whose body is still coming.
pub(crate) struct Exchange {
    /// `None` once the response is complete, which frees the backend's process.
    script: Option<Script>,
    decoder: Decoder,
    uploaded: u64,
}

/// A script while it runs.
struct Script {
    in_flight: InFlight,
    records: RecordReader,
    /// What the script has written, and we have not yet passed on.
    output: BytesMut,
    log: ScriptLog,
}

pub(super) async fn send(
    target: &Target<'_>,
    context: &RequestContext,
    is_rewritten: bool,
    body: RequestBody,
) -> AttemptResult {
    let parameters = parameters::of(context, is_rewritten, body.length());
    let too_large = |status| Reply::new(status, "the FastCGI parameters take 64 KiB or more");
    let start = match parameters.and_then(|it| records::request_start(&it).map_err(too_large)) {
        Ok(start) => start,
        Err(reply) => return Err((Failure::before_send(Cause::Unsendable(reply.into())), body)),
    };
    let connection = match dial(target).await {
        Ok(transport) => BackendConnection::new(transport, target.pool_key(), Duration::ZERO),
        Err(cause) => return Err((Failure::before_send(cause), body)),
    };
    let expected = Expected {
        is_head: context.routed_head().method == Method::HEAD,
        keeps_all: context.needs_all_backend_headers(),
        read_limit: context.client.read_limit(),
        ..Expected::default()
    };
    let upload = Upload::wrapped(start, body, records::standard_input);
    let mut script = Script {
        in_flight: InFlight::new(target, connection, upload, expected.read_limit),
        records: RecordReader::default(),
        output: STATUS_LINE.into(),
        log: ScriptLog::new(context, target.endpoint),
    };
    let mut reader = HeadReader::default();
    let Head { status, reason, headers, internal_redirect, decoder, .. } =
        match poll_fn(|cx| script.poll_head(cx, &mut reader, context)).await {
            Ok(start) => interpret(start, expected),
            Err(cause) => {
                let upload = script.in_flight.upload;
                let failure =
                    Failure { was_sent: upload.has_begun(), ..Failure::after_send(cause) };
                return Err((failure, upload.body));
            }
        };
    script.in_flight.upload.body.release_if_sent();
    let exchange = Exchange { script: Some(script), decoder, uploaded: 0 };
    let body = BodySource::FastCgi(Box::new(exchange));
    Ok(Answer { status, reason, headers, internal_redirect, body, uploaded: 0 })
}

impl Script {
    fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut HeadReader,
        context: &RequestContext,
    ) -> Poll<Result<ResponseStart, Cause>> {
        loop {
            ready!(self.poll_output(cx, HEAD_READ))?;
            let mut read = reader.response(&self.output);
            while read == Err(Malformed::EndlessHead) {
                large_head::make_room(reader, Some(context))?;
                read = reader.response(&self.output);
            }
            if let Some(mut start) = read? {
                self.output.advance(start.length);
                take_status(&mut start)?;
                // FastCGI marks the body's end itself, so it has no chunks whatever a header says.
                if start.framing == Framing::Chunked {
                    start.framing = Framing::UntilClose;
                }
                return Poll::Ready(Ok(start));
            }
            if self.records.has_ended() {
                return Poll::Ready(Err(Cause::Closed));
            }
        }
    }

    /// Reads from the backend once, and adds what the script has written to `output`.
    fn poll_output(&mut self, cx: &mut Context<'_>, room: usize) -> Poll<Result<(), Cause>> {
        if ready!(self.in_flight.poll_fill(cx, room))? == 0 {
            return Poll::Ready(Err(Cause::Closed));
        }
        let mut errors = Vec::new();
        self.records.read(&mut self.in_flight.connection.buffer, &mut self.output, &mut errors)?;
        self.log.write(&errors);
        Poll::Ready(Ok(()))
    }
}

/// A script gives its status in a header. Without one, `Location` means 302 (RFC 3875, section 6).
fn take_status(start: &mut ResponseStart) -> Result<(), Malformed> {
    let Some(value) = start.headers.get(&STATUS) else {
        if start.headers.contains(&header::LOCATION) {
            start.status = StatusCode::FOUND;
        }
        return Ok(());
    };
    let (code, reason) = value.split_at_checked(3).ok_or(Malformed::ScriptStatus)?;
    let status = StatusCode::from_bytes(code).ok().filter(|status| !status.is_informational());
    start.status = status.ok_or(Malformed::ScriptStatus)?;
    start.reason = reason.strip_prefix(b" ").map(Box::from);
    start.headers.remove(&STATUS);
    Ok(())
}

impl Exchange {
    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame, Cause>>> {
        while let Some(script) = &mut self.script {
            let frame = self.decoder.decode(&mut script.output)?;
            let has_ended = script.records.has_ended();
            if self.decoder.is_done() || has_ended && self.decoder.end_at_close() {
                (self.uploaded, self.script) = (self.uploaded(), None);
                return Poll::Ready(frame.map(Ok));
            }
            if frame.is_some() {
                return Poll::Ready(frame.map(Ok));
            }
            if has_ended {
                return Poll::Ready(Some(Err(Cause::Closed)));
            }
            ready!(script.poll_output(cx, BODY_READ))?;
        }
        Poll::Ready(None)
    }

    pub(super) fn limit_reads(&mut self, limit: Option<usize>) {
        if let Some(script) = &mut self.script {
            script.in_flight.read_limit = limit;
        }
    }

    pub(super) fn remaining(&self) -> Option<u64> {
        self.decoder.remaining()
    }

    pub(super) fn uploaded(&self) -> u64 {
        self.script.as_ref().map_or(self.uploaded, |it| it.in_flight.upload.body.received())
    }
}
