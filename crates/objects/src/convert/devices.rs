//! Converts the kinds of `resource.k8s.io`. Claims and slices have modules of their own; this one
//! has classes, taint rules and what the kinds share.
//!
//! All are always kept. A claim or a device with a field that cannot be read or honoured is marked
//! as unsupported, and so is never allocated.

mod claim;
mod rules;
mod slice;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::{
    api::{core::v1 as core, resource::v1 as api},
    apimachinery::pkg::api::resource,
};
use serde_json::{Value, json};

use super::{Convert, FieldRef, Findings, pod::name};
use crate::{
    Key, Kind, Name, Object, Quantity,
    devices::{
        Amount, DeviceClass, DeviceObject, DeviceTaint, DeviceTaintRule, NodeSelection,
        QualifiedName,
    },
    intern,
};

impl Convert for api::DeviceClass {
    const AS: Kind = Kind::DeviceClass;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (spec, at) = (self.spec.unwrap_or_default(), FieldRef::SPEC);
        rules::class(&spec, findings);
        let before = findings.errors();
        let selectors = findings.device_selectors(&spec.selectors, at);
        let config = (at.field("config").items(&spec.config))
            .filter_map(|(found, at)| findings.opaque(&found.opaque, at))
            .collect();
        Object::Device(DeviceObject::Class(Arc::new(DeviceClass {
            key,
            created: self.metadata.creation_timestamp.map(|time| time.0),
            // A class that was read only in part has no devices.
            selectors: if findings.errors() == before {
                selectors
            } else {
                ["false".into()].into()
            },
            config,
            extended_resource: name(&spec.extended_resource_name),
        })))
    }
}

impl Convert for api::DeviceTaintRule {
    const AS: Kind = Kind::DeviceTaintRule;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let taint = findings.device_taint(&self.spec.taint, FieldRef::SPEC.field("taint"));
        rules::taint(&self.spec.taint, FieldRef::SPEC.field("taint"), findings);
        let taint = taint.filter(|_| self.spec.device_selector.is_some());
        let selector = self.spec.device_selector.unwrap_or_default();
        let [driver, pool, device] =
            [selector.driver, selector.pool, selector.device].map(|text| text.map(Name::from));
        let rule = DeviceTaintRule { key, driver, pool, device, taint };
        Object::Device(DeviceObject::TaintRule(Arc::new(rule)))
    }
}

impl Findings {
    fn device_selectors(
        &mut self,
        list: &Option<Vec<api::DeviceSelector>>,
        owner: FieldRef,
    ) -> Box<[Name]> {
        let expression = |(found, at): (&api::DeviceSelector, FieldRef)| {
            let cel = found.cel.as_ref().filter(|cel| !cel.expression.trim().is_empty());
            if cel.is_none() {
                self.error(at, "a selector needs a CEL expression")
                    .help("as in cel: {expression: device.driver == \"gpu.example.com\"}");
            }
            Some(intern::name(&cel?.expression))
        };
        owner.field("selectors").items(list).filter_map(expression).collect()
    }

    fn opaque(
        &mut self,
        found: &Option<api::OpaqueDeviceConfiguration>,
        at: FieldRef,
    ) -> Option<Value> {
        let found =
            found.as_ref().filter(|it| !it.driver.is_empty() && it.parameters.0.is_object());
        if found.is_none() {
            self.error(at, "a configuration needs `opaque`, with a driver and its parameters");
        }
        found.map(|found| json!({"driver": found.driver, "parameters": found.parameters.0}))
    }

    /// `None` if the taint keeps no claim away. The API says that an unknown effect does not.
    fn device_taint(&mut self, found: &api::DeviceTaint, at: FieldRef) -> Option<DeviceTaint> {
        self.one_of(at.field("effect"), &found.effect, &["NoSchedule", "NoExecute", "None"])?;
        (found.effect != "None").then(|| DeviceTaint {
            key: intern::name(&found.key),
            value: name(&found.value).unwrap_or_default(),
            effect: intern::name(&found.effect),
        })
    }

    fn node_selection(&mut self, found: &core::NodeSelector, at: FieldRef) -> Arc<NodeSelection> {
        let terms = (at.field("nodeSelectorTerms").each(&found.node_selector_terms))
            .filter_map(|(term, at)| self.node_term(term, at))
            .collect();
        Arc::new(NodeSelection { terms, written: found.clone() })
    }

    /// A quantity that cannot be read counts as the largest, so that whatever takes it leaves
    /// nothing.
    fn device_amount(&mut self, found: &resource::Quantity, at: FieldRef) -> Amount {
        let resource::Quantity(text) = found;
        let quantity = text.parse().unwrap_or_else(|error| {
            self.error(at, format!("{text:?} {error}"))
                .help("write a number with an optional suffix, such as 2, 250m, 512Mi or 1G");
            Quantity::MAX
        });
        Amount { quantity, written: intern::name(text) }
    }

    /// The field of the first problem that was recorded after the first `earlier` ones.
    fn first_problem(&self, earlier: usize) -> Option<Name> {
        self.diagnostics.get(earlier).map(|found| found.field.to_string().into())
    }
}

fn qualify(written: &str, driver: &str) -> QualifiedName {
    let (domain, id) = written.split_once('/').unwrap_or((driver, written));
    QualifiedName { domain: intern::name(domain), id: intern::name(id) }
}

fn names(list: &Option<Vec<String>>) -> Box<[Name]> {
    list.iter().flatten().map(|text| intern::name(text)).collect()
}

fn is_given<T>(list: &Option<Vec<T>>) -> bool {
    list.as_ref().is_some_and(|list| !list.is_empty())
}
