//! Which Ingresses a ConfigMap key, a flag or a neighbour makes different, and what `check` warns
//! of although nothing changes.

use lodesman_compile::{FLAGS, Support};
use lodesman_testkit::{ConfigMap, Identity, Ingress, Manifest, Service, pem_secret};
use serde_json::{Value, json};

use super::{CHECK, check, judged, site, with_snippets};
use crate::run;

const EVERY: &str = "anywhere grpc own plain secure";

/// Five Ingresses and all that they need, so that they cause no warning by themselves.
fn installation(settings: &ConfigMap) -> String {
    let plain = |name| site(name).prefix("/", "app");
    let own = plain("own")
        .annotation("allowlist-source-range", "192.0.2.0/24")
        .annotation("proxy-buffer-size", "8k")
        .annotation("custom-http-errors", "404")
        .annotation("default-backend", "app");
    let ingresses = [
        plain("plain"),
        plain("secure").tls("lone"),
        plain("grpc").annotation("backend-protocol", "GRPC"),
        Ingress::new("anywhere").any_host().prefix("/", "app"),
        own,
    ];
    let mut items: Vec<_> = ingresses.iter().flat_map(Manifest::objects).collect();
    items.extend(Service::new("app").endpoint(([192, 0, 2, 1], 80).into()).objects());
    items.extend(settings.objects());
    items.push(tls_secret("lone", &Identity::root("ca").issue("secure.test")));
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn tls_secret(name: &str, identity: &Identity) -> Value {
    pem_secret(name, &[("tls.crt", &identity.pem()), ("tls.key", &identity.key_pem())])
}

/// The names of the Ingresses that are not `same`, and the number of errors and warnings.
fn outcome(settings: &ConfigMap, flags: &str) -> (String, u64) {
    let found = run(&format!("{CHECK} -o json {flags}"), &installation(settings)).json();
    let ingresses = found["ingresses"].as_array().unwrap().iter();
    let changed = ingresses.filter(|it| it["verdict"] != "same");
    let names: Vec<_> = changed.map(|it| it["name"].as_str().unwrap()).collect();
    (names.join(" "), found["warnings"].as_u64().unwrap() + found["errors"].as_u64().unwrap())
}

fn messages(outcome: &Value, about: &str) -> Vec<String> {
    let all = outcome["diagnostics"].as_array().unwrap().iter();
    let texts = all.map(|it| format!("{} {} {}", it["name"], it["message"], it["help"]));
    texts.filter(|text| text.contains(about)).collect()
}

#[test]
fn a_key_makes_only_the_ingresses_that_it_affects_differ() {
    let inheriting = "anywhere grpc plain secure";
    let with_dhe = "ECDHE-RSA-AES128-GCM-SHA256:DHE-RSA-AES128-GCM-SHA256";
    for (key, value, changed, problems) in [
        // Without meaning, at the default, or about no request.
        ("server-name-hash-max-size", "4096", "", 0),
        ("enable-ocsp", "false", "", 0),
        ("proxy-protocol-header-timeout", "5s", "", 0),
        ("grpc-buffer-size-kb", "32", "", 0),
        ("ssl-ciphers", with_dhe, "", 0),
        ("proxy-buffer-size", "128k", "", 0),
        ("whitelist-source-range", "10.0.0.0/8", "", 0),
        ("otlp-collector-host", "collector.test", "", 0),
        ("brotli-level", "9", "", 1),
        ("gzip-level", "0", "", 1),
        ("enable-syslog", "true", "", 1),
        ("log-format-upstream", "$geoip2_city", "", 1),
        ("enable-owasp-modsecurity-crs", "true", "", 1),
        // ingress-nginx ignores these too.
        ("use-gzip", "yes", "", 1),
        ("proxy-read-timeout", "60s", "", 1),
        ("enable-opentracing", "true", "", 1),
        ("add-headers", "default/absent", "", 1),
        ("server-snippet", "client_max_body_size 1g;", "", 1),
        // Missing, or not honoured as written.
        ("enable-modsecurity", "true", EVERY, 1),
        ("disable-ipv6", "true", EVERY, 1),
        ("Use-Gzip", "true", EVERY, 1),
        ("location-snippet", "set $limit_rate 1k;", EVERY, 1),
        ("enable-ocsp", "true", "secure", 1),
        ("nginx-status-ipv4-whitelist", "10.0.0.0/8", "anywhere", 1),
        ("ssl-ciphers", "HIGH:!aNULL", "secure", 1),
        ("grpc-buffer-size-kb", "128", "grpc", 1),
        ("proxy-buffer-size", "8m", inheriting, 1),
        // Valid in both, with different meanings.
        ("allowlist-source-range", "10.0.0.0/8", inheriting, 0),
        ("custom-http-errors", "503", inheriting, 0),
        ("hsts", "", "secure", 0),
    ] {
        let found = outcome(&ConfigMap::default().set(key, value), "");
        assert_eq!(found, (changed.into(), problems), "{key}: {value}");
    }
    let ocsp = ConfigMap::default().set("enable-ocsp", "true");
    assert_eq!(outcome(&ocsp, "--default-ssl-certificate default/lone").0, EVERY);

    let brotli = ConfigMap::default().set("enable-brotli", "true").set("brotli-level", "9");
    assert_eq!(outcome(&brotli, "").0, EVERY);

    let typo = check(&ConfigMap::default().set("enable-oscp", "true"), [], &[]);
    assert_eq!(messages(&typo, "did you mean `enable-ocsp`?").len(), 1, "{typo:#}");
}

#[test]
fn a_part_of_the_http_snippet_makes_only_the_ingresses_that_it_affects_differ() {
    let named = |name| format!("server {{ listen 80; server_name {name}; root /www; }}");
    for (text, changed) in [
        ("sub_filter a b;", EVERY),
        ("ssl_conf_command Options KTLS;", "secure"),
        ("lua_shared_dict mine 1m;", ""),
        ("split_clients $req_id $side { * a; }", ""),
        // These would change a header that every backend gets.
        ("map $http_x_correlation_id $req_id { default $http_x_correlation_id; }", EVERY),
        ("split_clients $remote_addr $req_id { * a; }", EVERY),
        ("server { listen 18080; location / { stub_status; } }", ""),
        ("server { listen 8000; location / { proxy_pass http://localhost; } }", EVERY),
        (&named("plain.test"), "plain"),
        (&named("unclaimed.test"), "anywhere"),
    ] {
        let found = outcome(&ConfigMap::default().set("http-snippet", text), "");
        assert_eq!(found, (changed.into(), 1), "{text}");
    }
}

#[test]
fn a_header_that_is_not_sent_is_a_difference() {
    let headers = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "headers"},
        "data": {"X-Country": "$geoip2_country_code"},
    });
    let settings = ConfigMap::default().set("proxy-set-headers", "default/headers");
    let outcome = check(&settings, [site("app").prefix("/", "app")], &[headers]);
    assert_eq!(judged(&outcome, "app")["verdict"], "differs", "{outcome:#}");
}

