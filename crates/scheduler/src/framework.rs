//! The interface between the scheduler and its plugins.
//!
//! A plugin implements [`Plugin`], and describes itself to the registry with a [`Definition`]. If it
//! takes arguments it implements [`Args`], and if it must write to the cluster before a pod is
//! bound it returns a [`Reservation`].

mod arguments;
mod reservation;

use std::fmt;

use lodesman_objects::{Name, Node, Pod, ResourceName, StorageObject};

pub use self::{arguments::Arguments, reservation::Write};
pub(crate) use self::{
    arguments::{Args, ArgsContext, ArgsType, args},
    reservation::{Readiness, Reservation},
};
use crate::{
    cache::{Cache, NodeId, NodeView},
    point::Point,
};

pub(crate) const MAX_SCORE: i64 = 100;

/// What the registry needs to know of a plugin.
#[derive(Clone, Copy)]
pub(crate) struct Definition {
    /// The extension points at which a profile may enable the plugin.
    pub points: &'static [Point],
    /// The type of its `args` in `pluginConfig`, if it takes any.
    pub args: Option<ArgsType>,
    /// Builds the plugin for one profile.
    pub build: fn(&Arguments) -> Box<dyn Plugin>,
}

impl Definition {
    /// A plugin that a configuration may name, but whose work is done outside the [`Plugin`] trait.
    pub const fn passive(points: &'static [Point]) -> Self {
        struct Passive;
        impl Plugin for Passive {}
        Self { points, args: None, build: |_| Box::new(Passive) }
    }
}

/// A plugin's code. Each method is called only if the profile has the plugin at the matching
/// extension point. A plugin reads the cache, and has no API client.
///
/// `queueSort`, `postFilter` and `bind` have no method here, because each has only one plugin: see
/// `plugins::priority_sort`, `preemption` and [`Outcome::Bind`](crate::Outcome::Bind).
pub(crate) trait Plugin: Send {
    /// Why the pod may not be queued yet.
    fn pre_enqueue(&self, _pod: &Pod) -> Option<String> {
        None
    }

    /// Does the work that is the same for all nodes, and hands it to the filter as typed state.
    fn pre_filter<'a>(&'a self, _pod: &'a Pod, _cache: &'a Cache) -> PreFilter<'a> {
        PreFilter::Skip
    }

    /// `preScore`, `score` and normalising in one pass. `scores` start at 0. `false` skips the pod.
    fn score(&self, _pod: &Pod, _cache: &Cache, _nodes: &[NodeId], _scores: &mut [i64]) -> bool {
        false
    }

    /// Sets aside what the pod needs on the node that was chosen for it, and notes that in the
    /// cache so that later pods do not get the same. Returns `None` if the pod needs nothing. An
    /// error is the reason why the node does not fit after all, and must leave the cache unchanged.
    fn reserve(
        &self,
        _pod: &Pod,
        _node: NodeId,
        _cache: &mut Cache,
    ) -> Result<Option<Box<dyn Reservation>>, String> {
        Ok(None)
    }

    /// Whether the event may help a pod that this plugin rejected. One pod is asked for all that
    /// have its namespace, labels and spec, unless it has volumes.
    fn is_helped_by(&self, _pod: &Pod, _event: &Event) -> bool {
        false
    }
}

pub(crate) enum PreFilter<'a> {
    /// Every node passes.
    Skip,
    /// No node can, and preemption would not help.
    Reject(String),
    Filter(Box<dyn Filter + 'a>),
    /// Only the named nodes need to be asked.
    Narrow(Vec<Name>, Box<dyn Filter + 'a>),
}

pub(crate) trait Filter {
    /// Adds to `reasons` unless the verdict is `Success`.
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus;

    /// The figures behind a reason, for people.
    fn detail(&self, _node: &NodeView, _reason: &Reason) -> Option<String> {
        None
    }

    /// How far the node is from passing, to rank near misses. 0 if that has no measure.
    fn shortfall(&self, _node: &NodeView) -> f64 {
        0.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FilterStatus {
    Success,
    /// Evicting pods may help.
    Unschedulable,
    Unresolvable,
}

/// The texts are kube-scheduler's, which tools and runbooks match.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reason {
    Text(&'static str),
    Insufficient(ResourceName),
    /// In an extender's words, or about one object.
    Composed(Name),
}

/// A change in the cluster. The first of each pair is the former state.
pub(crate) enum Event<'a> {
    Node(Option<&'a Node>, Option<&'a Node>),
    /// Of a pod that is on a node, or nominated to one.
    Pod(Option<&'a Pod>, Option<&'a Pod>),
    /// A namespace's labels, or a Service's or controller's selector.
    Grouping,
    Storage(Option<&'a StorageObject>, Option<&'a StorageObject>),
}

impl FilterStatus {
    #[inline]
    pub fn because(self, reason: &'static str, reasons: &mut Vec<Reason>) -> Self {
        reasons.push(Reason::Text(reason));
        self
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Composed(text) => f.write_str(text),
            Self::Insufficient(resource) => write!(f, "Insufficient {}", resource.as_str()),
        }
    }
}

impl Event<'_> {
    /// A node passes `test` that did not, or was not there.
    pub fn makes_node(&self, test: impl Fn(&Node) -> bool) -> bool {
        matches!(self, Self::Node(former, Some(node)) if test(node) && !former.is_some_and(&test))
    }

    /// A node has come or gone, or has other labels or taints.
    pub fn changes_topology(&self) -> bool {
        match self {
            Self::Node(Some(former), Some(node)) => {
                (&former.labels, &former.taints) != (&node.labels, &node.taints)
            }
            event => matches!(event, Self::Node(..)),
        }
    }
}

/// Whether [`Plugin::is_helped_by`] may answer differently for this pod than for one that differs
/// only in its name. The claim of an ephemeral volume, for example, is named after its pod.
pub(crate) fn name_matters(pod: &Pod) -> bool {
    !pod.spec.volumes.is_empty()
}

/// Scales so that the highest score is [`MAX_SCORE`].
pub(crate) fn scale_to_highest(scores: &mut [i64]) {
    if let Some(highest @ 1..) = scores.iter().copied().max() {
        scores.iter_mut().for_each(|score| *score = MAX_SCORE * *score / highest);
    }
}
