//! What each order writes, and what it refuses.

use proptest::{prelude::*, test_runner::RngSeed};

use crate::world::{World, assert_mentions};

const STAFF: &str = r#"new: cookie("ring", "staff")"#;

fn pair(annotations: &[(&str, &str)]) -> World {
    World::new(&["/ old new"], annotations)
}

#[test]
fn a_shift_gives_the_rest_to_the_stable_service_and_a_weight_to_every_member() {
    for (order, weights) in [
        ("shift new=20", "new: 20, old: 80, third: 0"),
        ("shift new=0.5", "new: 5, old: 995, third: 0"),
        ("shift new=0.0001", "new: 1, old: 999999, third: 0"),
        ("shift new=10 third=15", "new: 10, old: 75, third: 15"),
        ("shift new=30 old=70", "new: 30, old: 70, third: 0"),
    ] {
        assert_eq!(World::new(&["/ old new third"], &[]).after(&[order]), weights);
    }
}

#[test]
fn the_stable_service_is_the_one_that_serves_wherever_it_stands() {
    let mut world =
        World::new(&["/ blue green third"], &[("service-weight", "blue: 0, green: 100, third: 0")]);
    assert_eq!(world.after(&["shift third=10"]), "blue: 0, green: 90, third: 10");
    assert_eq!(world.after(&["shift third=100", "shift blue=5"]), "blue: 5, green: 95, third: 0");
    assert_eq!(world.after(&["rollback"]), "blue: 0, green: 100, third: 0");
}

#[test]
fn a_shift_that_makes_no_sense_is_refused() {
    for (order, cause) in [
        ("shift new=60 old=60", "more than 100%"),
        ("shift new=5 new=6", "named twice"),
        ("shift nwe=5", "did you mean new?"),
        ("shift old=70", "nobody is left to take the other 30%"),
    ] {
        assert_mentions(pair(&[]).order(order).unwrap_err(), cause);
    }
    assert_mentions(
        World::new(&["/ old", "/next new"], &[]).order("shift new=5"),
        "no path has several Services",
    );
    assert_mentions(
        World::new(&["/ v1 v2", "/api v3"], &[]).order("shift v3=5"),
        "v3 shares no path with another Service; give both",
    );
    assert_mentions(pair(&[("service-weight", "new: lots")]).order("rollback"), "line 1, column 6");
    assert_mentions(pair(&[("service-weight", "nwe: 0, old: 9")]).order("shift new=5"), "`new`?");
    assert_mentions(pair(&[("canary", "true")]).order("promote new"), "only watched");
}

#[test]
fn a_shift_names_whoever_loses_a_share_unasked_and_an_idle_order_says_so() {
    let mut world = World::new(&["/ old new third"], &[]);
    assert!(world.order("shift new=10").unwrap().notes.is_empty());
    assert_mentions(world.order("shift third=5").unwrap().notes, "new is neither named nor stable");
    assert!(world.order("rollback").unwrap().notes.is_empty());
    assert_mentions(world.order("rollback").unwrap().notes, "no traffic moves");
}

#[test]
fn a_typo_does_not_stop_a_rollback_that_settles_every_route() {
    let typos = [("service-weight", "old 5, new"), ("service-match", "new: cookie(")];
    let mut world = pair(&typos);
    let plan = world.order("rollback old").unwrap();
    assert_eq!((world.weights(), world.annotation("service-match")), ("new: 0, old: 100", None));
    assert_eq!(plan.annotations().values().filter(|value| value.is_none()).count(), 1);
    assert_mentions(plan.warnings, "`service-weight` has a mistake");
    for other in ["/api a b", "/api a"] {
        let refusal = World::new(&["/ old new", other], &typos).order("rollback old").unwrap_err();
        assert_mentions(refusal, "mend `service-weight` first");
    }
}

#[test]
fn a_shift_pins_testers_and_says_so() {
    let mut world = pair(&[("service-match", STAFF)]);
    assert_mentions(world.order("shift new=10").unwrap().notes, "`pin`");
    assert_eq!(
        (world.annotation("lodesman/match-mode"), world.annotation("service-match")),
        (Some("pin"), Some(STAFF))
    );
    assert!(world.order("shift new=20").unwrap().notes.is_empty());
}

