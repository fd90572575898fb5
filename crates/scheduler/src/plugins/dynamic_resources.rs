//! DynamicResources: gives a pod the devices that its ResourceClaims ask for.
//!
//! A claim that has devices ties the pod to the nodes that reach them. For the other claims the
//! filter asks the allocator whether a node has free devices, and `reservation` writes its choice.

mod claims;
mod extended;
mod filter;
mod patches;
mod reservation;

use std::time::Duration;

use lodesman_objects::{Pod, devices::DeviceObject};

pub(crate) use self::{claims::claim_keys, reservation::claims_without};
use self::{claims::claims_of, filter::ClaimFilter, reservation::DeviceReservation};
use crate::{
    cache::{Cache, NodeId},
    config_file::Location,
    framework::{
        Args, ArgsContext, ArgsType, Arguments, Definition, Event, Plugin, PreFilter, Reservation,
        args,
    },
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[
        Point::PreEnqueue,
        Point::PreFilter,
        Point::Filter,
        Point::PostFilter,
        Point::Reserve,
        Point::PreBind,
    ],
    args: Some(ArgsType::of::<DynamicResourcesArgs>()),
    build: |arguments| Box::new(arguments.get::<DynamicResources>()),
};

#[derive(Clone, Debug, PartialEq)]
struct DynamicResources {
    /// How long the search for devices may take on one node. Zero means no limit.
    filter_timeout: Duration,
    /// How long a pod may wait for the binding conditions of its devices.
    binding_timeout: Duration,
}

impl Default for DynamicResources {
    fn default() -> Self {
        Self { filter_timeout: Duration::from_secs(10), binding_timeout: Duration::from_mins(10) }
    }
}

impl Plugin for DynamicResources {
    /// While devices are unavailable the pod is let in, so that `pre_filter` can tell it why it waits.
    fn pre_enqueue(&self, pod: &Pod, cache: &Cache) -> Option<String> {
        claims_of(pod, cache).err().filter(|_| cache.devices_unavailable.is_none())
    }

    fn pre_filter<'a>(&'a self, pod: &'a Pod, cache: &'a Cache) -> PreFilter<'a> {
        if let Some(found) = extended::pre_filter(pod, cache, self.filter_timeout) {
            return found;
        }
        match ClaimFilter::new(pod, cache, self.filter_timeout) {
            Ok(None) => PreFilter::Skip,
            Ok(Some(filter)) => PreFilter::Filter(Box::new(filter)),
            Err(reason) => PreFilter::Reject(reason),
        }
    }

    fn reserve(
        &self,
        pod: &Pod,
        node: NodeId,
        cache: &mut Cache,
    ) -> Result<Option<Box<dyn Reservation>>, String> {
        let timeouts = (self.filter_timeout, self.binding_timeout);
        if let Some(reservation) = extended::reserve(pod, node, cache, timeouts)? {
            return Ok(Some(reservation));
        }
        let Some(filter) = ClaimFilter::new(pod, cache, self.filter_timeout)? else {
            return Ok(None);
        };
        let node = cache.view(node).node();
        let (claims, node) = (filter.choose(node)?, node.key.name.clone());
        drop(filter);
        Ok(Some(Box::new(DeviceReservation::new(pod, node, claims, self.binding_timeout, cache))))
    }

    /// A change to one of the pod's own claims is not judged here. The scheduler finds those pods
    /// through an index, so that all replicas of a workload stay in one equivalence class.
    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        match event {
            _ if extended::is_helped_by(pod, event) => true,
            Event::Node(None, Some(_)) => true,
            Event::Node(Some(former), Some(node)) => former.labels != node.labels,
            Event::Device(Some(DeviceObject::Claim(former)), claim) => {
                let allocation = match claim {
                    Some(DeviceObject::Claim(claim)) => claim.allocation.as_ref(),
                    _ => None,
                };
                former.allocation.as_ref().is_some_and(|held| Some(held) != allocation)
            }
            Event::Device(None, Some(DeviceObject::Claim(_))) => false,
            // Even a deletion can help: of a taint rule, or of a slice that made its pool invalid.
            Event::Device(..) => true,
            _ => false,
        }
    }
}

args!(DynamicResourcesArgs { filter_timeout: String, binding_timeout: String });

impl Args for DynamicResourcesArgs {
    fn complete(&mut self, args: &Location, _: &ArgsContext, arguments: &mut Arguments) {
        let mut plugin = DynamicResources::default();
        let text = self.filter_timeout.get_or_insert("10s".into());
        if let Some(time) = args.field("filterTimeout").duration(text, true) {
            plugin.filter_timeout = time;
        }
        // The default is not filled in, since kube-scheduler 1.34 would refuse the field.
        let at = args.field("bindingTimeout");
        match self.binding_timeout.as_ref().and_then(|text| at.duration(text, true)) {
            Some(time) if time < Duration::from_secs(1) => {
                at.error("bindingTimeout must be at least 1s");
            }
            Some(time) => plugin.binding_timeout = time,
            None => {}
        }
        arguments.set(plugin);
    }
}
