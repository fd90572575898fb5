//! The allocator's rules one by one, on objects that are written as manifests.

mod histories;

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{core::v1 as core, resource::v1 as resource};
use lodesman_objects::{
    Convert, Key, Kind, Node, Object, convert,
    devices::{Allocation, DeviceObject, ResourceClaim},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Allocator, Fit};
use crate::devices::Devices;

fn read(object: &Value) -> Object {
    fn typed<T: Convert + DeserializeOwned>(object: &Value) -> Object {
        let converted = convert(T::deserialize(object).unwrap(), "ml");
        converted.object.unwrap_or_else(|| panic!("{:?}", converted.diagnostics))
    }
    match object["kind"].as_str().unwrap() {
        "ResourceClaim" => typed::<resource::ResourceClaim>(object),
        "ResourceSlice" => typed::<resource::ResourceSlice>(object),
        "DeviceClass" => typed::<resource::DeviceClass>(object),
        "DeviceTaintRule" => typed::<resource::DeviceTaintRule>(object),
        _ => typed::<core::Node>(object),
    }
}

fn object(kind: &str, name: &str, spec: &Value) -> DeviceObject {
    let (version, metadata) = ("resource.k8s.io/v1", json!({"name": name}));
    match read(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})) {
        Object::Device(object) => object,
        other => panic!("{other:?}"),
    }
}

fn node(name: &str) -> Arc<Node> {
    let metadata = json!({"name": name, "labels": {"rack": name, "zone": "a"}});
    match read(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})) {
        Object::Node(node) => node,
        other => panic!("{other:?}"),
    }
}

fn with(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        base[key] = value.clone();
    }
    base.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    base
}

/// By default it is the whole of the pool `p`, on the node `a`.
fn slice(name: &str, more: Value) -> DeviceObject {
    let spec = json!({"driver": "gpu.test", "nodeName": "a", "pool": pool("p", 1, 1)});
    object("ResourceSlice", name, &with(spec, more))
}

fn pool(name: &str, generation: u32, slices: u32) -> Value {
    json!({"name": name, "generation": generation, "resourceSliceCount": slices})
}

fn gpus(count: u32) -> Vec<Value> {
    let gpu = |index| {
        let attributes = json!({"index": {"int": index}, "numa": {"int": index % 2}});
        json!({"name": format!("g{index}"), "attributes": attributes})
    };
    (0..count).map(gpu).collect()
}

fn inventory(objects: impl IntoIterator<Item = DeviceObject>) -> Devices {
    let mut devices = Devices::default();
    for object in objects.into_iter().chain([object("DeviceClass", "gpu", &json!({}))]) {
        devices.put(object);
    }
    devices
}

fn claim(name: &str, devices: Value) -> Arc<ResourceClaim> {
    match object("ResourceClaim", name, &json!({"devices": devices})) {
        DeviceObject::Claim(claim) => claim,
        other => panic!("{other:?}"),
    }
}

fn requests(all: impl IntoIterator<Item = Value>) -> Value {
    let request = |(index, more)| json!({"name": format!("r{index}"), "exactly": with(json!({"deviceClassName": "gpu"}), more)});
    json!({"requests": Vec::from_iter(all.into_iter().enumerate().map(request))})
}

fn selecting(expression: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": expression}}]})
}

fn allocate(devices: &Devices, asked: Value, on: &str) -> Result<Option<Allocation>, String> {
    let found = Allocator::new(devices, &[claim("new", asked)])?.allocate(&node(on))?;
    Ok(found.map(|mut allocations| allocations.remove(0)))
}

/// The names of the devices that are chosen on the node `a`, or else the explanation.
fn outcome(devices: &Devices, asked: Value) -> String {
    match allocate(devices, asked.clone(), "a") {
        Ok(Some(it)) => Vec::from_iter(it.devices.iter().map(|it| &*it.id.device)).join(" "),
        Ok(None) => {
            Allocator::new(devices, &[claim("new", asked)]).unwrap().explain(&node("a")).join("\n")
        }
        Err(cause) => format!("error: {cause}"),
    }
}

