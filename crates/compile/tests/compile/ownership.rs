//! Which claims on another namespace's host a review refuses.

use std::sync::Arc;

use lodesman_objects::{Ingress, IngressTls, Key, Severity};

use crate::world::{World, ingress};

type Annotations<'a> = &'a [(&'a str, &'a str)];

const TWIN: (&str, &str) = ("from-to-www-redirect", "true");
const CANARY: (&str, &str) = ("canary", "true");

/// An Ingress with a path of its own, so that only its host can be in the way.
fn site(namespace: &str, host: &str, annotations: Annotations) -> Ingress {
    let mut site = ingress("site", &[&format!("/{namespace} old")], annotations);
    site.key = Key::new(namespace, "site");
    site.rules[0].host = host.into();
    site
}

fn is_admitted(stored: impl IntoIterator<Item = Ingress>, new: Ingress) -> bool {
    let diagnostics = World::new(stored).router.review(&Arc::new(new));
    let mut errors = diagnostics.iter().filter(|each| each.severity == Severity::Error);
    errors.next().inspect(|error| assert!(error.message.contains(" owns "), "{error}")).is_none()
}

#[test]
fn a_claim_is_refused_if_it_would_take_another_namespaces_requests() {
    let alias = |name| ("server-alias", name);
    let share = |names| ("lodesman/share-hosts-with", names);
    let cases: &[(&str, Annotations, &str, Annotations, bool)] = &[
        ("a.test", &[], "a.test", &[], false),
        ("a.test", &[], "b.test", &[], true),
        ("a.test", &[], "a.test", &[CANARY], false),
        ("a.test", &[CANARY], "a.test", &[], true),
        ("a.test", &[], "b.test", &[alias("a.test")], false),
        ("a.test", &[alias("b.test")], "b.test", &[], false),
        ("a.test", &[alias("b.test")], "c.test", &[alias("b.test")], false),
        ("a.test", &[TWIN], "www.a.test", &[], false),
        ("a.test", &[], "www.a.test", &[TWIN], false),
        ("a.test", &[], "www.a.test", &[], true),
        ("*.a.test", &[], "*.a.test", &[], false),
        ("*.a.test", &[], "x.a.test", &[], false),
        ("*.a.test", &[], "b.test", &[alias("x.a.test")], false),
        ("*.a.test", &[], "x.y.a.test", &[], true),
        ("x.a.test", &[], "*.a.test", &[], true),
        ("a.test", &[alias("*.b.test")], "*.x.b.test", &[], false),
        ("a.test", &[alias("~^shop")], "shop.test", &[], false),
        ("a.test", &[alias("~^shop")], "b.test", &[alias("~.")], false),
        ("a.test", &[alias(r"~^app\d\.b\.test$")], "*.b.test", &[], false),
        ("a.test", &[alias(r"~^app\d\.b\.test$")], "c.test", &[alias("*.b.test")], false),
        ("a.test", &[alias(r"~^app\d\.b\.test$")], "*.c.test", &[], true),
        ("a.test", &[alias(r"~^shop\.(de|fr)$")], "c.test", &[alias("shop.*")], false),
        ("", &[], "", &[], false),
        ("", &[], "a.test", &[], true),
        ("", &[], "a.test", &[alias("~.")], false),
        ("a.test", &[], "", &[], true),
        ("a.test", &[share("third, guest")], "a.test", &[], true),
        ("*.a.test", &[share("*")], "x.a.test", &[], true),
        ("a.test", &[share("third")], "a.test", &[], false),
        ("a.test", &[], "a.test", &[share("*")], false),
    ];
    for case @ &(held, held_with, wanted, wanted_with, expected) in cases {
        let (owner, guest) = (site("owner", held, held_with), site("guest", wanted, wanted_with));
        assert_eq!(is_admitted([owner], guest), expected, "{case:?}");
    }
}

#[test]
fn a_stored_claim_may_stay_but_not_grow() {
    let (owner, alias) = (site("owner", "a.test", &[]), [("server-alias", "a.test")]);
    let guest = |host, annotations| site("guest", host, annotations);
    for (stored, edited, expected) in [
        (guest("a.test", &[]), guest("a.test", &[("ssl-redirect", "false")]), true),
        (guest("b.test", &[]), guest("a.test", &[]), false),
        (guest("b.test", &alias), guest("c.test", &alias), true),
        (guest("b.test", &alias), guest("a.test", &[]), false),
        (guest("a.test", &[CANARY]), guest("a.test", &[]), false),
    ] {
        let case = format!("{stored:?} to {edited:?}");
        assert_eq!(is_admitted([owner.clone(), stored], edited), expected, "{case}");
    }
}

#[test]
fn a_name_that_is_only_in_the_tls_section_is_no_claim() {
    let mut guest = site("guest", "b.test", &[]);
    guest.tls = [IngressTls { hosts: ["a.test".into()].into(), secret: None }].into();
    let stored = [site("owner", "a.test", &[]), guest.clone()];
    assert!(is_admitted([stored[0].clone()], guest));
    // The owner's Service is missing. With the guest's `tls` in force, this would be a redirect.
    assert_eq!(World::new(stored).get("/owner", &[("host", "a.test")]), "503");
}

#[test]
fn a_wildcard_may_not_give_its_certificate_to_another_namespaces_host() {
    let with_tls = |site: Ingress| Ingress {
        tls: [IngressTls { hosts: [site.rules[0].host.clone()].into(), secret: None }].into(),
        ..site
    };
    let (owner, wildcard) = (site("owner", "x.a.test", &[]), site("guest", "*.a.test", &[]));
    assert!(!is_admitted([owner.clone(), wildcard.clone()], with_tls(wildcard.clone())));
    assert!(is_admitted([with_tls(owner)], with_tls(wildcard)));
}
