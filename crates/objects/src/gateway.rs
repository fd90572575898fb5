//! The kinds of Gateway API, with their defaults filled in. The route compiler reads them.
//!
//! Lists keep the manifest's order, so that a diagnostic can name a field by index. What the API
//! server would accept always converts, even if Lodesman cannot honour it: the compiler then says
//! so in the object's status.

pub mod api;
mod listeners;
mod policies;
mod routes;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::{listeners::*, policies::*, routes::*};
use crate::{Key, Kind, Name};

/// The API group of all these kinds.
pub const GROUP: &str = "gateway.networking.k8s.io";

/// An object of any kind of Gateway API.
#[derive(Clone, Debug, PartialEq)]
pub enum GatewayObject {
    Class(Arc<GatewayClass>),
    Gateway(Arc<Gateway>),
    ListenerSet(Arc<ListenerSet>),
    Route(Arc<Route>),
    Grant(Arc<ReferenceGrant>),
    BackendTlsPolicy(Arc<BackendTlsPolicy>),
}

/// The metadata that status and precedence depend on.
#[derive(Clone, Debug, PartialEq)]
pub struct Meta {
    pub key: Key,
    pub uid: Option<Name>,
    pub created: Option<Timestamp>,
    /// 0 in a file that states none.
    pub generation: i64,
}

/// A reference to another object, which may be of a kind that Lodesman does not know.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reference {
    /// Empty for the core group.
    pub group: Name,
    pub kind: Name,
    /// `None` stands for the namespace of the object that holds the reference.
    pub namespace: Option<Name>,
    pub name: Name,
}

impl GatewayObject {
    pub fn identity(&self) -> (Kind, &Key) {
        let (kind, meta) = match self {
            Self::Class(object) => (Kind::GatewayClass, &object.meta),
            Self::Gateway(object) => (Kind::Gateway, &object.meta),
            Self::ListenerSet(object) => (Kind::ListenerSet, &object.meta),
            Self::Route(object) => (object.kind, &object.meta),
            Self::Grant(object) => (Kind::ReferenceGrant, &object.meta),
            Self::BackendTlsPolicy(object) => (Kind::BackendTLSPolicy, &object.meta),
        };
        (kind, &meta.key)
    }
}

impl Meta {
    /// Sorts the winner of a conflict first: the oldest, and then by namespace and name. An object
    /// without a creation time is yet to be applied, so it counts as the youngest.
    pub fn seniority(&self) -> (Timestamp, &Key) {
        (self.created.unwrap_or(Timestamp::MAX), &self.key)
    }
}

impl Reference {
    /// The key of the object that is meant, given that of the object which holds the reference.
    pub fn key(&self, from: &Key) -> Key {
        Key::new(self.namespace.as_ref().unwrap_or(&from.namespace).clone(), self.name.clone())
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        *self.group == *group && *self.kind == *kind
    }
}