fn one() -> Value {
    requests([json!({})])
}

fn all() -> Value {
    requests([json!({"allocationMode": "All"})])
}

fn hold(devices: &mut Devices, name: &str, asked: Value) {
    let allocation = allocate(devices, asked, "a").unwrap().unwrap();
    devices.assume(&Key::new("ml", name), Arc::new(allocation));
}

#[test]
fn only_the_newest_generation_counts_and_all_needs_a_whole_pool() {
    let part = |name, pool| slice(name, json!({"pool": pool, "devices": [{"name": name}]}));
    let mut devices = inventory([part("old", pool("p", 1, 1)), part("y", pool("p", 2, 2))]);
    assert_eq!(outcome(&devices, one()), "y");
    assert!(outcome(&devices, all()).ends_with("is being updated: it has 1 of 2 slices"));
    devices.put(part("x", pool("p", 2, 2)));
    assert_eq!(outcome(&devices, all()), "x y");
    devices.put(slice("x", json!({"pool": pool("p", 2, 2), "devices": [{"name": "y"}]})));
    assert!(outcome(&devices, one()).ends_with("is invalid: it lists the device y twice"));
    devices.put(part("z", pool("q", 1, 1)));
    assert_eq!(outcome(&devices, one()), "z");
}

#[test]
fn counters_may_be_in_a_slice_of_their_own() {
    let counters = |amount| json!({"memory": {"value": amount}});
    let part = |name, amount| json!({"name": name, "consumesCounters": [{"counterSet": "s", "counters": counters(amount)}]});
    let parts = json!([part("half", "4Gi"), part("whole", "8Gi")]);
    let mut devices =
        inventory([slice("parts", json!({"pool": pool("p", 1, 2), "devices": parts}))]);
    assert!(outcome(&devices, one()).contains("is being updated"));
    let sets = json!([{"name": "s", "counters": counters("8Gi")}]);
    devices.put(slice("sets", json!({"pool": pool("p", 1, 2), "sharedCounters": sets})));
    hold(&mut devices, "first", one());
    assert_eq!(
        outcome(&devices, one()),
        "claim ml/new, request r0: needs 1 device of class gpu, and 0 can be used\n\
         device gpu.test/p/half: is held by claim ml/first (being allocated)\n\
         device gpu.test/p/whole: counter s/memory has 4Gi of 8Gi left, and 8Gi is needed; \
         partitions are held by claim ml/first (being allocated)"
    );
}

#[test]
fn each_device_is_explained() {
    let taint = json!({"key": "hot", "effect": "NoSchedule"});
    let rule = json!({"deviceSelector": {"device": "g1"}, "taint": taint});
    let devices =
        inventory([slice("s", json!({"devices": gpus(4)})), object("DeviceTaintRule", "r", &rule)]);
    let asked = with(selecting("device.attributes['gpu.test'].index != 2"), json!({"count": 2}));
    let constraints = json!({"constraints": [{"matchAttribute": "gpu.test/numa"}]});
    assert_eq!(
        outcome(&devices, with(requests([asked.clone()]), constraints.clone())),
        "claim ml/new, request r0: needs 2 devices of class gpu, and 1 can be used\n\
         device gpu.test/p/g0: can be used\n\
         device gpu.test/p/g1: has the untolerated taint hot:NoSchedule\n\
         device gpu.test/p/g2: does not match selector #0: device.attributes['gpu.test'].index != 2\n\
         device gpu.test/p/g3: breaks matchAttribute gpu.test/numa: it has 1, and g0 has 0"
    );
    let tolerant = with(asked, json!({"tolerations": [{"key": "hot", "operator": "Exists"}]}));
    assert_eq!(outcome(&devices, with(requests([tolerant]), constraints)), "g1 g3");
}

