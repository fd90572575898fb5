//! Entries of `service-weight` and `service-match` that name no Service of their Ingress.

use lodesman_compile::release_errors;
use lodesman_objects::{Ingress, Severity};

use crate::{
    releases::{RULE, TESTER},
    world::{World, endpoints, ingress, put, service},
};

/// A router that has just started, with every Service of `paths` ready.
fn started_with(paths: &[&str], annotations: &[(&str, &str)]) -> World {
    let mut world = World::new([]);
    let names = paths.iter().map(|path| path.split_once(' ').unwrap().1);
    world.router.apply(names.flat_map(|name| [service(name), endpoints(name, true)]));
    world.apply(put(ingress("app", paths, annotations)));
    world
}

fn sharing_the_root(members: &str, annotations: &[(&str, &str)]) -> World {
    let paths: Vec<_> = members.split(' ').map(|member| format!("/ {member}")).collect();
    started_with(&paths.iter().map(String::as_str).collect::<Vec<_>>(), annotations)
}

fn severities(world: &World) -> Vec<Severity> {
    world.router.diagnostics().iter().map(|each| each.severity).collect()
}

#[test]
fn a_misspelt_weight_leaves_its_member_what_the_valid_ones_leave() {
    for (members, weights, expected, hint) in [
        ("old new", "nwe: 0, old: 100", "old:100", "did you mean `new`?"),
        ("new old", "nwe: 0, old: 100", "old:100", "did you mean `new`?"),
        ("old new", "New: 5, old: 95", "new:5 old:95", "did you mean `new`?"),
        ("old new", "new: 5, odl: 95", "new:5 old:95", "did you mean `old`?"),
        ("old new", "nwe: 50, old: 950", "old:100", "did you mean `new`?"),
        ("old new", "nwe: 0, old: 1", "old:100", "did you mean `new`?"),
        ("new old", "new: 5, retired: 0", "new:5 old:95", "the nearest name is `old`"),
        ("old new", "nwe: 1, old: 9", "new:10 old:90", "did you mean `new`?"),
        ("old new", "nwe: 100", "old:100", "did you mean `new`?"),
        ("old new", "canary: 10, old: 90", "new:10 old:90", "the nearest name is `new`"),
        ("v1 v2", "v3: 10, v1: 90", "v1:90 v2:10", "did you mean `v2`?"),
        ("old new third", "old: 70, new: 20, thrid: 10", "new:20 old:70 third:10", "`third`?"),
        ("old new third", "old: 90, nwe: 10", "new:5 old:90 third:5", "`new`?"),
    ] {
        let mut world = sharing_the_root(members, &[("service-weight", weights)]);
        assert_eq!(world.split("/", &[]), expected, "{members} | {weights}");
        assert_eq!(severities(&world), [Severity::Error], "{weights}");
        assert!(world.reports(hint), "{:?}", world.router.diagnostics());
    }
}

