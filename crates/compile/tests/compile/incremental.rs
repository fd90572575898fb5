use std::{collections::BTreeMap, sync::Arc};

use lodesman_objects::{Change, Key, Kind, ObjectRef};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::world::{SERVICES, World, endpoints, ingress, put, service};

const HOSTS: &[&str] = &["app.test", "www.app.test", "other.test", "*.test", ""];
const ANNOTATIONS: &[&[(&str, &str)]] = &[
    &[],
    &[("service-weight", "old: 1, new: 1, third: 1, spare: 1")],
    &[("canary", "true"), ("canary-weight", "100")],
    &[("use-regex", "true")],
    &[("default-backend", "spare")],
    &[("server-alias", "other.test, *.test, else.test")],
    &[("server-alias", "www.app.test, else.test, ~where")],
    &[("from-to-www-redirect", "true")],
];

fn change() -> impl Strategy<Value = Change> {
    let (name, backend) = (|| select(&["a", "b", "c"][..]), || select(&SERVICES[..]));
    let delete = |kind, name: &str| Change::Delete(ObjectRef::new(kind, Key::new("default", name)));
    let paths = prop::collection::vec("=?/(a|a/b)? (old|new|third)", 1..4);
    prop_oneof![
        4 => (name(), select(HOSTS), paths, select(ANNOTATIONS)).prop_map(|(name, host, paths, annotations)| {
            let mut ingress = ingress(name, &paths.iter().map(String::as_str).collect::<Vec<_>>(), annotations);
            ingress.rules[0].host = host.into();
            put(ingress)
        }),
        1 => name().prop_map(move |name| delete(Kind::Ingress, name)),
        2 => (backend(), any::<bool>()).prop_map(|(name, is_ready)| endpoints(name, is_ready)),
        1 => backend().prop_map(service),
        1 => backend().prop_map(move |name| delete(Kind::Service, name)),
    ]
}

fn behaviour(world: &mut World) -> Vec<String> {
    let requests = ["app.test", "www.app.test", "other.test", "else.test", "elsewhere"]
        .map(|host| ["/", "/a", "/A/b"].map(|path| (host, path)));
    let outcomes = requests.into_iter().flatten().map(|(host, path)| {
        let mut cycle: Vec<_> = (0..6).map(|_| world.get(path, &[("host", host)])).collect();
        cycle.sort();
        cycle.join(" ")
    });
    outcomes.collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_sequence_of_changes_ends_as_a_fresh_start_would(
        batches in prop::collection::vec(prop::collection::vec(change(), 1..4), 1..10),
    ) {
        let (mut stepwise, mut fresh, mut last) = (World::new([]), World::new([]), BTreeMap::new());
        for batch in batches {
            for change in &batch {
                let reference = match change {
                    Change::Put(object) => object.reference(),
                    Change::Delete(reference) => reference.clone(),
                };
                last.insert(reference, change.clone());
            }
            stepwise.router.apply(batch);
        }
        fresh.router.apply(last.into_values());
        prop_assert_eq!(behaviour(&mut stepwise), behaviour(&mut fresh));
        prop_assert_eq!(stepwise.router.diagnostics(), fresh.router.diagnostics());
    }
}

#[test]
fn pod_churn_leaves_the_table_as_it_is() {
    let mut world = World::new([ingress("app", &["/ old"], &[])]);
    let before = world.router.table();
    world.apply(endpoints("old", false));
    assert!(Arc::ptr_eq(&before, &world.router.table()));
    assert_eq!(world.get("/", &[]), "503");
}

#[test]
fn the_table_that_still_serves_keeps_a_service_that_one_edit_retires() {
    let mut world = World::new([ingress("app", &["/ old"], &[])]);
    let serving = world.router.table();
    world.router.apply([endpoints("old", false), put(ingress("app", &["/ new"], &[]))]);
    assert!(
        serving.routes().flat_map(|route| route.members()).all(|member| member.backend.is_ready())
    );
    assert_eq!(world.get("/", &[]), "new");
}
