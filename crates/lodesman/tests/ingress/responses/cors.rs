//! Tests `enable-cors` and the `cors-*` annotations.

use lodesman_testkit::{Reply, Request};

use crate::obedient::{obedient, sites, to};

const ON: (&str, &str) = ("enable-cors", "true");

#[tokio::test]
async fn each_annotation_sets_its_header_on_preflights_and_on_responses() {
    let app = obedient("app");
    let custom = [
        ON,
        ("cors-allow-methods", "GET,\n PURGE"),
        ("cors-allow-headers", "X-Token"),
        ("cors-expose-headers", "*, X-Total"),
        ("cors-allow-credentials", "false"),
        ("cors-max-age", "600"),
    ];
    let wildcard = [ON, ("cors-allow-headers", "*")];
    let hosts = [("plain", &[ON][..]), ("custom", &custom), ("star", &wildcard), ("off", &[])];
    let proxy = sites(&app, &hosts).start().await;
    let headers = "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization";
    let usual = ["*", "true", "GET, PUT, POST, DELETE, PATCH, OPTIONS", headers, "", "1728000"];
    let custom = ["*", "", "GET, PURGE", "X-Token", "*, X-Total", "600"];
    for (host, expected) in [("plain", usual), ("custom", custom), ("star", usual)] {
        let before = app.requests();
        let reply = proxy.send(&preflight(host, "https://ui.test")).await;
        assert_eq!((reply.status, app.requests()), (204, before), "{host}");
        assert_eq!(granted(&reply), expected, "{host}");
        let own = to(host).header("reply-access-control-allow-origin", "https://old.test");
        assert_eq!(granted(&proxy.send(&own.header("x-status", "500")).await), expected, "{host}");
    }
    let reply = proxy.send(&preflight("off", "https://ui.test")).await;
    assert_eq!((reply.status, granted(&reply).concat()), (200, String::new()));
}

#[tokio::test]
async fn only_listed_origins_are_granted_and_a_bad_entry_grants_none() {
    let app = obedient("app");
    let listed = [ON, ("cors-allow-origin", "https://ui.test:8443, https://*.shop.test, ui.test")];
    let broken = [ON, ("cors-allow-origin", "https://ui.test/")];
    let proxy = sites(&app, &[("listed", &listed), ("broken", &broken)]).start().await;
    for (host, origin, is_granted) in [
        ("listed", "https://ui.test:8443", true),
        ("listed", "https://EU.shop.test", true),
        ("listed", "https://ui.test", false),
        ("listed", "https://a.eu.shop.test", false),
        ("listed", "https://ui.test:8443.evil.test", false),
        ("listed", "null", false),
        ("broken", "https://ui.test", false),
    ] {
        let reply = proxy.send(&preflight(host, origin)).await;
        let expected = if is_granted { (204, origin) } else { (200, "") };
        assert_eq!((reply.status, &*granted(&reply)[0]), expected, "{host} {origin}");
        assert_eq!(reply.header("vary").as_deref(), Some("Origin"));
    }
    proxy.eventually_reports("\"ui.test\" is skipped").await;
}

#[tokio::test]
async fn origins_that_the_risk_level_refuses_do_not_turn_into_any() {
    let (app, listed) = (obedient("app"), [ON, ("cors-allow-origin", "https://ui.test")]);
    let proxy = sites(&app, &[("a", &listed)]).setting("annotations-risk-level", "Low");
    let reply = proxy.start().await.send(&preflight("a", "https://evil.test")).await;
    assert_eq!(granted(&reply)[0], "");
}

#[tokio::test]
async fn a_preflight_is_answered_before_guards_and_redirects_but_not_on_a_closed_route() {
    let app = obedient("app");
    let hosts = [
        ("guarded", &[ON, ("allowlist-source-range", "192.0.2.0/24")][..]),
        ("moved", &[ON, ("permanent-redirect", "https://new.test")]),
        ("secure", &[ON, ("force-ssl-redirect", "true")]),
        ("closed", &[ON, ("allowlist-source-range", "nonsense")]),
    ];
    let proxy = sites(&app, &hosts).start().await;
    for ((host, _), expected) in hosts.iter().zip([(204, 403), (204, 301), (204, 308), (503, 503)])
    {
        let (first, second) = (preflight(host, "https://ui.test"), to(host));
        let (first, second) = (proxy.send(&first).await, proxy.send(&second).await);
        assert_eq!((first.status, second.status), expected, "{host}");
        assert_eq!(granted(&second)[0], "*", "a page has to be able to read the refusal");
    }
    assert_eq!(app.requests(), 0);
}

fn preflight(host: &str, origin: &str) -> Request {
    Request::new("OPTIONS", "/").host(&format!("{host}.test")).header("Origin", origin)
}

fn granted(reply: &Reply) -> [String; 6] {
    [
        "allow-origin",
        "allow-credentials",
        "allow-methods",
        "allow-headers",
        "expose-headers",
        "max-age",
    ]
    .map(|name| reply.header(&format!("access-control-{name}")).unwrap_or_default())
}
