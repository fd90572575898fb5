//! What the proxies count, as `release run` judges it: one test for each kind of answer.

use std::{
    future::pending,
    net::Ipv4Addr,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use http::{HeaderMap, HeaderValue, Response};
use lodesman_testkit::cluster::{self, Output, POD_IP};
use lodesman_testkit::{
    Backend, Client, Ingress, Load, Protocol, Request, Service, body, eventually, grpc,
};
use serde_json::Value;
use tokio::{io::AsyncWriteExt, net::TcpStream, task::JoinSet, time::sleep};

use super::{Stage, finish, version};
use crate::support::assert_mentions;

/// The interval is far longer than a test may take, so only clear harm ends this run.
const UNTIL_HARM: &str = "run app new --steps 50 --interval 10m";

#[test]
fn a_4xx_where_the_stable_version_answers_200_is_rolled_back() {
    Stage::test(async |stage| {
        let new = version("new", |_| (401, 0));
        stage.offer(&new, &[]).await;
        let loads = stage.load().await;
        let run = stage.release(&format!("{UNTIL_HARM} -o json")).await;
        let report: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!((run.status.code(), &report["outcome"]), (Some(1), &"rolled-back".into()));
        assert_mentions(report["cause"].as_str().unwrap(), "requests got a 4xx");
        let step = &report["steps"][0];
        assert!(
            step["new"]["clientErrors"].as_u64() >= Some(5) && step["stable"]["clientErrors"] == 0
        );
        finish(loads).await;
    });
}

#[test]
fn one_broken_route_among_sound_ones_is_rolled_back() {
    Stage::test(async |stage| {
        let new = Backend::named("new").on(POD_IP).serve(async |request| {
            let status = if request.uri().path() == "/cart" { 500 } else { 200 };
            Response::builder().status(status).body(body::whole("")).unwrap()
        });
        stage.offer(&new, &[]).await;
        let ingress = ["/", "/cart"].iter().fold(Ingress::new("app"), |ingress, path| {
            ingress.prefix(path, "old").prefix(path, "new")
        });
        stage.cluster.api.apply(&ingress).await;
        let loads = stage.load().await;
        let _shoppers = keep_sending(stage, b"GET /cart HTTP/1.1\r\nHost: app.example.com\r\n\r\n");
        assert_rolled_back(&stage.release(UNTIL_HARM).await, "app.example.com/cart, ");
        finish(loads).await;
    });
}

#[test]
fn crashes_that_retries_hide_are_rolled_back() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        let crashing = second_pod(&new).script(async |mut wire| {
            if wire.request_head().await.is_some()
                && CONNECTIONS.fetch_add(1, Ordering::Relaxed).is_multiple_of(2)
            {
                wire.send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                    .await;
            }
        });
        list_pods(stage, &[&new, &crashing]).await;
        let loads = stage.load().await;
        assert_rolled_back(&stage.release(UNTIL_HARM).await, "its pods keep failing");
        assert!(finish(loads).await.iter().all(|report| report.failures.is_empty()));
    });
}

#[test]
fn a_broken_pod_that_is_set_aside_still_causes_a_rollback() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let broken = second_pod(&new)
            .serve(async |_| Response::builder().status(503).body(body::whole("")).unwrap());
        list_pods(stage, &[&new, &broken]).await;
        stage.release("shift app new=50").await.success();
        let loads = stage.load().await;
        // From here on, clients see next to none of its errors.
        eventually("both replicas have set it aside", async || broken.requests() >= 10).await;
        let run = stage.release("run app new --steps 50 --interval 1s --deadline 4s").await;
        assert_rolled_back(&run, "new at 50%");
        finish(loads).await;
    });
}

#[test]
fn grpc_failures_in_the_head_or_in_trailers_are_rolled_back() {
    Stage::test(async |stage| {
        let answering = |name: &str, status: u16, is_in_head: bool| {
            Backend::named(name).on(POD_IP).protocol(Protocol::Http2).serve(move |_| async move {
                let response = Response::builder().header("content-type", "application/grpc");
                if is_in_head {
                    return response.header("grpc-status", status).body(body::whole("")).unwrap();
                }
                let (feed, reply) = body::streamed();
                let status = ("grpc-status".parse().unwrap(), HeaderValue::from(status));
                feed.finish_with(HeaderMap::from_iter([status]));
                response.body(reply).unwrap()
            })
        };
        let stable = answering("calm", 0, false);
        stage.cluster.api.apply(&stable).await;
        let ingress =
            Ingress::new("calls").host("calls.example.com").prefix("/", "calm").prefix("/", "next");
        stage.cluster.api.apply(&ingress.annotation("backend-protocol", "GRPC")).await;
        let address = stage.replicas[0].http_address();
        let mut callers = JoinSet::new();
        callers.spawn(async move {
            let mut client = Client::plain(address, Protocol::Http2).await.unwrap();
            for _ in 0..20_000 {
                drop(client.try_send(&grpc::call("/a.B/C").host("calls.example.com")).await);
                sleep(Duration::from_millis(5)).await;
            }
        });
        // Each stays up, so that a replica with the last endpoints finds no closed port.
        let mut versions = Vec::new();
        for (status, is_in_head, evidence) in [
            (7, false, "blames the client"),
            (13, false, "requests failed"),
            (14, true, "requests failed"),
        ] {
            versions.push(answering("next", status, is_in_head));
            let next = versions.last().unwrap();
            stage.cluster.api.apply(next).await;
            stage.release("shift calls next=50").await.success();
            eventually("the replica reaches the version", async || next.requests() > 0).await;
            assert_rolled_back(
                &stage.release("run calls next --steps 50 --interval 10m").await,
                evidence,
            );
        }
    });
}

