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
