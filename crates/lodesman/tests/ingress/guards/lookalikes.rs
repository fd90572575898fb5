//! Tests that a request which a backend could take for a guarded path must pass that path's guards.

use http::Response;
use lodesman_testkit::{Backend, Ingress, Request, body};

use crate::in_front_of;

const STAFF: &str = "203.0.113.7";

fn for_staff(ingress: Ingress) -> Ingress {
    ingress.annotation("allowlist-source-range", STAFF)
}

#[tokio::test]
async fn another_spelling_meets_the_guard_and_keeps_its_own_backend() {
    let (app, admin) = (Backend::echo("app"), Backend::echo("admin"));
    let guarded = Ingress::new("admin").prefix("/admin", "admin").prefix("/Über", "admin");
    let guarded = guarded.path("Exact", "/secret", "admin").path("Exact", "/dir/", "admin");
    let proxy = in_front_of(&app)
        .with(&admin)
        .with(&for_staff(guarded))
        .with(&Ingress::new("public").prefix("/admin/public", "app"))
        .setting("enable-real-ip", "true")
        .start()
        .await;
    let spellings = "/ADMIN /Admin/users /%2561dmin /%25252541DMIN/x /x/%252e%252e/admin /ADMIN;x \
        /ADMIN/../x //aDmin /adm%C4%B1n /%C3%BCber /secret/ /SECRET /Secret/ /dir /admin%252Fx";
    for target in spellings.split(' ') {
        assert_eq!(proxy.get(target).await.status, 403, "{target}");
        let staff = Request::get(target).header("X-Forwarded-For", STAFF);
        assert_eq!(proxy.send(&staff).await.outcome(), "app", "{target}");
    }
    for target in "/Administrator /Shop/ /secret/x /ADMIN/public /100%2525 /a%252Fb".split(' ') {
        assert_eq!(proxy.get(target).await.outcome(), "app", "{target}");
    }
}

#[tokio::test]
async fn a_path_that_is_exempt_from_a_wider_guard_stays_open() {
    let app = Backend::echo("app");
    let open = Ingress::new("open").prefix("/Public", "app").path("Exact", "/api/health/", "app");
    let guarded = for_staff(Ingress::to("app").prefix("/api", "app"));
    let proxy = crate::lodesman().with(&app).with(&open).with(&guarded).start().await;
    for (target, outcome) in [
        ("/Public/A/", "app"),
        ("/api/health/", "app"),
        ("/public", "403"),
        ("/Public/%252e%252e/x", "403"),
    ] {
        assert_eq!(proxy.get(target).await.outcome(), outcome, "{target}");
    }
}

#[tokio::test]
async fn expressions_snippets_and_closed_routes_have_lookalikes_unless_they_opt_out() {
    let app = Backend::echo("app");
    let regex = |path| {
        let ingress = Ingress::new("guard").path("ImplementationSpecific", path, "app");
        for_staff(ingress.annotation("use-regex", "true"))
    };
    let snippet =
        |text| Ingress::new("guard").prefix("/g", "app").annotation("server-snippet", text);
    let closed = Ingress::new("guard").prefix("/a", "app").annotation("auth-url", "nowhere");
    for (guard, target, outcome) in [
        (regex("/users/[0-9]+$"), "/users/7/", "403"),
        (regex("/admin/(.*)"), "/admin", "403"),
        (regex("/api/v[0-9]/admin/(.*)"), "/api/v1/admin", "403"),
        (snippet("location ~ ^/v[0-9]/debug/ { deny all; }"), "/V1/debug", "403"),
        (snippet("location /metrics { deny all; }"), "/Metrics", "403"),
        (snippet("location = /env { return 404; }"), "/env/", "404"),
        (snippet(r"location ~ \.php$ { deny all; }"), "/x.PHP", "403"),
        (closed, "/A", "503"),
    ] {
        let builder = in_front_of(&app).with(&guard).setting("allow-snippet-annotations", "true");
        let proxy = builder.start().await;
        assert_eq!(proxy.get(target).await.outcome(), outcome, "{target}");
        proxy.apply(&guard.annotation("lodesman/guard-other-spellings", "false"));
        proxy.eventually_answers(&Request::get(target), "app").await;
    }
}

#[tokio::test]
async fn an_auth_servers_headers_stay_in_their_namespace_and_cannot_be_forged() {
    let app = Backend::echo("app");
    let auth = Backend::named("auth").serve(|request| async move {
        let status = if request.headers().contains_key("cookie") { 200 } else { 401 };
        Response::builder().status(status).header("x-user", "ann").body(body::whole("")).unwrap()
    });
    let guarded = |name: &str| {
        (Ingress::new(name).prefix(&format!("/{name}"), "app"))
            .annotation("auth-url", &format!("http://{}/", auth.address()))
            .annotation("auth-response-headers", "X-User")
    };
    let builder = in_front_of(&app).with(&guarded("near")).with(&guarded("far").namespace("other"));
    let proxy = builder.start().await;
    for (target, user) in [("/NEAR", Some("ann")), ("/FAR", None)] {
        let request = Request::get(target).header("X-User", "root");
        assert_eq!(proxy.send(&request).await.status, 401, "{target}");
        let echo = proxy.send(&request.header("Cookie", "a=1")).await.echo();
        assert_eq!((&*echo.target, echo.header("x-user")), (target, user));
    }
}

#[tokio::test]
async fn an_allow_list_that_is_both_misspelt_and_empty_closes_its_route() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").annotation("whitelist-source-rang", "");
    let proxy = crate::lodesman().with(&app).with(&ingress).start().await;
    assert_eq!(proxy.get("/").await.status, 503);
}
