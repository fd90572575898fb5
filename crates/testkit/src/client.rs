//! A well-behaved client that holds exactly one connection.

use std::net::SocketAddr;

use http::Response;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::SupportedProtocolVersion;

use crate::body::{self, Body};
use crate::wire::{Stream, dial};
use crate::{Protocol, Reply, Request, tls, within_deadline};

/// One connection. It never reconnects, retries or follows a redirect.
pub struct Client {
    sender: Sender,
    certificate: Option<Vec<u8>>,
}

impl Client {
    /// Connects without TLS; HTTP/2 is then spoken with prior knowledge.
    pub async fn plain(address: SocketAddr, protocol: Protocol) -> anyhow::Result<Self> {
        let sender = Sender::handshake(Box::new(dial(address).await?), protocol).await?;
        Ok(Self { sender, certificate: None })
    }

    /// Connects with TLS and accepts any certificate. An IP address as `name` sends no SNI.
    pub async fn tls(address: SocketAddr, name: &str, protocol: Protocol) -> anyhow::Result<Self> {
        Self::tls_versions(address, name, protocol, rustls::ALL_VERSIONS).await
    }

    /// Like [`Self::tls`], offering only `versions`.
    pub async fn tls_versions(
        address: SocketAddr,
        name: &str,
        protocol: Protocol,
        versions: &[&'static SupportedProtocolVersion],
    ) -> anyhow::Result<Self> {
        let handshake = tls::connect(address, name, protocol, versions);
        Self::over_tls(within_deadline("a TLS handshake", handshake).await?, protocol).await
    }

    pub(crate) async fn over_tls(
        stream: tokio_rustls::client::TlsStream<tokio::net::TcpStream>,
        protocol: Protocol,
    ) -> anyhow::Result<Self> {
        let certificate = stream.get_ref().1.peer_certificates().map(|chain| chain[0].to_vec());
        Ok(Self { sender: Sender::handshake(Box::new(stream), protocol).await?, certificate })
    }

    /// The certificate that the server presented, in DER.
    pub fn certificate(&self) -> &[u8] {
        self.certificate.as_deref().expect("a TLS connection")
    }

    /// Another handle on the same HTTP/2 connection, for concurrent streams.
    pub fn share(&self) -> Self {
        let Sender::Http2(sender) = &self.sender else { panic!("only HTTP/2 has streams") };
        Self { sender: Sender::Http2(sender.clone()), certificate: self.certificate.clone() }
    }

    pub fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    pub async fn send(&mut self, request: &Request) -> Reply {
        self.try_send(request).await.expect("a complete reply")
    }

    pub async fn try_send(&mut self, request: &Request) -> hyper::Result<Reply> {
        let request = self.prepare(request);
        let (head, body) = self.sender.send(request).await?.into_parts();
        let (body, trailers) = body::rest(body).await?;
        let status = head.status.as_u16();
        Ok(Reply { status, version: head.version, headers: head.headers, body, trailers })
    }

    /// Sends `request` with `body` in place of its own, and returns at the reply's head.
    pub async fn stream(&mut self, request: &Request, body: Body) -> Response<Incoming> {
        let request = self.prepare(request).map(|_| body);
        self.sender.send(request).await.expect("a reply")
    }

    fn prepare(&self, request: &Request) -> http::Request<Body> {
        let scheme = if self.certificate.is_some() { "https" } else { "http" };
        match self.sender {
            Sender::Http1(_) => request.to_hyper(Protocol::Http1, scheme),
            Sender::Http2(_) => request.to_hyper(Protocol::Http2, scheme),
        }
    }
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Sender {
    async fn handshake(stream: Box<dyn Stream>, protocol: Protocol) -> hyper::Result<Self> {
        let stream = TokioIo::new(stream);
        Ok(match protocol {
            Protocol::Http1 => {
                let (sender, connection) = http1::handshake(stream).await?;
                tokio::spawn(connection);
                Self::Http1(sender)
            }
            Protocol::Http2 => {
                let mut builder = http2::Builder::new(TokioExecutor::new());
                builder.max_header_list_size(1 << 20);
                let (sender, connection) = builder.handshake(stream).await?;
                tokio::spawn(connection);
                Self::Http2(sender)
            }
        })
    }

    async fn send(&mut self, request: http::Request<Body>) -> hyper::Result<Response<Incoming>> {
        within_deadline("a reply", async {
            match self {
                Self::Http1(sender) => {
                    sender.ready().await?;
                    sender.send_request(request).await
                }
                Self::Http2(sender) => {
                    sender.ready().await?;
                    sender.send_request(request).await
                }
            }
        })
        .await
    }
}
