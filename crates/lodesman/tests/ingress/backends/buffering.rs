//! Tests whether a request is buffered on its way to the backend, and which HTTP version it uses.

use std::fs;

use lodesman_testkit::{
    Backend, Ingress, Lodesman, Protocol, Reply, Request, body, eventually_equals,
};

use crate::{BINARY, MEBIBYTE, OK, Switch, backends::balancing::on_host, in_front_of, lodesman};

#[tokio::test]
async fn an_upload_without_a_length_reaches_the_backend_unchanged_and_with_one() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    for length in [0, 5, 64 << 10, (64 << 10) + 1, 900_001] {
        let sent = body::pattern(length);
        let (reply, received) = tokio::join!(chunked(&proxy, Request::post("/"), &sent), async {
            let mut backend = accepted.next().await;
            let received = backend.request().await.unwrap();
            backend.send("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").await;
            received
        });
        assert_eq!(received.headers["content-length"], length.to_string());
        assert!(reply.status == 204 && received.body == sent, "{length}");
    }
}

#[tokio::test]
async fn an_http2_upload_gets_a_length_and_a_grpc_one_never_does() {
    let (app, grpc) =
        (Backend::echo("app"), Backend::named("grpc").protocol(Protocol::Http2).echo());
    let calls = Ingress::new("grpc").prefix("/grpc", "grpc").annotation("backend-protocol", "GRPC");
    let proxy = in_front_of(&app).with(&grpc).with(&calls).start().await;
    let mut client = proxy.tls_client(Protocol::Http2).await;
    for (path, length) in [("/", Some("5")), ("/grpc", None)] {
        let (feed, upload) = body::streamed();
        feed.send("hello");
        drop(feed);
        let reply = client.stream(&Request::post(path), upload).await;
        let (text, _) = body::rest(reply.into_body()).await.unwrap();
        let echo: lodesman_testkit::Echo = serde_json::from_slice(&text).unwrap();
        assert_eq!((echo.header("content-length"), echo.body_bytes), (length, 5));
    }
}

#[tokio::test]
async fn buffering_can_be_turned_off() {
    let app = Backend::echo("app");
    let snippet =
        (Ingress::to("app")).annotation("configuration-snippet", "proxy_request_buffering off;");
    let by_snippet = lodesman().with(&snippet).setting("allow-snippet-annotations", "true");
    let others =
        Switch::BOTH.map(|it| it.set(Ingress::to("app"), "proxy-request-buffering", "off"));
    for builder in others.into_iter().chain([by_snippet]) {
        let proxy = builder.with(&app).start().await;
        let echo = chunked(&proxy, Request::post("/"), b"hello").await.echo();
        assert_eq!((echo.header("transfer-encoding"), echo.body_bytes), (Some("chunked"), 5));
    }
}

#[tokio::test]
async fn an_upload_that_stalls_never_reaches_the_backend() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("client-body-timeout", "1").start().await;
    let mut client = proxy.wire().await;
    client.send(Request::post("/").header("Content-Length", "10").to_bytes()).await;
    client.send("part").await;
    assert_eq!((client.reply().await.status, app.connections()), (408, 0));
}

#[tokio::test]
async fn an_abandoned_upload_never_passes_for_a_short_one() {
    let app = Backend::echo("app");
    let proxy = lodesman().with(&app).with(&on_host("a")).start().await;
    let frame = |kind: u8, flags: u8, stream: u8, payload: &[u8]| {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    };
    // SETTINGS, the HEADERS of `POST http://a/`, and DATA.
    let http2 = [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(),
        frame(4, 0, 0, b""),
        frame(1, 4, 1, b"\x83\x86\x84\x01\x01a"),
        frame(0, 0, 1, b"part"),
        frame(6, 0, 0, b"pingpong"),
    ];
    // RST_STREAM with NO_ERROR, and with CANCEL.
    for (logged, code) in [(1, 0), (2, 8)] {
        let mut client = proxy.wire().await;
        client.send(http2.concat()).await;
        client.until(b"pingpong").await.expect("the ping to be answered");
        client.send(frame(3, 0, 1, &[0, 0, 0, code])).await;
        proxy.access_log(logged).await;
    }
    let mut client = proxy.wire().await;
    client
        .send(Request::post("/").host("a").header("Transfer-Encoding", "chunked").to_bytes())
        .await;
    client.send("4\r\npart\r\n").await;
    drop(client);
    for line in proxy.access_log(3).await {
        assert!(line.contains("[] - - - -"), "a backend was tried: {line}");
    }
}

