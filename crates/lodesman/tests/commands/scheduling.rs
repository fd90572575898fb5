//! `explain pod`, `simulate` and the demo's pod placement.

use std::fs;

use serde_json::json;

use crate::{CANARY, Run, place, run};

const CLUSTER: &str = include_str!("../../../../examples/scheduling/cluster.yaml");
const PACKING: &str = include_str!("../../../../examples/scheduling/packing.yaml");

/// The example, and one more pod.
fn with_pod(name: &str, fields: &str, cpu: &str) -> String {
    let containers = format!("[{{name: a, resources: {{limits: {{cpu: {cpu}}}}}}}]");
    let spec = format!("{{containers: {containers}, {fields}}}");
    format!("{CLUSTER}---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {spec}}}")
}

fn answer(arguments: &str, manifest: &str) -> Run {
    let run = run(arguments, manifest);
    assert_eq!((run.status, &*run.stderr), (Some(0), ""), "{arguments}");
    run
}

fn assert_shows(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in\n{text}");
}

#[test]
fn the_manual_shows_what_the_commands_print() {
    let manual = include_str!("../../../../docs/commands.md");
    for command in ["explain pod report", "simulate"] {
        let printed = answer(&format!("{command} -f -"), CLUSTER).stdout;
        let prompt = format!("$ lodesman {command} -f examples/scheduling/cluster.yaml");
        assert_shows(manual, &format!("{prompt}\n{printed}```"));
    }
}

#[test]
fn explain_gives_every_node_a_score_or_its_reasons() {
    let found = answer("explain pod shop/web-0 -n shop -f - -o json", CLUSTER).json();
    assert_eq!(found["feasible"], json!(["east-1", "west-1"]));
    assert_eq!((&found["best"], &found["message"]), (&json!(["west-1"]), &json!(null)));
    assert_eq!(found["pluginScores"]["east-1"]["NodeResourcesFit"], 62);
    assert_eq!(found["rejected"][0]["reasons"][0]["plugin"], "TaintToleration");
    let text = answer("explain pod web-0 -f -", CLUSTER).stdout;
    assert_shows(&text, "fits 2 of 3 nodes, and goes to west-1");
    assert_shows(&text, &format!("west-1    {}", found["scores"]["west-1"]));
}

#[test]
fn kubectls_habits_give_the_same_answers() {
    let same = |one, other| assert_eq!(answer(one, CLUSTER).stdout, answer(other, CLUSTER).stdout);
    let plain = "explain pod report -n simulate -f -";
    same(plain, "-n simulate explain pod pod/report -f -");
    same(plain, "--namespace=other explain -nsimulate pod report -f -");
    same("simulate -f - --drain east-1", "simulate -f - --drain node/east-1");
    assert_shows(&answer("explain pod pod/report -n pod -f -", CLUSTER).stdout, "pod/report");
}

#[test]
fn files_that_cannot_be_what_was_meant_get_a_warning() {
    let found = run("simulate -f -", PACKING);
    assert_shows(&found.stderr, "give it as --config");
    assert_shows(&found.stderr, "there is no Node");
    assert_shows(&run("simulate -f -", "NAME  READY\nweb   1/1\n").stderr, "kubectl `-o yaml`");
}

#[test]
fn a_stateful_sets_pods_that_fail_alike_are_listed_together() {
    let set = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2,
        selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
          spec: {nodeSelector: {disk: ssd}, containers: [{name: a}]}},
        volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast,
          accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}";
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast},
        provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}";
    let text = answer("simulate -f -", &[CLUSTER, set, class].join("\n---\n")).stdout;
    assert_shows(&text, "default/db-0, default/db-1\n");
}

#[test]
fn a_bound_pod_is_explained_as_if_it_were_pending() {
    let text = answer("explain pod cache -f -", CLUSTER).stdout;
    assert_shows(&text, "bound to east-1");
    assert_shows(&text, "goes to any of east-1, west-1");
}

#[test]
fn both_commands_name_whom_preemption_evicts() {
    let east = "nodeSelector: {topology.kubernetes.io/zone: east}";
    let manifest =
        with_pod("urgent", &format!("priorityClassName: system-node-critical, {east}"), "4");
    let expected = json!({"node": "east-1", "victims": ["default/cache"], "budgetViolations": 0});
    assert_eq!(answer("explain pod urgent -f - -o json", &manifest).json()["preemption"], expected);
    assert_shows(&answer("explain pod urgent -f -", &manifest).stdout, "evict 1 pod from east-1");

    let expected = json!([{"pod": "default/cache", "node": "east-1", "by": "default/urgent"}]);
    assert_eq!(answer("simulate -f - -o json", &manifest).json()["evicted"], expected);
    assert_shows(&answer("simulate -f -", &manifest).stdout, "from east-1, for default/urgent");
}

