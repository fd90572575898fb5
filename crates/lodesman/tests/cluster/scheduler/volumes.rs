//! Pods with PersistentVolumeClaims, and Kubernetes' real volume controllers. Each test plays the
//! part of the provisioner itself.

use std::collections::BTreeSet;

use lodesman_testkit::cluster::{self, Cluster, path_of};
use lodesman_testkit::{eventually, eventually_equals};
use serde_json::{Value, json};

use super::support::{
    PROFILE, Scheduler, create_priority_class, event, held_as, node, node_of, pod, remove, stored,
    with,
};
use crate::support::answer;

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PRE_BIND: &str = r#"running PreBind plugin "VolumeBinding": binding volumes: "#;

#[test]
fn no_two_claims_get_one_volume() {
    cluster::test(async |cluster| {
        let _scheduler = start(cluster).await;
        let volumes = ["a", "b", "c"].map(|host| volume(&format!("on-{host}"), "local", host));
        cluster.api.create_all(volumes).await;
        let names = ["db-0", "db-1", "db-2", "db-3"];
        cluster.api.create_all(names.map(|name| claim(name, "local"))).await;
        cluster.api.create_all(names[..3].iter().map(|name| using(name, name))).await;
        let mut hosts = BTreeSet::new();
        for name in &names[..3] {
            let host = node_of(cluster, name).await;
            assert_eq!(
                stored_claim(cluster, name).await["spec"]["volumeName"],
                format!("on-{host}")
            );
            hosts.insert(host);
        }
        assert_eq!(hosts.len(), 3);

        cluster.api.create(&using("db-3", "db-3")).await;
        let message = held_as(cluster, "db-3", "Unschedulable").await;
        assert!(
            message.contains("3 node(s) didn't find available persistent volumes"),
            "{message}"
        );
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "profiles": [{"schedulerName": PROFILE}],
        });
        let config = cluster.file("explain.json", &config.to_string());
        let explained =
            answer(cluster, &["explain", "pod", "db-3", "--config", &config]).await.stdout;
        assert!(explained.contains("for claim db-3, of class local"), "{explained}");
        cluster.api.create(&volume("late", "local", "c")).await;
        assert_eq!(node_of(cluster, "db-3").await, "c");
    });
}

#[test]
fn an_ephemeral_volume_is_provisioned_where_its_class_allows() {
    cluster::test(async |cluster| {
        let _scheduler = start(cluster).await;
        let template = json!({"spec": claim("", "zonal")["spec"]});
        let volumes = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]);
        cluster.api.create(&with(pod("job", "all"), "volumes", volumes)).await;
        let exists = async || {
            let found = cluster
                .api
                .list(&format!("{CLAIMS}?fieldSelector=metadata.name%3Djob-scratch"))
                .await;
            !found.is_empty()
        };
        eventually("the claim is created", exists).await;
        assert_eq!(selected_node(cluster, "job-scratch").await, "b");
        assert_eq!(stored(cluster, "job").await["spec"]["nodeName"], Value::Null);
        eventually_equals("the nomination", "b", async || nomination(cluster, "job").await).await;
        provision(cluster, "job-scratch").await;
        assert_eq!(node_of(cluster, "job").await, "b");
    });
}

