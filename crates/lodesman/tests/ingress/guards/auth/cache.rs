//! Tests the cache of an auth server's answers.

use lodesman_testkit::{Backend, eventually};

use super::*;
use crate::lodesman;

const KEY: (&str, &str) = ("auth-cache-key", "$http_authorization$http_x_tenant");

#[tokio::test]
async fn an_answer_is_shared_only_by_requests_with_its_key() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let url = auth.url("/");
    let options = [("auth-url", &*url), KEY, ("auth-response-headers", "X-User")];
    let builder = lodesman().workers(2).with(&app).with(&site("a", &options));
    let proxy =
        builder.with(&site("b", &options)).with(&site("keyless", &options[..1])).start().await;
    let token = |site, verdict, token| judged(site, verdict).header("authorization", token);
    let first = token("a", 200, "ab").header("want-header", "x-user=ann");
    assert_eq!(proxy.send(&first).await.outcome(), "app");
    for _ in 0..4 {
        assert_eq!(proxy.send(&token("a", 403, "ab")).await.echo().header("x-user"), Some("ann"));
    }
    assert_eq!(auth.count(), 1);

    let telling = |name, line| token("a", 200, name).header("want-header", line);
    // After the first request, the server would refuse the second with 403.
    for (first, second, expected) in [
        (token("a", 401, "bad"), token("a", 403, "bad"), 401),
        (token("a", 204, "unlisted"), token("a", 403, "unlisted"), 403),
        (token("a", 200, "ab"), token("b", 403, "ab"), 403),
        (token("a", 200, "ab"), token("a", 403, "a").header("x-tenant", "b"), 403),
        (token("keyless", 200, "ab"), token("keyless", 403, "ab"), 403),
        (judged("a", 200), judged("a", 403), 403),
        (telling("c", "set-cookie=s=1"), token("a", 403, "c"), 403),
        (telling("d", "cache-control=no-store"), token("a", 403, "d"), 403),
        (telling("e", "vary=Cookie"), token("a", 403, "e"), 200),
        (telling("f", "vary=Cookie"), token("a", 403, "f").header("cookie", "s=2"), 403),
        (telling("g", "vary=*"), token("a", 403, "g"), 403),
    ] {
        proxy.send(&first).await;
        assert_eq!(proxy.send(&second).await.status, expected, "{second:?}");
    }
}

#[tokio::test]
async fn an_answer_lasts_its_duration_and_no_longer_than_its_options() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let url = auth.url("/");
    let options = [("auth-url", &*url), KEY, ("auth-cache-duration", "200 50ms, 204 1h")];
    let proxy = lodesman().with(&app).with(&site("a", &options)).start().await;
    let token = |verdict, token| judged("a", verdict).header("authorization", token);
    assert_eq!(proxy.send(&token(200, "short")).await.status, 200);
    assert_eq!(proxy.send(&token(204, "long")).await.status, 200);
    eventually("expiry", async || proxy.send(&token(403, "short")).await.status == 403).await;
    assert_eq!(proxy.send(&token(403, "long")).await.status, 200);
    proxy.apply(&site("a", &options).annotation("auth-url", &auth.url("/?group=admins")));
    proxy.eventually_answers(&token(403, "long"), "403").await;
}
