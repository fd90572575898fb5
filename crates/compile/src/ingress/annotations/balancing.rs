//! The annotations that say how a Service's pods share its requests.

use crate::ingress::{
    declaration::{Declaration, annotation, set},
    policy::IngressPolicy,
    risk::Risk,
    value::*,
};

pub(super) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "load-balance",
        "round_robin",
        "`round_robin`, or `ewma`, which favours the pods that have answered faster.",
        |policy, text| {
            let choices = [("round_robin", false), ("ewma", true)];
            set(&mut policy.balancing.is_ewma, one_of(text, &choices))
        },
    )
    .canary_brings()
    .leaks_upstream()
    .also_key(),
    annotation(
        "upstream-hash-by",
        "",
        "Text with variables, such as `$request_uri`. Requests with the same value go to the same pod.",
        |policy, text| {
            let key = policy.template(text);
            set(&mut policy.balancing.hash_by, key)
        },
    )
    .canary_brings()
    .leaks_upstream()
    .risk(Risk::High),
    annotation(
        "upstream-hash-by-subset",
        "false",
        "Sends requests with the same value to a small set of pods, instead of one.",
        |policy, text| set(&mut policy.balancing.has_subsets, boolean(text)),
    )
    .canary_brings()
    .leaks_upstream()
    .needs("upstream-hash-by"),
    annotation(
        "upstream-hash-by-subset-size",
        "3",
        "The number of pods in that set.",
        |policy, text| set(&mut policy.balancing.subset_size, number(text, 1..=10_000)),
    )
    .canary_brings()
    .leaks_upstream()
    .needs("upstream-hash-by-subset"),
    annotation(
        "service-upstream",
        "false",
        "Sends requests to the Service's cluster IP, not to its pods.",
        |policy, text| set(&mut policy.balancing.uses_cluster_ip, boolean(text)),
    )
    .canary_brings()
    .leaks_upstream()
    .also_key(),
];
