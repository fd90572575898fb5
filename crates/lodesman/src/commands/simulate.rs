//! `lodesman simulate`: loads a snapshot, has the `simulation` crate place its pending pods, and
//! prints the forecast.

mod answer_text;
mod compare_text;
mod drain_text;
mod progress;
mod question;
pub mod text;

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;
use clap::{Args, Id, ValueHint, builder::Resettable, error::ErrorKind};
use lodesman_scheduler::{Scheduler, plan::Plan};
use lodesman_simulation::{Drain, Forecast, Scenario, Snapshot, Summary};
use serde::Serialize;

use self::{
    progress::Progress,
    question::{Answer, Question},
};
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
  lodesman simulate --headroom deploy/web -n shop
  lodesman simulate --with-cluster -f app.yaml --grow node-7
  lodesman simulate --with-cluster -f app.yaml --strict
  lodesman simulate --shrink
  kubectl get nodes,pods,pvc,pv,sc,pc,pdb -A -o yaml | lodesman simulate -f - -f app.yaml

Nothing is written. With -f, each workload gets the pods that its controller would give it.";

const NAMESPACE_HELP: &str = "In files, the namespace of objects that name none; \
    in a cluster, the only one whose pods are placed";

/// Simulate placing every pending pod, and show how full the nodes get and what does not fit
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("namespace", |flag| flag.help(NAMESPACE_HELP)))]
// `--with-cluster` lets -f go with the flags that choose a cluster, so `load` checks that instead.
#[command(mut_arg("paths", |flag| flag.conflicts_with(Resettable::<Id>::Reset)))]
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

    /// Lay the files of -f over the cluster, as if they had been applied
    #[arg(long, requires = "paths")]
    with_cluster: bool,

    /// Exit with 1 if a pod is left over
    #[arg(long)]
    strict: bool,

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    config: ConfigFlags,

    #[command(flatten)]
    source: SourceFlags,

    #[command(flatten)]
    question: Question,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    forecast: Forecast,
    #[serde(flatten)]
    answer: Option<Answer>,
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
        if let Some(flag) = self.question.flag().or(self.with_cluster.then_some("--with-cluster")) {
            let has_extenders = plans.iter().any(|plan| !plan.extenders.is_empty());
            ensure!(
                !has_extenders,
                "{flag} cannot be used with a configuration that has extenders"
            );
        }
        let mut loaded = self.load()?;
        let (mut files, namespace) = (loaded.files.take(), loaded.namespace.clone());
        let workloads = files.as_mut().map(|files| files.take_workloads());
        let workloads = workloads.filter(|_| self.question.needs_workloads());
        let mut snapshot = loaded.accept()?;
        if let Some(only) = self.source.namespace.as_ref().filter(|_| files.is_none()) {
            snapshot.pods.retain(|pod| pod.node.is_some() || *pod.key.namespace == **only);
        }
        let drain = (!self.drain.is_empty()).then(|| Drain::start(&mut snapshot, &self.drain));
        let drain = drain.transpose()?;
        let has_left_over = runtime::block_on(async {
            let objects = ExtenderObjects::of(&self.source, files, &plans).await?;
            let (forecast, scheduler) =
                self.forecast(&snapshot, &plan, &objects, drain.as_ref()).await?;
            let has_left_over = forecast.has_left_over();
            let Some(other) = &other else {
                let scenario = Scenario { snapshot: &snapshot, plan: &plan, seed: self.seed };
                let answer = self.question.answer(
                    scenario,
                    scheduler,
                    drain.as_ref(),
                    workloads.as_ref(),
                    &namespace,
                )?;
                self.print(Outcome { forecast, answer })?;
                return Ok(has_left_over);
            };
            drop(scheduler);
            let (second, _) =
                self.forecast(&snapshot, &other.plan, &objects, drain.as_ref()).await?;
            let has_left_over = has_left_over || second.has_left_over();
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
            }?;
            Ok(has_left_over)
        })?;
        ensure!(!(self.strict && has_left_over), "a pod is left over, and --strict was given");
        Ok(ExitCode::SUCCESS)
    }

    fn load(&self) -> anyhow::Result<LoadedSnapshot> {
        let has_files = !self.source.paths.is_empty();
        if self.with_cluster || !has_files && self.question.needs_workloads() {
            return LoadedSnapshot::over_cluster(&self.source);
        }
        let cluster = self.source.cluster.connection();
        if has_files && (cluster.kubeconfig.is_some() || cluster.context.is_some()) {
            let message =
                "-f cannot be used with --kubeconfig or --context, unless you add --with-cluster\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
        }
        LoadedSnapshot::of(&self.source, None)
    }

    fn print(&self, outcome: Outcome) -> anyhow::Result<()> {
        match self.output {
            Format::Json => output::print_json(&outcome),
            Format::Text => {
                let answer = outcome.answer.as_ref().map(answer_text::render).unwrap_or_default();
                output::print(&(text::render(&outcome.forecast) + &answer))
            }
        }
    }

    async fn forecast(
        &self,
        snapshot: &Snapshot,
        plan: &Plan,
        objects: &ExtenderObjects,
        drain: Option<&Drain>,
    ) -> anyhow::Result<(Forecast, Scheduler)> {
        let (client, progress) = (objects.client(plan)?, Progress::new(snapshot.pending().count()));
        let (forecast, scheduler) =
            Forecast::with_scheduler(snapshot, plan, &client, self.seed, |tried| {
                progress.show(tried)
            })
            .await;
        Ok((forecast.with_drain(drain), scheduler))
    }
}
