//! NodeResourcesBalancedAllocation: prefers the nodes on which, with the pod added, each resource
//! is used to a similar share.

use lodesman_objects::{Pod, ResourceName};

use super::node_resources_fit::{
    args::{Resource, resource_name, with_defaults},
    is_scored,
};
use crate::{
    cache::{Cache, Memos, NodeId, NodeState},
    config_file::{Location, Version},
    framework::{Args, ArgsContext, ArgsType, Arguments, Definition, MAX_SCORE, Plugin, args},
    point::Point,
};

pub(super) const PLUGIN: Definition = Definition {
    points: &[Point::PreScore, Point::Score],
    args: Some(ArgsType::of::<BalancedArgs>()),
    build: |arguments| {
        let Balanced(resources) = arguments.get::<Balanced>();
        Box::new(BalancedAllocation { resources, scores: Memos::default() })
    },
};

struct BalancedAllocation {
    resources: Vec<ResourceName>,
    scores: Memos,
}

impl Plugin for BalancedAllocation {
    fn score(&self, pod: &Pod, cache: &Cache, nodes: &[NodeId], scores: &mut [i64]) -> bool {
        let requests: Vec<_> = (self.resources.iter())
            .map(|resource| (resource, pod.spec.requests.get(resource)))
            .filter(|(resource, request)| is_scored(resource, *request))
            .collect();
        // A pod that requests nothing changes no balance, so all such pods would pile up on the
        // best-balanced node.
        if requests.iter().all(|(_, request)| *request == 0) {
            return false;
        }
        let mut shares = Vec::with_capacity(requests.len());
        let mut score_of = |node: &NodeState| {
            shares.clear();
            for &(resource, request) in &requests {
                if let capacity @ 1.. = node.allocatable.get(resource) {
                    let used = node.requested.get(resource).saturating_add(request);
                    shares.push((used as f64 / capacity as f64).min(1.0));
                }
            }
            ((1.0 - deviation(&shares)) * MAX_SCORE as f64) as i64
        };
        let memo = self.scores.of(cache, &pod.spec.requests);
        for (score, &id) in scores.iter_mut().zip(nodes) {
            *score = memo.get(id, || score_of(&cache.nodes()[id]));
        }
        true
    }
}

/// The population's standard deviation.
fn deviation(shares: &[f64]) -> f64 {
    match shares {
        [] | [_] => 0.0,
        [first, second] => (first - second).abs() / 2.0,
        _ => {
            let count = shares.len() as f64;
            let mean = shares.iter().sum::<f64>() / count;
            (shares.iter().map(|share| (share - mean) * (share - mean)).sum::<f64>() / count).sqrt()
        }
    }
}

/// The resources whose use is kept in balance.
#[derive(Clone, Debug, Default, PartialEq)]
struct Balanced(Vec<ResourceName>);

args!(BalancedArgs { resources: Vec<Resource> });

impl Args for BalancedArgs {
    const SINCE: Version = Version::V1;

    fn complete(&mut self, at: &Location, _: &ArgsContext, arguments: &mut Arguments) {
        let resources = with_defaults(self.resources.get_or_insert_default());
        let mut names = Vec::new();
        for (Resource { name, weight }, at) in at.items("resources", resources) {
            if *weight != 1 {
                at.field("weight").error(format!("weight is {weight}, but here it must be 1"));
            }
            let resource = resource_name(&at, name);
            if names.contains(&resource) {
                at.error(format!("{name:?} is listed twice"));
            }
            names.push(resource);
        }
        arguments.set(Balanced(names));
    }
}
