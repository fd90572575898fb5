//! Tests basic authentication and `satisfy`.

use lodesman_testkit::{Backend, Request};
use serde_json::json;

use super::*;
use crate::lodesman;

fn signed(site: &str, user: &str, password: &str) -> Request {
    get(site, "/").header("authorization", &basic(user, password))
}

#[tokio::test]
async fn every_form_of_hash_takes_its_password_and_no_other() {
    // All but the last two were made with htpasswd and openssl.
    let entries = [
        ANN,
        "bcrypt:$2y$05$OlbAzkYhbWOIJyc.JxFTeuHQnbvn2i5qYHOJwbr1wEY4Rh/mbJxv.",
        "salty:$apr1$a_b-c$aOrKCkdmsA7pMZxY/ktj11:a comment",
        "md5:$1$gXED2Qpu$yvdyQ82slk6Ltpv10KqmX0",
        "sha:{SHA}CEo1Ae3vaEXy8eQZjsOiuBz1xrw=",
        "des:/iKCMSUKmXX6s",
        "sha256:$5$IudOGLHXftvhLshE$GwUcVIVhGadvf7CTkqWa2Onf8VqM7Tk4SF7.idfA1d0",
        "sha512:$6$7alfo6//DZ0FfTcQ$ihjHpphs7XRLuP3U7nXjeQ1HKclTRbjQXJt3hTBbVXIM1VRp2cgBJc9rF4eeJ7aT4JDqkb9jixBubHCYfDNJ60",
        "ssha:{SSHA}IdfzURG1vYyQ1FyGVPK2qgo4BTpzYWx0",
        "plain:{PLAIN}sesame",
    ];
    let file =
        format!("#{ANN}\n\n{}\r\nann:{{PLAIN}}second\nbare:{PASSWORD}\n", entries.join("\r\n"));
    let app = Backend::echo("app");
    let proxy = lodesman().with(&app).with(&users(&file)).with(&site("a", &BASIC)).start().await;
    for (user, _) in entries.map(|entry| entry.split_once(':').unwrap()) {
        // The second round meets the cache.
        for _ in 0..2 {
            let echo = proxy.send(&signed("a", user, PASSWORD)).await.echo();
            assert_eq!(echo.header("authorization"), None);
            for wrong in ["sesam", ""] {
                assert_eq!(proxy.send(&signed("a", user, wrong)).await.status, 401, "{user}");
            }
        }
    }
    for user in ["stranger", "Ann", "#ann", "bare", ""] {
        assert_eq!(proxy.send(&signed("a", user, PASSWORD)).await.status, 401, "{user}");
    }
    assert_eq!(proxy.send(&signed("a", "ann", "second")).await.status, 401);
    for value in ["Basic", "Basic !", "Basic YW5u", "Bearer YW5uOnNlc2FtZQ=="] {
        assert_eq!(proxy.send(&get("a", "/").header("authorization", value)).await.status, 401);
    }
    assert_eq!(app.requests(), 2 * entries.len());
    proxy.eventually_reports("line 14 is not a bcrypt, apr1, SHA or crypt hash").await;
}

#[tokio::test]
async fn the_prompt_names_the_realm_and_a_secret_may_be_a_map() {
    let app = Backend::echo("app");
    let map = [("auth-secret-type", "auth-map"), ("auth-realm", "Our \"staff\"")];
    let proxy = (lodesman().with(&app).with(&site("a", &[BASIC, map].concat())))
        .with(&secret("users", json!({"ann": format!("{}\n", &ANN[4..])})))
        .start()
        .await;
    let reply = proxy.send(&get("a", "/")).await;
    assert_eq!(reply.status, 401);
    assert_eq!(lines(&reply.headers, "www-authenticate"), [r#"Basic realm="Our \"staff\"""#]);
    assert_eq!(proxy.send(&signed("a", "ann", PASSWORD)).await.outcome(), "app");
}

#[tokio::test]
async fn a_change_of_the_secret_applies_to_cached_passwords() {
    let app = Backend::echo("app");
    let proxy = lodesman().with(&app).with(&users(ANN)).with(&site("a", &BASIC)).start().await;
    let request = signed("a", "ann", PASSWORD);
    assert_eq!(proxy.send(&request).await.outcome(), "app");
    // Ann's hash is now another user's, and the one that strangers are tried on.
    proxy.apply(&users(&ANN.replace("ann", "bob")));
    proxy.eventually_answers(&request, "401").await;
    proxy.delete(&users(""));
    proxy.eventually_answers(&signed("a", "bob", PASSWORD), "503").await;
}

#[tokio::test]
async fn a_password_guard_that_cannot_be_honoured_closes_its_route() {
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[("auth-type", "digest"), BASIC[1]], "digest authentication is not supported"),
        (&[("auth-type", "bsaic"), BASIC[1]], "expected one of basic"),
        (&[BASIC[0]], "`auth-secret` is missing"),
        (&[BASIC[1]], "`auth-type: basic` is missing"),
        (&[BASIC[0], ("auth-secret", "gone")], "there is no Secret default/gone"),
        (&[BASIC[0], ("auth-secret", "other/users")], "another namespace"),
        (&[BASIC[0], ("auth-secret", "keyless")], "has no key `auth`"),
        (&[BASIC[0], BASIC[1], ("auth-secret-type", "list")], "auth-file, auth-map"),
        (&[BASIC[0], BASIC[1], ("satisfy", "some")], "all, any"),
    ];
    let app = Backend::echo("app");
    let mut builder = lodesman().with(&app).with(&users(ANN));
    for (index, (annotations, _)) in cases.iter().enumerate() {
        builder = builder.with(&site(&format!("a{index}"), annotations));
    }
    let proxy = builder.with(&secret("keyless", json!({"users": ANN}))).start().await;
    for (index, (_, report)) in cases.iter().enumerate() {
        let reply = proxy.send(&signed(&format!("a{index}"), "ann", PASSWORD)).await;
        assert_eq!(reply.status, 503, "{report}");
        proxy.eventually_reports(report).await;
    }
}

