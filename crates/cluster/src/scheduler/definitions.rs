//! Lists the objects from which a cluster makes pods: workloads, and the classes and templates that
//! they name. The scheduler does not watch these, but `simulate` needs them to make up new pods.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::{Cluster, client::describe};

const TIMEOUT: Duration = Duration::from_secs(120);
const PATHS: [&str; 8] = [
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/statefulsets",
    "/apis/apps/v1/daemonsets",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
    "/apis/node.k8s.io/v1/runtimeclasses",
    "/api/v1/limitranges",
    "/apis/storage.k8s.io/v1/storageclasses",
    "/apis/resource.k8s.io/v1/resourceclaimtemplates",
];

/// A JSON list for each kind that the server has.
pub async fn definitions(cluster: &Cluster) -> Result<Vec<String>, String> {
    let list = async |path: &str| {
        let request = http::Request::get(path).body(Vec::new()).map_err(|it| it.to_string())?;
        match tokio::time::timeout(TIMEOUT, cluster.client.request_text(request)).await {
            Ok(Ok(list)) => Ok(Some(list)),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => Ok(None),
            Ok(Err(error)) => Err(describe(&error)),
            Err(_) => Err(format!("{path} was not listed within {TIMEOUT:?}")),
        }
    };
    Ok(try_join_all(PATHS.map(list)).await?.into_iter().flatten().collect())
}
