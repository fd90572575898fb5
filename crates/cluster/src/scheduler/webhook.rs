//! The mutating admission webhook that hands new pods to one of our profiles, so that workloads need
//! no `schedulerName`. Its configuration chooses the namespaces. It never refuses a pod, and needs
//! no cache, so replicas on standby answer too.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::admission::{
    AdmissionRequest, AdmissionServer, PlainReply, Reviewer, WebhookError, add_patch,
};

const DEFAULT_SCHEDULER: &str = "default-scheduler";

pub struct Webhook(AdmissionServer<PodReviewer>);

struct PodReviewer {
    scheduler_name: String,
    has_profile: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

/// The parts of a pod that matter here.
#[derive(Deserialize)]
struct NewPod {
    #[serde(default)]
    metadata: NewPodMetadata,
    spec: NewPodSpec,
}

#[derive(Default, Deserialize)]
struct NewPodMetadata {
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewPodSpec {
    scheduler_name: Option<String>,
    node_name: Option<String>,
}

impl Webhook {
    /// Pods get `scheduler_name` for as long as `has_profile` accepts it, since a reload may remove
    /// the profile. `listener` must be in non-blocking mode. `files` are the paths of the certificate
    /// and of its key.
    pub fn new(
        scheduler_name: String,
        has_profile: impl Fn(&str) -> bool + Send + Sync + 'static,
        listener: std::net::TcpListener,
        files: [PathBuf; 2],
    ) -> Result<Self, WebhookError> {
        let reviewer = PodReviewer { scheduler_name, has_profile: Box::new(has_profile) };
        AdmissionServer::new(reviewer, listener, files).map(Self)
    }

    pub async fn serve(self) {
        self.0.serve().await;
    }
}

impl Reviewer for PodReviewer {
    type Object = NewPod;
    const SUBJECT: &str = "a Pod";

    async fn review(&self, request: AdmissionRequest<NewPod>) -> Result<Value, PlainReply> {
        let (mut response, name) = (json!({ "allowed": true }), &self.scheduler_name);
        // The scheduler name of a pod that exists cannot be changed.
        if request.old_object.is_some() || !request.object.is_some_and(|pod| pod.may_be_taken()) {
            return Ok(response);
        }
        if (self.has_profile)(name) {
            let patch = json!([{ "op": "add", "path": "/spec/schedulerName", "value": name }]);
            add_patch(&mut response, &patch);
        } else {
            let warning = format!("Lodesman has no profile {name:?}, so the pod is left as it is");
            response["warnings"] = json!([warning]);
        }
        Ok(response)
    }
}

impl NewPod {
    fn may_be_taken(&self) -> bool {
        let NewPodSpec { scheduler_name, node_name } = &self.spec;
        let app = self.metadata.labels.as_ref().and_then(|it| it.get("app.kubernetes.io/name"));
        // If our own pods waited for us, nothing could replace the last of them.
        app.is_none_or(|app| app != "lodesman")
            && node_name.as_deref().is_none_or(str::is_empty)
            && scheduler_name.as_deref().is_none_or(|name| name == DEFAULT_SCHEDULER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn response(has_profile: bool, mut request: Value) -> Value {
        let has_profile = Box::new(move |_: &str| has_profile);
        let reviewer = PodReviewer { scheduler_name: "packer".into(), has_profile };
        request["uid"] = "a".into();
        reviewer.review(serde_json::from_value(request).unwrap()).await.unwrap()
    }

    #[tokio::test]
    async fn only_a_new_pod_that_the_default_scheduler_would_place_is_changed() {
        let plain = json!({"spec": {"schedulerName": DEFAULT_SCHEDULER}});
        assert_eq!(response(true, json!({"object": plain})).await["patchType"], "JSONPatch");
        let own = json!({"labels": {"app.kubernetes.io/name": "lodesman"}});
        for request in [
            json!({"object": {"spec": {"schedulerName": "another"}}}),
            json!({"object": {"spec": {"nodeName": "only"}}}),
            json!({"object": {"metadata": own, "spec": {}}}),
            json!({"object": plain, "oldObject": plain}),
            json!({}),
        ] {
            assert_eq!(
                response(true, request.clone()).await,
                json!({"allowed": true}),
                "{request}"
            );
        }
    }

    #[tokio::test]
    async fn no_pod_is_sent_to_a_profile_that_is_gone() {
        let response = response(false, json!({"object": {"spec": {}}})).await;
        assert!(response["patch"].is_null() && response["warnings"][0].is_string(), "{response}");
    }
}
