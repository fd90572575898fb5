//! What every replica of the controller remembers: the annotated Deployments, their states, and
//! the pods that are held. Nothing is kept about other Deployments or pods.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::join4;
use k8s_openapi::api::{
    apps::v1 as apps,
    core::v1::{ConfigMap, Pod},
};
use lodesman_objects::{Deployment, Key, Name};
use lodesman_release::canary::{CanaryState, fingerprint};
use parking_lot::RwLock;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use crate::{
    Cluster,
    deployment::{gates, states, workload},
    watch::{Tolerant, Update, Watch},
};

#[derive(Default)]
pub(super) struct Cache {
    pub known: RwLock<Known>,
    /// Wakes the leader.
    pub changed: Notify,
    /// Cancelled once each watch has given its first list.
    pub synced: CancellationToken,
}

#[derive(Default)]
pub(super) struct Known {
    /// Each with its fingerprint.
    pub deployments: HashMap<Key, (Arc<Deployment>, String)>,
    /// By the key of their ConfigMap, and without the history that only people read.
    states: HashMap<Key, CanaryState>,
    /// The name of each held pod's Deployment.
    held: HashMap<Key, Name>,
    namespace: Name,
}

enum Message {
    Deployments(Update<(Arc<Deployment>, String)>),
    States(Update<CanaryState>),
    Held(Update<Name>),
}

impl Cache {
    /// Keeps the cache in step with the cluster, for as long as it is polled.
    pub async fn follow(&self, cluster: &Cluster, namespace: &str, scope: Option<&str>) {
        self.known.write().namespace = namespace.into();
        let (sender, mut messages) = mpsc::channel(64);
        let read = |object: Tolerant<apps::Deployment>| {
            let deployment = workload::read_deployment(object.into_inner()?)?;
            deployment.wants_canary().then(|| (deployment.clone(), fingerprint(&deployment)))
        };
        let deployments = Watch::new(cluster.api(scope)).sparse();
        let deployments = deployments.run(read, Message::Deployments, sender.clone());
        let read = |map: ConfigMap| states::read(&map).ok().map(abridged);
        let states = Watch::new(cluster.api(Some(namespace))).labels(&states::selector(scope));
        let states = states.sparse().run(read, Message::States, sender.clone());
        let read = |pod: Tolerant<Pod>| {
            let pod = pod.into_inner().filter(gates::is_shut)?;
            workload::origin(&pod.metadata).map(|(deployment, _)| Name::from(deployment))
        };
        let label = format!("{}={namespace}", gates::HOLDER_LABEL);
        let held = Watch::new(cluster.api(scope)).labels(&label).sparse();
        let held = held.run(read, Message::Held, sender);
        let applying = async {
            let mut lists = 0;
            while let Some(message) = messages.recv().await {
                let mut known = self.known.write();
                lists += usize::from(match message {
                    Message::Deployments(update) => update.apply_to(&mut known.deployments),
                    Message::States(update) => update.apply_to(&mut known.states),
                    Message::Held(update) => update.apply_to(&mut known.held),
                });
                if lists == 3 {
                    self.synced.cancel();
                }
                self.changed.notify_one();
            }
        };
        join4(deployments, states, held, applying).await;
    }
}

impl Known {
    /// `None` also if the state is that of an earlier Deployment with the same name.
    pub fn state_of(&self, deployment: &Deployment) -> Option<&CanaryState> {
        let key = Key::new(self.namespace.clone(), states::name_for(&deployment.key));
        self.states.get(&key).filter(|state| state.uid == deployment.uid)
    }

    pub fn states(&self) -> impl Iterator<Item = &CanaryState> {
        self.states.values()
    }

    /// The Deployments that have changed since they were last attended to, have a held pod, or have
    /// left their state behind. One may be named more than once.
    pub fn unsettled(&self) -> impl Iterator<Item = Key> {
        let changed = self.deployments.iter().filter(|(_, (deployment, fingerprint))| {
            self.state_of(deployment).is_none_or(|state| state.settled != *fingerprint)
        });
        let holding =
            self.held.iter().map(|(pod, name)| Key::new(pod.namespace.clone(), name.clone()));
        let stored = self.states().map(|it| Key::new(it.namespace.clone(), it.deployment.clone()));
        let gone = stored.filter(|key| !self.deployments.contains_key(key));
        changed.map(|(key, _)| key.clone()).chain(holding).chain(gone)
    }
}

fn abridged(mut state: CanaryState) -> CanaryState {
    state.history = state.history.pop().into_iter().collect();
    for attempt in state.history.iter_mut().chain(&mut state.current) {
        attempt.marks = Vec::new();
    }
    state.findings = Vec::new();
    state
}
