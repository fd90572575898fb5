//! Tests the logs and metrics of TCP and UDP sessions, and of TLS connections that are relayed.

use std::net::{Ipv4Addr, SocketAddr};

use lodesman_testkit::{
    Backend, Client, HOST, Ingress, Manifest, Port, Protocol, Request, Service, Wire,
    within_deadline,
};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use super::{causes::json_lines, metrics::eventually_sums};
use crate::lodesman;

/// A reserved port's UDP twin is taken on 127.0.0.1, and free here.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
const ENDED: &str = "lodesman_stream_sessions_total";

fn object(version: &str, kind: &str, name: &str, (key, value): (&str, Value)) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, key: value})
}

fn at(port: &Port) -> SocketAddr {
    (ADDRESS, port.number()).into()
}

struct Udp(Service);

impl Manifest for Udp {
    fn objects(&self) -> Vec<Value> {
        let mut objects = self.0.objects();
        objects[0]["spec"]["ports"][0]["protocol"] = json!("UDP");
        objects[1]["ports"][0]["protocol"] = json!("UDP");
        objects
    }
}

/// Sends 8 bytes to `to`, and has `server` answer with 6.
async fn ask(server: &UdpSocket, to: SocketAddr) {
    let (client, mut space) = (UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap(), [0; 16]);
    client.send_to(b"question", to).await.unwrap();
    let (_, session) = within_deadline("a datagram", server.recv_from(&mut space)).await.unwrap();
    server.send_to(b"answer", session).await.unwrap();
    within_deadline("a reply", client.recv(&mut space)).await.unwrap();
}

#[tokio::test]
async fn tcp_and_udp_services_are_logged_as_by_ingress_nginx_and_counted_while_open() {
    let ((db, mut accepted), [open, shut]) =
        (Backend::named("db").manual(), [(); 2].map(|()| Port::reserve()));
    let dns = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let (open_key, shut_key) = (open.number().to_string(), shut.number().to_string());
    let tcp = json!({&open_key: "default/db:80::PROXY", &shut_key: "default/empty:80"});
    let proxy = (lodesman().bind(ADDRESS).with(&db).with(&Service::new("empty")))
        .with(&Udp(Service::new("dns").endpoint(dns.local_addr().unwrap())))
        .with(&object("v1", "ConfigMap", "tcp", ("data", tcp)))
        .with(&object("v1", "ConfigMap", "udp", ("data", json!({&open_key: "default/dns:80"}))))
        .arguments(["--tcp-services-configmap=default/tcp", "--udp-services-configmap=default/udp"])
        .start()
        .await;
    let mut client = Wire::connect(at(&open)).await;
    client.send("ping").await;
    let mut server = accepted.next().await;
    server.until(b"ping").await.unwrap();
    server.send("pong!").await;
    client.take(5).await.unwrap();
    let labels =
        [("protocol", "TCP"), ("port", &*open_key), ("namespace", "default"), ("service", "db")];
    for (name, value) in
        [("open_sessions", 1.0), ("received_bytes_total", 4.0), ("sent_bytes_total", 5.0)]
    {
        eventually_sums(&proxy, &format!("lodesman_stream_{name}"), &labels, value).await;
    }
    drop((client, server));
    proxy.access_log(1).await;
    assert!(Wire::connect(at(&shut)).await.until_closed().await.is_empty());
    proxy.access_log(2).await;
    ask(&dns, at(&open)).await;

    let format =
        regex::Regex::new(r"^\[127\.0\.0\.\d\] \[\d\d/\w+/[\d:]+ \+0000\] (.*) \d+\.\d{3}$");
    let (format, lines) = (format.unwrap(), proxy.access_log(3).await);
    let middles: Vec<_> = lines.iter().map(|line| format.replace(line, "$1")).collect();
    assert_eq!(middles, ["TCP 200 5 4", "TCP 502 0 0", "UDP 200 6 8"]);
    proxy.eventually_reports("cause=no_endpoints").await;
    eventually_sums(&proxy, ENDED, &[("status", "200"), ("cause", "")], 2.0).await;
    eventually_sums(&proxy, ENDED, &[("service", "empty"), ("cause", "no_endpoints")], 1.0).await;
    eventually_sums(&proxy, "lodesman_stream_open_sessions", &[], 0.0).await;
    eventually_sums(&proxy, "lodesman_services_without_endpoints", &[("service", "empty")], 1.0)
        .await;
}

