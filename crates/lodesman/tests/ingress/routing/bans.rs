//! Tests that an Ingress is not served if the operator's flags or ConfigMap forbid what it asks
//! for.

use std::net::{Ipv4Addr, TcpStream};

use lodesman_testkit::{Backend, HOST, Ingress, Request, Visitor};
use serde_json::json;

use crate::{in_front_of, lodesman};

fn site(name: &str) -> Ingress {
    Ingress::new(name).host(name).prefix("/", "app")
}

#[tokio::test]
async fn an_external_name_gets_nothing_under_its_flag() {
    let app = Backend::echo("app");
    let outside = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "outside"},
        "spec": {
            "type": "ExternalName", "externalName": "127.0.0.1",
            "ports": [{"port": 80, "targetPort": app.address().port()}],
        },
    });
    for (is_disabled, outcome) in [(false, "app"), (true, "503")] {
        let builder = lodesman().argument(format!("--disable-svc-external-name={is_disabled}"));
        let proxy = builder.with(&outside).with(&Ingress::to("outside")).start().await;
        assert_eq!(proxy.get("/").await.outcome(), outcome);
    }
}

#[tokio::test]
async fn an_ingress_with_a_default_backend_is_not_served_under_its_flag() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app)
        .argument("--disable-catch-all")
        .with(&Ingress::new("all").default_backend("app"))
        .with(&site("named").default_backend("app"))
        .start()
        .await;
    for (host, outcome) in [("unknown", "404"), ("named", "404"), (HOST, "app")] {
        assert_eq!(proxy.send(&Request::get("/").host(host)).await.outcome(), outcome, "{host}");
    }
    proxy.eventually_reports("--disable-catch-all forbids").await;
}

#[tokio::test]
async fn a_blocked_word_drops_an_ingress_and_leaves_no_guarded_path_open() {
    let app = Backend::echo("app");
    let admin = Ingress::new("admin").prefix("/admin", "app").annotation("upstream-vhost", "evil");
    let proxy = in_front_of(&app)
        .setting("annotation-value-word-blocklist", "load_module, evil,,{")
        .with(&site("bad").annotation("server-alias", "evil.test"))
        .with(&site("fine").annotation("example.com/note", "evil"))
        .with(&admin.annotation("allowlist-source-range", "127.0.0.1"))
        .start()
        .await;
    for (host, path, outcome) in [
        ("bad", "/", "404"),
        ("evil.test", "/", "404"),
        ("fine", "/", "app"),
        (HOST, "/", "app"),
        (HOST, "/admin", "503"),
    ] {
        let request = Request::get(path).host(host);
        assert_eq!(proxy.send(&request).await.outcome(), outcome, "{host}{path}");
    }
}

#[tokio::test]
async fn a_handshake_for_no_known_host_is_rejected_on_request() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app)
        .setting("ssl-reject-handshake", "true")
        .with(&Ingress::new("wild").host("*.wild.test").prefix("/", "app"))
        .with(&site("main").annotation("server-alias", "alias.test"))
        .start()
        .await;
    let visitor = Visitor::showing(None);
    for name in [HOST, "a.wild.test", "alias.test"] {
        assert!(visitor.visit(proxy.https_address(), name).await.is_ok(), "{name}");
    }
    // A client that asks for an address sends no name.
    for name in ["unknown.test", "127.0.0.1"] {
        let refusal = visitor.visit(proxy.https_address(), name).await.err().unwrap();
        assert!(format!("{refusal:#}").contains("UnrecognisedName"), "{name}: {refusal:#}");
    }
}

#[tokio::test]
async fn the_key_bind_address_closes_every_route_unless_it_names_all_addresses() {
    let app = Backend::echo("app");
    for (value, outcome) in [("192.0.2.1", "503"), ("0.0.0.0, ::", "app")] {
        let proxy = in_front_of(&app).setting("bind-address", value).start().await;
        assert_eq!(proxy.get("/").await.outcome(), outcome, "{value}");
    }
}

#[tokio::test]
async fn the_healthz_port_can_have_an_address_of_its_own() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).argument("--healthz-host=127.0.0.2").spawn();
    let moved = (Ipv4Addr::new(127, 0, 0, 2), proxy.healthz_address().port());
    lodesman_testkit::eventually("the port opens", async || TcpStream::connect(moved).is_ok())
        .await;
    assert!(proxy.probe("/healthz").await.is_err());
}
