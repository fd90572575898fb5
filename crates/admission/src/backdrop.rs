//! What the manifests are laid over: a live cluster, and earlier definitions of the same objects.

use std::collections::{HashMap, HashSet};

use lodesman_objects::{Key, Kind, Name, Object, ObjectRef, manifest::Entry};

/// The default is an empty cluster.
#[derive(Default)]
pub struct Backdrop {
    /// A cluster's objects, without those that an entry replaces.
    pub live: Vec<Object>,
    /// The entries that were listed from the cluster. Its own controllers look after those.
    pub stored: HashSet<ObjectRef>,
    /// For an object that is defined more than once, the first definition.
    pub replaced: HashMap<ObjectRef, Entry>,
    /// The name of a pod that is to be explained, or of its workload. If that pod exists, no
    /// workload's pods are changed, as the question is about the cluster as it is.
    pub subject: Option<Name>,
}

impl Backdrop {
    pub(crate) fn keys(&self, kind: Kind) -> impl Iterator<Item = Key> {
        let references = self.live.iter().map(Object::reference);
        references.filter(move |each| each.kind == kind).map(|each| each.key)
    }
}
