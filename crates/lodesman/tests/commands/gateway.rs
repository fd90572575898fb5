//! `check` and `explain request` on the kinds of Gateway API.

use serde_json::{Value, json};

use crate::{place, run};

const SITE: &str = include_str!("gateway.yaml");

const INGRESS: &str = "---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app}
spec:
  rules:
  - host: app.example.com
    http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: old, port: {number: 80}}}}]}
";

/// A second Gateway on the port of `edge`, with a route for `host`.
fn rival(host: &str) -> String {
    format!(
        "{SITE}---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {{name: inner, namespace: infra}}
spec:
  gatewayClassName: lodesman
  listeners: [{{name: any, protocol: HTTP, port: 8080, allowedRoutes: {{namespaces: {{from: All}}}}}}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{name: inner}}
spec:
  parentRefs: [{{name: inner, namespace: infra}}]
  hostnames: [{host}]
  rules: [{{backendRefs: [{{name: new, port: 80}}]}}]
"
    )
}

fn explain(arguments: &str, manifest: &str) -> Value {
    let run = run(&format!("explain request {arguments} -f - -o json"), manifest);
    assert_eq!(run.status, Some(0), "{}", run.stderr);
    run.json()
}

fn refusal(arguments: &str, manifest: &str) -> String {
    let run = run(&format!("explain request {arguments} -f -"), manifest);
    assert_eq!((run.status, &*run.stdout), (Some(1), ""));
    run.stderr
}

#[test]
fn check_lists_the_objects_and_speaks_of_ingresses_only_if_there_are_any() {
    let expected = "\
accepted Gateway infra/edge
accepted HTTPRoute default/app
accepted TLSRoute default/vault

Gateway API  3 accepted, 0 degraded, 0 refused, 0 ignored
0 errors, 0 warnings (8 objects loaded)
";
    let clean = run("check -f app.yaml", SITE);
    assert_eq!((clean.status, &*clean.stdout), (Some(0), expected));
    let both = run("check -f app.yaml", &format!("{SITE}{INGRESS}")).stdout;
    assert!(
        both.contains("\nIngresses    ") && both.contains("\nGateway API  3 accepted"),
        "{both}"
    );
}

#[test]
fn check_gives_each_route_a_verdict_and_each_mistake_a_place() {
    for (right, wrong, verdict, reason) in [
        ("headers:", "header:", "refused", None),
        ("name: old, port: 80, w", "name: odl, port: 80, w", "degraded", Some("BackendNotFound")),
        ("[app.example.com]", "[app.example.org]", "refused", Some("NoMatchingListenerHostname")),
        ("labels: {open", "labels: {shut", "refused", Some("NotAllowedByListeners")),
        ("Refs: [{name: edge", "Refs: [{name: egde", "ignored", None),
    ] {
        let result = run("check -f app.yaml -o json", &SITE.replace(right, wrong)).json();
        let mut all = result["gatewayApi"].as_array().unwrap().iter();
        let route = all.find(|object| object["kind"] == "HTTPRoute").unwrap();
        assert_eq!(route["verdict"], verdict, "{wrong}");
        assert_eq!(route["conditions"][0]["reason"].as_str(), reason, "{wrong}");
        assert!(result["diagnostics"][0]["line"].is_u64(), "{wrong}: {result}");
    }
    let manifest = SITE.replace("headers:", "header:");
    let (text, (line, column)) = (run("check -f app.yaml", &manifest), place(&manifest, "header:"));
    assert_eq!(text.status, Some(1));
    for expected in [&format!("app.yaml:{line}:{column}\n"), "`headers`?", "refused  HTTPRoute"] {
        assert!(text.stdout.contains(expected), "{}", text.stdout);
    }
}

