//! Turns an order into the edit that carries it out, or says why no edit can.
//!
//! `state` reads the document as it is, and `newcomers` adds the order's Services to a route that
//! lacks them. `target` works out the share that each Service should get on each route. `draft` finds
//! an Ingress's annotations for those shares and `backend_refs` a route's weights, and both check them
//! with the real router. `capacity` checks that the Services have pods for them.

mod backend_refs;
mod capacity;
mod draft;
mod leftovers;
mod newcomers;
mod state;
mod target;

use std::collections::BTreeMap;

use jiff::Timestamp;
use lodesman_objects::Name;
use serde::Serialize;

pub use self::backend_refs::{RuleEdit, Weight};
use self::state::unreadable;
use self::target::Targets;
pub(crate) use self::{leftovers::leftovers, state::State};
use crate::{
    Document, Percent, Survey, layout, pods,
    record::{self, Record, Step},
};

/// A change to a release, as the user or a run asks for it.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// Gives these Services these shares. The stable Service gets the rest.
    Shift(Vec<(Name, Percent)>),
    /// A shift that `release run` can resume from.
    Step(Name, Percent),
    /// Records that a run has passed its last step. No traffic moves.
    Pass(Name),
    /// Records that a run has stopped without a rollback. No traffic moves.
    Hold(Name),
    /// Sends every request to this Service, which becomes the stable one.
    Promote(Name),
    /// Sends every request back to this Service, or to the stable one if none is named.
    Rollback(Option<Name>),
    /// Rolls back only the routes that list this Service, and leaves other releases of the Ingress
    /// alone.
    Withdraw(Name),
}

impl Order {
    /// The Services that the order names.
    pub fn services(&self) -> Vec<Name> {
        match self {
            Self::Shift(shares) => shares.iter().map(|(service, _)| service.clone()).collect(),
            Self::Rollback(service) => Vec::from_iter(service.clone()),
            Self::Step(service, _)
            | Self::Pass(service)
            | Self::Hold(service)
            | Self::Promote(service)
            | Self::Withdraw(service) => vec![service.clone()],
        }
    }
}

/// Plans changes to one document. It is pure: the time and the new revision are given to it.
pub struct Planner<'a> {
    pub survey: &'a Survey,
    pub ingress: &'a str,
    pub prefix: &'a str,
    /// `--force`: skip the check that each Service has ready endpoints.
    pub is_forced: bool,
    pub now: Timestamp,
    pub revision: String,
    /// Why the order is given, for the record and the Event.
    pub cause: Option<&'a str>,
}

/// An edit of a document that is ready to be written, with what to tell the user about it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// What happens, in a few words.
    pub summary: String,
    /// The annotations that change, apart from the record.
    pub edits: Vec<Edit>,
    /// The rules of an HTTPRoute or a GRPCRoute that change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule_edits: Vec<RuleEdit>,
    pub removed_rules: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub revision: String,
    /// The reason of the Event that announces the change.
    #[serde(skip)]
    pub reason: &'static str,
    /// Why the order was given, for the Event.
    #[serde(skip)]
    pub cause: Option<String>,
    /// The Services that a promotion takes the traffic from.
    #[serde(skip)]
    pub retired: Vec<Name>,
    /// The document as it will be.
    #[serde(skip)]
    pub result: Document,
}

/// The change to one annotation. `None` means that it is absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edit {
    pub annotation: Name,
    pub before: Option<Name>,
    pub after: Option<Name>,
}

