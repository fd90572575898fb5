//! Tests `limit_req` and its zones.

use std::time::{Duration, Instant};

use lodesman_testkit::{Backend, Port};

use super::{ROUTE, SERVER, ask, oracle, with_snippet};
use crate::obedient::to;

/// The rates are so low that no bucket drains by a whole request while the test runs.
const ZONES: &str = "
    map $http_x $key { default $http_x; exempt ''; }
    limit_req_zone $key zone=all:1m rate=1r/m;
    limit_req_zone $http_x zone=own:1m rate=1r/m;
    limit_req_zone $http_y zone=second:1m rate=1r/m;
    limit_req zone=all burst=1 nodelay;
    limit_req_status 429;";

#[tokio::test]
async fn zones_are_shared_inherited_and_counted_as_in_nginx() {
    let (app, port) = (Backend::echo("app"), Port::reserve());
    let rules = [
        ("a", "", ""),
        ("b", "", ""),
        ("route", "limit_req zone=all;", "limit_req zone=own burst=2 nodelay;"),
        ("server", "limit_req zone=own; limit_req_status 418;", ""),
        ("both", "", "limit_req zone=own burst=1 nodelay; limit_req zone=second;"),
        ("dry", "", "limit_req_dry_run on;"),
    ];
    let servers = rules.map(|(name, server, route)| {
        let (address, backend) = (port.address(), app.address());
        format!(
            "server {{ listen {address}; server_name {name}.test; {server}
                location / {{ {route} proxy_pass http://{backend}; }} }}"
        )
    });
    let _nginx = oracle(&format!("{ZONES} {}", servers.concat()), port.address()).await;
    let annotations = rules.map(|(_, server, route)| [(SERVER, server), (ROUTE, route)]);
    let hosts: Vec<_> = rules.iter().zip(&annotations).map(|(it, own)| (it.0, &own[..])).collect();
    let proxy = with_snippet(&app, &hosts, ZONES).workers(2).start().await;
    for (host, x, y, expected) in [
        ("a", "1", "", &[200, 200, 429][..]),
        ("b", "1", "", &[429]),
        ("b", "2", "", &[200]),
        ("b", "exempt", "", &[200, 200, 200]),
        ("route", "1", "", &[200, 200, 200, 429]),
        ("server", "3", "", &[200, 418]),
        // The requests that the second zone refuses cost nothing in the first.
        ("both", "4", "1", &[200, 429, 429]),
        ("both", "4", "2", &[200]),
        ("both", "4", "3", &[429]),
        ("dry", "5", "", &[200, 200, 200]),
        ("a", "5", "", &[429]),
    ] {
        let request = to(host).header("x", x).header("y", y);
        for &status in expected {
            let (ours, theirs) = (proxy.send(&request).await, ask(port.address(), &request).await);
            assert_eq!((ours.status, theirs.status), (status, status), "{host} for {x}, {y}");
        }
    }
}

#[tokio::test]
async fn a_burst_waits_its_turn_and_a_missing_zone_closes_the_route() {
    let app = Backend::echo("app");
    let snippet = format!("{ZONES} limit_req_zone $host zone=paced:1m rate=10r/s;");
    let hosts = [
        ("paced", &[(ROUTE, "limit_req zone=paced burst=5;")][..]),
        ("annotated", &[("limit-rpm", "1")]),
        ("missing", &[(ROUTE, "limit_req zone=missing;")]),
    ];
    let proxy = with_snippet(&app, &hosts, &snippet).start().await;
    let start = Instant::now();
    for _ in 0..4 {
        assert_eq!(proxy.send(&to("paced")).await.outcome(), "app");
    }
    // A loaded machine can only make this longer.
    assert!(start.elapsed() >= Duration::from_millis(300), "{:?}", start.elapsed());
    for expected in ["app", "app", "app", "app", "app", "app", "429"] {
        assert_eq!(proxy.send(&to("annotated").header("x", "1")).await.outcome(), expected);
    }
    assert_eq!(proxy.send(&to("missing")).await.status, 503);
}

#[tokio::test]
async fn a_route_inherits_the_status_for_too_many_connections() {
    let (app, mut accepted) = Backend::named("app").manual();
    let hosts = [("a", &[("limit-connections", "1"), (SERVER, "limit_conn_status 429;")][..])];
    let proxy = with_snippet(&app, &hosts, "limit_conn_status 418;").start().await;
    let mut first = proxy.wire().await;
    first.send(to("a").to_bytes()).await;
    let _waiting = accepted.next_request().await;
    assert_eq!(proxy.send(&to("a")).await.status, 429);
}
