//! Tests of the pods that Deployments, StatefulSets and Jobs get.

use lodesman_objects::{Kind, Object, Volume};

use super::{MAIN, object, pod, pods, read};

fn workload(kind: &str, name: &str, fields: &str) -> String {
    let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let template = format!("template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{{MAIN}}}}}");
    let selector = format!("selector: {{matchLabels: {{app: {name}}}}}");
    object(version, kind, name, &format!("spec: {{{selector}, {template}, {fields}}}"))
}

fn names(documents: &[String]) -> String {
    pods(documents).iter().map(|pod| &*pod.key.name).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_kind_gets_as_many_pods_as_its_controller_would_start() {
    for (kind, fields, expected) in [
        ("Deployment", "", "w-0"),
        ("Deployment", "replicas: 0", ""),
        ("StatefulSet", "replicas: 2, ordinals: {start: 5}", "w-5 w-6"),
        ("Job", "parallelism: 3, completions: 2", "w-0 w-1"),
        ("Job", "completions: 9", "w-0"),
        ("Job", "suspend: true", ""),
    ] {
        assert_eq!(names(&[workload(kind, "w", fields)]), expected, "{kind} {fields}");
    }
}

#[test]
fn only_its_own_pods_count_as_a_workloads_replicas() {
    let beside = |metadata: &str| names(&[pod(metadata, MAIN), workload("Deployment", "w", "")]);
    let owned_by = |set| {
        let owner =
            format!("{{apiVersion: apps/v1, kind: ReplicaSet, name: {set}, controller: true}}");
        beside(&format!("a, labels: {{app: w}}, ownerReferences: [{owner}]"))
    };
    assert_eq!(beside("a, labels: {app: w}"), "a");
    assert_eq!(beside("a, labels: {app: w}, namespace: other"), "a w-0");
    assert_eq!(beside("w-0"), "w-0 w-1");
    assert_eq!([owned_by("w-5d4f"), owned_by("w-canary-5d4f")], ["a", "a w-0"]);
}

#[test]
fn a_workload_with_too_few_pods_gets_the_rest() {
    for kind in ["Deployment", "StatefulSet"] {
        let documents = [pod("a, labels: {app: w}", MAIN), workload(kind, "w", "replicas: 3")];
        assert_eq!(names(&documents), "a w-0 w-1");
    }
}

#[test]
fn generate_name_gives_each_copy_a_name_of_its_own() {
    let job = workload("Job", "w", "").replacen("name: w", "generateName: train-", 1);
    let found = pods(&[format!("{job}\n---\n{job}"), job]);
    assert!(found.len() == 3 && found.iter().all(|pod| pod.key.name.starts_with("train-")));
}

#[test]
fn a_deployments_pods_have_a_replica_set_and_a_stateful_sets_have_claims() {
    let (objects, _) = read(Kind::SIMULATING, &[workload("Deployment", "w", "")]);
    let [Object::PodOwner(kind, set), Object::Pod(pod), ..] = &objects[..] else {
        panic!("{objects:?}")
    };
    assert_eq!(pod.owner, Some((*kind, set.key.name.clone())));
    assert!(set.selector.matches(&pod.labels) && pod.labels.get("pod-template-hash").is_some());

    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast,
        accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    let class =
        object("storage.k8s.io/v1", "StorageClass", "fast", "provisioner: example.com/disk");
    let found = pods(&[workload("StatefulSet", "db", claims), class]);
    assert_eq!(*found[0].spec.volumes, [Volume::Claim("data-db-0".into())]);
}

#[test]
fn what_is_not_expanded_is_reported_once() {
    let three = workload("Deployment", "w", "replicas: 3");
    for (text, cause) in [
        (workload("Deployment", "w", "replicas: 2000000000"), "from 0 to 150000"),
        (workload("Job", "w", "parallelism: -1"), "spec.parallelism"),
        (three.replacen("app: w", "app: v", 1), "matches the template's labels"),
        (three.replace(MAIN, ""), "spec.template.spec.containers"),
    ] {
        let (objects, reports) = read(Kind::SIMULATING, std::slice::from_ref(&text));
        assert!(objects.is_empty() && reports.lines().count() == 1, "{text}: {reports}");
        assert!(reports.contains(cause), "{reports}");
        assert_eq!(read(&[Kind::Pod], &[text]), (Vec::new(), String::new()));
    }
}
