//! Tests `server` blocks.

use lodesman_testkit::{Backend, ConfigMap, Ingress, Port, Request, Wire, eventually};
use tokio::net::TcpStream;

use super::{KEY, ask, with_snippet};
use crate::obedient::to;

#[tokio::test]
async fn a_server_answers_on_its_own_port_where_no_ingress_is_ever_served() {
    let app = Backend::echo("app");
    let ports = [(); 5].map(|()| Port::reserve());
    let [redirect, proxied, shared, status, local] = ports.each_ref().map(Port::number);
    let snippet = format!(
        "server {{ listen {redirect}; listen [::]:{redirect}; return 308 https://$host$request_uri; }}
        server {{ listen {proxied} proxy_protocol; return 200 $proxy_protocol_addr; }}
        server {{ listen {shared}; server_name stats.test; stub_status; }}
        server {{ listen {shared} default_server; deny all; location = /up {{ return 204; }} }}
        server {{ listen {status}; location / {{ deny all; stub_status; }} }}
        server {{ listen 127.0.0.1:{local}; return 200; }}"
    );
    let proxy = with_snippet(&app, &[("a", &[])], &snippet).start().await;
    let is_open = async |port: &Port| TcpStream::connect(port.address()).await.is_ok();
    for port in &ports[..3] {
        eventually("the port is open", async || is_open(port).await).await;
    }
    assert_eq!(proxy.send(&to("a")).await.outcome(), "app");
    assert!(!is_open(&ports[3]).await && !is_open(&ports[4]).await);
    proxy.eventually_reports("`stub_status`").await;

    let mut wire = Wire::connect(ports[0].address()).await;
    let reply = wire.exchange(&Request::get("/b?c").host("a.test:80")).await;
    assert_eq!((reply.status, reply.header("location")), (308, Some("https://a.test/b?c".into())));
    let mut behind = Wire::connect(ports[1].address()).await;
    behind.send("PROXY TCP4 192.0.2.7 192.0.2.1 1234 80\r\n").await;
    assert_eq!(behind.exchange(&to("a")).await.text(), "192.0.2.7");
    for (host, path, status) in [("a", "/up", 204), ("a", "/", 403), ("stats", "/up", 503)] {
        let request = Request::get(path).host(&format!("{host}.test"));
        assert_eq!(ask(ports[2].address(), &request).await.status, status, "{host}{path}");
    }

    proxy.apply(&ConfigMap::default().set(KEY, ""));
    eventually("the port is closed", async || !is_open(&ports[0]).await).await;
    assert_eq!(wire.exchange(&to("a")).await.status, 421);
}

#[tokio::test]
async fn a_server_takes_its_names_on_the_usual_ports() {
    let app = Backend::echo("app");
    let snippet = r"
        server { listen 80; server_name old.test taken.test *.wild.test; return 301 https://a.test; }
        server { listen 80; server_name ~^no$ ~^www\.(?<domain>.+)\.(test)$; return 302 https://$domain.$2; }
        server { listen 443 ssl; server_name secure.test; return 204; }
        server { listen 80; server_name a.test; proxy_pass http://elsewhere; }";
    let hosts = [("a", &[][..]), ("taken", &[]), ("own.wild", &[])];
    let wildcard = Ingress::new("wild").host("*.wild.test").prefix("/", "app");
    let proxy = with_snippet(&app, &hosts, snippet).with(&wildcard).start().await;
    for (host, outcome) in [
        ("old", "301"),
        ("taken", "301"),
        ("other.wild", "301"),
        ("own.wild", "app"),
        ("a", "app"),
        ("secure", "404"),
    ] {
        assert_eq!(proxy.send(&to(host)).await.outcome(), outcome, "{host}");
    }
    let reply = proxy.send(&to("www.shop")).await;
    assert_eq!(reply.header("location").as_deref(), Some("https://shop.test"));
    let mut client = proxy.tls_client(lodesman_testkit::Protocol::Http1).await;
    assert_eq!(client.send(&to("secure")).await.status, 204);
    assert_eq!(client.send(&to("taken")).await.outcome(), "app");
}
