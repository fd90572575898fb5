//! What each capacity question costs, as a multiple of one plain `simulate` of the same input.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::simulate::{controller, simulate, write_list};
use super::workload::{self, REPLICAS, Rules, Workload};
use crate::bench::table::markdown;

/// With 5,000 nodes this gives 150,000 pods, the most that Kubernetes supports.
const PODS_PER_NODE: u32 = 30;

/// Measures every question on pending pods, and then on the same pods when they are running.
pub fn table(binary: &Path, nodes: u32) -> anyhow::Result<String> {
    let folder = tempfile::tempdir()?;
    let [machines, apps, pods, small, large] =
        ["nodes", "apps", "pods", "small", "large"].map(|it| folder.path().join(it));
    // One pod for each node is left to the two further Deployments.
    let count = (PODS_PER_NODE - 1) * nodes / REPLICAS;
    let (rules, scores_every_node) = (Rules::Spread, false);
    let workload =
        Workload { nodes, pods: count * REPLICAS, apps: count, rules, scores_every_node };
    write_list(&machines, (0..nodes).map(workload::node))?;
    write_list(&apps, (0..count).map(|app| controller(&workload, "Deployment", app)))?;
    write_list(&small, [deployment("small", nodes, "100m")].into_iter())?;
    write_list(&large, [deployment("large", nodes, "15")].into_iter())?;
    let (forecast, _) = simulate(binary, &[&machines, &apps], &[])?;
    let placed = forecast["placed"].as_array().context("no placements")?;
    write_list(&pods, placed.iter().filter_map(|each| running(&workload, each)))?;

    let model = workload::node_name(0);
    let questions: [(&[&str], &str, &Path); 3] = [
        (&["--headroom", "deploy/small"], "headroom", &small),
        (&["--grow", &model], "nodesToAdd", &large),
        (&["--shrink"], "removableNodes", &small),
    ];
    let heading = ["Pods", "Question", "Answer", "CPU s, plain", "CPU s, question", "Ratio"];
    let mut rows = vec![heading.map(String::from)];
    for (state, bulk) in [("pending", &apps), ("running", &pods)] {
        for (flags, key, further) in questions {
            eprintln!("Asking {} with the pods {state}", flags[0]);
            let files = [&*machines, bulk, further];
            let (_, plain) = simulate(binary, &files, &[])?;
            let (result, cpu) = simulate(binary, &files, flags)?;
            let answer = &result[key];
            let answer = answer.as_u64().or(answer.as_array().map(|nodes| nodes.len() as u64));
            ensure!(answer > Some(0), "{} had nothing to work out: {}", flags[0], result[key]);
            let seconds = |time: Duration| format!("{:.2}", time.as_secs_f64());
            rows.push([
                state.into(),
                format!("`{}`", flags[0]),
                answer.unwrap_or(0).to_string(),
                seconds(plain),
                seconds(cpu),
                format!("{:.2}", cpu.div_duration_f64(plain)),
            ]);
        }
    }
    Ok(markdown(&rows))
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> Value {
    let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
    });
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// The pod of one placement, as a cluster would have it.
fn running(workload: &Workload, placement: &Value) -> Option<Value> {
    let name = placement["pod"].as_str()?.strip_prefix("default/")?;
    let (app, _) = name.rsplit_once('-')?;
    let mut pod = workload.template(app.rsplit_once('-')?.1.parse().ok()?);
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-1"), "uid": app,
        "controller": true,
    }]);
    pod["spec"]["nodeName"] = placement["node"].clone();
    Some(pod)
}
