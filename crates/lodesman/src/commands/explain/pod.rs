//! `lodesman explain pod`: runs one scheduling cycle for a pod on a snapshot, and prints the result
//! for each node.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::{anyhow, bail};
use clap::Args;
use lodesman_objects::{Key, Kind, Pod, Report};
use lodesman_scheduler::{Explanation, NodeResult};
use lodesman_simulation::{no_profile, rejection_to_json};
use serde_json::{Value, json};

use super::pod_text;
use crate::{
    extender_objects::ExtenderObjects,
    flags::{ConfigFlags, SourceFlags},
    output::{self, Format},
    runtime,
    snapshot::LoadedSnapshot,
};

const EXAMPLES: &str = "\
Examples:
  lodesman explain pod shop/checkout-7d9c5b-x2x4q
  lodesman explain pod checkout -f snapshot.yaml --config scheduler.yaml -o json

Nothing is written: the answer comes from the code that schedules. A pod that has a node is
explained as if it were pending.";

const NAMESPACE_HELP: &str = "The namespace of the pod, and of objects in files that name none";

/// Show why each node can or cannot take one pod, and how it scores
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("namespace", |flag| flag.help(NAMESPACE_HELP)))]
pub struct ExplainPod {
    /// The pod
    #[arg(value_name = "[NAMESPACE/]NAME", value_parser = parse_name)]
    pod: (Option<String>, String),

    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    config: ConfigFlags,

    #[command(flatten)]
    source: SourceFlags,
}

impl ExplainPod {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let plan = self.config.load()?.plan;
        output::log_for_extenders(&[&plan]);
        let mut loaded = LoadedSnapshot::of(&self.source)?;
        let (namespace, name) = self.pod;
        // Accept kubectl's `pod/NAME`, unless there is a namespace called `pod`.
        let is_kind = |word: &String| {
            ["pod", "pods", "po"].contains(&&**word)
                && loaded.snapshot.pods.iter().all(|pod| *pod.key.namespace != **word)
        };
        let namespace = namespace.filter(|word| !is_kind(word));
        let key = Key::new(namespace.unwrap_or_else(|| loaded.namespace.clone()), name);
        let pod = loaded.snapshot.find_pod(&key);
        if let Ok(pod) = &pod {
            loaded.reports.retain(|report| is_relevant(report, pod));
        }
        let files = loaded.files.take();
        let snapshot = loaded.accept()?;
        let pod = pod?;

        let answer = runtime::block_on(async {
            let objects = ExtenderObjects::of(&self.source, files, &[&plan]).await?;
            let (mut scheduler, client) = (snapshot.scheduler(&plan, 0), objects.client(&plan)?);
            let answer = scheduler.explain_with(&pod, &client).await;
            answer.transpose().map_err(|cause| anyhow!("{key} cannot be scheduled: {cause}"))
        })?;
        let answer = answer.as_ref().ok_or_else(|| no_profile(&pod, &plan));
        match self.output {
            Format::Json => output::print_json(&to_json(&pod, answer))?,
            Format::Text => output::print(&pod_text::render(&pod, answer))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn parse_name(text: &str) -> anyhow::Result<(Option<String>, String)> {
    match text.split('/').collect::<Vec<_>>()[..] {
        [name] if !name.is_empty() => Ok((None, name.into())),
        [namespace, name] if !namespace.is_empty() && !name.is_empty() => {
            Ok((Some(namespace.into()), name.into()))
        }
        _ => bail!("write NAME or NAMESPACE/NAME"),
    }
}

/// Whether a report matters for this pod. A problem in a Deployment, DaemonSet or Job matters only
/// if the pod was created from that workload.
fn is_relevant(report: &Report, pod: &Pod) -> bool {
    report.object.as_ref().is_none_or(|object| {
        let stem = pod.key.name.rsplit_once('-').map(|(stem, _)| pod.key.sibling(stem));
        !matches!(object.kind, Kind::Deployment | Kind::DaemonSet | Kind::Job)
            || stem.as_ref() == Some(&object.key)
    })
}

/// The JSON output. Every key is always present, and is null or empty where it doesn't apply.
fn to_json(pod: &Pod, answer: Result<&Explanation, String>) -> Value {
    let explanation = answer.as_ref().ok();
    let nodes = explanation.map_or(&[][..], |found| &found.nodes);
    let feasible: BTreeMap<_, _> = nodes
        .iter()
        .filter(|each| each.reasons.is_empty())
        .map(|each| (&each.node, each))
        .collect();
    let by_node = |value: fn(&NodeResult) -> Value| -> Value {
        feasible.iter().map(|(name, each)| (name.to_string(), value(each))).collect()
    };
    let rejected = nodes.iter().filter(|each| !each.reasons.is_empty());
    let preemption = explanation.and_then(|found| found.preemption.as_ref()).map(|found| {
        json!({
            "node": found.node,
            "victims": found.victims.iter().map(|victim| &victim.key).collect::<Vec<_>>(),
            "budgetViolations": found.budget_violations,
        })
    });
    json!({
        "pod": pod.key,
        "node": pod.node,
        "profile": explanation.map(|found| &found.profile),
        "held": explanation.and_then(|found| found.held.as_ref()),
        "feasible": feasible.keys().collect::<Vec<_>>(),
        "best": explanation.map_or(&[][..], |found| &found.best),
        "scores": by_node(|each| each.total.into()),
        "pluginScores": by_node(|each| {
            each.scores.iter().map(|(plugin, score)| (plugin.to_string(), *score)).collect()
        }),
        "rejected": rejected.map(rejection_to_json).collect::<Value>(),
        "message": answer.as_ref().map_or_else(Some, |found| found.message.as_ref()),
        "preemption": preemption,
    })
}
