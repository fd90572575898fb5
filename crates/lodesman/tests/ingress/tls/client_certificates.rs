//! Tests `auth-tls-*`: who gets in, what the backend is told, and that the check cannot be
//! bypassed.

use lodesman_testkit::{
    Backend, HOST, Identity, Ingress, Lodesman, LodesmanBuilder, Protocol, Reply, Request, Visitor,
    eventually_equals, pem_secret,
};
use rustls::version::{TLS12, TLS13};

use crate::lodesman;

/// An Ingress for the host `name` that trusts the Secret `ca`, unless `annotations` say otherwise.
fn guarded(name: &str, annotations: &[(&str, &str)]) -> Ingress {
    let ingress = Ingress::new(name).host(name).prefix("/", "app");
    let ingress = ingress.annotation("auth-tls-secret", "default/ca");
    annotations.iter().fold(ingress, |ingress, (name, value)| ingress.annotation(name, value))
}

fn trusting(root: &Identity, app: &Backend) -> LodesmanBuilder {
    lodesman().with(app).with(&pem_secret("ca", &[("ca.crt", &root.pem())]))
}

async fn ask(proxy: &Lodesman, who: Option<&Identity>, host: &str, request: Request) -> Reply {
    let visit = Visitor::showing(who).visit(proxy.https_address(), host).await;
    visit.expect("a handshake").wire.exchange(&request.host(host)).await
}

async fn status(proxy: &Lodesman, who: Option<&Identity>, host: &str) -> u16 {
    ask(proxy, who, host, Request::get("/")).await.status
}

#[tokio::test]
async fn each_mode_answers_with_a_status_and_fails_no_handshake() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let middle = root.intermediate("middle");
    let visitors = [
        None,
        Some(root.issue("alice")),
        Some(Identity::root("other").issue("alice")),
        Some(Identity::root("alice")),
        Some(root.issue_expired("alice")),
        Some(root.issue_for_server("alice")),
        Some(middle.issue("bob")),
        Some(middle.intermediate("lower").issue("carol")),
    ];
    let mode = "auth-tls-verify-client";
    let hosts = [
        ("on", (mode, "on"), [400, 200, 400, 400, 400, 400, 200, 400]),
        ("off", (mode, "off"), [200; 8]),
        ("optional", (mode, "optional"), [200, 200, 400, 400, 400, 400, 200, 400]),
        ("no-ca", (mode, "optional_no_ca"), [200, 200, 200, 200, 400, 400, 200, 400]),
        ("deep", ("auth-tls-verify-depth", "2"), [400, 200, 400, 400, 400, 400, 200, 200]),
        ("named", ("auth-tls-match-cn", "CN=(bob|dave)"), [400, 403, 400, 400, 400, 400, 200, 400]),
    ];
    let mut builder = trusting(&root, &app);
    for (host, annotation, _) in hosts {
        builder = builder.with(&guarded(host, &[annotation]));
    }
    let proxy = builder.start().await;
    for (host, _, statuses) in hosts {
        let mut seen = Vec::new();
        for visitor in &visitors {
            seen.push(status(&proxy, visitor.as_ref(), host).await);
        }
        assert_eq!(seen, statuses, "{host}");
    }
}

#[tokio::test]
async fn an_issuer_with_the_roots_name_is_not_the_root() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let proxy = trusting(&root, &app).with(&guarded("a", &[])).start().await;
    let namesake = Identity::root("root");
    let below_a_client = root.issue("alice").issue("bob");
    for who in [&namesake.issue("alice"), &namesake, &below_a_client] {
        assert_eq!(status(&proxy, Some(who), "a").await, 400);
    }
}

#[tokio::test]
async fn a_certificate_counts_only_with_its_key() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let proxy = trusting(&root, &app).with(&guarded(HOST, &[])).start().await;
    let (alice, other) = (root.issue("alice"), root.issue("other"));
    for version in [&TLS12, &TLS13] {
        let owner = Visitor::speaking(&[version], Some((&alice, &alice)));
        let mut client = owner.client(proxy.https_address(), HOST, Protocol::Http2).await;
        assert_eq!(client.send(&Request::get("/")).await.status, 200);
        let borrower = Visitor::speaking(&[version], Some((&alice, &other)));
        // In TLS 1.3 the client is done before the server has looked at its signature.
        if let Ok(mut visit) = borrower.visit(proxy.https_address(), HOST).await {
            let _ = visit.wire.try_send(Request::get("/").to_bytes()).await;
            assert_eq!(visit.wire.until_closed().await, "");
        }
    }
    assert_eq!(app.requests(), 2);
}

