//! Holds the latest version of each object of Gateway API, and decides which ones the router gets.
//!
//! An object is kept from the router while it is outside the watched namespaces, or while something
//! that might restrict it cannot be read. An edit that changes only the status is not passed on.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use lodesman_objects::{
    Change, Key, Kind, Name, Object, ObjectRef,
    gateway::{Gateway, GatewayObject, Listener, Namespaces},
};

/// The one label of a Namespace that is known without reading it.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Default)]
pub(super) struct Mirror {
    is_off: bool,
    /// An entry for each of the ten kinds, for Namespaces and for Services, once its watch answers.
    access: HashMap<Kind, Access>,
    objects: HashMap<Kind, HashMap<Key, Entry>>,
    namespaces: HashMap<Name, Object>,
    /// The objects that are to be looked at again: these, those in these namespaces, or all.
    stale: Vec<ObjectRef>,
    stale_namespaces: HashSet<Name>,
    is_all_stale: bool,
    /// Deletions, and changes to Namespaces.
    changes: Vec<Change>,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Listed,
    Absent,
    Forbidden,
    /// It was listed, and has been forbidden since. What was read stays in force.
    Revoked,
}

struct Entry {
    latest: GatewayObject,
    /// What the router was last given.
    served: Option<GatewayObject>,
}

impl Mirror {
    pub fn turn_off(&mut self) {
        self.is_off = true;
    }

    pub fn is_synced(&self) -> bool {
        self.is_off || self.is_complete()
    }

    /// Whether it is known which Gateways are ours.
    pub fn sees_gateways(&self) -> bool {
        self.is_complete() && self.can_read(Kind::GatewayClass) && self.can_read(Kind::Gateway)
    }

    pub fn sees_enough_for_status(&self) -> bool {
        self.sees_gateways() && self.can_read(Kind::BackendTLSPolicy)
    }

    pub fn note_listed(&mut self, kind: Kind) {
        self.set_access(kind, Access::Listed);
    }

    pub fn note_forbidden(&mut self, kind: Kind) {
        let was_listed = matches!(self.access.get(&kind), Some(Access::Listed | Access::Revoked));
        self.set_access(kind, if was_listed { Access::Revoked } else { Access::Forbidden });
    }

    /// Returns the objects that have gone with their CRD.
    pub fn note_absent(&mut self, kind: Kind) -> Vec<ObjectRef> {
        self.set_access(kind, Access::Absent);
        let gone: Vec<_> = self.keys(kind).into_iter().map(|it| ObjectRef::new(kind, it)).collect();
        gone.iter().for_each(|object| self.remove(object.clone()));
        gone
    }

    pub fn put(&mut self, reference: ObjectRef, object: GatewayObject) {
        let objects = self.objects.entry(reference.kind).or_default();
        match objects.get_mut(&reference.key) {
            Some(entry) if entry.latest == object => return,
            Some(entry) => entry.latest = object,
            None => {
                objects.insert(reference.key.clone(), Entry { latest: object, served: None });
            }
        }
        self.stale.push(reference);
    }

    pub fn remove(&mut self, reference: ObjectRef) {
        let entry = self.objects.get_mut(&reference.kind).and_then(|it| it.remove(&reference.key));
        if entry.is_some_and(|entry| entry.served.is_some()) {
            self.changes.push(Change::Delete(reference));
        }
    }

    pub fn set_namespace(&mut self, key: Key, found: Option<Object>) {
        match found {
            Some(namespace) if self.namespaces.get(&key.name) == Some(&namespace) => {}
            Some(namespace) => {
                self.changes.push(Change::Put(namespace.clone()));
                if self.namespaces.insert(key.name.clone(), namespace).is_none() {
                    self.reconsider(key.name);
                }
            }
            None => {
                self.namespaces.remove(&key.name);
                self.reconsider(key.name.clone());
                self.changes.push(Change::Delete(ObjectRef::new(Kind::Namespace, key)));
            }
        }
    }

    pub fn reconsider(&mut self, namespace: Name) {
        // The first complete list looks at everything anyway.
        if self.is_complete() {
            self.stale_namespaces.insert(namespace);
        }
    }

    /// What the router has yet to be told. Each object that was looked at is added to `looked_at`.
    ///
    /// Nothing is passed on until every kind has answered. Otherwise a route could be served before
    /// the policy that says to use TLS.
    pub fn take_changes(
        &mut self,
        is_in_scope: impl Fn(&Name) -> bool,
        looked_at: &mut HashSet<ObjectRef>,
    ) -> Vec<Change> {
        if !self.is_complete() {
            return Vec::new();
        }
        let mut changes = std::mem::take(&mut self.changes);
        for reference in self.take_stale() {
            let Some(entry) = self.entry(&reference) else { continue };
            let is_visible =
                !reference.kind.is_namespaced() || self.admits(&reference.key, &is_in_scope);
            let served = is_visible.then(|| self.to_serve(entry)).flatten();
            if served != entry.served {
                changes.push(match served.clone() {
                    Some(object) => Change::Put(Object::Gateway(object)),
                    None => Change::Delete(reference.clone()),
                });
            }
            let objects = self.objects.get_mut(&reference.kind);
            if let Some(entry) = objects.and_then(|objects| objects.get_mut(&reference.key)) {
                entry.served = served;
            }
            looked_at.insert(reference);
        }
        changes
    }

