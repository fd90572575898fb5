//! Tests that a backend connection which NTLM or Negotiate has signed in stays with its client.

use lodesman_testkit::{Backend, Ingress, Request, Service};

use crate::lodesman;

/// Answers 200 on a connection that has signed in, and 401 on any other.
fn windows_server(name: &str) -> Backend {
    Backend::named(name).script(|mut wire| async move {
        let mut status = 401;
        while let Some(request) = wire.request().await {
            if request.headers.contains_key("authorization") {
                status = 200;
            }
            wire.send(format!("HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n")).await;
        }
    })
}

#[tokio::test]
async fn a_signed_in_connection_serves_its_own_client_and_no_other() {
    let pods = [windows_server("a"), windows_server("b")];
    let service = Service::new("app").endpoint(pods[0].address()).endpoint(pods[1].address());
    let (auth, open) = (windows_server("auth"), Backend::echo("open"));
    let guarded = Ingress::new("guarded").prefix("/guarded", "open");
    let proxy = (lodesman().with(&service).with(&Ingress::to("app")).with(&open))
        .with(&Ingress::new("ewma").prefix("/ewma", "app").annotation("load-balance", "ewma"))
        .with(&guarded.annotation("auth-url", &format!("http://{}/", auth.address())))
        .start()
        .await;
    for (path, credentials) in
        [("/", "NTLM TlRM"), ("/ewma", "negotiate YII"), ("/guarded", "NTLM x")]
    {
        let (mut alice, plain) = (proxy.wire().await, Request::get(path));
        let signing_in = plain.clone().header("authorization", credentials);
        assert_eq!(alice.exchange(&signing_in).await.status, 200, "{path}");
        for _ in 0..4 {
            assert_eq!(proxy.send(&plain).await.status, 401, "{path}");
            assert_eq!(alice.exchange(&plain).await.status, 200, "{path}");
        }
    }
}

#[tokio::test]
async fn it_is_not_shared_behind_a_load_balancer_and_closes_when_its_client_leaves() {
    let (app, mut accepted) = Backend::named("app").manual();
    let builder = crate::in_front_of(&app).setting("use-forwarded-headers", "true");
    let proxy = builder.setting("proxy-real-ip-cidr", "127.0.0.1/32").start().await;
    let (mut balancer, mut backends) = (proxy.wire().await, Vec::new());
    let from = |address| Request::get("/").header("x-forwarded-for", address);
    for request in [from("192.0.2.1").header("authorization", "NTLM x"), from("192.0.2.2")] {
        balancer.send(request.to_bytes()).await;
        let mut backend = accepted.next_request().await;
        backend.send(crate::OK).await;
        assert_eq!(balancer.reply().await.status, 200);
        backends.push(backend);
    }
    drop(balancer);
    assert_eq!(backends[0].until_closed().await, "");
}

#[tokio::test]
async fn a_challenge_to_a_head_request_is_answered_on_the_same_connection() {
    let app = Backend::named("app").script(|mut wire| async move {
        for status in [401, 200] {
            wire.request_head().await;
            wire.send(format!("HTTP/1.1 {status} X\r\nContent-Length: 9\r\n\r\n")).await;
        }
    });
    let proxy = crate::in_front_of(&app).start().await;
    let mut client = proxy.client().await;
    let leg = Request::new("HEAD", "/").header("authorization", "NTLM x");
    assert_eq!([client.send(&leg).await.status, client.send(&leg).await.status], [401, 200]);
}
