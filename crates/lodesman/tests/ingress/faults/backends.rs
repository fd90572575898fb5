//! Tests that a backend's fault costs only the request that meets it.

use std::time::Duration;

use lodesman_testkit::{
    Backend, BackendBuilder, Ingress, Port, Protocol, Request, Service, body, eventually,
    within_deadline,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::crowd::Outcome::{Broken, Status, Whole};
use super::crowd::{CLIENTS, Crowd, Outcome, content};
use super::pod::Ledger;
use super::{assert_descriptors_return, serving_app};
use crate::{OK, in_front_of, lodesman};

const NO_HEAD: &[Outcome] = &[Status(502)];
const CUT: &[Outcome] = &[Broken];

#[tokio::test]
async fn a_short_or_malformed_reply_never_looks_whole_and_harms_no_other_request() {
    let expected = [
        ("silent", NO_HEAD),
        ("half-a-head", NO_HEAD),
        ("garbage", NO_HEAD),
        ("short", CUT),
        ("short-chunk", CUT),
        ("no-last-chunk", CUT),
        ("long-chunk", CUT),
    ];
    assert_under_load(Backend::named("app"), &expected).await;
}

#[tokio::test]
async fn a_reset_never_looks_like_the_end_of_a_reply() {
    let expected = [("silent", NO_HEAD), ("short", CUT), ("short-chunk", CUT), ("unframed", CUT)];
    assert_under_load(Backend::named("app").resetting(), &expected).await;
}

#[tokio::test]
async fn what_follows_a_reply_reaches_no_client() {
    let expected = [("overlong", &[Whole][..]), ("overlong-chunks", &[Whole])];
    assert_under_load(Backend::named("app"), &expected).await;
}

#[tokio::test]
async fn pods_that_are_killed_cost_only_the_requests_that_they_had() {
    const KILLS: usize = 6;
    let (ledger, ports) = (Ledger::default(), [Port::reserve(), Port::reserve()]);
    let start = |port: &Port| ledger.pod(Backend::named("app").port(port.number()));
    let service = ports.iter().map(Port::address).fold(Service::new("app"), Service::endpoint);
    let mut pods = Vec::from(ports.each_ref().map(start));
    let proxy = serving_app(lodesman()).workers(2).with(&service).start().await;
    let crowd = Crowd::start(&proxy, &["fine", "chunked"]).await;
    for port in ports.iter().cycle().take(KILLS) {
        crowd.advance(2).await;
        // It stays in the Service, so it refuses connections until it is back.
        drop(pods.remove(0));
        crowd.advance(2).await;
        pods.push(start(port));
    }
    let outcomes = crowd.finish().await;
    for path in ["fine", "chunked"] {
        outcomes.assert_method(path, "GET", &[Whole]);
        outcomes.assert_method(path, "POST", &[Whole, Status(502)]);
    }
    // Those in flight, and those that were on their way as its connections closed one by one.
    assert!(outcomes.count(Status(502)) <= 2 * KILLS * CLIENTS, "{outcomes:?}");
    ledger.assert_no_post_came_twice();
}

#[tokio::test]
async fn closing_idle_connections_unannounced_costs_no_get_and_repeats_no_post() {
    let ledger = Ledger::default();
    let pod = ledger.pod(Backend::named("app"));
    let proxy = serving_app(lodesman()).with(&pod).start().await;
    let crowd = Crowd::start(&proxy, &["fine", "last"]).await;
    crowd.advance(20).await;
    let outcomes = crowd.finish().await;
    for path in ["fine", "last"] {
        outcomes.assert_method(path, "GET", &[Whole]);
        // A close that crosses a POST on the wire looks like a crash that followed it.
        outcomes.assert_method(path, "POST", &[Whole, Status(502)]);
    }
    ledger.assert_no_post_came_twice();
}

#[tokio::test]
async fn a_pod_that_hangs_holds_up_only_its_own_requests() {
    let ledger = Ledger::default();
    let pod = ledger.pod(Backend::named("app"));
    let impatient = (Ingress::new("slow").prefix("/hang", "app").prefix("/hang-in-body", "app"))
        .annotation("proxy-read-timeout", "1")
        .annotation("proxy-next-upstream", "off");
    let proxy = serving_app(lodesman()).with(&pod).with(&impatient).start().await;
    let before = proxy.process.descriptors();
    let (sound, silent, stalled) = tokio::join!(
        Crowd::start(&proxy, &["fine"]),
        Crowd::start(&proxy, &["hang"]),
        Crowd::start(&proxy, &["hang-in-body"])
    );
    sound.advance(5).await;
    let (silent, stalled) = tokio::join!(silent.finish(), stalled.finish());
    silent.assert_only("hang", &[Status(504)]);
    // On a busy machine, even its head may take the whole second.
    stalled.assert_only("hang-in-body", &[Broken, Status(504)]);
    sound.finish().await.assert_only("fine", &[Whole]);
    ledger.assert_no_post_came_twice();
    assert_descriptors_return(&proxy.process, before).await;
}

#[tokio::test]
async fn an_answer_before_the_end_of_an_upload_arrives_and_its_connection_is_not_reused() {
    let ledger = Ledger::default();
    let pod = ledger.pod(Backend::named("app"));
    let builder = serving_app(lodesman()).setting("proxy-request-buffering", "off");
    let proxy = builder.with(&pod).start().await;
    let before = proxy.process.descriptors();
    let crowd = Crowd::start(&proxy, &["fine"]).await;
    for number in 0..40 {
        let target = format!("/early/{number}");
        let mut client = proxy.tls_client(Protocol::ALL[number % 2]).await;
        let (feed, upload) = body::streamed();
        feed.send("a start");
        let reply = client.stream(&Request::post(&target), upload).await;
        assert_eq!(body::rest(reply.into_body()).await.unwrap().0, content(&target));
    }
    // The pod never answers again on those connections, so a second use would hang.
    crowd.advance(2).await;
    crowd.finish().await.assert_only("fine", &[Whole]);
    ledger.assert_no_post_came_twice();
    assert_descriptors_return(&proxy.process, before).await;
}

#[tokio::test]
async fn a_reset_that_the_upload_meets_first_still_shows_in_an_unframed_reply() {
    let (app, mut accepted) = Backend::named("app").resetting().manual();
    let builder = serving_app(lodesman()).setting("proxy-request-buffering", "off");
    let proxy = builder.with(&app).start().await;
    let mut client = proxy.wire().await;
    client.send(Request::post("/").header("Content-Length", "1000000000").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    backend.send("HTTP/1.1 200 OK\r\n\r\npart").await;
    client.until(b"part\r\n").await.expect("the start of the reply");
    // With the way to the backend full, the proxy's next call on it is a write.
    client.flood(1 << 29, Duration::from_millis(300)).await;
    drop(backend);
    assert_eq!(client.until_closed().await, "", "the last chunk says that all has come");
}

#[tokio::test]
async fn a_body_that_comes_late_after_a_204_reaches_no_client() {
    for framing in ["Content-Length: 43", "Transfer-Encoding: chunked"] {
        let app = Backend::named("app").script(move |mut wire| async move {
            let mut late = "";
            while let Some(request) = wire.request().await {
                let no_content = format!("HTTP/1.1 204 No Content\r\n{framing}\r\n\r\n");
                let reply = if request.target == "/empty" { &no_content } else { OK };
                wire.send(format!("{late}{reply}")).await;
                late = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray";
            }
        });
        let proxy = in_front_of(&app).start().await;
        assert_eq!(proxy.get("/empty").await.status, 204);
        assert_eq!(proxy.get("/").await.text(), "ok", "{framing}");
    }
}

#[tokio::test]
async fn an_http10_client_sees_a_reset_whoever_cuts_its_unframed_reply() {
    for ending in ["the last chunk", "the backend's death", "the proxy's death"] {
        let (app, mut accepted) = Backend::named("app").manual();
        let proxy = in_front_of(&app).start().await;
        let mut client = TcpStream::connect(proxy.http_address()).await.unwrap();
        client.write_all(b"GET / HTTP/1.0\r\nHost: app.example.com\r\n\r\n").await.unwrap();
        let mut backend = accepted.next_request().await;
        backend.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n").await;
        let mut seen = Vec::new();
        eventually("the start of the reply", async || {
            drop(client.try_read_buf(&mut seen));
            seen.ends_with(b"part")
        })
        .await;
        match ending {
            "the last chunk" => backend.send("0\r\n\r\n").await,
            "the backend's death" => drop(backend),
            _ => drop(proxy),
        }
        let end = within_deadline(ending, client.read_to_end(&mut seen)).await;
        assert_eq!(end.is_ok(), ending == "the last chunk", "{ending}: {end:?}");
    }
}

/// Mixes the faults with sound requests, on the same connections to clients and to the pod.
async fn assert_under_load(pod: BackendBuilder, faults: &[(&'static str, &[Outcome])]) {
    let ledger = Ledger::default();
    let pod = ledger.pod(pod);
    let proxy = serving_app(lodesman()).with(&pod).start().await;
    let before = proxy.process.descriptors();
    let expected = [&[("fine", &[Whole][..]), ("chunked", &[Whole])], faults].concat();
    let crowd = Crowd::start(&proxy, &Vec::from_iter(expected.iter().map(|each| each.0))).await;
    crowd.advance(5).await;
    let outcomes = crowd.finish().await;
    for (path, allowed) in expected {
        outcomes.assert_only(path, allowed);
    }
    ledger.assert_no_post_came_twice();
    assert_descriptors_return(&proxy.process, before).await;
}
