//! What a route's own rules compile to: its matches, its backends, and what fails closed.

use lodesman_route::{BackendProtocol, Route};

use super::*;

const APP: &str = "backendRefs: [{name: app, port: 80}]";

fn site(kind: &str, rules: &str, more: impl IntoIterator<Item = Change>) -> Site {
    let spec = format!("spec: {{parentRefs: [{{name: edge}}], rules: [{rules}]}}");
    let own = [gateway("edge", &[HTTP], ""), object(&format!("{kind} r"), &spec)];
    Site::cluster(own.into_iter().chain(more))
}

impl Site {
    /// Looks at the rule that takes a request, and at the status of the proxy's own answer.
    fn inspect<T>(&self, path: &str, look: impl FnOnce(Option<&Route>, Option<u16>) -> T) -> T {
        let request = Request::get(path).header("host", "a.test").header("x-team", "blue");
        let (request, table) = (request.body(()).unwrap().into(), self.router.table());
        let mut connection = Connection::new(([127, 0, 0, 1], 0).into(), 20080, false);
        assert!(table.adopt(&mut connection));
        let request = RequestHead::imagined(&request, &connection, &table.settings);
        let decision = decide(&table, &request);
        look(decision.route.map(|it| &**it), decision.reply.map(|it| it.status.as_u16()))
    }

    /// The name of the rule that forwards a request, or else the status of the answer.
    fn rule_for(&self, path: &str) -> String {
        self.inspect(path, |route, status| {
            status.map_or_else(|| route.unwrap().name(), |status| status.to_string())
        })
    }

    /// How the first backend is spoken to, or else its fault.
    fn backend(&self) -> Result<BackendProtocol, String> {
        self.inspect("/", |route, _| {
            let member = &route.unwrap().versions()[0];
            member.fault.as_ref().map_or(Ok(member.protocol), |fault| Err(fault.to_string()))
        })
    }
}

#[test]
fn an_expression_matches_a_whole_path_or_value_and_comes_between_exact_and_prefix() {
    let path = |kind, value| format!("path: {{type: {kind}, value: '{value}'}}");
    let header = "headers: [{name: x-team, type: RegularExpression, value: blu}]";
    let rules = [
        ("prefix", path("PathPrefix", "/items/1")),
        ("regex", path("RegularExpression", "/items/[0-9]+|/other")),
        ("exact", path("Exact", "/items/12")),
        ("header", format!("{}, {header}", path("Exact", "/team"))),
    ];
    let rules = rules.map(|(name, it)| format!("{{name: {name}, matches: [{{{it}}}], {APP}}}"));
    let site = site("HTTPRoute", &rules.join(", "), []);
    for (path, expected) in [
        ("/items/12", "exact"),
        ("/items/1", "regex"),
        ("/items/1/x", "prefix"),
        ("/other", "regex"),
        ("/items/2/x", "404"),
        ("/x/other", "404"),
        ("/other%0A", "404"),
        ("/team", "404"),
    ] {
        assert_eq!(site.rule_for(path), expected, "{path}");
    }
}

#[test]
fn a_grpc_call_goes_to_the_longest_service_and_then_to_the_longest_method() {
    let rules = [
        ("method", "method: Get"),
        ("service", "service: shop.Cart"),
        ("both", "service: shop.Cart, method: Add"),
        ("regex", "type: RegularExpression, service: '^a.*$', method: 'L.st'"),
    ];
    let rules =
        rules.map(|(name, it)| format!("{{name: {name}, matches: [{{method: {{{it}}}}}], {APP}}}"));
    let site = site("GRPCRoute", &rules.join(", "), []);
    for (path, expected) in [
        ("/shop.Cart/Add", "both"),
        ("/shop.Cart/Get", "service"),
        ("/shop.Carts/Get", "method"),
        ("/shop.Carts/GetAll", "404"),
        ("/admin.Users/List", "regex"),
        ("/badmin.Users/List", "404"),
    ] {
        assert_eq!(site.rule_for(path), expected, "{path}");
    }
}

