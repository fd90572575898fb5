//! Tests the handshakes of a Gateway's HTTPS and TLS listeners.

use std::net::{SocketAddr, TcpStream};

use lodesman_testkit::{
    Backend, Certificate, Client, HOST, Identity, Port, Protocol, Request, Secret, TlsBackend,
    Visitor, eventually, eventually_equals, presented,
};
use serde_json::{Value, json};

use super::listeners::{listener, route, terminating};
use super::{gateway, object};
use crate::lodesman;

pub(super) fn authority(name: &str, root: &Identity) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    let data = json!({"ca.crt": root.pem()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

/// The Gateway checks clients' certificates against the ConfigMap `clients`.
pub(super) fn validating(mut gateway: Value, mode: &str) -> Value {
    let references = json!([{"group": "", "kind": "ConfigMap", "name": "clients"}]);
    let validation = json!({"caCertificateRefs": references, "mode": mode});
    gateway["spec"]["tls"] = json!({"frontend": {"default": {"validation": validation}}});
    gateway
}

/// Who answers on a new connection, or `refused`. In TLS 1.3, a client learns that its certificate
/// was refused only when it reads.
pub(super) async fn outcome(visitor: &Visitor, address: SocketAddr, name: &str) -> String {
    let ask = async {
        let mut wire = visitor.visit(address, name).await.ok()?.wire;
        wire.try_send(Request::get("/").host(name).header("connection", "close").to_bytes())
            .await
            .ok()?;
        let head = wire.until(b"\r\n\r\n").await?;
        let body = wire.until_closed().await;
        let echo: Option<Value> = serde_json::from_slice(&body).ok();
        let service = echo.and_then(|echo| Some(echo["service"].as_str()?.to_owned()));
        Some(service.unwrap_or_else(|| String::from_utf8_lossy(&head[9..12]).into()))
    };
    ask.await.unwrap_or_else(|| "refused".into())
}

async fn until_open(port: &Port) {
    eventually("the port opens", async || TcpStream::connect(port.address()).is_ok()).await;
}

#[tokio::test]
async fn the_server_name_picks_the_listener_and_its_certificate_and_other_hosts_get_421() {
    let (wide, own, port) = (Backend::echo("wide"), Backend::echo("own"), Port::reserve());
    let [any, x, of_own] =
        ["*.a.test", "x.a.test", "own.a.test"].map(|it| Certificate::covering(&[it]));
    let https = |name, hostname, secrets: &[&str]| {
        terminating(listener(name, "HTTPS", port.number(), hostname), secrets)
    };
    let listeners = [
        https("wide", "*.a.test", &["any", "x"]),
        https("own", "own.a.test", &["own"]),
        https("broken", "broken.a.test", &["missing"]),
    ];
    let _proxy = (lodesman().with(&wide).with(&own).with(&gateway("edge", listeners)))
        .with(&Secret::tls("any", &any))
        .with(&Secret::tls("x", &x))
        .with(&Secret::tls("own", &of_own))
        .with(&route("HTTPRoute", "edge/wide", &[], "wide"))
        .with(&route("HTTPRoute", "edge/own", &[], "own"))
        .start()
        .await;
    until_open(&port).await;
    for (name, expected) in [("y.a.test", &any), ("x.a.test", &x), ("own.a.test", &of_own)] {
        assert_eq!(presented(port.address(), name).await, expected.der(), "{name}");
    }
    for name in ["b.test", "broken.a.test", "127.0.0.1"] {
        let error = Visitor::showing(None).visit(port.address(), name).await.err().expect(name);
        assert!(error.to_string().contains("eof"), "{name}: {error}");
    }
    for protocol in Protocol::ALL {
        for (name, host, expected) in [
            ("x.a.test", "y.a.test", "wide"),
            ("own.a.test", "own.a.test:443", "own"),
            ("x.a.test", "own.a.test", "421"),
            ("own.a.test", "x.a.test", "421"),
            ("x.a.test", "broken.a.test", "421"),
            ("x.a.test", "b.test", "404"),
        ] {
            let mut client = Client::tls(port.address(), name, protocol).await.unwrap();
            let reply = client.send(&Request::get("/").host(host)).await;
            assert_eq!(reply.outcome(), expected, "{host} after a handshake for {name}");
        }
    }
}

#[tokio::test]
async fn client_certificates_are_checked_in_the_handshake_and_again_when_the_listener_changes() {
    let (app, port) = (Backend::echo("app"), Port::reserve());
    let (root, other) = (Identity::root("ours"), Identity::root("theirs"));
    let edge =
        gateway("edge", [terminating(listener("web", "HTTPS", port.number(), ""), &["tls"])]);
    let proxy = (lodesman().with(&app).with(&edge).with(&authority("clients", &root)))
        .with(&Secret::tls("tls", &Certificate::covering(&[HOST])))
        .with(&route("HTTPRoute", "edge", &[], "app"))
        .start()
        .await;
    let (address, request) = (port.address(), Request::get("/"));
    let becomes = async |visitor: &Visitor, expected: &str| {
        eventually_equals("the outcome", expected, async || outcome(visitor, address, HOST).await)
            .await;
    };
    let anonymous = Visitor::showing(None);
    let known = Visitor::showing(Some(&root.issue("ann")));
    let foreign = Visitor::showing(Some(&other.issue("bob")));
    becomes(&anonymous, "app").await;
    let mut unchecked = anonymous.visit(address, HOST).await.unwrap();
    assert!(unchecked.was_resumed, "the client has a session that it will try again");
    assert_eq!(unchecked.wire.exchange(&request).await.outcome(), "app");

    proxy.apply(&validating(edge.clone(), "AllowValidOnly"));
    becomes(&anonymous, "refused").await;
    assert_eq!(unchecked.wire.exchange(&request).await.outcome(), "421");
    for version in rustls::ALL_VERSIONS {
        let (good, expired, stranger) =
            (root.issue("ann"), root.issue_expired("ann"), other.issue("bob"));
        for (own, expected) in [
            (Some((&good, &good)), "app"),
            (Some((&good, &stranger)), "refused"),
            (Some((&expired, &expired)), "refused"),
            (Some((&stranger, &stranger)), "refused"),
            (None, "refused"),
        ] {
            let visitor = Visitor::speaking(&[version], own);
            assert_eq!(outcome(&visitor, address, HOST).await, expected, "{version:?}");
        }
    }
    assert_eq!(outcome(&known, address, HOST).await, "app");
    let mut checked = known.visit(address, HOST).await.unwrap();
    assert!(!checked.was_resumed, "each connection shows its certificate");
    assert_eq!(checked.wire.exchange(&request).await.outcome(), "app");

    proxy.apply(&authority("clients", &other));
    becomes(&foreign, "app").await;
    assert_eq!(outcome(&known, address, HOST).await, "refused");
    assert_eq!(checked.wire.exchange(&request).await.outcome(), "421");

    proxy.apply(&validating(edge, "AllowInsecureFallback"));
    becomes(&anonymous, "app").await;
    let forged = request.header("ssl-client-verify", "SUCCESS");
    for (visitor, expected) in [(&anonymous, "NONE"), (&known, "FAILED"), (&foreign, "SUCCESS")] {
        let echo = visitor.visit(address, HOST).await.unwrap().wire.exchange(&forged).await.echo();
        assert!(echo.header("ssl-client-verify").unwrap().starts_with(expected), "{echo:?}");
    }
}

#[tokio::test]
async fn one_port_serves_https_and_passes_through_or_ends_the_tls_of_other_names() {
    let (web, plain, port) = (Backend::echo("web"), Backend::echo("plain"), Port::reserve());
    let (secure, root) = (Backend::named("secure").tls().echo(), Identity::root("ours"));
    let again = TlsBackend::start("again", &root.issue_for_server("again.test"), &root).await;
    let policy = json!({
        "targetRefs": [{"group": "", "kind": "Service", "name": "again"}],
        "validation": {
            "hostname": "again.test",
            "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "pods"}],
        },
    });
    let certificate = Certificate::covering(&["web.test", "*.end.test"]);
    let mut through = listener("through", "TLS", port.number(), "*.pass.test");
    through["tls"] = json!({"mode": "Passthrough"});
    let listeners = [
        terminating(listener("web", "HTTPS", port.number(), "web.test"), &["tls"]),
        terminating(listener("end", "TLS", port.number(), "*.end.test"), &["tls"]),
        through,
    ];
    let _proxy = (lodesman().with(&web).with(&plain).with(&secure).with(&again))
        .with(&authority("pods", &root))
        .with(&object("BackendTLSPolicy", "again", policy))
        .with(&Secret::tls("tls", &certificate))
        .with(&gateway("edge", listeners))
        .with(&route("HTTPRoute", "edge/web", &[], "web"))
        .with(&route("TLSRoute", "edge/end", &["a.end.test"], "plain"))
        .with(&route("TLSRoute", "edge/end", &["again.end.test"], "again"))
        .with(&route("TLSRoute", "edge/through", &["*.a.pass.test"], "secure"))
        .with(&route("TLSRoute", "edge/through", &["lost.a.pass.test"], "missing"))
        .start()
        .await;
    until_open(&port).await;
    let (visitor, address) = (Visitor::showing(None), port.address());
    for (name, expected) in
        [("web.test", "web"), ("a.end.test", "plain"), ("x.a.pass.test", "secure")]
    {
        assert_eq!(outcome(&visitor, address, name).await, expected, "{name}");
    }
    assert_eq!(presented(address, "a.end.test").await, certificate.der());
    assert_ne!(presented(address, "x.a.pass.test").await, certificate.der());
    let mut wire = visitor.visit(address, "again.end.test").await.unwrap().wire;
    let handshake = wire.exchange(&Request::get("/")).await.header("x-handshake").unwrap();
    assert!(handshake.starts_with("again.test "), "{handshake}");
    for name in ["b.end.test", "b.pass.test", "lost.a.pass.test", "other.test"] {
        let error = visitor.visit(address, name).await.err().expect(name);
        assert!(error.to_string().contains("eof"), "{name}: {error}");
    }
    let mut client = Client::tls(address, "web.test", Protocol::Http2).await.unwrap();
    assert_eq!(client.send(&Request::get("/").host("a.end.test")).await.status, 421);
}
