//! The API server's defaults and validation for a pod's spec, as far as they affect scheduling. For
//! example, a container with a limit and no request requests its limit.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1 as api, apimachinery::pkg::apis::meta::v1 as meta};
use lodesman_objects::{
    Kind, Quantity,
    convert::{
        FieldRef, Findings, identify,
        requests::{Requests, ResourceList, is_scalar},
    },
    nearest,
};

const NATIVE_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const TOLERATED_FOR_A_WHILE: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

pub(crate) fn check(spec: &api::PodSpec, at: FieldRef, findings: &mut Findings) {
    let (init, main) = (at.field("initContainers"), at.field("containers"));
    if spec.containers.is_empty() {
        findings.error(main, "at least one container is required");
    }
    let containers = init.items(&spec.init_containers).chain(main.each(&spec.containers));
    let owners = containers.map(|(each, at)| (&each.resources, at)).chain([(&spec.resources, at)]);
    for (resources, at) in owners {
        if let Some(resources) = resources {
            check_resources(resources, at.field("resources"), findings);
        }
    }
}

pub(crate) fn apply(spec: &mut api::PodSpec, default_requests: Option<&ResourceList>) {
    let is_on_host = spec.host_network == Some(true);
    for container in spec.init_containers.iter_mut().flatten().chain(&mut spec.containers) {
        let resources = container.resources.get_or_insert_default();
        for list in resources.limits.iter().chain(default_requests) {
            fill(resources.requests.get_or_insert_default(), list);
        }
        for port in container.ports.iter_mut().flatten().filter(|_| is_on_host) {
            port.host_port = port.host_port.filter(|port| *port != 0).or(Some(port.container_port));
        }
    }
    default_pod_huge_pages(spec);
    default_pod_requests(spec);

    let tolerations = spec.tolerations.get_or_insert_default();
    for key in TOLERATED_FOR_A_WHILE {
        let covers =
            |text: &Option<String>, word| text.as_ref().is_none_or(|t| t.is_empty() || t == word);
        if !tolerations.iter().any(|t| covers(&t.key, key) && covers(&t.effect, "NoExecute")) {
            tolerations.push(api::Toleration {
                key: Some(key.into()),
                operator: Some("Exists".into()),
                effect: Some("NoExecute".into()),
                ..<_>::default()
            });
        }
    }
}

/// Merges `matchLabelKeys` and `mismatchLabelKeys` into the selectors of affinity terms.
pub(crate) fn merge_label_keys(spec: &mut api::PodSpec, labels: Option<&BTreeMap<String, String>>) {
    let (Some(affinity), Some(labels)) = (&mut spec.affinity, labels) else { return };
    let near = affinity.pod_affinity.iter_mut().map(|rules| {
        let required = &mut rules.required_during_scheduling_ignored_during_execution;
        (required, &mut rules.preferred_during_scheduling_ignored_during_execution)
    });
    let apart = affinity.pod_anti_affinity.iter_mut().map(|rules| {
        let required = &mut rules.required_during_scheduling_ignored_during_execution;
        (required, &mut rules.preferred_during_scheduling_ignored_during_execution)
    });
    let terms = near.chain(apart).flat_map(|(required, preferred)| {
        let preferred = preferred.iter_mut().flatten().map(|each| &mut each.pod_affinity_term);
        required.iter_mut().flatten().chain(preferred)
    });
    for term in terms {
        let Some(selector) = &mut term.label_selector else { continue };
        for (operator, keys) in
            [("In", &term.match_label_keys), ("NotIn", &term.mismatch_label_keys)]
        {
            let requirements = keys.iter().flatten().filter_map(|key| {
                Some(meta::LabelSelectorRequirement {
                    key: key.clone(),
                    operator: operator.into(),
                    values: Some(vec![labels.get(key)?.clone()]),
                })
            });
            selector.match_expressions.get_or_insert_default().extend(requirements);
        }
    }
}

