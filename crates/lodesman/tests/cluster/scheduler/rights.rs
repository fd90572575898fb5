//! A scheduler, and the commands that read a cluster, under a role that lacks something.

use std::path::PathBuf;

use lodesman_testkit::cluster::{self, Cluster, run};
use lodesman_testkit::{Process, eventually, eventually_equals};
use serde_json::{Value, json};

use super::support::{PROFILE, condition, node, node_of, pod, stored, with};
use crate::support::BINARY;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/limited";
const DEVICES: &str = "/apis/resource.k8s.io/v1";
const RESOURCES: &str = "pods pods/binding pods/status nodes namespaces services events leases
    replicationcontrollers replicasets statefulsets poddisruptionbudgets deployments daemonsets jobs
    priorityclasses runtimeclasses limitranges";
const STORAGE: &str = "persistentvolumeclaims persistentvolumes storageclasses csidrivers csinodes
    csistoragecapacities volumeattachments";
const DEVICE_RESOURCES: &str =
    "resourceclaims resourceclaims/status deviceclasses resourceslices devicetaintrules";

#[test]
fn the_lease_is_held_only_with_the_rights_to_schedule() {
    cluster::test(async |cluster| {
        let account = Account::create(cluster, "csinodes pods/binding").await;
        cluster.api.create_all([node("only", "all", 4), pod("first", "all")]).await;
        let scheduler = account.scheduler(cluster);
        logs(&scheduler, "it is forbidden to list csinodes, create pods/binding").await;
        assert_eq!(holder(cluster).await, Value::Null);

        account.deny(cluster, "").await;
        assert_eq!(node_of(cluster, "first").await, "only");

        account.deny(cluster, "pods/binding").await;
        logs(&scheduler, "giving up the Lease: it is forbidden to create pods/binding").await;
        eventually_equals("the holder", Value::Null, async || holder(cluster).await).await;

        account.deny(cluster, "").await;
        cluster.api.create(&pod("second", "all")).await;
        assert_eq!(node_of(cluster, "second").await, "only");
    });
}

#[test]
fn a_standby_that_has_lost_a_right_gives_the_lease_back() {
    cluster::test(async |cluster| {
        let account = Account::create(cluster, "").await;
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": PROFILE, "namespace": "kube-system"},
            "spec": {"holderIdentity": "another", "leaseDurationSeconds": 600},
        });
        cluster.api.create(&lease).await;
        let scheduler = account.scheduler(cluster);
        logs(&scheduler, "standing by").await;

        account.deny(cluster, "nodes").await;
        let free = json!({"spec": {"holderIdentity": null}});
        cluster.api.patch(&format!("{LEASES}/{PROFILE}"), &free).await;
        logs(&scheduler, "giving up the Lease: it is forbidden to list or watch nodes").await;
        logs(&scheduler, "not contending for the Lease: it is forbidden to list nodes").await;
        assert_eq!(holder(cluster).await, Value::Null);
    });
}

#[test]
fn without_a_right_to_devices_only_pods_with_claims_wait_and_only_until_it_arrives() {
    cluster::test(async |cluster| {
        let account = Account::create(cluster, "resourceslices").await;
        cluster.api.create_all([node("only", "all", 4), pod("plain", "all")]).await;
        create_a_pod_with_a_device(cluster).await;
        let _scheduler = account.scheduler(cluster);
        assert_eq!(node_of(cluster, "plain").await, "only");
        waits_because(cluster, "it is forbidden to list resourceslices").await;

        account.deny(cluster, "").await;
        assert_eq!(node_of(cluster, "gpu").await, "only");
    });
}

#[test]
fn no_device_is_chosen_for_a_claim_that_cannot_be_written() {
    cluster::test(async |cluster| {
        let account = Account::create(cluster, "resourceclaims/status").await;
        cluster.api.create(&node("only", "all", 4)).await;
        create_a_pod_with_a_device(cluster).await;
        let _scheduler = account.scheduler(cluster);
        waits_because(cluster, "it is forbidden to patch resourceclaims/status").await;
    });
}

#[test]
fn taint_rules_must_be_readable_where_they_are_served_even_in_an_old_version() {
    let flags =
        ["--feature-gates=DRADeviceTaints=true", "--runtime-config=resource.k8s.io/v1alpha3=true"];
    cluster::test_with_flags(&flags, async |cluster| {
        let account = Account::create(cluster, "devicetaintrules").await;
        let rules = "/apis/resource.k8s.io/v1alpha3/devicetaintrules";
        let taint = json!({"key": "hot", "effect": "NoSchedule"});
        let spec = json!({"deviceSelector": {"pool": "only"}, "taint": taint});
        cluster.api.post(rules, &json!({"metadata": {"name": "hot"}, "spec": spec})).await;
        cluster.api.create(&node("only", "all", 4)).await;
        create_a_pod_with_a_device(cluster).await;
        let _scheduler = account.scheduler(cluster);
        waits_because(cluster, "it is forbidden to list devicetaintrules").await;

        account.deny(cluster, "").await;
        waits_because(cluster, "cannot allocate all claims").await;
        cluster.kubectl(&["delete", "devicetaintrule", "hot"]).await;
        assert_eq!(node_of(cluster, "gpu").await, "only");
    });
}

