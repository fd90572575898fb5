//! Serves the healthz port: the probes, `/metrics`, and the figures by which releases are judged.
//! It runs on the caller's runtime, so busy workers cannot fail a probe.

mod metrics;
mod releases;
mod scrape;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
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
            async move { Ok::<_, Infallible>(answer(request, shared).await) }
        });
        http1::Builder::new()
            .timer(TokioTimer::new())
            .serve_connection(TokioIo::new(socket), service)
    };
    lodesman_serving::serve(listener, serve_connection).await;
}

async fn answer(request: Request<Incoming>, shared: Arc<Shared>) -> AdminResponse {
    let (head, _) = request.into_parts();
    let (uri, path) = (&head.uri, head.uri.path());
    let not_ready = || text(StatusCode::SERVICE_UNAVAILABLE, "not ready\n");
    match path {
        // Load balancers that were set up for ingress-nginx ask this path, and not `/readyz`.
        "/healthz" if shared.is_leaving() => {
            text(StatusCode::INTERNAL_SERVER_ERROR, "shutting down\n")
        }
        "/healthz" | "/livez" => text(StatusCode::OK, "ok\n"),
        "/readyz" if shared.is_ready() => text(StatusCode::OK, "ok\n"),
        "/readyz" => not_ready(),
        "/metrics" => metrics(accepts_gzip(&head.headers), shared).await,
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

async fn metrics(is_compressed: bool, shared: Arc<Shared>) -> AdminResponse {
    let mut answer = typed(TEXT, Either::Right(Scrape::start(shared, is_compressed).await));
    let headers = answer.headers_mut();
    headers.insert(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    if is_compressed {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    answer
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::ACCEPT_ENCODING).iter().flat_map(HeaderValue::to_str);
    lines.flat_map(|line| line.split(',')).any(|entry| {
        let (name, weight) = entry.split_once(';').unwrap_or((entry, "q=1"));
        let weight = weight.split_once('=').and_then(|(_, it)| it.trim().parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && weight.is_some_and(|weight| weight > 0.0)
    })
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
