//! Tests that a guard cannot be bypassed through a backend that reads a request differently, or
//! through a relayed connection.

use lodesman_testkit::{
    Backend, HOST, Identity, Ingress, Lodesman, LodesmanBuilder, Request, TlsBackend, Visitor,
    pem_secret,
};

use crate::{in_front_of, lodesman};

fn for_staff(ingress: Ingress) -> Ingress {
    ingress.annotation("allowlist-source-range", "203.0.113.0/24")
}

async fn outcome(proxy: &Lodesman, target: &str) -> String {
    proxy.wire().await.exchange(&Request::get(target)).await.outcome()
}

#[tokio::test]
async fn no_way_of_cleaning_a_path_leads_past_a_guard() {
    let app = Backend::echo("app");
    let admin = for_staff(Ingress::new("admin").prefix("/admin", "app"));
    let proxy = in_front_of(&app).with(&admin).start().await;
    for (backend, target) in [
        ("resolves, but keeps empty segments", "/x/../admin//../y"),
        ("resolves before it decodes", "/x/../admin/%2e%2e/y"),
        ("decodes dots, but no slashes", "/x/%2e%2e/admin/..%2fy"),
        ("only merges slashes", "//admin/../y"),
        ("decodes a backslash", "/x/..%5cadmin"),
        ("decodes a semicolon", "/admin%3bx"),
        ("drops parameters, but keeps backslashes", "/x\\y/..;/admin"),
        ("does any of too many things", "/a/b/c/d//..;/%2e%2e/..%2f..\\%5c%3b/./%61"),
    ] {
        assert_eq!(outcome(&proxy, target).await, "400", "a backend that {backend}");
    }
    for target in ["/a%2Fb/%7Ec%20d;v=1//e", "/x/../y", "/x/admin", "/admins", "/x?/../admin"] {
        assert_eq!(outcome(&proxy, target).await, "app", "{target}");
    }
}

#[tokio::test]
async fn no_spelling_of_a_host_falls_through_to_an_open_rule() {
    let app = Backend::echo("app");
    let open = Ingress::new("open").any_host().prefix("/", "app");
    let proxy =
        lodesman().with(&app).with(&open).with(&for_staff(Ingress::to("app"))).start().await;
    let hosts = "APP.example.com app.example.com. app.example.com: app.example.com.:0080 \
                 app.example.com.. .app.example.com app.example.com:x app.example.com:80:80 \
                 app%2eexample.com a@app.example.com app.example.com/ app.example.com#a \
                 app.example.com,a app.example.com\\ app\u{3002}example.com";
    let mut requests: Vec<_> = hosts.split(' ').map(|host| Request::get("/").host(host)).collect();
    for target in
        ["http://APP.example.com.:80", "https://app.example.com?a", "a://a@app.example.com/"]
    {
        requests.push(Request::get(target).host("other.test"));
    }
    for request in requests {
        let status = proxy.wire().await.exchange(&request).await.status;
        assert!(matches!(status, 400 | 403), "{status} for {request:?}");
    }
    // The other way round, the backend must not be told of the guarded host.
    let echo = proxy.wire().await.exchange(&Request::get("http://other.test/")).await.echo();
    assert!(echo.headers.values().all(|value| !value.contains(HOST)), "{echo:?}");
}

#[tokio::test]
async fn a_rewritten_path_does_not_climb_in_any_spelling() {
    let app = Backend::echo("app");
    let files = Ingress::new("files").path("ImplementationSpecific", "/static(.*)", "app");
    let files = files.annotation("rewrite-target", "/files/$1");
    let proxy = lodesman().with(&app).with(&files).start().await;
    for target in ["/static../a", "/static..;/a", "/static..%3b/a", "/static/..%5ca"] {
        assert_eq!(outcome(&proxy, target).await, "400", "{target}");
    }
    assert_eq!(outcome(&proxy, "/static/a..b;c").await, "app");
}

#[tokio::test]
async fn an_acme_challenge_leads_to_no_route_that_needs_a_certificate() {
    const CHALLENGE: &str = "/.well-known/acme-challenge";
    let app = Backend::echo("app");
    let asking = Ingress::new("asking").prefix("/api", "app").annotation("auth-tls-secret", "ca");
    let proxy = in_front_of(&app)
        .with(&asking)
        .with(&Ingress::new("solver").prefix(CHALLENGE, "app"))
        .with(&pem_secret("ca", &[("ca.crt", &Identity::root("root").pem())]))
        .start()
        .await;
    assert_eq!(outcome(&proxy, &format!("{CHALLENGE}/token")).await, "app");
    assert_eq!(outcome(&proxy, &format!("{CHALLENGE}/..;/..;/private")).await, "400");
}

#[tokio::test]
async fn passthrough_honours_each_guard_or_closes_its_route() {
    let root = Identity::root("root");
    let vault = TlsBackend::start("vault", &root.issue_for_server("vault"), &root).await;
    let passed = || Ingress::to("vault").annotation("ssl-passthrough", "true");
    let site = |ingress: Ingress| {
        let proxy = lodesman().argument("--enable-ssl-passthrough").with(&vault).with(&ingress);
        (proxy.setting("allow-snippet-annotations", "true"))
            .setting("annotations-risk-level", "Critical")
    };
    let key = |key, value| site(passed()).setting(key, value);
    let admin = |service| for_staff(Ingress::new("admin").prefix("/admin", service));
    let (auth, refusing) = ("http://auth.invalid/", "if ($uri = /a) { return 403; }");
    let exempt = site(passed().annotation("enable-global-auth", "false"));
    let cases: [(LodesmanBuilder, Option<u16>); _] = [
        (key("block-cidrs", "127.0.0.0/8"), None),
        (key("block-cidrs", "203.0.113.0/24"), Some(200)),
        (key("block-user-agents", "a"), Some(503)),
        (key("block-referers", "a"), Some(503)),
        (key("global-auth-url", auth), Some(503)),
        (exempt.setting("global-auth-url", auth), Some(200)),
        (key("server-snippet", "deny all;"), None),
        (key("server-snippet", "location /a { deny all; }"), Some(503)),
        (site(passed().annotation("configuration-snippet", refusing)), Some(503)),
        (site(passed()).with(&admin("vault")), Some(503)),
        (site(passed()).with(&admin("elsewhere")), Some(200)),
    ];
    for (case, (proxy, expected)) in cases.into_iter().enumerate() {
        let proxy = proxy.start().await;
        let status = match Visitor::showing(None).visit(proxy.https_address(), HOST).await {
            Ok(mut visit) => Some(visit.wire.exchange(&Request::get("/")).await.status),
            Err(_) => None,
        };
        assert_eq!(status, expected, "case {case}");
        if expected == Some(503) {
            proxy.eventually_reports("cannot guard a connection that is passed through").await;
        }
    }
}
