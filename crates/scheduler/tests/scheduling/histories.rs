//! Random histories of nodes and pods. After each, the scheduler must know the same as a new one
//! would, and no pod that fits may still be waiting.

use std::collections::BTreeMap;

use lodesman_objects::{
    Change, HostPort, Key, Kind, Labels, Life, Node, Object, ObjectRef, Pod, PodTerm, Protocol,
    Selector, SpreadConstraint, Taint, TaintEffect, TermRole,
};
use lodesman_scheduler::Outcome;
use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};

use crate::cluster::{Cluster, HOST, add, delete, node, on, pod, put, with};

fn selector() -> impl Strategy<Value = Option<Selector>> {
    "[xy]".prop_map(|app| Some(Selector::from(&Labels::from_iter([("app", app)]))))
}

fn any_node() -> impl Strategy<Value = Node> {
    let odd = || prop::bool::weighted(0.2);
    ("n[0-3]", 1..4i64, option::weighted(0.8, "[ab]"), odd(), odd(), any::<bool>()).prop_map(
        |(name, cores, zone, is_unschedulable, is_tainted, has_image)| {
            let taint =
                Taint { key: "t".into(), value: "".into(), effect: TaintEffect::NoSchedule };
            Node {
                labels: zone
                    .map(|zone| ("zone", zone))
                    .into_iter()
                    .chain([(HOST, name.clone())])
                    .collect(),
                is_unschedulable,
                taints: is_tainted.then_some(taint).into_iter().collect(),
                images: has_image.then(|| ("app:1".into(), 500 << 20)).into_iter().collect(),
                ..node(&name, cores)
            }
        },
    )
}

fn any_pod() -> impl Strategy<Value = Pod> {
    let key = || select(&["zone", HOST][..]);
    let roles = [
        TermRole::RequiredAffinity,
        TermRole::RequiredAntiAffinity,
        TermRole::Preferred(5),
        TermRole::Preferred(-3),
    ];
    let term =
        (select(roles.to_vec()), key(), selector()).prop_map(|(role, key, selector)| PodTerm {
            role,
            topology_key: key.into(),
            selector,
            namespaces: ["default".into()].into(),
            namespace_selector: None,
        });
    let spread = (key(), selector(), any::<[bool; 2]>()).prop_map(
        |(key, selector, [is_hard, honours_taints])| SpreadConstraint {
            topology_key: key.into(),
            max_skew: 1,
            is_hard,
            selector,
            min_domains: 1,
            honours_node_affinity: true,
            honours_taints,
        },
    );
    let port = HostPort { address: None, protocol: Protocol::Tcp, port: 80 };
    let rules = (
        option::of(term),
        option::of(spread),
        option::weighted(0.2, Just(port)),
        option::weighted(0.2, "[ab]"),
    );
    ("p[0-9]", "[xy]", 0..3i64, rules).prop_map(|(name, app, cores, (term, spread, port, zone))| {
        with(Pod { labels: Labels::from_iter([("app", app)]), ..pod(&name, cores, 0) }, |spec| {
            spec.pod_terms = term.into_iter().collect();
            spec.spread = spread.into_iter().collect();
            spec.host_ports = port.into_iter().collect();
            spec.node_selector =
                Selector::from(&zone.map(|zone| ("zone", zone)).into_iter().collect());
            spec.images = ["app:1".into()].into();
        })
    })
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        3 => any_node().prop_map(add),
        1 => "n[0-3]".prop_map(|name| Change::Delete(ObjectRef::new(Kind::Node, Key::new("", name)))),
        5 => any_pod().prop_map(put),
        2 => ("n[0-3]", any_pod(), select(&[Life::Active, Life::Terminating, Life::Finished][..]))
            .prop_map(|(node, pod, life)| put(Pod { life, ..on(&node, pod) })),
        2 => "p[0-9]".prop_map(|name| delete(&name)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_cache_equals_a_recount_and_no_unschedulable_pod_would_fit(
        changes in prop::collection::vec(change(), 1..50),
        probe in any_pod(),
    ) {
        let (mut cluster, mut truth) = (Cluster::new([]), BTreeMap::new());
        for change in changes {
            match change.clone() {
                Change::Put(object) => truth.insert(object.reference(), object),
                Change::Delete(reference) => truth.remove(&reference),
            };
            cluster.apply(change);
            while let Some(attempt) = cluster.scheduler.schedule_one(cluster.now) {
                if let Outcome::Bind { node } = attempt.outcome {
                    let bound = Object::Pod(on(&node, Pod::clone(&attempt.pod)).into());
                    truth.insert(bound.reference(), bound.clone());
                    cluster.apply(Change::Put(bound));
                }
            }
            for object in truth.values() {
                if let Object::Pod(pod) = object && pod.node.is_none() {
                    prop_assert_eq!(cluster.scheduler.explain(pod).unwrap().best.len(), 0, "{} was not woken", pod.key);
                }
            }
        }
        let mut fresh = Cluster::new(truth.into_values().map(Change::Put));
        let [seen, recounted] = [&mut cluster, &mut fresh].map(|each| {
            format!("{:?} {:?}", each.scheduler.usage(), each.scheduler.explain(&probe).unwrap())
        });
        prop_assert_eq!(seen, recounted);
    }
}
