//! Turns an order into the annotations that carry it out, or says why no annotations can.
//!
//! `state` reads the Ingress as it is. `target` works out the share that each Service should get on
//! each route. `draft` finds weights for those shares and checks them with the real router, and
//! `capacity` checks that the Services have pods for them.

mod capacity;
mod draft;
mod leftovers;
mod state;
mod target;

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use lodesman_objects::{Ingress, Name};
use serde::Serialize;

use self::state::unreadable;
use self::target::Targets;
pub(crate) use self::{leftovers::leftovers, state::State};
use crate::{
    Percent, Survey, layout, pods,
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

/// Plans changes to one Ingress. It is pure: the time and the new revision are given to it.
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

/// An edit of an Ingress that is ready to be written, with what to tell the user about it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// What happens, in a few words.
    pub summary: String,
    /// The annotations that change, apart from the record.
    pub edits: Vec<Edit>,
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
    /// The Ingress as it will be.
    #[serde(skip)]
    pub result: Arc<Ingress>,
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
        let stored = self.survey.ingress(self.ingress)?;
        let (ingress, faults) = self.without_faults(&stored.ingress, order);
        let planned = State::read(&ingress, self.survey, self.prefix)
            .and_then(|state| self.plan_from(&state, order, &stored.ingress));
        let mut plan =
            planned.map_err(|cause| format!("Ingress {}: {cause}", stored.ingress.key))?;
        plan.warnings.extend(faults);
        plan.warnings.extend(stored.owner.map(|owner| {
            format!("{owner} owns this Ingress, and may revert the edit; have it ignore the annotations that change")
        }));
        Ok(plan)
    }

    /// Drops release annotations that cannot be read, if the order is a rollback that replaces them
    /// altogether. A typo must not block such a rollback.
    fn without_faults(&self, stored: &Ingress, order: &Order) -> (Ingress, Vec<String>) {
        let (mut ingress, mut warnings) = (stored.clone(), Vec::new());
        if matches!(order, Order::Rollback(Some(to)) if decides_all(stored, to)) {
            for (name, fault) in unreadable(stored, self.prefix) {
                ingress = with(&ingress, &format!("{}/{name}", self.prefix), None);
                warnings.push(format!("`{name}` has a mistake, and is dropped: {fault}"));
            }
        }
        (ingress, warnings)
    }

    fn plan_from(&self, state: &State, order: &Order, stored: &Ingress) -> Result<Plan, String> {
        let targets = Targets::of(order, state)?;
        let mut draft = draft::find(state, &targets)?;
        let mut warnings = Vec::from_iter(state.damage.clone());
        let retired = targets.retired(state);
        let is_idle = retired.is_empty() && edits(stored, &draft.ingress).is_empty();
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
        let edits = edits(stored, &draft.ingress);
        if is_idle && !matches!(order, Order::Step(..) | Order::Pass(_) | Order::Hold(_)) {
            notes.push("it was so already, and no traffic moves".into());
        }
        let text =
            |name| draft.ingress.annotation(&format!("{}/{name}", self.prefix)).unwrap_or_default();
        let mut record = state.record.clone();
        record.revision = self.revision.clone();
        record.seal = record::seal(text("service-weight"), text("service-match"));
        targets.enter_in(&mut record.releases);
        record.runs.retain(|step| !targets.holds(&step.service));
        record.promoted.retain(|service, _| state.groups_of(service).is_ok());
        self.enter_builds(order, &mut record);
        record.mark(self.now, targets.mark.clone(), self.cause);
        Ok(Plan {
            retired,
            summary: targets.summary,
            edits,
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
            result: Arc::new(with(&draft.ingress, record::ANNOTATION, Some(Record::text(record)))),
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

/// Whether sending everything to `service` settles the share of every Service of the Ingress.
fn decides_all(ingress: &Ingress, service: &Name) -> bool {
    let groups = layout::groups(ingress);
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    let mut listed = paths.filter_map(|path| Some(&path.backend.as_ref()?.service));
    groups.iter().all(|group| group.members.contains(service))
        && listed.all(|name| groups.iter().any(|group| group.members.contains(name)))
}

fn with(ingress: &Ingress, name: &str, value: Option<String>) -> Ingress {
    let mut annotations: BTreeMap<_, _> = ingress.annotations.iter().cloned().collect();
    annotations.remove(name);
    annotations.extend(value.map(|value| (name.into(), value.into())));
    Ingress { annotations: annotations.into_iter().collect(), ..ingress.clone() }
}

fn edits(before: &Ingress, after: &Ingress) -> Vec<Edit> {
    let names: BTreeMap<_, _> =
        before.annotations.iter().chain(&after.annotations).cloned().collect();
    let edits = names.into_keys().map(|annotation| {
        let [before, after] =
            [before, after].map(|each| each.annotation(&annotation).map(Name::from));
        Edit { annotation, before, after }
    });
    edits.filter(|edit| edit.before != edit.after).collect()
}
