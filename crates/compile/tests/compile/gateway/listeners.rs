//! The status of classes, Gateways and ListenerSets, and the ports that they get.

use std::sync::Arc;

use lodesman_route::{ListenerId, ListenerProtocol, Server, ServerTls};

use super::*;

const UNSERVED: &str = "!Accepted:ListenersNotValid !Programmed:Invalid";
const SETS: &str = "allowedListeners: {namespaces: {from: Same}}";

fn https(reference: &str) -> String {
    format!("{{name: tls, port: 443, protocol: HTTPS, tls: {{certificateRefs: [{reference}]}}}}")
}

fn validation(references: &str, mode: &str) -> String {
    format!("{{validation: {{mode: {mode}, caCertificateRefs: [{references}]}}}}")
}

fn tls_server(site: &Site) -> Arc<Server> {
    let id = ListenerId { protocol: ListenerProtocol::Https, port: 20443 };
    let table = site.router.table();
    table.listener(id).unwrap().servers.as_ref().unwrap().servers.best("a.test").unwrap().clone()
}

/// A Gateway's listeners and other fields, its status, and a part of its diagnostics.
type Case<'a> = (&'a [&'a str], &'a str, &'a str, &'a str);

fn assert_outcomes(cases: &[Case]) {
    for &(listeners, more, status, diagnostic) in cases {
        let site =
            Site::cluster([secret("cert"), secret("other/cert"), gateway("gw", listeners, more)]);
        assert_eq!(site.status("Gateway gw"), status, "{listeners:?} {more}");
        assert_eq!(site.diagnostics().is_empty(), diagnostic.is_empty(), "{}", site.diagnostics());
        site.assert_reports(diagnostic);
        assert!(site.router.diagnostics().iter().all(|it| site.router.still_finds(it)));
        assert_eq!(site.router.wanted_services().len(), usize::from(more != SHARED));
    }
}

#[test]
fn a_class_of_ours_lists_its_features_and_other_controllers_objects_are_left_alone() {
    let foreign = [
        object("GatewayClass ours", "spec: {controllerName: example.com/other}"),
        gateway("gw", &["{name: x, port: 1, protocol: BAD}"], SETS),
        listener_set("set", "gw", &[HTTP]),
        route("HTTPRoute r", "{name: gw}", "", "sessionPersistence: {}"),
        policy("policy"),
    ];
    let site = Site::cluster(foreign.clone());
    for change in foreign.clone() {
        assert_eq!(site.router.status(&stored(change).unwrap().reference()), None);
    }
    assert_eq!((&*site.diagnostics(), site.router.wanted_services().len()), ("", 0));
    Site::files(foreign)
        .assert_reports("this Gateway is not served: the class \"ours\" belongs to");

    let status = Site::cluster([]).router.status(&reference("GatewayClass ours")).unwrap();
    let StatusBody::Class { conditions, features } = &status.body else { panic!() };
    assert_eq!(news(conditions), "ok");
    assert!(features.is_sorted() && features.contains(&"UDPRoute"));
    assert!(!features.contains(&"GatewayInfrastructure"));
}

