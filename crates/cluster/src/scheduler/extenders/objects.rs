//! Gets the whole Pods and Nodes that extenders are sent. The scheduler itself keeps only the few
//! fields that it needs.

use std::{hash::BuildHasher, sync::Arc};

use foldhash::HashMap;
use k8s_openapi::api::core::v1 as core;
use lodesman_objects::{Name, Pod};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
    time::{Duration, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Cluster,
    client::describe,
    watch::{Tolerant, Update, Watch},
};

/// The limit for one read from the API server. Scheduling stands still meanwhile.
const FETCH_TIME: Duration = Duration::from_secs(10);

/// A whole object, as JSON.
pub type Whole = Arc<RawValue>;

// One thread owns the scheduler, so these futures need not be `Send`.
/// A source of whole objects: a cluster, or manifest files.
#[expect(async_fn_in_trait)]
pub trait WholeObjects {
    async fn pod(&self, pod: &Pod) -> Result<Whole, String>;

    async fn nodes(&self, names: &[Name]) -> Result<Vec<Whole>, String>;
}

/// Whole objects from a cluster. A pod is read when it is needed, and a watch of the nodes starts
/// when the first is needed.
pub struct ClusterObjects {
    cluster: Cluster,
    /// The pod that was read last, so that the calls of one cycle share one read.
    last_pod: Mutex<Option<(Pod, Whole)>>,
    nodes: Arc<Nodes>,
    watch: Mutex<JoinSet<()>>,
}

#[derive(Default)]
struct Nodes {
    /// Each node, if we keep it, and a hash of the fields that an extender is likely to read.
    by_name: Mutex<HashMap<Name, (Option<Whole>, u64)>>,
    listed: CancellationToken,
    changed: Notify,
}

impl ClusterObjects {
    pub fn new(cluster: &Cluster) -> Self {
        let (last_pod, nodes, watch) = Default::default();
        Self { cluster: cluster.clone(), last_pod, nodes, watch }
    }

    /// Drops the remembered pod, so that the next call reads it afresh.
    pub(in crate::scheduler) fn forget_pod(&self) {
        self.last_pod.lock().take();
    }

    /// Waits until a node's labels, annotations or conditions change. The scheduler's own watch
    /// does not report the last two, because no plugin reads them.
    pub(in crate::scheduler) async fn node_changed(&self) {
        self.nodes.changed.notified().await;
    }

    /// Starts the watch, unless it runs already. Without `keeps_them` it only notices changes.
    pub(super) fn watch_nodes(&self, keeps_them: bool) {
        let mut tasks = self.watch.lock();
        if !tasks.is_empty() {
            return;
        }
        let (sender, mut updates) = mpsc::channel(16);
        let watch = Watch::new(self.cluster.global::<Tolerant<core::Node>>());
        tasks.spawn(watch.run(
            move |node| Some(keep(node.into_inner()?, keeps_them)),
            |update| update,
            sender,
        ));
        let nodes = self.nodes.clone();
        tasks.spawn(async move {
            while let Some(update) = updates.recv().await {
                nodes.apply(update);
            }
        });
    }
}

impl WholeObjects for ClusterObjects {
    async fn pod(&self, pod: &Pod) -> Result<Whole, String> {
        if let Some((_, whole)) = self.last_pod.lock().as_ref().filter(|(last, _)| last == pod) {
            return Ok(whole.clone());
        }
        let api = self.cluster.api::<core::Pod>(Some(&pod.key.namespace));
        let mut found = fetch(&pod.key.to_string(), api.get(&pod.key.name)).await?;
        if found.metadata.uid.as_deref() != pod.uid.as_deref() {
            return Err(format!("cannot read {} for an extender: it was replaced", pod.key));
        }
        found.metadata.managed_fields = None;
        let whole = whole(&found)?;
        *self.last_pod.lock() = Some((pod.clone(), whole.clone()));
        Ok(whole)
    }

    async fn nodes(&self, names: &[Name]) -> Result<Vec<Whole>, String> {
        self.watch_nodes(true);
        let listed = timeout(FETCH_TIME, self.nodes.listed.cancelled()).await;
        listed.map_err(|_| "the nodes are not yet listed for the extenders")?;
        let mut all = Vec::with_capacity(names.len());
        for name in names {
            let known = self.nodes.by_name.lock().get(name).and_then(|(whole, _)| whole.clone());
            all.push(match known {
                Some(whole) => whole,
                // The scheduler's own watch may be ahead of this one.
                None => whole(&fetch(name, self.cluster.global::<core::Node>().get(name)).await?)?,
            });
        }
        Ok(all)
    }
}

impl Nodes {
    fn apply(&self, update: Update<(Option<Whole>, u64)>) {
        let Update::Changed { objects, .. } = update else { return };
        let mut by_name = self.by_name.lock();
        for (key, node) in objects {
            let digest = node.as_ref().map(|(_, digest)| *digest);
            let former = match node {
                Some(node) => by_name.insert(key.name, node),
                None => by_name.remove(&key.name),
            };
            if former.zip(digest).is_some_and(|((_, former), digest)| former != digest) {
                self.changed.notify_one();
            }
        }
        self.listed.cancel();
    }
}

fn keep(mut node: core::Node, is_wanted: bool) -> (Option<Whole>, u64) {
    node.metadata.managed_fields = None;
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let conditions: Vec<_> = conditions.map(|each| (&each.type_, &each.status)).collect();
    let watched = (&node.metadata.labels, &node.metadata.annotations, conditions);
    let digest = foldhash::fast::FixedState::default().hash_one(watched);
    (is_wanted.then(|| whole(&node).ok()).flatten(), digest)
}

async fn fetch<K>(name: &str, request: impl Future<Output = kube::Result<K>>) -> Result<K, String> {
    let cause = match timeout(FETCH_TIME, request).await {
        Ok(Ok(found)) => return Ok(found),
        Ok(Err(error)) => describe(&error),
        Err(_) => "the API server did not answer in time".into(),
    };
    Err(format!("cannot read {name} for an extender: {cause}"))
}

fn whole(object: &impl Serialize) -> Result<Whole, String> {
    to_raw_value(object).map(Arc::from).map_err(|cause| cause.to_string())
}
