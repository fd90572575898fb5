//! Tests the choice of a certificate by SNI, the HTTPS redirect and HSTS.

use lodesman_testkit::{
    Backend, Certificate, Client, HOST, Ingress, Lodesman, Protocol, Request, Secret, Wire,
    eventually,
};
use rustls::version::{TLS12, TLS13};

use crate::{Switch, in_front_of, lodesman};

#[tokio::test]
async fn sni_picks_the_exact_name_then_a_one_label_wildcard_then_the_default() {
    let exact = Certificate::covering(&[HOST]);
    let wildcard = Certificate::covering(&["*.example.com"]);
    let proxy = lodesman()
        .with(&Secret::tls("exact", &exact))
        .with(&Secret::tls("wildcard", &wildcard))
        .with(&Ingress::to("app").tls("exact"))
        .with(&Ingress::to("others").host("*.example.com").tls("wildcard"))
        .start()
        .await;
    assert_eq!(presented(&proxy, HOST).await, exact.der());
    assert_eq!(presented(&proxy, "APP.Example.com").await, exact.der());
    assert_eq!(presented(&proxy, "other.example.com").await, wildcard.der());
    for name in ["a.b.example.com", "example.com", "example.org", "127.0.0.1"] {
        assert_eq!(common_name(&presented(&proxy, name).await), DEFAULT_NAME, "{name}");
    }
}

#[tokio::test]
async fn a_secret_that_is_missing_invalid_or_for_another_host_gives_the_default_certificate() {
    let app = Backend::echo("app");
    let mismatched = Certificate::covering(&["mismatched.example.com"]).pem();
    let stranger = Certificate::covering(&["example.org"]);
    let mut builder = lodesman()
        .with(&app)
        .with(&Secret::from_pem("invalid", "not a certificate", "not a key"))
        .with(&Secret::from_pem("mismatched", &mismatched, &stranger.key_pem()))
        .with(&Secret::tls("stranger", &stranger));
    let secrets = ["missing", "invalid", "mismatched", "stranger"];
    for secret in secrets {
        let ingress = Ingress::new(secret).host(&format!("{secret}.example.com"));
        builder = builder.with(&ingress.prefix("/", "app").tls(secret));
    }
    let proxy = builder.start().await;
    for host in secrets.map(|secret| format!("{secret}.example.com")) {
        let mut client = Client::tls(proxy.https_address(), &host, Protocol::Http1).await.unwrap();
        assert_eq!(common_name(client.certificate()), DEFAULT_NAME, "{host}");
        assert_eq!(client.send(&Request::get("/").host(&host)).await.outcome(), "app");
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_closing_connections() {
    let app = Backend::echo("app");
    let (first, renewed) = (Certificate::covering(&[HOST]), Certificate::covering(&[HOST]));
    let builder = lodesman().with(&app).with(&Ingress::to("app").tls("app"));
    let proxy = builder.with(&Secret::tls("app", &first)).start().await;
    let mut open = proxy.tls_client(Protocol::Http2).await;
    assert_eq!(open.certificate(), first.der());

    proxy.apply(&Secret::tls("app", &renewed));
    eventually("the renewal", async || presented(&proxy, HOST).await == renewed.der()).await;
    assert_eq!(open.send(&Request::get("/")).await.outcome(), "app");
}

#[tokio::test]
async fn tls_12_and_13_each_carry_both_protocols() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    for version in [&TLS12, &TLS13] {
        for protocol in Protocol::ALL {
            let client =
                Client::tls_versions(proxy.https_address(), HOST, protocol, &[version]).await;
            let reply = client.unwrap().send(&Request::get("/")).await;
            assert_eq!(reply.outcome(), "app", "{version:?} {protocol:?}");
        }
    }
}

#[tokio::test]
async fn a_host_with_a_tls_section_redirects_to_https_even_without_its_secret() {
    let app = Backend::echo("app");
    let proxy = lodesman().with(&app).with(&Ingress::to("app").tls("missing")).start().await;
    let redirects = [("/a/b?c=d", "/a/b?c=d"), ("/folder/", "/folder")];
    for (target, expected) in redirects {
        let reply = proxy.send(&Request::post(target).host(&format!("{HOST}:8080"))).await;
        assert_eq!(reply.status, 308);
        assert_eq!(reply.header("location"), Some(format!("https://{HOST}{expected}")));
    }
    let forged = Request::get("/").header("X-Forwarded-Proto", "https");
    assert_eq!(proxy.send(&forged).await.status, 308);
    assert_eq!(app.requests(), 0);
}

#[tokio::test]
async fn acme_challenges_are_not_redirected() {
    let (app, solver) = (Backend::echo("app"), Backend::echo("solver"));
    let challenge = "/.well-known/acme-challenge/token";
    let proxy = lodesman()
        .with(&app)
        .with(&solver)
        .with(&Ingress::to("app").tls("pending"))
        .with(&Ingress::new("solver").path("ImplementationSpecific", challenge, "solver"))
        .start()
        .await;
    assert_eq!(proxy.get(challenge).await.outcome(), "solver");
    assert_eq!(proxy.get("/.well-known/acme-challenge/other").await.status, 308);
}

#[tokio::test]
async fn ssl_redirect_false_serves_plain_http() {
    let app = Backend::echo("app");
    for switch in Switch::BOTH {
        let builder = switch.set(Ingress::to("app").tls("app"), "ssl-redirect", "false");
        assert_eq!(builder.with(&app).start().await.get("/").await.outcome(), "app");
    }
}

#[tokio::test]
async fn the_ssl_redirect_annotation_beats_the_configmap() {
    let ingress = Ingress::to("app").tls("app").annotation("ssl-redirect", "true");
    let proxy = lodesman().with(&ingress).setting("ssl-redirect", "false").start().await;
    assert_eq!(proxy.get("/").await.status, 308);
}

#[tokio::test]
async fn every_https_reply_has_hsts_and_no_plain_one_does() {
    let app = Backend::echo("app");
    let ingress = Ingress::to("app").prefix("/down", "missing");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    for protocol in Protocol::ALL {
        for (target, status) in [("/", 200), ("/down", 503)] {
            let reply = proxy.tls_client(protocol).await.send(&Request::get(target)).await;
            assert_eq!(reply.status, status);
            let hsts = reply.header("strict-transport-security");
            assert_eq!(hsts.as_deref(), Some("max-age=31536000; includeSubDomains"), "{target}");
        }
    }
    assert_eq!(proxy.get("/").await.header("strict-transport-security"), None);
}

#[tokio::test]
async fn plain_http_on_the_tls_port_is_told_so_and_harms_nobody_else() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let mut confused = Wire::connect(proxy.https_address()).await;
    let reply = confused.exchange(&Request::get("/")).await;
    assert!(reply.status == 400 && reply.text().contains("speaks HTTPS"), "{reply:?}");
    assert_eq!(app.requests(), 0);
    let reply = proxy.tls_client(Protocol::Http1).await.send(&Request::get("/")).await;
    assert_eq!(reply.outcome(), "app");
}

const DEFAULT_NAME: &str = "Kubernetes Ingress Controller Fake Certificate";

async fn presented(proxy: &Lodesman, name: &str) -> Vec<u8> {
    let client = Client::tls(proxy.https_address(), name, Protocol::Http1).await.unwrap();
    client.certificate().to_vec()
}

fn common_name(der: &[u8]) -> String {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).unwrap();
    let name = certificate.subject().iter_common_name().next().expect("a common name");
    name.as_str().unwrap().to_owned()
}
