//! Reservations of volumes, their end, and the events that wake a pod with claims.

mod histories;

use std::time::Duration;

use k8s_openapi::api::{core::v1 as core, storage::v1 as storage};
use lodesman_objects::{Change, Convert, Key, Kind, ObjectRef, Pod, Volume, convert};
use lodesman_scheduler::Write;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::{Cluster, HOST, add, delete, node, on, pod, put, with};

const DRIVER: &str = "disks.example.com";

#[test]
fn a_claim_gets_the_smallest_volume_that_fits_and_no_other_claim_does() {
    let volumes =
        [("small", 1), ("exact", 2), ("large", 9)].map(|(name, size)| volume(name, "m", size));
    let mut cluster =
        start(volumes.into_iter().chain(["x", "y", "z"].map(|it| claim(it, "local"))));
    ["x", "y", "z"].into_iter().for_each(|name| cluster.apply(put(using(name, &[name]))));
    assert_eq!(cluster.run(), "x>m y>m z?");
    assert_eq!([writes(&cluster, "x"), writes(&cluster, "y")], ["exact=x", "large=y"]);
}

#[test]
fn a_failed_bind_and_a_deleted_pod_both_give_the_volume_back() {
    let mut cluster = start([volume("v", "m", 2), claim("x", "local"), claim("y", "local")]);
    cluster.apply(put(using("x", &["x"])));
    cluster.apply(put(using("y", &["y"])));
    assert_eq!(cluster.run(), "x>m y?");
    cluster.scheduler.bind_ended(&using("x", &["x"]), false, cluster.now);
    assert_eq!(cluster.run(), "y>m");
    cluster.now += Duration::from_secs(1);
    assert_eq!(cluster.run(), "x?");
    cluster.scheduler.writes_ended(&using("y", &["y"]), cluster.now);
    cluster.apply(delete("y"));
    assert_eq!((&*cluster.run(), wait_result(&mut cluster)), ("x>m", None));
}

#[test]
fn nothing_is_reserved_for_a_pod_that_has_volumes_on_no_one_node() {
    let claims = ["x", "y"].map(|name| claim(name, "local"));
    let mut cluster = start([volume("v", "m", 2), volume("w", "n", 2)].into_iter().chain(claims));
    cluster.apply(put(using("both", &["x", "y"])));
    assert_eq!(cluster.run(), "both?");
    assert_eq!(cluster.scheduler.pre_bind_writes(&using("both", &[])), None);
}

#[test]
fn pods_that_share_a_claim_share_its_choice() {
    for volumes in [Vec::new(), vec![volume_of("made", "v", "m", 2)]] {
        let mut cluster = start(volumes.into_iter().chain([claim("x", "made")]));
        cluster.apply(put(with(using("first", &["x"]), |spec| spec.requests.cpu = 8000)));
        assert_eq!(cluster.run(), "first>m");
        cluster.apply(put(with(using("large", &["x"]), |spec| spec.requests.cpu = 2000)));
        cluster.apply(put(using("small", &["x", "x"])));
        assert_eq!(cluster.run(), "large? small>m");
        assert_eq!(writes(&cluster, "small"), writes(&cluster, "first"));
    }
}

