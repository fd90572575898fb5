//! The objects behind TCP services and client certificates are fetched and followed.

use std::net::TcpStream;

use lodesman_testkit::{
    Identity, Port, Request, Visitor, Wire, cluster, eventually, eventually_equals, pem_secret,
};
use serde_json::json;

use crate::support::{host_of, install_app, lodesman, site, visit};

#[test]
fn tcp_services_and_client_authorities_come_from_the_cluster() {
    cluster::test(async |cluster| {
        let (_app, port) = (install_app(cluster).await, Port::reserve());
        let proxy =
            lodesman(cluster).argument("--tcp-services-configmap=default/tcp").start().await;
        let services = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "tcp", "namespace": "default"},
            "data": {port.number().to_string(): "default/app:80"},
        });
        let is_open = async || TcpStream::connect(port.address()).is_ok();
        cluster.api.apply(&services).await;
        eventually("the port opens", is_open).await;
        let reply = Wire::connect(port.address()).await.exchange(&Request::get("/")).await;
        assert_eq!(reply.outcome(), "app");
        cluster.api.delete(&services).await;
        eventually_equals("the port is open", false, is_open).await;

        let root = Identity::root("root");
        let visitor = Visitor::showing(Some(&root.issue("alice")));
        let status = async || {
            let mut own = visitor.visit(proxy.https_address(), &host_of("app")).await.unwrap();
            own.wire.exchange(&visit("app")).await.status
        };
        cluster.api.apply(&site("app").annotation("auth-tls-secret", "default/ca")).await;
        eventually_equals("without the Secret", 503, status).await;
        for (authority, expected) in [(root, 200), (Identity::root("other"), 400)] {
            cluster.api.apply(&pem_secret("ca", &[("ca.crt", &authority.pem())])).await;
            eventually_equals("with the Secret", expected, status).await;
        }
    });
}
