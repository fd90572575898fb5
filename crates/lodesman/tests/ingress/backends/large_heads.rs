//! Tests `proxy-buffer-size`, which lets a response have a larger head than usual.

use http::Response;
use lodesman_testkit::{Backend, Ingress, Protocol, Request, body};

use crate::{Switch, lodesman};

/// Answers `/N` with a cookie of N bytes.
fn sets_cookie(name: &str) -> Backend {
    Backend::named(name).serve(|request| async move {
        let cookie = "v".repeat(request.uri().path()[1..].parse().unwrap_or(0));
        Response::builder().header("set-cookie", cookie).body(body::whole("ok")).unwrap()
    })
}

#[tokio::test]
async fn a_head_may_be_as_large_as_the_route_says_and_no_larger() {
    let app = sets_cookie("app");
    for switch in Switch::BOTH {
        let builder = switch.set(Ingress::to("app"), "proxy-buffer-size", "200k");
        let proxy = builder.with(&app).start().await;
        for protocol in Protocol::ALL {
            let mut client = proxy.tls_client(protocol).await;
            for length in [200_000, 70_000, 10] {
                let reply = client.send(&Request::get(&format!("/{length}"))).await;
                assert_eq!(reply.header("set-cookie").map(|it| it.len()), Some(length));
                assert_eq!(reply.text(), "ok");
            }
            assert_eq!(client.send(&Request::get("/205000")).await.status, 502);
        }
    }
}

#[tokio::test]
async fn it_covers_the_auth_server_and_ends_at_the_bound_and_at_the_memory_budget() {
    let (app, auth) = (sets_cookie("app"), sets_cookie("auth"));
    let ingress = Ingress::to("app").annotation("proxy-buffer-size", "16m");
    let url = format!("http://{}/100000", auth.address());
    let proxy = lodesman().with(&app).with(&ingress.clone().annotation("auth-url", &url));
    let proxy = proxy.start().await;
    proxy.eventually_reports("over 1 MiB gets 502").await;
    let reply = proxy.get("/1").await;
    assert!(reply.status == 200 && reply.header("set-cookie").unwrap().len() > 100_000);
    assert_eq!(proxy.get("/1100000").await.status, 502);

    let proxy = lodesman().with(&app).with(&ingress).argument("--memory-budget=1").start().await;
    // The room is given back each time, or the budget would soon refuse the small head too.
    for _ in 0..4 {
        assert_eq!(proxy.get("/100000").await.status, 200);
        assert_eq!(proxy.get("/300000").await.status, 503);
    }
}
