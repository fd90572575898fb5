//! The GPUs and the claims for them, and what makes an allocation valid.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, stream};
use lodesman_testkit::cluster::{Api, path_of};
use serde_json::{Value, json};

use super::cleanup::delete_all;
use super::workload::{node_name, pod_name};

pub const GPUS_PER_NODE: u32 = 8;

const API: &str = "resource.k8s.io/v1";
const DRIVER: &str = "gpu.example.com";

pub async fn publish(api: &Api, nodes: u32) {
    let selectors = selectors(&format!("device.driver == '{DRIVER}'"));
    let class = json!({
        "apiVersion": API, "kind": "DeviceClass", "metadata": {"name": DRIVER},
        "spec": {"selectors": selectors},
    });
    api.create_all((0..nodes).map(slice).chain([class])).await;
}

/// The other rows are measured on a cluster without devices.
pub async fn withdraw(api: &Api, nodes: u32) -> anyhow::Result<()> {
    delete_all(api, &format!("/apis/{API}/resourceslices"), nodes).await?;
    delete_all(api, &format!("/apis/{API}/deviceclasses"), 1).await
}

/// Each GPU has its own UUID, as real ones do, so no two look the same to a selector.
fn slice(node: u32) -> Value {
    let name = node_name(node);
    let gpu = |index: u32| {
        let attributes = json!({
            "uuid": {"string": format!("GPU-{node:08x}-0000-4000-8000-{index:012x}")},
            "index": {"int": index},
            "model": {"string": "large"},
            "driverVersion": {"version": "1.2.0"},
        });
        let capacity = json!({"memory": {"value": "80Gi"}});
        json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": capacity})
    };
    let devices: Vec<_> = (0..GPUS_PER_NODE).map(gpu).collect();
    let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
    json!({
        "apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": name},
        "spec": {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices},
    })
}

pub fn claim(namespace: &str, index: u32) -> Value {
    let memory = format!("device.capacity['{DRIVER}'].memory");
    let selectors = selectors(&format!("{memory}.compareTo(quantity('40Gi')) >= 0"));
    let request =
        json!({"name": "gpu", "exactly": {"deviceClassName": DRIVER, "selectors": selectors}});
    json!({
        "apiVersion": API, "kind": "ResourceClaim",
        "metadata": {"name": pod_name(index), "namespace": namespace},
        "spec": {"devices": {"requests": [request]}},
    })
}

fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

pub async fn check_and_free(api: &Api, namespace: &str, pods: &[Value]) -> anyhow::Result<()> {
    let collection = format!("/apis/{API}/namespaces/{namespace}/resourceclaims");
    check(&api.list(&collection).await, pods)?;
    // No controller runs here to take the finalizers off.
    let (count, patch) = (pods.len() as u32, json!({"metadata": {"finalizers": null}}));
    let release = async |index| drop(api.patch(&path_of(&claim(namespace, index)), &patch).await);
    stream::iter(0..count).for_each_concurrent(16, release).await;
    delete_all(api, &collection, count).await
}

/// It shares no code with either scheduler.
fn check(claims: &[Value], pods: &[Value]) -> anyhow::Result<()> {
    let claims: HashMap<_, _> = claims.iter().map(|it| (&it["metadata"]["name"], it)).collect();
    let mut taken = HashSet::new();
    for pod in pods {
        let name = &pod["metadata"]["name"];
        let claim = claims.get(name).with_context(|| format!("{name} has no claim"))?;
        let results = &claim["status"]["allocation"]["devices"]["results"];
        ensure!(results.as_array().is_some_and(|all| all.len() == 1), "{name} has not one GPU");
        let (pool, gpu) = (&results[0]["pool"], &results[0]["device"]);
        ensure!(*pool == pod["spec"]["nodeName"], "{name} has a GPU of another node");
        ensure!(taken.insert((pool, gpu)), "{gpu} of {pool} is given twice");
        let is_reserved = claim["status"]["reservedFor"][0]["uid"] == pod["metadata"]["uid"];
        ensure!(is_reserved, "the claim of {name} is not reserved for it");
        ensure!(claim["metadata"]["finalizers"].is_array(), "the claim of {name} has no finalizer");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_invalid_allocation_is_found() {
        let pod =
            |name| json!({"metadata": {"name": name, "uid": name}, "spec": {"nodeName": "n"}});
        let claim = |name| {
            let allocation = json!({"devices": {"results": [{"pool": "n", "device": name}]}});
            let status = json!({"allocation": allocation, "reservedFor": [{"uid": name}]});
            json!({"metadata": {"name": name, "finalizers": ["kept"]}, "status": status})
        };
        let pods = [pod("a"), pod("b")];
        check(&[claim("a"), claim("b")], &pods).unwrap();
        for (place, value, fault) in [
            ("/status/allocation", json!(null), r#""b" has not one GPU"#),
            ("/status/allocation/devices/results/0/pool", json!("m"), "of another node"),
            ("/status/allocation/devices/results/0/device", json!("a"), "is given twice"),
            ("/status/reservedFor/0/uid", json!("a"), "is not reserved for it"),
            ("/metadata/finalizers", json!(null), "has no finalizer"),
        ] {
            let mut faulty = claim("b");
            *faulty.pointer_mut(place).unwrap() = value;
            let error = check(&[claim("a"), faulty], &pods).unwrap_err().to_string();
            assert!(error.ends_with(fault), "{place}: {error}");
        }
    }
}