#[test]
fn a_filter_that_cannot_be_honoured_closes_its_rule_and_no_other_takes_its_requests() {
    let headers = |edit| format!("type: RequestHeaderModifier, requestHeaderModifier: {{{edit}}}");
    let rewrite = |path| {
        let path = format!("{{type: ReplaceFullPath, replaceFullPath: '{path}'}}");
        format!("type: URLRewrite, urlRewrite: {{path: {path}}}")
    };
    let extension = "type: ExtensionRef, extensionRef: {group: a.test, kind: Login, name: x}";
    let open = route("HTTPRoute open", "{name: edge}", "", "");
    for (filter, cause) in [
        (extension.to_owned(), "a filter of the kind Login is not supported"),
        (headers("set: [{name: Content-Length, value: '0'}]"), "only the proxy can change it"),
        (headers("remove: [Host]"), "`Host` can be set, but not added or removed"),
        (headers("set: [{name: Host, value: 'a b'}]"), "is not a host"),
        (rewrite("/a?b"), "a path cannot hold `?`"),
    ] {
        let closed = format!("{{{}, filters: [{{{filter}}}], {APP}}}", prefix("/admin"));
        let alone = site("HTTPRoute", &closed, [open.clone()]);
        assert_eq!(
            [alone.rule_for("/admin"), alone.rule_for("/")],
            ["500", "rules[0]"],
            "{filter}"
        );
        assert!(alone.status("HTTPRoute r").contains("!Accepted:UnsupportedValue"), "{filter}");
        alone.assert_reports(cause);

        let beside = site("HTTPRoute", &format!("{closed}, {{{APP}}}"), []);
        assert_eq!([beside.rule_for("/admin"), beside.rule_for("/")], ["500", "rules[1]"]);
        let status = beside.status("HTTPRoute r");
        assert!(status.contains(" PartiallyInvalid:") && !status.contains("!Accepted"), "{status}");
    }
}

#[test]
fn a_match_that_cannot_be_compiled_is_left_out_and_the_others_stay() {
    let matches = "{path: {type: RegularExpression, value: '/a)|(/b'}}, {path: {value: /c}}";
    let site = site("HTTPRoute", &format!("{{matches: [{matches}], {APP}}}"), []);
    assert_eq!([site.rule_for("/b"), site.rule_for("/c")], ["404", "rules[0]"]);
    assert_eq!(site.status("HTTPRoute r"), "edge PartiallyInvalid:UnsupportedValue");
    site.assert_reports("spec.rules[0].matches[0].path.value: the expression is invalid");
}

#[test]
fn a_reference_without_a_grant_does_not_tell_whether_its_service_exists() {
    let rule = "{backendRefs: [{name: db, namespace: other, port: 80}]}";
    let mut site = site("HTTPRoute", rule, []);
    let absent = site.backend();
    site.apply(service("other/db", 80));
    assert_eq!(site.backend(), absent);
    site.apply(grant("GRPCRoute", "Service"));
    assert_eq!(site.status("HTTPRoute r"), "edge !ResolvedRefs:RefNotPermitted");
    site.apply(grant("HTTPRoute", "Service"));
    assert_eq!(site.backend(), Ok(BackendProtocol::Http));
}

#[test]
fn a_backend_must_name_a_port_of_a_service_inside_the_cluster() {
    let rule = "{backendRefs: [{name: web, port: 8080}]}";
    for (spec, reason, hint) in [
        ("ports: [{port: 80, targetPort: 8080}]", "BackendNotFound", "the Service's own port, 80"),
        ("ports: [{port: 8080, protocol: UDP}]", "BackendNotFound", "has no TCP port 8080"),
        ("type: ExternalName, externalName: db.other.svc", "InvalidKind", "EndpointSlice"),
        ("ports: [{port: 8080, appProtocol: https}]", "UnsupportedProtocol", "BackendTLSPolicy"),
    ] {
        let site = site("HTTPRoute", rule, [object("Service web", &format!("spec: {{{spec}}}"))]);
        assert_eq!(site.status("HTTPRoute r"), format!("edge !ResolvedRefs:{reason}"));
        assert!(site.backend().is_err(), "{spec}");
        site.assert_reports(hint);
    }
}

#[test]
fn a_backend_under_a_policy_is_never_sent_plain_text() {
    let mut site = site("HTTPRoute", &format!("{{{APP}}}"), [policy(&born("old", 2020))]);
    assert!(site.backend().unwrap_err().contains("there is no ConfigMap default/ca"));
    site.apply(authority("ca"));
    assert_eq!(site.backend(), Ok(BackendProtocol::Https));
    site.apply(object(
        "Service app",
        "spec: {ports: [{port: 80, appProtocol: kubernetes.io/h2c}]}",
    ));
    assert_eq!(site.backend(), Ok(BackendProtocol::H2));
    site.apply(policy(&born("new", 2021)));
    assert_eq!(site.status("BackendTLSPolicy new"), "edge !Accepted:Conflicted");
    site.apply(object("ConfigMap ca", "data: {ca.crt: junk}"));
    assert!(site.backend().unwrap_err().contains("holds no PEM certificate"));
    site.router.apply([delete("BackendTLSPolicy old"), delete("BackendTLSPolicy new")]);
    assert_eq!(site.backend(), Ok(BackendProtocol::H2c));
}

#[test]
fn an_annotation_that_only_ingresses_have_is_reported() {
    let head =
        "HTTPRoute r, annotations: {nginx.ingress.kubernetes.io/auth-type: basic, a.test/b: c}";
    let site = Site::cluster([gateway("edge", &[HTTP], ""), route(head, "{name: edge}", "", "")]);
    assert_eq!(site.router.diagnostics().len(), 1, "{}", site.diagnostics());
    site.assert_reports("auth-type]: this annotation has no effect on HTTPRoutes");
}
