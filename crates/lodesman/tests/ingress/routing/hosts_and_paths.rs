//! Tests hosts, paths, rewrites and default backends, beyond the scenarios in `tests/cases`.

use lodesman_testkit::{Backend, HOST, Ingress, Request, Service};

use crate::{in_front_of, lodesman};

#[tokio::test]
async fn a_chosen_host_does_not_fall_through_to_wildcard_or_hostless_rules() {
    let [exact, wildcard, hostless] = ["exact", "wildcard", "hostless"].map(Backend::echo);
    let proxy = lodesman()
        .with(&exact)
        .with(&wildcard)
        .with(&hostless)
        .with(&Ingress::new("exact").prefix("/only", "exact"))
        .with(&Ingress::to("wildcard").host("*.example.com"))
        .with(&Ingress::to("hostless").any_host())
        .start()
        .await;
    let expectations = [
        (HOST, "/only", "exact"),
        ("APP.example.com.:8080", "/only", "exact"),
        (HOST, "/other", "404"),
        ("shop.example.com", "/other", "wildcard"),
        ("a.b.example.com", "/other", "hostless"),
        ("[::1]:8080", "/other", "hostless"),
    ];
    for (host, path, outcome) in expectations {
        let reply = proxy.send(&Request::get(path).host(host)).await;
        assert_eq!(reply.outcome(), outcome, "{host}{path}");
    }
}

#[tokio::test]
async fn the_normalised_path_picks_the_route_and_the_backend_gets_the_raw_one() {
    let (app, api) = (Backend::echo("app"), Backend::echo("api"));
    let ingress = Ingress::to("app").prefix("/api/v1", "api");
    let proxy = lodesman().with(&app).with(&api).with(&ingress).start().await;
    let expectations = [
        ("/%61pi/v1", "api"),
        ("/api%2Fv1/x", "api"),
        ("//api///v1", "api"),
        ("/other/../api/./v1?q=/../", "api"),
        ("/api/v1/%2e%2e/v2", "app"),
        ("/api/v1x", "app"),
    ];
    for (target, service) in expectations {
        let echo = proxy.get(target).await.echo();
        assert_eq!((&*echo.service, &*echo.target), (service, target));
    }
}

#[tokio::test]
async fn a_path_above_the_root_with_a_nul_or_with_a_bad_escape_gives_400() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    for target in ["/..", "/a/../../b", "/%2e%2e/a", "/a%00", "/a%zz", "/a%2"] {
        assert_eq!(proxy.get(target).await.status, 400, "{target}");
    }
    assert_eq!(app.requests(), 0);
}

#[tokio::test]
async fn an_absolute_target_is_routed_by_its_own_host() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let request = Request::get(&format!("http://{HOST}/page?q")).host("example.org");
    let echo = proxy.send(&request).await.echo();
    assert_eq!((echo.host.as_deref(), &*echo.target), (Some(HOST), "/page?q"));
}

#[tokio::test]
async fn a_rewrite_replaces_the_whole_path_escapes_it_again_and_sends_the_prefix() {
    let app = Backend::echo("app");
    let captures = Ingress::new("captures")
        .path("ImplementationSpecific", "/shop(/|$)(.*)", "app")
        .annotation("rewrite-target", "/$2")
        .annotation("x-forwarded-prefix", "/shop");
    let whole = Ingress::new("whole").prefix("/app", "app").annotation("rewrite-target", "/");
    let proxy = lodesman().with(&app).with(&captures).with(&whole).start().await;
    let expectations = [
        ("/shop/cart?id=1", "/cart?id=1", Some("/shop")),
        ("/shop/a%2Fb%20c%3Fd%25e%0Df", "/a/b%20c%3Fd%25e%0Df", Some("/shop")),
        ("/app/deep/page", "/", None),
    ];
    for (target, rewritten, prefix) in expectations {
        let echo = proxy.get(target).await.echo();
        assert_eq!((&*echo.target, echo.header("x-forwarded-prefix")), (rewritten, prefix));
    }
}

#[tokio::test]
async fn x_forwarded_prefix_is_not_sent_without_a_rewrite() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").annotation("x-forwarded-prefix", "/shop");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    assert_eq!(proxy.get("/").await.echo().header("x-forwarded-prefix"), None);
}

