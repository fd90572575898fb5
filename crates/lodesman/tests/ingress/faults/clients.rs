//! Tests that a misbehaving client harms only its own requests, and holds nothing once it has left.

use lodesman_testkit::{Backend, Lodesman, Protocol, Request, Wire, body};

use super::crowd::{Crowd, Outcome::Whole, content};
use super::pod::Ledger;
use super::{assert_descriptors_return, serving_app};
use crate::{MEBIBYTE, lodesman};

#[tokio::test]
async fn clients_that_send_slowly_are_served_in_the_end() {
    beside_a_crowd(async |proxy, crowd| {
        let mut clients = Vec::new();
        for number in 0..100 {
            let target = format!("/fine/slow-{number:03}");
            clients.push((proxy.wire().await, post(&target), target));
        }
        // The pauses fall in the request line, in a header, between CR and LF, and in the body.
        let head = clients[0].1.len() - content(&clients[0].2).len();
        let cuts = [0, 2, 40, head - 1, head, head + 1000, clients[0].1.len()];
        for piece in cuts.windows(2) {
            for (client, bytes, _) in &mut clients {
                client.send(&bytes[piece[0]..piece[1]]).await;
            }
            crowd.advance(2).await;
        }
        for (client, _, target) in &mut clients {
            assert_own_reply(client, target).await;
        }
    })
    .await;
}

#[tokio::test]
async fn clients_that_do_not_read_take_little_memory() {
    beside_a_crowd(async |proxy, crowd| {
        let (before, request) = (proxy.process.peak_memory(), Request::get("/endless/"));
        let (mut wires, mut streams) = (Vec::new(), Vec::new());
        let mut http2 = proxy.tls_client(Protocol::Http2).await;
        for _ in 0..16 {
            let mut wire = proxy.wire().await;
            wire.send(request.to_bytes()).await;
            wires.push(wire);
            streams.push(http2.stream(&request, body::whole("")).await);
        }
        crowd.advance(20).await;
        let growth = proxy.process.peak_memory().saturating_sub(before);
        assert!(growth < 48 * MEBIBYTE as u64, "the proxy grew by {growth} bytes");
    })
    .await;
}

#[tokio::test]
async fn clients_that_hang_up_at_any_point_leave_nothing_behind() {
    beside_a_crowd(async |proxy, _| {
        let mut http2 = proxy.tls_client(Protocol::Http2).await;
        for number in 0..60 {
            let bytes = post(&format!("/{}/gone-{number}", ["fine", "hang"][number % 2]));
            let sent = [10, 200, bytes.len()][number % 3];
            proxy.wire().await.send(&bytes[..sent]).await;

            let request = Request::get(&format!("/hang-in-body/{number}"));
            let mut client = proxy.wire().await;
            client.send(request.to_bytes()).await;
            assert_eq!(client.reply_head().await.status, 200);
            assert_eq!(http2.stream(&request, body::whole("")).await.status(), 200);
        }
        let reply = http2.send(&Request::get("/fine/after")).await;
        assert_eq!(reply.text(), content("/fine/after"));
    })
    .await;
}

#[tokio::test]
async fn a_half_close_counts_as_leaving_and_never_gets_a_false_reply() {
    beside_a_crowd(async |proxy, _| {
        for number in 0..90 {
            let target = format!("/{}/half-{number}", ["fine", "hang"][number % 2]);
            let (mut client, bytes) = (proxy.wire().await, post(&target));
            let is_whole = number % 3 != 0;
            client.send(&bytes[..bytes.len() - usize::from(!is_whole)]).await;
            client.half_close().await;
            let seen = String::from_utf8(client.until_closed().await.into()).unwrap();
            let Some((head, body)) = seen.split_once("\r\n\r\n") else { continue };
            let length = format!("Content-Length: {}", content(&target).len());
            let is_own = head.contains(&length) && content(&target).starts_with(body);
            assert!(if is_whole { is_own } else { head.starts_with("HTTP/1.1 400") }, "{seen}");
        }
    })
    .await;
}

#[tokio::test]
async fn pipelined_requests_get_their_own_replies_in_order_up_to_a_cut() {
    beside_a_crowd(async |proxy, _| {
        let paths = ["fine", "chunked", "overlong", "garbage"].into_iter().cycle();
        let targets = (0..40).zip(paths).map(|(number, path)| format!("/{path}/piped-{number}"));
        let targets: Vec<_> = targets.collect();
        let mut client = proxy.wire().await;
        for batch in targets.chunks(8) {
            client.send(batch.iter().flat_map(|target| post(target)).collect::<Vec<_>>()).await;
            for target in batch {
                match target.starts_with("/garbage") {
                    true => assert_eq!(client.reply().await.status, 502),
                    false => assert_own_reply(&mut client, target).await,
                }
            }
        }
        // The next reply must not fill up the one that was cut short.
        client.send([post("/short/piped"), post("/fine/unseen")].concat()).await;
        client.reply_head().await;
        let (seen, whole) = (client.until_closed().await, content("/short/piped"));
        assert!(seen.len() < whole.len() && whole.as_bytes().starts_with(&seen), "{seen:?}");
    })
    .await;
}

async fn beside_a_crowd(misbehave: impl AsyncFnOnce(&Lodesman, &Crowd)) {
    let ledger = Ledger::default();
    let pod = ledger.pod(Backend::named("app"));
    // A small pool, so that a descriptor that is left open is a leak.
    let builder = serving_app(lodesman()).setting("upstream-keepalive-connections", "8");
    let proxy = builder.with(&pod).start().await;
    let before = proxy.process.descriptors();
    let crowd = Crowd::start(&proxy, &["fine"]).await;
    crowd.advance(1).await;
    misbehave(&proxy, &crowd).await;
    crowd.advance(2).await;
    crowd.finish().await.assert_only("fine", &[Whole]);
    ledger.assert_no_post_came_twice();
    assert_descriptors_return(&proxy.process, before).await;
}

fn post(target: &str) -> Vec<u8> {
    Request::post(target).body(content(target)).to_bytes()
}

async fn assert_own_reply(client: &mut Wire, target: &str) {
    let reply = client.reply().await;
    assert!(reply.body == content(target), "{target}: {reply:?}");
}
