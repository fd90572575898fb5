//! Which pods are evicted for a pod of higher priority, and how its room is held meanwhile.

use std::sync::Arc;

use lodesman_objects::{Change, DisruptionBudget, Key, Labels, Life, Object, Pod, Selector};

use crate::cluster::{Cluster, add, delete, node, on, pod, put, with};

fn full_nodes() -> Cluster {
    let pods = [("a", "a1", 1), ("a", "a5", 5), ("b", "b2", 2), ("b", "b3", 3)];
    let pods = pods.map(|(node, name, priority)| put(on(node, pod(name, 1, priority))));
    Cluster::new([add(node("a", 2)), add(node("b", 2))].into_iter().chain(pods))
}

#[test]
fn the_fewest_and_least_important_victims_are_chosen() {
    for (cores, expected) in [(1, "new!a-a1"), (2, "new!b-b3-b2"), (3, "new?")] {
        let mut cluster = full_nodes();
        cluster.apply(put(pod("new", cores, 9)));
        assert_eq!(cluster.run(), expected);
    }
    let mut cluster = full_nodes();
    cluster.apply(put(with(pod("new", 1, 9), |spec| spec.never_preempts = true)));
    assert_eq!(cluster.run(), "new?");
}

#[test]
fn a_budget_moves_the_eviction_to_a_pod_that_it_does_not_cover() {
    let mut cluster = full_nodes();
    cluster.apply(Change::Put(Object::DisruptionBudget(Arc::new(DisruptionBudget {
        key: Key::new("default", "budget"),
        selector: Some(Selector::from(&Labels::from_iter([("app", "a1")]))),
        disruptions_allowed: 0,
        disrupted: Box::default(),
    }))));
    cluster.apply(put(pod("new", 1, 9)));
    assert_eq!(cluster.run(), "new!b-b2");
}

#[test]
fn the_room_is_held_for_the_preemptor_which_evicts_nobody_twice() {
    let (mut cluster, new) = (full_nodes(), pod("new", 2, 9));
    cluster.apply(put(new.clone()));
    assert_eq!(cluster.run(), "new!b-b3-b2");
    cluster.apply(put(Pod { life: Life::Preempted, ..on("b", pod("b3", 1, 3)) }));
    cluster.apply(delete("b2"));
    cluster.apply(put(pod("low", 1, 0)));
    assert_eq!(cluster.run(), "low?");
    cluster.scheduler.preemption_ended(&new, true, cluster.now);
    assert_eq!(cluster.run(), "new?");
    cluster.apply(delete("b3"));
    assert!(cluster.run().contains("new>b"));
}

#[test]
fn a_higher_pod_displaces_a_nominated_pod() {
    let mut cluster =
        Cluster::new([add(node("n", 1)), put(on("n", pod("low", 1, 0))), put(pod("mid", 1, 5))]);
    assert_eq!(cluster.run(), "mid!n-low");
    cluster.apply(put(pod("top", 1, 9)));
    assert_eq!(cluster.run(), "top!n-low");
    cluster.apply(delete("low"));
    for name in ["mid", "top"] {
        cluster.scheduler.preemption_ended(&pod(name, 1, 0), true, cluster.now);
    }
    assert_eq!(cluster.run(), "mid? top>n mid?");
}
