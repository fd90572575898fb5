//! Tests that a failing pod is avoided for a while, and that terminating pods are the last resort.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use http::Response;
use lodesman_testkit::{
    Backend, Ingress, Lodesman, Manifest, Port, Request, Service, Unreachable, body, eventually,
};
use serde_json::{Value, json};

use crate::{counts, lodesman, release, tally};

fn answering(status: &Arc<AtomicU16>) -> Backend {
    let status = Arc::clone(status);
    Backend::named("pod").serve(move |_| {
        let response = Response::builder().status(status.load(Ordering::Relaxed));
        async { response.body(body::whole("")).unwrap() }
    })
}

fn always(status: u16) -> Backend {
    answering(&Arc::new(status.into()))
}

fn pair(name: &str, first: &Backend, second: &Backend) -> Service {
    Service::new(name).endpoint(first.address()).endpoint(second.address())
}

/// A count of the version `new`, as `release run` reads it.
async fn figure(proxy: &Lodesman, name: &str) -> u64 {
    let text = proxy.probe("/releases/default").await.unwrap().text();
    let figures: Value = serde_json::from_str(&text).unwrap();
    let mut versions = figures["versions"].as_array().unwrap().iter();
    versions.find(|version| version["service"] == "new").unwrap()[name].as_u64().unwrap()
}

#[tokio::test]
async fn one_request_waits_for_a_lost_pod_and_the_others_on_any_worker_do_not() {
    let (lost, app) = (Unreachable::start().await, Backend::echo("app"));
    let service = Service::new("app").endpoint(lost.address()).endpoint(app.address());
    let proxy = (lodesman().with(&service).with(&Ingress::to("app")).workers(2))
        .setting("proxy-connect-timeout", "1")
        .setting("log-format-upstream", "$upstream_status")
        .start()
        .await;
    for _ in 0..10 {
        assert_eq!(proxy.get("/").await.outcome(), "app");
    }
    let log = proxy.access_log(10).await;
    assert_eq!(log.iter().filter(|line| line.contains("504")).count(), 1, "{log:?}");
}

#[tokio::test]
async fn a_lost_pod_is_set_aside_even_if_clients_leave_before_the_connect_timeout() {
    let (lost, app) = (Unreachable::start().await, Backend::echo("app"));
    let service = Service::new("app").endpoint(lost.address()).endpoint(app.address());
    let builder = lodesman().with(&service).with(&Ingress::to("app"));
    let proxy = builder.setting("proxy-connect-timeout", "60").start().await;
    eventually("four requests in a row are answered", async || {
        let request = Request::get("/");
        let patience = std::time::Duration::from_secs(1);
        tokio::time::timeout(patience, tally(&proxy, &request, 4)).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn five_bad_replies_set_a_pod_aside_except_for_its_pins_and_keys() {
    let (status, good) = (Arc::new(AtomicU16::new(204)), Backend::echo("good"));
    let bad = answering(&status);
    let site =
        |name, key, value| Ingress::new(name).host(name).prefix("/", "app").annotation(key, value);
    let proxy = (lodesman().with(&pair("app", &bad, &good)).with(&Ingress::to("app")))
        .with(&site("ewma", "load-balance", "ewma"))
        .with(&site("hash", "upstream-hash-by", "$request_uri"))
        .with(&site("cookie", "affinity", "cookie"))
        .start()
        .await;
    let (mut pinned, mut keyed) = (None, None);
    for index in 0..64 {
        let request = Request::get(&format!("/{index}"));
        let reply = proxy.send(&request.clone().host("cookie")).await;
        if reply.status == 204 {
            let cookie = reply.header("set-cookie").unwrap();
            let cookie = cookie.split(';').next().unwrap();
            pinned = Some(Request::get("/").host("cookie").header("cookie", cookie));
        }
        if proxy.send(&request.clone().host("hash")).await.status == 204 {
            keyed = Some(request.host("hash"));
        }
    }

    status.store(503, Ordering::Relaxed);
    assert_eq!(tally(&proxy, &Request::get("/"), 20).await, counts([("503", 5), ("good", 15)]));
    for host in ["ewma", "cookie"] {
        let outcomes = tally(&proxy, &Request::get("/").host(host), 10).await;
        assert_eq!(outcomes, counts([("good", 10)]), "{host}");
    }
    for request in [pinned.unwrap(), keyed.unwrap()] {
        assert_eq!(tally(&proxy, &request, 3).await, counts([("503", 3)]), "{request:?}");
    }
}

#[tokio::test]
async fn ewma_gives_a_pod_that_fails_at_once_no_more_than_its_share() {
    let slow = Backend::named("slow").serve(async |_| {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        Response::new(body::whole(""))
    });
    let (bad, ingress) = (always(500), Ingress::to("app").annotation("load-balance", "ewma"));
    let proxy = lodesman().with(&pair("app", &bad, &slow)).with(&ingress).start().await;
    let outcomes = tally(&proxy, &Request::get("/"), 200).await;
    assert!((55..145).contains(&outcomes["500"]), "{outcomes:?}");
}

#[tokio::test]
async fn when_every_pod_fails_none_is_set_aside() {
    let pods = [always(502), always(503)];
    let builder = lodesman().with(&pair("app", &pods[0], &pods[1]));
    let proxy = builder.with(&Ingress::to("app")).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 40).await, counts([("502", 20), ("503", 20)]));
}

#[tokio::test]
async fn a_pod_that_has_recovered_gets_its_turns_back() {
    let (port, app) = (Port::reserve(), Backend::echo("app"));
    let service = Service::new("app").endpoint(port.address()).endpoint(app.address());
    let proxy = lodesman().with(&service).with(&Ingress::to("app")).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 4).await, counts([("app", 4)]));
    let _restarted = Backend::named("restarted").port(port.number()).echo();
    proxy.eventually_answers(&Request::get("/"), "restarted").await;
    assert_eq!(tally(&proxy, &Request::get("/"), 4).await, counts([("app", 2), ("restarted", 2)]));
}

