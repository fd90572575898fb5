//! Tests which requests are retried by default and how often, and which never are.

use http::Response;
use lodesman_testkit::{Backend, Ingress, Lodesman, Port, Request, Service, body};

use crate::{OK, counts, in_front_of, lodesman, release, tally};

#[tokio::test]
async fn any_request_moves_on_from_an_endpoint_that_refuses() {
    let (closed, healthy) = (Port::reserve(), Backend::echo("healthy"));
    let service = Service::new("app").endpoint(closed.address()).endpoint(healthy.address());
    let proxy = lodesman().with(&service).with(&Ingress::to("app")).start().await;
    for method in ["GET", "GET", "POST", "POST"] {
        let echo = proxy.send(&Request::new(method, "/").body("hello")).await.echo();
        assert_eq!((&*echo.method, echo.body_bytes), (method, 5));
    }
}

#[tokio::test]
async fn an_idempotent_request_is_tried_three_times_in_all() {
    for method in ["GET", "PUT", "DELETE"] {
        let (pods, proxy) = five_pods_that_hang_up().await;
        assert_eq!(proxy.send(&Request::new(method, "/")).await.status, 502);
        let mut tries = pods.each_ref().map(Backend::connections);
        tries.sort_unstable();
        assert_eq!(tries, [0, 0, 1, 1, 1], "{method}");
    }
}

#[tokio::test]
async fn a_post_patch_or_lock_that_was_sent_is_never_sent_again() {
    let (pods, proxy) = five_pods_that_hang_up().await;
    let tries = || pods.iter().map(Backend::connections).sum::<usize>();
    for method in ["POST", "PATCH", "LOCK"] {
        for body in ["", "pay"] {
            let before = tries();
            assert_eq!(proxy.send(&Request::new(method, "/").body(body)).await.status, 502);
            assert_eq!(tries() - before, 1, "{method} with {body:?}");
        }
    }
}

#[tokio::test]
async fn a_post_is_not_sent_again_when_a_reused_connection_closes_under_it() {
    let app = Backend::named("app").script(|mut wire| async move {
        wire.request().await;
        wire.send(OK).await;
        wire.request().await;
    });
    let proxy = in_front_of(&app).start().await;
    assert_eq!(proxy.get("/").await.status, 200);
    assert_eq!(proxy.send(&Request::post("/").body("pay")).await.status, 502);
    assert_eq!(app.connections(), 1);
}

#[tokio::test]
async fn a_retried_put_brings_its_whole_body() {
    let (broken, healthy) = (pod_that_hangs_up(), Backend::echo("healthy"));
    let service = Service::new("app").endpoint(broken.address()).endpoint(healthy.address());
    let proxy = lodesman().with(&service).with(&Ingress::to("app")).start().await;
    for _ in 0..2 {
        assert_eq!(proxy.send(&Request::new("PUT", "/").body("hello")).await.echo().body_bytes, 5);
    }
    assert!(broken.connections() > 0);
}

#[tokio::test]
async fn an_error_status_from_the_backend_is_passed_on_not_retried() {
    let app = Backend::named("app").serve(|request| async move {
        let reply = Response::builder().status(&request.uri().path()[1..]);
        reply.body(body::whole("my own words")).unwrap()
    });
    let proxy = in_front_of(&app).start().await;
    for status in [500, 502, 503, 504] {
        let reply = proxy.get(&format!("/{status}")).await;
        assert_eq!((reply.status, &*reply.text()), (status, "my own words"));
    }
    assert_eq!(app.requests(), 4);
}

#[tokio::test]
async fn a_retry_stays_inside_the_chosen_service() {
    let (old, closed) = (Backend::echo("old"), Port::reserve());
    let new = Service::new("new").endpoint(closed.address());
    let proxy = lodesman().with(&old).with(&new).with(&release("new: 50, old: 50")).start().await;
    assert_eq!(tally(&proxy, &Request::get("/"), 10).await, counts([("502", 5), ("old", 5)]));
}

/// Reads one request and closes without a word.
fn pod_that_hangs_up() -> Backend {
    Backend::named("pod").script(|mut wire| async move {
        wire.request().await;
    })
}

async fn five_pods_that_hang_up() -> ([Backend; 5], Lodesman) {
    let pods = std::array::from_fn(|_| pod_that_hangs_up());
    let service = pods.iter().map(Backend::address).fold(Service::new("app"), Service::endpoint);
    (pods, lodesman().with(&service).with(&Ingress::to("app")).start().await)
}