#[test]
fn each_fault_of_a_listener_has_its_condition_and_a_diagnostic_on_its_field() {
    let kinds = |kinds| {
        format!("{{name: x, port: 80, protocol: HTTP, allowedRoutes: {{kinds: [{kinds}]}}}}")
    };
    let unresolved = |reason| {
        format!(
            "{UNSERVED} !ResolvedRefs:ListenersNotResolved; tls=0 !Programmed:Invalid !ResolvedRefs:{reason}"
        )
    };
    let conflict =
        |reason| format!("=0 !Accepted:{reason} !Programmed:{reason} Conflicted:{reason}");
    let (by_host, by_protocol) = (conflict("HostnameConflict"), conflict("ProtocolConflict"));
    let cases: &[Case] = &[
        (&[HTTP, "{name: udp, port: 80, protocol: UDP}"], "", "ok; http=0 ok; udp=0 ok", ""),
        (
            &[HTTP, "{name: x, port: 81, protocol: HTPP}"],
            "",
            "Accepted:ListenersNotValid; http=0 ok; x=0 !Accepted:UnsupportedProtocol !Programmed:Invalid",
            "spec.listeners[1].protocol: the protocol \"HTPP\" is not supported (did you mean `HTTP`?)",
        ),
        (
            &[&kinds("{kind: TCPRoute}, {kind: HTTPRoute}")],
            "",
            "!ResolvedRefs:ListenersNotResolved; x=0 !ResolvedRefs:InvalidRouteKinds",
            "spec.listeners[0].allowedRoutes.kinds[0]",
        ),
        (&[&https("{name: cert}")], "", "ok; tls=0 ok", ""),
        (&[&https("{name: gone}")], "", &unresolved("InvalidCertificateRef"), "certificateRefs[0]"),
        (&[&https("{name: cert, kind: Pod}")], "", &unresolved("InvalidCertificateRef"), "\"Pod\""),
        (
            &[&https("{name: cert, namespace: other}")],
            "",
            &unresolved("RefNotPermitted"),
            "ReferenceGrant",
        ),
        (
            &[HTTP, "{name: tcp, port: 80, protocol: TCP}"],
            "",
            &format!("{UNSERVED}; http{by_protocol}; tcp{by_protocol}"),
            "spec.listeners[1]: another of these listeners is on port 80",
        ),
        (
            &[
                &https("{name: cert}"),
                "{name: b, port: 443, protocol: TLS, tls: {mode: Passthrough}}",
            ],
            "",
            &format!("{UNSERVED}; tls{by_host}; b{by_host}"),
            "same hostname",
        ),
        (
            &[
                &https("{name: cert}"),
                "{name: b, hostname: b.test, port: 443, protocol: TLS, tls: {mode: Passthrough}}",
            ],
            "",
            "ok; tls=0 OverlappingTLSConfig:OverlappingHostnames; b=0 OverlappingTLSConfig:OverlappingHostnames",
            "",
        ),
    ];
    assert_outcomes(cases);
}

#[test]
fn what_a_gateway_asks_for_is_honoured_or_reported() {
    let client = |reference| format!("tls: {{backend: {{clientCertificateRef: {reference}}}}}");
    let cases: &[Case] = &[
        (
            &[HTTP],
            "infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: x}}",
            "!Accepted:InvalidParameters !Programmed:Invalid; http=0 !Programmed:Invalid",
            "spec.infrastructure.parametersRef",
        ),
        (
            &[HTTP],
            "addresses: [{type: Hostname, value: a.test}]",
            "!Accepted:UnsupportedAddress !Programmed:Invalid; http=0 !Programmed:Invalid",
            "spec.addresses[0].type",
        ),
        (&[HTTP], "addresses: [{type: IPAddress}, {value: 192.0.2.1}]", "ok; http=0 ok", ""),
        (
            &[HTTP],
            "addresses: [{value: 192.0.2.1}, {value: 192.0.2.2}]",
            "!Programmed:AddressNotUsable; http=0 ok",
            "spec.addresses[1]",
        ),
        (
            &[HTTP, "{name: x, port: 81, protocol: HTTP}"],
            SHARED,
            "Accepted:ListenersNotValid; http=0 ok; x=0 !Accepted:PortUnavailable !Programmed:Invalid",
            "spec.listeners[1].port",
        ),
        (&[HTTP], &client("{name: cert}"), "ok; http=0 ok", ""),
        (
            &[HTTP],
            &client("{name: gone}"),
            "!ResolvedRefs:InvalidClientCertificateRef; http=0 ok",
            "clientCertificateRef",
        ),
        (
            &[HTTP],
            "defaultScope: All",
            "ok; http=0 ok",
            "spec.defaultScope: this experimental field",
        ),
        (
            &[
                "{name: x, port: 443, protocol: TLS, tls: {mode: Passthrough, options: {a.test/b: c}}}",
            ],
            "",
            "ok; x=0 ok",
            "tls.options[a.test/b]: Lodesman has no TLS options",
        ),
    ];
    assert_outcomes(cases);
}

