//! What the real kube-scheduler makes of a snapshot, read from its log.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use futures_util::{StreamExt, future::join_all, stream};
use lodesman_testkit::cluster::{Api, Cluster, path_of};
use lodesman_testkit::placement::Placement;
use lodesman_testkit::{Process, Request, eventually, eventually_equals, tools};
use regex::Regex;
use serde_json::{Value, json};

use super::snapshot::{PENDING, Snapshot};

const BOUND: &str = "Successfully bound pod to node";
/// No controller binds claims in this test, so for a pod with unbound claims this is the last log
/// line.
const RESERVED: &str = "\"AssumePodVolumes\"";
const CACHED: &str = "Adding object to assume cache";
const REJECTED: &str = "Unable to schedule pod; no fit; waiting";
const FAILED: &str = "Error scheduling pod; retrying";

/// Creates the snapshot's objects, lets kube-scheduler try the pending pod, and deletes them again.
pub async fn place(cluster: &Cluster, snapshot: &Snapshot, config: &str) -> Placement {
    let (owned, others): (Vec<_>, Vec<_>) = snapshot.objects().partition(|it| is_of_a_pod(it));
    join_all(others.into_iter().map(|object| store(&cluster.api, object.clone()))).await;
    join_all(owned.into_iter().map(|object| store_owned(&cluster.api, object.clone()))).await;
    let log = first_attempt(&cluster.api, snapshot, config).await;
    join_all(snapshot.objects().map(|object| remove(&cluster.api, path_of(object)))).await;
    read(&log)
}

/// Creates the objects, and lets kube-scheduler with its default profile try each of the pods among
/// them. They must not compete for anything. The objects stay.
pub async fn place_each(
    cluster: &Cluster,
    objects: impl Iterator<Item = &Value>,
    pods: &[&Value],
    gates: &[&str],
) -> Vec<Placement> {
    let (api, mut objects) = (&cluster.api, Vec::from_iter(objects.cloned()));
    for pod in objects.iter_mut().filter(|it| it["kind"] == "Pod") {
        pod["spec"]["schedulingGates"] = json!([{"name": "example.com/test"}]);
    }
    let claims = objects.iter().filter(|it| it["kind"] == "ResourceClaim").count();
    stream::iter(objects).for_each_concurrent(16, |object| store(api, object)).await;
    let mut command = tools::KUBE_SCHEDULER.command().unwrap();
    command.arg("--kubeconfig").arg(cluster.kubeconfig()).args(gates).env("GOGC", "off");
    command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=-1"]);
    let scheduler = Process::spawn(command.arg("--vmodule=schedule_one=10,assume_cache=10"));
    let cached = async || scheduler.stderr().matches(CACHED).count();
    eventually_equals("kube-scheduler's resource claims", claims, cached).await;
    let mut placements = Vec::new();
    for pod in pods {
        api.patch(&path_of(pod), &json!({"spec": {"schedulingGates": null}})).await;
        let about = format!(" pod=\"default/{}\"", pod["metadata"]["name"].as_str().unwrap());
        let mut log = String::new();
        eventually("kube-scheduler decides", async || {
            log.clear();
            scheduler.stderr().split_inclusive('\n').filter(|it| it.contains(&about)).any(|line| {
                log.push_str(line);
                line.ends_with('\n')
                    && [BOUND, FAILED, REJECTED].iter().any(|end| line.contains(end))
            })
        })
        .await;
        let mut placement = read(&log);
        placement.message.extend(log.lines().filter(|line| line.contains(FAILED)));
        placements.push(placement);
    }
    placements
}

fn is_of_a_pod(object: &Value) -> bool {
    object["metadata"]["ownerReferences"][0]["kind"] == "Pod"
}

/// Only the server knows the owner's UID.
async fn store_owned(api: &Api, mut object: Value) {
    let mut owner = object["metadata"]["ownerReferences"][0].clone();
    owner["metadata"] =
        json!({"name": owner["name"], "namespace": object["metadata"]["namespace"]});
    let uid = api.get(&path_of(&owner)).await["metadata"]["uid"].take();
    object["metadata"]["ownerReferences"][0]["uid"] = uid;
    store(api, object).await;
}

