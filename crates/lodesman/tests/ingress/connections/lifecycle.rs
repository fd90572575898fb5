//! Tests start-up, the probes and the drain.

use std::fs;
use std::net::Ipv4Addr;

use lodesman_testkit::{Backend, Protocol, Request, WebSocket, eventually};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{OK, in_front_of, lodesman};

#[tokio::test]
async fn the_probes_answer_with_no_ingress_at_all() {
    let proxy = lodesman().start().await;
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 200), ("/other", 404)]
    {
        assert_eq!(proxy.probe(path).await.unwrap().status, status, "{path}");
    }
}

#[cfg(target_os = "linux")] // Only there is all of 127.0.0.0/8 on loopback.
#[tokio::test]
async fn the_bind_address_holds_for_every_listener() {
    let proxy = lodesman().bind(Ipv4Addr::new(127, 0, 0, 2)).start().await;
    for address in [proxy.http_address(), proxy.https_address(), proxy.healthz_address()] {
        assert!(TcpStream::connect(address).await.is_ok(), "{address}");
        assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, address.port())).await.is_err());
    }
}

#[tokio::test]
async fn a_file_that_does_not_parse_at_start_up_is_exit_1_with_its_position() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("broken.yaml");
    fs::write(&file, "kind: Ingress\nmetadata:\n  name: a: b\n").unwrap();
    let mut proxy = lodesman().file(&file).spawn();
    assert_eq!(proxy.process.exited().await.code(), Some(1));
    assert!(proxy.process.stderr().contains("broken.yaml:3:"));
    assert_eq!(proxy.process.stdout(), "");
}

#[tokio::test]
async fn sigterm_stops_accepting_lets_a_request_finish_and_exits_0() {
    for protocol in Protocol::ALL {
        let (app, mut accepted) = Backend::named("app").manual();
        let mut proxy = in_front_of(&app).workers(2).start().await;
        let mut client = proxy.tls_client(protocol).await;
        let in_flight = tokio::spawn(async move { client.send(&Request::get("/slow")).await });
        let mut backend = accepted.next_request().await;

        proxy.process.terminate();
        let refuses = async || TcpStream::connect(proxy.http_address()).await.is_err();
        eventually("new connections are refused", refuses).await;
        assert!(!proxy.probe("/readyz").await.is_ok_and(|reply| reply.status == 200));
        backend.send(OK).await;
        assert_eq!(in_flight.await.unwrap().text(), "ok", "{protocol:?}");
        assert_eq!(proxy.process.exited().await.code(), Some(0));
        assert!(proxy.process.stdout().contains("GET /slow"), "the access log was not flushed");
    }
}

#[tokio::test]
async fn idle_connections_do_not_hold_up_the_exit() {
    let app = Backend::echo("app");
    let mut proxy = in_front_of(&app).start().await;
    let _silent = proxy.wire().await;
    let mut clients = [proxy.client().await, proxy.tls_client(Protocol::Http2).await];
    for client in &mut clients {
        assert_eq!(client.send(&Request::get("/")).await.outcome(), "app");
    }
    assert_eq!(proxy.stop().await.code(), Some(0));
}

#[tokio::test]
async fn a_websocket_keeps_working_while_the_proxy_drains() {
    let app = Backend::named("app").websocket();
    let mut proxy = in_front_of(&app).start().await;
    let mut socket = WebSocket::plain(proxy.http_address(), "/").await;
    proxy.process.terminate();
    let refuses = async || TcpStream::connect(proxy.http_address()).await.is_err();
    eventually("new connections are refused", refuses).await;
    socket.assert_echoes("still here").await;
    drop(socket);
    assert_eq!(proxy.process.exited().await.code(), Some(0));
}

#[tokio::test]
async fn in_the_grace_period_healthz_fails_while_livez_and_requests_succeed() {
    let app = Backend::echo("app");
    let mut proxy = in_front_of(&app).argument("--shutdown-grace-period=600").start().await;
    proxy.process.terminate();
    proxy.eventually_reports("serving for another").await;
    for (path, status) in [("/healthz", 500), ("/readyz", 503), ("/livez", 200)] {
        assert_eq!(proxy.probe(path).await.unwrap().status, status, "{path}");
    }
    assert_eq!(proxy.get("/").await.outcome(), "app");
}
