//! Tests TCP and UDP services.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use lodesman_testkit::{
    Backend, LodesmanBuilder, Manifest, Port, Request, Service, Wire, eventually, within_deadline,
};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::lodesman;

/// A reserved port's UDP twin is taken on 127.0.0.1, and free here.
const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

fn services(name: &str, entries: &[(&Port, &str)]) -> Value {
    let data: serde_json::Map<_, _> =
        entries.iter().map(|(port, to)| (port.number().to_string(), json!(to))).collect();
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn relaying(name: &str, entries: &[(&Port, &str)]) -> LodesmanBuilder {
    let flag = format!("--{name}-services-configmap=default/{name}");
    lodesman().bind(ADDRESS).argument(flag).with(&services(name, entries))
}

fn at(port: &Port) -> SocketAddr {
    (ADDRESS, port.number()).into()
}

fn is_open(port: &Port) -> bool {
    TcpStream::connect(at(port)).is_ok()
}

async fn who(wire: &mut Wire) -> String {
    wire.exchange(&Request::get("/")).await.outcome()
}

#[tokio::test]
async fn tcp_ports_follow_the_configmap_and_no_edit_closes_a_connection() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let (first, second) = (Port::reserve(), Port::reserve());
    let builder = relaying("tcp", &[(&first, "default/old:80")]).workers(2);
    let mut proxy = builder.with(&old).with(&new).start().await;
    let mut early = Wire::connect(at(&first)).await;
    assert_eq!(who(&mut early).await, "old");
    assert!(TcpStream::connect(first.address()).is_err(), "--bind-address holds");

    let taken = TcpListener::bind(at(&second)).unwrap();
    proxy.apply(&services("tcp", &[(&first, "default/new:http"), (&second, "default/old:80")]));
    proxy.eventually_reports(&format!("cannot listen on port {}", second.number())).await;
    assert_eq!(who(&mut Wire::connect(at(&first)).await).await, "new");
    drop(taken);
    eventually("the port is bound once it is free", async || is_open(&second)).await;

    proxy.apply(&services("tcp", &[(&second, "nonsense")]));
    proxy.eventually_reports("its last good value stays in force").await;
    eventually("the removed port closes", async || !is_open(&first)).await;
    assert_eq!(who(&mut Wire::connect(at(&second)).await).await, "old");
    proxy.apply(&Service::new("old").endpoint(new.address()));
    let moved = async || who(&mut Wire::connect(at(&second)).await).await == "new";
    eventually("endpoints are followed", moved).await;

    proxy.process.terminate();
    eventually("a drain closes the port", async || !is_open(&second)).await;
    assert_eq!(who(&mut early).await, "old");
    drop(early);
    assert!(proxy.process.exited().await.success());
}

#[tokio::test]
async fn a_tcp_service_reads_and_writes_proxy_headers_as_it_is_told() {
    let (app, mut accepted) = Backend::named("app").manual();
    let ports = [(); 3].map(|()| Port::reserve());
    let targets = ["default/app:80:PROXY", "default/app:80:PROXY:PROXY", "default/app:80::PROXY"];
    let entries: Vec<_> = ports.iter().zip(targets).collect();
    let _proxy = relaying("tcp", &entries).with(&app).start().await;
    let header = "PROXY TCP4 203.0.113.7 192.0.2.1 4000 25\r\n";
    let cases = [(header, "hello"), (header, header), ("", "PROXY TCP4 127.0.0.1 127.0.0.2 ")];
    for (port, (sent, start)) in ports.iter().zip(cases) {
        let mut client = Wire::connect(at(port)).await;
        client.send(sent).await;
        let mut server = accepted.next().await;
        server.send("ready\n").await;
        assert_eq!(client.until(b"\n").await.unwrap(), "ready\n");
        client.send("hello").await;
        drop(client);
        let heard = server.until_closed().await;
        assert!(heard.starts_with(start.as_bytes()) && heard.ends_with(b"hello"), "{heard:?}");
    }
}

#[tokio::test]
async fn a_dead_endpoint_is_passed_over_unless_a_key_forbids() {
    let (app, dead, port) = (Backend::echo("app"), Port::reserve(), Port::reserve());
    let service = Service::new("app").endpoint(app.address()).endpoint(dead.address());
    for (key, value, expected) in [
        ("proxy-stream-next-upstream", "true", 2),
        ("proxy-stream-next-upstream", "false", 1),
        ("proxy-stream-next-upstream-tries", "1", 1),
    ] {
        let builder = relaying("tcp", &[(&port, "default/app:80")]).setting(key, value);
        let (mut proxy, mut answered) = (builder.with(&service).start().await, 0);
        for _ in 0..2 {
            let mut wire = Wire::connect(at(&port)).await;
            let _ = wire.try_send(Request::get("/").to_bytes()).await;
            answered += usize::from(wire.until(b"200 OK").await.is_some());
        }
        assert_eq!(answered, expected, "{key}: {value}");
        proxy.stop().await;
    }
}

