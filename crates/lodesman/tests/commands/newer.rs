//! What Kubernetes has added since 1.34 is honoured, and what cannot be checked holds its pod.

use std::fs;

use serde_json::{Value, json};

use crate::{Run, run};

fn object(version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (version.into(), kind.into());
    fields["metadata"]["name"] = name.into();
    fields
}

fn node(name: &str) -> Value {
    object("v1", "Node", name, json!({"status": {"allocatable": {"cpu": "4", "pods": "110"}}}))
}

fn pod(name: &str, mut spec: Value) -> Value {
    spec["containers"][0]["name"] = "c".into();
    spec["containers"][0]["image"] = "app:1".into();
    object("v1", "Pod", name, json!({"spec": spec}))
}

/// `containers` for [`pod`], with these fields in the one container.
fn container(fields: Value) -> Value {
    json!({"containers": [fields]})
}

fn plain() -> Value {
    container(json!({}))
}

fn with(field: &str, value: Value) -> Value {
    let mut spec = plain();
    spec[field] = value;
    spec
}

fn run_on(arguments: &str, objects: &[Value]) -> Run {
    let manifest: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    run(&format!("{arguments} -f app.yaml -o json"), &manifest)
}

/// The nodes that the pod `p` fits, and its message if there are none.
fn explain(flags: &str, objects: &[Value]) -> (Value, String) {
    let run = run_on(&format!("explain pod p {flags}"), objects);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    let answer = run.json();
    (answer["feasible"].clone(), answer["message"].as_str().unwrap_or_default().to_owned())
}

