//! Runs hyper's HTTP/1.1 server on bytes in memory, with no runtime.

use std::{
    cell::RefCell,
    io,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::{
    body::Incoming,
    rt::{Read, ReadBufCursor, Write},
    server::conn::http1,
    service::service_fn,
};

/// Gives one piece to each read, and discards what is written.
struct Wire<'a> {
    current: &'a [u8],
    later: &'a [&'a [u8]],
}

/// The requests that hyper reads to their end.
pub fn read(pieces: &[&[u8]]) -> Vec<Request<Vec<u8>>> {
    let requests = RefCell::new(Vec::new());
    let serve = async |request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes().to_vec();
        requests.borrow_mut().push(Request::from_parts(head, body));
        // After a 200, a CONNECT request would take over the connection.
        let mut response = Response::new(Empty::<Bytes>::new());
        *response.status_mut() = StatusCode::NOT_FOUND;
        Ok::<_, hyper::Error>(response)
    };
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None).half_close(true).max_headers(256).auto_date_header(false);
    let wire = Wire { current: b"", later: pieces };
    let mut connection = pin!(builder.serve_connection(wire, service_fn(serve)));
    while connection.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    requests.take()
}

impl Read for Wire<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        while let ([], [next, later @ ..]) = (self.current, self.later) {
            (self.current, self.later) = (next, later);
        }
        let piece;
        (piece, self.current) = self.current.split_at(self.current.len().min(buffer.remaining()));
        buffer.put_slice(piece);
        Poll::Ready(Ok(()))
    }
}

impl Write for Wire<'_> {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