#[test]
fn a_provisioner_that_gives_up_is_asked_again() {
    cluster::test(async |cluster| {
        let _scheduler = start(cluster).await;
        cluster.api.create(&claim("retried", "any")).await;
        cluster.api.create(&using("retried", "retried")).await;
        let first = selected_node(cluster, "retried").await;
        let nominated = async || nomination(cluster, "retried").await;
        eventually_equals("the nomination", first.as_str(), nominated).await;
        let cordon = async |is_set: bool| {
            let patch = json!({"spec": {"unschedulable": is_set}});
            cluster.api.patch(&format!("/api/v1/nodes/{first}"), &patch).await
        };
        cordon(true).await;
        // Nodes come in order, so the scheduler knows of the cordon once it has used a later one.
        cluster.api.create_all([node("marker", "marker", 1), pod("marker", "marker")]).await;
        node_of(cluster, "marker").await;
        let refusal = json!({"metadata": {"annotations": {SELECTED_NODE: null}}});
        cluster.api.patch(&format!("{CLAIMS}/retried"), &refusal).await;
        assert_eq!(
            held_as(cluster, "retried", "SchedulerError").await,
            format!(r#"{PRE_BIND}provisioning failed for PVC "retried""#)
        );
        assert_ne!(nomination(cluster, "retried").await, first);
        let second = provision(cluster, "retried").await;
        assert_ne!(second, first);
        assert_eq!(node_of(cluster, "retried").await, second);
        cordon(false).await;
    });
}

#[test]
fn a_timeout_frees_the_room_and_keeps_the_claims_node() {
    cluster::test(async |cluster| {
        let _scheduler = start(cluster).await;
        cluster.api.create(&claim("slow", "any")).await;
        cluster.api.create(&with(using("slow", "slow"), "schedulerName", "hasty")).await;
        let first = selected_node(cluster, "slow").await;
        let message = held_as(cluster, "slow", "SchedulerError").await;
        assert_eq!(message, format!("{PRE_BIND}context deadline exceeded"));
        assert_eq!(provision(cluster, "slow").await, first);
        assert_eq!(node_of(cluster, "slow").await, first);
    });
}

#[test]
fn a_single_pod_claim_is_taken_by_preemption() {
    cluster::test(async |cluster| {
        let _scheduler = start(cluster).await;
        create_priority_class(cluster, "urgent", 100).await;
        let mut single = claim("single", "any");
        single["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
        cluster.api.create_all([single, using("holder", "single")]).await;
        let host = provision(cluster, "single").await;
        assert_eq!(node_of(cluster, "holder").await, host);
        cluster.api.create(&with(using("heir", "single"), "priorityClassName", "urgent")).await;
        event(cluster, "holder", "Preempted").await;
        assert_eq!(stored(cluster, "heir").await["spec"]["nodeName"], Value::Null);
        remove(cluster, "holder").await;
        assert_eq!(node_of(cluster, "heir").await, host);
    });
}

/// More pods wait for one shared claim than there are tasks for binds.
#[test]
fn pods_that_wait_for_volumes_hold_up_no_other() {
    cluster::test(async |cluster| {
        let scheduler = start(cluster).await;
        let names: Vec<_> = (0..40).map(|index| format!("reader-{index}")).collect();
        cluster.api.create(&claim("shared", "any")).await;
        cluster.api.create_all(names.iter().map(|name| using(name, "shared"))).await;
        scheduler
            .eventually_counts("scheduler_cache_size", &[("type", "assumed_pods")], 40.0)
            .await;
        cluster.api.create(&pod("plain", "all")).await;
        node_of(cluster, "plain").await;
        let host = provision(cluster, "shared").await;
        for name in &names {
            assert_eq!(node_of(cluster, name).await, host);
        }
        let phase = async || stored_claim(cluster, "shared").await["status"]["phase"].take();
        eventually_equals("the claim's phase", "Bound", phase).await;
    });
}

/// Creates three nodes and three storage classes, and starts the volume controllers and a scheduler.
/// The scheduler's profile `hasty` waits only one second for a claim to be bound.
async fn start(cluster: &mut Cluster) -> Scheduler {
    cluster.start_volume_controllers();
    let nodes = ["a", "b", "c"].map(|name| {
        let mut node = node(name, "all", 64);
        node["metadata"]["labels"]["host"] = name.into();
        node
    });
    let mut zonal = class("zonal", "disks.example.com");
    zonal["allowedTopologies"] =
        json!([{"matchLabelExpressions": [{"key": "host", "values": ["b"]}]}]);
    let classes =
        [class("local", "kubernetes.io/no-provisioner"), class("any", "disks.example.com"), zonal];
    cluster.api.create_all(nodes.into_iter().chain(classes)).await;
    let timeout = json!({"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}});
    let hasty = json!({"schedulerName": "hasty", "pluginConfig": [timeout]});
    let settings = json!({
        "profiles": [{"schedulerName": PROFILE}, hasty],
        "clientConnection": {"qps": -1},
    });
    Scheduler::start(cluster, &settings).await
}

pub fn class(name: &str, provisioner: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
    })
}

pub fn claim(name: &str, class: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
    })
}

/// Only a node with this `host` label reaches it.
pub fn volume(name: &str, class: &str, host: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "host", "operator": "In", "values": [host]}]});
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "disks.example.com", "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    })
}

/// Does what a provisioner does once it is asked, and returns the node.
pub async fn provision(cluster: &Cluster, claim: &str) -> String {
    let host = selected_node(cluster, claim).await;
    let Value::Object(claim) = stored_claim(cluster, claim).await else { panic!("an object") };
    let (name, spec) = (claim["metadata"]["name"].as_str().unwrap(), &claim["spec"]);
    let mut volume =
        volume(&format!("for-{name}"), spec["storageClassName"].as_str().unwrap(), &host);
    volume["spec"]["accessModes"] = spec["accessModes"].clone();
    volume["spec"]["claimRef"] =
        json!({"namespace": "default", "name": name, "uid": claim["metadata"]["uid"]});
    cluster.api.create(&volume).await;
    host
}

fn using(name: &str, claim: &str) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
    with(pod(name, "all"), "volumes", volumes)
}

async fn stored_claim(cluster: &Cluster, name: &str) -> Value {
    cluster.api.get(&path_of(&claim(name, ""))).await
}

/// Waits until the claim has its `selected-node` annotation, and returns that node.
async fn nomination(cluster: &Cluster, pod: &str) -> Value {
    stored(cluster, pod).await["status"]["nominatedNodeName"].take()
}

async fn selected_node(cluster: &Cluster, claim: &str) -> String {
    let node = async || {
        stored_claim(cluster, claim).await["metadata"]["annotations"][SELECTED_NODE].take()
    };
    eventually(&format!("{claim} has a node"), async || node().await.is_string()).await;
    node().await.as_str().unwrap().to_owned()
}
