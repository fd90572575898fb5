//! Decides whether an object may refer to one in another namespace. The owner of that namespace
//! must have allowed it with a ReferenceGrant.

use lodesman_objects::{
    Key, Kind,
    gateway::{GROUP, GrantFrom, GrantTo},
};

use crate::shared::store::Store;

/// Whether objects of the kind and namespace in `from` may refer to `key`, which is of the kind `to`
/// in the core group.
pub(crate) fn permits(store: &Store, from: (Kind, &str), to: Kind, key: &Key) -> bool {
    let (kind, namespace) = from;
    let is_referrer = |it: &GrantFrom| {
        *it.group == *GROUP && *it.kind == *kind.name() && *it.namespace == *namespace
    };
    let is_referent = |it: &GrantTo| {
        it.group.is_empty()
            && *it.kind == *to.name()
            && it.name.as_ref().is_none_or(|name| *name == key.name)
    };
    *key.namespace == *namespace
        || store.gateway.grants.values().any(|grant| {
            grant.meta.key.namespace == key.namespace
                && grant.from.iter().any(is_referrer)
                && grant.to.iter().any(is_referent)
        })
}
