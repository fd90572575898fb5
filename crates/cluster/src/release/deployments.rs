//! What `lodesman release` does with a Deployment: it reads the release controller's state, and
//! leaves orders on the held pods.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::{join_all, try_join_all};
use k8s_openapi::api::{apps::v1 as apps, core::v1::Pod};
use kube::{ResourceExt, api::ListParams};
use lodesman_objects::{Deployment, Key, Name};
use lodesman_release::canary::{CanaryState, Gate, Request};

use super::{ClusterSite, Replicas, in_time, unless_forbidden};
use crate::{
    client::{describe, status_of},
    deployment::{gates, states, workload},
};

const CONFLICT_LIMIT: usize = 10;

/// The pods of one revision whose gates are shut.
pub struct Held {
    /// The revision's `pod-template-hash`.
    pub revision: Name,
    pub pods: Vec<String>,
}

impl ClusterSite {
    pub async fn deployment(&self, name: &str) -> Result<Arc<Deployment>, String> {
        let key = Key::new(self.namespace.as_str(), name);
        let found = ask(workload::deployment(&self.cluster, &key)).await?;
        found.ok_or_else(|| {
            format!("there is no Deployment {name} in the namespace {}", key.namespace)
        })
    }

    /// `None` if no controller has seen the Deployment. The state of an earlier Deployment with the
    /// same name does not count.
    pub async fn state_of(&self, deployment: &Deployment) -> Result<Option<CanaryState>, String> {
        Ok(self.find_state(deployment).await?.map(|(state, _)| state))
    }

    /// Like [`state_of`](Self::state_of), for a verdict that a pipeline acts on. Anyone may write a
    /// ConfigMap in a namespace of their own, so one that may not be a controller's is an error.
    pub async fn trusted_state_of(
        &self,
        deployment: &Deployment,
    ) -> Result<Option<CanaryState>, String> {
        match self.find_state(deployment).await? {
            Some((_, false)) => Err(
                "the release's state was found, but nothing shows that a release controller wrote it; \
                 name the controller's namespace with --controller-namespace"
                    .into(),
            ),
            found => Ok(found.map(|(state, _)| state)),
        }
    }

    /// The newest state, and whether it is known to be in a controller's namespace.
    async fn find_state(
        &self,
        deployment: &Deployment,
    ) -> Result<Option<(CanaryState, bool)>, String> {
        let mut states = ask(self.states(Some(&self.namespace))).await.map_err(|cause| {
            format!("the release's state cannot be read (--controller-namespace may help): {cause}")
        })?;
        states.retain(|(_, state)| state.uid == deployment.uid);
        let homes = match self.controller_namespace() {
            Some(namespace) => vec![namespace.to_owned()],
            None if states.is_empty() => return Ok(None),
            None => self.controller_namespaces(deployment).await?,
        };
        states.retain(|(home, _)| homes.is_empty() || homes.contains(home));
        let newest = states.into_iter().map(|(_, it)| it).max_by_key(|it| (it.seen, it.renewed));
        Ok(newest.map(|state| (state, !homes.is_empty())))
    }

    /// Where release controllers run, according to what a stranger cannot write: the cluster's
    /// webhooks, or else the label that a webhook has put on the Deployment's own pods.
    async fn controller_namespaces(&self, deployment: &Deployment) -> Result<Vec<String>, String> {
        let registered = unless_forbidden(gates::holders(&self.cluster)).await?.unwrap_or_default();
        if !registered.is_empty() {
            return Ok(registered);
        }
        let pods = unless_forbidden(workload::pods(&self.cluster, deployment)).await?;
        let pods = pods.iter().flatten();
        Ok(pods.filter_map(|pod| pod.labels().get(gates::HOLDER_LABEL).cloned()).collect())
    }

    /// The held pods of the Deployment's current revision, if it has any.
    pub async fn held(&self, deployment: &Deployment) -> Result<Option<Held>, String> {
        let revisions = ask(workload::revisions(&self.cluster, deployment)).await?;
        let current = revisions.into_iter().find(|each| each.number == deployment.revision);
        let Some(revision) = current.map(|current| current.hash) else { return Ok(None) };
        let pods = self.held_pods(deployment, &revision).await?;
        Ok((!pods.is_empty()).then_some(Held { revision, pods }))
    }

    pub async fn held_pods(
        &self,
        deployment: &Deployment,
        revision: &str,
    ) -> Result<Vec<String>, String> {
        Ok(self.shut(deployment, revision).await?.iter().map(ResourceExt::name_any).collect())
    }

