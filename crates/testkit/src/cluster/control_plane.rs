//! etcd and kube-apiserver.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::api::{ADDRESS, ADMIN_TOKEN, Api};
use crate::{Certificate, Client, DEADLINE, Process, Protocol, Request, tools};

pub(super) struct ControlPlane {
    folder: PathBuf,
    /// For the API server, beyond the usual ones.
    flags: Vec<String>,
    api_server: Option<Process>,
    _etcd: Process,
}

impl ControlPlane {
    pub(super) async fn start(folder: &Path, flags: &[&str]) -> Self {
        let certificate = Certificate::covering(&["127.0.0.1", "localhost"]);
        fs::write(folder.join("api.crt"), certificate.pem()).unwrap();
        fs::write(folder.join("api.key"), certificate.key_pem()).unwrap();
        fs::write(folder.join("tokens.csv"), format!("{ADMIN_TOKEN},admin,1,system:masters\n"))
            .unwrap();
        let mut etcd = Process::spawn(
            tools::ETCD
                .command()
                .unwrap()
                .current_dir(folder)
                .args(["--data-dir=etcd", "--listen-peer-urls=http://127.0.0.1:2380"])
                // A lone member waits out an election before it serves.
                .args(["--heartbeat-interval=20", "--election-timeout=100"])
                .arg(format!("--listen-client-urls=http://{ETCD}"))
                .arg(format!("--advertise-client-urls=http://{ETCD}")),
        );
        etcd.listening_on(ETCD).await;
        let flags = flags.iter().map(ToString::to_string).collect();
        let mut control_plane =
            Self { folder: folder.to_owned(), flags, api_server: None, _etcd: etcd };
        control_plane.start_api_server().await;
        control_plane
    }

    pub(super) async fn start_api_server(&mut self) {
        assert!(self.api_server.is_none(), "the API server is running");
        let mut command = tools::KUBE_APISERVER.command().unwrap();
        command.current_dir(&self.folder).args(API_SERVER_FLAGS).args(&self.flags);
        command.arg(format!("--etcd-servers=http://{ETCD}"));
        command.arg(format!("--bind-address={}", ADDRESS.ip()));
        command.arg(format!("--secure-port={}", ADDRESS.port()));
        // Memory is cheaper here than the CPU time that collecting it takes.
        let server = self.api_server.insert(Process::spawn(command.env("GOGC", "400")));
        let (api, started) = (Api::default(), Instant::now());
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            // It listens long before it answers a handshake.
            let ask = async || timeout(DEADLINE / 2, api.send(Request::get(path))).await;
            while !matches!(ask().await, Ok(Ok(reply)) if reply.status == 200) {
                assert!(server.is_running(), "kube-apiserver exited");
                assert!(started.elapsed() < 4 * DEADLINE, "kube-apiserver never served {path}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    pub(super) fn api_server(&self) -> &Process {
        self.api_server.as_ref().expect("a running API server")
    }

    pub(super) fn kill_api_server(&mut self) {
        self.api_server.take().expect("a running API server");
    }

    pub(super) async fn delete_from_etcd(&self, key: &str) {
        let body = json!({"key": BASE64_STANDARD.encode(key)}).to_string();
        let request = Request::post("/v3/kv/deleterange").host("127.0.0.1").body(body);
        let reply = Client::plain(ETCD, Protocol::Http1).await.unwrap().send(&request).await;
        let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        assert_eq!(answer["deleted"], "1", "deleting {key} from etcd: {}", reply.text());
    }

    /// The API server's certificate, which is its own authority.
    pub(super) fn certificate(&self) -> PathBuf {
        self.folder.join("api.crt")
    }

    pub(super) fn kubeconfig(&self, user: &str, token: &str, namespace: &str) -> PathBuf {
        let authority = BASE64_STANDARD.encode(fs::read(self.certificate()).unwrap());
        let cluster = json!({"server": format!("https://{ADDRESS}"), "certificate-authority-data": authority});
        let path = self.folder.join(format!("{user}.kubeconfig"));
        fs::write(&path, kubeconfig(&cluster, user, token, namespace).to_string()).unwrap();
        path
    }
}

pub(super) fn kubeconfig(cluster: &Value, user: &str, token: &str, namespace: &str) -> Value {
    let context = json!({"cluster": "test", "user": user, "namespace": namespace});
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "test", "context": context}],
    })
}

const ETCD: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 2379);

const API_SERVER_FLAGS: [&str; 12] = [
    "--advertise-address=10.244.0.1",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--tls-cert-file=api.crt",
    "--tls-private-key-file=api.key",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=api.crt",
    "--service-account-signing-key-file=api.key",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=RBAC",
    // Both wait for controllers that most tests do not start.
    "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    // With no kube-proxy, a webhook's Service must be resolved to its endpoints.
    "--enable-aggregator-routing",
    // Otherwise it is ready while its caches still answer lists with 429.
    "--feature-gates=WatchCacheInitializationPostStartHook=true",
];
