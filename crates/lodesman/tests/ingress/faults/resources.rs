//! Tests that when the machine runs short of something, other requests go on and the proxy
//! recovers.

use std::sync::{Arc, Mutex};

use lodesman_testkit::{
    Backend, Ingress, Lodesman, LodesmanBuilder, Port, Protocol, Request, Service, Wire,
    eventually, tools,
};
use tokio::{io::AsyncReadExt, net::unix::pipe, task::JoinSet};

use super::crowd::{Crowd, Outcome::Whole, content};
use super::pod::Ledger;
use super::{assert_descriptors_return, serving_app};
use crate::{BINARY, MEBIBYTE, counts, tally};

const DESCRIPTORS: usize = 128;

#[tokio::test]
async fn more_clients_than_descriptors_wait_their_turn_while_the_others_are_served() {
    let pod = Ledger::default().pod(Backend::named("app"));
    // So that every request needs a descriptor of its own.
    let builder = short_of_descriptors().setting("upstream-keepalive-connections", "0");
    let proxy = builder.workers(2).with(&pod).start().await;
    let crowd = Crowd::start(&proxy, &["fine"]).await;
    crowd.advance(1).await;
    let mut idle = Vec::new();
    for _ in 0..2 * DESCRIPTORS {
        idle.push(proxy.wire().await);
    }
    proxy.eventually_reports("cannot accept connections for now").await;
    let mut latecomer = proxy.wire().await;
    latecomer.send(Request::get("/fine/late").to_bytes()).await;
    crowd.advance(10).await;
    assert_eq!(proxy.probe("/healthz").await.unwrap().status, 200);
    proxy.apply(&Ingress::new("new").host("new.example.com").prefix("/", "app"));
    proxy.eventually_reports("1 object changed").await;

    drop(idle);
    assert_eq!(latecomer.reply().await.text(), content("/fine/late"));
    crowd.finish().await.assert_only("fine", &[Whole]);
}

#[tokio::test]
async fn with_every_descriptor_taken_a_request_fails_at_once_and_an_edit_is_not_lost() {
    let pod = Ledger::default().pod(Backend::named("app"));
    let proxy = short_of_descriptors().with(&pod).start().await;
    let before = proxy.process.descriptors();
    let (mut client, mut held) = (proxy.client().await, Vec::new());
    assert_eq!(client.send(&Request::get("/").host("unknown")).await.status, 404);
    // The budget keeps requests from taking them all, but this limit is below the port's own cap.
    for _ in 0..DESCRIPTORS {
        held.push(Wire::connect(proxy.healthz_address()).await);
    }
    proxy.eventually_reports("Too many open files").await;
    assert_eq!(client.send(&Request::get("/fine/")).await.status, 502);
    proxy.apply(&Ingress::new("new").host("new.example.com").prefix("/", "app"));
    proxy.eventually_reports("cannot list").await;

    drop(held);
    assert_descriptors_return(&proxy.process, before).await;
    proxy.eventually_answers(&Request::get("/fine/").host("new.example.com"), "200").await;
}

#[tokio::test]
async fn idle_connections_to_backends_make_way_for_one_that_is_needed() {
    let pods: Vec<_> = (0..2 * DESCRIPTORS).map(|_| Backend::echo("app")).collect();
    let service = pods.iter().map(Backend::address).fold(Service::new("app"), Service::endpoint);
    let proxy = short_of_descriptors().with(&service).start().await;
    let outcomes = tally(&proxy, &Request::get("/"), pods.len()).await;
    assert_eq!(outcomes, counts([("app", pods.len())]));
}