#[tokio::test]
async fn the_backend_and_the_auth_server_hear_only_the_proxys_word() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let (auth, mut inquiries) = Backend::named("auth").manual();
    let lenient = ("auth-tls-verify-client", "optional_no_ca");
    let proxy = trusting(&root, &app)
        .setting("enable-underscores-in-headers", "true")
        .with(&guarded("lenient", &[lenient]))
        .with(&guarded("whole", &[("auth-tls-pass-certificate-to-upstream", "true")]))
        .with(&guarded("asks", &[("auth-url", &format!("http://{}/", auth.address()))]))
        .with(&Ingress::to("app"))
        .start()
        .await;
    let names = ["verify", "subject-dn", "issuer-dn", "cert"].map(|it| format!("ssl-client-{it}"));
    let spellings = names.iter().flat_map(|name| [name.clone(), name.replace('-', "_")]);
    let forged = spellings.fold(Request::get("/"), |request, name| request.header(&name, "forged"));
    let told = async |who, host| {
        let echo = ask(&proxy, who, host, forged.clone()).await.echo();
        assert!(echo.headers.values().all(|value| !value.contains("forged")), "{echo:?}");
        names.each_ref().map(|name| echo.header(name).unwrap_or("-").to_owned())
    };
    let (odd, stranger) = (root.issue("é,\r\nx: y"), Identity::root("else").issue("eve"));
    let subject = r"CN=\C3\A9\,\0D\0Ax: y,O=Shop";
    assert_eq!(told(Some(&odd), "lenient").await, ["SUCCESS", subject, "CN=root,O=Shop", "-"]);
    assert_eq!(told(None, "lenient").await, ["NONE", "-", "-", "-"]);
    let failed = "FAILED:unable to verify the first certificate";
    assert_eq!(told(Some(&stranger), "lenient").await[0], failed);
    assert_eq!(told(Some(&odd), HOST).await, ["-"; 4]);
    let escapes = [(" ", "%20"), ("\n", "%0A"), ("+", "%2B"), ("/", "%2F"), ("=", "%3D")];
    let escaped = escapes.iter().fold(odd.pem(), |pem, (from, to)| pem.replace(from, to));
    assert_eq!(told(Some(&odd), "whole").await[3], escaped);

    let auth_server = async {
        let mut wire = inquiries.next().await;
        let inquiry = wire.request().await.unwrap();
        wire.send(crate::OK).await;
        inquiry.headers
    };
    let (_, heard) = tokio::join!(told(Some(&odd), "asks"), auth_server);
    assert_eq!(heard.get_all("ssl-client-subject-dn").iter().collect::<Vec<_>>(), [subject]);
}

#[tokio::test]
async fn variables_tell_of_the_handshake() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let format = "$ssl_protocol $ssl_cipher $ssl_server_name $ssl_session_reused \
        $ssl_client_verify $ssl_client_s_dn $ssl_client_i_dn $ssl_client_v_start";
    let builder = trusting(&root, &app).setting("log-format-upstream", format);
    let proxy = builder.with(&guarded("a", &[])).start().await;
    assert_eq!(status(&proxy, Some(&root.issue("alice")), "a").await, 200);
    let line = "TLSv1.3 TLS_AES_256_GCM_SHA384 a . SUCCESS CN=alice,O=Shop CN=root,O=Shop \
        Jan  1 00:00:00 1975 GMT";
    assert_eq!(proxy.access_log(1).await, [line]);
}

#[tokio::test]
async fn an_error_page_is_a_redirect_or_one_path_of_the_host() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let proxy = trusting(&root, &app)
        .with(&guarded("away", &[("auth-tls-error-page", "https://help.example.com/")]))
        .with(&guarded("here", &[("auth-tls-error-page", "/sorry")]))
        .start()
        .await;
    let reply = ask(&proxy, None, "away", Request::get("/")).await;
    assert_eq!(
        (reply.status, reply.header("location").unwrap()),
        (302, "https://help.example.com/".into())
    );
    let echo = ask(&proxy, None, "here", Request::get("/a/../admin?all")).await.echo();
    assert_eq!((&*echo.target, echo.header("ssl-client-verify")), ("/sorry", Some("NONE")));
    assert_eq!(ask(&proxy, None, "here", Request::post("/admin")).await.status, 400);
}

