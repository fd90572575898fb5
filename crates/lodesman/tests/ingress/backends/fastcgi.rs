//! Tests `backend-protocol: FCGI` with a real php-fpm, and with scripted backends for the faults
//! that it does not make on demand.

use std::{collections::BTreeMap, fs};

use lodesman_testkit::{
    Backend, HOST, Ingress, LodesmanBuilder, PhpFpm, Port, Process, Protocol, Reply, Request,
    Service, Wire, body, nginx, tools,
};
use serde_json::{Value, json};

use crate::{MEBIBYTE, lodesman};

/// Shows the parameters, which php-fpm puts in the environment.
const SHOW: &str = "<?php echo json_encode(getenv(), JSON_INVALID_UTF8_SUBSTITUTE);";

fn fastcgi(ingress: Ingress) -> Ingress {
    ingress.annotation("backend-protocol", "FCGI")
}

fn parameters(data: &Value) -> Value {
    let metadata = json!({"name": "php", "namespace": "default"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

/// A proxy that runs the script which the path names.
fn serving(php: &PhpFpm, ingress: Ingress) -> LodesmanBuilder {
    let script = format!("{}$fastcgi_script_name", php.root().display());
    let ingress = (fastcgi(ingress).annotation("fastcgi-index", "index.php"))
        .annotation("fastcgi-params-configmap", "php");
    (lodesman().with(&ingress).with(&Service::new("app").endpoint(php.address())))
        .with(&parameters(&json!({"SCRIPT_FILENAME": script, "HTTP_X_TIER": "gold"})))
}

fn shown(reply: &Reply) -> BTreeMap<String, String> {
    serde_json::from_slice(&reply.body).unwrap_or_default()
}

#[tokio::test]
async fn php_runs_the_same_script_with_the_same_parameters_as_behind_nginx() {
    let php = PhpFpm::start(&[("index.php", SHOW), ("a b.php", SHOW), ("d/index.php", SHOW)]).await;
    let proxy = serving(&php, Ingress::to("app")).start().await;
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    let server = format!(
        "server {{ listen {}; server_name {HOST}; root /usr/local/nginx/html; location / {{
            include {}; fastcgi_index index.php; fastcgi_param HTTP_X_TIER gold;
            fastcgi_param SCRIPT_FILENAME {}$fastcgi_script_name; fastcgi_pass {}; }} }}",
        port.address(),
        nginx::fastcgi_params().unwrap().display(),
        php.root().display(),
        php.address(),
    );
    let mut command = tools::NGINX.command().unwrap();
    nginx::configure(&mut command, folder.path(), "error", &server).unwrap();
    let mut nginx = Process::spawn(&mut command);
    nginx.listening_on(port.address()).await;

    let targets = "/ /?a=1&b=%20 /d/ /d //d//index.php /d/../index.php /d/%2e%2e/ /d%2Findex.php \
        /a%20b.php /a%2520b.php /index.php/more/%41 /index.php%0a /index.php%3Fx /index.php;x \
        /INDEX.php /%ff.php /missing.php /index.php%00.png /../index.php /%2e%2e/index.php";
    let with_headers = (Request::post("/").body("a=1").header("Content-Type", "text/plain"))
        .header("X-Tier", "forged")
        .header("X-Long", &"x".repeat(300))
        .header("Script-Filename", "/etc/passwd")
        .header("X_Dropped", "1");
    let mut scripts_run = 0;
    for request in targets.split(' ').map(Request::get).chain([with_headers]) {
        let theirs = Wire::connect(port.address()).await.exchange(&request).await;
        let ours = proxy.send(&request).await;
        let [expected, found] = [&theirs, &ours].map(|reply| {
            let own = ["REMOTE_PORT", "SERVER_PORT", "SERVER_SOFTWARE"];
            let added =
                ["HTTP_X_FORWARDED_", "HTTP_X_REAL_IP", "HTTP_X_REQUEST_ID", "HTTP_X_SCHEME"];
            // Debian adds `REMOTE_USER` to the stock parameters.
            let mut all = shown(reply);
            all.retain(|name, _| {
                name != "REMOTE_USER" && !added.iter().any(|start| name.starts_with(start))
            });
            all.iter_mut().filter(|(name, _)| own.contains(&&***name)).for_each(|it| it.1.clear());
            (reply.status, all)
        });
        assert_eq!(found, expected, "{request:?}");
        scripts_run += usize::from(!found.1.is_empty());
    }
    assert_eq!(scripts_run, 10);
    proxy.eventually_reports("Primary script unknown").await;
}

