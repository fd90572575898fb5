//! Tests how the client's address is determined, and which addresses are let in.

use lodesman_testkit::{Backend, Ingress, Request};

use crate::{Switch, in_front_of};

#[tokio::test]
async fn ranges_let_in_and_shut_out_from_an_annotation_or_the_configmap() {
    let app = Backend::echo("app");
    for switch in Switch::BOTH {
        for (name, inside, outside) in [
            ("allowlist-source-range", "app", "403"),
            ("whitelist-source-range", "app", "403"),
            ("denylist-source-range", "403", "app"),
        ] {
            let builder = switch.set(Ingress::to("app"), name, "192.0.2.0/24, 2001:db8::1");
            let proxy = builder.with(&app).setting("enable-real-ip", "true").start().await;
            for (client, expected) in
                [("192.0.2.9", inside), ("2001:db8::1", inside), ("192.0.3.1", outside)]
            {
                let request = Request::get("/").header("X-Forwarded-For", client);
                assert_eq!(proxy.send(&request).await.outcome(), expected, "{client}");
            }
        }
    }
}

#[tokio::test]
async fn a_bad_range_in_the_configmap_closes_every_route() {
    let app = Backend::echo("app");
    for key in ["whitelist-source-range", "denylist-source-range", "proxy-real-ip-cidr"] {
        let proxy = in_front_of(&app).setting(key, "10.0.0.0/33").start().await;
        assert_eq!(proxy.get("/").await.status, 503, "{key}");
    }
}

#[tokio::test]
async fn forwarded_headers_count_only_as_far_as_the_settings_trust_them() {
    const CHAIN: &str = "198.51.100.1, 192.0.2.1, 10.0.0.1";
    let (on, real) = (("use-forwarded-headers", "true"), ("enable-real-ip", "true"));
    let near = ("proxy-real-ip-cidr", "127.0.0.0/8,10.0.0.0/8");
    let full = ("compute-full-forwarded-for", "true");
    let appended = format!("{CHAIN}, 127.0.0.1");
    let cases: [(&[(&str, &str)], _, _, _); 9] = [
        (&[full], "127.0.0.1", "127.0.0.1", false),
        (&[on], "192.0.2.1", "192.0.2.1", true),
        (&[on, ("proxy-real-ip-cidr", "0.0.0.0/0,::/0")], "198.51.100.1", "198.51.100.1", true),
        (&[on, full, ("proxy-real-ip-cidr", "10.0.0.0/8")], "127.0.0.1", "127.0.0.1", false),
        (&[on, near], "192.0.2.1", "192.0.2.1", true),
        (&[on, near, full], "192.0.2.1", &*appended, true),
        (&[on, ("proxy-real-ip-cidr", "10.0.0.0/8")], "127.0.0.1", "127.0.0.1", false),
        (&[real, near], "192.0.2.1", "192.0.2.1", false),
        (&[real, ("forwarded-for-header", "X-Client")], "203.0.113.1", "203.0.113.1", false),
    ];
    let app = Backend::echo("app");
    let request = Request::get("/")
        .header("X-Forwarded-For", CHAIN)
        .header("X-Client", "203.0.113.1")
        .header("X-Forwarded-Proto", "https")
        .header("X-Forwarded-Host", "public.test")
        .header("X-Forwarded-Port", "8443")
        .header("X-Forwarded-User", "ann")
        .header("Forwarded", "for=192.0.2.1");
    for (settings, client, chain, is_trusted) in cases {
        let builder = settings.iter().fold(in_front_of(&app), |it, (key, to)| it.setting(key, to));
        let echo = builder.start().await.send(&request).await.echo();
        let addresses = ["x-real-ip", "x-forwarded-for"].map(|name| echo.header(name).unwrap());
        assert_eq!(addresses, [client, chain], "{settings:?}");
        for (name, claimed) in [
            ("x-forwarded-proto", "https"),
            ("x-forwarded-host", "public.test"),
            ("x-forwarded-port", "8443"),
            ("x-forwarded-user", "ann"),
            ("forwarded", "for=192.0.2.1"),
        ] {
            assert_eq!(echo.header(name) == Some(claimed), is_trusted, "{name} with {settings:?}");
        }
    }
}

/// A PROXY header stands in for a peer with that address.
#[tokio::test]
async fn by_default_a_public_peer_names_the_scheme_but_not_the_client() {
    let app = Backend::echo("app");
    let builder = in_front_of(&app).setting("use-forwarded-headers", "true");
    let proxy = builder.setting("use-proxy-protocol", "true").start().await;
    let request = Request::get("/")
        .header("X-Forwarded-For", "192.0.2.1, fd00::1, 172.31.0.1")
        .header("X-Forwarded-Proto", "https")
        .header("X-Forwarded-Prefix", "/a")
        .header("ssl-client-verify", "SUCCESS");
    for (peer, is_private) in [
        ("10.1.2.3", true),
        ("192.168.0.1", true),
        ("100.127.0.1", true),
        ("100.128.0.1", false),
        ("203.0.113.9", false),
    ] {
        let mut wire = proxy.wire().await;
        wire.send(format!("PROXY TCP4 {peer} 192.0.2.2 4000 80\r\n")).await;
        let echo = wire.exchange(&request).await.echo();
        assert_eq!(echo.header("x-real-ip"), Some(if is_private { "192.0.2.1" } else { peer }));
        assert_eq!(echo.header("x-forwarded-proto"), Some("https"), "{peer}");
        for name in ["x-forwarded-prefix", "ssl-client-verify"] {
            assert_eq!(echo.header(name).is_some(), is_private, "{name} from {peer}");
        }
    }
    proxy.eventually_reports("behind source NAT").await;
}
