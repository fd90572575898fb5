//! Tests of which scheduler configurations are refused, which get a warning, and how old versions
//! are translated.

use std::time::Duration;

use lodesman_objects::Severity::{self, Error, Warning};
use lodesman_scheduler::{
    config::Config,
    plan::{Curve, FitArguments, InterPodAffinity, PluginId, Point},
};

use super::{accepted, file, read};

/// The finding must stand on the last line of `body`.
#[track_caller]
fn finds(severity: Severity, version: &str, body: &str, message: &str) {
    let (config, reports) = read(file(version, body));
    assert_eq!(config.is_none(), severity == Error, "{body}: {reports:#?}");
    let found = reports.iter().find(|report| report.to_string().contains(message));
    let found = found.unwrap_or_else(|| panic!("{message}: {reports:#?}"));
    assert_eq!(
        (found.severity, found.position.unwrap().line),
        (severity, 2 + body.lines().count()),
        "{body}"
    );
}

fn with_args(plugin: &str, args: &str) -> String {
    format!(
        "profiles:\n- schedulerName: mine\n  pluginConfig:\n  - name: {plugin}\n    args: {args}"
    )
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    for (version, body, message) in [
        ("v1", "Parallelism: 2", "unknown field \"Parallelism\" (did you mean `parallelism`?)"),
        ("v1", "parallelism: 2\nparallelism: 3", "this key is repeated"),
        ("v1", "parallelism: 0", "must be at least 1"),
        ("v1", "extenders: [{prioritizeVerb: rank}]", "weight is 0, but must be at least 1"),
        ("v1", "extenders: [{bindVerb: a}, {bindVerb: b}]", "only one extender may bind"),
        ("v1", "extenders: [{managedResources: [{name: cpu}]}]", "an extended resource"),
        ("v1", "extenders: [{managedResources: [{name: a.b/c}, {name: a.b/c}]}]", "twice"),
        ("v1", "extenders: [{httpTimeout: 5}]", "such as 5s"),
        ("v1", "extenders: [{enableHttps: true}]", "v1 has no field"),
        ("v1", "extenders: [{tlsConfig: {caData: '%'}}]", "not base64"),
        ("v1", "extenders: [{tlsConfig: {caFile: ca, insecure: true}}]", "beside caFile"),
        ("v1", "disablePreemption: true", "v1 has no field"),
        ("v1", "profiles: [{plugins: {permit: {enabled: [{name: Coscheduling}]}}}]", "an extender"),
        ("v1", "leaderElection: {resourceLock: endpoints}", "must be leases"),
        ("v1", "leaderElection: {leaseDuration: 5s}", "must exceed renewDeadline"),
        ("v1", "leaderElection: {retryPeriod: 2 seconds}", "such as 15s"),
        ("v1", "clientConnection: {qps: .inf}", "qps"),
        ("v1", "profiles:\n- schedulerName: 7", "is a number (put it in quotes)"),
        ("v1", "profiles:\n- schedulerName: a\n- {}", "profile 2: each of several"),
        ("v1alpha1", "profiles: []", "v1alpha1 has no field"),
        ("v1alpha1", "algorithmSource: {provider: Other}", "neither DefaultProvider"),
        ("v1alpha1", "algorithmSource: {policy: {file: {path: a}}}", "Policy is not supported"),
        ("v1alpha1", "hardPodAffinitySymmetricWeight: 101", "from 0 to 100"),
        ("v1beta1", "profiles: [{plugins: {multiPoint: {}}}]", "no extension point"),
        (
            "v1beta1",
            "profiles: [{plugins: {score: {enabled: [{name: RequestedToCapacityRatio}]}}}]",
            "needs a shape",
        ),
    ] {
        finds(Error, version, body, message);
    }
    for (plugin, args, message) in [
        ("InterPodAffinity", "{weight: 1}", "profile \"mine\": unknown field \"weight\""),
        ("InterPodAffinity", "{kind: NodeAffinityArgs}", "must be InterPodAffinityArgs"),
        ("NodeAffinity", "{addedAffinity: {required: 1}}", "unknown field \"required\""),
        ("NodeResourcesFit", "{ignoredResourceGroups: [a.b/c]}", "is no group"),
        ("VolumeBinding", "{shape: [{utilization: 0, score: 11}]}", "must be from 0 to 10"),
        (
            "NodeResourcesFit",
            "{scoringStrategy: {type: MostAllocated, resources: [{name: cpu, type: Most}]}}",
            "must be LeastAllocated or MostAllocated",
        ),
        (
            "NodeResourcesBalancedAllocation",
            "{resources: [{name: cpu, type: MostAllocated}]}",
            "unknown field",
        ),
        ("DynamicResources", "{filterTimeout: -1s}", "is negative"),
        ("DynamicResources", "{bindingTimeout: 10ms}", "at least 1s"),
    ] {
        finds(Error, "v1", &with_args(plugin, args), message);
    }
}

