//! Tests the filters of a rule and of a backend: headers, redirects, rewrites, mirrors and CORS.

use http::Response;
use http_body_util::BodyExt;
use lodesman_testkit::{
    Backend, Protocol, Received, Request, Service, body, eventually, grpc, within_deadline,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Site, Speaking, route, rule};
use crate::lodesman;

#[tokio::test]
async fn headers_are_edited_by_the_rule_and_then_by_the_backend() {
    let app = Backend::echo("app");
    let pair = |name: &str, value: &str| json!({"name": name, "value": value});
    let of_rule = json!({
        "set": [pair("X-Set", "rule"), pair("X-Forwarded-Proto", "https")],
        "add": [pair("X-Add", "rule")],
        "remove": ["X-Gone", "Content-Type"],
    });
    let of_backend = json!({"set": [pair("X-Set", "backend")], "add": [pair("X-Add", "backend")]});
    let filters = |edits: &Value| {
        json!([
            {"type": "RequestHeaderModifier", "requestHeaderModifier": edits},
            {"type": "ResponseHeaderModifier", "responseHeaderModifier": edits},
        ])
    };
    let backends = json!([{"name": "app", "port": 80, "filters": filters(&of_backend)}]);
    let rules =
        json!([rule("/", "app", json!({"filters": filters(&of_rule), "backendRefs": backends}))]);
    let site = Site::start(lodesman().with(&app).with(&route("HTTPRoute", rules))).await;

    let request = Request::get("/").header("x-set", "client").header("X_Set", "client");
    let request = request.header("X-Add", "client").header("x-gone", "1");
    // A client cannot use `Connection` to have the filters' headers dropped.
    let reply = site.send(&request.header("Connection", "X-Set")).await;
    let echo = reply.echo();
    assert_eq!(echo.header("x-set"), Some("backend"));
    assert_eq!(echo.header("x-add"), Some("client,rule,backend"));
    assert_eq!(echo.header("x-forwarded-proto"), Some("https"));
    assert_eq!((echo.header("x-gone"), echo.header("x_set")), (None, None));
    assert_eq!(reply.header("x-set").as_deref(), Some("backend"));
    assert_eq!(reply.header("x-add").as_deref(), Some("rule, backend"));
    assert_eq!(reply.header("content-type"), None);
}

#[tokio::test]
async fn a_redirect_takes_its_port_from_the_scheme_or_else_from_the_listener() {
    let redirect = |prefix: &str, to: Value| {
        let filters = json!([{"type": "RequestRedirect", "requestRedirect": to}]);
        rule(prefix, "", json!({"filters": filters, "backendRefs": []}))
    };
    let strip = json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": "/"});
    let full = json!({"type": "ReplaceFullPath", "replaceFullPath": "/new"});
    let rules = json!([
        redirect("/host", json!({"hostname": "b.example", "statusCode": 301})),
        redirect("/scheme", json!({"scheme": "https"})),
        redirect("/port", json!({"scheme": "https", "port": 8443, "statusCode": 308})),
        redirect("/strip", json!({"port": 80, "path": strip})),
        redirect("/full", json!({"port": 80, "path": full})),
    ]);
    let site = Site::start(lodesman().with(&route("HTTPRoute", rules))).await;
    let on_listener = format!("http://b.example:{}/host/a%20b?q=1", site.port.number());
    for (target, status, location) in [
        ("/host/a%20b?q=1", 301, &*on_listener),
        ("/scheme/", 302, "https://a.example/scheme/"),
        ("/port", 308, "https://a.example:8443/port"),
        ("/strip/a?q", 302, "http://a.example/a?q"),
        ("/strip//b.example", 302, "http://a.example/b.example"),
        ("/strip/\\b.example", 302, "http://a.example/%5Cb.example"),
        ("/full/a?q=1", 302, "http://a.example/new?q=1"),
    ] {
        let reply = site.send(&Request::get(target).host("a.example:81")).await;
        assert_eq!((reply.status, reply.header("location").as_deref()), (status, Some(location)));
    }
}

