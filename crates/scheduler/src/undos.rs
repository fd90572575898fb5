//! Keeps the reservations of failed pods until what they wrote is undone.
//!
//! Such a reservation still holds its devices. It is released only when its writes can no longer
//! land, the undo is made, and the watch has caught up with both. Otherwise a device that the API
//! server shows as taken could be given to another pod.

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;
use lodesman_objects::{Key, Name, ObjectRef};

use crate::{
    cache::Cache,
    framework::{Reservation, Undo},
    plugins::PluginId,
};

/// How long after an undo has failed it is tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// A pod's key and UID.
pub(crate) type PodIdentity = (Key, Option<Name>);
pub(crate) type Ended = Vec<(PluginId, Box<dyn Reservation>)>;

#[derive(Default)]
pub(crate) struct Undos {
    next_id: u64,
    by_id: HashMap<u64, Abandoned>,
    /// Those that wait for the pod's own writes to end, so that no write can land after its undo.
    behind_writes: HashMap<PodIdentity, Vec<u64>>,
    due: BTreeSet<(Duration, u64)>,
    /// Those that are undone, with the version of each object that the watch has yet to reach.
    unseen: Vec<(u64, Vec<(ObjectRef, Name)>)>,
}

struct Abandoned {
    plugin: PluginId,
    reservation: Box<dyn Reservation>,
    undos: Vec<Undo>,
}

/// The undos of one reservation. [`Scheduler::undo_ended`](crate::Scheduler::undo_ended) must follow.
pub struct UndoTask {
    pub id: u64,
    pub undos: Vec<Undo>,
}

impl Undos {
    /// `writer` is the pod whose writes are still being made, if they are.
    pub fn add(
        &mut self,
        plugin: PluginId,
        reservation: Box<dyn Reservation>,
        undos: Vec<Undo>,
        writer: Option<PodIdentity>,
    ) {
        self.next_id += 1;
        self.by_id.insert(self.next_id, Abandoned { plugin, reservation, undos });
        match writer {
            Some(pod) => self.behind_writes.entry(pod).or_default().push(self.next_id),
            None => _ = self.due.insert((Duration::ZERO, self.next_id)),
        }
    }

    pub fn writes_ended(&mut self, pod: &Key, uid: &Option<Name>) {
        if !self.behind_writes.is_empty() {
            let ids = self.behind_writes.remove(&(pod.clone(), uid.clone())).unwrap_or_default();
            self.due.extend(ids.into_iter().map(|id| (Duration::ZERO, id)));
        }
    }

    pub fn next_due(&self) -> Option<Duration> {
        self.due.first().map(|(due, _)| *due)
    }

    pub fn next_task(&mut self, now: Duration) -> Option<UndoTask> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, id) = self.due.pop_first()?;
        Some(UndoTask { id, undos: self.by_id.get(&id)?.undos.clone() })
    }

    pub fn retry(&mut self, id: u64, now: Duration) {
        self.due.insert((now + RETRY_PAUSE, id));
    }

    /// `versions` has one entry for each undo, which is `None` if the object is gone.
    pub fn await_watch(&mut self, id: u64, versions: Vec<Option<Name>>) {
        let Some(abandoned) = self.by_id.get(&id) else { return };
        let objects = abandoned.undos.iter().map(|undo| undo.object.clone());
        let awaited =
            objects.zip(versions).filter_map(|(object, version)| Some((object, version?)));
        self.unseen.push((id, awaited.collect()));
    }

    /// Takes out the reservations whose undo the cache now shows.
    pub fn take_seen(&mut self, cache: &Cache) -> Ended {
        let is_seen = |(object, version): &(ObjectRef, Name)| {
            cache.version(object).is_none_or(|cached| is_at_least(cached, version))
        };
        let seen = self.unseen.extract_if(.., |(_, awaited)| awaited.iter().all(is_seen));
        let seen = seen.filter_map(|(id, _)| self.by_id.remove(&id));
        seen.map(|each| (each.plugin, each.reservation)).collect()
    }

    /// Takes out the reservations that are due, for a simulation to end them.
    pub fn take_due(&mut self) -> Ended {
        let due = std::mem::take(&mut self.due).into_iter();
        let due = due.filter_map(|(_, id)| self.by_id.remove(&id));
        due.map(|each| (each.plugin, each.reservation)).collect()
    }
}

/// A watch that lists afresh skips versions, so equality is not enough. The `resourceVersion`s of
/// one kind are rising decimal numbers without leading zeros.
fn is_at_least(cached: &str, awaited: &str) -> bool {
    (cached.len(), cached) >= (awaited.len(), awaited)
}
