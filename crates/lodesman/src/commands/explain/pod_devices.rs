//! The part of `explain pod` about devices: those that the pod would get, and what stands in the way
//! on the nodes where it gets none.

use std::collections::BTreeMap;

use lodesman_objects::{Name, printable, some_of};
use lodesman_scheduler::{ChosenDevice, DeviceFindings, Explanation};
use serde_json::{Value, json};

use crate::{
    columns::{Cell, align},
    output::{BOLD, count},
};

/// How many nodes, or groups of like nodes, the text goes into. The JSON has them all.
const MAX_SHOWN: usize = 5;

pub type ByNode = BTreeMap<Name, DeviceFindings>;

pub fn to_json(findings: &ByNode) -> Value {
    let device = |ChosenDevice { claim, request, device }: &ChosenDevice| {
        json!({
            "claim": claim, "request": request,
            "driver": device.driver, "pool": device.pool, "device": device.device,
        })
    };
    let node = |found: &DeviceFindings| match found {
        DeviceFindings::Chosen(chosen) => {
            json!({"chosen": chosen.iter().map(device).collect::<Value>(), "obstacles": []})
        }
        DeviceFindings::Obstacles(lines) => json!({"chosen": [], "obstacles": lines}),
    };
    findings.iter().map(|(name, found)| (name.to_string(), node(found))).collect()
}

pub fn render(findings: &ByNode, explanation: &Explanation) -> String {
    chosen(findings, explanation) + &obstacles(findings, explanation)
}

fn chosen(findings: &ByNode, explanation: &Explanation) -> String {
    let mut rows = vec![["NODE", "CLAIM", "REQUEST", "DEVICE"].map(Cell::heading).into()];
    for node in explanation.best.iter().take(MAX_SHOWN) {
        let Some(DeviceFindings::Chosen(chosen)) = findings.get(node) else { continue };
        rows.extend(chosen.iter().map(|ChosenDevice { claim, request, device }| {
            let path = format!("{}/{}/{}", device.driver, device.pool, device.device);
            vec![Cell::new(node), Cell::new(&claim.name), Cell::new(request), Cell::new(path)]
        }));
    }
    match rows.len() {
        1 => String::new(),
        _ => format!("\n{BOLD}Devices that it would get{BOLD:#}\n{}", align(&rows)),
    }
}

fn obstacles(findings: &ByNode, explanation: &Explanation) -> String {
    let (mut groups, mut left_out) = (Vec::<(&[String], Vec<&Name>)>::new(), 0);
    // Nodes without devices all have the same lines, so they take up one group.
    for node in explanation.nodes.iter().map(|result| &result.node) {
        let Some(DeviceFindings::Obstacles(lines)) = findings.get(node) else { continue };
        match groups.iter().position(|(each, _)| each == lines) {
            Some(index) => groups[index].1.push(node),
            None if groups.len() < MAX_SHOWN => groups.push((lines, vec![node])),
            None => left_out += 1,
        }
    }
    let mut text = String::new();
    for (lines, nodes) in groups {
        let nodes = some_of(nodes.iter(), MAX_SHOWN);
        text += &format!("\n{BOLD}Why it gets no devices{BOLD:#} on {}\n", printable(&nodes));
        text.extend(lines.iter().map(|line| format!("  {}\n", printable(line))));
    }
    if left_out > 0 {
        text += &format!("\n-o json explains the devices of {}.\n", count(left_out, "more node"));
    }
    text
}
