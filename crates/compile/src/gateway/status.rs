//! The status that each object of Gateway API should have. It follows from the objects alone, so
//! every replica finds the same. Whoever writes it adds the times.

use std::borrow::Cow;

use lodesman_objects::{
    Kind, Name,
    gateway::{Meta, ParentRef},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    /// The object and the `metadata.generation` that this status was made from.
    pub uid: Option<Name>,
    pub generation: i64,
    pub body: StatusBody,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatusBody {
    Class {
        conditions: Vec<Condition>,
        features: &'static [&'static str],
    },
    Gateway {
        conditions: Vec<Condition>,
        /// IP addresses and host names.
        addresses: Vec<Name>,
        listeners: Vec<ListenerStatus>,
        attached_listener_sets: usize,
    },
    ListenerSet {
        conditions: Vec<Condition>,
        listeners: Vec<ListenerStatus>,
    },
    /// Only the parents that are this controller's.
    Route {
        parents: Vec<(ParentRef, Vec<Condition>)>,
    },
    Policy {
        ancestors: Vec<(ParentRef, Vec<Condition>)>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListenerStatus {
    pub name: Name,
    pub supported_kinds: Vec<Kind>,
    pub attached_routes: usize,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// The condition's `type`.
    pub kind: &'static str,
    pub is_true: bool,
    pub reason: &'static str,
    pub message: Cow<'static, str>,
}

impl Status {
    pub(crate) fn of(meta: &Meta, body: StatusBody) -> Self {
        Self { uid: meta.uid.clone(), generation: meta.generation, body }
    }
}

impl Condition {
    /// A condition that holds. Gateway API gives those their own type as the reason.
    pub fn met(kind: &'static str, message: &'static str) -> Self {
        Self { kind, is_true: true, reason: kind, message: message.into() }
    }

    pub fn unmet(
        kind: &'static str,
        reason: &'static str,
        message: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { kind, is_true: false, reason, message: message.into() }
    }
}
