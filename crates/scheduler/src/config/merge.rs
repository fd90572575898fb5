//! Applies a profile's `enabled` and `disabled` lists to the default plugins of its version, by the
//! rules of kube-scheduler. The result is the ordered list of plugins at each extension point.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Plugin, Provider,
    catalog::V1_DEFAULTS,
    newer,
    written::{self, PluginLists},
};
use crate::{
    config_file::{Location, MULTI_POINT, Version},
    plan::Point,
};

/// A plugin that is enabled at an extension point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member {
    pub plugin: Plugin,
    /// The weight of its score. It has no effect at other points.
    pub weight: i64,
    pub origin: Provenance,
}

/// Why a plugin is enabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    Default,
    /// A default that the file enables again, which may move or reweight it.
    Overridden,
    /// A plugin that is not a default, and that the file enables.
    Added,
}

pub(super) struct Merged {
    pub points: BTreeMap<Point, Vec<Member>>,
    /// Defaults that no longer run at a point.
    pub disabled: BTreeMap<Point, Vec<Plugin>>,
    /// The plugins that kube-scheduler would build, and so whose arguments it would check. That
    /// includes a plugin that is in `multiPoint` but disabled at each of its points.
    pub constructed: Vec<Plugin>,
}

#[derive(Clone)]
struct Candidate<'s> {
    plugin: Plugin,
    /// 0 if the user gave none.
    weight: i64,
    /// Where the user enabled it.
    at: Option<Location<'s>>,
}

pub(super) fn merge(
    profile: &Location,
    version: Version,
    provider: Option<Provider>,
    written: &written::Profile,
) -> Merged {
    let at = profile.field("plugins");
    let enabled = |key: &str| -> Vec<_> {
        let entries = at.field(key).items("enabled", &written.lists(key).enabled);
        let running = entries.filter(|(it, _)| newer::why_idle(version, key, &it.name).is_none());
        let known = running.filter_map(|(entry, at)| {
            let plugin = version.plugin(&entry.name)?;
            Some(Candidate { plugin, weight: entry.weight.into(), at: Some(at) })
        });
        known.collect()
    };
    let multi_point = match version {
        Version::V1 => multi_point(written.lists(MULTI_POINT), enabled(MULTI_POINT)),
        _ => Vec::new(),
    };
    let constructed = multi_point.iter().map(|each| each.plugin).collect();
    let mut merged = Merged { points: BTreeMap::new(), disabled: BTreeMap::new(), constructed };
    for point in Point::ALL {
        let Some(key) = version.key(point) else { continue };
        let (lists, defaults) = (written.lists(key), version.defaults(provider, point));
        let list = match version {
            Version::V1 => expand(&multi_point, point, lists, enabled(key)),
            _ => surviving(&defaults, lists).chain(enabled(key)).collect(),
        };
        check_list(&at, point, key, &list);
        if point == Point::Score {
            warn_of_lost_weights(&list, &defaults);
            if version == Version::V1 {
                check_running_sum(enabled(key).iter().chain(&multi_point));
            }
        }
        merged.add(point, &list, &defaults);
    }
    merged
}

impl Merged {
    /// The result for a v1 profile that changes nothing.
    pub fn everything() -> Self {
        merge(&Location::nowhere(), Version::V1, None, &written::Profile::default())
    }

    fn add(&mut self, point: Point, list: &[Candidate], defaults: &[(Plugin, i64)]) {
        for each in list {
            let origin = match each.at {
                None => Provenance::Default,
                _ if defaults.iter().any(|(plugin, _)| *plugin == each.plugin) => {
                    Provenance::Overridden
                }
                _ => Provenance::Added,
            };
            let weight = if point == Point::Score { each.effective_weight() } else { 1 };
            let member = Member { plugin: each.plugin, weight, origin };
            self.points.entry(point).or_default().push(member);
            self.constructed.push(each.plugin);
        }
        for (plugin, _) in defaults.iter().filter(|(plugin, _)| !holds(list, *plugin)) {
            self.disabled.entry(point).or_default().push(*plugin);
        }
    }
}

impl Candidate<'_> {
    fn effective_weight(&self) -> i64 {
        if self.weight == 0 { 1 } else { self.weight }
    }
}

