//! Tests `auth-url` and its options.

use lodesman_testkit::{Backend, Ingress, Port, Protocol, Request, Unreachable};
use serde_json::json;

use super::*;
use crate::lodesman;

#[tokio::test]
async fn only_a_2xx_lets_a_request_in() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let proxy = lodesman().workers(1).with(&app).with(&site("a", &[("auth-url", &auth.url("/"))]));
    let proxy = proxy.start().await;
    for (verdict, expected) in
        [(200, 200), (202, 200), (401, 401), (403, 403), (302, 500), (404, 500), (503, 500)]
    {
        let request = judged("a", verdict).header("want-header", "www-authenticate=Bearer");
        let reply = proxy.send(&request).await;
        assert_eq!(reply.status, expected, "{verdict}");
        assert_eq!(reply.header("www-authenticate").is_some(), expected == 401);
        assert!(!reply.text().contains("own page"));
    }
    assert_eq!(app.requests(), 2);
    assert!(auth.backend.connections() < auth.count());
    proxy.eventually_reports("the auth server answered 302").await;
}

#[tokio::test]
async fn the_auth_server_is_told_of_the_request_and_a_client_cannot_retell_it() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let url = auth.url("/check?for=$host");
    let options = [
        ("auth-url", &*url),
        ("auth-method", "POST"),
        ("auth-request-redirect", "/home"),
        ("auth-proxy-set-headers", "extra"),
    ];
    let extra = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "extra", "namespace": "default"},
        "data": {"X-Tenant": "t-$request_method", "Cookie": ""},
    });
    let builder = lodesman().with(&app).with(&extra).with(&site("a", &options[..1]));
    let proxy = builder.with(&site("b", &options)).start().await;
    let forged = "x-original-url x-original-uri x-original-method x-real-ip x-forwarded-for \
                  x-forwarded-uri x-forwarded-host x-forwarded-proto ssl-client-verify x-tenant";
    let request = Request::new("PUT", "/p?q=1").header("want-status", "200").body("payload");
    let request = request.header("cookie", "session=1").header("if-none-match", "*");
    let request = forged.split_whitespace().fold(request, |it, name| it.header(name, "forged"));

    let echo = proxy.send(&request.clone().host("a.test")).await.echo();
    assert_eq!(echo.body_bytes, 7);
    let asked = auth.last().await;
    assert_eq!((&*asked.method, &*asked.target, asked.body.len()), ("GET", "/check?for=a.test", 0));
    for (name, value) in [
        ("host", "127.0.0.1"),
        ("cookie", "session=1"),
        ("x-original-url", "http://a.test/p?q=1"),
        ("x-original-method", "PUT"),
        ("x-auth-request-redirect", "/p?q=1"),
        ("x-sent-from", "nginx-ingress-controller"),
        ("x-real-ip", "127.0.0.1"),
        ("x-forwarded-for", "127.0.0.1"),
        ("x-forwarded-host", "a.test"),
        ("x-request-id", echo.header("x-request-id").unwrap()),
    ] {
        assert_eq!(lines(&asked.headers, name), [value], "{name}");
    }
    let absent = "x-original-uri x-forwarded-uri x-forwarded-proto ssl-client-verify content-length \
                  if-none-match";
    for name in absent.split_whitespace() {
        assert!(!asked.headers.contains_key(name), "{name}");
    }

    assert_eq!(proxy.send(&request.host("b.test")).await.outcome(), "app");
    let asked = auth.last().await;
    assert_eq!((&*asked.method, asked.body.len()), ("POST", 0));
    let names = ["x-original-uri", "x-scheme", "x-auth-request-redirect", "x-tenant", "cookie"];
    let values = names.map(|name| lines(&asked.headers, name).concat());
    assert_eq!(values, ["/p?q=1", "http", "/home", "t-PUT", ""]);
}

