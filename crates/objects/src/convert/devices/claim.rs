//! Converts a ResourceClaim. Its allocation is kept whatever is wrong with the rest, because it
//! says which devices are taken.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{api::resource::v1 as api, apimachinery::pkg::api::resource};

use super::{is_given, names, qualify, rules};
use crate::{
    Convert, Key, Kind, Name, Object,
    convert::{FieldRef, Findings, pod::name, volumes::annotation},
    devices::{
        AllocatedDevice, Allocation, Alternative, Amount, ClaimSpec, Consumer, DeviceConstraint,
        DeviceId, DeviceObject, DeviceRequest, DeviceToleration, ResourceClaim,
    },
    intern,
};

impl Convert for api::ResourceClaim {
    const AS: Kind = Kind::ResourceClaim;
    const IS_ALWAYS_KEPT: bool = true;

    fn to_object(self, key: Key, findings: &mut Findings) -> Object {
        let (metadata, status) = (self.metadata, self.status.unwrap_or_default());
        let mut owners = metadata.owner_references.iter().flatten();
        let owner = owners.find(|owner| owner.controller == Some(true));
        let unique =
            |text: &Option<String>| text.as_deref().filter(|text| !text.is_empty()).map(Name::from);
        let consumer = |found: &api::ResourceClaimConsumerReference| Consumer {
            resource: intern::name(&found.resource),
            name: found.name.as_str().into(),
            uid: found.uid.as_str().into(),
        };
        let mark = annotation(&metadata, ResourceClaim::EXTENDED_RESOURCES);
        Object::Device(DeviceObject::Claim(Arc::new(ResourceClaim {
            key,
            uid: unique(&metadata.uid),
            version: unique(&metadata.resource_version),
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_protected: (metadata.finalizers.iter().flatten())
                .any(|each| each == ResourceClaim::FINALIZER),
            owner: owner.map(|owner| (owner.name.as_str().into(), owner.uid.as_str().into())),
            is_for_extended_resources: mark == Some("true"),
            spec: Arc::new(findings.claim_spec(self.spec.unwrap_or_default(), FieldRef::SPEC)),
            allocation: (status.allocation.as_ref())
                .map(|found| findings.allocation(found, FieldRef::STATUS.field("allocation"))),
            reserved_for: status.reserved_for.iter().flatten().map(consumer).collect(),
            true_conditions: status.devices.iter().flatten().flat_map(true_conditions).collect(),
        })))
    }
}

impl Findings {
    /// Converts the spec of a claim, or the one in a ResourceClaimTemplate.
    pub fn claim_spec(&mut self, found: api::ResourceClaimSpec, at: FieldRef) -> ClaimSpec {
        let (found, at) = (found.devices.unwrap_or_default(), at.field("devices"));
        rules::claim(&found, at, self);
        let earlier = self.diagnostics.len();
        let requests: Box<[_]> = (at.field("requests").items(&found.requests))
            .map(|(found, at)| self.device_request(found, at))
            .collect();
        let constraints = (at.field("constraints").items(&found.constraints))
            .filter_map(|(found, at)| self.device_constraint(found, &requests, at))
            .collect();
        let config = (at.field("config").items(&found.config))
            .filter_map(|(found, at)| {
                let covered = self.request_names(&found.requests, &requests, at);
                Some((covered, self.opaque(&found.opaque, at)?))
            })
            .collect();
        let unknown = || Some(self.unknown_field_under(at)?.to_string().into());
        let unsupported = self.first_problem(earlier).or_else(unknown);
        ClaimSpec { requests, constraints, config, unsupported }
    }

    fn device_request(&mut self, found: &api::DeviceRequest, at: FieldRef) -> DeviceRequest {
        let alternatives = match (&found.exactly, is_given(&found.first_available)) {
            (Some(exactly), false) => {
                [self.alternative(&found.name, exactly, at.field("exactly"))].into()
            }
            (None, true) => (at.field("firstAvailable").items(&found.first_available))
                .map(|(each, at)| {
                    self.alternative(&format!("{}/{}", found.name, each.name), &exact(each), at)
                })
                .collect(),
            _ => {
                self.error(at, "a request needs either `exactly` or `firstAvailable`")
                    .help("as in exactly: {deviceClassName: gpu.example.com}");
                Box::default()
            }
        };
        DeviceRequest { name: intern::name(&found.name), alternatives }
    }

    fn alternative(
        &mut self,
        name: &str,
        found: &api::ExactDeviceRequest,
        at: FieldRef,
    ) -> Alternative {
        if found.device_class_name.is_empty() {
            self.error(at.field("deviceClassName"), "a deviceClassName is required");
        }
        if is_given(&found.derived_attributes) {
            let message = "derived attributes are not supported, so this claim is never allocated";
            self.warning(at.field("derivedAttributes"), message);
        }
        let modes = [("ExactCount", false), ("All", true)];
        let wants_all =
            self.choose(at.field("allocationMode"), found.allocation_mode.as_deref(), modes);
        let count = found.count.filter(|count| *count != 0);
        match count {
            Some(_) if wants_all => _ = self.error(at.field("count"), "`All` takes no count"),
            Some(..0) => _ = self.error(at.field("count"), "a count must be at least 1"),
            _ => {}
        }
        let capacity = found.capacity.as_ref().and_then(|capacity| capacity.requests.as_ref());
        Alternative {
            name: intern::name(name),
            class: intern::name(&found.device_class_name),
            selectors: self.device_selectors(&found.selectors, at),
            count: (!wants_all).then(|| count.and_then(|it| it.try_into().ok()).unwrap_or(1)),
            has_admin_access: found.admin_access == Some(true),
            tolerations: (at.field("tolerations").items(&found.tolerations))
                .map(|(found, at)| self.device_toleration(found, at))
                .collect(),
            capacity: self.named_amounts(capacity, at.field("capacity").field("requests")),
        }
    }

