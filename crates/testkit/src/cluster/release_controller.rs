//! `lodesman release controller` without the chart, for the tutorial and the benchmarks.

use std::net::SocketAddr;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Cluster;
use crate::{Certificate, Client, Metrics, Port, Process, Protocol, Request, eventually};

/// One controller with the administrator's rights. Its namespace is `default`, as is that of a
/// proxy from [`Cluster::lodesman`].
pub struct ReleaseController {
    pub process: Process,
    port: Port,
}

impl ReleaseController {
    /// Returns once the API server calls its webhook. `replicas` are the proxies' healthz ports.
    pub async fn start(
        cluster: &Cluster,
        binary: impl AsRef<Path>,
        replicas: &[SocketAddr],
    ) -> Self {
        let (port, certificate) = (Port::reserve(), Certificate::covering(&["127.0.0.1"]));
        let mut command = cluster.command(binary);
        command
            .args(["release", "controller", "--leader-elect=false"])
            .arg(format!("--webhook={}", port.address()))
            .args(["--webhook-certificate", &cluster.file("releases.crt", &certificate.pem())])
            .args(["--webhook-key", &cluster.file("releases.key", &certificate.key_pem())])
            .args(replicas.iter().map(|replica| format!("--replica={replica}")));
        let mut process = Process::spawn(&mut command);
        process.listening_on(port.address()).await;
        let controller = Self { process, port };
        eventually("the release controller is ready", async || {
            controller.get("/readyz").await.status == 200
        })
        .await;

        let webhook = json!({
            "name": "pods.releases.lodesman.test",
            "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
            "failurePolicy": "Ignore", "timeoutSeconds": 5,
            "clientConfig": {
                "url": format!("https://{}/pods", controller.port.address()),
                "caBundle": BASE64_STANDARD.encode(certificate.pem()),
            },
            "objectSelector": {
                "matchExpressions": [{"key": "pod-template-hash", "operator": "Exists"}],
            },
            "rules": [{
                "apiGroups": [""], "apiVersions": ["v1"],
                "operations": ["CREATE"], "resources": ["pods"],
            }],
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "lodesman-releases"}, "webhooks": [webhook],
        });
        cluster.api.apply(&configuration).await;
        eventually("the API server calls the webhook", async || {
            cluster.offer_a_pod().await;
            controller.metrics().await.sum("lodesman_canary_webhook_duration_seconds_count", &[])
                > 0.0
        })
        .await;
        controller
    }

    pub async fn metrics(&self) -> Metrics {
        Metrics::parse(&self.get("/metrics").await.text())
    }

    async fn get(&self, path: &str) -> crate::Reply {
        let client = Client::tls(self.port.address(), "127.0.0.1", Protocol::Http1).await;
        client.expect("a connection to the controller").send(&Request::get(path)).await
    }
}
