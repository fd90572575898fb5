//! Tests `proxy-ssl-*`: which backends are trusted, and which certificate they are shown.

use lodesman_testkit::{
    Backend, Identity, Ingress, Lodesman, Protocol, Request, TlsBackend, pem_secret,
};

use crate::lodesman;

type Annotations<'a> = &'a [(&'a str, &'a str)];

const SECRET: (&str, &str) = ("proxy-ssl-secret", "default/ca");
const VERIFY: (&str, &str) = ("proxy-ssl-verify", "on");
const NAME: (&str, &str) = ("proxy-ssl-name", "app.internal");

fn secure(host: &str, service: &str, annotations: Annotations) -> Ingress {
    let ingress = Ingress::new(host).host(host).prefix("/", service);
    let ingress = ingress.annotation("backend-protocol", "HTTPS");
    annotations.iter().fold(ingress, |ingress, (name, value)| ingress.annotation(name, value))
}

/// What the backend saw of the handshake, or else the status.
async fn seen(proxy: &Lodesman, host: &str, path: &str) -> String {
    let reply = proxy.send(&Request::get(path).host(host)).await;
    reply.header("x-handshake").unwrap_or(reply.status.to_string())
}

#[tokio::test]
async fn each_route_shakes_hands_in_its_own_way_and_borrows_no_other_connection() {
    let root = Identity::root("root");
    let (own, lower) = (root.issue("proxy"), root.intermediate("a").intermediate("b"));
    let server = root.issue_for_server("app.internal");
    let backends = [
        TlsBackend::start("app", &server, &root).await,
        TlsBackend::start("deep", &lower.issue_for_server("*.internal"), &root).await,
        TlsBackend::start("common-name", &root.issue("app.internal"), &root).await,
        TlsBackend::start("expired", &root.issue_expired("app.internal"), &root).await,
    ];
    let (secret, ciphers) = (SECRET.0, ("proxy-ssl-ciphers", "CHACHA20"));
    let routes: &[(&str, Annotations, &str)] = &[
        ("app", &[(secret, "own")], "- known TLSv1_3"),
        ("app", &[], "- anonymous TLSv1_3"),
        ("app", &[SECRET, VERIFY, NAME], "- anonymous"),
        ("app", &[(secret, "own"), VERIFY, NAME], "- known"),
        ("app", &[SECRET, NAME, ("proxy-ssl-server-name", "on")], "app.internal anonymous"),
        (
            "app",
            &[SECRET, ("proxy-ssl-protocols", "TLSv1.2"), ciphers],
            "- anonymous TLSv1_2 TLS_ECDHE_ECDSA_WITH_CHACHA20",
        ),
        ("app", &[(secret, "other"), NAME], "- anonymous"),
        ("app", &[(secret, "other"), VERIFY, NAME], "502"),
        ("app", &[(secret, "revoking"), VERIFY, NAME], "502"),
        ("app", &[SECRET, VERIFY, (NAME.0, "else.internal")], "502"),
        ("app", &[SECRET, VERIFY], "502"),
        ("deep", &[SECRET, VERIFY, NAME, ("proxy-ssl-verify-depth", "2")], "- anonymous"),
        ("deep", &[SECRET, VERIFY, NAME], "502"),
        ("common-name", &[SECRET, VERIFY, NAME], "- anonymous"),
        ("expired", &[SECRET, VERIFY, NAME], "502"),
        ("app", &[(secret, "missing")], "503"),
        ("app", &[(secret, "empty"), VERIFY, NAME], "503"),
        ("app", &[VERIFY, NAME], "503"),
        ("app", &[SECRET, (VERIFY.0, "maybe")], "503"),
        ("app", &[SECRET, VERIFY, NAME, ("proxy-ssl-verify-depth", "-1")], "503"),
    ];
    let (ca, list) = (root.pem(), root.revoke(&[&server], 4000));
    let pair = [("ca.crt", &*ca), ("tls.crt", &own.pem()), ("tls.key", &own.key_pem())];
    let mut builder = lodesman()
        .with(&pem_secret("ca", &[("ca.crt", &ca)]))
        .with(&pem_secret("own", &pair))
        .with(&pem_secret("other", &[("ca.crt", &Identity::root("other").pem())]))
        .with(&pem_secret("revoking", &[("ca.crt", &ca), ("ca.crl", &list)]))
        .with(&pem_secret("empty", &[]));
    builder = backends.iter().fold(builder, |builder, backend| builder.with(backend));
    for (index, (service, annotations, _)) in routes.iter().enumerate() {
        builder = builder.with(&secure(&format!("h{index}"), service, annotations));
    }
    let proxy = builder.start().await;
    // The second round finds the pool full of the other routes' connections.
    for (index, route) in routes.iter().enumerate().cycle().take(2 * routes.len()) {
        let seen = seen(&proxy, &format!("h{index}"), "/").await;
        assert!(seen.starts_with(route.2), "{route:?}: {seen}");
    }

    proxy.apply(&pem_secret("ca", &[("ca.crt", &Identity::root("next").pem())]));
    proxy.eventually_answers(&Request::get("/").host("h2"), "502").await;
}

#[tokio::test]
async fn a_verified_grpc_route_borrows_no_unverified_connection() {
    let app = Backend::named("app").protocol(Protocol::Http2).tls().echo();
    let grpc = ("backend-protocol", "GRPCS");
    let proxy = lodesman()
        .with(&app)
        .with(&pem_secret("ca", &[("ca.crt", &Identity::root("root").pem())]))
        .with(&secure("lax", "app", &[grpc]))
        .with(&secure("strict", "app", &[grpc, SECRET, VERIFY, (NAME.0, "backend.invalid")]))
        .start()
        .await;
    assert_eq!(seen(&proxy, "lax", "/").await, "200");
    assert_eq!(seen(&proxy, "strict", "/").await, "502");
}

#[tokio::test]
async fn the_other_ingresses_of_a_host_take_its_settings_unless_the_key_forbids() {
    let root = Identity::root("root");
    let app = TlsBackend::start("app", &root.issue_for_server("else.internal"), &root).await;
    let second = Ingress::new("second").host("a").prefix("/second", "app");
    for (is_location_only, outcome) in [("false", "502"), ("true", "- anonymous")] {
        let proxy = lodesman()
            .setting("proxy-ssl-location-only", is_location_only)
            .with(&app)
            .with(&pem_secret("ca", &[("ca.crt", &root.pem())]))
            .with(&secure("a", "app", &[SECRET, VERIFY, NAME]))
            .with(&second.clone().annotation("backend-protocol", "HTTPS"))
            .start()
            .await;
        assert!(seen(&proxy, "a", "/second").await.starts_with(outcome), "{is_location_only}");
    }
}
