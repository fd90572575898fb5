//! What `check` says about each object of Gateway API. It follows from the status that the
//! controller would write, so the two agree.

use std::collections::{BTreeMap, BTreeSet};

use lodesman_compile::{Condition, ListenerStatus, Router, StatusBody};
use lodesman_objects::{Key, Kind, Name, ObjectRef, Report, Severity, gateway::ParentRef};
use serde::Serialize;

/// One object of Gateway API, and how much of it is served.
#[derive(Serialize)]
pub struct GatewayResult {
    pub kind: Kind,
    /// `None` for a GatewayClass.
    pub namespace: Option<Name>,
    pub name: Name,
    pub verdict: Acceptance,
    /// The conditions that show a problem.
    pub conditions: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Acceptance {
    /// It belongs to another controller, or nothing of ours uses it.
    Ignored,
    Accepted,
    /// It is accepted, but some listener, parent, rule or reference is not valid.
    Degraded,
    Refused,
}

/// A condition of an object's status.
#[derive(Serialize)]
pub struct Problem {
    /// The listener or the parent that the condition is about, unless that is the object itself.
    pub of: Option<String>,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub reason: &'static str,
    pub message: String,
}

/// The worst come last.
pub(super) fn results(reports: &[Report], router: &Router) -> Vec<GatewayResult> {
    let errors = reports.iter().filter(|report| report.severity == Severity::Error);
    let faulty: BTreeSet<_> = (errors.filter_map(|report| report.object.as_ref()))
        .filter(|object| Kind::GATEWAY.contains(&object.kind))
        .collect();
    // An object with an error that the router does not know was too invalid to be read.
    let mut all: BTreeMap<_, _> =
        faulty.iter().map(|&object| (object.clone(), (Acceptance::Refused, Vec::new()))).collect();
    for object in router.gateway_objects() {
        let judged = match router.status(&object) {
            Some(status) => judge(&object.key, &status.body, faulty.contains(&object)),
            None => (Acceptance::Ignored, Vec::new()),
        };
        all.insert(object, judged);
    }
    let result = |(ObjectRef { kind, key }, (verdict, conditions))| {
        let namespace = kind.is_namespaced().then_some(key.namespace);
        GatewayResult { kind, namespace, name: key.name, verdict, conditions }
    };
    let mut results: Vec<_> = all.into_iter().map(result).collect();
    results.sort_by_key(|result| result.verdict);
    results
}

fn judge(key: &Key, status: &StatusBody, has_error: bool) -> (Acceptance, Vec<Problem>) {
    let of_parent =
        |ParentRef { target, .. }: &ParentRef| format!("{} {}", target.kind, target.key(key));
    let (own, listeners): (Vec<(_, &[Condition])>, &[ListenerStatus]) = match status {
        StatusBody::Class { conditions, .. } => (vec![(None, conditions)], &[]),
        StatusBody::Gateway { conditions, listeners, .. }
        | StatusBody::ListenerSet { conditions, listeners } => {
            (vec![(None, conditions)], listeners)
        }
        StatusBody::Route { parents } | StatusBody::Policy { ancestors: parents } => {
            (parents.iter().map(|(parent, all)| (Some(of_parent(parent)), &all[..])).collect(), &[])
        }
    };
    let has_status = !own.is_empty();
    let is_accepted = own.iter().flat_map(|it| it.1).any(|it| it.kind == "Accepted" && it.is_true);
    let listeners =
        listeners.iter().map(|it| (Some(format!("listener {}", it.name)), &it.conditions[..]));
    let mut problems = Vec::new();
    for (of, conditions) in own.into_iter().chain(listeners) {
        problems.extend(conditions.iter().filter(|it| is_problem(it)).map(|it| Problem {
            of: of.clone(),
            kind: it.kind,
            reason: it.reason,
            message: it.message.to_string(),
        }));
    }
    let verdict = match is_accepted {
        true if problems.is_empty() && !has_error => Acceptance::Accepted,
        true => Acceptance::Degraded,
        false if has_status || has_error => Acceptance::Refused,
        false => Acceptance::Ignored,
    };
    (verdict, problems)
}

/// `Programmed` is left out. It only repeats these, or waits for an address that `check` does not
/// ask for.
fn is_problem(condition: &Condition) -> bool {
    match condition.kind {
        "Accepted" | "ResolvedRefs" => !condition.is_true,
        "Conflicted" | "PartiallyInvalid" => condition.is_true,
        _ => false,
    }
}
