//! Says why a route or a ListenerSet from a file is not served by the parent that it names.
//!
//! In a cluster nothing is said, since the parent may be another controller's.

use lodesman_objects::{
    Diagnostic, FieldPath, Key, Kind, ObjectRef,
    gateway::{ListenerSet, Reference},
};

use super::plan::parent_of;
use crate::shared::{
    report::{Reporter, did_you_mean},
    store::Store,
};

pub(super) fn listener_set(set: &ListenerSet, store: &Store) -> Vec<Diagnostic> {
    let mut report = Reporter::new(Kind::ListenerSet, &set.meta.key);
    let field = FieldPath::root("spec").field("parentRef");
    match parent_of(&set.parent, &set.meta.key) {
        Some(ObjectRef { kind: Kind::Gateway, .. }) => {
            explain(&set.meta.key, (&set.parent, field), store, &mut report);
        }
        _ => drop(report.warn(field, "it is not served, since its parent is not a Gateway")),
    }
    report.diagnostics
}

/// Reports a reference of the object `from` that leads to no parent of ours.
pub(super) fn explain(
    from: &Key,
    (reference, field): (&Reference, FieldPath),
    store: &Store,
    report: &mut Reporter,
) {
    let Some(parent) = parent_of(reference, from) else {
        let Reference { group, kind, .. } = reference;
        let message =
            format!("Lodesman serves no parent of the kind {kind:?} in the group {group:?}");
        report.warn(field, message).help = Some("a parent is a Gateway or a ListenerSet".into());
        return;
    };
    if exists(&parent, store) {
        report.warn(field, format!("the {parent} is not served, so nothing is served through it"));
        return;
    }
    let mut known: Vec<_> = match parent.kind {
        Kind::Gateway => store.gateway.gateways.keys().collect(),
        _ => store.gateway.listener_sets.keys().collect(),
    };
    known.sort_unstable();
    let Key { namespace, name } = &parent.key;
    let siblings = known.iter().filter(|key| key.namespace == *namespace).map(|key| &*key.name);
    let namesake = known.iter().find(|key| key.name == *name);
    let help = (namesake.map(|key| format!("did you mean `namespace: {}`?", key.namespace)))
        .or_else(|| did_you_mean(name, siblings));
    let message = format!("there is no {parent}, so nothing is served through it");
    report.warn(field.field("name"), message).help = help;
}

pub(super) fn exists(parent: &ObjectRef, store: &Store) -> bool {
    match parent.kind {
        Kind::Gateway => store.gateway.gateways.contains_key(&parent.key),
        _ => store.gateway.listener_sets.contains_key(&parent.key),
    }
}
