//! The checks that a run makes before it moves any traffic: whether there is anything to release,
//! whether an earlier run can be resumed, and whether the new version could be judged.

use lodesman_route::figures::EDITION;

use super::{RunSettings, scope::Scope};
use crate::{Finding, Reading, Survey, plan::State, pods, replica};

/// What a run finds when it begins.
#[derive(Clone)]
pub(super) struct Opening {
    pub scope: Scope,
    /// The step that an earlier run had reached with the same build.
    pub resumed: Option<usize>,
    /// Why an earlier run, whose share is still in force, is not resumed.
    pub outdated: Option<String>,
}

impl Opening {
    /// `None` when there is nothing to release.
    pub fn read(run: &RunSettings, survey: &Survey) -> Result<Option<Self>, String> {
        let service = &run.service;
        let document = &survey.find(&run.ingress)?.document;
        let in_document = |cause| format!("{document}: {cause}");
        let state = State::read(document, survey, &run.prefix, std::slice::from_ref(service))
            .map_err(in_document)?;
        let scope = Scope::of(&state, service).map_err(in_document)?;
        if scope.stable_services() == [service] {
            return check_nothing_is_due(run, &state, survey).map(|()| None).map_err(in_document);
        }
        let (mut resumed, mut outdated) = (None, None);
        if let Some(reached) = state.record.runs.iter().find(|step| step.service == *service) {
            let pods = survey.pods_of(service)?;
            let is_same = match (&reached.builds, state.record.marks.last()) {
                (Some(builds), _) => *builds == pods::builds(pods),
                (None, mark) => mark.is_none_or(|mark| pods::are_unchanged_since(pods, mark.at)),
            };
            match is_same {
                true => {
                    let step = run.terms.steps.iter().rposition(|step| *step <= reached.share);
                    resumed = Some(step.unwrap_or(0));
                }
                false => {
                    outdated = Some(format!(
                        "an earlier run reached {} with other pods than those of {}, so this one starts from the first step",
                        reached.share,
                        pods::list(&pods::builds(pods))
                    ));
                }
            }
        }
        Ok(Some(Self { scope, resumed, outdated }))
    }
}

/// The Service is the stable one. That is a success only if its pods are those that were promoted.
fn check_nothing_is_due(run: &RunSettings, state: &State, survey: &Survey) -> Result<(), String> {
    let (service, ingress) = (&run.service, &run.ingress);
    if state.groups_of(service)?.iter().any(|group| state.share(group, service) < 1.0) {
        return Err(format!("{service} is the stable Service of the release under way"));
    }
    let pods = survey.pods_of(service)?;
    let promotion = format!("{service} promoted");
    let mark = state.record.marks.iter().rfind(|mark| mark.what == promotion);
    let then = match (state.record.promoted.get(service), mark) {
        (Some(builds), _) if !pods::builds(pods).is_subset(builds) => {
            format!(", with {}", pods::list(builds))
        }
        (None, Some(mark)) if !pods::are_unchanged_since(pods, mark.at) => String::new(),
        _ => return Ok(()),
    };
    Err(format!(
        "{service} already gets every request, but its pods have changed since it was promoted{then}; \
         they now run {}, which was never tried. Deploy that to the idle Service and release it there, \
         or accept it with `lodesman release promote {ingress} {service}`",
        pods::list(&pods::builds(pods))
    ))
}

/// Says why the pods are not ready to be judged, if they are not.
pub(super) fn unfinished_rollout(
    run: &RunSettings,
    survey: &Survey,
) -> Result<Option<String>, String> {
    let state = pods::rollout(survey.pods_of(&run.service)?).filter(|_| !run.is_forced);
    Ok(state.map(|state| format!("{}: {}", run.service, Finding::Rollout(state).describe(""))))
}

/// Succeeds only if every replica that serves the Ingress gives figures to judge by.
pub(super) fn check_replicas(
    run: &RunSettings,
    readings: Result<Vec<Reading>, String>,
) -> Result<Vec<Reading>, String> {
    let (ingress, readings) = (&run.ingress, readings?);
    let replicas = replica::serving(&readings, ingress);
    if replicas.is_empty() {
        return Err(replica::none_found(ingress));
    }
    if let Some(faults) = replica::lagging(&replicas, ingress, |_| true) {
        return Err(faults);
    }
    let is_old = |each: &&&Reading| each.figures.as_ref().is_ok_and(|it| it.edition < EDITION);
    match replicas.iter().find(is_old) {
        Some(old) => Err(format!(
            "the replica {} runs an older Lodesman, which does not count all that a verdict needs; upgrade the controller first",
            old.replica
        )),
        None => Ok(readings),
    }
}