#[test]
fn the_request_that_nothing_can_serve_is_the_one_explained() {
    let devices = inventory([slice("s", json!({"devices": gpus(2)}))]);
    let index = |number| selecting(&format!("device.attributes['gpu.test'].index == {number}"));
    let explained = outcome(&devices, requests([json!({}), index(0), index(9)]));
    assert!(explained.starts_with("claim ml/new, request r2: needs 1 device"), "{explained}");
}

#[test]
fn a_request_policy_rounds_up_or_refuses() {
    let range =
        json!({"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi", "max": "5Gi"}});
    let values = json!({"default": "2Gi", "validValues": ["2Gi", "4Gi"]});
    for (policy, asked, expected) in [
        (&range, None, Some("1Gi")),
        (&range, Some("1"), Some("1Gi")),
        (&range, Some("2Gi"), Some("3Gi")),
        (&range, Some("6Gi"), None),
        (&values, Some("3Gi"), Some("4Gi")),
        (&values, Some("5Gi"), None),
        (&Value::Null, None, Some("8Gi")),
    ] {
        let capacity =
            json!({"memory": with(json!({"value": "8Gi"}), json!({"requestPolicy": policy}))});
        let gpu = json!({"name": "g", "allowMultipleAllocations": true, "capacity": capacity});
        let devices = inventory([slice("s", json!({"devices": [gpu]}))]);
        let capacity = asked.map(|amount| json!({"requests": {"memory": amount}}));
        let found = allocate(&devices, requests([json!({"capacity": capacity})]), "a").unwrap();
        let consumed = found.map(|it| it.devices[0].consumed[0].1.to_string());
        assert_eq!(consumed.as_deref(), expected, "{policy} {asked:?}");
    }
}

#[test]
fn an_allocation_selects_the_nodes_that_reach_all_its_devices() {
    let within = |key, values: &[&str]| {
        let requirement = json!({"key": key, "operator": "In", "values": values});
        json!({"nodeSelectorTerms": [{"matchExpressions": [requirement]}]})
    };
    let list = json!([
        {"name": "anywhere", "allNodes": true},
        {"name": "far", "nodeName": "d"},
        {"name": "ab", "nodeSelector": within("rack", &["a", "b"])},
        {"name": "ac", "nodeSelector": within("rack", &["a", "c"])},
    ]);
    let spec = json!({"nodeName": null, "perDeviceNodeSelection": true, "devices": list});
    let slow = json!({
        "name": "slow", "bindsToNode": true,
        "bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"],
    });
    let slow =
        json!({"nodeName": null, "allNodes": true, "pool": pool("a", 1, 1), "devices": [slow]});
    let devices = inventory([slice("s", spec), slice("t", slow)]);
    assert_eq!(outcome(&devices, all()), "anywhere ab ac slow");
    let admitted = |count: u32, on| {
        let nodes = allocate(&devices, requests([json!({"count": count})]), on).unwrap()?.nodes;
        let admits = |name: &&str| nodes.as_ref().is_none_or(|it| it.terms[0].matches(&node(name)));
        Some(["a", "b", "c"].into_iter().filter(admits).collect::<String>())
    };
    let found = [(1, "a"), (2, "a"), (3, "a"), (3, "b"), (4, "b")].map(|(n, on)| admitted(n, on));
    assert_eq!(found.map(Option::unwrap_or_default), ["abc", "ab", "a", "b", ""]);
}

#[test]
fn a_claim_holds_at_most_32_devices() {
    let devices = inventory([slice("s", json!({"devices": gpus(40)}))]);
    for asked in [all(), requests([json!({"count": 20}), json!({"count": 20})])] {
        assert!(outcome(&devices, asked).ends_with("at least 40 devices, and a claim can hold 32"));
    }
    let option = |name, count| json!({"name": name, "deviceClassName": "gpu", "count": count});
    let request = json!({"name": "r", "firstAvailable": [option("many", 33), option("few", 2)]});
    assert_eq!(outcome(&devices, json!({"requests": [request]})), "g0 g1");
}

