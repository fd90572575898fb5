//! Tests that auth servers, mirrors and ExternalNames are verified, unless a route opts out.

use lodesman_testkit::{
    Backend, DnsRecord, Identity, Ingress, Lodesman, NameServer, Request, TlsBackend, eventually,
    external_name, pem_secret,
};
use tempfile::NamedTempFile;

use crate::lodesman;

type Annotations<'a> = &'a [(&'a str, &'a str)];

fn file_of(authority: &Identity) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, authority.pem()).unwrap();
    file
}

fn site(name: &str, service: &str, annotations: Annotations) -> Ingress {
    let ingress = Ingress::new(name).host(name).prefix("/", service);
    annotations.iter().fold(ingress, |ingress, (name, value)| ingress.annotation(name, value))
}

async fn server(authority: &Identity, name: &str) -> TlsBackend {
    TlsBackend::start("server", &authority.issue_for_server(name), authority).await
}

/// What the backend saw of the handshake, or else the outcome.
async fn seen(proxy: &Lodesman, host: &str) -> String {
    let reply = proxy.send(&Request::get("/").host(host)).await;
    reply.header("x-handshake").unwrap_or_else(|| reply.outcome())
}

#[tokio::test]
async fn an_auth_server_needs_a_certificate_for_its_name_from_a_trusted_authority() {
    let [system, operator, private] = ["system", "operator", "private"].map(Identity::root);
    let public = server(&system.intermediate("a").intermediate("b"), "localhost").await;
    let (added, own) = (server(&operator, "localhost").await, server(&private, "localhost").await);
    let (misnamed, by_ip) = (server(&system, "else").await, server(&system, "127.0.0.1").await);
    let (secret, verify) = ("lodesman/auth-ssl-secret", "lodesman/auth-ssl-verify");
    let routes: &[(&str, &TlsBackend, Annotations, &str)] = &[
        ("localhost", &public, &[], "app"),
        ("localhost", &added, &[], "app"),
        ("127.0.0.1", &by_ip, &[], "app"),
        ("127.0.0.1", &public, &[], "500"),
        ("localhost", &misnamed, &[], "500"),
        ("localhost", &own, &[(verify, "off")], "app"),
        ("localhost", &own, &[(secret, "ca")], "app"),
        ("localhost", &own, &[], "500"),
        ("localhost", &public, &[(secret, "ca")], "500"),
        ("localhost", &public, &[(secret, "missing")], "503"),
        ("localhost", &public, &[(verify, "maybe")], "503"),
    ];
    let (app, files) = (Backend::echo("app"), [&system, &operator].map(file_of));
    let mut builder =
        (lodesman().with(&app).with(&pem_secret("ca", &[("ca.crt", &private.pem())])))
            .env("SSL_CERT_FILE", files[0].path())
            .argument("--trusted-ca-file")
            .argument(files[1].path());
    for (index, (host, server, annotations, _)) in routes.iter().enumerate() {
        let url = format!("https://{host}:{}/", server.port());
        builder = builder
            .with(&site(&format!("h{index}"), "app", annotations).annotation("auth-url", &url));
    }
    let proxy = builder.start().await;
    // The second round finds the pool full of the other routes' connections.
    for (index, route) in routes.iter().enumerate().cycle().take(2 * routes.len()) {
        assert_eq!(seen(&proxy, &format!("h{index}")).await, route.3, "route {index}");
    }
}

#[tokio::test]
async fn the_global_auth_server_is_verified_too() {
    let (private, app) = (Identity::root("private"), Backend::echo("app"));
    let auth = server(&private, "localhost").await;
    for (key, value, outcome) in [
        ("global-auth-ssl-verify", "on", "500"),
        ("global-auth-ssl-verify", "off", "app"),
        ("global-auth-ssl-secret", "default/ca", "app"),
        ("global-auth-ssl-secret", "default/missing", "503"),
    ] {
        let proxy = (lodesman().with(&app).with(&site("a", "app", &[])))
            .with(&pem_secret("ca", &[("ca.crt", &private.pem())]))
            .setting("global-auth-url", &format!("https://localhost:{}/", auth.port()))
            .setting(key, value)
            .start()
            .await;
        assert_eq!(seen(&proxy, "a").await, outcome, "{key}: {value}");
    }
}