#[tokio::test]
async fn a_rewrite_to_a_url_redirects() {
    let app = Backend::echo("app");
    let ingress = Ingress::new("moved")
        .path("ImplementationSpecific", "/old/(.*)", "app")
        .annotation("rewrite-target", "https://example.org/new/$1");
    let reply = lodesman().with(&app).with(&ingress).start().await.get("/old/page?q=1").await;
    assert_eq!(reply.status, 302);
    assert_eq!(reply.header("location").as_deref(), Some("https://example.org/new/page?q=1"));
}

#[tokio::test]
async fn regex_paths_ignore_case_and_the_longest_is_tried_first() {
    let (short, long) = (Backend::echo("short"), Backend::echo("long"));
    let ingress = Ingress::new("app")
        .path("ImplementationSpecific", "/item/.*", "short")
        .path("ImplementationSpecific", "/item/[0-9]+", "long")
        .annotation("use-regex", "true");
    let proxy = lodesman().with(&short).with(&long).with(&ingress).start().await;
    for (target, outcome) in [("/ITEM/12x", "long"), ("/item/x", "short"), ("/a/item/1", "404")] {
        assert_eq!(proxy.get(target).await.outcome(), outcome, "{target}");
    }
}

#[tokio::test]
async fn a_regex_that_runs_out_of_steps_gives_500_rather_than_another_route() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app")
        .path("ImplementationSpecific", r"/(a|aa)+\1(?=b)", "missing")
        .annotation("use-regex", "true");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    assert_eq!(proxy.get(&format!("/{}cb", "a".repeat(80))).await.outcome(), "500");
    assert_eq!(proxy.get("/aab").await.outcome(), "503");
    assert_eq!(proxy.get("/other").await.outcome(), "app");
}

#[tokio::test]
async fn the_default_backend_annotation_answers_only_while_the_service_is_empty() {
    let (app, sorry) = (Backend::echo("app"), Backend::echo("sorry"));
    let ingress = Ingress::to("app").annotation("default-backend", "sorry");
    let proxy = lodesman().with(&Service::new("app")).with(&sorry).with(&ingress).start().await;
    assert_eq!(proxy.get("/").await.outcome(), "sorry");
    proxy.apply(&app);
    proxy.eventually_answers(&Request::get("/"), "app").await;
}

#[tokio::test]
async fn the_default_backend_annotation_gets_no_path_that_the_ingress_lacks() {
    let (app, sorry) = (Backend::echo("app"), Backend::echo("sorry"));
    let site = |name: &str| {
        let ingress = Ingress::new(name).host(&format!("{name}.test")).prefix("/a", "app");
        ingress.annotation("default-backend", "sorry")
    };
    let proxy = (lodesman().with(&app).with(&sorry).with(&Service::new("empty")))
        .with(&site("plain"))
        .with(&site("pages").annotation("custom-http-errors", "404"))
        .with(&site("own").default_backend("empty"))
        .start()
        .await;
    for (host, outcome) in [("plain.test", "404"), ("pages.test", "404"), ("own.test", "sorry")] {
        assert_eq!(proxy.send(&Request::get("/b").host(host)).await.outcome(), outcome, "{host}");
    }
}

#[tokio::test]
async fn an_ingress_without_rules_catches_every_unknown_host() {
    let (app, rest) = (Backend::echo("app"), Backend::echo("rest"));
    let catch_all = Ingress::new("rest").default_backend("rest");
    let proxy = in_front_of(&app).with(&rest).with(&catch_all).start().await;
    assert_eq!(proxy.get("/").await.outcome(), "app");
    assert_eq!(proxy.send(&Request::get("/x").host("example.org")).await.outcome(), "rest");
}

#[tokio::test]
async fn an_unknown_host_gets_404_except_at_healthz() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    assert_eq!(proxy.send(&Request::get("/").host("example.org")).await.outcome(), "404");
    assert_eq!(proxy.send(&Request::get("/healthz").host("example.org")).await.outcome(), "200");
    assert_eq!(proxy.get("/healthz").await.outcome(), "app");
}
