//! What `check` says of moving each Ingress over from ingress-nginx.

mod quirks;
mod settings;

use lodesman_testkit::{Certificate, ConfigMap, Ingress, Manifest, external_name};
use serde_json::{Value, json};

use crate::{place, run};

const CHECK: &str = "check -f app.yaml --configmap default/settings --enable-ssl-passthrough";

#[test]
fn an_annotation_makes_its_ingress_the_same_different_or_blocked() {
    let snippet = "configuration-snippet";
    let cases = [
        ("proxy-body-size", "8m", "same"),
        ("proxy-body-sise", "8m", "same"),
        ("proxy-read-timeout", "60s", "same"),
        ("proxy-buffer-size", "128k", "same"),
        ("proxy-buffers-number", "8", "same"),
        ("enable-modsecurity", "false", "same"),
        ("rewrite-target", "/a/$1", "same"),
        ("allowlist-source-range", "10.0.0.0/8", "same"),
        ("permanent-redirect", "https://b.test/?a=1", "same"),
        (snippet, "proxy_set_header Connection upgrade;", "same"),
        ("server-snippet", "client_max_body_size 1g; server_tokens off;", "same"),
        ("auth-realm", "Staff", "same"),
        ("proxy-buffer-size", "2m", "differs"),
        ("ssl-ciphers", "AES128-SHA:ECDHE-RSA-AES128-GCM-SHA256", "differs"),
        ("proxy-body-size", "huge", "differs"),
        ("rewrite-target", "/a?b", "differs"),
        ("permanent-redirect", "https://b.test$request_uri", "differs"),
        ("enable-modsecurity", "true", "differs"),
        ("service-weight", "app: 1", "differs"),
        (snippet, "keepalive_timeout 5;", "differs"),
        (snippet, "keepalive_time 5m;", "differs"),
        (snippet, "proxy_temp_file_write_size 64k; proxy_headers_hash_max_size 512;", "same"),
        ("server-snippet", "http2_max_field_size 16k; http2_max_header_size 64k;", "same"),
        ("server-snippet", "proxy_headers_hash_bucket_size 128;", "same"),
        (snippet, "set $limit_rate 1k;", "differs"),
        ("server-snippet", "location /metrics { deny all; }", "differs"),
        (snippet, "sub_filter a b;", "blocked"),
        ("modsecurity-snippet", "SecRuleEngine On", "blocked"),
        ("allowlist-source-range", "office", "blocked"),
        ("backend-protocol", "AJP", "blocked"),
        ("canary", "maybe", "blocked"),
        ("auth-url", "http://169.254.0.9/", "blocked"),
    ];
    let ingresses = cases.iter().enumerate().map(|(index, (name, value, _))| {
        site(&format!("site-{index}")).prefix("/", "app").annotation(name, value)
    });
    let outcome = check(&with_snippets(), ingresses, &[]);
    for (index, case) in cases.iter().enumerate() {
        let found = judged(&outcome, &format!("site-{index}"));
        assert_eq!(found["verdict"], case.2, "{case:?}: {found:#}");
        assert_eq!(found["reasons"] == json!([]), case.2 == "same", "{case:?}");
    }
    let annotations = json!({"supported": 27, "noOp": 1, "unsupported": 3, "unknown": 1});
    assert_eq!(outcome["summary"]["annotations"], annotations);
    let verdicts = ["same", "differs", "blocked"].map(|key| outcome["summary"][key].clone());
    assert_eq!(verdicts, [15, 11, 6]);
}

