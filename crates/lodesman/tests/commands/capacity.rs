//! `simulate`'s capacity questions and what-ifs, on files.

mod properties;
mod workloads;

use serde_json::{Value, json};

use crate::{Run, run};

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";

fn object(version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (json!(version), json!(kind));
    rest["metadata"]["name"] = json!(name);
    rest
}

fn node(name: &str, zone: &str, cpu: u32) -> Value {
    let status = json!({"allocatable": {"cpu": cpu.to_string(), "memory": "64Gi", "pods": "110"}});
    let metadata = json!({"labels": {HOST: name, ZONE: zone}});
    object("v1", "Node", name, json!({"metadata": metadata, "status": status}))
}

fn template(app: &str, cpu: u32, mut spec: Value) -> Value {
    spec["containers"] =
        json!([{"name": "a", "image": "a:1", "resources": {"requests": {"cpu": cpu.to_string()}}}]);
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

fn workload(kind: &str, name: &str, replicas: u64, cpu: u32, spec: Value) -> Value {
    let mut spec =
        json!({"selector": {"matchLabels": {"app": name}}, "template": template(name, cpu, spec)});
    if kind != "DaemonSet" {
        spec["replicas"] = json!(replicas);
    }
    object("apps/v1", kind, name, json!({"spec": spec}))
}

fn deployment(name: &str, replicas: u64, cpu: u32, spec: Value) -> Value {
    workload("Deployment", name, replicas, cpu, spec)
}

/// A pod of the workload `app`, on a node.
fn running(kind: &str, app: &str, suffix: &str, cpu: u32, node: &str, spec: Value) -> Value {
    let mut pod = object("v1", "Pod", &format!("{app}-{suffix}"), template(app, cpu, spec));
    let name = if kind == "ReplicaSet" { format!("{app}-1") } else { app.into() };
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": app, "controller": true}]);
    pod["spec"]["nodeName"] = json!(node);
    pod
}

fn replica(app: &str, suffix: &str, cpu: u32, node: &str) -> Value {
    running("ReplicaSet", app, suffix, cpu, node, json!({}))
}

fn one_per_node(app: &str) -> Value {
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn budget(app: &str, most: u32) -> Value {
    let spec = json!({"maxUnavailable": most, "selector": {"matchLabels": {"app": app}}});
    object("policy/v1", "PodDisruptionBudget", app, json!({"spec": spec}))
}

fn run_on(arguments: &str, objects: &[Value]) -> Run {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    run(&format!("{arguments} -f -"), &list.to_string())
}

fn ask(flags: &str, objects: &[Value]) -> Value {
    let run = run_on(&format!("simulate -o json {flags}"), objects);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    run.json()
}

/// The node `a` with two GPUs, and a template for claims of one.
fn with_gpus(replicas: u64) -> Vec<Value> {
    let version = "resource.k8s.io/v1";
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});
    let claim = json!({"spec": {"spec": {"devices": {"requests": [request]}}}});
    let spec = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});
    vec![
        node("a", "east", 64),
        gpus("a"),
        object(version, "DeviceClass", "gpu", json!({"spec": {}})),
        object(version, "ResourceClaimTemplate", "gpu", claim),
        deployment("train", replicas, 1, spec),
    ]
}

fn gpus(node: &str) -> Value {
    let spec = json!({
        "driver": "gpu.example.com", "nodeName": node,
        "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": "gpu-0"}, {"name": "gpu-1"}],
    });
    object("resource.k8s.io/v1", "ResourceSlice", node, json!({"spec": spec}))
}

/// The node `a`, which can attach two volumes, and a StatefulSet whose pods have one each.
fn with_disks(replicas: u64) -> Vec<Value> {
    let (version, driver) = ("storage.k8s.io/v1", "disk.example.com");
    let limit = json!({"name": driver, "nodeID": "a", "allocatable": {"count": 2}});
    let class = json!({"provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"});
    let mut set = workload("StatefulSet", "db", replicas, 1, json!({}));
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": {
        "storageClassName": "disk", "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }}]);
    vec![
        node("a", "east", 64),
        object(version, "CSINode", "a", json!({"spec": {"drivers": [limit]}})),
        object(version, "StorageClass", "disk", class),
        set,
    ]
}

