//! Adds up a pod's resource requests as kube-scheduler does, with init containers, sidecars,
//! pod-level requests, resizes and overhead.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::api::resource};

use super::{FieldRef, Findings};
use crate::{
    Resources,
    devices::ExtendedRequest,
    intern,
    quantity::{Quantity, QuantityError},
};

pub type ResourceList = BTreeMap<String, resource::Quantity>;

/// When nodes are scored, a container with no request for CPU or memory counts as asking for this
/// much.
const ASSUMED: [(&str, Quantity); 2] = [
    ("cpu", Quantity::from_thousandths(100)),
    ("memory", Quantity::from_thousandths((200 << 20) * 1000)),
];

/// A pod's requests, before they are summed.
pub struct Requests<'p> {
    /// Init containers come first, in order.
    containers: Vec<(Role, Amounts<'p>)>,
    pod_level: Amounts<'p>,
    /// What the pod's devices take of the node's own resources. These amounts add up.
    for_devices: Vec<(&'p str, Quantity)>,
    overhead: Amounts<'p>,
}

/// Amounts by resource name. If a name is listed twice, the larger amount counts.
#[derive(Default)]
pub struct Amounts<'p>(Vec<(&'p str, Quantity)>);

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Init,
    Sidecar,
    Main,
}

impl<'p> Requests<'p> {
    pub fn read(
        spec: &'p api::PodSpec,
        status: Option<&'p api::PodStatus>,
        at: FieldRef,
        findings: &mut Findings,
    ) -> Self {
        let (init, main) = (at.field("initContainers"), at.field("containers"));
        let init = (init.items(&spec.init_containers)).map(|(each, at)| {
            (if is_sidecar(each) { Role::Sidecar } else { Role::Init }, each, at)
        });
        let main = main.each(&spec.containers).map(|(each, at)| (Role::Main, each, at));
        let containers = (init.chain(main))
            .map(|(role, container, at)| {
                let mut amounts = findings.requests(&container.resources, at);
                if let Some(status) = status {
                    amounts.follow_container_resize(&container.name, status);
                }
                (role, amounts)
            })
            .collect();
        let mut pod_level = findings.requests(&spec.resources, at);
        pod_level.0.retain(|(name, _)| is_pod_level(name));
        if let Some(status) = status.filter(|_| !pod_level.0.is_empty()) {
            pod_level.follow_resize(&status.resources, &status.allocated_resources, status);
            pod_level.0.retain(|(name, _)| is_pod_level(name));
        }
        let for_devices = status.map(for_devices).unwrap_or_default();
        let overhead = findings.amounts(&spec.overhead, Quantity::MAX, at.field("overhead"));
        Self { containers, pod_level, for_devices, overhead }
    }

    /// What the pod needs to have free on a node.
    pub fn actual(&self) -> Resources {
        self.sum(|name| self.of_pod(name, None))
    }

    /// The requests that count in a node's score once the pod is on it. Missing requests get the
    /// [`ASSUMED`] amounts. If the pod has pod-level requests, that holds only for a resource that
    /// the pod names nowhere.
    pub fn scored_when_placed(&self) -> Resources {
        self.sum(|name| {
            let is_assumed = self.pod_level.0.is_empty() || !self.names().any(|each| each == name);
            let assumed = assumed(name).filter(|_| is_assumed);
            self.of_pod(name, assumed)
        })
    }

    /// The requests that count in scoring while this pod is the one being scheduled.
    pub fn scored_when_pending(&self) -> Resources {
        self.sum(|name| self.of_containers(name, assumed(name)))
    }

    /// The most of a resource that the containers need at any one time. A container with no request
    /// counts as `assumed`. Returns `None` if there is no amount at all.
    pub fn of_containers(&self, name: &str, assumed: Option<Quantity>) -> Option<Quantity> {
        let (mut running, mut peak) = (Quantity::default(), None);
        for (role, amounts) in &self.containers {
            let Some(amount) = amounts.get(name).or(assumed) else { continue };
            peak = peak.max(Some(running + amount));
            if *role != Role::Init {
                running = running + amount;
            }
        }
        peak
    }

    /// A pod-level request covers both the containers and the devices.
    fn of_pod(&self, name: &str, assumed: Option<Quantity>) -> Option<Quantity> {
        self.pod_level.get(name).or_else(|| {
            let devices = self.for_devices.iter().filter(|(each, _)| *each == name);
            let amounts = devices.map(|(_, amount)| *amount);
            amounts.chain(self.of_containers(name, assumed)).reduce(|sum, amount| sum + amount)
        })
    }

    fn names(&self) -> impl Iterator<Item = &'p str> {
        let lists = self.containers.iter().map(|(_, amounts)| amounts);
        let named = lists.chain([&self.pod_level, &self.overhead]).flat_map(Amounts::names);
        named.chain(self.for_devices.iter().map(|(name, _)| *name))
    }

    fn sum(&self, amount: impl Fn(&str) -> Option<Quantity>) -> Resources {
        let overhead = |name: &str| self.overhead.get(name).unwrap_or_default();
        resources(self.names(), |name| amount(name).unwrap_or_default() + overhead(name))
    }
}

impl<'p> Amounts<'p> {
    pub fn get(&self, name: &str) -> Option<Quantity> {
        self.0.iter().filter(|(each, _)| *each == name).map(|(_, amount)| *amount).max()
    }

