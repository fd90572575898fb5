//! What a plugin is: its extension points, and what it may say at each.

use std::fmt;

use lodesman_objects::{Name, Node, Pod, ResourceName, StorageObject};

use crate::cache::{Cache, NodeId, NodeView};

pub(crate) const MAX_SCORE: i64 = 100;

/// A plugin runs only at the points where its profile has it. It reads the cache, and no more.
///
/// `queueSort`, `postFilter` and `bind` have one plugin each, so they need no dispatch: see
/// `plugins::priority_sort`, `plugins::preemption` and [`Outcome::Bind`](crate::Outcome::Bind).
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

    fn reserve(&mut self, _pod: &Pod, _node: &Name) -> Result<(), String> {
        Ok(())
    }

    /// Runs for every `reserve` plugin after any later failure, so it may find nothing to undo.
    fn unreserve(&mut self, _pod: &Pod, _node: &Name) {}

    fn permit(&mut self, _pod: &Pod, _node: &Name) -> Result<(), String> {
        Ok(())
    }

    fn pre_bind(&mut self, _pod: &Pod, _node: &Name) -> Result<(), String> {
        Ok(())
    }

    fn post_bind(&mut self, _pod: &Pod, _node: &Name) {}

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
    /// Adds to `reasons` unless the verdict is `Fits`.
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> Verdict;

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
pub(crate) enum Verdict {
    Fits,
    /// Evicting pods may help.
    Blocked,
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
    /// A pod has given up the volumes that were reserved for it.
    VolumesReleased,
}

impl Verdict {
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

/// Scales so that the highest score is [`MAX_SCORE`].
pub(crate) fn scale_to_highest(scores: &mut [i64]) {
    if let Some(highest @ 1..) = scores.iter().copied().max() {
        scores.iter_mut().for_each(|score| *score = MAX_SCORE * *score / highest);
    }
}
