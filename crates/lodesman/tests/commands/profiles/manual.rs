//! The configurations in the manual and the examples load cleanly, and do what is said of them.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use super::{file, read, run};

const GPU: &str = "nvidia.com/gpu";

/// Every configuration that is shown, with the path of its page or file.
fn shown() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = ["", "docs", "examples/scheduling"].map(|it| fs::read_dir(root.join(it)).unwrap());
    let mut all = Vec::new();
    for path in files.into_iter().flatten().map(|entry| entry.unwrap().path()) {
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let text = || fs::read_to_string(&path).unwrap();
        let blocks = match name.rsplit_once('.') {
            // Its example enables a plugin that the reader has yet to write.
            Some(("CONTRIBUTING", _)) => continue,
            Some((_, "md")) => (text().split("```yaml\n").skip(1))
                .map(|rest| rest.split("```").next().unwrap().to_owned())
                .collect(),
            Some((_, "yaml")) => vec![text()],
            _ => continue,
        };
        for block in blocks {
            if block.contains("kind: KubeSchedulerConfiguration") {
                all.push((name.to_owned(), block));
            } else if block.starts_with("profiles:") {
                all.push((name.to_owned(), file("v1", &block)));
            }
        }
    }
    all
}

/// The configurations that contain `text`. There is at least one.
fn shown_with(text: &str) -> Vec<(String, String)> {
    let found = Vec::from_iter(shown().into_iter().filter(|(_, config)| config.contains(text)));
    assert!(!found.is_empty(), "no configuration has {text:?}");
    found
}

/// Every configuration that packs all resources, with the name of the profile that does so.
fn packers() -> Vec<(String, String, &'static str)> {
    let named = shown_with("{type: MostAllocated}").into_iter().map(|(page, config)| {
        let profile = if config.contains("packer") { "packer" } else { "default-scheduler" };
        (page, config, profile)
    });
    named.collect()
}

fn nodes(prefix: &str, count: usize, cores: u32, gpus: u32) -> Vec<Value> {
    let node = |index: usize| {
        let name = format!("{prefix}-{index}");
        let zone = format!("zone-{}", index % 3);
        let labels = json!({"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone});
        let room =
            json!({"cpu": cores, "memory": format!("{}Gi", cores * 4), "pods": 110, GPU: gpus});
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "status": {"allocatable": room},
        })
    };
    (0..count).map(node).collect()
}

fn deployment(name: &str, replicas: u32, profile: &str, limits: &Value) -> Value {
    let container = json!({"name": "main", "image": "app", "resources": {"limits": limits}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"schedulerName": profile, "containers": [container]},
            },
        },
    })
}

fn small() -> Value {
    json!({"cpu": "100m", "memory": "128Mi"})
}

fn answer(command: &str, config: &str, objects: &[Value]) -> Value {
    let path = tempfile::NamedTempFile::new().unwrap();
    fs::write(&path, config).unwrap();
    let manifest = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let run = run(&format!("{command} -f - -o json --config {}", path.path().display()), &manifest);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    run.json()
}

