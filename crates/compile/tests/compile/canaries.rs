use lodesman_objects::{Ingress, Key};

use crate::world::{World, endpoints, ingress};

fn canary(service: &str, annotations: &[(&str, &str)]) -> Ingress {
    ingress(service, &[&format!("/ {service}")], &[&[("canary", "true")], annotations].concat())
}

fn beside_primary<const N: usize>(canaries: [Ingress; N]) -> World {
    World::new([ingress("main", &["/ old"], &[])].into_iter().chain(canaries))
}

#[test]
fn weights_with_different_totals_add_up_and_are_scaled_down_past_the_whole() {
    let thirds = [("canary-weight", "30"), ("canary-weight-total", "300")];
    let mut world =
        beside_primary([canary("new", &[("canary-weight", "25")]), canary("third", &thirds)]);
    assert_eq!(world.split("/", &[]), "new:25 old:65 third:10");
    let mut world = beside_primary([
        canary("new", &[("canary-weight", "90")]),
        canary("third", &[("canary-weight", "60")]),
    ]);
    assert_eq!(world.split("/", &[]), "new:60 third:40");
}

#[test]
fn never_does_not_fall_to_the_canary_when_the_primary_is_empty() {
    let mut world =
        beside_primary([canary("new", &[("canary-by-cookie", "try"), ("canary-weight", "10")])]);
    world.apply(endpoints("old", false));
    assert_eq!(world.get("/", &[("cookie", "try=never")]), "503");
    assert_eq!(world.split("/", &[]), "new:100");
}

#[test]
fn the_primary_serves_when_a_canary_with_all_the_weight_is_empty() {
    let mut world =
        beside_primary([canary("new", &[("canary-by-cookie", "try"), ("canary-weight", "100")])]);
    world.apply(endpoints("new", false));
    assert_eq!(world.get("/", &[("cookie", "try=never")]), "old");
    assert_eq!(world.get("/", &[("cookie", "try=always")]), "old");
    assert_eq!(world.split("/", &[]), "old:100");
    assert_eq!(world.router.table().outages(), []);
    world.apply(endpoints("old", false));
    assert_eq!(world.get("/", &[]), "503");
}

#[test]
fn an_empty_canarys_share_goes_to_the_primary_and_not_to_another_canary() {
    let mut world = beside_primary([
        canary("new", &[("canary-weight", "90")]),
        canary("third", &[("canary-weight", "10")]),
    ]);
    world.apply(endpoints("new", false));
    assert_eq!(world.split("/", &[]), "old:90 third:10");
    world.apply(endpoints("old", false));
    assert_eq!(world.split("/", &[]), "third:100");
}

#[test]
fn a_canarys_own_settings_are_reported_unless_it_brings_them_or_copies_its_primarys() {
    let copied = ("proxy-body-size", "8m");
    let own = [copied, ("load-balance", "ewma"), ("allowlist-source-range", "192.0.2.1")];
    let world = World::new([ingress("main", &["/ old"], &[copied]), canary("new", &own)]);
    let [warning] = &world.router.diagnostics()[..] else { panic!("expected one warning") };
    assert!(warning.field.to_string().contains("allowlist-source-range"), "{warning}");
    assert_eq!(warning.message, "a canary has the settings of default/main");
}

#[test]
fn a_canary_with_a_broken_annotation_gets_nothing() {
    let pattern = [("canary-by-header", "x"), ("canary-by-header-pattern", "(")];
    assert_eq!(beside_primary([canary("new", &pattern)]).get("/", &[("x", "always")]), "old");
    let misspelt = ingress("z", &["/ new"], &[("canary", "ture"), ("canary-weight", "100")]);
    assert_eq!(beside_primary([misspelt]).get("/", &[]), "old");
}

#[test]
fn a_broken_weight_releases_nothing_and_locks_no_tester_out() {
    for (weight, total) in [("0.5", "100"), ("-1", "100"), ("500", "1k")] {
        let annotations =
            [("canary-by-header", "x"), ("canary-weight", weight), ("canary-weight-total", total)];
        let mut world = beside_primary([canary("new", &annotations)]);
        assert_eq!(world.split("/", &[]), "old:100", "{weight}");
        assert_eq!(world.get("/", &[("x", "always")]), "new", "{weight}");
    }
}

#[test]
fn a_canary_of_another_namespace_is_not_attached() {
    let foreign =
        Ingress { key: Key::new("other", "new"), ..canary("new", &[("canary-weight", "100")]) };
    let mut world = beside_primary([foreign]);
    assert_eq!(world.get("/", &[]), "old");
    assert!(world.reports("in another namespace"));
}

#[test]
fn where_both_forms_meet_the_one_ingress_decides() {
    let primary = ingress("main", &["/ old", "/ new"], &[("service-weight", "new: 100, old: 0")]);
    let mut world = World::new([primary, canary("third", &[("canary-weight", "100")])]);
    assert_eq!(world.split("/", &[]), "new:100");
    assert!(world.reports("of default/main decide"));
}
