//! Tests the annotations and keys that change which failures are retried.

use std::time::Duration;

use http::Response;
use http_body_util::BodyExt;
use lodesman_testkit::{Backend, Ingress, Port, Request, Service, body};

use crate::{
    Switch,
    backends::balancing::{on_host, service},
    counts, lodesman, tally,
};

#[tokio::test]
async fn the_conditions_and_the_count_decide_how_many_pods_are_tried() {
    // The conditions, the tries, the request; the status, and how many pods saw it.
    let cases = [
        ("off", "3", "GET /close", 502, 1),
        ("timeout", "3", "GET /close", 502, 1),
        ("error", "2", "GET /close", 502, 2),
        ("error", "0", "GET /close", 502, 4),
        ("error", "6", "GET /close", 502, 6),
        ("error", "3", "POST /close", 502, 1),
        ("error non_idempotent", "3", "POST /close", 502, 3),
        ("error", "3", "GET /garbage", 502, 1),
        ("invalid_header", "3", "GET /garbage", 502, 3),
        ("http_503 http_404", "3", "GET /503", 503, 3),
        ("http_503 http_404", "3", "GET /404", 404, 3),
        ("http_503 http_404", "3", "GET /500", 500, 1),
        ("http_429", "3", "POST /429", 429, 1),
        ("http_429 non_idempotent", "2", "POST /429", 429, 2),
        ("http_503 off", "3", "GET /503", 503, 1),
    ];
    let pods: [_; 4] = std::array::from_fn(|_| failing_pod());
    let builder = cases.iter().enumerate().fold(lodesman(), |all, (index, (on, tries, ..))| {
        let ingress = on_host(&format!("h{index}")).annotation("proxy-next-upstream", on);
        all.with(&ingress.annotation("proxy-next-upstream-tries", tries))
    });
    let snippet = "proxy_next_upstream http_500; proxy_next_upstream_tries 2;";
    let proxy = (builder.with(&service(&pods)).setting("allow-snippet-annotations", "true"))
        .with(&Ingress::to("app").annotation("configuration-snippet", snippet))
        .start()
        .await;
    let send = async |request: Request| {
        let before = tries(&pods);
        (proxy.send(&request).await.status, tries(&pods) - before)
    };
    for (index, case @ (_, _, line, status, tried)) in cases.into_iter().enumerate() {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::new(method, path).host(&format!("h{index}")).body("x");
        assert_eq!(send(request).await, (status, tried), "{case:?}");
    }
    assert_eq!(send(Request::get("/500")).await, (500, 2));
}

#[tokio::test]
async fn the_configmap_sets_them_for_every_route() {
    let pods = [failing_pod(), failing_pod()];
    let proxy = (lodesman().with(&service(&pods)).with(&Ingress::to("app")))
        .setting("proxy-next-upstream", "http_502")
        .setting("proxy-next-upstream-tries", "2")
        .setting("retry-non-idempotent", "true")
        .start()
        .await;
    assert_eq!(proxy.send(&Request::post("/502").body("x")).await.status, 502);
    assert_eq!(pods.each_ref().map(Backend::connections), [1, 1]);
    assert!(proxy.access_log(1).await[0].contains(" 502, 502 "));
}

#[tokio::test]
async fn no_try_starts_after_the_time_limit() {
    let [by_annotation, by_configmap] = Switch::BOTH.map(async |switch| {
        let pods = [failing_pod(), failing_pod()];
        let builder = switch.set(Ingress::to("app"), "proxy-next-upstream-timeout", "1");
        let proxy = builder.with(&service(&pods)).start().await;
        assert_eq!((proxy.get("/slow").await.status, tries(&pods)), (502, 1));
    });
    tokio::join!(by_annotation, by_configmap);
}

#[tokio::test]
async fn off_does_not_even_move_on_from_a_refusal() {
    let (closed, up) = (Port::reserve(), Backend::echo("up"));
    let service = Service::new("app").endpoint(closed.address()).endpoint(up.address());
    let ingress = Ingress::to("app").annotation("proxy-next-upstream", "off");
    let proxy = lodesman().with(&service).with(&ingress).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 2).await, counts([("502", 1), ("up", 1)]));
}

#[tokio::test]
async fn a_body_on_disk_is_sent_again_whole() {
    let healthy = Backend::named("healthy").serve(|request| async {
        Response::new(body::whole(request.into_body().collect().await.unwrap().to_bytes()))
    });
    let pods = [failing_pod(), healthy];
    let ingress = Ingress::to("app").annotation("proxy-next-upstream", "error http_503");
    let proxy = lodesman().with(&service(&pods)).with(&ingress).start().await;
    let sent = body::pattern(700_001);
    for path in ["/close", "/close", "/503", "/503"] {
        let reply = proxy.send(&Request::new("PUT", path).body(sent.clone())).await;
        assert!(reply.body == sent, "{path}: {}", reply.status);
    }
    assert!(pods[0].connections() >= 2);
}

/// Reads one request, and fails as its path says.
fn failing_pod() -> Backend {
    Backend::named("pod").script(|mut wire| async move {
        let Some(request) = wire.request().await else { return };
        match &request.target[1..] {
            "close" => {}
            "slow" => tokio::time::sleep(Duration::from_millis(1100)).await,
            "garbage" => wire.send("not HTTP\r\n\r\n").await,
            status => wire.send(format!("HTTP/1.1 {status} No\r\nConnection: close\r\n\r\n")).await,
        }
    })
}

fn tries(pods: &[Backend]) -> usize {
    pods.iter().map(Backend::connections).sum()
}
