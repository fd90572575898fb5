//! Seeded random configurations, of which about half are valid, and what holds for all of them.

use lodesman_objects::Severity;
use lodesman_scheduler::plan::Point;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{accepted, cases, file, read};

pub const VERSIONS: [&str; 4] = ["v1alpha1", "v1alpha2", "v1beta1", "v1"];

/// As JSON.
pub fn configuration(version: &str, seed: u64) -> String {
    let mut dice = Dice { rng: StdRng::seed_from_u64(seed), version };
    let mut document = if version == "v1alpha1" {
        dice.profile("only")
    } else {
        let names = ["default-scheduler", "yes", "Naïve: \"#1\"\n"];
        let names = &names[dice.rng.random_range(0..3)..];
        json!({"profiles": names.iter().take(2).map(|name| dice.profile(name)).collect::<Value>()})
    };
    document["apiVersion"] = json!(format!("kubescheduler.config.k8s.io/{version}"));
    document["kind"] = json!("KubeSchedulerConfiguration");
    let lease = dice.usually(&["1m", "20.5s", "0s"], &["10s", "soon", "-1s"]);
    for (name, value) in [
        ("percentageOfNodesToScore", json!(dice.usually(&[0, 30, 100], &[-1, 101]))),
        ("podInitialBackoffSeconds", json!(dice.usually(&[1, 10], &[0, 11]))),
        ("leaderElection", json!({"leaseDuration": lease})),
        ("clientConnection", json!({"qps": 12.5, "burst": dice.usually(&[0, 20], &[-1])})),
    ] {
        if dice.rng.random_bool(0.3) {
            document[name] = value;
        }
    }
    document.to_string()
}

struct Dice<'v> {
    rng: StdRng,
    version: &'v str,
}

impl Dice<'_> {
    fn usually<T: Copy>(&mut self, good: &[T], odd: &[T]) -> T {
        let choices = if self.rng.random_bool(0.04) || good.is_empty() { odd } else { good };
        *choices.choose(&mut self.rng).unwrap()
    }

    fn profile(&mut self, name: &str) -> Value {
        let defaults = accepted(&file(self.version, "")).profiles.remove(0).points;
        let mut everything: Vec<_> =
            defaults.values().flatten().map(|each| each.plugin.name).collect();
        everything.extend(["Unknown", "*"]);
        let mut plugins = json!({});
        for point in Point::ALL.into_iter().chain([Point::Score, Point::Filter]) {
            let mut names: Vec<_> =
                defaults.get(&point).into_iter().flatten().map(|each| each.plugin.name).collect();
            if point == Point::Score && self.version != "v1" {
                names.extend(["NodeResourcesMostAllocated"; 4]);
            }
            if self.rng.random_bool(if names.len() > 1 { 0.2 } else { 0.01 }) {
                let is_renamed = point == Point::PreScore && self.version == "v1alpha1";
                let key = if is_renamed { "postFilter" } else { point.name() };
                plugins[key] = self.stanza(&names, &everything);
            }
        }
        if self.version == "v1" && self.rng.random_bool(0.6) {
            plugins["multiPoint"] = self.stanza(&everything[..everything.len() - 2], &everything);
        }
        let mut arguments = self.arguments();
        arguments.retain(|_| self.rng.random_bool(0.2));
        let config: Value =
            arguments.iter().map(|(name, args)| json!({"name": name, "args": args})).collect();
        json!({"schedulerName": name, "plugins": plugins, "pluginConfig": config})
    }

    fn stanza(&mut self, names: &[&str], everything: &[&str]) -> Value {
        let (mut enabled, mut disabled) = (Vec::new(), Vec::new());
        for _ in 0..self.rng.random_range(0..3) {
            let name = self.usually(names, everything);
            enabled.push(
                json!({"name": name, "weight": self.usually(&[0, 1, 2, 5, 9], &[-1, -4, -20])}),
            );
            if self.rng.random_bool(if self.version == "v1" { 0.3 } else { 0.9 }) {
                disabled.push(json!({"name": name}));
            }
        }
        for _ in 0..self.rng.random_range(0..3) {
            disabled.push(json!({"name": self.usually(names, &["*", "*", "Unknown"])}));
        }
        json!({"enabled": enabled, "disabled": disabled})
    }

    fn arguments(&mut self) -> Vec<(&'static str, Value)> {
        let (second, weight) = (
            self.usually(&["memory", "example.com/gpu"], &["cpu"]),
            self.usually(&[0, 1], &[3, 101, -1]),
        );
        let resources = json!([{"name": "cpu"}, {"name": second, "weight": weight}]);
        let end = json!({"utilization": self.usually(&[50, 100], &[0, 101]), "score": self.usually(&[0, 10], &[11])});
        let key = self.usually(&["rack", "example.com/row"], &["", "not a key"]);
        let action = self.usually(&["DoNotSchedule", "ScheduleAnyway"], &["Never"]);
        let constraint = json!({"maxSkew": self.usually(&[1, 3], &[0]), "topologyKey": key, "whenUnsatisfiable": action});
        let term = json!({"matchExpressions": [{"key": key, "operator": self.usually(&["In", "Gt"], &["Exists", "in"]), "values": ["1"]}]});
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        let mut spread = json!({"defaultConstraints": [constraint]});
        let mut fit = json!({"ignoredResources": [self.usually(&["example.com/fpga"], &["a b"])]});
        if self.version == "v1" {
            spread["defaultingType"] = json!(self.usually(&["List"], &["System", "", "list"]));
            fit["scoringStrategy"] = json!({
                "type": self.usually(&["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"], &["", "Tightest"]),
                "resources": resources,
                "requestedToCapacityRatio": {"shape": [{"score": 2}, end]},
            });
        }
        let candidates = json!({
            "minCandidateNodesPercentage": self.usually(&[0, 50], &[101]),
            "minCandidateNodesAbsolute": self.usually(&[5, 200], &[0, -1]),
        });
        vec![
            ("NodeResourcesFit", fit),
            ("NodeResourcesBalancedAllocation", json!({"resources": resources})),
            ("NodeResourcesMostAllocated", json!({"resources": resources})),
            ("PodTopologySpread", spread),
            ("NodeAffinity", json!({"addedAffinity": affinity})),
            (
                "InterPodAffinity",
                json!({"hardPodAffinityWeight": self.usually(&[0, 100], &[-1, 101])}),
            ),
            ("DefaultPreemption", candidates),
            (
                self.usually(&["NodeName", "Unknown"], &["EBSLimits", "InterPodAffinity"]),
                json!({"x": 1}),
            ),
        ]
    }
}