#[tokio::test]
async fn a_backend_gets_the_path_that_was_matched_in_the_clients_own_spelling() {
    let (app, other) = (Backend::echo("app"), Backend::echo("other"));
    let rewrite = |with: &str| {
        let path = json!({"type": "ReplacePrefixMatch", "replacePrefixMatch": with});
        json!([{"type": "URLRewrite", "urlRewrite": {"hostname": "inner.example", "path": path}}])
    };
    let own = json!([{"name": "app", "port": 80, "filters": rewrite("/own")}]);
    let rules = json!([
        rule("/old", "app", json!({"filters": rewrite("/new")})),
        rule("/both", "app", json!({"filters": rewrite("/new"), "backendRefs": own})),
        rule("/plain/a", "app", json!({})),
        rule("/", "other", json!({})),
    ]);
    let site = lodesman().with(&app).with(&other).with(&route("HTTPRoute", rules));
    let site = Site::start(site).await;
    for (target, service, sent) in [
        ("/old/a%2Fb%7e?q=%2F", "app", "/new/a%2Fb%7e?q=%2F"),
        ("/old", "app", "/new"),
        ("/old/a/%2e%2e/b", "app", "/new/b"),
        ("/old/../secret", "other", "/secret"),
        ("/old/..%2Fsecret", "other", "/secret"),
        ("/both/a?q", "app", "/own/a?q"),
        ("/plain/a/b%2Fc//d;e", "app", "/plain/a/b%2Fc//d;e"),
        ("/secret/../plain/a/%41", "app", "/plain/a/%41"),
        ("/plain%2Fa", "app", "/plain/a"),
        ("/plain//a", "app", "/plain/a"),
        ("//b/plain/a", "other", "/b/plain/a"),
    ] {
        let echo = site.get(target).await.echo();
        assert_eq!((&*echo.service, &*echo.target), (service, sent), "{target}");
    }
    for target in ["/old/..;/secret", "/old/..%5Csecret", "/plain/a/%252e%252e/b", "/old/../.."] {
        assert_eq!(site.get(target).await.status, 400, "{target}");
    }
    let echo = site.get("/old").await.echo();
    assert_eq!(echo.host.as_deref(), Some("inner.example"));
    assert_eq!(echo.header("x-forwarded-host"), Some("app.example.com"));
}

#[tokio::test]
async fn mirrors_get_the_filtered_request_and_never_delay_it() {
    let (app, half, never) = (Backend::echo("app"), Backend::echo("half"), Backend::echo("never"));
    let (hung, mut copies) = Backend::named("hung").manual();
    let set = |name: &str| {
        let edits = json!({"set": [{"name": name, "value": "1"}]});
        json!({"type": "RequestHeaderModifier", "requestHeaderModifier": edits})
    };
    let backends = json!([{"name": "app", "port": 80, "filters": [set("X-Token")]}]);
    let filters = json!([set("X-Rule"), mirror("hung", 100), mirror("never", 0)]);
    let rules = json!([
        rule("/all", "app", json!({"filters": filters, "backendRefs": backends})),
        rule("/half", "app", json!({"filters": [mirror("half", 50), mirror("missing", 100)]})),
    ]);
    let proxy = lodesman().with(&app).with(&half).with(&never).with(&hung);
    let site = Site::start(proxy.with(&route("HTTPRoute", rules))).await;

    let large = site.send(&Request::post("/all/large").body(body::pattern(100_000))).await;
    assert_eq!(large.echo().body_bytes, 100_000);
    site.proxy.eventually_reports("was not mirrored").await;
    let echo = site.send(&Request::post("/all?q").body("hello")).await.echo();
    assert_eq!((echo.body_bytes, echo.header("x-token")), (5, Some("1")));
    let Received { target, headers, body, .. } = copies.next().await.request().await.unwrap();
    assert_eq!((&*target, &*body), ("/all?q", &b"hello"[..]));
    assert_eq!((headers.contains_key("x-rule"), headers.contains_key("x-token")), (true, false));

    let mut client = site.client(Protocol::Http1).await;
    for _ in 0..100 {
        assert_eq!(client.send(&Request::get("/half")).await.outcome(), "app");
    }
    // Both bounds are seven standard deviations from 50.
    eventually("about half are copied", async || half.requests() >= 15).await;
    assert!(half.requests() <= 85);
    assert_eq!(never.requests(), 0);
}