#[tokio::test]
async fn passthrough_and_a_gateways_routes_are_logged_under_their_objects() {
    const GATEWAY: &str = "gateway.networking.k8s.io/v1";
    let (secure, [tcp, tls]) =
        (Backend::named("secure").tls().echo(), [(); 2].map(|()| Port::reserve()));
    let dns = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let edge = json!({"gatewayClassName": "lodesman", "listeners": [
        {"name": "tcp", "protocol": "TCP", "port": tcp.number()},
        {"name": "udp", "protocol": "UDP", "port": tcp.number()},
        {"name": "tls", "protocol": "TLS", "port": tls.number(), "tls": {"mode": "Passthrough"}},
    ]});
    let route = |kind, listener: &str, service: &str| {
        let parent = json!({"name": "edge", "sectionName": listener});
        let rule = json!({"backendRefs": [{"name": service, "port": 80}]});
        let mut spec = json!({"parentRefs": [parent], "rules": [rule]});
        if kind == "TLSRoute" {
            spec["hostnames"] = json!([HOST]);
        }
        object(GATEWAY, kind, service, ("spec", spec))
    };
    let passing =
        |name| Ingress::new(name).prefix("/", "secure").annotation("ssl-passthrough", "true");
    let mut proxy = (lodesman().bind(ADDRESS).with(&secure).with(&passing("open")))
        .with(
            &passing("private")
                .host("private.test")
                .annotation("allowlist-source-range", "203.0.113.7"),
        )
        .with(&Udp(Service::new("dns").endpoint(dns.local_addr().unwrap())))
        .with(&object(GATEWAY, "Gateway", "edge", ("spec", edge)))
        .with(&route("TCPRoute", "tcp", "missing"))
        .with(&route("TLSRoute", "tls", "secure"))
        .with(&route("UDPRoute", "udp", "dns"))
        .arguments(["--enable-ssl-passthrough", "--log-format=json"])
        .start()
        .await;
    for address in [proxy.https_address(), at(&tls)] {
        let mut client = Client::tls(address, HOST, Protocol::Http1).await.unwrap();
        assert_eq!(client.send(&Request::get("/")).await.outcome(), "secure");
    }
    assert!(Client::tls(proxy.https_address(), "private.test", Protocol::Http1).await.is_err());
    assert!(Wire::connect(at(&tcp)).await.until_closed().await.is_empty());
    ask(&dns, at(&tcp)).await;
    eventually_sums(&proxy, ENDED, &[], 4.0).await;
    let labels = [("protocol", "UDP"), ("ingress", "udproute/dns")];
    eventually_sums(&proxy, "lodesman_stream_open_sessions", &labels, 1.0).await;
    proxy.stop().await;

    let brief = |line: &Value| {
        let fields =
            ["ingress", "protocol", "host", "status", "cause"].map(|key| line[key].to_string());
        fields.join(" ").replace('"', "")
    };
    let mut lines: Vec<_> = json_lines(&proxy.process.stdout()).iter().map(brief).collect();
    lines.sort();
    let expected = [
        "open TLS app.example.com 200 ",
        "private TLS private.test 403 denied",
        "tcproute/missing TCP  500 invalid_route",
        "tlsroute/secure TLS app.example.com 200 ",
        "udproute/dns UDP  200 ",
    ];
    assert_eq!(lines, expected);
    let errors = json_lines(&proxy.process.stderr());
    assert!(errors.iter().any(|it| it["cause"] == "denied" && it["ingress"] == "private"));
}

#[tokio::test]
async fn the_configmap_sets_the_format_or_turns_the_log_off() {
    let format = "$proxy_upstream_name $status $lodesman_cause $upstream_addr $request_uri";
    for switch in ["", "disable-stream-access-log", "disable-access-log"] {
        let (port, dead) = (Port::reserve(), Port::reserve());
        let tcp = json!({port.number().to_string(): "default/db:80"});
        let builder = (lodesman().bind(ADDRESS).with(&Service::new("db").endpoint(dead.address())))
            .with(&object("v1", "ConfigMap", "tcp", ("data", tcp)))
            .argument("--tcp-services-configmap=default/tcp")
            .setting("log-format-stream", format);
        let builder = if switch.is_empty() { builder } else { builder.setting(switch, "true") };
        let mut proxy = builder.start().await;
        Wire::connect(at(&port)).await.until_closed().await;
        eventually_sums(&proxy, ENDED, &[("cause", "backend_unreachable")], 1.0).await;
        proxy.stop().await;
        let line = format!("tcp-default-db-80 502 backend_unreachable {} -\n", dead.address());
        assert_eq!(proxy.process.stdout(), if switch.is_empty() { &line } else { "" }, "{switch}");
        assert!(proxy.process.stderr().contains("a session has no value for `$request_uri`"));
    }
}
