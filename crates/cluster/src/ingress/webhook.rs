//! The validating admission webhook. It refuses an Ingress that `lodesman check` would report an
//! error for, and passes warnings on to kubectl.
//!
//! The [`Controller`] does the checking, since it has the other objects.

use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::api::networking::v1 as api;
use lodesman_objects::{Diagnostic, Ingress, Object, Report, Severity, convert};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::controller::{Controller, Review};
use crate::admission::{AdmissionRequest, AdmissionServer, PlainReply, Reviewer, WebhookError};

pub struct Webhook(AdmissionServer<IngressReviewer>);

struct IngressReviewer {
    reviews: mpsc::Sender<Review>,
}

impl Webhook {
    /// `listener` must be in non-blocking mode. `files` are the paths of the certificate and of its
    /// key.
    pub fn new(
        controller: &Controller,
        listener: std::net::TcpListener,
        files: [std::path::PathBuf; 2],
    ) -> Result<Self, WebhookError> {
        let reviewer = IngressReviewer { reviews: controller.reviews.0.clone() };
        AdmissionServer::new(reviewer, listener, files).map(Self)
    }

    pub async fn serve(self) {
        self.0.serve().await;
    }
}

impl Reviewer for IngressReviewer {
    type Object = api::Ingress;
    const SUBJECT: &str = "an Ingress";

    async fn review(&self, request: AdmissionRequest<api::Ingress>) -> Result<Value, PlainReply> {
        let diagnostics = match to_review(request) {
            Some(ingress) => self.check(ingress).await,
            None => Some(Vec::new()),
        };
        let diagnostics = diagnostics
            .ok_or((StatusCode::SERVICE_UNAVAILABLE, "the controller is stopping".into()))?;
        let texts = |severity| {
            let found = diagnostics.iter().filter(|each| each.severity == severity);
            found.map(|each| Report::from(each.clone()).to_string()).collect::<Vec<_>>()
        };
        let errors = texts(Severity::Error);
        let mut response =
            json!({ "allowed": errors.is_empty(), "warnings": texts(Severity::Warning) });
        if !errors.is_empty() {
            response["status"] =
                json!({ "code": 400, "reason": "BadRequest", "message": errors.join("\n") });
        }
        Ok(response)
    }
}

impl IngressReviewer {
    async fn check(&self, ingress: Arc<Ingress>) -> Option<Vec<Diagnostic>> {
        let (reply, answer) = oneshot::channel();
        self.reviews.send(Review { ingress, reply }).await.ok()?;
        answer.await.ok()
    }
}

/// The Ingress to check, or `None` to admit the request unchecked. An error that is already stored
/// must not block a deletion, or an edit of finalizers or labels.
fn to_review(request: AdmissionRequest<api::Ingress>) -> Option<Arc<Ingress>> {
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
