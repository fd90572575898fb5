//! Tests of reading Gateway API's kinds, from manifests and as a cluster sends them.

use std::time::Duration;

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{clean, lines, read};
use crate::{
    Convert, Converted, Kind, Object, Severity, convert,
    gateway::*,
    yaml::{Tree, decode},
};

/// One valid object of each kind.
const ALL: &str = include_str!("gateway.yaml");

fn objects() -> Vec<GatewayObject> {
    let manifest = read(ALL);
    assert_eq!(lines(&manifest), "");
    manifest.entries.into_iter().map(|entry| ours(entry.object)).collect()
}

fn ours(object: Option<Object>) -> GatewayObject {
    let Some(Object::Gateway(object)) = object else { panic!("{object:?}") };
    object
}

fn documents() -> Vec<Value> {
    let tree = Tree::parse(ALL.as_bytes()).unwrap();
    tree.documents().map(|document| decode(document).value.unwrap()).collect()
}

/// Converts a document as a watch does. `None` if a field has the wrong type.
fn from_cluster(document: &Value) -> Option<Converted> {
    fn as_a<T: Convert + serde::de::DeserializeOwned>(document: &Value) -> Option<Converted> {
        Some(convert(T::deserialize(document).ok()?, "shop"))
    }
    match document["kind"].as_str()? {
        "GatewayClass" => as_a::<api::GatewayClass>(document),
        "Gateway" => as_a::<api::Gateway>(document),
        "ListenerSet" => as_a::<api::ListenerSet>(document),
        "HTTPRoute" => as_a::<api::HttpRoute>(document),
        "GRPCRoute" => as_a::<api::GrpcRoute>(document),
        "TLSRoute" => as_a::<api::TlsRoute>(document),
        "TCPRoute" => as_a::<api::TcpRoute>(document),
        "UDPRoute" => as_a::<api::UdpRoute>(document),
        "ReferenceGrant" => as_a::<api::ReferenceGrant>(document),
        "BackendTLSPolicy" => as_a::<api::BackendTlsPolicy>(document),
        _ => None,
    }
}

#[test]
fn every_kind_reads_alike_from_a_file_and_from_a_cluster() {
    let objects = objects();
    assert_eq!(objects.iter().map(|it| it.identity().0).collect::<Vec<_>>(), Kind::GATEWAY);
    for (object, document) in objects.into_iter().zip(documents()) {
        let converted = from_cluster(&document).unwrap();
        assert_eq!((ours(converted.object), converted.diagnostics), (object, Vec::new()));
    }
}

#[test]
fn the_defaults_are_those_of_the_crds() {
    let [_, GatewayObject::Gateway(gateway), _, GatewayObject::Route(route), ..] = &objects()[..]
    else {
        panic!("the order has changed");
    };
    assert_eq!(gateway.allowed_listeners, Namespaces::None);
    assert_eq!(gateway.listeners[0].allowed_namespaces, Namespaces::Same);
    assert_eq!(&*gateway.listeners[1].allowed_kinds, [(GROUP.into(), "HTTPRoute".into())]);
    let tls = gateway.listeners[1].tls.as_ref().unwrap();
    assert!(!tls.is_passthrough && tls.certificates[0].is("", "Secret"));
    assert!(!gateway.validation.as_ref().unwrap().is_optional);
    assert_eq!(
        (&*gateway.port_validation, &*gateway.addresses[0].kind),
        (&[(8443, None)][..], "IPAddress")
    );

    let (cart, rest) = (&route.rules[0], &route.rules[1]);
    assert!(
        route.parents[0].target.is(GROUP, "Gateway") && cart.backends[0].target.is("", "Service")
    );
    assert_eq!([cart.backends[0].weight, cart.backends[1].weight], [1, 0]);
    assert_eq!(cart.matches[0].path, PathMatch::Prefix("/cart".into()));
    assert!(!cart.matches[0].headers[0].is_regex && cart.matches[0].query[0].is_regex);
    assert!(matches!(cart.filters[1], Filter::Mirror { numerator: 3, denominator: 100, .. }));
    assert!(matches!(cart.filters[2], Filter::Cors(Cors { max_age: 5, .. })));
    assert_eq!(cart.request_timeout, Some(Duration::from_secs(90)));
    assert_eq!(cart.backend_timeout, Some(Duration::from_millis(500)));
    assert_eq!(rest.matches[0].path, PathMatch::Prefix("/".into()));
    assert!(matches!(rest.filters[0], Filter::Redirect(Redirect { status: 302, .. })));

    let bare = "{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: a}, spec: {}}";
    let GatewayObject::Route(bare) = ours(Some(clean(bare))) else { panic!("no route") };
    assert_eq!((bare.rules.len(), &bare.rules[0].matches), (1, &rest.matches));
}

