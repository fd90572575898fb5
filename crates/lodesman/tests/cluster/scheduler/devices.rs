//! Pods with ResourceClaims. Each test plays the driver, which publishes the devices.

mod cases;
mod extended;

use std::collections::BTreeSet;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{eventually, eventually_equals};
use serde_json::{Value, json};

use super::crashes::{LEADS, elected, let_the_lease_run_out, pace};
use super::support::{
    PODS, REFUSAL, Scheduler, condition, held_as, node, node_of, pod, refuse_to_bind, remove, with,
};
use crate::support::assert_mentions;

const API: &str = "/apis/resource.k8s.io/v1";
const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const DRIVER: &str = "gpu.example.com";

#[test]
fn a_claim_from_a_template_gets_its_configuration_and_is_freed_with_its_pod() {
    cluster::test(async |cluster| {
        cluster.start_claim_controller();
        publish(cluster, &["home"], 1).await;
        let mut spec = claim("")["spec"].take();
        spec["devices"]["config"] = json!([{"requests": ["gpu"], "opaque": opaque("claim")}]);
        cluster.api.create(&object("ResourceClaimTemplate", "gpu", json!({"spec": spec}))).await;
        let _scheduler = Scheduler::start(cluster, &json!({})).await;

        let entries = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
        let templated = |name| with(pod(name, "gpus"), "resourceClaims", entries.clone());
        cluster.api.create(&templated("first")).await;
        assert_eq!(node_of(cluster, "first").await, "home");
        let made = cluster.api.list(CLAIMS).await.swap_remove(0);
        let config = json!([
            {"source": "FromClass", "requests": ["gpu"], "opaque": opaque("class")},
            {"source": "FromClaim", "requests": ["gpu"], "opaque": opaque("claim")},
        ]);
        assert_eq!(made["status"]["allocation"]["devices"]["config"], config);

        cluster.api.create(&templated("second")).await;
        assert_mentions(&held_as(cluster, "second", "Unschedulable").await, "cannot allocate all");
        remove(cluster, "first").await;
        assert_eq!(node_of(cluster, "second").await, "home");
    });
}

#[test]
fn a_refused_bind_undoes_its_allocation_and_leaves_other_consumers_theirs() {
    cluster::test(async |cluster| {
        publish(cluster, &["home"], 1).await;
        cluster.api.create_all([claim("wasted"), claim("shared")]).await;
        let patient = json!({"podInitialBackoffSeconds": 600, "podMaxBackoffSeconds": 600});
        let _scheduler = Scheduler::start(cluster, &patient).await;
        refuse_to_bind(cluster, "refused").await;

        cluster.api.create(&using("refused", "wasted")).await;
        assert_mentions(&held_as(cluster, "refused", "SchedulerError").await, REFUSAL);
        let sharers = ["a", "b", "c", "d"];
        cluster.api.create_all(sharers.map(|name| using(name, "shared"))).await;
        for name in sharers {
            assert_eq!(node_of(cluster, name).await, "home");
        }
        assert_eq!(stored(cluster, "wasted").await["status"], json!({}));

        cluster.api.create(&using("refused-too", "shared")).await;
        held_as(cluster, "refused-too", "SchedulerError").await;
        let left = async || BTreeSet::from_iter(consumers(&stored(cluster, "shared").await));
        eventually_equals("the consumers", BTreeSet::from(sharers.map(String::from)), left).await;
    });
}

#[test]
fn a_pod_waits_for_binding_conditions_and_its_deletion_undoes_the_allocation() {
    cluster::test_with_flags(
        &["--feature-gates=DRADeviceBindingConditions=true"],
        async |cluster| {
            publish(cluster, &["home"], 1).await;
            let device = json!({
                "name": "gpu-0", "bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"],
            });
            let slice = format!("{API}/resourceslices/home");
            cluster.api.patch(&slice, &json!({"spec": {"devices": [device]}})).await;
            cluster
                .api
                .create_all([claim("first"), claim("second"), using("first", "first")])
                .await;
            let _scheduler = Scheduler::start(cluster, &json!({})).await;

            let has_device =
                async |name| stored(cluster, name).await["status"]["allocation"].is_object();
            eventually("the first claim has the device", async || has_device("first").await).await;
            cluster.api.create(&using("second", "second")).await;
            held_as(cluster, "second", "Unschedulable").await;
            remove(cluster, "first").await;
            eventually("the second claim has the device", async || has_device("second").await)
                .await;
            assert!(!has_device("first").await);
            assert_eq!(bound(cluster).await, 0);

            let attached = json!({
                "type": "Attached", "status": "True", "reason": "Done", "message": "",
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            });
            let report = json!({"driver": DRIVER, "pool": "home", "device": "gpu-0", "conditions": [attached]});
            let status = json!({"status": {"devices": [report]}});
            cluster.api.patch(&format!("{CLAIMS}/second/status"), &status).await;
            assert_eq!(node_of(cluster, "second").await, "home");
        },
    );
}

