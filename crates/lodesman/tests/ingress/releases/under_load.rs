//! Tests that no request is lost when manifests change under traffic.

use std::time::Duration;

use lodesman_testkit::{
    Backend, HOST, Ingress, Load, Process, Request, Service, WebSocket, Wrk, WrkReport, eventually,
    tools,
};
use tokio::time::interval;

use crate::{lodesman, release};

#[tokio::test]
async fn weights_changing_five_times_a_second_fail_no_request_and_close_no_websocket() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let chat = Backend::named("chat").websocket();
    let ingress = |weight: u32| {
        release(&format!("new: {weight}, old: {}", 100 - weight)).prefix("/chat", "chat")
    };
    let builder = lodesman().workers(2).with(&old).with(&new).with(&chat);
    let proxy = builder.with(&ingress(0)).start().await;
    let mut socket = WebSocket::plain(proxy.http_address(), "/chat").await;

    let address = proxy.http_address();
    let url = format!("http://{address}/");
    let load = Wrk { url, headers: &[("Host", HOST)], connections: 16, seconds: 60 };
    let mut wrk = Process::spawn(tools::WRK.command().unwrap().args(load.arguments()));
    eventually("wrk is under way", async || old.requests() > 100).await;
    let (mut ticks, mut changes) = (interval(Duration::from_millis(200)), 0);
    // `new` starts with nothing, so its count proves that edits act while they keep coming.
    eventually("twenty changes, with traffic on the new version", async || {
        ticks.tick().await;
        proxy.apply(&ingress([20, 100, 50, 0, 80][changes % 5]));
        socket.assert_echoes(changes.to_string()).await;
        changes += 1;
        changes >= 20 && new.requests() > 100
    })
    .await;
    wrk.interrupt();
    assert!(wrk.exited().await.success());

    let report = WrkReport::parse(&wrk.stdout()).unwrap();
    assert!(report.requests > 100 && report.failures == 0, "{}", wrk.stdout());
    socket.assert_echoes("still here").await;
}

#[tokio::test]
async fn replacing_every_pod_in_turn_fails_no_request() {
    let service = |pod: &Backend| Service::new("app").endpoint(pod.address());
    let mut pod = Backend::echo("pod-0");
    let builder = lodesman().workers(2).with(&service(&pod));
    let proxy = builder.with(&Ingress::to("app")).start().await;
    let load = Load::start(proxy.http_address(), &Request::post("/").body("hello"), 8);
    let mut terminating = Vec::new();
    for generation in 1..=4 {
        load.advance(100).await;
        let next = Backend::echo(&format!("pod-{generation}"));
        proxy.apply(&service(&next));
        eventually("the next pod has traffic", async || next.requests() > 0).await;
        terminating.push(std::mem::replace(&mut pod, next));
    }
    let report = load.finish().await;
    assert!(report.failures.is_empty() && report.served.len() == 5, "{report:?}");
}