#[tokio::test]
async fn satisfy_combines_address_password_and_auth_server() {
    let (app, auth) = (Backend::echo("app"), Witness::start());
    let url = auth.url("/");
    let mut builder = lodesman().with(&app).with(&users(ANN));
    for mode in ["all", "any"] {
        for (place, range) in [("near", "127.0.0.0/8"), ("far", "192.0.2.0/24")] {
            let own = [("satisfy", mode), ("allowlist-source-range", range)];
            let server = [("auth-url", &*url), ("auth-response-headers", "X-User")];
            builder =
                builder.with(&site(&format!("{mode}-{place}"), &[BASIC, own, server].concat()));
        }
    }
    let alone = [("satisfy", "any"), ("allowlist-source-range", "192.0.2.0/24")];
    let unlisted = [("satisfy", "any"), ("denylist-source-range", "192.0.2.0/24")];
    builder =
        builder.with(&site("alone", &alone)).with(&site("unlisted", &[BASIC, unlisted].concat()));
    let proxy = builder.start().await;
    for (site, password, verdict, expected) in [
        ("all-near", PASSWORD, 200, 200),
        ("all-near", PASSWORD, 403, 403),
        ("all-near", "wrong", 200, 401),
        ("all-far", PASSWORD, 200, 403),
        ("any-near", "wrong", 500, 200),
        ("any-far", PASSWORD, 500, 200),
        ("any-far", "wrong", 200, 200),
        ("any-far", "wrong", 403, 401),
        ("any-far", "wrong", 502, 500),
        ("alone", PASSWORD, 200, 403),
        ("unlisted", "wrong", 200, 401),
    ] {
        let request = judged(site, verdict).header("authorization", &basic("ann", password));
        let reply = proxy.send(&request.header("x-user", "forged")).await;
        assert_eq!(reply.status, expected, "{site} {password} {verdict}");
        assert_eq!(reply.header("www-authenticate").is_some(), expected == 401);
        if let Some(echo) = reply.try_echo() {
            assert_eq!([echo.header("x-user"), echo.header("authorization")], [None, None]);
        }
    }
}

#[tokio::test]
async fn a_flood_of_guesses_holds_up_no_known_user() {
    // At this cost one check outlasts all that the test does meanwhile.
    let file = format!("{ANN}\nslow:$2y$15${}", ".".repeat(53));
    let app = Backend::echo("app");
    let builder = lodesman().workers(1).with(&app).with(&users(&file)).with(&site("a", &BASIC));
    let proxy = builder.start().await;
    let known = signed("a", "ann", PASSWORD);
    assert_eq!(proxy.send(&known).await.outcome(), "app");
    let mut guessers = Vec::new();
    for _ in 0..32 {
        let mut wire = proxy.wire().await;
        wire.send(signed("a", "slow", "guess").to_bytes()).await;
        guessers.push(wire);
    }
    assert_eq!(proxy.send(&known).await.outcome(), "app");
}

#[tokio::test]
async fn guesses_from_many_addresses_at_one_host_hold_up_no_login_at_another() {
    // One check at this cost is slow, and 64 of them outlast the longest wait in the queue.
    let file = format!("{ANN}\nslow:$2y$15${}", ".".repeat(53));
    let app = Backend::echo("app");
    let builder =
        lodesman().setting("use-forwarded-headers", "true").with(&app).with(&users(&file));
    let proxy = builder.with(&site("a", &BASIC)).with(&site("b", &BASIC)).start().await;
    let mut guessers = Vec::new();
    for number in 0..64 {
        let guess =
            signed("a", "slow", "guess").header("x-forwarded-for", &format!("192.0.2.{number}"));
        let mut wire = proxy.wire().await;
        wire.send(guess.to_bytes()).await;
        guessers.push(wire);
    }
    assert_eq!(proxy.send(&signed("b", "ann", PASSWORD)).await.outcome(), "app");
}
