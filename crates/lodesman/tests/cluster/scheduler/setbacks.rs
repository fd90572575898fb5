//! Pods that do not simply fit: preemption, and a bind that the API server refuses.

use lodesman_testkit::cluster::{self, Cluster, path_of};
use lodesman_testkit::{eventually, eventually_equals};
use serde_json::{Value, json};

use super::support::{
    REFUSAL, Scheduler, condition, create_priority_class, event, held_as, node, node_of, pod,
    refuse_to_bind, remove, stored, with,
};
use crate::support::assert_mentions;

#[test]
fn preemption_evicts_the_pod_without_a_disruption_budget() {
    cluster::test(async |cluster| {
        fill_two_nodes(cluster).await;
        let scheduler = Scheduler::start(cluster, &json!({})).await;

        let is_leaving =
            async |name| stored(cluster, name).await["metadata"]["deletionTimestamp"].is_string();
        let urgent = cluster.api.create(&ranked("urgent")).await;
        let nominated =
            async || cluster.api.get(&path_of(&urgent)).await["status"]["nominatedNodeName"].take();
        eventually_equals("the nominated node", "home-of-exposed", nominated).await;
        eventually("the victim is deleted", async || is_leaving("exposed").await).await;
        let victim = stored(cluster, "exposed").await;
        assert_eq!(condition(&victim, "DisruptionTarget")["reason"], "PreemptionByScheduler");
        let uid = urgent["metadata"]["uid"].as_str().unwrap();
        let notice = format!("Preempted by pod {uid} on node home-of-exposed");
        assert_eq!(event(cluster, "exposed", "Preempted").await["message"], notice);

        cluster.api.create(&pod("opportunist", "full")).await;
        held_as(cluster, "opportunist", "Unschedulable").await;
        assert!(
            stored(cluster, "urgent").await["spec"]["nodeName"].is_null(),
            "its victim still runs"
        );
        remove(cluster, "exposed").await;
        assert_eq!(node_of(cluster, "urgent").await, "home-of-exposed");
        assert!(stored(cluster, "opportunist").await["spec"]["nodeName"].is_null());
        assert!(!is_leaving("guarded").await);
        scheduler.eventually_counts("scheduler_preemption_victims_sum", &[], 1.0).await;
    });
}

#[test]
fn a_refused_bind_frees_its_room_and_is_tried_again() {
    cluster::test(async |cluster| {
        cluster.api.create(&node("narrow", "narrow", 1)).await;
        let scheduler = Scheduler::start(cluster, &json!({})).await;

        let enforcement = refuse_to_bind(cluster, "refused").await;
        cluster.api.create(&pod("refused", "narrow")).await;
        assert_mentions(&held_as(cluster, "refused", "SchedulerError").await, REFUSAL);
        let failure = event(cluster, "refused", "FailedScheduling").await;
        assert_mentions(failure["message"].as_str().unwrap(), REFUSAL);

        cluster.api.create(&pod("next", "narrow")).await;
        assert_eq!(node_of(cluster, "next").await, "narrow");
        assert_mentions(&held_as(cluster, "refused", "Unschedulable").await, "1 Insufficient cpu");

        cluster.api.delete(&enforcement).await;
        remove(cluster, "next").await;
        assert_eq!(node_of(cluster, "refused").await, "narrow");
        let errors = [("result", "error")];
        assert!(scheduler.metrics().await.sum("scheduler_schedule_attempts_total", &errors) >= 1.0);
    });
}

/// `guarded` has the lower priority, so only its budget can spare it.
async fn fill_two_nodes(cluster: &Cluster) {
    for (name, value) in [("guarded", 1), ("exposed", 10), ("urgent", 100)] {
        create_priority_class(cluster, name, value).await;
    }
    for name in ["guarded", "exposed"] {
        let home = format!("home-of-{name}");
        cluster
            .api
            .create_all([node(&home, "full", 1), with(ranked(name), "nodeName", home)])
            .await;
    }
    // A new budget allows no disruption until its controller says otherwise.
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": "guarded", "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}},
    });
    cluster.api.create(&budget).await;
}

fn ranked(name: &str) -> Value {
    with(pod(name, "full"), "priorityClassName", name)
}
