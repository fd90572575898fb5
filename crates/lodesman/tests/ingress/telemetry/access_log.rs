//! Tests the access log, which has one line per request on stdout, in ingress-nginx's format.

use std::{collections::BTreeMap, sync::LazyLock};

use lodesman_testkit::{Backend, Ingress, Port, Protocol, Request, Service};
use regex::{Captures, Regex};

use super::metrics::eventually_counts;
use crate::{in_front_of, lodesman, release};

#[tokio::test]
async fn a_line_has_every_field_of_ingress_nginxs_format() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let request = Request::post("/a%20b?c=d")
        .header("Referer", "https://example.org/")
        .header("User-Agent", "tests/1.0 (x)")
        .body("hello");
    let reply = proxy.send(&request).await;
    let log = proxy.access_log(1).await;
    let line = fields(&log[0]);
    let expected = [
        ("remote_addr", "127.0.0.1"),
        ("remote_user", "-"),
        ("request", "POST /a%20b?c=d HTTP/1.1"),
        ("status", "200"),
        ("body_bytes_sent", &reply.body.len().to_string()),
        ("referer", "https://example.org/"),
        ("user_agent", "tests/1.0 (x)"),
        ("request_length", &request.to_bytes().len().to_string()),
        ("upstream_name", "default-app-80"),
        ("alternative_name", ""),
        ("upstream_addr", &app.address().to_string()),
        ("upstream_length", &reply.body.len().to_string()),
        ("upstream_status", "200"),
        ("request_id", &reply.echo().headers["x-request-id"]),
    ];
    for (name, value) in expected {
        assert_eq!(&line[name], value, "{name} in {}", log[0]);
    }
}

#[tokio::test]
async fn what_no_ingress_claims_is_logged_on_request() {
    let proxy = lodesman().setting("enable-access-log-for-default-backend", "true").start().await;
    assert_eq!(proxy.get("/lost").await.status, 404);
    let log = proxy.access_log(1).await;
    let line = fields(&log[0]);
    assert_eq!((&line["request"], &line["status"]), ("GET /lost HTTP/1.1", "404"));
}

#[tokio::test]
async fn a_line_can_name_the_connection_and_the_address_that_it_came_to() {
    let app = Backend::echo("app");
    let format = "$server_addr $connection $connection_requests";
    let proxy = in_front_of(&app).workers(2).setting("log-format-upstream", format).start().await;
    let mut clients = [proxy.client().await, proxy.tls_client(Protocol::Http2).await];
    for client in [0, 1, 0] {
        clients[client].send(&Request::get("/")).await;
    }
    let mut by_connection = BTreeMap::<u64, Vec<String>>::new();
    for line in proxy.access_log(3).await {
        let (serial, nth) = line.strip_prefix("127.0.0.1 ").unwrap().split_once(' ').unwrap();
        by_connection.entry(serial.parse().unwrap()).or_default().push(nth.into());
    }
    let mut requests = Vec::from_iter(by_connection.into_values());
    requests.sort();
    assert_eq!(requests, [&["1"][..], &["1", "2"]]);
}