#[tokio::test]
async fn a_large_body_waits_in_a_file_without_a_name_and_not_in_memory() {
    const LENGTH: usize = 64 * MEBIBYTE;
    let (app, folder) = (Backend::echo("app"), tempfile::tempdir().unwrap());
    let builder = in_front_of(&app).setting("proxy-body-size", "0");
    let proxy = builder.env("TMPDIR", folder.path()).start().await;
    let open_files = async || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", proxy.process.id())).unwrap();
        let targets = descriptors.filter_map(|each| fs::read_link(each.ok()?.path()).ok());
        targets.filter(|target| target.starts_with(folder.path())).count()
    };
    let memory_before = proxy.process.peak_memory();
    for is_finished in [true, false] {
        let mut client = proxy.wire().await;
        let length = if is_finished { LENGTH } else { MEBIBYTE };
        let head = Request::post("/").header("Content-Length", &(length + 1).to_string());
        client.send(head.to_bytes()).await;
        client.flood(length, lodesman_testkit::DEADLINE).await;
        eventually_equals("one file is open", 1, &open_files).await;
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        if is_finished {
            client.send("x").await;
            assert_eq!(client.reply().await.echo().body_bytes, LENGTH + 1);
        }
        drop(client);
        eventually_equals("the file is closed", 0, &open_files).await;
    }
    let growth = proxy.process.peak_memory().saturating_sub(memory_before);
    assert!(growth < 32 * MEBIBYTE as u64, "the proxy grew by {growth} bytes");
}

#[tokio::test]
async fn a_failed_write_costs_only_its_request_and_a_larger_buffer_needs_no_disk() {
    let app = Backend::echo("app");
    let proxy = Lodesman::builder("sh")
        .command(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ingress/backends/small-disk.sh"))
        .env("LODESMAN", BINARY)
        .with(&app)
        .with(&on_host("disk").annotation("client-body-buffer-size", "8k"))
        .with(&on_host("memory"))
        .setting("client-body-buffer-size", "4m")
        .setting("proxy-body-size", "0")
        .start()
        .await;
    for (host, length, outcome) in [
        ("disk", 3 * MEBIBYTE, "500"),
        ("disk", MEBIBYTE / 2, "app"),
        ("memory", 3 * MEBIBYTE, "app"),
    ] {
        let request = Request::post("/").host(host).body(vec![b'x'; length]);
        assert_eq!(proxy.send(&request).await.outcome(), outcome, "{host} {length}");
    }
    assert_eq!(app.requests(), 2);
    proxy.eventually_reports("cannot buffer a request's body").await;
}

#[tokio::test]
async fn http_1_0_gets_a_length_even_without_buffering() {
    let app = Backend::echo("app");
    for switch in Switch::BOTH {
        let ingress = Ingress::to("app").annotation("proxy-request-buffering", "off");
        let proxy = switch.set(ingress, "proxy-http-version", "1.0").with(&app).start().await;
        let echo = chunked(&proxy, Request::post("/"), b"hello").await.echo();
        assert_eq!((&*echo.version, echo.header("content-length")), ("HTTP/1.0", Some("5")));
    }
}

#[tokio::test]
async fn a_connection_that_was_asked_to_close_is_not_used_again() {
    // It neither closes nor says that it will.
    let app = Backend::named("app").script(|mut wire| async move {
        while let Some(request) = wire.request().await {
            let option =
                request.headers.get("connection").map_or("none", |it| it.to_str().unwrap());
            wire.send(OK.replacen("\r\n", &format!("\r\nX-Got: {option}\r\n"), 1)).await;
        }
    });
    let proxy = (lodesman().with(&app))
        .with(&on_host("close").annotation("connection-proxy-header", "close"))
        .with(&on_host("none").annotation("proxy-http-version", "1.0"))
        .with(&on_host("keep-alive").annotation("connection-proxy-header", "keep-alive"))
        .start()
        .await;
    for (option, connections) in [("close", 2), ("none", 4), ("keep-alive", 5)] {
        for _ in 0..2 {
            let reply = proxy.send(&Request::get("/").host(option)).await;
            assert_eq!(reply.header("x-got").as_deref(), Some(option));
        }
        assert_eq!(app.connections(), connections, "{option}");
    }
}

#[tokio::test]
async fn large_client_header_buffers_raises_the_limits_on_a_head() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("large-client-header-buffers", "8 32k").start().await;
    for protocol in Protocol::ALL {
        for (lines, length, status) in
            [(1, 32_000, 200), (1, 33_000, 400), (8, 30_000, 200), (9, 30_000, 400)]
        {
            let add =
                |request: Request, line| request.header(&format!("x-{line}"), &"v".repeat(length));
            let request = (0..lines).fold(Request::get("/"), add);
            let reply = proxy.tls_client(protocol).await.send(&request).await;
            assert_eq!(reply.status, status, "{protocol:?}: {lines} headers of {length} bytes");
        }
    }
    for (length, status) in [(32_000, 200), (33_000, 414)] {
        assert_eq!(proxy.get(&format!("/{}", "a".repeat(length))).await.status, status);
    }
}

async fn chunked(proxy: &Lodesman, request: Request, body: &[u8]) -> Reply {
    let mut bytes = request.header("Transfer-Encoding", "chunked").to_bytes();
    for chunk in body.chunks(10_007) {
        bytes.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    bytes.extend(b"0\r\nX-Trailer: dropped\r\n\r\n");
    let mut client = proxy.wire().await;
    client.send(bytes).await;
    client.reply().await
}
