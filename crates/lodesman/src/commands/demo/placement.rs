//! The demo's third part: it places the same pods with a profile that spreads them, and with one
//! that packs them.

use lodesman_demo::{sample_cluster, sample_profiles};
use lodesman_scheduler::extender::NoExtenders;
use lodesman_simulation::Forecast;

use super::pause;
use crate::{
    commands::simulate::text,
    output::{self, BOLD, DIM},
};

/// For each profile: its scheduler name, a title, a description, and the setting that makes the
/// difference.
const PROFILES: [[&str; 4]; 2] = [
    [
        "spread",
        "Spreading",
        "The emptiest node wins, so few pods are lost when a node fails.",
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
    let plan = sample_profiles()?;
    pause().await;
    output::print(&format!(
        "\n{BOLD}The same pods, under two profiles{BOLD:#}\n\
         Twelve pods need a place on four nodes. Only their schedulerName differs.\n"
    ))?;
    for (number, [name, title, story, setting]) in (1..).zip(PROFILES) {
        pause().await;
        let forecast = Forecast::new(&sample_cluster(name)?, &plan, &NoExtenders, 0, |_| ()).await;
        let nodes = text::nodes(&forecast.nodes);
        output::print(&format!(
            "\n{BOLD}{number}. {title}{BOLD:#}\n   {story}\n   {DIM}{setting}{DIM:#}\n\n{}\n   {}\n",
            nodes.lines().map(|line| format!(" {line}\n")).collect::<String>(),
            text::summary(&forecast),
        ))?;
    }
    Ok(())
}
