//! The reservation protocol, for what must be written to the cluster before a pod is bound.
//!
//! It takes the place of kube-scheduler's Reserve, PreBind and Unreserve, and has four stages:
//!
//! 1. **Reserve.** Once a node is chosen, [`Plugin::reserve`](super::Plugin::reserve) sets aside
//!    what the pod needs there, such as a volume for each claim, and returns a [`Reservation`].
//! 2. **Writes.** The scheduler's caller sends the reservation's [`Write`]s to the API server.
//! 3. **Ready.** The pod waits until the watches show that the writes have had their effect.
//! 4. **Release.** The reservation ends when the pod is seen on a node, is deleted, or fails.
//!    If the pod is not bound, the reservation may first ask for [`Undo`]s. It then lasts until
//!    those are made and the watches show them.
//!
//! A pod may have reservations from several plugins, and is bound only when all of them are ready.

use std::{sync::Arc, time::Duration};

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

    /// Is called once, when the pod no longer needs the reservation. Its writes may have been made in
    /// full, in part or not at all. `release` follows when the undos that this returns are over.
    fn abandon(&self, _is_bound: bool, _cache: &mut Cache) -> Vec<Undo> {
        Vec::new()
    }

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
    pub verb: Verb,
    /// The API path of the object or of a subresource, such as `/api/v1/persistentvolumes/data`.
    pub path: String,
    /// A strategic merge patch. It should hold the `resourceVersion` on which the choice was based,
    /// so that the API server refuses it if someone else has changed the object since.
    pub patch: Value,
    /// A JSON pointer to the field that shows whether the patch was applied. After a conflict or a
    /// lost answer, the write counts as made if the stored object has the patch's value there.
    /// If that value is a list, the stored list must hold its items.
    pub proof: &'static str,
}

/// How a [`Write`] is sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Patch,
    /// Patches the object of the write before this one. The patch gets the `uid` and the
    /// `resourceVersion` that the object had after that write.
    PatchAgain,
    /// Patches a field that the API server drops in silence while this feature gate is off. The
    /// write fails unless the answer shows its proof.
    PatchGated(&'static str),
    /// Creates the object that will have the path. The patch is the whole object.
    Create,
    /// Deletes the object. The patch is the `DeleteOptions`, which should have preconditions.
    Delete,
}

/// Takes back what a reservation may have written to one object.
#[derive(Clone)]
pub struct Undo {
    pub object: ObjectRef,
    /// The object's API path.
    pub path: String,
    pub correction: Arc<Correction>,
}

/// Is given an object as it is stored, and returns the write that undoes ours, if one is needed. That
/// write must be conditional on the stored `resourceVersion`.
type Correction = dyn Fn(&Value) -> Option<Write> + Send + Sync;