#[test]
fn explain_names_the_listener_the_rule_the_filters_and_the_shares() {
    let expected = "\
Request  GET http://app.example.com:8080/cart/7?a
Gateway  infra/edge, listener web (*.example.com, port 8080)
Route    app.example.com /cart (Prefix), from HTTPRoute default/app, rules[1]
Lost     app.example.com /cart (Prefix), header x-ring = staff, from HTTPRoute default/app, rule staff
           the header x-ring does not match
         app.example.com / (Exact), from HTTPRoute default/app, rules[2]
           the path does not match
Filters  rewrites the host to cart.internal
         rewrites the prefix /cart to /v2
Shares      80%  default/old:80  127.0.0.1:9001
            20%  default/new:80  127.0.0.1:9002
                 removes the request header cookie
Outcome  forwarded over HTTP as /v2/7?a, with the host cart.internal
";
    let text = run("explain request app.example.com:8080/cart/7?a -f -", SITE);
    assert_eq!((text.status, &*text.stdout, &*text.stderr), (Some(0), expected, ""));

    let staff = explain("app.example.com:8080/cart -H X-Ring:staff", SITE);
    let route = json!({
        "ingress": null, "kind": "HTTPRoute", "name": "default/app", "rule": "staff",
        "host": "app.example.com", "path": "/cart", "pathType": "Prefix",
        "conditions": ["header x-ring = staff"],
    });
    assert_eq!((&staff["route"], &staff["listener"]["name"]), (&route, &json!("web")));
    assert_eq!(staff["candidates"][0]["reason"], "it matches too, but has lower precedence");
    assert_eq!(
        explain("app.example.com:8080", SITE)["outcome"]["location"],
        "https://app.example.com/"
    );
}

#[test]
fn explain_shows_what_fails_and_why() {
    let outcome = |url, manifest: &str| explain(url, manifest)["outcome"].clone();
    assert_eq!(outcome("a.example.org:8080", SITE)["reason"], "no listener has this host");
    let unmatched = explain("app.example.com:8080/other", SITE);
    assert_eq!(unmatched["outcome"]["status"], 404);
    assert_eq!(unmatched["candidates"].as_array().unwrap().len(), 3);

    let broken = explain("app.example.com:8080/cart", &SITE.replace("- name: new", "- name: gone"));
    let share = &broken["shares"][1];
    assert_eq!((&share["percent"], &share["outcome"]["status"]), (&json!(20.0), &json!(500)));
    assert_eq!(broken["outcome"]["action"], "forward");

    assert_eq!(outcome("https://vault.example.com:8443", SITE)["protocol"], "TLS passthrough");
    let closed = outcome("https://app.example.com:8443", SITE)["reason"].to_string();
    assert!(closed.contains("no TLSRoute of the listener has this host"), "{closed}");
}

#[test]
fn the_url_or_the_flag_chooses_between_gateways_and_ingresses() {
    let gateway =
        |arguments, manifest: &str| explain(arguments, manifest)["listener"]["gateway"].clone();
    // From files the younger Gateway's port is not bound, and can be explained all the same.
    assert_eq!(gateway("inner.test:8080", &rival("inner.test")), "infra/inner");
    assert_eq!(gateway("app.example.com:8080", &rival("inner.test")), "infra/edge");
    let both = rival("app.example.com");
    assert_eq!(gateway("app.example.com:8080 --gateway infra/inner", &both), "infra/inner");
    for (arguments, words) in [
        ("app.example.com:8080", "infra/edge, infra/inner; choose one with --gateway"),
        ("app.example.com:8080 --gateway infra/egde", "served: infra/edge, infra/inner"),
        ("https://app.example.com --gateway infra/inner", "it has HTTP on port 8080"),
        ("app.example.com", "app.example.com is served with HTTP on port 8080"),
    ] {
        let error = refusal(arguments, &both);
        assert!(error.contains(words), "{arguments}: {error}");
    }

    let beside = format!("{SITE}{INGRESS}");
    assert_eq!(explain("app.example.com", &beside)["route"]["ingress"], "default/app");
    assert_eq!(gateway("app.example.com:8080", &beside), "infra/edge");
    let shared = SITE.replace("8080", "80");
    assert_eq!(gateway("app.example.com", &shared), "infra/edge");
    let unclaimed = &explain("other.example.com", &shared)["outcome"]["reason"];
    assert_eq!(unclaimed, "no listener on this port has a route for the host");
    let asked =
        run("explain request app.example.com --gateway infra/edge -f -", &(shared + INGRESS));
    assert!(asked.stdout.contains("from Ingress default/app"), "{}", asked.stdout);
    assert!(asked.stderr.contains("the host goes to the Ingresses"), "{}", asked.stderr);
}
