//! `lodesman explain pod`: runs one scheduling cycle for a pod on a snapshot, and prints the result
//! for each node.

use std::{collections::BTreeMap, process::ExitCode, sync::Arc};

use anyhow::{anyhow, bail};
use clap::Args;
use lodesman_files::workload_of;
use lodesman_objects::{Key, Kind, Life, ObjectRef, Pod, Report};
use lodesman_scheduler::{Explanation, NodeResult};
use lodesman_simulation::{Snapshot, no_profile, rejection_to_json};
use serde_json::{Value, json};

use super::{pod_devices, pod_text};
use crate::{
    extender_objects::ExtenderObjects,
    flags::{ConfigFlags, SourceFlags},
    output::{self, Format},
    runtime,
    snapshot::LoadedSnapshot,
    workload_name::WorkloadName,
};

const EXAMPLES: &str = "\
Examples:
  lodesman explain pod shop/checkout-7d9c5b-x2x4q
  lodesman explain pod deploy/checkout -n shop
  lodesman explain pod checkout -f snapshot.yaml --config scheduler.yaml -o json

Nothing is written: the answer comes from the code that schedules. A pod that has a node is
explained as if it were pending.";

const NAMESPACE_HELP: &str = "The namespace of the pod, and of objects in files that name none";

/// Show why each node can or cannot take one pod, and how it scores
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("namespace", |flag| flag.help(NAMESPACE_HELP)))]
pub struct ExplainPod {
    /// The pod, or deploy/NAME or sts/NAME for one of a workload's pods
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
        let (namespace, name) = self.pod;
        let mut loaded = LoadedSnapshot::of(&self.source, Some(name.as_str().into()))?;
        // Accept kubectl's `pod/NAME` and `deploy/NAME`, unless a namespace has that name.
        let pods = &loaded.snapshot.pods;
        let kind =
            namespace.as_deref().filter(|it| pods.iter().all(|pod| *pod.key.namespace != **it));
        let pod = match kind.and_then(|kind| WorkloadName::new(kind, &name)) {
            Some(workload) => pod_of(&loaded.snapshot, &workload.in_namespace(&loaded.namespace)),
            None => {
                let is_kind = matches!(kind, Some("pod" | "pods" | "po"));
                let namespace = namespace.as_deref().filter(|_| !is_kind);
                loaded.snapshot.find_pod(&Key::new(namespace.unwrap_or(&loaded.namespace), name))
            }
        };
        if let Ok(pod) = &pod {
            loaded.reports.retain(|report| is_relevant(report, pod));
            loaded.require_kinds_for(pod)?;
        }
        let files = loaded.files.take();
        let snapshot = loaded.accept()?;
        let pod = pod?;

        let mut devices = pod_devices::ByNode::new();
        let answer = runtime::block_on(async {
            let objects = ExtenderObjects::of(&self.source, files, &[&plan]).await?;
            let (mut scheduler, client) = (snapshot.scheduler(&plan, 0), objects.client(&plan)?);
            let answer = scheduler.explain_with(&pod, &client).await;
            devices.extend(scheduler.explain_devices(&pod));
            answer.transpose().map_err(|cause| anyhow!("{} cannot be scheduled: {cause}", pod.key))
        })?;
        let answer = answer.as_ref().ok_or_else(|| no_profile(&pod, &plan));
        match self.output {
            Format::Json => output::print_json(&to_json(&pod, answer, &devices))?,
            Format::Text => {
                let devices = answer.as_ref().map(|found| pod_devices::render(&devices, found));
                let devices = devices.unwrap_or_default();
                output::print(&(pod_text::render(&pod, answer) + &devices))?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// One of a workload's pods. A pending one is preferred, as that is the one that needs explaining.
fn pod_of(snapshot: &Snapshot, workload: &ObjectRef) -> anyhow::Result<Arc<Pod>> {
    let own = snapshot.pods.iter().filter(|pod| workload_of(pod).as_ref() == Some(workload));
    let pod = own.min_by_key(|pod| (pod.life != Life::Active, pod.node.is_some()));
    pod.cloned().ok_or_else(|| anyhow!("there is no pod of {workload}"))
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
        !matches!(object.kind, Kind::Deployment | Kind::DaemonSet | Kind::Job)
            || workload_of(pod).as_ref() == Some(object)
    })
}

/// The JSON output. Every key is always present, and is null or empty where it doesn't apply.
fn to_json(
    pod: &Pod,
    answer: Result<&Explanation, String>,
    devices: &pod_devices::ByNode,
) -> Value {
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
        "devices": pod_devices::to_json(devices),
    })
}
