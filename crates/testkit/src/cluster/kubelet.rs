//! A stand-in kubelet that serves every pod from the test's own process.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::api::{Api, with_body};
use super::containers;
use super::json::{items, text};
use crate::{Backend, Request};

/// Gives each bound pod an address, serves an [`Echo`](crate::Echo) named after the pod on each of
/// its `containerPort`s, and marks it ready once its readiness gates are open. A deleted pod serves
/// on for its `preStop` sleep, or else two seconds, but no longer than its grace period.
///
/// An image whose tag contains `fails` answers 500, a port named `grpc` serves
/// [`grpc::echo`](crate::grpc::echo), and `hashicorp/http-echo` does what its arguments say.
pub struct Kubelet(AbortHandle);

impl Kubelet {
    /// Each node's name, internal address and external address.
    pub const NODES: [(&str, &str, &str); 2] =
        [("node-1", "10.244.255.1", "10.244.254.1"), ("node-2", "10.244.255.2", "10.244.254.2")];

    /// A pod with this annotation is left alone, for a test that runs its program by hand.
    pub const BY_HAND: &str = "testkit/by-hand";

    /// Where the API server asks a node for its pods' logs.
    pub(super) const PORT: u16 = 10250;

    pub(super) async fn start(api: Api) -> Self {
        api.create_all(Self::NODES.map(node)).await;
        let mut pods = Pods { api, running: HashMap::new(), started: 0 };
        let task = tokio::spawn(async move {
            loop {
                // The API server may be away, and the next round repeats what is left to do.
                let _ = pods.reconcile().await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        Self(task.abort_handle())
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.0.abort();
    }
}

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 1, 1);
const STOPPING_SECONDS: u64 = 2;

struct Pods {
    api: Api,
    /// By UID.
    running: HashMap<String, Running>,
    started: u32,
}

struct Running {
    ip: Ipv4Addr,
    servers: Vec<Backend>,
    stopping_since: Option<Instant>,
}

impl Pods {
    async fn reconcile(&mut self) -> anyhow::Result<()> {
        let bound = Request::get("/api/v1/pods?fieldSelector=spec.nodeName!%3D");
        let list: Value = serde_json::from_slice(&self.api.send(bound).await?.body)?;
        let Some(pods) = list["items"].as_array() else { anyhow::bail!("no list: {list}") };
        let mut before = std::mem::take(&mut self.running);
        let mut requests = Vec::new();
        for pod in pods {
            if pod["metadata"]["annotations"][Kubelet::BY_HAND].is_string() {
                continue;
            }
            let uid = text(&pod["metadata"]["uid"]);
            let mut running = before.remove(uid).unwrap_or_else(|| self.run(pod));
            requests.extend(running.next_step(pod));
            self.running.insert(uid.to_owned(), running);
        }
        drop(before);
        for request in requests {
            self.api.send(request).await?;
        }
        Ok(())
    }

    fn run(&mut self, pod: &Value) -> Running {
        let ip = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.started);
        self.started += 1;
        let serve = |container| containers::serve(text(&pod["metadata"]["name"]), ip, container);
        let servers = items(&pod["spec"]["containers"]).flat_map(serve).collect();
        Running { ip, servers, stopping_since: None }
    }
}

impl Running {
    /// What the API server has yet to be told about `pod`.
    fn next_step(&mut self, pod: &Value) -> Option<Request> {
        let metadata = &pod["metadata"];
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        if let Some(grace) = metadata["deletionGracePeriodSeconds"].as_u64() {
            let since = self.stopping_since.get_or_insert_with(Instant::now);
            let sleep = &pod["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"];
            if since.elapsed().as_secs() < sleep.as_u64().unwrap_or(STOPPING_SECONDS).min(grace) {
                return None;
            }
            self.servers.clear();
            let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
            return Some(with_body("DELETE", &path, "application/json", &now));
        }
        let holds = |kind: &str| {
            items(&pod["status"]["conditions"])
                .any(|condition| condition["type"] == kind && condition["status"] == "True")
        };
        let gates = &pod["spec"]["readinessGates"];
        let is_open = items(gates).all(|gate| holds(text(&gate["conditionType"])));
        let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }});
        let status = match text(&pod["status"]["phase"]) {
            "Pending" => json!({"status": {
                "phase": "Running", "podIP": self.ip, "podIPs": [{"ip": self.ip}],
                "conditions": [
                    condition("Initialized", true),
                    condition("ContainersReady", true),
                    condition("Ready", is_open),
                ],
            }}),
            "Running" if gates.is_array() => {
                let is_ready = is_open && holds("ContainersReady");
                if is_ready == holds("Ready") {
                    return None;
                }
                json!({"status": {"conditions": [condition("Ready", is_ready)]}})
            }
            _ => return None,
        };
        // This kind of patch merges conditions by type, so those that others wrote are kept.
        let media_type = "application/strategic-merge-patch+json";
        Some(with_body("PATCH", &format!("{path}/status"), media_type, &status))
    }
}

pub(super) fn node((name, internal, external): (&str, &str, &str)) -> Value {
    let room = json!({"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "1000"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"},
        },
        "status": {
            "capacity": room, "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": Kubelet::PORT}},
            "addresses": [
                {"type": "InternalIP", "address": internal},
                {"type": "ExternalIP", "address": external},
            ],
        },
    })
}