#[tokio::test]
async fn a_client_sets_no_parameter_but_its_own_headers() {
    let php = PhpFpm::start(&[("index.php", SHOW)]).await;
    let snippet = "fastcgi_param USER_NAME $remote_user if_not_empty; fastcgi_read_timeout 90s;";
    let ingress = (Ingress::new("app").prefix("/shop", "app").annotation("rewrite-target", "/"))
        .annotation("configuration-snippet", snippet);
    let proxy = (serving(&php, ingress).setting("allow-snippet-annotations", "true"))
        .setting("enable-underscores-in-headers", "true")
        .setting("ignore-invalid-headers", "false");
    let proxy = proxy.start().await;
    let headers = [
        ("Proxy", "http://forged.invalid"),
        ("PHP_VALUE", "auto_prepend_file=php://input"),
        ("X_User", "forged"),
        ("X-User", "alice"),
        ("X.User", "forged"),
        ("X_Real_IP", "forged"),
        ("X_Tier", "forged"),
        ("X_Alone", "kept"),
        ("Cookie", "a=1"),
        ("Cookie", "b=2"),
    ];
    let request = Request::get("/shop/x?y");
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let over_http2 = proxy.tls_client(Protocol::Http2).await.send(&request).await;
    for (reply, https) in [(proxy.send(&request).await, None), (over_http2, Some("on"))] {
        let found = shown(&reply);
        for (name, value) in [
            ("HTTP_X_USER", Some("alice")),
            ("HTTP_X_REAL_IP", Some("127.0.0.1")),
            ("HTTP_X_ALONE", Some("kept")),
            ("HTTP_COOKIE", Some("a=1; b=2")),
            ("PHP_VALUE", None),
            ("USER_NAME", None),
            ("HTTPS", https),
            ("SCRIPT_NAME", Some("/index.php")),
            ("REQUEST_URI", Some("/shop/x?y")),
        ] {
            assert_eq!(found.get(name).map(String::as_str), value, "{name} in {reply:?}");
        }
        assert!(!reply.text().contains("forged"), "{reply:?}");
    }
    // The users are "bob", and "a" and "b" with NUL between them.
    let as_user = |user| Request::get("/shop").header("Authorization", user);
    assert_eq!(shown(&proxy.send(&as_user("Basic Ym9iOng=")).await)["USER_NAME"], "bob");
    assert_eq!(proxy.send(&as_user("Basic YQBiOng=")).await.status, 400);
}

#[tokio::test]
async fn a_rewrite_cannot_lead_out_of_the_scripts_folder() {
    let php = PhpFpm::start(&[("public/index.php", SHOW), ("private.php", SHOW)]).await;
    let ingress = Ingress::new("app").path("ImplementationSpecific", "/app(.*)", "app");
    let proxy = serving(&php, ingress.annotation("rewrite-target", "/public/$1")).start().await;
    for (target, status) in [
        ("/appindex.php", 200),
        ("/app../private.php", 400),
        ("/app%2e%2e%2fprivate.php", 400),
        ("/app%252e%252e/private.php", 404),
    ] {
        assert_eq!(proxy.get(target).await.status, status, "{target}");
    }
}

