//! The nearest thing to running a pod's container without a container engine.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use lodesman_testkit::cluster::{Cluster, run};
use lodesman_testkit::{
    Certificate, Client, HOST, Process, Protocol, Reply, Request, eventually, eventually_equals,
    tools,
};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const NODE_ADDRESS: &str = "192.0.2.7";

/// The binary in a read-only copy of the image's file system, as the pod's user, and with the
/// pod's arguments, variables, sysctls, capabilities, volumes and token.
pub struct Container {
    process: Process,
    specification: Value,
}

impl Container {
    /// Marks the pod ready once its probes pass.
    pub async fn start(cluster: &Cluster, pod: &Value) -> Self {
        let specification = pod["spec"]["containers"][0].clone();
        let namespace = text(&pod["metadata"]["namespace"]);
        let path =
            format!("/api/v1/namespaces/{namespace}/pods/{}", text(&pod["metadata"]["name"]));
        bind_to_a_node(cluster, pod, &path).await;
        let security = &pod["spec"]["securityContext"];
        for sysctl in items(&security["sysctls"]) {
            let file = Path::new("/proc/sys").join(text(&sysctl["name"]).replace('.', "/"));
            fs::write(file, text(&sysctl["value"])).unwrap();
        }

        let account = text(&pod["spec"]["serviceAccountName"]);
        let api_server = cluster.mount_service_account(namespace, account).await;
        let mut command = confined(pod, &file_system(cluster, pod).await);
        command.env_clear().envs(api_server);
        for variable in items(&specification["env"]) {
            let field = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]);
            let value = field.split('.').fold(pod, |value, key| &value[key]);
            command.env(text(&variable["name"]), text(value));
        }
        let process = Process::spawn(command.args(items(&specification["args"]).map(text)));

        let mut container = Self { process, specification };
        container.passes("readinessProbe").await;
        container.passes("livenessProbe").await;
        let status =
            fs::read_to_string(format!("/proc/{}/status", container.process.id())).unwrap();
        let capabilities = u64::from(may_bind_low_ports(pod)) << NET_BIND_SERVICE;
        assert!(status.contains(&format!("CapPrm:\t{capabilities:016x}")), "{status}");
        let status = json!({"status": {
            "phase": "Running", "podIP": POD_IP, "podIPs": [{"ip": POD_IP}],
            "conditions": [{"type": "Ready", "status": "True"}],
        }});
        cluster.api.patch(&format!("{path}/status"), &status).await;
        container
    }

    pub fn port(&self, name: &str) -> SocketAddr {
        let port = items(&self.specification["ports"]).find(|port| port["name"] == name).unwrap();
        format!("{POD_IP}:{}", port["containerPort"]).parse().unwrap()
    }

    pub async fn send(&self, host: &str) -> Reply {
        let mut client = Client::plain(self.port("http"), Protocol::Http1).await.unwrap();
        client.send(&Request::get("/").host(host)).await
    }

    pub async fn answers(&self, host: &str, backend: &str) {
        eventually_equals(host, backend, async || self.send(host).await.outcome()).await;
    }

    pub async fn presents(&self, certificate: &Certificate) {
        eventually("the Secret's certificate is served", async || {
            let client = Client::tls(self.port("https"), HOST, Protocol::Http1).await.unwrap();
            client.certificate() == certificate.der()
        })
        .await;
    }

    /// Stops it, and checks that the API server refused it nothing.
    pub async fn stop(mut self) {
        self.process.terminate();
        // A second signal cuts the grace period short.
        let grace = |flag| text(flag).strip_prefix("--shutdown-grace-period=");
        if items(&self.specification["args"]).find_map(grace).is_some_and(|seconds| seconds != "0")
        {
            eventually_equals("readiness", Some(503), async || self.probe("readinessProbe").await)
                .await;
            assert_eq!(self.probe("livenessProbe").await, Some(200));
            self.answers(HOST, "web").await;
            self.process.terminate();
        }
        self.process.exited().await;
        let log = self.process.stderr().to_lowercase();
        assert!(log.contains("ready") && !log.contains("forbidden"), "{log}");
    }

    async fn passes(&mut self, probe: &str) {
        eventually_equals(probe, Some(200), async || {
            assert!(self.process.is_running(), "the container exited");
            self.probe(probe).await
        })
        .await;
    }

    async fn probe(&self, probe: &str) -> Option<u16> {
        let get = &self.specification[probe]["httpGet"];
        let address = self.port(text(&get["port"]));
        let mut client = match text(&get["scheme"]) {
            "HTTPS" => Client::tls(address, HOST, Protocol::Http1).await.ok()?,
            _ => Client::plain(address, Protocol::Http1).await.ok()?,
        };
        Some(client.try_send(&Request::get(text(&get["path"]))).await.ok()?.status)
    }
}

/// The number of that capability in Linux.
const NET_BIND_SERVICE: u32 = 10;
const POD_IP: &str = "10.244.0.3";
const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Creates the one node, on which every container runs.
pub async fn register_node(cluster: &Cluster) {
    let metadata = json!({"name": "node", "labels": {"kubernetes.io/os": "linux"}});
    cluster.api.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})).await;
    let addresses = json!([{"type": "ExternalIP", "address": NODE_ADDRESS}]);
    let status = json!({"status": {"addresses": addresses}});
    cluster.api.patch("/api/v1/nodes/node/status", &status).await;
}

