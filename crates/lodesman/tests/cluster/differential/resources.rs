//! What pods take from nodes, and which of them must give way.

use serde_json::{Value, json};

use super::dice::Dice;
use super::snapshot::{APPS, Snapshot, push};

pub const GPU: &str = "example.com/gpu";
pub const HUGE_PAGES: &str = "hugepages-2Mi";

const CPUS: [&str; 6] = ["0", "50m", "0.25", "333m", "500m", "700m"];
const MEMORIES: [&str; 6] = ["0", "64Mi", "300M", "512Mi", "1e9", "1Gi"];
const PRIORITIES: [(&str, i32, &str); 5] = [
    ("scavenger", -10, "PreemptLowerPriority"),
    ("low", 10, "PreemptLowerPriority"),
    ("middle", 100, "PreemptLowerPriority"),
    ("high", 1000, "PreemptLowerPriority"),
    ("patient", 2000, "Never"),
];

pub fn classes() -> impl Iterator<Item = Value> {
    let priorities = PRIORITIES.map(|(name, value, policy)| {
        json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
            "metadata": {"name": name}, "value": value, "preemptionPolicy": policy,
        })
    });
    priorities.into_iter().chain([json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandboxed"},
        "handler": "sandboxed", "overhead": {"podFixed": overhead()},
    })])
}

/// Requests, limits that stand in for them, overhead and pod-level resources.
pub fn requests(dice: &mut Dice, snapshot: &mut Snapshot) {
    for pod in snapshot.pods() {
        for container in containers(pod) {
            for (resource, amounts) in [("cpu", CPUS), ("memory", MEMORIES)] {
                if dice.chance(75) {
                    let field = dice.pick(&["requests", "requests", "limits"]);
                    container["resources"][field][resource] = dice.pick(&amounts).into();
                }
            }
        }
        if dice.chance(15) {
            pod["spec"]["runtimeClassName"] = "sandboxed".into();
            pod["spec"]["overhead"] = overhead();
        }
        if dice.chance(15) {
            // No less than four containers can ask for together.
            for (resource, amount) in dice.some(1, 2, &[("cpu", "2800m"), ("memory", "4Gi")]) {
                let field = dice.pick(&["requests", "requests", "limits"]);
                pod["spec"]["resources"][field][resource] = amount.into();
            }
        }
    }
}

pub fn extended(dice: &mut Dice, snapshot: &mut Snapshot) {
    let kinds = [
        (GPU, ["1", "2"], ["2", "8"]),
        ("ephemeral-storage", ["1Gi", "7G"], ["10Gi", "100G"]),
        (HUGE_PAGES, ["64Mi", "256Mi"], ["256Mi", "1Gi"]),
    ];
    for (resource, requests, capacities) in dice.some(1, 3, &kinds) {
        for node in &mut snapshot.nodes {
            if dice.chance(80) {
                node["status"]["allocatable"][resource] = dice.pick(&capacities).into();
            }
        }
        for pod in snapshot.pods() {
            let resources = &mut pod["spec"]["containers"][0]["resources"];
            // The server takes huge pages only beside CPU or memory.
            if dice.chance(60)
                && (resource != HUGE_PAGES || !resources["requests"]["cpu"].is_null())
            {
                resources["limits"][resource] = dice.pick(&requests).into();
            }
        }
    }
}

pub fn host_ports(dice: &mut Dice, snapshot: &mut Snapshot) {
    let mut taken = Vec::new();
    for pod in snapshot.some_pods(dice, 70) {
        let number = dice.pick(&[80, 80, 443]);
        let mut port = json!({"containerPort": number});
        if dice.chance(20) {
            pod["spec"]["hostNetwork"] = true.into();
        } else {
            port["hostPort"] = number.into();
        }
        if dice.chance(30) {
            port["protocol"] = dice.pick(&["TCP", "UDP", "SCTP"]).into();
        }
        if dice.chance(40) {
            port["hostIP"] = dice.pick(&["0.0.0.0", "127.0.0.1", "127.0.0.2"]).into();
        }
        // No kubelet runs two pods on one port, and kube-scheduler frees it when either leaves.
        let claim = json!([
            pod["spec"]["nodeName"],
            number,
            port["protocol"].as_str().unwrap_or("TCP"),
            port["hostIP"].as_str().unwrap_or("0.0.0.0"),
        ]);
        let mut containers = containers(pod);
        let index = dice.between(0, containers.len() - 1);
        if !taken.contains(&claim) {
            containers[index]["ports"] = json!([port]);
            taken.push(claim);
        }
    }
}

