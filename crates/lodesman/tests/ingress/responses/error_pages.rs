//! Tests `custom-http-errors`, and how the metrics count an error that a page has replaced.

use lodesman_testkit::{Backend, Ingress, Lodesman, Port, Request, Service, eventually_equals};

use crate::obedient::{obedient, site, sites, to};

const PAGES: (&str, &str) = ("default-backend", "pages");
const LISTED: (&str, &str) = ("custom-http-errors", "401, 403,404,500,502");

#[tokio::test]
async fn a_listed_status_gets_its_page_from_the_right_service() {
    let (app, pages, global) = (obedient("app"), Backend::echo("pages"), Backend::echo("global"));
    let denied = ("allowlist-source-range", "192.0.2.1");
    let hosts = [
        ("own", &[LISTED, PAGES][..]),
        ("no-service", &[LISTED]),
        ("empty-service", &[LISTED, ("default-backend", "missing")]),
        ("no-list", &[PAGES]),
        ("spared", &[LISTED, PAGES, ("disable-proxy-intercept-errors", "true")]),
        ("denied", &[LISTED, PAGES, denied, ("disable-proxy-intercept-errors", "true")]),
        ("closed", &[("custom-http-errors", "503"), PAGES, ("allowlist-source-range", "x")]),
    ];
    let proxy = sites(&app, &hosts).with(&pages).with(&global).setting("custom-http-errors", "418");
    let proxy = proxy.argument("--default-backend-service=default/global").start().await;
    for (host, status, outcome) in [
        ("own", "404", "pages"),
        ("own", "410", "410"),
        ("own", "418", "418"),
        ("no-service", "404", "global"),
        ("empty-service", "404", "global"),
        ("no-list", "404", "404"),
        ("no-list", "418", "global"),
        ("spared", "404", "404"),
        ("denied", "200", "pages"),
        ("closed", "200", "503"),
    ] {
        let reply = proxy.send(&to(host).header("x-status", status)).await;
        assert_eq!(reply.outcome(), outcome, "{host} {status}");
    }
}

#[tokio::test]
async fn the_page_service_is_told_whose_error_it_covers() {
    let (app, pages) = (obedient("app"), Backend::echo("pages"));
    let annotations = [LISTED, PAGES, ("upstream-vhost", "inner"), ("rewrite-target", "/new")];
    let proxy = sites(&app, &[("a", &annotations)]).with(&pages).start().await;
    let request = Request::post("/cart?id=1").host("a.test").body("order");
    let request = request.header("x-status", "401").header("Accept", "application/json");
    let request = request.header("X-Code", "200").header("reply-www-authenticate", "Bearer");
    let reply = proxy.send(&request).await;
    assert_eq!(reply.header("www-authenticate").as_deref(), Some("Bearer"));
    let echo = reply.echo();
    assert_eq!((&*echo.method, &*echo.target, echo.body_bytes), ("POST", "/?id=1", 0));
    for (name, value) in [
        ("host", "a.test"),
        ("x-code", "401"),
        ("x-format", "application/json"),
        ("x-original-uri", "/cart?id=1"),
        ("x-namespace", "default"),
        ("x-ingress-name", "a"),
        ("x-service-name", "app"),
        ("x-service-port", "80"),
    ] {
        assert_eq!(echo.header(name), Some(value), "{name}");
    }
}

#[tokio::test]
async fn without_a_page_the_status_stays_and_the_backends_text_does_not() {
    let (app, dead) = (obedient("app"), Port::reserve());
    let proxy = sites(&app, &[("none", &[LISTED]), ("dead", &[LISTED, PAGES]), ("global", &[])])
        .with(&Service::new("pages").endpoint(dead.address()))
        .setting("custom-http-errors", "500")
        .setting("disable-proxy-intercept-errors", "true");
    let proxy = proxy.start().await;
    for (host, is_replaced) in [("none", true), ("dead", true), ("global", false)] {
        let reply = proxy.send(&to(host).header("x-status", "500")).await;
        assert_eq!(
            (reply.status, reply.body.starts_with(b"<!doctype")),
            (500, is_replaced),
            "{host}"
        );
    }
}

#[tokio::test]
async fn metrics_and_the_log_show_what_the_chosen_service_answered() {
    let (app, pages, dead) = (obedient("app"), Backend::echo("pages"), Port::reserve());
    let down = Ingress::new("down").host("down.test").prefix("/", "down");
    let proxy = sites(&app, &[("a", &[LISTED, PAGES])])
        .with(&down.annotation(LISTED.0, LISTED.1).annotation(PAGES.0, PAGES.1))
        .with(&Service::new("down").endpoint(dead.address()))
        .with(&pages)
        .setting("log-format-upstream", "$status $upstream_status $upstream_addr");
    let proxy = proxy.start().await;
    for (host, status) in [("a", "500"), ("a", "404"), ("down", "200")] {
        assert_eq!(proxy.send(&to(host).header("x-status", status)).await.outcome(), "pages");
    }
    let log = proxy.access_log(3).await;
    assert!(log.contains(&format!("200 500 {}", app.address())), "{log:?}");
    for (service, expected) in [("app", (2.0, 1.0)), ("down", (1.0, 1.0)), ("pages", (0.0, 0.0))] {
        eventually_counts(&proxy, service, expected).await;
    }
    let by_status = async || {
        let metrics = proxy.metrics().await;
        let count =
            |status| metrics.sum("nginx_ingress_controller_requests", &[("status", status)]);
        ["200", "404", "500", "502"].map(count)
    };
    eventually_equals("requests by status", [0.0, 1.0, 1.0, 1.0], by_status).await;
}

#[tokio::test]
async fn neither_a_broken_page_nor_a_client_that_leaves_changes_the_counts() {
    let (app, (pages, mut accepted)) = (obedient("app"), Backend::named("pages").manual());
    let proxy = sites(&app, &[]).with(&site("a", &[LISTED, PAGES])).with(&pages).start().await;

    let mut client = proxy.wire().await;
    client.send(to("a").header("x-status", "404").to_bytes()).await;
    let mut page = accepted.next_request().await;
    page.send("HTTP/1.1 500 Oops\r\nContent-Length: 9\r\n\r\ncut").await;
    drop(page);
    client.until_closed().await;
    eventually_counts(&proxy, "app", (1.0, 0.0)).await;

    let mut client = proxy.wire().await;
    client.send(to("a").header("x-status", "500").to_bytes()).await;
    let _page = accepted.next_request().await;
    drop(client);
    eventually_counts(&proxy, "app", (2.0, 1.0)).await;
}

/// The Service's requests and errors.
async fn eventually_counts(proxy: &Lodesman, service: &str, expected: (f64, f64)) {
    let observe = async || {
        let metrics = proxy.metrics().await;
        let sum = |name| metrics.sum(name, &[("service", service)]);
        (sum("lodesman_service_requests_total"), sum("lodesman_service_errors_total"))
    };
    eventually_equals(service, expected, observe).await;
}
