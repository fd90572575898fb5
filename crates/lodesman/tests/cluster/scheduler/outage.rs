//! An API server that dies in the middle of a burst, and leaves binds unanswered.

use lodesman_testkit::{cluster, eventually, eventually_equals};
use serde_json::json;

use super::support::{PODS, Scheduler, condition, node, pod, refuse_to_bind};

const ROOM: usize = 20;
const EARLY: usize = 8;
const SURPLUS: usize = 4;

#[test]
fn unanswered_binds_neither_overcommit_a_node_nor_waste_its_room() {
    cluster::test(async |cluster| {
        let api = cluster.api.clone();
        let counts = async || {
            let pods = api.list(PODS).await;
            let bound = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string());
            let reasons = pods.iter().map(|pod| &condition(pod, "PodScheduled")["reason"]);
            (bound.count(), reasons.filter(|reason| *reason == "Unschedulable").count())
        };
        let pods = |prefix, count| (0..count).map(move |it| pod(&format!("{prefix}-{it}"), "all"));
        api.create(&node("only", "all", ROOM)).await;
        api.create_all(pods("early", EARLY)).await;
        let scheduler = Scheduler::start(cluster, &json!({"podMaxBackoffSeconds": 1})).await;
        eventually_equals("bound and unschedulable pods", (EARLY, 0), counts).await;

        // Refused binds are sent again and again, so some meet the outage at any machine's pace.
        refuse_to_bind(cluster, "late").await;
        api.create_all(pods("late", ROOM - EARLY + SURPLUS)).await;
        let has_been_tried = async || {
            let pods = api.list(PODS).await;
            pods.iter().all(|pod| !condition(pod, "PodScheduled").is_null())
        };
        eventually("every pod has been tried", has_been_tried).await;
        cluster.kill_api_server();
        scheduler.eventually_logs("cannot tell whether").await;

        cluster.delete_from_etcd("/registry/validatingadmissionpolicybindings/refusal").await;
        cluster.start_api_server().await;
        eventually_equals("bound and unschedulable pods", (ROOM, SURPLUS), counts).await;
    });
}