fn holds(list: &[Candidate], plugin: Plugin) -> bool {
    list.iter().any(|each| each.plugin == plugin)
}

/// The default plugins that the lists do not disable.
fn surviving<'s>(
    defaults: &[(Plugin, i64)],
    lists: &PluginLists,
) -> impl Iterator<Item = Candidate<'s>> {
    let kept = defaults.iter().filter(|(plugin, _)| !lists.disables(plugin.name));
    kept.map(|&(plugin, weight)| Candidate { plugin, weight, at: None })
}

/// Builds the `multiPoint` list. A default that is enabled again keeps its position, and the other
/// enabled plugins follow the defaults.
fn multi_point<'s>(lists: &PluginLists, mut enabled: Vec<Candidate<'s>>) -> Vec<Candidate<'s>> {
    let mut list: Vec<_> = surviving(&V1_DEFAULTS, lists).collect();
    for default in &mut list {
        if let Some(index) = enabled.iter().rposition(|each| each.plugin == default.plugin) {
            *default = enabled.remove(index);
        }
    }
    list.extend(enabled);
    list
}

/// Builds the list of one point. Plugins that it enables and that `multiPoint` also has come first,
/// then the rest of `multiPoint`, then the other plugins that it enables.
fn expand<'s>(
    multi_point: &[Candidate<'s>],
    point: Point,
    lists: &PluginLists,
    enabled: Vec<Candidate<'s>>,
) -> Vec<Candidate<'s>> {
    let applies = |plugin: Plugin| plugin.implements(point) && !lists.disables(plugin.name);
    let inherited: Vec<_> =
        multi_point.iter().filter(|each| applies(each.plugin)).cloned().collect();
    let (first, last): (Vec<_>, _) =
        enabled.into_iter().partition(|each| holds(&inherited, each.plugin));
    let middle = inherited.into_iter().filter(|each| !holds(&first, each.plugin)).collect();
    [first, middle, last].concat()
}

fn check_list(plugins: &Location, point: Point, key: &str, list: &[Candidate]) {
    for (index, each) in list.iter().enumerate() {
        let earlier = list[..index].iter().find(|earlier| earlier.plugin == each.plugin);
        let (Some(earlier), Some(at)) = (earlier, &each.at) else { continue };
        let help = match earlier.at {
            None => "it is a default: to move or reweight it, name it under `disabled` too",
            Some(_) => "remove one of the entries",
        };
        at.help(help).error(format!("{} is enabled twice at {key}", each.plugin.name));
    }
    let needed = match point {
        Point::QueueSort => "PrioritySort",
        Point::Bind => "DefaultBinder",
        _ => return,
    };
    if list.is_empty() {
        let culprit = [key, MULTI_POINT].map(|key| plugins.field(key).field("disabled"));
        let at = culprit.iter().find(|at| at.node().is_some()).unwrap_or(plugins);
        at.help(format!("enable {needed}")).error(format!("no {key} plugin is left"));
    }
}

fn warn_of_lost_weights(list: &[Candidate], defaults: &[(Plugin, i64)]) {
    for each in list.iter().filter(|each| each.weight == 0) {
        let lost = defaults.iter().find(|(plugin, weight)| *plugin == each.plugin && *weight != 1);
        let (Some((Plugin { name, .. }, weight)), Some(at)) = (lost, &each.at) else { continue };
        at.help(format!("add `weight: {weight}` to keep it"))
            .warn(format!("naming {name} without a weight makes it 1, not the default {weight}"));
    }
}

/// kube-scheduler checks the sum of the weights for overflow, and that check also fails whenever a
/// weight is added to a negative sum. We refuse the same files.
fn check_running_sum<'c, 's: 'c>(candidates: impl Iterator<Item = &'c Candidate<'s>>) {
    let (mut counted, mut sum) = (Vec::<Candidate>::new(), 0);
    for each in candidates.filter(|each| each.plugin.implements(Point::Score)) {
        if holds(&counted, each.plugin) {
            continue;
        }
        if let Some(at) = counted.last().and_then(|last| last.at.as_ref()).filter(|_| sum < 0) {
            let help = "weights are added in order: those of score, then those of multiPoint";
            return at.help(help).error(format!("this weight takes the running sum to {sum}"));
        }
        sum += each.effective_weight();
        counted.push(each.clone());
    }
}