#[test]
fn the_wait_ends_when_the_claim_is_bound_or_never_will_be() {
    let asked = json!({"volume.kubernetes.io/selected-node": "m"});
    let changed = |annotations: &Value, volume: Option<&str>| {
        let mut claim = claim_text("x", "made");
        claim["metadata"]["resourceVersion"] = "2".into();
        (claim["metadata"]["annotations"], claim["spec"]["volumeName"]) =
            (annotations.clone(), volume.into());
        change::<core::PersistentVolumeClaim>(claim)
    };
    let bound = || changed(&json!({"pv.kubernetes.io/bind-completed": "yes"}), Some("v"));
    let made_on = |host| {
        let mut volume = volume_text("made", "v", host, 2);
        volume["spec"]["claimRef"] = json!({"namespace": "default", "name": "x"});
        change::<core::PersistentVolume>(volume)
    };
    let gone =
        |kind, namespace, name| Change::Delete(ObjectRef::new(kind, Key::new(namespace, name)));
    for (changes, expected) in [
        (vec![changed(&asked, None)], None),
        (vec![bound()], None),
        (vec![bound(), made_on("m")], Some("ready")),
        (vec![made_on("m"), bound()], Some("ready")),
        (vec![bound(), made_on("n")], Some(r#"pv "v" node affinity doesn't match node "m""#)),
        (vec![changed(&json!({}), None)], Some(r#"provisioning failed for PVC "x""#)),
        (vec![gone(Kind::PersistentVolumeClaim, "default", "x")], Some(r#""x" not found"#)),
        (vec![gone(Kind::Node, "", "m")], Some(r#"failed to get node "m""#)),
    ] {
        let mut cluster = waiting();
        let mut results = changes.into_iter().map(|change| {
            cluster.apply(change);
            wait_result(&mut cluster)
        });
        match (results.find_map(|result| result), expected) {
            (Some(result), Some(expected)) => {
                assert!(result.contains(expected), "{result}")
            }
            (result, expected) => assert_eq!(result.as_deref(), expected),
        }
    }
}

#[test]
fn the_wait_ends_once_at_the_bind_timeout() {
    let mut cluster = waiting();
    assert_eq!(cluster.scheduler.next_due(), Some(Duration::from_secs(600)));
    cluster.now = Duration::from_secs(600);
    assert_eq!(
        wait_result(&mut cluster).unwrap(),
        r#"running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded"#
    );
    assert_eq!((wait_result(&mut cluster), cluster.scheduler.next_due()), (None, None));
}

#[test]
fn a_rejected_pod_is_woken_by_what_it_lacked() {
    let tracked = |is_set: bool| {
        change::<storage::CSIDriver>(
            json!({"metadata": {"name": DRIVER}, "spec": {"storageCapacity": is_set}}),
        )
    };
    let room = |size: &str| {
        change::<storage::CSIStorageCapacity>(json!({
            "metadata": {"name": "room"}, "storageClassName": "made", "capacity": size, "nodeTopology": {},
        }))
    };
    let attachment = change::<storage::VolumeAttachment>(json!({
        "metadata": {"name": "old"},
        "spec": {"attacher": DRIVER, "nodeName": "m", "source": {"persistentVolumeName": "old"}},
    }));
    let detached = Change::Delete(ObjectRef::new(Kind::VolumeAttachment, Key::new("", "old")));
    let mut single = claim_text("x", "made");
    single["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
    let (made, holder) = (|| claim("x", "made"), |claim| put(on("m", using("holder", &[claim]))));
    for (before, cure) in [
        (vec![], made()),
        (vec![claim("x", "later")], class("later", DRIVER)),
        (vec![claim("x", "local")], volume("v", "m", 2)),
        (vec![made(), tracked(true), room("1")], room("2")),
        (vec![made(), tracked(true)], tracked(false)),
        (vec![made(), limit(0)], limit(1)),
        (vec![made(), limit(1), claim("y", "made"), holder("y")], delete("holder")),
        (vec![made(), limit(1), volume("old", "m", 1), attachment], detached),
        (vec![change::<core::PersistentVolumeClaim>(single), holder("x")], delete("holder")),
    ] {
        let mut cluster = start(before);
        cluster.apply(put(with(using("a", &["x"]), |spec| spec.requests.cpu = 5000)));
        assert_eq!(cluster.run(), "a?", "{cure:?}");
        cluster.apply(claim("unrelated", "made"));
        assert_eq!(cluster.run(), "", "{cure:?}");
        cluster.apply(cure.clone());
        assert_eq!(cluster.run(), "a>m", "{cure:?}");
    }
}

#[test]
fn a_simulation_uses_up_volumes_and_attachments() {
    let claims = [("a", "local"), ("b", "local"), ("c", "made"), ("d", "made")];
    let mut cluster = start([volume("v", "m", 2), limit(2)]);
    for (name, class) in claims {
        cluster.apply(claim(name, class));
        cluster.apply(put(using(name, &[name])));
    }
    cluster.apply(Change::Delete(ObjectRef::new(Kind::Node, Key::new("", "n"))));
    let simulation = cluster.scheduler.simulate(|_| ());
    let left: Vec<_> = simulation.unplaced.iter().map(|each| &*each.pod.name).collect();
    assert_eq!(left, ["b", "d"]);
}

/// Node `m` has 9 cores, and `n` has 4.
fn start(changes: impl IntoIterator<Item = Change>) -> Cluster {
    let classes = [class("local", "kubernetes.io/no-provisioner"), class("made", DRIVER)];
    Cluster::new([add(node("m", 9)), add(node("n", 4))].into_iter().chain(classes).chain(changes))
}

/// A pod has asked for a volume on `m`, and the watch does not show that yet.
fn waiting() -> Cluster {
    let pod = with(using("a", &["x"]), |spec| spec.requests.cpu = 5000);
    let mut cluster = start([claim("x", "made"), put(pod.clone())]);
    assert_eq!((&*cluster.run(), &*writes(&cluster, "a")), ("a>m", "x@m"));
    cluster.scheduler.writes_ended(&pod, cluster.now);
    assert_eq!(wait_result(&mut cluster), None);
    cluster
}

fn wait_result(cluster: &mut Cluster) -> Option<String> {
    let prepared = cluster.scheduler.next_pre_bind_result(cluster.now)?;
    Some(prepared.failure.unwrap_or("ready".into()))
}

/// `volume=claim`, or `claim@node`.
fn writes(cluster: &Cluster, pod: &str) -> String {
    let writes = cluster.scheduler.pre_bind_writes(&using(pod, &[])).unwrap();
    let described = writes.iter().map(|(_, write)| match read(write) {
        Asked::Bind { volume, claim } => format!("{volume}={claim}"),
        Asked::Provision { claim, node } => format!("{claim}@{node}"),
    });
    described.collect::<Vec<_>>().join(" ")
}

/// What a write asks of the cluster.
enum Asked {
    Bind { volume: String, claim: String },
    Provision { claim: String, node: String },
}

/// Also checks that the write is conditional on the version that was seen, and can be read back.
fn read(Write { path, patch, proof, .. }: &Write) -> Asked {
    assert_eq!(patch["metadata"]["resourceVersion"], "1");
    let proof = patch.pointer(proof).unwrap().as_str().unwrap().to_owned();
    match path.strip_prefix("/api/v1/persistentvolumes/") {
        // These tests give each claim its name as its UID.
        Some(volume) => Asked::Bind { volume: volume.into(), claim: proof },
        None => {
            let claim = path.strip_prefix("/api/v1/namespaces/default/persistentvolumeclaims/");
            Asked::Provision { claim: claim.unwrap().into(), node: proof }
        }
    }
}

fn using(name: &str, claims: &[&str]) -> Pod {
    let volumes = claims.iter().map(|claim| Volume::Claim((*claim).into()));
    with(pod(name, 1, 0), |spec| spec.volumes = volumes.collect())
}

fn change<T: Convert + DeserializeOwned>(object: Value) -> Change {
    Change::Put(convert(serde_json::from_value::<T>(object).unwrap(), "default").object.unwrap())
}

fn class(name: &str, provisioner: &str) -> Change {
    change::<storage::StorageClass>(json!({
        "metadata": {"name": name},
        "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer",
    }))
}

/// Sets how many volumes the node `m` can attach.
fn limit(count: u32) -> Change {
    let driver = json!({"name": DRIVER, "nodeID": "m", "allocatable": {"count": count}});
    change::<storage::CSINode>(json!({"metadata": {"name": "m"}, "spec": {"drivers": [driver]}}))
}

fn claim(name: &str, class: &str) -> Change {
    change::<core::PersistentVolumeClaim>(claim_text(name, class))
}

fn claim_text(name: &str, class: &str) -> Value {
    json!({
        "metadata": {"name": name, "uid": name, "resourceVersion": "1"},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "2"}},
        },
    })
}

fn volume(name: &str, host: &str, bytes: u32) -> Change {
    volume_of("local", name, host, bytes)
}

fn volume_of(class: &str, name: &str, host: &str, bytes: u32) -> Change {
    change::<core::PersistentVolume>(volume_text(class, name, host, bytes))
}

fn volume_text(class: &str, name: &str, host: &str, bytes: u32) -> Value {
    let term = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [host]}]});
    json!({
        "metadata": {"name": name, "resourceVersion": "1"},
        "spec": {
            "storageClassName": class, "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": bytes.to_string()},
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    })
}
