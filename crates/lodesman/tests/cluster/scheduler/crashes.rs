//! A scheduler that dies, or loses its Lease, in the middle of a burst.

use std::collections::BTreeMap;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{eventually, eventually_equals};
use serde_json::{Value, json};

use super::support::{PODS, Scheduler, condition, node, pod};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/lodesman";
const NODES: usize = 5;
const CPUS: usize = 8;
const ROOM: usize = NODES * CPUS;
const SURPLUS: usize = 6;

#[test]
fn nothing_is_bound_after_the_lease_is_lost() {
    cluster::test(async |cluster| {
        create_burst(cluster, "lost").await;
        let scheduler = Scheduler::start(cluster, &elected(SLOW)).await;
        in_mid_burst(cluster, "lost").await;
        let taken = json!({"spec": {"holderIdentity": "another"}});
        cluster.api.patch(LEASE, &taken).await;

        scheduler.eventually_logs("standing by").await;
        assert_eq!(scheduler.metrics().await.sum(LEADS, &[]), 0.0);
        let at_the_loss = bound(cluster, "lost").await;
        assert!(at_the_loss < ROOM, "the waiting binds were sent");

        let_the_lease_run_out(cluster).await;
        eventually("binds resume", async || bound(cluster, "lost").await > at_the_loss).await;
        assert_ne!(holder(cluster).await, "another", "a pod was bound without the Lease");
    });
}

#[test]
fn no_node_is_overcommitted_when_a_killed_scheduler_is_started_again() {
    cluster::test(async |cluster| {
        create_burst(cluster, "killed").await;
        let first = Scheduler::start(cluster, &json!({"clientConnection": pace(SLOW)})).await;
        in_mid_burst(cluster, "killed").await;
        drop(first);
        assert!(bound(cluster, "killed").await < ROOM, "the burst was over before the kill");

        let _second = Scheduler::start(cluster, &json!({})).await;
        every_node_ends_exactly_full(cluster, "killed").await;
    });
}

#[test]
fn no_node_is_overcommitted_when_a_standby_takes_over() {
    cluster::test(async |cluster| {
        create_burst(cluster, "failover").await;
        let leader = Scheduler::start(cluster, &elected(SLOW)).await;
        leader.eventually_counts(LEADS, &[], 1.0).await;
        let (standby, former) =
            (Scheduler::start(cluster, &elected(200)).await, holder(cluster).await);
        in_mid_burst(cluster, "failover").await;
        assert_eq!(standby.metrics().await.sum("scheduler_schedule_attempts_total", &[]), 0.0);
        drop(leader);
        assert!(bound(cluster, "failover").await < ROOM, "the burst was over before the kill");

        let_the_lease_run_out(cluster).await;
        every_node_ends_exactly_full(cluster, "failover").await;
        assert_ne!(holder(cluster).await, former);
        standby.eventually_counts(LEADS, &[], 1.0).await;
    });
}

pub(super) const LEADS: &str = "leader_election_master_status";

/// A rate, in requests per second, so low that a burst of pods is still being bound when a test
/// interrupts it.
const SLOW: u32 = 1;

pub(super) fn pace(qps: u32) -> Value {
    json!({"qps": qps, "burst": 5})
}

/// Settings with leader election, and a Lease so long that a slow machine cannot make it run out.
pub(super) fn elected(qps: u32) -> Value {
    let election =
        json!({"leaseDuration": "601s", "renewDeadline": "600s", "retryPeriod": "300ms"});
    json!({"leaderElection": election, "clientConnection": pace(qps)})
}

/// Shortens the Lease. Nobody renews it, so it is free three seconds later.
pub(super) async fn let_the_lease_run_out(cluster: &Cluster) {
    cluster.api.patch(LEASE, &json!({"spec": {"leaseDurationSeconds": 3}})).await;
}

async fn holder(cluster: &Cluster) -> Value {
    cluster.api.get(LEASE).await["spec"]["holderIdentity"].take()
}

/// Creates nodes, and more pods than they have room for.
async fn create_burst(cluster: &Cluster, pool: &str) {
    let name = |index| format!("{pool}-{index}");
    cluster.api.create_all((0..NODES).map(|index| node(&name(index), pool, CPUS))).await;
    cluster.api.create_all((0..ROOM + SURPLUS).map(|index| pod(&name(index), pool))).await;
}

async fn in_mid_burst(cluster: &Cluster, pool: &str) {
    eventually("some pods are bound", async || bound(cluster, pool).await >= NODES).await;
}

async fn bound(cluster: &Cluster, pool: &str) -> usize {
    pods_in(cluster, pool).await.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count()
}

async fn every_node_ends_exactly_full(cluster: &Cluster, pool: &str) {
    let full = (0..NODES).map(|index| (format!("{pool}-{index}"), CPUS));
    let expected: BTreeMap<_, _> = full.chain([("Unschedulable".into(), SURPLUS)]).collect();
    eventually_equals("pods by node", expected, async || {
        let mut counts = BTreeMap::<String, usize>::new();
        for pod in pods_in(cluster, pool).await {
            let reason = condition(&pod, "PodScheduled")["reason"].as_str();
            let place = pod["spec"]["nodeName"].as_str().or(reason).unwrap_or("untried");
            *counts.entry(place.into()).or_default() += 1;
        }
        counts
    })
    .await;
}

async fn pods_in(cluster: &Cluster, pool: &str) -> Vec<Value> {
    cluster.api.list(&format!("{PODS}?labelSelector=pool%3D{pool}")).await
}
