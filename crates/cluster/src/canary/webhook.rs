//! The mutating admission webhook that gives the pods of a new revision their readiness gate. It
//! never refuses a pod. Its port also serves the probes and the metrics.
//!
//! The cache may be behind, so it is trusted only where that is safe. A pod that is held by mistake
//! has its gate opened by the leader a moment later, but one that is let through stays so.

use std::{path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::{join, try_join};
use http::StatusCode;
use k8s_openapi::{api::core::v1::PodReadinessGate, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use lodesman_objects::{Deployment, Key};
use lodesman_release::canary::{CanaryState, Exemption, GATE, is_routed};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{
    controller::Controller,
    routing::{FRESHNESS, Routing},
};
use crate::{
    Cluster,
    admission::{AdmissionRequest, AdmissionServer, PlainReply, Reviewer, WebhookError, add_patch},
    client::is_plain_name,
    deployment::{gates::HOLDER_LABEL, states::StateSlot, workload},
};

/// The answer must come before the API server's timeout, after which it admits the pod unheld.
const PATIENCE: Duration = Duration::from_millis(1500);

pub struct Webhook(AdmissionServer<PodReviewer>);

struct PodReviewer {
    controller: Arc<Controller>,
    cluster: Cluster,
    routing: Routing,
}

/// The parts of a pod that matter here.
#[derive(Deserialize)]
struct NewPod {
    metadata: ObjectMeta,
    spec: NewPodSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewPodSpec {
    readiness_gates: Option<Vec<PodReadinessGate>>,
}

impl Webhook {
    /// `listener` must be in non-blocking mode. `files` are the paths of the certificate and of its
    /// key.
    pub fn new(
        controller: Arc<Controller>,
        cluster: Cluster,
        listener: std::net::TcpListener,
        files: [PathBuf; 2],
    ) -> Result<Self, WebhookError> {
        let routing = Routing::new(cluster.clone(), controller.settings.replicas.clone());
        AdmissionServer::new(PodReviewer { controller, cluster, routing }, listener, files)
            .map(Self)
    }

    pub async fn serve(self) {
        self.0.serve().await;
    }
}

impl Reviewer for PodReviewer {
    type Object = NewPod;
    const SUBJECT: &str = "a Pod";

    async fn review(&self, request: AdmissionRequest<NewPod>) -> Result<Value, PlainReply> {
        let _timer = self.controller.metrics.reviews.start_timer();
        let mut response = json!({ "allowed": true });
        // The gates of a pod that exists cannot be changed.
        if let (Some(namespace), Some(pod), None) =
            (request.namespace, request.object, request.old_object)
            && self.holds(&namespace, &pod.metadata).await
        {
            let patch = holding_patch(pod.spec, &self.controller.settings.namespace);
            add_patch(&mut response, &patch);
        }
        Ok(response)
    }

    fn page(&self, path: &str) -> Option<PlainReply> {
        let Controller { cache, metrics, stop, .. } = &*self.controller;
        let unready = |cause: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n"));
        Some(match path {
            "/readyz" if stop.is_cancelled() => unready("it is stopping"),
            "/readyz" if !cache.synced.is_cancelled() => unready("it has not read the cluster yet"),
            "/readyz" | "/livez" => (StatusCode::OK, "ok\n".into()),
            "/metrics" => match metrics.render(&cache.known.read()) {
                Ok(text) => (StatusCode::OK, text),
                Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()),
            },
            _ => return None,
        })
    }
}

impl PodReviewer {
    async fn holds(&self, namespace: &str, pod: &ObjectMeta) -> bool {
        let Some((name, hash)) = workload::origin(pod) else { return false };
        let scope = self.controller.settings.scope.as_deref();
        // Anyone in the cluster can send a review, and these names become part of a URL.
        if !is_plain_name(namespace)
            || !is_plain_name(name)
            || scope.is_some_and(|scope| scope != namespace)
            || pod.labels.as_ref().is_some_and(|labels| labels.contains_key(HOLDER_LABEL))
        {
            return false;
        }
        let (key, deadline) = (Key::new(namespace, name), Instant::now() + PATIENCE);
        let cached = {
            let known = self.controller.cache.known.read();
            let cached = known.deployments.get(&key).map(|(deployment, _)| deployment.clone());
            let decide = |it: &Arc<_>| holds_by_cache(hash, it, known.state_of(it)?);
            if let Some(holds) = cached.as_ref().and_then(decide) {
                return holds;
            }
            cached
        };
        // The annotation may have come with the new image, and so be newer than the cache.
        let deployment = match timeout_at(deadline, workload::deployment(&self.cluster, &key)).await
        {
            Ok(Ok(live)) => live.filter(|deployment| deployment.wants_canary()),
            _ => cached,
        };
        let Some(deployment) = deployment else { return false };
        let decided = timeout_at(deadline, self.holds_by_cluster(hash, &deployment)).await;
        let may_be_new = deployment.is_rolling && deployment.has_ready_pods;
        decided.ok().and_then(Result::ok).unwrap_or(may_be_new && !deployment.is_recreate)
    }

    async fn holds_by_cluster(&self, hash: &str, deployment: &Deployment) -> kube::Result<bool> {
        let (cluster, key) = (&self.cluster, &deployment.key);
        let slot = StateSlot::open(cluster, &self.controller.settings.namespace, key);
        let ((_, stored), revisions) =
            try_join(slot, workload::revisions(cluster, deployment)).await?;
        let stored = stored.and_then(Result::ok).filter(|state| state.uid == deployment.uid);
        let state = stored.unwrap_or_else(|| CanaryState::new(deployment));
        let holds =
            |routed| Exemption::of(hash, (deployment, &state), &revisions, routed).is_none();
        // The proxies are asked only if their answer makes a difference.
        if holds(Some(true)) == holds(Some(false)) {
            return Ok(holds(None));
        }
        let readings = self.routing.readings(&key.namespace, FRESHNESS);
        let (services, readings) = join(self.routing.services(deployment), readings).await;
        Ok(holds(services.ok().and_then(|services| is_routed(&services, &readings))))
    }
}

/// `None` if the cache does not settle it.
fn holds_by_cache(hash: &str, deployment: &Deployment, state: &CanaryState) -> Option<bool> {
    if state.has_passed(hash) {
        return Some(false);
    }
    // If the controller has missed a whole rollout, an unknown revision may be the stable one.
    let is_new =
        !state.passed.is_empty() && (deployment.revision == state.seen || deployment.is_rolling);
    let is_protected = state.is_routed && deployment.has_ready_pods && !deployment.is_recreate;
    (state.holds(hash) || is_new && is_protected).then_some(true)
}

fn holding_patch(spec: NewPodSpec, holder: &str) -> Value {
    let mut gates = spec.readiness_gates.unwrap_or_default();
    gates.retain(|gate| gate.condition_type != GATE);
    gates.push(PodReadinessGate { condition_type: GATE.into() });
    let label = format!("/metadata/labels/{}", HOLDER_LABEL.replace('/', "~1"));
    json!([
        { "op": "add", "path": "/spec/readinessGates", "value": gates },
        { "op": "add", "path": label, "value": holder },
    ])
}
