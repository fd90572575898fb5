//! A random profile: other weights, another order, plugins turned off, and their arguments.

use serde_json::{Value, json};

use super::dice::Dice;
use super::resources::{GPU, HUGE_PAGES};
use super::snapshot::push;
use super::{node_rules, pod_rules};

pub const SCORERS: [&str; 7] = [
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
];
const FILTERS: [&str; 7] = [
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
];
const RESOURCES: [&str; 5] = ["cpu", "memory", "ephemeral-storage", GPU, HUGE_PAGES];

pub fn random(dice: &mut Dice) -> Value {
    if dice.chance(25) {
        return json!({"schedulerName": "default-scheduler"});
    }
    let mut profile = json!({"schedulerName": "custom", "plugins": plugins(dice)});
    let arguments = [
        ("NodeResourcesFit", 70, fit(dice)),
        ("NodeResourcesBalancedAllocation", 35, json!({"resources": resources(dice, 1)})),
        ("NodeAffinity", 15, json!({"addedAffinity": node_rules::node_affinity(dice)})),
        ("InterPodAffinity", 40, inter_pod_affinity(dice)),
        ("PodTopologySpread", 30, spread(dice)),
    ];
    for (name, percent, arguments) in arguments {
        if dice.chance(percent) {
            push(&mut profile["pluginConfig"], json!({"name": name, "args": arguments}));
        }
    }
    profile
}

fn plugins(dice: &mut Dice) -> Value {
    let mut plugins = json!({});
    let point = dice.pick(&["multiPoint", "score"]);
    for name in dice.some(0, 3, &SCORERS) {
        push(&mut plugins[point]["enabled"], json!({"name": name, "weight": dice.between(0, 9)}));
    }
    match dice.between(0, 11) {
        0 => plugins["score"]["disabled"] = json!([{"name": dice.pick(&SCORERS)}]),
        1 => plugins["filter"]["disabled"] = json!([{"name": dice.pick(&FILTERS)}]),
        2 => plugins["postFilter"]["disabled"] = json!([{"name": "*"}]),
        3 if point == "score" => {
            plugins["multiPoint"]["disabled"] =
                json!([{"name": dice.pick(&["NodePorts", "NodeUnschedulable"])}]);
        }
        4..=6 => {
            for name in dice.some(1, 3, &FILTERS) {
                push(&mut plugins["filter"]["enabled"], json!({"name": name}));
            }
        }
        _ => {}
    }
    plugins
}

fn fit(dice: &mut Dice) -> Value {
    let kind = dice.pick(&["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]);
    let mut strategy = json!({"type": kind});
    if dice.chance(70) {
        strategy["resources"] = resources(dice, 9);
    }
    if kind == "RequestedToCapacityRatio" {
        let mut points = dice.some(1, 4, &[0, 15, 40, 73, 100]);
        points.sort_unstable();
        let point = |at| json!({"utilization": at, "score": dice.between(0, 10)});
        strategy["requestedToCapacityRatio"]["shape"] = points.into_iter().map(point).collect();
    }
    let mut arguments = json!({"scoringStrategy": strategy});
    match dice.between(0, 7) {
        0 => arguments["ignoredResources"] = json!([GPU, HUGE_PAGES]),
        1 => arguments["ignoredResourceGroups"] = json!(["example.com"]),
        _ => {}
    }
    arguments
}

fn resources(dice: &mut Dice, heaviest: usize) -> Value {
    let names = dice.some(1, 5, &RESOURCES).into_iter();
    names.map(|name| json!({"name": name, "weight": dice.between(1, heaviest)})).collect()
}

fn inter_pod_affinity(dice: &mut Dice) -> Value {
    json!({
        "hardPodAffinityWeight": dice.pick(&[0, 1, 30, 100]),
        "ignorePreferredTermsOfExistingPods": dice.chance(40),
    })
}

fn spread(dice: &mut Dice) -> Value {
    let constraints = if dice.chance(85) { pod_rules::constraints(dice) } else { Vec::new() };
    json!({"defaultingType": "List", "defaultConstraints": constraints})
}