/// Each has a piece of [`ALL`], what replaces it, and words of the one error that follows.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("controllerName: lodesman/gateway", "controllerName: lodesman", "a domain, a slash"),
    ("value: 192.0.2.1", "value: 192.0.2", "not an IP address"),
    ("type: lodesman/ingress", "type: IPAdress", "did you mean `IPAddress`"),
    ("team: web", "team: a b", "not a valid label value"),
    ("group: \"\", kind: ConfigMap", "kind: ConfigMap", "the group is missing"),
    ("{validation: {caC", "{validaton: {caC", "did you mean `validation`"),
    ("port: 8443, tls: {}", "port: 8443", "this field is required"),
    ("HTTP, port: 80}", "HTTP, port: 65536}", "not from 1 to 65535"),
    ("HTTP, port: 80}", "TLS, port: 80}", "needs `tls`"),
    ("name: secure", "name: plain", "\"plain\" is listed twice"),
    ("\"*.example.com\"", "\"*\"", "a wildcard is a whole first label"),
    ("{certificateRefs: [{name: wildcard}]}", "{mode: Passthrough}", "needs the mode Terminate"),
    ("{certificateRefs: [{name: wildcard}]}", "{}", "needs `certificateRefs`"),
    ("from: Selector", "from: selector", "did you mean `Selector`"),
    ("matchLabels", "matchLabel", "did you mean `matchLabels`"),
    ("port: 5432", "port: 5432, hostname: a.com", "takes no hostname"),
    ("port: 5432}", "port: 5432}, {name: b, protocol: TCP, port: 5432}", "the same port"),
    ("sectionName: secure}", "sectionName: secure}, {name: edge}", "already a parent"),
    ("hostnames: [app", "hostname: [app", "did you mean `hostnames`"),
    ("[app.example.com]", "[\"app.example.com:443\"]", "no scheme, port or path"),
    ("{value: /cart}", "{value: cart}", "must start with /"),
    ("{value: /cart}", "{value: /a/../b}", "must not contain /../"),
    ("{value: /cart}", "{value: /50%}", "two hexadecimal digits"),
    ("{value: /cart}", "{value: \"/[a-z]\"}", "RegularExpression"),
    ("method: GET", "method: get", "did you mean `GET`"),
    ("headers: [{name: X-Ring", "header: [{name: X-Ring", "did you mean `headers`"),
    ("name: X-Ring", "name: X Ring", "not a valid name"),
    ("[{name: X-Ring, value: staff}]", "[~]", "this item is empty"),
    ("{value: /cart}", "{value: /cart, value: /}", "this key is repeated"),
    ("type: URLRewrite", "type: UrlRewrite", "did you mean `URLRewrite`"),
    ("RequestRedirect, requestRedirect: {scheme: https}", "CORS", "needs `cors`"),
    ("type: RequestHeaderModifier", "type: ResponseHeaderModifier", "does not go with the type"),
    ("replacePrefixMatch: /v2", "replaceFullPath: /v2", "takes `replacePrefixMatch`"),
    ("numerator: 3", "numerator: 101", "not from 0 to 100"),
    ("numerator: 3}", "numerator: 3}, percent: 3", "not both"),
    ("com:8443\"", "com/\"", "no path or final slash"),
    ("[PUT]", "[PUT, \"*\"]", "the only item"),
    ("1m30s", "1.5m", "not a valid duration"),
    ("1m30s", "1s1s1s1s1s", "not a valid duration"),
    ("500ms", "2m", "longer than request"),
    ("[503]", "[200]", "not from 400 to 599"),
    ("weight: 0", "weight: -1", "not from 0 to 1000000"),
    ("port: 8081, ", "", "needs a port"),
    ("{scheme: https}", "{statusCode: 304}", "not one of 301"),
    ("{scheme: https}", "{hostname: \"*.a.com\"}", "a wildcard is not allowed"),
    ("{service: shop.v1.Cart}", "{}", "a service, a method or both"),
    ("shop.v1.Cart", "/shop.v1.Cart", "the package and the service"),
    ("[vault.example.com]", "[]", "at least one hostname"),
    ("[vault.example.com]", "[192.0.2.1]", "not a DNS name"),
    ("[{name: dns, port: 53}]", "[]", "at least one item"),
    ("port: 53}", "port: 53, filters: [{type: CORS, cors: {}}]}", "has no filters"),
    ("kind: Service}]", "kind: Service, nmae: web}]", "did you mean `name`"),
    ("CACertificates: System", "CACertificates: system", "did you mean `System`"),
    ("uri: \"spiffe://", "uri: \"", "not a valid URI"),
];

