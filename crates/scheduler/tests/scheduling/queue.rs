//! In which order pods are tried, and when a pod that failed is tried again.

use std::time::Duration;

use lodesman_objects::{Labels, Node, Pod};

use crate::cluster::{Cluster, add, delete, node, on, pod, put, with};

#[test]
fn higher_priority_goes_first_and_equals_keep_their_order() {
    let mut cluster = Cluster::new([
        add(node("n", 2)),
        put(pod("b", 1, 0)),
        put(pod("a", 1, 0)),
        put(pod("c", 1, 5)),
    ]);
    assert_eq!(cluster.run(), "c>n b>n a?");
}

#[test]
fn an_unschedulable_pod_wakes_only_for_what_can_help_or_after_five_minutes() {
    let mut cluster =
        Cluster::new([add(node("n", 1)), put(on("n", pod("old", 1, 0))), put(pod("new", 1, 0))]);
    assert_eq!(cluster.run(), "new?");
    cluster.apply(add(Node { labels: Labels::from_iter([("a", "b")]), ..node("n", 1) }));
    cluster.apply(put(on("n", pod("more", 0, 0))));
    assert_eq!(cluster.run(), "");
    cluster.now = cluster.scheduler.next_due().unwrap();
    assert_eq!((cluster.now, &*cluster.run()), (Duration::from_mins(5), "new?"));
    cluster.apply(delete("old"));
    assert_eq!(cluster.run(), "new>n");
}

#[test]
fn a_failed_bind_frees_the_node_and_backs_off_longer_each_time() {
    let mut cluster = Cluster::new([add(node("n", 1)), put(pod("a", 1, 0))]);
    for pause in [1, 2, 4, 8, 10, 10] {
        assert_eq!(cluster.run(), "a>n");
        cluster.scheduler.bind_ended(&pod("a", 1, 0), false, cluster.now);
        assert_eq!((cluster.scheduler.usage()[0].pods, &*cluster.run()), (0, ""));
        assert_eq!(cluster.scheduler.next_due(), Some(cluster.now + Duration::from_secs(pause)));
        cluster.now += Duration::from_secs(pause);
    }
}

#[test]
fn a_late_failure_does_not_undo_a_bind_that_has_been_seen_or_a_namesakes() {
    let mut cluster = Cluster::new([add(node("n", 2)), put(pod("a", 1, 0)), put(pod("b", 1, 0))]);
    assert_eq!(cluster.run(), "a>n b>n");
    cluster.apply(put(on("n", pod("a", 1, 0))));
    cluster.apply(put(Pod { uid: Some("second".into()), ..pod("b", 1, 0) }));
    assert_eq!(cluster.run(), "b>n");
    for name in ["a", "b"] {
        cluster.scheduler.bind_ended(&pod(name, 1, 0), false, cluster.now);
    }
    assert_eq!(cluster.scheduler.usage()[0].pods, 2);
}

#[test]
fn a_gated_pod_waits_for_its_gates_and_one_with_a_resource_claim_for_that_claim() {
    let gated = with(pod("a", 1, 0), |spec| spec.gates = ["quota".into()].into());
    let claiming = with(pod("b", 1, 0), |spec| {
        let source = lodesman_objects::devices::ClaimSource::Named("gpu".into());
        spec.resource_claims =
            [lodesman_objects::devices::PodClaim { name: "gpu".into(), source }].into();
    });
    let mut cluster = Cluster::new([add(node("n", 9)), put(gated), put(claiming)]);
    assert_eq!((&*cluster.run(), cluster.scheduler.pending().gated), ("", 2));
    cluster.apply(put(pod("a", 1, 0)));
    assert_eq!(cluster.run(), "a>n");
}

#[test]
fn a_near_miss_of_a_profiles_name_is_pointed_out_once_and_left_alone() {
    let named = |pod, name: &str| put(with(pod, |spec| spec.scheduler_name = name.into()));
    let pods = [("a", "defualt-scheduler"), ("b", "defualt-scheduler"), ("c", "volcano")];
    let mut cluster = Cluster::new(pods.map(|(name, scheduler)| named(pod(name, 1, 0), scheduler)));
    let misspellings = cluster.scheduler.take_misspellings();
    assert_eq!(
        (misspellings.len(), &*misspellings[0].nearest, &*cluster.run()),
        (1, "default-scheduler", "")
    );
}

#[test]
fn a_sample_moves_on_so_that_every_node_is_used() {
    let nodes = (0..400).map(|index| add(node(&format!("n{index}"), 4)));
    let mut cluster =
        Cluster::new(nodes.chain((0..400).map(|index| put(pod(&format!("p{index}"), 3, 0)))));
    assert!(!cluster.run().contains('?'));
    assert!(cluster.scheduler.usage().iter().all(|usage| usage.pods == 1));
}