#[tokio::test]
async fn revocation_lists_cover_the_whole_chain_and_must_be_current() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let middle = root.intermediate("middle");
    let (alice, bob, carol) = (root.issue("alice"), root.issue("bob"), middle.issue("carol"));
    let lists = [
        ("leaf", root.revoke(&[&alice], 4000) + &middle.revoke(&[], 4000), [400, 200, 200]),
        ("middle", root.revoke(&[&middle], 4000) + &middle.revoke(&[], 4000), [200, 200, 400]),
        ("partial", root.revoke(&[], 4000), [200, 200, 400]),
        ("stale", root.revoke(&[], 2001), [400; 3]),
        ("namesake", Identity::root("root").revoke(&[], 4000), [400; 3]),
    ];
    let (mut builder, bundle) = (lodesman().with(&app), root.pem() + &middle.pem());
    for (name, list, _) in &lists {
        let secret = pem_secret(name, &[("ca.crt", &bundle), ("ca.crl", list)]);
        builder = builder.with(&secret).with(&guarded(name, &[("auth-tls-secret", name)]));
    }
    let proxy = builder.start().await;
    for (host, _, statuses) in lists {
        for (who, expected) in [&alice, &bob, &carol].into_iter().zip(statuses) {
            assert_eq!(status(&proxy, Some(who), host).await, expected, "{host}");
        }
    }
    assert_eq!(status(&proxy, Some(&root), "leaf").await, 200);
    assert_eq!(status(&proxy, Some(&root), "stale").await, 400, "a root as its own client");
}

#[tokio::test]
async fn a_new_ca_or_list_reaches_open_connections_and_resumed_sessions() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let (alice, get) = (root.issue("alice"), Request::get("/"));
    let proxy = trusting(&root, &app).with(&guarded(HOST, &[])).start().await;
    let (own, list) = (root.pem(), root.revoke(&[&alice], 4000));
    let other = Identity::root("other").pem();
    let edits: [&[(&str, &str)]; 2] =
        [&[("ca.crt", &other)], &[("ca.crt", &own), ("ca.crl", &list)]];
    for (version, edit) in [&TLS12, &TLS13].into_iter().zip(edits) {
        let visitor = Visitor::speaking(&[version], Some((&alice, &alice)));
        let visit = async || visitor.visit(proxy.https_address(), HOST).await.unwrap();
        assert_eq!(visit().await.wire.exchange(&get).await.status, 200);
        let mut resumed = visit().await;
        assert!(resumed.was_resumed);
        let echo = resumed.wire.exchange(&get).await.echo();
        assert_eq!(echo.header("ssl-client-subject-dn"), Some("CN=alice,O=Shop"));

        proxy.apply(&pem_secret("ca", edit));
        eventually_equals("a new client", 400, async || status(&proxy, Some(&alice), HOST).await)
            .await;
        assert_eq!(resumed.wire.exchange(&get).await.status, 400);
        assert_eq!(visit().await.wire.exchange(&get).await.status, 400);
        proxy.apply(&pem_secret("ca", &[("ca.crt", &own)]));
        eventually_equals("a new client", 200, async || status(&proxy, Some(&alice), HOST).await)
            .await;
    }
}

#[tokio::test]
async fn a_connection_from_before_the_guard_has_to_be_made_anew() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let open = Ingress::new(HOST).prefix("/", "app");
    let proxy = trusting(&root, &app).with(&open).start().await;
    let (visitor, get) = (Visitor::showing(Some(&root.issue("alice"))), Request::get("/"));
    let mut early = visitor.visit(proxy.https_address(), HOST).await.unwrap();
    assert_eq!(early.wire.exchange(&get).await.status, 200);
    proxy.apply(&guarded(HOST, &[]));
    eventually_equals("a stranger", 400, async || status(&proxy, None, HOST).await).await;
    let reply = early.wire.exchange(&get).await;
    assert_eq!((reply.status, reply.closes()), (421, true));
    let mut late = visitor.visit(proxy.https_address(), HOST).await.unwrap();
    assert_eq!((late.was_resumed, late.wire.exchange(&get).await.status), (false, 200));
}

