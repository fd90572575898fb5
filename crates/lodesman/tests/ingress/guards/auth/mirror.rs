//! Tests the `mirror-*` annotations.

use lodesman_testkit::{Backend, Port, Request};

use super::*;
use crate::lodesman;

#[tokio::test]
async fn a_mirror_gets_a_copy_and_its_answer_goes_nowhere() {
    let (app, mirror) = (Backend::echo("app"), Witness::start());
    let (whole, fixed, bare) = (mirror.url("$request_uri"), mirror.url("/log"), mirror.url(""));
    let headless = [("mirror-host", "copy.test"), ("mirror-request-body", "off")];
    let proxy = (lodesman().with(&app).with(&site("whole", &[("mirror-target", &whole)])))
        .with(&site("headless", &headless).annotation("mirror-target", &fixed))
        .with(&site("streamed", &[("mirror-target", &bare), ("proxy-request-buffering", "off")]))
        .start()
        .await;
    // The second body is spooled to disk.
    for (site, size, target, host, copied) in [
        ("whole", 0, "/p?q", "127.0.0.1", 0),
        ("whole", 900_000, "/p?q", "127.0.0.1", 900_000),
        ("headless", 5, "/log?q", "copy.test", 0),
        ("streamed", 5000, "/p?q", "127.0.0.1", 5000),
    ] {
        let body: Vec<u8> = (0..size).map(|at: usize| (at % 251) as u8).collect();
        let request = Request::post("/p?q").host(&format!("{site}.test")).header("x-own", "1");
        let echo = proxy.send(&request.body(body.clone())).await.echo();
        assert_eq!(echo.body_bytes, size);
        let copy = mirror.last().await;
        assert_eq!((&*copy.method, &*copy.target), ("POST", target));
        assert!(copy.body == body[..copied], "{site} {size}");
        let told =
            ["host", "x-own", "x-request-id"].map(|name| lines(&copy.headers, name).concat());
        assert_eq!(told, [host, "1", echo.header("x-request-id").unwrap()]);
    }
    assert_eq!(mirror.count(), 4);
}

#[tokio::test]
async fn only_what_the_guards_let_in_is_mirrored() {
    let (app, auth, mirror) = (Backend::echo("app"), Witness::start(), Witness::start());
    let guarded = [("auth-url", &*auth.url("/")), ("auth-response-headers", "X-User")];
    let ingress = site("a", &guarded).annotation("mirror-target", &mirror.url(""));
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    assert_eq!(proxy.send(&judged("a", 403)).await.status, 403);
    assert_eq!(proxy.send(&judged("a", 200).header("x-user", "forged")).await.outcome(), "app");
    assert!(!mirror.last().await.headers.contains_key("x-user"));
    assert_eq!(mirror.count(), 1);
}

#[tokio::test]
async fn a_mirror_that_hangs_or_is_down_costs_only_copies() {
    let (app, down) = (Backend::echo("app"), Port::reserve());
    let (hanging, _connections) = Backend::named("mirror").manual();
    let to = |address| format!("http://{address}");
    let proxy = (lodesman().workers(1).with(&app))
        .with(&site("hanging", &[("mirror-target", &to(hanging.address()))]))
        .with(&site("down", &[("mirror-target", &to(down.address()))]))
        .with(&site("bad", &[("mirror-target", "no url")]))
        .start()
        .await;
    let mut client = proxy.client().await;
    for _ in 0..300 {
        let request = Request::post("/").host("hanging.test").body("payload");
        assert_eq!(client.send(&request).await.outcome(), "app");
    }
    proxy.eventually_reports("the mirror cannot keep up").await;
    assert!(hanging.connections() <= 256);
    for site in ["down", "bad"] {
        assert_eq!(client.send(&get(site, "/")).await.outcome(), "app");
    }
}