#[test]
fn both_commands_say_when_a_pod_has_no_profile_or_a_gate() {
    let stray = with_pod("odd", "schedulerName: default-schedular", "1");
    let gated = with_pod("odd", "schedulingGates: [{name: example.com/quota}]", "1");
    for command in ["explain pod odd", "explain pod odd -o json", "simulate", "simulate -o json"] {
        let command = format!("{command} -f -");
        assert_shows(&answer(&command, &stray).stdout, "no profile has the scheduler name");
        assert_shows(&answer(&command, &gated).stdout, "example.com/quota");
    }
}

#[test]
fn simulate_follows_the_configuration() {
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, PACKING).unwrap();
    let flags = format!("-f - -o json --config {}", config.path().display());
    let found = answer(&format!("simulate {flags}"), CLUSTER).json();
    let expected = json!({
        "name": "east-1", "pods": 5, "newPods": 4, "podLimit": 110,
        "requested": {"cpu": 3000, "memory": 6_i64 << 30},
        "allocatable": {"cpu": 4000, "memory": 8_i64 << 30},
    });
    assert_eq!(found["nodes"][0], expected);
    assert_eq!(found["unplaced"][0]["pods"], json!(["default/report"]));
    let explained = answer(&format!("explain pod web-0 {flags}"), CLUSTER).json();
    assert_eq!(explained["best"], json!(["east-1"]));
}

#[test]
fn a_seed_decides_the_ties_and_a_long_list_is_grouped() {
    let manifest = (CLUSTER.replace("replicas: 4", "replicas: 300"))
        .replace("cpu: 500m, memory: 1Gi", "cpu: 1m, memory: 1Mi");
    let placed = |seed: u8| {
        answer(&format!("simulate -f - -o json --seed {seed}"), &manifest).json()["placed"].clone()
    };
    assert_eq!(placed(1), placed(1));
    assert_ne!(placed(1), placed(2));
    let text = answer("simulate -f -", &manifest).stdout;
    assert_shows(&text, "default/web-*  219 pods  → east-1 ×109, west-1 ×110");
    assert_shows(&text, "default/web-224 and 75 more");
}

#[test]
fn a_bad_pod_fails_only_the_commands_that_read_pods() {
    let manifest = with_pod("odd", "", "2cores");
    let (line, _) = place(&manifest, "2cores");
    for command in ["explain pod report", "simulate"] {
        let run = run(&format!("{command} -f app.yaml"), &manifest);
        assert_eq!((run.status, &*run.stdout), (Some(1), ""), "{command}");
        assert_shows(&run.stderr, &format!("app.yaml:{line}:"));
    }
    assert_shows(&answer("check -f -", &format!("{CANARY}---\n{manifest}")).stdout, "0 errors");

    let bad_ingress = CANARY.replace("pathType: Prefix", "pathType: Prefx");
    answer("simulate -f -", &format!("{bad_ingress}---\n{CLUSTER}"));
    let bad_deployment = CLUSTER.replace("replicas: 4", "replicas: -4");
    answer("explain pod report -f -", &bad_deployment);
    assert_eq!(run("simulate -f -", &bad_deployment).status, Some(1));
}

#[test]
fn a_missing_pod_is_exit_1_with_the_nearest_name() {
    for name in ["reprot", "shop/report", "rep"] {
        let run = run(&format!("explain pod {name} -f -"), CLUSTER);
        assert_eq!(run.status, Some(1));
        assert_shows(&run.stderr, "did you mean default/report?");
    }
}

#[test]
fn a_users_text_cannot_steer_the_terminal() {
    // `run` refuses any escape character.
    let gated = with_pod("odd", r#"schedulingGates: [{name: "\e[2J"}]"#, "1");
    let manifest = gated.replace("key: example.com/gpu", r#"key: "\e[2J""#);
    for command in ["explain pod odd -f -", "simulate -f -"] {
        assert_shows(&answer(command, &manifest).stdout, "[2J");
    }
}

#[test]
fn the_demo_spreads_and_then_packs() {
    let text = answer("demo", "").stdout;
    let verdicts: Vec<_> =
        text.lines().filter(|line| line.contains("placed")).map(str::trim).collect();
    let expected = [4, 2].map(|used| format!("12 of 12 pods placed; {used} of 4 nodes in use."));
    assert_eq!(verdicts, expected);
}