#[tokio::test]
async fn a_flood_of_errors_from_one_script_hides_no_others() {
    let php = PhpFpm::start(&[
        ("loud.php", "<?php for ($i = 0; $i < 500; $i++) error_log(str_repeat('e', 900));"),
        ("once.php", "<?php error_log(\"one\\ntwo\");"),
    ])
    .await;
    let quiet = fastcgi(Ingress::new("quiet").host("quiet.test").prefix("/", "app"))
        .annotation("fastcgi-params-configmap", "php");
    let proxy = serving(&php, Ingress::to("app")).with(&quiet).start().await;
    for _ in 0..12 {
        assert_eq!(proxy.get("/loud.php").await.status, 200);
    }
    let request = Request::get("/once.php").host("quiet.test").header("X-Request-ID", "r-1");
    assert_eq!(proxy.send(&request).await.status, 200);
    let (at, text) = (php.address(), r#""PHP message: one\ntwo""#);
    let fields = r#"namespace="default" ingress="quiet" service="app" request_id="r-1""#;
    let line = format!("Ingress default/quiet: the script at {at} reports {text} {fields}");
    proxy.eventually_reports(&line).await;
}

#[tokio::test]
async fn bodies_statuses_and_pauses_pass_through_and_are_counted() {
    let php = PhpFpm::start(&[
        ("echo.php", "<?php readfile('php://input');"),
        ("moved.php", "<?php header('Location: /new'); setcookie('a', '1'); setcookie('b', '2');"),
        ("teapot.php", "<?php http_response_code(418); header('Content-Length: 3'); echo 'tea!';"),
        ("slow.php", "<?php echo 'one'; flush(); while (!file_exists('go')) usleep(9000); echo 2;"),
    ])
    .await;
    let streamed = fastcgi(Ingress::new("streamed").host("streamed.test").prefix("/", "app"))
        .annotation("fastcgi-params-configmap", "php")
        .annotation("proxy-request-buffering", "off");
    let proxy = serving(&php, Ingress::to("app")).with(&streamed);
    let proxy = proxy.setting("log-format-upstream", "$status $upstream_status $body_bytes_sent");
    let proxy = proxy.start().await;

    let reply = proxy.get("/teapot.php").await;
    assert_eq!((reply.status, &*reply.text(), reply.header("status")), (418, "tea", None));
    assert_eq!(proxy.access_log(1).await, ["418 418 3"]);
    let counted = proxy.metrics().await;
    assert_eq!(counted.sum("nginx_ingress_controller_requests", &[("status", "418")]), 1.0);
    let reply = proxy.get("/moved.php").await;
    assert_eq!((reply.status, reply.header("set-cookie")), (302, Some("a=1, b=2".into())));

    let content = body::pattern(MEBIBYTE - 1);
    for host in [HOST, "streamed.test"] {
        let request = Request::new("PUT", "/echo.php").host(host);
        // An HTTP/1.1 connection ends if the response begins before the body is read, so each
        // request needs a new one.
        let clients = async || [proxy.client().await, proxy.tls_client(Protocol::Http2).await];
        for mut client in clients().await {
            let reply = client.send(&request.clone().body(content.clone())).await;
            assert!(reply.body == content, "{host}: {} bytes", reply.body.len());
        }
        for mut client in clients().await {
            let (feed, of_unknown_length) = body::streamed();
            feed.send("chunks");
            drop(feed);
            let response = client.stream(&request, of_unknown_length).await;
            assert_eq!(body::rest(response.into_body()).await.unwrap().0, "chunks", "{host}");
        }
    }

    let mut client = proxy.client().await;
    let head = client.send(&Request::new("HEAD", "/teapot.php")).await;
    assert_eq!((head.status, head.header("content-length")), (418, Some("3".into())));
    let mut slow = client.stream(&Request::get("/slow.php"), body::whole("")).await.into_body();
    assert_eq!(body::read(&mut slow, 3).await, b"one");
    fs::write(php.root().join("go"), "").unwrap();
    assert_eq!(body::rest(slow).await.unwrap().0, "2");
}

/// A backend that waits for the end of a request's body, sends `bytes` and closes.
fn answering(name: &str, bytes: Vec<u8>) -> Backend {
    Backend::named(name).script(move |mut wire| {
        let bytes = bytes.clone();
        async move {
            wire.until(&[1, 5, 0, 1, 0, 0, 0, 0]).await;
            wire.send(bytes).await;
        }
    })
}

/// A record of a script's output. An empty one ends it.
fn output(text: &str) -> Vec<u8> {
    [&[1, 6, 0, 1, 0, text.len() as u8, 0, 0], text.as_bytes()].concat()
}

#[tokio::test]
async fn faults_are_retried_and_answered_as_for_http() {
    let whole = |text| [output(text), output("")].concat();
    let backends = [
        answering("good", [output("Loca"), whole("tion: /a\n\n")].concat()),
        answering("http", b"HTTP/1.1 200 OK\r\n\r\n".into()),
        answering("status", whole("Status: 101\r\n\r\n")),
        answering("headless", whole("no headers")),
        answering("cut", output("X-A: 1\r\n\r\nhalf")),
        answering("short", whole("Content-Length: 9\r\n\r\nhalf")),
        Backend::named("silent").script(async |mut wire| drop(wire.until_closed().await)),
    ];
    let site = |name: &str| fastcgi(Ingress::to(name).host(name));
    let mut builder = lodesman();
    for backend in &backends {
        let patience = if backend.name() == "silent" { "1" } else { "60" };
        let ingress = site(backend.name()).annotation("proxy-read-timeout", patience);
        builder = builder.with(backend).with(&ingress);
    }
    let (dead, named) = (Port::reserve(), "fastcgi-params-configmap");
    let pair = Service::new("pair").endpoint(dead.address()).endpoint(backends[0].address());
    let closed = |name: &str| fastcgi(Ingress::new(name).host(name).prefix("/", "good"));
    let proxy = (builder.with(&pair).with(&site("pair")))
        .with(&closed("missing").annotation(named, "missing"))
        .with(&closed("unsafe").annotation(named, "php"))
        .with(&parameters(&json!({"PHP_VALUE": "open_basedir=$uri"})));
    let proxy = proxy.start().await;

    for (hosts, status) in [
        ("good pair pair", 302),
        ("http status headless", 502),
        ("missing unsafe", 503),
        ("silent", 504),
    ] {
        for host in hosts.split(' ') {
            let reply = proxy.send(&Request::post("/").host(host).body("a")).await;
            assert_eq!(reply.status, status, "{host}");
        }
    }
    for host in ["cut", "short"] {
        let reply = proxy.client().await.try_send(&Request::get("/").host(host)).await;
        assert!(reply.is_err(), "{host}: {reply:?}");
    }
    proxy.eventually_reports("PHP_VALUE: expected settings without variables").await;
}
