//! Gives the rules of an HTTPRoute or a GRPCRoute their target shares, as the weights of their
//! `backendRefs`. Each rule has weights of its own, so unlike in an Ingress no other can change.

use lodesman_objects::{
    Name,
    gateway::{BackendRef, Route, Rule},
};
use serde::Serialize;
use serde_json::Value;

use super::{
    State,
    draft::{Draft, plain_weights, prove},
    newcomers::unsuited,
    target::Targets,
};
use crate::{
    Document,
    document::local_service,
    layout::{
        self,
        gateway::{members, rule_name},
    },
};

/// The change to one rule's `backendRefs`. Services are added at the end, and none is removed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RuleEdit {
    pub rule: String,
    pub before: Vec<Weight>,
    pub after: Vec<Weight>,
    #[serde(skip)]
    index: usize,
    /// For each Service that is added, the position of the backend that it is a copy of.
    #[serde(skip)]
    models: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Weight {
    pub service: Name,
    pub weight: u32,
}

/// `enlisted` is the `stored` route with the order's new Services in it.
pub(super) fn draft(
    [stored, enlisted]: [&Route; 2],
    state: &State,
    targets: &Targets,
) -> Result<Draft, String> {
    let mut route = stored.clone();
    for (index, (rule, enlisted)) in route.rules.iter_mut().zip(&enlisted.rules).enumerate() {
        let name = rule_name(index, rule);
        let Some(target) = targets.routes.iter().find(|it| it.group.route == name) else {
            continue;
        };
        let weights = plain_weights(std::slice::from_ref(target));
        rule.backends.clone_from(&enlisted.backends);
        for backend in &mut rule.backends {
            let weight = weights.get(&backend.target.name).copied().unwrap_or_default();
            backend.weight = u32::try_from(weight).map_err(|error| error.to_string())?;
        }
    }
    let document = Document::from(route);
    let routes = layout::routes([&document], state.backends, state.prefix);
    routes.iter().try_for_each(|route| prove(route, state, targets))?;
    let mut names = targets.routes.iter().map(|target| &target.group.route);
    if let Some(name) = names.find(|name| !routes.iter().any(|route| route.name() == **name)) {
        return Err(format!("{name} is not served; `lodesman check` says why"));
    }
    Ok(Draft { document, routes, removed_rules: Vec::new(), sets_pin: false })
}

/// Warns of the rules that the order leaves alone, though they lead to a Service that it is about.
pub(super) fn left_alone(route: &Route, targets: &Targets) -> Vec<String> {
    let warnings = route.rules.iter().enumerate().filter_map(|(index, rule)| {
        let name = rule_name(index, rule);
        let serving = rule.backends.iter().filter(|backend| backend.weight > 0);
        let mut serving = serving.filter_map(|backend| local_service(route, backend));
        if members(route, rule).is_none() {
            return serving.any(|service| targets.holds(service)).then(|| unsuited(&name));
        }
        let service = serving.find(|service| targets.withdraws(service))?;
        Some(format!("{name} still leads to {service}; if it is for testers, remove it"))
    });
    warnings.collect()
}

pub(super) fn edits(before: &Route, after: &Route) -> Vec<RuleEdit> {
    let weights = |rule: &Rule| {
        let weight =
            |it: &BackendRef| Weight { service: it.target.name.clone(), weight: it.weight };
        rule.backends.iter().map(weight).collect()
    };
    let pairs = before.rules.iter().zip(&after.rules).enumerate();
    let edits = pairs.filter(|(_, (before, after))| before != after).map(|(index, (old, new))| {
        let model = |added: &BackendRef| {
            let listed = old.backends.iter().enumerate().rev();
            let alike =
                listed.filter(|(_, it)| it.port == added.port && it.filters == added.filters);
            alike.max_by_key(|(_, it)| it.weight).map_or(0, |(position, _)| position)
        };
        let models = new.backends.iter().skip(old.backends.len()).map(model).collect();
        let rule = rule_name(index, old);
        RuleEdit { rule, before: weights(old), after: weights(new), index, models }
    });
    edits.collect()
}

impl RuleEdit {
    /// Makes the change in `spec.rules` as the API server has it, so that fields which Lodesman does
    /// not know are kept. `None` means that those are not the rules that the plan was made from.
    pub fn apply(&self, rules: &mut Value) -> Option<()> {
        let backends = rules.get_mut(self.index)?.get_mut("backendRefs")?.as_array_mut()?;
        (backends.len() == self.before.len()).then_some(())?;
        for &model in &self.models {
            backends.push(backends.get(model)?.clone());
        }
        for (backend, Weight { service, weight }) in backends.iter_mut().zip(&self.after) {
            let fields = backend.as_object_mut()?;
            fields.insert("name".into(), service.to_string().into());
            fields.insert("weight".into(), (*weight).into());
        }
        Some(())
    }
}
