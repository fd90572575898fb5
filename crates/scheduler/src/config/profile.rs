//! Builds each profile of a file: checks what was written, merges it with the defaults, reads the
//! plugins' arguments, and converts the result into a plan.

use std::collections::BTreeMap;

use lodesman_objects::Name;

use super::{
    Member, Plugin, PluginArguments, Provider,
    arguments::{self, Context},
    convert,
    merge::{Merged, merge},
    plugin_lists,
    written::{self, Configuration},
};
use crate::{
    config_file::{DEFAULT_SCHEDULER, Location, Version},
    plan::{PluginId, Point, ProfilePlan},
    plugins::revision_spread::RevisionSpread,
};

/// A profile after merging with its version's defaults. Its plugins still have that version's
/// names.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: Name,
    /// The plugins at each extension point. Points without any are left out.
    pub points: BTreeMap<Point, Vec<Member>>,
    /// Defaults that no longer run at a point.
    pub disabled: BTreeMap<Point, Vec<Plugin>>,
    /// The plugins that also run, although the file's version is too old to name them.
    pub implied: Vec<PluginId>,
    /// The arguments of the enabled plugins, by plugin name.
    pub arguments: BTreeMap<&'static str, PluginArguments>,
}

pub(super) fn build_all(
    root: &Location,
    version: Version,
    file: &Configuration,
    provider: Option<Provider>,
) -> (Vec<Profile>, Vec<ProfilePlan>) {
    let all = file.profiles(root, version);
    check_together(&all);
    let global = percentage(root, file.percentage_of_nodes_to_score).unwrap_or(0);
    let build = |(written, at): &(written::Profile, Location)| {
        plugin_lists::check(at, version, written);
        let merged = merge(at, version, provider, written);
        warn_of_missing_steps(at, &merged);
        warn_of_retired_defaults(root, &merged);
        let context = Context { root, version, file, merged: &merged };
        let (mut arguments, shown) = arguments::read(at, &context, written);
        let (plugins, implied) = match version {
            Version::V1 => (convert::current(&merged), Vec::new()),
            _ => convert::legacy(at, &context, &mut arguments),
        };
        arguments.set(revision_spread(at, &merged));
        let name = Name::from(written.scheduler_name.as_deref().unwrap_or(DEFAULT_SCHEDULER));
        let own = percentage(at, written.percentage_of_nodes_to_score);
        let plan = ProfilePlan {
            name: name.clone(),
            percentage_of_nodes_to_score: own.unwrap_or(global),
            plugins,
            unlisted_filters: convert::unlisted_filters(version, written, &merged),
            arguments,
        };
        let Merged { points, disabled, .. } = merged;
        (Profile { name, points, disabled, implied, arguments: shown }, plan)
    };
    all.iter().map(build).unzip()
}

fn percentage(parent: &Location, written: Option<i32>) -> Option<usize> {
    parent.field("percentageOfNodesToScore").within(written?, 0..=100).try_into().ok()
}

/// RevisionSpread narrows the hard constraints if it is enabled at `preFilter`, and the soft ones
/// if it is enabled at `preScore`.
fn revision_spread(profile: &Location, merged: &Merged) -> RevisionSpread {
    let runs = |plugin, point| {
        merged.points.get(&point).into_iter().flatten().any(|it| it.plugin.runs_as == Some(plugin))
    };
    let [hard, soft] =
        [Point::PreFilter, Point::PreScore].map(|at| runs(PluginId::RevisionSpread, at));
    let spreads = |point| runs(PluginId::PodTopologySpread, point);
    if (hard || soft) && !(hard && spreads(Point::Filter) || soft && spreads(Point::Score)) {
        profile.field("plugins").warn("RevisionSpread has no effect without PodTopologySpread");
    }
    RevisionSpread { hard, soft }
}

/// Checks the rules that span profiles: their names differ, and their `queueSort` is the same.
fn check_together(all: &[(written::Profile, Location)]) {
    let mut names = BTreeMap::new();
    for (index, (profile, at)) in all.iter().enumerate() {
        let name = at.field("schedulerName");
        match profile.scheduler_name.as_deref() {
            None if all.len() == 1 => {}
            None => name.error("each of several profiles needs a schedulerName"),
            Some("") => name.error("schedulerName is empty"),
            Some(text) => {
                if let Some(earlier) = names.insert(text, index + 1) {
                    name.error(format!("profile {earlier} has the same schedulerName"));
                }
            }
        }
        let key = Point::QueueSort.name();
        if profile.lists(key) != all[0].0.lists(key) {
            let help = "profiles share one queue, so write queueSort alike in all, or in none";
            let at = at.field("plugins").field(key).help(help);
            at.error("queueSort differs from the first profile's");
        }
    }
}

fn warn_of_missing_steps(profile: &Location, merged: &Merged) {
    for (step, point) in [(Point::PreFilter, Point::Filter), (Point::PreScore, Point::Score)] {
        let disabled = merged.disabled.get(&step).into_iter().flatten();
        let runs = |plugin: &&Plugin| {
            merged.points.get(&point).into_iter().flatten().any(|each| each.plugin == **plugin)
        };
        let names: Vec<_> = disabled.filter(runs).map(|plugin| plugin.name).collect();
        if !names.is_empty() {
            let (step, point) = (step.name(), point.name());
            let help = "Lodesman runs the step anyway; kube-scheduler may fail such pods";
            let at = profile.field("plugins").field(step).help(help);
            at.warn(format!("enabled at {point} but not at {step}: {}", names.join(", ")));
        }
    }
}

fn warn_of_retired_defaults(root: &Location, merged: &Merged) {
    for Member { plugin, origin, .. } in merged.points.values().flatten() {
        if plugin.runs_as.is_none() && *origin == super::Provenance::Default {
            let name = plugin.name;
            let at = root.field("apiVersion").help("disable it at score to silence this warning");
            at.warn(format!(
                "this version's default {name} has no equivalent today, and does nothing"
            ));
        }
    }
}
