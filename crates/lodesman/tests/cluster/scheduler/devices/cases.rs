//! Plays the cases in `tests/cases/devices` on a real control plane, and compares the pod's node and
//! its claims with what kube-scheduler wrote.

use std::{fs, path::Path};

use lodesman_testkit::Request;
use lodesman_testkit::cluster::{self, Cluster, path_of};
use serde_json::{Value, json};

use super::{API, CLAIMS, consumers};
use crate::scheduler::support::{PODS, Scheduler, create_priority_class, event, node_of};

const GATES_OF_1_36: &str = "DRAExtendedResource=true,DRADeviceTaints=true,\
                             DRAPartitionableDevices=true,DRAConsumableCapacity=true";

#[test]
fn every_device_case_gets_the_allocation_that_kube_scheduler_wrote() {
    cluster::test_with_flags(&[&format!("--feature-gates={GATES_OF_1_36}")], async |cluster| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/devices");
        let mut played = 0;
        for entry in fs::read_dir(folder).unwrap() {
            let file = entry.unwrap().path().to_str().unwrap().to_owned();
            let Some(case) = file.strip_suffix(".expected.json") else { continue };
            let expected: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            if expected["claims"].is_object() {
                create(cluster, &format!("{case}.yaml")).await;
                play(cluster, case, &expected).await;
                clear(cluster).await;
                played += 1;
            }
        }
        assert!(played >= 11, "only {played} cases");
    });
}

async fn play(cluster: &Cluster, case: &str, expected: &Value) {
    let profiles = json!({"profiles": [{"schedulerName": "default-scheduler"}]});
    let _scheduler = Scheduler::start(cluster, &profiles).await;
    match expected["message"].as_str() {
        None => assert_eq!(node_of(cluster, "p").await, expected["node"], "{case}"),
        Some(message) => assert_eq!(
            event(cluster, "p", "FailedScheduling").await["message"],
            message.replace("no new claims to deallocate, ", ""),
            "{case}"
        ),
    }
    let mut share_ids = Vec::new();
    for (name, wanted) in expected["claims"].as_object().unwrap() {
        let (claim, mut wanted) =
            (cluster.api.get(&format!("{CLAIMS}/{name}")).await, wanted.clone());
        let mut found = json!({
            "finalizers": claim["metadata"]["finalizers"],
            "allocation": claim["status"]["allocation"],
            "reservedFor": consumers(&claim),
        });
        share_ids.extend(blank_share_ids(&mut found));
        blank_share_ids(&mut wanted);
        // A merge patch may add an entry at either end of the list.
        for each in [&mut found, &mut wanted] {
            each["reservedFor"].as_array_mut().unwrap().sort_by_key(Value::to_string);
        }
        assert_eq!(found, wanted, "{case}: claim {name}");
    }
    assert!(share_ids.iter().all(|id| share_ids.iter().filter(|it| *it == id).count() == 1));
}

/// Returns the ids, which differ from run to run.
fn blank_share_ids(claim: &mut Value) -> Vec<Value> {
    let results = claim.pointer_mut("/allocation/devices/results").and_then(Value::as_array_mut);
    results.into_iter().flatten().filter_map(|it| it.get_mut("shareID").map(Value::take)).collect()
}

async fn create(cluster: &Cluster, file: &str) {
    let arguments = ["create", "--dry-run=client", "--validate=false", "-o=json", "-f", file];
    let printed = cluster.kubectl(&arguments).await;
    for object in serde_json::Deserializer::from_str(&printed).into_iter::<Value>() {
        let object = object.unwrap();
        if object["kind"] == "PriorityClass" {
            let (name, value) = (object["metadata"]["name"].as_str(), object["value"].as_i64());
            create_priority_class(cluster, name.unwrap(), value.unwrap() as i32).await;
            continue;
        }
        cluster.api.create(&object).await;
        if object["kind"] == "ResourceClaim" && object["status"].is_object() {
            let status = json!({"status": object["status"]});
            cluster.api.patch(&(path_of(&object) + "/status"), &status).await;
        }
    }
}

async fn clear(cluster: &Cluster) {
    for claim in cluster.api.list(CLAIMS).await {
        let path = format!("{CLAIMS}/{}", claim["metadata"]["name"].as_str().unwrap());
        cluster.api.patch(&path, &json!({"metadata": {"finalizers": null}})).await;
    }
    let [slices, classes] = ["resourceslices", "deviceclasses"].map(|it| format!("{API}/{it}"));
    let events = "/api/v1/namespaces/default/events";
    for collection in [PODS, CLAIMS, &slices, &classes, "/api/v1/nodes", events] {
        let request = Request::new("DELETE", &format!("{collection}?gracePeriodSeconds=0"));
        assert_eq!(cluster.api.send(request).await.unwrap().status, 200, "{collection}");
    }
}
