//! Holds an edit back until the Secrets and ConfigMaps that it newly names have been fetched.
//!
//! Applied at once, an edit that names another Secret would close its route, or serve the default
//! certificate, for as long as the fetch takes. Only that edit waits, and not for long.
//!
//! A route of Gateway API waits too while a BackendTLSPolicy for one of its backends does. Otherwise
//! a route and a policy that are created together would begin by sending plain text.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashSet;
use lodesman_compile::Router;
use lodesman_objects::{
    Change, Key, Kind, Object, ObjectRef,
    gateway::{Filter, GatewayObject},
};
use tokio::time::Instant;

use super::on_demand::OnDemand;

/// After this long the edit is applied all the same, since it may be one that adds a guard.
const PATIENCE: Duration = Duration::from_secs(5);
/// How many edits are compiled before endpoints and reviews get a turn.
const SLICE: usize = 256;

#[derive(Default)]
pub(super) struct Backlog {
    edits: BTreeMap<ObjectRef, Edit>,
    /// A route joins the edits once no policy for its backends is among them.
    routes: BTreeMap<ObjectRef, Edit>,
}

struct Edit {
    object: Object,
    deadline: Instant,
    /// What it was last found to need. It is empty until the edit has been looked at.
    needs: Vec<ObjectRef>,
}

impl Backlog {
    /// Takes the changes that may have to wait, and gives the others back.
    pub fn enter(&mut self, changes: Vec<Change>) -> Vec<Change> {
        let mut immediate = Vec::new();
        for change in changes {
            match change {
                Change::Put(object) if may_need_secrets(&object) => {
                    let reference = object.reference();
                    let earlier = self.remove(&reference).map(|edit| edit.deadline);
                    let deadline = earlier.unwrap_or_else(|| Instant::now() + PATIENCE);
                    let is_route = matches!(object, Object::Gateway(GatewayObject::Route(_)));
                    let list = if is_route { &mut self.routes } else { &mut self.edits };
                    list.insert(reference, Edit { object, deadline, needs: Vec::new() });
                }
                Change::Delete(reference) => {
                    self.remove(&reference);
                    immediate.push(Change::Delete(reference));
                }
                other => immediate.push(other),
            }
        }
        immediate
    }

    /// Takes out the edits that need wait no longer, and asks for what the others need.
    pub fn release(&mut self, router: &Router, on_demand: &mut OnDemand) -> Vec<Change> {
        if !self.routes.is_empty() {
            let targets = self.targets_of_policies();
            self.edits.extend(self.routes.extract_if(.., |_, it| !leads_to(&it.object, &targets)));
        }
        let (now, mut looked_at) = (Instant::now(), 0);
        let released = self.edits.extract_if(.., |_, edit| {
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
        if !self.routes.is_empty() {
            let targets = self.targets_of_policies();
            if self.routes.values().any(|route| !leads_to(&route.object, &targets)) {
                return Some(now);
            }
        }
        self.edits.values().map(|edit| edit.waits_until(on_demand).unwrap_or(now)).min()
    }

    pub fn needs(&self) -> impl Iterator<Item = &ObjectRef> {
        self.edits.values().flat_map(|edit| &edit.needs)
    }

    pub fn holds(&self, object: &ObjectRef) -> bool {
        self.edits.contains_key(object) || self.routes.contains_key(object)
    }

    /// Whether a Gateway or a ListenerSet is among the edits.
    pub fn holds_parents(&self) -> bool {
        self.edits.keys().any(|it| matches!(it.kind, Kind::Gateway | Kind::ListenerSet))
    }

    fn remove(&mut self, object: &ObjectRef) -> Option<Edit> {
        self.edits.remove(object).or_else(|| self.routes.remove(object))
    }

    fn targets_of_policies(&self) -> HashSet<Key> {
        let mut targets = HashSet::default();
        for edit in self.edits.values() {
            if let Object::Gateway(GatewayObject::BackendTlsPolicy(policy)) = &edit.object {
                targets.extend(policy.targets.iter().map(|(it, _)| it.key(&policy.meta.key)));
            }
        }
        targets
    }
}

impl Edit {
    fn waits_until(&self, on_demand: &OnDemand) -> Option<Instant> {
        self.needs.iter().any(|need| on_demand.is_awaited(need)).then_some(self.deadline)
    }
}

fn may_need_secrets(object: &Object) -> bool {
    match object {
        Object::Gateway(GatewayObject::Class(_) | GatewayObject::Grant(_)) => false,
        _ => matches!(object, Object::Ingress(_) | Object::ConfigMap(_) | Object::Gateway(_)),
    }
}

/// Whether this is a route that sends requests, or copies of them, to one of the Services.
fn leads_to(object: &Object, services: &HashSet<Key>) -> bool {
    let Object::Gateway(GatewayObject::Route(route)) = object else { return false };
    route.rules.iter().any(|rule| {
        let filters = rule.backends.iter().flat_map(|it| &it.filters).chain(&rule.filters);
        let mirrors = filters.filter_map(|filter| match filter {
            Filter::Mirror { target, .. } => Some(target),
            _ => None,
        });
        let mut targets = rule.backends.iter().map(|backend| &backend.target).chain(mirrors);
        targets.any(|target| services.contains(&target.key(&route.meta.key)))
    })
}
