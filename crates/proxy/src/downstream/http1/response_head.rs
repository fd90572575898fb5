//! Writes the head of an HTTP/1 response. The framing and `Connection` are always our own.

use http::{Method, StatusCode, Version};
use lodesman_http::{
    Known, header,
    http1::{Encoder, decimal, write_header, write_length, write_status_line},
};

use super::writer::ResponseWriter;
use crate::{downstream::date::with_date, pipeline::Response, request::RequestContext};

/// Room for the status line and the headers that are added here.
const OWN_LENGTH: usize = 128;
/// A body up to this size gets room behind the head.
const SHORT_BODY: u64 = 4 << 10;

/// Returns a writer that holds the head, and whether the connection may carry another request.
/// `keeps_alive` is what the request said about that.
#[inline]
pub(super) fn begin(
    context: &mut RequestContext,
    response: &Response,
    keeps_alive: bool,
) -> (ResponseWriter, bool) {
    let Response { status, reason, headers, body } = response;
    let (client, request, length) = (&context.client, &context.head, body.remaining());
    let room = length.filter(|length| *length <= SHORT_BODY).unwrap_or(0) as usize;
    let mut text = Vec::with_capacity(OWN_LENGTH + headers.size() + room);
    text.extend_from_slice(client.socket.borrow_mut().take_begun_continue());
    write_status_line(&mut text, *status, reason.as_deref());
    if !headers.contains(&header::DATE) {
        with_date(|date| write_header(&mut text, "Date", date));
    }
    for header in headers.iter().filter(|header| header.known() != Some(Known::ContentLength)) {
        header.write_line(&mut text);
    }

    let is_upgrade = *status == StatusCode::SWITCHING_PROTOCOLS;
    let is_empty = status.is_informational() || *status == StatusCode::NO_CONTENT;
    let only_describes = request.method == Method::HEAD || *status == StatusCode::NOT_MODIFIED;
    let has_body = !is_empty && !only_describes;
    // HTTP/1.0 has no chunks, so a body of unknown length ends when the connection closes.
    let ends_at_close = has_body && length.is_none() && request.version == Version::HTTP_10;
    if ends_at_close {
        client.reset_at_close(true);
    } else if has_body {
        write_length(&mut text, length);
    } else if !is_empty && let Some(stated) = headers.get(&header::CONTENT_LENGTH).and_then(decimal)
    {
        write_length(&mut text, Some(stated));
    }

    if is_last(context) && !is_upgrade {
        client.is_retired.set(true);
    }
    let keeps_alive = keeps_alive && !ends_at_close && !client.is_retired.get();
    if is_upgrade {
        write_header(&mut text, "Connection", b"upgrade");
    } else if !keeps_alive {
        write_header(&mut text, "Connection", b"close");
    } else if request.version == Version::HTTP_10 {
        write_header(&mut text, "Connection", b"keep-alive");
    }
    text.extend_from_slice(b"\r\n");

    let is_chunked = has_body && length.is_none() && !ends_at_close;
    let takes_trailers = is_chunked && request.headers.lists(&header::TE, b"trailers");
    context.sent_head = text.len() as u64;
    (ResponseWriter::new(Encoder::new(text, is_chunked), has_body, takes_trailers), keeps_alive)
}

/// Whether we end the connection after this request, whatever the client wants.
#[inline]
fn is_last(context: &RequestContext) -> bool {
    let (client, settings) = (&context.client, &context.settings);
    client.is_used_up(settings.keep_alive_requests)
        || settings.keep_alive.is_zero()
        || client.has_unread_body.get()
        || context.malformed.is_some()
        || client.worker.shared.is_draining()
}
