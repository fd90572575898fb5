//! Reads a cluster once, for the commands that answer questions about it.
//!
//! Their users often may not read storage or devices, which most pods do not need. So a refusal of
//! those kinds is reported with the objects, and the command decides whether it matters.

use lodesman_objects::{Change, Kind};
use tokio::{sync::mpsc, task::JoinSet};

use super::{devices, message::News, required};
use crate::{
    Cluster,
    scheduler::{newer_server::warn_if_newer, rights::Unproved},
    watch::Update,
};

const STORAGE: &[Kind] = &[
    Kind::PersistentVolumeClaim,
    Kind::PersistentVolume,
    Kind::StorageClass,
    Kind::CSIDriver,
    Kind::CSINode,
    Kind::CSIStorageCapacity,
    Kind::VolumeAttachment,
];

pub struct Listing {
    /// If a kind of storage was refused, this has no storage at all, so that no claim is judged on
    /// a part of the facts. The same goes for devices.
    pub changes: Vec<Change>,
    pub refused: Refused,
}

/// The kinds that it was forbidden to list.
#[derive(Clone, Debug, Default)]
pub struct Refused {
    pub storage: Vec<Kind>,
    pub devices: Vec<Kind>,
}

/// Reads every object that bears on scheduling, once. It writes nothing.
pub async fn snapshot(cluster: &Cluster) -> Result<Listing, String> {
    let ((sender, mut messages), mut tasks) = (mpsc::channel(1), JoinSet::new());
    let mut awaited = required::start(cluster, &sender, None, &mut tasks);
    let device_kinds = devices::list(cluster, &sender, &mut tasks);
    awaited.extend(device_kinds);
    warn_if_newer(cluster.clone()).await;
    let (mut read, mut refused) = (Vec::new(), Refused::default());
    while !awaited.is_empty()
        && let Some(message) = messages.recv().await
    {
        // A kind's first message is either its list or the reason that there is none.
        let (kind, is_first) = (message.kind, awaited.remove(&message.kind));
        match message.news {
            News::Update(Update::Changed { .. }) => read.push(message),
            _ if !is_first => {}
            News::Update(Update::Unlisted { is_forbidden: true, .. })
                if STORAGE.contains(&kind) =>
            {
                refused.storage.push(kind);
            }
            News::Unavailable(Unproved::Forbidden { .. }) => refused.devices.push(kind),
            News::Unavailable(Unproved::NotServed(_)) => {}
            News::Update(Update::Unlisted { cause, .. })
            | News::Unavailable(Unproved::Unknown(cause)) => return Err(cause),
        }
    }
    for (refused, group) in [(&mut refused.storage, STORAGE), (&mut refused.devices, &device_kinds)]
    {
        refused.sort();
        read.retain(|message| refused.is_empty() || !group.contains(&message.kind));
    }
    Ok(Listing { changes: read.into_iter().flat_map(|it| it.changes()).collect(), refused })
}