#[test]
fn other_routes_behave_as_before_or_the_order_is_refused() {
    let routes = ["/ old new", "/api a b"];
    let mut apart = World::new(&routes, &[("service-weight", "# the API\na: 3, b: 1")]);
    assert_eq!(apart.after(&["shift new=10"]), "# the API\na: 3, b: 1\nnew: 10, old: 90");
    // Unlisted, `other` would weigh 100 as soon as `old` had a weight.
    let sharing = ["/ old new", "/api old other"];
    assert_eq!(World::new(&sharing, &[]).after(&["shift new=10"]), "new: 10, old: 90, other: 0");
    let mut split = World::new(&sharing, &[("service-weight", "old: 80, new: 20, other: 20")]);
    assert_mentions(split.order("shift new=10"), "app.test/api would change too");
    let gates = format!("{STAFF}\nb: header(\"x\", \"1\")");
    let mut gated =
        World::new(&routes, &[("service-match", &gates), ("service-weight", "a: 1, b: 1")]);
    assert_mentions(gated.order("shift new=10"), "app.test/api would change too");
}

#[test]
fn endpoints_must_be_ready_and_enough_unless_forced() {
    let mut world = pair(&[]);
    world.pods.extend([("old", 9), ("new", 0)]);
    assert_mentions(world.order("shift new=5"), "new has no ready endpoint");
    assert_mentions(world.order("promote new"), "new has no ready endpoint");
    world.pods.insert("new", 1);
    assert!(world.order("shift new=20").unwrap().warnings.is_empty());
    assert_mentions(
        world.order("shift new=50").unwrap().warnings,
        "only 1 of the 10 ready endpoints",
    );
    world.pods.insert("new", 0);
    world.is_forced = true;
    assert!(world.order("shift new=50").unwrap().warnings.is_empty());
}

#[test]
fn the_endpoints_of_a_version_that_stays_idle_cause_no_warning() {
    let mut world = World::new(&["/ v1 v2 v3"], &[]);
    for order in ["shift v2=80", "promote v2", "rollback"] {
        assert_eq!(world.order(order).unwrap().warnings, [""; 0], "{order}");
    }
}