#[tokio::test]
async fn neither_another_name_nor_plain_http_nor_a_second_ingress_gets_round_the_check() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let open = |name| Ingress::new(name).host(name).prefix("/", "app");
    let second = Ingress::new("second").host("a").prefix("/second", "app");
    let proxy = trusting(&root, &app)
        .with(&guarded("a", &[]))
        .with(&second.prefix("/.well-known/acme-challenge", "app"))
        .with(&guarded("b", &[]).tls("missing"))
        .with(&open("c"))
        .with(&open("d"))
        .start()
        .await;
    let visitor = Visitor::showing(Some(&root.issue("alice")));
    let pairs = [("a", "b"), ("a", "c"), ("c", "a"), ("127.0.0.1", "a"), ("unknown", "a")];
    let pairs = pairs.map(|pair| (pair, 421)).into_iter();
    for ((name, host), expected) in pairs.chain([(("c", "d"), 200), (("a", "A.:443"), 200)]) {
        for protocol in Protocol::ALL {
            let mut client = visitor.client(proxy.https_address(), name, protocol).await;
            let reply = client.send(&Request::get("/").host(host)).await;
            assert_eq!(reply.status, expected, "{name} {host} {protocol:?}");
        }
    }
    assert_eq!(ask(&proxy, None, "a", Request::get("/second")).await.status, 400);
    let plain = [("a", "/", 400), ("b", "/", 308), ("a", "/.well-known/acme-challenge/x", 200)];
    for (host, path, expected) in plain {
        assert_eq!(
            proxy.send(&Request::get(path).host(host)).await.status,
            expected,
            "{host}{path}"
        );
    }
}

#[tokio::test]
async fn what_cannot_be_honoured_closes_the_whole_host() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let faults = [
        ("auth-tls-secret", "missing"),
        ("auth-tls-secret", "no-ca"),
        ("auth-tls-secret", "bad-ca"),
        ("auth-tls-secret", "bad-list"),
        ("auth-tls-secret", "elsewhere/ca"),
        ("auth-tls-verify-client", "perhaps"),
        ("auth-tls-verify-depth", "deep"),
        ("auth-tls-match-cn", "alice"),
        ("auth-tls-match-cn", "CN=("),
    ];
    let mut builder = trusting(&root, &app)
        .with(&pem_secret("no-ca", &[("other", "x")]))
        .with(&pem_secret("bad-ca", &[("ca.crt", "x")]))
        .with(&pem_secret("bad-list", &[("ca.crt", &root.pem()), ("ca.crl", "x")]));
    for (index, fault) in faults.iter().enumerate() {
        let host = format!("h{index}");
        let second = Ingress::new(&format!("{host}-second")).host(&host).prefix("/second", "app");
        builder = builder.with(&guarded(&host, &[*fault])).with(&second);
    }
    let (proxy, alice) = (builder.start().await, root.issue("alice"));
    for (index, fault) in faults.iter().enumerate() {
        let reply = ask(&proxy, Some(&alice), &format!("h{index}"), Request::get("/second")).await;
        assert_eq!(reply.status, 503, "{fault:?}");
        proxy.eventually_reports(fault.0).await;
    }
}

#[tokio::test]
async fn options_without_a_secret_are_reported_and_close_nothing() {
    let app = Backend::echo("app");
    let ingress = (Ingress::to("app").annotation("auth-tls-match-cn", "CN=alice"))
        .annotation("auth-tls-verify-client", "perhaps")
        .annotation("auth-tls-verify-depth", "deep");
    let proxy = lodesman().with(&app).with(&ingress).start().await;
    assert_eq!((status(&proxy, None, HOST).await, proxy.get("/").await.status), (200, 200));
    proxy.eventually_reports("it has no effect without `auth-tls-secret`").await;
}

#[tokio::test]
async fn secrets_are_read_as_windows_and_openssl_save_them() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let (middle, alice, bob) =
        (root.intermediate("middle"), root.issue("alice"), root.issue("bob"));
    let server = middle.issue_for_server("a");
    let saved = |pem: String| {
        format!("\u{feff}{pem}").replace("CERTIFICATE", "TRUSTED CERTIFICATE").replace('\n', "\r\n")
    };
    let (chain, key) = (saved(middle.pem()) + &saved(server.pem()), saved(server.key_pem()));
    let (authority, list) = (saved(root.pem()), saved(root.revoke(&[&bob], 2100)));
    let proxy = (lodesman().with(&app).with(&guarded("a", &[]).tls("own")))
        .with(&pem_secret("own", &[("tls.crt", &chain), ("tls.key", &key)]))
        .with(&pem_secret("ca", &[("ca.crt", &authority), ("ca.crl", &list)]));
    let proxy = proxy.start().await;
    let presented = lodesman_testkit::presented(proxy.https_address(), "a").await;
    let (_, presented) = x509_parser::parse_x509_certificate(&presented).unwrap();
    assert_eq!(presented.issuer().to_string(), "O=Shop, CN=middle");
    assert_eq!(status(&proxy, Some(&alice), "a").await, 200);
    assert_eq!(status(&proxy, Some(&bob), "a").await, 400);
}