/// How many pods of `workload` go to each node that gets any.
fn placed(config: &str, nodes: &[Value], workload: Value) -> BTreeMap<String, usize> {
    let forecast = answer("simulate", config, &[nodes, &[workload]].concat());
    let mut counts = BTreeMap::new();
    for each in forecast["placed"].as_array().unwrap() {
        *counts.entry(each["node"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    counts
}

fn counts(placed: &BTreeMap<String, usize>) -> Vec<usize> {
    let mut counts = Vec::from_iter(placed.values().copied());
    counts.sort_unstable();
    counts
}

#[test]
fn each_loads_without_a_warning() {
    let all = shown();
    assert!(all.len() >= 9, "{all:#?}");
    for (page, config) in all {
        assert_eq!(read(&config).1, [], "{page}\n{config}");
    }
}

#[test]
fn a_packer_fills_one_node_before_the_next_whatever_the_size_of_nodes_and_cluster() {
    for (page, config, profile) in packers() {
        for (count, cores, replicas, expected) in [
            (6, 4, 12, &[12][..]),
            (6, 96, 12, &[12]),
            (6, 2, 50, &[10, 20, 20]),
            (300, 4, 12, &[12]),
        ] {
            let workload = deployment("web", replicas, profile, &small());
            let placed = placed(&config, &nodes("node", count, cores, 0), workload);
            assert_eq!(counts(&placed), expected, "{page}: {count} nodes of {cores} cores");
        }
    }
}

#[test]
fn a_packer_still_spreads_the_pods_that_ask_for_it() {
    for (page, config, profile) in packers() {
        let mut workload = deployment("web", 6, profile, &small());
        workload["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([{
            "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone",
            "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "web"}},
        }]);
        assert_eq!(counts(&placed(&config, &nodes("node", 6, 4, 0), workload)), [2; 3], "{page}");
    }
}

#[test]
fn the_spreader_uses_every_node() {
    for (page, config) in shown_with("schedulerName: spreader") {
        let workload = deployment("web", 12, "spreader", &small());
        assert_eq!(counts(&placed(&config, &nodes("node", 6, 4, 0), workload)), [2; 6], "{page}");
    }
}

#[test]
fn gpus_are_packed_while_other_pods_spread_over_the_nodes_without_any() {
    for (page, config) in shown_with("schedulerName: gpu-packer") {
        let (plain, with_gpus) = (nodes("plain", 3, 8, 0), nodes("gpu", 3, 32, 8));
        let all = [plain, with_gpus.clone()].concat();
        let training = json!({"cpu": 4, "memory": "16Gi", GPU: 1});
        let packed = placed(&config, &all, deployment("train", 10, "gpu-packer", &training));
        assert_eq!(counts(&packed), [2, 8], "{page}");

        let web =
            |count| deployment("web", count, "gpu-packer", &json!({"cpu": 1, "memory": "4Gi"}));
        let spread = placed(&config, &all, web(12));
        assert_eq!(counts(&spread), [4; 3], "{page}");
        assert!(spread.keys().all(|node| node.starts_with("plain")), "{page}: {spread:?}");
        assert_eq!(counts(&placed(&config, &with_gpus, web(12))), [4; 3], "{page}");
    }
}

#[test]
fn the_changed_defaults_double_one_weight_and_keep_a_filter() {
    for (page, config) in shown_with("ImageLocality") {
        let profile = &answer_of_profiles(&config)["profiles"]["default-scheduler"];
        let find = |point: &str, name: &str| {
            profile[point].as_array().unwrap().iter().find(|each| each["name"] == name)
        };
        assert_eq!(find("score", "ImageLocality").unwrap()["weight"], 2, "{page}");
        assert!(find("score", "TaintToleration").is_none(), "{page}");
        assert!(find("filter", "TaintToleration").is_some(), "{page}");
    }
}

fn answer_of_profiles(config: &str) -> Value {
    run("profiles --config app.yaml -o json", config).json()
}

#[test]
fn revision_spread_does_not_count_the_old_pods() {
    let pod = |name: &str, revision: &str, node: Option<&str>| {
        let constraint = json!({
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}},
        });
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "labels": {"app": "web", "pod-template-hash": revision}},
            "spec": {
                "nodeName": node, "containers": [{"name": "main"}],
                "topologySpreadConstraints": [constraint],
            },
        })
    };
    let mut objects = nodes("node", 2, 4, 0);
    objects.extend([pod("old", "1", Some("node-0")), pod("new", "2", None)]);
    let feasible = |config: &str| answer("explain pod new", config, &objects)["feasible"].take();
    assert_eq!(feasible(&file("v1", "")), json!(["node-1"]));
    for (page, config) in shown_with("RevisionSpread") {
        assert_eq!(feasible(&config), json!(["node-0", "node-1"]), "{page}");
    }
}

#[test]
fn a_shape_scores_existing_volumes_or_else_free_space() {
    let host = |node: &str| json!({"kubernetes.io/hostname": node});
    let object = |version: &str, kind: &str, name: &str, mut fields: Value| {
        (fields["apiVersion"], fields["kind"]) = (version.into(), kind.into());
        fields["metadata"] = json!({"name": name});
        fields
    };
    let storage = |kind, name, fields| object("storage.k8s.io/v1", kind, name, fields);
    let space = |node, size: &str| {
        let fields = json!({
            "storageClassName": "fast", "capacity": size, "maximumVolumeSize": "10Gi",
            "nodeTopology": {"matchLabels": host(node)},
        });
        storage("CSIStorageCapacity", node, fields)
    };
    let term = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-2"]});
    let volume = json!({"status": {"phase": "Available"}, "spec": {
        "storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "40Gi"},
        "local": {"path": "/disk"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}},
    }});
    let claim = json!({"spec": {
        "storageClassName": "fast", "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "10Gi"}},
    }});
    let pod = json!({"spec": {
        "containers": [{"name": "main"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }});
    let class = json!({"provisioner": "example.com", "volumeBindingMode": "WaitForFirstConsumer"});
    let mut objects = nodes("node", 3, 4, 0);
    objects.extend([
        storage("StorageClass", "fast", class),
        storage("CSIDriver", "example.com", json!({"spec": {"storageCapacity": true}})),
        space("node-0", "20Gi"),
        space("node-1", "100Gi"),
        object("v1", "PersistentVolume", "disk", volume),
        object("v1", "PersistentVolumeClaim", "data", claim),
        object("v1", "Pod", "db", pod),
    ]);
    let scores = |config: &str| {
        let found = answer("explain pod db", config, &objects);
        ["node-0", "node-1", "node-2"]
            .map(|node| found["pluginScores"][node]["VolumeBinding"].as_i64())
    };
    assert_eq!(scores(&file("v1", "")), [None; 3]);
    let empty =
        file("v1", "profiles: [{pluginConfig: [{name: VolumeBinding, args: {shape: []}}]}]");
    for (page, config) in shown_with("VolumeBinding").into_iter().chain([("empty".into(), empty)]) {
        assert_eq!(scores(&config), [50, 90, 75].map(Some), "{page}");
    }
}
