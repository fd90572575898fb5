//! Claims in every state, the volumes and classes behind them, and disks that pods name themselves.

use serde_json::{Value, json};

use super::dice::Dice;
use super::snapshot::{HOSTNAME, Snapshot, ZONE, push};

const ZONAL: &str = "zonal.example.com";
const TRACKED: &str = "tracked.example.com";
const EBS: &str = "ebs.csi.aws.com";
const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";
pub const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const ZONES: [&str; 3] = ["a", "b", "c"];
const SIZES: [u64; 4] = [1 << 30, 1_500_000_000, 5 << 30, 20 << 30];

pub fn claims(dice: &mut Dice, snapshot: &mut Snapshot) {
    let nodes: Vec<_> = snapshot.nodes.iter().map(|it| it["metadata"]["name"].clone()).collect();
    let mut store = Store { dice, nodes, objects: Vec::new(), sizes: Vec::new() };
    store.classes();
    let mut shared = Vec::new();
    for _ in 0..store.dice.pick(&[1, 1, 2, 2, 3]) {
        shared.extend(store.mount(&mut snapshot.pending, 45));
    }
    let namespace = snapshot.namespace().to_owned();
    for pod in &mut snapshot.bound {
        if pod["metadata"]["namespace"] == namespace && store.dice.chance(12) {
            shared.pop().into_iter().for_each(|volume| push(&mut pod["spec"]["volumes"], volume));
        } else if store.dice.chance(45) {
            store.mount(pod, 85);
        }
    }
    for _ in 0..store.dice.between(0, 7) {
        store.free_volume();
    }
    store.attachments();
    snapshot.others.extend(store.objects);
}

pub fn disks(dice: &mut Dice, snapshot: &mut Snapshot) {
    let kinds = dice.some(1, 2, &["awsElasticBlockStore", "gcePersistentDisk", "iscsi", "rbd"]);
    for pod in snapshot.some_pods(dice, 70) {
        let (kind, id) = (dice.pick(&kinds), dice.pick(&["vol-1", "vol-1", "vol-2"]));
        let mut source = match kind {
            "awsElasticBlockStore" => json!({"volumeID": id}),
            "gcePersistentDisk" => json!({"pdName": id}),
            "iscsi" => {
                json!({"iqn": format!("iqn.2001-04.com.example:{id}"), "targetPortal": "san", "lun": 0})
            }
            _ => json!({"image": id, "monitors": dice.some(1, 2, &["one", "two", "three"])}),
        };
        source["readOnly"] = dice.chance(40).into();
        push(&mut pod["spec"]["volumes"], json!({"name": "disk", kind: source}));
    }
}

pub fn attach_limits(dice: &mut Dice, snapshot: &mut Snapshot) {
    for node in &mut snapshot.nodes {
        let driver = |dice: &mut Dice, name| {
            let count = dice.chance(85).then(|| dice.pick(&[0, 1, 1, 2, 2, 3]));
            json!({"name": name, "nodeID": "id", "allocatable": {"count": count}})
        };
        let names = dice.some(2, 4, &[ZONAL, TRACKED, EBS, "pd.csi.storage.gke.io"]);
        let drivers: Vec<_> = names.into_iter().map(|name| driver(dice, name)).collect();
        let name = node["metadata"]["name"].as_str().unwrap();
        let mut csi_node = storage("CSINode", name, json!({"spec": {"drivers": drivers}}));
        if dice.chance(50) {
            csi_node["metadata"]["annotations"] =
                json!({"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"});
            node["metadata"]["labels"][EBS_ZONE] = dice.pick(&ZONES).into();
        }
        snapshot.others.extend(dice.chance(92).then_some(csi_node));
    }
}

struct Store<'d> {
    dice: &'d mut Dice,
    nodes: Vec<Value>,
    objects: Vec<Value>,
    sizes: Vec<u64>,
}

