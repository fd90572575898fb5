//! The second act: the same pods under a spreading and a packing profile.

use lodesman_demo::{sample_cluster, sample_profiles};
use lodesman_scheduler::extender::Nobody;
use lodesman_simulation::Forecast;

use super::pause;
use crate::{
    commands::simulate::text,
    output::{self, BOLD, DIM},
};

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
    let plan = sample_profiles()?;
    pause().await;
    output::print(&format!(
        "\n{BOLD}The same pods, under two profiles{BOLD:#}\n\
         Twelve pods need a place on four nodes. Only their schedulerName differs.\n"
    ))?;
    for (number, [name, title, story, setting]) in (1..).zip(PROFILES) {
        pause().await;
        let forecast = Forecast::new(&sample_cluster(name)?, &plan, &Nobody, 0, |_| ()).await;
        let nodes = text::nodes(&forecast.nodes);
        output::print(&format!(
            "\n{BOLD}{number}. {title}{BOLD:#}\n   {story}\n   {DIM}{setting}{DIM:#}\n\n{}\n   {}\n",
            nodes.lines().map(|line| format!(" {line}\n")).collect::<String>(),
            text::summary(&forecast),
        ))?;
    }
    Ok(())
}
