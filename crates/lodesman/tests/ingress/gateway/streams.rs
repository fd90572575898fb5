//! Tests TCP and UDP routes.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use lodesman_testkit::{
    Backend, Client, Manifest, Port, Protocol, Request, Service, Wire, eventually, within_deadline,
};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use super::gateway;
use super::listeners::{eventually_answers, listener, route};
use crate::{counts, lodesman};

/// A reserved port's UDP twin is taken on 127.0.0.1, and free here.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

fn weighted(kind: &str, weights: &[(&str, u32)]) -> Value {
    let mut route = route(kind, "edge", &[], "split");
    let references =
        weights.iter().map(|(name, weight)| json!({"name": name, "port": 80, "weight": weight}));
    route["spec"]["rules"][0]["backendRefs"] = references.collect();
    route
}

struct UdpService {
    name: &'static str,
    socket: UdpSocket,
}

impl UdpService {
    async fn start(name: &'static str) -> Self {
        Self { name, socket: socket().await }
    }
}

impl Manifest for UdpService {
    fn objects(&self) -> Vec<Value> {
        let mut objects =
            Service::new(self.name).endpoint(self.socket.local_addr().unwrap()).objects();
        objects[0]["spec"]["ports"][0]["protocol"] = json!("UDP");
        objects[1]["ports"][0]["protocol"] = json!("UDP");
        objects
    }
}

async fn socket() -> UdpSocket {
    UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap()
}

async fn receive(socket: &UdpSocket) -> (String, SocketAddr) {
    let mut space = [0; 64];
    let (length, from) = within_deadline("a datagram", socket.recv_from(&mut space)).await.unwrap();
    (String::from_utf8_lossy(&space[..length]).into(), from)
}

/// Sends a datagram, and gives the Service that it reaches and the address of its session.
async fn reached<'s>(
    client: &UdpSocket,
    to: SocketAddr,
    [a, b]: [&'s UdpService; 2],
) -> (&'s UdpService, SocketAddr) {
    client.send_to(b"question", to).await.unwrap();
    tokio::select! {
        (_, session) = receive(&a.socket) => (a, session),
        (_, session) = receive(&b.socket) => (b, session),
    }
}

#[tokio::test]
async fn connections_are_dealt_exactly_and_a_backend_that_cannot_serve_refuses_its_share() {
    let (backends, port) = (["a", "b", "idle"].map(Backend::echo), Port::reserve());
    let weights = [("a", 4), ("b", 3), ("idle", 0), ("missing", 2), ("empty", 1)];
    let _proxy = (backends.iter().fold(lodesman(), |all, each| all.with(each)))
        .with(&Service::new("empty"))
        .with(&gateway("edge", [listener("tcp", "TCP", port.number(), "")]))
        .with(&weighted("TCPRoute", &weights))
        .start()
        .await;
    let mut seen = BTreeMap::new();
    for _ in 0..30 {
        let mut client = Client::plain(port.address(), Protocol::Http1).await.unwrap();
        let reply = client.try_send(&Request::get("/")).await;
        *seen.entry(reply.map_or("refused".into(), |it| it.outcome())).or_default() += 1;
    }
    assert_eq!(seen, counts([("a", 12), ("b", 9), ("refused", 9)]));
}

#[tokio::test]
async fn a_tcp_route_obeys_the_settings_of_the_network_and_outlasts_an_edit() {
    let (app, port) = (Backend::echo("app"), Port::reserve());
    let edge = gateway("edge", [listener("tcp", "TCP", port.number(), "")]);
    let proxy = (lodesman().with(&app).with(&edge).with(&route("TCPRoute", "edge", &[], "app")))
        .setting("use-proxy-protocol", "true")
        .setting("proxy-real-ip-cidr", "127.0.0.0/8")
        .setting("block-cidrs", "203.0.113.7")
        .start()
        .await;
    let from = async |client: &str| {
        let mut wire = Wire::connect(port.address()).await;
        wire.send(format!("PROXY TCP4 {client} 192.0.2.1 4000 25\r\n")).await;
        wire
    };
    assert!(from("203.0.113.7").await.until_closed().await.is_empty());
    let mut open = from("203.0.113.8").await;
    assert_eq!(open.exchange(&Request::get("/")).await.outcome(), "app");
    proxy.delete(&edge);
    eventually("the port closes", async || std::net::TcpStream::connect(port.address()).is_err())
        .await;
    assert_eq!(open.exchange(&Request::get("/")).await.outcome(), "app");
}

#[tokio::test]
async fn udp_sessions_are_dealt_exactly_keep_their_backend_and_end_with_their_gateway() {
    let (a, b) = (UdpService::start("a").await, UdpService::start("b").await);
    let (next, web) = (UdpService::start("next").await, Backend::echo("web"));
    let port = Port::reserve();
    let to = SocketAddr::from((ADDRESS, port.number()));
    let udp = listener("udp", "UDP", port.number(), "");
    let edge = gateway("edge", [&udp]);
    let proxy = (lodesman().bind(ADDRESS).with(&a).with(&b).with(&next).with(&web).with(&edge))
        .with(&weighted("UDPRoute", &[("a", 3), ("b", 1)]))
        .with(&route("UDPRoute", "heir", &[], "next"))
        .with(&route("HTTPRoute", "heir", &[], "web"))
        .start()
        .await;
    let (mut seen, mut sessions) = (BTreeMap::new(), Vec::new());
    for _ in 0..8 {
        let client = socket().await;
        let (service, session) = reached(&client, to, [&a, &b]).await;
        *seen.entry(service.name.to_owned()).or_default() += 1;
        // Unlike with `udp-services`, any number of replies may follow one datagram.
        for reply in ["one", "two", "three"] {
            service.socket.send_to(reply.as_bytes(), session).await.unwrap();
            assert_eq!(receive(&client).await, (reply.into(), to));
        }
        let (again, same) = reached(&client, to, [&a, &b]).await;
        assert_eq!((again.name, same), (service.name, session));
        sessions.push((client, service, session));
    }
    assert_eq!(seen, counts([("a", 6), ("b", 2)]));

    // The file is replaced, so the port passes to the other Gateway without being closed.
    let heir = gateway("heir", [udp, listener("web", "HTTP", port.number(), "")]);
    let (file, draft) = (proxy.file_of(&edge), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&draft, heir.render()).unwrap();
    draft.persist(file).unwrap();
    eventually_answers(to, &Request::get("/"), "web").await;
    for (client, service, session) in sessions {
        service.socket.send_to(b"stale", session).await.unwrap();
        let (reached, session) = reached(&client, to, [service, &next]).await;
        assert_eq!(reached.name, "next");
        next.socket.send_to(b"fresh", session).await.unwrap();
        assert_eq!(receive(&client).await, ("fresh".into(), to));
    }
}