#[test]
fn explain_pod_needs_only_the_rights_that_its_pod_needs() {
    cluster::test(async |cluster| {
        let account = Account::create(cluster, &format!("{STORAGE} {DEVICE_RESOURCES}")).await;
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let pods = [pod("plain", "all"), with(pod("db", "all"), "volumes", volumes)];
        cluster.api.create_all(pods.into_iter().chain([node("only", "all", 4)])).await;
        create_a_pod_with_a_device(cluster).await;
        let ask = async |arguments: &[&str]| run(&mut account.command(cluster, arguments)).await;

        let answer = ask(&["explain", "pod", "plain", "-o", "json"]).await;
        assert_eq!(answer.stderr, "");
        let answer: Value = serde_json::from_str(&answer.success()).unwrap();
        assert_eq!(answer["feasible"], json!(["only"]));
        for (pod, expected) in [
            ("db", "has volumes, but it is forbidden to list PersistentVolumeClaim, "),
            ("gpu", "has resource claims, but it is forbidden to list ResourceClaim, "),
        ] {
            let refusal = ask(&["explain", "pod", pod]).await.failure();
            assert!(refusal.contains(expected), "{refusal}");
        }

        let simulation = ask(&["simulate"]).await;
        for warning in ["taken to have no storage", "taken to have no devices"] {
            assert!(simulation.stderr.contains(warning), "{}", simulation.stderr);
        }
        simulation.success();
    });
}

/// A ServiceAccount that may do anything to what a scheduler uses, except to some resources.
struct Account {
    kubeconfig: PathBuf,
}

impl Account {
    async fn create(cluster: &Cluster, denied: &str) -> Self {
        for command in [
            "create serviceaccount limited -n default",
            "create clusterrole limited --verb=get --resource=pods",
            "create clusterrolebinding limited --clusterrole=limited --serviceaccount=default:limited",
        ] {
            cluster.kubectl(&command.split(' ').collect::<Vec<_>>()).await;
        }
        let account = Self { kubeconfig: cluster.kubeconfig_of("default", "limited").await };
        account.deny(cluster, denied).await;
        account
    }

    /// Allows all resources but these, and waits until that is in force.
    async fn deny(&self, cluster: &Cluster, denied: &str) {
        let all =
            [RESOURCES, STORAGE, DEVICE_RESOURCES].into_iter().flat_map(str::split_whitespace);
        let allowed: Vec<_> =
            all.filter(|name| denied.split_whitespace().all(|it| it != *name)).collect();
        // A right that only this version of the role has shows when the API server has read it.
        let marker = format!("/marker/{}", denied.split_whitespace().collect::<String>());
        let rules = json!([
            {"apiGroups": ["*"], "resources": allowed, "verbs": ["*"]},
            {"nonResourceURLs": [marker], "verbs": ["get"]},
        ]);
        cluster.api.patch(ROLE, &json!({"rules": rules})).await;
        let kubeconfig = self.kubeconfig.to_str().unwrap();
        let question = ["auth", "can-i", "get", &marker, "--kubeconfig", kubeconfig];
        let is_in_force = async || cluster.try_kubectl(&question).await.stdout == "yes\n";
        eventually("the role is in force", is_in_force).await;
    }

    fn command(&self, cluster: &Cluster, arguments: &[&str]) -> std::process::Command {
        // The Lease is so long that only giving it up can free it.
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaseDuration": "601s", "renewDeadline": "600s", "retryPeriod": "300ms"},
            "profiles": [{"schedulerName": PROFILE}],
        });
        let mut command = cluster.command(BINARY);
        command.env("KUBECONFIG", &self.kubeconfig).args(arguments);
        command.args(["--config", &cluster.file("scheduler.json", &config.to_string())]);
        command
    }

    fn scheduler(&self, cluster: &Cluster) -> Process {
        Process::spawn(&mut self.command(cluster, &["scheduler", "--secure-port=0"]))
    }
}

async fn logs(scheduler: &Process, text: &str) {
    let what = format!("the log mentions {text:?}");
    eventually(&what, async || scheduler.stderr().contains(text)).await;
}

async fn waits_because(cluster: &Cluster, cause: &str) {
    eventually(&format!("the pod's status says {cause:?}"), async || {
        condition(&stored(cluster, "gpu").await, "PodScheduled").to_string().contains(cause)
    })
    .await;
}

async fn holder(cluster: &Cluster) -> Value {
    let leases =
        cluster.api.list(&format!("{LEASES}?fieldSelector=metadata.name%3D{PROFILE}")).await;
    leases.first().map_or(Value::Null, |lease| lease["spec"]["holderIdentity"].clone())
}

/// Creates the pod `gpu` in the pool `all`, with a claim for the one device of the node `only`.
pub async fn create_a_pod_with_a_device(cluster: &Cluster) {
    let pool = json!({"name": "only", "generation": 1, "resourceSliceCount": 1});
    let slice = json!({
        "driver": "gpu.example.com", "nodeName": "only", "pool": pool, "devices": [{"name": "gpu-0"}],
    });
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]);
    for (path, spec) in [
        ("deviceclasses", json!({})),
        ("resourceslices", slice),
        ("namespaces/default/resourceclaims", json!({"devices": {"requests": requests}})),
    ] {
        let object = json!({"metadata": {"name": "gpu"}, "spec": spec});
        cluster.api.post(&format!("{DEVICES}/{path}"), &object).await;
    }
    let claims = json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
    cluster.api.create(&with(pod("gpu", "all"), "resourceClaims", claims)).await;
}