#[test]
fn requests_that_hang_are_rolled_back() {
    Stage::test(async |stage| {
        let new =
            Backend::named("new").on(POD_IP).serve(async |request| match request.uri().path() {
                "/report" => pending().await,
                _ => Response::new(body::whole("")),
            });
        stage.offer(&new, &[]).await;
        let _patient =
            keep_sending(stage, b"GET /report HTTP/1.1\r\nHost: app.example.com\r\n\r\n");
        // A short deadline shortens the warm-up. No request times out within a test's time.
        let run = stage
            .release("run app new --steps 50 --interval 8s --deadline 8s --min-requests 1")
            .await;
        assert_rolled_back(&run, "new at 50%");
        assert_mentions(&(run.stdout + &run.stderr), "requests waited over");
    });
}

#[test]
fn streams_that_stay_open_are_promoted() {
    Stage::test(async |stage| {
        for head in [
            "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
        ] {
            let new = Backend::named("new").on(POD_IP).script(move |mut wire| async move {
                match wire.request_head().await {
                    Some(request) if request.headers.contains_key("upgrade") => {
                        wire.send(head).await;
                        pending().await
                    }
                    _ => wire.send("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").await,
                }
            });
            stage.offer(&new, &[]).await;
            let joining =
            b"GET / HTTP/1.1\r\nHost: app.example.com\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
            let _listeners = keep_sending(stage, joining);
            let run =
                stage.release("run app new --steps 50,100 --interval 500ms --deadline 1m").await;
            assert_mentions(&run.success(), "promoted new");
        }
    });
}

#[test]
fn an_evicted_pod_causes_no_rollback() {
    Stage::test(async |stage| {
        let new = cluster::echo("new");
        stage.offer(&new, &[]).await;
        let evicted = second_pod(&new).echo();
        list_pods(stage, &[&new, &evicted]).await;
        stage.release("shift app new=50").await.success();
        let loads = stage.load().await;
        eventually("the second pod serves", async || evicted.requests() > 0).await;
        drop(evicted);
        let mut run =
            stage.spawn("run app new --steps 50 --interval 1s --deadline 1m --max-error-rate 1%");
        eventually("the run waits for the lost pod", async || {
            run.stderr().contains("failed at first")
        })
        .await;
        unlist_second_pod(stage).await;
        assert!(run.exited().await.success(), "{}", run.stdout());
        assert_mentions(&run.stdout(), " retried");
        finish(loads).await;
    });
}

#[test]
fn a_fix_is_promoted_when_the_stable_version_fails_everything() {
    Stage::test(async |stage| {
        let broken = version("broken", |_| (500, 0));
        let fix = version("fix", |count| (if count % 20 == 0 { 500 } else { 200 }, 0));
        stage.deploy(&broken).await;
        stage.deploy(&fix).await;
        let ingress =
            Ingress::new("shop").host("shop.example.com").prefix("/", "broken").prefix("/", "fix");
        stage.cluster.api.apply(&ingress).await;
        let load = Load::start(
            stage.replicas[0].http_address(),
            &Request::get("/").host("shop.example.com"),
            2,
        );
        let limited =
            stage.release("run shop fix --steps 50 --interval 10m --max-error-rate 1%").await;
        assert_eq!(limited.status.code(), Some(3), "{limited:?}");
        assert_mentions(&limited.stderr, "broken is clearly worse");
        let run = stage.release("run shop fix --steps 50 --interval 1s --deadline 1m").await;
        assert_mentions(&run.success(), "promoted fix");
        load.finish().await;
    });
}

#[track_caller]
fn assert_rolled_back(run: &Output, evidence: &str) {
    assert_eq!(run.status.code(), Some(1), "{run:?}");
    assert_mentions(&run.stdout, evidence);
    assert_mentions(&run.stdout, "rolled back to");
}

/// Sends `request` on a new connection every 20 ms, 2,000 times at most, and leaves each open.
fn keep_sending(stage: &Stage<'_>, request: &'static [u8]) -> JoinSet<()> {
    let (address, mut task) = (stage.replicas[0].http_address(), JoinSet::new());
    task.spawn(async move {
        let mut open = Vec::new();
        for _ in 0..2000 {
            let mut socket = TcpStream::connect(address).await.unwrap();
            socket.write_all(request).await.unwrap();
            open.push(socket);
            sleep(Duration::from_millis(20)).await;
        }
    });
    task
}

/// The pods of a Service share a port.
fn second_pod(first: &Backend) -> lodesman_testkit::BackendBuilder {
    Backend::named("new").on(Ipv4Addr::new(10, 244, 0, 3)).port(first.address().port())
}

async fn list_pods(stage: &Stage<'_>, pods: &[&Backend]) {
    let service =
        pods.iter().fold(Service::new("new"), |service, pod| service.endpoint(pod.address()));
    stage.cluster.api.apply(&service).await;
}

async fn unlist_second_pod(stage: &Stage<'_>) {
    stage.cluster.kubectl(&["delete", "endpointslice", "new-1"]).await;
}
