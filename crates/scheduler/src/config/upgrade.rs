//! Writes a configuration of any version as a v1 file with the same meaning, for `lodesman profiles
//! -o yaml`.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};

use super::{
    Config, Profile,
    emit::{self, object},
    settings::{LEASE_NAME, LEASE_NAMESPACE},
    written::{self, Entry},
};
use crate::{
    config_file::{GROUP, KIND, Location, Version},
    plan::{Enabled, FitArguments, Point, ProfilePlan},
    plugins::node_resources_fit::args::strategy_as_written,
};

/// A configuration, written out as a v1 file.
pub struct Upgrade {
    /// The v1 file. It starts with a comment for each of the `losses`.
    pub yaml: String,
    /// The settings that are left out because v1 cannot express them.
    pub losses: Vec<String>,
}

impl Config {
    pub fn upgrade(&self) -> Upgrade {
        let (written, defaults) = (&self.written, Self::default());
        let originals = written.profiles(&Location::nowhere(), self.version);
        let profiles = (self.profiles.iter().zip(&self.plan.profiles).zip(&originals)).map(
            |((profile, plan), (original, _))| {
                let plugins = match self.version {
                    Version::V1 => as_written(original),
                    _ => as_changes(plan, &defaults.plan.profiles[0]),
                };
                object([
                    ("schedulerName", json!(profile.name)),
                    ("percentageOfNodesToScore", json!(original.percentage_of_nodes_to_score)),
                    ("plugins", plugins),
                    ("pluginConfig", plugin_config(profile, plan, &defaults.profiles[0])),
                ])
            },
        );
        let document = object([
            ("apiVersion", json!(format!("{GROUP}/v1"))),
            ("kind", json!(KIND)),
            ("clientConnection", client_connection(&written.client_connection)),
            ("leaderElection", self.election(&defaults)),
            ("parallelism", json!(written.parallelism)),
            ("percentageOfNodesToScore", json!(written.percentage_of_nodes_to_score)),
            ("podInitialBackoffSeconds", json!(written.pod_initial_backoff_seconds)),
            ("podMaxBackoffSeconds", json!(written.pod_max_backoff_seconds)),
            ("enableProfiling", json!(written.enable_profiling)),
            ("enableContentionProfiling", json!(written.enable_contention_profiling)),
            ("delayCacheUntilActive", json!(written.delay_cache_until_active)),
            ("extenders", written.extenders.iter().map(|each| each.as_v1(self.version)).collect()),
            ("profiles", profiles.collect()),
        ]);
        let losses = self.losses();
        let comments: String = losses.iter().map(|loss| format!("# {loss}\n")).collect();
        Upgrade { yaml: comments + &emit::yaml(&document), losses }
    }

    fn election(&self, defaults: &Self) -> Value {
        let (own, default) = (&self.leader_election, &defaults.leader_election);
        let time = |own: Duration, default| json!((own != default).then(|| format!("{own:?}")));
        object([
            ("leaderElect", json!(self.written.leader_election.leader_elect)),
            ("leaseDuration", time(own.lease_duration, default.lease_duration)),
            ("renewDeadline", time(own.renew_deadline, default.renew_deadline)),
            ("retryPeriod", time(own.retry_period, default.retry_period)),
            (
                "resourceNamespace",
                json!((own.namespace != LEASE_NAMESPACE).then_some(&own.namespace)),
            ),
            // Our default name depends on the profiles, and kube-scheduler's does not. We write the
            // name wherever the two differ, so the file means the same to both.
            ("resourceName", {
                let is_named = !self.written.leader_election.resource_name.is_empty()
                    || !self.written.leader_election.lock_object_name.is_empty();
                json!((is_named || own.name != LEASE_NAME).then_some(&own.name))
            }),
        ])
    }

