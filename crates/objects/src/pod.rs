//! Pods, reduced to the fields that the scheduler needs.

use std::{net::IpAddr, sync::Arc};

use jiff::Timestamp;

use crate::{
    Disk, Key, Kind, Labels, Name, NodeAffinity, Protocol, Resources, Selector, Toleration,
    devices::{ExtendedRequest, PodClaim},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub uid: Option<Name>,
    pub labels: Labels,
    pub created: Option<Timestamp>,
    pub started: Option<Timestamp>,
    /// Its controller, if that is of a kind that Lodesman reads.
    pub owner: Option<(Kind, Name)>,
    pub node: Option<Name>,
    pub nominated_node: Option<Name>,
    pub life: Life,
    /// Its `PodScheduled` condition, while that is false.
    pub unscheduled: Option<Box<Unscheduled>>,
    /// `status.resourceClaimStatuses`: for each entry with a template, the claim that was made from
    /// it, or `None` if the pod needs none.
    pub generated_claims: Box<[(Name, Option<Name>)]>,
    /// Pods with equal specs, such as those of one Deployment, share one copy.
    pub spec: Arc<PodSpec>,
}

/// Where a pod is in its lifecycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Active,
    Terminating,
    /// Terminating because a scheduler preempted it.
    Preempted,
    /// Succeeded or Failed, so it no longer takes up room on its node.
    Finished,
}

/// A `PodScheduled` condition whose status is false.
#[derive(Clone, Debug, PartialEq)]
pub struct Unscheduled {
    pub reason: String,
    pub message: String,
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSpec {
    pub scheduler_name: Name,
    pub priority: i32,
    pub never_preempts: bool,
    /// The names in `spec.schedulingGates`.
    pub gates: Box<[Name]>,
    /// The total, including init containers, sidecars, pod-level requests, a resize in progress and
    /// overhead.
    pub requests: Resources,
    /// The requests that count in a node's score once the pod is on it. A container with no request
    /// counts as 100m of CPU and 200Mi of memory.
    pub scored_when_placed: Resources,
    /// Like `scored_when_placed`, while this pod is the one being scheduled. kube-scheduler then
    /// ignores pod-level requests.
    pub scored_when_pending: Resources,
    /// The extended resources of which its containers request 0.
    pub zeroed_resources: Box<[Name]>,
    pub tolerations: Box<[Toleration]>,
    pub node_selector: Selector,
    pub node_affinity: NodeAffinity,
    /// The host ports of its containers and sidecars.
    pub host_ports: Box<[HostPort]>,
    /// One for each container and init container, with `:latest` where there is no tag.
    pub images: Box<[Name]>,
    pub spread: Box<[SpreadConstraint]>,
    pub pod_terms: Box<[PodTerm]>,
    /// Only the volumes that affect scheduling.
    pub volumes: Box<[Volume]>,
    pub resource_claims: Box<[PodClaim]>,
    /// The features that its node must declare.
    pub required_features: Box<[&'static str]>,
    /// Why no node may take the pod, under any profile: it asks for something that cannot be checked.
    pub hold: Option<Name>,
    /// In the order of the containers. Requests for 0 are left out.
    pub extended_requests: Box<[ExtendedRequest]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// `None` is every address: `0.0.0.0`, or none given.
    pub address: Option<IpAddr>,
    pub protocol: Protocol,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpreadConstraint {
    pub topology_key: Name,
    pub max_skew: i64,
    /// True for `DoNotSchedule`, and false for `ScheduleAnyway`.
    pub is_hard: bool,
    /// With `matchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<Selector>,
    pub min_domains: usize,
    pub honours_node_affinity: bool,
    pub honours_taints: bool,
}

/// One term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub role: TermRole,
    pub topology_key: Name,
    /// With `matchLabelKeys` and `mismatchLabelKeys` merged in. `None` matches no pod.
    pub selector: Option<Selector>,
    /// The namespaces to look in. If the term has neither a list nor a selector, this is the pod's
    /// own namespace.
    pub namespaces: Box<[Name]>,
    pub namespace_selector: Option<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TermRole {
    RequiredAffinity,
    RequiredAntiAffinity,
    /// The weight is negative for anti-affinity.
    Preferred(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Volume {
    /// A PersistentVolumeClaim, by name.
    Claim(Name),
    /// A generic ephemeral volume, by the volume's name.
    Ephemeral(Name),
    Disk(Box<Disk>),
}

impl Pod {
    /// The claim behind each volume that has one.
    pub fn claims(&self) -> impl Iterator<Item = (Key, &Volume)> {
        self.spec.volumes.iter().filter_map(|volume| {
            let name = match volume {
                Volume::Claim(name) => name.clone(),
                Volume::Ephemeral(name) => format!("{}-{name}", self.key.name).into(),
                Volume::Disk(_) => return None,
            };
            Some((self.key.sibling(name), volume))
        })
    }

    /// Its claims, without those of ephemeral volumes.
    pub fn named_claims(&self) -> impl Iterator<Item = Key> {
        self.spec.volumes.iter().filter_map(|volume| match volume {
            Volume::Claim(name) => Some(self.key.sibling(name.clone())),
            _ => None,
        })
    }

    pub fn uses(&self, claim: &Key) -> bool {
        claim.namespace == self.key.namespace && self.claims().any(|(own, _)| own == *claim)
    }

    pub fn disks(&self) -> impl Iterator<Item = &Disk> {
        self.spec.volumes.iter().filter_map(|volume| match volume {
            Volume::Disk(disk) => Some(&**disk),
            _ => None,
        })
    }
}
