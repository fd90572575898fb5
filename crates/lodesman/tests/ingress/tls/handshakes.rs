//! Tests what precedes the first request: TLS versions, ciphers, ALPN, passthrough and PROXY
//! headers.

use lodesman_testkit::{
    Backend, Certificate, Client, ConfigMap, HOST, Identity, Ingress, Manifest, Protocol, Request,
    Secret, TlsBackend, Visitor, Wire, eventually, pem_secret,
};
use rustls::{
    CipherSuite::*,
    crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768},
    version::{TLS12, TLS13},
};

use crate::{in_front_of, lodesman};

/// The type of a TLS record.
const HANDSHAKE: u8 = 22;
const TEXT_HEADER: &str = "PROXY TCP4 203.0.113.7 192.0.2.1 4000 80\r\n";

#[tokio::test]
async fn versions_and_http2_follow_the_settings_and_open_connections_stay() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let mut early = proxy.tls_client(Protocol::Http2).await;
    let speaks = async |version| {
        Visitor::speaking(&[version], None).visit(proxy.https_address(), HOST).await.is_ok()
    };
    for (text, on, off) in [("TLSv1.3", &TLS13, &TLS12), ("TLSv1.1 TLSv1.2", &TLS12, &TLS13)] {
        proxy.apply(&ConfigMap::default().set("ssl-protocols", text).set("use-http2", "false"));
        eventually(text, async || !speaks(off).await).await;
        assert!(speaks(on).await, "{text}");
    }
    proxy.eventually_reports("left out: TLSv1.1").await;
    assert!(Client::tls(proxy.https_address(), HOST, Protocol::Http2).await.is_err());
    if let Ok(mut unasked) = Client::plain(proxy.http_address(), Protocol::Http2).await {
        assert!(unasked.try_send(&Request::get("/")).await.is_err());
    }
    assert_eq!(early.send(&Request::get("/")).await.outcome(), "app");
}

#[tokio::test]
async fn the_key_exchange_is_post_quantum_or_else_the_clients_first_choice() {
    let proxy = in_front_of(&Backend::echo("app")).start().await;
    for (offered, chosen) in [
        ([X25519, SECP256R1, SECP384R1], X25519),
        ([SECP256R1, SECP384R1, X25519], SECP256R1),
        ([SECP384R1, X25519, SECP256R1], SECP384R1),
        ([X25519MLKEM768, X25519, SECP384R1], X25519MLKEM768),
        ([X25519, SECP384R1, X25519MLKEM768], X25519MLKEM768),
    ] {
        let visit = Visitor::preferring(&offered).visit(proxy.https_address(), HOST).await;
        assert_eq!(visit.unwrap().group, Some(chosen.name()), "{offered:?}");
    }

    proxy.apply(&ConfigMap::default().set("ssl-ecdh-curve", "secp521r1:secp384r1"));
    proxy.eventually_reports("left out: secp521r1").await;
    let all = Visitor::preferring(&[X25519MLKEM768, X25519, SECP384R1]);
    assert_eq!(all.visit(proxy.https_address(), HOST).await.unwrap().group, Some(SECP384R1.name()));
    assert!(Visitor::preferring(&[X25519]).visit(proxy.https_address(), HOST).await.is_err());
}