    fn device_toleration(
        &mut self,
        found: &api::DeviceToleration,
        at: FieldRef,
    ) -> DeviceToleration {
        let operators = [("Equal", true), ("Exists", false)];
        let compares = self.choose(at.field("operator"), found.operator.as_deref(), operators);
        let (value, effect) = (name(&found.value), name(&found.effect));
        if !compares && value.is_some() {
            self.error(at.field("value"), "Exists takes no value");
        }
        if let Some(effect) = &effect {
            self.one_of(at.field("effect"), effect, &["NoSchedule", "NoExecute", "None"]);
        }
        DeviceToleration {
            key: name(&found.key),
            value: compares.then(|| value.unwrap_or_default()),
            effect,
            seconds: found.toleration_seconds,
        }
    }

    fn device_constraint(
        &mut self,
        found: &api::DeviceConstraint,
        requests: &[DeviceRequest],
        at: FieldRef,
    ) -> Option<DeviceConstraint> {
        let (field, attribute) = match (&found.match_attribute, &found.distinct_attribute) {
            (Some(attribute), None) => ("matchAttribute", attribute),
            (None, Some(attribute)) => ("distinctAttribute", attribute),
            _ => {
                self.error(at, "a constraint needs either matchAttribute or distinctAttribute");
                return None;
            }
        };
        if !attribute.contains('/') {
            self.error(at.field(field), format!("{attribute:?} has no domain"))
                .help("write the driver's name before it, as in gpu.example.com/model");
        }
        Some(DeviceConstraint {
            requests: self.request_names(&found.requests, requests, at),
            attribute: qualify(attribute, ""),
            wants_distinct: found.distinct_attribute.is_some(),
        })
    }

    /// The requests to which a constraint or a configuration applies.
    fn request_names(
        &mut self,
        list: &Option<Vec<String>>,
        requests: &[DeviceRequest],
        owner: FieldRef,
    ) -> Box<[Name]> {
        let known = requests.iter().flat_map(|request| {
            request.alternatives.iter().map(|each| &*each.name).chain([&*request.name])
        });
        for (name, at) in owner.field("requests").items(list) {
            if !known.clone().any(|each| each == name) {
                self.error(at, format!("this claim has no request {name:?}"));
                if let Some(meant) = crate::nearest(name, known.clone()) {
                    self.help(format!("did you mean `{meant}`?"));
                }
            }
        }
        names(list)
    }

    fn allocation(&mut self, found: &api::AllocationResult, at: FieldRef) -> Arc<Allocation> {
        let results = found.devices.as_ref().and_then(|devices| devices.results.as_deref());
        let devices = (at.field("devices").field("results").each(results.unwrap_or_default()))
            .map(|(found, at)| AllocatedDevice {
                request: intern::name(&found.request),
                id: device_id(&found.driver, &found.pool, &found.device),
                has_admin_access: found.admin_access == Some(true),
                share: found.share_id.as_deref().map(Name::from),
                consumed: self
                    .named_amounts(found.consumed_capacity.as_ref(), at.field("consumedCapacity")),
                binding_conditions: names(&found.binding_conditions),
                failure_conditions: names(&found.binding_failure_conditions),
            })
            .collect();
        Arc::new(Allocation {
            devices,
            nodes: (found.node_selector.as_ref())
                .map(|found| self.node_selection(found, at.field("nodeSelector"))),
            time: found.allocation_timestamp.as_ref().map(|time| time.0),
        })
    }

    fn named_amounts(
        &mut self,
        found: Option<&BTreeMap<String, resource::Quantity>>,
        at: FieldRef,
    ) -> Box<[(Name, Amount)]> {
        (found.into_iter().flatten())
            .map(|(name, found)| (intern::name(name), self.device_amount(found, at.field(name))))
            .collect()
    }
}

/// A subrequest has the fields of `exactly`, except for admin access.
fn exact(found: &api::DeviceSubRequest) -> api::ExactDeviceRequest {
    let found = found.clone();
    api::ExactDeviceRequest {
        admin_access: None,
        allocation_mode: found.allocation_mode,
        capacity: found.capacity,
        count: found.count,
        derived_attributes: found.derived_attributes,
        device_class_name: found.device_class_name,
        selectors: found.selectors,
        tolerations: found.tolerations,
    }
}

fn true_conditions(found: &api::AllocatedDeviceStatus) -> impl Iterator<Item = (DeviceId, Name)> {
    let conditions = found.conditions.iter().flatten().filter(|each| each.status == "True");
    conditions.map(|each| {
        (device_id(&found.driver, &found.pool, &found.device), intern::name(&each.type_))
    })
}

fn device_id(driver: &str, pool: &str, device: &str) -> DeviceId {
    let [driver, pool, device] = [driver, pool, device].map(intern::name);
    DeviceId { driver, pool, device }
}
