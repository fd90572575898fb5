//! The interface between the scheduler and its plugins.
//!
//! A plugin implements [`Plugin`], and describes itself to the registry with a [`Definition`]. If it
//! takes arguments it implements [`Args`], and if it must write to the cluster before a pod is
//! bound it returns a [`Reservation`].

mod arguments;
mod reservation;

use std::fmt;

use lodesman_objects::{
    Key, Name, Node, Pod, ResourceName, StorageObject,
    devices::{DeviceId, DeviceObject},
};

pub use self::{
    arguments::Arguments,
    reservation::{Undo, Verb, Write},
};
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
/// `queueSort` and `bind` have no method here, because each has only one plugin: see
/// `plugins::priority_sort` and [`Outcome::Bind`](crate::Outcome::Bind). For `postFilter`, see
/// `preemption` and [`Filter::post_filter`].
pub(crate) trait Plugin: Send {
    /// Returns a reason if the pod must be kept out of the queue for now.
    fn pre_enqueue(&self, _pod: &Pod, _cache: &Cache) -> Option<String> {
        None
    }

    /// Does the work that is the same for all nodes, and returns a filter that holds the result.
    fn pre_filter<'a>(&'a self, _pod: &'a Pod, _cache: &'a Cache) -> PreFilter<'a> {
        PreFilter::Skip
    }

    /// Does `preScore`, `score` and normalisation in one pass: it sets `scores[i]`, which starts at
    /// 0, to the score of `nodes[i]`, from 0 to [`MAX_SCORE`]. Returns `false` if it does not score
    /// this pod.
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

    /// Whether the event may help a pod that this plugin rejected. kube-scheduler calls this a
    /// queueing hint. The answer is reused for all pods with the same namespace, labels and spec,
    /// so it must not depend on more: see [`name_matters`].
    fn is_helped_by(&self, _pod: &Pod, _event: &Event) -> bool {
        false
    }
}

/// What a plugin's `preFilter` has found.
pub(crate) enum PreFilter<'a> {
    /// Every node passes.
    Skip,
    /// No node can pass, for this reason, and preemption would not help.
    Reject(String),
    /// This filter is to be run on each node.
    Filter(Box<dyn Filter + 'a>),
    /// Only the named nodes can pass, and this filter is to be run on them.
    Narrow(Vec<Name>, Box<dyn Filter + 'a>),
}

/// One plugin's filter, prepared for one pod.
pub(crate) trait Filter {
    /// Checks one node. If the node fails, it adds at least one reason to `reasons`.
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus;

    /// More about a reason, for `explain pod`, such as "needs 2, 1 of 4 is free".
    fn detail(&self, _node: &NodeView, _reason: &Reason) -> Option<String> {
        None
    }

    /// How far the node is from passing, so that `explain pod` can list the nearest miss first. It
    /// is 0 if the filter has no such measure.
    fn shortfall(&self, _node: &NodeView) -> f64 {
        0.0
    }

    /// The plugin's `postFilter`, for a pod that fits no node. `stopped` yields the nodes on which
    /// this filter was the first to fail.
    fn post_filter(&self, _stopped: &mut dyn Iterator<Item = &Node>) -> Option<Remedy> {
        None
    }

    /// What the pod's claims would get on the node, for `explain pod`.
    fn devices(&self, _node: &Node) -> Option<DeviceFindings> {
        None
    }
}

/// What a filter's `postFilter` has come to.
pub(crate) struct Remedy {
    /// It is added to the pod's message.
    pub message: &'static str,
    /// Something that was set aside for the pod earlier, and is to be undone.
    pub abandoned: Option<Box<dyn Reservation>>,
}

/// How a pod's claims fare on one node.
#[derive(Debug, PartialEq)]
pub enum DeviceFindings {
    Chosen(Vec<ChosenDevice>),
    /// Why they cannot be allocated, in a line for each device or request.
    Obstacles(Vec<String>),
}

/// A device that a claim has, or would get.
#[derive(Debug, PartialEq)]
pub struct ChosenDevice {
    pub claim: Key,
    pub request: Name,
    pub device: DeviceId,
}

/// A filter's result for one node, from best to worst. These are kube-scheduler's status codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FilterStatus {
    Success,
    /// The pod does not fit, but evicting other pods may help.
    Unschedulable,
    /// The pod does not fit, and no eviction would help: `UnschedulableAndUnresolvable` upstream.
    Unresolvable,
}

/// Why a node fails a filter. The texts are kube-scheduler's, because tools and runbooks match
/// them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reason {
    Text(&'static str),
    Insufficient(ResourceName),
    /// A text that is built at run time, such as an extender's, or one that names an object.
    Composed(Name),
    /// The filter could not judge the node. That fails the attempt, whatever other nodes would give.
    Error(Name),
}

/// A change in the cluster. Each pair has the object before and after it, with `None` where the
/// object does not exist. A deleted node has `None` for both.
pub(crate) enum Event<'a> {
    Node(Option<&'a Node>, Option<&'a Node>),
    /// A change to a pod that is on a node, or is nominated to one.
    Pod(Option<&'a Pod>, Option<&'a Pod>),
    /// A change to a namespace's labels, or to the selector of a Service or a controller.
    Grouping,
    Storage(Option<&'a StorageObject>, Option<&'a StorageObject>),
    Device(Option<&'a DeviceObject>, Option<&'a DeviceObject>),
}

impl FilterStatus {
    /// Adds the reason to `reasons`, and returns this status.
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
            Self::Composed(text) | Self::Error(text) => f.write_str(text),
            Self::Insufficient(resource) => write!(f, "Insufficient {}", resource.as_str()),
        }
    }
}

impl Event<'_> {
    /// Whether a node passes `test` now that failed it before, or that is new.
    pub fn makes_node(&self, test: impl Fn(&Node) -> bool) -> bool {
        matches!(self, Self::Node(former, Some(node)) if test(node) && !former.is_some_and(&test))
    }

    /// Whether a node has been added or deleted, or its labels or taints have changed.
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
/// ResourceClaims do not count, since the scheduler wakes their pods by an index.
pub(crate) fn name_matters(pod: &Pod) -> bool {
    !pod.spec.volumes.is_empty()
}

/// Scales so that the highest score is [`MAX_SCORE`].
pub(crate) fn scale_to_highest(scores: &mut [i64]) {
    if let Some(highest @ 1..) = scores.iter().copied().max() {
        scores.iter_mut().for_each(|score| *score = MAX_SCORE * *score / highest);
    }
}
