//! Tests the three `proxy-*-timeout` settings. Each test lowers one, and the others outlast the
//! test.

use std::time::{Duration, Instant};

use lodesman_testkit::{
    Backend, DEADLINE, Ingress, Protocol, Request, Service, Unreachable, eventually,
};
use tokio::time::sleep;

use crate::{MEBIBYTE, Switch, lodesman};

#[tokio::test]
async fn a_backend_that_never_answers_gives_504_after_the_read_timeout() {
    for switch in Switch::BOTH {
        let (app, mut accepted) = Backend::named("app").manual();
        let builder = switch.set(Ingress::to("app"), "proxy-read-timeout", "1");
        let proxy = builder.with(&app).start().await;
        let started = Instant::now();
        assert_eq!(proxy.send(&Request::post("/").body("once")).await.status, 504);
        assert!(started.elapsed() >= Duration::from_millis(900), "it gave up early");
        assert_eq!(accepted.next().await.request().await.unwrap().body, "once");
        assert_eq!(app.connections(), 1);
    }
}

#[tokio::test]
async fn a_grpc_backend_that_never_answers_gives_504() {
    let app = Backend::named("app").protocol(Protocol::Http2).serve(|_| std::future::pending());
    let ingress = Ingress::to("app")
        .annotation("backend-protocol", "GRPC")
        .annotation("proxy-read-timeout", "1");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    let reply = proxy.tls_client(Protocol::Http2).await.send(&Request::post("/")).await;
    assert_eq!(reply.status, 504);
}

#[tokio::test]
async fn a_get_that_times_out_moves_to_the_next_endpoint() {
    let ((silent, _accepted), healthy) = (Backend::named("silent").manual(), Backend::echo("up"));
    let service = Service::new("app").endpoint(silent.address()).endpoint(healthy.address());
    // On a busy machine, the healthy one may time out too.
    let ingress = Ingress::to("app").annotation("proxy-next-upstream-tries", "30");
    let ingress = ingress.annotation("proxy-read-timeout", "1");
    let proxy = lodesman().with(&service).with(&ingress).start().await;
    for _ in 0..2 {
        assert_eq!(proxy.get("/").await.outcome(), "up");
    }
    assert!(silent.connections() > 0);
}

#[tokio::test]
async fn the_read_timeout_is_a_gap_not_a_total_and_a_stalled_reply_is_cut_off() {
    let (app, mut accepted) = Backend::named("app").manual();
    let ingress = Ingress::to("app").annotation("proxy-read-timeout", "1");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    // A pause of this test is a real gap. The proxy is then right to cut, and the test starts over.
    eventually("a reply outlasts the timeout", async || {
        let (mut client, mut last_sent) = (proxy.wire().await, Instant::now());
        client.send(Request::post("/").to_bytes()).await;
        let mut backend = accepted.next_request().await;
        _ = backend.try_send("HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n").await;
        let (mut is_open, started) = (client.reply_head().await.status == 200, Instant::now());
        while is_open && started.elapsed() < Duration::from_millis(1500) {
            sleep(Duration::from_millis(50)).await;
            let sending = Instant::now();
            _ = backend.try_send("tick").await;
            is_open = client.until(b"tick").await.is_some();
            last_sent = if is_open { sending } else { last_sent };
        }
        if is_open {
            assert_eq!(client.until_closed().await, "");
        }
        assert!(last_sent.elapsed() >= Duration::from_secs(1), "it was cut off without a gap");
        is_open
    })
    .await;
}

#[tokio::test]
async fn an_endpoint_that_never_accepts_gives_504_after_the_connect_timeout() {
    let lost = Unreachable::start().await;
    let service = Service::new("app").endpoint(lost.address());
    let [by_annotation, by_configmap] = Switch::BOTH.map(async |switch| {
        let builder = switch.set(Ingress::to("app"), "proxy-connect-timeout", "1");
        builder.with(&service).start().await.get("/").await.status
    });
    assert_eq!(tokio::join!(by_annotation, by_configmap), (504, 504));
}

#[tokio::test]
async fn a_raised_connect_timeout_outlasts_the_default() {
    let (lost, healthy) = (Unreachable::start().await, Backend::echo("up"));
    let service = Service::new("app").endpoint(lost.address()).endpoint(healthy.address());
    // Only a lower bound on time tells the switch from the default without racing the machine.
    let [by_annotation, by_configmap] = Switch::BOTH.map(async |switch| {
        let builder = switch.set(Ingress::to("app"), "proxy-connect-timeout", "6");
        let proxy = builder.with(&service).start().await;
        let (request, started) = (Request::post("/").body("hello"), Instant::now());
        let (first, second) = tokio::join!(proxy.send(&request), proxy.send(&request));
        assert_eq!([first.outcome(), second.outcome()], ["up", "up"]);
        assert!(started.elapsed() >= Duration::from_millis(5900), "{switch:?} had no effect");
    });
    tokio::join!(by_annotation, by_configmap);
}

#[tokio::test]
async fn a_backend_that_never_reads_gives_504_after_the_send_timeout() {
    const LENGTH: usize = 256 * MEBIBYTE;
    for switch in Switch::BOTH {
        let (app, _accepted) = Backend::named("app").manual();
        let ingress = Ingress::to("app")
            .annotation("proxy-body-size", "0")
            .annotation("proxy-request-buffering", "off");
        let proxy = switch.set(ingress, "proxy-send-timeout", "1").with(&app).start().await;
        let mut client = proxy.wire().await;
        let head = Request::post("/").header("Content-Length", &LENGTH.to_string());
        client.send(head.to_bytes()).await;
        client.flood(LENGTH, DEADLINE).await;
        assert_eq!(client.reply_head().await.status, 504);
    }
}
