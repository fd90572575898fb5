//! A real Kubernetes control plane, private to one test or benchmark.
//!
//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler are the real programs; only
//! the [`Kubelet`] and the [`LoadBalancer`] are stood in for. They run in Linux namespaces of their
//! own, which reach no other network, own the pod range 10.244.0.0/16 and end with the test,
//! however it ends.
//!
//! A test is a plain `#[test]` whose body is one call of [`test()`]. Any other program calls
//! [`isolate`] and then [`Cluster::start`]. A control plane costs several seconds of CPU to start.

mod api;
mod containers;
mod control_plane;
mod forward;
pub mod gateway_api;
mod json;
mod kubelet;
mod load_balancer;
mod process_kubelet;
mod relay;
mod release_controller;
pub mod rollouts;
mod run;
mod sandbox;
mod watch;

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

pub use api::{Api, path_of};
pub use containers::POD_HEADER;
pub use kubelet::Kubelet;
pub use load_balancer::LoadBalancer;
pub use process_kubelet::{Images, ProcessKubelet};
pub use relay::{Relay, Treatment};
pub use release_controller::ReleaseController;
pub use run::{Output, run};
pub use sandbox::{is_inside, isolate};

use crate::tools::{self, Tool};
use crate::{Backend, Lodesman, LodesmanBuilder, Process};
use control_plane::ControlPlane;

/// Where to bind a [`Backend`], since the API server refuses endpoints on loopback.
pub const POD_IP: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 244, 0, 2));

/// Runs the calling test again inside a sandbox, and there gives `body` a new cluster.
pub fn test(body: impl AsyncFnOnce(&mut Cluster)) {
    test_with_flags(&[], body);
}

/// Like [`test`], with further flags for the API server, such as feature gates.
pub fn test_with_flags(flags: &[&str], body: impl AsyncFnOnce(&mut Cluster)) {
    sandbox::test(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { body(&mut Cluster::start_with(flags).await).await });
    });
}

/// An echo backend that an EndpointSlice may name.
pub fn echo(name: &str) -> Backend {
    Backend::named(name).on(POD_IP).echo()
}

/// An empty cluster: no nodes, no IngressClass. A sandbox has room for one at a time.
pub struct Cluster {
    /// Acts as the cluster's administrator.
    pub api: Api,
    kubeconfig: PathBuf,
    control_plane: ControlPlane,
    controllers: Vec<Process>,
    kubelet: Option<Kubelet>,
    folder: TempDir,
}

