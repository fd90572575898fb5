//! The chart, installed with no replicas. Its two proxies and two release controllers are run by
//! hand, with the chart's arguments and ServiceAccounts.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use lodesman_testkit::cluster::{self, Cluster, Kubelet, Output};
use lodesman_testkit::{Client, Lodesman, Metrics, Process, Protocol, Request, tools};
use serde_json::{Value, json};

use super::wait::{output_of, until};
use crate::chart::release::{CHART, NAMESPACE};
use crate::support::{BINARY, lodesman};

pub const OWN_PODS: &str = "/api/v1/namespaces/lodesman/pods";
const WEBHOOK_PORT: u16 = 8443;

pub struct Stage<'c> {
    pub cluster: &'c mut Cluster,
    pub proxies: Vec<Lodesman>,
    controllers: Vec<Controller>,
    started: u8,
}

struct Controller {
    pod: String,
    address: SocketAddr,
    process: Process,
}

impl<'c> Stage<'c> {
    /// Also checks that the API server refused Lodesman nothing.
    pub fn test(body: impl AsyncFnOnce(&mut Stage<'_>)) {
        Self::test_with(false, body);
    }

    pub fn test_with_gateway_api(body: impl AsyncFnOnce(&mut Stage<'_>)) {
        Self::test_with(true, body);
    }

    fn test_with(has_gateway_api: bool, body: impl AsyncFnOnce(&mut Stage<'_>)) {
        cluster::test(async |cluster| {
            let mut stage = Stage::start(cluster, has_gateway_api).await;
            body(&mut stage).await;
            stage.controllers.iter().for_each(|it| assert_was_allowed(&it.process));
            stage.proxies.iter().for_each(|it| assert_was_allowed(&it.process));
        });
    }

    async fn start(cluster: &'c mut Cluster, has_gateway_api: bool) -> Self {
        if has_gateway_api {
            cluster.install_gateway_api().await;
        }
        cluster.run_workloads().await;
        let values = &format!(
            "--set=controller.replicaCount=0,controller.admissionWebhooks.enabled=false,\
             releases.enabled=true,releases.replicaCount=0,gateway.enabled={has_gateway_api}"
        );
        cluster
            .helm(&["install", "lodesman", CHART, "-n", NAMESPACE, "--create-namespace", values])
            .await;
        let mut stage = Self { cluster, proxies: Vec::new(), controllers: Vec::new(), started: 0 };
        for _ in 0..2 {
            stage.start_proxy().await;
        }
        for _ in 0..2 {
            stage.start_controller().await;
        }
        stage
    }

    pub async fn start_proxy(&mut self) {
        let (pod, ip) = self.next_pod("proxy");
        let template = self.template_of("lodesman-controller").await;
        let arguments = arguments_of(&template).skip(1).filter(|it| !it.contains("-port="));
        let proxy = lodesman(self.cluster)
            .bind(ip)
            .arguments(arguments)
            .env("KUBECONFIG", self.kubeconfig_of(&template).await)
            .env("POD_NAME", &pod)
            .env("POD_NAMESPACE", NAMESPACE)
            .start()
            .await;
        self.add_pod(&pod, &template, "healthz", proxy.healthz_address()).await;
        self.proxies.push(proxy);
    }

    /// Returns once the API server calls the webhook.
    pub async fn start_controller(&mut self) {
        let (pod, ip) = self.next_pod("releases");
        let address = SocketAddr::from((ip, WEBHOOK_PORT));
        let template = self.template_of("lodesman-releases").await;
        let secret = "/api/v1/namespaces/lodesman/secrets/lodesman-releases";
        let secret = self.cluster.api.get(secret).await;
        let localised = |argument: &str| match argument.split_once("/etc/lodesman/webhook/") {
            Some((flag, file)) => {
                let pem = BASE64_STANDARD.decode(secret["data"][file].as_str().unwrap()).unwrap();
                format!("{flag}{}", self.cluster.file(file, &String::from_utf8(pem).unwrap()))
            }
            None => argument.replace(&format!("=:{WEBHOOK_PORT}"), &format!("={address}")),
        };
        let mut command = self.cluster.command(BINARY);
        command.args(arguments_of(&template).map(localised));
        command.env("KUBECONFIG", self.kubeconfig_of(&template).await);
        let mut process =
            Process::spawn(command.env("POD_NAME", &pod).env("POD_NAMESPACE", NAMESPACE));
        process.listening_on(address).await;
        let controller = Controller { pod, address, process };
        let readiness = async || controller.get("/readyz").await.status;
        until("a ready controller", readiness, |status| *status == 200).await;
        self.add_pod(&controller.pod, &template, "webhook", address).await;
        self.controllers.push(controller);
        self.webhook_is_called().await;
    }

    /// The API server keeps its connection to one replica, so the other may never be called.
    async fn webhook_is_called(&self) {
        let calls = async || {
            let mut calls = 0.0;
            for controller in &self.controllers {
                let metrics = controller.metrics().await;
                calls += metrics.sum("lodesman_canary_webhook_duration_seconds_count", &[]);
            }
            calls
        };
        let before = calls().await;
        let offer = async || {
            self.cluster.offer_a_pod().await;
            calls().await
        };
        until("a call of the webhook", offer, |calls| *calls > before).await;
    }

    pub fn controller_addresses(&self) -> Vec<SocketAddr> {
        self.controllers.iter().map(|controller| controller.address).collect()
    }

    pub async fn leader_metrics(&self) -> Metrics {
        self.controllers[self.leader().await].metrics().await
    }

    pub async fn kill_leader(&mut self) {
        let leader = self.controllers.remove(self.leader().await);
        self.kill(leader).await;
        self.webhook_is_called().await;
    }

    pub async fn kill_controllers(&mut self) {
        for controller in std::mem::take(&mut self.controllers) {
            self.kill(controller).await;
        }
    }

    /// Ends all of Lodesman's programs, whatever they have been refused, as after an uninstall.
    pub fn abandon(&mut self) {
        self.controllers.clear();
        self.proxies.clear();
    }

    /// Kills the proxy that was started last.
    pub async fn kill_proxy(&mut self) {
        let ip = self.proxies.pop().unwrap().http_address().ip();
        let path = format!("{OWN_PODS}?fieldSelector=status.podIP%3D{ip}");
        let pods = self.cluster.api.list(&path).await;
        self.mark_unready(pods[0]["metadata"]["name"].as_str().unwrap()).await;
    }

    /// Runs kubectl, which must succeed. Here and below, spaces separate the arguments.
    pub async fn kubectl(&self, arguments: &str) -> String {
        self.run(tools::KUBECTL.path().unwrap(), arguments).await.success()
    }

    pub async fn helm(&self, arguments: &str) -> Output {
        self.run(tools::HELM.path().unwrap(), arguments).await
    }

    pub async fn release(&self, arguments: &str) -> Output {
        self.run(BINARY.into(), &format!("release {arguments}")).await
    }

    /// A kubeconfig with only the rights of a pod, or of a pod template.
    pub async fn kubeconfig_of(&self, pod: &Value) -> PathBuf {
        let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
        self.cluster.kubeconfig_of(NAMESPACE, account).await
    }

    async fn run(&self, program: PathBuf, arguments: &str) -> Output {
        output_of(Process::spawn(self.cluster.command(program).args(arguments.split(' ')))).await
    }

    async fn leader(&self) -> usize {
        let find = async || {
            for (index, controller) in self.controllers.iter().enumerate() {
                if controller.metrics().await.sum("lodesman_canary_leader", &[]) == 1.0 {
                    return Some(index);
                }
            }
            None
        };
        until("a leader", find, Option::is_some).await.unwrap()
    }

    /// Sends SIGKILL, and waits until the webhook's Service has stopped leading to the pod.
    async fn kill(&self, Controller { pod, process, .. }: Controller) {
        assert_was_allowed(&process);
        drop(process);
        self.mark_unready(&pod).await;
        let slices = "/apis/discovery.k8s.io/v1/namespaces/lodesman/endpointslices";
        let is_listed = |slice: &Value| {
            items(&slice["endpoints"])
                .any(|it| it["targetRef"]["name"] == pod && it["conditions"]["ready"] == true)
        };
        let slices = async || self.cluster.api.list(slices).await;
        until("the endpoint to go", slices, |slices| !slices.iter().any(is_listed)).await;
    }

    async fn mark_unready(&self, pod: &str) {
        let status = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
        self.cluster.api.patch(&format!("{OWN_PODS}/{pod}/status"), &status).await;
    }

    fn next_pod(&mut self, prefix: &str) -> (String, Ipv4Addr) {
        self.started += 1;
        (format!("{prefix}-{}", self.started), Ipv4Addr::new(10, 244, 0, 10 + self.started))
    }

    async fn template_of(&self, deployment: &str) -> Value {
        let path = format!("/apis/apps/v1/namespaces/lodesman/deployments/{deployment}");
        self.cluster.api.get(&path).await["spec"]["template"].take()
    }

    /// Adds the Pod that leads the API server to a program which was started by hand.
    async fn add_pod(&self, name: &str, template: &Value, port: &str, address: SocketAddr) {
        let ports = json!([{"name": port, "containerPort": address.port()}]);
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": name, "namespace": NAMESPACE, "labels": template["metadata"]["labels"],
                "annotations": {Kubelet::BY_HAND: "true"},
            },
            "spec": {
                "nodeName": "node-2",
                "containers": [{"name": "lodesman", "image": "lodesman", "ports": ports}],
            },
        });
        self.cluster.api.create(&pod).await;
        let status = json!({"status": {
            "phase": "Running", "podIP": address.ip(), "podIPs": [{"ip": address.ip()}],
            "conditions": [{"type": "Ready", "status": "True"}],
        }});
        self.cluster.api.patch(&format!("{OWN_PODS}/{name}/status"), &status).await;
    }
}

impl Controller {
    async fn get(&self, path: &str) -> lodesman_testkit::Reply {
        let mut client = Client::tls(self.address, "localhost", Protocol::Http1).await.unwrap();
        client.send(&Request::get(path)).await
    }

    async fn metrics(&self) -> Metrics {
        Metrics::parse(&self.get("/metrics").await.text())
    }
}

/// The arguments of the first container of a pod, or of a pod template.
pub fn arguments_of(pod: &Value) -> impl Iterator<Item = &str> {
    items(&pod["spec"]["containers"][0]["args"]).map(|argument| argument.as_str().unwrap())
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn assert_was_allowed(process: &Process) {
    let log = process.stderr();
    assert!(!log.to_lowercase().contains("forbidden"), "{log}");
}