#[tokio::test]
async fn ciphers_are_chosen_from_the_hosts_list_or_else_the_keys() {
    let app = Backend::echo("app");
    let host = |name| Ingress::new(name).host(name).prefix("/", "app").tls("own");
    let proxy = lodesman()
        .setting("ssl-ciphers", "ECDHE-ECDSA-CHACHA20-POLY1305:AES128-SHA:AES256")
        .with(&app)
        .with(&Secret::tls("own", &Certificate::covering(&["key", "own", "client"])))
        .with(&host("key"))
        .with(&host("own").annotation("ssl-ciphers", "AES128:HIGH"))
        .with(&host("client").annotation("ssl-prefer-server-ciphers", "false"))
        .start()
        .await;
    for (name, cipher) in [
        ("key", TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
        ("own", TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
        ("client", TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ] {
        let visit = Visitor::speaking(&[&TLS12], None).visit(proxy.https_address(), name).await;
        assert_eq!(visit.unwrap().cipher, cipher, "{name}");
    }
    proxy.eventually_reports("left out: AES128-SHA").await;
}

/// A ClientHello of TLS 1.2 that unknown words bring to about `length` bytes.
fn hello(length: usize) -> Vec<u8> {
    let sized =
        |width: usize, bytes: &[u8]| [&bytes.len().to_be_bytes()[8 - width..], bytes].concat();
    let (x25519, rsa_pss) = ([0, 10, 0, 4, 0, 2, 0, 29], [0, 13, 0, 4, 0, 2, 8, 4]);
    let extensions = [&x25519[..], &rsa_pss, &[0xfa, 0xfa], &sized(2, &vec![0; length / 2])];
    // ECDHE-RSA-AES128-GCM-SHA256, and the other half of the length in an unknown cipher.
    let ciphers = [vec![0xc0, 0x2f], [0xfa, 0xfa].repeat(length / 4)].concat();
    let fields = [
        &[3, 3][..],
        &[7; 32],
        &[0],
        &sized(2, &ciphers),
        &[1, 0],
        &sized(2, &extensions.concat()),
    ];
    let message = [vec![1], sized(3, &fields.concat())].concat();
    message
        .chunks(16 << 10)
        .flat_map(|part| [vec![HANDSHAKE, 3, 1], sized(2, part)].concat())
        .collect()
}

#[tokio::test]
async fn a_client_hello_may_be_64_kib() {
    let proxy = lodesman().start().await;
    for (length, is_answered) in [(65_000, true), (66_000, false)] {
        let mut client = Wire::connect(proxy.https_address()).await;
        _ = client.try_send(hello(length)).await;
        let first = client.take(1).await;
        assert_eq!(first.is_some_and(|kind| kind[0] == HANDSHAKE), is_answered, "{length}");
        if !is_answered {
            client.until_closed().await;
        }
    }
}

fn passed(host: &str) -> Ingress {
    Ingress::new(host).host(host).prefix("/", "vault").annotation("ssl-passthrough", "true")
}

#[tokio::test]
async fn a_passed_through_client_shakes_hands_with_the_backend_itself() {
    let (root, app) = (Identity::root("root"), Backend::echo("app"));
    let vault = TlsBackend::start("vault", &root.issue_for_server("vault"), &root).await;
    let mut proxy = in_front_of(&app)
        .argument("--enable-ssl-passthrough")
        .setting("use-proxy-protocol", "true")
        .with(&vault)
        .with(&pem_secret("ca", &[("ca.crt", &root.pem())]))
        .with(&passed("open"))
        .with(&passed("near").annotation("allowlist-source-range", "203.0.113.0/24"))
        .with(&passed("far").annotation("allowlist-source-range", "198.51.100.0/24"))
        .with(&passed("broken").annotation("allowlist-source-range", "nowhere"))
        .with(&passed("blind").annotation("auth-tls-secret", "ca"))
        .start()
        .await;
    let visitor = Visitor::showing(Some(&root.issue("alice"))).after(TEXT_HEADER);
    let (address, get) = (proxy.https_address(), |host| Request::get("/").host(host));
    let wire = async |host| visitor.visit(address, host).await.expect(host).wire;
    for host in ["open", "near"] {
        let seen = wire(host).await.exchange(&get(host)).await.header("x-handshake").unwrap();
        assert!(seen.starts_with(&format!("{host} known")), "{seen}");
    }
    assert!(visitor.visit(address, "far").await.is_err());
    for (host, outcome) in [("broken", "503"), ("blind", "503"), (HOST, "app")] {
        assert_eq!(wire(host).await.exchange(&get(host)).await.outcome(), outcome, "{host}");
    }

    let mut open = wire("open").await;
    proxy.process.terminate();
    eventually("the port closes", async || visitor.visit(address, HOST).await.is_err()).await;
    assert_eq!(open.exchange(&get("open")).await.status, 200);
    drop(open);
    assert!(proxy.process.exited().await.success());
}

#[tokio::test]
async fn without_its_flag_passthrough_is_reported_and_tls_ends_here() {
    let vault = Backend::echo("vault");
    let proxy = lodesman().with(&vault).with(&passed(HOST)).start().await;
    let mut client = proxy.tls_client(Protocol::Http1).await;
    assert_eq!(client.send(&Request::get("/")).await.outcome(), "vault");
    proxy.eventually_reports("--enable-ssl-passthrough").await;
}

fn binary(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
    let length = u16::try_from(body.len()).unwrap().to_be_bytes();
    [b"\r\n\r\n\0\r\nQUIT\n", &[command, family][..], &length, body].concat()
}

#[tokio::test]
async fn a_proxy_header_of_either_version_names_the_client() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).setting("use-proxy-protocol", "true").start().await;
    let v4 = [203, 0, 113, 7, 192, 0, 2, 1, 15, 160, 0, 80];
    let v6 = "2001:db8::7".parse::<std::net::Ipv6Addr>().unwrap().octets();
    let padding = [&[4, 4, 0][..], &[0; 1024]].concat();
    let headers = [
        (TEXT_HEADER.into(), "203.0.113.7"),
        (b"PROXY TCP6 2001:db8::7 2001:db8::1 4000 80\r\n".to_vec(), "2001:db8::7"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1"),
        (binary(0x21, 0x11, &v4), "203.0.113.7"),
        (binary(0x21, 0x11, &[&v4[..], &padding].concat()), "203.0.113.7"),
        (binary(0x21, 0x21, &[&v6[..], &v6, &[0, 1, 0, 2]].concat()), "2001:db8::7"),
        (binary(0x20, 0x11, &v4), "127.0.0.1"),
    ];
    let get = Request::get("/").header("X-Forwarded-For", "198.51.100.1");
    for (header, client) in headers {
        let (mut whole, mut pieces) = (proxy.wire().await, proxy.wire().await);
        whole.send([&header[..], &get.to_bytes()].concat()).await;
        for piece in header.chunks(5) {
            pieces.send(piece).await;
        }
        let secure = Visitor::showing(None).after(header).visit(proxy.https_address(), HOST).await;
        let secure = secure.unwrap().wire.exchange(&get).await;
        for reply in [whole.reply().await, pieces.exchange(&get).await, secure] {
            assert_eq!(reply.echo().header("x-real-ip"), Some(client));
        }
    }
    let served = app.requests();
    let unfit: [Vec<u8>; 5] = [
        Vec::new(),
        b"PROXY TCP4 nobody 192.0.2.1 1 2\r\n".into(),
        format!("PROXY UNKNOWN {}\r\n", "x".repeat(100)).into(),
        binary(0x21, 0x11, &v4[..11]),
        binary(0x31, 0x11, &v4),
    ];
    for header in unfit {
        let mut wire = proxy.wire().await;
        wire.send([header, get.to_bytes()].concat()).await;
        assert_eq!(wire.until_closed().await, "");
    }
    assert_eq!(app.requests(), served);
}

#[tokio::test]
async fn a_proxy_header_counts_only_from_a_trusted_peer_and_can_be_turned_on_live() {
    let app = Backend::echo("app");
    let proxy = in_front_of(&app).start().await;
    let (mut early, get) = (proxy.wire().await, Request::get("/"));
    assert_eq!(early.exchange(&get).await.status, 200);
    let send = async || {
        let mut wire = proxy.wire().await;
        wire.send([TEXT_HEADER.as_bytes(), &get.to_bytes()].concat()).await;
        wire.reply().await
    };
    assert_eq!(send().await.status, 400);
    let settings = ConfigMap::default().set("proxy-real-ip-cidr", "10.0.0.0/8");
    proxy.apply(&settings.set("use-proxy-protocol", "true"));
    eventually("the header is expected", async || send().await.status == 200).await;
    assert_eq!(send().await.echo().header("x-real-ip"), Some("127.0.0.1"));
    assert_eq!(early.exchange(&get).await.status, 200);
}

#[tokio::test]
async fn explain_knows_of_passthrough_and_of_client_certificates() {
    let (root, vault) = (Identity::root("root"), Backend::echo("vault"));
    let guarded = Ingress::new("guarded").host("guarded").prefix("/", "vault");
    let manifests = [
        vault.render(),
        pem_secret("ca", &[("ca.crt", &root.pem())]).render(),
        passed("open").render(),
        passed("far").annotation("allowlist-source-range", "198.51.100.0/24").render(),
        guarded.annotation("auth-tls-secret", "ca").render(),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifests.join("---\n")).unwrap();
    for (url, outcome) in [
        ("https://open/", "forwarded over TLS passthrough"),
        ("http://open/", "forwarded over HTTP"),
        ("https://far/", "the connection is closed"),
        ("https://guarded/", "400: the host needs a client certificate"),
    ] {
        let mut explain = std::process::Command::new(crate::BINARY);
        explain
            .args(["explain", "request", url, "--enable-ssl-passthrough", "-f"])
            .arg(file.path());
        let text = String::from_utf8(explain.output().unwrap().stdout).unwrap();
        assert!(text.contains(outcome), "{url}: {text}");
    }
}