/// Adds the amounts that `list` lacks.
pub(crate) fn fill(list: &mut ResourceList, defaults: &ResourceList) {
    for (name, amount) in defaults {
        list.entry(name.clone()).or_insert_with(|| amount.clone());
    }
}

/// If the pod has any pod-level resources, huge pages that only its containers name get a pod-level
/// limit too.
fn default_pod_huge_pages(spec: &mut api::PodSpec) {
    let Some(own) = &spec.resources else { return };
    let named: Vec<_> = own.requests.iter().chain(&own.limits).flat_map(BTreeMap::keys).collect();
    if named.is_empty() {
        return;
    }
    // A container's request for huge pages equals its limit.
    let mut ignored = Findings::new(identify(Kind::Pod, None, None, ""));
    let requests = Requests::read(spec, None, FieldRef::SPEC, &mut ignored);
    let sums: ResourceList = (spec.init_containers.iter().flatten().chain(&spec.containers))
        .filter_map(|container| container.resources.as_ref()?.limits.as_ref())
        .flat_map(BTreeMap::keys)
        .filter(|name| name.starts_with("hugepages-") && !named.contains(name))
        .filter_map(|name| Some((name.clone(), requests.of_containers(name, None)?.into())))
        .collect();
    if !sums.is_empty() {
        fill(spec.resources.get_or_insert_default().limits.get_or_insert_default(), &sums);
    }
}

/// With pod-level limits, a missing pod-level request is the containers' sum, or else the limit.
fn default_pod_requests(spec: &mut api::PodSpec) {
    let limits = spec.resources.as_ref().and_then(|resources| resources.limits.as_ref());
    let Some(limits) = limits.filter(|limits| !limits.is_empty()) else { return };
    // The conversion that follows reports bad amounts.
    let mut ignored = Findings::new(identify(Kind::Pod, None, None, ""));
    let requests = Requests::read(spec, None, FieldRef::SPEC, &mut ignored);
    let sum = |name: &str| Some((name.to_owned(), requests.of_containers(name, None)?.into()));
    let mut defaults: ResourceList = ["cpu", "memory"].into_iter().filter_map(sum).collect();
    fill(&mut defaults, limits);
    fill(spec.resources.get_or_insert_default().requests.get_or_insert_default(), &defaults);
}

fn check_resources(resources: &api::ResourceRequirements, at: FieldRef, findings: &mut Findings) {
    let api::ResourceRequirements { requests, limits, .. } = resources;
    for (field, list) in [("requests", requests), ("limits", limits)] {
        let names = list.iter().flat_map(BTreeMap::keys);
        for name in names.filter(|name| !NATIVE_RESOURCES.contains(&&***name) && !is_scalar(name)) {
            let help = match nearest(name, NATIVE_RESOURCES) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "an extended resource has a domain, as in example.com/gpu".into(),
            };
            findings
                .error(at.field(field).field(name), format!("{name:?} is not a known resource"));
            findings.help(help);
        }
        let memory = list.as_ref().and_then(|list| list.get("memory")).map(|amount| &amount.0);
        // `512m` is usually a typo for `512Mi`. But a cluster itself writes 1.1Gi as a large number
        // of thousandths, so only small amounts get the warning.
        let is_tiny = |text: &&String| text.parse().is_ok_and(|it: Quantity| it.units() < 1000);
        if let Some(number) = memory.filter(is_tiny).and_then(|text| text.strip_suffix('m')) {
            findings
                .warning(at.field(field).field("memory"), "`m` means thousandths of a byte")
                .help(format!("did you mean `{number}Mi`?"));
        }
    }
    let limits = findings.amounts(limits, Quantity::MAX, at.field("limits"));
    for (name, request) in requests.iter().flatten() {
        if request.0.parse().ok().zip(limits.get(name)).is_some_and(|(r, l): (Quantity, _)| r > l) {
            findings.error(at.field("requests").field(name), "this request is above its limit");
        }
    }
}
