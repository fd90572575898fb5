//! Tests the ConfigMap's `http-snippet`. Where nginx has the directives, a real one gets the same
//! text and the same requests.

mod limits;
mod maps;
mod servers;

use std::net::SocketAddr;

use lodesman_testkit::{
    Backend, ConfigMap, LodesmanBuilder, Process, Reply, Request, Wire, nginx, tools,
};
use tempfile::TempDir;

use crate::obedient::{Annotations, obedient, sites, to};

const KEY: &str = "http-snippet";
const ROUTE: &str = "configuration-snippet";
const SERVER: &str = "server-snippet";

#[tokio::test]
async fn headers_and_access_rules_are_inherited_as_in_nginx() {
    let (app, auth) = (obedient("app"), Backend::echo("auth"));
    let url = format!("http://{}/", auth.address());
    let snippet = "more_set_headers 'X-Set: http' 'X-Both: http'; more_clear_headers X-Powered-By;
        add_header X-Added http always; proxy_hide_header X-Hidden;
        proxy_set_header X-Never 1; proxy_cache_path /tmp/a keys_zone=a:1m;
        log_by_lua_block { local brace = '}' -- }
        }
        deny 192.0.2.1;";
    let own = "add_header X-Added own; more_set_headers 'X-Both: own'; proxy_hide_header X-B;
        allow 192.0.2.1;";
    let hosts = [
        ("plain", &[][..]),
        ("route", &[(ROUTE, own)]),
        ("server", &[(SERVER, own)]),
        ("auth", &[("auth-url", &*url)]),
    ];
    let proxy = with_snippet(&app, &hosts, snippet).setting("use-forwarded-headers", "true");
    let proxy = proxy.start().await;
    for (host, expected, status) in [
        ("plain", "http http http - -", 403),
        ("route", "http own own - 1", 200),
        ("server", "http own own - 1", 200),
        ("auth", "http http - - -", 403),
        ("unknown", "http http http - -", 403),
    ] {
        let request = to(host).header("reply-x-powered-by", "1").header("reply-x-hidden", "1");
        let reply = proxy.send(&request).await;
        let seen = ["x-set", "x-both", "x-added", "x-powered-by", "x-hidden"]
            .map(|name| reply.header(name).unwrap_or("-".into()));
        assert_eq!(seen.join(" "), expected, "{host}");
        let denied = proxy.send(&to(host).header("X-Forwarded-For", "192.0.2.1")).await;
        assert_eq!(denied.status, status, "{host}");
    }
    for directive in ["proxy_set_header", "proxy_cache_path", "log_by_lua_block"] {
        proxy.eventually_reports(&format!("`{directive}`")).await;
    }
}

#[tokio::test]
async fn a_guard_that_cannot_be_honoured_closes_every_route_and_a_bad_edit_changes_nothing() {
    let app = Backend::echo("app");
    let proxy = with_snippet(&app, &[("a", &[])], "auth_basic off;").start().await;
    let edit = |text: &str| proxy.apply(&ConfigMap::default().set(KEY, text));
    assert_eq!(proxy.send(&to("a")).await.outcome(), "app");
    for guard in [
        "auth_basic x;",
        "deny nobody;",
        "access_by_lua_block { }",
        "ssl_client_hello_by_lua_block { }",
        "modsecurity_rules 'SecRuleEngine \"On\"';",
        "deny all",
    ] {
        edit("");
        proxy.eventually_answers(&to("a"), "app").await;
        // The key must be seen to be gone, or its last good value would stay.
        proxy.apply(&ConfigMap::default().set("block-cidrs", "127.0.0.1"));
        proxy.eventually_answers(&to("a"), "403").await;
        edit(guard);
        proxy.eventually_answers(&to("a"), "503").await;
    }

    edit("map $host $m { default good; } add_header X-A $m;");
    proxy.eventually_answers(&to("a"), "app").await;
    for (bad, report) in [
        ("map $host $m { a 1; a 2; } add_header X-A $m;", "given twice"),
        ("map $host $m { default new; } add_hedaer X-A $m;", "add_hedaer"),
        ("map $host $m { default new; } add_header X-A $m; auth_request /a;", "auth_request"),
        ("map $host $m { default new;", "never closed"),
    ] {
        edit(bad);
        proxy.eventually_reports(report).await;
        assert_eq!(proxy.send(&to("a")).await.header("x-a").as_deref(), Some("good"), "{bad}");
    }
}

fn with_snippet(app: &Backend, hosts: &[(&str, Annotations)], snippet: &str) -> LodesmanBuilder {
    sites(app, hosts).setting("allow-snippet-annotations", "true").setting(KEY, snippet)
}

/// Starts nginx with this `http` block, and waits until it listens on `address`.
async fn oracle(http: &str, address: SocketAddr) -> (Process, TempDir) {
    let (folder, mut command) = (TempDir::new().unwrap(), tools::NGINX.command().unwrap());
    nginx::configure(&mut command, folder.path(), "emerg", http).unwrap();
    let mut process = Process::spawn(&mut command);
    process.listening_on(address).await;
    (process, folder)
}

async fn ask(address: SocketAddr, request: &Request) -> Reply {
    Wire::connect(address).await.exchange(request).await
}