    /// Writes the request on each held pod of the revision. A pod that changes meanwhile is read
    /// again, so that a gate that has just been opened is never shut.
    pub async fn order(
        &self,
        deployment: &Deployment,
        revision: &str,
        request: &Request,
    ) -> Result<(), String> {
        let lacks_it = |pod: &&Pod| {
            workload::summary(pod).is_some_and(|pod| pod.request.as_ref() != Some(request))
        };
        for _ in 0..CONFLICT_LIMIT {
            let pods = self.shut(deployment, revision).await?;
            let writes =
                pods.iter().filter(lacks_it).map(|pod| gates::order(&self.cluster, pod, request));
            let outcomes = in_time(join_all(writes)).await?;
            let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
            match errors.iter().find(|error| !matches!(status_of(error), Some(404 | 409))) {
                Some(error) => return Err(describe(error)),
                None if errors.is_empty() => return Ok(()),
                None => {}
            }
        }
        Err(format!("the pods of {} keep changing, so not all have the order", deployment.key.name))
    }

    pub async fn open_gates(&self, pods: &[String]) -> Result<(), String> {
        let key = |pod: &String| Key::new(self.namespace.as_str(), pod.as_str());
        ask(gates::open_each(&self.cluster, &Vec::from_iter(pods.iter().map(key)))).await
    }

    pub(super) async fn named_state(&self, name: &str) -> Result<CanaryState, String> {
        let deployment = self.deployment(name).await?;
        if !deployment.wants_canary() {
            return Err(not_annotated(&deployment.key));
        }
        self.state_of(&deployment).await?.ok_or_else(|| {
            format!("no release controller has seen the Deployment {name}; the chart runs one with releases.enabled")
        })
    }

    /// The states of the namespace's Deployments that have or had a release. Somebody who only
    /// releases Ingresses may have no right to read them, and is not bothered with that.
    pub(super) async fn released_states(&self) -> Result<Vec<CanaryState>, String> {
        let mut states = self.with_releases(Some(&self.namespace)).await?;
        if states.is_empty() {
            return Ok(states);
        }
        let uids = self.uids_of(&states).await?;
        states.retain(|state| uids.iter().any(|uid| **uid == *state.uid));
        // A controller that was moved to another namespace leaves its old states behind.
        states.sort_by_key(|state| (state.seen, state.renewed));
        let newest = states.into_iter().map(|state| (state.deployment.clone(), state));
        Ok(newest.collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// The uids of the Deployments that exist now. One list is cheaper than a read of each, but the
    /// chart's role for releasers allows only the reads.
    async fn uids_of(&self, states: &[CanaryState]) -> Result<Vec<String>, String> {
        let api = self.cluster.api::<apps::Deployment>(Some(&self.namespace));
        if let Some(all) = unless_forbidden(api.list_metadata(&ListParams::default())).await? {
            return Ok(all.iter().filter_map(ResourceExt::uid).collect());
        }
        let reads = try_join_all(states.iter().map(|it| api.get_metadata_opt(&it.deployment)));
        Ok(unless_forbidden(reads)
            .await?
            .iter()
            .flatten()
            .flatten()
            .filter_map(ResourceExt::uid)
            .collect())
    }

    pub(super) async fn with_releases(&self, of: Option<&str>) -> Result<Vec<CanaryState>, String> {
        let found = unless_forbidden(self.states(of)).await?.unwrap_or_default();
        let states = found.into_iter().map(|(_, state)| state);
        Ok(states.filter(|state| state.current.is_some() || !state.history.is_empty()).collect())
    }

    async fn states(&self, of: Option<&str>) -> kube::Result<Vec<(String, CanaryState)>> {
        states::list(&self.cluster, self.controller_namespace(), of).await
    }

    fn controller_namespace(&self) -> Option<&str> {
        match &self.replicas {
            Replicas::Labelled(within) => within.as_deref(),
            Replicas::Named(_) => None,
        }
    }

    async fn shut(&self, deployment: &Deployment, revision: &str) -> Result<Vec<Pod>, String> {
        let mut pods = ask(workload::pods(&self.cluster, deployment)).await?;
        pods.retain(|pod| {
            workload::summary(pod)
                .is_some_and(|it| it.gate == Gate::Shut && *it.revision == *revision)
        });
        Ok(pods)
    }
}

/// Says that the Deployment asks for no canary, and how to change that.
pub fn not_annotated(Key { namespace, name }: &Key) -> String {
    format!(
        "the Deployment {name} is not annotated for canaries; to change that: \
         kubectl annotate deployment {name} -n {namespace} --overwrite lodesman/canary=true"
    )
}

async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    in_time(request).await?.map_err(|error| describe(&error))
}
