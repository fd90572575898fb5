//! Tests `auth-snippet` and `auth_request_set`.

use lodesman_testkit::{Backend, Request};

use super::*;
use crate::lodesman;

#[tokio::test]
async fn an_auth_snippet_sets_headers_and_may_answer_for_the_server() {
    let snippet = "
        if ($request_method = OPTIONS) { return 200; }
        if ($request_uri ~ ^/public/) { return 204; }
        if ($http_x_robot) { return 403; }
        if ($http_x_odd) { return 302 /elsewhere; }
        set $team blue;
        set $args dropped;
        proxy_set_header X-Forwarded-Host $http_host;
        proxy_set_header X-Team $team;";
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let url = auth.url("/$team");
    let options =
        [("auth-url", &*url), ("auth-snippet", snippet), ("auth-response-headers", "X-User")];
    let builder = lodesman().setting("allow-snippet-annotations", "true");
    let proxy = builder.with(&app).with(&site("a", &options)).start().await;
    for request in [Request::new("OPTIONS", "/").host("a.test"), get("a", "/public/logo")] {
        assert_eq!(
            proxy.send(&request.header("x-user", "forged")).await.echo().header("x-user"),
            None
        );
    }
    assert_eq!(proxy.send(&judged("a", 200).header("x-robot", "1")).await.status, 403);
    assert_eq!(proxy.send(&judged("a", 200).header("x-odd", "1")).await.status, 500);
    assert_eq!(auth.count(), 0);
    assert!(matches!(proxy.send(&get("a", "/public/../admin")).await.status, 400 | 401));

    let request = get("a", "/p?q").header("want-status", "200").header("x-team", "red");
    assert_eq!(proxy.send(&request).await.echo().target, "/p?q");
    let asked = auth.last().await;
    let told = ["x-forwarded-host", "x-team"].map(|name| lines(&asked.headers, name).concat());
    assert_eq!((&*asked.target, told), ("/blue", ["a.test".into(), "blue".into()]));
}

#[tokio::test]
async fn auth_request_set_reads_the_auth_servers_answer() {
    let snippet = "
        auth_request_set $token $upstream_http_x_token;
        auth_request_set $session $upstream_cookie_session;
        auth_request_set $verdict $upstream_status;
        proxy_set_header X-Token $token;
        proxy_set_header X-Session $session;
        add_header X-Verdict $verdict always;";
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let ingress = site("a", &[("auth-url", &auth.url("/")), ("configuration-snippet", snippet)]);
    let builder = lodesman().setting("allow-snippet-annotations", "true");
    let proxy = builder.with(&app).with(&ingress).start().await;
    let request = judged("a", 202).header("want-header", "x-token=t").header("x-session", "forged");
    let reply = proxy.send(&request).await;
    assert_eq!(reply.header("x-verdict").as_deref(), Some("202"));
    assert_eq!(
        [reply.echo().header("x-token"), reply.echo().header("x-session")],
        [Some("t"), None]
    );
    let reply = proxy.send(&request.header("want-header", "set-cookie=session=s; Secure")).await;
    assert_eq!(reply.echo().header("x-session"), Some("s"));
    assert_eq!(proxy.send(&judged("a", 403)).await.header("x-verdict").as_deref(), Some("403"));
}

#[tokio::test]
async fn auth_cookie_holds_the_auth_servers_cookie_without_being_set() {
    // As in nginx, `if` runs before the auth server is asked, and finds the variable empty.
    let snippet = "
        if ($auth_cookie) { return 418; }
        auth_request_set $copy $auth_cookie;
        proxy_set_header X-Copy $copy;
        proxy_set_header X-Cookie $auth_cookie;";
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let ingress = site("a", &[("auth-url", &auth.url("/")), ("configuration-snippet", snippet)]);
    let builder = lodesman().setting("allow-snippet-annotations", "true");
    let proxy = builder.with(&app).with(&ingress).start().await;
    assert_eq!(proxy.send(&judged("a", 200)).await.echo().header("x-cookie"), None);

    let request = judged("a", 200).header("want-header", "set-cookie=session=s; Secure");
    let reply = proxy.send(&request).await;
    assert_eq!(reply.header("set-cookie").as_deref(), Some("session=s; Secure"));
    for name in ["x-cookie", "x-copy"] {
        assert_eq!(reply.echo().header(name), Some("session=s; Secure"), "{name}");
    }
}

#[tokio::test]
async fn a_snippet_can_hand_the_password_on() {
    let app = Backend::echo("app");
    let snippet = "proxy_set_header Authorization $http_authorization;";
    let ingress = site("a", &BASIC).annotation("configuration-snippet", snippet);
    let builder = lodesman().setting("allow-snippet-annotations", "true");
    let proxy = builder.with(&app).with(&users(ANN)).with(&ingress).start().await;
    let value = basic("ann", PASSWORD);
    let echo = proxy.send(&get("a", "/").header("authorization", &value)).await.echo();
    assert_eq!(echo.header("authorization"), Some(&*value));
}