#[test]
fn what_the_crds_would_refuse_is_an_error_on_its_line() {
    for (right, wrong, words) in MISTAKES {
        assert_eq!(ALL.matches(right).count(), 1, "{right}");
        let line = ALL[..ALL.find(right).unwrap()].matches('\n').count() + 1;
        let manifest = read(&ALL.replace(right, wrong));
        let [report] = &manifest.reports[..] else { panic!("{wrong}: {}", lines(&manifest)) };
        assert!(report.render(false).contains(words), "{wrong}: {report}");
        assert_eq!(
            (report.severity, report.position.unwrap().line),
            (Severity::Error, line),
            "{wrong}"
        );
        assert_eq!(manifest.entries.iter().filter(|it| it.object.is_none()).count(), 1, "{wrong}");
    }
}

#[test]
fn the_parts_of_a_rule_must_fit_together() {
    let redirect = "requestRedirect: {scheme: https}}]";
    for (right, wrong, words) in [
        ("{value: /cart}", "{type: Exact, value: /cart}".to_owned(), "exactly one match"),
        ("    - path:", "    - {}\n    - path:".into(), "exactly one match"),
        (redirect, format!("{redirect}\n    backendRefs: [{{name: a, port: 1}}]"), "cannot have"),
        ("https}}]", "https}}, {type: URLRewrite, urlRewrite: {}}]".into(), "used together"),
        ("https}}]", format!("https}}}}, {{type: RequestRedirect, {redirect}"), "listed twice"),
        ("app.example.com]", format!("{}]", "a.com, ".repeat(17)), "the limit is 16"),
        ("}}, {}]", "}}]\n    filters: [{type: CORS, cors: {}}]".into(), "is not one of"),
    ] {
        let found = lines(&read(&ALL.replace(right, &wrong)));
        assert!(found.contains(words) && found.lines().count() == 1, "{wrong}: {found}");
    }
}

#[test]
fn misspelt_kinds_and_versions_are_reported_but_other_groups_are_not_ours() {
    let report = |version: &str, kind: &str| {
        let manifest = read(&format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a}}"));
        assert!(manifest.entries.is_empty(), "{version} {kind}");
        manifest.reports.iter().filter_map(|report| report.help.clone()).collect::<String>()
    };
    let (current, hint) = (format!("{GROUP}/v1"), format!("use `apiVersion: {GROUP}/v1`"));
    assert_eq!(report(&current, "HttpRoute"), "did you mean `HTTPRoute`?");
    assert_eq!(report(&format!("{GROUP}/v1alpha2"), "GRPCRoutes"), "did you mean `GRPCRoute`?");
    assert!(report(&current, "Policy").starts_with("the kinds of this group are GatewayClass"));
    for version in ["networking.k8s.io/v1", "gateway.networking.k8s.oi/v1beta1", "v1"] {
        assert_eq!(report(version, "Gateway"), hint);
    }
    assert_eq!(report("networking.istio.io/v1", "Gateway"), "");
    assert_eq!(report("policy.linkerd.io/v1beta3", "HTTPRoute"), "");
}

