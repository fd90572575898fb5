//! Rules between a pod and a node: taints, cordons, selectors and node affinity.

use serde_json::{Value, json};

use super::dice::Dice;
use super::snapshot::{Snapshot, ZONE, push};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

const TAINTS: [&str; 3] = ["dedicated", "spot", "draining"];
const EFFECTS: [&str; 4] = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"];

pub fn taints(dice: &mut Dice, snapshot: &mut Snapshot) {
    for node in &mut snapshot.nodes {
        let most = dice.between(1, 2);
        for key in dice.some(0, most, &TAINTS) {
            let (value, effect) = (dice.pick(&["", "x", "y"]), dice.pick(&EFFECTS));
            push(
                &mut node["spec"]["taints"],
                json!({"key": key, "value": value, "effect": effect}),
            );
        }
        if dice.chance(10) {
            node["spec"]["unschedulable"] = true.into();
        }
    }
    snapshot.pending["spec"]["tolerations"] = dice.repeat(0, 3, toleration).into();
}

pub fn affinity(dice: &mut Dice, snapshot: &mut Snapshot) {
    let spec = &mut snapshot.pending["spec"];
    if dice.chance(25) {
        spec["nodeSelector"] = dice.pick(&[json!({"disk": "ssd"}), json!({ZONE: "a"})]);
    }
    spec["affinity"]["nodeAffinity"] = node_affinity(dice);
}

pub fn node_affinity(dice: &mut Dice) -> Value {
    let preference =
        |dice: &mut Dice| json!({"weight": dice.between(1, 100), "preference": term(dice)});
    let mut affinity = json!({PREFERRED: dice.repeat(0, 4, preference)});
    if dice.chance(45) {
        affinity[REQUIRED] = json!({"nodeSelectorTerms": dice.repeat(1, 2, term)});
    }
    affinity
}

fn toleration(dice: &mut Dice) -> Value {
    let mut toleration = match dice.between(0, 9) {
        0 => json!({"operator": "Exists"}),
        1 => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
        2..=5 => json!({"key": dice.pick(&TAINTS), "operator": "Exists"}),
        _ => json!({"key": dice.pick(&TAINTS), "value": dice.pick(&["", "x", "y"])}),
    };
    if dice.chance(50) {
        toleration["effect"] = dice.pick(&EFFECTS).into();
    }
    toleration
}

fn term(dice: &mut Dice) -> Value {
    match dice.between(0, 19) {
        0 => json!({}),
        1..=3 => json!({"matchFields": dice.repeat(1, 2, field)}),
        4 => json!({"matchFields": [field(dice)], "matchExpressions": [expression(dice)]}),
        5..=8 => json!({"matchExpressions": [expression(dice), expression(dice)]}),
        _ => json!({"matchExpressions": [expression(dice)]}),
    }
}

fn field(dice: &mut Dice) -> Value {
    let (operator, node) = (dice.pick(&["In", "In", "NotIn"]), dice.between(0, 4));
    json!({"key": "metadata.name", "operator": operator, "values": [format!("node-{node}")]})
}

fn expression(dice: &mut Dice) -> Value {
    let (key, operator, values) = match dice.between(0, 3) {
        0 => ("generation", dice.pick(&["Gt", "Lt"]), vec![dice.pick(&["1", "5", "9"])]),
        1 => (dice.pick(&["disk", "rack"]), dice.pick(&["Exists", "DoesNotExist"]), vec![]),
        _ => (ZONE, dice.pick(&["In", "NotIn"]), dice.some(1, 2, &["a", "b", "c"])),
    };
    json!({"key": key, "operator": operator, "values": values})
}
