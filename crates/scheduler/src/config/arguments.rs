//! Reads a profile's `pluginConfig`. Each plugin has a type for its own `args`; this module finds
//! the entry for each plugin, hands it to that type, and reports entries that have no effect.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    Plugin,
    merge::Merged,
    old_scorers, plugin_lists,
    written::{self, Configuration},
};
use crate::{
    config_file::{GROUP, Location, Version},
    framework::{ArgsContext, ArgsType},
    plan::{Arguments, PluginId, Point},
};

/// One plugin's arguments as `lodesman profiles` shows them, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginArguments {
    /// A JSON object, with the field names that the file uses.
    pub values: Value,
    /// Whether the file has an entry for the plugin.
    pub is_given: bool,
}

/// The file and the profile whose arguments are being read.
pub(super) struct Context<'c> {
    pub root: &'c Location<'c>,
    pub version: Version,
    pub file: &'c Configuration,
    pub merged: &'c Merged,
}

/// The arguments of the enabled plugins, by plugin name.
type Shown = BTreeMap<&'static str, PluginArguments>;

/// Returns the arguments that the plugins are built from, and the same for people to read.
pub(super) fn read(
    profile: &Location,
    context: &Context,
    written: &written::Profile,
) -> (Arguments, Shown) {
    let mut given = BTreeMap::new();
    for (entry, at) in profile.items("pluginConfig", &written.plugin_config) {
        if given.insert(&*entry.name, at.field("args")).is_some() {
            at.error(format!("{:?} has a second pluginConfig entry", entry.name));
        }
        check_entry(&at, context, entry);
    }
    // A plugin may run although an old version has no arguments for it, so we start from v1's
    // defaults and lay the file's arguments over them.
    let mut arguments = Arguments::default();
    let (root, file) = (&Location::nowhere(), &Configuration::default());
    let today = Context { root, version: Version::V1, file, merged: &Merged::everything() };
    read_each(&BTreeMap::new(), root, &today, &mut arguments);
    let absent = profile.field("pluginConfig").field("args");
    let shown = read_each(&given, &absent, context, &mut arguments);
    (arguments, shown)
}

/// `absent` is where problems are reported for a plugin that has no entry.
fn read_each(
    given: &BTreeMap<&str, Location>,
    absent: &Location,
    context: &Context,
    arguments: &mut Arguments,
) -> Shown {
    let Context { root, version, file, merged } = *context;
    let scorers = merged.points.get(&Point::Score).into_iter().flatten();
    let outside = ArgsContext {
        root,
        version,
        hard_pod_affinity_symmetric_weight: file.hard_pod_affinity_symmetric_weight,
        bind_timeout_seconds: file.bind_timeout_seconds,
        scorers: scorers.map(|each| each.plugin.name).collect(),
    };
    let mut shown = Shown::new();
    for plugin in version.plugins() {
        let Some(args) = type_of(version, plugin) else { continue };
        let at = given.get(plugin.name).unwrap_or(absent);
        let (is_enabled, is_given) = (merged.constructed.contains(&plugin), at.is_given());
        if !is_given && !is_enabled && plugin.is_retired() {
            continue;
        }
        check_header(at, plugin, context);
        if !is_enabled {
            // kube-scheduler checks these arguments only when it builds their plugin, so a file
            // with a mistake in them loads there. It must load here too.
            let is_lenient =
                version < Version::V1 || plugin.runs_as == Some(PluginId::NodeResourcesFit);
            (args.read)(at, is_lenient, &outside, &mut Arguments::default());
        } else if let Some(values) = (args.read)(at, false, &outside, arguments) {
            shown.insert(plugin.name, PluginArguments { values, is_given });
        }
    }
    shown
}

/// `None` if the plugin takes no arguments in this version.
fn type_of(version: Version, plugin: Plugin) -> Option<ArgsType> {
    if plugin.is_retired() {
        return old_scorers::args_of(plugin.name);
    }
    plugin.runs_as?.definition()?.args.filter(|args| version >= args.since)
}

/// Like any Kubernetes object, `args` may state its kind and version. If it does, they must match.
fn check_header(args: &Location, plugin: Plugin, context: &Context) {
    let kinds = [format!("{}Args", plugin.name)];
    let versions =
        [context.file.api_version.clone(), format!("{GROUP}/{}", context.version.name())];
    for (name, allowed) in [("kind", &kinds[..]), ("apiVersion", &versions)] {
        let at = args.field(name);
        let found = at.node().filter(|node| !node.is_null()).and_then(|node| node.text());
        if let Some(found) =
            found.filter(|found| !found.is_empty() && allowed.iter().all(|each| each != found))
        {
            at.error(format!("the arguments' {name} is {found:?}, but must be {}", allowed[0]));
        }
    }
}

fn check_entry(at: &Location, context: &Context, entry: &written::PluginConfig) {
    let (version, name) = (context.version, &entry.name);
    let Some(plugin) = version.plugin(name) else {
        let at = plugin_lists::advise(&at.field("name"), version, name);
        let successor = Version::V1Beta1.plugin(name).and_then(|old| old.runs_as);
        return match successor {
            Some(PluginId::NodeVolumeLimits) => at.error(format!("{name} was removed in v1")),
            _ => at.warn(format!(
                "{} has no plugin {name:?}, so this entry has no effect",
                version.name()
            )),
        };
    };
    let runs = context.merged.points.values().flatten().any(|member| member.plugin == plugin);
    if entry.args.is_null() || plugin.runs_as.is_none() && runs {
        return;
    }
    if !runs {
        at.warn(format!("{name} is not enabled, so its arguments have no effect"));
    } else if type_of(version, plugin).is_none() {
        at.warn(format!(
            "{name} takes no arguments in {}, so these have no effect",
            version.name()
        ));
    }
}
