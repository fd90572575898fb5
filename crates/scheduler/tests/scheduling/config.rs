//! What a configuration must go on giving from one release to the next.

use lodesman_scheduler::config::Config;

/// Replicas of two releases must compete for the same Lease during an upgrade.
#[test]
fn the_lease_of_a_profile_whose_name_is_no_object_name_never_changes() {
    let text = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n\
                profiles: [{schedulerName: My Scheduler}]";
    let (config, _) = Config::read(&"file".into(), text.as_bytes(), None);
    assert_eq!(config.unwrap().leader_election.name, "scheduler-de982ade");
}
