//! An API server that dies in the middle of a burst, and leaves binds unanswered.

use lodesman_testkit::{cluster, eventually, eventually_equals};
use serde_json::json;

use super::support::{PODS, Scheduler, condition, node, pod};

const ROOM: usize = 20;
const SURPLUS: usize = 4;

#[test]
fn unanswered_binds_neither_overcommit_a_node_nor_waste_its_room() {
    cluster::test(async |cluster| {
        let api = cluster.api.clone();
        api.create(&node("only", "all", ROOM)).await;
        api.create_all((0..ROOM + SURPLUS).map(|index| pod(&format!("web-{index}"), "all"))).await;
        let counts = async || {
            let pods = api.list(PODS).await;
            let bound = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string());
            let reasons = pods.iter().map(|pod| &condition(pod, "PodScheduled")["reason"]);
            (bound.count(), reasons.filter(|reason| *reason == "Unschedulable").count())
        };
        let slow = json!({"clientConnection": {"qps": 4, "burst": 2}});
        let scheduler = Scheduler::start(cluster, &slow).await;
        eventually("a pod is bound", async || counts().await.0 > 0).await;

        cluster.kill_api_server();
        scheduler.eventually_logs("cannot be reached").await;
        cluster.start_api_server().await;
        scheduler.eventually_logs("cannot bind").await;
        eventually_equals("bound and unschedulable pods", (ROOM, SURPLUS), counts).await;
    });
}
