//! Tests the redirects that annotations and ConfigMap keys ask for.

use lodesman_testkit::{Backend, Ingress, Request};

use crate::lodesman;

#[tokio::test]
async fn each_annotation_gives_its_status_and_location() {
    let (permanent, temporal) = ("permanent-redirect", "temporal-redirect");
    let forced = ("force-ssl-redirect", "true");
    let cases: &[(&[_], _, _)] = &[
        (&[("app-root", "/home")], "/", "302 http://0.test/home"),
        (&[("app-root", "/home")], "/a", "200 "),
        (&[(permanent, "https://b.test/x")], "/a", "301 https://b.test/x"),
        (&[(permanent, "https://b.test$request_uri")], "/a%20?b", "301 https://b.test/a%20?b"),
        (&[(permanent, "/b"), ("permanent-redirect-code", "308")], "/", "308 http://4.test/b"),
        (&[(permanent, "/b"), ("permanent-redirect-code", "200")], "/", "301 http://5.test/b"),
        (&[(permanent, "/b"), ("relative-redirects", "true")], "/", "301 /b"),
        (&[(permanent, "/b"), (temporal, "https://b.test")], "/", "302 https://b.test"),
        (&[(temporal, "/b"), ("temporal-redirect-code", "307")], "/", "307 http://8.test/b"),
        (&[forced], "/a/", "308 https://9.test/a"),
        (&[forced, ("preserve-trailing-slash", "true")], "/a/", "308 https://10.test/a/"),
        (&[(permanent, "/b"), ("denylist-source-range", "127.0.0.1")], "/", "301 http://11.test/b"),
    ];
    let app = Backend::echo("app");
    let mut builder = lodesman().with(&app);
    for (index, (annotations, ..)) in cases.iter().enumerate() {
        let host = format!("{index}.test");
        let ingress = Ingress::new(&host).host(&host).prefix("/", "app");
        let annotate = |ingress: Ingress, &(name, value)| ingress.annotation(name, value);
        builder = builder.with(&annotations.iter().fold(ingress, annotate));
    }
    let proxy = builder.start().await;
    for (index, (annotations, target, expected)) in cases.iter().enumerate() {
        let reply = proxy.send(&Request::get(target).host(&format!("{index}.test"))).await;
        let found = format!("{} {}", reply.status, reply.header("location").unwrap_or_default());
        assert_eq!(found, *expected, "{annotations:?}");
    }
}

#[tokio::test]
async fn the_configmap_forces_https_with_its_own_status_unless_a_proxy_ended_tls() {
    let app = Backend::echo("app");
    let proxy = crate::in_front_of(&app)
        .setting("force-ssl-redirect", "true")
        .setting("preserve-trailing-slash", "true")
        .setting("http-redirect-code", "301")
        .setting("use-forwarded-headers", "true")
        .start()
        .await;
    let reply = proxy.get("/a/").await;
    assert_eq!(reply.status, 301);
    assert_eq!(reply.header("location").unwrap(), "https://app.example.com/a/");
    let secure = Request::get("/").header("X-Forwarded-Proto", "https");
    assert_eq!(proxy.send(&secure).await.outcome(), "app");
}
