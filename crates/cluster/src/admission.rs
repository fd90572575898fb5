//! Speaks HTTPS and AdmissionReview for the webhooks that check Ingresses, hold a canary's pods and
//! hand pods to our scheduler. What to answer is left to a [`Reviewer`].

use std::{convert::Infallible, error::Error, io, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{body::Body, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use k8s_openapi::ByteString;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use crate::certificate::CertificateFiles;

/// An object and its old version, each as large as the API server takes, and some room.
const BODY_LIMIT: usize = 7 << 20;
/// Anyone in the cluster can reach the port, so the long bodies that are held at once are bounded.
const CONCURRENT_REVIEWS: usize = 16;
/// A body up to this size needs no permit, so stalled large reviews cannot hold up ordinary ones.
const SHORT_BODY: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

/// A reply that is no AdmissionReview.
pub(crate) type PlainReply = (StatusCode, String);

pub(crate) trait Reviewer: Send + Sync + 'static {
    type Object: DeserializeOwned + Send;
    /// What is reviewed, with its article.
    const SUBJECT: &str;

    /// Returns the review's `response`, without its `uid`.
    fn review(
        &self,
        request: AdmissionRequest<Self::Object>,
    ) -> impl Future<Output = Result<Value, PlainReply>> + Send;

    /// Answers a GET.
    fn page(&self, _path: &str) -> Option<PlainReply> {
        None
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AdmissionRequest<K> {
    uid: String,
    pub namespace: Option<String>,
    pub object: Option<K>,
    pub old_object: Option<K>,
}

#[derive(Deserialize)]
struct AdmissionReview<K> {
    request: AdmissionRequest<K>,
}

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("cannot use the webhook's certificate: {0}")]
    Certificate(String),
    #[error("cannot listen for the webhook")]
    Listen(#[from] io::Error),
}

pub(crate) struct AdmissionServer<R> {
    listener: TcpListener,
    certificate: CertificateFiles,
    handler: Arc<Handler<R>>,
}

struct Handler<R> {
    reviewer: R,
    permits: Semaphore,
}

impl<R: Reviewer> AdmissionServer<R> {
    pub fn new(
        reviewer: R,
        listener: std::net::TcpListener,
        files: [PathBuf; 2],
    ) -> Result<Self, WebhookError> {
        Ok(Self {
            listener: listener.try_into()?,
            certificate: CertificateFiles::load("the webhook", files)
                .map_err(WebhookError::Certificate)?,
            handler: Arc::new(Handler { reviewer, permits: Semaphore::new(CONCURRENT_REVIEWS) }),
        })
    }

    pub async fn serve(mut self) {
        let serve =
            |socket| serve_connection(socket, self.certificate.current(), self.handler.clone());
        lodesman_serving::serve(self.listener, serve).await;
    }
}

async fn serve_connection<R: Reviewer>(
    socket: TcpStream,
    tls: TlsAcceptor,
    handler: Arc<Handler<R>>,
) {
    // A reply that waited for an acknowledgement would hold up the creation of the object.
    drop(socket.set_nodelay(true));
    let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(socket)).await else { return };
    let service = service_fn(|request| async {
        let answer = timeout(PATIENCE, handler.answer(request)).await;
        let (status, kind, body) =
            match answer.unwrap_or(Err((StatusCode::SERVICE_UNAVAILABLE, "timed out".into()))) {
                Ok(review) => (StatusCode::OK, "application/json", review.to_string()),
                Err((status, text)) => (status, "text/plain", text),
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

impl<R: Reviewer> Handler<R> {
    async fn answer(
        &self,
        request: Request<impl Body<Error: Into<Box<dyn Error + Send + Sync>>>>,
    ) -> Result<Value, PlainReply> {
        if request.method() != Method::POST {
            let is_get = request.method() == Method::GET;
            let page = is_get.then(|| self.reviewer.page(request.uri().path())).flatten();
            return Err(
                page.unwrap_or((StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()))
            );
        }
        let _permit = match request.body().size_hint().upper() {
            Some(..=SHORT_BODY) => None,
            _ => Some(self.permits.acquire().await),
        };
        let body = Limited::new(request.into_body(), BODY_LIMIT).collect().await;
        let body =
            body.map_err(|cause| (StatusCode::PAYLOAD_TOO_LARGE, cause.to_string()))?.to_bytes();
        let AdmissionReview { request } = serde_json::from_slice(&body).map_err(|cause| {
            let subject = R::SUBJECT;
            (StatusCode::BAD_REQUEST, format!("this is no AdmissionReview of {subject}: {cause}"))
        })?;
        let uid = request.uid.clone();
        let mut response = self.reviewer.review(request).await?;
        response["uid"] = uid.into();
        Ok(
            json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }),
        )
    }
}

/// Makes a review's response change the object, by a JSON patch.
pub(crate) fn add_patch(response: &mut Value, patch: &Value) {
    response["patchType"] = "JSONPatch".into();
    response["patch"] = json!(ByteString(patch.to_string().into_bytes()));
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    struct Lenient;

    impl Reviewer for Lenient {
        type Object = Value;
        const SUBJECT: &str = "anything";

        async fn review(&self, _: AdmissionRequest<Value>) -> Result<Value, PlainReply> {
            Ok(json!({ "allowed": true }))
        }
    }

    #[test]
    fn only_a_long_review_waits_for_stalled_ones() {
        let handler = Handler { reviewer: Lenient, permits: Semaphore::new(0) };
        let answer = |length| {
            let body = r#"{"request": {"uid": "a"}}"#.to_owned() + &" ".repeat(length);
            let request = Request::post("/").body(Full::new(Bytes::from(body))).unwrap();
            handler.answer(request).now_or_never()
        };
        let response = json!({ "uid": "a", "allowed": true });
        assert_eq!(answer(60_000).unwrap().unwrap()["response"], response);
        assert_eq!(answer(70_000), None);
    }
}
