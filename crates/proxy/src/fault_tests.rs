//! Tests faults that the binary cannot be made to show quickly: panics, a worker that hangs, and
//! the send timeout, which is shortened here from a minute to a second.

use std::{fs, net::Ipv4Addr, num::NonZeroUsize, sync::Barrier, time::Duration};

use bytes::Bytes;
use h2::{RecvStream, client::SendRequest};
use lodesman_compile::{Options, Router};
use lodesman_files::Files;
use lodesman_http::HeaderName;
use lodesman_objects::{Kind, ReadOptions};
use lodesman_testkit::{
    Backend, Client, ConfigMap, DEADLINE, HOST, Ingress, Load, Manifest, Protocol, Request, Wire,
    eventually, within_deadline,
};
use tokio::net::TcpStream;

use crate::{Config, Proxy, SendTimeout, request::RequestContext};

const ENDLESS: usize = 1 << 30;

/// A worker that is told to hang meets the test here twice: to say that it hangs, and to go on.
static HANG: Barrier = Barrier::new(2);

/// Panics or hangs if the request names `place`.
pub(crate) fn trip(context: &RequestContext, place: &str) {
    let header = |name| context.head.headers.text(&HeaderName::from_static(name));
    if header("x-hang") == Some(place) {
        HANG.wait();
        HANG.wait();
    }
    let places = header("x-panic");
    assert!(!places.is_some_and(|places| places.contains(place)), "a bug in {place}");
}

#[tokio::test]
async fn a_panic_ends_only_its_own_request() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app);
    let address = proxy.addresses().http;
    let load = Load::start(address, &Request::post("/").body("hello"), 4);
    for protocol in Protocol::ALL {
        let mut client = Client::plain(address, protocol).await.unwrap();
        // A panic in a `Drop` that runs because of another would abort the process.
        for (places, outcome) in [
            ("serve", Some("500")),
            ("drop", Some("app")),
            ("serve, drop", Some("500")),
            ("body", None),
            ("body, drop", None),
        ] {
            let reply = client.try_send(&Request::get("/").header("x-panic", places)).await;
            let seen = reply.ok().map(|reply| reply.outcome());
            assert_eq!(seen.as_deref(), outcome, "{protocol:?}: {places}");
            // HTTP/1.1 has no other way to break off a response.
            if outcome.is_none() && protocol == Protocol::Http1 {
                client = Client::plain(address, protocol).await.unwrap();
            }
            assert_eq!(client.send(&Request::get("/")).await.outcome(), "app");
            load.advance(10).await;
        }
    }
    let report = load.finish().await;
    assert!(report.failures.is_empty(), "{report:?}");
    assert_eq!(proxy.drain().await, 0, "a connection was never let go");
}

#[tokio::test]
async fn a_stream_without_a_window_is_reset_and_one_that_waits_for_its_backend_is_not() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app);
    let socket = TcpStream::connect(proxy.addresses().http).await.unwrap();
    // With so small a window the socket never fills, which would end the whole connection.
    let handshake = h2::client::Builder::new().initial_window_size(16).handshake(socket);
    let (client, connection): (SendRequest<Bytes>, _) = handshake.await.unwrap();
    tokio::spawn(connection);
    let mut open = async |length: usize| {
        let request = http::Request::get(format!("http://{HOST}/")).body(()).unwrap();
        let mut client = client.clone().ready().await.unwrap();
        let (response, _) = client.send_request(request, true).unwrap();
        let mut backend = accepted.next_request().await;
        backend.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\na")).await;
        let mut body = within_deadline("a response", response).await.unwrap().into_body();
        assert_eq!(next(&mut body).await.unwrap(), "a");
        (body, backend)
    };
    let (mut patient, mut slow) = open(2).await;
    let (mut stalled, mut fast) = open(ENDLESS).await;
    fast.flood(ENDLESS - 1, DEADLINE).await;
    assert_eq!(fast.until_closed().await, "");
    while next(&mut stalled).await.is_ok() {}

    slow.send("b").await;
    assert_eq!(next(&mut patient).await.unwrap(), "b");
}