impl Planner<'_> {
    pub fn plan(&self, order: &Order) -> Result<Plan, String> {
        let stored = self.survey.find(self.ingress)?;
        let (document, faults) = self.without_faults(&stored.document, order);
        let planned = State::read(&document, self.survey, self.prefix, &order.services())
            .and_then(|state| self.plan_from(&state, order, &stored.document));
        let mut plan = planned.map_err(|cause| format!("{}: {cause}", stored.document))?;
        plan.warnings.extend(faults);
        let kind = document.kind();
        let fields = if document.as_route().is_some() { "backendRefs" } else { "annotations" };
        plan.warnings.extend(stored.owner.map(|owner| {
            format!("{owner} owns this {kind}, and may revert the edit; have it ignore the {fields} that change")
        }));
        Ok(plan)
    }

    /// Drops release annotations that cannot be read, if the order is a rollback that replaces them
    /// altogether. A typo must not block such a rollback.
    fn without_faults(&self, stored: &Document, order: &Order) -> (Document, Vec<String>) {
        let (mut document, mut warnings) = (stored.clone(), Vec::new());
        if matches!(order, Order::Rollback(Some(to)) if decides_all(stored, to)) {
            for (name, fault) in unreadable(stored, self.prefix) {
                document = document.with(&format!("{}/{name}", self.prefix), None);
                warnings.push(format!("`{name}` has a mistake, and is dropped: {fault}"));
            }
        }
        (document, warnings)
    }

    fn plan_from(&self, state: &State, order: &Order, stored: &Document) -> Result<Plan, String> {
        let targets = Targets::of(order, state)?;
        let mut draft = match stored.as_route().zip(state.document.as_route()) {
            Some(routes) => backend_refs::draft(routes.into(), state, &targets)?,
            None => draft::find(state, &targets)?,
        };
        let (mut warnings, mut rule_edits) = (Vec::from_iter(state.damage.clone()), Vec::new());
        if let Some((before, after)) = stored.as_route().zip(draft.document.as_route()) {
            warnings.extend(backend_refs::left_alone(after, &targets));
            rule_edits = backend_refs::edits(before, after);
        }
        let retired = targets.retired(state);
        let is_idle = retired.is_empty()
            && rule_edits.is_empty()
            && edits(stored, &draft.document).is_empty();
        if let Order::Promote(service) = order {
            warnings.extend(draft::pin(&mut draft, state, &targets).err());
            let rollout = pods::rollout(self.survey.pods_of(service).unwrap_or_default());
            warnings.extend(
                rollout.map(|state| format!("the rollout of {service} is not finished: {state}")),
            );
        }
        if !self.is_forced {
            warnings.extend(capacity::check(state, &targets, &draft.routes)?);
        }
        let mut notes = targets.notes.clone();
        if draft.sets_pin {
            notes.push("`lodesman/match-mode` is now `pin`, so that whoever matches a rule keeps that version".into());
        }
        let edits = edits(stored, &draft.document);
        if is_idle && !matches!(order, Order::Step(..) | Order::Pass(_) | Order::Hold(_)) {
            notes.push("it was so already, and no traffic moves".into());
        }
        let mut record = state.record.clone();
        record.revision = self.revision.clone();
        record.seal = record::seal(&draft.document, self.prefix);
        targets.enter_in(&mut record.releases);
        record.runs.retain(|step| !targets.holds(&step.service));
        record.promoted.retain(|service, _| state.groups_of(service).is_ok());
        self.enter_builds(order, &mut record);
        record.mark(self.now, targets.mark.clone(), self.cause);
        Ok(Plan {
            retired,
            summary: targets.summary,
            edits,
            rule_edits,
            removed_rules: draft.removed_rules,
            notes,
            warnings,
            revision: self.revision.clone(),
            reason: match order {
                Order::Shift(_) | Order::Step(..) => "ReleaseShifted",
                Order::Pass(_) => "ReleasePassed",
                Order::Hold(_) => "ReleaseStopped",
                Order::Promote(_) => "ReleasePromoted",
                Order::Rollback(_) | Order::Withdraw(_) => "ReleaseRolledBack",
            },
            cause: self.cause.map(Into::into),
            result: draft.document.with(record::ANNOTATION, Some(Record::text(record))),
        })
    }

    /// Notes which pods a step or a promotion was made with.
    fn enter_builds(&self, order: &Order, record: &mut Record) {
        let pods_of = |service: &Name| self.survey.pods_of(service).ok();
        match order {
            Order::Step(service, share) => record.runs.push(Step {
                service: service.clone(),
                share: *share,
                builds: pods_of(service).map(pods::ready_builds),
                has_passed: false,
            }),
            Order::Pass(service) => {
                let own = record.runs.iter_mut().filter(|step| step.service == *service);
                own.for_each(|step| step.has_passed = true);
            }
            Order::Promote(service) => {
                match pods_of(service).map(pods::ready_builds).filter(|it| !it.is_empty()) {
                    Some(builds) => record.promoted.insert(service.clone(), builds),
                    None => record.promoted.remove(service),
                };
            }
            _ => {}
        }
    }
}

impl Plan {
    /// Every annotation to write, the record too. `None` removes one.
    pub fn annotations(&self) -> BTreeMap<&str, Option<&str>> {
        let names = self.edits.iter().map(|edit| &*edit.annotation).chain([record::ANNOTATION]);
        names.map(|name| (name, self.result.annotation(name))).collect()
    }
}

/// Whether sending everything to `service` settles the share of every Service of the document.
fn decides_all(document: &Document, service: &Name) -> bool {
    let (groups, mut listed) = (layout::groups(document), document.services().into_iter());
    groups.iter().all(|group| group.members.contains(service))
        && listed.all(|name| groups.iter().any(|group| group.members.contains(name)))
}

fn edits(before: &Document, after: &Document) -> Vec<Edit> {
    let names: BTreeMap<_, _> =
        before.annotations().iter().chain(after.annotations()).cloned().collect();
    let edits = names.into_keys().map(|annotation| {
        let [before, after] =
            [before, after].map(|each| each.annotation(&annotation).map(Name::from));
        Edit { annotation, before, after }
    });
    edits.filter(|edit| edit.before != edit.after).collect()
}