#[test]
fn a_secret_in_another_namespace_is_neither_fetched_nor_revealed_until_it_is_granted() {
    let gateway = gateway("gw", &[&https("{name: cert, namespace: other}")], "");
    let (mut site, wanted) = (Site::cluster([gateway.clone()]), [reference("Secret other/cert")]);
    let view = |site: &Site| (site.router.status(&reference("Gateway gw")), site.diagnostics());
    let before = view(&site);
    site.router.apply([secret("other/cert"), grant("ListenerSet", "Secret")]);
    assert_eq!(view(&site), before);
    assert_eq!(site.router.take_wanted(), []);
    assert!(matches!(tls_server(&site).tls, ServerTls::Refused));

    site.apply(grant("Gateway", "Secret"));
    assert_eq!(site.router.take_wanted(), wanted);
    assert_eq!(site.router.needs_of(&stored(gateway).unwrap()), wanted);
    assert_eq!(site.status("Gateway gw"), "ok; tls=0 ok");

    site.apply(object("Secret other/cert", "stringData: {tls.crt: broken}"));
    assert!(site.status("Gateway gw").ends_with("!ResolvedRefs:InvalidCertificateRef"));
    assert!(matches!(tls_server(&site).tls, ServerTls::Https(_)), "the last good one serves");

    site.apply(delete("ReferenceGrant other/grant"));
    assert_eq!(view(&site), before);
    assert!(matches!(tls_server(&site).tls, ServerTls::Refused) && !site.router.needs(&wanted[0]));
}

#[test]
fn client_validation_fails_closed() {
    let (good, gone) =
        ("{group: '', kind: ConfigMap, name: ca}", "{group: '', kind: ConfigMap, name: gone}");
    let refused = "!Accepted:NoValidCACertificate !Programmed:Invalid !ResolvedRefs:";
    for (references, mode, status, is_served) in [
        (good, "AllowValidOnly", "ok".to_owned(), true),
        (
            &format!("{gone}, {good}"),
            "AllowValidOnly",
            "!ResolvedRefs:InvalidCACertificateRef".into(),
            true,
        ),
        (gone, "AllowValidOnly", format!("{refused}InvalidCACertificateRef"), false),
        (gone, "AllowInsecureFallback", format!("{refused}InvalidCACertificateRef"), false),
        (
            "{group: '', kind: Service, name: app}",
            "AllowValidOnly",
            format!("{refused}InvalidCACertificateKind"),
            false,
        ),
        (
            &good.replace('}', ", namespace: other}"),
            "AllowValidOnly",
            format!("{refused}RefNotPermitted"),
            false,
        ),
    ] {
        let (own, broken) = (validation(references, mode), validation(gone, "AllowValidOnly"));
        for frontend in [
            format!("default: {own}"),
            format!("default: {broken}, perPort: [{{port: 443, tls: {own}}}]"),
        ] {
            let more = format!("tls: {{frontend: {{{frontend}}}}}");
            let gateway = gateway("gw", &[HTTP, &https("{name: cert}")], &more);
            let site =
                Site::cluster([secret("cert"), authority("ca"), authority("other/ca"), gateway]);
            let found = site.status("Gateway gw");
            assert!(found.ends_with(&format!("; http=0 ok; tls=0 {status}")), "{found}");
            assert_eq!(found.contains("InsecureFrontendValidationMode"), mode != "AllowValidOnly");
            let checks_clients = tls_server(&site).termination().map(|it| it.clients.is_some());
            assert_eq!(checks_clients, is_served.then_some(true), "{frontend}");
        }
    }
}

