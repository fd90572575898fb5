//! Lodesman as its users get it: the chart's replicas, with the chart's flags and rights.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use lodesman_testkit::DEADLINE;
use lodesman_testkit::cluster::{Cluster, ProcessKubelet};

use crate::cargo;

/// Returns the name of the chart's GatewayClass, once all replicas are ready and the class lists
/// its features. The suite reads those at its very start.
pub async fn install(cluster: &Cluster, kubelet: &ProcessKubelet) -> anyhow::Result<String> {
    let chart = cargo::workspace().join("charts/lodesman");
    let chart = chart.to_string_lossy();
    let values = "--set=gateway.enabled=true";
    cluster
        .helm(&["install", "lodesman", &chart, "-n", NAMESPACE, "--create-namespace", values])
        .await;

    let started = Instant::now();
    loop {
        let deployment = cluster.api.get(DEPLOYMENT).await;
        let is_ready = deployment["status"]["readyReplicas"] == deployment["spec"]["replicas"];
        let classes = cluster.api.list(CLASSES).await;
        let class = classes.iter().find(|class| class["status"]["supportedFeatures"].is_array());
        if is_ready && let Some(name) = class.and_then(|class| class["metadata"]["name"].as_str()) {
            return Ok(name.to_owned());
        }
        let faults = kubelet.faults();
        ensure!(faults.is_empty(), "Lodesman did not start: {}", faults.join("; "));
        let lack = if is_ready { "no GatewayClass lists its features" } else { "it is not ready" };
        ensure!(started.elapsed() < 4 * DEADLINE, "Lodesman did not start: {lack}");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// What the suite cannot see: a right that the chart does not give, or a panic in one request.
pub fn faults(pod_logs: &Path) -> anyhow::Result<Vec<String>> {
    let mut faults = Vec::new();
    for file in fs::read_dir(pod_logs)? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        if name.starts_with(&format!("{NAMESPACE}_")) {
            let log = String::from_utf8_lossy(&fs::read(file.path())?).into_owned();
            let is_fault = |line: &&str| line.contains("is forbidden") || line.contains("panicked");
            faults.extend(log.lines().find(is_fault).map(|line| format!("{name}: {line}")));
        }
    }
    Ok(faults)
}

const NAMESPACE: &str = "lodesman";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/lodesman/deployments/lodesman-controller";
const CLASSES: &str = "/apis/gateway.networking.k8s.io/v1/gatewayclasses";
