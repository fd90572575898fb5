//! A stand-in kubelet that runs real programs, each in a network namespace of its own.
//!
//! The lighter [`Kubelet`](super::Kubelet) serves every pod from the test's own process. This one
//! is for pods that must be particular programs, such as those of Gateway API's conformance suite.

mod container;
mod logs;
mod network;
mod volumes;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::task::{AbortHandle, JoinSet};

use super::Cluster;
use super::api::{Api, with_body};
use super::forward::Forwarder;
use super::json::{names, text};
use super::kubelet::{Kubelet, node};
use super::watch::watch;
use crate::Backend;
use container::Container;
use logs::Logs;

/// The program that stands in for each image, by the last part of the image's repository.
pub type Images = HashMap<&'static str, PathBuf>;

/// Runs each bound pod's one container with its arguments, variables and volumes, and serves its
/// log to the API server. A deleted pod is killed at once. A program that ends is not started
/// again, but counts as one of the [`faults`](Self::faults).
pub struct ProcessKubelet {
    node: Arc<Node>,
    task: AbortHandle,
    _log_server: Backend,
    _api_server: Forwarder,
}

impl ProcessKubelet {
    /// Each pod's output is also written to `NAMESPACE_NAME.log` in `log_folder`.
    pub async fn start(cluster: &Cluster, images: Images, log_folder: PathBuf) -> Self {
        let (api, authority) = (cluster.api.clone(), cluster.control_plane.certificate());
        let api_server = network::create().await;
        let identity @ (_, address, _) = Kubelet::NODES[0];
        let logs = Logs::new(log_folder);
        let log_server = logs.serve(address.parse().unwrap());
        api.create(&node(identity)).await;
        let node = Arc::new(Node { api, authority, images, logs, faults: Mutex::default() });
        let task = tokio::spawn(Arc::clone(&node).run_pods()).abort_handle();
        Self { node, task, _log_server: log_server, _api_server: api_server }
    }

    /// A line for each pod that could not be started, or whose program ended by itself.
    pub fn faults(&self) -> Vec<String> {
        self.node.faults.lock().unwrap().clone()
    }
}

impl Drop for ProcessKubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Node {
    api: Api,
    /// The file with the API server's certificate.
    authority: PathBuf,
    images: Images,
    logs: Logs,
    faults: Mutex<Vec<String>>,
}

impl Node {
    /// Each pod has a task, and aborting that kills its program.
    async fn run_pods(self: Arc<Self>) {
        let mut pods = watch(&self.api, "/api/v1/pods");
        let (mut tasks, mut running) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
        while pods.changed().await.is_ok() {
            let mut before = std::mem::take(&mut running);
            let mut deleted = Vec::new();
            for (uid, pod) in pods.borrow_and_update().iter() {
                if pod["metadata"]["deletionTimestamp"].is_string() {
                    deleted.push((pod_path(pod), uid.clone()));
                } else if pod["spec"]["nodeName"].is_string() {
                    // Ended tasks stay in the set, so no address is given out twice.
                    let ip = network::pod_address(tasks.len());
                    let start = || tasks.spawn(Arc::clone(&self).run_pod(pod.clone(), ip));
                    running.insert(uid.clone(), before.remove(uid).unwrap_or_else(start));
                }
            }
            before.values().for_each(AbortHandle::abort);
            for (path, uid) in deleted {
                let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                let _ = self.api.send(with_body("DELETE", &path, "application/json", &now)).await;
            }
        }
    }

    async fn run_pod(self: Arc<Self>, pod: Value, ip: Ipv4Addr) {
        let Err(fault) = self.run_container(&pod, ip).await;
        let (namespace, name) = names(&pod);
        self.faults.lock().unwrap().push(format!("pod {namespace}/{name}: {fault:#}"));
        self.report(&pod, ip, false).await;
    }

    async fn run_container(&self, pod: &Value, ip: Ipv4Addr) -> anyhow::Result<Infallible> {
        let image = text(&pod["spec"]["containers"][0]["image"]);
        let name = image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
        let Some(program) = name.and_then(|name| self.images.get(name)) else {
            anyhow::bail!("no program stands in for the image {image}");
        };
        let mut container = Container::start(self, pod, ip, program).await?;
        self.report(pod, ip, false).await;
        container.ready().await?;
        self.report(pod, ip, true).await;
        anyhow::bail!("its program ended ({})", container.ended().await?)
    }

    async fn report(&self, pod: &Value, ip: Ipv4Addr, is_ready: bool) {
        let ready = if is_ready { "True" } else { "False" };
        let status = json!({"status": {
            "phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}],
            "conditions": [
                {"type": "Initialized", "status": "True"},
                {"type": "ContainersReady", "status": ready},
                {"type": "Ready", "status": ready},
            ],
        }});
        let (path, media_type) = (pod_path(pod), "application/strategic-merge-patch+json");
        // The pod may be gone by now, and then this task is about to be aborted.
        let request = with_body("PATCH", &format!("{path}/status"), media_type, &status);
        let _ = self.api.send(request).await;
    }
}

fn pod_path(pod: &Value) -> String {
    let (namespace, name) = names(pod);
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}
