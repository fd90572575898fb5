//! Extenders on a cluster: Lodesman asks what kube-scheduler asks, and decides as it does.

mod commands;
mod server;
mod tls;

use std::collections::BTreeSet;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::{Process, eventually, tools};
use serde_json::{Value, json};

use self::server::Extender;
use super::support::{
    PODS, PROFILE, Scheduler, create_priority_class, event, held_as, node, node_of, pod, remove,
    stored, with,
};

const DEVICE: &str = "example.com/device";

fn annotated(mut object: Value, annotations: Value) -> Value {
    object["metadata"]["annotations"] = annotations;
    object
}

/// A pod that asks for a device which only the extender manages. `wishes` tell the test's extender
/// what to answer for each node.
fn wishing(name: &str, pool: &str, wishes: Value) -> Value {
    let mut pod = annotated(pod(name, pool), wishes);
    pod["spec"]["containers"][0]["resources"]["limits"] = json!({DEVICE: "1"});
    pod
}

#[test]
fn an_extender_that_takes_whole_objects_is_asked_and_obeyed_as_by_kube_scheduler() {
    cluster::test(async |cluster| compare_with_kube_scheduler(cluster, false).await);
}

#[test]
fn an_extender_that_takes_names_is_asked_and_obeyed_as_by_kube_scheduler() {
    cluster::test(async |cluster| compare_with_kube_scheduler(cluster, true).await);
}

/// `is_capable` is the extender's `nodeCacheCapable`.
async fn compare_with_kube_scheduler(cluster: &Cluster, is_capable: bool) {
    let extender = Extender::start();
    let nodes =
        [("a", "open", 8), ("b", "open", 8), ("c", "open", 8), ("d", "full", 1), ("e", "full", 1)];
    let nodes =
        nodes.map(|(name, pool, cpus)| annotated(node(name, pool, cpus), json!({"rack": name})));
    cluster.api.create_all(nodes).await;
    create_priority_class(cluster, "urgent", 100).await;
    let managed = json!([{"name": DEVICE, "ignoredByScheduler": true}]);
    let extenders = json!([
        extender
            .entry(json!({"filterVerb": "broken", "ignorable": true, "nodeCacheCapable": true})),
        extender.entry(json!({
            "filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 5,
            "preemptVerb": "preempt", "bindVerb": "bind",
            "nodeCacheCapable": is_capable, "managedResources": managed,
        })),
    ]);
    let theirs = play(cluster, &extender, kube_scheduler(cluster, &extenders)).await;
    let ours = Scheduler::start(cluster, &json!({"extenders": extenders})).await;
    let ours = play(cluster, &extender, ours.process).await;
    assert_eq!(ours.0, theirs.0);
    assert_eq!(ours.1, theirs.1);
}

fn kube_scheduler(cluster: &Cluster, extenders: &Value) -> Process {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": cluster.kubeconfig()},
        "leaderElection": {"leaderElect": false},
        "profiles": [{"schedulerName": PROFILE}], "extenders": extenders,
    });
    let file = cluster.file("theirs.json", &config.to_string());
    let mut command = tools::KUBE_SCHEDULER.command().unwrap();
    Process::spawn(command.args(["--config", &file, "--secure-port=0"]))
}

/// Runs a fixed series of pods past the scheduler, and deletes them again. Returns the messages of
/// those that failed, and the calls that the extender got.
async fn play(
    cluster: &Cluster,
    extender: &Extender,
    scheduler: Process,
) -> (Vec<String>, BTreeSet<String>) {
    let (api, mut messages) = (&cluster.api, Vec::new());
    let binder =
        async |pod| stored(cluster, pod).await["metadata"]["annotations"]["bound-by"].take();
    api.create_all(
        ["d", "e"].map(|node| with(pod(&format!("on-{node}"), "full"), "nodeName", node)),
    )
    .await;

    api.create(&wishing("picky", "open", json!({"a": "busy", "b": "2", "c": "7"}))).await;
    assert_eq!(
        (node_of(cluster, "picky").await, binder("picky").await),
        ("c".into(), json!("extender"))
    );
    api.create(&annotated(pod("plain", "open"), json!({"a": "never", "b": "never", "c": "never"})))
        .await;
    node_of(cluster, "plain").await;
    assert_eq!(binder("plain").await, Value::Null);
    let mut zero = wishing("zero", "open", json!({"a": "9"}));
    zero["spec"]["containers"][0]["resources"]["limits"][DEVICE] = "0".into();
    api.create(&zero).await;
    assert_eq!(
        (node_of(cluster, "zero").await, binder("zero").await),
        ("a".into(), json!("extender"))
    );

    let urgent = |name, wishes| with(wishing(name, "full", wishes), "priorityClassName", "urgent");
    for (pod, reason) in [
        (
            wishing("nowhere", "open", json!({"a": "busy", "b": "busy", "c": "never"})),
            "Unschedulable",
        ),
        (wishing("failing", "open", json!({"a": "error"})), "SchedulerError"),
        (wishing("unwelcome", "open", json!({"b": "10"})), "SchedulerError"),
        (urgent("gentle", json!({"d": "spare", "e": "spare"})), "Unschedulable"),
    ] {
        let name = pod["metadata"]["name"].as_str().unwrap();
        api.create(&pod).await;
        messages.push(
            held_as(cluster, name, reason).await.replace("no new claims to deallocate, ", ""),
        );
        remove(cluster, name).await;
    }

    api.create(&urgent("urgent", json!({"e": "spare"}))).await;
    let is_leaving =
        async |pod| stored(cluster, pod).await["metadata"]["deletionTimestamp"].is_string();
    eventually("the extender's victim is evicted", async || is_leaving("on-d").await).await;
    remove(cluster, "on-d").await;
    assert_eq!((node_of(cluster, "urgent").await, is_leaving("on-e").await), ("d".into(), false));

    drop(scheduler);
    for pod in api.list(PODS).await {
        remove(cluster, pod["metadata"]["name"].as_str().unwrap()).await;
    }
    (messages, extender.take_questions())
}

#[test]
fn a_rejected_pod_is_tried_again_after_a_change_that_only_the_extender_reads() {
    cluster::test(async |cluster| {
        let extender = Extender::start();
        cluster.api.create(&annotated(node("gated", "gated", 2), json!({"state": "closed"}))).await;
        let extenders = [
            extender.entry(json!({"filterVerb": "filter"})),
            extender.entry(json!({"bindVerb": "broken", "ignorable": true})),
        ];
        let scheduler = Scheduler::start(cluster, &json!({"extenders": extenders})).await;
        cluster.api.create(&pod("patient", "gated")).await;
        assert!(held_as(cluster, "patient", "Unschedulable").await.contains("1 it is closed"));
        let config = cluster.file("explained.json", &commands::config(&extenders));
        let explained =
            crate::support::answer(cluster, &["explain", "pod", "patient", "--config", &config])
                .await;
        assert!(explained.success().contains("it is closed: from http://"));

        let opened = json!({"metadata": {"annotations": {"state": "open"}}});
        cluster.api.patch("/api/v1/nodes/gated", &opened).await;
        event(cluster, "patient", "Scheduled").await;
        scheduler.eventually_logs("binding default/patient without its extender").await;
    });
}