#[test]
fn a_rule_for_an_unknown_name_gates_the_nearest_member_or_else_all_but_the_stable_one() {
    for (members, typed, open) in [
        ("old new", "New", "old"),
        ("new old", "NEW", "old"),
        ("new old", "nwe", "old"),
        ("new-service old-service", "new-svc", "old-service"),
        ("old new third", "nwe", "old third"),
        ("v2 v1", "V2", "v1"),
        ("app-v2 app-v1", "ap-v2", "app-v1"),
        // Only the digits differ, however near they are to the stable version's.
        ("v1 v2", "v3", "v1"),
        ("v1 v2 v3", "v11", "v1"),
        ("app app-v2", "app2", "app"),
        ("app-v1 app-v2", "ap-v11", "app-v1"),
        // Two names are as near, or nearly.
        ("app-a app-b app-c", "app-d", "app-a"),
        ("shop-front shop-front-canary", "shop-front-next", "shop-front"),
        // No name is near.
        ("old new third", "canary", "old"),
        ("app app-preview", "zzz", "app"),
        ("old new", &"n".repeat(10_000), "old"),
    ] {
        let rule = format!(r#"{typed}: header("x-try", "1")"#);
        let weights = members.replace(' ', ": 1, ") + ": 1";
        let annotations = [("service-match", &*rule), ("service-weight", &weights)];
        let mut world = sharing_the_root(members, &annotations);
        let share = 100 / open.split(' ').count();
        let expected = open.replace(' ', &format!(":{share} ")) + &format!(":{share}");
        assert_eq!(world.split("/", &[]), expected, "{members} | {typed}");
        assert_eq!(world.split("/", TESTER), expected, "{members} | {typed}");
        assert_eq!(severities(&world), [Severity::Error], "{typed}");
    }
}

#[test]
fn a_rule_that_neither_parses_nor_names_a_service_still_gates_the_nearest() {
    let mut world = sharing_the_root("new old", &[("service-match", "New: heder(")]);
    assert_eq!(world.split("/", &[]), "old:100");
}

#[test]
fn in_pin_mode_a_misspelt_rule_pins_nobody_and_the_weights_hold() {
    for (weights, expected) in [("", "old:100"), ("new: 10, old: 90", "new:10 old:90")] {
        let rule = RULE.replace("new", "New");
        let annotations = [
            ("service-match", &*rule),
            ("service-weight", weights),
            ("lodesman/match-mode", "pin"),
        ];
        assert_eq!(sharing_the_root("new old", &annotations).split("/", TESTER), expected);
    }
}

#[test]
fn a_typo_spares_other_groups_only_if_it_is_clear_whose_it_is() {
    let paths = ["/ old", "/ new", "/api api-v1", "/api api-v2"];
    for (rule, weights, root, api) in [
        ("nwe", "old: 1, new: 1, api-v1: 1, api-v2: 1", "old:100", "api-v1:50 api-v2:50"),
        ("api-v3", "old: 1, new: 1, api-v1: 1, api-v2: 1", "new:50 old:50", "api-v1:100"),
        ("canary", "old: 1, new: 1, api-v1: 1, api-v2: 1", "old:100", "api-v1:100"),
        ("", "old: 100, nwe: 0, api-v2: 25", "old:100", "api-v1:80 api-v2:20"),
        ("", "old: 100, canary: 0, api-v1: 100", "old:100", "api-v1:100"),
    ] {
        let rule = if rule.is_empty() { String::new() } else { RULE.replace("new", rule) };
        let annotations = [("service-match", &*rule), ("service-weight", weights)];
        let mut world = started_with(&paths, &annotations);
        let seen = (world.split("/", &[]), world.split("/api", &[]));
        assert_eq!((&*seen.0, &*seen.1), (root, api), "{rule} | {weights}");
    }
}

#[test]
fn the_weight_that_a_retired_service_leaves_is_a_warning_and_later_edits_apply() {
    let paths = ["/ old", "/ new", "/ third"];
    let mut world = started_with(&paths, &[("service-weight", "old: 0, new: 100, third: 0")]);
    world.apply(put(ingress(
        "app",
        &paths[1..],
        &[("service-weight", "old: 0, new: 3, third: 1")],
    )));
    assert_eq!(world.split("/", &[]), "new:75 third:25");
    assert_eq!(severities(&world), [Severity::Warning]);

    let leftovers = [("service-weight", "old: 0, new: 0"), ("service-match", RULE)];
    world.apply(put(ingress("app", &paths[2..], &leftovers)));
    assert_eq!(world.get("/", TESTER), "third");
    assert_eq!(severities(&world), [Severity::Warning; 3]);
}

#[test]
fn an_entry_for_a_service_that_shares_no_path_is_a_warning() {
    let weights = [("service-weight", "old: 80, new: 20, spare: 5")];
    let mut world = started_with(&["/ old", "/ new", "/alone spare"], &weights);
    assert_eq!(world.split("/", &[]), "new:20 old:80");
    assert_eq!(severities(&world), [Severity::Warning]);
    assert!(world.reports("`spare` shares no path"));
}

#[test]
fn a_running_router_keeps_the_last_good_rules_through_a_typo() {
    let good = [("service-weight", "new: 20, old: 80")];
    let paths = ["/ old", "/ new", "/alone third"];
    let misspelt_rule = RULE.replace("new", "New");
    for typo in [("service-weight", "nwe: 50, old: 50"), ("service-match", &misspelt_rule)] {
        let mut world = started_with(&paths, &good);
        // `third` is no stranger to the Ingress, but the good rules never gave it a part of `/`.
        let edited = [&paths[..], &["/ third", "/copy old", "/copy third", "/copy new"]].concat();
        world.apply(put(ingress("app", &edited, &[typo])));
        for path in ["/", "/copy"] {
            assert_eq!(world.split(path, TESTER), "new:20 old:80", "{path} {typo:?}");
        }
        assert!(world.reports("the last good rules stay in force"));
    }
}

#[test]
fn the_errors_of_an_ingress_can_be_had_without_a_router() {
    let errors = |ingress: Ingress| release_errors(&ingress, "nginx.ingress.kubernetes.io");
    let paths = ["/ old", "/ new"];
    let typos = [("service-weight", "old: 9, nwe: 1"), ("service-match", "new: ?")];
    let found = errors(ingress("app", &paths, &typos));
    let unknown =
        "line 1, column 9: no path of this Ingress has the Service `nwe`; did you mean `new`?";
    assert_eq!(found[0], ("service-weight", unknown.into()));
    assert_eq!((found.len(), found[1].0), (2, "service-match"));
    assert_eq!(errors(ingress("app", &paths, &[("service-weight", "old: 9, new: 1, v0: 0")])), []);
    assert_eq!(errors(ingress("app", &paths[..1], &typos)), []);
}
