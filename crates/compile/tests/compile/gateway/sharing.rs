//! Gateways on the Ingresses' address.

use lodesman_objects::Severity;

use super::*;

const PARENT: &str = "{name: gw, namespace: default}";
const INVITE: &str = "lodesman/share-hosts-with";

#[test]
fn a_host_moves_with_its_ingress_and_the_route_is_told_while_it_waits() {
    let old = ingress("old", "a.test", "/", "");
    let mut site = Site::cluster([gateway("gw", &[HTTP], SHARED), old.clone()]);
    site.apply(route("HTTPRoute new", PARENT, "a.test", ""));
    assert_eq!([site.get(80, "a.test/"), site.status("HTTPRoute new")], ["old", "gw ok"]);
    site.assert_reports(
        "spec.hostnames[0]: the Ingress default/old still takes the requests for a.test",
    );
    site.apply(ingress("old", "a.test", "/.well-known/acme-challenge/x", ""));
    assert_eq!([site.get(80, "a.test/"), site.diagnostics()], ["new", ""]);
    site.apply(old);
    assert_eq!(site.get(80, "a.test/"), "old");
    site.apply(delete("Ingress old"));
    assert_eq!([site.get(80, "a.test/"), site.diagnostics()], ["new", ""]);
}

#[test]
fn of_two_sharing_listeners_with_one_hostname_the_older_gateways_is_served() {
    let mut site = Site::cluster([
        gateway(&born("a", 2002), &[HTTP, &http_on("own", "own.test")], SHARED),
        route("HTTPRoute of-a", "{name: a}", "", ""),
        route("HTTPRoute of-b", "{name: b}", "", ""),
    ]);
    site.apply(gateway(&born("b", 2001), &[HTTP], SHARED));
    assert_eq!([site.get(80, "a.test/"), site.get(80, "own.test/")], ["of-b", "of-a"]);
    assert!(site.status("Gateway a").contains("http=1 !Accepted:HostnameConflict"));
    site.apply(delete("Gateway b"));
    assert_eq!(
        [site.get(80, "a.test/"), site.status("Gateway a")],
        ["of-a", "ok; http=1 ok; own=1 ok"]
    );
}

#[test]
fn a_route_does_not_get_a_name_below_another_namespaces_wildcard_unless_it_is_invited() {
    for (listener, hostnames) in [(HTTP, "x.a.test"), (&http_on("http", "x.a.test"), "")] {
        let mut site = Site::cluster([
            gateway("gw", &[listener], SHARED),
            route("HTTPRoute guest", PARENT, hostnames, ""),
        ]);
        let view = |site: &Site| [site.get(80, "x.a.test/"), site.status("HTTPRoute guest")];
        site.apply(ingress("other/owner", "*.a.test", "/", ""));
        assert_eq!(view(&site), ["owner", "gw !Accepted:HostnameConflict"]);
        site.assert_reports(&format!(
            "annotate the Ingress other/owner with `{INVITE}: \"default\"`"
        ));
        site.apply(ingress("other/owner", "*.a.test", "/", &format!("{INVITE}: default")));
        assert_eq!(view(&site), ["guest", "gw ok"]);
    }
}

#[test]
fn the_webhook_refuses_an_ingress_that_would_take_another_namespaces_route() {
    let (invites, alias) =
        (&*format!("{INVITE}: 'guest, owner'"), "nginx.ingress.kubernetes.io/server-alias");
    for case @ (held, held_with, name, host, annotations, is_admitted) in [
        ("a.test", "", "guest/i", "a.test", "", false),
        ("a.test", "", "guest/i", "b.test", "", true),
        ("a.test", "", "owner/i", "a.test", "", true),
        ("a.test", "", "default/i", "a.test", "", true),
        ("a.test", invites, "guest/i", "a.test", "", true),
        ("a.test", "", "guest/i", "a.test", invites, false),
        ("a.test", "", "guest/i", "b.test", &format!("{alias}: a.test"), false),
        ("a.test", "", "guest/i", "b.test", &format!("{alias}: '~^a'"), false),
        ("a.test", "", "guest/i", "*.test", "", false),
        ("a.test", "", "guest/i", "*.test", invites, true),
        ("x.a.test", "", "guest/i", "*.test", "", true),
        ("'*.test'", "", "guest/i", "x.a.test", "", false),
        ("'*.test'", "", "guest/i", "*.a.test", "", false),
        ("", "", "guest/i", "a.test", "", true),
        ("", "", "guest/i", "", "", false),
    ] {
        let route =
            route(&format!("HTTPRoute owner/r, annotations: {{{held_with}}}"), PARENT, held, "");
        let Some(Object::Ingress(new)) = stored(ingress(name, host, "/", annotations)) else {
            panic!()
        };
        for more in [SHARED, ""] {
            let site = Site::cluster([
                gateway("gw", &[HTTP], more),
                service("owner/app", 80),
                route.clone(),
            ]);
            assert_eq!(site.diagnostics(), "");
            let found = site.router.review(&new);
            let error = found.iter().find(|it| it.severity == Severity::Error);
            assert_eq!(error.is_none(), is_admitted || more.is_empty(), "{case:?} {error:?}");
            assert!(error.is_none_or(|it| it.message.starts_with("the namespace owner owns")));
        }
    }
}

#[test]
fn a_gateway_is_told_of_a_global_guard_that_does_not_cover_it() {
    let options =
        Options { configmap: Some(Key::new("default", "settings")), ..Options::default() };
    let settings = |data| object("ConfigMap settings", &format!("data: {{{data}}}"));
    let mut site = Site::new(options, [settings(""), gateway("gw", &[HTTP], SHARED)]);
    assert_eq!(site.diagnostics(), "");
    site.apply(settings("whitelist-source-range: 192.0.2.0/24"));
    site.assert_reports("Gateway default/gw: the ConfigMap's `whitelist-source-range` guards only");
    site.apply(settings("server-snippet: 'deny all;'"));
    site.assert_reports("the ConfigMap's `server-snippet` guards only");
    site.apply(settings("server-snippet: 'add_header X-A b;'"));
    assert_eq!(site.diagnostics(), "");
}
