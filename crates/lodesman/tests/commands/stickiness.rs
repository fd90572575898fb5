//! Tests of sticky routing, as `explain request` shows it. The literal values must never change:
//! users' cookies and hashes must lead to the same backend after an upgrade.

use lodesman_testkit::{Ingress, Manifest, Service};
use serde_json::{Value, json};

use crate::run;

#[test]
fn sticky_by_gives_each_value_its_fixed_place() {
    // The first eight bytes of each SHA-256, as a share of 2^64.
    for (by, request, place) in [
        (r#"cookie("uid")"#, "/ -H Cookie:uid=alice", 17.13),
        (r#"header("x-user")"#, "/ -H X-User:bob", 50.67),
        (r#"query("user")"#, "/?user=grace", 87.53),
    ] {
        let below = place as u32;
        for (weight, expected) in [(0, "old"), (below, "old"), (below + 1, "new"), (100, "new")] {
            for [first, second] in [["old", "new"], ["new", "old"]] {
                let ingress = (Ingress::new("app").prefix("/", first).prefix("/", second))
                    .annotation("service-weight", &format!("new: {weight}, old: {}", 100 - weight))
                    .annotation("lodesman/sticky-by", by);
                let share = chosen(&ingress, None, request);
                assert_eq!(share["service"], format!("default/{expected}"), "{by} at {weight}");
                assert_eq!(
                    share["note"],
                    format!("`lodesman/sticky-by`: {by} hashes to {place} of 100")
                );
            }
        }
    }
}

#[test]
fn a_cookie_of_the_first_format_or_of_ingress_nginx_keeps_its_version_and_pod() {
    let ingress = (Ingress::new("app").prefix("/", "old").prefix("/", "new"))
        .annotation("service-weight", "new: 1, old: 99")
        .annotation("affinity", "cookie");
    for (value, uid, pod) in [
        ("v1.0000000000000001.191b3b3d7476f5de", None, 1),
        ("v1.0000000000000002.191b3b3d7476f5de", None, 2),
        ("v1.0000000000000002.191b3b3d7476f5de-164849c7c3a21b47", None, 3),
        // A tag that is worked out from the address alone names no pod of a stored Service.
        ("v1.0000000000000002.191b3b3d7476f5de-164849c7c3a21b47", Some("secret"), 2),
        // ingress-nginx's persistent cookie: MD5s of `default-new-80` with and without the address.
        ("845fcc8d1be48ef1d56d5d10e004dd78|9e42356a053414cbf33fa7c7e8cf720d", Some("secret"), 3),
    ] {
        let share = chosen(&ingress, uid, &format!("/ -H Cookie:INGRESSCOOKIE={value}"));
        assert_eq!(share["service"], "default/new");
        assert_eq!(share["choice"], format!("192.0.2.{pod}:80, by the cookie INGRESSCOOKIE"));
    }
}

#[test]
fn upstream_hash_by_gives_each_key_its_fixed_pod() {
    let ingress = Ingress::to("new").annotation("upstream-hash-by", "$arg_user");
    for (user, pod) in [("alice", 1), ("bob", 3)] {
        let share = chosen(&ingress, None, &format!("/?user={user}"));
        assert_eq!(share["choice"], format!("192.0.2.{pod}:80, by `upstream-hash-by`"));
    }
}

/// The share that gets all requests like this one.
fn chosen(ingress: &Ingress, uid: Option<&str>, request: &str) -> Value {
    let mut items = ingress.objects();
    for name in ["old", "new"] {
        let addresses = (1..=3).map(|last| ([192, 0, 2, last], 80).into());
        let mut objects = addresses.fold(Service::new(name), Service::endpoint).objects();
        objects[0]["metadata"]["uid"] = json!(uid);
        items.extend(objects);
    }
    let manifest = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let command = format!("explain request http://app.example.com{request} -f - -o json");
    let explained = run(&command, &manifest).json();
    let shares = explained["shares"].as_array().unwrap();
    shares.iter().find(|share| share["percent"] == 100.0).expect("one Service").clone()
}
