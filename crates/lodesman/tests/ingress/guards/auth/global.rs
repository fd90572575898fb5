//! Tests the `global-auth-*` keys and `no-auth-locations`.

use lodesman_testkit::{Backend, ConfigMap};

use super::*;
use crate::lodesman;

#[tokio::test]
async fn global_auth_guards_each_route_without_an_auth_url_of_its_own() {
    let (app, global, own) = (Backend::echo("app"), Witness::start(), Witness::start());
    let keys = [
        ("global-auth-url", &*global.url("/check")),
        ("global-auth-method", "HEAD"),
        ("global-auth-signin", "https://sso.test/"),
        ("global-auth-signin-redirect-param", "back"),
        ("global-auth-response-headers", "X-User"),
        ("global-auth-request-redirect", "/home"),
        ("global-auth-always-set-cookie", "true"),
        ("global-auth-cache-key", "$http_authorization"),
        ("global-auth-cache-duration", "204 1h"),
        ("global-auth-snippet", "proxy_set_header X-Site $host;"),
    ];
    let builder = keys.iter().fold(lodesman(), |builder, (key, value)| builder.setting(key, value));
    let proxy = (builder.with(&app).with(&site("a", &[])))
        .with(&site("own", &[("auth-url", &own.url("/"))]))
        .with(&site("out", &[("enable-global-auth", "false")]))
        .start()
        .await;
    let reply = proxy.send(&get("a", "/")).await;
    assert_eq!(reply.header("location").unwrap(), "https://sso.test/?back=http://a.test%2F");
    let asked = global.last().await;
    assert_eq!((&*asked.method, &*asked.target), ("HEAD", "/check"));
    let told =
        ["x-auth-request-redirect", "x-site"].map(|name| lines(&asked.headers, name).concat());
    assert_eq!(told, ["/home", "a.test"]);
    let reply = proxy.send(&judged("a", 403).header("want-header", "set-cookie=s=1")).await;
    assert_eq!((reply.status, reply.header("set-cookie").as_deref()), (403, Some("s=1")));
    for verdict in [204, 403] {
        let request = judged("a", verdict).header("authorization", "t");
        let echo = proxy.send(&request.header("want-header", "x-user=ann")).await.echo();
        assert_eq!(echo.header("x-user"), Some("ann"));
    }
    assert_eq!(proxy.send(&get("unclaimed", "/")).await.status, 302);

    let before = global.count();
    assert_eq!(proxy.send(&get("own", "/")).await.status, 401);
    assert_eq!(proxy.send(&get("out", "/")).await.outcome(), "app");
    assert_eq!(proxy.send(&get("unclaimed", "/healthz")).await.status, 200);
    assert_eq!((global.count(), own.count()), (before, 1));
}

#[tokio::test]
async fn a_bad_global_auth_url_closes_every_route() {
    let app = Backend::echo("app");
    let builder = lodesman().setting("global-auth-url", "auth/check");
    let proxy = builder.with(&app).with(&site("a", &[])).start().await;
    assert_eq!(proxy.send(&get("a", "/")).await.status, 503);
    proxy.eventually_reports("global-auth-url").await;
}

#[tokio::test]
async fn listed_rules_need_no_authentication_and_lead_to_no_others() {
    const ACME: &str = "/.well-known/acme-challenge/token";
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let server = [("auth-url", &*auth.url("/")), ("auth-response-headers", "X-User")];
    let paths = |ingress: Ingress| ingress.prefix(ACME, "app").prefix("/public", "app");
    let proxy = (lodesman().setting("hsts", "true").with(&app).with(&users(ANN)))
        .with(&paths(site("a", &[BASIC, server].concat())))
        .with(&paths(site(
            "far",
            &[("allowlist-source-range", "192.0.2.0/24"), BASIC[0], BASIC[1]],
        )))
        .with(&site("ruleless", &BASIC))
        .start()
        .await;
    let echo = proxy.send(&get("a", ACME).header("x-user", "forged")).await.echo();
    assert_eq!(echo.header("x-user"), None);
    for (site, target, expected) in
        [("a", "/public", 401), ("far", ACME, 403), ("ruleless", ACME, 401)]
    {
        assert_eq!(proxy.send(&get(site, target)).await.status, expected, "{site} {target}");
    }

    proxy.apply(&ConfigMap::default().set("no-auth-locations", "/other, /public"));
    proxy.eventually_answers(&get("a", "/public/x"), "app").await;
    assert_eq!(proxy.send(&get("a", ACME)).await.status, 401);
    for target in
        ["/admin/../public", "/public/../admin", "/admin/..%2Fpublic", "/public/..;/admin"]
    {
        assert!(matches!(proxy.send(&get("a", target)).await.status, 400 | 401), "{target}");
    }

    proxy.apply(&ConfigMap::default().set("no-auth-locations", ""));
    proxy.eventually_answers(&get("a", "/public"), "401").await;
    assert_eq!(proxy.send(&get("a", ACME)).await.status, 401);
}
