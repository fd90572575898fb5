//! JSON to and from the API server, without the cost of a kubectl per object.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{Client, Manifest, Protocol, Reply, Request};

/// The administrator's client. Clones share one connection, which is made again when it breaks.
/// Every method but [`Self::send`] fails the test if the server refuses.
#[derive(Clone, Default)]
pub struct Api {
    connection: Arc<Mutex<Option<Client>>>,
}

impl Api {
    /// Creates or replaces objects, by server-side apply.
    pub async fn apply(&self, manifest: &impl Manifest) {
        for object in manifest.objects() {
            let target = format!("{}?fieldManager=test&force=true", path_of(&object));
            self.json(with_body("PATCH", &target, "application/apply-patch+yaml", &object)).await;
        }
    }

    /// Creates an object, and returns it as stored.
    pub async fn create(&self, object: &Value) -> Value {
        self.post(&collection_of(object), object).await
    }

    /// Creates many objects, several at a time and in no order.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        let create = async |object| drop(self.create(&object).await);
        stream::iter(objects).for_each_concurrent(16, create).await;
    }

    pub async fn create_namespace(&self, name: &str) {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
    }

    pub async fn delete(&self, manifest: &impl Manifest) {
        for object in manifest.objects() {
            self.json(Request::new("DELETE", &path_of(&object))).await;
        }
    }

    pub async fn get(&self, path: &str) -> Value {
        self.json(Request::get(path)).await
    }

    /// The items of a collection, such as `/api/v1/pods?labelSelector=app%3Dweb`.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).await["items"].take()).expect("a list")
    }

    pub async fn post(&self, path: &str, body: &Value) -> Value {
        self.json(with_body("POST", path, "application/json", body)).await
    }

    /// Sends a JSON merge patch to an object or to its `/status`.
    pub async fn patch(&self, path: &str, patch: &Value) -> Value {
        self.json(with_body("PATCH", path, "application/merge-patch+json", patch)).await
    }

    /// Any request, with whatever comes of it.
    pub async fn send(&self, request: Request) -> anyhow::Result<Reply> {
        Ok(self.client().await?.try_send(&authorized(request)).await?)
    }

    pub(super) async fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest"});
        let reply = self.post(&path, &request).await;
        reply["status"]["token"].as_str().expect("a token").to_owned()
    }

    async fn json(&self, request: Request) -> Value {
        let reply = self.send(request).await.expect("an answer from the API server");
        assert!(reply.status < 300, "the API server refused: {}", reply.text());
        serde_json::from_slice(&reply.body).expect("JSON")
    }

    pub(super) async fn client(&self) -> anyhow::Result<Client> {
        let mut connection = self.connection.lock().await;
        let client = match connection.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => Client::tls(ADDRESS, "localhost", Protocol::Http2).await?,
        };
        Ok(connection.insert(client).share())
    }
}

/// Where the API keeps `object`. An object of a namespaced kind must name its namespace.
pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), object["metadata"]["name"].as_str().expect("a name"))
}

pub(super) const ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 6443);
pub(super) const ADMIN_TOKEN: &str = "admin-token";

pub(super) fn authorized(request: Request) -> Request {
    request.host(&ADDRESS.to_string()).header("authorization", &format!("Bearer {ADMIN_TOKEN}"))
}

pub(super) fn with_body(method: &str, target: &str, media_type: &str, body: &Value) -> Request {
    Request::new(method, target).header("content-type", media_type).body(body.to_string())
}

fn collection_of(object: &Value) -> String {
    let version = object["apiVersion"].as_str().expect("an apiVersion");
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace = object["metadata"]["namespace"].as_str();
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let kind = object["kind"].as_str().expect("a kind").to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) if stem.ends_with('a') => format!("{kind}s"),
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with("ss") => format!("{kind}es"),
        None if kind.ends_with('s') => kind,
        None => format!("{kind}s"),
    };
    format!("/{root}/{version}{scope}/{plural}")
}
