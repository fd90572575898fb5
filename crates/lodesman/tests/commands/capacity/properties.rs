//! Checks each answer on random clusters, by a plain simulation of what it claims.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

use super::{ZONE, ask, budget, deployment, node, one_per_node, running, workload};

const SEEDS: std::ops::Range<u64> = 0..25;
const APPS: [&str; 3] = ["api", "cache", "web"];

struct Sample {
    /// Each node's zone and cores. The nodes are named `n0`, `n1` and so on.
    nodes: Vec<(&'static str, u32)>,
    /// The replicas, cores and rules of each of [`APPS`].
    apps: Vec<(u64, u32, Value)>,
}

impl Sample {
    fn new(seed: u64, most_replicas: u64) -> Self {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let nodes = (0..rng.random_range(4..9))
            .map(|number| (["east", "west"][number % 2], rng.random_range(5..12)))
            .collect();
        let app = |app: &str| {
            let spread = json!({
                "topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": app}},
            });
            let rules = match rng.random_range(0..6) {
                0 => one_per_node(app),
                1 => json!({"topologySpreadConstraints": [spread]}),
                2 => json!({"nodeSelector": {ZONE: "east"}}),
                _ => json!({}),
            };
            (rng.random_range(1..=most_replicas), rng.random_range(1..4), rules)
        };
        Self { nodes, apps: APPS.map(app).into() }
    }

    fn objects(&self) -> Vec<Value> {
        let nodes = self.nodes.iter().enumerate();
        let nodes = nodes.map(|(number, (zone, cpu))| node(&format!("n{number}"), zone, *cpu));
        let apps = (APPS.iter().zip(&self.apps))
            .map(|(app, (replicas, cpu, rules))| deployment(app, *replicas, *cpu, rules.clone()));
        nodes.chain([workload("DaemonSet", "agent", 0, 1, json!({}))]).chain(apps).collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn left_over(objects: &[Value]) -> usize {
    list(&ask("", objects)["unplaced"]).iter().map(|group| list(&group["pods"]).len()).sum()
}

#[test]
fn the_headroom_fits_and_one_replica_more_does_not() {
    let mut all = 0;
    for seed in SEEDS {
        let mut sample = Sample::new(seed, 4);
        let before = left_over(&sample.objects());
        let headroom =
            ask("--headroom deploy/web", &sample.objects())["headroom"].as_u64().unwrap();
        sample.apps[2].0 += headroom;
        assert_eq!(left_over(&sample.objects()), before, "seed {seed}");
        sample.apps[2].0 += 1;
        assert_eq!(left_over(&sample.objects()), before + 1, "seed {seed}");
        all += headroom;
    }
    assert!(all > 50, "{all}");
}

#[test]
fn the_nodes_to_add_place_everything_and_one_fewer_does_not() {
    let mut all = 0;
    for seed in SEEDS {
        let mut sample = Sample::new(seed, 16);
        let (model, size) = (sample.nodes[0], sample.nodes.len());
        let answer = ask("--grow n0", &sample.objects())["nodesToAdd"].as_u64();
        let mut left_with = |added: u64| {
            sample.nodes.resize(size + added as usize, model);
            left_over(&sample.objects())
        };
        match answer {
            Some(nodes) => {
                assert_eq!(left_with(nodes), 0, "seed {seed}");
                assert!(nodes == 0 || left_with(nodes - 1) > 0, "seed {seed}");
                all += nodes;
            }
            None => assert!(left_with(50) > 0, "seed {seed}"),
        }
    }
    assert!(all > 25, "{all}");
}

#[test]
fn the_removable_nodes_can_all_go_within_the_budget() {
    let mut all = 0;
    for seed in SEEDS {
        let sample = Sample::new(seed, 5);
        let mut objects = sample.objects();
        objects.retain(|object| object["kind"] != "Deployment");
        for each in list(&ask("", &sample.objects())["placed"]) {
            let (app, number) =
                each["pod"].as_str().unwrap()["default/".len()..].split_once('-').unwrap();
            let (_, cpu, rules) = &sample.apps[APPS.iter().position(|it| *it == app).unwrap()];
            let node = each["node"].as_str().unwrap();
            objects.push(running("ReplicaSet", app, number, *cpu, node, rules.clone()));
        }
        objects.push(budget("api", 1));

        let answer = ask("--shrink", &objects);
        let gone = list(&answer["removableNodes"]);
        objects.retain(|object| !gone.contains(&object["metadata"]["name"]));
        let mut evicted_from_api = 0;
        for pod in objects.iter_mut().filter(|it| gone.contains(&it["spec"]["nodeName"])) {
            pod["spec"]["nodeName"] = json!("");
            evicted_from_api += u32::from(pod["metadata"]["labels"]["app"] == "api");
        }
        assert!(evicted_from_api <= 1 && left_over(&objects) == 0, "seed {seed}");
        all += gone.len();
    }
    assert!(all > 25, "{all}");
}
