//! Gives the Gateway, and with it every HTTPRoute, to one contender.
//!
//! A controller that meets thousands of routes without its status first writes them all, and its
//! client's rate limit would then pass for its start-up time. So each contender is first shown a
//! single route, and the status that it writes there is copied to all the others.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use lodesman_testkit::DEADLINE;
use lodesman_testkit::cluster::path_of;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::contender::Contender;
use super::estate::{self, Estate, GATEWAY, GATEWAY_API, GATEWAY_NAMESPACE, LISTENER_PORT};

pub struct Handover {
    controller: &'static str,
    /// The contender's entry in a route's `status.parents`.
    entry: Value,
    address: SocketAddr,
}

impl Handover {
    /// Runs the contender once. The estate must have exactly one route.
    pub async fn prepare(contender: &Contender, estate: &Estate<'_>) -> anyhow::Result<Self> {
        let controller = contender.gateway_controller();
        point_gateway_at(controller, estate).await;
        let running = contender.spawn(estate).await?;
        let both = async {
            let entry = estate.accepted(&estate.path(0), controller).await;
            let port =
                if contender.makes_services() { pod_port(estate).await } else { LISTENER_PORT };
            Self { controller, entry, address: (Ipv4Addr::LOCALHOST, port).into() }
        };
        timeout(DEADLINE, both).await.with_context(|| {
            let (name, process) = (contender.name(), &running.process);
            format!("{name} did not take on a route:\n{}{}", process.stdout(), process.stderr())
        })
    }

    /// Leaves the cluster as if the contender had been serving it.
    pub async fn carry_out(&self, estate: &mut Estate<'_>) {
        point_gateway_at(self.controller, estate).await;
        estate.gateway_address = Some(self.address);
        let mut writes = JoinSet::new();
        for route in estate.api().list(&format!("/apis/{GATEWAY_API}/httproutes")).await {
            let mut entry = self.entry.clone();
            for condition in entry["conditions"].as_array_mut().into_iter().flatten() {
                condition["observedGeneration"] = route["metadata"]["generation"].clone();
            }
            let (api, path) = (estate.api().clone(), path_of(&route) + "/status");
            writes.spawn(async move {
                api.patch(&path, &json!({"status": {"parents": [entry]}})).await;
            });
            if writes.len() == WRITES_AT_ONCE {
                writes.join_all().await;
                writes = JoinSet::new();
            }
        }
        writes.join_all().await;
    }
}

const WRITES_AT_ONCE: usize = 32;

async fn point_gateway_at(controller: &str, estate: &Estate<'_>) {
    let class = controller.replace('/', "-");
    let objects = [
        json!({
            "apiVersion": GATEWAY_API, "kind": "GatewayClass",
            "metadata": {"name": class}, "spec": {"controllerName": controller},
        }),
        json!({
            "apiVersion": GATEWAY_API, "kind": "Gateway",
            "metadata": {"name": GATEWAY, "namespace": GATEWAY_NAMESPACE},
            "spec": {"gatewayClassName": class, "listeners": [{
                "name": "http", "protocol": "HTTP", "port": LISTENER_PORT,
                "allowedRoutes": {"namespaces": {"from": "All"}},
            }]},
        }),
    ];
    for object in objects {
        estate.api().apply(&object).await;
    }
}

/// Waits for the Gateway's Service, and returns the port that it leads to.
async fn pod_port(estate: &Estate<'_>) -> u16 {
    let path = format!(
        "/api/v1/namespaces/{GATEWAY_NAMESPACE}/services\
         ?labelSelector=gateway.networking.k8s.io/gateway-name%3D{GATEWAY}"
    );
    loop {
        let services = estate.api().list(&path).await;
        let port = services.first().and_then(|it| it["spec"]["ports"][0]["targetPort"].as_u64());
        if let Some(port) = port.and_then(|port| u16::try_from(port).ok()) {
            return port;
        }
        tokio::time::sleep(estate::POLL_INTERVAL).await;
    }
}
