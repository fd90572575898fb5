//! Tests `map`, `geo` and `$subdomain`.

use lodesman_testkit::{Backend, Ingress, Port, Request};

use super::{ROUTE, ask, oracle, with_snippet};
use crate::obedient::{obedient, to};

const MAPS: &str = r#"
    map "$text:$host_kind" $chained { default no; ~^exact: "yes-$text"; }
    map $http_x $text {
        default "other";  Exact exact;  "" empty;  \default word;  \~a tilde;
        ~^$ never;  ~^c(\d)(\d)?$ "$2-$1";  ~*^N(?<name>.+) "named $name";  ~^n late;
    }
    map $http_x $host_kind {
        hostnames;
        a.test exact;  *.a.test below;  *.b.a.test further;  .c.test both;
        www.* begins;  www.d.* longer;  ~test$ expression;
    }
    map $uri $first { default $uri; }
    map $uri $latest { volatile; default $uri; }
    map $arg_a $http_shadowed { default mapped; }
    map $http_upgrade $connection_upgrade { default upgrade; '' close; }
    map $own $of_own { default "<$own>"; }
    geo $client { default far; 127.0.0.0/8 near; }
    geo $http_x $network {
        default none;  10.0.0.0/8 wide;  10.1.0.0/16 narrow;  10.2.0.0/16 gone;
        delete 10.2.0.0/16;  2001:db8::/32 six;  10.3.3.3 "$dollar";
    }
    geo $http_x $span { ranges; default out; 10.0.0.3-10.1.2.3 in; 10.0.0.9-10.0.0.9 nested; }
    geo $origin { proxy 127.0.0.1; proxy 10.0.0.0/8; proxy_recursive; 192.0.2.0/24 forwarded; }
"#;

const RULES: &str = r#"
    set $own $arg_a;
    set $before "$first $latest";
    rewrite ^/old /new;
    return 200 "$text|$name|$host_kind|$chained|$before|$first $latest|$http_shadowed|$connection_upgrade|$of_own|$client|$network|$span|$origin";
"#;

#[tokio::test]
async fn maps_and_geo_give_the_values_that_nginx_gives() {
    let (app, port) = (Backend::echo("app"), Port::reserve());
    let server = format!("server {{ listen {}; location / {{ {RULES} }} }}", port.address());
    let _nginx = oracle(&format!("{MAPS} {server}"), port.address()).await;
    let proxy = with_snippet(&app, &[("a", &[(ROUTE, RULES)])], MAPS).start().await;
    let values = "|exact|EXACT|default|~a|c1|c12|C1|nora|Nora|n|a.test|A.Test.|x.a.test|x.b.a.test|\
        b.a.test|c.test|x.y.c.test|www.x|www.d.x|www.a.test|www|xtest|10.0.0.2|10.0.0.3|10.0.0.9|\
        10.1.2.3|10.1.2.4|10.2.0.1|10.3.3.3|::ffff:10.1.0.1|2001:db8::1|2001:db9::1|192.0.2.1|\
        192.0.2.1, 10.0.0.1|192.0.2.1, 198.51.100.1";
    for value in values.split('|') {
        let request = Request::get("/old?a=1").host("a.test").header("shadowed", "forged");
        let request = request.header("x", value).header("X-Forwarded-For", value);
        let (ours, theirs) = (proxy.send(&request).await, ask(port.address(), &request).await);
        assert_eq!((ours.status, ours.text()), (200, theirs.text()), "{value:?}");
    }
}

#[tokio::test]
async fn maps_reach_the_log_the_response_and_annotations_and_subdomain_is_the_label() {
    let app = obedient("app");
    let snippet = "map $status $loggable { 204 0; default 1; }
        map $upstream_http_x_kind $kind { default none; ~^(.) kind-$1; }
        map $uri $target { default /$subdomain$uri; }";
    let wildcard = (Ingress::new("wild").host("*.wild.test").prefix("/", "app"))
        .annotation("temporal-redirect", "https://b.test$target");
    let own = "set $subdomain own; add_header X-A $kind-$subdomain;";
    let proxy = with_snippet(&app, &[("a", &[(ROUTE, own)])], snippet).with(&wildcard);
    let proxy = proxy.setting("log-format-upstream", "$status $kind $subdomain").start().await;
    proxy.send(&to("a").header("x-status", "204")).await;
    let reply = proxy.send(&to("a").header("reply-x-kind", "big")).await;
    assert_eq!(reply.header("x-a").as_deref(), Some("kind-b-own"));
    let reply = proxy.send(&Request::get("/page").host("Shop-1.wild.test:80")).await;
    assert_eq!(reply.header("location").as_deref(), Some("https://b.test/shop-1/page"));
    assert_eq!(proxy.access_log(2).await, ["200 kind-b own", "302 none shop-1"]);
}

