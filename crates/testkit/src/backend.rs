//! Servers that stand in for pods.

mod echo;
mod unreachable;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::FutureExt;
use http::Response;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

pub use unreachable::Unreachable;

use crate::body::Body;
use crate::wire::Stream;
use crate::{Certificate, Protocol, Wire, websocket, within_deadline};

/// A server on the test's own runtime. Dropping it closes its listener and its connections.
///
/// As a [`Manifest`](crate::Manifest), it is a Service of its name with itself as the endpoint.
pub struct Backend {
    name: String,
    address: SocketAddr,
    counts: Arc<Counts>,
    task: AbortHandle,
}

impl Backend {
    /// An HTTP/1.1 server that answers every request with an [`Echo`](crate::Echo) of it.
    pub fn echo(name: &str) -> Self {
        Self::named(name).echo()
    }

    pub fn named(name: &str) -> BackendBuilder {
        BackendBuilder {
            name: name.to_owned(),
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            protocol: Protocol::Http1,
            certificate: None,
            resets: false,
            counts: Arc::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.counts.connections.load(Ordering::Relaxed)
    }

    /// How many requests have reached its handler. Scripted backends count their own.
    pub fn requests(&self) -> usize {
        self.counts.requests.load(Ordering::Relaxed)
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub struct BackendBuilder {
    name: String,
    address: SocketAddr,
    protocol: Protocol,
    certificate: Option<Certificate>,
    resets: bool,
    counts: Arc<Counts>,
}

impl BackendBuilder {
    pub fn on(mut self, ip: impl Into<IpAddr>) -> Self {
        self.address.set_ip(ip.into());
        self
    }

    pub fn port(mut self, port: u16) -> Self {
        self.address.set_port(port);
        self
    }

    /// Speaks this protocol and no other.
    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// Insists on TLS, with a certificate that nobody trusts.
    pub fn tls(mut self) -> Self {
        self.certificate = Some(Certificate::covering(&["backend.invalid"]));
        self
    }

    /// Ends each connection with a reset instead of a close.
    pub fn resetting(mut self) -> Self {
        self.resets = true;
        self
    }

    /// Answers every request with an [`Echo`](crate::Echo) of it.
    pub fn echo(self) -> Backend {
        let name = self.name.clone();
        self.serve(move |request| echo::answer(name.clone(), request))
    }

    /// Accepts WebSockets and sends every message back.
    pub fn websocket(self) -> Backend {
        self.listen(websocket::echo)
    }

    /// Answers every request with `handler`.
    pub fn serve<Handler, Answer>(self, handler: Handler) -> Backend
    where
        Handler: Fn(http::Request<Incoming>) -> Answer + Send + Sync + 'static,
        Answer: Future<Output = Response<Body>> + Send + 'static,
    {
        let (protocol, counts) = (self.protocol, Arc::clone(&self.counts));
        let handler = Arc::new(move |request| {
            counts.requests.fetch_add(1, Ordering::Relaxed);
            handler(request).boxed()
        });
        self.listen(move |stream| serve_http(stream, protocol, handler.clone()))
    }

    /// Runs `script` on each connection, and closes the connection when it returns.
    pub fn script<Script, Run>(self, script: Script) -> Backend
    where
        Script: Fn(Wire) -> Run + Send + Sync + 'static,
        Run: Future<Output = ()> + Send + 'static,
    {
        self.listen(move |stream| script(Wire::new(stream)))
    }

    /// Hands each connection to the test, which then plays both ends in lock-step.
    pub fn manual(self) -> (Backend, Accepted) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backend = self.script(move |wire| {
            let _ = sender.send(wire);
            async {}
        });
        (backend, Accepted(receiver))
    }

    fn listen<Serve, Run>(self, serve: Serve) -> Backend
    where
        Serve: Fn(Box<dyn Stream>) -> Run + Send + Sync + 'static,
        Run: Future<Output = ()> + Send + 'static,
    {
        // Tests that run side by side can need more than the usual 1,024 descriptors.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let listener = std::net::TcpListener::bind(self.address)
            .unwrap_or_else(|error| panic!("cannot listen on {}: {error}", self.address));
        listener.set_nonblocking(true).unwrap();
        let listener = TcpListener::from_std(listener).unwrap();
        let address = listener.local_addr().unwrap();
        let acceptor = self.certificate.map(|certificate| certificate.acceptor(self.protocol));
        let (serve, counts) = (Arc::new(serve), Arc::clone(&self.counts));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                counts.connections.fetch_add(1, Ordering::Relaxed);
                let _ = stream.set_nodelay(true);
                if self.resets {
                    let _ = stream.set_zero_linger();
                }
                let (serve, acceptor) = (Arc::clone(&serve), acceptor.clone());
                connections.spawn(async move {
                    let Some(acceptor) = acceptor else { return serve(Box::new(stream)).await };
                    if let Ok(stream) = acceptor.accept(stream).await {
                        serve(Box::new(stream)).await;
                    }
                });
            }
        });
        Backend { name: self.name, address, counts: self.counts, task: task.abort_handle() }
    }
}

/// The connections of a [manual](BackendBuilder::manual) backend, in order of arrival.
pub struct Accepted(mpsc::UnboundedReceiver<Wire>);

impl Accepted {
    pub async fn next(&mut self) -> Wire {
        within_deadline("a connection to the backend", self.0.recv()).await.expect("a backend")
    }

    /// The next connection, once the head of a request has come on it.
    pub async fn next_request(&mut self) -> Wire {
        let mut wire = self.next().await;
        wire.request_head().await.expect("a request");
        wire
    }
}

#[derive(Default)]
struct Counts {
    connections: AtomicUsize,
    requests: AtomicUsize,
}

type BoxedAnswer = futures_util::future::BoxFuture<'static, Response<Body>>;
type SharedHandler = Arc<dyn Fn(http::Request<Incoming>) -> BoxedAnswer + Send + Sync>;

async fn serve_http(stream: Box<dyn Stream>, protocol: Protocol, handler: SharedHandler) {
    let stream = TokioIo::new(stream);
    let service = service_fn(move |request| handler(request).map(Ok::<_, Infallible>));
    // Tests hang up in every way there is, so a failed connection is no news.
    let _ = match protocol {
        Protocol::Http1 => http1::Builder::new().serve_connection(stream, service).await,
        Protocol::Http2 => {
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
        }
    };
}