    pub fn names(&self) -> impl Iterator<Item = &'p str> {
        self.0.iter().map(|(name, _)| *name)
    }

    fn follow_container_resize(&mut self, container: &str, pod: &'p api::PodStatus) {
        let statuses = pod.container_statuses.iter().chain(&pod.init_container_statuses);
        let Some(status) = statuses.flatten().find(|each| each.name == container) else { return };
        self.follow_resize(&status.resources, &status.allocated_resources, pod);
    }

    /// Accounts for an in-place resize. A container, or a pod with pod-level requests, occupies the
    /// largest of three amounts: what it runs with, what the kubelet has allocated, and what its
    /// spec asks for. The last doesn't count if the kubelet has called the resize infeasible.
    fn follow_resize(
        &mut self,
        in_force: &'p Option<api::ResourceRequirements>,
        allocated: &'p Option<ResourceList>,
        pod: &'p api::PodStatus,
    ) {
        let Some(in_force) = in_force else { return };
        let resize = pod.conditions.iter().flatten().find(|each| each.type_ == "PodResizePending");
        if resize.is_some_and(|resize| resize.reason.as_deref() == Some("Infeasible")) {
            self.0.clear();
        }
        let held = in_force.requests.iter().chain(allocated).flatten();
        self.0.extend(held.filter_map(|(name, text)| Some((&**name, text.0.parse().ok()?))));
    }
}

impl Findings {
    /// Parses a list of quantities. One that is malformed is reported, and counts as `unreadable`.
    pub fn amounts<'p>(
        &mut self,
        list: &'p Option<ResourceList>,
        unreadable: Quantity,
        at: FieldRef,
    ) -> Amounts<'p> {
        let amounts = list.iter().flatten().map(|(name, resource::Quantity(text))| {
            let amount = text.parse().unwrap_or_else(|error| {
                self.error(at.field(name), format!("{text:?} {error}"));
                if error == QuantityError::Negative {
                    return Quantity::default();
                }
                self.help("write a number with an optional suffix, such as 2, 250m, 512Mi or 1G");
                unreadable
            });
            (&**name, amount)
        });
        Amounts(amounts.collect())
    }

    fn requests<'p>(
        &mut self,
        resources: &'p Option<api::ResourceRequirements>,
        owner: FieldRef,
    ) -> Amounts<'p> {
        let Some(resources) = resources else { return Amounts::default() };
        self.amounts(&resources.requests, Quantity::MAX, owner.field("resources").field("requests"))
    }
}

/// Builds [`Resources`] by rounding up each amount. Resources that a scheduler ignores are left
/// out.
pub(super) fn resources<'n>(
    names: impl Iterator<Item = &'n str>,
    amount: impl Fn(&str) -> Quantity,
) -> Resources {
    let mut names: Vec<_> = names.filter(|name| is_scalar(name)).collect();
    names.sort_unstable();
    names.dedup();
    let scalars = names.into_iter().map(|name| (name.into(), amount(name).units()));
    Resources {
        cpu: amount("cpu").thousandths(),
        memory: amount("memory").units(),
        ephemeral_storage: amount("ephemeral-storage").units(),
        scalars: scalars.filter(|(_, amount)| *amount != 0).collect(),
    }
}

/// Each container's requests for extended resources. An amount that cannot be read has been
/// reported already, and counts as more than any node has.
pub(super) fn extended_requests(spec: &api::PodSpec) -> Box<[ExtendedRequest]> {
    let init = spec.init_containers.iter().flatten().map(|each| (each, !is_sidecar(each)));
    let containers = init.chain(spec.containers.iter().map(|each| (each, false)));
    let mut all = Vec::new();
    for (index, (container, is_transient)) in containers.enumerate() {
        let list = container.resources.iter().flat_map(|each| each.requests.iter().flatten());
        for (rank, (name, amount)) in list.enumerate().filter(|(_, (name, _))| name.contains('/')) {
            let count = amount.0.parse().unwrap_or(Quantity::MAX).units();
            all.extend((count > 0).then(|| ExtendedRequest {
                container: intern::name(&container.name),
                position: (index, rank),
                is_transient,
                resource: intern::name(name),
                count: count.try_into().unwrap_or(usize::MAX),
            }));
        }
    }
    all.into()
}

/// Reads `nodeAllocatableResourceClaimStatuses`: the CPU, memory and so on that come with the pod's
/// devices.
fn for_devices(status: &api::PodStatus) -> Vec<(&str, Quantity)> {
    let mut amounts = Vec::new();
    for claim in status.node_allocatable_resource_claim_statuses.iter().flatten() {
        let mut add = |name, quantity: Option<&resource::Quantity>| {
            amounts.extend(quantity.and_then(|it| Some((name, it.0.parse().ok()?))));
        };
        for mapped in claim.mapping.iter().flatten() {
            add(&*mapped.name, Some(&mapped.quantity));
        }
        for overhead in claim.overhead.iter().flatten() {
            add(&*overhead.name, overhead.per_pod.as_ref());
            for _ in claim.containers.iter().flatten() {
                add(&*overhead.name, overhead.per_container.as_ref());
            }
        }
    }
    amounts
}

pub(super) fn is_sidecar(init_container: &api::Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

fn is_pod_level(name: &str) -> bool {
    matches!(name, "cpu" | "memory") || name.starts_with("hugepages-")
}

/// Whether this is a resource that is simply counted: an extended resource, huge pages or
/// attachable volumes.
pub fn is_scalar(name: &str) -> bool {
    name.contains('/') || name.starts_with("hugepages-") || name.starts_with("attachable-volumes-")
}

fn assumed(name: &str) -> Option<Quantity> {
    ASSUMED.iter().find(|(each, _)| *each == name).map(|(_, amount)| *amount)
}
