//! The objects around pods that the scheduler reads: their namespaces, owners and disruption
//! budgets.

use crate::{Key, Labels, Name, Selector};

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub key: Key,
    pub labels: Labels,
}

/// A ReplicaSet, StatefulSet or ReplicationController, whose pods are spread by default.
#[derive(Clone, Debug, PartialEq)]
pub struct PodOwner {
    pub key: Key,
    pub selector: Selector,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub key: Key,
    /// `None` matches no pod.
    pub selector: Option<Selector>,
    pub disruptions_allowed: i32,
    /// Pods whose eviction has been counted already.
    pub disrupted: Box<[Name]>,
}