#[test]
fn a_deployments_arguments_can_be_pasted() {
    let pasted = "/nginx-ingress-controller --publish-service=$(CONTROLLER_NAMESPACE)/nginx \
        --election-id=leader --validating-webhook=:8443 --validating-webhook-key=/absent \
        --http-port=8080 --enable-metrics=false --workers 2 --profiling=false --sync-period=1m";
    for (flags, changed, problems) in [
        (pasted, "", 0),
        ("--enable-ssl-chain-completion=false --health-check-path /healthz", "", 0),
        ("--maxmind-license-key=sesame --v=2", "", 2),
        ("--enable-ssl-chain-completion", "secure", 1),
        ("--health-check-path=/ping", "anywhere", 1),
    ] {
        assert_eq!(outcome(&ConfigMap::default(), flags), (changed.into(), problems), "{flags}");
    }
    let unordered = run("check -f app.yaml --time-buckets=3,1", "");
    assert!(unordered.status != Some(0) && unordered.stderr.contains("in increasing order"));
    let secret = run("check -f app.yaml --maxmind-license-key=sesame", "").stdout;
    assert!(secret.contains("--maxmind-license-key is not") && !secret.contains("sesame"));
    let unset = run("check -f app.yaml --configmap=$(NO_SUCH_VARIABLE)/settings", "");
    assert!(unset.status == Some(2) && unset.stderr.contains("set NO_SUCH_VARIABLE"));
}

#[test]
fn the_flags_that_the_reference_calls_honoured_are_those_in_the_help() {
    let help = run("ingress --help", "").stdout;
    let shown: Vec<_> = (help.lines())
        .filter(|line| line.trim_start().starts_with('-'))
        .filter_map(|line| line.split_once("--")?.1.split([' ', '[']).next())
        .collect();
    for entry in FLAGS {
        for name in entry.names() {
            assert_eq!(shown.contains(&name), entry.support == Support::Honoured, "--{name}");
        }
    }
    let help = run("check --help", "").stdout;
    assert!(help.starts_with("Check ") && !help.contains("--election-id"), "{help}");
}

