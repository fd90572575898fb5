//! The validating admission webhook. It refuses an Ingress that `lodesman check` would report an
//! error for, and passes warnings on to kubectl.
//!
//! This module speaks HTTPS and AdmissionReview. The [`Controller`] does the checking, since it has
//! the other objects.

use std::{convert::Infallible, error::Error, io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Body, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use k8s_openapi::api::networking::v1 as api;
use lodesman_objects::{Diagnostic, Ingress, Object, Report, Severity, convert};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc, oneshot},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::controller::{Controller, Review};
use crate::certificate::CertificateFiles;

/// An object and its old version, each as large as the API server takes, and some room.
const BODY_LIMIT: usize = 7 << 20;
/// Anyone in the cluster can reach the port, so the long bodies that are held at once are bounded.
const CONCURRENT_REVIEWS: usize = 16;
/// A body up to this size needs no permit, so stalled large reviews cannot hold up ordinary ones.
const SHORT_BODY: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Webhook {
    listener: TcpListener,
    certificate: CertificateFiles,
    reviewer: Arc<Reviewer>,
}

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("cannot use the webhook's certificate: {0}")]
    Certificate(String),
    #[error("cannot listen for the webhook")]
    Listen(#[from] io::Error),
}

struct Reviewer {
    reviews: mpsc::Sender<Review>,
    permits: Semaphore,
}

#[derive(Deserialize)]
struct AdmissionReview {
    request: AdmissionRequest,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionRequest {
    uid: String,
    namespace: Option<String>,
    object: Option<api::Ingress>,
    old_object: Option<api::Ingress>,
}

impl Webhook {
    /// `listener` must be in non-blocking mode. `files` are the paths of the certificate and of its
    /// key.
    pub fn new(
        controller: &Controller,
        listener: std::net::TcpListener,
        files: [std::path::PathBuf; 2],
    ) -> Result<Self, WebhookError> {
        let reviews = controller.reviews.0.clone();
        Ok(Self {
            listener: listener.try_into()?,
            certificate: CertificateFiles::load("the webhook", files)
                .map_err(WebhookError::Certificate)?,
            reviewer: Arc::new(Reviewer { reviews, permits: Semaphore::new(CONCURRENT_REVIEWS) }),
        })
    }

    pub async fn serve(mut self) {
        let serve =
            |socket| serve_connection(socket, self.certificate.current(), self.reviewer.clone());
        lodesman_serving::serve(self.listener, serve).await;
    }
}

async fn serve_connection(socket: TcpStream, tls: TlsAcceptor, reviewer: Arc<Reviewer>) {
    let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(socket)).await else { return };
    let service = service_fn(|request| async {
        let answer = timeout(PATIENCE, reviewer.answer(request)).await;
        let (status, kind, body) =
            match answer.unwrap_or(Err((StatusCode::SERVICE_UNAVAILABLE, "timed out".into()))) {
                Ok(review) => (StatusCode::OK, "application/json", review.to_string()),
                Err((status, cause)) => (status, "text/plain", cause),
            };
        let mut response = Response::new(Full::new(Bytes::from(body)));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(kind));
        Ok::<_, Infallible>(response)
    });
    // Longer than the API server keeps a connection idle, so that it never writes to a closed one.
    let idle_limit = Duration::from_secs(120);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(idle_limit);
    drop(builder.serve_connection(TokioIo::new(stream), service).await);
}

impl Reviewer {
    async fn answer(
        &self,
        request: Request<impl Body<Error: Into<Box<dyn Error + Send + Sync>>>>,
    ) -> Result<Value, (StatusCode, String)> {
        if request.method() != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()));
        }
        let _permit = match request.body().size_hint().upper() {
            Some(..=SHORT_BODY) => None,
            _ => Some(self.permits.acquire().await),
        };
        let body = Limited::new(request.into_body(), BODY_LIMIT).collect().await;
        let body =
            body.map_err(|cause| (StatusCode::PAYLOAD_TOO_LARGE, cause.to_string()))?.to_bytes();
        let AdmissionReview { request } = serde_json::from_slice(&body).map_err(|cause| {
            (StatusCode::BAD_REQUEST, format!("this is no AdmissionReview of an Ingress: {cause}"))
        })?;

        let uid = request.uid.clone();
        let diagnostics = match to_review(request) {
            Some(ingress) => self.review(ingress).await,
            None => Some(Vec::new()),
        };
        let diagnostics = diagnostics
            .ok_or((StatusCode::SERVICE_UNAVAILABLE, "the controller is stopping".into()))?;
        let texts = |severity| {
            let found = diagnostics.iter().filter(|each| each.severity == severity);
            found.map(|each| Report::from(each.clone()).to_string()).collect::<Vec<_>>()
        };
        let errors = texts(Severity::Error);
        let mut response = json!({ "uid": uid, "allowed": errors.is_empty(), "warnings": texts(Severity::Warning) });
        if !errors.is_empty() {
            response["status"] =
                json!({ "code": 400, "reason": "BadRequest", "message": errors.join("\n") });
        }
        Ok(
            json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }),
        )
    }

    async fn review(&self, ingress: Arc<Ingress>) -> Option<Vec<Diagnostic>> {
        let (reply, answer) = oneshot::channel();
        self.reviews.send(Review { ingress, reply }).await.ok()?;
        answer.await.ok()
    }
}

/// The Ingress to check, or `None` to admit the request unchecked. An error that is already stored
/// must not block a deletion, or an edit of finalizers or labels.
fn to_review(request: AdmissionRequest) -> Option<Arc<Ingress>> {
    let read = |ingress| match convert(ingress, request.namespace.as_deref().unwrap_or("default"))
        .object?
    {
        Object::Ingress(ingress) => Some(ingress),
        _ => None,
    };
    let ingress =
        read(request.object.filter(|object| object.metadata.deletion_timestamp.is_none())?)?;
    (request.old_object.and_then(read).as_ref() != Some(&ingress)).then_some(ingress)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_a_long_review_waits_for_stalled_ones() {
        let reviewer = Reviewer { reviews: mpsc::channel(1).0, permits: Semaphore::new(0) };
        let answer = |length| {
            let body = r#"{"request": {"uid": "a"}}"#.to_owned() + &" ".repeat(length);
            let request = Request::post("/").body(Full::new(Bytes::from(body))).unwrap();
            reviewer.answer(request).now_or_never()
        };
        assert_eq!(answer(60_000).unwrap().unwrap()["response"]["allowed"], true);
        assert_eq!(answer(70_000), None);
    }
}