#[test]
fn a_claim_on_a_node_that_its_pod_cannot_use_is_allocated_afresh() {
    cluster::test(async |cluster| {
        publish(cluster, &["home"], 1).await;
        cluster.api.create_all([claim("stray"), using("owner", "stray")]).await;
        let device = json!({"request": "gpu", "driver": DRIVER, "pool": "gone", "device": "gpu-0"});
        let field = json!({"key": "metadata.name", "operator": "In", "values": ["gone"]});
        let allocation = json!({
            "devices": {"results": [device]},
            "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [field]}]},
        });
        let status = json!({"status": {"allocation": allocation}});
        cluster.api.patch(&format!("{CLAIMS}/stray/status"), &status).await;
        let _scheduler = Scheduler::start(cluster, &json!({})).await;
        assert_eq!(node_of(cluster, "owner").await, "home");
        assert_eq!(device_of(&stored(cluster, "stray").await).unwrap().0, "home");
    });
}

#[test]
fn no_device_is_given_twice_across_a_kill_and_a_failover() {
    const ROOM: usize = 32;
    const SURPLUS: usize = 6;
    cluster::test(async |cluster| {
        publish(cluster, &["n0", "n1", "n2", "n3"], ROOM / 4).await;
        let names = || (0..ROOM + SURPLUS).map(|index| format!("job-{index}"));
        cluster.api.create_all(names().flat_map(|name| [claim(&name), using(&name, &name)])).await;
        let given = async || cluster.api.list(CLAIMS).await.iter().filter_map(device_of).count();

        // At this rate the finalizers are written within seconds, and the binds are still far off.
        let first = Scheduler::start(cluster, &json!({"clientConnection": pace(8)})).await;
        eventually("some claims have devices", async || given().await >= 2).await;
        drop(first);
        let at_the_kill = given().await;

        let leader = Scheduler::start(cluster, &elected(2)).await;
        leader.eventually_counts(LEADS, &[], 1.0).await;
        let _standby = Scheduler::start(cluster, &elected(200)).await;
        let goes_on = async || given().await > at_the_kill || bound(cluster).await > 0;
        eventually("the next scheduler goes on", goes_on).await;
        drop(leader);
        assert!(bound(cluster).await < ROOM, "the burst was over before the failover");
        let_the_lease_run_out(cluster).await;

        eventually_equals("bound and unschedulable pods", (ROOM, SURPLUS), async || {
            let pods = cluster.api.list(PODS).await;
            let is_held =
                |pod: &&Value| condition(pod, "PodScheduled")["reason"] == "Unschedulable";
            (bound(cluster).await, pods.iter().filter(is_held).count())
        })
        .await;
        let mut devices = BTreeSet::new();
        for pod in cluster.api.list(PODS).await {
            let name = pod["metadata"]["name"].as_str().unwrap();
            let claim = stored(cluster, name).await;
            let device = device_of(&claim);
            let pool = device.as_ref().map(|(pool, _)| pool.as_str());
            assert_eq!(pool, pod["spec"]["nodeName"].as_str(), "the node of {name}");
            assert_eq!(consumers(&claim), Vec::from_iter(pool.map(|_| name)));
            assert!(
                device.is_none_or(|device| devices.insert(device)),
                "{name} has another's device"
            );
        }
    });
}

/// Creates the class `gpu`, and nodes with so many devices each.
async fn publish(cluster: &Cluster, nodes: &[&str], count: usize) {
    let class = object("DeviceClass", "gpu", json!({"config": [{"opaque": opaque("class")}]}));
    let devices: Value = (0..count).map(|index| json!({"name": format!("gpu-{index}")})).collect();
    let with_slice = |name: &&str| {
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices});
        [node(name, "gpus", 64), object("ResourceSlice", name, spec)]
    };
    cluster.api.create_all(nodes.iter().flat_map(with_slice).chain([class])).await;
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let mut metadata = json!({"name": name});
    if kind.starts_with("ResourceClaim") {
        metadata["namespace"] = "default".into();
    }
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn opaque(source: &str) -> Value {
    json!({"driver": DRIVER, "parameters": {"from": source}})
}

fn claim(name: &str) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});
    object("ResourceClaim", name, json!({"devices": {"requests": [request]}}))
}

fn using(name: &str, claim: &str) -> Value {
    with(pod(name, "gpus"), "resourceClaims", json!([{"name": "gpu", "resourceClaimName": claim}]))
}

async fn stored(cluster: &Cluster, claim: &str) -> Value {
    cluster.api.get(&format!("{CLAIMS}/{claim}")).await
}

async fn bound(cluster: &Cluster) -> usize {
    cluster.api.list(PODS).await.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count()
}

/// The pool and the name of the claim's first device.
fn device_of(claim: &Value) -> Option<(String, String)> {
    let result = claim.pointer("/status/allocation/devices/results/0")?;
    Some((result["pool"].as_str()?.into(), result["device"].as_str()?.into()))
}

fn consumers(claim: &Value) -> Vec<String> {
    let entries = claim["status"]["reservedFor"].as_array().into_iter().flatten();
    entries.map(|entry| entry["name"].as_str().unwrap().to_owned()).collect()
}
