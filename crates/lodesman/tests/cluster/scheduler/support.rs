//! A running scheduler, and the nodes and pods that its tests are made of.

use lodesman_testkit::cluster::Cluster;
use lodesman_testkit::{
    Client, Metrics, Port, Process, Protocol, Reply, Request, eventually, eventually_equals,
};
use serde_json::{Value, json};

use crate::support::BINARY;

pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const PROFILE: &str = "lodesman";
pub const REFUSAL: &str = "this pod may not be bound";

/// Dropping it sends SIGKILL.
pub struct Scheduler {
    pub process: Process,
    port: Port,
}

impl Scheduler {
    /// `settings` replace fields of a configuration that has [`PROFILE`] and no leader election.
    pub async fn start(cluster: &Cluster, settings: &Value) -> Self {
        let mut config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": PROFILE}],
        });
        config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        let (file, port) = (cluster.file("scheduler.json", &config.to_string()), Port::reserve());
        let mut command = cluster.command(BINARY);
        command.args(["scheduler", "--config", &file, "--bind-address=127.0.0.1"]);
        let process = Process::spawn(command.arg(format!("--secure-port={}", port.number())));
        let mut scheduler = Self { process, port };
        eventually("/readyz answers 200", async || {
            assert!(scheduler.process.is_running(), "the scheduler exited before it was ready");
            scheduler.probe("/readyz").await.is_some_and(|reply| reply.status == 200)
        })
        .await;
        scheduler
    }

    pub async fn probe(&self, path: &str) -> Option<Reply> {
        let mut client =
            Client::tls(self.port.address(), "localhost", Protocol::Http1).await.ok()?;
        client.try_send(&Request::get(path).host("localhost")).await.ok()
    }

    pub async fn metrics(&self) -> Metrics {
        let reply = self.probe("/metrics").await.expect("a scrape");
        assert_eq!(reply.status, 200, "the status of /metrics");
        Metrics::parse(&reply.text())
    }

    pub async fn eventually_counts(&self, name: &str, labels: &[(&str, &str)], expected: f64) {
        eventually_equals(name, expected, async || self.metrics().await.sum(name, labels)).await;
    }

    pub async fn eventually_logs(&self, text: &str) {
        let what = format!("the log mentions {text:?}");
        eventually(&what, async || self.process.stderr().contains(text)).await;
    }
}

/// A node with the label `pool`. A [`pod`] fits only on the nodes of its own pool.
pub fn node(name: &str, pool: &str, cpus: usize) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"pool": pool}},
        "status": {"allocatable": {"cpu": cpus.to_string(), "memory": "64Gi", "pods": "110"}},
    })
}

/// A pod for the profile [`PROFILE`], which requests one CPU.
pub fn pod(name: &str, pool: &str) -> Value {
    let resources = json!({"requests": {"cpu": "1"}});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": name, "pool": pool}},
        "spec": {
            "schedulerName": PROFILE, "nodeSelector": {"pool": pool},
            "containers": [{"name": "main", "image": "plain", "resources": resources}],
        },
    })
}

pub fn with(mut pod: Value, field: &str, value: impl Into<Value>) -> Value {
    pod["spec"][field] = value.into();
    pod
}

pub async fn stored(cluster: &Cluster, pod: &str) -> Value {
    cluster.api.get(&format!("{PODS}/{pod}")).await
}

/// Waits until the pod is bound.
pub async fn node_of(cluster: &Cluster, pod: &str) -> String {
    let node = async || stored(cluster, pod).await["spec"]["nodeName"].as_str().map(String::from);
    eventually(&format!("{pod} is bound"), async || node().await.is_some()).await;
    node().await.unwrap()
}

/// The pod's condition of this type, or null if it has none.
pub fn condition<'a>(pod: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Waits until `PodScheduled` is false for this reason, and returns the message.
pub async fn held_as(cluster: &Cluster, pod: &str, reason: &str) -> String {
    let mut scheduled = Value::Null;
    eventually_equals(&format!("why {pod} is not scheduled"), reason, async || {
        scheduled = condition(&stored(cluster, pod).await, "PodScheduled").clone();
        scheduled["reason"].clone()
    })
    .await;
    assert_eq!(scheduled["status"], "False");
    scheduled["message"].as_str().unwrap().to_owned()
}

/// Waits for the pod's first Event with this reason.
pub async fn event(cluster: &Cluster, pod: &str, reason: &str) -> Value {
    let selector = format!("involvedObject.name%3D{pod},reason%3D{reason}");
    let path = format!("/api/v1/namespaces/default/events?fieldSelector={selector}");
    let what = format!("{pod} has a {reason} Event");
    eventually(&what, async || !cluster.api.list(&path).await.is_empty()).await;
    cluster.api.list(&path).await.swap_remove(0)
}

/// Does what a kubelet does once the containers have stopped.
pub async fn remove(cluster: &Cluster, pod: &str) {
    let request = Request::new("DELETE", &format!("{PODS}/{pod}?gracePeriodSeconds=0"));
    assert_eq!(cluster.api.send(request).await.unwrap().status, 200, "deleting {pod}");
}

/// Waits until admission, which reads the classes through a cache, knows it.
pub async fn create_priority_class(cluster: &Cluster, name: &str, value: i32) {
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
        "metadata": {"name": name}, "value": value,
    });
    cluster.api.create(&class).await;
    let trial = with(pod("trial", "none"), "priorityClassName", name);
    let admits = async || dry_run(cluster, PODS, &trial).await.status == 201;
    eventually("admission knows the class", admits).await;
}

pub async fn dry_run(cluster: &Cluster, path: &str, object: &Value) -> Reply {
    let trial = Request::post(&format!("{path}?dryRun=All"))
        .header("content-type", "application/json")
        .body(object.to_string());
    cluster.api.send(trial).await.unwrap()
}

/// Refuses to bind the pods whose names start so. Returns the object that puts that in force.
pub async fn refuse_to_bind(cluster: &Cluster, prefix: &str) -> Value {
    let object = |kind, spec| {
        let version = "admissionregistration.k8s.io/v1";
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "refusal"}, "spec": spec})
    };
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"],
        "operations": ["CREATE"], "resources": ["pods/binding"],
    });
    let expression = format!("!request.name.startsWith('{prefix}')");
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression, "message": REFUSAL}],
    });
    let enforcement = json!({"policyName": "refusal", "validationActions": ["Deny"]});
    let enforcement = object("ValidatingAdmissionPolicyBinding", enforcement);
    cluster
        .api
        .create_all([object("ValidatingAdmissionPolicy", policy), enforcement.clone()])
        .await;

    let binding = json!({"metadata": {"name": prefix}, "target": {"name": "any"}});
    let path = format!("{PODS}/{prefix}/binding");
    let refuses = async || dry_run(cluster, &path, &binding).await.text().contains(REFUSAL);
    eventually("the policy is in force", refuses).await;
    enforcement
}
