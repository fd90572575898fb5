//! `lodesman simulate`

pub mod forecast;
mod progress;
pub mod text;

use std::process::ExitCode;

use clap::Args;

use crate::{
    output::{self, Format},
    scheduler_config::ConfigFlags,
    snapshot::Reading,
    source::SourceFlags,
};
use forecast::Forecast;
use progress::Progress;

const EXAMPLES: &str = "\
Examples:
  lodesman simulate
  lodesman simulate -f nodes.yaml -f app.yaml --config scheduler.yaml
  kubectl get nodes,pods -A -o yaml | lodesman simulate -f - -f app.yaml -o json

Nothing is written. In files, a Deployment, StatefulSet or Job that has no pods yet is expanded.";

const NAMESPACE_HELP: &str = "In files, the namespace of objects that name none; \
    in a cluster, the only one whose pods are placed";

/// Place every pending pod, and show how full the nodes get and what does not fit
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("namespace", |flag| flag.help(NAMESPACE_HELP)))]
pub struct Simulate {
    /// Decides between nodes that score the same; one seed always gives one result
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    config: ConfigFlags,

    #[command(flatten)]
    source: SourceFlags,
}

impl Simulate {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let plan = self.config.load()?.plan;
        let mut snapshot = Reading::of(&self.source)?.accept()?;
        if let Some(only) = self.source.namespace.filter(|_| self.source.paths.is_empty()) {
            snapshot.pods.retain(|pod| pod.node.is_some() || *pod.key.namespace == only);
        }
        let mut progress = Progress::new(snapshot.pending().count());
        let forecast = Forecast::new(&snapshot, &plan, self.seed, |tried| progress.show(tried));
        drop(progress);
        match self.output {
            Format::Json => output::print_json(&forecast)?,
            Format::Text => output::print(&text::render(&forecast))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
