//! Extended resources that a DeviceClass serves.

use std::time::Duration;

use k8s_openapi::api::resource::v1 as api;
use lodesman_objects::{Pod, devices::ExtendedRequest};
use lodesman_scheduler::{Scheduler, config::Config, plan::PluginId};
use serde_json::{Value, json};

use super::{DRIVER, change, claim, message, slice, start, unallocated, using};
use crate::cluster::{Cluster, add, node, pod, put, with};

const IMPLICIT: &str = "deviceclass.resource.kubernetes.io/gpu";

/// A pod with a container for each count. `true` marks an init container that is no sidecar.
fn asking(name: &str, resource: &str, containers: &[(bool, usize)]) -> Pod {
    let request = |(index, &(is_transient, count))| ExtendedRequest {
        container: format!("c{index}").into(),
        position: (index, 0),
        is_transient,
        resource: resource.into(),
        count,
    };
    with(pod(name, 1, 0), |spec| {
        spec.extended_requests = containers.iter().enumerate().map(request).collect();
        spec.requests.scalars = vec![(resource.into(), 1)];
    })
}

fn patches(cluster: &Cluster, pod: &Pod) -> Vec<Value> {
    let writes = cluster.scheduler.pre_bind_writes(pod).unwrap();
    writes.into_iter().map(|(_, write)| write.patch).collect()
}

fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned()).collect()
}

#[test]
fn init_containers_borrow_from_later_containers_or_take_turns() {
    let containers = [(false, 3), (true, 3), (true, 4), (true, 2), (false, 2), (false, 1)];
    let pod = asking("a", IMPLICIT, &containers);
    let mut cluster = start([], [pod.clone()]);
    let devices: Value = (0..10).map(|index| json!({"name": format!("gpu-{index}")})).collect();
    let pool = json!({"name": "m", "generation": 2, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": "m", "pool": pool, "devices": devices});
    cluster.apply(change::<api::ResourceSlice>(json!({"metadata": {"name": "m"}, "spec": spec})));
    assert_eq!(cluster.run(), "a>m");
    let [created, _, status] = &patches(&cluster, &pod)[..] else { panic!("not three writes") };
    assert_eq!(
        each(&created["spec"]["devices"]["requests"], "/exactly/count"),
        json!([3, 4, 2, 1])
    );
    let mappings = &status["status"]["extendedResourceClaimStatus"]["requestMappings"];
    let used = [0, 2, 2, 4, 4, 5].map(|index| format!("container-{index}-request-0"));
    assert_eq!(each(mappings, "/requestName"), json!(used));
}

#[test]
fn the_newest_class_serves_a_resource() {
    let pod = asking("a", "example.com/gpu", &[(false, 1)]);
    let mut cluster = start([], [pod.clone()]);
    for (name, year) in [("a-old", 2020), ("c-new", 2024), ("b-new", 2024)] {
        cluster.apply(change::<api::DeviceClass>(json!({
            "metadata": {"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")},
            "spec": {"extendedResourceName": "example.com/gpu"},
        })));
    }
    assert_eq!(cluster.run(), "a>m");
    let requests = &patches(&cluster, &pod)[0]["spec"]["devices"]["requests"];
    assert_eq!(each(requests, "/exactly/deviceClassName"), json!(["b-new"]));
}

#[test]
fn a_pods_own_claim_and_its_extended_resource_do_not_get_one_device() {
    let claims = using("a", "x").spec.resource_claims.clone();
    let both = with(asking("a", IMPLICIT, &[(false, 1)]), |spec| spec.resource_claims = claims);
    assert!(message(&mut start(["x"], [both])).contains("cannot allocate all claims"));
}

#[test]
fn a_leftover_claim_is_kept_if_its_pod_turns_out_to_be_bound() {
    for (node, writes) in [(Value::Null, 3), (json!("m"), 0)] {
        let mut cluster = start([], [asking("a", IMPLICIT, &[(false, 1)])]);
        let mut left = unallocated("left", 1);
        left["metadata"]["finalizers"] = json!([super::FINALIZER]);
        left["metadata"]["annotations"] =
            json!({"resource.kubernetes.io/extended-resource-claim": "true"});
        left["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": "a", "controller": true}]);
        cluster.apply(claim(left.clone()));
        assert!(message(&mut cluster).contains("cannot schedule extended resource claim"));
        let status = json!({"extendedResourceClaimStatus": {"resourceClaimName": "left"}});
        let pod = json!({"spec": {"nodeName": node}, "status": status});
        let undos = cluster.scheduler.next_undo(cluster.now).unwrap().undos;
        let made =
            undos.iter().zip([&pod, &left, &left]).filter_map(|(it, of)| (it.correction)(of));
        assert_eq!(made.count(), writes);
    }
}

#[test]
fn a_profile_without_the_plugin_leaves_no_resource_unchecked() {
    let mut plan = Config::default().plan;
    for plugins in plan.profiles[0].plugins.values_mut() {
        plugins.retain(|each| each.plugin != PluginId::DynamicResources);
    }
    let mut cluster = Cluster { scheduler: Scheduler::new(&plan, 1), now: Duration::ZERO };
    let class = change::<api::DeviceClass>(json!({"metadata": {"name": "gpu"}, "spec": {}}));
    for change in [add(node("m", 9)), class, slice("m"), put(asking("a", IMPLICIT, &[(false, 1)]))]
    {
        cluster.apply(change);
    }
    assert!(message(&mut cluster).contains("Insufficient deviceclass"));
}