#[test]
fn what_has_no_effect_is_a_warning() {
    let plugins = |stanza: &str| format!("profiles:\n- plugins:\n    {stanza}");
    for (version, body, message) in [
        ("v1", plugins("score: {disabled: [{name: ImageLocalty}]}"), "mean `ImageLocality`"),
        ("v1", plugins("filter: {enabled: [{name: NodeName, weight: 2}]}"), "weights count at"),
        ("v1", plugins("multiPoint: {enabled: [{name: TaintToleration}]}"), "not the default 3"),
        ("v1", plugins("multiPoint: {enabled: [{name: ImageLocality, weight: -1}]}"), "negative"),
        ("v1", plugins("preScore: {disabled: [{name: TaintToleration}]}"), "not at preScore"),
        ("v1", "enableProfiling: true".into(), "has no effect"),
        ("v1", "profiles: [{pluginConfig: [{name: NodeName, args: {a: 1}}]}]".into(), "takes no"),
        ("v1", "---\n{a: 1}".into(), "only the first document"),
        ("v1beta1", plugins("filter: {enabled: [{name: NodeLabel}]}"), "NodeLabel has no equiv"),
        ("v1beta1", plugins("score: {enabled: [{name: SelectorSpread}]}"), "whose weight is 2"),
        ("v1beta1", "leaderElection: {resourceLock: endpoints}".into(), "only a Lease"),
        ("v1alpha2", "metricsBindAddress: 127.0.0.1:1".into(), "has no effect"),
    ] {
        finds(Warning, version, &body, message);
    }
    for version in ["v1beta2", "v1beta3"] {
        let (config, reports) = read(file(version, ""));
        assert_eq!(config.unwrap().plan, Config::default().plan);
        assert!(reports[0].message.contains("is read as v1"));
    }
}

#[test]
fn what_only_newer_releases_run_loads_with_a_warning_and_changes_nothing() {
    let listing = |key: &str, list: &str, name: &str| {
        format!("profiles: [{{plugins: {{{key}: {{{list}: [{{name: {name}}}]}}}}}}]")
    };
    for (key, name) in [
        ("multiPoint", "GangScheduling"),
        ("permit", "GangScheduling"),
        ("multiPoint", "DeferredPodScheduling"),
        ("placementGenerate", "TopologyPlacementGenerator"),
        ("placementScore", "PodGroupPodsCount"),
        ("placementScore", "NodeResourcesFit"),
        ("podGroupPostFilter", "DefaultPreemption"),
        ("preFilter", "TaintToleration"),
    ] {
        for (list, message) in
            [("enabled", "has no effect at"), ("disabled", "nothing is disabled")]
        {
            let body = listing(key, list, name);
            finds(Warning, "v1", &body, message);
            assert_eq!(accepted(&file("v1", &body)).plan, Config::default().plan, "{body}");
        }
    }
    for (version, key, name, message) in [
        ("v1", "placementScore", "ImageLocality", "cannot be enabled at placementScore"),
        ("v1", "score", "GangScheduling", "cannot be enabled at score"),
        ("v1beta1", "permit", "GangScheduling", "has no plugin"),
        ("v1beta1", "placementScore", "NodeResourcesFit", "has no extension point"),
    ] {
        finds(Error, version, &listing(key, "enabled", name), message);
    }
}

