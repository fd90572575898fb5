//! Whether a pod costs `simulate` more in a full cluster than in a nearly empty one.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::workload::{self, REPLICAS, Rules, Workload};
use crate::bench::machine;

const NODES: u32 = 5000;
/// The larger is the most that Kubernetes supports.
pub const SIZES: [u32; 2] = [15_000, 150_000];

/// A name, a kind, the rules, and whether a single controller has all pods.
const SHAPES: [(&str, &str, Rules, bool); 3] = [
    ("Deployments of 100, spread + anti-affinity", "Deployment", Rules::Spread, false),
    ("One Deployment", "Deployment", Rules::None, true),
    // Each of its pods has labels of its own.
    ("One StatefulSet", "StatefulSet", Rules::None, true),
];

pub struct Scaling {
    pub name: &'static str,
    /// At each of [`SIZES`], without the cost of the nodes.
    pub cpu_per_pod: [Duration; 2],
}

pub fn all(binary: &Path) -> anyhow::Result<Vec<Scaling>> {
    let folder = tempfile::tempdir()?;
    let [nodes, apps] = ["nodes.json", "apps.json"].map(|name| folder.path().join(name));
    write_list(&nodes, (0..NODES).map(workload::node))?;
    // Left in, the cost of the nodes would flatter the larger run.
    let (_, without_pods) = simulate(binary, &[&nodes], &[])?;
    let mut rows = Vec::new();
    for (name, kind, rules, is_single) in SHAPES {
        eprintln!("Simulating: {name}");
        let mut cpu_per_pod = [Duration::ZERO; 2];
        for (figure, pods) in cpu_per_pod.iter_mut().zip(SIZES) {
            let count = if is_single { 1 } else { pods / REPLICAS };
            let workload =
                Workload { nodes: NODES, pods, apps: count, rules, scores_every_node: false };
            write_list(&apps, (0..count).map(|app| controller(&workload, kind, app)))?;
            let (forecast, cpu) = simulate(binary, &[&nodes, &apps], &[])?;
            let placed = forecast["placed"].as_array().into_iter().flatten().filter_map(|each| {
                let (app, _) = each["pod"].as_str()?.strip_prefix("default/")?.rsplit_once('-')?;
                Some((app, each["node"].as_str()?))
            });
            workload.check(placed).with_context(|| format!("{name}, {pods} pods"))?;
            *figure = cpu.saturating_sub(without_pods) / pods;
        }
        rows.push(Scaling { name, cpu_per_pod });
    }
    Ok(rows)
}

pub fn controller(workload: &Workload, kind: &str, app: u32) -> Value {
    let name = workload::app_name(app);
    let spec = json!({
        "replicas": workload.pods / workload.apps,
        "selector": {"matchLabels": {"app": name}},
        "template": workload.template(app),
    });
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn write_list(path: &Path, items: impl Iterator<Item = Value>) -> anyhow::Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)});
    Ok(fs::write(path, list.to_string())?)
}

/// The result, and the whole program's CPU time.
pub fn simulate(
    binary: &Path,
    files: &[&Path],
    flags: &[&str],
) -> anyhow::Result<(Value, Duration)> {
    let mut command = Command::new(binary);
    command.args(["simulate", "--output=json"]).args(flags);
    files.iter().for_each(|file| _ = command.arg("-f").arg(file));
    let before = machine::cpu_of_ended_children()?;
    let output = command.output()?;
    let cpu = machine::cpu_of_ended_children()? - before;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok((serde_json::from_slice(&output.stdout)?, cpu))
}
