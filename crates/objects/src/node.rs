//! Nodes as the scheduler sees them, and a pod's rules about nodes: tolerations and node affinity.

use crate::{Key, Labels, Name, Operator, Resources, Selector};

/// A node. It leaves out the fields that a heartbeat updates, so a heartbeat is not a change.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub key: Key,
    pub labels: Labels,
    pub is_unschedulable: bool,
    pub taints: Box<[Taint]>,
    pub allocatable: Resources,
    pub pod_limit: i64,
    /// The images on the node, with their sizes in bytes. An image with several names has an item
    /// for each.
    pub images: Box<[(Name, i64)]>,
    /// `status.declaredFeatures`: the newer features that its kubelet supports.
    pub declared_features: Box<[Name]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: TaintEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// A toleration. A field that is `None` matches any taint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<Name>,
    pub value: Option<ToleratedValue>,
    pub effect: Option<TaintEffect>,
}

/// What a toleration asks of a taint's value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ToleratedValue {
    Equal(Name),
    GreaterThan(i64),
    LessThan(i64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeAffinity {
    /// A node must match at least one of these terms. `None` allows every node, and an empty list
    /// allows none.
    pub required: Option<Box<[NodeTerm]>>,
    /// Each term, with the weight that a node gains by matching it.
    pub preferred: Box<[(i64, NodeTerm)]>,
}

/// A term with no requirement matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    /// `matchFields`, whose only field is the node's name.
    pub name: Box<[Operator]>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| value.accepts(&taint.value))
    }
}

impl ToleratedValue {
    fn accepts(&self, value: &Name) -> bool {
        match self {
            Self::Equal(wanted) => wanted == value,
            Self::GreaterThan(bound) => plain_integer(value).is_some_and(|it| it > *bound),
            Self::LessThan(bound) => plain_integer(value).is_some_and(|it| it < *bound),
        }
    }
}

/// Parses a number for `Gt` and `Lt` tolerations, which allow neither a plus nor a leading zero.
pub(crate) fn plain_integer(text: &str) -> Option<i64> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    text.parse().ok().filter(|_| text == "0" || !digits.starts_with(['0', '+']))
}

impl NodeAffinity {
    pub fn admits(&self, node: &Node) -> bool {
        self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }
}

impl NodeTerm {
    pub fn matches(&self, node: &Node) -> bool {
        !(self.labels.is_empty() && self.name.is_empty())
            && self.labels.matches(&node.labels)
            && self.name.iter().all(|operator| operator.accepts(Some(&node.key.name)))
    }
}
