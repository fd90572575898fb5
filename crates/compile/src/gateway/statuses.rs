//! Holds the status of each object of ours, and knows which have changed.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use lodesman_objects::ObjectRef;

use super::status::Status;

#[derive(Default)]
pub(crate) struct Statuses {
    current: HashMap<ObjectRef, Arc<Status>>,
    changed: BTreeSet<ObjectRef>,
}

impl Statuses {
    pub fn get(&self, object: &ObjectRef) -> Option<Arc<Status>> {
        self.current.get(object).cloned()
    }

    pub fn set(&mut self, object: &ObjectRef, status: Option<Status>) {
        if self.current.get(object).map(|it| &**it) == status.as_ref() {
            return;
        }
        match status {
            Some(status) => self.current.insert(object.clone(), Arc::new(status)),
            None => self.current.remove(object),
        };
        self.changed.insert(object.clone());
    }

    pub fn take_changed(&mut self) -> Vec<(ObjectRef, Option<Arc<Status>>)> {
        let changed = std::mem::take(&mut self.changed).into_iter();
        changed.map(|object| (object.clone(), self.get(&object))).collect()
    }
}
