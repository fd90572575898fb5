//! Turns a merged profile into the lists of plugins that the scheduler runs.
//!
//! For v1 the lists stay as they are. For an older version, each plugin is replaced with today's
//! equivalent, and gets the extension points that it has gained since.

use std::collections::BTreeMap;

use super::{
    Member, Provenance,
    arguments::Context,
    catalog::{UNLISTED, V1_DEFAULTS},
    merge::Merged,
    old_scorers::OldScorers,
    written,
};
use crate::{
    config_file::{Location, MULTI_POINT, Version},
    plan::{Arguments, Enabled, FitArguments, PluginId, Point},
};

type Lists = BTreeMap<Point, Vec<Enabled>>;

/// Converts a v1 profile.
pub(super) fn current(merged: &Merged) -> Lists {
    let list = |members: &[Member]| members.iter().filter_map(enabled).collect();
    merged.points.iter().map(|(point, members)| (*point, list(members))).collect()
}

/// Converts a profile of an old version. Also returns the plugins that are added because that
/// version had no way to name them.
pub(super) fn legacy(
    profile: &Location,
    context: &Context,
    arguments: &mut Arguments,
) -> (Lists, Vec<PluginId>) {
    let (mut lists, OldScorers(strategies)) = (Lists::new(), arguments.take::<OldScorers>());
    for (point, members) in &context.merged.points {
        let list = lists.entry(*point).or_default();
        for member in members {
            let Some(mut new) = enabled(member) else { continue };
            new.strategy = strategies.get(member.plugin.name).cloned();
            match list.iter_mut().find(|old| old.plugin == new.plugin && new.strategy.is_none()) {
                // Where several old plugins are now one, the one that kept its name sets the
                // weight.
                Some(old) if !member.plugin.is_retired() => old.weight = new.weight,
                Some(_) => {}
                None => list.push(new),
            }
        }
    }
    warn_of_absorbed_scorer(profile, context.merged);
    merge_resource_scorers(profile, lists.entry(Point::Score).or_default(), arguments);

    // Without these two, a pod with scheduling gates or a device claim would be placed unchecked.
    let mut implied = vec![PluginId::SchedulingGates, PluginId::DynamicResources];
    if context.version < Version::V1Beta1 && !context.file.disable_preemption {
        implied.push(PluginId::DefaultPreemption);
    }
    let filters = lists.entry(Point::Filter).or_default();
    filters.push(plain(PluginId::DynamicResources));
    let lists = complete(&lists, &implied, context.version);
    (lists, implied)
}

/// The filters newer than 1.34 that the profile neither lists nor disables by name. `"*"` leaves
/// them on: a file that was written for 1.34 cannot have meant them.
pub(super) fn unlisted_filters(
    version: Version,
    written: &written::Profile,
    merged: &Merged,
) -> Vec<Enabled> {
    let is_listed = |name| {
        merged.points.get(&Point::Filter).into_iter().flatten().any(|it| it.plugin.name == name)
    };
    let is_disabled = |name| {
        let lists = [MULTI_POINT, Point::Filter.name()].map(|key| written.lists(key));
        version == Version::V1 && lists.iter().flat_map(|it| &it.disabled).any(|it| it.name == name)
    };
    let running = UNLISTED.iter().filter(|it| !is_listed(it.name) && !is_disabled(it.name));
    running.filter_map(|plugin| plugin.runs_as).map(plain).collect()
}

fn enabled(member: &Member) -> Option<Enabled> {
    Some(Enabled { weight: member.weight, ..plain(member.plugin.runs_as?) })
}

fn plain(plugin: PluginId) -> Enabled {
    Enabled { plugin, weight: 1, strategy: None }
}

fn warn_of_absorbed_scorer(profile: &Location, merged: &Merged) {
    let scorers = merged.points.get(&Point::Score).into_iter().flatten();
    let spreaders = scorers.filter(|each| each.plugin.runs_as == Some(PluginId::PodTopologySpread));
    let (old, new): (Vec<&Member>, Vec<_>) = spreaders.partition(|each| each.plugin.is_retired());
    let ([old], [new]) = (&old[..], &new[..]) else { return };
    if old.origin != Provenance::Default && old.weight != new.weight {
        let (name, weight) = (old.plugin.name, new.weight);
        let message = format!("{name} runs as part of PodTopologySpread, whose weight is {weight}");
        profile.field("plugins").field("score").field("enabled").warn(message);
    }
}

/// An old profile may have several resource scorers, where v1 has one `scoringStrategy`. The scorer
/// with the highest weight becomes that strategy, and the others keep their own.
fn merge_resource_scorers(profile: &Location, scorers: &mut [Enabled], arguments: &mut Arguments) {
    let strategies = scorers.iter_mut().filter(|each| each.strategy.is_some());
    let heaviest = strategies.min_by_key(|each| -each.weight);
    if let Some(strategy) = heaviest.and_then(|each| each.strategy.take()) {
        arguments.set(FitArguments { strategy, ..arguments.get() });
    }
    // v1 refuses weights whose running sum drops below 0, so negative ones go last. The order of
    // scorers has no other effect.
    scorers.sort_by_key(|each| each.weight < 0);
    let sum: i64 =
        scorers.iter().filter(|each| each.strategy.is_none()).map(|each| each.weight).sum();
    if sum < 0 {
        profile.field("plugins").field("score").error(format!("the weights add up to {sum}"));
    }
}

/// Enables each plugin at the points that it has gained since the old version. For example, a
/// plugin that filters also gets its `preFilter`. These lists follow v1's order.
fn complete(lists: &Lists, implied: &[PluginId], version: Version) -> Lists {
    let is_at =
        |point, plugin| lists.get(&point).into_iter().flatten().any(|each| each.plugin == plugin);
    let mut completed = Lists::new();
    for point in Point::ALL {
        let leader = match point {
            Point::PreEnqueue => Point::PostFilter,
            Point::PreFilter => Point::Filter,
            Point::PreScore => Point::Score,
            Point::Reserve | Point::PreBind if version < Version::V1Beta1 => Point::Filter,
            _ => point,
        };
        let list = match point {
            Point::Filter | Point::Score => lists.get(&point).cloned().unwrap_or_default(),
            _ => (V1_DEFAULTS.iter().filter(|(plugin, _)| plugin.implements(point)))
                .filter_map(|(plugin, _)| plugin.runs_as)
                .filter(|id| implied.contains(id) || is_at(point, *id) || is_at(leader, *id))
                .map(plain)
                .collect(),
        };
        completed.extend((!list.is_empty()).then_some((point, list)));
    }
    completed
}
