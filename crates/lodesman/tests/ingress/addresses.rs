//! Who the client is taken to be, and which addresses are let in.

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
    let cases: [(&[(&str, &str)], _, _, _); 7] = [
        (&[full], "127.0.0.1", "127.0.0.1", false),
        (&[on], "198.51.100.1", "198.51.100.1", true),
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
        .header("X-Forwarded-Port", "8443");
    for (settings, client, chain, is_trusted) in cases {
        let builder = settings.iter().fold(in_front_of(&app), |it, (key, to)| it.setting(key, to));
        let echo = builder.start().await.send(&request).await.echo();
        let addresses = ["x-real-ip", "x-forwarded-for"].map(|name| echo.header(name).unwrap());
        assert_eq!(addresses, [client, chain], "{settings:?}");
        for (name, claimed) in [
            ("x-forwarded-proto", "https"),
            ("x-forwarded-host", "public.test"),
            ("x-forwarded-port", "8443"),
        ] {
            assert_eq!(echo.header(name) == Some(claimed), is_trusted, "{name} with {settings:?}");
        }
    }
}
