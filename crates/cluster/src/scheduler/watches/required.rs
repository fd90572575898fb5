//! The kinds that must be listed before any pod is placed, and their watches.

use std::{collections::BTreeSet, fmt::Debug};

use futures_util::future::BoxFuture;
use k8s_openapi::api::{
    apps::v1 as apps, core::v1 as core, policy::v1 as policy, storage::v1 as storage,
};
use kube::{Resource, api::ApiResource};
use lodesman_objects::{Convert, Kind, convert::Watched};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc::Sender, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::message::{Message, News};
use crate::{
    Cluster,
    scheduler::{checked::Checked, rights::Unproved, trimmed::Trimmed},
    watch::{Refusal, Tolerant, Watch, domain_object},
};

/// Selects the pods that still use resources. When a pod ends, the watch reports it as deleted.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

struct Source {
    kind: Kind,
    resource: ApiResource,
    /// Runs the watch. The flag says whether a refusal ends it.
    watch: fn(&Cluster, Sender<Message>, bool) -> BoxFuture<'static, Option<Refusal>>,
}

fn sources() -> Vec<Source> {
    vec![
        source::<Watched<core::Pod>, Trimmed<_, _>>(),
        source::<core::Node, Trimmed<_, _>>(),
        source::<core::Namespace, Trimmed<_, _>>(),
        source::<core::Service, Trimmed<_, _>>(),
        source::<core::ReplicationController, Trimmed<_, _>>(),
        source::<apps::ReplicaSet, Trimmed<_, _>>(),
        source::<apps::StatefulSet, Trimmed<_, _>>(),
        source::<policy::PodDisruptionBudget, Trimmed<_, _>>(),
        // The storage kinds are not trimmed, because their annotations matter.
        source::<Watched<core::PersistentVolumeClaim>, Checked<_>>(),
        source::<Watched<core::PersistentVolume>, Checked<_>>(),
        source::<Watched<storage::StorageClass>, Checked<_>>(),
        source::<Watched<storage::CSIDriver>, Checked<_>>(),
        source::<Watched<storage::CSINode>, Checked<_>>(),
        source::<Watched<storage::CSIStorageCapacity>, Checked<_>>(),
        source::<Watched<storage::VolumeAttachment>, Checked<_>>(),
    ]
}

pub(in crate::scheduler) fn required_resources() -> Vec<ApiResource> {
    sources().into_iter().map(|source| source.resource).collect()
}

/// Starts the watches, and returns their kinds. With `on_refusal`, a watch that is refused cancels
/// it and ends.
pub(super) fn start(
    cluster: &Cluster,
    sender: &Sender<Message>,
    on_refusal: Option<&CancellationToken>,
    tasks: &mut JoinSet<()>,
) -> BTreeSet<Kind> {
    let start = |Source { kind, resource, watch }| {
        let watch = watch(cluster, sender.clone(), on_refusal.is_some());
        let on_refusal = on_refusal.cloned();
        tasks.spawn(async move {
            if let Some((refusal, refused)) = watch.await.zip(on_refusal) {
                let cause = Unproved::of(refusal, "list or watch", &resource);
                tracing::warn!("giving up the Lease: {cause}");
                refused.cancel();
            }
        });
        kind
    };
    sources().into_iter().map(start).collect()
}

/// The objects are parsed as a `Via`, which may leave fields out.
fn source<K, Via>() -> Source
where
    K: Convert + Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
    Via: DeserializeOwned + Into<K> + Clone + Debug + Send + 'static,
{
    Source {
        kind: K::AS,
        resource: ApiResource::erase::<K>(&()),
        watch: |cluster, sender, ends_on_refusal| {
            let mut watch = Watch::new(cluster.global::<Tolerant<K, Via>>());
            if K::AS == Kind::Pod {
                watch = watch.fields(UNFINISHED);
            }
            let read = |guarded: Tolerant<K, Via>| domain_object(guarded.into_inner()?);
            let wrap = |update| Message::new(K::AS, News::Update(update));
            Box::pin(async move {
                if ends_on_refusal {
                    return watch.run_until_refused(read, wrap, sender).await;
                }
                watch.run(read, wrap, sender).await;
                None
            })
        },
    }
}
