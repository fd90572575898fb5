//! The configuration file as the user wrote it, before any defaults. One set of types holds the
//! fields of all versions, and tables say which versions have which field.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::config_file::{
    Location, ONLY_V1,
    Version::{self, V1, V1Alpha1, V1Alpha2, V1Beta1},
    VersionedField,
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Configuration {
    pub api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    pub profiles: Vec<Profile>,
    pub extenders: Vec<super::extenders::Written>,
    pub parallelism: Option<i32>,
    pub percentage_of_nodes_to_score: Option<i32>,
    pub pod_initial_backoff_seconds: Option<i64>,
    pub pod_max_backoff_seconds: Option<i64>,
    pub leader_election: LeaderElection,
    pub client_connection: ClientConnection,
    pub enable_profiling: Option<bool>,
    pub enable_contention_profiling: Option<bool>,
    pub delay_cache_until_active: Option<bool>,
    pub healthz_bind_address: String,
    pub metrics_bind_address: String,
    pub disable_preemption: bool,
    pub bind_timeout_seconds: Option<i64>,
    pub algorithm_source: AlgorithmSource,
    pub hard_pod_affinity_symmetric_weight: Option<i32>,
    scheduler_name: Option<String>,
    plugins: Plugins,
    plugin_config: Vec<PluginConfig>,
}

/// Upstream's KubeSchedulerProfile.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Profile {
    pub scheduler_name: Option<String>,
    pub percentage_of_nodes_to_score: Option<i32>,
    pub plugins: Plugins,
    pub plugin_config: Vec<PluginConfig>,
}

/// A profile's `plugins`, by the name of an extension point or `multiPoint`.
pub(super) type Plugins = BTreeMap<String, PluginLists>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct PluginLists {
    pub enabled: Vec<Entry>,
    pub disabled: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    pub name: String,
    /// 0 if none is given.
    pub weight: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PluginConfig {
    pub name: String,
    pub args: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LeaderElection {
    pub leader_elect: Option<bool>,
    pub lease_duration: Option<String>,
    pub renew_deadline: Option<String>,
    pub retry_period: Option<String>,
    pub resource_lock: String,
    pub resource_name: String,
    pub resource_namespace: String,
    pub lock_object_name: String,
    pub lock_object_namespace: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClientConnection {
    pub kubeconfig: String,
    pub accept_content_types: String,
    pub content_type: String,
    pub qps: Option<f64>,
    pub burst: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct AlgorithmSource {
    pub provider: Option<String>,
    pub policy: Option<Value>,
}

const IN_A_PROFILE: &str = "it belongs in an item of `profiles`";
const BY_FLAG: &str = "use --bind-address and --secure-port";

const VERSIONED: &[VersionedField] = &[
    ("schedulerName", V1Alpha1, V1Alpha1, IN_A_PROFILE),
    ("plugins", V1Alpha1, V1Alpha1, IN_A_PROFILE),
    ("pluginConfig", V1Alpha1, V1Alpha1, IN_A_PROFILE),
    ("algorithmSource", V1Alpha1, V1Alpha1, "list the plugins in a profile"),
    (
        "hardPodAffinitySymmetricWeight",
        V1Alpha1,
        V1Alpha1,
        "give InterPodAffinity a hardPodAffinityWeight",
    ),
    ("disablePreemption", V1Alpha1, V1Alpha2, "disable DefaultPreemption at postFilter"),
    ("bindTimeoutSeconds", V1Alpha1, V1Alpha2, "it is an argument of VolumeBinding"),
    ("healthzBindAddress", V1Alpha1, V1Beta1, BY_FLAG),
    ("metricsBindAddress", V1Alpha1, V1Beta1, BY_FLAG),
    ("profiles", V1Alpha2, V1, "its one profile's fields stand at the top"),
    ("extenders", V1Alpha2, V1, "it came with v1alpha2"),
    ("parallelism", V1Beta1, V1, "it came with v1beta1"),
    ("delayCacheUntilActive", V1, V1, ONLY_V1),
];

const VERSIONED_IN_ELECTION: &[VersionedField] = &[
    ("lockObjectName", V1Alpha1, V1Alpha1, "use resourceName"),
    ("lockObjectNamespace", V1Alpha1, V1Alpha1, "use resourceNamespace"),
];

impl Configuration {
    pub fn read(root: &Location, version: Version) -> Option<Self> {
        version.check_versioned_fields(root, VERSIONED);
        version.check_versioned_fields(&root.field("leaderElection"), VERSIONED_IN_ELECTION);
        let written: Self = root.decode()?;
        for (_, at) in root.items("profiles", &written.profiles) {
            version.check_versioned_fields(&at, &[("percentageOfNodesToScore", V1, V1, ONLY_V1)]);
        }
        Some(written)
    }

    /// The profiles, each with its place in the file. A file that lists none has one profile, whose
    /// fields v1alpha1 keeps at the top of the file.
    pub fn profiles<'s>(
        &self,
        root: &Location<'s>,
        version: Version,
    ) -> Vec<(Profile, Location<'s>)> {
        if version > V1Alpha1 && !self.profiles.is_empty() {
            return root.items("profiles", self.profiles.clone()).collect();
        }
        let profile = Profile {
            scheduler_name: self.scheduler_name.clone(),
            percentage_of_nodes_to_score: None,
            plugins: self.plugins.clone(),
            plugin_config: self.plugin_config.clone(),
        };
        vec![(profile, root.clone())]
    }
}

impl Profile {
    pub fn lists(&self, key: &str) -> &PluginLists {
        static EMPTY: PluginLists = PluginLists { enabled: Vec::new(), disabled: Vec::new() };
        self.plugins.get(key).unwrap_or(&EMPTY)
    }
}

impl PluginLists {
    pub fn disables(&self, name: &str) -> bool {
        self.disabled.iter().any(|entry| entry.name == name || entry.name == "*")
    }
}
