//! Tests the `limit-*` annotations and keys, and the `block-*` keys.

use std::time::{Duration, Instant};

use lodesman_testkit::{Backend, DEADLINE, Lodesman, Protocol, Request, body};

use crate::obedient::{obedient, site, sites, to};

#[tokio::test]
async fn all_workers_count_together_for_each_client_and_ingress() {
    let app = obedient("app");
    let (rpm, allowed) = (("limit-rpm", "1"), "192.0.2.8/30");
    let hosts = [
        ("usual", &[rpm][..]),
        ("tight", &[rpm, ("limit-burst-multiplier", "2"), ("limit-allowlist", allowed)]),
        ("older", &[rpm, ("limit-whitelist", allowed)]),
    ];
    let proxy = sites(&app, &hosts).workers(3).setting("use-forwarded-headers", "true");
    let proxy = proxy.start().await;
    for (host, client, expected) in [
        ("usual", "192.0.2.1", 6),
        ("usual", "2001:db8::1", 6),
        ("usual", "192.0.2.1", 0),
        ("tight", "192.0.2.1", 3),
        ("tight", "192.0.2.9", 9),
        ("older", "192.0.2.9", 9),
    ] {
        let request = to(host).header("X-Forwarded-For", client);
        assert_eq!(admitted(&proxy, &request).await, expected, "{host} for {client}");
    }
}

#[tokio::test]
async fn a_client_over_its_rate_gets_the_set_status_until_its_bucket_has_drained() {
    let app = obedient("app");
    let limits = [("limit-rps", "2"), ("limit-burst-multiplier", "1")];
    let proxy = sites(&app, &[("a", &limits)]).setting("limit-req-status-code", "429");
    let proxy = proxy.start().await;
    proxy.eventually_answers(&to("a"), "429").await;
    assert!(app.requests() >= 3);
    proxy.eventually_answers(&to("a"), "200").await;
}

#[tokio::test]
async fn counts_outlive_every_edit_but_that_of_the_rate() {
    let (app, rpm) = (obedient("app"), ("limit-rpm", "1"));
    let proxy = sites(&app, &[("a", &[rpm])]).start().await;
    assert_eq!(admitted(&proxy, &to("a")).await, 6);
    proxy.apply(&site("a", &[rpm, ("server-alias", "b.test")]));
    proxy.eventually_answers(&to("b"), "503").await;
    assert_eq!(admitted(&proxy, &to("a")).await, 0);
    proxy.apply(&site("a", &[("limit-rpm", "2"), ("server-alias", "c.test")]));
    proxy.eventually_answers(&to("c"), "200").await;
}

#[tokio::test]
async fn internal_redirects_count_as_one_request() {
    let (app, limits) = (obedient("app"), [("limit-rpm", "1"), ("limit-connections", "1")]);
    let proxy = sites(&app, &[("a", &limits)]).start().await;
    let endless = to("a").header("reply-x-accel-redirect", "/again");
    assert_eq!((proxy.send(&endless).await.status, app.requests()), (500, 11));
}

#[tokio::test]
async fn a_variable_can_tell_clients_apart_and_a_refused_guess_counts_too() {
    let (app, rpm) = (obedient("app"), ("limit-rpm", "1"));
    let guarded = [rpm, ("allowlist-source-range", "192.0.2.1")];
    let proxy = sites(&app, &[("a", &[rpm]), ("guarded", &guarded)]);
    let proxy = proxy.setting("limit-conn-zone-variable", "$http_x_key").start().await;
    for (key, expected) in [("one", 6), ("two", 6), ("", 9)] {
        assert_eq!(admitted(&proxy, &to("a").header("X-Key", key)).await, expected, "{key}");
    }
    let mut statuses = Vec::new();
    for _ in 0..7 {
        statuses.push(proxy.send(&to("guarded").header("X-Key", "one")).await.status);
    }
    assert_eq!(statuses, [403, 403, 403, 403, 403, 403, 503]);
}

#[tokio::test]
async fn a_place_among_the_connections_is_held_until_the_response_ends_or_the_client_leaves() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = sites(&app, &[("a", &[("limit-connections", "2")])]).workers(2);
    let proxy = proxy.setting("limit-conn-status-code", "429").start().await;
    let (mut first, mut second) = (proxy.wire().await, proxy.wire().await);
    first.send(to("a").to_bytes()).await;
    let mut slow = accepted.next_request().await;
    slow.send("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\no").await;
    assert_eq!(first.reply_head().await.status, 200);
    second.send(to("a").to_bytes()).await;
    let _silent = accepted.next_request().await;
    assert_eq!(proxy.send(&to("a")).await.status, 429);

    drop(second);
    slow.send("k").await;
    let (mut again, started) = (Vec::new(), Instant::now());
    while again.len() < 2 {
        let mut client = proxy.wire().await;
        client.send(to("a").to_bytes()).await;
        tokio::select! {
            backend = accepted.next() => again.push((client, backend)),
            reply = client.reply() => assert_eq!(reply.status, 429),
        }
        assert!(started.elapsed() < DEADLINE, "a place is still held");
    }
    assert_eq!(proxy.send(&to("a")).await.status, 429);
}

