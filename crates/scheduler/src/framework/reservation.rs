//! The reservation protocol, for what must be written to the cluster before a pod is bound.
//!
//! It takes the place of kube-scheduler's Reserve, PreBind and Unreserve, and has four stages:
//!
//! 1. **Reserve.** Once a node is chosen, [`Plugin::reserve`](super::Plugin::reserve) sets aside
//!    what the pod needs there, such as a volume for each claim, and returns a [`Reservation`].
//! 2. **Writes.** The scheduler's caller sends the reservation's [`Write`]s to the API server.
//! 3. **Ready.** The pod waits until the watches show that the writes have had their effect.
//! 4. **Release.** The reservation ends when the pod is seen on a node, is deleted, or fails.
//!
//! A pod may have reservations from several plugins, and is bound only when all of them are ready.

use std::time::Duration;

use lodesman_objects::ObjectRef;
use serde_json::Value;

use crate::cache::Cache;

/// What one plugin has set aside for one pod. It holds all that it needs, so it outlives a reload
/// of the profile that made it.
pub(crate) trait Reservation: Send {
    /// The writes to make, in order. The first that fails ends the attempt.
    fn writes(&self) -> Vec<Write>;

    /// Whether the pod may be bound. This is asked once the writes are made, and again whenever an
    /// object that it waits for changes.
    fn ready(&self, cache: &Cache) -> Readiness;

    /// Takes the reservation out of the cache. Returns whether that frees something for other pods,
    /// in which case the pods that this plugin rejected are tried again.
    fn release(self: Box<Self>, cache: &mut Cache) -> bool;

    /// Ends the reservation in a simulation, where nothing is written: it changes the cached objects
    /// as the writes and the cluster's controllers would have.
    fn simulate(self: Box<Self>, cache: &mut Cache);
}

pub(crate) enum Readiness {
    Ready,
    Waiting {
        /// A change to one of these objects may end the wait.
        objects: Vec<ObjectRef>,
        /// How long the pod may wait in all, counted from the end of its writes.
        timeout: Duration,
        timeout_message: &'static str,
    },
    /// More waiting cannot help, for this reason.
    Failed(String),
}

/// A change to one object, which must be stored before a pod is bound.
#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    /// The API path of the object or of a subresource, such as `/api/v1/persistentvolumes/data`.
    pub path: String,
    /// A strategic merge patch. It should hold the `resourceVersion` on which the choice was based,
    /// so that the API server refuses it if someone else has changed the object since.
    pub patch: Value,
    /// A JSON pointer to the field that shows whether the patch was applied. After a conflict or a
    /// lost answer, the write counts as made if the stored object has the patch's value there.
    pub proof: &'static str,
}