#[tokio::test]
async fn a_grpc_call_is_mirrored_over_http2() {
    let app = Backend::named("app").protocol(Protocol::Http2).serve(grpc::echo);
    let (seen, mut copies) = mpsc::unbounded_channel();
    let copy = Backend::named("copy").protocol(Protocol::Http2).serve(move |request| {
        let seen = seen.clone();
        async move {
            let (head, incoming) = request.into_parts();
            seen.send((head, incoming.collect().await.unwrap().to_bytes())).unwrap();
            Response::new(body::whole(""))
        }
    });
    let service = Speaking("kubernetes.io/h2c", Service::new("copy").endpoint(copy.address()));
    let rules =
        json!([{"filters": [mirror("copy", 100)], "backendRefs": [{"name": "app", "port": 80}]}]);
    let site =
        Site::start(lodesman().with(&app).with(&service).with(&route("GRPCRoute", rules))).await;

    let (feed, messages) = body::streamed();
    feed.send(grpc::message(b"hello"));
    drop(feed);
    let mut client = site.client(Protocol::Http2).await;
    let answer = client.stream(&grpc::call("/echo.Echo/Say"), messages).await.into_body();
    assert_eq!(body::rest(answer).await.unwrap().1["grpc-status"], "0");
    let (head, message) = within_deadline("the copy", copies.recv()).await.unwrap();
    assert_eq!(head.uri.path(), "/echo.Echo/Say");
    assert_eq!(head.headers["te"], "trailers");
    assert_eq!(message, grpc::message(b"hello"));
}

#[tokio::test]
async fn cors_answers_preflights_and_overrules_the_backend() {
    let app = Backend::named("app").serve(|_| async {
        let reply = Response::builder().header("access-control-allow-origin", "*");
        reply.header("x-count", "1").body(body::whole("")).unwrap()
    });
    let cors = json!({
        "allowOrigins": ["https://*.a.example"], "allowMethods": ["*"], "allowHeaders": ["a", "b"],
        "exposeHeaders": ["*"], "allowCredentials": true,
    });
    let rules = json!([rule("/", "app", json!({"filters": [{"type": "CORS", "cors": cors}]}))]);
    let site = Site::start(lodesman().with(&app).with(&route("HTTPRoute", rules))).await;
    let (good, bad) = ("https://x.y.a.example", "https://b.example");
    let options = |origin| Request::new("OPTIONS", "/").header("Origin", origin);
    let preflight = |origin| options(origin).header("Access-Control-Request-Method", "PUT");

    let reply = site.send(&preflight(good)).await;
    assert_eq!(reply.status, 204);
    for (name, value) in [
        ("allow-origin", good),
        ("allow-methods", "PUT"),
        ("allow-headers", "a, b"),
        ("allow-credentials", "true"),
        ("max-age", "5"),
    ] {
        assert_eq!(reply.header(&format!("access-control-{name}")).as_deref(), Some(value));
    }
    let reply = site.send(&preflight(bad)).await;
    assert_eq!((reply.status, reply.header("access-control-allow-origin")), (204, None));
    assert_eq!(app.requests(), 0);

    let reply = site.send(&options(good)).await;
    assert_eq!(reply.status, 200);
    assert_eq!(reply.header("access-control-allow-origin").as_deref(), Some(good));
    assert!(reply.header("access-control-expose-headers").unwrap().contains("x-count"));
    let reply = site.send(&Request::get("/").header("Origin", bad)).await;
    assert_eq!(reply.header("access-control-allow-origin"), None);
    assert_eq!(reply.header("vary").as_deref(), Some("Origin"));
}

fn mirror(service: &str, percent: u8) -> Value {
    let mirror = json!({"backendRef": {"name": service, "port": 80}, "percent": percent});
    json!({"type": "RequestMirror", "requestMirror": mirror})
}