impl Store<'_> {
    fn classes(&mut self) {
        for (name, provisioner, mode) in [
            ("local", "kubernetes.io/no-provisioner", "WaitForFirstConsumer"),
            ("zonal", ZONAL, "WaitForFirstConsumer"),
            ("tracked", TRACKED, "WaitForFirstConsumer"),
            ("in-tree", "kubernetes.io/aws-ebs", "WaitForFirstConsumer"),
            ("eager", ZONAL, "Immediate"),
        ] {
            let mut class = json!({"provisioner": provisioner, "volumeBindingMode": mode});
            if self.dice.chance(40) {
                let zones = json!({"key": ZONE, "values": self.dice.some(1, 2, &ZONES)});
                class["allowedTopologies"] = json!([{"matchLabelExpressions": [zones]}]);
            }
            self.objects.push(storage("StorageClass", name, class));
        }
        let driver = json!({"spec": {"storageCapacity": self.dice.chance(85)}});
        self.objects.push(storage("CSIDriver", TRACKED, driver));
        for index in 0..self.dice.between(0, 4) {
            let nodes = match self.dice.between(0, 9) {
                0 => Value::Null,
                1 => json!({}),
                _ => json!({"matchExpressions": [self.place()]}),
            };
            let mut size =
                |percent| self.dice.chance(percent).then(|| self.dice.pick(&SIZES).to_string());
            let fields = json!({
                "capacity": size(90), "maximumVolumeSize": size(30), "nodeTopology": nodes,
                "storageClassName": self.dice.pick(&["tracked", "tracked", "tracked", "zonal"]),
            });
            let mut capacity = storage("CSIStorageCapacity", &format!("room-{index}"), fields);
            capacity["metadata"]["namespace"] = "lab".into();
            self.objects.push(capacity);
        }
    }

    /// Gives the pod a claim, and returns the volume if another pod could name it too.
    fn mount(&mut self, pod: &mut Value, bound_percent: u32) -> Option<Value> {
        let own = format!("data-{}", self.objects.len());
        let (pod_name, namespace) = (&pod["metadata"]["name"], &pod["metadata"]["namespace"]);
        let is_ephemeral = self.dice.chance(18);
        let name = if is_ephemeral {
            format!("{}-{own}", pod_name.as_str().unwrap())
        } else {
            own.clone()
        };
        let mut claim = self.claim(&name, namespace, bound_percent);
        let mut volume = json!({"name": own, "persistentVolumeClaim": {"claimName": name}});
        if is_ephemeral {
            let spec =
                json!({"accessModes": ["ReadWriteOnce"], "resources": claim["spec"]["resources"]});
            volume = json!({"name": own, "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
            if !pod["spec"]["nodeName"].is_null() || self.dice.chance(92) {
                claim["metadata"]["ownerReferences"] = json!([{
                    "apiVersion": "v1", "kind": "Pod", "name": pod_name, "uid": "to-come",
                    "controller": true,
                }]);
            }
        }
        // Names are numbered by the count of objects. If the claim is left out, a CSIDriver takes
        // its place so that later names stay unique.
        let stand_in = storage("CSIDriver", &own, json!({"spec": {}}));
        self.objects.push(if self.dice.chance(97) { claim } else { stand_in });
        push(&mut pod["spec"]["volumes"], volume.clone());
        (!is_ephemeral).then_some(volume)
    }

    fn claim(&mut self, name: &str, namespace: &Value, bound_percent: u32) -> Value {
        let class = match self.dice.chance(4) {
            true => self.dice.pick(&["eager", "absent", ""]),
            false => self.dice.pick(&["local", "local", "zonal", "tracked", "tracked", "in-tree"]),
        };
        let mut claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {
                "storageClassName": class, "accessModes": self.modes(),
                "resources": {"requests": {"storage": self.dice.pick(&SIZES[..3]).to_string()}},
                "volumeMode": self.dice.chance(6).then_some("Block"),
                "selector": self.dice.chance(12).then(|| json!({"matchLabels": {"speed": "high"}})),
            },
        });
        let reference = json!({"namespace": namespace, "name": name});
        if self.dice.chance(bound_percent) {
            let mut volume = self.volume(class);
            (volume["spec"]["claimRef"], volume["status"]) = (reference, json!({"phase": "Bound"}));
            claim["spec"]["volumeName"] = volume["metadata"]["name"].clone();
            if self.dice.chance(97) {
                claim["metadata"]["annotations"] =
                    json!({"pv.kubernetes.io/bind-completed": "yes"});
            }
            claim["status"] = json!({"phase": if self.dice.chance(3) { "Lost" } else { "Bound" }});
            if self.dice.chance(4) {
                volume["metadata"]["name"] = format!("not-{name}").into();
            }
            self.objects.push(volume);
        } else if self.dice.chance(12) {
            let node = self.dice.pick(&self.nodes);
            claim["metadata"]["annotations"] = json!({"volume.kubernetes.io/selected-node": node});
        } else if self.dice.chance(15) {
            let mut promised = self.volume(class);
            promised["spec"]["claimRef"] = reference;
            self.objects.push(promised);
        }
        if self.dice.chance(2) {
            claim["metadata"]["deletionTimestamp"] = "2024-01-01T00:00:00Z".into();
        }
        claim
    }

    fn free_volume(&mut self) {
        let class = self.dice.pick(&["local", "local", "local", "zonal", "tracked"]);
        let mut volume = self.volume(class);
        match self.dice.between(0, 15) {
            0 => volume["status"]["phase"] = "Released".into(),
            1 => volume["metadata"]["deletionTimestamp"] = "2024-01-01T00:00:00Z".into(),
            2 => volume["spec"]["claimRef"] = json!({"namespace": "lab", "name": "another"}),
            3 => volume["spec"]["volumeMode"] = "Block".into(),
            _ => {}
        }
        self.objects.push(volume);
    }

    fn volume(&mut self, class: &str) -> Value {
        let name = format!("vol-{}", self.objects.len());
        let modes = if self.dice.chance(60) {
            json!(["ReadWriteOnce", "ReadWriteMany"])
        } else {
            self.modes()
        };
        // Among volumes of one size, kube-scheduler takes any.
        let size = (self.dice.pick(&SIZES)..).find(|size| !self.sizes.contains(size)).unwrap();
        self.sizes.push(size);
        let mut volume = json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name, "labels": {}},
            "spec": {
                "storageClassName": class, "accessModes": modes,
                "capacity": {"storage": size.to_string()},
            },
            "status": {"phase": "Available"},
        });
        let (field, source) = match class {
            "local" => ("hostPath", json!({"path": "/data"})),
            "in-tree" => ("awsElasticBlockStore", json!({"volumeID": format!("aws://a/{name}")})),
            "tracked" => ("csi", json!({"driver": TRACKED, "volumeHandle": name})),
            _ => ("csi", json!({"driver": ZONAL, "volumeHandle": name})),
        };
        volume["spec"][field] = source;
        if self.dice.chance(55) {
            let terms: Vec<_> = (0..self.dice.between(1, 2))
                .map(|_| json!({"matchExpressions": [self.place()]}))
                .collect();
            volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": terms}});
        }
        let labels = &mut volume["metadata"]["labels"];
        if self.dice.chance(30) {
            labels[self.dice.pick(&[ZONE, OLD_ZONE])] =
                self.dice.some(1, 2, &ZONES).join("__").into();
        }
        if self.dice.chance(60) {
            labels["speed"] = "high".into();
        }
        volume
    }

    fn attachments(&mut self) {
        let volumes = self.objects.iter().filter(|object| object["spec"]["csi"].is_object());
        let attached = volumes.filter(|_| self.dice.chance(35)).cloned().collect::<Vec<_>>();
        for volume in attached {
            let name = volume["metadata"]["name"].as_str().unwrap();
            let spec = json!({
                "attacher": volume["spec"]["csi"]["driver"], "nodeName": self.dice.pick(&self.nodes),
                "source": {"persistentVolumeName": name},
            });
            self.objects.push(storage("VolumeAttachment", name, json!({"spec": spec})));
        }
    }

    fn modes(&mut self) -> Value {
        json!([self.dice.pick(&[
            "ReadWriteOnce",
            "ReadWriteOnce",
            "ReadWriteMany",
            "ReadWriteOncePod"
        ])])
    }

    fn place(&mut self) -> Value {
        let (key, operator, values) = match self.dice.between(0, 5) {
            0 => ("disk", "NotIn", json!(["hdd"])),
            1 | 2 => (HOSTNAME, "In", json!(self.dice.some(1, 3, &self.nodes))),
            _ => (ZONE, "In", json!(self.dice.some(1, 2, &ZONES))),
        };
        json!({"key": key, "operator": operator, "values": values})
    }
}

pub fn storage(kind: &str, name: &str, mut object: Value) -> Value {
    object["apiVersion"] = "storage.k8s.io/v1".into();
    object["kind"] = kind.into();
    object["metadata"] = json!({"name": name});
    object
}