#[test]
fn promote_and_rollback_remove_the_rules_of_their_routes_and_no_others() {
    let rules = format!("# testers\n{STAFF}, b: query(\"q\", /^1/)\nold: header(\"x-old\", \"1\")");
    for (order, weights) in
        [("promote new", "new: 100, old: 0"), ("rollback old", "new: 0, old: 100")]
    {
        let mut world = World::new(&["/ old new", "/api a b"], &[("service-match", &rules)]);
        let plan = world.order(order).unwrap();
        assert_eq!(plan.removed_rules, [STAFF, r#"old: header("x-old", "1")"#]);
        assert_eq!(world.annotation("service-match"), Some("# testers\nb: query(\"q\", /^1/)"));
        assert_eq!(world.weights(), weights);
    }
    let mut world = pair(&[("service-match", STAFF)]);
    world.order("promote new").unwrap();
    assert_eq!(world.annotation("service-match"), None);
}

#[test]
fn a_promotion_outlives_a_manifest_that_brings_its_preview_rule_back() {
    let mut world = pair(&[("service-match", STAFF)]);
    world.after(&["promote new"]);
    assert_eq!(world.annotation("lodesman/match-mode"), Some("pin"));
    world.annotate("service-match", STAFF);
    // The promoted Service is the stable one, so it gets what a shift leaves over.
    assert_eq!(world.after(&["shift old=5"]), "new: 95, old: 5");

    let gate = [("service-match", r#"b: header("x", "1")"#), ("service-weight", "a: 1, b: 1")];
    let mut world = World::new(&["/ old new", "/api a b"], &gate);
    assert_mentions(world.order("promote new").unwrap().warnings, "app.test/api would change too");
    assert_eq!(world.annotation("lodesman/match-mode"), None);
}

#[test]
fn a_rollback_leads_to_the_service_that_served_before() {
    for (orders, target) in [
        (&["shift v2=90"][..], "v1"),
        (&["shift v2=50", "promote v2"], "v1"),
        (&["promote v2", "promote v2"], "v1"),
        (&["promote v2", "rollback"], "v1"),
        (&["shift v2=50", "promote v1"], "v1"),
        (&["promote v2", "shift v3=60"], "v2"),
        (&["promote v2", "promote v3"], "v2"),
        (&["promote v2", "shift v1=10"], "v2"),
    ] {
        let mut world = World::new(&["/ v1 v2 v3"], &[]);
        world.after(orders);
        assert!(!world.order("rollback").unwrap().notes.concat().contains("no record"));
        assert!(
            world.weights().contains(&format!("{target}: 100")),
            "{orders:?}: {}",
            world.weights()
        );
    }
}

#[test]
fn a_rollback_leaves_an_earlier_promotion_on_another_route() {
    let mut world = World::new(&["/ old new", "/api a b"], &[]);
    assert_eq!(
        world.after(&["promote b", "shift new=5", "rollback"]),
        "a: 0, b: 100\nnew: 0, old: 100"
    );
}

#[test]
fn without_a_record_a_rollback_takes_only_what_is_obvious() {
    let mut gated = World::new(&["/ new old"], &[("service-match", STAFF)]);
    for world in [&mut gated, &mut pair(&[("service-weight", "new: 20, old: 80")])] {
        assert_mentions(world.order("rollback").unwrap().notes, "taken to be old");
        assert_eq!(world.weights(), "new: 0, old: 100");
    }
    let mut world = pair(&[("service-weight", "new: 90, old: 10")]);
    assert_mentions(world.order("rollback"), "name it with --to");
    assert_eq!(world.after(&["rollback old"]), "new: 0, old: 100");
}

#[test]
fn an_edit_by_hand_outdates_a_finished_release_but_not_one_under_way() {
    let mut world = World::new(&["/ v1 v2 v3"], &[]);
    world.after(&["shift v2=10"]);
    world.annotate("service-weight", "v1: 0, v2: 100, v3: 0");
    assert_eq!(world.clone().after(&["rollback"]), "v1: 100, v2: 0, v3: 0");
    assert_eq!(world.clone().after(&["shift v3=10"]), "v1: 0, v2: 90, v3: 10");
    world.after(&["promote v2"]);
    world.annotate("service-weight", "v1: 0, v2: 90, v3: 10");
    assert_mentions(world.order("rollback"), "name it with --to");
}

/// Users have this text in their clusters.
#[test]
fn version_1_of_the_record_is_written_and_read() {
    let stored = r#"{"version":1,"revision":"1f","seal":"087da89d","releases":[{"from":["old"],"to":["new"],"phase":"promoted"}],"marks":[{"at":"2026-01-02T03:04:05Z","what":"new promoted"}]}"#;
    let mut world = pair(&[]);
    world.after(&["promote new"]);
    assert_eq!(world.annotation("lodesman/release"), Some(stored));
    let mut world = pair(&[("service-weight", "new: 100, old: 0"), ("lodesman/release", stored)]);
    assert_eq!(world.after(&["rollback"]), "new: 0, old: 100");
}

#[test]
fn a_later_record_is_left_alone_and_a_damaged_one_is_reported() {
    assert_mentions(
        pair(&[("lodesman/release", r#"{"version":2}"#)]).order("shift new=5"),
        "a later Lodesman",
    );
    assert_mentions(
        pair(&[("lodesman/release", "{")]).order("shift new=5").unwrap().warnings,
        "written afresh",
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn after_any_shifts_a_rollback_restores_the_first_service_and_the_record_stays_small(
        orders in prop::collection::vec("shift v[23]=[0-9]{1,2}(\\.[0-9])?|shift v2=[0-4][0-9] v3=[0-9]|rollback", 1..20),
    ) {
        let mut world = World::new(&["/ v1 v2 v3", "/also v1 v2 v3"], &[]);
        world.after(&orders.iter().map(String::as_str).collect::<Vec<_>>());
        prop_assert_eq!(world.after(&["rollback"]), "v1: 100, v2: 0, v3: 0");
        prop_assert!(world.annotation("lodesman/release").unwrap().len() < 1024);
    }
}
