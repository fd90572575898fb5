//! The nodes and the pods, and what makes a placement of them valid.

use std::collections::{HashMap, HashSet};
use std::fmt;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

/// The pods of one application, unless a workload has a single one.
pub const REPLICAS: u32 = 100;

const ZONES: u32 = 3;
const POD_LIMIT: u32 = 110;
const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";

#[derive(Clone, Copy, PartialEq)]
pub struct Workload {
    pub nodes: u32,
    pub pods: u32,
    pub apps: u32,
    pub rules: Rules,
    pub scores_every_node: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    None,
    /// An application's pods must be even over the zones, and no two may share a node.
    Spread,
    /// Each pod has a claim of its own name, for one GPU.
    Gpu,
}

impl Workload {
    /// The applications take turns, so no pod has the template of the one before it.
    pub fn pod(&self, namespace: &str, index: u32) -> Value {
        let mut pod = self.template(index % self.apps);
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        pod["metadata"]["name"] = json!(pod_name(index));
        pod["metadata"]["namespace"] = json!(namespace);
        if self.rules == Rules::Gpu {
            let claim = json!({"name": "gpu", "resourceClaimName": pod_name(index)});
            pod["spec"]["resourceClaims"] = json!([claim]);
            pod["spec"]["containers"][0]["resources"]["claims"] = json!([{"name": "gpu"}]);
        }
        pod
    }

    pub fn template(&self, app: u32) -> Value {
        let labels = json!({"app": app_name(app), "tier": "backend"});
        let (cpu, memory) = requests(app);
        let requests = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
        let container =
            json!({"name": "app", "image": "app:1", "resources": {"requests": requests}});
        let mut spec = json!({"containers": [container]});
        if self.rules == Rules::Spread {
            let own = json!({"matchLabels": {"app": app_name(app)}});
            spec["topologySpreadConstraints"] = json!([{
                "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own,
            }]);
            spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!([{"topologyKey": HOST, "labelSelector": own}]);
        }
        json!({"metadata": {"labels": labels}, "spec": spec})
    }

    /// Takes each pod's application and node, by name. It shares no code with either scheduler.
    pub fn check<'a>(
        &self,
        placed: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> anyhow::Result<()> {
        let (mut loads, mut pairs) = (HashMap::<u32, [u32; 3]>::new(), HashSet::new());
        let mut by_zone = HashMap::<u32, [u32; ZONES as usize]>::new();
        for (app, node) in placed {
            let (app, node) = (number(app, self.apps)?, number(node, self.nodes)?);
            let ((cpu, memory), load) = (requests(app), loads.entry(node).or_default());
            *load = [load[0] + cpu, load[1] + memory, load[2] + 1];
            let room = [cores(node) * 1000, cores(node) * 4096, POD_LIMIT];
            ensure!(load.iter().zip(&room).all(|(a, b)| a <= b), "node {node} is overfull");
            let is_apart = pairs.insert((app, node)) || self.rules != Rules::Spread;
            ensure!(is_apart, "two pods of application {app} are on node {node}");
            by_zone.entry(app).or_default()[(node % ZONES) as usize] += 1;
        }
        for (app, zones) in by_zone.iter().filter(|_| self.rules == Rules::Spread) {
            let is_even = zones.iter().all(|one| zones.iter().all(|other| *one <= other + 1));
            ensure!(is_even, "application {app} has {zones:?} pods in the zones");
        }
        let count: u32 = by_zone.values().flatten().sum();
        ensure!(count == self.pods, "{count} of {} pods are placed", self.pods);
        Ok(())
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pods = match self.rules {
            Rules::Spread => "spread + anti-affinity",
            Rules::Gpu => "8 GPUs each, a claim per pod",
            Rules::None if self.scores_every_node => "plain, every node scored",
            Rules::None => "plain",
        };
        write!(formatter, "{} nodes, {pods}", self.nodes)
    }
}

pub fn node(index: u32) -> Value {
    let (name, cores) = (node_name(index), cores(index));
    let labels = json!({
        HOST: name,
        ZONE: format!("zone-{}", index % ZONES),
        "topology.kubernetes.io/region": "region",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": format!("standard-{cores}"),
    });
    let room = json!({
        "cpu": cores.to_string(), "memory": format!("{}Gi", cores * 4), "pods": POD_LIMIT.to_string(),
    });
    let conditions = json!([{"type": "Ready", "status": "True"}]);
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": conditions},
    })
}

pub fn node_name(index: u32) -> String {
    format!("node-{index}")
}

pub fn pod_name(index: u32) -> String {
    format!("pod-{index:06}")
}

pub fn app_name(index: u32) -> String {
    format!("app-{index}")
}

/// Every zone has both sizes. A core comes with 4 GiB.
fn cores(node: u32) -> u32 {
    16 << (node % 2)
}

/// In thousandths of a core, and MiB.
fn requests(app: u32) -> (u32, u32) {
    (100 + app % 7 * 50, 128 << (app % 4))
}

fn number(name: &str, count: u32) -> anyhow::Result<u32> {
    let number = name.split_once('-').and_then(|(_, number)| number.parse().ok());
    number.filter(|number| *number < count).with_context(|| format!("there is no {name:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(rules: Rules, pods: u32, nodes: &[&str]) -> String {
        let workload = Workload { nodes: 6, pods, apps: 1, rules, scores_every_node: false };
        let checked = workload.check(nodes.iter().map(|node| ("app-0", *node)));
        checked.err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn every_kind_of_invalid_placement_is_found() {
        assert_eq!(fault(Rules::Spread, 4, &["node-0", "node-1", "node-2", "node-3"]), "");
        assert_eq!(fault(Rules::None, 2, &["node-0"]), "1 of 2 pods are placed");
        assert_eq!(fault(Rules::None, 1, &["node-6"]), "there is no \"node-6\"");
        assert_eq!(fault(Rules::None, 111, &["node-0"; 111]), "node 0 is overfull");
        let shared = fault(Rules::Spread, 2, &["node-1"; 2]);
        assert_eq!(shared, "two pods of application 0 are on node 1");
        let skewed = fault(Rules::Spread, 2, &["node-0", "node-3"]);
        assert_eq!(skewed, "application 0 has [2, 0, 0] pods in the zones");
    }
}
