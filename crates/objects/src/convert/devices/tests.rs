use serde::de::DeserializeOwned;

use super::*;
use crate::{
    Severity, convert,
    convert::convert_written,
    devices::{Attribute, DeviceReach, ResourceClaim, ResourceSlice},
};

fn decode<T: Convert + DeserializeOwned>(mut fields: Value) -> T {
    fields["metadata"]["name"] = json!("it");
    serde_json::from_value(fields).unwrap()
}

fn stored<T: Convert + DeserializeOwned>(fields: Value) -> DeviceObject {
    let converted = convert(decode::<T>(fields), "default");
    assert!(converted.diagnostics.iter().all(|each| each.severity == Severity::Warning));
    let Some(Object::Device(object)) = converted.object else { panic!("it was not kept") };
    object
}

fn claim(fields: Value) -> Arc<ResourceClaim> {
    let DeviceObject::Claim(claim) = stored::<api::ResourceClaim>(fields) else { panic!() };
    claim
}

fn slice_of(devices: Value) -> Value {
    let pool = json!({"name": "n1", "generation": 1, "resourceSliceCount": 1});
    json!({"spec": {"driver": "gpu.example.com", "nodeName": "n1", "pool": pool, "devices": devices}})
}

fn slice(fields: Value) -> Arc<ResourceSlice> {
    let DeviceObject::Slice(slice) = stored::<api::ResourceSlice>(fields) else { panic!() };
    slice
}

/// The fields for which a file with this object is refused.
fn refused<T: Convert + DeserializeOwned>(fields: Value) -> Vec<String> {
    let converted = convert_written(decode::<T>(fields), "default");
    assert!(converted.object.is_none());
    converted.diagnostics.iter().map(|each| each.field.to_string()).collect()
}

#[test]
fn a_request_gets_the_servers_defaults() {
    let claim = claim(json!({"spec": {"devices": {"requests": [
        {"name": "a", "exactly": {"deviceClassName": "gpu", "tolerations": [{"key": "k"}]}},
        {"name": "b", "firstAvailable": [
            {"name": "all", "deviceClassName": "gpu", "allocationMode": "All"},
            {"name": "two", "deviceClassName": "gpu", "count": 2},
        ]},
    ], "constraints": [{"requests": ["a", "b/two"], "matchAttribute": "x.io/numa"}]}}}));
    assert_eq!(claim.spec.unsupported, None);
    let all: Vec<_> = claim.spec.requests.iter().flat_map(|it| &it.alternatives).collect();
    let counts: Vec<_> = all.iter().map(|it| (&*it.name, it.count)).collect();
    assert_eq!(counts, [("a", Some(1)), ("b/all", None), ("b/two", Some(2))]);
    assert_eq!(all[0].tolerations[0].value.as_deref(), Some(""));
}

#[test]
fn a_claim_that_is_not_understood_keeps_its_devices_and_gets_no_more() {
    let result = json!({"request": "a", "driver": "d", "pool": "p", "device": "gpu-0",
        "shareID": "s", "consumedCapacity": {"memory": "lots"}});
    for (field, value) in [
        ("allocationMode", json!("Most")),
        ("derivedAttributes", json!([{"name": "x.io/y", "expression": "1"}])),
        ("selectors", json!([{}])),
    ] {
        let request = json!({"name": "a", "exactly": {"deviceClassName": "gpu", field: value}});
        let claim = claim(json!({
            "spec": {"devices": {"requests": [request]}},
            "status": {"allocation": {"devices": {"results": [result]}}},
        }));
        assert!(claim.spec.unsupported.as_ref().unwrap().contains(field));
        let held = &claim.allocation.as_ref().unwrap().devices[0];
        assert_eq!((&*held.id.device, held.consumed[0].1.quantity), ("gpu-0", Quantity::MAX));
    }
}

#[test]
fn only_the_devices_that_are_not_understood_are_withheld() {
    let draw = |set, groups: &[&str]| json!([{"counterSet": set, "counters": {}, "compatibilityGroups": groups}]);
    let slice = slice(slice_of(json!([
        {"name": "plain", "attributes": {"model": {"string": "a100"}}, "consumesCounters": draw("b", &[]),
            "taints": [{"key": "k", "effect": "Later"}, {"key": "k", "effect": "NoSchedule"}]},
        {"name": "cpu", "nodeAllocatableResources": {"cpu": {}}},
        {"name": "grouped", "consumesCounters": draw("a", &["mig"])},
        {"name": "neighbour", "consumesCounters": draw("a", &[])},
        {"name": "novel", "attributes": {"speed": {}}},
    ])));
    let usable: Vec<_> = slice.devices.iter().map(|it| it.unsupported.is_none()).collect();
    assert_eq!(usable, [true, false, false, false, false]);
    let model = (qualify("gpu.example.com/model", ""), Attribute::Text("a100".into()));
    assert_eq!((&*slice.devices[0].attributes, slice.devices[0].taints.len()), (&[model][..], 1));
}

#[test]
fn what_is_read_only_in_part_offers_nothing() {
    let mut fields = slice_of(json!([]));
    fields["spec"]["nodeName"] = Value::Null;
    assert!(matches!(&slice(fields).reach, Some(DeviceReach::Selected(it)) if it.terms.is_empty()));
    let class = stored::<api::DeviceClass>(json!({"spec": {"selectors": [{}]}}));
    assert!(matches!(class, DeviceObject::Class(it) if *it.selectors == ["false".into()]));
}

#[test]
fn a_taint_rule_without_a_selector_taints_nothing() {
    for (selector, taints) in [(Value::Null, false), (json!({}), true)] {
        let spec =
            json!({"deviceSelector": selector, "taint": {"key": "k", "effect": "NoExecute"}});
        let rule = stored::<api::DeviceTaintRule>(json!({"spec": spec}));
        assert!(matches!(rule, DeviceObject::TaintRule(it) if it.taint.is_some() == taints));
    }
}

#[test]
fn a_file_is_refused_where_the_server_would_refuse_it() {
    let devices = json!({
        "requests": [{"name": "a"}, {"name": "a", "exactly": {"deviceClassName": "c", "count": -1}}],
        "constraints": [{"requests": ["b"], "matchAttribute": "numa"}],
    });
    let fields = [
        "requests[1].name",
        "requests[0]",
        "requests[1].exactly.count",
        "constraints[0].matchAttribute",
        "constraints[0].requests[0]",
    ];
    assert_eq!(
        refused::<api::ResourceClaim>(json!({"spec": {"devices": devices}})),
        fields.map(|field| format!("spec.devices.{field}"))
    );
    let device = json!({"name": "GPU", "attributes": {"v": {"version": "1.2"}}, "allNodes": true});
    assert_eq!(
        refused::<api::ResourceSlice>(slice_of(json!([device]))),
        ["spec.devices[0].name", "spec.devices[0].attributes.v", "spec.devices[0]"]
    );
}
