//! Tests each budget just below and just above its limit, with the proxy's memory and CPU time
//! capped.

use std::{fs, path::Path};

use bytes::Bytes;
use http::Response;
use hyper::body::Incoming;
use lodesman_testkit::{
    Backend, Client, HOST, Ingress, Lodesman, LodesmanBuilder, Protocol, Request, body, eventually,
    within_deadline,
};
use tokio::{net::TcpStream, task::JoinSet};

use super::{pod::Ledger, resources::confined};
use crate::MEBIBYTE;

const STREAMS: usize = 128;

#[tokio::test]
async fn the_backend_that_holds_most_descriptors_gives_way() {
    // A quarter is kept back, and three quarters of the rest are 288. Another 24 are not counted.
    hog_gives_way(capped("ulimit -n 512"), 300..=312, "descriptor budget").await;
}

#[tokio::test]
async fn the_backend_that_holds_most_memory_gives_way() {
    // Three quarters of it are room for 192 requests. Another 16 are not counted.
    hog_gives_way(capped("true").argument("--memory-budget=8"), 200..=208, "memory budget").await;
}

#[tokio::test]
async fn a_hung_grpc_pod_or_auth_server_cannot_take_every_descriptor() {
    let hung = Backend::named("app").script(|wire| async move {
        std::future::pending::<()>().await;
        drop(wire);
    });
    let (admin, other) = (Ingress::new("admin").prefix("/admin", "app"), Backend::echo("other"));
    for (ingress, path) in [
        (admin.clone().annotation("backend-protocol", "GRPC"), "/admin"),
        (admin.annotation("auth-url", &format!("http://{}/", hung.address())), "/ADMIN"),
    ] {
        let proxy = capped("ulimit -n 512").with(&hung).with(&other).with(&ingress).start().await;
        let mut replies = JoinSet::new();
        for _ in 0..6 {
            let client = http2(&proxy).await;
            for mut client in (0..100).map(|_| client.share()) {
                replies.spawn(async move { client.send(&Request::get(path)).await.status });
            }
        }
        // No more than 312 of the 600 can be let through.
        for _ in 0..288 {
            assert_eq!(replies.join_next().await.unwrap().unwrap(), 503, "{path}");
        }
        assert_eq!(proxy.get("/other").await.outcome(), "other");
        assert_eq!(proxy.probe("/healthz").await.unwrap().status, 200);
    }
}

#[tokio::test]
async fn signed_in_connections_cannot_take_every_descriptor() {
    let (app, other) = (Backend::echo("app"), Backend::echo("other"));
    let proxy = capped("ulimit -n 512").with(&app).with(&other).start().await;
    let (signing_in, mut clients) =
        (Request::get("/").header("authorization", "NTLM x"), Vec::new());
    for _ in 0..260 {
        let mut client = proxy.wire().await;
        assert_eq!(client.exchange(&signing_in).await.status, 200);
        clients.push(client);
    }
    assert_eq!(proxy.get("/other").await.outcome(), "other");
    assert_eq!(proxy.probe("/healthz").await.unwrap().status, 200);
}

async fn hog_gives_way(
    builder: LodesmanBuilder,
    room: std::ops::RangeInclusive<usize>,
    budget: &str,
) {
    let (pod, other) = (Ledger::default().pod(Backend::named("app")), Backend::echo("other"));
    let proxy = builder.with(&pod).with(&other).start().await;
    let (mut clients, mut held) = (Vec::new(), Vec::<Response<Incoming>>::new());
    for _ in 0..4 {
        clients.push(http2(&proxy).await);
    }
    let refusal = loop {
        let client = &mut clients[held.len() % 4];
        let reply = client.stream(&Request::get("/hang-in-body/"), body::whole("")).await;
        if reply.status() != 200 {
            break reply.status();
        }
        held.push(reply);
    };
    assert!(refusal == 503 && room.contains(&held.len()), "{refusal} after {}", held.len());
    proxy.eventually_reports(&format!("requests for Service default/app, as the {budget}")).await;
    assert_eq!(proxy.get("/other").await.outcome(), "other");
    assert_eq!(proxy.probe("/healthz").await.unwrap().status, 200);

    drop((held, clients));
    proxy.eventually_answers(&Request::get("/fine/"), "200").await;
}

#[tokio::test]
async fn the_backend_that_holds_most_spool_gives_way() {
    let (app, other, disk) =
        (Backend::echo("app"), Backend::echo("other"), tempfile::tempdir().unwrap());
    let builder = capped("true").argument("--spool-budget=16").env("TMPDIR", disk.path());
    let proxy = builder.with(&app).with(&other).start().await;
    let upload = |path, length| Request::post(path).body(vec![b'x'; length]);
    assert_eq!(proxy.send(&upload("/", 12 * MEBIBYTE + 1)).await.status, 503);
    proxy.eventually_reports("requests for Service default/app, as the spool budget").await;
    assert_eq!(proxy.send(&upload("/", 12 * MEBIBYTE)).await.outcome(), "app");

    eventually("the spool is empty", async || spooled(&proxy, disk.path()) == 0).await;
    let mut hog = proxy.wire().await;
    hog.send(Request::post("/").header("Content-Length", "20000000").to_bytes()).await;
    hog.send(vec![b'x'; 11 * MEBIBYTE + MEBIBYTE / 2]).await;
    eventually("the hog is on disk", async || spooled(&proxy, disk.path()) >= 11 * MEBIBYTE).await;
    assert_eq!(proxy.send(&upload("/", 2 * MEBIBYTE)).await.status, 503);
    assert_eq!(proxy.send(&upload("/other", 2 * MEBIBYTE)).await.outcome(), "other");
}

