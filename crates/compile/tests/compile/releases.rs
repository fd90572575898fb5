use std::sync::Arc;

use crate::world::{World, endpoints, ingress, put};

pub const TESTER: &[(&str, &str)] = &[("x-try", "1")];
pub const RULE: &str = r#"new: header("X_Try", "1")"#;

fn release(rule: &str, weights: &str, mode: &str) -> World {
    let annotations =
        [("service-match", rule), ("service-weight", weights), ("lodesman/match-mode", mode)];
    World::new([ingress("app", &["/ old", "/ new"], &annotations)])
}

#[test]
fn rules_weights_and_modes_combine() {
    for (rule, weights, mode, matching, other) in [
        (RULE, "", "", "new:100", "old:100"),
        ("", "new: 20, old: 80", "", "new:20 old:80", "new:20 old:80"),
        ("", "new: 25", "", "new:20 old:80", "new:20 old:80"),
        ("", "new: 0, old: 0", "", "old:100", "old:100"),
        (RULE, "new: 50, old: 50", "", "new:50 old:50", "old:100"),
        (RULE, "new: 100, old: 0", "", "new:100", "old:100"),
        (RULE, "new: 0, old: 100", "", "old:100", "old:100"),
        (RULE, "new: 0, old: 0", "", "new:100", "old:100"),
        (RULE, "", "pin", "new:100", "old:100"),
        (RULE, "new: 0, old: 100", "pin", "new:100", "old:100"),
        (RULE, "new: 100, old: 0", "pin", "new:100", "new:100"),
    ] {
        let mut world = release(rule, weights, mode);
        let seen = (world.split("/", TESTER), world.split("/", &[]));
        assert_eq!((&*seen.0, &*seen.1), (matching, other), "{rule} | {weights} | {mode}");
    }
}

#[test]
fn cookie_beats_header_beats_query_whatever_their_order() {
    let rules =
        "spare: query(\"v\", \"1\")\nthird: header(\"v\", \"1\")\nnew: cookie(\"v\", \"1\")";
    let paths = ["/ old", "/ new", "/ third", "/ spare"];
    let mut world = World::new([ingress("app", &paths, &[("service-match", rules)])]);
    assert_eq!(world.get("/?v=1", &[("v", "1"), ("cookie", "v=1")]), "new");
    assert_eq!(world.get("/?v=1", &[("v", "1")]), "third");
    assert_eq!(world.get("/?v=1", &[]), "spare");
}

#[test]
fn an_empty_member_leaves_the_draw_and_nobody_falls_through_a_gate() {
    let mut world = release(RULE, "", "");
    world.apply(endpoints("new", false));
    assert_eq!(world.get("/", TESTER), "old");
    world.apply(endpoints("new", true));
    world.apply(endpoints("old", false));
    assert_eq!((&*world.get("/", TESTER), &*world.get("/", &[])), ("new", "503"));
}

#[test]
fn weight_zero_gets_nothing_even_when_the_other_side_is_down() {
    let annotations = [("service-weight", "new: 0"), ("default-backend", "spare")];
    let mut world = World::new([ingress("app", &["/ old", "/ new"], &annotations)]);
    world.apply(endpoints("old", false));
    assert_eq!(world.split("/", &[]), "spare:100");
}

#[test]
fn weights_apply_only_to_groups_that_hold_their_service() {
    let paths = ["/ old", "/ new", "/other third", "/other spare", "/alone new"];
    let mut world = World::new([ingress("app", &paths, &[("service-weight", "new: 0")])]);
    assert_eq!(world.split("/other", &[]), "third:100");
    assert_eq!(world.get("/alone", &[]), "new");
}

#[test]
fn a_change_to_the_same_host_does_not_reshuffle_the_deck() {
    let mut world = release("", "new: 20, old: 80", "");
    for cycle in 0..50 {
        let dealt = (0..5).filter(|turn| {
            world.apply(put(ingress("neighbour", &[&format!("/{cycle}/{turn} spare")], &[])));
            world.get("/", &[]) == "new"
        });
        assert_eq!(dealt.count(), 1);
    }
}

#[test]
fn a_gate_that_leaves_the_public_on_a_member_of_weight_zero_is_warned_of() {
    let rule_for_old = RULE.replace("new", "old");
    for (rule, weights, mode, serving) in [
        (RULE, "new: 100, old: 0", "", Some("old")),
        (RULE, "old: 0", "", Some("old")),
        (&rule_for_old, "new: 0, old: 100", "", Some("new")),
        (&format!("{RULE}, {rule_for_old}"), "new: 100, old: 0", "", Some("old")),
        (RULE, "new: 100, old: 0", "pin", None),
        (RULE, "new: 20, old: 80", "", None),
        (RULE, "new: 0, old: 100", "", None),
        (RULE, "new: 0, old: 0", "", None),
        (RULE, "", "", None),
        ("", "new: 100, old: 0", "", None),
    ] {
        let mut world = release(rule, weights, mode);
        let count = world.router.diagnostics().len();
        assert_eq!(count, usize::from(serving.is_some()), "{rule} | {weights} | {mode}");
        if let Some(serving) = serving {
            assert!(world.reports(&format!("`{serving}` has the weight 0, but gets every")));
            assert_eq!(world.get("/", &[]), serving);
        }
    }
}

fn outages(world: &World) -> Vec<String> {
    world.router.table().outages().iter().map(ToString::to_string).collect()
}

#[test]
fn an_outage_beside_a_healthy_member_follows_the_endpoints_and_compiles_nothing() {
    let mut world = release("", "new: 0, old: 100", "");
    let table = world.router.table();
    assert!(outages(&world).is_empty());
    world.apply(endpoints("old", false));
    let expected =
        "app.test/ answers 503: `old` has no ready endpoint, and `new` is healthy but of weight 0";
    assert_eq!((outages(&world), &*world.get("/", &[])), (vec![expected.into()], "503"));
    world.apply(endpoints("new", false));
    assert!(outages(&world).is_empty(), "no member is healthy");
    world.apply(endpoints("old", true));
    assert!(outages(&world).is_empty(), "the route serves");
    assert!(Arc::ptr_eq(&table, &world.router.table()));
}

#[test]
fn an_outage_is_one_for_all_its_routes_and_none_where_something_else_answers() {
    let weights = ("service-weight", "new: 0");
    for (annotations, expected) in [
        (&[weights][..], Some("app.test/ and 1 more of its routes answer 503: ")),
        (&[("service-match", RULE)], Some("503 to requests that match no rule")),
        (&[weights, ("default-backend", "spare")], None),
        (&[weights, ("permanent-redirect", "/elsewhere")], None),
    ] {
        let paths = ["/ old", "/ new", "/b old", "/b new", "/alone old"];
        let mut world = World::new([ingress("app", &paths, annotations)]);
        world.apply(endpoints("old", false));
        let found = outages(&world);
        assert_eq!(found.len(), usize::from(expected.is_some()), "{annotations:?}");
        assert!(expected.is_none_or(|words| found[0].contains(words)), "{found:?}");
    }
}
