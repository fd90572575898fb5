//! Reservations of devices: what is written, what is undone, and how long a device stays held.

mod extended;

use std::time::Duration;

use k8s_openapi::api::resource::v1 as api;
use lodesman_objects::{
    Change, Convert, Pod, convert,
    devices::{ClaimSource, PodClaim},
};
use lodesman_scheduler::{Outcome, Scheduler, Verb, config::Config, plan::PluginId};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::{Cluster, add, delete, node, on, pod, put, with};

const DRIVER: &str = "gpu.example.com";
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

#[test]
fn a_pod_is_bound_only_once_the_watch_shows_its_allocation() {
    let mut cluster = start(["x", "y"], [using("a", "x"), using("b", "y")]);
    assert_eq!(cluster.run(), "a>m b?");
    let writes = cluster.scheduler.pre_bind_writes(&using("a", "x")).unwrap();
    let [(_, protect), (_, allocate)] = &writes[..] else { panic!("{writes:?}") };
    let guarded = json!({"uid": "x", "resourceVersion": "1", "finalizers": [FINALIZER]});
    assert_eq!((&protect.patch["metadata"], allocate.verb), (&guarded, Verb::PatchAgain));
    assert_eq!(allocate.patch["status"], allocated("x", 3, &["a"])["status"]);

    cluster.scheduler.writes_ended(&using("a", "x"), cluster.now);
    assert_eq!(result(&mut cluster), None);
    cluster.apply(claim(allocated("x", 3, &["a"])));
    assert_eq!(result(&mut cluster), Some(Ok(())));
    cluster.apply(put(on("m", using("a", "x"))));
    assert!(cluster.scheduler.next_undo(cluster.now).is_none());
    assert_eq!(cluster.run(), "");
    cluster.apply(claim(unallocated("x", 4)));
    assert_eq!(cluster.run(), "b>m");
}

#[test]
fn a_device_stays_held_until_the_writes_of_a_deleted_pod_are_undone_and_seen() {
    let mut cluster = start(["x", "y"], [using("a", "x")]);
    assert_eq!(cluster.run(), "a>m");
    cluster.apply(delete("a"));
    cluster.apply(put(using("b", "y")));
    assert_eq!(cluster.run(), "b?");
    assert!(cluster.scheduler.next_undo(cluster.now).is_none(), "its writes may still land");

    cluster.scheduler.writes_ended(&using("a", "x"), cluster.now);
    let task = cluster.scheduler.next_undo(cluster.now).unwrap();
    cluster.scheduler.undo_ended(task.id, None, cluster.now);
    cluster.now = cluster.scheduler.next_due().unwrap();
    let task = cluster.scheduler.next_undo(cluster.now).unwrap();
    let status = |stored| Some((task.undos[0].correction)(&stored)?.patch["status"].clone());
    let freed = json!({"allocation": null, "reservedFor": null, "devices": null});
    let left = json!({"reservedFor": [{"$patch": "delete", "uid": "a"}]});
    assert_eq!(status(allocated("x", 9, &["a"])), Some(freed));
    assert_eq!(status(allocated("x", 9, &["a", "other"])), Some(left));
    assert_eq!(status(allocated("x", 9, &["other"])), None);
    assert_eq!(status(unallocated("x", 9)), None);

    cluster.scheduler.undo_ended(task.id, Some(vec![Some("10".into())]), cluster.now);
    cluster.apply(claim(unallocated("x", 8)));
    assert_eq!(cluster.run(), "");
    cluster.apply(claim(unallocated("x", 11)));
    assert_eq!(cluster.run(), "b>m");
}

#[test]
fn a_pod_that_someone_else_binds_keeps_its_device_held_while_the_watch_is_stale() {
    let mut cluster = start(["x", "y"], [using("a", "x"), using("b", "y")]);
    assert_eq!(cluster.run(), "a>m b?");
    cluster.scheduler.writes_ended(&using("a", "x"), cluster.now);
    cluster.apply(put(on("m", using("a", "x"))));
    let task = cluster.scheduler.next_undo(cluster.now).unwrap();
    assert_eq!((task.undos[0].correction)(&allocated("x", 3, &["a"])), None);
    cluster.scheduler.undo_ended(task.id, Some(vec![Some("3".into())]), cluster.now);
    cluster.now += Duration::from_hours(1);
    assert_eq!(cluster.run(), "b?");
}