#[tokio::test]
async fn past_32_mib_of_spool_a_connections_oldest_upload_goes_on_and_the_others_wait() {
    let (app, disk) = (Backend::echo("app"), tempfile::tempdir().unwrap());
    let proxy = capped("true").env("TMPDIR", disk.path()).with(&app).start().await;
    let on_disk = || spooled(&proxy, disk.path());
    let (client, mut feeds, mut replies) = (http2(&proxy).await, Vec::new(), JoinSet::new());
    let mebibyte = Bytes::from(vec![b'x'; MEBIBYTE]);
    for _ in 0..STREAMS {
        let ((feed, upload), mut client) = (body::streamed(), client.share());
        feed.send(mebibyte.clone());
        feeds.push(feed);
        replies.spawn(async move { client.stream(&Request::post("/"), upload).await.status() });
        eventually("the first is on disk", async || on_disk() > 0).await;
    }
    eventually("the limit is reached", async || on_disk() >= 32 * MEBIBYTE).await;
    (0..12).for_each(|_| feeds[0].send(mebibyte.clone()));
    eventually("the oldest goes on", async || on_disk() >= 43 * MEBIBYTE).await;
    // Each of the others may have written one more piece.
    assert!(on_disk() < 56 * MEBIBYTE, "{} bytes are on disk", on_disk());

    drop(feeds);
    assert_eq!(replies.join_all().await, [200; STREAMS]);
}

#[tokio::test]
async fn a_stalled_http2_connection_holds_under_10_mib() {
    // It does not compress well, so that compressed responses stall too.
    let content: Bytes = (0..2 * MEBIBYTE).map(|_| rand::random::<u8>()).collect();
    for (uses_gzip, protocol) in [("false", "HTTP"), ("true", "HTTP"), ("false", "GRPC")] {
        let content = content.clone();
        let speaks = if protocol == "GRPC" { Protocol::Http2 } else { Protocol::Http1 };
        let app = Backend::named("app").protocol(speaks).serve(move |_| {
            let reply = Response::builder().header("content-type", "application/json");
            std::future::ready(reply.body(body::whole(content.clone())).unwrap())
        });
        let ingress = Ingress::to("app").annotation("backend-protocol", protocol);
        let builder = capped("true").setting("use-gzip", uses_gzip).with(&ingress);
        let proxy = builder.with(&app).start().await;
        // The first connection also pays for the code that it is the first to run.
        let _first = stall(&proxy).await;
        let before = proxy.process.peak_memory();
        let _second = stall(&proxy).await;
        let growth = (proxy.process.peak_memory() - before) as usize;
        println!("{protocol}, gzip {uses_gzip}: {} KiB", growth >> 10);
        assert!(growth < 10 * MEBIBYTE, "{protocol}, gzip {uses_gzip}: {growth} bytes");
    }
}

/// Opens every stream of a new connection, and takes only the first window of each response.
async fn stall(proxy: &Lodesman) -> Vec<h2::RecvStream> {
    const WINDOW: usize = 16 << 10;
    let socket = TcpStream::connect(proxy.http_address()).await.unwrap();
    let mut builder = h2::client::Builder::new();
    builder.initial_window_size(WINDOW as u32).initial_connection_window_size(1 << 30);
    let (mut client, connection) = builder.handshake::<_, Bytes>(socket).await.unwrap();
    tokio::spawn(connection);
    let (mut responses, mut bodies) = (Vec::new(), Vec::new());
    for _ in 0..STREAMS {
        let request =
            http::Request::get(format!("http://{HOST}/")).header("accept-encoding", "gzip");
        client = client.ready().await.unwrap();
        responses.push(client.send_request(request.body(()).unwrap(), true).unwrap().0);
    }
    for response in responses {
        let mut body = within_deadline("a response", response).await.unwrap().into_body();
        let mut taken = 0;
        while taken < WINDOW {
            taken += within_deadline("data", body.data()).await.unwrap().unwrap().len();
        }
        bodies.push(body);
    }
    // The worker has to make some rounds, or it might not have read all that it is going to.
    for _ in 0..50 {
        assert_eq!(proxy.send(&Request::get("/").host("unknown")).await.status, 404);
    }
    bodies
}

#[tokio::test]
async fn the_257th_connection_to_the_healthz_port_closes_the_oldest() {
    let proxy = capped("true").start().await;
    let (probe, mut wires) = (Request::get("/livez"), Vec::new());
    for _ in 0..256 {
        wires.push(lodesman_testkit::Wire::connect(proxy.healthz_address()).await);
    }
    assert_eq!(wires[255].exchange(&probe).await.status, 200);
    assert_eq!(wires[0].exchange(&probe).await.status, 200);
    assert_eq!(proxy.probe("/livez").await.unwrap().status, 200);
    assert_eq!(wires[0].until_closed().await, "");
    assert_eq!(wires[1].exchange(&probe).await.status, 200);
}

/// Sends `/other` to the Service `other`, and all else to `app`. The shell runs `limits` first.
pub(super) fn capped(limits: &str) -> LodesmanBuilder {
    confined(&format!(r#"ulimit -d 2097152 && ulimit -t 60 && {limits} && exec "$@""#))
        .with(&Ingress::new("other").prefix("/other", "other"))
}

async fn http2(proxy: &Lodesman) -> Client {
    Client::plain(proxy.http_address(), Protocol::Http2).await.unwrap()
}

/// The bytes in all the files that the proxy has open in `folder`.
fn spooled(proxy: &Lodesman, folder: &Path) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", proxy.process.id())).unwrap();
    let size = |path: &Path| {
        fs::read_link(path).ok().filter(|target| target.starts_with(folder))?;
        Some(fs::metadata(path).ok()?.len() as usize)
    };
    descriptors.filter_map(|each| size(&each.ok()?.path())).sum()
}