impl Cluster {
    /// Starts etcd and the API server.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    async fn start_with(flags: &[&str]) -> Self {
        assert!(is_inside(), "a cluster needs `cluster::test` or `cluster::isolate`");
        let folder = TempDir::new().expect("a temporary folder");
        let control_plane = ControlPlane::start(folder.path(), flags).await;
        let kubeconfig = control_plane.kubeconfig("admin", api::ADMIN_TOKEN, "default");
        let api = Api::default();
        Self { api, kubeconfig, control_plane, controllers: Vec::new(), kubelet: None, folder }
    }

    /// Starts all that turns a Deployment and a Service into pods and endpoints.
    pub async fn run_workloads(&mut self) {
        self.start_kubelet().await;
        self.start_controller_manager();
        self.start_scheduler();
    }

    /// Registers the [`Kubelet::NODES`], and runs every pod that is bound to any node.
    pub async fn start_kubelet(&mut self) {
        self.kubelet = Some(Kubelet::start(self.api.clone()).await);
    }

    /// Leaves out the controllers that expect heartbeats from nodes, or a cloud.
    pub fn start_controller_manager(&mut self) {
        let controllers = "--controllers=deployment,replicaset,endpointslice,disruption,\
                           garbagecollector,namespace,serviceaccount,job,daemonset";
        let arguments = [controllers, "--kube-api-qps=500", "--kube-api-burst=500"];
        self.start_controller(tools::KUBE_CONTROLLER_MANAGER, &arguments);
    }

    /// The one that makes ResourceClaims from templates, and frees those of pods that are gone.
    pub fn start_claim_controller(&mut self) {
        let controllers = "--controllers=resourceclaim-controller";
        self.start_controller(tools::KUBE_CONTROLLER_MANAGER, &[controllers]);
    }

    /// Those that bind claims to volumes, and create the claims of ephemeral volumes.
    pub fn start_volume_controllers(&mut self) {
        let controllers = "--controllers=persistentvolume-binder,ephemeral-volume";
        self.start_controller(tools::KUBE_CONTROLLER_MANAGER, &[controllers]);
    }

    pub fn start_scheduler(&mut self) {
        self.start_controller(tools::KUBE_SCHEDULER, &[]);
    }

    /// Installs the CRDs of Gateway API's standard channel, and waits until they are served.
    pub async fn install_gateway_api(&self) {
        self.install_gateway_channel(gateway_api::Channel::Standard).await;
    }

    pub async fn install_gateway_channel(&self, channel: gateway_api::Channel) {
        gateway_api::install(&self.api, channel).await;
    }

    pub fn api_server(&self) -> &Process {
        self.control_plane.api_server()
    }

    /// Sends SIGKILL. etcd keeps the objects.
    pub fn kill_api_server(&mut self) {
        self.control_plane.kill_api_server();
    }

    /// Starts the API server again, and waits until it is ready.
    pub async fn start_api_server(&mut self) {
        self.control_plane.start_api_server().await;
    }

    /// Deletes a key such as `/registry/ingress/default/app`, which works with no API server.
    pub async fn delete_from_etcd(&self, key: &str) {
        self.control_plane.delete_from_etcd(key).await;
    }

    /// Creates a Deployment's pod in `default` as a dry run, which calls the webhooks for pods.
    pub async fn offer_a_pod(&self) {
        let metadata = json!({"name": "default", "namespace": "default"});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        self.api.apply(&account).await;
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": "offered", "labels": {"pod-template-hash": "offered"}},
            "spec": {"containers": [{"name": "app", "image": "app"}]},
        });
        self.api.post("/api/v1/namespaces/default/pods?dryRun=All", &pod).await;
    }

    /// `lodesman ingress`, with `KUBECONFIG` set to the administrator's.
    pub fn lodesman(&self, binary: impl Into<PathBuf>) -> LodesmanBuilder {
        Lodesman::on_cluster(binary, &self.kubeconfig)
    }

    /// Runs kubectl, which must succeed, and returns its stdout.
    pub async fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments).await.success()
    }

    pub async fn try_kubectl(&self, arguments: &[&str]) -> Output {
        run(self.command(tools::KUBECTL.path().unwrap()).args(arguments)).await
    }

    /// Runs helm, which must succeed, and returns its stdout.
    pub async fn helm(&self, arguments: &[&str]) -> String {
        self.try_helm(arguments).await.success()
    }

    pub async fn try_helm(&self, arguments: &[&str]) -> Output {
        run(self.command(tools::HELM.path().unwrap()).args(arguments)).await
    }

    /// Any program, as the administrator and with a home folder that ends with the cluster.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.folder.path());
        for name in ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
            command.env_remove(name);
        }
        command
    }

    /// Writes a file that ends with the cluster, and returns its path.
    pub fn file(&self, name: &str, contents: &str) -> String {
        let path = self.folder.path().join(name);
        fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A kubeconfig with only the rights of an existing ServiceAccount.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self.token_of(namespace, account).await;
        self.control_plane.kubeconfig(&format!("{namespace}-{account}"), &token, namespace)
    }

    pub async fn token_of(&self, namespace: &str, account: &str) -> String {
        self.api.token_of(namespace, account).await
    }

    /// Mounts a ServiceAccount's files where a pod has them, for the whole sandbox, and returns
    /// the variables with which a program then finds the API server.
    pub async fn mount_service_account(
        &self,
        namespace: &str,
        account: &str,
    ) -> [(&'static str, String); 2] {
        sandbox::mount_tmpfs("/var/run").unwrap();
        let folder = Path::new("/var/run/secrets/kubernetes.io/serviceaccount");
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("token"), self.token_of(namespace, account).await).unwrap();
        fs::write(folder.join("namespace"), namespace).unwrap();
        fs::copy(self.control_plane.certificate(), folder.join("ca.crt")).unwrap();
        [
            ("KUBERNETES_SERVICE_HOST", api::ADDRESS.ip().to_string()),
            ("KUBERNETES_SERVICE_PORT", api::ADDRESS.port().to_string()),
        ]
    }

    fn start_controller(&mut self, tool: Tool, arguments: &[&str]) {
        let mut command = tool.command().unwrap();
        command.args(["--leader-elect=false", "--secure-port=0"]).args(arguments);
        self.controllers.push(Process::spawn(command.arg("--kubeconfig").arg(&self.kubeconfig)));
    }
}
