//! Random snapshots, given to the real kube-scheduler and to `lodesman explain pod`.
//!
//! `LODESMAN_SNAPSHOTS` sets how many, and `LODESMAN_FIRST_SNAPSHOT` the seed of the first.

mod devices;
mod dice;
mod in_tree;
mod node_rules;
mod oracle;
mod pod_rules;
mod profile;
mod resources;
mod snapshot;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::env;

use lodesman_testkit::cluster::{self, Cluster};
use lodesman_testkit::eventually;
use lodesman_testkit::placement::Placement;
use serde_json::{Value, json};

use self::snapshot::{PENDING, Snapshot, fixtures};
use crate::scheduler::support::{PODS, dry_run};
use crate::support::answer;

const USUAL_COUNT: u64 = 36;

/// These seeds are always tried, because they hit rare cases: huge pages beside pod-level requests
/// and an infeasible resize, and a ReplicationController's selector that contradicts a Service's.
const RARE_SEEDS: [u64; 2] = [103, 121];

#[test]
fn in_tree_volumes_get_the_placements_of_kube_scheduler() {
    cluster::test(async |cluster| {
        install_fixtures(cluster).await;
        for (name, snapshot, feasible) in in_tree::cases() {
            let (expected, agrees) = compare(cluster, &name, &snapshot).await;
            assert!(agrees, "the placements differ for {name}");
            assert_eq!(Vec::from_iter(expected.feasible).join(" "), feasible, "{name}");
        }
    });
}

#[test]
fn random_snapshots_get_the_placements_of_kube_scheduler() {
    cluster::test(async |cluster| {
        let first = setting("LODESMAN_FIRST_SNAPSHOT", 0);
        let count = setting("LODESMAN_SNAPSHOTS", USUAL_COUNT);
        install_fixtures(cluster).await;
        let (mut differing, mut seen) = (Vec::new(), BTreeMap::<_, u32>::new());
        let seeds: BTreeSet<_> = (first..first + count).chain(RARE_SEEDS).collect();
        for &seed in &seeds {
            let (expected, agrees) =
                compare(cluster, &format!("seed {seed}"), &Snapshot::new(seed)).await;
            differing.extend((!agrees).then_some(seed));
            traits_of(&expected).into_iter().for_each(|each| *seen.entry(each).or_default() += 1);
        }
        let agreeing = seeds.len() - differing.len();
        println!("{agreeing} of {} agree, and they show {seen:#?}", seeds.len());
        assert!(differing.is_empty(), "the placements differ for the seeds {differing:?}");
        if first == 0 && count >= USUAL_COUNT {
            for wanted in profile::SCORERS.into_iter().chain(["no feasible node", "preemption"]) {
                assert!(seen.contains_key(wanted), "no snapshot shows {wanted}");
            }
        }
    });
}

/// Returns kube-scheduler's placement, and whether Lodesman's is the same.
async fn compare(cluster: &Cluster, name: &str, snapshot: &Snapshot) -> (Placement, bool) {
    let (config, manifest) = (config(cluster, snapshot), manifest(snapshot));
    let config_file = cluster.file("config.json", &config);
    let mut expected = oracle::place(cluster, snapshot, &config_file).await;
    let mut ours = explain(cluster, snapshot, &config_file, &manifest).await;
    if let Ok(ours) = &mut ours {
        allow_for_stray_not_found(&mut expected.message, &mut ours.message);
    }
    let agrees = ours.as_ref() == Ok(&expected);
    if !agrees {
        println!("{name}:\n{config}\n{manifest}");
        println!("kube-scheduler: {expected:?}\nLodesman:       {ours:?}");
    }
    (expected, agrees)
}

/// If a preFilter plugin rejects the pod before DynamicResources has run, that plugin's postFilter
/// fails in kube-scheduler. The message then ends in a stray ` not found`, in the place where
/// Lodesman says why preemption does not help. In that case we compare only what comes before.
fn allow_for_stray_not_found(theirs: &mut String, ours: &mut String) {
    if theirs.ends_with(". not found") {
        theirs.truncate(theirs.len() - " not found".len());
        ours.truncate(ours.find(" preemption: ").unwrap_or(ours.len()));
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

async fn install_fixtures(cluster: &Cluster) {
    for object in fixtures() {
        cluster.api.apply(&object).await;
    }
    let spec = json!({
        "priorityClassName": "patient", "runtimeClassName": "sandboxed",
        "containers": [{"name": "main", "image": "plain"}],
    });
    let probe = json!({"metadata": {"name": "probe"}, "spec": spec});
    let admits = async || dry_run(cluster, PODS, &probe).await.status == 201;
    eventually("admission knows the classes", admits).await;
}

fn config(cluster: &Cluster, snapshot: &Snapshot) -> String {
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": cluster.kubeconfig()},
        "leaderElection": {"leaderElect": false},
        "profiles": [snapshot.profile],
    });
    config.to_string()
}

fn manifest(snapshot: &Snapshot) -> String {
    let fixtures = fixtures();
    let documents: Vec<_> =
        fixtures.iter().chain(snapshot.objects()).map(Value::to_string).collect();
    documents.join("\n---\n")
}

async fn explain(
    cluster: &Cluster,
    snapshot: &Snapshot,
    config: &str,
    manifest: &str,
) -> Result<Placement, String> {
    let pod = format!("{}/{PENDING}", snapshot.namespace());
    let file = cluster.file("snapshot.yaml", manifest);
    let arguments = ["explain", "pod", &pod, "-f", &file, "--config", config, "-o", "json"];
    let output = answer(cluster, &arguments).await;
    let answer = serde_json::from_str(&output.stdout).map_err(|_| output.stderr)?;
    Ok(Placement::from_json(&answer))
}

/// What a placement exercises: the scorers that tell its nodes apart, or the reasons why none fits.
fn traits_of(placement: &Placement) -> Vec<String> {
    let tells_apart = |plugin: &&str| {
        let mut scores = placement.feasible.iter().map(|node| placement.score(node, plugin));
        scores.next().is_some_and(|first| scores.any(|score| score != first))
    };
    let mut traits: Vec<_> = profile::SCORERS.into_iter().filter(tells_apart).collect();
    traits.extend(placement.preemption.is_some().then_some("preemption"));
    if let Some((_, reasons)) = placement.message.split_once("available: ") {
        let reasons = reasons.split(". preemption: ").next().unwrap().split(", ");
        traits.extend(reasons.map(|reason| reason.trim_matches(|c| "0123456789. ".contains(c))));
        traits.push("no feasible node");
    }
    traits.into_iter().map(String::from).collect()
}
