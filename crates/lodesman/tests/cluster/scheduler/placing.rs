//! Which pods are placed, where and when, and what the scheduler says about it.

use std::collections::BTreeSet;

use lodesman_testkit::cluster::{self, Cluster};
use serde_json::{Value, json};

use super::support::{
    PODS, PROFILE, Scheduler, condition, event, held_as, node, node_of, pod, stored, with,
};
use crate::support::events_of;

const PENDING: &str = "scheduler_pending_pods";

#[test]
fn a_pending_pod_is_placed_when_a_node_appears() {
    cluster::test(async |cluster| {
        let scheduler = start(cluster).await;
        cluster.api.create(&node("elsewhere", "other", 8)).await;
        scheduler.eventually_counts("scheduler_cache_size", &[("type", "nodes")], 1.0).await;
        cluster.api.create(&pod("early", "late")).await;
        let message = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector. \
                   preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling.";
        assert_eq!(held_as(cluster, "early", "Unschedulable").await, message);
        let failure = event(cluster, "early", "FailedScheduling").await;
        assert_eq!([&failure["type"], &failure["message"]], ["Warning", message]);
        scheduler.eventually_counts(PENDING, &[("queue", "unschedulable")], 1.0).await;

        cluster.api.create(&node("latecomer", "late", 1)).await;
        assert_eq!(node_of(cluster, "early").await, "latecomer");
        assert_eq!(condition(&stored(cluster, "early").await, "PodScheduled")["status"], "True");
        let success = event(cluster, "early", "Scheduled").await;
        assert_eq!(success["message"], "Successfully assigned default/early to latecomer");
        assert_eq!([&success["type"], &success["reportingComponent"]], ["Normal", PROFILE]);
    });
}

#[test]
fn two_profiles_run_at_once() {
    cluster::test(async |cluster| {
        let _scheduler = start(cluster).await;
        let name = |profile, index| format!("{profile}-{index}");
        let all =
            || [PROFILE, "packer"].into_iter().flat_map(|each| (0..3).map(move |at| (each, at)));
        for (profile, index) in all() {
            cluster.api.create(&node(&name(profile, index), profile, 4)).await;
        }
        // Nodes come in order, so the scheduler knows them all once it has used a later one.
        cluster.api.create_all([node("marker", "marker", 1), pod("marker", "marker")]).await;
        node_of(cluster, "marker").await;
        let pods = all()
            .map(|(profile, at)| with(pod(&name(profile, at), profile), "schedulerName", profile));
        cluster.api.create_all(pods).await;
        for (profile, expected) in [(PROFILE, 3), ("packer", 1)] {
            let mut used = BTreeSet::new();
            for index in 0..3 {
                used.insert(node_of(cluster, &name(profile, index)).await);
            }
            assert_eq!(used.len(), expected, "{profile} used {used:?}");
            let success = event(cluster, &name(profile, 0), "Scheduled").await;
            assert_eq!(success["reportingComponent"], profile);
        }
    });
}

#[test]
fn a_gated_pod_waits_for_its_last_gate() {
    cluster::test(async |cluster| {
        let scheduler = start_with_a_node(cluster).await;
        let gates = json!([{"name": "example.com/quota"}, {"name": "example.com/review"}]);
        cluster.api.create(&with(pod("gated", "other"), "schedulingGates", gates.clone())).await;
        let set_gates = async |gates: Value| {
            cluster
                .api
                .patch(&format!("{PODS}/gated"), &json!({"spec": {"schedulingGates": gates}}))
                .await
        };
        set_gates(json!([gates[0]])).await;
        let_a_later_pod_pass(cluster, "after-gated").await;
        held_as(cluster, "gated", "SchedulingGated").await;
        scheduler.eventually_counts(PENDING, &[("queue", "gated")], 1.0).await;

        set_gates(json!([])).await;
        assert_eq!(node_of(cluster, "gated").await, "elsewhere");
    });
}

#[test]
fn other_schedulers_pods_are_left_alone() {
    cluster::test(async |cluster| {
        let scheduler = start_with_a_node(cluster).await;
        let mut foreign = Vec::new();
        for name in ["default-scheduler", "pakcer"] {
            foreign.push((
                name,
                cluster.api.create(&with(pod(name, "other"), "schedulerName", name)).await,
            ));
        }
        let_a_later_pod_pass(cluster, "after-foreign").await;
        for (name, created) in foreign {
            assert_eq!(stored(cluster, name).await, created);
            assert_eq!(events_of(cluster, name).await, [Value::Null; 0]);
        }
        scheduler.eventually_logs("default/pakcer").await;
    });
}

#[test]
fn health_and_metrics_are_served_until_a_clean_stop() {
    cluster::test(async |cluster| {
        let mut scheduler = start_with_a_node(cluster).await;
        for path in ["/healthz", "/livez", "/readyz"] {
            assert_eq!(scheduler.probe(path).await.unwrap().status, 200, "{path}");
        }
        let packed = with(pod("packed", "other"), "schedulerName", "packer");
        cluster
            .api
            .create_all([pod("a", "other"), pod("b", "other"), packed, pod("left", "none")])
            .await;
        for (profile, pods) in [(PROFILE, 2.0), ("packer", 1.0)] {
            let labels = [("profile", profile), ("result", "scheduled")];
            scheduler.eventually_counts("scheduler_schedule_attempts_total", &labels, pods).await;
            let timed = "scheduler_scheduling_attempt_duration_seconds_count";
            scheduler.eventually_counts(timed, &labels, pods).await;
        }
        scheduler.eventually_counts("scheduler_pod_scheduling_attempts_count", &[], 3.0).await;
        scheduler.eventually_counts(PENDING, &[], 1.0).await;

        scheduler.process.terminate();
        assert_eq!(scheduler.process.exited().await.code(), Some(0));
    });
}

/// Starts a scheduler with the profiles [`PROFILE`], which spreads pods, and `packer`.
async fn start(cluster: &Cluster) -> Scheduler {
    let packing = json!({"scoringStrategy": {"type": "MostAllocated"}});
    let packer = json!({
        "schedulerName": "packer",
        "plugins": {"score": {"disabled": [{"name": "NodeResourcesBalancedAllocation"}]}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": packing}],
    });
    Scheduler::start(cluster, &json!({"profiles": [{"schedulerName": PROFILE}, packer]})).await
}

/// The scheduler knows the node `elsewhere`, in the pool `other`, by the time this returns.
async fn start_with_a_node(cluster: &Cluster) -> Scheduler {
    cluster.api.create(&node("elsewhere", "other", 8)).await;
    start(cluster).await
}

/// Pods are taken in order, so every earlier one has had its turn afterwards.
async fn let_a_later_pod_pass(cluster: &Cluster, name: &str) {
    cluster.api.create(&pod(name, "other")).await;
    event(cluster, name, "Scheduled").await;
}
