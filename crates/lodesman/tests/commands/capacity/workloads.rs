//! The pods that an added node, and an edited or scaled workload, give `simulate` to place.

use serde_json::{Value, json};

use super::{ZONE, ask, deployment, node, object, replica, run_on, running, workload};

/// The pods that are placed, and the cores that are requested of each node.
fn outcome(objects: &[Value]) -> Value {
    let answer = ask("", objects);
    let each = |list: &str, at: &str| -> Value {
        answer[list].as_array().unwrap().iter().map(|it| it.pointer(at).unwrap().clone()).collect()
    };
    json!([each("placed", "/pod"), each("nodes", "/requested/cpu")])
}

#[test]
fn an_added_node_gets_the_daemon_sets_that_select_it() {
    let east = json!({"nodeSelector": {ZONE: "east"}});
    let mut objects = vec![node("a", "east", 4), node("b", "east", 4), node("c", "west", 4)];
    objects.push(running("DaemonSet", "agent", "x", 1, "a", east.clone()));
    let expected = json!([[], [1000, 1000, 0]]);
    assert_eq!(outcome(&objects), expected);
    assert!(run_on("simulate", &objects).stderr.contains("copies of other nodes' DaemonSet pods"));
    objects.push(workload("DaemonSet", "agent", 0, 1, east));
    assert_eq!(outcome(&objects), expected);
    assert_eq!(run_on("simulate", &objects).stderr, "");
}

#[test]
fn a_new_daemon_sets_pod_is_left_over_on_a_full_node() {
    let agent = workload("DaemonSet", "agent", 0, 1, json!({}));
    let objects = [node("a", "east", 4), node("b", "east", 4), replica("web", "x", 4, "a"), agent];
    assert_eq!(ask("", &objects)["unplaced"][0]["pods"], json!(["default/agent-a"]));
}

#[test]
fn an_edited_daemon_set_replaces_its_pods_and_leaves_nodes_that_it_does_not_select() {
    let after = |cpu, spec| {
        let [a, b] = ["a", "b"].map(|it| running("DaemonSet", "agent", it, 1, it, json!({})));
        let agent = workload("DaemonSet", "agent", 0, cpu, spec);
        outcome(&[node("a", "east", 4), node("b", "west", 4), a, b, agent])
    };
    assert_eq!(after(1, json!({})), json!([[], [1000, 1000]]));
    assert_eq!(after(3, json!({})), json!([["default/agent-a", "default/agent-b"], [3000, 3000]]));
    let east = json!({"nodeSelector": {ZONE: "east"}});
    assert_eq!(after(1, east), json!([["default/agent-a"], [1000, 0]]));
}

#[test]
fn a_pod_in_the_files_is_explained_as_things_stand() {
    let mut surge = replica("web", "new", 3, "");
    surge["metadata"]["ownerReferences"][0]["name"] = json!("web-2");
    let objects = [
        node("a", "east", 4),
        replica("web", "old", 2, "a"),
        surge,
        deployment("web", 1, 3, json!({})),
    ];
    for (name, feasible) in
        [("web-new", json!([])), ("deploy/web", json!([])), ("web-old", json!(["a"]))]
    {
        let answer = run_on(&format!("explain pod {name} -o json"), &objects).json();
        assert_eq!(answer["feasible"], feasible, "{name}");
    }
}

#[test]
fn a_deployment_is_scaled_and_rolled_out() {
    let after = |replicas, cpu| {
        let web = deployment("web", replicas, cpu, json!({}));
        outcome(&[
            node("a", "east", 8),
            replica("web", "x", 1, "a"),
            replica("web", "y", 1, "a"),
            web,
        ])
    };
    assert_eq!(after(2, 1), json!([[], [2000]]));
    assert_eq!(after(3, 1), json!([["default/web-0"], [3000]]));
    assert_eq!(after(1, 1), json!([[], [1000]]));
    assert_eq!(after(2, 4), json!([["default/web-0", "default/web-1"], [8000]]));
}

#[test]
fn a_deployment_leaves_alone_the_pods_of_a_namesake() {
    for labels in
        [json!({"app": "other"}), json!({"app": "web", "rollouts-pod-template-hash": "1"})]
    {
        let mut pod = replica("web", "x", 3, "a");
        (pod["metadata"]["uid"], pod["metadata"]["labels"]) = (json!("1"), labels);
        let objects = [node("a", "east", 4), pod, deployment("web", 0, 1, json!({}))];
        assert_eq!(outcome(&objects), json!([[], [3000]]));
    }
}

#[test]
fn a_stateful_set_keeps_its_ordinals() {
    let after = |replicas, cpu, partition: u32| {
        let [first, third] =
            ["0", "2"].map(|it| running("StatefulSet", "db", it, 1, "a", json!({})));
        let mut set = workload("StatefulSet", "db", replicas, cpu, json!({}));
        set["spec"]["updateStrategy"] = json!({"rollingUpdate": {"partition": partition}});
        outcome(&[node("a", "east", 8), first, third, set])
    };
    assert_eq!(after(4, 1, 0), json!([["default/db-1", "default/db-3"], [4000]]));
    assert_eq!(after(1, 1, 0), json!([[], [1000]]));
    assert_eq!(after(2, 2, 0), json!([["default/db-0", "default/db-1"], [4000]]));
    assert_eq!(after(3, 2, 1), json!([["default/db-1", "default/db-2"], [5000]]));
}

#[test]
fn an_injected_sidecar_is_no_edit_and_new_replicas_have_it_too() {
    let mut pod = replica("web", "x", 1, "a");
    pod["metadata"]["uid"] = json!("1");
    let sidecar =
        json!({"name": "mesh", "image": "mesh:1", "resources": {"requests": {"cpu": "1"}}});
    pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    let objects = [node("a", "east", 8), pod, deployment("web", 2, 1, json!({}))];
    assert_eq!(outcome(&objects), json!([["default/web-0"], [4000]]));
    assert_eq!(ask("--headroom deploy/web", &objects)["headroom"], 2);
}

#[test]
fn a_claim_that_is_applied_again_keeps_its_volume() {
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let spec = json!({"accessModes": modes, "resources": {"requests": size}});
    let manifest = object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}));
    let mut bound = manifest.clone();
    (bound["metadata"]["uid"], bound["spec"]["volumeName"]) = (json!("1"), json!("disk"));
    bound["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    let spec = json!({"accessModes": modes, "capacity": size, "hostPath": {"path": "/data"}});
    let volume = object("v1", "PersistentVolume", "disk", json!({"spec": spec}));
    let uses = json!({"volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]});
    let objects = [node("a", "east", 4), volume, bound, manifest, deployment("web", 1, 1, uses)];
    assert_eq!(outcome(&objects), json!([["default/web-0"], [1000]]));
}
