use lodesman_objects::Severity;

use crate::{
    releases::{RULE, TESTER},
    world::{World, ingress, put},
};

#[test]
fn with_no_good_rules_a_broken_weight_gets_what_the_valid_ones_leave() {
    for (weights, expected) in [
        ("new: 2O, old: 80, third: 0", "new:20 old:80"),
        ("new 20, old: 70, third: x", "new:15 old:70 third:15"),
        ("nwe 20, old: 100", "old:100"),
        ("new: 20 old: 80", "old:100"),
        ("new: x, old: y, third: z", "old:100"),
    ] {
        let paths = ["/ old", "/ new", "/ third"];
        let mut world = World::new([ingress("app", &paths, &[("service-weight", weights)])]);
        assert_eq!(world.split("/", &[]), expected, "{weights}");
    }
}

#[test]
fn with_no_good_rules_a_broken_rule_keeps_its_gate_shut() {
    for rule in
        ["new: header(x-try, 1)", "new header(\"x-try\", \"1\")", "header(\"x-try\", \"1\")"]
    {
        let annotations = [("service-match", rule), ("service-weight", "new: 50, old: 50")];
        let mut world = World::new([ingress("app", &["/ old", "/ new"], &annotations)]);
        assert_eq!(world.split("/", TESTER), "old:100", "{rule}");
    }
}

#[test]
fn a_broken_edit_keeps_the_last_good_rules_and_releases_no_new_service() {
    let mut world = World::new([ingress("app", &["/ old", "/ new"], &[("service-match", RULE)])]);
    let paths = ["/ third", "/ old", "/ new"];
    let raised = world.apply(put(ingress("app", &paths, &[("service-match", "\n third: heder")])));
    assert_eq!((raised[0].severity, raised[0].within), (Severity::Error, Some((2, 9))));
    assert_eq!((&*world.split("/", TESTER), &*world.split("/", &[])), ("new:100", "old:100"));

    world.apply(put(ingress("app", &paths, &[("service-weight", "old: 0, new: 0")])));
    assert_eq!(world.split("/", TESTER), "third:100");
    assert_eq!(world.router.diagnostics(), []);
}

#[test]
fn a_group_of_one_ignores_even_broken_rules() {
    let mut world = World::new([ingress("app", &["/ new"], &[("service-match", "new: ?")])]);
    assert_eq!(world.get("/", &[]), "new");
    assert_eq!(world.router.diagnostics()[0].severity, Severity::Warning);
}

#[test]
fn a_bad_value_gives_way_to_the_last_good_one() {
    let rewriting = |target| ingress("app", &["/a old"], &[("rewrite-target", target)]);
    let mut world = World::new([rewriting("/b")]);
    world.apply(put(rewriting("/$nothing")));
    assert_eq!(world.get("/a", &[]), "old /b");
    assert!(world.reports("`$nothing` is no known variable"));
}

#[test]
fn doubtful_rules_and_names_are_warned_of() {
    let rules = "new: header(\"a\", /x*/), new: header(\"b\", \"/x/\"), odl: query(\"c\", \"1\")";
    let annotations = [
        ("service-match", rules),
        ("match-mode", "pin"),
        ("nginx.ingres.kubernetes.io/canary", "true"),
    ];
    let world = World::new([ingress("app", &["/ old", "/ new"], &annotations)]);
    for text in [
        "lacks the value",
        "is in quotes",
        "mean `old`",
        "mean `lodesman/match-mode`",
        "prefix is not read",
    ] {
        assert!(world.reports(text), "{text}");
    }
}

#[test]
fn an_annotation_that_lacks_the_one_it_refines_is_warned_of() {
    for (refinement, needed) in [
        (("cors-max-age", "5"), ("enable-cors", "false")),
        (("session-cookie-max-age", "5"), ("affinity", "cookie")),
        (("x-forwarded-prefix", "/a"), ("rewrite-target", "/")),
        (("permanent-redirect-code", "308"), ("permanent-redirect", "/b")),
        (("auth-signin", "/start"), ("auth-url", "http://auth.test")),
    ] {
        let alone = World::new([ingress("app", &["/a old"], &[refinement])]);
        assert!(alone.reports(&format!("no effect without `{}`", needed.0)), "{refinement:?}");
        let both = World::new([ingress("app", &["/a old"], &[refinement, needed])]);
        assert_eq!(both.router.diagnostics(), []);
    }
}

#[test]
fn a_guarded_path_that_does_not_compile_is_not_left_to_its_neighbour() {
    let annotations = [("use-regex", "true"), ("allowlist-source-range", "192.0.2.0/24")];
    let mut world = World::new([
        ingress("a", &["/admin/(.* old"], &annotations),
        ingress("b", &["/ old"], &[]),
    ]);
    assert_eq!((&*world.get("/admin/x", &[]), &*world.get("/x", &[])), ("503", "old"));
}
