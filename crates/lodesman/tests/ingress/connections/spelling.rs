//! Tests that header names and targets arrive as they were written.

use http::Response;
use lodesman_testkit::{Backend, HOST, Ingress, Protocol, Request, Wire, body};

use crate::{OK, in_front_of, lodesman};

const LINES: [&str; 5] =
    ["x-amz-meta-sha256: 1", "SOAPAction: 2", "ETag: \"3\"", "X-AMZ-META-SHA256: 4", "aBc: 5"];

/// Raw quotes and braces, a letter in UTF-8, and a Chinese character in GBK.
const QUERY: &[u8] = b"q={\"\xc3\xa9\"}\xd6\xd0";

#[tokio::test]
async fn names_keep_their_case_and_order_both_ways_in_http1() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let (mut client, lines) = (proxy.wire().await, LINES.join("\r\n"));
    client.send(format!("GET / HTTP/1.1\r\nHost: {HOST}\r\n{lines}\r\n\r\n")).await;
    let mut backend = accepted.next().await;
    assert_has(&mut backend, &LINES).await;
    backend.send(format!("HTTP/1.1 200 OK\r\n{lines}\r\nContent-Length: 0\r\n\r\n")).await;
    assert_has(&mut client, &LINES).await;
}

#[tokio::test]
async fn names_from_annotations_keep_their_spelling() {
    let (app, mut accepted) = Backend::named("app").manual();
    let auth = Backend::named("auth").serve(async |_| {
        Response::builder().header("x-userid", "alice").body(body::whole("")).unwrap()
    });
    let snippet = "proxy_set_header x-APIKey in; more_set_headers 'x-CDNTag: out';";
    let ingress = Ingress::to("app")
        .annotation("configuration-snippet", snippet)
        .annotation("auth-url", &format!("http://{}/", auth.address()))
        .annotation("auth-response-headers", "X-UserID");
    let builder = lodesman().setting("allow-snippet-annotations", "true");
    let proxy = builder.with(&app).with(&ingress).start().await;
    let mut client = proxy.wire().await;
    client.send(Request::get("/").to_bytes()).await;
    let mut backend = accepted.next().await;
    let head = head(&mut backend).await;
    for line in ["\r\nx-APIKey: in\r\n", "\r\nX-UserID: alice\r\n"] {
        assert!(head.contains(line), "{line:?} in {head}");
    }
    backend.send(OK).await;
    assert_has(&mut client, &["x-CDNTag: out"]).await;
}

#[tokio::test]
async fn an_http2_clients_names_reach_the_backend_in_lower_case() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    let request = Request::get("/").header("x-amz-meta-sha256", "1").header("soapaction", "2");
    let (reply, _backend) = tokio::join!(client.send(&request), async {
        let mut backend = accepted.next().await;
        assert_has(&mut backend, &["x-amz-meta-sha256: 1", "soapaction: 2"]).await;
        backend.send(OK).await;
        backend
    });
    assert_eq!(reply.status, 200);
}

#[tokio::test]
async fn a_backends_name_that_is_no_token_reaches_http1_clients_and_is_dropped_for_http2() {
    let app = Backend::named("app").script(|mut wire| async move {
        while wire.request().await.is_some() {
            let head = "HTTP/1.1 200 OK\r\nx-amz-meta-a/b: 1\r\nx-amz-meta-c: 2\r\n";
            wire.send(format!("{head}Content-Length: 2\r\n\r\nok")).await;
        }
    });
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    client.send(Request::get("/").to_bytes()).await;
    assert_has(&mut client, &["HTTP/1.1 200 OK", "x-amz-meta-a/b: 1", "x-amz-meta-c: 2"]).await;

    let reply = proxy.tls_client(Protocol::Http2).await.send(&Request::get("/")).await;
    assert_eq!((reply.status, reply.text().as_str()), (200, "ok"));
    let names = reply.headers.keys().map(|name| name.as_str());
    assert_eq!(Vec::from_iter(names.filter(|name| name.starts_with("x-amz"))), ["x-amz-meta-c"]);
}

#[tokio::test]
async fn raw_bytes_in_a_query_survive_a_rewrite() {
    let (app, mut accepted) = Backend::named("app").manual();
    let ingress = Ingress::new("app")
        .path("ImplementationSpecific", "/api/(.*)", "app")
        .annotation("use-regex", "true")
        .annotation("rewrite-target", "/v2/$1");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    let mut client = proxy.wire().await;
    client.send(with_query("/api/find")).await;
    let line = accepted.next().await.until(b"\r\n").await.unwrap();
    assert_eq!(line, [&b"GET /v2/find?"[..], QUERY, b" HTTP/1.1\r\n"].concat());
}

#[tokio::test]
async fn the_https_redirect_encodes_only_bytes_that_are_not_utf8() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").annotation("force-ssl-redirect", "true");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    let mut client = proxy.wire().await;
    client.send(with_query("/find")).await;
    let reply = client.reply().await;
    let location = format!("https://{HOST}/find?q={{\"é\"}}%D6%D0");
    assert_eq!((reply.status, reply.header("location")), (308, Some(location)));
}

fn with_query(path: &str) -> Vec<u8> {
    let (start, end) = (format!("GET {path}?"), format!(" HTTP/1.1\r\nHost: {HOST}\r\n\r\n"));
    [start.as_bytes(), QUERY, end.as_bytes()].concat()
}

async fn head(wire: &mut Wire) -> String {
    String::from_utf8_lossy(&wire.until(b"\r\n\r\n").await.expect("a head")).into_owned()
}

/// Reads a head, which must have exactly these `lines` in this order, among others.
async fn assert_has(wire: &mut Wire, lines: &[&str]) {
    let head = head(wire).await;
    let found: Vec<&str> = head.lines().filter(|line| lines.contains(line)).collect();
    assert_eq!(found, lines, "in {head}");
}