#[tokio::test]
async fn a_versions_figures_show_its_pod_that_is_set_aside_until_that_is_unlisted() {
    let (old, good, bad) = (Backend::echo("old"), Backend::echo("good"), always(503));
    let builder = lodesman().with(&old).with(&pair("new", &bad, &good));
    let proxy = builder.with(&release("old: 0, new: 100")).start().await;
    let request = Request::get("/");
    tally(&proxy, &request, 40).await;
    assert_eq!((figure(&proxy, "errors").await, figure(&proxy, "retried").await), (5, 15));
    eventually("the pod fails its trial", async || {
        proxy.send(&request).await;
        figure(&proxy, "relapses").await > 0
    })
    .await;

    proxy.apply(&pair("new", &old, &good));
    proxy.eventually_answers(&request, "old").await;
    let before = figure(&proxy, "retried").await;
    tally(&proxy, &request, 10).await;
    assert_eq!(figure(&proxy, "retried").await, before);
}

/// A Service whose pods are each ready, or else terminating and perhaps serving.
fn leaving(name: &str, pods: &[(&Backend, &str)]) -> Value {
    let service = pods.iter().fold(Service::new(name), |all, (pod, _)| all.endpoint(pod.address()));
    let mut objects = service.objects();
    for (slice, (_, state)) in objects[1..].iter_mut().zip(pods) {
        slice["endpoints"][0]["conditions"] = json!({
            "ready": *state == "ready", "serving": *state != "stopped", "terminating": *state != "ready",
        });
    }
    json!({"apiVersion": "v1", "kind": "List", "metadata": {"name": name}, "items": objects})
}

#[tokio::test]
async fn terminating_pods_serve_only_while_no_pod_of_any_version_is_ready() {
    let [a, b, c] = ["a", "b", "c"].map(Backend::echo);
    let proxy = (lodesman().with(&release("old: 50, new: 50")))
        .with(&leaving("old", &[(&a, "ready"), (&b, "serving")]))
        .with(&leaving("new", &[(&c, "serving")]))
        .start()
        .await;
    let request = Request::get("/");
    assert_eq!(tally(&proxy, &request, 8).await, counts([("a", 8)]));
    proxy.apply(&leaving("old", &[(&a, "stopped"), (&b, "serving")]));
    proxy.eventually_answers(&request, "b").await;
    assert!(tally(&proxy, &request, 200).await.keys().eq(["b", "c"]));
    proxy.apply(&leaving("old", &[(&b, "stopped")]));
    proxy.apply(&leaving("new", &[(&c, "stopped")]));
    proxy.eventually_answers(&request, "503").await;
}
