//! Tests that a route closes when its guard cannot be honoured. Other bad annotations are only
//! reported.

use lodesman_testkit::{Backend, HOST, Ingress, Protocol, Request};

use crate::{in_front_of, lodesman};

#[tokio::test]
async fn a_guard_that_cannot_be_honoured_closes_its_route_and_no_other() {
    let app = Backend::echo("app");
    let guards: &[&[(&str, &str)]] = &[
        &[("auth-type", "basic"), ("auth-secret", "missing")],
        &[("auth-url", "auth/check")],
        &[("auth-tls-secret", "default/missing")],
        &[("allowlist-source-range", "203.0.113.0/42")],
        &[("whitelist-source-range", "203.0.113.0/42")],
        &[("denylist-source-range", "localhost")],
        &[("modsecurity-snippet", "SecRuleEngine On"), ("enable-modsecurity", "true")],
        &[("configuration-snippet", "access_by_lua_block { check() }")],
        &[("server-snippet", "access_by_lua_block { check() }")],
    ];
    let host = |guard: &[(&str, &str)]| format!("{}.example.com", guard[0].0);
    let mut builder = in_front_of(&app);
    for guard in guards {
        let open = Ingress::new(guard[0].0).host(&host(guard)).prefix("/", "app");
        let annotate = |ingress: Ingress, &(name, value)| ingress.annotation(name, value);
        builder = builder.with(&guard.iter().fold(open, annotate));
    }
    let proxy = builder.start().await;
    for guard in guards {
        let request = Request::get("/").host(&host(guard));
        assert_eq!(proxy.send(&request).await.status, 503, "{guard:?}");
        let mut client = proxy.tls_client(Protocol::Http2).await;
        assert_eq!(client.send(&request).await.status, 503, "{guard:?} over TLS");
        proxy.eventually_reports(guard[0].0).await;
    }
    assert_eq!(app.requests(), 0);
    assert_eq!(proxy.get("/").await.outcome(), "app");
}

#[tokio::test]
async fn no_spelling_of_a_path_or_host_gets_round_a_closed_route() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).with(&closed("/admin")).start().await;
    for target in ["/admin", "/admin/x", "/admin?x"] {
        assert_eq!(proxy.get(target).await.status, 503, "{target}");
    }
    let respelt = Request::get("/admin").host(&format!("{}.:80", HOST.to_uppercase()));
    assert_eq!(proxy.send(&respelt).await.status, 503);
    // Raw and normalised, these lead to different routes, and backends differ in which they follow.
    for target in [
        "/admin/..%2Fpublic",
        "/admin/../public",
        "/public/..;/admin",
        "/admin;a/x",
        "/public/..\\admin",
    ] {
        assert_eq!(proxy.get(target).await.status, 400, "{target}");
    }
    for target in ["/%61dmin", "//admin", "/public/../admin"] {
        assert!(matches!(proxy.get(target).await.status, 400 | 503), "{target}");
    }
    assert_eq!(app.requests(), 0);
    assert_eq!(proxy.get("/public;jsessionid=1").await.outcome(), "app");
}

#[tokio::test]
async fn a_canary_does_not_open_a_closed_route() {
    let (app, next) = (Backend::echo("app"), Backend::echo("next"));
    let canary =
        Ingress::to("next").annotation("canary", "true").annotation("canary-weight", "100");
    let proxy = lodesman().with(&app).with(&next).with(&closed("/")).with(&canary).start().await;
    assert_eq!(proxy.get("/").await.status, 503);
}

#[tokio::test]
async fn an_empty_allow_list_or_a_misspelt_guard_closes_its_route() {
    let app = Backend::echo("app");
    let (allow, here) = ("allowlist-source-range", "127.0.0.1");
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[(allow, "")], "503"),
        (&[("whitelist-source-range", " ")], "503"),
        (&[(allow, ""), ("whitelist-source-range", here)], "app"),
        (&[("denylist-source-range", "")], "app"),
        (&[("whitelist-source-ranges", here)], "503"),
        (&[("allowlist_source_range", here)], "503"),
        (&[("Auth-URI", "http://auth.invalid/")], "503"),
        (&[("auth-tls-secert", "ca")], "503"),
        (&[("nginx.ingres.kubernetes.io/allowlist-source-range", here)], "503"),
        (&[("allow-source-range", here)], "app"),
    ];
    let mut builder = in_front_of(&app);
    for (index, (annotations, _)) in cases.iter().enumerate() {
        let name = format!("site-{index}");
        let annotate = |ingress: Ingress, &(name, value)| ingress.annotation(name, value);
        let open = Ingress::new(&name).host(&name).prefix("/", "app");
        builder = builder.with(&annotations.iter().fold(open, annotate));
    }
    let proxy = builder.start().await;
    for (index, (annotations, outcome)) in cases.iter().enumerate() {
        let request = Request::get("/").host(&format!("site-{index}"));
        assert_eq!(proxy.send(&request).await.outcome(), *outcome, "{annotations:?}");
    }
    proxy.eventually_reports("did you mean `whitelist-source-range`?").await;
}

#[tokio::test]
async fn an_unknown_annotation_is_reported_and_its_route_still_serves() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").annotation("proxy-body-sise", "8m");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    proxy.eventually_reports("proxy-body-sise").await;
    assert_eq!(proxy.get("/").await.outcome(), "app");
}

fn closed(path: &str) -> Ingress {
    Ingress::new("closed")
        .prefix(path, "app")
        .annotation("enable-modsecurity", "true")
        .annotation("modsecurity-snippet", "SecRuleEngine On")
}
