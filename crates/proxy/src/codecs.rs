//! Exposes the proxy's own parsers without sockets, so that the fuzz targets can call them.

use bytes::BytesMut;
use http::StatusCode;
use lodesman_http::{Headers, http1::HeadReader};

pub use crate::proxy_protocol::{
    Parsed as ProxyHeader, header as write_proxy_header, parse as read_proxy_header,
};
use crate::upstream::http1::{Expected, response_head};

#[derive(Debug, PartialEq)]
pub struct Response {
    pub status: StatusCode,
    pub headers: Headers,
    pub body: Vec<u8>,
    pub keeps_alive: bool,
    /// The response's length on the wire. `None` if it ends only when the backend closes.
    pub length: Option<usize>,
}

/// Reads what a backend sends before it closes. `None` if that is malformed or cut short.
pub fn read_response<'a>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    is_head: bool,
) -> Option<Response> {
    let (mut buffer, mut read, mut body, mut received) = (BytesMut::new(), None, Vec::new(), 0);
    let (mut reader, expected) =
        (HeadReader::default(), Expected { is_head, ..Expected::default() });
    for piece in pieces {
        buffer.extend_from_slice(piece);
        received += piece.len();
        if read.is_none() {
            read = response_head::read(&mut reader, &mut buffer, expected).ok()?;
        }
        let Some(head) = &mut read else { continue };
        while let Some(frame) = head.decoder.decode(&mut buffer).ok()? {
            body.extend(frame.into_data().unwrap_or_default());
        }
    }
    let response_head::Head { status, headers, mut decoder, keeps_alive, .. } = read?;
    let length = decoder.is_done().then(|| received - buffer.len());
    decoder.end_at_close().then_some(Response { status, headers, body, keeps_alive, length })
}
