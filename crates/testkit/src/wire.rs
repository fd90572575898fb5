//! A connection read and written by hand, for what a well-behaved HTTP library would hide.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, Version};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::message::joined;
use crate::{Received, Reply, Request, within_deadline};

/// Either end of an HTTP/1.1 connection. A reset reads like a close.
pub struct Wire {
    stream: Box<dyn Stream>,
    buffer: BytesMut,
}

impl Wire {
    pub async fn connect(address: SocketAddr) -> Self {
        Self::new(Box::new(dial(address).await.expect("a connection")))
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).await.expect("the peer to take what is sent");
    }

    pub async fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        within_deadline("the peer to read", async {
            self.stream.write_all(bytes.as_ref()).await?;
            self.stream.flush().await
        })
        .await
    }

    /// Says that nothing more will be sent, and stays open for reading.
    pub async fn half_close(&mut self) {
        self.stream.shutdown().await.expect("an open connection");
    }

    /// Sends `request` byte for byte and reads the reply, which may come before all is sent.
    pub async fn exchange(&mut self, request: &Request) -> Reply {
        let _ = self.try_send(request.to_bytes()).await;
        self.reply().await
    }

    /// Sends up to `limit` bytes, until the peer closes or takes none for `patience`. Returns how
    /// many it took.
    pub async fn flood(&mut self, limit: usize, patience: Duration) -> usize {
        let block = vec![b'x'; BLOCK];
        let mut sent = 0;
        while sent < limit {
            match timeout(patience, self.stream.write(&block[..BLOCK.min(limit - sent)])).await {
                Ok(Ok(count)) => sent += count,
                Ok(Err(_)) | Err(_) => break,
            }
        }
        sent
    }

    /// Reads a whole reply. Fails the test if it is cut short.
    pub async fn reply(&mut self) -> Reply {
        let mut reply = self.reply_head().await;
        if !matches!(reply.status, 100..=199 | 204 | 304) {
            reply.body = match Framing::of(&reply.headers) {
                Some(framing) => self.body(framing).await.expect("a complete body"),
                None => self.until_closed().await,
            };
        }
        reply
    }

    /// Reads a reply up to its body.
    pub async fn reply_head(&mut self) -> Reply {
        let head = self.until(b"\r\n\r\n").await.expect("a reply, but the connection closed");
        let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Response::new(&mut slots);
        parsed.parse(&head).expect("a well-formed reply");
        Reply {
            status: parsed.code.unwrap(),
            version: if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 },
            headers: header_map(parsed.headers),
            body: Bytes::new(),
            trailers: HeaderMap::new(),
        }
    }

    /// Reads a whole request, or `None` if the connection closes first.
    pub async fn request(&mut self) -> Option<Received> {
        let mut request = self.request_head().await?;
        if let Some(framing) = Framing::of(&request.headers) {
            request.body = self.body(framing).await?;
        }
        Some(request)
    }

    /// Reads a request up to its body.
    pub async fn request_head(&mut self) -> Option<Received> {
        let head = self.until(b"\r\n\r\n").await?;
        let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(&head).expect("a well-formed request");
        Some(Received {
            method: parsed.method?.to_owned(),
            target: parsed.path?.to_owned(),
            headers: header_map(parsed.headers),
            body: Bytes::new(),
        })
    }

    /// Reads up to and including `marker`, or `None` if the connection closes first.
    pub async fn until(&mut self, marker: &[u8]) -> Option<Bytes> {
        loop {
            if let Some(start) = self.buffer.windows(marker.len()).position(|at| at == marker) {
                return Some(self.buffer.split_to(start + marker.len()).freeze());
            }
            self.fill().await?;
        }
    }

    /// Reads `length` bytes, or `None` if the connection closes first.
    pub async fn take(&mut self, length: usize) -> Option<Bytes> {
        while self.buffer.len() < length {
            self.fill().await?;
        }
        Some(self.buffer.split_to(length).freeze())
    }

    /// Reads `length` bytes without keeping them.
    pub async fn skip(&mut self, mut length: usize) {
        while length > 0 {
            length -= self.take(length.min(BLOCK)).await.expect("more bytes").len();
        }
    }

    /// Waits for the peer to close, and returns what it sent meanwhile.
    pub async fn until_closed(&mut self) -> Bytes {
        while self.fill().await.is_some() {}
        self.buffer.split().freeze()
    }

    pub(crate) fn new(stream: Box<dyn Stream>) -> Self {
        Self { stream, buffer: BytesMut::new() }
    }

    async fn body(&mut self, framing: Framing) -> Option<Bytes> {
        if let Framing::Length(length) = framing {
            return self.take(length).await;
        }
        let mut body = BytesMut::new();
        loop {
            let line = self.until(b"\r\n").await?;
            let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line)
            else {
                panic!("not a chunk size: {line:?}")
            };
            if size == 0 {
                while self.until(b"\r\n").await?.len() > 2 {}
                return Some(body.freeze());
            }
            body.extend_from_slice(&self.take(usize::try_from(size).unwrap()).await?);
            assert_eq!(self.take(2).await?, "\r\n", "the end of a chunk");
        }
    }

    async fn fill(&mut self) -> Option<()> {
        self.buffer.reserve(BLOCK);
        let read = within_deadline("the peer to send", self.stream.read_buf(&mut self.buffer));
        read.await.is_ok_and(|count| count > 0).then_some(())
    }
}

/// TCP, with or without TLS.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = within_deadline("a connection", TcpStream::connect(address)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

const BLOCK: usize = 64 * 1024;
const MAX_HEADERS: usize = 256;

enum Framing {
    Length(usize),
    Chunked,
}

impl Framing {
    fn of(headers: &HeaderMap) -> Option<Self> {
        match (joined(headers, "transfer-encoding"), joined(headers, "content-length")) {
            (None, None) => None,
            (None, Some(length)) => Some(Self::Length(length.parse().expect("one length"))),
            (Some(coding), None) if coding == "chunked" => Some(Self::Chunked),
            _ => panic!("ambiguous framing: {headers:?}"),
        }
    }
}

fn header_map(headers: &[httparse::Header<'_>]) -> HeaderMap {
    let entry = |header: &httparse::Header<'_>| {
        (HeaderName::try_from(header.name).unwrap(), HeaderValue::try_from(header.value).unwrap())
    };
    headers.iter().map(entry).collect()
}