    pub fn served(&self, reference: &ObjectRef) -> Option<&GatewayObject> {
        self.entry(reference)?.served.as_ref()
    }

    pub fn keys(&self, kind: Kind) -> Vec<Key> {
        match kind {
            Kind::Namespace => self.namespaces.keys().map(|it| Key::new("", it.clone())).collect(),
            _ => self.objects.get(&kind).into_iter().flat_map(HashMap::keys).cloned().collect(),
        }
    }

    /// All Gateways, whoever they belong to, but for those whose Namespace is still to arrive.
    pub fn gateways(&self) -> impl Iterator<Item = &Arc<Gateway>> {
        let entries = self.objects.get(&Kind::Gateway).into_iter().flat_map(HashMap::values);
        entries.filter_map(|entry| match &entry.latest {
            GatewayObject::Gateway(gateway) if self.admits(&gateway.meta.key, |_| true) => {
                Some(gateway)
            }
            _ => None,
        })
    }

    pub fn has_class(&self, name: &Name) -> bool {
        self.entry(&ObjectRef::new(Kind::GatewayClass, Key::new("", name.clone()))).is_some()
    }

    fn is_complete(&self) -> bool {
        self.access.len() == Kind::GATEWAY.len() + [Kind::Namespace, Kind::Service].len()
    }

    fn can_read(&self, kind: Kind) -> bool {
        matches!(self.access.get(&kind), Some(Access::Listed | Access::Absent))
    }

    fn set_access(&mut self, kind: Kind, access: Access) {
        self.is_all_stale |= self.access.insert(kind, access) != Some(access);
    }

    fn entry(&self, reference: &ObjectRef) -> Option<&Entry> {
        self.objects.get(&reference.kind)?.get(&reference.key)
    }

    fn take_stale(&mut self) -> Vec<ObjectRef> {
        let mut stale = std::mem::take(&mut self.stale);
        let namespaces = std::mem::take(&mut self.stale_namespaces);
        let is_all_stale = std::mem::take(&mut self.is_all_stale);
        if is_all_stale {
            stale.clear();
        } else if namespaces.is_empty() {
            return stale;
        }
        for (&kind, objects) in &self.objects {
            let keys =
                objects.keys().filter(|it| is_all_stale || namespaces.contains(&it.namespace));
            stale.extend(keys.map(|key| ObjectRef::new(kind, key.clone())));
        }
        stale
    }

    /// An object can arrive a moment before its Namespace, whose labels may exclude it.
    fn admits(&self, key: &Key, is_in_scope: impl Fn(&Name) -> bool) -> bool {
        is_in_scope(&key.namespace)
            && (!self.can_read(Kind::Namespace) || self.namespaces.contains_key(&key.namespace))
    }

    fn to_serve(&self, entry: &Entry) -> Option<GatewayObject> {
        let (policies, mut object) =
            (self.access.get(&Kind::BackendTLSPolicy), entry.latest.clone());
        match &mut object {
            // A policy that we cannot see may say that the route's backends need TLS.
            GatewayObject::Route(_) if policies == Some(&Access::Forbidden) => return None,
            GatewayObject::Route(_) if policies == Some(&Access::Revoked) => {
                return entry.served.clone();
            }
            _ if self.access.get(&Kind::Namespace) != Some(&Access::Forbidden) => {}
            GatewayObject::Gateway(gateway) => {
                let gateway = Arc::make_mut(gateway);
                close_if_labels_decide(&mut gateway.allowed_listeners);
                close_listeners(&mut gateway.listeners);
            }
            GatewayObject::ListenerSet(set) => close_listeners(&mut Arc::make_mut(set).listeners),
            _ => {}
        }
        Some(object)
    }
}

fn close_listeners(listeners: &mut [Listener]) {
    listeners.iter_mut().for_each(|it| close_if_labels_decide(&mut it.allowed_namespaces));
}

/// A selector such as `tier NotIn (untrusted)` would match every namespace whose labels are unknown.
fn close_if_labels_decide(allowed: &mut Namespaces) {
    if let Namespaces::Selected(selector) = allowed
        && selector.0.iter().any(|requirement| *requirement.key != *NAME_LABEL)
    {
        *allowed = Namespaces::None;
    }
}
