//! NodeResourcesFit: a node must have room for the pod's requests, and is scored by how full it
//! would then be.

pub(crate) mod args;
pub(crate) mod ties;

use lodesman_objects::{Pod, ResourceName, devices::DeviceObject};
use smallvec::SmallVec;

use self::args::{Curve, FitArgs, FitArguments};
use crate::{
    cache::{Cache, Memo, Memos, NodeId, NodeState, NodeView},
    framework::{
        ArgsType, Definition, Event, Filter, FilterStatus, MAX_SCORE, Plugin, PreFilter, Reason,
    },
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter, Point::PreScore, Point::Score],
    args: Some(ArgsType::of::<FitArgs>()),
    build: |arguments| Box::new(NodeResourcesFit::new(arguments.get(), arguments.get())),
};

/// Whether the profile's DynamicResources checks and allocates devices. If it does not, no extended
/// resource may be left to it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct AllocatesDevices(pub bool);

struct NodeResourcesFit {
    arguments: FitArguments,
    allocates_devices: bool,
    fits: Memos,
    scores: Memos,
}

/// The filter, with the requests that are not ignored.
struct Requests {
    counted: SmallVec<[(ResourceName, i64); 4]>,
    /// The extended resources that are left to DynamicResources on nodes that do not advertise them.
    served: Vec<ResourceName>,
    /// Remembers 1 for each node that has room, and 0 for the others.
    fits: Memo,
}

impl Plugin for NodeResourcesFit {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        let counted = pod.spec.requests.iter().filter(|(resource, _)| !self.ignores(resource));
        let fits = self.fits.of(cache, &pod.spec.requests);
        let served = (pod.spec.extended_requests.iter().filter(|_| self.allocates_devices))
            .filter(|request| cache.devices.class_serving(&request.resource).is_some())
            .map(|request| ResourceName::Scalar(request.resource.clone()))
            .collect();
        PreFilter::Filter(Box::new(Requests { counted: counted.collect(), served, fits }))
    }

    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let strategy = &self.arguments.strategy;
        let resources: SmallVec<[_; 4]> = (strategy.resources.iter())
            .filter_map(|resource| {
                let request = pod.spec.scored_when_pending.get(&resource.name);
                let curve = match resource.curve {
                    _ if is_scored(&resource.name, request) => Some(strategy.curve_of(resource)),
                    // The pod has no use for a resource that is packed by name. That counts as 0
                    // on the nodes that have it, which keeps their room for the pods that need it.
                    Some(Curve::MostAllocated) => None,
                    _ => return None,
                };
                Some((&resource.name, resource.weight, request, curve))
            })
            .collect();
        let is_ratio = strategy.curve.is_shape();
        let score_of = |node: &NodeState| {
            let (mut sum, mut weights) = (0, 0);
            for &(resource, weight, request, curve) in &resources {
                let capacity = node.allocatable.get(resource);
                if capacity == 0 {
                    continue;
                }
                let used = scored_use(node, resource).saturating_add(request).min(capacity);
                let points = curve.map_or(0, |curve| points(curve, used, capacity));
                if points > 0 || !curve.is_some_and(Curve::is_shape) {
                    (sum, weights) = (sum + points * weight, weights + weight);
                }
            }
            match weights {
                0 => 0,
                _ if is_ratio => (sum as f64 / weights as f64).round() as i64,
                _ => sum / weights,
            }
        };
        let memo = self.scores.of(cache, &pod.spec.scored_when_pending);
        for (score, &id) in scores.iter_mut().zip(nodes) {
            *score = memo.get(id, || score_of(&cache.nodes()[id]));
        }
        true
    }

    fn is_helped_by(&self, rejected: &Pod, event: &Event) -> bool {
        match event {
            Event::Device(_, Some(DeviceObject::Class(_))) => {
                !rejected.spec.extended_requests.is_empty()
            }
            Event::Node(former, Some(node)) => former.is_none_or(|former| {
                (&former.allocatable, former.pod_limit) != (&node.allocatable, node.pod_limit)
            }),
            Event::Pod(Some(former), pod) => {
                pod.is_none_or(|pod| pod.spec.requests != former.spec.requests)
            }
            _ => false,
        }
    }
}

impl NodeResourcesFit {
    fn new(arguments: FitArguments, AllocatesDevices(allocates_devices): AllocatesDevices) -> Self {
        Self { arguments, allocates_devices, fits: Memos::default(), scores: Memos::default() }
    }

    /// Only extended resources can be ignored.
    fn ignores(&self, resource: &ResourceName) -> bool {
        let ResourceName::Scalar(name) = resource else { return false };
        name.split_once('/').is_some_and(|(group, _)| {
            !group.ends_with("kubernetes.io")
                && (self.arguments.ignored_resources.contains(name)
                    || self.arguments.ignored_resource_groups.iter().any(|each| **each == *group))
        })
    }
}

