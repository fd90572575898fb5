//! Holds an edit back until the Secrets and ConfigMaps that it newly names have been fetched.
//!
//! Applied at once, an edit that names another Secret would close its route, or serve the default
//! certificate, for as long as the fetch takes. Only that edit waits, and not for long.

use std::{collections::BTreeMap, time::Duration};

use lodesman_compile::Router;
use lodesman_objects::{Change, Object, ObjectRef};
use tokio::time::Instant;

use super::on_demand::OnDemand;

/// After this long the edit is applied all the same, since it may be one that adds a guard.
const PATIENCE: Duration = Duration::from_secs(5);
/// How many edits are compiled before endpoints and reviews get a turn.
const SLICE: usize = 256;

#[derive(Default)]
pub(super) struct Backlog(BTreeMap<ObjectRef, Edit>);

struct Edit {
    object: Object,
    deadline: Instant,
    /// What it was last found to need. It is empty until the edit has been looked at.
    needs: Vec<ObjectRef>,
}

impl Backlog {
    /// Takes the change, or gives it back if it is of a kind that never waits.
    pub fn enter(&mut self, change: Change) -> Option<Change> {
        match change {
            Change::Put(object @ (Object::Ingress(_) | Object::ConfigMap(_))) => {
                let reference = object.reference();
                let earlier = self.0.get(&reference).map(|edit| edit.deadline);
                let deadline = earlier.unwrap_or_else(|| Instant::now() + PATIENCE);
                self.0.insert(reference, Edit { object, deadline, needs: Vec::new() });
                None
            }
            Change::Delete(reference) => {
                self.0.remove(&reference);
                Some(Change::Delete(reference))
            }
            other => Some(other),
        }
    }

    /// Takes out the edits that need wait no longer, and asks for what the others need.
    pub fn release(&mut self, router: &Router, on_demand: &mut OnDemand) -> Vec<Change> {
        let (now, mut looked_at) = (Instant::now(), 0);
        let released = self.0.extract_if(.., |_, edit| {
            if looked_at == SLICE || edit.waits_until(on_demand).is_some_and(|until| until > now) {
                return false;
            }
            looked_at += 1;
            // What has come may name something further.
            edit.needs = router.needs_of(&edit.object);
            on_demand.want(edit.needs.iter().cloned());
            edit.waits_until(on_demand).is_none_or(|until| until <= now)
        });
        released.map(|(_, edit)| Change::Put(edit.object)).collect()
    }

    /// When [`release`](Self::release) next has something to do, unless a fetch ends before.
    pub fn next_due(&self, on_demand: &OnDemand) -> Option<Instant> {
        let now = Instant::now();
        self.0.values().map(|edit| edit.waits_until(on_demand).unwrap_or(now)).min()
    }

    pub fn needs(&self) -> impl Iterator<Item = &ObjectRef> {
        self.0.values().flat_map(|edit| &edit.needs)
    }
}

impl Edit {
    fn waits_until(&self, on_demand: &OnDemand) -> Option<Instant> {
        self.needs.iter().any(|need| on_demand.is_awaited(need)).then_some(self.deadline)
    }
}
