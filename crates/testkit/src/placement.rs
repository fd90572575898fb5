//! A scheduler's verdict on one pod, in a form in which Lodesman's equals kube-scheduler's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

#[derive(Debug, Default, PartialEq)]
pub struct Placement {
    pub feasible: BTreeSet<String>,
    pub best: BTreeSet<String>,
    /// By node. kube-scheduler does not score a lone feasible node.
    pub totals: BTreeMap<String, i64>,
    pub message: String,
    /// The node, and the victims.
    pub preemption: Option<(String, BTreeSet<String>)>,
    /// By node and plugin. A plugin that skips a pod is the same as one that gives 0.
    scores: BTreeMap<(String, String), i64>,
}

impl Placement {
    /// Reads `explain pod -o json`, or a recorded case.
    pub fn from_json(verdict: &Value) -> Self {
        let (feasible, best) = (names(&verdict["feasible"]), names(&verdict["best"]));
        let mut placement = Self { feasible, best, ..Self::default() };
        placement.set_message(verdict["message"].as_str().unwrap_or_default());
        let preemption = &verdict["preemption"];
        placement.preemption =
            preemption["node"].as_str().map(|node| (node.into(), names(&preemption["victims"])));
        if placement.feasible.len() < 2 {
            return placement;
        }
        placement.totals = serde_json::from_value(verdict["scores"].clone()).expect("scores");
        for (node, plugins) in verdict["pluginScores"].as_object().expect("pluginScores") {
            for (plugin, score) in plugins.as_object().expect("a node's scores") {
                placement.add_score(node, plugin, score.as_i64().expect("a score"));
            }
        }
        placement
    }

    pub fn add_score(&mut self, node: &str, plugin: &str, score: i64) {
        if score != 0 {
            self.scores.insert((node.into(), plugin.into()), score);
        }
    }

    pub fn score(&self, node: &str, plugin: &str) -> i64 {
        self.scores.get(&(node.into(), plugin.into())).copied().unwrap_or(0)
    }

    /// Leaves out what DynamicResources adds to every failure, as Lodesman does.
    pub fn set_message(&mut self, message: &str) {
        let message = message.replace("no new claims to deallocate, ", "");
        self.message = message.replace(" no new claims to deallocate", "");
    }
}

fn names(list: &Value) -> BTreeSet<String> {
    let items = list.as_array().into_iter().flatten();
    items.map(|name| name.as_str().expect("a name").to_owned()).collect()
}