async fn bind_to_a_node(cluster: &Cluster, pod: &Value, path: &str) {
    register_node(cluster).await;
    let binding = json!({
        "apiVersion": "v1", "kind": "Binding",
        "metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "node"},
    });
    cluster.api.post(&format!("{path}/binding"), &binding).await;
}

fn may_bind_low_ports(pod: &Value) -> bool {
    let capabilities = &pod["spec"]["containers"][0]["securityContext"]["capabilities"];
    assert_eq!(capabilities["drop"], json!(["ALL"]));
    items(&capabilities["add"]).any(|name| name == "NET_BIND_SERVICE")
}

/// Starts the entry point as a container runtime does: in `root`, as the pod's user, with no way to
/// gain privileges, and limited to the container's capabilities.
fn confined(pod: &Value, root: &Path) -> Command {
    let [user, group] = ["runAsUser", "runAsGroup"].map(|field| {
        let own = pod["spec"]["containers"][0]["securityContext"].get(field);
        own.unwrap_or(&pod["spec"]["securityContext"][field])
    });
    let last = fs::read_to_string("/proc/sys/kernel/cap_last_cap").unwrap();
    let dropped = (0..=last.trim().parse().unwrap())
        .filter(|number| *number != NET_BIND_SERVICE || !may_bind_low_ports(pod));
    let dropped = dropped.map(|number| format!("--drop={number}"));
    let limits: Vec<_> = dropped.chain([format!("--chroot={}", root.display())]).collect();

    let identity = ["--keep=1".to_owned(), format!("--gid={group}"), format!("--uid={user}")];
    let mut command = tools::CAPSH.command().unwrap();
    if tools::CAPSH.command().unwrap().args(&identity).output().unwrap().status.success() {
        command.args(limits).args(identity);
    } else {
        // The sandbox maps a single user, so a nested user namespace renames that one. A capability
        // in there does not count in the sandbox's network, so a sysctl takes over its effect.
        if may_bind_low_ports(pod) {
            fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0").unwrap();
        }
        command = tools::UNSHARE.command().unwrap();
        command.args([format!("--map-user={user}"), format!("--map-group={group}")]);
        command.arg("--keep-caps").arg(tools::CAPSH.path().unwrap());
        command.args(limits).args(["--noamb", "--inh="]);
    }
    command.args(["--no-new-privs", &format!("--shell={}", entrypoint()), "--"]);
    command
}

fn entrypoint() -> String {
    let dockerfile = fs::read_to_string(format!("{WORKSPACE}/Dockerfile")).unwrap();
    let line = dockerfile.lines().find_map(|line| line.strip_prefix("ENTRYPOINT ")).unwrap();
    let [program] = serde_json::from_str::<[String; 1]>(line).unwrap();
    program
}

async fn file_system(cluster: &Cluster, pod: &Value) -> PathBuf {
    // The sandbox's end frees the folder, and the mounts on it.
    let root = TempDir::new().unwrap().keep();
    let inside = |path: &str| {
        let folder = root.join(path.trim_start_matches('/'));
        fs::create_dir_all(&folder).unwrap();
        folder
    };
    let mut script = Command::new("bash");
    script.arg(format!("{WORKSPACE}/xtask/image-root.sh")).arg(env!("CARGO_BIN_EXE_lodesman"));
    run(script.arg(&root)).await.success();

    let token = "/var/run/secrets/kubernetes.io/serviceaccount";
    let mut mounts =
        vec![(vec!["--rbind", "/proc"], inside("/proc")), (vec!["--bind", token], inside(token))];
    for mount in items(&pod["spec"]["containers"][0]["volumeMounts"]) {
        let folder = inside(text(&mount["mountPath"]));
        let volume =
            items(&pod["spec"]["volumes"]).find(|one| one["name"] == mount["name"]).unwrap();
        if volume["emptyDir"].is_object() {
            mounts.push((vec!["-t", "tmpfs", "tmpfs"], folder));
            continue;
        }
        let (kind, name) = match volume.get("secret") {
            Some(secret) => ("secrets", &secret["secretName"]),
            None => ("configmaps", &volume["configMap"]["name"]),
        };
        let namespace = text(&pod["metadata"]["namespace"]);
        let path = format!("/api/v1/namespaces/{namespace}/{kind}/{}", text(name));
        for (key, value) in cluster.api.get(&path).await["data"].as_object().unwrap() {
            let contents = match kind {
                "secrets" => BASE64_STANDARD.decode(text(value)).unwrap(),
                _ => text(value).into(),
            };
            fs::write(folder.join(key), contents).unwrap();
        }
    }
    // Whatever the umask is, and though a temporary folder starts out private.
    run(Command::new("chmod").args(["-R", "a+rX", token]).arg(&root)).await.success();
    mounts.insert(0, (vec!["--bind", "--read-only", root.to_str().unwrap()], root.clone()));
    for (arguments, target) in mounts {
        let mut mount = tools::MOUNT.command().unwrap();
        run(mount.arg("--no-mtab").args(arguments).arg(target)).await.success();
    }
    assert!(fs::write(root.join("file"), "").is_err(), "the root is writable");
    root
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
