//! Tests of reading manifests: the objects that come out, and the reports about mistakes.

mod gateway;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{Backend, Ingress, PathType, PortRef};

const INGRESS: &str = "\
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    example.com/weight: '20'
spec:
  rules:
  - host: app.example.com
    http:
      paths:
      - path: /shop
        pathType: Prefix
        backend: {service: {name: web, port: {number: 80}}}
";

const BETA: &str = "\
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: app}
spec:
  backend:
    serviceName: fallback
    servicePort: http
  rules:
  - http:
      paths:
      - backend: {serviceName: web, servicePort: 80}
";

const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n";
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: tls}\n";
const SLICE: &str = "\
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: web-1, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: 8080}, {name: unnumbered}]
endpoints:
- addresses: [10.0.0.1]
- {addresses: [10.0.0.2], conditions: {ready: no}}
";

fn try_read(text: &str) -> Result<Manifest, Box<Report>> {
    let options = ReadOptions { namespace: "shop".into(), kinds: Kind::ROUTING.to_vec() };
    Manifest::read(&"app.yaml".into(), text.as_bytes(), &options)
}

fn read(text: &str) -> Manifest {
    try_read(text).unwrap()
}

fn lines(manifest: &Manifest) -> String {
    manifest.reports.iter().map(|report| format!("{report}\n")).collect()
}

fn clean(text: &str) -> Object {
    let manifest = read(text);
    assert_eq!(lines(&manifest), "");
    manifest.entries[0].object.clone().unwrap()
}

fn ingress(manifest: &Manifest) -> &Ingress {
    let Some(Object::Ingress(ingress)) = &manifest.entries[0].object else { panic!("no Ingress") };
    ingress
}

#[test]
fn v1beta1_gets_the_defaults_and_its_own_field_names() {
    let manifest = read(BETA);
    assert_eq!(lines(&manifest), "");
    let ingress = ingress(&manifest);
    assert_eq!(ingress.key.to_string(), "shop/app");
    let fallback = Backend { service: "fallback".into(), port: PortRef::Name("http".into()) };
    assert_eq!(ingress.default_backend, Some(fallback));
    let path = &ingress.rules[0].paths[0];
    assert_eq!((&*path.path, path.path_type), ("/", PathType::ImplementationSpecific));
    assert!(lines(&read(&BETA.replace("Port: http", "Port: 70000"))).starts_with("app.yaml:7:5: "));
}

#[test]
fn what_the_api_server_refuses_is_an_error_at_its_field() {
    let service = format!("{SERVICE}spec: {{ports: [{{port: 80}}]}}");
    for (base, from, to, expected) in [
        (INGRESS, "name: app", "name: App_1", "4:3: Ingress shop/App_1, metadata.name: \"App_1\""),
        (INGRESS, "app.example.com", "a.*.com", "spec.rules[0].host: \"a.*.com\" is not"),
        (INGRESS, "app.example.com", "a.com:80", "no scheme, port or path"),
        (INGRESS, "app.example.com", "10.0.0.1", "is an IP address"),
        (INGRESS, "/shop", "shop", "12:9: Ingress shop/app, spec.rules[0].http.paths[0].path"),
        (INGRESS, "/shop", "/a//b", "must not contain //"),
        (INGRESS, "Prefix", "prefix", "did you mean `Prefix`?"),
        (INGRESS, "80", "65536", "port.number: port 65536 is not from 1 to 65535"),
        (INGRESS, "80", "99999999999", "port.number: the number is out of range"),
        (INGRESS, "80", "'80'", "expected a whole number, found text (remove the quotes)"),
        (INGRESS, "number: 80", "number: 80, name: http", "not both"),
        (INGRESS, "name: web, ", "", "service.name: a name is required"),
        (INGRESS, "'20'", "[20]", "annotations[example.com/weight]: expected text, found a list"),
        (INGRESS, "  - host", "    host", "spec.rules: expected a list, found a mapping"),
        (&service, "{port: 80}", "", "at least one port"),
        (&service, "{port: 80}", "{port: 80}, {port: 81}", "ports[1].name: each of several"),
        (&service, "80", "80, targetPort: '8080'", "written without quotes"),
        (&service, "ports", "type: ExternalName, ports", "externalName: a name is required"),
        (SLICE, "10.0.0.1", "web", "endpoints[0].addresses[0]: \"web\" is not an IP address"),
        (SLICE, "10.0.0.1", "'::1'", "not of this slice's addressType"),
        (SLICE, "10.0.0.1", "169.254.0.1", "link-local"),
        (SECRET, "metadata", "type: kubernetes.io/tls\nmetadata", "needs tls.key"),
    ] {
        let manifest = read(&format!("{}\n---\n{BETA}", base.replace(from, to)));
        assert!(lines(&manifest).contains(expected), "{to}: {}", lines(&manifest));
        let valid: Vec<_> = manifest.entries.iter().map(|entry| entry.object.is_some()).collect();
        assert_eq!(valid, [false, true], "{to}");
    }
}

