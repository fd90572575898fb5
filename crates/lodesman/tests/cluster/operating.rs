//! `lodesman release`, with two proxy replicas that it finds by the chart's labels.

mod flagger;
mod handover;
mod orders;
mod page;
mod routes;
mod runs;
mod safeguards;
mod verdicts;

use std::{
    collections::BTreeSet,
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use lodesman_testkit::cluster::{self, Cluster, Output, POD_IP};
use lodesman_testkit::{
    Backend, Ingress, IngressClass, Load, LoadReport, Lodesman, Process, Request, body, eventually,
};
use serde_json::{Value, json};

use crate::support::{BINARY, INGRESSES, answer, host_of, lodesman, visit};

const PODS: &str = "/api/v1/namespaces/default/pods";
const WEIGHTS: &str = "nginx.ingress.kubernetes.io/service-weight";

struct Stage<'c> {
    cluster: &'c Cluster,
    replicas: Vec<Lodesman>,
    _old: Backend,
}

impl<'c> Stage<'c> {
    /// Runs a test on a new cluster, with the replicas and the Service `old`.
    fn test(body: impl AsyncFnOnce(&mut Stage<'_>)) {
        cluster::test(async |cluster| body(&mut Stage::start(cluster).await).await);
    }

    async fn start(cluster: &'c Cluster) -> Self {
        let old = cluster::echo("old");
        cluster.api.apply(&IngressClass::NGINX).await;
        cluster.api.apply(&old).await;
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "default"}});
        cluster.api.apply(&account).await;
        Self {
            cluster,
            replicas: vec![replica(cluster, 0).await, replica(cluster, 1).await],
            _old: old,
        }
    }

    /// Starts afresh: the Ingress `app` sends everything to `old`, and lists `new` as well.
    async fn offer(&self, new: &Backend, annotations: &[(&str, &str)]) {
        let ingress = Ingress::new("app").prefix("/", "old").prefix("/", "new");
        let ingress = annotations
            .iter()
            .fold(ingress, |ingress, (name, value)| ingress.annotation(name, value));
        self.cluster.api.send(Request::new("DELETE", INGRESSES)).await.unwrap();
        self.all_answer(&Request::get("/"), "404").await;
        self.deploy(new).await;
        self.cluster.api.apply(&ingress).await;
        self.all_answer(&Request::get("/"), "old").await;
    }

    /// Endpoints come by another watch than Ingresses, so this waits until each replica has them.
    async fn deploy(&self, backend: &Backend) {
        let (name, host) = (backend.name(), host_of(backend.name()));
        self.cluster.api.apply(backend).await;
        self.cluster.api.apply(&Ingress::new(name).host(&host).prefix("/", name)).await;
        for replica in &self.replicas {
            let before = backend.connections();
            eventually("the replica reaches the backend", async || {
                replica.send(&visit(name)).await;
                backend.connections() > before
            })
            .await;
        }
    }

    async fn all_answer(&self, request: &Request, outcome: &str) {
        for replica in &self.replicas {
            replica.eventually_answers(request, outcome).await;
        }
    }

    async fn release(&self, arguments: &str) -> Output {
        answer(self.cluster, &Vec::from_iter(["release"].into_iter().chain(arguments.split(' '))))
            .await
    }

    fn spawn(&self, arguments: &str) -> Process {
        Process::spawn(self.cluster.command(BINARY).arg("release").args(arguments.split(' ')))
    }

    async fn annotation(&self, name: &str) -> Value {
        self.cluster.api.get(&format!("{INGRESSES}/app")).await["metadata"]["annotations"][name]
            .take()
    }

    /// Returns once requests flow on each replica.
    async fn load(&self) -> Vec<Load> {
        let mut loads = Vec::new();
        for replica in &self.replicas {
            let load = Load::start(replica.http_address(), &Request::get("/"), 2);
            load.advance(50).await;
            loads.push(load);
        }
        loads
    }

    /// Who answers 20 such requests on each replica, with no waiting.
    async fn answering(&self, request: &Request) -> Vec<String> {
        let mut outcomes = BTreeSet::new();
        for replica in &self.replicas {
            let mut client = replica.client().await;
            for _ in 0..20 {
                outcomes.insert(client.send(request).await.outcome());
            }
        }
        outcomes.into_iter().collect()
    }
}

/// A proxy, and a Pod that leads the API server to it.
async fn replica(cluster: &Cluster, number: u8) -> Lodesman {
    let (name, ip) = (format!("controller-{number}"), Ipv4Addr::new(10, 244, 0, 10 + number));
    let proxy = lodesman(cluster).bind(ip).start().await;
    let labels =
        json!({"app.kubernetes.io/name": "lodesman", "app.kubernetes.io/component": "controller"});
    let ports = json!([{"name": "healthz", "containerPort": proxy.healthz_address().port()}]);
    cluster.api.send(Request::new("DELETE", &format!("{PODS}/{name}"))).await.unwrap();
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default", "labels": labels},
        "spec": {"containers": [{"name": "controller", "image": "lodesman", "ports": ports}]},
    });
    let uid = cluster.api.create(&pod).await["metadata"]["uid"].take();
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status = json!({"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": ready}});
    cluster.api.patch(&format!("{PODS}/{name}/status"), &status).await;
    // The commands list replicas from the API server's cache.
    let cached = format!("{PODS}?resourceVersion=0&fieldSelector=status.podIP%3D{ip}");
    eventually("the pod is cached", async || {
        cluster.api.list(&cached).await.iter().any(|pod| pod["metadata"]["uid"] == uid)
    })
    .await;
    proxy
}

/// A Service whose answer to its nth request has this status, after this many milliseconds.
fn version(name: &str, answer: impl Fn(u64) -> (u16, u64) + Send + Sync + 'static) -> Backend {
    let count = Arc::new(AtomicU64::new(0));
    Backend::named(name).on(POD_IP).serve(move |_| {
        let (status, milliseconds) = answer(count.fetch_add(1, Ordering::Relaxed));
        async move {
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
            http::Response::builder().status(status).body(body::whole("")).unwrap()
        }
    })
}

async fn finish(loads: Vec<Load>) -> Vec<LoadReport> {
    let mut reports = Vec::new();
    for load in loads {
        load.advance(10).await;
        reports.push(load.finish().await);
    }
    reports
}
