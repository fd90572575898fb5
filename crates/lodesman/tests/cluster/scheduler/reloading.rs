//! Edits to the configuration of a running scheduler.

use std::{fs, os::unix::fs::symlink, path::Path};

use lodesman_testkit::cluster;
use serde_json::{Value, json};

use super::support::{PROFILE, Scheduler, held_as, node, node_of, pod, with};

fn config(fields: &Value) -> String {
    let mut config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": false},
    });
    config.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    config.to_string()
}

fn for_other_profile(name: &str) -> Value {
    with(pod(name, "open"), "schedulerName", "other")
}

/// Writes a new version of the file as a kubelet does in a ConfigMap's volume: it swaps the link
/// `..data`, so the link to the file itself never changes.
fn project(folder: &Path, version: &str, contents: &str) {
    fs::create_dir(folder.join(version)).unwrap();
    fs::write(folder.join(version).join("scheduler.json"), contents).unwrap();
    symlink(version, folder.join("..data_tmp")).unwrap();
    fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
}

#[test]
fn a_bad_edit_changes_nothing_and_a_good_one_after_it_applies() {
    cluster::test(async |cluster| {
        cluster.api.create_all([node("open", "open", 9), for_other_profile("early")]).await;
        let scheduler = Scheduler::start(cluster, &json!({})).await;

        let file = cluster.file("scheduler.json", &config(&json!({"profile": []})));
        scheduler.eventually_logs("unknown field \"profile\"").await;
        scheduler.eventually_logs("the last good configuration stays in force").await;
        let extender =
            json!({"urlPrefix": "https://127.0.0.1:1", "tlsConfig": {"caFile": "absent.pem"}});
        fs::write(&file, config(&json!({"extenders": [extender]}))).unwrap();
        scheduler.eventually_logs("absent.pem").await;
        fs::write(&file, config(&json!({"leaderElection": {}}))).unwrap();
        scheduler.eventually_logs("default-scheduler comes with another Lease").await;
        fs::remove_file(&file).unwrap();
        scheduler.eventually_logs("cannot read").await;
        cluster.api.create(&pod("meanwhile", "open")).await;
        assert_eq!(node_of(cluster, "meanwhile").await, "open");

        fs::write(&file, config(&json!({"profiles": [{"schedulerName": "other"}]}))).unwrap();
        assert_eq!(node_of(cluster, "early").await, "open");
    });
}

#[test]
fn edits_to_a_mounted_config_map_apply_to_the_waiting_pods() {
    cluster::test(async |cluster| {
        let tainted =
            with(node("kept", "kept", 4), "taints", json!([{"key": "a", "effect": "NoSchedule"}]));
        cluster.api.create_all([node("open", "open", 9), tainted]).await;
        let scheduler = Scheduler::start(cluster, &json!({})).await;
        cluster.api.create_all([for_other_profile("early"), pod("waiting", "kept")]).await;
        held_as(cluster, "waiting", "Unschedulable").await;

        // A link into the volume takes the place of the plain file.
        let file = cluster.file("scheduler.json", "");
        fs::remove_file(&file).unwrap();
        let folder = Path::new(&file).parent().unwrap();
        let plugins = json!({"multiPoint": {"disabled": [{"name": "TaintToleration"}]}});
        let lenient = json!({"schedulerName": PROFILE, "plugins": plugins});
        project(folder, "..1", &config(&json!({"profiles": [lenient]})));
        symlink("..data/scheduler.json", &file).unwrap();
        assert_eq!(node_of(cluster, "waiting").await, "kept");
        // It was the same entry of the queue, on its second attempt.
        let (attempts, second) =
            ("scheduler_pod_scheduling_sli_duration_seconds_count", [("attempts", "2")]);
        scheduler.eventually_counts(attempts, &second, 1.0).await;

        let both = json!({"profiles": [{"schedulerName": "other"}, lenient], "clientConnection": {"qps": 9}});
        project(folder, "..2", &config(&both));
        assert_eq!(node_of(cluster, "early").await, "open");
        scheduler.eventually_logs("clientConnection stays as it was until a restart").await;
    });
}