#[test]
fn headroom_counts_replicas_and_names_what_stops_the_next() {
    let stopped = |flags, objects: &[Value], replicas: u32, cause| {
        let answer = ask(flags, objects);
        assert_eq!(answer["headroom"], replicas, "{answer}");
        let message = answer["why"]["stoppedBy"]["message"].as_str().unwrap();
        assert!(message.contains(cause), "{message}");
    };
    let with = |app| [node("a", "east", 4), node("b", "west", 5), app];
    let web = "--headroom deploy/web";
    stopped(web, &with(deployment("web", 1, 2, json!({}))), 3, "2 Insufficient cpu");
    stopped(web, &with(deployment("web", 0, 1, one_per_node("web"))), 2, "anti-affinity");
    stopped("--headroom sts/db", &with_disks(1), 1, "exceed max volume count");
    stopped("--headroom deploy/train", &with_gpus(1), 1, "cannot allocate all claims");
}

#[test]
fn headroom_takes_no_room_from_pods_of_lower_priority() {
    let web = deployment("web", 0, 1, json!({"priority": 100}));
    let objects = [node("a", "east", 4), replica("batch", "x", 3, "a"), web];
    assert_eq!(ask("--headroom deploy/web", &objects)["headroom"], 1);
}

#[test]
fn a_grown_node_has_its_own_name_daemons_volume_limit_and_devices() {
    let to_add = |objects: &[Value]| ask("--grow a", objects)["nodesToAdd"].clone();
    let a = || node("a", "east", 4);
    assert_eq!(to_add(&[a(), deployment("web", 4, 1, json!({}))]), 0);
    assert_eq!(to_add(&[a(), deployment("web", 4, 1, one_per_node("web"))]), 3);
    let agent = running("DaemonSet", "agent", "x", 1, "a", json!({}));
    assert_eq!(to_add(&[a(), agent, deployment("web", 12, 1, json!({}))]), 3);
    assert_eq!(to_add(&with_disks(7)), 3);
    assert_eq!(to_add(&with_gpus(7)), 3);
}

#[test]
fn grow_says_when_no_number_of_nodes_helps() {
    let objects = [
        node("a", "east", 4),
        deployment("huge", 2, 5, json!({})),
        deployment("web", 5, 2, json!({})),
    ];
    let answer = ask("--grow a", &objects);
    assert_eq!((&answer["nodesToAdd"], &answer["why"]["usefulNodes"]), (&json!(null), &json!(2)));
    assert_eq!(answer["why"]["unhelped"][0]["pods"], json!(["default/huge-0", "default/huge-1"]));
    let text = run_on("simulate --grow a", &objects).stdout;
    assert!(text.contains("No number of nodes like a places every pod: 2 pods"), "{text}");
}

#[test]
fn shrink_honours_budgets_constraints_and_pods_that_cannot_move() {
    let names = ["a", "b", "c"];
    let shrink = |pods: [Value; 3], more: &[Value]| {
        let answer = ask("--shrink", &[&names.map(|it| node(it, it, 4)), &pods, more].concat());
        (answer["removableNodes"].as_array().unwrap().len(), answer["why"]["kept"].to_string())
    };
    let web = names.map(|node| replica("web", node, 1, node));
    assert_eq!(shrink(web.clone(), &[]).0, 2);
    let (removable, kept) = shrink(web.clone(), &[budget("web", 1)]);
    assert!(removable == 1 && kept.contains("disruption budget default/web"), "{kept}");
    let apart = names.map(|it| running("ReplicaSet", "web", it, 1, it, one_per_node("web")));
    assert_eq!(shrink(apart, &[]).0, 0);
    let mut bare = web;
    bare.iter_mut().for_each(|pod| pod["metadata"]["ownerReferences"] = json!([]));
    let (removable, kept) = shrink(bare, &[]);
    assert!(removable == 0 && kept.contains("no controller"), "{kept}");
    let agents = names.map(|node| running("DaemonSet", "agent", node, 3, node, json!({})));
    assert_eq!(shrink(agents, &[replica("web", "x", 1, "a")]).0, 2);
}

