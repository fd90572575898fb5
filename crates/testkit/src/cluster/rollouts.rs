//! Rolling updates of a Deployment that is spread over zones, by the real controller manager.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{Cluster, path_of};
use crate::{Process, eventually, tools};

pub const ZONES: [&str; 3] = ["a", "b", "c"];
pub const NODES_IN_A_ZONE: usize = 2;
pub const REPLICAS: usize = 9;

const ZONE: &str = "topology.kubernetes.io/zone";
const PODS: &str = "/api/v1/namespaces/default/pods";

#[derive(Clone, Copy)]
pub enum Contender<'a> {
    KubeScheduler,
    Lodesman(&'a Path),
    LodesmanWithRevisionSpread(&'a Path),
}

pub struct Rollouts<'c> {
    cluster: &'c Cluster,
    _controllers: Process,
}

impl<'c> Rollouts<'c> {
    /// `cluster` is empty.
    pub async fn prepare(cluster: &'c mut Cluster) -> Self {
        cluster.start_kubelet().await;
        let nodes = ZONES.iter().flat_map(|zone| (0..NODES_IN_A_ZONE).map(|n| node(zone, n)));
        cluster.api.create_all(nodes).await;
        let mut command = tools::KUBE_CONTROLLER_MANAGER.command().unwrap();
        command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500"]);
        command.arg("--controllers=deployment,replicaset,garbagecollector");
        let controllers = Process::spawn(command.arg("--kubeconfig").arg(cluster.kubeconfig()));
        Self { cluster, _controllers: controllers }
    }

    /// Creates the Deployment, updates it again and again, and gives the skew after each update.
    pub async fn skews(&self, contender: Contender<'_>, updates: usize) -> Vec<usize> {
        let (_scheduler, mut skews) = (self.start(contender), Vec::new());
        for revision in 0..=updates {
            self.cluster.api.apply(&deployment(revision)).await;
            skews.push(self.skew_of(revision).await);
        }
        self.cluster.api.delete(&deployment(0)).await;
        eventually("the pods are gone", async || self.cluster.api.list(PODS).await.is_empty())
            .await;
        skews.split_off(1)
    }

    fn start(&self, contender: Contender) -> Process {
        let (mut command, enabled) = match contender {
            Contender::KubeScheduler => (tools::KUBE_SCHEDULER.command().unwrap(), json!([])),
            Contender::Lodesman(binary) => (self.cluster.command(binary), json!([])),
            Contender::LodesmanWithRevisionSpread(binary) => {
                (self.cluster.command(binary), json!([{"name": "RevisionSpread"}]))
            }
        };
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.cluster.kubeconfig()},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"plugins": {"multiPoint": {"enabled": enabled}}}],
        });
        command.args((!matches!(contender, Contender::KubeScheduler)).then_some("scheduler"));
        let file = self.cluster.file("rollouts.json", &config.to_string());
        Process::spawn(command.args(["--config", &file, "--secure-port=0"]))
    }

    /// Waits until only this revision's pods are left.
    async fn skew_of(&self, revision: usize) -> usize {
        let (api, mut pods) = (&self.cluster.api, Vec::new());
        eventually(&format!("revision {revision} is rolled out"), async || {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            let stored = api.get(&path_of(&deployment(revision))).await;
            pods = api.list(PODS).await;
            let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == image(revision);
            stored["status"]["availableReplicas"] == REPLICAS
                && pods.len() == REPLICAS
                && pods.iter().all(|pod| is_new(pod) && pod["status"]["phase"] == "Running")
        })
        .await;
        let mut counts = BTreeMap::from(ZONES.map(|zone| (zone, 0)));
        for pod in &pods {
            let (zone, _) = pod["spec"]["nodeName"].as_str().unwrap().split_once('-').unwrap();
            *counts.get_mut(zone).expect("a node with a zone") += 1;
        }
        counts.values().max().unwrap() - counts.values().min().unwrap()
    }
}

fn node(zone: &str, number: usize) -> Value {
    let name = format!("{zone}-{number}");
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, ZONE: zone}},
        "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}},
    })
}

fn image(revision: usize) -> String {
    format!("web:{revision}")
}

/// With the default strategy, and no `matchLabelKeys`.
fn deployment(revision: usize) -> Value {
    let selector = json!({"matchLabels": {"app": "web"}});
    let resources = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
    let pod = json!({
        "terminationGracePeriodSeconds": 0,
        "topologySpreadConstraints": [{
            "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": selector,
        }],
        "containers": [{"name": "web", "image": image(revision), "resources": resources}],
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {
            "replicas": REPLICAS, "selector": selector, "revisionHistoryLimit": 0,
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod},
        },
    })
}
