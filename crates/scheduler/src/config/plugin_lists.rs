//! Checks each name and weight in a profile's `enabled` and `disabled` lists, before they are
//! merged with the defaults.

use super::{
    Plugin,
    catalog::{LEAST_ALLOCATED, MOST_ALLOCATED, OPT_IN, RATIO},
    newer,
    written::{self, Entry},
};
use crate::{
    config_file::{GROUP_POINTS, Location, MULTI_POINT, ONLY_V1, Version},
    plan::Point,
};

pub(super) fn check(profile: &Location, version: Version, written: &written::Profile) {
    let keys = version.keys();
    for (key, lists) in &written.plugins {
        let at = profile.field("plugins").field(key);
        if !keys.contains(&&**key) {
            let at = at.help(format!("the fields here are {}", keys.join(", ")));
            let message = format!("{} has no extension point {key:?}", version.name());
            at.suggest(key, keys.iter().copied()).error(message);
            continue;
        }
        for (entry, at) in at.items("enabled", &lists.enabled) {
            match newer::why_idle(version, key, &entry.name) {
                Some(why) => at.help(why).warn(format!("{} has no effect at {key}", entry.name)),
                None => check_enabled(&at, version, key, entry),
            }
        }
        for (entry, at) in at.items("disabled", &lists.disabled) {
            match newer::why_idle(version, key, &entry.name) {
                Some(why) => at.help(why).warn(nothing_disabled(&entry.name, key)),
                None => check_disabled(&at, version, key, entry),
            }
        }
    }
}

/// Adds advice about a name that `version` does not know.
pub(super) fn advise<'s>(at: &Location<'s>, version: Version, name: &str) -> Location<'s> {
    let old = [Version::V1Alpha2, Version::V1Beta1].into_iter().find_map(|old| old.plugin(name));
    match old.filter(|_| version == Version::V1).map(|plugin| plugin.runs_as) {
        Some(_) if [LEAST_ALLOCATED, MOST_ALLOCATED, RATIO].contains(&name) => {
            let strategy = name.trim_start_matches("NodeResources");
            at.help(format!("in v1, give NodeResourcesFit the scoringStrategy {strategy}"))
        }
        Some(Some(successor)) => at.help(format!("in v1, {successor} does its work")),
        Some(None) => at.help("it was removed from Kubernetes, and has no successor"),
        None if Version::V1.plugin(name).is_some() => at.help(ONLY_V1),
        None if let Some(why) = newer::why_idle(version, MULTI_POINT, name) => at.help(why),
        None => {
            let own = Vec::from_iter(OPT_IN.iter().map(|plugin| plugin.name)).join(", ");
            let help = format!(
                "Lodesman has kube-scheduler's own plugins and {own}; other logic can be an extender"
            );
            at.help(help).suggest(name, version.plugins().map(|plugin| plugin.name))
        }
    }
}

fn check_enabled(at: &Location, version: Version, key: &str, Entry { name, weight }: &Entry) {
    let Some(plugin) = version.plugin(name) else {
        let message = match &**name {
            _ if newer::why_idle(version, MULTI_POINT, name).is_some() => {
                format!("{name} cannot be enabled at {key}")
            }
            "" => "an enabled plugin needs a name".into(),
            "*" => "\"*\" can only be disabled".into(),
            _ => format!("{} has no plugin {name:?}", version.name()),
        };
        return advise(at, version, name).error(message);
    };
    if let Some(help) = misplaced(version, key, plugin) {
        return at.help(help).error(format!("{name} cannot be enabled at {key}"));
    }
    if plugin.runs_as.is_none() {
        at.warn(format!("{name} has no equivalent today, and does nothing"));
    }
    let scores = plugin.implements(Point::Score) && ["score", MULTI_POINT].contains(&key);
    let at = at.field("weight");
    let at = newer::why_idle(version, "score", name).map_or(at.clone(), |why| at.help(why));
    match weight {
        0 => {}
        _ if !scores => at.warn(format!("{name}'s weight has no effect: weights count at score")),
        ..0 => at.warn(format!("{name}'s weight is negative, so its worst node is preferred")),
        _ => {}
    }
}

fn check_disabled(at: &Location, version: Version, key: &str, Entry { name, weight }: &Entry) {
    if *weight != 0 {
        at.field("weight").warn("a weight under `disabled` has no effect");
    }
    if name == "*" {
        if GROUP_POINTS.contains(&key) {
            at.warn(format!("no plugin runs at {key}, so nothing is disabled"));
        }
        return;
    }
    let Some(plugin) = version.plugin(name) else {
        let message = format!("{} has no plugin {name:?}, so nothing is disabled", version.name());
        return advise(at, version, name).warn(message);
    };
    if let Some(help) = misplaced(version, key, plugin) {
        at.help(help).warn(nothing_disabled(name, key));
    }
}

fn nothing_disabled(name: &str, key: &str) -> String {
    format!("{name} does not run at {key}, so nothing is disabled")
}

/// If the plugin cannot be listed under `key`, advice that says where it can.
fn misplaced(version: Version, key: &str, plugin: Plugin) -> Option<String> {
    let keys: Vec<_> = plugin.points.iter().filter_map(|point| version.key(*point)).collect();
    (key != MULTI_POINT && !keys.contains(&key)).then(|| format!("it runs at {}", keys.join(", ")))
}