fn explain_under(version: &str, plugins: &Value, objects: &[Value]) -> (Value, String) {
    let config = json!({
        "apiVersion": format!("kubescheduler.config.k8s.io/{version}"),
        "kind": "KubeSchedulerConfiguration", "profiles": [{"plugins": plugins}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();
    explain(&format!("--config {}", file.path().display()), objects)
}

fn without_plugins() -> Value {
    let enabled = json!([{"name": "PrioritySort"}, {"name": "DefaultBinder"}]);
    json!({"multiPoint": {"disabled": [{"name": "*"}], "enabled": enabled}})
}

#[test]
fn a_pod_of_a_gang_is_held_under_any_profile() {
    let mut labelled = pod("p", plain());
    labelled["metadata"]["labels"] = json!({"scheduling.x-k8s.io/pod-group": "train"});
    for member in [
        labelled,
        pod("p", with("schedulingGroup", json!({"podGroupName": "train"}))),
        pod("p", with("workloadRef", json!({"name": "train", "podGroup": "workers"}))),
    ] {
        let (feasible, message) = explain_under("v1", &without_plugins(), &[node("n"), member]);
        assert_eq!(feasible, json!([]));
        assert!(message.contains("the pod is in a gang"), "{message}");
    }
}

#[test]
fn an_unknown_field_holds_a_pod_only_among_its_constraints() {
    let spread = json!({"maxSkew": 1, "topologyKey": "a", "whenUnsatisfiable": "ScheduleAnyway", "novel": 1});
    for (spec, path) in [
        (with("affinity", json!({"novel": {}})), "spec.affinity.novel"),
        (with("tolerations", json!([{"key": "a", "novel": 1}])), "spec.tolerations[0].novel"),
        (with("topologySpreadConstraints", json!([spread])), "Constraints[0].novel"),
        (with("resources", json!({"novel": 1})), "spec.resources.novel"),
        (container(json!({"resources": {"novel": 1}})), "spec.containers[0].resources.novel"),
    ] {
        let (feasible, message) = explain("", &[node("n"), pod("p", spec)]);
        assert_eq!(feasible, json!([]), "{path}");
        assert!(message.contains(path), "{message}");
    }
    assert_eq!(explain("", &[node("n"), pod("p", with("novel", json!(1)))]).0, json!(["n"]));
}

#[test]
fn an_unknown_constraint_in_a_template_holds_every_replica() {
    let labels = json!({"app": "web"});
    let spec = pod("web", with("affinity", json!({"novel": {}})))["spec"].take();
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
    let deployment = object("apps/v1", "Deployment", "web", json!({"spec": spec}));
    let run = run_on("simulate", &[node("n"), deployment]);
    assert_eq!(run.json()["unplaced"][0]["pods"].as_array().unwrap().len(), 3, "{}", run.stdout);
    assert!(
        run.stderr.contains(r#"unknown field "novel" keeps the pod Pending"#),
        "{}",
        run.stderr
    );
}

#[test]
fn repeats_of_a_warning_are_folded() {
    let bound = |index| {
        let mut pod = pod(&format!("p{index}"), with("nodeName", "n".into()));
        pod["status"] = json!({"novel": 1});
        pod
    };
    let objects = Vec::from_iter((0..40).map(bound).chain([node("n")]));
    let stderr = run_on("explain pod p0", &objects).stderr;
    assert_eq!(stderr.matches("unknown field").count(), 1, "{stderr}");
    assert!(stderr.contains("here and in 39 more places"), "{stderr}");
}

#[test]
fn declared_features_are_checked_unless_the_plugin_is_disabled_by_name() {
    let mut new = node("new");
    new["status"]["declaredFeatures"] =
        json!(["UserNamespacesHostNetworkSupport", "VolumeBindMountOptions"]);
    let mount = json!({"name": "v", "mountPath": "/v", "bindMountOptions": ["noexec"]});
    let disabled = json!({"disabled": [{"name": "NodeDeclaredFeatures"}]});
    for spec in [
        container(json!({"volumeMounts": [mount]})),
        json!({"containers": [{}], "hostNetwork": true, "hostUsers": false}),
    ] {
        let objects = [node("old"), new.clone(), pod("p", spec)];
        for (version, plugins, expected) in [
            ("v1", json!({}), 1),
            ("v1alpha2", json!({}), 1),
            ("v1", without_plugins(), 1),
            ("v1", json!({"multiPoint": {"enabled": [{"name": "NodeDeclaredFeatures"}]}}), 1),
            ("v1", json!({"multiPoint": disabled}), 2),
            ("v1", json!({"filter": disabled}), 2),
        ] {
            let (feasible, _) = explain_under(version, &plugins, &objects);
            let feasible = feasible.as_array().unwrap();
            assert!(feasible.contains(&"new".into()));
            assert_eq!(feasible.len(), expected, "{version} {plugins}");
        }
    }
}

#[test]
fn gt_and_lt_compare_plain_numbers_only() {
    let tainted = |(name, value): (&str, &str)| {
        let mut node = node(name);
        node["spec"] = json!({"taints": [{"key": "sla", "value": value, "effect": "NoSchedule"}]});
        node
    };
    let nodes = [("low", "0"), ("same", "5"), ("high", "10"), ("padded", "07"), ("word", "x")];
    let tolerating = |operator: &str, value: &str| {
        let toleration = json!({"key": "sla", "operator": operator, "value": value});
        let pod = pod("p", with("tolerations", json!([toleration])));
        Vec::from_iter(nodes.map(tainted).into_iter().chain([pod]))
    };
    assert_eq!(explain("", &tolerating("Gt", "5")).0, json!(["high"]));
    assert_eq!(explain("", &tolerating("Lt", "5")).0, json!(["low"]));
    let refused = run_on("explain pod p", &tolerating("Gt", "+5"));
    assert!(refused.stderr.contains("is not a whole number"), "{}", refused.stderr);
}

#[test]
fn a_driver_that_insists_keeps_pods_off_nodes_without_it() {
    const STORAGE: &str = "storage.k8s.io/v1";
    let objects = |insists: bool| {
        let class = json!({"provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer"});
        let claim = json!({
            "storageClassName": "fast", "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        });
        let driver = json!({"spec": {"preventPodSchedulingIfMissing": insists}});
        let having =
            |driver: &str| json!({"spec": {"drivers": [{"name": driver, "nodeID": "id"}]}});
        let volume = json!({"name": "v", "persistentVolumeClaim": {"claimName": "data"}});
        [
            node("bare"),
            node("other"),
            node("ready"),
            object(STORAGE, "CSINode", "other", having("other.example.com")),
            object(STORAGE, "CSINode", "ready", having("disks.example.com")),
            object(STORAGE, "CSIDriver", "disks.example.com", driver),
            object(STORAGE, "StorageClass", "fast", class),
            object("v1", "PersistentVolumeClaim", "data", json!({"spec": claim})),
            pod("p", with("volumes", json!([volume]))),
        ]
    };
    assert_eq!(explain("", &objects(true)).0, json!(["ready"]));
    assert_eq!(explain("", &objects(false)).0, json!(["bare", "other", "ready"]));
}

#[test]
fn a_running_pod_holds_what_its_status_says() {
    let cpu = |amount: &str| json!({"requests": {"cpu": amount}});
    let infeasible = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible"});
    let devices = json!([{
        "resourceClaimName": "cores", "containers": ["c"],
        "mapping": [{"name": "cpu", "quantity": "1"}],
        "overhead": [{"name": "cpu", "perPod": "500m", "perContainer": "600m"}],
    }]);
    for (spec, status, leaves_two_cores) in [
        (with("resources", cpu("3")), json!({"resources": cpu("1")}), false),
        (
            with("resources", cpu("9")),
            json!({"resources": cpu("1"), "conditions": [infeasible]}),
            true,
        ),
        (
            with("resources", cpu("1")),
            json!({"resources": cpu("1"), "allocatedResources": {"cpu": "3"}}),
            false,
        ),
        (plain(), json!({"nodeAllocatableResourceClaimStatuses": devices}), false),
    ] {
        let mut running = pod("running", spec);
        (running["spec"]["nodeName"], running["status"]) = ("n".into(), status);
        let pending = pod("p", container(json!({"resources": cpu("2")})));
        let (feasible, _) = explain("", &[node("n"), running.clone(), pending]);
        assert_eq!(feasible == json!(["n"]), leaves_two_cores, "{running}");
    }
}
