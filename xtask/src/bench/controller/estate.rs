//! The cluster's contents: numbered routes of one kind, each with its own host, Service and
//! EndpointSlice. HTTPRoutes all belong to one Gateway.

use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use lodesman_testkit::cluster::{self, Api, Cluster, path_of};
use lodesman_testkit::{Backend, ConfigMap, Ingress, IngressClass, Manifest, Request, Service};
use serde_json::{Value, json};

use super::kind::Kind;

pub const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
pub const GATEWAY: &str = "edge";
/// Lodesman runs in this namespace too.
pub const GATEWAY_NAMESPACE: &str = "default";
pub const LISTENER_PORT: u16 = 80;

/// Routes from this number on are visitors: they stay for one measurement, share a namespace, and
/// lead to the new side.
pub const FIRST_VISITOR: u32 = 900_000;

pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Who answers for a route. Every route but a visitor starts on the old side.
#[derive(Clone, Copy)]
pub enum Side {
    Old,
    New,
}

impl Side {
    /// The name that the side's backend echoes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Old => "old",
            Self::New => "new",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Old => Self::New,
            Self::New => Self::Old,
        }
    }
}

pub struct Estate<'a> {
    pub kind: Kind,
    /// Where the contender that has the Gateway serves it.
    pub gateway_address: Option<SocketAddr>,
    cluster: &'a Cluster,
    old: Backend,
    new: Backend,
    size: u32,
}

impl<'a> Estate<'a> {
    pub async fn new(cluster: &'a Cluster, kind: Kind) -> Self {
        cluster.api.apply(&IngressClass::NGINX).await;
        cluster.api.apply(&ConfigMap::default().set("disable-access-log", "true")).await;
        let [old, new] = [Side::Old, Side::New].map(|side| cluster::echo(side.name()));
        if kind == Kind::HttpRoute {
            cluster.install_gateway_api().await;
            cluster.api.create_namespace(&namespace(FIRST_VISITOR)).await;
            cluster.api.create_all(service(FIRST_VISITOR, Side::New, &new)).await;
        }
        Self { kind, gateway_address: None, cluster, old, new, size: 0 }
    }

    pub fn api(&self) -> &Api {
        &self.cluster.api
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn kubeconfig(&self) -> &Path {
        self.cluster.kubeconfig()
    }

    pub async fn grow_to(&mut self, size: u32) {
        let api = &self.cluster.api;
        for index in (self.size..size).filter(|index| index % PER_NAMESPACE == 0) {
            api.create_namespace(&namespace(index)).await;
            api.create_all(service(index, Side::New, &self.new)).await;
        }
        let objects = |index| {
            service(index, Side::Old, &self.old).into_iter().chain([self.route(index, Side::Old)])
        };
        api.create_all((self.size..size).flat_map(objects)).await;
        self.size = size;
    }

    /// Points a route at a side's Service, and returns how long the API server took to answer.
    pub async fn edit(&self, index: u32, side: Side) -> Duration {
        let route = self.route(index, side);
        let (path, patch) = (path_of(&route), json!({"spec": route["spec"]}));
        let sent = Instant::now();
        self.cluster.api.patch(&path, &patch).await;
        sent.elapsed()
    }

    /// Where the API keeps a route.
    pub fn path(&self, index: u32) -> String {
        path_of(&self.route(index, Side::Old))
    }

    pub async fn create_visitors(&self, indexes: Range<u32>) {
        self.api().create_all(indexes.map(|index| self.route(index, Side::New))).await;
    }

    pub async fn visitors(&self) -> Vec<Value> {
        self.api().list(&visitors_path()).await
    }

    pub async fn delete_visitor(&self, index: u32) {
        self.api().delete(&self.route(index, Side::New)).await;
    }

    pub async fn delete_visitors(&self) -> anyhow::Result<()> {
        let reply = self.api().send(Request::new("DELETE", &visitors_path())).await?;
        anyhow::ensure!(reply.status == 200, "cannot delete routes: {}", reply.text());
        Ok(())
    }

    /// Waits until `controller` has accepted the HTTPRoute at `path`, and returns its entry.
    pub async fn accepted(&self, path: &str, controller: &str) -> Value {
        loop {
            if let Some(entry) = acceptance(&self.api().get(path).await, controller) {
                return entry.clone();
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn route(&self, index: u32, side: Side) -> Value {
        match self.kind {
            Kind::Ingress => ingress(index, side),
            Kind::HttpRoute => http_route(index, side),
        }
    }
}

/// The controller's entry in an HTTPRoute's status, if it says that the route is accepted and that
/// its backends exist.
pub fn acceptance<'r>(route: &'r Value, controller: &str) -> Option<&'r Value> {
    let mut entries = route["status"]["parents"].as_array()?.iter();
    let entry = entries.find(|entry| entry["controllerName"] == controller)?;
    let conditions = entry["conditions"].as_array()?;
    let holds =
        |name: &str| conditions.iter().any(|it| it["type"] == name && it["status"] == "True");
    (holds("Accepted") && holds("ResolvedRefs")).then_some(entry)
}

pub fn host(index: u32) -> String {
    format!("app-{index:06}.example.com")
}

pub fn request(index: u32) -> Request {
    Request::get("/").host(&host(index))
}

/// A large cluster has many namespaces. With only one, a controller that searches the namespace
/// for each Service's slices would be charged for a search that it seldom makes.
const PER_NAMESPACE: u32 = 100;

/// Numbers are padded, so that the last route is also the last in a list.
fn namespace(index: u32) -> String {
    format!("team-{:04}", index.min(FIRST_VISITOR) / PER_NAMESPACE)
}

fn visitors_path() -> String {
    format!("/apis/{GATEWAY_API}/namespaces/{}/httproutes", namespace(FIRST_VISITOR))
}

fn http_route(index: u32, side: Side) -> Value {
    json!({
        "apiVersion": GATEWAY_API, "kind": "HTTPRoute",
        "metadata": {"name": format!("app-{index:06}"), "namespace": namespace(index)},
        "spec": {
            "parentRefs": [{"name": GATEWAY, "namespace": GATEWAY_NAMESPACE}],
            "hostnames": [host(index)],
            "rules": [{"backendRefs": [{"name": service_name(index, side), "port": 80}]}],
        },
    })
}

fn ingress(index: u32, side: Side) -> Value {
    let ingress = Ingress::new(&format!("app-{index:06}")).namespace(&namespace(index));
    ingress.host(&host(index)).prefix("/", &service_name(index, side)).objects().remove(0)
}

/// The routes of a namespace share the Service that edits lead to.
fn service_name(index: u32, side: Side) -> String {
    match side {
        Side::Old => format!("app-{index:06}"),
        Side::New => "new".to_owned(),
    }
}

fn service(index: u32, side: Side, backend: &Backend) -> Vec<Value> {
    let service = Service::new(&service_name(index, side)).namespace(&namespace(index));
    let mut objects = service.endpoint(backend.address()).objects();
    // No contender uses a cluster IP, and allotting one costs the API server another write.
    objects[0]["spec"]["clusterIP"] = json!("None");
    objects
}
