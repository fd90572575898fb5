//! Finds the Ingresses that share a host or need an object.

use std::{collections::BTreeSet, hash::Hash};

use foldhash::HashMap;
use lodesman_objects::Key;

pub(crate) struct Index<K>(HashMap<K, Ingresses>);

/// Most entries have one Ingress, which then needs no allocation.
enum Ingresses {
    One(Key),
    Many(BTreeSet<Key>),
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Clone + Eq + Hash> Index<K> {
    pub fn get(&self, entry: &K) -> impl Iterator<Item = &Key> {
        let (one, many) = match self.0.get(entry) {
            Some(Ingresses::One(key)) => (Some(key), None),
            Some(Ingresses::Many(keys)) => (None, Some(keys)),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub fn contains(&self, entry: &K) -> bool {
        self.0.contains_key(entry)
    }

    pub fn insert(&mut self, entry: &K, ingress: &Key) {
        let ingresses =
            self.0.entry(entry.clone()).or_insert_with(|| Ingresses::One(ingress.clone()));
        match ingresses {
            Ingresses::One(key) if key == ingress => {}
            Ingresses::One(key) => {
                *ingresses = Ingresses::Many([key.clone(), ingress.clone()].into())
            }
            Ingresses::Many(keys) => drop(keys.insert(ingress.clone())),
        }
    }

    pub fn remove(&mut self, entry: &K, ingress: &Key) {
        let is_emptied = match self.0.get_mut(entry) {
            Some(Ingresses::One(key)) => key == ingress,
            Some(Ingresses::Many(keys)) => keys.remove(ingress) && keys.is_empty(),
            None => false,
        };
        if is_emptied {
            self.0.remove(entry);
        }
    }
}
