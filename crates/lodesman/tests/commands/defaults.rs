//! What `check` and `explain request` say of safer defaults, and of what the operator forbids.

use lodesman_testkit::{ConfigMap, Ingress, Manifest, Service};
use serde_json::{Value, json};

use crate::{Run, run};

fn ask(command: &str, manifests: &[&dyn Manifest]) -> Run {
    let mut items: Vec<_> = manifests.iter().flat_map(|each| each.objects()).collect();
    items.extend(Service::new("app").endpoint(([192, 0, 2, 1], 80).into()).objects());
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    run(&format!("{command} -f app.yaml --configmap default/settings"), &format!("{list:#}"))
}

fn judged(flags: &str, manifests: &[&dyn Manifest], name: &str) -> Value {
    let outcome = ask(&format!("check -o json {flags}"), manifests).json();
    let mut ingresses = outcome["ingresses"].as_array().unwrap().iter();
    ingresses.find(|ingress| ingress["name"] == name).unwrap().clone()
}

#[test]
fn a_guard_that_covers_other_spellings_differs_and_explains_itself() {
    let (open, settings) = (Ingress::to("app"), ConfigMap::default());
    let admin = Ingress::new("admin").prefix("/admin", "app");
    let admin = admin.annotation("allowlist-source-range", "192.0.2.0/24");
    let text = ask("check", &[&open, &admin, &settings]).stdout;
    let lines = "try GET http://app.example.com/ADMIN\n           \
                 undo annotate it with `lodesman/guard-other-spellings: \"false\"`\n";
    assert!(text.contains(lines) && text.contains("same     default/app"), "{text}");
    let explain = "explain request http://app.example.com/ADMIN";
    let text = ask(explain, &[&open, &admin, &settings]).stdout;
    assert!(text.contains("403: a backend could read it as /admin"), "{text}");

    let admin = admin.annotation("lodesman/guard-other-spellings", "false");
    let text = ask("check", &[&open, &admin, &settings]).stdout;
    assert!(!text.contains("spellings"), "{text}");
    assert!(ask(explain, &[&open, &admin, &settings]).stdout.contains("forwarded over HTTP"));
}

#[test]
fn believing_private_peers_is_a_warning_and_a_difference() {
    let settings = ConfigMap::default().set("use-forwarded-headers", "true");
    let run = ask("check", &[&Ingress::to("app"), &settings]);
    for words in ["behind source NAT", "undo add `proxy-real-ip-cidr: 0.0.0.0/0,::/0`"] {
        assert!(run.stdout.contains(words), "{}", run.stdout);
    }
    assert_eq!(run.status, Some(0));
}

#[test]
fn a_shared_host_is_listed_with_the_line_that_shares_it() {
    // Of two Ingresses of one age, the later name counts as the older.
    let (owner, settings) = (Ingress::to("app"), ConfigMap::default());
    let guest = Ingress::new("guest").namespace("blog").prefix("/blog", "app");
    let found = judged("", &[&owner, &guest, &settings], "guest");
    let line = "annotate the Ingress default/app with `lodesman/share-hosts-with: \"blog\"`";
    assert_eq!(
        (&found["verdict"], &found["reasons"][0]["help"]),
        (&json!("differs"), &json!(line))
    );

    let sharing = owner.clone().annotation("lodesman/share-hosts-with", "blog");
    let listing = settings.clone().set("shared-hosts", "*.example.com");
    for (owner, settings) in [(&sharing, &settings), (&owner, &listing)] {
        for name in ["app", "guest"] {
            assert_eq!(judged("", &[owner, &guest, settings], name)["verdict"], "same");
        }
    }
}

#[test]
fn what_is_forbidden_or_closed_is_blocked() {
    let outside = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "outside"},
        "spec": {"type": "ExternalName", "externalName": "outside.invalid"},
    });
    let settings = ConfigMap::default().set("annotation-value-word-blocklist", "evil");
    let app = || Ingress::to("app");
    for (flag, ingress) in [
        ("--disable-svc-external-name", Ingress::new("app").prefix("/", "outside")),
        ("--disable-catch-all", Ingress::new("app").default_backend("app")),
        ("", app().annotation("upstream-vhost", "evil")),
        ("", app().annotation("allowlist-source-range", "")),
        ("", app().annotation("auth-uri", "http://auth.invalid/")),
    ] {
        let found = judged(flag, &[&ingress, &outside, &settings], "app");
        assert_eq!(found["verdict"], "blocked", "{}", ingress.render());
    }
}

#[test]
fn a_misspelt_guard_in_the_configmap_is_an_error() {
    let run = ask("check", &[&ConfigMap::default().set("block-cidr", "192.0.2.0/24")]);
    assert!(run.stdout.contains("did you mean `block-cidrs`?"), "{}", run.stdout);
    assert_eq!(run.status, Some(1));
}

#[test]
fn explain_knows_of_a_rejected_handshake() {
    let settings = ConfigMap::default().set("ssl-reject-handshake", "true");
    let text = ask("explain request https://unknown.test/", &[&settings]).stdout;
    assert!(text.contains("`ssl-reject-handshake` fails the handshake"), "{text}");
}
