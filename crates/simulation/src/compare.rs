//! Reduces a forecast to a few figures, so that `simulate --compare` can show two configurations
//! side by side.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use lodesman_objects::{Key, Life, Name, Object, ResourceName};
use serde::Serialize;

use crate::{
    forecast::{Forecast, PendingGroup},
    snapshot::Snapshot,
};

const ZONE: &str = "topology.kubernetes.io/zone";

/// The figures of one configuration.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The configuration's file, or `None` for the default configuration.
    pub config: Option<String>,
    pub placed: usize,
    pub left_over: usize,
    pub evicted: usize,
    pub skipped: usize,
    pub nodes_used: usize,
    /// For each resource, the percentage that is requested, counting only nodes that have pods.
    pub utilisation: BTreeMap<String, f64>,
    pub spread: Spread,
    pub forecast: Forecast,
}

/// How unevenly pods are spread. Each figure is the worst among the workloads that got a new pod.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    pub most_on_one_node: usize,
    /// A workload's pods in its fullest zone, minus those in its emptiest. `None` if no node has a
    /// zone.
    pub zone_skew: Option<usize>,
}

impl Summary {
    pub fn new(config: Option<String>, snapshot: &Snapshot, forecast: Forecast) -> Self {
        let pods = |groups: &[PendingGroup]| groups.iter().map(|each| each.pods.len()).sum();
        let used: Vec<_> = forecast.nodes.iter().filter(|node| node.pods > 0).collect();
        let requested = used.iter().flat_map(|node| node.requested.iter().map(|(name, _)| name));
        let resources: BTreeSet<_> =
            requested.chain([ResourceName::Cpu, ResourceName::Memory]).collect();
        let percentage = |resource: &ResourceName| {
            let requested: f64 = used.iter().map(|it| it.requested.get(resource) as f64).sum();
            let all: f64 = used.iter().map(|it| it.allocatable.get(resource) as f64).sum();
            (resource.as_str().to_owned(), (1000.0 * requested / all.max(1.0)).round() / 10.0)
        };
        Self {
            config,
            placed: forecast.placed.len(),
            left_over: pods(&forecast.unplaced),
            evicted: forecast.evicted.len(),
            skipped: pods(&forecast.skipped),
            nodes_used: used.len(),
            utilisation: resources.iter().map(percentage).collect(),
            spread: Spread::new(snapshot, &forecast),
            forecast,
        }
    }
}

impl Spread {
    fn new(snapshot: &Snapshot, forecast: &Forecast) -> Self {
        let zone_of: HashMap<&Name, &Name> = (snapshot.others.iter())
            .filter_map(|object| match object {
                Object::Node(node) => Some((&node.key.name, node.labels.get(ZONE)?)),
                _ => None,
            })
            .collect();
        let placed: HashMap<&Key, &Name> =
            forecast.placed.iter().map(|each| (&each.pod, &each.node)).collect();
        let evicted: HashSet<_> = forecast.evicted.iter().map(|each| &each.pod).collect();
        let mut workloads = HashMap::<_, (bool, HashMap<&Name, usize>)>::new();
        for pod in snapshot.pods.iter().filter(|pod| pod.life == Life::Active) {
            let new_node = placed.get(&pod.key).copied();
            let node = new_node.or(pod.node.as_ref()).filter(|_| !evicted.contains(&pod.key));
            let Some(node) = node else { continue };
            // Pods without a controller belong together if they have the same labels.
            let labels = pod.owner.is_none().then_some(&pod.labels);
            let alone = labels.is_some_and(|labels| labels.is_empty()).then_some(&pod.key);
            let workload = (&pod.key.namespace, &pod.owner, labels, alone);
            let (has_grown, by_node) = workloads.entry(workload).or_default();
            *has_grown |= new_node.is_some();
            *by_node.entry(node).or_default() += 1;
        }
        let zones: HashMap<&Name, usize> = zone_of.values().map(|zone| (*zone, 0)).collect();
        let mut worst = Self::default();
        for (_, by_node) in workloads.values().filter(|(has_grown, _)| *has_grown) {
            let mut by_zone = zones.clone();
            for (node, &pods) in by_node {
                worst.most_on_one_node = worst.most_on_one_node.max(pods);
                zone_of.get(node).inspect(|zone| *by_zone.entry(zone).or_default() += pods);
            }
            let ends = by_zone.values().max().zip(by_zone.values().min());
            worst.zone_skew = worst.zone_skew.max(ends.map(|(most, least)| most - least));
        }
        worst
    }
}