#[tokio::test]
async fn a_silent_connection_is_closed_after_the_timeout() {
    let (app, port) = (Backend::echo("app"), Port::reserve());
    let builder = relaying("tcp", &[(&port, "default/app:80")]).with(&app);
    let _proxy = builder.setting("proxy-stream-timeout", "100ms").start().await;
    assert_eq!(Wire::connect(at(&port)).await.until_closed().await, "");
}

async fn socket() -> UdpSocket {
    UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap()
}

fn udp_service(server: &UdpSocket) -> Value {
    let mut objects = Service::new("dns").endpoint(server.local_addr().unwrap()).objects();
    objects[0]["spec"]["ports"][0]["protocol"] = json!("UDP");
    objects[1]["ports"][0]["protocol"] = json!("UDP");
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

async fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut space = vec![0; 64 << 10];
    let (length, from) = within_deadline("a datagram", socket.recv_from(&mut space)).await.unwrap();
    (space[..length].into(), from)
}

#[tokio::test]
async fn udp_replies_reach_their_own_client_even_in_a_drain() {
    let (server, port) = (socket().await, Port::reserve());
    let builder = relaying("udp", &[(&port, "default/dns:80")]).with(&udp_service(&server));
    let mut proxy = builder.setting("proxy-stream-responses", "2").start().await;
    let mut asked = Vec::new();
    for question in [vec![], vec![1], vec![2; 30_000]] {
        let client = socket().await;
        client.send_to(&question, at(&port)).await.unwrap();
        let (heard, session) = receive(&server).await;
        assert_eq!(heard, question);
        asked.push((client, question, session));
    }
    let reply_to_all = async || {
        for (client, question, session) in asked.iter().rev() {
            server.send_to(question, session).await.unwrap();
            assert_eq!(receive(client).await, (question.clone(), at(&port)));
        }
    };
    reply_to_all().await;
    let http = proxy.http_address();
    proxy.process.terminate();
    eventually("the drain begins", async || TcpStream::connect(http).is_err()).await;
    reply_to_all().await;
    assert!(proxy.process.exited().await.success());
}

#[tokio::test]
async fn a_udp_port_follows_its_endpoints_and_its_configmap() {
    let (old, new, client, port) =
        (socket().await, socket().await, socket().await, Port::reserve());
    let proxy =
        relaying("udp", &[(&port, "default/dns:80")]).with(&udp_service(&old)).start().await;
    client.send_to(b"first", at(&port)).await.unwrap();
    assert_eq!(receive(&old).await.0, b"first");
    proxy.apply(&udp_service(&new));
    eventually("the session moves", async || {
        client.send_to(b"again", at(&port)).await.unwrap();
        new.try_recv(&mut [0; 8]).is_ok()
    })
    .await;
    proxy.apply(&services("udp", &[]));
    eventually("the port is given up", async || UdpSocket::bind(at(&port)).await.is_ok()).await;
}

#[tokio::test]
async fn a_udp_reply_leaves_from_the_address_that_was_asked() {
    let (server, client) = (socket().await, socket().await);
    // A reserved port's UDP twin is taken on 127.0.0.1, so it cannot be bound on every address.
    let port = UdpSocket::bind("0.0.0.0:0").await.unwrap().local_addr().unwrap().port();
    let mut map = services("udp", &[]);
    map["data"][port.to_string()] = json!("default/dns:80");
    let builder = relaying("udp", &[]).with(&map).bind(Ipv4Addr::UNSPECIFIED);
    let _proxy = builder.with(&udp_service(&server)).start().await;
    let mut sessions = Vec::new();
    for host in [2, 3] {
        let asked = SocketAddr::from(([127, 0, 0, host], port));
        client.send_to(b"question", asked).await.unwrap();
        sessions.push((asked, receive(&server).await.1));
    }
    for (asked, session) in sessions {
        server.send_to(b"answer", session).await.unwrap();
        assert_eq!(receive(&client).await.1, asked);
    }
}

#[tokio::test]
async fn five_thousand_waiting_udp_clients_all_get_their_replies() {
    // Starting a backend raises this process's limit on descriptors.
    let (_app, server, port) = (Backend::echo("app"), socket().await, Port::reserve());
    let builder = relaying("udp", &[(&port, "default/dns:80")]);
    let _proxy = builder.with(&udp_service(&server)).start().await;
    let mut waiting = Vec::new();
    // A hundred at a time fit in any receive buffer.
    for _ in 0..50 {
        let mut clients = Vec::new();
        for _ in 0..100 {
            // An address of their own keeps the clients off the ports that other tests reserve.
            let client = UdpSocket::bind("127.0.0.9:0").await.unwrap();
            client.send_to(b"question", at(&port)).await.unwrap();
            clients.push(client);
        }
        let mut sessions = Vec::new();
        for _ in &clients {
            sessions.push(receive(&server).await.1);
        }
        waiting.push((clients, sessions));
    }
    for (clients, sessions) in waiting {
        for session in sessions {
            server.send_to(b"answer", session).await.unwrap();
        }
        for client in clients {
            assert_eq!(receive(&client).await.0, b"answer");
        }
    }
}
