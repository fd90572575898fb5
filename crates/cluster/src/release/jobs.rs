//! Reads and writes the jobs on one Ingress or route, for `release run` and for the release controller.

use std::time::Duration;

use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch},
    core::PartialObjectMeta,
};
use lodesman_release::{
    Document,
    job::{ANNOTATION, Jobs},
};
use serde_json::json;

use super::documents;
use crate::{
    Cluster,
    client::{describe, in_time, status_of},
};

const CONFLICT_PAUSE: Duration = Duration::from_millis(50);

pub struct JobStore {
    api: Api<PartialObjectMeta<DynamicObject>>,
    name: String,
}

impl JobStore {
    pub fn new(cluster: &Cluster, namespace: &str, label: &str) -> Self {
        let (kind, name) = Document::identify(label);
        Self { api: documents::metadata_api(cluster, namespace, kind), name: name.into() }
    }

    /// There are no jobs if the document is missing, or if its annotation is not a JSON object.
    pub async fn read(&self) -> Result<Jobs, String> {
        self.update(|jobs| jobs.clone()).await
    }

    /// Applies `change` by compare-and-swap, so it may be called several times. Nothing is written
    /// if it changes nothing. After an error, the write may still have happened.
    pub async fn update<T>(&self, change: impl Fn(&mut Jobs) -> T) -> Result<T, String> {
        let updating = async {
            loop {
                match self.try_update(&change).await {
                    Err(error) if status_of(&error) == Some(409) => {
                        tokio::time::sleep(CONFLICT_PAUSE).await;
                    }
                    outcome => return outcome.map_err(|error| describe(&error)),
                }
            }
        };
        in_time(updating).await?
    }

    async fn try_update<T>(&self, change: &impl Fn(&mut Jobs) -> T) -> kube::Result<T> {
        let stored = match self.api.get(&self.name).await {
            Err(error) if status_of(&error) == Some(404) => {
                return Ok(change(&mut Jobs::default()));
            }
            stored => stored?,
        };
        let text = stored.annotations().get(ANNOTATION);
        let before = text.and_then(|text| Jobs::parse(text).ok()).unwrap_or_default();
        let mut jobs = before.clone();
        let outcome = change(&mut jobs);
        if jobs != before {
            let patch = json!({ "metadata": {
                "resourceVersion": stored.resource_version(),
                "annotations": { ANNOTATION: jobs.text() },
            } });
            self.api.patch(&self.name, &documents::patch_params(), &Patch::Merge(patch)).await?;
        }
        Ok(outcome)
    }
}