#[test]
fn a_device_that_another_scheduler_gave_away_first_fails_the_pod() {
    let mut cluster = start(["x"], [using("a", "x")]);
    assert_eq!(cluster.run(), "a>m");
    cluster.scheduler.writes_ended(&using("a", "x"), cluster.now);
    cluster.apply(claim(allocated("theirs", 2, &["other"])));
    cluster.apply(claim(allocated("x", 3, &["a"])));
    let failure = result(&mut cluster).unwrap().unwrap_err();
    assert!(failure.ends_with("gpu.example.com/m/gpu-0 was given to default/theirs meanwhile"));
}

#[test]
fn the_pods_of_a_shared_claim_follow_the_first_up_to_the_limit() {
    let mut cluster = start(["x"], ["a", "b", "c"].map(|name| using(name, "x")));
    assert_eq!(cluster.run(), "a>m b? c?");
    let others: Vec<_> = (0..254).map(|index| format!("other-{index}")).collect();
    let consumers: Vec<_> = others.iter().map(String::as_str).chain(["a"]).collect();
    cluster.apply(claim(allocated("x", 3, &consumers)));
    assert_eq!(cluster.run(), "b>m c?");
    let writes = cluster.scheduler.pre_bind_writes(&using("b", "x")).unwrap();
    let joining = json!({"metadata": {"uid": "x"}, "status": {"reservedFor": [consumer("b")]}});
    assert_eq!(Vec::from_iter(writes.into_iter().map(|(_, write)| write.patch)), [joining]);
    cluster.apply(claim(allocated("x", 4, &consumers[1..])));
    assert_eq!(cluster.run(), "c>m");
}

