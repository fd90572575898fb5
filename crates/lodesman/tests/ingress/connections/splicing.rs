//! Tests large replies of known length, which the kernel moves from one plain socket to the other.

use lodesman_testkit::{Backend, Request, body, eventually};

use crate::{MEBIBYTE, in_front_of};

/// The proxy may keep two pipes for later replies.
const SPARE_DESCRIPTORS: usize = 4;

#[tokio::test]
async fn large_replies_arrive_whole_and_leave_both_connections_usable() {
    const LENGTHS: [usize; 5] = [3 * MEBIBYTE + 1, 2 * MEBIBYTE, 7, 5 * MEBIBYTE - 1, 7];
    let app = serving_pattern();
    let proxy = in_front_of(&app).setting("log-format-upstream", "$body_bytes_sent").start().await;
    let before = proxy.process.descriptors();
    let mut client = proxy.wire().await;
    for length in LENGTHS {
        let reply = client.exchange(&Request::get(&format!("/{length}/{length}"))).await;
        assert_eq!(reply.status, 200);
        assert!(reply.body == body::pattern(length), "the body of {length} bytes was changed");
    }
    assert_eq!(proxy.access_log(LENGTHS.len()).await, LENGTHS.map(|length| length.to_string()));
    assert_eq!(app.connections(), 1);

    drop((client, app));
    let allowed = before + SPARE_DESCRIPTORS;
    eventually("the descriptors are closed", async || proxy.process.descriptors() <= allowed).await;
}

#[tokio::test]
async fn a_reply_that_its_backend_cuts_short_never_looks_whole_and_leaves_nothing_behind() {
    const LENGTH: usize = 2 * MEBIBYTE;
    let app = serving_pattern();
    let proxy = in_front_of(&app).start().await;
    let (before, whole) = (proxy.process.descriptors(), body::pattern(LENGTH));
    for sent in [100_000, MEBIBYTE, LENGTH - 1].repeat(3) {
        let mut client = proxy.wire().await;
        client.send(Request::get(&format!("/{LENGTH}/{sent}")).to_bytes()).await;
        assert_eq!(client.reply_head().await.header("content-length"), Some(LENGTH.to_string()));
        let received = client.until_closed().await;
        assert!(whole[..sent].starts_with(&received), "{} bytes came of {sent}", received.len());
    }
    let reply = proxy.get(&format!("/{LENGTH}/{LENGTH}")).await;
    assert!(reply.body == whole, "the next reply was changed");

    drop(app);
    let allowed = before + SPARE_DESCRIPTORS;
    eventually("the descriptors are closed", async || proxy.process.descriptors() <= allowed).await;
}

/// For `/LENGTH/SENT` it announces `LENGTH` bytes and sends `SENT`. If those are fewer, it closes.
fn serving_pattern() -> Backend {
    Backend::named("app").script(|mut wire| async move {
        while let Some(request) = wire.request().await {
            let (length, sent) = request.target[1..].split_once('/').unwrap();
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n");
            wire.send([head.into_bytes(), body::pattern(sent.parse().unwrap())].concat()).await;
            if sent != length {
                break;
            }
        }
    })
}
