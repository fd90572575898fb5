//! A random cluster with one pending pod, written as a person would: before the server's defaults.

use serde_json::{Value, json};

use super::dice::Dice;
use super::{node_rules, pod_rules, profile, resources, volumes};

pub const PENDING: &str = "pending";
pub const NAMESPACES: [&str; 3] = ["default", "shop", "lab"];
pub const APPS: [&str; 3] = ["web", "db", "cache"];
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// Each feature, and in what percentage of snapshots it takes part. With all of them at once,
/// hardly any node would be feasible.
const FEATURES: [(Feature, u32); 15] = [
    (pod_rules::replicas, 50),
    (resources::requests, 90),
    (resources::extended, 30),
    (resources::host_ports, 25),
    (resources::images, 40),
    (resources::priorities, 35),
    (resources::lifecycles, 30),
    (node_rules::taints, 40),
    (node_rules::affinity, 40),
    (pod_rules::affinity, 50),
    (pod_rules::spread, 50),
    (pod_rules::owners, 50),
    (volumes::claims, 45),
    (volumes::disks, 15),
    (volumes::attach_limits, 50),
];

/// Adds one aspect of scheduling to a snapshot.
type Feature = fn(&mut Dice, &mut Snapshot);

pub struct Snapshot {
    pub nodes: Vec<Value>,
    pub bound: Vec<Value>,
    pub pending: Value,
    /// The objects that are neither nodes nor pods.
    pub others: Vec<Value>,
    /// A KubeSchedulerProfile.
    pub profile: Value,
}

impl Snapshot {
    pub fn new(seed: u64) -> Self {
        let dice = &mut Dice::new(seed);
        let node_count = if dice.chance(12) { dice.between(1, 2) } else { dice.between(4, 8) };
        let nodes: Vec<_> = (0..node_count).map(|index| node(dice, index)).collect();
        let bound = (0..dice.between(node_count, node_count + 6)).map(|index| {
            let mut pod = pod(dice, &format!("bound-{index}"));
            pod["spec"]["nodeName"] = dice.pick(&nodes)["metadata"]["name"].take();
            pod
        });
        let (bound, pending) = (bound.collect(), pod(dice, PENDING));
        let profile = profile::random(dice);
        let mut snapshot = Self { nodes, bound, pending, others: Vec::new(), profile };
        snapshot.pending["spec"]["schedulerName"] = snapshot.profile["schedulerName"].clone();
        for (feature, percent) in FEATURES {
            if dice.chance(percent) {
                feature(dice, &mut snapshot);
            }
        }
        snapshot
    }

    pub fn pods(&mut self) -> impl Iterator<Item = &mut Value> {
        self.bound.iter_mut().chain([&mut self.pending])
    }

    /// The pending pod, and about `percent` of the others.
    pub fn some_pods(&mut self, dice: &mut Dice, percent: u32) -> Vec<&mut Value> {
        let bound = self.bound.iter_mut().filter(|_| dice.chance(percent));
        bound.chain([&mut self.pending]).collect()
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.others.iter().chain(&self.nodes).chain(&self.bound).chain([&self.pending])
    }

    pub fn namespace(&self) -> &str {
        self.pending["metadata"]["namespace"].as_str().unwrap()
    }
}

/// What all snapshots share, since it is slow to delete or admission reads it through a cache.
pub fn fixtures() -> Vec<Value> {
    let labels = [json!({}), json!({"team": "a", "live": "yes"}), json!({"team": "b"})];
    let namespaces = NAMESPACES.iter().zip(labels).map(|(name, labels)| {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    });
    namespaces.chain(resources::classes()).collect()
}

/// Appends to a list that may not exist yet.
pub fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

fn node(dice: &mut Dice, index: usize) -> Value {
    let name = format!("node-{index}");
    let mut labels = json!({});
    let choices: [(&str, u32, &[&str]); 5] = [
        (HOSTNAME, 96, &[&name]),
        (ZONE, 88, &["a", "b", "c"]),
        ("rack", 75, &["r1", "r2", "r3", ""]),
        ("disk", 70, &["ssd", "hdd"]),
        ("generation", 70, &["1", "5", "12", "new"]),
    ];
    for (key, percent, values) in choices {
        if dice.chance(percent) {
            labels[key] = dice.pick(values).into();
        }
    }
    let room = json!({
        "cpu": dice.pick(&["2", "3900m", "8", "12", "16", "31"]),
        "memory": dice.pick(&["4Gi", "7500Mi", "16G", "24Gi", "32Gi", "61Gi"]),
        "pods": if dice.chance(8) { "2" } else { "110" },
    });
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": room},
    })
}

fn pod(dice: &mut Dice, name: &str) -> Value {
    let namespace = if dice.chance(70) { "shop" } else { dice.pick(&NAMESPACES) };
    let mut labels = json!({});
    let choices: [(&str, u32, &[&str]); 3] =
        [("app", 92, &APPS), ("tier", 60, &["front", "back"]), ("version", 70, &["1", "2"])];
    for (key, percent, values) in choices {
        if dice.chance(percent) {
            labels[key] = dice.pick(values).into();
        }
    }
    let container = |name: String| json!({"name": name, "image": "plain"});
    let containers: Vec<_> =
        (0..dice.between(1, 2)).map(|index| container(format!("main-{index}"))).collect();
    let mut spec = json!({"containers": containers});
    for index in 0..dice.pick(&[0, 0, 0, 1, 2]) {
        let mut init = container(format!("init-{index}"));
        if dice.chance(50) {
            init["restartPolicy"] = "Always".into();
        }
        push(&mut spec["initContainers"], init);
    }
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": spec,
    })
}