#[tokio::test]
async fn a_mirror_that_nobody_vouches_for_gets_no_copy() {
    let (app, mirror) = (Backend::echo("app"), Backend::named("mirror").tls().echo());
    let url = format!("https://localhost:{}", mirror.address().port());
    let target = ("mirror-target", &*url);
    let proxy = (lodesman().with(&app).with(&site("strict", "app", &[target])))
        .with(&site("lax", "app", &[target, ("lodesman/mirror-ssl-verify", "off")]))
        .start()
        .await;
    assert_eq!(seen(&proxy, "strict").await, "app");
    proxy.eventually_reports("is not trusted").await;
    assert_eq!(mirror.requests(), 0);
    assert_eq!(seen(&proxy, "lax").await, "app");
    eventually("the copy arrives", async || mirror.requests() == 1).await;
}

#[tokio::test]
async fn an_external_name_is_verified_and_greeted_by_name_unless_it_is_in_the_cluster() {
    let [system, private] = ["system", "private"].map(Identity::root);
    let (public, own) = (server(&system, "api.test").await, server(&private, "api.test").await);
    let (secret, verify) = (("proxy-ssl-secret", "ca"), "proxy-ssl-verify");
    let routes: &[(&str, &TlsBackend, Annotations, &str)] = &[
        ("api.test", &public, &[], "api.test anonymous"),
        ("api.test.", &public, &[], "api.test anonymous"),
        ("else.test", &public, &[], "502"),
        ("127.0.0.1", &public, &[], "502"),
        ("else.test", &public, &[("proxy-ssl-name", "api.test")], "api.test anonymous"),
        ("api.test", &own, &[(verify, "off")], "- anonymous"),
        ("api.test", &own, &[], "502"),
        ("api.test", &own, &[secret], "api.test anonymous"),
        ("api.test", &own, &[secret, (verify, "on")], "api.test anonymous"),
        ("api.test", &public, &[secret], "api.test anonymous"),
        ("api.test", &public, &[secret, (verify, "on")], "502"),
        ("api.shop.svc", &own, &[], "- anonymous"),
        ("api.shop.svc.corp.test", &own, &[], "- anonymous"),
        ("api.shop.svc.notcorp.test", &own, &[], "502"),
    ];
    let (dns, roots) = (NameServer::start().await, file_of(&system));
    let mut builder = (lodesman().with(&pem_secret("ca", &[("ca.crt", &private.pem())])))
        .env("SSL_CERT_FILE", roots.path())
        .arguments(dns.arguments())
        .argument("--cluster-domain=corp.test");
    for (index, (host, server, annotations, _)) in routes.iter().enumerate() {
        dns.set(host, DnsRecord::loopback(&[1], 300));
        let name = format!("h{index}");
        builder = (builder.with(&external_name(&name, host, server.port())))
            .with(&site(&name, &name, annotations).annotation("backend-protocol", "HTTPS"));
    }
    let proxy = builder.start().await;
    for (index, route) in routes.iter().enumerate().cycle().take(2 * routes.len()) {
        let seen = seen(&proxy, &format!("h{index}")).await;
        assert!(seen.starts_with(route.3), "route {index}: {seen}");
    }
}

#[tokio::test]
async fn a_file_of_authorities_that_holds_none_stops_the_start() {
    let empty = NamedTempFile::new().unwrap();
    let mut proxy = lodesman().argument("--trusted-ca-file").argument(empty.path()).spawn();
    assert!(!proxy.process.exited().await.success());
    assert!(proxy.process.stderr().contains("it holds no PEM certificate"));
}