#[tokio::test]
async fn response_headers_come_from_the_auth_server_alone() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let listed = ("auth-response-headers", "X-User, X-Groups,x-role,Authorization");
    let ingress = site("a", &[("auth-url", &auth.url("/")), listed]);
    let builder = lodesman().setting("enable-underscores-in-headers", "true");
    let proxy = builder.with(&app).with(&ingress).start().await;
    let given = ["x-user=ann", "x-groups=a", "x-groups=b", "authorization=Bearer id", "x-other=1"];
    let request = given.iter().fold(judged("a", 200), |it, line| it.header("want-header", line));
    let forged = ["x-user", "x_user", "x-role", "x_role", "authorization"];
    let request = forged.iter().fold(request, |it, name| it.header(name, "forged"));
    let over_http2 = proxy.tls_client(Protocol::Http2).await.send(&request).await;
    let over_http1 = proxy.send(&request.header("connection", "x-user")).await;
    for echo in [over_http1.echo(), over_http2.echo()] {
        let got = ["x-user", "x-groups", "authorization", "x-other"].map(|name| echo.header(name));
        assert_eq!(got, [Some("ann"), Some("a, b"), Some("Bearer id"), None]);
        assert!(!echo.headers.values().any(|value| value.contains("forged")), "{echo:?}");
    }
}

#[tokio::test]
async fn a_401_leads_to_the_sign_in_page_with_every_cookie() {
    let (app, auth) = (Witness::on(Backend::named("app")), Witness::start());
    let url = auth.url("/");
    let signin = |page| [("auth-url", &*url), ("auth-signin", page)];
    let proxy = (lodesman().with(&app.backend))
        .with(&site("a", &signin("https://sso.test/start")))
        .with(
            &site("b", &signin("https://$host/start?x=1"))
                .annotation("auth-signin-redirect-param", "to"),
        )
        .with(&site("c", &signin("https://sso.test/start?rd=$escaped_request_uri")))
        .with(&site("always", &[("auth-url", &url), ("auth-always-set-cookie", "true")]))
        // Its auth server says yes to the very request to which the backend says 401.
        .with(&site("open", &signin("/start")).annotation("auth-snippet", "return 200;"))
        .setting("allow-snippet-annotations", "true")
        .start()
        .await;
    for (site, location) in [
        ("a", "https://sso.test/start?rd=http://a.test%2Fp%3Fq%3D1%26r"),
        ("b", "https://b.test/start?x=1&to=http://b.test%2Fp%3Fq%3D1%26r"),
        ("c", "https://sso.test/start?rd=%2Fp%3Fq%3D1%26r"),
    ] {
        let reply = proxy.send(&get(site, "/p?q=1&r")).await;
        assert_eq!((reply.status, reply.header("location").as_deref()), (302, Some(location)));
    }
    assert_eq!(proxy.send(&get("open", "/")).await.status, 401);
    assert_eq!(app.count(), 1);

    let cookies = ["s_0=a; Expires=Fri, 01 Jan 2100 00:00:00 GMT", "s_1=b"];
    // With a 200, the backend sets the same two.
    for (site, verdict, times) in [("a", 200, 2), ("a", 401, 1), ("a", 403, 0), ("always", 403, 1)]
    {
        let want = |it: Request, cookie| it.header("want-header", &format!("set-cookie={cookie}"));
        let reply = proxy.send(&cookies.iter().fold(judged(site, verdict), want)).await;
        assert_eq!(lines(&reply.headers, "set-cookie"), cookies.repeat(times), "{site} {verdict}");
    }
}

#[tokio::test]
async fn an_auth_server_may_speak_https_and_sit_on_the_rules_host() {
    let (app, auth) = (Backend::echo("app"), Witness::on(Backend::named("auth").tls()));
    let url = format!("https://$host:{}/oauth2/auth", auth.backend.address().port());
    let guarded = |ingress: Ingress| {
        let ingress = ingress.prefix("/", "app").annotation("auth-url", &url);
        ingress.annotation("lodesman/auth-ssl-verify", "off")
    };
    let proxy = (lodesman().with(&app).with(&guarded(Ingress::new("named").host("localhost"))))
        .with(&guarded(Ingress::new("hostless").any_host()))
        // It covers the handshake too, and an auth server gets no second try.
        .setting("proxy-connect-timeout", "60")
        .start()
        .await;
    let request = judged("a", 200);
    assert_eq!(proxy.send(&request.clone().host("localhost:1")).await.outcome(), "app");
    assert_eq!(lines(&auth.last().await.headers, "host"), ["localhost"]);
    assert_eq!(proxy.send(&request.host("127.0.0.1")).await.status, 500);
    assert_eq!(auth.count(), 1);
    proxy.eventually_reports("would let a client choose the auth server").await;
}

#[tokio::test]
async fn an_https_auth_server_is_greeted_by_name() {
    let (app, (auth, mut connections)) = (Backend::echo("app"), Backend::named("auth").manual());
    let url = format!("https://localhost:{}/", auth.address().port());
    let proxy = lodesman().with(&app).with(&site("a", &[("auth-url", &url)])).start().await;
    let mut client = proxy.wire().await;
    client.send(get("a", "/").to_bytes()).await;
    // Only SNI puts the name in a ClientHello.
    assert!(connections.next().await.until(b"localhost").await.is_some());
    assert_eq!(client.reply().await.status, 500);
}

