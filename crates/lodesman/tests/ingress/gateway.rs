//! Tests Gateway API from files, where each listener binds its own port.

mod backends;
mod filters;
mod habits;
mod listeners;
mod sharing;
mod streams;
mod tls;

use lodesman_testkit::{
    Client, Lodesman, LodesmanBuilder, Manifest, Port, Protocol, Reply, Request, Service, Wire,
};
use serde_json::{Value, json};

/// An object of Gateway API in the namespace `default`.
fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    })
}

fn gateway(name: &str, listeners: impl serde::Serialize) -> Value {
    object("Gateway", name, json!({"gatewayClassName": "lodesman", "listeners": listeners}))
}

/// A route named `app` on the Gateway of a [`Site`], for every host.
fn route(kind: &str, rules: Value) -> Value {
    object(kind, "app", json!({"parentRefs": [{"name": "edge"}], "rules": rules}))
}

/// A rule for a path prefix that leads to one Service, with the fields of `more` added or replaced.
fn rule(prefix: &str, service: &str, more: Value) -> Value {
    let mut rule = json!({
        "matches": [{"path": {"type": "PathPrefix", "value": prefix}}],
        "backendRefs": [{"name": service, "port": 80}],
    });
    rule.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    rule
}

/// A Service whose port has an `appProtocol`.
struct Speaking(&'static str, Service);

impl Manifest for Speaking {
    fn objects(&self) -> Vec<Value> {
        let mut objects = self.1.objects();
        objects[0]["spec"]["ports"][0]["appProtocol"] = self.0.into();
        objects
    }
}

/// A proxy with the Gateway `edge`, which has one HTTP listener on a port of its own.
struct Site {
    proxy: Lodesman,
    port: Port,
}

impl Site {
    /// `proxy` brings the routes and the backends.
    async fn start(proxy: LodesmanBuilder) -> Self {
        let port = Port::reserve();
        let listeners = json!([{"name": "http", "protocol": "HTTP", "port": port.number()}]);
        Self { proxy: proxy.with(&gateway("edge", listeners)).start().await, port }
    }

    async fn client(&self, protocol: Protocol) -> Client {
        Client::plain(self.port.address(), protocol).await.unwrap()
    }

    /// Sends `request` byte for byte, on a new connection.
    async fn send(&self, request: &Request) -> Reply {
        Wire::connect(self.port.address()).await.exchange(request).await
    }

    async fn get(&self, target: &str) -> Reply {
        self.send(&Request::get(target)).await
    }
}