#[test]
fn slips_that_have_one_reading_are_warnings() {
    for (from, to, expected) in [
        ("'20'", "20", "6:5: Ingress shop/app, metadata.annotations[example.com/weight]: without"),
        ("app.example", "App.example", "it is read as app.example.com"),
        (
            "pathType",
            "pathtype",
            "unknown field \"pathtype\" is ignored (did you mean `pathType`?)",
        ),
        ("        pathType: Prefix\n", "", "it is read as ImplementationSpecific"),
    ] {
        let manifest = read(&INGRESS.replace(from, to));
        assert!(lines(&manifest).contains(expected), "{to}: {}", lines(&manifest));
        assert_eq!(&*ingress(&manifest).rules[0].host, "app.example.com");
    }
    for word in ["true", "010", "1.50", "on"] {
        let manifest = read(&INGRESS.replace("'20'", word));
        assert_eq!(ingress(&manifest).annotation("example.com/weight"), Some(word));
    }
}

#[test]
fn other_kinds_are_passed_over_but_near_misses_are_reported() {
    for (version, kind, expected) in [
        ("apps/v1", "Deployment", ""),
        ("v1", "ServiceAccount", ""),
        ("serving.knative.dev/v1", "Service", ""),
        ("example.com/v1", "AllowList", ""),
        ("networking.k8s.io/v1", "Ingres", "did you mean `Ingress`?"),
        ("v1", "Ｓｅｒｖｉｃｅ", "ASCII letters"),
        ("v1", "configmap", "did you mean `ConfigMap`?"),
        ("networking.k8s.io/v2", "Ingress", "use `apiVersion: networking.k8s.io/v1`"),
        ("networking.k8.io/v1", "Ingress", "use `apiVersion: networking.k8s.io/v1`"),
        ("", "Service", "it has no apiVersion"),
        ("v1", "", "this has no kind"),
        ("v1", "Service\nkind: Pod", "is a `---` missing?"),
    ] {
        let manifest = read(&format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a}}"));
        assert!(manifest.entries.is_empty());
        assert_eq!(manifest.reports.len(), usize::from(!expected.is_empty()), "{kind}");
        assert!(lines(&manifest).contains(expected), "{}", lines(&manifest));
    }
    let options = ReadOptions { namespace: "shop".into(), kinds: vec![Kind::Service] };
    let unwanted = Manifest::read(&"app.yaml".into(), INGRESS.as_bytes(), &options).unwrap();
    assert_eq!((unwanted.documents, unwanted.entries.len()), (1, 0));
}

#[test]
fn lists_nest_and_typed_lists_imply_their_items_kind() {
    let typed = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [
        {"metadata": {"name": "a", "namespace": "b", "creationTimestamp": null}},
    ]});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [typed]});
    assert_eq!(clean(&list.to_string()).reference().to_string(), "ConfigMap b/a");
}

#[test]
fn services_and_endpoints_get_their_defaults() {
    let text =
        format!("{SERVICE}spec: {{clusterIP: None, ports: [{{port: 80.0, targetPort: 0.0}}]}}");
    let Object::Service(service) = clean(&text) else { panic!("no Service") };
    assert_eq!((service.cluster_ip, &service.ports[0].target), (None, &PortRef::Number(80)));

    let Object::EndpointSlice(slice) = clean(SLICE) else { panic!("no EndpointSlice") };
    assert_eq!(*slice.ports[0].ready, [std::net::IpAddr::from([10, 0, 0, 1])]);
    let subsets = "subsets:\n- addresses: [{ip: 10.0.0.1}]\n  notReadyAddresses: [{ip: 10.0.0.2}]\n  \
                   ports: [{name: http, port: 8080}]";
    let text = SERVICE.replace("Service", "Endpoints") + subsets;
    let Object::Endpoints(endpoints) = clean(&text) else { panic!("no Endpoints") };
    assert_eq!((&endpoints.service, &endpoints.ports), (&slice.service, &slice.ports));
}