/// Whether a resource counts in a score. An extended resource counts only if the pod requests it.
pub(super) fn is_scored(resource: &ResourceName, request: i64) -> bool {
    request > 0 || !matches!(resource, ResourceName::Scalar(_))
}

#[inline]
fn scored_use(node: &NodeState, resource: &ResourceName) -> i64 {
    match resource {
        ResourceName::Cpu => node.scored_cpu,
        ResourceName::Memory => node.scored_memory,
        other => node.requested.get(other),
    }
}

/// The score, from 0 to 100, for using that much of a capacity that is not 0.
#[inline]
pub(super) fn points(curve: &Curve, used: i64, capacity: i64) -> i64 {
    let percent = |amount: i64| amount.saturating_mul(MAX_SCORE) / capacity;
    match curve {
        Curve::LeastAllocated => percent(capacity - used),
        Curve::MostAllocated => percent(used),
        Curve::RequestedToCapacityRatio(shape) => interpolate(shape, percent(used)),
    }
}

/// The shape's score at a utilisation of `at` percent. The shape's scores run to 10, and the result
/// to 100.
fn interpolate(shape: &[(i64, i64)], at: i64) -> i64 {
    let (before, after) =
        shape.split_at(shape.partition_point(|(utilisation, _)| *utilisation < at));
    match (before.last(), after.first()) {
        (Some((left, low)), Some((right, high))) => {
            low * 10 + (high - low) * 10 * (at - left) / (right - left)
        }
        (Some((_, score)), None) | (None, Some((_, score))) => score * 10,
        (None, None) => 0,
    }
}

impl Requests {
    fn is_left_to_devices(&self, node: &NodeView, resource: &ResourceName) -> bool {
        self.served.contains(resource) && node.state.allocatable.get(resource) == 0
    }

    /// This is remembered, so it may not depend on which classes there are.
    fn has_room(&self, node: &NodeView) -> bool {
        node.pod_count() < node.state.pod_limit
            && self.counted.iter().all(|(resource, request)| *request <= free(node, resource))
    }
}

#[inline]
fn free(node: &NodeView, resource: &ResourceName) -> i64 {
    node.state.allocatable.get(resource).saturating_sub(node.requested(resource))
}

impl Filter for Requests {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        let mut status = FilterStatus::Success;
        if node.is_actual() && self.fits.get(node.id, || self.has_room(node).into()) == 1 {
            return status;
        }
        if node.pod_count() >= node.state.pod_limit {
            status = FilterStatus::Unschedulable.because("Too many pods", reasons);
        }
        for (resource, request) in &self.counted {
            if *request > free(node, resource) && !self.is_left_to_devices(node, resource) {
                reasons.push(Reason::Insufficient(resource.clone()));
                status = status.max(if *request > node.state.allocatable.get(resource) {
                    FilterStatus::Unresolvable
                } else {
                    FilterStatus::Unschedulable
                });
            }
        }
        status
    }

    fn detail(&self, node: &NodeView, reason: &Reason) -> Option<String> {
        let Reason::Insufficient(resource) = reason else {
            return Some(format!("it has {} of {}", node.pod_count(), node.state.pod_limit));
        };
        let (_, request) = self.counted.iter().find(|(each, _)| each == resource)?;
        let capacity = node.state.allocatable.get(resource);
        let [request, free, capacity] =
            [*request, (capacity - node.requested(resource)).max(0), capacity]
                .map(|amount| show(resource, amount));
        Some(format!("needs {request}, {free} of {capacity} is free"))
    }

    fn shortfall(&self, node: &NodeView) -> f64 {
        let missing = |(resource, request): &(ResourceName, i64)| {
            (1.0 - free(node, resource) as f64 / *request as f64).max(0.0)
        };
        let own = self.counted.iter().filter(|(each, _)| !self.is_left_to_devices(node, each));
        own.map(missing).sum()
    }
}

/// Formats an amount. `ResourceName::show` rounds more, so a near miss could look like a fit there.
fn show(resource: &ResourceName, amount: i64) -> String {
    let is_bytes = matches!(resource, ResourceName::Memory | ResourceName::EphemeralStorage)
        || resource.as_str().starts_with("hugepages-");
    match amount {
        _ if *resource == ResourceName::Cpu && amount % 1000 == 0 => (amount / 1000).to_string(),
        _ if *resource == ResourceName::Cpu => format!("{amount}m"),
        1.. if is_bytes && amount % (1 << 30) == 0 => format!("{}Gi", amount >> 30),
        1_048_576.. if is_bytes => format!("{}Mi", amount >> 20),
        _ => amount.to_string(),
    }
}