#[test]
fn what_a_newer_cluster_accepted_is_kept_and_lets_in_no_more() {
    let mut documents = documents();
    let listener = &mut documents[1]["spec"]["listeners"][1];
    listener["allowedRoutes"]["namespaces"]["from"] = json!("Friends");
    let rule = &mut documents[3]["spec"]["rules"][0];
    rule["matches"][0]["path"]["type"] = json!("Glob");
    rule["filters"][0]["urlRewrite"]["path"] = json!({"type": "Template", "template": "/{a}"});
    rule["filters"][1] = json!({"type": "ExternalAuth", "externalAuth": {"protocol": "HTTP"}});
    rule["filters"][2] = json!({"type": "Captcha", "captcha": {}});
    rule["sessionPersistence"] = json!({"type": "Cookie"});
    let [gateway, route] = [1, 3].map(|index| from_cluster(&documents[index]).unwrap());
    assert!(route.diagnostics.iter().all(|it| it.severity == Severity::Warning));

    let GatewayObject::Gateway(gateway) = ours(gateway.object) else { panic!("no Gateway") };
    assert_eq!(gateway.listeners[1].allowed_namespaces, Namespaces::None);
    let GatewayObject::Route(route) = ours(route.object) else { panic!("no route") };
    let unknown = ["URLRewrite", "ExternalAuth", "Captcha"].map(|it| Filter::Unknown(it.into()));
    assert_eq!(*route.rules[0].filters, unknown);
    assert_eq!(route.rules[0].matches[0].path, PathMatch::Exact("/cart".into()));
    assert!(route.rules[0].has_session_persistence);
}

/// The JSON pointer of every value inside `value`.
fn pointers(value: &Value, at: &str, found: &mut Vec<String>) {
    found.push(at.into());
    let items = value.as_array().into_iter().flatten().enumerate();
    let fields = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
    for (key, child) in fields.chain(items.map(|(index, it)| (index.to_string(), it))) {
        pointers(child, &format!("{at}/{key}"), found);
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        prop::sample::select(vec![Value::Null, json!({}), json!([]), json!([{}]), json!(true)]),
        prop::sample::select(vec![i64::MIN, -1, 0, 1, 65_536, i64::MAX]).prop_map(Value::from),
        "[-a-cA-C0-9hms%/*.:é灰 ]{0,8}".prop_map(Value::from),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        cases: 1024,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mutated_object_is_read_or_refused_with_a_place_and_a_cluster_always_keeps_it(
        mut document in prop::sample::select(documents()),
        edits in prop::collection::vec((any::<Index>(), any_value()), 1..4),
    ) {
        for (place, value) in edits {
            let mut all = Vec::new();
            pointers(&document["spec"], "/spec", &mut all);
            *document.pointer_mut(place.get::<String>(&all)).unwrap() = value;
        }
        let manifest = read(&format!("{document:#}"));
        let has_error = manifest.reports.iter().any(|report| report.severity == Severity::Error);
        let object = &manifest.entries[0].object;
        prop_assert_eq!(has_error, object.is_none());
        for report in &manifest.reports {
            let place = format!("app.yaml:{}:", report.position.unwrap().line);
            prop_assert!(report.render(false).contains(&place));
        }
        if let Some(converted) = from_cluster(&document) {
            prop_assert!(converted.object.is_some());
            prop_assert!(object.is_none() || *object == converted.object);
        }
    }
}
