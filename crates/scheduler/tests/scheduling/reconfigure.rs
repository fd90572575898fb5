//! A new plan for a scheduler that has pods waiting, and binds under way.

use std::time::Duration;

use lodesman_objects::Pod;
use lodesman_scheduler::config::Config;

use crate::cluster::{Cluster, add, delete, node, on, pod, put, with};

fn reload(cluster: &mut Cluster, profiles: &str) {
    let head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration";
    let text = format!("{head}\nprofiles: [{profiles}]");
    let (config, _) = Config::read(&"file".into(), text.as_bytes(), None);
    cluster.scheduler.reconfigure(&config.unwrap().plan, cluster.now);
}

fn foreign(name: &str) -> Pod {
    with(pod(name, 1, 0), |spec| spec.scheduler_name = "other".into())
}

const BOTH: &str = "{schedulerName: other}, {schedulerName: default-scheduler}";

#[test]
fn the_queue_keeps_its_order_and_a_new_profile_gets_the_pods_that_still_wait() {
    let pods = [pod("b", 1, 0), foreign("x"), pod("a", 1, 0), foreign("gone"), foreign("taken")];
    let mut cluster = Cluster::new([add(node("n", 9))].into_iter().chain(pods.map(put)));
    cluster.apply(delete("gone"));
    cluster.apply(put(on("n", foreign("taken"))));
    reload(&mut cluster, BOTH);
    assert_eq!(cluster.run(), "b>n a>n x>n");
}

#[test]
fn unschedulable_and_gated_pods_are_judged_by_the_new_plugins() {
    let gated = with(pod("gated", 0, 0), |spec| spec.gates = ["a".into()].into());
    let mut cluster = Cluster::new([add(node("n", 1)), put(pod("big", 2, 0)), put(gated)]);
    assert_eq!(cluster.run(), "big?");
    let disabled = "[{name: SchedulingGates}, {name: NodeResourcesFit}]";
    reload(&mut cluster, &format!("{{plugins: {{multiPoint: {{disabled: {disabled}}}}}}}"));
    assert_eq!(cluster.run(), "gated>n big>n");
}

#[test]
fn a_profile_that_goes_finishes_its_binds_and_then_leaves_its_pods_alone() {
    let mut cluster = Cluster::new([add(node("n", 1)), put(foreign("x")), put(foreign("y"))]);
    reload(&mut cluster, BOTH);
    assert_eq!(cluster.run(), "x>n y?");
    reload(&mut cluster, "");
    reload(&mut cluster, "");
    cluster.apply(put(pod("own", 1, 0)));
    assert_eq!(cluster.run(), "own?", "the bind under way keeps its room");
    cluster.scheduler.bind_ended(&foreign("x"), false, cluster.now);
    cluster.now += Duration::from_mins(1);
    assert_eq!(cluster.run(), "own>n");
    assert_eq!(cluster.scheduler.pending(), Default::default());
    reload(&mut cluster, BOTH);
    assert_eq!(cluster.run(), "x? y?");
}