#[test]
fn shrink_counts_what_a_drain_or_scaling_down_has_taken_from_a_budget() {
    let names = ["a", "b", "c"];
    let web = [names.map(|it| node(it, it, 4)), names.map(|it| replica("web", it, 1, it))].concat();
    let drained = ask("--shrink --drain a", &[&web[..], &[budget("web", 1)]].concat());
    assert_eq!(drained["removableNodes"], json!(["a"]));
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}});
    let least = object("policy/v1", "PodDisruptionBudget", "web", json!({"spec": spec}));
    let scaled = ask("--shrink", &[web, vec![least, deployment("web", 2, 1, json!({}))]].concat());
    assert_eq!(scaled["removableNodes"], json!(["c"]));
}

#[test]
fn headroom_is_refused_for_pods_that_name_their_node() {
    let objects = [node("a", "east", 4), deployment("web", 1, 1, json!({"nodeName": "a"}))];
    let run = run_on("simulate --headroom deploy/web", &objects);
    assert!(run.status == Some(1) && run.stderr.contains("has the nodeName a"), "{}", run.stderr);
}

#[test]
fn shrink_gives_a_moved_pod_new_devices() {
    for (replicas, removable) in [(2, 1), (3, 0)] {
        let objects = [with_gpus(replicas), vec![node("b", "east", 64), gpus("b")]].concat();
        let answer = ask("--shrink", &objects);
        assert_eq!(answer["removableNodes"].as_array().unwrap().len(), removable, "{answer}");
    }
}

#[test]
fn strict_fails_only_if_a_pod_is_left_over_and_still_prints_the_result() {
    for (replicas, status) in [(4, 0), (5, 1)] {
        let objects = [node("a", "east", 4), deployment("web", replicas, 1, json!({}))];
        let run = run_on("simulate --strict -o json", &objects);
        assert_eq!((run.status, run.json()["placed"].as_array().unwrap().len()), (Some(status), 4));
    }
}

#[test]
fn a_wrong_question_is_refused_with_its_cause() {
    let objects = [node("east-1", "east", 4), deployment("website", 1, 1, json!({}))];
    for (flags, status, cause) in [
        ("--headroom website", 2, "deploy/NAME"),
        ("--headroom deploy/websit", 1, "did you mean Deployment default/website?"),
        ("--grow east1", 1, "did you mean east-1?"),
        ("--grow east-1 --shrink", 2, "cannot be used with"),
        ("--shrink --compare app.yaml", 2, "cannot be used with"),
        ("--context other", 2, "--with-cluster"),
    ] {
        let run = run_on(&format!("simulate {flags}"), &objects);
        assert_eq!((run.status, &*run.stdout), (Some(status), ""), "{flags}");
        assert!(run.stderr.contains(cause), "{flags}: {}", run.stderr);
    }
}

#[test]
fn explain_takes_a_deployment_and_is_short_in_a_large_cluster() {
    let size = |number| if number < 100 { 8 } else { 1 };
    let mut objects: Vec<_> = (0..1000).map(|n| node(&format!("n{n}"), "east", size(n))).collect();
    objects.extend([replica("web", "x", 2, "n0"), deployment("web", 2, 2, json!({}))]);
    let text = run_on("explain pod deploy/web", &objects).stdout;
    assert!(text.lines().count() < 30 && text.contains("likewise 899 nodes"), "{text}");
    let answer = run_on("explain pod deploy/web -o json", &objects).json();
    assert_eq!(answer["pod"], "default/web-0");
    assert_eq!(answer["rejected"].as_array().unwrap().len(), 900);
}

#[test]
fn the_manual_shows_what_each_question_prints() {
    let manual = include_str!("../../../../docs/capacity.md");
    let cluster = include_str!("../../../../examples/scheduling/cluster.yaml");
    for flags in ["--headroom deploy/web", "--grow east-1", "--shrink"] {
        let text = run(&format!("simulate -f - {flags}"), cluster).stdout;
        let (_, answer) = text.split_once("in use.\n\n").unwrap();
        assert!(manual.contains(answer), "{answer}");
    }
}