#[test]
fn a_listener_set_needs_leave_and_gives_way_to_older_listeners() {
    let (a, b, tcp) =
        (http_on("a", "a.test"), http_on("b", "b.test"), "{name: tcp, port: 80, protocol: TCP}");
    let mut site = Site::cluster([
        gateway(&born("gw", 2003), &[&a], SETS),
        listener_set(&born("young", 2002), "gw", &[&b]),
        listener_set(&born("old", 2001), "gw", &[&a, tcp, &b]),
        listener_set("other/set", "gw", &["{name: x, port: 81, protocol: HTTP}"]),
        route("HTTPRoute r", "{kind: ListenerSet, name: old}", "", ""),
    ]);
    let conflict = |reason| format!("!Accepted:{reason} !Programmed:{reason} Conflicted:{reason}");
    let (by_host, by_protocol) = (conflict("HostnameConflict"), conflict("ProtocolConflict"));
    assert_eq!(site.status("Gateway gw"), "ok; a=0 ok");
    assert_eq!(
        site.status("ListenerSet old"),
        format!("Accepted:ListenersNotValid; a=1 {by_host}; tcp=0 {by_protocol}; b=1 ok")
    );
    assert_eq!(
        site.status("ListenerSet young"),
        format!("!Accepted:ListenersNotValid !Programmed:ListenersNotValid; b=0 {by_host}")
    );
    assert_eq!(site.status("ListenerSet other/set"), "!Accepted:NotAllowed !Programmed:NotAllowed");
    let status = site.router.status(&reference("Gateway gw")).unwrap();
    assert!(matches!(status.body, StatusBody::Gateway { attached_listener_sets: 1, .. }));
    assert_eq!(site.router.wanted_services()[0].ports, [(Protocol::Tcp, 80)]);
    assert_eq!([site.get(20080, "a.test/"), site.get(20080, "b.test/")], ["404", "r"]);

    site.apply(delete("ListenerSet old"));
    assert_eq!(
        [site.status("ListenerSet young"), site.status("HTTPRoute r")],
        ["ok; b=0 ok", "none"]
    );
}

#[test]
fn a_gateway_is_programmed_once_its_own_service_has_an_address_and_keeps_that_service() {
    let changes =
        [gateway("gw, uid: one", &[HTTP], ""), route("HTTPRoute r", "{name: gw}", "", "")];
    let mut site = Site::new(Options::default(), changes);
    let waiting = "!Programmed:AddressNotAssigned; http=1 !Programmed:Pending";
    assert_eq!(site.status("Gateway gw"), waiting);
    assert_eq!((site.router.table().unbound.len(), &*site.get(20080, "a.test/")), (1, "closed"));
    site.expose();
    assert_eq!(site.status("Gateway gw"), "ok; http=1 ok");
    assert_eq!([site.get(20080, "a.test/"), site.get(80, "a.test/")], ["r", "404"]);

    site.apply(gateway("gw, uid: two", &[HTTP], ""));
    assert_eq!([site.status("Gateway gw"), site.get(20080, "a.test/")], [waiting, "closed"]);
    site.expose();
    site.apply(delete("GatewayClass ours"));
    assert_eq!((&*site.status("Gateway gw"), site.router.wanted_services().len()), ("none", 1));
}

#[test]
fn from_files_the_older_gateway_gets_a_port_that_two_want() {
    for port in [80, 8080] {
        let listener = format!("{{name: http, port: {port}, protocol: HTTP}}");
        let site = Site::files([
            gateway(&born("a", 2002), &[&listener], ""),
            gateway(&born("b", 2001), &[&listener], ""),
            route("HTTPRoute of-a", "{name: a}", "", ""),
            route("HTTPRoute of-b", "{name: b}", "", ""),
        ]);
        assert_eq!(
            [site.get(port, "a.test/"), site.status("Gateway a")],
            ["of-b", "ok; http=1 ok"]
        );
        site.assert_reports("Gateway default/a: spec.listeners[0]: an older Gateway has its port");
        site.assert_reports("this holds only for files");
        assert_eq!(site.router.table().unbound.len(), 1);
    }
}

#[test]
fn from_files_a_port_of_the_ingresses_is_no_fault_of_the_listener_that_wants_it() {
    let site = Site::files([gateway("gw", &["{name: tcp, port: 443, protocol: TCP}"], "")]);
    assert_eq!(site.status("Gateway gw"), "ok; tcp=0 ok");
    site.assert_reports("the Ingresses have its port for another protocol");
    let table = site.router.table();
    assert_eq!((table.listeners().len(), table.unbound.len()), (2, 1));
}
