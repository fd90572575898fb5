//! Converts a ResourceSlice. A problem in one device takes only that device out of use.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::{core::v1 as core, resource::v1 as api};

use super::{is_given, names, qualify, rules};
use crate::{
    Convert, Key, Kind, Name, Object,
    convert::{FieldRef, Findings, pod::name},
    devices::{
        Attribute, Capacity, CapacityPolicy, CounterSet, Device, DeviceObject, DeviceReach,
        NodeSelection, ResourceSlice,
    },
    intern,
};

impl Convert for api::ResourceSlice {
    const AS: Kind = Kind::ResourceSlice;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, at) = (self.spec, FieldRef::SPEC);
        rules::slice(&spec, findings);
        let is_per_device = spec.per_device_node_selection == Some(true);
        let given = findings.reaches(&spec.node_name, &spec.node_selector, spec.all_nodes, at);
        let reach = match (&given[..], is_per_device) {
            ([], true) => None,
            ([reach], false) => Some(reach.clone()),
            _ => {
                let message = "give exactly one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection";
                findings.error(at, message);
                Some(nowhere())
            }
        };
        let mut devices: Box<[_]> = (at.field("devices").items(&spec.devices))
            .map(|(found, at)| findings.device(found, &spec.driver, reach.is_none(), at))
            .collect();
        withhold_grouped(&spec, &mut devices);
        // A set that cannot be read is left out, which leaves nothing for its devices to draw on.
        let counter_sets = (at.field("sharedCounters").items(&spec.shared_counters))
            .filter_map(|(found, at)| {
                let before = findings.errors();
                let set = findings.counters(&found.name, &found.counters, at);
                (findings.errors() == before).then_some(set)
            })
            .collect();
        Object::Device(DeviceObject::Slice(Arc::new(ResourceSlice {
            key,
            driver: intern::name(&spec.driver),
            pool: intern::name(&spec.pool.name),
            generation: spec.pool.generation,
            slice_count: spec.pool.resource_slice_count,
            reach,
            devices,
            counter_sets,
            skipped_operations: names(&spec.skip_node_operations),
        })))
    }
}

impl Findings {
    fn device(
        &mut self,
        found: &api::Device,
        driver: &str,
        needs_reach: bool,
        at: FieldRef,
    ) -> Device {
        let taints = (at.field("taints").items(&found.taints))
            .filter_map(|(found, at)| self.device_taint(found, at))
            .collect();
        let earlier = self.diagnostics.len();
        self.unhonoured_fields(found, at);
        let given = self.reaches(&found.node_name, &found.node_selector, found.all_nodes, at);
        match (given.len(), needs_reach) {
            (0, false) | (1, true) => {}
            (_, true) => {
                self.error(at, "give exactly one of nodeName, nodeSelector and allNodes");
            }
            (_, false) => {
                self.error(at, "a device may name nodes only if its slice does not")
                    .help("give the slice perDeviceNodeSelection: true");
            }
        }
        let mut attributes: Vec<_> = (found.attributes.iter().flatten())
            .filter_map(|(name, found)| {
                let value = self.attribute(found, at.field("attributes").field(name))?;
                Some((qualify(name, driver), value))
            })
            .collect();
        attributes.sort_by(|(one, _), (other, _)| one.cmp(other));
        let capacities = (found.capacity.iter().flatten())
            .map(|(name, found)| {
                self.capacity(name, found, driver, at.field("capacity").field(name))
            })
            .collect();
        let consumes = (at.field("consumesCounters").items(&found.consumes_counters))
            .map(|(found, at)| self.counters(&found.counter_set, &found.counters, at))
            .collect();
        Device {
            name: intern::name(&found.name),
            reach: needs_reach.then(|| given.into_iter().next().unwrap_or_else(nowhere)),
            attributes: attributes.into(),
            capacities,
            consumes,
            taints,
            is_shareable: found.allow_multiple_allocations == Some(true),
            binds_to_node: found.binds_to_node == Some(true),
            binding_conditions: names(&found.binding_conditions),
            failure_conditions: names(&found.binding_failure_conditions),
            unsupported: self.first_problem(earlier),
        }
    }

    fn unhonoured_fields(&mut self, found: &api::Device, at: FieldRef) {
        let message = "this is not supported, so the device is never allocated";
        if found.node_allocatable_resources.as_ref().is_some_and(|all| !all.is_empty()) {
            self.warning(at.field("nodeAllocatableResources"), message);
        }
        for (each, at) in at.field("consumesCounters").items(&found.consumes_counters) {
            if is_given(&each.compatibility_groups) {
                self.warning(at.field("compatibilityGroups"), message);
            }
        }
    }

