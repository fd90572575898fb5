//! The objects of dynamic resource allocation. Drivers publish devices in slices, a claim asks for
//! devices of a class, and the scheduler writes its choice into the claim's status.

mod amount;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeSelector;
use serde_json::Value;

use crate::{Key, Kind, Name, NodeTerm, Quantity};
pub use amount::Notation;

#[derive(Clone, Debug, PartialEq)]
pub enum DeviceObject {
    Claim(Arc<ResourceClaim>),
    Class(Arc<DeviceClass>),
    Slice(Arc<ResourceSlice>),
    TaintRule(Arc<DeviceTaintRule>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClass {
    pub key: Key,
    pub created: Option<Timestamp>,
    /// CEL expressions, all of which a device must meet.
    pub selectors: Box<[Name]>,
    /// Each `opaque` configuration, as it is to be copied into an allocation.
    pub config: Box<[Value]>,
    /// The extended resource that this class's devices stand in for.
    pub extended_resource: Option<Name>,
}

/// A part of a pool: the devices of one driver that are published together.
#[derive(Clone, Debug, PartialEq)]
pub struct ResourceSlice {
    pub key: Key,
    pub driver: Name,
    pub pool: Name,
    /// Only the slices of a pool's newest generation count.
    pub generation: i64,
    /// How many slices the pool has when it is complete.
    pub slice_count: i64,
    /// `None` if each device has its own.
    pub reach: Option<DeviceReach>,
    pub devices: Box<[Device]>,
    /// `sharedCounters`: what the partitions of one piece of hardware draw on.
    pub counter_sets: Box<[CounterSet]>,
    /// `skipNodeOperations`, which is copied into an allocation.
    pub skipped_operations: Box<[Name]>,
}

/// The nodes from which a device can be used.
#[derive(Clone, Debug, PartialEq)]
pub enum DeviceReach {
    Node(Name),
    AllNodes,
    Selected(Arc<NodeSelection>),
}

/// A node selector, parsed for matching and as written for copying into an allocation.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSelection {
    /// A node must match one of these.
    pub terms: Box<[NodeTerm]>,
    pub written: NodeSelector,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub name: Name,
    /// Set only if the slice has no reach of its own.
    pub reach: Option<DeviceReach>,
    pub attributes: Box<[(QualifiedName, Attribute)]>,
    pub capacities: Box<[Capacity]>,
    /// `consumesCounters`.
    pub consumes: Box<[CounterSet]>,
    pub taints: Box<[DeviceTaint]>,
    /// `allowMultipleAllocations`: claims share the device, each taking a part of its capacities.
    pub is_shareable: bool,
    pub binds_to_node: bool,
    /// The conditions that the driver must report before a pod is bound.
    pub binding_conditions: Box<[Name]>,
    pub failure_conditions: Box<[Name]>,
    /// A field that restricts the device's use and is not honoured. Such a device is never given out.
    pub unsupported: Option<Name>,
}

/// The name of an attribute or a capacity. One that is written without a domain has its driver's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QualifiedName {
    pub domain: Name,
    pub id: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    Text(Name),
    /// A semantic version, as written.
    Version(Name),
    List(Box<[Attribute]>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    pub name: QualifiedName,
    /// The name as the slice spells it, which requests and allocations must repeat.
    pub written_name: Name,
    pub value: Amount,
    pub policy: Option<Box<CapacityPolicy>>,
}

/// A quantity that may be written back, in the notation that it came in.
#[derive(Clone, Debug, PartialEq)]
pub struct Amount {
    pub quantity: Quantity,
    pub written: Name,
}

/// `requestPolicy`: how much of a shareable device's capacity a request takes.
#[derive(Clone, Debug, PartialEq)]
pub struct CapacityPolicy {
    pub default: Option<Amount>,
    /// `validValues`, in rising order.
    pub values: Box<[Amount]>,
    /// `validRange`.
    pub min: Option<Amount>,
    pub max: Option<Amount>,
    pub step: Option<Amount>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CounterSet {
    pub name: Name,
    pub counters: Box<[(Name, Quantity)]>,
}

/// Only taints that keep claims away are kept: those with the effect `NoSchedule` or `NoExecute`.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceTaint {
    pub key: Name,
    pub value: Name,
    pub effect: Name,
}

/// Taints the devices that match each of the names that it gives.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceTaintRule {
    pub key: Key,
    pub driver: Option<Name>,
    pub pool: Option<Name>,
    pub device: Option<Name>,
    /// `None` if the rule selects nothing, or its effect keeps no claim away.
    pub taint: Option<DeviceTaint>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceClaim {
    pub key: Key,
    pub uid: Option<Name>,
    /// Its `resourceVersion`.
    pub version: Option<Name>,
    pub is_terminating: bool,
    /// It has [`Self::FINALIZER`].
    pub is_protected: bool,
    /// Its controller's name and UID.
    pub owner: Option<(Name, Name)>,
    /// A scheduler made it for its owner's extended resources.
    pub is_for_extended_resources: bool,
    pub spec: Arc<ClaimSpec>,
    pub allocation: Option<Arc<Allocation>>,
    pub reserved_for: Box<[Consumer]>,
    /// From `status.devices`: each condition that a driver reports as true.
    pub true_conditions: Box<[(DeviceId, Name)]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimSpec {
    pub requests: Box<[DeviceRequest]>,
    pub constraints: Box<[DeviceConstraint]>,
    /// Each `opaque` configuration, with the names of the requests that it is for.
    pub config: Box<[(Box<[Name]>, Value)]>,
    /// A field that is invalid, unknown or not honoured. Such a claim is never allocated.
    pub unsupported: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceRequest {
    pub name: Name,
    /// One for `exactly`, or those of `firstAvailable` in their order.
    pub alternatives: Box<[Alternative]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alternative {
    /// As an allocation names it: `request`, or `request/subrequest`.
    pub name: Name,
    pub class: Name,
    /// CEL expressions, all of which a device must meet.
    pub selectors: Box<[Name]>,
    /// `None` asks for all devices that match.
    pub count: Option<usize>,
    pub has_admin_access: bool,
    pub tolerations: Box<[DeviceToleration]>,
    pub capacity: Box<[(Name, Amount)]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceToleration {
    /// `None` matches every key.
    pub key: Option<Name>,
    /// `None` matches every value: the operator is `Exists`.
    pub value: Option<Name>,
    /// `None` matches every effect.
    pub effect: Option<Name>,
    pub seconds: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceConstraint {
    /// The requests or alternatives that it covers. If there are none, it covers all.
    pub requests: Box<[Name]>,
    pub attribute: QualifiedName,
    /// True for `distinctAttribute`, and false for `matchAttribute`.
    pub wants_distinct: bool,
}

/// `status.allocation`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    pub devices: Box<[AllocatedDevice]>,
    /// `None` if the devices can be used from every node.
    pub nodes: Option<Arc<NodeSelection>>,
    pub time: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllocatedDevice {
    /// The [`Alternative::name`] that it was chosen for.
    pub request: Name,
    pub id: DeviceId,
    pub has_admin_access: bool,
    /// Set if the claim holds only a share of the device.
    pub share: Option<Name>,
    pub consumed: Box<[(Name, Amount)]>,
    pub binding_conditions: Box<[Name]>,
    pub failure_conditions: Box<[Name]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId {
    pub driver: Name,
    pub pool: Name,
    pub device: Name,
}

/// An entry of `status.reservedFor`.
#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    /// Such as `pods`.
    pub resource: Name,
    pub name: Name,
    pub uid: Name,
}

/// An entry of a pod's `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodClaim {
    /// The name by which the pod's containers know it.
    pub name: Name,
    pub source: ClaimSource,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    /// `resourceClaimName`.
    Named(Name),
    /// `resourceClaimTemplateName`. The pod's status names the claim once that is made.
    Template(Name),
}

/// One container's request for an extended resource, which a [`DeviceClass`] may serve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExtendedRequest {
    pub container: Name,
    /// The container's index, with init containers first, and the resource's index among that
    /// container's requests. A claim names its request after these.
    pub position: (usize, usize),
    /// It is an init container that ends before the next container starts.
    pub is_transient: bool,
    pub resource: Name,
    pub count: usize,
}

impl DeviceObject {
    pub fn identity(&self) -> (Kind, &Key) {
        match self {
            Self::Claim(object) => (Kind::ResourceClaim, &object.key),
            Self::Class(object) => (Kind::DeviceClass, &object.key),
            Self::Slice(object) => (Kind::ResourceSlice, &object.key),
            Self::TaintRule(object) => (Kind::DeviceTaintRule, &object.key),
        }
    }
}

impl ResourceClaim {
    /// Keeps an allocated claim from being deleted before its devices are given back.
    pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
    /// The annotation of a claim that a scheduler made for a pod's extended resources.
    pub const EXTENDED_RESOURCES: &str = "resource.kubernetes.io/extended-resource-claim";
}