#[tokio::test]
async fn a_full_spool_disk_costs_only_the_uploads_that_need_it_until_there_is_room() {
    let (pod, upload) = (Ledger::default().pod(Backend::named("app")), Backend::echo("upload"));
    let disk = tempfile::tempdir().unwrap();
    let launch = r#"
        "$UNSHARE" --mount true 2>/dev/null || user=--map-root-user
        exec "$UNSHARE" --mount $user \
            sh -c '"$MOUNT" -t tmpfs -o size=4m spool "$TMPDIR" && exec "$@"' sh "$@""#;
    let proxy = (confined(launch).env("TMPDIR", disk.path()))
        .env("UNSHARE", tools::UNSHARE.path().unwrap())
        .env("MOUNT", tools::MOUNT.path().unwrap())
        .with(&Ingress::new("upload").prefix("/upload", "upload"))
        .with(&upload)
        .with(&pod)
        .start()
        .await;
    let crowd = Crowd::start(&proxy, &["fine"]).await;
    let large = Request::post("/upload").body(vec![b'x'; 2 * MEBIBYTE]);
    // Something else fills the disk, as the proxy sees it.
    let hog = format!("/proc/{}/root{}/hog", proxy.process.id(), disk.path().display());
    std::fs::write(&hog, vec![0; 3 * MEBIBYTE]).unwrap();
    for protocol in Protocol::ALL {
        assert_eq!(proxy.tls_client(protocol).await.send(&large).await.status, 500);
        crowd.advance(2).await;
    }
    proxy.eventually_reports("No space left on device").await;
    assert_eq!(upload.requests(), 0);

    std::fs::remove_file(hog).unwrap();
    proxy.eventually_answers(&large, "upload").await;
    crowd.finish().await.assert_only("fine", &[Whole]);
}

#[tokio::test]
async fn blocked_output_costs_lines_that_are_counted_and_no_request() {
    let (pod, nobody) = (Ledger::default().pod(Backend::named("app")), Port::reserve());
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    // A container runtime that stalls blocks both.
    let proxy = confined(r#"mkfifo "$PIPE"; exec "$@" 1<>"$PIPE" 2>&1"#)
        .env("PIPE", &path)
        .setting("log-format-upstream", &format!("$request_uri{}", " $http_x_pad".repeat(16)))
        .with(&Service::new("down").endpoint(nobody.address()))
        .with(&Ingress::new("down").prefix("/down", "down"))
        .with(&pod)
        .start()
        .await;
    let crowd = Crowd::start(&proxy, &["fine"]).await;
    let padded = Request::get("/fine/").header("x-pad", &"x".repeat(8000));
    eventually("lines are dropped", async || {
        assert_eq!(tally(&proxy, &padded, 20).await, counts([("200", 20)]));
        proxy.metrics().await.sum("lodesman_access_log_dropped_lines_total", &[]) > 0.0
    })
    .await;
    // The failure is logged by the worker, and each edit by the thread that applies the next.
    assert_eq!(proxy.get("/down").await.status, 502);
    for host in ["one.example.com", "two.example.com"] {
        proxy.apply(&Ingress::new("new").host(host).prefix("/", "app"));
        proxy.eventually_answers(&Request::get("/fine/").host(host), "200").await;
    }
    crowd.advance(5).await;
    crowd.finish().await.assert_only("fine", &[Whole]);

    let (mut output, mut reader) =
        (pipe::OpenOptions::new().open_receiver(path).unwrap(), JoinSet::new());
    let seen = Arc::new(Mutex::new(String::new()));
    let kept = seen.clone();
    reader.spawn(async move {
        let mut block = vec![0; MEBIBYTE];
        while let Ok(length @ 1..) = output.read(&mut block).await {
            kept.lock().unwrap().push_str(&String::from_utf8_lossy(&block[..length]));
        }
    });
    eventually("both logs resume", async || {
        proxy.get("/fine/afterwards").await;
        let seen = seen.lock().unwrap();
        seen.contains("/fine/afterwards") && seen.contains("Service default/down")
    })
    .await;
}

fn short_of_descriptors() -> LodesmanBuilder {
    confined(&format!(r#"ulimit -n {DESCRIPTORS}; exec "$@""#))
}

/// A proxy that is started by the shell commands `launch`, for which it is `"$@"`.
pub(super) fn confined(launch: &str) -> LodesmanBuilder {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ingress/faults/confined.sh");
    let builder = Lodesman::builder("sh").command(script).env("LODESMAN", BINARY);
    serving_app(builder.env("LAUNCH", launch))
}
