//! Changes redo little, and end where a fresh start would.

use std::{collections::BTreeMap, sync::Arc};

use lodesman_compile::Status;
use lodesman_route::{ServerSet, ServerTls};
use proptest::{
    prelude::*,
    sample::{select, subsequence},
    test_runner::RngSeed,
};

use super::*;

const LISTENERS: &[&str] = &[
    HTTP,
    "{name: exact, port: 80, protocol: HTTP, hostname: x.a.test}",
    "{name: blue, port: 80, protocol: HTTP, hostname: '*.a.test', allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {team: blue}}}}}",
    "{name: tls, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: cert, namespace: other}]}}",
    "{name: tcp, port: 90, protocol: TCP, allowedRoutes: {namespaces: {from: All}}}",
];
const GATEWAY_FIELDS: &[&str] = &[
    "allowedListeners: {namespaces: {from: All}}",
    "allowedListeners: {namespaces: {from: Selector, selector: {matchLabels: {team: blue}}}}",
    "addresses: [{type: lodesman/ingress}], allowedListeners: {namespaces: {from: All}}",
    SHARED,
    "addresses: [{type: Hostname}]",
    "tls: {backend: {clientCertificateRef: {name: cert, namespace: other}}}",
    "tls: {frontend: {default: {validation: {caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}}}}",
];
const PARENTS: &[&str] = &[
    "{name: a, namespace: default}",
    "{name: b, namespace: default}",
    "{name: set, namespace: other, kind: ListenerSet}",
];
const HOSTNAMES: &[&str] = &["", "x.a.test", "x.a.test, y.a.test", "'*.a.test'"];
const ROUTES: &[&str] = &[
    "HTTPRoute r",
    "HTTPRoute other/s",
    "GRPCRoute r",
    "GRPCRoute g",
    "TCPRoute t",
    "TCPRoute other/u",
];

fn some(of: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(of, 1..=3)
}

/// The changes to objects that have few versions.
fn simple_changes() -> Vec<Change> {
    let across = "spec: {parentRefs: [{name: a}], rules: [{backendRefs: [{name: app, namespace: other, port: 80}]}]}";
    let mut changes = vec![
        object("GatewayClass ours", "spec: {controllerName: lodesman/gateway}"),
        object("HTTPRoute across", across),
        secret("other/cert"),
        authority("ca"),
        grant("Gateway", "Secret"),
        grant("HTTPRoute", "Service"),
        service("app", 80),
        service("app", 81),
        service("other/app", 80),
        namespace("other", "blue"),
        namespace("other", "red"),
        policy("p"),
        policy("q"),
        ingress("other/i", "*.a.test", "/", ""),
        ingress("other/i", "x.a.test", "/", ""),
    ];
    let mut deletions: Vec<_> = changes.iter().map(|it| Change::Delete(changed(it))).collect();
    deletions.dedup();
    changes.extend(deletions);
    changes.extend(["Gateway a", "Gateway b", "ListenerSet other/set"].map(delete));
    changes
}

fn gateway_named(name: impl Strategy<Value = &'static str>) -> impl Strategy<Value = Change> {
    (name, 2000..2002_u16, some(LISTENERS), select(GATEWAY_FIELDS))
        .prop_map(|(name, year, listeners, more)| gateway(&born(name, year), &listeners, more))
}

fn change() -> impl Strategy<Value = Change> {
    let filter = "filters: [{type: ExtensionRef, extensionRef: {group: a.test, kind: X, name: x}}]";
    let rules = select(vec![String::new(), prefix("/a"), filter.into()]);
    let routes = (select(ROUTES), 2000..2003_u16, some(PARENTS), select(HOSTNAMES), rules);
    let names = || select(&["a", "b"][..]);
    prop_oneof![
        6 => routes.prop_map(|(head, year, parents, hostnames, rule)| {
            let hostnames = if head.starts_with("TCP") { "" } else { hostnames };
            let rule = if head.starts_with("HTTP") { &rule } else { "" };
            route(&born(head, year), &parents.join(", "), hostnames, rule)
        }),
        1 => select(ROUTES).prop_map(delete),
        1 => gateway_named(names()),
        1 => (names(), some(LISTENERS)).prop_map(|(parent, all)| listener_set("other/set", parent, &all)),
        5 => select(simple_changes()),
    ]
}

fn changed(change: &Change) -> ObjectRef {
    match change {
        Change::Put(object) => object.reference(),
        Change::Delete(reference) => reference.clone(),
    }
}

/// A router whose Gateways `a` and `b` have their Services from the start.
fn start(from_files: bool, changes: impl IntoIterator<Item = Change>) -> Site {
    let mut site = Site::new(Options { from_files, ..Options::default() }, changes);
    for (name, base) in [("a", 20000), ("b", 21000)] {
        let port = |port| ExposedPort { protocol: Protocol::Tcp, port, pod_port: base + port };
        let (ports, addresses) = ([80, 90, 443].map(port).into(), vec!["192.0.2.1".into()]);
        let exposure = Exposure { gateway_uid: None, ports, addresses };
        site.router.set_exposure(&Key::new("default", name), Some(exposure));
    }
    site.router.apply([]);
    site
}

