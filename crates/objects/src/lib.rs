//! Kubernetes objects as small, validated types. Every other crate builds on these.
//!
//! An API object enters through [`convert()`], which validates it and keeps only the fields that
//! Lodesman uses. [`manifest`] does the same for the bytes of a YAML or JSON file, and remembers
//! where each field was written, so that a [`Diagnostic`] can become a [`Report`] with a line and
//! column.
//!
//! Files (the `files` crate) and watches (the `cluster` crate) both deliver objects as [`Change`]s,
//! so the code that receives them need not know the source. This crate does no I/O.

mod change;
mod config;
pub mod convert;
mod deployment;
pub mod devices;
mod diagnostic;
mod disk;
pub mod gateway;
mod ingress;
mod intern;
mod labels;
pub mod manifest;
mod meta;
mod node;
mod percent;
mod pod;
mod pod_claims;
mod quantity;
mod report;
mod resources;
mod service;
mod storage;
mod suggest;
mod units;
mod wording;
mod workload;
pub mod yaml;

pub use change::{Change, Object};
pub use config::{ConfigMap, Secret};
pub use convert::{
    Convert, Converted, check_label_key, convert, parse_namespace, parse_node_affinity,
    parse_spread_constraint,
};
pub use deployment::Deployment;
pub use diagnostic::{Diagnostic, FieldPath, Reason, Segment, Severity};
pub use disk::{Disk, InTree, VolumeHandle};
pub use ingress::{Backend, Ingress, IngressClass, IngressPath, IngressRule, IngressTls, PathType};
pub use labels::{Labels, Operator, Requirement, Selector};
pub use manifest::ReadOptions;
pub use meta::{Key, Kind, Name, ObjectRef};
pub use node::{Node, NodeAffinity, NodeTerm, Taint, TaintEffect, ToleratedValue, Toleration};
pub use percent::Percent;
pub use pod::{
    HostPort, Life, Pod, PodSpec, PodTerm, SpreadConstraint, TermRole, Unscheduled, Volume,
};
pub use quantity::{Quantity, QuantityError};
pub use report::{Report, printable};
pub use resources::{ResourceName, Resources};
pub use service::{
    EndpointPod, EndpointPort, EndpointSet, PortRef, Protocol, SERVICE_LABEL, Service, ServicePort,
};
pub use storage::{
    AccessModes, Claim, CsiDriver, CsiNode, PersistentVolume, Reach, StorageCapacity, StorageClass,
    StorageObject, VolumeAttachment, VolumeTraits,
};
pub use suggest::nearest;
pub use units::{parse_duration, parse_rate};
pub use wording::{count, some_of};
pub use workload::{DisruptionBudget, Namespace, PodOwner};
