//! Finds the proxy's replicas, and asks them through the API server.

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use lodesman_release::{REPLICA_TIMEOUT, Reading, ask_replica, read_figures};

use crate::pods::is_ready;
use crate::{Cluster, client::describe};

const CHART_LABELS: &str = "app.kubernetes.io/name=lodesman,app.kubernetes.io/component=controller";
const DEFAULT_PORT: i32 = 10254;

#[derive(Clone)]
pub enum Replicas {
    /// The addresses of their healthz ports.
    Named(Vec<String>),
    /// The pods with the chart's labels, in this namespace or else in all.
    Labelled(Option<String>),
}

impl Replicas {
    pub(crate) async fn ask(&self, cluster: &Cluster, path: &str) -> Result<Vec<Reading>, String> {
        let within = match self {
            Self::Named(addresses) => {
                return Ok(join_all(addresses.iter().map(|each| ask_replica(each, path))).await);
            }
            Self::Labelled(within) => within.as_deref(),
        };
        // Any resource version will do, which lets the API server answer from its cache. This is
        // asked every second.
        let params =
            ListParams::default().labels(CHART_LABELS).fields("status.phase=Running").match_any();
        let pods = cluster.api::<Pod>(within).list(&params).await.map_err(|error| {
            format!(
                "the replicas cannot be listed (--controller-namespace or --replica may help): {}",
                describe(&error)
            )
        })?;
        let readings = join_all(pods.iter().map(|pod| ask_pod(cluster, pod, path))).await;
        // A replica that does not answer is left out if its pod is not ready, since it then gets no
        // new connections either.
        let counted = readings
            .into_iter()
            .zip(&pods)
            .filter(|(reading, pod)| reading.figures.is_ok() || is_ready(pod));
        Ok(counted.map(|(reading, _)| reading).collect())
    }
}

async fn ask_pod(cluster: &Cluster, pod: &Pod, path: &str) -> Reading {
    let (home, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let mut ports = pod
        .spec
        .iter()
        .flat_map(|spec| &spec.containers)
        .flat_map(|each| each.ports.iter().flatten());
    let port = ports
        .find(|port| port.name.as_deref() == Some("healthz"))
        .map_or(DEFAULT_PORT, |port| port.container_port);
    let asking = async {
        let request =
            http::Request::get(format!("/api/v1/namespaces/{home}/pods/{name}:{port}/proxy{path}"));
        let request = request.body(Vec::new()).map_err(|error| error.to_string())?;
        read_figures(
            cluster
                .client
                .request_text(request)
                .await
                .map_err(|error| describe(&error))?
                .as_bytes(),
        )
    };
    let figures = tokio::time::timeout(REPLICA_TIMEOUT, asking).await;
    let instance = pod.labels().get("app.kubernetes.io/instance").map_or("", String::as_str);
    Reading {
        replica: format!("{home}/{name}"),
        installation: Some(format!("{home}/{instance}")),
        figures: figures
            .unwrap_or_else(|_| Err(format!("it did not answer within {REPLICA_TIMEOUT:?}"))),
    }
}