#[tokio::test]
async fn expires_follows_a_map_of_the_responses_type_as_in_nginx() {
    let (app, port) = (obedient("app"), Port::reserve());
    let snippet = "map $sent_http_content_type $life {
            default off; text/html epoch; text/css max; ~^image/ 1h30m; a/past -1; a/bad soon;
        }
        expires $life;";
    let (address, backend) = (port.address(), app.address());
    let server =
        format!("server {{ listen {address}; location / {{ proxy_pass http://{backend}; }} }}");
    let _nginx = oracle(&format!("{snippet} {server}"), address).await;
    let proxy = with_snippet(&app, &[("a", &[])], snippet).start().await;
    for (kind, expected) in [
        ("text/html", Some("no-cache")),
        ("text/css", Some("max-age=315360000")),
        ("image/png", Some("max-age=5400")),
        ("a/past", Some("no-cache")),
        ("a/bad", None),
        ("a/other", None),
    ] {
        let request = to("a").header("reply-content-type", kind);
        for reply in [ask(address, &request).await, proxy.send(&request).await] {
            assert_eq!(reply.header("cache-control").as_deref(), expected, "{kind}");
        }
    }
}

#[tokio::test]
async fn only_the_routes_that_use_a_broken_map_close() {
    let app = Backend::echo("app");
    let snippet = "map $two $one { default 1; } map $one $two { default 1; }
        map $host $invalid { ~( 1; } map $invalid $heir { default 1; }
        map $host $http_trusted { include more.conf; }
        map $geoip2_country_code $foreign { default 0; }
        map $host $good { default 0; }";
    let gate = |name| format!("if ($arg_a) {{ set ${name} 1; }} if (${name}) {{ return 403; }}");
    let texts = ["one", "two", "invalid", "heir", "foreign", "good"].map(|it| (it, gate(it)));
    let annotations = texts.each_ref().map(|(_, text)| [(ROUTE, &**text)]);
    let mut hosts: Vec<_> =
        texts.iter().zip(&annotations).map(|((name, _), it)| (*name, &it[..])).collect();
    hosts.push(("header", &[(ROUTE, "if ($http_trusted != 1) { return 403; }")]));
    hosts.push(("vhost", &[("upstream-vhost", "$heir.test")]));
    hosts.push(("plain", &[]));
    let proxy = with_snippet(&app, &hosts, snippet).start().await;
    for (host, _) in hosts {
        let expected = if matches!(host, "good" | "plain") { "app" } else { "503" };
        let reply = proxy.send(&to(host).header("trusted", "1")).await;
        assert_eq!(reply.outcome(), expected, "{host}");
    }
    proxy.eventually_reports("part of a cycle").await;
    proxy.eventually_reports("`$foreign` depends on `$geoip2_country_code`").await;
}

#[tokio::test]
async fn neither_the_step_limit_nor_a_second_reading_gets_past_a_map() {
    let app = Backend::echo("app");
    let snippet = r#"map $http_x $costly { default 0; "~(?:(?=.*a).)*b" 1; }
        map $uri $secret { default 0; ~^/secret 1; }"#;
    let hosts = [
        ("gate", &[(ROUTE, "if ($costly) { return 403; } if ($secret) { return 403; }")][..]),
        ("header", &[(ROUTE, "proxy_set_header X-Costly $costly;")]),
        ("plain", &[]),
    ];
    let proxy = with_snippet(&app, &hosts, snippet);
    let proxy = proxy.setting("log-format-upstream", "$costly $status").start().await;
    let long = format!("{}ba", "a".repeat(8000));
    for (host, outcome) in [("gate", "500"), ("header", "500"), ("plain", "app")] {
        assert_eq!(proxy.send(&to(host).header("x", &long)).await.outcome(), outcome, "{host}");
    }
    assert_eq!(proxy.access_log(3).await, ["- 500", "- 500", "- 200"]);
    for (path, outcome) in [("/a", "app"), ("/secret", "403"), ("/secret/..%2Fa", "400")] {
        let reply = proxy.send(&Request::get(path).host("gate.test")).await;
        assert_eq!(reply.outcome(), outcome, "{path}");
    }
}
