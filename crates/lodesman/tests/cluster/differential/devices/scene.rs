//! A few nodes with random devices, claims that hold some of them, and a pod that asks for more.
//!
//! kube-scheduler 1.34 tries pools and slices in a random order, so a class usually has one slice
//! for each node. Scenes also keep clear of what 1.34 gets wrong behind its gates: it ignores
//! `distinctAttribute`, keeps a partition's counters after a taint or a constraint refuses it, and
//! checks the capacity of the wrong device if a slice has several.

use serde_json::{Value, json};

use crate::differential::dice::Dice;
use crate::differential::snapshot::{HOSTNAME, ZONE, push};

const SCENE: &str = "example.com/scene";

pub struct Scene {
    pub seed: u64,
    /// The pod's name, and the start of every other name.
    pub name: String,
    pub pod: Value,
    pub claims: Vec<Value>,
    /// Whether kube-scheduler's choice of devices is always the same.
    pub has_one_order: bool,
    others: Vec<Value>,
    has_newer_gates: bool,
    is_partitioned: bool,
}

impl Scene {
    pub fn new(seed: u64, has_newer_gates: bool) -> Self {
        let (dice, name) = (&mut Dice::new(seed), format!("s{seed}"));
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"},
            "spec": {"nodeSelector": {SCENE: name}, "containers": [{"name": "main", "image": "plain"}]},
        });
        let mut scene = Self {
            seed,
            name,
            pod,
            claims: Vec::new(),
            has_one_order: has_newer_gates || dice.chance(88),
            others: Vec::new(),
            has_newer_gates,
            is_partitioned: has_newer_gates && dice.chance(35),
        };
        scene.add_classes(dice);
        let nodes = Vec::from_iter((0..dice.between(2, 4)).map(|it| format!("s{seed}-n{it}")));
        nodes.iter().for_each(|node| scene.add_node(dice, node));
        scene.add_network(dice, &nodes);
        (0..dice.pick(&[1, 1, 2])).for_each(|index| scene.add_claim(dice, index));
        if has_newer_gates && !scene.is_partitioned && dice.chance(30) {
            let selector = json!({"driver": scene.driver("gpu"), "device": "d0"});
            let spec = json!({"deviceSelector": selector, "taint": taint(dice)});
            let mut rule = object("DeviceTaintRule", &scene.name, spec);
            rule["apiVersion"] = "resource.k8s.io/v1alpha3".into();
            scene.others.push(rule);
        }
        scene
    }

    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.others.iter().chain(&self.claims).chain([&self.pod])
    }

    pub fn manifest(&self) -> String {
        let labels = json!({"resource.kubernetes.io/admin-access": "true"});
        let metadata = json!({"name": "default", "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let documents = Vec::from_iter(self.objects().chain([&namespace]).map(Value::to_string));
        // Kubernetes 1.34 serves taint rules in an older version than manifests are read in.
        documents.join("\n---\n").replace("/v1alpha3", "/v1")
    }

    /// It is also the name of the class of its devices.
    fn driver(&self, sort: &str) -> String {
        format!("{sort}.{}.example.com", self.name)
    }

    /// A `gpu` is on a node, a `disk` is on the network, and a `link` is shared by capacity.
    fn sorts(&self) -> &'static [&'static str] {
        if self.has_newer_gates { &["gpu", "disk", "link"] } else { &["gpu", "disk"] }
    }

    fn add_classes(&mut self, dice: &mut Dice) {
        for sort in self.sorts() {
            let driver = self.driver(sort);
            let mut spec = json!({"selectors": [cel(&format!("device.driver == '{driver}'"))]});
            if dice.chance(30) {
                spec["config"] =
                    json!([{"opaque": {"driver": driver, "parameters": {"of": sort}}}]);
            }
            self.others.push(object("DeviceClass", &driver, spec));
        }
    }

    fn add_node(&mut self, dice: &mut Dice, node: &str) {
        let labels = json!({SCENE: self.name, HOSTNAME: node, ZONE: dice.pick(&["a", "a", "b"])});
        self.others.push(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": node, "labels": labels},
            "status": {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}},
        }));
        if dice.chance(92) {
            self.add_gpus(dice, node, node);
        }
        if !self.has_one_order {
            self.add_gpus(dice, node, &format!("{node}-more"));
        }
        if self.has_newer_gates && dice.chance(85) {
            self.add_link(dice, node);
        }
    }

    fn add_gpus(&mut self, dice: &mut Dice, node: &str, pool: &str) {
        let count = if self.has_one_order { dice.between(2, 7) } else { dice.between(1, 3) };
        let mut slice = self.slice("gpu", pool, self.devices(dice, count));
        slice["spec"]["nodeName"] = node.into();
        if dice.chance(15) {
            let mut outdated = slice.clone();
            outdated["metadata"]["name"] = format!("{pool}-outdated").into();
            outdated["spec"]["pool"]["generation"] = 1.into();
            outdated["spec"]["devices"] = self.devices(dice, 8).into();
            self.others.push(outdated);
        }
        if self.is_partitioned {
            let counters = |amount| json!({"memory": {"value": format!("{amount}Gi")}});
            let sets = ["x", "y"].map(|name| json!({"name": name, "counters": counters(4)}));
            slice["spec"]["sharedCounters"] = json!(sets);
            for device in slice["spec"]["devices"].as_array_mut().unwrap() {
                let (set, amount) = (dice.pick(&["x", "y"]), dice.pick(&[1, 1, 2, 2, 4]));
                device["consumesCounters"] =
                    json!([{"counterSet": set, "counters": counters(amount)}]);
            }
        } else if dice.chance(6) {
            slice["spec"]["pool"]["resourceSliceCount"] = 2.into();
        }
        self.others.push(slice);
        let most_held = if self.is_partitioned { 1 } else { 2 };
        for index in dice.some(0, most_held, &Vec::from_iter(0..count)) {
            self.hold("gpu", pool, index, &json!({"adminAccess": dice.chance(15).then_some(true)}));
        }
    }

    fn add_link(&mut self, dice: &mut Dice, node: &str) {
        let policy = dice.pick(&[
            Value::Null,
            json!({"default": "2Gi", "validValues": ["2Gi", "4Gi"]}),
            json!({"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi", "max": "5Gi"}}),
            json!({"default": "2Gi", "validRange": {"min": "2Gi"}}),
        ]);
        let mut link = self.devices(dice, 1).remove(0);
        link["allowMultipleAllocations"] = true.into();
        link["taints"].take();
        link["capacity"] = json!({"memory": {"value": "8Gi", "requestPolicy": policy}});
        let mut slice = self.slice("link", node, vec![link]);
        slice["spec"]["nodeName"] = node.into();
        self.others.push(slice);
        if dice.chance(50) {
            let consumed = json!({"memory": dice.pick(&["2Gi", "4Gi", "7Gi"])});
            let share = "00000000-0000-4000-8000-000000000001";
            self.hold("link", node, 0, &json!({"shareID": share, "consumedCapacity": consumed}));
        }
    }

    fn add_network(&mut self, dice: &mut Dice, nodes: &[String]) {
        let count = dice.between(2, 5);
        let mut slice = self.slice("disk", &self.name, self.devices(dice, count));
        let set_reach = |dice: &mut Dice, holder: &mut Value| {
            let zones = dice.some(1, 2, &["a", "b"]);
            let term =
                json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": zones}]});
            match dice.between(0, 5) {
                0 => holder["nodeName"] = dice.pick(nodes).into(),
                1 | 2 => holder["allNodes"] = true.into(),
                _ => holder["nodeSelector"] = json!({"nodeSelectorTerms": [term]}),
            }
        };
        if self.has_newer_gates && dice.chance(50) {
            slice["spec"]["perDeviceNodeSelection"] = true.into();
            for device in slice["spec"]["devices"].as_array_mut().unwrap() {
                set_reach(dice, device);
                device["bindsToNode"] = dice.chance(20).into();
            }
        } else {
            set_reach(dice, &mut slice["spec"]);
        }
        self.others.push(slice);
        if dice.chance(30) {
            self.hold("disk", &self.name.clone(), 0, &json!({}));
        }
    }

    fn slice(&self, sort: &str, pool: &str, devices: Vec<Value>) -> Value {
        let whole = json!({"name": pool, "generation": 2, "resourceSliceCount": 1});
        let spec =
            json!({"driver": self.driver(sort), "pool": whole, "devices": Value::from(devices)});
        object("ResourceSlice", &format!("{pool}-{sort}"), spec)
    }

    fn devices(&self, dice: &mut Dice, count: usize) -> Vec<Value> {
        let device = |index| {
            let mut attributes = json!({
                "model": {"string": dice.pick(&["a100", "a100", "h100"])},
                "firmware": {"version": dice.pick(&["1.2.0", "1.10.0", "2.0.0-rc.1"])},
            });
            if dice.chance(92) {
                attributes["example.com/numa"] = json!({"int": dice.between(0, 1)});
            }
            let capacity = json!({"memory": {"value": dice.pick(&["16Gi", "40Gi", "80G"])}});
            let mut device = json!({"name": format!("d{index}"), "attributes": attributes, "capacity": capacity});
            if self.has_newer_gates && !self.is_partitioned && dice.chance(15) {
                device["taints"] = json!([taint(dice)]);
            }
            device
        };
        (0..count).map(device).collect()
    }

    /// Adds a claim that is allocated the device.
    fn hold(&mut self, sort: &str, pool: &str, index: usize, details: &Value) {
        let (driver, mut result) = (self.driver(sort), details.clone());
        let request = json!({"name": "r", "exactly": {"deviceClassName": driver}});
        let name = format!("{pool}-{sort}-{index}");
        let mut claim = object("ResourceClaim", &name, json!({"devices": {"requests": [request]}}));
        (result["request"], result["driver"]) = ("r".into(), driver.into());
        (result["pool"], result["device"]) = (pool.into(), format!("d{index}").into());
        claim["status"] = json!({"allocation": {"devices": {"results": [result]}}});
        self.others.push(claim);
    }

    fn add_claim(&mut self, dice: &mut Dice, index: usize) {
        let (mut devices, mut names) = (json!({}), Vec::new());
        for index in 0..dice.pick(&[1, 1, 2, 2, 3]) {
            let name = format!("r{index}");
            let mut request = json!({"name": name});
            if dice.chance(25) {
                for index in 0..dice.between(2, 3) {
                    let mut option = self.wish(dice, false);
                    option["name"] = format!("o{index}").into();
                    push(&mut request["firstAvailable"], option);
                    names.push(format!("{name}/o{index}"));
                }
            } else {
                request["exactly"] = self.wish(dice, true);
            }
            push(&mut devices["requests"], request);
            names.push(name);
        }
        if !self.is_partitioned && dice.chance(40) {
            let model = format!("{}/model", self.driver("gpu"));
            let attribute = dice.pick(&["example.com/numa", "example.com/numa", &model]);
            let covered = dice.some(0, 2, &names);
            devices["constraints"] = json!([{"matchAttribute": attribute, "requests": covered}]);
        }
        if dice.chance(30) {
            let opaque = json!({"driver": self.driver("gpu"), "parameters": {"of": "claim"}});
            devices["config"] = json!([{"opaque": opaque, "requests": dice.some(0, 2, &names)}]);
        }
        let name = format!("{}-c{index}", self.name);
        push(
            &mut self.pod["spec"]["resourceClaims"],
            json!({"name": name, "resourceClaimName": name}),
        );
        self.claims.push(object("ResourceClaim", &name, json!({"devices": devices})));
    }

    fn wish(&self, dice: &mut Dice, is_exact: bool) -> Value {
        let sort = if dice.chance(50) { "gpu" } else { dice.pick(self.sorts()) };
        let driver = self.driver(sort);
        let mut wish = json!({"deviceClassName": driver});
        if sort == "link" {
            let amount = dice.pick(&["1Gi", "1500Mi", "3Gi", "4Gi", "6Gi"]);
            wish["capacity"] =
                json!(dice.chance(80).then(|| json!({"requests": {"memory": amount}})));
            return wish;
        }
        if is_exact && dice.chance(10) {
            wish["allocationMode"] = "All".into();
        } else if dice.chance(35) {
            wish["count"] = dice.pick(&[2, 2, 3]).into();
        }
        if is_exact && dice.chance(12) {
            wish["adminAccess"] = true.into();
        }
        if self.has_newer_gates && dice.chance(35) {
            wish["tolerations"] = dice.pick(&[
                json!([{"operator": "Exists"}]),
                json!([{"key": "hot", "operator": "Equal", "value": "very"}]),
                json!([{"key": "hot", "operator": "Exists", "effect": "NoExecute"}]),
            ]);
        }
        let (own, memory) = (
            format!("device.attributes['{driver}']"),
            format!("device.capacity['{driver}'].memory"),
        );
        let expressions = [
            format!("{own}.model == 'a100'"),
            format!("{own}.model.startsWith('h')"),
            format!("{own}.firmware.isGreaterThan(semver('1.9.0'))"),
            format!("{memory}.compareTo(quantity('40Gi')) >= 0"),
            "device.attributes['example.com'].?numa.orValue(0) == 0".into(),
            // This one fails on a device that lacks the attribute, if the search gets to it.
            "device.attributes['example.com'].numa == 1".into(),
        ];
        if dice.chance(40) {
            let usable = expressions.len() - usize::from(!self.has_one_order);
            wish["selectors"] = json!([cel(&dice.pick(&expressions[..usable]))]);
        }
        wish
    }
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let mut object =
        json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}});
    if kind == "ResourceClaim" {
        object["metadata"]["namespace"] = "default".into();
    }
    object["spec"] = spec;
    object
}

fn cel(expression: &str) -> Value {
    json!({"cel": {"expression": expression}})
}

fn taint(dice: &mut Dice) -> Value {
    let (value, effect) = (dice.pick(&["very", "rather"]), dice.pick(&["NoSchedule", "NoExecute"]));
    json!({"key": "hot", "value": value, "effect": effect})
}
