//! NodeDeclaredFeatures: a pod that needs a newer feature of the kubelet goes only to a node that
//! declares it.

use lodesman_objects::{Node, Pod};

use crate::{
    cache::{Cache, NodeView},
    framework::{Definition, Event, Filter, FilterStatus, Plugin, PreFilter, Reason},
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreFilter, Point::Filter],
    args: None,
    build: |_| Box::new(NodeDeclaredFeatures),
};

struct NodeDeclaredFeatures;

struct Required<'a>(&'a [&'static str]);

impl Plugin for NodeDeclaredFeatures {
    fn pre_filter<'a>(&'a self, pod: &'a Pod, _: &'a Cache) -> PreFilter<'a> {
        match &*pod.spec.required_features {
            [] => PreFilter::Skip,
            features => PreFilter::Filter(Box::new(Required(features))),
        }
    }

    fn is_helped_by(&self, pod: &Pod, event: &Event) -> bool {
        let required = Required(&pod.spec.required_features);
        event.makes_node(|node| required.missing_on(node).next().is_none())
    }
}

impl Required<'_> {
    fn missing_on(&self, node: &Node) -> impl Iterator<Item = &'static str> {
        let is_declared = |feature: &str| node.declared_features.iter().any(|it| **it == *feature);
        self.0.iter().copied().filter(move |feature| !is_declared(feature))
    }
}

impl Filter for Required<'_> {
    fn check(&self, node: &NodeView, reasons: &mut Vec<Reason>) -> FilterStatus {
        match self.missing_on(node.node()).next() {
            None => FilterStatus::Success,
            Some(_) => FilterStatus::Unresolvable
                .because("node(s) didn't match Pod's required features", reasons),
        }
    }

    fn detail(&self, node: &NodeView, _: &Reason) -> Option<String> {
        let missing = Vec::from_iter(self.missing_on(node.node()));
        Some(format!("it does not declare {}", missing.join(", ")))
    }
}