#[test]
fn a_pod_waits_for_its_binding_conditions_until_they_hold_fail_or_time_out() {
    let wait = |reported: &str, seconds| {
        let mut cluster = start(["x"], [using("a", "x")]);
        assert_eq!(cluster.run(), "a>m");
        cluster.scheduler.writes_ended(&using("a", "x"), cluster.now);
        let mut stored = allocated("x", 3, &["a"]);
        let device = &mut stored["status"]["allocation"]["devices"]["results"][0];
        device["bindingConditions"] = json!(["Attached"]);
        device["bindingFailureConditions"] = json!(["Broken"]);
        let condition = json!({
            "type": reported, "status": "True", "reason": "Test", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        stored["status"]["devices"] =
            json!([{"driver": DRIVER, "pool": "m", "device": "gpu-0", "conditions": [condition]}]);
        cluster.apply(claim(stored));
        cluster.now += Duration::from_secs(seconds);
        result(&mut cluster)
    };
    assert_eq!(wait("Attached", 0), Some(Ok(())));
    assert_eq!(wait("Warm", 599), None);
    assert!(wait("Warm", 600).unwrap().unwrap_err().ends_with("device binding timeout"));
    assert!(wait("Broken", 0).unwrap().unwrap_err().ends_with("gpu-0 reports Broken"));
}

#[test]
fn a_misplaced_claim_is_freed_unless_another_pod_has_it() {
    for (consumers, placed) in [(&["a"][..], 1), (&[], 1), (&["a", "other"], 0)] {
        let large = with(using("a", "x"), |spec| spec.requests.cpu = 20_000);
        let mut cluster = start([], [large]);
        cluster.apply(add(node("large", 20)));
        cluster.apply(slice("large"));
        cluster.apply(claim(allocated("x", 3, consumers)));
        assert_eq!(cluster.scheduler.simulate(|_| ()).placed.len(), placed, "{consumers:?}");
    }
}

#[test]
fn a_simulation_gives_each_device_once_and_lets_pods_share_a_claim() {
    let mut cluster = start(["x", "y"], [using("a", "x"), using("b", "y"), using("c", "x")]);
    let placed = cluster.scheduler.simulate(|_| ()).placed;
    assert_eq!(Vec::from_iter(placed.iter().map(|each| &*each.pod.name)), ["a", "c"]);
}

#[test]
fn a_pod_enters_the_queue_when_the_claim_of_its_template_is_made_for_it() {
    let source = ClaimSource::Template("gpu".into());
    let waiting = with(pod("a", 1, 0), |spec| {
        spec.resource_claims = [PodClaim { name: "gpu".into(), source }].into();
    });
    let told =
        Pod { generated_claims: [("gpu".into(), Some("x".into()))].into(), ..waiting.clone() };
    let mut cluster = start([], [waiting, told]);
    let mut made = unallocated("x", 1);
    for (uid, attempts) in [("former", ""), ("a", "a>m")] {
        made["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "a", "uid": uid, "controller": true}]);
        cluster.apply(claim(made.clone()));
        assert_eq!(cluster.run(), attempts);
    }
}

#[test]
fn only_pods_with_claims_are_held_while_devices_are_unavailable() {
    let mut cluster = start([], [using("a", "x")]);
    cluster.scheduler.set_devices_unavailable(Some("forbidden"), cluster.now);
    assert!(message(&mut cluster).contains("devices are unavailable: forbidden"));
    cluster.apply(put(pod("plain", 1, 0)));
    assert_eq!(cluster.run(), "plain>m");
    cluster.apply(claim(unallocated("x", 1)));
    cluster.scheduler.set_devices_unavailable(None, cluster.now);
    assert_eq!(cluster.run(), "a>m");
}

#[test]
fn a_profile_without_the_plugin_places_no_pod_with_a_claim() {
    let mut plan = Config::default().plan;
    for plugins in plan.profiles[0].plugins.values_mut() {
        plugins.retain(|each| each.plugin != PluginId::DynamicResources);
    }
    let mut cluster = Cluster { scheduler: Scheduler::new(&plan, 1), now: Duration::ZERO };
    cluster.apply(add(node("m", 9)));
    cluster.apply(put(using("a", "x")));
    assert!(message(&mut cluster).contains("its profile lacks DynamicResources"));
}

/// A node `m` with one device, and these claims and pods.
fn start<const C: usize, const P: usize>(claims: [&str; C], pods: [Pod; P]) -> Cluster {
    let class = change::<api::DeviceClass>(json!({"metadata": {"name": "gpu"}, "spec": {}}));
    let claims = claims.map(|name| claim(unallocated(name, 1)));
    let base = [add(node("m", 9)), class, slice("m")];
    Cluster::new(base.into_iter().chain(claims).chain(pods.map(put)))
}

fn result(cluster: &mut Cluster) -> Option<Result<(), String>> {
    let result = cluster.scheduler.next_pre_bind_result(cluster.now)?;
    Some(result.failure.map_or(Ok(()), Err))
}

fn message(cluster: &mut Cluster) -> String {
    match cluster.scheduler.schedule_one(cluster.now).unwrap().outcome {
        Outcome::Unschedulable { message, .. } => message,
        other => format!("{other:?}"),
    }
}

fn using(name: &str, claim: &str) -> Pod {
    let entry = PodClaim { name: "gpu".into(), source: ClaimSource::Named(claim.into()) };
    with(pod(name, 1, 0), |spec| spec.resource_claims = [entry].into())
}

fn change<T: Convert + DeserializeOwned>(object: Value) -> Change {
    Change::Put(convert(serde_json::from_value::<T>(object).unwrap(), "default").object.unwrap())
}

fn slice(node: &str) -> Change {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    change::<api::ResourceSlice>(json!({
        "metadata": {"name": node},
        "spec": {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": [{"name": "gpu-0"}]},
    }))
}

fn claim(stored: Value) -> Change {
    change::<api::ResourceClaim>(stored)
}

fn unallocated(name: &str, version: u32) -> Value {
    json!({
        "metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()},
        "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}},
    })
}

/// A claim that has the device of node `m`.
fn allocated(name: &str, version: u32, pods: &[&str]) -> Value {
    let device = json!({"request": "gpu", "driver": DRIVER, "pool": "m", "device": "gpu-0"});
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["m"]}]});
    let mut claim = unallocated(name, version);
    claim["metadata"]["finalizers"] = json!([FINALIZER]);
    claim["status"] = json!({
        "allocation": {"devices": {"results": [device]}, "nodeSelector": {"nodeSelectorTerms": [term]}},
        "reservedFor": pods.iter().copied().map(consumer).collect::<Value>(),
    });
    claim
}

fn consumer(pod: &str) -> Value {
    json!({"resource": "pods", "name": pod, "uid": pod})
}
