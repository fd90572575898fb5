//! Snapshots with a volume of each in-tree plugin, such as AWS EBS. They check that we translate
//! such a volume to its CSI driver as kube-scheduler does.

use serde_json::{Value, json};

use super::snapshot::{PENDING, Snapshot, ZONE};
use super::volumes::{OLD_ZONE, storage};

const HOME: &str = "europe-west1-b";

#[derive(Clone, Copy)]
struct Plugin {
    name: &'static str,
    driver: &'static str,
    zone_label: &'static str,
    field: &'static str,
    /// Builds the volume's source from a disk's name.
    source: fn(&str) -> Value,
}

const EBS: Plugin = Plugin {
    name: "aws-ebs",
    driver: "ebs.csi.aws.com",
    zone_label: "topology.ebs.csi.aws.com/zone",
    field: "awsElasticBlockStore",
    source: |disk| json!({"volumeID": format!("aws://{HOME}/vol-{disk}")}),
};
const GCE: Plugin = Plugin {
    name: "gce-pd",
    driver: "pd.csi.storage.gke.io",
    zone_label: "topology.gke.io/zone",
    field: "gcePersistentDisk",
    source: |disk| json!({"pdName": disk}),
};
const CINDER: Plugin = Plugin {
    name: "cinder",
    driver: "cinder.csi.openstack.org",
    zone_label: "topology.cinder.csi.openstack.org/zone",
    field: "cinder",
    source: |disk| json!({"volumeID": disk}),
};
const PORTWORX: Plugin = Plugin {
    name: "portworx-volume",
    driver: "pxd.portworx.com",
    zone_label: "topology.portworx.io/zone",
    field: "portworxVolume",
    ..CINDER
};
const AZURE: Plugin = Plugin {
    name: "azure-disk",
    driver: "disk.csi.azure.com",
    zone_label: "topology.disk.csi.azure.com/zone",
    field: "azureDisk",
    source: |disk| json!({"diskName": disk, "diskURI": azure_uri(disk), "kind": "Managed"}),
};
const AZURE_BLOB: Plugin = Plugin {
    source: |disk| json!({"diskName": disk, "diskURI": "https://blobs.invalid/disk.vhd"}),
    ..AZURE
};

/// Each case has a name, a snapshot, and the names of its feasible nodes.
pub fn cases() -> Vec<(String, Snapshot, &'static str)> {
    let gce = |place| format!("projects/UNSPECIFIED/{place}/disks/data");
    let (zonal, anywhere) = ("home sharing unmigrated", "away home sharing unmigrated");
    let two_zones = format!("{HOME}__europe-west1-c");
    let cases = [
        (EBS, (OLD_ZONE, HOME), "vol-data".into(), zonal),
        (GCE, (OLD_ZONE, HOME), gce("zones/europe-west1-b"), zonal),
        (GCE, (ZONE, &two_zones), gce("regions/europe-west1"), zonal),
        (GCE, (ZONE, ""), gce("zones/UNSPECIFIED"), anywhere),
        (CINDER, (ZONE, HOME), "data".into(), zonal),
        (AZURE, (ZONE, HOME), azure_uri("data"), anywhere),
        (PORTWORX, (ZONE, HOME), "data".into(), "away home sharing unmigrated unmigrated-full"),
    ];
    let mut cases = Vec::from_iter(cases.map(|(plugin, label, handle, feasible)| {
        (format!("{} with {label:?}", plugin.name), plugin.snapshot(label, &handle), feasible)
    }));
    // No driver attaches it, and kube-scheduler gives up on the pod at a node that has migrated.
    let mut blob = AZURE_BLOB.snapshot((ZONE, HOME), "data");
    blob.nodes.retain(|node| node["metadata"]["name"].as_str().unwrap().starts_with("unmigrated"));
    cases.push(("an unmanaged azure-disk".into(), blob, "unmigrated unmigrated-full"));
    cases
}

impl Plugin {
    /// The pod's volume has the `label`, and is the disk that the driver knows as `handle`.
    /// Every node can attach one disk.
    fn snapshot(self, label: (&str, &str), handle: &str) -> Snapshot {
        let mut snapshot = Snapshot {
            nodes: Vec::new(),
            bound: Vec::new(),
            pending: Value::Null,
            others: Vec::new(),
            profile: json!({"schedulerName": "default-scheduler"}),
        };
        let mut mount = |name: &str, mut spec: Value| {
            spec["capacity"] = json!({"storage": "1Gi"});
            spec["accessModes"] = json!(["ReadWriteOnce"]);
            snapshot.others.extend([
                json!({
                    "apiVersion": "v1", "kind": "PersistentVolume",
                    "metadata": {"name": name, "labels": {label.0: label.1}}, "spec": spec,
                }),
                bound_claim(name),
            ]);
            json!({"name": "data", "persistentVolumeClaim": {"claimName": name}})
        };
        let csi = |handle| json!({"csi": {"driver": self.driver, "volumeHandle": handle}});
        snapshot.pending = pod(PENDING, mount("data", json!({self.field: (self.source)("data")})));
        let inline = json!({"name": "data", self.field: (self.source)("inline")});
        for (name, zone, volume) in [
            ("home", HOME, None),
            ("away", "europe-west1-d", None),
            ("sharing", HOME, Some(mount("same", csi(handle)))),
            ("full", HOME, Some(inline)),
            ("unmigrated", "", None),
            ("unmigrated-full", "", Some(mount("other", csi("other")))),
        ] {
            snapshot.nodes.push(json!({
                "apiVersion": "v1", "kind": "Node",
                "metadata": {"name": name, "labels": {self.zone_label: zone}},
                "status": {"allocatable": {"cpu": "4", "memory": "4Gi", "pods": "110"}},
            }));
            let driver = json!({"name": self.driver, "nodeID": "id", "allocatable": {"count": 1}});
            let mut csi_node = storage("CSINode", name, json!({"spec": {"drivers": [driver]}}));
            if !zone.is_empty() {
                csi_node["metadata"]["annotations"] = json!({
                    "storage.alpha.kubernetes.io/migrated-plugins": format!("kubernetes.io/{}", self.name),
                });
            }
            snapshot.others.push(csi_node);
            snapshot.bound.extend(volume.map(|volume| {
                let mut pod = pod(name, volume);
                pod["spec"]["nodeName"] = name.into();
                pod
            }));
        }
        snapshot
    }
}

fn azure_uri(disk: &str) -> String {
    format!("/subscriptions/id/resourceGroups/group/providers/Microsoft.Compute/disks/{disk}")
}

/// A claim that is bound to the volume of the same name.
fn bound_claim(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name, "namespace": "lab",
            "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
        },
        "spec": {
            "volumeName": name, "storageClassName": "", "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
        },
    })
}

fn pod(name: &str, volume: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "lab"},
        "spec": {"containers": [{"name": "main", "image": "plain"}], "volumes": [volume]},
    })
}
