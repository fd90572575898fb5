//! Tests backends' responses at and past their limits.

use http::{HeaderValue, Response};
use lodesman_testkit::{Backend, Ingress, Protocol, Request, body};

use crate::in_front_of;

#[tokio::test]
async fn a_chunks_size_line_and_the_trailers_are_bounded() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let head = "HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n";
    for (start, limit, end) in
        [("1;", 4 << 10, "\r\na\r\n0\r\n\r\n"), ("0\r\nX-A: ", 64 << 10, "\r\n\r\n")]
    {
        // The second never ends, and its backend stays connected.
        for (length, end) in [(limit - 16, end), (limit + 1, "")] {
            let mut client = proxy.wire().await;
            client.send(Request::get("/").header("Connection", "close").to_bytes()).await;
            let mut backend = accepted.next_request().await;
            _ = backend.try_send(format!("{head}{start}{}{end}", "x".repeat(length))).await;
            assert_eq!(client.reply_head().await.status, 200);
            let is_whole = client.until_closed().await.ends_with(b"0\r\n\r\n");
            assert_eq!(is_whole, !end.is_empty(), "{start:?} and {length} bytes");
        }
    }
}

#[tokio::test]
async fn ten_internal_redirects_are_followed_and_none_leaves_its_host() {
    const VALUES: [(&str, Option<&str>); 6] = [
        ("/my résumé #1.pdf?a=b", Some("/my%20r%C3%A9sum%C3%A9%20%231.pdf?a=b")),
        ("/a%20b", Some("/a%20b")),
        ("http://other.test/a", Some("/a")),
        ("file", None),
        ("@named", None),
        ("*", None),
    ];
    // `/N` leads to `/N-1`, and `/to/N` to the value of that number.
    let app = Backend::named("app").serve(async |request| {
        let next = match request.uri().path()[1..].parse::<u32>() {
            Ok(left @ 1..) => Some(format!("/{}", left - 1).try_into().unwrap()),
            _ => request.uri().path().strip_prefix("/to/").map(|at| {
                HeaderValue::from_bytes(VALUES[at.parse::<usize>().unwrap()].0.as_bytes()).unwrap()
            }),
        };
        let mut response = Response::new(body::whole(request.uri().to_string()));
        if let Some(next) = next {
            response.headers_mut().insert("x-accel-redirect", next);
        }
        response
    });
    let other = Backend::echo("other");
    let builder = in_front_of(&app).with(&other).with(&Ingress::to("other").any_host());
    let proxy = builder.start().await;
    for protocol in Protocol::ALL {
        let mut client = proxy.tls_client(protocol).await;
        assert_eq!(client.send(&Request::get("/10")).await.text(), "/0");
        assert_eq!(client.send(&Request::get("/11")).await.status, 500);
        for (at, (value, target)) in VALUES.into_iter().enumerate() {
            let reply = client.send(&Request::get(&format!("/to/{at}"))).await;
            let seen = (reply.status != 500).then(|| reply.text());
            assert_eq!(seen.as_deref(), target, "{protocol:?} {value}");
        }
    }
}