#[test]
fn string_data_lies_over_data_which_may_be_wrapped() {
    let text =
        format!("{SECRET}data:\n  a: |\n    aGVs\n    bG8=\n  b: eA==\nstringData: {{b: z}}");
    let Object::Secret(secret) = clean(&text) else { panic!("no Secret") };
    assert_eq!((&*secret.data["a"], &*secret.data["b"]), (&b"hello"[..], &b"z"[..]));
}

#[test]
fn a_secrets_values_are_never_shown() {
    let one_line = json!({"kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": "31337"}},
    ]});
    for text in [
        format!("{SECRET}data: {{a: '31337!'}}"),
        format!("{SECRET}data: 31337"),
        format!("{SECRET}stringData: {{a: 31337}}"),
        format!("{SECRET}stringdata: {{a: 31337}}"),
        format!("{SECRET}data:\n  a: 31337: x"),
        format!("{SECRET}data:\n  a: *31337"),
        "{apiVersion: v1, kind: secret, data: {a: 31337}}".to_owned(),
        one_line.to_string(),
    ] {
        let reports = try_read(&text).map_or_else(|report| vec![*report], |read| read.reports);
        assert!(!reports.is_empty(), "{text}");
        for report in reports {
            let shown = format!("{report} {report:?} {} {}", report.render(false), json!(report));
            assert!(!shown.contains("31337") && shown.contains("app.yaml:"), "{shown}");
        }
    }
}

#[test]
fn a_report_is_laid_out_for_people_and_for_scripts() {
    let manifest = read(&INGRESS.replace("Prefix", "Prefx"));
    let expected = "\
error: \"Prefx\" is not one of ImplementationSpecific, Exact, Prefix
  --> app.yaml:13:9
   |
13 |         pathType: Prefx
   |         ^^^^^^^^^^^^^^^
   |
   = note: in Ingress shop/app, spec.rules[0].http.paths[0].pathType
   = help: did you mean `Prefix`?";
    assert_eq!(manifest.reports[0].render(false), expected);
    assert_eq!(
        json!(manifest.reports[0]),
        json!({
            "severity": "error", "message": manifest.reports[0].message,
            "help": "did you mean `Prefix`?", "kind": "Ingress", "namespace": "shop", "name": "app",
            "field": "spec.rules[0].http.paths[0].pathType",
            "file": "app.yaml", "line": 13, "column": 9,
        })
    );
}

#[test]
fn control_characters_are_escaped() {
    let manifest = read(&INGRESS.replace("name: app", "name: \"a\\e[2J\\nb\" # \u{202E}"));
    let shown = manifest.reports[0].to_string();
    assert!(shown.contains(r"shop/a\u{1b}[2J\nb"), "{shown}");
    assert!(!manifest.reports[0].render(false).contains(['\x1b', '\u{202E}']));
}

#[test]
fn a_large_cluster_loads_as_documents_and_as_a_list() {
    let item = |n| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{n}}}}}\n");
    for (start, separator) in [("", "---\n"), ("kind: List\nitems:\n", "- ")] {
        let items: String = (0..150_000).map(|n| separator.to_owned() + &item(n)).collect();
        assert_eq!(read(&(start.to_owned() + &items)).entries.len(), 150_000);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        cases: 1024,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mangled_object_is_read_or_reported_with_a_place(
        base in prop::sample::select(&[INGRESS, BETA, SLICE]),
        start in any::<prop::sample::Index>(),
        length in 0..12usize,
        replacement in "[-a-z0-9:{}\\[\\]'\"*&|#é灰 \t\n]{0,4}",
    ) {
        let mut text = base.to_owned();
        let start = start.index(text.len());
        text.replace_range(start..(start + length).min(text.len()), &replacement);
        let reports = match try_read(&text) {
            Ok(manifest) => {
                let has_error = manifest.reports.iter().any(|r| r.severity == Severity::Error);
                prop_assert!(has_error || manifest.entries.iter().all(|e| e.object.is_some()));
                manifest.reports
            }
            Err(report) => vec![*report],
        };
        for report in reports {
            let line = report.position.unwrap().line;
            let place = format!("app.yaml:{line}:");
            prop_assert!(report.render(false).contains(&place));
        }
    }
}
