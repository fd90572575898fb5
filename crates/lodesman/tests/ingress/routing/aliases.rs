//! Tests `server-alias` and `from-to-www-redirect`, and the ports and exceptions in redirects.

use lodesman_testkit::{Backend, Certificate, Ingress, Request, Secret, presented};

use crate::{
    Switch, lodesman,
    obedient::{site, sites, to},
};

const WWW: (&str, &str) = ("from-to-www-redirect", "true");

#[tokio::test]
async fn an_alias_leads_to_all_of_its_host_with_its_guards() {
    let (app, other) = (Backend::echo("app"), Backend::echo("other"));
    let names = r"B.test, *.any.test shop.*, ~^pr-\d+\.test$, own.test, one.wild.test, *.test.x";
    let elsewhere = |name: &str, host: &str| Ingress::new(name).host(host).prefix("/", "other");
    let admin = Ingress::new("admin").host("a.test").prefix("/admin", "app");
    let proxy = sites(&app, &[("a", &[("server-alias", names)])])
        .with(&admin.annotation("allowlist-source-range", "192.0.2.1"))
        .with(&elsewhere("own", "own.test"))
        .with(&elsewhere("wild", "*.wild.test"))
        .with(&elsewhere("deep", "*.deep.any.test"))
        .with(&other);
    let proxy = proxy.start().await;
    for host in
        ["b.test", "x.any.test", "x.y.any.test", "shop.co.uk", "pr-12.test", "one.wild.test"]
    {
        assert_eq!(proxy.send(&Request::get("/").host(host)).await.echo().service, "app", "{host}");
        assert_eq!(proxy.send(&Request::get("/admin").host(host)).await.status, 403, "{host}");
    }
    for (host, outcome) in [
        ("own", "other"),
        ("two.wild", "other"),
        ("x.deep.any", "other"),
        ("any", "404"),
        ("pr-x", "404"),
    ] {
        assert_eq!(proxy.send(&to(host)).await.outcome(), outcome, "{host}");
    }
    proxy.eventually_reports("own.test has rules of its own").await;

    proxy.delete(&elsewhere("own", "own.test"));
    proxy.eventually_answers(&to("own"), "app").await;
    proxy.apply(&site("a", &[]));
    proxy.eventually_answers(&to("b"), "404").await;
}

#[tokio::test]
async fn an_alias_with_a_leading_dot_is_the_name_and_all_below_it() {
    let app = Backend::echo("app");
    let proxy = sites(&app, &[("a", &[("server-alias", ".b.test")])]).start().await;
    for (host, outcome) in [("b", "app"), ("x.y.b", "app"), ("xb", "404")] {
        assert_eq!(proxy.send(&to(host)).await.outcome(), outcome, "{host}");
    }
}

#[tokio::test]
async fn further_names_get_the_hosts_certificate_if_it_covers_them() {
    let (app, certificate) =
        (Backend::echo("app"), Certificate::covering(&["a.test", "b.test", "www.a.test"]));
    let ingress = site("a", &[("server-alias", "b.test,c.test"), WWW]).tls("a");
    let proxy = sites(&app, &[]).with(&ingress).with(&Secret::tls("a", &certificate)).start().await;
    for (name, is_covered) in [("b.test", true), ("www.a.test", true), ("c.test", false)] {
        let is_shown = presented(proxy.https_address(), name).await == certificate.der();
        assert_eq!(is_shown, is_covered, "{name}");
    }
    assert_eq!(proxy.send(&to("a")).await.status, 308);
    assert_eq!(proxy.send(&to("b")).await.header("location").as_deref(), Some("https://b.test"));
    assert_eq!(proxy.send(&to("c")).await.outcome(), "app");
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.series("nginx_ingress_controller_ssl_expire_time_seconds").len(), 1);
}

#[tokio::test]
async fn the_www_twin_redirects_unless_it_has_rules_of_its_own() {
    let app = Backend::echo("app");
    let hosts = [("a", &[WWW][..]), ("www.b", &[WWW]), ("c", &[WWW]), ("www.c", &[]), ("d", &[])];
    let proxy = sites(&app, &hosts).setting("http-redirect-code", "301");
    let proxy = proxy.setting("use-forwarded-headers", "true").start().await;
    for (request, location) in [
        (Request::get("/x?y=1").host("www.a.test"), "http://a.test/x?y=1"),
        (Request::get("/x/").host("b.test:8080"), "http://www.b.test:8080/x"),
        (to("www.a").header("X-Forwarded-Proto", "https"), "https://a.test"),
    ] {
        let reply = proxy.send(&request).await;
        assert_eq!((reply.status, reply.header("location").as_deref()), (301, Some(location)));
    }
    for (host, outcome) in [("a", "app"), ("www.b", "app"), ("www.c", "app"), ("www.d", "404")] {
        assert_eq!(proxy.send(&to(host)).await.outcome(), outcome, "{host}");
    }
}

#[tokio::test]
async fn redirects_name_the_listeners_port_when_asked_to() {
    let app = Backend::echo("app");
    for switch in Switch::BOTH {
        let secure = site("a", &[("force-ssl-redirect", "true")]);
        let moved = site("b", &[("permanent-redirect", "/new"), ("use-port-in-redirects", "true")]);
        let proxy = switch.set(secure, "use-port-in-redirects", "true");
        let proxy = proxy.with(&moved).with(&app).start().await;
        let (http, https) = (proxy.http_address().port(), proxy.https_address().port());
        for (host, location) in
            [("a", format!("https://a.test:{https}")), ("b", format!("http://b.test:{http}/new"))]
        {
            assert_eq!(proxy.send(&to(host)).await.header("location"), Some(location));
        }
    }
}

#[tokio::test]
async fn the_listed_rules_are_not_redirected_to_https() {
    let (app, acme) = (Backend::echo("app"), "/.well-known/acme-challenge");
    let ingress = site("a", &[("force-ssl-redirect", "true")]).prefix("/open/a", "app");
    let proxy = sites(&app, &[]).with(&ingress.prefix(acme, "app"));
    let proxy = proxy.setting("no-tls-redirect-locations", "/x, /open").start().await;
    for (path, status) in [("/open/a", 200), ("/open/b", 308), (acme, 308)] {
        assert_eq!(proxy.send(&Request::get(path).host("a.test")).await.status, status, "{path}");
    }
}

#[tokio::test]
async fn the_www_redirect_names_a_trusted_proxys_port_unless_it_is_the_usual_one() {
    let app = Backend::echo("app");
    let ingress = Ingress::new("app").host("shop.test").prefix("/", "app");
    let proxy = (lodesman().with(&app).with(&ingress.annotation("from-to-www-redirect", "true")))
        .setting("use-forwarded-headers", "true")
        .start()
        .await;
    for (port, location) in [("8443", "https://shop.test:8443/a"), ("443", "https://shop.test/a")] {
        let request = Request::get("/a").host("www.shop.test");
        let request = request.header("x-forwarded-proto", "https").header("x-forwarded-port", port);
        assert_eq!(proxy.send(&request).await.header("location").as_deref(), Some(location));
    }
}
