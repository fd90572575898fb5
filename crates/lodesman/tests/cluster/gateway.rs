//! Gateway API in the running controller: what it reads, and the status and Services that it writes.

mod availability;
mod commands;
mod migration;
mod services;
mod status;

use std::net::SocketAddr;

use lodesman_testkit::cluster::Cluster;
use lodesman_testkit::{Backend, Client, Lodesman, LodesmanBuilder, Protocol, eventually_equals};
use serde_json::{Value, json};

use crate::support::{host_of, install_app, lodesman, visit};

const VERSION: &str = "gateway.networking.k8s.io/v1";

/// Installs the CRDs, the class `lodesman`, the Service `app` and the proxies' namespace `edge`.
async fn prepare(cluster: &Cluster) -> Backend {
    cluster.install_gateway_api().await;
    cluster.api.create_namespace("edge").await;
    cluster.api.apply(&class("lodesman", "lodesman/gateway")).await;
    install_app(cluster).await
}

fn proxy(cluster: &Cluster) -> LodesmanBuilder {
    let flags = ["--gateway-service-selector=app=proxy", "--publish-status-address=10.244.9.1"];
    lodesman(cluster).env("POD_NAMESPACE", "edge").arguments(flags)
}

fn class(name: &str, controller: &str) -> Value {
    json!({
        "apiVersion": VERSION, "kind": "GatewayClass", "metadata": {"name": name},
        "spec": {"controllerName": controller},
    })
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": VERSION, "kind": kind, "metadata": metadata, "spec": spec})
}

/// A Gateway with an HTTP listener on port 80.
fn gateway(name: &str) -> Value {
    let listener = json!({"name": "http", "protocol": "HTTP", "port": 80});
    object("Gateway", name, json!({"gatewayClassName": "lodesman", "listeners": [listener]}))
}

/// The same, on the Ingresses' address.
fn sharing_gateway(name: &str) -> Value {
    let mut gateway = gateway(name);
    gateway["spec"]["addresses"] = json!([{"type": "lodesman/ingress"}]);
    gateway
}

/// An HTTPRoute for the host that [`visit`] asks for.
fn route(name: &str, gateway: &str, service: &str) -> Value {
    let spec = json!({
        "parentRefs": [{"name": gateway}], "hostnames": [host_of(name)],
        "rules": [{"backendRefs": [{"name": service, "port": 80}]}],
    });
    object("HTTPRoute", name, spec)
}

/// `object` is such as `gateways/main`, in the namespace `default`.
fn path(object: &str) -> String {
    format!("/apis/{VERSION}/namespaces/default/{object}")
}

/// Waits until the object has `expected` at a JSON pointer, and returns the object.
async fn shows(cluster: &Cluster, object: &str, pointer: &str, expected: Value) -> Value {
    let mut stored = Value::Null;
    eventually_equals(&format!("{pointer} of {object}"), expected, async || {
        stored = cluster.api.get(&path(object)).await;
        stored.pointer(pointer).cloned().unwrap_or_default()
    })
    .await;
    stored
}

/// Waits until a site has this outcome on a port that may not be open yet.
async fn answers(address: SocketAddr, site: &str, outcome: &str) {
    eventually_equals(site, Some(outcome.to_owned()), async || {
        let mut client = Client::plain(address, Protocol::Http1).await.ok()?;
        Some(client.try_send(&visit(site)).await.ok()?.outcome())
    })
    .await;
}

fn warnings(proxy: &Lodesman) -> Vec<String> {
    let is_warning = |line: &&str| line.contains("WARN") || line.contains("ERROR");
    proxy.process.stderr().lines().filter(is_warning).map(String::from).collect()
}
