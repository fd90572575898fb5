//! Which listeners take a route, and what its status says.

use super::*;

#[test]
fn a_route_attaches_to_the_listeners_that_it_names_and_that_allow_it() {
    let selector = "{namespaces: {from: Selector, selector: {matchLabels: {team: blue}}}}";
    let listeners = [
        "{name: own, port: 80, protocol: HTTP, hostname: '*.a.test'}",
        &format!("{{name: blue, port: 81, protocol: HTTP, allowedRoutes: {selector}}}"),
        "{name: tcp, port: 82, protocol: TCP}",
    ];
    let (no_parent, not_allowed) =
        ("!Accepted:NoMatchingParent", "!Accepted:NotAllowedByListeners");
    let no_hostname = "!Accepted:NoMatchingListenerHostname";
    for (head, parent, hostnames, status, counts) in [
        ("HTTPRoute r", "", "", "ok", [1, 0, 0]),
        ("GRPCRoute r", "sectionName: own, port: 80", "x.y.a.test, b.test", "ok", [1, 0, 0]),
        ("HTTPRoute r", "port: 80", "'*.test'", "ok", [1, 0, 0]),
        ("HTTPRoute r", "", "a.test, xa.test", no_hostname, [0; 3]),
        ("HTTPRoute r", "sectionName: onw", "", no_parent, [0; 3]),
        ("HTTPRoute r", "sectionName: own, port: 81", "", no_parent, [0; 3]),
        ("HTTPRoute r", "sectionName: tcp", "", not_allowed, [0; 3]),
        ("HTTPRoute blue/r", "", "b.test", "ok", [0, 1, 0]),
        ("HTTPRoute red/r", "", "", not_allowed, [0; 3]),
        ("TCPRoute r", "", "", "ok", [0, 0, 1]),
        ("UDPRoute r", "", "", not_allowed, [0; 3]),
        ("TLSRoute r", "", "x.a.test", not_allowed, [0; 3]),
    ] {
        let site = Site::cluster([
            gateway("gw", &listeners, ""),
            namespace("blue", "blue"),
            service("blue/app", 80),
            service("red/app", 80),
            route(head, &format!("{{name: gw, namespace: default, {parent}}}"), hostnames, ""),
        ]);
        let (case, [own, blue, tcp]) = (format!("{head} {parent} {hostnames}"), counts);
        assert_eq!(site.status(head), format!("gw {status}"), "{case}");
        let expected = format!("ok; own={own} ok; blue={blue} ok; tcp={tcp} ok");
        assert_eq!(site.status("Gateway gw"), expected, "{case}");
        assert_eq!(site.diagnostics().contains("spec.parentRefs[0]"), status != "ok", "{case}");
    }
}

#[test]
fn each_parent_of_ours_has_its_own_entry_and_only_files_hear_of_the_others() {
    let parents = "{name: public}, {name: pubic}, {name: inner, sectionName: htpp}, {name: far}";
    let changes = [
        gateway("public", &[HTTP], ""),
        gateway("inner", &[&http_on("http", "a.test")], ""),
        gateway("other/far", &[&http_on("http", "b.test")], ""),
        route("HTTPRoute r", parents, "", ""),
    ];
    let site = Site::cluster(changes.clone());
    assert_eq!(site.status("HTTPRoute r"), "public ok; inner !Accepted:NoMatchingParent");
    assert_eq!(site.router.diagnostics().len(), 1);
    let site = Site::files(changes);
    site.assert_reports(
        "no Gateway default/pubic, so nothing is served through it (did you mean `public`?)",
    );
    site.assert_reports("parentRefs[2].sectionName: the Gateway default/inner has no listener named \"htpp\" (did you mean `http`?)");
    site.assert_reports("did you mean `namespace: other`?");
}

#[test]
fn of_an_httproute_and_a_grpcroute_with_one_hostname_only_the_older_is_accepted() {
    let on = |head, year, hostnames| route(&born(head, year), "{name: gw}", hostnames, "");
    let mut site = Site::cluster([
        gateway("gw", &[HTTP], ""),
        on("GRPCRoute any", 2000, ""),
        on("HTTPRoute first", 2001, "x.a.test"),
        on("GRPCRoute second", 2002, "'*.a.test'"),
        on("HTTPRoute third", 2003, "y.a.test"),
    ]);
    let lost = "gw !Accepted:HostnameConflict";
    let view = |site: &Site| {
        let statuses =
            ["GRPCRoute second", "HTTPRoute third", "Gateway gw"].map(|it| site.status(it));
        (statuses, site.get(20080, "y.a.test/"))
    };
    assert_eq!(view(&site), ([lost, "gw ok", "ok; http=3 ok"].map(String::from), "third".into()));
    site.apply(delete("HTTPRoute first"));
    assert_eq!(view(&site), (["gw ok", lost, "ok; http=2 ok"].map(String::from), "second".into()));
}

#[test]
fn a_route_without_a_valid_rule_is_not_counted_but_keeps_its_requests() {
    let filter =
        "filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: Auth, name: x}}]";
    let site = Site::cluster([
        gateway("gw", &[HTTP], ""),
        route("HTTPRoute open", "{name: gw}", "", ""),
        route("HTTPRoute closed", "{name: gw}", "", &format!("{}, {filter}", prefix("/admin"))),
    ]);
    assert!(site.status("HTTPRoute closed").starts_with("gw !Accepted:UnsupportedValue"));
    assert_eq!(site.status("Gateway gw"), "ok; http=1 ok");
    assert_eq!([site.get(20080, "a.test/admin"), site.get(20080, "a.test/")], ["closed", "open"]);
}

#[test]
fn a_policys_ancestors_are_the_gateways_that_accept_a_route_to_its_service() {
    let mut site = Site::cluster([
        gateway("a", &[HTTP], "allowedListeners: {namespaces: {from: All}}"),
        gateway("b", &[HTTP], ""),
        listener_set("set", "a", &[&http_on("x", "x.test")]),
        policy(&born("old", 2001)),
        policy(&born("young", 2002)),
    ]);
    assert_eq!(
        (&*site.status("BackendTLSPolicy old"), site.router.take_wanted()),
        ("none", vec![])
    );
    let new = route("HTTPRoute r", "{kind: ListenerSet, name: set}, {name: b, port: 1}", "", "");
    assert_eq!(site.router.needs_of(&stored(new.clone()).unwrap()), [reference("ConfigMap ca")]);
    site.apply(new);
    assert!(site.status("BackendTLSPolicy old").starts_with("a !Accepted:NoValidCACertificate"));
    site.router.apply([authority("ca"), route("HTTPRoute s", "{name: b}", "", "")]);
    assert_eq!(site.status("BackendTLSPolicy old"), "a ok; b ok");
    site.apply(delete("HTTPRoute r"));
    assert_eq!(site.status("BackendTLSPolicy young"), "b !Accepted:Conflicted");
    site.apply(delete("BackendTLSPolicy old"));
    assert_eq!(site.status("BackendTLSPolicy young"), "b ok");
}
