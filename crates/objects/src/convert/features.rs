//! Works out which features a pod needs its node to list in `status.declaredFeatures`. A kubelet
//! that lacks one would reject the pod, or run it without what it asked for.

use k8s_openapi::api::core::v1 as api;

pub(super) fn required_features(spec: &api::PodSpec) -> Box<[&'static str]> {
    let containers = || spec.init_containers.iter().flatten().chain(&spec.containers);
    let restarts_all = containers()
        .flat_map(|container| container.restart_policy_rules.iter().flatten())
        .any(|rule| rule.action == "RestartAllContainers");
    let has_mount_options = containers()
        .flat_map(|container| container.volume_mounts.iter().flatten())
        .any(|mount| mount.bind_mount_options.as_ref().is_some_and(|list| !list.is_empty()));
    let has_own_users_on_host_network =
        spec.host_network == Some(true) && spec.host_users == Some(false);
    let features = [
        ("RestartAllContainersOnContainerExits", restarts_all),
        ("UserNamespacesHostNetworkSupport", has_own_users_on_host_network),
        ("VolumeBindMountOptions", has_mount_options),
    ];
    features.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name)).collect()
}
