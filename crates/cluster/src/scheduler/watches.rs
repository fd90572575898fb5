//! Watches every kind of object that affects scheduling, and merges the watches into one stream of
//! changes for the driver.

use std::fmt::Debug;

use k8s_openapi::api::{
    apps::v1 as apps, core::v1 as core, policy::v1 as policy, storage::v1 as storage,
};
use kube::Resource;
use lodesman_objects::{Change, Convert, Kind, Object, ObjectRef};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, task::JoinSet};

use super::trimmed::Trimmed;
use crate::{
    Cluster,
    watch::{Tolerant, Update, Watch, domain_object},
};

const BACKLOG: usize = 256;
/// Selects the pods that still use resources. When a pod ends, the watch reports it as deleted.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Reads every object that bears on scheduling, once. It writes nothing.
pub async fn snapshot(cluster: &Cluster) -> Result<Vec<Change>, String> {
    let (mut watches, mut changes) = (Watches::start(cluster), Vec::new());
    while !watches.is_synced() {
        let message = watches.next().await;
        if let Update::Unlisted { cause, .. } = message.update {
            return Err(cause);
        }
        changes.extend(message.changes());
    }
    Ok(changes)
}

/// The running watches. Each starts with a consistent list, which holds all that was written before
/// [`Watches::start`].
pub(super) struct Watches {
    cluster: Cluster,
    sender: mpsc::Sender<Message>,
    messages: mpsc::Receiver<Message>,
    tasks: JoinSet<()>,
    listed: usize,
}

pub(super) struct Message {
    kind: Kind,
    update: Update<Object>,
}

impl Watches {
    pub fn start(cluster: &Cluster) -> Self {
        let (sender, messages) = mpsc::channel(BACKLOG);
        let mut watches =
            Self { cluster: cluster.clone(), sender, messages, tasks: JoinSet::new(), listed: 0 };
        watches.watch::<core::Pod, Trimmed<_, _>>(Some(UNFINISHED));
        watches.watch::<core::Node, Trimmed<_, _>>(None);
        watches.watch::<core::Namespace, Trimmed<_, _>>(None);
        watches.watch::<core::Service, Trimmed<_, _>>(None);
        watches.watch::<core::ReplicationController, Trimmed<_, _>>(None);
        watches.watch::<apps::ReplicaSet, Trimmed<_, _>>(None);
        watches.watch::<apps::StatefulSet, Trimmed<_, _>>(None);
        watches.watch::<policy::PodDisruptionBudget, Trimmed<_, _>>(None);
        watches.watch_whole::<core::PersistentVolumeClaim>();
        watches.watch_whole::<core::PersistentVolume>();
        watches.watch_whole::<storage::StorageClass>();
        watches.watch_whole::<storage::CSIDriver>();
        watches.watch_whole::<storage::CSINode>();
        watches.watch_whole::<storage::CSIStorageCapacity>();
        watches.watch_whole::<storage::VolumeAttachment>();
        watches
    }

    /// Whether every kind's first list has been handed out.
    pub fn is_synced(&self) -> bool {
        self.listed == self.tasks.len()
    }

    pub async fn next(&mut self) -> Message {
        match self.messages.recv().await {
            Some(message) => self.count(message),
            None => std::future::pending().await,
        }
    }

    pub fn try_next(&mut self) -> Option<Message> {
        self.messages.try_recv().ok().map(|message| self.count(message))
    }

    fn count(&mut self, message: Message) -> Message {
        let is_first = matches!(message.update, Update::Changed { is_first_list: true, .. });
        self.listed += usize::from(is_first);
        message
    }

    /// Watches a kind without trimming it. The storage kinds need that, because their annotations
    /// matter.
    fn watch_whole<K>(&mut self)
    where
        K: Convert + Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + 'static,
    {
        self.watch::<K, K>(None);
    }

    fn watch<K, Via>(&mut self, fields: Option<&str>)
    where
        K: Convert + Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
        Via: DeserializeOwned + Into<K> + Clone + Debug + Send + 'static,
    {
        let mut watch = Watch::new(self.cluster.global::<Tolerant<K, Via>>());
        if let Some(fields) = fields {
            watch = watch.fields(fields);
        }
        self.tasks.spawn(watch.run(
            |guarded| domain_object(guarded.into_inner()?),
            |update| Message { kind: K::AS, update },
            self.sender.clone(),
        ));
    }
}

impl Message {
    pub fn changes(self) -> impl Iterator<Item = Change> {
        let objects = match self.update {
            Update::Changed { objects, .. } => objects,
            Update::Unlisted { .. } => Vec::new(),
        };
        objects.into_iter().map(move |(key, object)| match object {
            Some(object) => Change::Put(object),
            None => Change::Delete(ObjectRef::new(self.kind, key)),
        })
    }
}
