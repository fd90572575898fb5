//! Tests the `ssl-session-*` keys: when a session is resumed, and when it must not be.

use std::time::{Duration, Instant};

use lodesman_testkit::{
    Backend, ConfigMap, HOST, Identity, Ingress, Lodesman, LodesmanBuilder, Request, Visitor,
    eventually, eventually_equals, pem_secret,
};
use rustls::ALL_VERSIONS;

use crate::{in_front_of, lodesman};

/// Whether the handshake was resumed, and the status of a request. Reading the response also takes
/// in the tickets of TLS 1.3, which come after the handshake.
async fn visit(visitor: &Visitor, proxy: &Lodesman, host: &str) -> (bool, u16) {
    let mut visit = visitor.visit(proxy.https_address(), host).await.expect("a handshake");
    (visit.was_resumed, visit.wire.exchange(&Request::get("/").host(host)).await.status)
}

/// For each version of TLS, whether a session with `first` is resumed by `second`.
async fn resumes(first: &Lodesman, second: &Lodesman) -> Vec<bool> {
    let mut outcomes = Vec::new();
    for version in ALL_VERSIONS {
        let visitor = Visitor::speaking(&[version], None);
        assert_eq!(visit(&visitor, first, HOST).await, (false, 200));
        outcomes.push(visit(&visitor, second, HOST).await.0);
    }
    outcomes
}

/// The key is 48 bytes that all come from `letter`.
fn with_tickets(builder: LodesmanBuilder, letter: &str) -> LodesmanBuilder {
    (builder.setting("ssl-session-cache", "false").setting("ssl-session-tickets", "true"))
        .setting("ssl-session-ticket-key", &letter.repeat(64))
}

#[tokio::test]
async fn the_cache_can_be_turned_off_and_drops_the_oldest_when_it_is_full() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("ssl-session-cache-size", "2k").start().await;
    assert_eq!(resumes(&proxy, &proxy).await, [true, true]);
    let early = Visitor::showing(None);
    visit(&early, &proxy, HOST).await;
    for _ in 0..5 {
        assert_eq!(resumes(&proxy, &proxy).await, [true, true]);
    }
    assert_eq!(visit(&early, &proxy, HOST).await, (false, 200));

    proxy.apply(&ConfigMap::default().set("ssl-session-cache", "false"));
    let outcomes = async || resumes(&proxy, &proxy).await;
    eventually_equals("resumptions", vec![false, false], outcomes).await;
}

#[tokio::test]
async fn resuming_a_session_does_not_prolong_it() {
    let app = Backend::echo("app");
    for builder in [in_front_of(&app), with_tickets(in_front_of(&app), "A")] {
        let proxy = builder.setting("ssl-session-timeout", "500ms").start().await;
        for version in ALL_VERSIONS {
            let (visitor, began) = (Visitor::speaking(&[version], None), Instant::now());
            visit(&visitor, &proxy, HOST).await;
            eventually("a full handshake", async || !visit(&visitor, &proxy, HOST).await.0).await;
            assert!(began.elapsed() >= Duration::from_millis(490), "{version:?}");
        }
    }
}

#[tokio::test]
async fn replicas_read_each_others_tickets_only_with_the_same_key() {
    let app = Backend::echo("app");
    let first = with_tickets(in_front_of(&app), "A").start().await;
    let second = with_tickets(in_front_of(&app), "A").start().await;
    assert_eq!(resumes(&first, &second).await, [true, true]);

    let keyless =
        ConfigMap::default().set("ssl-session-cache", "false").set("ssl-session-tickets", "true");
    second.apply(&keyless.clone().set("ssl-session-ticket-key", "AAAAAAAAAAAA"));
    second.eventually_reports("48 or 80 bytes").await;
    assert!(!second.process.stderr().contains("AAAAAAAA"), "neither key is logged");
    assert_eq!(resumes(&first, &second).await, [true, true], "the last good key stays");

    second.apply(&keyless.clone().set("ssl-session-ticket-key", &"B".repeat(64)));
    let outcomes = async || resumes(&first, &second).await;
    eventually_equals("resumptions", vec![false, false], outcomes).await;

    first.apply(&keyless.clone().set("ssl-session-timeout", "later"));
    second.apply(&keyless.set("ssl-session-timeout", "later"));
    for proxy in [&first, &second] {
        proxy.eventually_reports("later").await;
        assert_eq!(resumes(proxy, proxy).await, [true, true]);
    }
    assert_eq!(resumes(&first, &second).await, [false, false]);
}

#[tokio::test]
async fn no_ticket_gets_round_a_client_certificate_check() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let alice = root.issue("alice");
    let start = async |ingress: Ingress| {
        let builder = lodesman().with(&app).with(&pem_secret("ca", &[("ca.crt", &root.pem())]));
        with_tickets(builder.with(&ingress), "A").start().await
    };
    let guarded = || Ingress::to("app").annotation("auth-tls-secret", "default/ca");
    let open = start(Ingress::to("app")).await;
    let (first, second) = (start(guarded()).await, start(guarded()).await);
    let mut visitors = Vec::new();
    for version in ALL_VERSIONS {
        let stranger = Visitor::speaking(&[version], None);
        assert_eq!(visit(&stranger, &open, HOST).await, (false, 200));
        assert_eq!(visit(&stranger, &first, HOST).await, (false, 400));
        assert_eq!(visit(&stranger, &first, HOST).await, (true, 400));

        let known = Visitor::speaking(&[version], Some((&alice, &alice)));
        assert_eq!(visit(&known, &second, HOST).await, (false, 200));
        assert_eq!(visit(&known, &first, HOST).await, (false, 200), "the shared key is not used");
        assert_eq!(visit(&known, &first, HOST).await, (true, 200));
        visitors.push(known);
    }
    first.apply(&pem_secret(
        "ca",
        &[("ca.crt", &root.pem()), ("ca.crl", &root.revoke(&[&alice], 4000))],
    ));
    let anew = async || visit(&Visitor::showing(Some(&alice)), &first, HOST).await.1;
    eventually_equals("a new session's status", 400, anew).await;
    for visitor in &visitors {
        assert_eq!(visit(visitor, &first, HOST).await, (false, 400));
    }
}
