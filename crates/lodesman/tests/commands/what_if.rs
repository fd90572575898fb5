//! `simulate --compare` and `--drain`, and what RevisionSpread changes.

use std::fs;

use serde_json::{Value, json};

use crate::{Run, run};

const CLUSTER: &str = include_str!("../../../../examples/scheduling/cluster.yaml");
const PACKING: &str = include_str!("../../../../examples/scheduling/packing.yaml");
const REVISIONS: &str = include_str!("../../../../examples/scheduling/revisions.yaml");

/// `OTHER` among the arguments stands for a file that holds `config`.
fn with_config(arguments: &str, config: &str, manifest: &str) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config).unwrap();
    run(&arguments.replace("OTHER", file.path().to_str().unwrap()), manifest)
}

/// The example's two zones, without its pods.
fn two_zones(objects: &[Value]) -> String {
    let nodes = CLUSTER.split("---\n").take(2).map(String::from);
    nodes.chain(objects.iter().map(|it| format!("{it}\n"))).collect::<Vec<_>>().join("---\n")
}

fn pod(name: &str, labels: &Value, cpu: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "a", "resources": {"requests": {"cpu": cpu}}}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

#[test]
fn compare_shows_what_each_configuration_gives_alone() {
    let compared = with_config("simulate -f - --compare OTHER -o json", PACKING, CLUSTER).json();
    let [spread, packed] = [0, 1].map(|side| &compared["configurations"][side]);
    assert_eq!(spread["forecast"], run("simulate -f - -o json", CLUSTER).json());
    let alone = with_config("simulate -f - --config OTHER -o json", PACKING, CLUSTER).json();
    assert_eq!(packed["forecast"], alone);
    assert_eq!([&spread["nodesUsed"], &spread["leftOver"], &packed["leftOver"]], [2, 1, 1]);
    assert_eq!(spread["utilisation"], json!({"cpu": 37.5, "memory": 37.5}));
    assert_eq!(spread["spread"], json!({"mostOnOneNode": 2, "zoneSkew": 0}));
    assert_eq!(packed["nodesUsed"], 1);
    assert_eq!(packed["spread"], json!({"mostOnOneNode": 4, "zoneSkew": 4}));

    let text = with_config("simulate -f - --compare OTHER", PACKING, CLUSTER).stdout;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("Nodes used 2 of 3 1 of 3"), "{text}");
    let broken = with_config("simulate -f - --compare OTHER", "kind: [", CLUSTER);
    assert_eq!((broken.status, &*broken.stdout), (Some(1), ""));
}

#[test]
fn the_manual_shows_what_both_flags_print() {
    let manual = include_str!("../../../../docs/commands.md");
    let drained = run("simulate -f - --drain east-1", CLUSTER).stdout;
    assert!(manual.contains(&drained[drained.find("Drained").unwrap()..]), "{drained}");
    let compared = with_config("simulate -f - --compare OTHER", PACKING, CLUSTER).stdout;
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words(manual).contains(&words(compared.split_once('\n').unwrap().1)), "{compared}");
}

#[test]
fn drain_moves_what_kubectl_would_evict_and_says_whether_it_fits() {
    let on_east = |name, cpu| pod(name, &json!({"app": name}), cpu, json!({"nodeName": "east-1"}));
    let owned = |name, version, kind| {
        let mut pod = on_east(name, "100m");
        let owner = json!({"apiVersion": version, "kind": kind, "name": "x", "uid": "1", "controller": true});
        pod["metadata"]["ownerReferences"] = json!([owner]);
        pod
    };
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    });
    let mut objects = vec![
        on_east("db", "3"),
        owned("agent", "apps/v1", "DaemonSet"),
        owned("static", "v1", "Node"),
        budget,
    ];
    let drain =
        |objects: &[Value]| run("simulate -f - --drain east-1 -o json", &two_zones(objects)).json();
    let expected = json!({
        "nodes": ["east-1"], "fits": true, "blockedBy": ["default/db"],
        "pods": [{"pod": "default/db", "from": "east-1", "to": "west-1"}],
        "staying": ["default/agent", "default/static"],
    });
    assert_eq!(drain(&objects)["drain"], expected);
    let both = run("simulate -f - --drain east-1 --drain west-1", &two_zones(&objects));
    assert!(both.stdout.contains("does not fit: 1 of 1 pod"), "{}", both.stdout);

    objects.push(pod("neighbour", &json!({}), "2", json!({"nodeName": "west-1"})));
    let forecast = drain(&objects);
    assert_eq!(
        (&forecast["drain"]["fits"], &forecast["drain"]["pods"][0]["to"]),
        (&json!(false), &json!(null))
    );
    assert!(forecast["unplaced"][0]["message"].as_str().unwrap().contains("1 Insufficient cpu"));

    objects[0]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    let back = drain(&objects)["drain"].take();
    assert_eq!((&back["fits"], &back["pods"][0]["to"]), (&json!(false), &json!("east-1")));

    let typo = run("simulate -f - --drain east1", CLUSTER);
    assert!(typo.status == Some(1) && typo.stderr.contains("did you mean east-1?"));
}

#[test]
fn revision_spread_counts_only_the_pods_own_revision() {
    let best = |label: &str, action: &str, selected: &str, config: &str| {
        let placed = |name, revision, node| {
            pod(name, &json!({"app": selected, label: revision}), "0", json!({"nodeName": node}))
        };
        let spread = json!({"topologySpreadConstraints": [{
            "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": action,
            "labelSelector": {"matchLabels": {"app": selected}},
        }]});
        let manifest = two_zones(&[
            placed("old-1", "old", "east-1"),
            placed("old-2", "old", "east-1"),
            placed("new-1", "new", "west-1"),
            pod("new-2", &json!({"app": "web", label: "new"}), "0", spread),
        ]);
        with_config("explain pod new-2 -f - --config OTHER -o json", config, &manifest).json()["best"].take()
    };
    let (own_revision, all) = (json!(["east-1"]), json!(["west-1"]));
    let only_hard = REVISIONS.replace("multiPoint", "preFilter");
    for label in ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"] {
        for action in ["DoNotSchedule", "ScheduleAnyway"] {
            assert_eq!(best(label, action, "web", REVISIONS), own_revision, "{label} {action}");
        }
    }
    let label = "pod-template-hash";
    assert_eq!(best(label, "DoNotSchedule", "web", &REVISIONS.replace("enabled", "disabled")), all);
    assert_eq!(best(label, "DoNotSchedule", "web", &only_hard), own_revision);
    assert_eq!(best(label, "ScheduleAnyway", "web", &only_hard), all);
    assert_eq!(best("version", "DoNotSchedule", "web", REVISIONS), all);
    assert_eq!(best(label, "ScheduleAnyway", "another", REVISIONS), all);
}
