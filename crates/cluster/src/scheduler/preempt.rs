//! Carries out a preemption: gives each victim the `DisruptionTarget` condition, and deletes it.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use lodesman_objects::{Life, Pod};
use lodesman_scheduler::Preemption;
use serde_json::json;

use super::{
    events::{EventReason, Recorder},
    writer::{Failure, Writer, pod_path},
};

const CONCURRENT_EVICTIONS: usize = 4;

/// Returns whether every victim is on its way out.
pub(super) async fn preempt(
    writer: &Writer,
    recorder: &Recorder,
    preemptor: &Arc<Pod>,
    Preemption { node, victims, .. }: Preemption,
) -> bool {
    let node = &node;
    let evict = |victim: Arc<Pod>| async move {
        match evict(writer, preemptor, &victim).await {
            Ok(()) => {
                tracing::info!("preempted {} on {node} for {}", victim.key, preemptor.key);
                recorder.record(victim, EventReason::Preempted(preemptor.clone(), node.clone()));
                true
            }
            // The victim has gone already, or a new pod has its name.
            Err(Failure::Refused { code: 404 | 409, .. }) => true,
            Err(Failure::NotSent) => false,
            Err(failure) => {
                let cause = failure.to_string();
                tracing::warn!("cannot preempt {} for {}: {cause:?}", victim.key, preemptor.key);
                false
            }
        }
    };
    let living: Vec<_> = victims.into_iter().filter(|victim| victim.life == Life::Active).collect();
    let evictions = stream::iter(living).map(evict).buffer_unordered(CONCURRENT_EVICTIONS);
    evictions.fold(true, |all, each| std::future::ready(all && each)).await
}

async fn evict(writer: &Writer, preemptor: &Pod, victim: &Pod) -> Result<(), Failure> {
    let profile = &preemptor.spec.scheduler_name;
    let mark = json!({
        "metadata": {"uid": victim.uid},
        "status": {"conditions": [{
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": format!("{profile}: preempting to accommodate a higher priority pod"),
            "lastTransitionTime": Time(jiff::Timestamp::now()),
        }]},
    });
    writer.write(Method::PATCH, &pod_path(&victim.key, "/status"), &mark).await?;
    let options = json!({"preconditions": {"uid": victim.uid}});
    writer.write(Method::DELETE, &pod_path(&victim.key, ""), &options).await
}
