//! The demo's cluster of four nodes and twelve pending pods, and the profiles that place them.

use std::fs;

use anyhow::{Context, bail};
use lodesman_files::Files;
use lodesman_objects::{Kind, ReadOptions};
use lodesman_scheduler::{config::Config, plan::Plan};
use lodesman_simulation::Snapshot;
use tempfile::TempDir;

const CLUSTER: &str = include_str!("../manifests/cluster.yaml");
const PROFILES: &str = include_str!("../manifests/profiles.yaml");

/// A scheduler configuration with two profiles, named `spread` and `pack`.
pub fn sample_profiles() -> anyhow::Result<Plan> {
    let (config, _) = Config::read(&"profiles.yaml".into(), PROFILES.as_bytes(), None);
    Ok(config.context("the demo's profiles are not valid")?.plan)
}

/// The cluster, in which every pod asks for the profile `scheduler_name`.
pub fn sample_cluster(scheduler_name: &str) -> anyhow::Result<Snapshot> {
    let folder = TempDir::with_prefix("lodesman-").context("cannot make a temporary folder")?;
    fs::write(folder.path().join("cluster.yaml"), CLUSTER.replace("$PROFILE", scheduler_name))?;
    let options = ReadOptions { namespace: "default".into(), kinds: Kind::SIMULATING.into() };
    let relist = Files::new(vec![folder.path().into()], options).relist();
    if let Some(report) = relist.reports.first() {
        bail!("the demo's cluster is not valid: {report}");
    }
    Ok(Snapshot::new(relist.changes))
}