/// Each port's listeners, with their routes for each hostname in order.
fn outline(site: &Site) -> Vec<String> {
    let table = site.router.table();
    let bound = table.listeners().iter().filter_map(|it| Some((Some(it.id), it.servers.as_ref()?)));
    let sets: Vec<(_, &Arc<ServerSet>)> =
        bound.chain(table.unbound.iter().map(|(_, set)| (None, set))).collect();
    let mut lines = Vec::new();
    for (id, server) in
        sets.iter().flat_map(|(id, set)| set.servers.values().map(move |it| (id, it)))
    {
        let tls = (
            matches!(server.tls, ServerTls::Refused),
            server.termination().map(|it| it.clients.is_some()),
        );
        for name in ["", "x.a.test", "y.a.test", "*.a.test"] {
            let routes = server.hosts.named(name).into_iter().flat_map(|host| host.routes());
            let routes = Vec::from_iter(routes.chain(server.streams.named(name)).map(|route| {
                let members = Vec::from_iter(route.members().map(|it| (&it.fault, it.protocol)));
                (&route.source, &route.path, members)
            }));
            lines.push(format!(
                "{id:?} {} {} {tls:?} {name} {routes:?}",
                server.gateway, server.name
            ));
        }
    }
    lines.sort();
    lines
}

/// Keeps `written` as a cluster would, from the changed statuses alone.
fn write(site: &mut Site, written: &mut BTreeMap<ObjectRef, Arc<Status>>) {
    for (object, status) in site.router.take_statuses() {
        match status {
            Some(status) => written.insert(object, status),
            None => written.remove(&object),
        };
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_order_of_changes_gives_what_a_fresh_start_does(
        from_files in prop::bool::weighted(0.25),
        gateways in (gateway_named(Just("a")), gateway_named(Just("b"))),
        batches in prop::collection::vec(prop::collection::vec(change(), 1..4), 4..16),
    ) {
        let (mut stepwise, mut written, mut last) = (start(from_files, []), BTreeMap::new(), BTreeMap::new());
        for batch in [vec![gateways.0, gateways.1]].into_iter().chain(batches) {
            last.extend(batch.iter().map(|change| (changed(change), change.clone())));
            stepwise.router.apply(batch);
            write(&mut stepwise, &mut written);
            let (mut fresh, mut expected) = (start(from_files, last.values().cloned()), BTreeMap::new());
            write(&mut fresh, &mut expected);
            prop_assert_eq!(&written, &expected);
            prop_assert_eq!(outline(&stepwise), outline(&fresh));
            prop_assert_eq!(stepwise.diagnostics(), fresh.diagnostics());
            prop_assert_eq!(stepwise.router.wanted_services(), fresh.router.wanted_services());
            for need in ["Secret other/cert", "ConfigMap ca", "Service app"].map(reference) {
                prop_assert_eq!(stepwise.router.needs(&need), fresh.router.needs(&need));
            }
        }
    }
}

#[test]
fn a_change_touches_only_what_it_bears_on() {
    let numbered = |number: usize, path| {
        let head = format!("HTTPRoute r{number}, generation: {}", str::len(path));
        route(&head, "{name: a}", &format!("{number}.a.test"), &prefix(path))
    };
    let all = gateway("a", &LISTENERS[..4], GATEWAY_FIELDS[6]);
    let base = [all, secret("other/cert"), grant("Gateway", "Secret"), authority("ca")];
    let mut site = Site::cluster(base.into_iter().chain((0..20).map(|it| numbered(it, "/"))));
    let mut effect = |change: Change| {
        site.router.take_statuses();
        let before = site.router.table();
        site.apply(change);
        let after = site.router.table();
        let is_new = |route: &&Arc<_>| !before.routes().any(|it| Arc::ptr_eq(it, route));
        let mut compiled = Vec::from_iter(after.routes().filter(is_new).map(Arc::as_ptr));
        compiled.sort_unstable();
        compiled.dedup();
        let statuses = site.router.take_statuses().into_iter().map(|(object, _)| object.key.name);
        (!Arc::ptr_eq(&before, &after), compiled.len(), Vec::from_iter(statuses).join(" "))
    };
    assert_eq!(effect(numbered(3, "/edited")), (true, 1, "r3".into()));
    assert_eq!(effect(numbered(20, "/")), (true, 1, "a r20".into()));
    assert_eq!(effect(delete("HTTPRoute r20")), (true, 0, "a r20".into()));
    assert_eq!(effect(delete("ConfigMap ca")), (true, 0, "a".into()));
    assert_eq!(effect(authority("ca")), (true, 0, "a".into()));
    let slice =
        "addressType: IPv4, ports: [{name: tcp, port: 80}], endpoints: [{addresses: [192.0.2.7]}]";
    for unrelated in [
        object("EndpointSlice app, labels: {kubernetes.io/service-name: app}", slice),
        namespace("other", "blue"),
        namespace("default", "red"),
        secret("unused"),
        service("unused", 80),
        grant("Gateway", "Secret"),
        object("GatewayClass theirs", "spec: {controllerName: example.com/other}"),
        route("HTTPRoute theirs", "{name: theirs}", "", ""),
    ] {
        assert_eq!(effect(unrelated.clone()), (false, 0, String::new()), "{unrelated:?}");
    }
}

#[test]
fn the_table_that_still_serves_keeps_a_service_that_one_edit_retires() {
    let slice = |endpoints| {
        let body = format!(
            "addressType: IPv4, ports: [{{name: tcp, port: 80}}], endpoints: [{endpoints}]"
        );
        object("EndpointSlice app, labels: {kubernetes.io/service-name: app}", &body)
    };
    let on = |name| route(name, "{name: a}", "", "");
    let base = [gateway("a", &[HTTP], ""), slice("{addresses: [192.0.2.7]}"), on("HTTPRoute r")];
    let mut site = Site::cluster(base.into_iter().chain([on("HTTPRoute s")]));
    let ready = |table: &lodesman_route::RouteTable| {
        table.routes().flat_map(|it| it.members()).filter(|it| it.backend.is_ready()).count()
    };
    let serving = site.router.table();
    site.router.apply([slice(""), delete("HTTPRoute r")]);
    assert_eq!((ready(&serving), ready(&site.router.table())), (2, 0));
}
