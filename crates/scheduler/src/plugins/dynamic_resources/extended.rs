//! Extended resources that a DeviceClass serves. On a node that does not advertise such a resource,
//! the pod gets one more claim, which the scheduler makes for it.
//!
//! The claim's requests differ from node to node, so this filter stands in front of one
//! [`ClaimFilter`] for each set of resources that nodes lack.

mod requests;
mod writes;

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use foldhash::HashMap;
use lodesman_objects::{
    Name, Node, Pod, ResourceName,
    devices::{DeviceObject, ResourceClaim},
};

use self::{
    requests::Requests,
    writes::{ExtendedReservation, Removal},
};
use super::{claims::is_owner, filter::ClaimFilter, reservation::DeviceReservation};
use crate::{
    cache::{Cache, NodeId, NodeView},
    framework::{
        DeviceFindings, Event, Filter, FilterStatus, PreFilter, Reason, Remedy, Reservation,
    },
};

const LEFT_OVER: &str = "cannot schedule extended resource claim";

/// An extended resource that the pod requests, and the name of the class that serves it.
type Served = (Name, Name);

/// `None` if the pod needs no claim on these nodes.
type Variant<'a> = Rc<Result<Option<ClaimFilter<'a>>, String>>;

struct ExtendedFilter<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    timeout: Duration,
    served: Vec<Served>,
    /// For the nodes that advertise every resource themselves.
    plain: Variant<'a>,
    variants: RefCell<HashMap<Vec<Served>, Variant<'a>>>,
}

/// Rejects every node until the claim of an earlier attempt is deleted. Its devices were chosen for
/// a node that may no longer suit the pod, and a claim's requests cannot be changed.
struct LeftoverFilter<'a> {
    pod: &'a Pod,
    cache: &'a Cache,
    claim: &'a Arc<ResourceClaim>,
}

/// `None` if the pod has nothing to do with extended resources that classes serve.
pub(super) fn pre_filter<'a>(
    pod: &'a Pod,
    cache: &'a Cache,
    timeout: Duration,
) -> Option<PreFilter<'a>> {
    if pod.spec.extended_requests.is_empty() {
        return None;
    }
    if let Some(claim) = cache.devices.extended_claims(&pod.key).find(|it| is_owner(pod, it)) {
        return Some(PreFilter::Filter(Box::new(LeftoverFilter { pod, cache, claim })));
    }
    let served = Some(served(pod, cache)).filter(|served| !served.is_empty())?;
    let plain = match ClaimFilter::new(pod, cache, timeout) {
        Err(reason) => return Some(PreFilter::Reject(reason)),
        plain => Rc::new(plain),
    };
    let variants = RefCell::default();
    Some(PreFilter::Filter(Box::new(ExtendedFilter {
        pod,
        cache,
        timeout,
        served,
        plain,
        variants,
    })))
}

/// Reserves the pod's own claims together with the one that is made for it. Returns `None`, and
/// reserves nothing, if the pod needs no such claim on this node.
pub(super) fn reserve(
    pod: &Pod,
    node: NodeId,
    cache: &mut Cache,
    (filter_timeout, binding_timeout): (Duration, Duration),
) -> Result<Option<Box<dyn Reservation>>, String> {
    let node = cache.view(node).node();
    let lacking = lacking(&served(pod, cache), node);
    if lacking.is_empty() {
        return Ok(None);
    }
    // Each attempt has a name of its own, so that a late write or watch event of an earlier attempt
    // cannot be taken for this one's. A pod from a file has only one attempt.
    let suffix = pod.uid.as_ref().map(|_| format!("-{:010x}", rand::random::<u64>() >> 24));
    let requests = Requests::new(pod, &lacking);
    let claim = requests.claim(pod, &suffix.unwrap_or_default());
    let filter = ClaimFilter::including(Some(claim.clone()), pod, cache, filter_timeout)?;
    let Some(claims) = filter.map(|filter| filter.choose(node)).transpose()? else {
        return Ok(None);
    };
    let devices =
        DeviceReservation::new(pod, node.key.name.clone(), claims, binding_timeout, cache);
    Ok(Some(Box::new(ExtendedReservation::new(devices, pod, &claim.key, requests.mappings()))))
}