#[tokio::test]
async fn a_stream_that_takes_a_few_bytes_at_a_time_is_never_reset() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app);
    let socket = TcpStream::connect(proxy.addresses().http).await.unwrap();
    let handshake = h2::client::Builder::new().initial_window_size(16).handshake(socket);
    let (client, connection): (SendRequest<Bytes>, _) = handshake.await.unwrap();
    tokio::spawn(connection);
    let request = http::Request::get(format!("http://{HOST}/")).body(()).unwrap();
    let (response, _) = client.ready().await.unwrap().send_request(request, true).unwrap();
    let mut backend = accepted.next_request().await;
    backend.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {ENDLESS}\r\n\r\n")).await;
    tokio::spawn(async move { backend.flood(ENDLESS, DEADLINE).await });
    let mut body = within_deadline("a response", response).await.unwrap().into_body();
    // This lasts for several timeouts, and takes less than a single piece of the body.
    for _ in 0..150 {
        let data = next(&mut body).await.unwrap();
        tokio::time::sleep(Duration::from_millis(20)).await;
        body.flow_control().release_capacity(data.len()).unwrap();
    }
}

#[tokio::test]
async fn a_worker_that_hangs_delays_no_other_workers_connections() {
    let app = Backend::echo("app");
    let proxy = with_workers(&app, 2);
    let address = proxy.addresses().http;
    let mut hung = Wire::connect(address).await;
    hung.send(Request::get("/").header("x-hang", "serve").to_bytes()).await;
    HANG.wait();
    // The first worker has one connection. The second gets the next, and the first the one after.
    let mut others = vec![Wire::connect(address).await];
    assert_eq!(others[0].exchange(&Request::get("/")).await.outcome(), "app");
    let mut unlucky = Wire::connect(address).await;
    eventually("the worker is seen to be stuck", async || proxy.shared.workers[0].is_stuck()).await;
    for _ in 0..8 {
        let mut wire = Wire::connect(address).await;
        assert_eq!(wire.exchange(&Request::get("/")).await.outcome(), "app");
        others.push(wire);
    }
    HANG.wait();
    assert_eq!(hung.reply().await.outcome(), "app");
    assert_eq!(unlucky.exchange(&Request::get("/")).await.outcome(), "app");
}

/// An error is a reset. The end of the stream fails the test.
async fn next(body: &mut RecvStream) -> Result<Bytes, h2::Error> {
    within_deadline("more of the body", body.data()).await.expect("data or a reset")
}

#[tokio::test]
async fn an_http1_client_that_stops_reading_is_closed_and_frees_its_backend() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app);
    let mut client = Wire::connect(proxy.addresses().http).await;
    client.send(Request::get("/").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    backend.send(format!("HTTP/1.1 200 OK\r\nContent-Length: {ENDLESS}\r\n\r\n")).await;
    backend.flood(ENDLESS, DEADLINE).await;
    assert_eq!(backend.until_closed().await, "");
    assert!(client.until_closed().await.len() < ENDLESS);
}

fn in_front_of(backend: &Backend) -> Proxy {
    with_workers(backend, 1)
}

fn with_workers(backend: &Backend, workers: usize) -> Proxy {
    let folder = tempfile::tempdir().unwrap();
    let settings = ConfigMap::default()
        .set("disable-access-log", "true")
        .set("worker-shutdown-timeout", "20s");
    for (name, text) in [
        ("service.json", backend.render()),
        ("ingress.json", Ingress::to(backend.name()).render()),
        ("settings.json", settings.render()),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let reading = ReadOptions { namespace: "default".into(), kinds: Kind::ROUTING.into() };
    let configmap = ConfigMap::REFERENCE.parse().ok();
    let options =
        Options { from_files: true, configmap, http_port: 0, https_port: 0, ..Options::default() };
    let mut router = Router::new(options);
    router.apply(Files::new(vec![folder.path().into()], reading).relist().changes);
    let (bind_address, workers) = (Some(Ipv4Addr::LOCALHOST.into()), NonZeroUsize::new(workers));
    let second = Duration::from_secs(1);
    let send_timeout = SendTimeout { limit: second, check_interval: second };
    let proxy =
        Proxy::start(Config { bind_address, workers, send_timeout, ..Config::default() }).unwrap();
    proxy.serve(router.table());
    proxy
}
