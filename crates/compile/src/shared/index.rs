//! Finds the objects that have something in common, such as the Ingresses that share a host or the
//! routes that need a Service.

use std::{collections::BTreeSet, hash::Hash};

use foldhash::HashMap;
use lodesman_objects::Key;

pub(crate) struct Index<K, V = Key>(HashMap<K, Users<V>>);

/// Most entries have one user, which then needs no allocation.
enum Users<V> {
    One(V),
    Many(BTreeSet<V>),
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone + Ord> Index<K, V> {
    pub fn get(&self, entry: &K) -> impl Iterator<Item = &V> + use<'_, K, V> {
        let (one, many) = match self.0.get(entry) {
            Some(Users::One(user)) => (Some(user), None),
            Some(Users::Many(users)) => (None, Some(users)),
            None => (None, None),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub fn contains(&self, entry: &K) -> bool {
        self.0.contains_key(entry)
    }

    pub fn entries(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn insert(&mut self, entry: &K, user: &V) {
        let users = self.0.entry(entry.clone()).or_insert_with(|| Users::One(user.clone()));
        match users {
            Users::One(only) if only == user => {}
            Users::One(only) => *users = Users::Many([only.clone(), user.clone()].into()),
            Users::Many(users) => drop(users.insert(user.clone())),
        }
    }

    pub fn remove(&mut self, entry: &K, user: &V) {
        let is_emptied = match self.0.get_mut(entry) {
            Some(Users::One(only)) => only == user,
            Some(Users::Many(users)) => users.remove(user) && users.is_empty(),
            None => false,
        };
        if is_emptied {
            self.0.remove(entry);
        }
    }
}
