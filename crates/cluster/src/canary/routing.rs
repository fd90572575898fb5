//! Asks for a namespace's Services, and for the proxies' figures on it. All releases in a namespace
//! share each answer, so fifty of them cost the API server and the proxies no more than one.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use lodesman_objects::{Deployment, Name, Object, Service};
use lodesman_release::{Reading, figures_path};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Cluster,
    client::{describe, in_time},
    release::Replicas,
    watch::{Tolerant, domain_object},
};

/// No answer is reused for longer than this.
pub(super) const FRESHNESS: Duration = Duration::from_millis(400);

pub(super) struct Routing {
    cluster: Cluster,
    replicas: Replicas,
    services: Recent<Result<Vec<Arc<Service>>, String>>,
    readings: Recent<Result<Vec<Reading>, String>>,
}

/// The latest answer for each namespace. Whoever holds its lock is fetching the next.
struct Recent<T>(Mutex<HashMap<Name, Arc<Answer<T>>>>);

type Answer<T> = tokio::sync::Mutex<Option<(Instant, Arc<T>)>>;

impl Routing {
    pub fn new(cluster: Cluster, replicas: Replicas) -> Self {
        let (services, readings) = (Recent(Mutex::default()), Recent(Mutex::default()));
        Self { cluster, replicas, services, readings }
    }

    /// The Services that select the Deployment's pods.
    pub async fn services(&self, deployment: &Deployment) -> Result<Vec<Arc<Service>>, String> {
        let namespace = &deployment.key.namespace;
        let listing = async {
            let api = self.cluster.api::<Tolerant<core::Service>>(Some(namespace));
            let listed = in_time(api.list(&ListParams::default())).await?;
            let read = |service: Tolerant<_>| match domain_object(service.into_inner()?)? {
                Object::Service(service) => Some(service),
                _ => None,
            };
            Ok(listed.map_err(|error| describe(&error))?.into_iter().filter_map(read).collect())
        };
        let all = self.services.get(namespace, FRESHNESS, listing).await;
        let all = (*all).as_ref().map_err(|cause| format!("cannot list the Services: {cause}"))?;
        Ok(all.iter().filter(|service| service.selects(&deployment.pod_labels)).cloned().collect())
    }

    pub async fn readings(
        &self,
        namespace: &Name,
        age: Duration,
    ) -> Arc<Result<Vec<Reading>, String>> {
        let path = figures_path(namespace, None);
        let asking = async { in_time(self.replicas.ask(&self.cluster, &path)).await? };
        self.readings.get(namespace, age.min(FRESHNESS), asking).await
    }
}

impl<T> Recent<T> {
    async fn get(&self, namespace: &Name, age: Duration, fetch: impl Future<Output = T>) -> Arc<T> {
        let (asked, answer) = (Instant::now(), self.answer_for(namespace));
        let mut answer = answer.lock().await;
        match &*answer {
            Some((at, value)) if asked.saturating_duration_since(*at) < age => value.clone(),
            _ => {
                let value = Arc::new(fetch.await);
                answer.insert((Instant::now(), value)).1.clone()
            }
        }
    }

    fn answer_for(&self, namespace: &Name) -> Arc<Answer<T>> {
        let is_fresh = |answer: &Answer<T>| {
            answer.try_lock().is_ok_and(|it| it.iter().any(|(at, _)| at.elapsed() < FRESHNESS))
        };
        let mut answers = self.0.lock();
        answers.retain(|_, answer| Arc::strong_count(answer) > 1 || is_fresh(answer));
        answers.entry(namespace.clone()).or_default().clone()
    }
}