#[tokio::test]
async fn a_reply_of_the_proxys_own_has_dashes_for_the_upstream() {
    let proxy = lodesman().with(&Ingress::to("missing")).start().await;
    proxy.tls_client(Protocol::Http2).await.send(&Request::get("/")).await;
    let log = proxy.access_log(1).await;
    let line = fields(&log[0]);
    assert_eq!((&line["request"], &line["status"]), ("GET / HTTP/2.0", "503"));
    for name in ["referer", "user_agent", "upstream_addr", "upstream_time", "upstream_status"] {
        assert_eq!(&line[name], "-", "{name}");
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_is_logged_and_counted_as_499() {
    let (app, mut accepted) = Backend::named("app").manual();
    let proxy = in_front_of(&app).start().await;
    let mut client = proxy.wire().await;
    client.send(Request::get("/").to_bytes()).await;
    let mut backend = accepted.next_request().await;
    drop(client);
    assert_eq!(backend.until_closed().await, "");
    assert_eq!(&fields(&proxy.access_log(1).await[0])["status"], "499");
    eventually_counts(&proxy, &[("status", "499")], 1.0).await;
}

#[tokio::test]
async fn retries_make_lists_of_the_upstream_fields() {
    let (closed, healthy) = (Port::reserve(), Backend::echo("healthy"));
    let service = Service::new("app").endpoint(closed.address()).endpoint(healthy.address());
    let proxy = lodesman().with(&service).with(&Ingress::to("app")).start().await;
    for _ in 0..2 {
        proxy.get("/").await;
    }
    let log = proxy.access_log(2).await;
    let mut lines = log.iter().map(|line| fields(line));
    let retried = lines.find(|line| &line["upstream_status"] == "502, 200").expect("a retry");
    assert_eq!(retried["upstream_addr"], format!("{}, {}", closed.address(), healthy.address()));
    assert_eq!(&retried["status"], "200");
}

#[tokio::test]
async fn the_upstream_name_is_the_chosen_services() {
    let (old, new) = (Backend::echo("old"), Backend::echo("new"));
    let proxy = lodesman().with(&old).with(&new).with(&release("new: 1, old: 0")).start().await;
    assert_eq!(proxy.get("/").await.outcome(), "new");
    assert_eq!(&fields(&proxy.access_log(1).await[0])["upstream_name"], "default-new-80");
}

#[tokio::test]
async fn a_client_cannot_break_out_of_a_quoted_field() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    proxy.send(&Request::get("/").header("User-Agent", "a\" \\\té")).await;
    assert_eq!(&fields(&proxy.access_log(1).await[0])["user_agent"], r"a\x22 \x5C\x09\xC3\xA9");
}

#[tokio::test]
async fn stdout_holds_a_line_per_request_but_none_for_probes_or_unknown_hosts() {
    let app = Backend::echo("app");
    let mut proxy = in_front_of(&app).workers(2).start().await;
    for _ in 0..50 {
        proxy.get("/").await;
    }
    proxy.send(&Request::get("/").host("example.org")).await;
    proxy.stop().await;
    let log = proxy.process.stdout();
    let statuses: Vec<_> = log.lines().map(|line| fields(line)["status"].to_owned()).collect();
    assert_eq!(statuses, ["200"; 50]);
}

#[tokio::test]
async fn disable_access_log_leaves_stdout_empty() {
    let app = Backend::echo("app");
    let mut proxy = in_front_of(&app).setting("disable-access-log", "true").start().await;
    assert_eq!(proxy.get("/").await.outcome(), "app");
    proxy.stop().await;
    assert_eq!(proxy.process.stdout(), "");
}

fn fields(line: &str) -> Captures<'_> {
    static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
        let list = |name: &str, item: &str| format!("(?<{name}>(?:{item}|-)(?:, (?:{item}|-))*)");
        let fields = [
            r"(?<remote_addr>\S+) - (?<remote_user>\S+)",
            r"\[\d\d/[A-Z][a-z]{2}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}\]",
            r#""(?<request>[^"]*)" (?<status>\d{3}) (?<body_bytes_sent>\d+)"#,
            r#""(?<referer>[^"]*)" "(?<user_agent>[^"]*)""#,
            r"(?<request_length>\d+) \d+\.\d{3}",
            r"\[(?<upstream_name>[^\]]*)\] \[(?<alternative_name>[^\]]*)\]",
            &list("upstream_addr", r"\S+:\d+"),
            &list("upstream_length", r"\d+"),
            &list("upstream_time", r"\d+\.\d{3}"),
            &list("upstream_status", r"\d{3}"),
            r"(?<request_id>\S+)",
        ];
        Regex::new(&format!("^{}$", fields.join(" "))).unwrap()
    });
    FORMAT.captures(line).unwrap_or_else(|| panic!("not in the access log's format: {line}"))
}
