//! The API server's rules for the names and sizes in the device kinds. They refuse a file. They
//! never mark an object as unsupported, because its meaning is clear even if a newer server has
//! relaxed one.

use std::collections::HashSet;

use k8s_openapi::api::resource::v1 as api;

use crate::convert::{
    FieldRef, Findings,
    names::{self, require},
};

pub(super) fn class(spec: &api::DeviceClassSpec, findings: &mut Findings) {
    let at = FieldRef::SPEC;
    selectors(&spec.selectors, at, findings);
    at_most(32, &spec.config, at.field("config"), findings);
    if let Some(name) = &spec.extended_resource_name {
        findings.check(|| at.field("extendedResourceName").into(), name, extended_resource);
    }
}

pub(super) fn claim(found: &api::DeviceClaim, at: FieldRef, findings: &mut Findings) {
    at_most(32, &found.constraints, at.field("constraints"), findings);
    at_most(32, &found.config, at.field("config"), findings);
    let at = at.field("requests");
    named_list(32, &found.requests, |each| &each.name, at, findings);
    for (request, at) in at.items(&found.requests) {
        if let Some(exactly) = &request.exactly {
            let at = at.field("exactly");
            selectors(&exactly.selectors, at, findings);
            at_most(16, &exactly.tolerations, at.field("tolerations"), findings);
        }
        let at = at.field("firstAvailable");
        named_list(8, &request.first_available, |each| &each.name, at, findings);
        for (each, at) in at.items(&request.first_available) {
            selectors(&each.selectors, at, findings);
            at_most(16, &each.tolerations, at.field("tolerations"), findings);
        }
    }
}

pub(super) fn slice(spec: &api::ResourceSliceSpec, findings: &mut Findings) {
    let at = FieldRef::SPEC;
    findings.check(|| at.field("driver").into(), &spec.driver, driver);
    let pool = at.field("pool");
    findings.check(|| pool.field("name").into(), &spec.pool.name, pool_name);
    if spec.pool.resource_slice_count < 1 {
        findings
            .error(pool.field("resourceSliceCount"), "resourceSliceCount must be at least 1")
            .help("it is the number of slices in this pool");
    }
    if spec.pool.generation < 0 {
        findings.error(pool.field("generation"), "a generation may not be negative");
    }
    // Kubernetes 1.34 allows 32 sets, and later versions 8.
    named_list(32, &spec.shared_counters, |each| &each.name, at.field("sharedCounters"), findings);
    named_list(128, &spec.devices, |each| &each.name, at.field("devices"), findings);
    for (found, at) in at.field("devices").items(&spec.devices) {
        device(found, at, findings);
    }
}

pub(super) fn taint(found: &api::DeviceTaint, at: FieldRef, findings: &mut Findings) {
    findings.check(|| at.field("key").into(), &found.key, names::label_key);
    if let Some(value) = &found.value {
        findings.check(|| at.field("value").into(), value, names::label_value);
    }
}

fn device(found: &api::Device, at: FieldRef, findings: &mut Findings) {
    let (attributes, capacities) = (at.field("attributes"), at.field("capacity"));
    let mut count = 0;
    for (name, value) in found.attributes.iter().flatten() {
        count += 1;
        let at = attributes.field(name);
        findings.check(|| at.into(), name, qualified_name);
        let mut versions = value.version.iter().chain(value.versions.iter().flatten());
        if let Some(text) = versions.find(|text| !is_version(text)) {
            findings
                .error(at, format!("{text:?} is not a semantic version"))
                .help("give three numbers, as in 1.2.0");
        }
    }
    for (name, value) in found.capacity.iter().flatten() {
        count += 1;
        let at = capacities.field(name);
        findings.check(|| at.into(), name, qualified_name);
        if value.request_policy.is_some() && found.allow_multiple_allocations != Some(true) {
            let message = "a requestPolicy needs allowMultipleAllocations: true";
            findings.error(at.field("requestPolicy"), message);
        }
    }
    if count > 32 {
        findings.error(at, "a device may have at most 32 attributes and capacities in all");
    }
    at_most(16, &found.taints, at.field("taints"), findings);
    for (found, at) in at.field("taints").items(&found.taints) {
        taint(found, at, findings);
    }
}

fn selectors(list: &Option<Vec<api::DeviceSelector>>, owner: FieldRef, findings: &mut Findings) {
    let at = owner.field("selectors");
    at_most(32, list, at, findings);
    for (found, at) in at.items(list) {
        if found.cel.as_ref().is_some_and(|cel| cel.expression.len() > 10 << 10) {
            findings.error(at.field("cel"), "an expression may be at most 10 KiB long");
        }
    }
}

fn at_most<T>(most: usize, list: &Option<Vec<T>>, at: FieldRef, findings: &mut Findings) {
    let count = list.as_ref().map_or(0, Vec::len);
    if count > most {
        findings.error(at, format!("this has {count} entries, and at most {most} are allowed"));
    }
}

/// Checks a list whose entries each have a name of their own.
fn named_list<T>(
    most: usize,
    list: &Option<Vec<T>>,
    name: impl Fn(&T) -> &String,
    at: FieldRef,
    findings: &mut Findings,
) {
    at_most(most, list, at, findings);
    let mut seen = HashSet::new();
    for (each, at) in at.items(list) {
        let (name, at) = (name(each), at.field("name"));
        findings.check(|| at.into(), name, names::label);
        if !seen.insert(name) {
            findings.error(at, format!("the name {name:?} is used twice"));
        }
    }
}

fn driver(name: &str) -> Result<(), &'static str> {
    let is_valid = name.len() <= 63 && names::subdomain(&name.to_ascii_lowercase()).is_ok();
    require(is_valid, "use a DNS name of up to 63 characters, such as gpu.example.com")
}

fn pool_name(name: &str) -> Result<(), &'static str> {
    name.split('/').try_for_each(names::subdomain)
}

fn qualified_name(name: &str) -> Result<(), &'static str> {
    let (domain, id) = name.split_once('/').map_or((None, name), |(a, b)| (Some(a), b));
    require(
        domain.is_none_or(|domain| driver(domain).is_ok())
            && (1..=32).contains(&id.len())
            && !id.starts_with(|first: char| first.is_ascii_digit())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
        "use an optional DNS name and a slash, then up to 32 letters, digits and underscores",
    )
}

fn extended_resource(name: &str) -> Result<(), &'static str> {
    require(
        name.contains('/') && !name.contains("kubernetes.io/") && names::label_key(name).is_ok(),
        "use a domain other than kubernetes.io, a slash and a name, as in example.com/gpu",
    )
}

fn is_version(text: &str) -> bool {
    let is_number =
        |part: &str| part.parse::<u64>().is_ok() && (part == "0" || !part.starts_with(['0', '+']));
    let numbers = text.split(['-', '+']).next().unwrap_or_default().split('.');
    numbers.clone().count() == 3 && numbers.into_iter().all(is_number)
}
