//! Adds a new version's Service to the rules of an HTTPRoute or a GRPCRoute, with the weight 0.
//!
//! An order may name a Service that the route does not list yet. It then joins the rules that lead to
//! the stable Service, and the rest of a plan treats it as if it had been there all along.

use std::collections::{BTreeMap, BTreeSet};

use lodesman_objects::{
    Name, Object, Service,
    gateway::{BackendRef, Match, Route, Rule},
};

use crate::{
    Document,
    document::local_service,
    layout::gateway::{members, rule_name},
};

/// The most `backendRefs` that the API server allows in one rule.
const BACKEND_LIMIT: usize = 16;

/// Returns the route with the `named` Services in it, and for each that could not join, the reason.
pub(super) fn enlist(
    route: &Route,
    named: &[Name],
    backends: &[Object],
) -> (Route, BTreeMap<Name, String>) {
    let (mut enlisted, mut obstacles) = (route.clone(), BTreeMap::new());
    let (known, new): (Vec<_>, Vec<_>) = named.iter().partition(|name| has_place(route, name));
    for name in new {
        match joined(&enlisted, name, &known, backends) {
            Ok(route) => enlisted = route,
            Err(cause) => drop(obstacles.insert(name.clone(), cause)),
        }
    }
    (enlisted, obstacles)
}

/// Why a Service that the route lists is in no rule that can have a release.
pub(super) fn why_alone(route: &Route, service: &str) -> String {
    let mut rules = route.rules.iter().enumerate();
    match rules.find(|(_, rule)| lists(route, rule, service) && members(route, rule).is_none()) {
        Some((index, rule)) => unsuited(&rule_name(index, rule)),
        None => format!(
            "{service} shares no rule with another Service; name the new version's Service, \
             or list both in one rule's backendRefs"
        ),
    }
}

pub(super) fn unsuited(rule: &str) -> String {
    format!(
        "{rule} cannot have a release, as its backendRefs are not distinct Services of the route's \
         own namespace; edit its weights by hand, or annotate the Deployment with lodesman/canary"
    )
}

/// Whether the route's author has said where the Service serves. A rule that sends only testers to
/// it does not say so.
fn has_place(route: &Route, service: &str) -> bool {
    let is_narrow = |it: &Match| !it.headers.is_empty() || !it.query.is_empty();
    let is_for_testers = |rule: &Rule| {
        rule.backends.len() == 1 && !rule.matches.is_empty() && rule.matches.iter().all(is_narrow)
    };
    route.rules.iter().any(|rule| lists(route, rule, service) && !is_for_testers(rule))
}

fn lists(route: &Route, rule: &Rule, service: &str) -> bool {
    rule.backends.iter().any(|it| local_service(route, it).is_some_and(|name| **name == *service))
}

fn joined(
    route: &Route,
    name: &Name,
    known: &[&Name],
    backends: &[Object],
) -> Result<Route, String> {
    let key = route.meta.key.sibling(name.clone());
    let service = backends.iter().find_map(|object| match object {
        Object::Service(service) if service.key == key => Some(service),
        _ => None,
    });
    let service = service.ok_or_else(|| format!("there is no Service {key}"))?;
    let (stable, mut joined) = (stable_for(route, name, known)?, route.clone());
    for (index, rule) in joined.rules.iter_mut().enumerate() {
        let is_model = |it: &&BackendRef| it.target.name == *stable && it.weight > 0;
        if let Some(model) = rule.backends.iter().find(is_model)
            && is_open(route, rule, name)
        {
            check_fit(service, model, rule, &rule_name(index, rule))?;
            let mut added = BackendRef { weight: 0, ..model.clone() };
            added.target.name = name.clone();
            rule.backends = rule.backends.iter().cloned().chain([added]).collect();
        }
    }
    Ok(joined)
}

fn is_open(route: &Route, rule: &Rule, name: &Name) -> bool {
    members(route, rule).is_some_and(|members| !members.contains(name))
}

/// The Service of which `name` is a new version. A wrong guess would send another application's
/// requests to it, so the order must name it if the rules lead to several.
fn stable_for<'r>(route: &'r Route, name: &Name, known: &[&Name]) -> Result<&'r Name, String> {
    let largest = |rule: &'r Rule| {
        let serving = rule.backends.iter().filter(|backend| backend.weight > 0);
        serving.rev().max_by_key(|backend| backend.weight).map(|backend| &backend.target.name)
    };
    let open = route.rules.iter().filter(|rule| is_open(route, rule, name));
    let mut candidates: BTreeSet<_> = open.filter_map(largest).collect();
    if candidates.iter().any(|candidate| known.contains(candidate)) {
        candidates.retain(|candidate| known.contains(candidate));
    }
    let mut rules = route.rules.iter().enumerate();
    match Vec::from_iter(candidates)[..] {
        [only] => Ok(only),
        [] => Err(match rules.find(|(_, rule)| members(route, rule).is_none()) {
            Some((index, rule)) => unsuited(&rule_name(index, rule)),
            None => format!("no rule leads to another Service that {name} could take over from"),
        }),
        ref several => Err(format!(
            "its rules lead to {}, and {name} could be a version of any; say which with \
             `lodesman release shift {} {name}=0 SERVICE=100`, or list {name} in the rule's backendRefs with `weight: 0`",
            several.iter().map(|name| &***name).collect::<Vec<_>>().join(" and "),
            Document::label_of(route.kind, &route.meta.key.name),
        )),
    }
}

fn check_fit(
    service: &Service,
    model: &BackendRef,
    rule: &Rule,
    place: &str,
) -> Result<(), String> {
    let (name, port) = (&service.key.name, model.port.unwrap_or_default());
    if rule.backends.len() >= BACKEND_LIMIT {
        return Err(format!(
            "{place} has {BACKEND_LIMIT} backendRefs, which is the most; remove a retired one to make room for {name}"
        ));
    }
    if !service.ports.iter().any(|each| each.port == port) {
        return Err(format!(
            "{place} leads to port {port} of {}, and {name} has no such port; list {name} there with its own port and `weight: 0`",
            model.target.name
        ));
    }
    Ok(())
}
