//! Implements the release crate's [`Site`] on a cluster, so that `lodesman release` can read
//! Ingresses and routes, write their weights, and ask the proxy's replicas for their figures.

pub(crate) mod deployments;
pub(crate) mod documents;
mod jobs;
mod namespaces;
mod replicas;
mod survey;

use kube::api::PostParams;
use lodesman_objects::Name;
use lodesman_release::{
    Plan, Reading, Site, Stored, Survey, WriteError, canary::CanaryState, figures_path,
};

pub use self::jobs::JobStore;
pub use self::{
    deployments::{Held, not_annotated},
    replicas::Replicas,
};
use crate::{
    Cluster,
    client::{describe, in_time, status_of},
    ingress::event_on,
};

#[derive(Clone)]
pub struct ClusterSite {
    pub cluster: Cluster,
    pub namespace: String,
    pub prefix: String,
    pub replicas: Replicas,
}

impl Site for ClusterSite {
    fn prefix(&self) -> &str {
        &self.prefix
    }

    async fn survey(&self, ingress: Option<&str>) -> Result<Survey, String> {
        in_time(survey::take(&self.cluster, &self.namespace, ingress, &[]))
            .await?
            .map_err(|error| describe(&error))
    }

    async fn survey_with(&self, ingress: &str, services: &[Name]) -> Result<Survey, String> {
        in_time(survey::take(&self.cluster, &self.namespace, Some(ingress), services))
            .await?
            .map_err(|error| describe(&error))
    }

    async fn write(&self, over: &Stored, plan: &Plan) -> Result<Option<String>, WriteError> {
        documents::write(&self.cluster, over, plan).await?;
        Ok(self
            .announce(over, plan)
            .await
            .err()
            .map(|cause| format!("the change has no Event: {cause}")))
    }

    async fn readings(&self, run: Option<(&str, &str)>) -> Result<Vec<Reading>, String> {
        in_time(self.replicas.ask(&self.cluster, &figures_path(&self.namespace, run))).await?
    }

    async fn deployments(&self, name: Option<&str>) -> Result<Vec<CanaryState>, String> {
        match name {
            Some(name) => Ok(vec![self.named_state(name).await?]),
            None => self.released_states().await,
        }
    }
}

impl ClusterSite {
    async fn announce(&self, over: &Stored, plan: &Plan) -> Result<(), String> {
        let cause = plan.cause.iter().map(|cause| format!("; {cause}"));
        let rules = (!plan.removed_rules.is_empty())
            .then(|| format!("; removed the rules {}", plan.removed_rules.join(", ")));
        let message = [plan.summary.clone()].into_iter().chain(cause).chain(rules).collect();
        let kind = if plan.cause.is_some() { "Warning" } else { "Normal" };
        let (key, uid) = (over.document.key(), over.document.uid().unwrap_or_default());
        let mut event = event_on(key, uid, &plan.revision, (kind, plan.reason), message);
        let resource = documents::resource(over.document.kind());
        event.involved_object.api_version = Some(resource.api_version);
        event.involved_object.kind = Some(resource.kind);
        let api = self.cluster.api(Some(&self.namespace));
        in_time(api.create(&PostParams::default(), &event))
            .await?
            .map(drop)
            .map_err(|error| describe(&error))
    }
}

/// `None` if the user has no right to make the request.
async fn unless_forbidden<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Option<T>, String> {
    match in_time(request).await? {
        Err(error) if status_of(&error) == Some(403) => Ok(None),
        outcome => outcome.map(Some).map_err(|error| describe(&error)),
    }
}
