//! Who places the pods. The two schedulers read one configuration file.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
use lodesman_testkit::cluster::Cluster;
use lodesman_testkit::{Process, tools};
use serde_json::{Value, json};

use super::workload::Workload;
use crate::bench::machine;

/// Far above what the API server can do, so that no limit of a client's own is measured.
const QPS: u32 = 5000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    KubeScheduler,
    /// No scheduler: wrk sends a bind and an Event for each pod, as fast as they are taken
    Cap,
}

pub struct Contender {
    pub name: String,
    /// `None` for Lodesman.
    pub peer: Option<Peer>,
    program: PathBuf,
}

impl Contender {
    pub fn lodesman(program: PathBuf) -> anyhow::Result<Self> {
        machine::version(&program, "--version")?;
        Ok(Self { name: "Lodesman".into(), peer: None, program })
    }

    pub fn peer(peer: Peer) -> anyhow::Result<Self> {
        let (name, program) = match peer {
            Peer::KubeScheduler => {
                let program = tools::KUBE_SCHEDULER.path()?;
                (format!("kube-scheduler {}", machine::version(&program, "--version")?), program)
            }
            Peer::Cap => ("the API server's cap".into(), tools::WRK.path()?),
        };
        Ok(Self { name, peer: Some(peer), program })
    }

    pub fn is_scheduler(&self) -> bool {
        self.peer != Some(Peer::Cap)
    }

    /// The namespace's pods exist already.
    pub fn spawn(
        &self,
        cluster: &Cluster,
        workload: &Workload,
        namespace: &str,
    ) -> anyhow::Result<Process> {
        let mut command = cluster.command(&self.program);
        if self.is_scheduler() {
            let config = cluster.file("scheduler.yaml", &config(cluster, workload).to_string());
            command.args(self.peer.is_none().then_some("scheduler"));
            command.args(["--config", &config, "--secure-port=0"]);
        } else {
            wrk(&mut command, cluster, workload, namespace)?;
        }
        Ok(Process::spawn(&mut command))
    }
}

fn config(cluster: &Cluster, workload: &Workload) -> Value {
    json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": cluster.kubeconfig(), "qps": QPS, "burst": QPS},
        "leaderElection": {"leaderElect": false},
        "percentageOfNodesToScore": if workload.scores_every_node { 100 } else { 0 },
    })
}

/// This program is not built for speed: as the client it would take CPU from the API server, and
/// the cap would come out too low.
fn wrk(
    command: &mut Command,
    cluster: &Cluster,
    workload: &Workload,
    namespace: &str,
) -> anyhow::Result<()> {
    let kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
    let text = |path| kubeconfig.pointer(path).and_then(Value::as_str).context("an odd kubeconfig");
    command
        .args(["--threads=1", "--connections=48", "--duration=1h", "--timeout=60s", "--script"])
        .arg(cluster.file("cap.lua", include_str!("cap.lua")))
        .arg(format!("--header=Authorization: Bearer {}", text("/users/0/user/token")?))
        .args([text("/clusters/0/cluster/server")?, "--", namespace])
        .args([workload.pods, workload.nodes].map(|count| count.to_string()));
    Ok(())
}