/// The server drops a status and a deletion time from a new object, so they are added afterwards.
pub async fn store(api: &Api, mut object: Value) {
    if object["metadata"]["name"] == PENDING {
        object["spec"]["schedulingGates"] = json!([{"name": "example.com/test"}]);
    }
    let (path, mut stored) = (path_of(&object), api.create(&object).await);
    if object["kind"] != "Node" && !object["status"].is_null() {
        stored = api.patch(&format!("{path}/status"), &json!({"status": object["status"]})).await;
    }
    if !object["metadata"]["deletionTimestamp"].is_null() {
        api.delete(&object).await;
        stored = api.get(&path).await;
    }
    // kube-scheduler lists from the server's cache, however stale that is.
    let cached = async || {
        let reply = api.send(Request::get(&format!("{path}?resourceVersion=0"))).await.unwrap();
        serde_json::from_slice::<Value>(&reply.body).unwrap()["metadata"]["resourceVersion"].take()
    };
    eventually_equals(&path, stored["metadata"]["resourceVersion"].take(), cached).await;
}

pub async fn remove(api: &Api, path: String) {
    if path.contains("/persistentvolume") || path.contains("/resourceclaims/") {
        api.patch(&path, &json!({"metadata": {"finalizers": null}})).await;
    }
    let target = format!("{path}?gracePeriodSeconds=0&propagationPolicy=Background");
    let reply = api.send(Request::new("DELETE", &target)).await.unwrap();
    assert!([200, 404].contains(&reply.status), "deleting {path}: {}", reply.text());
}

/// Starts a new kube-scheduler and returns its log up to its decision. A new process lists all
/// objects before it schedules, whereas a running one may lag. It does not wait for its cache of
/// claims and volumes, though, so the pod has a scheduling gate until the log shows them all.
async fn first_attempt(api: &Api, snapshot: &Snapshot, config: &str) -> String {
    let mut command = tools::KUBE_SCHEDULER.command().unwrap();
    command.args(["--config", config, "--secure-port=0"]).env("GOGC", "off");
    command.arg(
        "--vmodule=schedule_one=10,preemption=2,default_preemption=5,binder=4,assume_cache=10",
    );
    let (mut scheduler, mut log) = (Process::spawn(&mut command), String::new());
    let volumes = snapshot.objects().filter(|it| path_of(it).contains("/persistentvolume")).count();
    let cached = async || scheduler.stderr().matches(CACHED).count();
    eventually_equals("kube-scheduler's claims and volumes", volumes, cached).await;
    api.patch(&path_of(&snapshot.pending), &json!({"spec": {"schedulingGates": null}})).await;
    eventually("kube-scheduler decides", async || {
        assert!(scheduler.is_running(), "kube-scheduler exited");
        log.clear();
        scheduler.stderr().split_inclusive('\n').any(|line| {
            log.push_str(line);
            line.ends_with('\n') && [BOUND, RESERVED, REJECTED].iter().any(|end| line.contains(end))
        })
    })
    .await;
    log
}

fn read(log: &str) -> Placement {
    let lines = |message: &'static str| log.lines().filter(move |line| line.contains(message));
    let mut placement = Placement::default();
    for line in lines("Plugin scored node for pod") {
        let score = field(line, "score").parse().unwrap();
        placement.add_score(&field(line, "node"), &field(line, "plugin"), score);
    }
    for line in lines("Calculated node's final score for pod") {
        placement.totals.insert(field(line, "node"), field(line, "score").parse().unwrap());
    }
    let chosen: BTreeSet<_> =
        lines(BOUND).chain(lines(RESERVED)).map(|line| field(line, "node")).collect();
    let top = placement.totals.values().max();
    let best = placement.totals.iter().filter(|(_, total)| Some(*total) == top);
    placement.best = best.map(|(node, _)| node.clone()).chain(chosen.clone()).collect();
    placement.feasible = placement.totals.keys().cloned().chain(chosen).collect();
    lines(REJECTED).for_each(|line| placement.set_message(&field(line, "err")));
    placement.preemption = lines("the target node for the preemption is determined")
        .map(|line| field(line, "node"))
        .map(|node| {
            let victims = lines("Pod is a potential preemption victim on node");
            let victims = victims.filter(|line| field(line, "node") == node);
            (node.clone(), victims.map(|line| field(line, "pod")).collect())
        })
        .next();
    placement
}

fn field(line: &str, key: &str) -> String {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#" (\w+)=("(?:[^"\\]|\\.)*"|\S+)"#).unwrap());
    let pair = PAIR.captures_iter(line).find(|pair| &pair[1] == key);
    let value = &pair.unwrap_or_else(|| panic!("no {key} in {line}"))[2];
    serde_json::from_str(value).unwrap_or_else(|_| value.to_owned())
}
