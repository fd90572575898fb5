//! The healthz port: probes, metrics and the figures of releases.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use lodesman_routing::figures;
use tokio::net::TcpListener;

use crate::{listen::ACCEPT_PAUSE, server::Shared, telemetry};

pub(crate) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let shared = shared.clone();
        let service = service_fn(move |request| {
            let shared = shared.clone();
            async move { Ok::<_, Infallible>(answer(request.uri().path(), shared).await) }
        });
        let mut builder = http1::Builder::new();
        tokio::spawn(
            builder.timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service),
        );
    }
}

async fn answer(path: &str, shared: Arc<Shared>) -> Response<Full<Bytes>> {
    let mut content_type = "text/plain; version=0.0.4; charset=utf-8";
    let (status, body): (_, Bytes) = match path {
        _ if let Some(namespace) =
            path.strip_prefix(figures::PATH).filter(|_| shared.opened.is_cancelled()) =>
        {
            let namespace = namespace.to_owned();
            let write = move || serde_json::to_vec(&telemetry::figures(&shared, &namespace));
            match tokio::task::spawn_blocking(write).await {
                Ok(Ok(json)) => {
                    content_type = "application/json";
                    (StatusCode::OK, json.into())
                }
                _ => (StatusCode::INTERNAL_SERVER_ERROR, "the figures cannot be written\n".into()),
            }
        }
        _ if path.starts_with(figures::PATH) => {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".into())
        }
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        "/readyz" if shared.is_ready() => (StatusCode::OK, "ok\n".into()),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n".into()),
        // A large scrape must not hold up probes and watches.
        "/metrics" => match tokio::task::spawn_blocking(move || telemetry::expose(&shared)).await {
            Ok(Ok(text)) => (StatusCode::OK, text.into()),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "the metrics cannot be written\n".into()),
        },
        _ => (
            StatusCode::NOT_FOUND,
            "try /healthz, /readyz, /metrics or /releases/NAMESPACE\n".into(),
        ),
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
