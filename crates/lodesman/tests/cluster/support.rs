//! What most of the controller's tests start from.

use lodesman_testkit::cluster::{self, Cluster, Output};
use lodesman_testkit::{
    Backend, Ingress, IngressClass, Lodesman, LodesmanBuilder, Request, eventually,
};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_lodesman");

pub const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";

pub fn lodesman(cluster: &Cluster) -> LodesmanBuilder {
    cluster.lodesman(BINARY)
}

/// Runs a command that answers and exits.
pub async fn answer(cluster: &Cluster, arguments: &[&str]) -> Output {
    cluster::run(cluster.command(BINARY).args(arguments)).await
}

/// Creates the class `nginx`, and the Service `app` with the backend that is returned.
pub async fn install_app(cluster: &Cluster) -> Backend {
    let app = cluster::echo("app");
    cluster.api.apply(&IngressClass::NGINX).await;
    cluster.api.apply(&app).await;
    app
}

/// An Ingress that sends a host of its own, which [`visit`] asks for, to the Service `app`.
pub fn site(name: &str) -> Ingress {
    Ingress::new(name).host(&host_of(name)).prefix("/", "app")
}

pub fn visit(name: &str) -> Request {
    Request::get("/").host(&host_of(name))
}

pub fn host_of(site: &str) -> String {
    format!("{site}.example.com")
}

pub async fn leads(proxy: &Lodesman) -> bool {
    proxy.metrics().await.sum("nginx_ingress_controller_leader_election_status", &[]) == 1.0
}

/// The addresses and host names in an Ingress's status, sorted.
pub async fn published(cluster: &Cluster, ingress: &str) -> Vec<String> {
    let ingress = cluster.api.get(&format!("{INGRESSES}/{ingress}")).await;
    let entries = ingress["status"]["loadBalancer"]["ingress"].as_array().into_iter().flatten();
    let describe = |entry: &Value| match entry["ip"].as_str() {
        Some(ip) => ip.to_owned(),
        None => format!("name {}", entry["hostname"].as_str().unwrap()),
    };
    let mut addresses: Vec<_> = entries.map(describe).collect();
    addresses.sort();
    addresses
}

pub async fn events_of(cluster: &Cluster, ingress: &str) -> Vec<Value> {
    let events = "/api/v1/namespaces/default/events";
    cluster.api.list(&format!("{events}?fieldSelector=involvedObject.name%3D{ingress}")).await
}

/// Waits until the leader has reported on a new Ingress, twice over, so that whatever it was going
/// to write about older ones is written.
pub async fn let_the_leader_write(cluster: &Cluster) {
    for _ in 0..2 {
        let version = cluster.api.get(INGRESSES).await["metadata"]["resourceVersion"].take();
        let name = format!("marker-{}", version.as_str().unwrap());
        cluster.api.apply(&site(&name).annotation("no-such-annotation", "true")).await;
        eventually("the leader's Event", async || !events_of(cluster, &name).await.is_empty())
            .await;
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in:\n{text}");
}