    /// A reach for each of the three fields that is set.
    fn reaches(
        &mut self,
        node: &Option<String>,
        selector: &Option<core::NodeSelector>,
        all_nodes: Option<bool>,
        owner: FieldRef,
    ) -> Vec<DeviceReach> {
        let at = owner.field("nodeSelector");
        let selected = selector.as_ref().map(|found| {
            if found.node_selector_terms.len() == 1 {
                return DeviceReach::Selected(self.node_selection(found, at));
            }
            self.error(at.field("nodeSelectorTerms"), "exactly one term is required");
            nowhere()
        });
        let all = (all_nodes == Some(true)).then_some(DeviceReach::AllNodes);
        [name(node).map(DeviceReach::Node), selected, all].into_iter().flatten().collect()
    }

    fn attribute(&mut self, found: &api::DeviceAttribute, at: FieldRef) -> Option<Attribute> {
        fn list<T>(found: &Option<Vec<T>>, item: impl Fn(&T) -> Attribute) -> Option<Attribute> {
            found.as_ref().map(|items| Attribute::List(items.iter().map(item).collect()))
        }
        let text = |text: &String| Attribute::Text(intern::name(text));
        let version = |text: &String| Attribute::Version(intern::name(text));
        let values = [
            found.bool.map(Attribute::Bool),
            found.int.map(Attribute::Int),
            found.string.as_ref().map(text),
            found.version.as_ref().map(version),
            list(&found.bools, |value| Attribute::Bool(*value)),
            list(&found.ints, |value| Attribute::Int(*value)),
            list(&found.strings, text),
            list(&found.versions, version),
        ];
        let mut values = values.into_iter().flatten();
        let value = values.next().filter(|_| values.next().is_none());
        if value.is_none() {
            self.error(at, "an attribute needs exactly one value")
                .help("as in {string: a100}, {int: 4}, {bool: true} or {version: 1.2.0}");
        }
        value
    }

    fn capacity(
        &mut self,
        name: &str,
        found: &api::DeviceCapacity,
        driver: &str,
        at: FieldRef,
    ) -> Capacity {
        Capacity {
            name: qualify(name, driver),
            written_name: intern::name(name),
            value: self.device_amount(&found.value, at.field("value")),
            policy: (found.request_policy.as_ref())
                .map(|found| Box::new(self.capacity_policy(found, at.field("requestPolicy")))),
        }
    }

    fn capacity_policy(
        &mut self,
        found: &api::CapacityRequestPolicy,
        at: FieldRef,
    ) -> CapacityPolicy {
        let mut values: Box<[_]> = (at.field("validValues").items(&found.valid_values))
            .map(|(found, at)| self.device_amount(found, at))
            .collect();
        values.sort_by_key(|amount| amount.quantity);
        let (range, within) = (found.valid_range.as_ref(), at.field("validRange"));
        let [default, min, max, step] = [
            (found.default.as_ref(), at.field("default")),
            (range.map(|range| &range.min), within.field("min")),
            (range.and_then(|range| range.max.as_ref()), within.field("max")),
            (range.and_then(|range| range.step.as_ref()), within.field("step")),
        ]
        .map(|(found, at)| found.map(|found| self.device_amount(found, at)));
        if range.is_some() && !values.is_empty() {
            self.error(at, "give either validValues or validRange, not both");
        } else if default.is_none() && (range.is_some() || !values.is_empty()) {
            self.error(at, "a policy with validValues or validRange needs a default");
        }
        if step.as_ref().is_some_and(|step| step.quantity.is_zero()) {
            self.error(within.field("step"), "a step must be more than 0");
        }
        CapacityPolicy { default, values, min, max, step }
    }

    fn counters(
        &mut self,
        set: &str,
        found: &BTreeMap<String, api::Counter>,
        owner: FieldRef,
    ) -> CounterSet {
        let at = owner.field("counters");
        let counters = found.iter().map(|(name, found)| {
            let amount = self.device_amount(&found.value, at.field(name).field("value"));
            (intern::name(name), amount.quantity)
        });
        CounterSet { name: intern::name(set), counters: counters.collect() }
    }
}

/// Compatibility groups also restrict the devices that name none, if they draw on the same counters
/// as one that does. Another scheduler may have allocated that one.
fn withhold_grouped(spec: &api::ResourceSliceSpec, devices: &mut [Device]) {
    let drawn = spec.devices.iter().flatten().flat_map(|it| it.consumes_counters.iter().flatten());
    let mut sets: Vec<_> =
        drawn.filter(|it| is_given(&it.compatibility_groups)).map(|it| &*it.counter_set).collect();
    sets.sort_unstable();
    for device in devices {
        if device.consumes.iter().any(|set| sets.binary_search(&&*set.name).is_ok()) {
            device.unsupported.get_or_insert_with(|| Name::from("compatibilityGroups"));
        }
    }
}

fn nowhere() -> DeviceReach {
    let written = core::NodeSelector::default();
    DeviceReach::Selected(Arc::new(NodeSelection { terms: Box::default(), written }))
}