#[tokio::test]
async fn a_client_cannot_steer_the_question_to_another_page() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let ingress = site("a", &[("auth-url", &auth.url("/check/$http_x_team$request_uri"))]);
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    let request = judged("a", 200).header("x-team", "../ping?");
    assert_eq!(proxy.send(&request).await.status, 403);
    assert_eq!(auth.count(), 0);
}

#[tokio::test]
async fn an_auth_server_that_fails_in_any_way_lets_nobody_in() {
    let (app, refusing, lost) = (Backend::echo("app"), Port::reserve(), Unreachable::start().await);
    let scripted = |answer: &'static str| {
        Backend::named("auth").script(move |mut wire| async move {
            wire.request_head().await;
            wire.send(answer).await;
        })
    };
    let broken =
        ["", "HTTP/1.1 200 OK\r\n", "200 OK\r\n\r\n", "HTTP/1.1 101 Go\r\n\r\n"].map(scripted);
    let (silent, _connections) = Backend::named("auth").manual();
    let mut addresses = vec![refusing.address(), lost.address(), silent.address()];
    addresses.extend(broken.iter().map(Backend::address));
    let mut builder = lodesman().with(&app).setting("allow-snippet-annotations", "true");
    let hasty = ("auth-snippet", "proxy_connect_timeout 50ms; proxy_read_timeout 50ms;");
    for (index, address) in addresses.iter().enumerate() {
        let url = format!("http://{address}/");
        builder = builder.with(&site(&format!("a{index}"), &[("auth-url", &url), hasty]));
    }
    let proxy = builder.start().await;
    for index in 0..addresses.len() {
        assert_eq!(proxy.send(&get(&format!("a{index}"), "/")).await.status, 500, "{index}");
    }
    assert_eq!(app.requests(), 0);
    proxy.eventually_reports("Ingress default/a0: the auth server at").await;
}

#[tokio::test]
async fn an_auth_url_behind_its_own_guard_ends_in_a_500() {
    let app = Backend::echo("app");
    let proxy = lodesman().with(&app).start().await;
    let url = format!("http://{}/auth", proxy.http_address());
    proxy.apply(&Ingress::new("loop").any_host().prefix("/", "app").annotation("auth-url", &url));
    proxy.eventually_answers(&Request::get("/"), "500").await;
    proxy.eventually_reports("leads back to a route that it guards").await;
}

#[tokio::test]
async fn a_bad_option_closes_the_route() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let cases = [
        ("auth-url", "auth/check"),
        ("auth-url", "http://$http_x_server/check"),
        ("auth-method", "ASK"),
        ("auth-response-headers", "X-User X-Group"),
        ("auth-response-headers", "Content-Length"),
        ("auth-proxy-set-headers", "missing"),
        ("auth-cache-key", "$unheard_of"),
        ("auth-cache-duration", "200"),
        ("auth-snippet", "return 200;"),
        ("enable-global-auth", "maybe"),
    ];
    let mut builder = lodesman().with(&app);
    for (index, case) in cases.into_iter().enumerate() {
        builder = builder.with(&site(&format!("a{index}"), &[("auth-url", &auth.url("/")), case]));
    }
    let proxy = builder.start().await;
    for (index, case) in cases.into_iter().enumerate() {
        assert_eq!(proxy.send(&judged(&format!("a{index}"), 200)).await.status, 503, "{case:?}");
        proxy.eventually_reports(case.0).await;
    }
}

#[tokio::test]
async fn an_internal_redirect_meets_the_guards_of_its_target() {
    let (app, auth) = (Witness::on(Backend::named("app")), Backend::named("auth").echo());
    let private = Ingress::new("private").host("a.test").prefix("/private", "auth");
    let private = BASIC.iter().fold(private, |it, (name, value)| it.annotation(name, value));
    let builder = lodesman().with(&app.backend).with(&auth).with(&users(ANN)).with(&private);
    let proxy = builder.with(&site("a", &[])).start().await;
    let request = judged("a", 200).header("want-header", "x-accel-redirect=/private/file");
    assert_eq!(proxy.send(&request).await.status, 401);
    assert_eq!(auth.requests(), 0);
}