#[tokio::test]
async fn a_response_is_paced_only_with_buffering_and_after_its_free_part() {
    let (app, buffered) = (obedient("app"), ("proxy-buffering", "on"));
    let hosts = [
        ("paced", &[("limit-rate", "40"), buffered][..]),
        ("free", &[("limit-rate", "1"), ("limit-rate-after", "500"), buffered]),
        ("unbuffered", &[("limit-rate", "1")]),
    ];
    let proxy = sites(&app, &hosts).start().await;
    // At 1 KiB a second, the last two would outlast the test's deadline.
    for (host, length, least) in [("paced", 50, 250), ("free", 500, 0), ("unbuffered", 500, 0)] {
        let (request, started) =
            (to(host).header("x-length", &(length << 10).to_string()), Instant::now());
        let reply = proxy.tls_client(Protocol::Http2).await.send(&request).await;
        assert!(reply.body == body::pattern(length << 10), "{host}");
        assert!(started.elapsed() >= Duration::from_millis(least), "{host}");
    }
    proxy.eventually_reports("no effect without `proxy-buffering").await;
}

#[tokio::test]
async fn the_keys_pace_every_route() {
    let app = obedient("app");
    let proxy = sites(&app, &[("a", &[])]).setting("proxy-buffering", "on");
    let proxy = proxy.setting("limit-rate", "8").setting("limit-rate-after", "990").start().await;
    let started = Instant::now();
    let reply = proxy.send(&to("a").header("x-length", "1024000")).await;
    assert!(reply.body == body::pattern(1_024_000));
    assert!(started.elapsed() >= Duration::from_millis(250));
}

#[tokio::test]
async fn blocked_clients_get_403_on_every_host() {
    let app = obedient("app");
    let allowed = [("allowlist-source-range", "0.0.0.0/0"), ("satisfy", "any")];
    let proxy = sites(&app, &[("a", &[]), ("allowed", &allowed)])
        .setting("use-forwarded-headers", "true")
        .setting("block-cidrs", "192.0.2.0/24, 2001:db8::1")
        .setting("block-user-agents", "\"Bad Bot\", ~*crawler, ~^Wget")
        .setting("block-referers", r"~spam\.test")
        .start()
        .await;
    for (name, value, status) in [
        ("X-Forwarded-For", "192.0.2.7", 403),
        ("X-Forwarded-For", "2001:db8::1", 403),
        ("X-Forwarded-For", "198.51.100.1", 200),
        ("User-Agent", "bad bot", 403),
        ("User-Agent", "Bad Bot 2", 200),
        ("User-Agent", "A CRAWLER/1", 403),
        ("User-Agent", "Wget/1", 403),
        ("User-Agent", "wget/1", 200),
        ("Referer", "https://spam.test/a", 403),
        ("Referer", "https://ham.test/a", 200),
    ] {
        for host in ["a", "allowed"] {
            let reply = proxy.send(&to(host).header(name, value)).await;
            assert_eq!(reply.status, status, "{host}, {name}: {value}");
        }
    }
    let twice = to("unknown").header("User-Agent", "Bad Bot").header("User-Agent", "other");
    assert_eq!(proxy.send(&twice).await.status, 403);
}

#[tokio::test]
async fn a_block_list_that_cannot_be_read_closes_every_route() {
    let app = obedient("app");
    for key in ["block-cidrs", "block-user-agents", "block-referers"] {
        let proxy = sites(&app, &[("a", &[])]).setting(key, "~(").start().await;
        assert_eq!(proxy.send(&to("a")).await.status, 503, "{key}");
        proxy.eventually_reports(key).await;
    }
}

/// Of nine requests, each on a new connection, how many get through.
async fn admitted(proxy: &Lodesman, request: &Request) -> usize {
    let mut count = 0;
    for _ in 0..9 {
        let status = proxy.send(request).await.status;
        assert!(status == 200 || status == 503, "{status}");
        count += usize::from(status == 200);
    }
    count
}
