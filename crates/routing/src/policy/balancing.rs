//! How a Service's endpoints share its requests.

use crate::{
    Policy, Template,
    annotations::{Declaration, Risk::*, declare, set, value::*},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Balancing {
    pub is_ewma: bool,
    pub hash_by: Option<Template>,
    pub has_subsets: bool,
    pub subset_size: u32,
    pub uses_cluster_ip: bool,
}

pub(super) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "load-balance",
        "round_robin",
        "`round_robin`, or `ewma`, which favours the pods that have answered faster.",
        |policy, text| {
            let choices = [("round_robin", false), ("ewma", true)];
            set(&mut policy.balancing.is_ewma, one_of(text, &choices))
        },
    )
    .also_key(),
    declare::<Policy>(
        "upstream-hash-by",
        "",
        "Text with variables. Requests for which it is the same go to the same pod.",
        |policy, text| {
            let key = policy.template(text);
            set(&mut policy.balancing.hash_by, key)
        },
    )
    .risk(High),
    declare::<Policy>(
        "upstream-hash-by-subset",
        "false",
        "Sends them to the same few pods instead.",
        |policy, text| set(&mut policy.balancing.has_subsets, boolean(text)),
    )
    .needs("upstream-hash-by"),
    declare::<Policy>(
        "upstream-hash-by-subset-size",
        "3",
        "How many pods that is.",
        |policy, text| set(&mut policy.balancing.subset_size, number(text, 1..=10_000)),
    )
    .needs("upstream-hash-by-subset"),
    declare::<Policy>(
        "service-upstream",
        "false",
        "Sends requests to the Service's cluster IP, not to its pods.",
        |policy, text| set(&mut policy.balancing.uses_cluster_ip, boolean(text)),
    )
    .also_key(),
];