#[test]
fn each_departure_comes_with_a_request_that_shows_it() {
    let beside = |name: &str, host: &str| Ingress::new(name).host(&format!("{host}.test"));
    let regex = |ingress: Ingress, path| {
        ingress.path("ImplementationSpecific", path, "app").annotation("use-regex", "true")
    };
    let canary = beside("canary", "released").prefix("/", "next").annotation("canary", "true");
    let ingresses = [
        site("slash").prefix("/a/", "app"),
        site("exact").path("Exact", "/a", "app"),
        regex(beside("regex", "exact"), "/b/.*"),
        regex(site("steps"), r"/((?=a)a+)+\1b"),
        regex(site("lookahead"), "/(?!api).*"),
        site("open").prefix("/", "app"),
        beside("admin", "open").prefix("/admin", "app").annotation("denylist-source-range", "::1"),
        site("released").prefix("/", "old"),
        canary.annotation("canary-weight", "10"),
        site("bystander").prefix("/", "old"),
        site("hashed").prefix("/", "cache").annotation("upstream-hash-by", "$request_uri"),
        site("plain").prefix("/", "cache"),
        site("mutual").prefix("/", "app").annotation("auth-tls-secret", "default/ca"),
    ];
    let ca = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ca"},
        "stringData": {"ca.crt": Certificate::covering(&["ca.test"]).pem()},
    });
    let outcome = check(&ConfigMap::default(), ingresses, &[ca]);
    for (name, url) in [
        ("slash", "http://slash.test/a"),
        ("exact", "http://exact.test/ax"),
        ("steps", &format!("http://steps.test/{}!", "a".repeat(32))),
        ("admin", "http://open.test/x/../admin"),
        ("bystander", "http://bystander.test/"),
        ("plain", "http://plain.test/"),
        ("mutual", "http://mutual.test/"),
    ] {
        let found = judged(&outcome, name);
        assert_eq!(found["verdict"], "differs", "{found:#}");
        assert_eq!(found["reasons"][0]["request"]["url"], url, "{found:#}");
    }
    let misdirected = json!({"url": "https://mutual.test/", "headers": ["Host: other.invalid"]});
    assert_eq!(judged(&outcome, "mutual")["reasons"][1]["request"], misdirected);
    for name in ["regex", "lookahead", "open", "released", "canary", "hashed"] {
        assert_eq!(judged(&outcome, name)["reasons"], json!([]), "{name}");
    }
}

#[test]
fn a_neighbour_a_backend_or_a_path_can_block_an_ingress() {
    let neighbour = |name| Ingress::new(name).host("closed.test").prefix("/next", "app");
    let stranger = Ingress::new("stranger").namespace("other").host("fine.test");
    let ingresses = [
        site("closed").prefix("/", "app").annotation("server-snippet", "root /etc;"),
        neighbour("neighbour"),
        site("broken").path("ImplementationSpecific", "/(", "app").annotation("use-regex", "true"),
        site("unreadable").path("Prefx", "/", "app"),
        site("metadata").prefix("/", "metadata"),
        site("sealed").prefix("/", "app"),
        Ingress::new("sealer")
            .host("sealed.test")
            .prefix("/a", "app")
            .annotation("ssl-passthrough", "true")
            .annotation("auth-url", "http://auth.test/"),
        site("fine").prefix("/", "app"),
        stranger.prefix("/", "app").annotation("canary", "true"),
        site("foreign").prefix("/", "app").class(Some("other")),
    ];
    let link_local = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "metadata"},
        "spec": {"type": "ExternalName", "externalName": "169.254.0.9"},
    });
    let outcome = check(&with_snippets(), ingresses, &[link_local]);
    for name in ["closed", "neighbour", "broken", "unreadable", "metadata", "stranger", "sealed"] {
        assert_eq!(judged(&outcome, name)["verdict"], "blocked", "{name}");
    }
    assert_eq!(judged(&outcome, "neighbour")["reasons"][0]["name"], "closed");
    assert_eq!(outcome["ingresses"].as_array().unwrap().len(), 9, "all but the foreign one");
}

#[test]
fn the_configmap_can_change_or_block_every_ingress() {
    let trusting = ConfigMap::default().set("use-forwarded-headers", "true");
    let map = |key, value| ConfigMap::default().set(key, value);
    for (settings, verdict, keys) in [
        (trusting.clone(), "differs", 0),
        (trusting.clone().set("proxy-real-ip-cidr", "0.0.0.0/0,::/0"), "same", 0),
        (map("worker-processes", "2"), "same", 0),
        (trusting.set("proxy-real-ip-cidr", "10.0.0.0/8"), "differs", 0),
        (map("ssl-protocols", "TLSv1.1 TLSv1.2"), "differs", 1),
        (map("whitelist-source-range", "office"), "blocked", 1),
    ] {
        let outcome = check(&settings, [site("app").prefix("/", "app").tls("absent")], &[]);
        assert_eq!(judged(&outcome, "app")["verdict"], verdict, "{outcome:#}");
        assert_eq!(outcome["summary"]["keysNotHonoured"], keys, "{outcome:#}");
    }
}

