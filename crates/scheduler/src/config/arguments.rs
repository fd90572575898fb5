//! A profile's `pluginConfig`: typed, completed with defaults, and validated.

mod placement;
mod resources;
mod timeouts;

use std::{collections::BTreeMap, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    At, Plugin, Version,
    catalog::{LEAST_ALLOCATED, MOST_ALLOCATED, RATIO},
    merge::Merged,
    stanzas,
    version::{Dated, GROUP},
    written::{self, Configuration},
};
use crate::plan::{Arguments, Curve, FitArguments, PluginId, ScoringStrategy};
pub(super) use resources::strategy_as_written;

/// One plugin's arguments, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct PluginArguments {
    /// An object, in the file's own terms.
    pub values: Value,
    /// Whether the file has an entry for the plugin.
    pub is_given: bool,
}

pub(super) struct Context<'c> {
    pub root: &'c At<'c>,
    pub version: Version,
    pub file: &'c Configuration,
    pub merged: &'c Merged,
}

pub(super) struct Settled {
    pub plan: Arguments,
    /// Of the old resource scorers, by name.
    pub strategies: BTreeMap<&'static str, ScoringStrategy>,
    /// Of the enabled plugins, by name.
    pub shown: BTreeMap<&'static str, PluginArguments>,
}

/// The type of one plugin's `args`.
trait Args: Default + DeserializeOwned + Serialize {
    const DATED: &[Dated] = &[];

    /// Fills in the defaults, reports what is invalid, and writes the result to `settled`.
    fn settle(&mut self, at: &At, context: &Context, settled: &mut Settled);
}

/// Declares an `args` type, which like any Kubernetes object may state its version and kind.
macro_rules! args {
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        #[derive(Default, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name {
            #[serde(rename = "apiVersion", skip_serializing)]
            _api_version: String,
            #[serde(rename = "kind", skip_serializing)]
            _kind: String,
            $(#[serde(skip_serializing_if = "Option::is_none")] $field: Option<$type>),*
        }
    };
}
use args;

type Settle = fn(Plugin, &At, &Context, &mut Settled);

pub(super) fn settle(profile: &At, context: &Context, written: &written::Profile) -> Settled {
    let mut given = BTreeMap::new();
    for (entry, at) in profile.items("pluginConfig", &written.plugin_config) {
        if given.insert(&*entry.name, at.field("args")).is_some() {
            at.error(format!("{:?} has a second pluginConfig entry", entry.name));
        }
        check_entry(&at, context, entry);
    }
    let mut settled = Settled::blank();
    // Today's defaults come first, for the plugins that this version lacks or does not enable.
    let (root, file) = (&At::nowhere(), &Configuration::default());
    let today = Context { root, version: Version::V1, file, merged: &Merged::everything() };
    settle_each(&BTreeMap::new(), root, &today, &mut settled);
    settled.shown.clear();
    settle_each(&given, &profile.field("pluginConfig").field("args"), context, &mut settled);
    settled
}

fn settle_each(given: &BTreeMap<&str, At>, absent: &At, context: &Context, settled: &mut Settled) {
    for plugin in context.version.plugins() {
        if let Some(settle) = type_of(context.version, plugin.name) {
            settle(plugin, given.get(plugin.name).unwrap_or(absent), context, settled);
        }
    }
}

fn type_of(version: Version, plugin: &str) -> Option<Settle> {
    Some(match plugin {
        "NodeResourcesFit" => settle_as::<resources::Fit>,
        "NodeResourcesBalancedAllocation" if version == Version::V1 => {
            settle_as::<resources::Balanced>
        }
        LEAST_ALLOCATED => settle_as::<resources::Least>,
        MOST_ALLOCATED => settle_as::<resources::Most>,
        RATIO => settle_as::<resources::Ratio>,
        "InterPodAffinity" => settle_as::<placement::InterPodAffinity>,
        "PodTopologySpread" => settle_as::<placement::Spread>,
        "NodeAffinity" if version >= Version::V1Beta1 => settle_as::<placement::NodeAffinity>,
        "DefaultPreemption" => settle_as::<placement::Preemption>,
        "VolumeBinding" => settle_as::<timeouts::VolumeBinding>,
        "DynamicResources" => settle_as::<timeouts::DynamicResources>,
        _ => return None,
    })
}

fn settle_as<T: Args>(plugin: Plugin, at: &At, context: &Context, settled: &mut Settled) {
    let is_enabled = context.merged.constructed.contains(&plugin);
    let is_given = at.node().is_some_and(|node| !node.is_null());
    if !is_given && !is_enabled && plugin.is_retired() {
        return;
    }
    context.version.refuse_foreign(at, T::DATED);
    check_header(at, plugin, context);
    let Some(mut args) = at.decode().or_else(|| (!is_given).then(T::default)) else { return };
    // These are validated only when their plugin is constructed.
    let is_lazy =
        context.version < Version::V1 || plugin.runs_as == Some(PluginId::NodeResourcesFit);
    if !is_enabled {
        return args.settle(&at.lenient(is_lazy), context, &mut Settled::blank());
    }
    args.settle(at, context, settled);
    let values = serde_json::to_value(args).unwrap_or_default();
    settled.shown.insert(plugin.name, PluginArguments { values, is_given });
}

fn check_header(args: &At, plugin: Plugin, context: &Context) {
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

fn check_entry(at: &At, context: &Context, entry: &written::PluginConfig) {
    let (version, name) = (context.version, &entry.name);
    let Some(plugin) = version.plugin(name) else {
        let at = stanzas::advise(&at.field("name"), version, name);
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
    } else if type_of(version, name).is_none() {
        at.warn(format!(
            "{name} takes no arguments in {}, so these have no effect",
            version.name()
        ));
    }
}

impl Settled {
    /// Each field is overwritten by its plugin's type, which alone knows the defaults.
    fn blank() -> Self {
        let strategy = ScoringStrategy { curve: Curve::LeastAllocated, resources: Vec::new() };
        let fit = FitArguments {
            ignored_resources: Vec::new(),
            ignored_resource_groups: Vec::new(),
            strategy,
        };
        let plan = Arguments {
            fit,
            balanced_resources: Vec::new(),
            added_affinity: Default::default(),
            default_constraints: None,
            revision_spread: Default::default(),
            hard_pod_affinity_weight: 0,
            ignore_preferred_terms_of_existing_pods: false,
            min_candidate_nodes_percentage: 0,
            min_candidate_nodes_absolute: 0,
            volume_bind_timeout: Duration::from_mins(10),
        };
        Self { plan, strategies: BTreeMap::new(), shown: BTreeMap::new() }
    }
}

/// Reports a name that could not be a label's key, as those of resources and topologies must.
fn check_key(at: &At, key: &str) {
    if let Err(help) = lodesman_objects::check_label_key(key) {
        at.help(help).error(format!("{key:?} is not a valid name"));
    }
}
