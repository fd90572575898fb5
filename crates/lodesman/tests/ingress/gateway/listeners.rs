//! Tests how a Gateway's ports and listeners choose the routes for a request.
//!
//! It also has the builders for listeners and their routes, which the tests of TLS, streams
//! and sharing use too.

use std::net::{SocketAddr, TcpStream};

use lodesman_testkit::{
    Backend, Client, Ingress, Port, Protocol, Request, Wire, eventually, eventually_equals,
};
use serde_json::{Value, json};

use super::{gateway, object};
use crate::lodesman;

/// An empty `hostname` is left out.
pub(super) fn listener(name: &str, protocol: &str, port: u16, hostname: &str) -> Value {
    let mut listener = json!({"name": name, "protocol": protocol, "port": port});
    if !hostname.is_empty() {
        listener["hostname"] = hostname.into();
    }
    listener
}

/// The listener ends TLS with the certificates in these Secrets.
pub(super) fn terminating(mut listener: Value, secrets: &[&str]) -> Value {
    let references: Vec<_> = secrets.iter().map(|name| json!({"name": name})).collect();
    listener["tls"] = json!({"mode": "Terminate", "certificateRefs": references});
    listener
}

/// A route with one rule, named after its Service. `parent` is `GATEWAY` or `GATEWAY/LISTENER`.
pub(super) fn route(kind: &str, parent: &str, hostnames: &[&str], service: &str) -> Value {
    let parent = match parent.split_once('/') {
        Some((gateway, listener)) => json!({"name": gateway, "sectionName": listener}),
        None => json!({"name": parent}),
    };
    let rule = json!({"backendRefs": [{"name": service, "port": 80}]});
    let mut spec = json!({"parentRefs": [parent], "rules": [rule]});
    if !hostnames.is_empty() {
        spec["hostnames"] = json!(hostnames);
    }
    object(kind, service, spec)
}

fn under(prefix: &str, mut route: Value) -> Value {
    route["spec"]["rules"][0]["matches"] = json!([{"path": {"value": prefix}}]);
    route
}

/// Waits until a new connection's request has this outcome. The port need not be open yet.
pub(super) async fn eventually_answers(address: SocketAddr, request: &Request, outcome: &str) {
    let ask = async || {
        let mut client = Client::plain(address, Protocol::Http1).await.ok()?;
        Some(client.try_send(request).await.ok()?.outcome())
    };
    let what = format!("the outcome of {request:?}");
    eventually_equals(&what, outcome, async || ask().await.unwrap_or_default()).await;
}

#[tokio::test]
async fn only_the_closest_listener_counts_and_its_hosts_are_tried_from_the_closest() {
    let backends = ["any", "wide", "narrow", "own", "ingress"].map(Backend::echo);
    let port = Port::reserve();
    let listeners = [("any", ""), ("wide", "*.a.test"), ("own", "own.a.test")]
        .map(|(name, hostname)| listener(name, "HTTP", port.number(), hostname));
    let proxy = (backends.iter().fold(lodesman(), |all, each| all.with(each)))
        .with(&Ingress::to("ingress").host("b.test"))
        .with(&gateway("edge", listeners))
        .with(&under("/a%20b", route("HTTPRoute", "edge/any", &[], "any")))
        .with(&route("HTTPRoute", "edge/wide", &[], "wide"))
        .with(&under("/narrow", route("HTTPRoute", "edge/wide", &["x.a.test"], "narrow")))
        .with(&under("/own", route("HTTPRoute", "edge/own", &[], "own")))
        .start()
        .await;
    eventually_answers(port.address(), &Request::get("/").host("x.a.test"), "wide").await;
    let mut wire = Wire::connect(port.address()).await;
    for (method, host, path, expected) in [
        ("GET", "x.a.test", "/narrow", "narrow"),
        ("GET", "X.A.test:1234", "/narrow", "narrow"),
        ("TRACE", "x.a.test", "/narrow", "narrow"),
        ("GET", "x.a.test", "/NARROW", "wide"),
        ("GET", "deep.x.a.test", "/narrow", "wide"),
        ("GET", "own.a.test", "/own", "own"),
        ("GET", "own.a.test", "/a%20b", "404"),
        ("GET", "a.test", "/%61%20b/c", "any"),
        ("GET", "a.test", "/healthz", "404"),
        ("GET", "b.test", "/", "404"),
    ] {
        let reply = wire.exchange(&Request::new(method, path).host(host)).await;
        assert_eq!(reply.outcome(), expected, "{method} {host}{path}");
    }
    assert_eq!(proxy.send(&Request::get("/").host("x.a.test")).await.outcome(), "404");
    assert_eq!(proxy.send(&Request::new("TRACE", "/").host("b.test")).await.outcome(), "405");
}

#[tokio::test]
async fn no_spelling_of_a_path_gets_around_a_rule_that_fails_closed() {
    let (app, port) = (Backend::echo("app"), Port::reserve());
    let mut closed = under("/admin", route("HTTPRoute", "edge", &[], "app"));
    let guard = json!({"group": "example.com", "kind": "Guard", "name": "staff"});
    closed["metadata"]["name"] = "closed".into();
    closed["spec"]["rules"][0]["filters"] =
        json!([{"type": "ExtensionRef", "extensionRef": guard}]);
    let _proxy = (lodesman().with(&app).with(&closed))
        .with(&gateway("edge", [listener("web", "HTTP", port.number(), "")]))
        .with(&route("HTTPRoute", "edge", &[], "app"))
        .start()
        .await;
    for (path, expected) in [
        ("/a%20b", "app"),
        ("/admin", "500"),
        ("/x/../admin", "500"),
        ("/admin/../x", "400"),
        ("/admin;a=b", "400"),
    ] {
        eventually_answers(port.address(), &Request::get(path), expected).await;
    }
}

#[tokio::test]
async fn a_port_changes_its_gateway_and_protocol_but_a_connection_never_does() {
    let (old, new, port) = (Backend::echo("old"), Backend::echo("new"), Port::reserve());
    let on = |name, protocol| gateway(name, [listener("web", protocol, port.number(), "")]);
    let proxy = (lodesman().workers(2).with(&old).with(&new).with(&on("first", "HTTP")))
        .with(&route("HTTPRoute", "first", &[], "old"))
        .with(&route("HTTPRoute", "second", &[], "new"))
        .with(&route("TCPRoute", "second", &[], "old"))
        .with(&Ingress::to("new"))
        .start()
        .await;
    let request = Request::get("/");
    eventually_answers(port.address(), &request, "old").await;
    let mut early = Wire::connect(port.address()).await;
    assert_eq!(early.exchange(&request).await.outcome(), "old");

    proxy.apply(&on("second", "HTTP"));
    proxy.delete(&on("first", "HTTP"));
    eventually_answers(port.address(), &request, "new").await;
    let reply = early.exchange(&request).await;
    assert!(reply.status == 421 && reply.closes(), "{reply:?}");

    proxy.apply(&on("second", "TCP"));
    eventually_answers(port.address(), &request, "old").await;
    assert!(!proxy.process.stderr().contains("cannot listen"), "the old socket is waited for");

    proxy.delete(&on("second", "TCP"));
    eventually("the port closes", async || TcpStream::connect(port.address()).is_err()).await;
}
