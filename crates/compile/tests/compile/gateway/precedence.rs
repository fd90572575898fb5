//! Which of several routes gets a request or a connection.

use super::*;

#[test]
fn the_closer_hostname_wins_then_the_closer_match_then_the_older_route_then_the_name() {
    let on = |name, year, hostnames, path| {
        let head = born(&format!("HTTPRoute {name}"), year);
        route(&head, "{name: gw, sectionName: http}", hostnames, &prefix(path))
    };
    let site = Site::cluster([
        gateway("gw", &[HTTP, &http_on("apart", "*.apart.test")], ""),
        on("any", 2000, "", "/a/b/c/d"),
        on("wide", 2000, "'*.test'", "/"),
        on("narrow", 2001, "'*.a.test'", "/a"),
        on("long", 2009, "x.a.test", "/a/b"),
        on("young", 2003, "x.a.test", "/x"),
        on("z-old", 2002, "x.a.test", "/x"),
        on("twin-b", 2004, "x.a.test", "/twin"),
        on("twin-a", 2004, "x.a.test", "/twin"),
        on("short", 2000, "x.a.test", "/a/"),
    ]);
    for (url, expected) in [
        ("x.a.test/a/b/c/d", "long"),
        ("x.a.test/a/c", "short"),
        ("x.a.test/x", "z-old"),
        ("x.a.test/twin", "twin-a"),
        ("x.a.test/other", "wide"),
        ("y.z.a.test/a/b/c/d", "narrow"),
        ("a.test/a", "wide"),
        ("elsewhere/a/b/c/d", "any"),
        ("elsewhere/", "404"),
        ("x.apart.test/", "404"),
    ] {
        assert_eq!(site.get(20080, url), expected, "{url}");
    }
}

#[test]
fn all_routes_of_streams_are_accepted_and_the_oldest_gets_the_traffic() {
    for (kind, protocol, hostname) in [
        ("TCPRoute", "TCP", ""),
        ("UDPRoute", "UDP", ""),
        ("TLSRoute", "TLS, tls: {mode: Passthrough}", "a.test"),
    ] {
        let on =
            |name, year| route(&born(&format!("{kind} {name}"), year), "{name: gw}", hostname, "");
        let listener = format!("{{name: x, port: 90, protocol: {protocol}}}");
        let mut site = Site::cluster([gateway("gw", &[&listener], ""), on("young", 2002)]);
        let winner = |site: &Site| {
            let table = site.router.table();
            let set = table.listeners().iter().find_map(|it| it.servers.as_ref()).unwrap();
            let route = set.servers.best(hostname).unwrap().streams.best(hostname).unwrap();
            route.source.as_ref().unwrap().name.to_string()
        };
        site.apply(on("old", 2001));
        assert_eq!([winner(&site), site.status("Gateway gw")], ["old", "ok; x=2 ok"]);
        assert_eq!(site.status(&format!("{kind} young")), "gw ok");
        site.assert_reports(&format!(
            "young: spec.parentRefs[0]: an older {kind} gets all traffic"
        ));
        site.apply(delete(&format!("{kind} old")));
        assert_eq!([winner(&site), site.diagnostics()], ["young", ""]);
    }
}
