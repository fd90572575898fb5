//! The second act: the same pods under a spreading and a packing profile.

use std::fs;

use anyhow::Context;
use lodesman_objects::{Files, Kind, ReadOptions};
use lodesman_scheduler::{config::Config, extender::Nobody};
use tempfile::TempDir;

use super::pause;
use crate::{
    commands::simulate::{forecast::Forecast, text},
    output::{self, BOLD, DIM},
    snapshot::{Reading, Snapshot},
};

const CLUSTER: &str = include_str!("cluster.yaml");
const CONFIG: &str = include_str!("profiles.yaml");

/// A scheduler name, its title, its story and what sets it apart.
const PROFILES: [[&str; 4]; 2] = [
    [
        "spread",
        "Spreading",
        "The emptiest node wins, so a lost node takes little with it.",
        "scoringStrategy: {type: LeastAllocated}",
    ],
    [
        "pack",
        "Packing",
        "The fullest node that fits wins, so whole nodes stay free to be switched off.",
        "scoringStrategy: {type: MostAllocated}",
    ],
];

pub async fn play() -> anyhow::Result<()> {
    let (config, _) = Config::read(&"profiles.yaml".into(), CONFIG.as_bytes(), None);
    let plan = config.context("the demo's profiles are refused")?.plan;
    pause().await;
    output::print(&format!(
        "\n{BOLD}The same pods, under two profiles{BOLD:#}\n\
         Twelve pods need a place on four nodes. Only their schedulerName differs.\n"
    ))?;
    for (number, [name, title, story, setting]) in (1..).zip(PROFILES) {
        pause().await;
        let forecast = Forecast::new(&snapshot(name)?, &plan, &Nobody, 0, |_| ()).await;
        let nodes = text::nodes(&forecast.nodes);
        output::print(&format!(
            "\n{BOLD}{number}. {title}{BOLD:#}\n   {story}\n   {DIM}{setting}{DIM:#}\n\n{}\n   {}\n",
            nodes.lines().map(|line| format!(" {line}\n")).collect::<String>(),
            text::summary(&forecast),
        ))?;
    }
    Ok(())
}

fn snapshot(scheduler_name: &str) -> anyhow::Result<Snapshot> {
    let folder = TempDir::with_prefix("lodesman-").context("cannot make a temporary folder")?;
    fs::write(folder.path().join("cluster.yaml"), CLUSTER.replace("$PROFILE", scheduler_name))?;
    let options = ReadOptions { namespace: "default".into(), kinds: Kind::SIMULATING.into() };
    Reading::of_files(Files::new(vec![folder.path().into()], options)).accept()
}