    fn losses(&self) -> Vec<String> {
        let mut losses = Vec::new();
        for (profile, plan) in self.profiles.iter().zip(&self.plan.profiles) {
            let name = emit::quoted(&profile.name);
            let mut lose = |what: String| {
                let loss = format!("profile {name}: {what}, and is left out");
                losses.extend((!losses.contains(&loss)).then_some(loss));
            };
            for member in
                profile.points.values().flatten().filter(|each| each.plugin.runs_as.is_none())
            {
                lose(format!("{} has no equivalent in v1", member.plugin.name));
            }
            for strategy in plan.at(Point::Score).iter().filter_map(|each| each.strategy.as_ref()) {
                let written = strategy_as_written(strategy);
                let kind = written["type"].as_str().unwrap_or_default();
                lose(format!("a second resource scorer, {kind}, has no equivalent in v1"));
            }
        }
        let written = &self.written;
        let lock = &*written.leader_election.resource_lock;
        for (what, is_set) in [
            ("healthzBindAddress", !written.healthz_bind_address.is_empty()),
            ("metricsBindAddress", !written.metrics_bind_address.is_empty()),
            ("a resourceLock other than leases", !["", "leases"].contains(&lock)),
        ] {
            losses
                .extend(is_set.then(|| format!("{what} has no equivalent in v1, and is left out")));
        }
        losses
    }
}

fn client_connection(written: &written::ClientConnection) -> Value {
    object([
        ("kubeconfig", json!(written.kubeconfig)),
        ("acceptContentTypes", json!(written.accept_content_types)),
        ("contentType", json!(written.content_type)),
        ("qps", json!(written.qps)),
        ("burst", json!((written.burst != 0).then_some(written.burst))),
    ])
}

fn as_written(profile: &written::Profile) -> Value {
    let entry = |Entry { name, weight }: &Entry| match weight {
        0 => json!({"name": name}),
        _ => json!({"name": name, "weight": weight}),
    };
    let list = |entries: &[Entry]| entries.iter().map(entry).collect();
    object(profile.plugins.iter().map(|(key, lists)| {
        (key, object([("disabled", list(&lists.disabled)), ("enabled", list(&lists.enabled))]))
    }))
}

/// Writes an old profile's plugins as changes to v1's defaults. At each point it disables some
/// defaults if that is enough, and otherwise replaces the whole list.
fn as_changes(plan: &ProfilePlan, defaults: &ProfilePlan) -> Value {
    object(Point::ALL.map(|point| {
        let wanted: Vec<_> = plan.at(point).iter().filter(|each| each.strategy.is_none()).collect();
        let (kept, dropped): (Vec<_>, Vec<_>) =
            defaults.at(point).iter().partition(|each| wanted.contains(each));
        let entry = |each: &&Enabled, is_weighted: bool| {
            let weight = is_weighted.then_some(each.weight);
            object([("name", json!(each.plugin.to_string())), ("weight", json!(weight))])
        };
        let lists = if kept == wanted {
            object([("disabled", dropped.iter().map(|each| entry(each, false)).collect())])
        } else {
            let enabled = wanted.iter().map(|each| entry(each, point == Point::Score)).collect();
            object([("disabled", json!([{"name": "*"}])), ("enabled", enabled)])
        };
        (point.name(), lists)
    }))
}

/// The arguments that differ from v1's defaults.
fn plugin_config(profile: &Profile, plan: &ProfilePlan, defaults: &Profile) -> Value {
    let in_v1 = profile.arguments.keys().filter(|name| Version::V1.plugin(name).is_some());
    let names: BTreeSet<_> = in_v1.chain(defaults.arguments.keys()).collect();
    let changed = names.into_iter().filter_map(|name| {
        let default = |key: &str| defaults.arguments.get(name)?.values.get(key);
        let own = profile.arguments.get(name).map(|own| own.values.clone());
        let mut args = own.unwrap_or_else(|| json!({}));
        let runs =
            |id: &str| plan.plugins.values().flatten().any(|each| each.plugin.to_string() == id);
        if *name == "NodeResourcesFit" && runs(name) {
            args["scoringStrategy"] =
                strategy_as_written(&plan.arguments.get::<FitArguments>().strategy);
        }
        args.as_object_mut()?.retain(|key, value| default(key) != Some(value));
        (args != json!({})).then(|| json!({"name": name, "args": args}))
    });
    changed.collect()
}