#[test]
fn an_upgraded_file_gives_the_same_plan_and_is_its_own_upgrade() {
    for version in VERSIONS {
        let valid = (0..200).filter_map(|seed| Some((seed, read(configuration(version, seed)).0?)));
        let checked = valid.map(|(seed, mut old)| {
            let yaml = old.upgrade().yaml;
            let new = accepted(&yaml);
            // A second resource scorer is the one loss that a plan shows.
            for list in old.plan.profiles.iter_mut().flat_map(|plan| plan.plugins.values_mut()) {
                list.retain(|each| each.strategy.is_none());
            }
            assert_eq!(new.plan, old.plan, "{version} {seed}\n{yaml}");
            assert_eq!((&new.client, &new.leader_election), (&old.client, &old.leader_election));
            assert!(yaml.ends_with(&new.upgrade().yaml), "{version} {seed}\n{yaml}");
        });
        assert!(checked.count() >= 50, "too few {version} files are valid");
    }
}

#[test]
fn a_damaged_file_is_read_or_refused_with_a_place() {
    let scraps = [
        "",
        "~",
        "-1",
        "0",
        "1e400",
        ".nan",
        "9223372036854775807",
        "-9223372036854775808",
        "[]",
        "{}",
        "[[]]",
        "\"*\"",
        "*",
        "\n",
        "é",
        "&a ",
        "\0",
        "true",
        "99999999999h",
        "{name: ~}",
    ];
    let (mut rng, mut cases) = (StdRng::seed_from_u64(1), cases());
    cases.sort_by(|one, other| one.0.cmp(&other.0));
    let mut texts: Vec<_> = cases.into_iter().map(|(_, text, _)| text).collect();
    texts.extend((0..40).map(|seed| configuration(VERSIONS[seed as usize % 4], seed)));
    for text in texts.iter().cycle().take(3000) {
        let mut words: Vec<_> =
            text.split_inclusive([' ', ':', ',', '\n', '}', ']']).map(String::from).collect();
        let index = rng.random_range(0..words.len());
        let separator = words[index].pop().unwrap();
        words[index] = format!("{}{separator}", scraps.choose(&mut rng).unwrap());
        let text = words.concat();
        let (config, reports) = read(&text);
        assert_eq!(
            config.is_none(),
            reports.iter().any(|each| each.severity == Severity::Error),
            "{text}"
        );
        assert!(
            reports.iter().all(|each| each.position.is_some() && !each.render(false).is_empty())
        );
        if let Some(config) = config {
            accepted(&config.upgrade().yaml);
        }
    }
}
