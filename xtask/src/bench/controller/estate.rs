//! The cluster's contents: numbered Ingresses, each with its own host, Service and EndpointSlice.

use std::path::Path;
use std::time::{Duration, Instant};

use lodesman_testkit::cluster::{self, Cluster, path_of};
use lodesman_testkit::{Backend, ConfigMap, Ingress, IngressClass, Manifest, Request, Service};
use serde_json::{Value, json};

/// Who answers for an Ingress. Every Ingress starts on the old side.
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
    cluster: &'a Cluster,
    old: Backend,
    new: Backend,
    size: u32,
}

impl<'a> Estate<'a> {
    pub async fn new(cluster: &'a Cluster) -> Self {
        cluster.api.apply(&IngressClass::NGINX).await;
        cluster.api.apply(&ConfigMap::default().set("disable-access-log", "true")).await;
        let [old, new] = [Side::Old, Side::New].map(|side| cluster::echo(side.name()));
        Self { cluster, old, new, size: 0 }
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
            service(index, Side::Old, &self.old).into_iter().chain([ingress(index, Side::Old)])
        };
        api.create_all((self.size..size).flat_map(objects)).await;
        self.size = size;
    }

    /// Points an Ingress at a side's Service, and returns how long the API server took to answer.
    pub async fn edit(&self, index: u32, side: Side) -> Duration {
        let ingress = ingress(index, side);
        let (path, patch) = (path_of(&ingress), json!({"spec": ingress["spec"]}));
        let sent = Instant::now();
        self.cluster.api.patch(&path, &patch).await;
        sent.elapsed()
    }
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

/// Numbers are padded, so that the last Ingress is also the last in a list.
fn namespace(index: u32) -> String {
    format!("team-{:04}", index / PER_NAMESPACE)
}

fn ingress(index: u32, side: Side) -> Value {
    let ingress = Ingress::new(&format!("app-{index:06}")).namespace(&namespace(index));
    ingress.host(&host(index)).prefix("/", &service_name(index, side)).objects().remove(0)
}

/// The Ingresses of a namespace share the Service that edits lead to.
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