#[test]
fn a_value_that_ingress_nginx_does_not_accept_differs_while_it_validates() {
    let auth = |name| site(name).prefix("/", "app").annotation("auth-url", "http://auth.test/");
    let redirecting = site("variable").prefix("/", "app").annotation("proxy-redirect-from", "/a");
    let ingresses = [
        auth("percent").annotation("auth-signin", "https://b.test/?rd=https%3A%2F%2F$host"),
        auth("capital").annotation("satisfy", "Any"),
        redirecting.annotation("proxy-redirect-to", "https://$host/"),
        site("folded").prefix("/", "app").annotation("rewrite-target", "/a\n"),
        auth("usual").annotation("auth-signin", "https://$host/start?rd=$escaped_request_uri"),
    ];
    let items: Vec<_> = ingresses.iter().flat_map(Manifest::objects).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let validating = run("check -f - -o json", &list).json();
    assert_eq!(validating["summary"]["differs"], 4, "{validating:#}");
    assert_eq!(judged(&validating, "usual")["verdict"], "same");
    let lenient = run("check -f - -o json --enable-annotation-validation=false", &list).json();
    assert_eq!(lenient["summary"]["same"], 5, "{lenient:#}");
}

#[test]
fn an_annotation_for_the_whole_host_makes_the_neighbours_differ_too() {
    let ciphers = "AES128-SHA:ECDHE-RSA-AES128-GCM-SHA256";
    let ingresses = [
        site("owner").prefix("/", "app").annotation("ssl-ciphers", ciphers),
        Ingress::new("neighbour").host("owner.test").prefix("/next", "app"),
        site("stranger").prefix("/", "app"),
    ];
    let outcome = check(&ConfigMap::default(), ingresses, &[]);
    assert_eq!(judged(&outcome, "neighbour")["reasons"][0]["name"], "owner", "{outcome:#}");
    assert_eq!(judged(&outcome, "stranger")["verdict"], "same");
}

#[test]
fn an_expired_certificate_is_a_warning_and_no_difference() {
    let root = Identity::root("ca");
    let secrets = [
        tls_secret("old", &root.issue_expired("old.test")),
        tls_secret("new", &root.issue("new.test")),
    ];
    let ingresses = ["old", "new"].map(|name| site(name).prefix("/", "app").tls(name));
    let outcome = check(&ConfigMap::default(), ingresses, &secrets);
    let found = messages(&outcome, "expired");
    assert!(
        found.len() == 1 && found[0].contains("default/old expired on 2001-01-01"),
        "{found:?}"
    );
    assert_eq!(outcome["summary"]["same"], 2);

    let flags = "check -f - --default-ssl-certificate default/old";
    assert!(run(flags, &secrets[0].to_string()).stdout.contains("expired on 2001-01-01"));
}

#[test]
fn a_deny_that_never_gets_its_requests_is_a_warning() {
    let guarding = |name, location| {
        let snippet = format!("location {location} {{ deny all; }}");
        site(name).prefix("/", "app").annotation("server-snippet", &snippet)
    };
    let regex = |ingress: Ingress| ingress.annotation("use-regex", "true");
    let nested = "location /admin { return 403; }";
    let ingresses = [
        guarding("prefix", "/admin").prefix("/admin", "app"),
        guarding("anchored", "~ ^/admin$").prefix("/admin", "app"),
        regex(guarding("regex", "/admin")),
        site("nested").prefix("/", "app").annotation("configuration-snippet", nested),
        Ingress::new("rival").host("nested.test").prefix("/admin", "app"),
        // These get at least some of their requests.
        guarding("alone", "/admin"),
        guarding("partly", "/admin").path("Exact", "/admin", "app"),
        guarding("open", "~ ^/admin").prefix("/admin", "app"),
        regex(guarding("decisive", "^~ /admin")),
    ];
    let found = messages(&check(&with_snippets(), ingresses, &[]), "outranks");
    let mut names: Vec<_> = found.iter().map(|text| text.split('"').nth(1).unwrap()).collect();
    names.sort_unstable();
    assert_eq!(names, ["anchored", "nested", "prefix", "regex"], "{found:#?}");

    let global = ConfigMap::default().set("server-snippet", "location /metrics { deny all; }");
    let ingresses = [regex(site("regex").prefix("/", "app")), site("plain").prefix("/", "app")];
    let outcome = check(&global, ingresses, &[]);
    let found = messages(&outcome, "outranks");
    assert!(found.len() == 1 && found[0].contains("`location ^~ /metrics`"), "{found:?}");
    assert_eq!(judged(&outcome, "regex")["verdict"], "same");
}
