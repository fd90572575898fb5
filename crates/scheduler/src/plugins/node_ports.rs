//! NodePorts: no two pods on a node may use the same host port.

use lodesman_objects::{HostPort, Pod};

use crate::{
    cache::{Cache, NodeView},
    framework::{Definition, Event, Filter, FilterStatus, Plugin, PreFilter, Reason},
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter],
    args: None,
    build: |_| Box::new(NodePorts),
};

struct NodePorts;

struct Wanted<'a>(&'a Pod);

impl Plugin for NodePorts {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, _: &'a Cache) -> PreFilter<'a> {
        match pod.spec.host_ports.is_empty() {
            true => PreFilter::Skip,
            false => PreFilter::Filter(Box::new(Wanted(pod))),
        }
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        match event {
            Event::Pod(Some(former), other) => {
                clash(pod, former).is_some()
                    && other.is_none_or(|other| clash(pod, other).is_none())
            }
            event => event.makes_node(|_| true),
        }
    }
}

impl Filter for Wanted<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        let may_clash = node.state.has_host_ports || !node.added.is_empty();
        match may_clash && node.pods().any(|other| clash(self.0, other).is_some()) {
            true => FilterStatus::Unschedulable
                .because("node(s) didn't have free ports for the requested pod ports", reasons),
            false => FilterStatus::Success,
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let holders =
            node.pods().filter_map(|other| Some((&other.key, clash(self.0, other)?.port)));
        holders.min().map(|(holder, port)| format!("{holder} has port {port}"))
    }
}

fn clash<'a>(pod: &'a Pod, other: &Pod) -> Option<&'a HostPort> {
    pod.spec.host_ports.iter().find(|wanted| {
        other.spec.host_ports.iter().any(|taken| {
            (wanted.port, wanted.protocol) == (taken.port, taken.protocol)
                && wanted.address.zip(taken.address).is_none_or(|(wanted, taken)| wanted == taken)
        })
    })
}
