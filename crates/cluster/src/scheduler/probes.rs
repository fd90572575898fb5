//! Serves `/healthz`, `/livez`, `/readyz` and `/metrics` over HTTPS, as kube-scheduler's secure
//! port does.

use std::{convert::Infallible, io, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::Metrics;
use crate::certificate::{CertificateFiles, self_signed};

/// How long a client may take for the TLS handshake, and for each request's headers.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The server on the secure port.
pub struct Probes {
    listener: TcpListener,
    certificate: Certificate,
}

#[derive(Debug, thiserror::Error)]
pub enum ProbesError {
    #[error("cannot use the serving certificate: {0}")]
    Certificate(String),
    #[error("cannot listen for probes")]
    Listen(#[from] io::Error),
}

enum Certificate {
    Files(CertificateFiles),
    Generated(TlsAcceptor),
}

impl Probes {
    /// `listener` must be non-blocking. `files` are a certificate and its key; without them, a
    /// self-signed certificate is generated.
    pub fn new(
        listener: std::net::TcpListener,
        files: Option<[PathBuf; 2]>,
    ) -> Result<Self, ProbesError> {
        let certificate = match files {
            Some(files) => CertificateFiles::load("the secure port", files).map(Certificate::Files),
            None => self_signed().map(Certificate::Generated),
        };
        let certificate = certificate.map_err(ProbesError::Certificate)?;
        Ok(Self { listener: listener.try_into()?, certificate })
    }

    pub async fn serve(mut self, metrics: Arc<Metrics>) {
        let serve = |socket| {
            let tls = match &mut self.certificate {
                Certificate::Files(files) => files.current(),
                Certificate::Generated(tls) => tls.clone(),
            };
            serve_connection(socket, tls, metrics.clone())
        };
        lodesman_serving::serve(self.listener, serve).await;
    }
}

async fn serve_connection(socket: TcpStream, tls: TlsAcceptor, metrics: Arc<Metrics>) {
    let Ok(Ok(stream)) = timeout(READ_TIMEOUT, tls.accept(socket)).await else { return };
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), &metrics)))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT);
    drop(builder.serve_connection(TokioIo::new(stream), service).await);
}

fn answer(path: &str, metrics: &Metrics) -> Response<Full<Bytes>> {
    let (status, body) = match path {
        "/readyz" if !metrics.is_ready() => (StatusCode::SERVICE_UNAVAILABLE, "not ready".into()),
        "/healthz" | "/livez" | "/readyz" => (StatusCode::OK, "ok".into()),
        "/metrics" => match metrics.render() {
            Ok(text) => (StatusCode::OK, text),
            Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()),
        },
        _ => (StatusCode::NOT_FOUND, "not found".into()),
    };
    let media_type = match path {
        "/metrics" => "text/plain; version=0.0.4; charset=utf-8",
        _ => "text/plain; charset=utf-8",
    };
    let mut response = Response::new(Full::new(Bytes::from(body)));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