#[test]
fn a_resource_keeps_its_own_type_in_an_upgrade() {
    let args =
        "{scoringStrategy: {type: LeastAllocated, resources: [{name: cpu, type: MostAllocated}]}}";
    let config = accepted(&file("v1", &with_args("NodeResourcesFit", args)));
    let strategy = config.plan.profiles[0].arguments.get::<FitArguments>().strategy;
    assert_eq!(strategy.resources[0].curve, Some(Curve::MostAllocated));
    assert_eq!(accepted(&config.upgrade().yaml).plan, config.plan);
}

#[test]
fn an_old_file_runs_as_todays_plugins() {
    let body = "schedulerName: old\nalgorithmSource: {provider: ClusterAutoscalerProvider}\nhardPodAffinitySymmetricWeight: 7";
    let plan = accepted(&file("v1alpha1", body)).plan.profiles.remove(0);
    assert_eq!((&*plan.name, plan.arguments.get::<InterPodAffinity>().hard_weight), ("old", 7));
    assert_eq!(plan.arguments.get::<FitArguments>().strategy.curve, Curve::MostAllocated);
    for (point, plugin) in [
        (Point::PreEnqueue, PluginId::SchedulingGates),
        (Point::Filter, PluginId::NodeVolumeLimits),
        (Point::Filter, PluginId::DynamicResources),
        (Point::PostFilter, PluginId::DefaultPreemption),
        (Point::Score, PluginId::NodeResourcesFit),
        (Point::Score, PluginId::PodTopologySpread),
        (Point::PreBind, PluginId::VolumeBinding),
    ] {
        assert_eq!(
            plan.at(point).iter().filter(|each| each.plugin == plugin).count(),
            1,
            "{plugin}"
        );
    }
    let plan = accepted(&file("v1alpha2", "disablePreemption: true")).plan.profiles.remove(0);
    assert!(
        plan.at(Point::PostFilter).iter().all(|each| each.plugin != PluginId::DefaultPreemption)
    );
}

#[test]
fn settings_have_upstreams_defaults_and_can_be_changed() {
    let default = Config::default();
    assert_eq!((default.client.qps, default.client.burst), (50.0, 100));
    let body = "clientConnection: {kubeconfig: a.conf, qps: 7.5, burst: 9}
leaderElection: {leaseDuration: 1m30s, resourceName: mine}
podMaxBackoffSeconds: 30
percentageOfNodesToScore: 40
profiles: [{schedulerName: a}, {schedulerName: b, percentageOfNodesToScore: 0}]";
    let Config { client, leader_election, plan, .. } = accepted(&file("v1", body));
    assert_eq!((client.kubeconfig, client.qps, client.burst), (Some("a.conf".into()), 7.5, 9));
    assert_eq!((&*leader_election.name, leader_election.lease_duration.as_secs()), ("mine", 90));
    assert_eq!(
        (plan.initial_backoff, plan.max_backoff),
        (Duration::from_secs(1), Duration::from_secs(30))
    );
    assert!(plan.profiles.iter().map(|each| each.percentage_of_nodes_to_score).eq([40, 0]));
}

#[test]
fn a_second_scheduler_never_takes_the_clusters_lease() {
    let lease = |profiles: &str| {
        accepted(&file("v1", &format!("profiles: [{profiles}]"))).leader_election.name
    };
    assert_eq!(lease("{schedulerName: a}, {schedulerName: default-scheduler}"), "kube-scheduler");
    assert_eq!(lease("{schedulerName: a}, {schedulerName: b}"), "a");
    for name in ["kube-scheduler", "My Scheduler"] {
        assert!(lease(&format!("{{schedulerName: {name}}}")).starts_with("scheduler-"));
    }
}
