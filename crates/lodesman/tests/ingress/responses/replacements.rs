//! Tests `proxy-cookie-*` and `proxy-redirect-*`, which rewrite a response's cookies and
//! `Location`.

use crate::obedient::{Annotations, obedient, site, sites, to};

const DOMAIN: Annotations = &[("proxy-cookie-domain", ".inner.test $host")];
const PATH: Annotations = &[("proxy-cookie-path", "/app/ /")];
const MOVED: Annotations =
    &[("proxy-redirect-from", "http://inner:8080/"), ("proxy-redirect-to", "https://$host/app/")];
const SNIPPET: &str = r#"proxy_cookie_path /a /b; proxy_cookie_path / "/; Secure";"#;
const REDIRECTS: Annotations = &[
    MOVED[0],
    MOVED[1],
    ("configuration-snippet", "proxy_redirect ~/a$ /b; proxy_redirect http://pod/ https://$host/;"),
];
const OFF: Annotations = &[MOVED[0], MOVED[1], ("configuration-snippet", "proxy_redirect off;")];

/// The annotations, a backend's header, and what the client gets. `HOST` is the case's own.
const CASES: &[(Annotations, &str, &str, &str)] = &[
    (DOMAIN, "set-cookie", "a=1; domain=INNER.test; Secure", "a=1; domain=HOST; Secure"),
    (DOMAIN, "set-cookie", "a=1;Domain=.inner.test", "a=1;Domain=.HOST"),
    (DOMAIN, "set-cookie", "a=1; Domain=x.inner.test", "a=1; Domain=x.inner.test"),
    (DOMAIN, "set-cookie", "domain=inner.test", "domain=inner.test"),
    (
        &[("proxy-cookie-domain", r"~^(\w+)\.IN$ $1.out")],
        "set-cookie",
        "a=; Domain=x.in",
        "a=; Domain=x.out",
    ),
    (PATH, "set-cookie", "a=/app/; Path=/app/cart; HttpOnly", "a=/app/; Path=/cart; HttpOnly"),
    (PATH, "set-cookie", "a=1; Path=/App/", "a=1; Path=/App/"),
    (
        &[("proxy-cookie-path", "~*^/U/([^/]+) /$1")],
        "set-cookie",
        "a=1; Path=/u/x/y",
        "a=1; Path=/x",
    ),
    (
        &[("proxy-cookie-path", r#"/ "/; Secure""#)],
        "set-cookie",
        "a=1; Path=/",
        "a=1; Path=/; Secure",
    ),
    (&[("configuration-snippet", SNIPPET)], "set-cookie", "a=1; Path=/a", "a=1; Path=/b"),
    (&[("configuration-snippet", SNIPPET)], "set-cookie", "a=1; Path=/", "a=1; Path=/; Secure"),
    (MOVED, "location", "http://inner:8080/in?a=%20", "https://HOST/app/in?a=%20"),
    (MOVED, "location", "http://other/", "http://other/"),
    (MOVED, "refresh", "5; URL=http://inner:8080/in", "5; URL=https://HOST/app/in"),
    (
        &[("proxy-redirect-from", "/"), ("proxy-redirect-to", "/app/")],
        "location",
        "/in",
        "http://HOST/app/in",
    ),
    (
        &[("proxy-redirect-from", "~^http://[^/]+(/.*)"), ("proxy-redirect-to", "https://out$1")],
        "location",
        "http://a/b%2Fc?d",
        "https://out/b%2Fc?d",
    ),
    (&[("proxy-redirect-from", "http://")], "location", "http://inner/", "http://inner/"),
    (REDIRECTS, "location", "http://inner:8080/a", "http://HOST/b"),
    (REDIRECTS, "location", "http://pod/c", "https://HOST/c"),
    (REDIRECTS, "location", "http://inner:8080/c", "https://HOST/app/c"),
    (OFF, "location", "http://inner:8080/c", "http://inner:8080/c"),
    (&[], "location", "/in", "/in"),
];

#[tokio::test]
async fn a_backends_cookies_and_redirects_are_rewritten() {
    let app = obedient("app");
    let mut builder = sites(&app, &[]).setting("allow-snippet-annotations", "true");
    for (index, (annotations, ..)) in CASES.iter().enumerate() {
        builder = builder.with(&site(&format!("case{index}"), annotations));
    }
    let proxy = builder.start().await;
    for (index, (annotations, name, sent, expected)) in CASES.iter().enumerate() {
        let request = to(&format!("case{index}")).header(&format!("reply-{name}"), sent);
        let expected = expected.replace("HOST", &format!("case{index}.test"));
        assert_eq!(proxy.send(&request).await.header(name), Some(expected), "{annotations:?}");
    }
    proxy.eventually_reports("no effect without `proxy-redirect-to`").await;
}

#[tokio::test]
async fn the_keys_cover_every_cookie_until_an_annotation_replaces_them() {
    let (app, own) =
        (obedient("app"), [("proxy-cookie-path", "/b /own"), ("proxy-cookie-domain", "off")]);
    let proxy = sites(&app, &[("plain", &[]), ("own", &own)])
        .setting("proxy-cookie-path", "/a /all")
        .setting("proxy-cookie-domain", "in out")
        .setting("proxy-redirect-from", "http://")
        .setting("proxy-redirect-to", "https://");
    let proxy = proxy.start().await;
    for (host, expected) in [
        ("plain", "a=1; Path=/all, b=1; Path=/b; Domain=out"),
        ("own", "a=1; Path=/a, b=1; Path=/own; Domain=in"),
    ] {
        let request = to(host)
            .header("reply-set-cookie", "a=1; Path=/a")
            .header("reply-set-cookie", "b=1; Path=/b; Domain=in")
            .header("reply-location", "http://a/");
        let reply = proxy.send(&request).await;
        assert_eq!(reply.header("set-cookie").as_deref(), Some(expected));
        assert_eq!(reply.header("location").as_deref(), Some("https://a/"));
    }
}
