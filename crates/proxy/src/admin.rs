//! Serves the healthz port: the probes, `/metrics`, and the figures by which releases are judged.
//! It runs on the caller's runtime, so busy workers cannot fail a probe.

mod metrics;
mod releases;
mod scrape;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, Uri, header};
use http_body_util::{Either, Full};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use lodesman_route::figures;
use tokio::net::TcpListener;

use self::scrape::Scrape;
use crate::shared::Shared;

const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

type AdminResponse = Response<Either<Full<Bytes>, Scrape>>;

pub(crate) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let serve_connection = |socket| {
        let shared = shared.clone();
        let service = service_fn(move |request| {
            let shared = shared.clone();
            async move { Ok::<_, Infallible>(answer(request.uri(), shared).await) }
        });
        http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(socket), service)
    };
    lodesman_serving::serve(listener, serve_connection).await;
}

async fn answer(uri: &Uri, shared: Arc<Shared>) -> AdminResponse {
    let path = uri.path();
    let not_ready = || text(StatusCode::SERVICE_UNAVAILABLE, "not ready\n");
    match path {
        // Load balancers that were set up for ingress-nginx ask this path, and not `/readyz`.
        "/healthz" if shared.is_leaving() => {
            text(StatusCode::INTERNAL_SERVER_ERROR, "shutting down\n")
        }
        "/healthz" | "/livez" => text(StatusCode::OK, "ok\n"),
        "/readyz" if shared.is_ready() => text(StatusCode::OK, "ok\n"),
        "/readyz" => not_ready(),
        "/metrics" => typed(TEXT, Either::Right(Scrape::start(shared).await)),
        _ => match path.strip_prefix(figures::PATH) {
            Some(_) if !shared.opened.is_cancelled() => not_ready(),
            Some(namespace) => {
                shared.run_monitor.note_visit(namespace, uri.query().unwrap_or_default());
                releases(namespace.to_owned(), shared).await
            }
            None => text(
                StatusCode::NOT_FOUND,
                "try /healthz, /livez, /readyz, /metrics or /releases/NAMESPACE\n",
            ),
        },
    }
}

async fn releases(namespace: String, shared: Arc<Shared>) -> AdminResponse {
    let write = move || serde_json::to_vec(&releases::figures(&shared, &namespace));
    match tokio::task::spawn_blocking(write).await {
        Ok(Ok(json)) => typed("application/json", Either::Left(json.into())),
        _ => text(StatusCode::INTERNAL_SERVER_ERROR, "the figures cannot be written\n"),
    }
}

fn text(status: StatusCode, text: &'static str) -> AdminResponse {
    let mut answer = typed(TEXT, Either::Left(text.into()));
    *answer.status_mut() = status;
    answer
}

fn typed(content_type: &'static str, body: Either<Full<Bytes>, Scrape>) -> AdminResponse {
    let mut answer = Response::new(body);
    answer.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
