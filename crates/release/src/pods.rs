//! Which build a Service's pods run. A verdict holds only for the build that gave the answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A pod that a Service selects, and that is neither finished nor being deleted.
#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub name: String,
    pub build: Build,
    pub created: Option<Timestamp>,
    /// `None` when it is ready.
    pub why_unready: Option<String>,
    /// Summed over its containers.
    pub restarts: u64,
}

/// What pods of one template have in common. It is stored in the record.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Build {
    pub images: Vec<String>,
    /// The hash of the pod template, which also changes with the environment or a restart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
}

/// The builds of a Service's pods. It is empty for a Service without a selector, whose pods cannot
/// be known.
pub(crate) type Builds = BTreeSet<Build>;

/// Counts restarts from the first time that it sees each pod.
#[derive(Clone, Default)]
pub(crate) struct Restarts(BTreeMap<String, (u64, u64)>);

pub(crate) fn builds(pods: &[Pod]) -> Builds {
    pods.iter().map(|pod| pod.build.clone()).collect()
}

/// The builds that answer requests.
pub(crate) fn ready_builds(pods: &[Pod]) -> Builds {
    pods.iter().filter(|pod| pod.why_unready.is_none()).map(|pod| pod.build.clone()).collect()
}

/// Says how far the rollout is, if the pods are of more than one build.
pub(crate) fn rollout(pods: &[Pod]) -> Option<String> {
    let (all, ready) = (builds(pods), ready_builds(pods));
    if all.len() < 2 {
        return None;
    }
    let mut unready = pods.iter().filter(|pod| !ready.contains(&pod.build));
    Some(match unready.find_map(|pod| Some((pod, pod.why_unready.as_ref()?))) {
        Some((Pod { name, build, .. }, why)) if !ready.is_empty() => {
            format!("the pod {name} with {build} is not ready ({why}), so {} answers", list(&ready))
        }
        _ => format!("its pods run {}", list(&all)),
    })
}

pub(crate) fn list(builds: &Builds) -> String {
    match builds.is_empty() {
        true => "no known pod".into(),
        false => builds.iter().map(Build::to_string).collect::<Vec<_>>().join(" and "),
    }
}

/// Whether the pods must still be of the build that ran at `then`: all are of one build, and one of
/// them existed then. It is for records that name no build.
pub(crate) fn are_unchanged_since(pods: &[Pod], then: Timestamp) -> bool {
    let old = pods.iter().filter(|pod| pod.created.is_some_and(|created| created <= then));
    pods.is_empty() || builds(pods).len() == 1 && old.count() > 0
}

impl Restarts {
    pub fn count<'p>(&mut self, pods: impl IntoIterator<Item = &'p Pod>) -> u64 {
        for pod in pods {
            self.0.entry(pod.name.clone()).or_insert((pod.restarts, 0)).1 = pod.restarts;
        }
        self.0.values().map(|(first, last)| last.saturating_sub(*first)).sum()
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.images.join(", "))?;
        self.template.iter().try_for_each(|hash| write!(f, " (template {hash})"))
    }
}
