//! Turns the picks of a finished search into an allocation for each claim.

use std::{collections::BTreeSet, sync::Arc};

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use lodesman_objects::{
    Name, Node, NodeTerm, Operator, Selector,
    devices::{AllocatedDevice, Allocation, DeviceReach, NodeSelection},
};

use super::{capacity::demand, needs::Need, picks::Picks};
use crate::devices::inventory::Entry;

pub(super) fn allocations(picks: &Picks, node: &Node) -> Result<Vec<Allocation>, String> {
    let allocation = |claim| {
        let own = picks.list.iter().filter(|(need, _)| need.claim == claim);
        let own = own.map(|(need, place)| (*need, &picks.catalog.entries[*place]));
        Ok(Allocation {
            nodes: nodes(own.clone().map(|(_, entry)| entry), node)?.map(Arc::new),
            devices: own.map(|(need, entry)| allocated(need, entry)).collect(),
            time: None,
        })
    };
    (0..picks.needs.claims).map(allocation).collect()
}

fn allocated(need: &Need, entry: &Entry) -> AllocatedDevice {
    let device = entry.device();
    let consumed = device.capacities.iter().filter(|_| entry.is_shareable).filter_map(|capacity| {
        Some((capacity.written_name.clone(), demand(&need.asked, capacity)?.into_owned()))
    });
    AllocatedDevice {
        request: need.asked.name.clone(),
        id: entry.id(),
        has_admin_access: need.asked.has_admin_access,
        // The plugin names a share when it reserves it.
        share: entry.is_shareable.then(Name::default),
        consumed: consumed.collect(),
        binding_conditions: device.binding_conditions.clone(),
        failure_conditions: device.failure_conditions.clone(),
    }
}

/// The nodes that can use all of the devices, or `None` if every node can.
fn nodes<'a>(
    entries: impl Iterator<Item = &'a Entry>,
    node: &Node,
) -> Result<Option<NodeSelection>, String> {
    let (mut labels, mut names, mut written) =
        (Vec::new(), Vec::new(), NodeSelectorTerm::default());
    for entry in entries {
        let selection = match entry.reach() {
            _ if entry.device().binds_to_node => return Ok(Some(only(node))),
            Some(DeviceReach::Node(_)) => return Ok(Some(only(node))),
            Some(DeviceReach::Selected(selection)) => selection,
            Some(DeviceReach::AllNodes) | None => continue,
        };
        let ([term], [written_term]) = (&*selection.terms, &*selection.written.node_selector_terms)
        else {
            return Err(format!("device {}: its node selector must have one term", entry.path()));
        };
        labels.extend(term.labels.0.iter().cloned());
        names.extend(term.name.iter().cloned());
        add_new(&mut written.match_expressions, written_term.match_expressions.as_deref());
        add_new(&mut written.match_fields, written_term.match_fields.as_deref());
    }
    let term = NodeTerm { labels: Selector(labels.into()), name: names.into() };
    Ok((written != NodeSelectorTerm::default()).then(|| selection(term, written)))
}

fn add_new(
    to: &mut Option<Vec<NodeSelectorRequirement>>,
    from: Option<&[NodeSelectorRequirement]>,
) {
    fn meaning(it: &NodeSelectorRequirement) -> (&str, &str, BTreeSet<&String>) {
        (&it.key, &it.operator, it.values.iter().flatten().collect())
    }
    for requirement in from.unwrap_or_default() {
        let known = to.get_or_insert_default();
        if !known.iter().any(|each| meaning(each) == meaning(requirement)) {
            known.push(requirement.clone());
        }
    }
}

fn only(node: &Node) -> NodeSelection {
    let name = &node.key.name;
    let field = NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: "In".into(),
        values: Some(vec![name.to_string()]),
    };
    selection(
        NodeTerm {
            labels: Selector::default(),
            name: [Operator::In([name.clone()].into())].into(),
        },
        NodeSelectorTerm { match_fields: Some(vec![field]), match_expressions: None },
    )
}

fn selection(term: NodeTerm, written: NodeSelectorTerm) -> NodeSelection {
    NodeSelection {
        terms: [term].into(),
        written: NodeSelector { node_selector_terms: vec![written] },
    }
}