#[test]
fn a_dump_gets_verdicts_with_lines_and_suggestions() {
    let dump = r#"apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: settings, namespace: default}
  data: {allow-snippet-annotations: "true"}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata:
    name: wiki
    annotations:
      nginx.ingress.kubernetes.io/configuration-snippet: |
        expires 1h;
        sub_filter a b;
      nginx.ingress.kubernetes.io/proxy-buffering: "on"
      nginx.ingress.kubernetes.io/rewrite-taget: /
  spec:
    defaultBackend: {service: {name: app, port: {number: 80}}}
  status: {loadBalancer: {}}
"#;
    let run = run(CHECK, dump);
    let expected = format!(
        "blocked  default/wiki
         - `sub_filter` is not a supported directive
           at app.yaml:{}, metadata.annotations[nginx.ingress.kubernetes.io/configuration-snippet]

Ingresses    0 same, 0 different, 1 blocked
Annotations  1 supported, 1 no-op buffer setting, 0 unsupported, 1 unknown
1 error, 2 warnings (2 objects loaded)
",
        place(dump, "sub_filter").0
    );
    assert!(run.stdout.ends_with(&expected), "{}", run.stdout);
    assert!(run.stdout.contains("did you mean `rewrite-target`?"));
    assert_eq!(run.status, Some(1));
}

#[test]
fn a_server_that_is_now_verified_differs_until_the_line_that_is_named_is_added() {
    let https =
        |name, service| site(name).prefix("/", service).annotation("backend-protocol", "HTTPS");
    let calling = |name, key| site(name).prefix("/", "app").annotation(key, "https://b.test/");
    let services = [external_name("far", "api.test", 443), external_name("near", "a.b.svc", 443)];
    let reasons = |settings: &ConfigMap, ingress: Ingress| {
        judged(&check(settings, [ingress], &services), "a")["reasons"].to_string()
    };
    let none = ConfigMap::default();
    for (ingress, switch) in [
        (calling("a", "auth-url"), "lodesman/auth-ssl-verify"),
        (calling("a", "mirror-target"), "lodesman/mirror-ssl-verify"),
        (https("a", "far"), "nginx.ingress.kubernetes.io/proxy-ssl-verify"),
    ] {
        assert!(reasons(&none, ingress.clone()).contains(&format!(r#"`{switch}: \"off\"`"#)));
        assert!(!reasons(&none, ingress.annotation(switch, "off")).contains("ssl-verify"));
    }
    assert_eq!(reasons(&none, https("a", "near")), "[]");
    let (global, plain) =
        (none.set("global-auth-url", "https://b.test/"), site("a").prefix("/", "app"));
    assert!(reasons(&global, plain.clone()).contains("global-auth-ssl-verify"));
    assert!(!reasons(&global.set("global-auth-ssl-verify", "off"), plain).contains("ssl-verify"));
}

fn site(name: &str) -> Ingress {
    Ingress::new(name).host(&format!("{name}.test"))
}

fn with_snippets() -> ConfigMap {
    let settings = ConfigMap::default().set("allow-snippet-annotations", "true");
    settings.set("annotations-risk-level", "Critical")
}

fn check(
    settings: &ConfigMap,
    ingresses: impl IntoIterator<Item = Ingress>,
    others: &[Value],
) -> Value {
    let ingresses = ingresses.into_iter().flat_map(|ingress| ingress.objects());
    let items: Vec<_> = ingresses.chain(settings.objects()).chain(others.to_vec()).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    run(&format!("{CHECK} -o json"), &format!("{list:#}")).json()
}

fn judged<'o>(outcome: &'o Value, name: &str) -> &'o Value {
    let mut ingresses = outcome["ingresses"].as_array().unwrap().iter();
    ingresses.find(|ingress| ingress["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}
