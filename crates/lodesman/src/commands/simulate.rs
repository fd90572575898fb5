//! `lodesman simulate`: loads a snapshot, has the `simulation` crate place its pending pods, and
//! prints the forecast.

mod compare_text;
mod drain_text;
mod progress;
pub mod text;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, ValueHint};
use lodesman_scheduler::plan::Plan;
use lodesman_simulation::{Drain, Forecast, Snapshot, Summary};
use serde::Serialize;

use self::progress::Progress;
use crate::{
    extender_objects::ExtenderObjects,
    flags::{ConfigFlags, SourceFlags},
    output::{self, Format},
    runtime,
    snapshot::LoadedSnapshot,
};

const EXAMPLES: &str = "\
Examples:
  lodesman simulate
  lodesman simulate -f nodes.yaml -f app.yaml --config scheduler.yaml
  lodesman simulate --config scheduler.yaml --compare packing.yaml
  lodesman simulate --drain node-7
  kubectl get nodes,pods,pvc,pv,sc,pc,pdb -A -o yaml | lodesman simulate -f - -f app.yaml

Nothing is written. With -f, pods are created for each Deployment, StatefulSet or Job that has none.";

const NAMESPACE_HELP: &str = "In files, the namespace of objects that name none; \
    in a cluster, the only one whose pods are placed";

/// Simulate placing every pending pod, and show how full the nodes get and what does not fit
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("namespace", |flag| flag.help(NAMESPACE_HELP)))]
pub struct Simulate {
    /// The seed for breaking ties between nodes; the same seed always gives the same result
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Another KubeSchedulerConfiguration, whose outcome is shown beside that of --config
    #[arg(long, value_name = "OTHER_CONFIG", value_hint = ValueHint::FilePath)]
    compare: Option<PathBuf>,

    /// Simulate draining this node: cordon it and place its pods again; may be repeated
    #[arg(long, value_name = "NODE")]
    drain: Vec<String>,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    config: ConfigFlags,

    #[command(flatten)]
    source: SourceFlags,
}

#[derive(Serialize)]
struct Comparison {
    configurations: [Summary; 2],
}

impl Simulate {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let plan = self.config.load()?.plan;
        let other = self.compare.as_deref().map(|path| self.config.load_from(path)).transpose()?;
        let plans: Vec<_> = [&plan].into_iter().chain(other.as_ref().map(|it| &it.plan)).collect();
        output::log_for_extenders(&plans);
        let mut loaded = LoadedSnapshot::of(&self.source)?;
        let files = loaded.files.take();
        let mut snapshot = loaded.accept()?;
        if let Some(only) = self.source.namespace.as_ref().filter(|_| files.is_none()) {
            snapshot.pods.retain(|pod| pod.node.is_some() || *pod.key.namespace == **only);
        }
        let drain = (!self.drain.is_empty()).then(|| Drain::start(&mut snapshot, &self.drain));
        let drain = drain.transpose()?;
        runtime::block_on(async {
            let objects = ExtenderObjects::of(&self.source, files, &plans).await?;
            let forecast = self.forecast(&snapshot, &plan, &objects, drain.as_ref()).await?;
            let Some(other) = &other else {
                return match self.output {
                    Format::Json => output::print_json(&forecast),
                    Format::Text => output::print(&text::render(&forecast)),
                };
            };
            let second = self.forecast(&snapshot, &other.plan, &objects, drain.as_ref()).await?;
            let configurations = [(&self.config.config, forecast), (&self.compare, second)].map(
                |(path, forecast)| {
                    Summary::new(
                        path.as_ref().map(|it| it.display().to_string()),
                        &snapshot,
                        forecast,
                    )
                },
            );
            match self.output {
                Format::Json => output::print_json(&Comparison { configurations }),
                Format::Text => output::print(&compare_text::render(&configurations)),
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }

    async fn forecast(
        &self,
        snapshot: &Snapshot,
        plan: &Plan,
        objects: &ExtenderObjects,
        drain: Option<&Drain>,
    ) -> anyhow::Result<Forecast> {
        let (client, progress) = (objects.client(plan)?, Progress::new(snapshot.pending().count()));
        let forecast =
            Forecast::new(snapshot, plan, &client, self.seed, |tried| progress.show(tried)).await;
        Ok(forecast.with_drain(drain))
    }
}
