//! A connection to an OpenTelemetry collector, which takes spans by OTLP over gRPC, without TLS.

use std::{error::Error, time::Duration};

use bytes::{BufMut, Bytes};
use http::{HeaderMap, Request, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use lodesman_route::{AddressGuard, Endpoint, Name};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use tokio::{net::TcpStream, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::dns::Resolver;

const METHOD: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
/// A gRPC message begins with a flag for compression, and its length.
const PREFIX: usize = 5;
const RESPONSE_LIMIT: usize = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

type Failure = Box<dyn Error + Send + Sync>;

pub(super) struct Collector {
    host: Name,
    port: u16,
    sender: SendRequest<Full<Bytes>>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

impl Collector {
    pub async fn connect(resolver: &Resolver, host: &Name, port: u16) -> Result<Self, String> {
        let connect = async || -> Result<Self, Failure> {
            let socket = TokioIo::new(dial(resolver, host, port).await?);
            let (sender, connection) = http2::handshake(TokioExecutor::new(), socket).await?;
            let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
            Ok(Self { host: host.clone(), port, sender, _connection })
        };
        connect().await.map_err(|error| error.to_string())
    }

    pub fn is_at(&self, host: &Name, port: u16) -> bool {
        (&self.host, self.port) == (host, port)
    }

    /// Returns how many of the spans the collector has rejected.
    pub async fn export(&mut self, spans: &ExportTraceServiceRequest) -> Result<u64, String> {
        self.call(spans).await.map_err(|error| error.to_string())
    }

    async fn call(&mut self, spans: &ExportTraceServiceRequest) -> Result<u64, Failure> {
        let length = spans.encoded_len();
        let mut message = Vec::with_capacity(PREFIX + length);
        message.put_u8(0);
        message.put_u32(length.try_into()?);
        spans.encode(&mut message)?;
        let Self { host, port, .. } = self;
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_string() };
        let request = Request::post(format!("http://{host}:{port}{METHOD}"))
            .header(header::CONTENT_TYPE, "application/grpc")
            .header(header::TE, "trailers")
            .body(Full::new(message.into()))?;
        self.sender.ready().await?;
        let (head, body) = self.sender.send_request(request).await?.into_parts();
        let body = Limited::new(body, RESPONSE_LIMIT).collect().await?;
        check_status(body.trailers().unwrap_or(&head.headers))?;
        let body = body.to_bytes();
        let response = ExportTraceServiceResponse::decode(body.get(PREFIX..).unwrap_or_default())?;
        Ok(response.partial_success.map_or(0, |it| it.rejected_spans.max(0).unsigned_abs()))
    }
}

async fn dial(resolver: &Resolver, host: &Name, port: u16) -> Result<TcpStream, Failure> {
    // Only the operator names the collector, and it is often a sidecar on loopback.
    let resolved = resolver.resolve(host, port, AddressGuard { allows_loopback: true }).await?;
    let mut failure = Failure::from("it has no address");
    for endpoint in resolved.endpoints {
        let Endpoint::Address(address) = endpoint else { continue };
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => return Ok(socket.set_nodelay(true).map(|()| socket)?),
            Ok(Err(error)) => failure = error.into(),
            Err(_) => failure = "connecting timed out".into(),
        }
    }
    Err(failure)
}

fn check_status(headers: &HeaderMap) -> Result<(), String> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match text("grpc-status") {
        Some("0") => Ok(()),
        Some(status) => {
            let message = text("grpc-message").unwrap_or_default();
            Err(format!("it answers with the gRPC status {status:.8} {message:.200}"))
        }
        None => Err("it does not speak OTLP over gRPC, whose usual port is 4317".into()),
    }
}