#[test]
fn a_selectors_error_counts_only_on_a_device_that_is_tried() {
    let list = [gpus(1), vec![json!({"name": "bare"})]].concat();
    let mut devices = inventory([slice("s", json!({"devices": list}))]);
    let asked = requests([selecting("device.attributes['gpu.test'].numa == 0")]);
    hold(&mut devices, "first", asked.clone());
    let failure = outcome(&devices, asked.clone());
    assert!(failure.ends_with("selector #0: CEL runtime error: no such key: numa"), "{failure}");
    // The new device takes over the number of a shape that is gone, but not its verdict.
    devices.delete(Kind::ResourceSlice, &Key::new("", "s"));
    devices.put(slice("s", json!({"devices": gpus(3)})));
    assert_eq!(outcome(&devices, asked), "g2");
}

#[test]
fn hopeless_searches_end_within_the_budget() {
    let devices = inventory([slice("s", json!({"devices": gpus(30)}))]);
    let numa = json!({"constraints": [{"matchAttribute": "gpu.test/numa"}]});
    let but = |index| selecting(&format!("device.attributes['gpu.test'].index != {index}"));
    for asked in [
        requests([json!({"count": 31})]),
        requests([json!({"count": 15}), json!({"count": 16})]),
        requests((0..31).map(but)),
        with(requests(vec![json!({}); 16]), numa),
    ] {
        assert_eq!(allocate(&devices, asked, "a"), Ok(None));
    }
}

#[test]
fn a_search_that_cannot_be_pruned_gives_up() {
    let gpu =
        |index| json!({"name": format!("g{index}"), "attributes": {"pair": {"int": index / 2}}});
    let on = |name, count| {
        let devices = Vec::from_iter((0..count).map(gpu));
        slice(name, json!({"nodeName": name, "pool": pool(name, 1, 1), "devices": devices}))
    };
    let devices = inventory([on("a", 30), on("b", 32)]);
    let distinct = json!({"constraints": [{"distinctAttribute": "gpu.test/pair"}]});
    let asked = with(requests(vec![json!({}); 16]), distinct);
    let failure = outcome(&devices, asked.clone());
    assert!(failure.starts_with("error: the search for devices gave up on node a"), "{failure}");
    let allocator = Allocator::new(&devices, &[claim("new", asked)]).unwrap();
    let fits = ["a", "b"].map(|name| allocator.fits(&node(name)));
    assert_eq!(fits, [Ok(Fit::Undecided), Ok(Fit::Yes)]);
}

#[test]
fn too_many_partitions_are_refused_without_a_search() {
    let sets =
        (0..4).map(|gpu| json!({"name": format!("s{gpu}"), "counters": {"sm": {"value": "7"}}}));
    let part = |index: u32| {
        let amount = (index / 4 / 7 + 1).to_string();
        let draw =
            json!({"counterSet": format!("s{}", index % 4), "counters": {"sm": {"value": amount}}});
        json!({"name": format!("p{index}"), "consumesCounters": [draw]})
    };
    let devices = inventory([
        slice("sets", json!({"pool": pool("p", 1, 2), "sharedCounters": Vec::from_iter(sets)})),
        slice(
            "parts",
            json!({"pool": pool("p", 1, 2), "devices": Vec::from_iter((0..56).map(part))}),
        ),
    ]);
    let fit = |count: u32| {
        let allocator =
            Allocator::new(&devices, &[claim("new", requests([json!({"count": count})]))]);
        allocator.unwrap().within(Duration::from_millis(1)).fits(&node("a"))
    };
    assert_eq!([fit(28), fit(29)], [Ok(Fit::Yes), Ok(Fit::No)]);
}
