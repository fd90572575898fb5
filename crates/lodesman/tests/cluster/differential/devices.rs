//! Random snapshots with devices. Both schedulers must find the same feasible nodes, and on the
//! node that kube-scheduler chooses they must write the same allocations.
//!
//! Snapshots have their own nodes and drivers, so that one scheduler process can serve a batch.

mod scene;

use std::collections::BTreeMap;

use futures_util::future::join_all;
use lodesman_testkit::cluster::{self, Api, Cluster, path_of};
use lodesman_testkit::placement::Placement;
use serde_json::{Value, json};

use self::scene::Scene;
use super::snapshot::HOSTNAME;
use super::{oracle, setting};
use crate::scheduler::support::{PROFILE, Scheduler, node_of, stored};
use crate::support::answer;

const USUAL_COUNT: u64 = 12;
const BATCH: usize = 12;

/// These are off in Kubernetes 1.34, and on from 1.36.
const NEWER_GATES: &str = "--feature-gates=DRAPartitionableDevices=true,DRADeviceTaints=true,\
    DRAConsumableCapacity=true,DRAExtendedResource=true,DRADeviceBindingConditions=true";

#[test]
fn random_devices_are_allocated_as_by_kube_scheduler() {
    cluster::test(async |cluster| compare_all(cluster, &[]).await);
}

#[test]
fn random_devices_are_allocated_as_by_kube_scheduler_with_newer_gates() {
    let flags = [NEWER_GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"];
    cluster::test_with_flags(&flags, async |cluster| compare_all(cluster, &[NEWER_GATES]).await);
}

async fn compare_all(cluster: &Cluster, gates: &[&str]) {
    let label = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
    cluster.api.patch("/api/v1/namespaces/default", &label).await;
    let first = setting("LODESMAN_FIRST_SNAPSHOT", 0);
    let seeds = Vec::from_iter(first..first + setting("LODESMAN_SNAPSHOTS", USUAL_COUNT));
    let (mut differing, mut seen) = (Vec::new(), BTreeMap::<_, u32>::new());
    for batch in seeds.chunks(BATCH) {
        let scenes = Vec::from_iter(batch.iter().map(|seed| Scene::new(*seed, !gates.is_empty())));
        for (scene, result) in scenes.iter().zip(compare(cluster, &scenes, gates).await) {
            match result {
                Ok(outcome) => *seen.entry(outcome).or_default() += 1,
                Err(difference) => {
                    println!("seed {}:\n{}\n{difference}", scene.seed, scene.manifest());
                    differing.push(scene.seed);
                }
            }
        }
    }
    println!("{} of {} agree: {seen:?}", seeds.len() - differing.len(), seeds.len());
    assert!(differing.is_empty(), "the schedulers differ for the seeds {differing:?}");
    if seeds.len() as u64 >= USUAL_COUNT {
        assert!(seen.contains_key("same allocation") && seen.contains_key("no feasible node"));
    }
}

/// For each scene, what was agreed on or else the difference.
async fn compare(
    cluster: &Cluster,
    scenes: &[Scene],
    gates: &[&str],
) -> Vec<Result<&'static str, String>> {
    let api = &cluster.api;
    let objects = || scenes.iter().flat_map(Scene::objects);
    let pods = Vec::from_iter(scenes.iter().map(|scene| &scene.pod));
    let placements = oracle::place_each(cluster, objects(), &pods, gates).await;
    let expected = join_all(scenes.iter().map(|scene| written(api, scene))).await;
    let mut results = Vec::new();
    for (scene, theirs) in scenes.iter().zip(placements) {
        results.push(match explain(cluster, scene).await {
            Ok(ours) if ours.feasible != theirs.feasible => {
                Err(format!("kube-scheduler: {theirs:?}\nLodesman:       {ours:?}"))
            }
            Ok(ours) if ours.feasible.is_empty() => Ok("no feasible node"),
            Ok(_) if !scene.has_one_order => Ok("same nodes, in pools of no fixed order"),
            Ok(_) => Ok("same allocation"),
            Err(failure) => Err(failure),
        });
    }
    let placed =
        Vec::from_iter((0..scenes.len()).filter(|it| results[*it] == Ok("same allocation")));
    join_all(placed.iter().map(|index| submit_again(cluster, &scenes[*index]))).await;
    let scheduler = Scheduler::start(cluster, &json!({})).await;
    for index in placed {
        node_of(cluster, &scenes[index].name).await;
        let (theirs, ours) = (&expected[index], written(api, &scenes[index]).await);
        if ours != *theirs {
            results[index] = Err(format!("kube-scheduler: {theirs}\nLodesman:       {ours}"));
        }
    }
    drop(scheduler);
    join_all(objects().map(|object| oracle::remove(api, path_of(object)))).await;
    results
}

async fn explain(cluster: &Cluster, scene: &Scene) -> Result<Placement, String> {
    let file = cluster.file("snapshot.yaml", &scene.manifest());
    let pod = format!("default/{}", scene.name);
    let output = answer(cluster, &["explain", "pod", &pod, "-f", &file, "-o", "json"]).await;
    Ok(Placement::from_json(&serde_json::from_str(&output.stdout).map_err(|_| output.stderr)?))
}

/// Replaces the pod and its claims with new ones, for Lodesman to place on the same node.
async fn submit_again(cluster: &Cluster, scene: &Scene) {
    let mut pod = scene.pod.clone();
    let node = stored(cluster, &scene.name).await["spec"]["nodeName"].take();
    pod["spec"]["nodeSelector"][HOSTNAME] = node;
    pod["spec"]["schedulerName"] = PROFILE.into();
    for object in scene.claims.iter().chain([&pod]) {
        oracle::remove(&cluster.api, path_of(object)).await;
        oracle::store(&cluster.api, object.clone()).await;
    }
}

/// What a scheduler has written to the pod's claims, without what differs from run to run.
async fn written(api: &Api, scene: &Scene) -> Value {
    let mut claims = Vec::new();
    for claim in &scene.claims {
        let mut claim = api.get(&path_of(claim)).await;
        let mut allocation = claim["status"]["allocation"].take();
        allocation["allocationTimestamp"].take();
        for result in allocation["devices"]["results"].as_array_mut().into_iter().flatten() {
            result["shareID"] = result["shareID"].is_string().into();
            // kube-scheduler 1.34 leaves them out, though the API asks for a copy of the request's.
            result["tolerations"].take();
        }
        let users = claim["status"]["reservedFor"].as_array().into_iter().flatten();
        claims.push(json!({
            "allocation": allocation, "finalizers": claim["metadata"]["finalizers"],
            "reservedFor": Vec::from_iter(users.map(|user| &user["name"])),
        }));
    }
    claims.into()
}