pub fn images(dice: &mut Dice, snapshot: &mut Snapshot) {
    let held =
        [("tiny:1", 9_u64), ("app:latest", 310), ("app:2", 777), ("host:5000/big:latest", 2900)];
    for node in &mut snapshot.nodes {
        for (name, megabytes) in dice.some(0, 3, &held) {
            let image = json!({"names": [name], "sizeBytes": megabytes * 1_000_000});
            push(&mut node["status"]["images"], image);
        }
    }
    for container in containers(&mut snapshot.pending) {
        container["image"] = dice.pick(&["tiny:1", "app", "app:2", "host:5000/big"]).into();
    }
}

/// Priorities and disruption budgets, often on nodes so full that the pod has to preempt.
pub fn priorities(dice: &mut Dice, snapshot: &mut Snapshot) {
    for (index, pod) in snapshot.bound.iter_mut().enumerate() {
        pod["spec"]["priorityClassName"] = dice.pick(&PRIORITIES[..4]).0.into();
        // No two are equal, which leaves the choice of victims no ties.
        let started = format!("2024-01-01T{:02}:{index:02}:00Z", dice.between(0, 23));
        pod["status"]["startTime"] = started.into();
    }
    let class = dice.pick(&["low", "middle", "high", "high", "high", "patient"]);
    snapshot.pending["spec"]["priorityClassName"] = class.into();
    if dice.chance(45) {
        for node in &mut snapshot.nodes {
            let is_here = |pod: &&Value| pod["spec"]["nodeName"] == node["metadata"]["name"];
            let room = snapshot.bound.iter().filter(is_here).count();
            let room = room.saturating_sub(dice.pick(&[0, 0, 1]));
            node["status"]["allocatable"]["pods"] = room.to_string().into();
        }
    }
    for app in dice.some(0, 2, &APPS) {
        snapshot.others.push(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"name": app, "namespace": "shop"},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": app}}},
            "status": {
                "disruptionsAllowed": dice.between(0, 1),
                "currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 2,
            },
        }));
    }
}

/// Pods that have finished, are terminating or are being resized.
pub fn lifecycles(dice: &mut Dice, snapshot: &mut Snapshot) {
    for pod in &mut snapshot.bound {
        match dice.between(0, 6) {
            0 => pod["status"]["phase"] = dice.pick(&["Succeeded", "Failed"]).into(),
            1 => pod["metadata"]["deletionTimestamp"] = "2024-01-02T00:00:00Z".into(),
            2 => {
                pod["status"]["containerStatuses"] = json!([{
                    "name": "main-0", "image": "plain", "imageID": "", "ready": true,
                    "restartCount": 0,
                    "resources": {"requests": {"cpu": dice.pick(&CPUS)}},
                    "allocatedResources": {"cpu": dice.pick(&CPUS)},
                }]);
                if dice.chance(40) {
                    let reason = dice.pick(&["Infeasible", "Deferred"]);
                    pod["status"]["conditions"] =
                        json!([{"type": "PodResizePending", "status": "True", "reason": reason}]);
                }
            }
            _ => {}
        }
    }
}

fn overhead() -> Value {
    json!({"cpu": "120m", "memory": "100Mi"})
}

fn containers(pod: &mut Value) -> Vec<&mut Value> {
    let fields = pod["spec"].as_object_mut().unwrap().iter_mut();
    let lists =
        fields.filter(|(name, _)| ["containers", "initContainers"].contains(&name.as_str()));
    lists.flat_map(|(_, list)| list.as_array_mut().unwrap()).collect()
}