/// Whether a node may have begun to advertise a resource, or a leftover claim is gone.
pub(super) fn is_helped_by(pod: &Pod, event: &Event) -> bool {
    let matters = match event {
        Event::Node(Some(former), Some(node)) => {
            former.allocatable.scalars != node.allocatable.scalars
        }
        Event::Device(Some(DeviceObject::Claim(claim)), None) => claim.is_for_extended_resources,
        _ => false,
    };
    matters && !pod.spec.extended_requests.is_empty()
}

fn served(pod: &Pod, cache: &Cache) -> Vec<Served> {
    let served = pod.spec.extended_requests.iter().filter_map(|request| {
        let class = cache.devices.class_serving(&request.resource)?;
        Some((request.resource.clone(), class.key.name.clone()))
    });
    let mut served: Vec<_> = served.collect();
    served.sort_unstable();
    served.dedup();
    served
}

/// Those that the node does not advertise. A device plugin that is removed leaves a 0 behind.
fn lacking(served: &[Served], node: &Node) -> Vec<Served> {
    let is_lacking = |name: &Name| node.allocatable.get(&ResourceName::Scalar(name.clone())) == 0;
    served.iter().filter(|(resource, _)| is_lacking(resource)).cloned().collect()
}

impl<'a> ExtendedFilter<'a> {
    fn variant(&self, node: &Node) -> Variant<'a> {
        let lacking = lacking(&self.served, node);
        if lacking.is_empty() {
            return self.plain.clone();
        }
        let mut variants = self.variants.borrow_mut();
        let variant = variants.entry(lacking).or_insert_with_key(|lacking| {
            let claim = Requests::new(self.pod, lacking).claim(self.pod, "");
            Rc::new(ClaimFilter::including(Some(claim), self.pod, self.cache, self.timeout))
        });
        variant.clone()
    }
}

impl Filter for ExtendedFilter<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        match &*self.variant(node.node()) {
            Ok(None) => FilterStatus::Success,
            Ok(Some(filter)) => filter.check(node, reasons),
            Err(cause) => {
                reasons.push(Reason::Composed(cause.as_str().into()));
                FilterStatus::Unresolvable
            }
        }
    }

    fn detail(&self, node: &NodeView, reason: &Reason) -> Option<String> {
        self.variant(node.node()).as_ref().as_ref().ok()?.as_ref()?.detail(node, reason)
    }

    fn post_filter(&self, stopped: &mut dyn Iterator<Item = &Node>) -> Option<Remedy> {
        match &*self.plain {
            Ok(Some(filter)) => filter.post_filter(stopped),
            _ => Some(Remedy { message: "still not schedulable", abandoned: None }),
        }
    }

    fn devices(&self, node: &Node) -> Option<DeviceFindings> {
        self.variant(node).as_ref().as_ref().ok()?.as_ref()?.devices(node)
    }
}

impl Filter for LeftoverFilter<'_> {
    fn check(&self, _: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        FilterStatus::Unresolvable.because(LEFT_OVER, reasons)
    }

    fn detail(&self, _: &NodeView, _: &Reason) -> Option<String> {
        Some(format!("{} is left from an earlier attempt, and is deleted first", self.claim.key))
    }

    fn post_filter(&self, _: &mut dyn Iterator<Item = &Node>) -> Option<Remedy> {
        let is_under_way = !self.cache.claims_in_flight.of(&self.claim.key).is_empty();
        let removal = Removal { pod: self.pod.key.clone(), claim: self.claim.key.clone() };
        let abandoned = (!is_under_way).then(|| Box::new(removal) as Box<dyn Reservation>);
        Some(Remedy { message: "deletion of ResourceClaim completed", abandoned })
    }
}
