//! What `explain request` says of passwords, auth servers and mirrors.

use lodesman_testkit::{Ingress, Manifest, Service};
use serde_json::{Value, json};

use crate::run;

const BASIC: [(&str, &str); 2] = [("auth-type", "basic"), ("auth-secret", "users")];
const FAR: (&str, &str) = ("allowlist-source-range", "192.0.2.0/24");
const SERVER: (&str, &str) = ("auth-url", "https://$host/auth");
const SIGNIN: (&str, &str) = ("auth-signin", "/start?rd=$uri");
const ANY: (&str, &str) = ("satisfy", "any");

fn explain(annotations: &[(&str, &str)], format: &str) -> crate::Run {
    let annotate = |ingress: Ingress, &(name, value)| ingress.annotation(name, value);
    let mut items = annotations.iter().fold(Ingress::to("app"), annotate).objects();
    items.extend(Service::new("app").endpoint(([192, 0, 2, 1], 80).into()).objects());
    items.push(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "users", "namespace": "default"},
        "stringData": {"auth": "ann:{PLAIN}sesame"},
    }));
    let manifest = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    run(&format!("explain request http://app.example.com/p -f - {format}"), &manifest)
}

#[test]
fn explain_gives_the_refusal_that_needs_no_server() {
    for (annotations, status) in [
        (&BASIC[..], json!(401)),
        (&[BASIC[0], BASIC[1], FAR], json!(403)),
        (&[BASIC[0], BASIC[1], FAR, ANY], json!(401)),
        (&[BASIC[0], BASIC[1], SERVER, SIGNIN], json!(302)),
        (&[FAR, ANY], json!(403)),
        (&[FAR, ANY, SERVER], Value::Null),
    ] {
        let outcome = &explain(annotations, "-o json").json()["outcome"];
        assert_eq!(outcome["status"], status, "{annotations:?}");
    }
}

#[test]
fn explain_names_the_servers_that_a_request_leads_to() {
    let text = explain(&[SERVER, SIGNIN, ("mirror-target", "http://copy")], "").stdout;
    let calls = "Calls    GET https://app.example.com:443/auth must answer 2xx first; its 401 \
                 redirects to http://app.example.com/start?rd=/p\n         \
                 a copy goes to http://copy:80/p\n";
    assert!(text.contains(calls), "{text}");
}
