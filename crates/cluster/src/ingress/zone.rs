//! Finds the zone that this replica runs in, for `--enable-topology-aware-routing`.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use lodesman_objects::{Key, Name};

use crate::{
    Cluster,
    client::{describe, in_time},
};

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
/// The replica serves nothing meanwhile, so it soon goes on without a zone.
const TRIES: usize = 3;
const PAUSE: Duration = Duration::from_secs(1);

/// The zone of the pod's node. A pod never moves, so this is read only once.
pub(super) async fn of_pod(cluster: &Cluster, pod: &Key) -> Option<Name> {
    let mut outcome = read(cluster, pod).await;
    for _ in 1..TRIES {
        if outcome.is_err() {
            tokio::time::sleep(PAUSE).await;
            outcome = read(cluster, pod).await;
        }
    }
    let unlabelled = || format!("its node has no label {ZONE_LABEL}");
    match outcome.and_then(|zone| zone.ok_or_else(unlabelled)) {
        Ok(zone) => {
            tracing::info!("endpoints with a hint for the zone {zone:?} are preferred");
            Some(zone.into())
        }
        Err(cause) => {
            tracing::warn!("the zone of the pod {pod} is unknown, so all zones are used: {cause}");
            None
        }
    }
}

async fn read(cluster: &Cluster, pod: &Key) -> Result<Option<String>, String> {
    let lookup = async {
        let pod = cluster.api::<Pod>(Some(&pod.namespace)).get(&pod.name).await?;
        let Some(name) = pod.spec.and_then(|spec| spec.node_name) else { return Ok(None) };
        let node = cluster.global::<Node>().get_metadata(&name).await?;
        Ok(node.metadata.labels.and_then(|mut labels| labels.remove(ZONE_LABEL)))
    };
    in_time(lookup).await?.map_err(|error: kube::Error| describe(&error))
}
