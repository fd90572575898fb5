//! Works out from the record how a run ended, when its job does not say.
//!
//! A leader may die after it has rolled a version back, and before it has written the ending. The
//! next leader must not take that for a run that has yet to begin.

use lodesman_objects::Name;

use crate::{
    Document, Ending, Survey,
    plan::State,
    record::{self, Mark, Phase, Record},
};

/// How the run of `service` has ended since the mark of the time `last_mark`, if it has.
pub(super) fn ending_since(
    survey: &Survey,
    ingress: &str,
    service: &Name,
    prefix: &str,
    last_mark: Option<jiff::Timestamp>,
) -> Option<Ending> {
    // The state's record leaves out the runs whose weights someone has changed by hand.
    let state = survey.find(ingress).and_then(|it| State::read(&it.document, survey, prefix, &[]));
    let state = match state {
        Ok(state) => state,
        Err(cause) => return Some(Ending::Stopped(cause)),
    };
    let record = &state.record;
    let edited = || {
        let cause = format!(
            "the share of {service} was changed while no release controller watched it, so the run stops and leaves it as it is"
        );
        let groups = state.groups_of(service).unwrap_or_default();
        match groups.iter().any(|group| state.share(group, service) > 0.0) {
            true => Ending::Stopped(cause),
            false => Ending::Refused(cause),
        }
    };
    if record.marks.is_empty() && last_mark.is_some() {
        return Some(edited());
    }
    let known = record.marks.iter().rposition(|mark| Some(mark.at) == last_mark);
    let marks = &record.marks[known.map_or(0, |at| at + 1)..];
    // The record keeps only a few marks, so other releases may have pushed this run's marks out.
    let may_lack_marks = known.is_none() && marks.len() >= record::MARK_LIMIT;
    let own = marks.iter().rfind(|mark| is_about(mark, service));
    let release = record.releases.iter().rfind(|release| release.to.contains(service));
    let Some(step) = record.runs.iter().find(|step| step.service == *service) else {
        let rollback = rollback_among(marks, service);
        return match release.map(|release| release.phase) {
            Some(Phase::RolledBack) if rollback.is_some() || own.is_some() || may_lack_marks => {
                Some(rolled_back(rollback, service))
            }
            Some(Phase::Promoted) if own.is_some() || may_lack_marks => Some(Ending::Promoted),
            // The share was set by hand, or taken back because the Service's pods had changed.
            _ => (own.is_some() || may_lack_marks).then(edited),
        };
    };
    match own? {
        Mark { cause: Some(cause), .. } => Some(Ending::Stopped(cause.clone())),
        _ => step.has_passed.then_some(Ending::Passed),
    }
}

/// The document's latest release: its new Service, and how it stands in the terms of a run's ending.
pub fn last_ending(document: &Document) -> Result<Option<(Name, Ending)>, String> {
    let record = Record::of(document).map_err(|cause| cause.to_string())?;
    Ok(record.releases.last().and_then(|release| {
        let service = release.to.first()?;
        let has_passed = record.runs.iter().any(|step| step.service == *service && step.has_passed);
        let ending = match release.phase {
            Phase::Promoted => Ending::Promoted,
            Phase::RolledBack => rolled_back(rollback_among(&record.marks, service), service),
            Phase::Shifting if has_passed => Ending::Passed,
            Phase::Shifting => Ending::Stopped(format!(
                "the release of {service} is not finished, and the release controller has no job for it"
            )),
        };
        Some((service.clone(), ending))
    }))
}

/// Whether the mark is of a step, a shift, a pass, a stop or a promotion of the Service.
fn is_about(mark: &Mark, service: &str) -> bool {
    mark.what.split(", ").any(|part| part.split_once(' ').is_some_and(|(name, _)| name == service))
}

/// The first rollback after the Service's last mark.
fn rollback_among<'m>(marks: &'m [Mark], service: &str) -> Option<&'m Mark> {
    let since = marks.iter().rposition(|mark| is_about(mark, service)).unwrap_or(0);
    marks[since..].iter().find(|mark| mark.what.starts_with("back to "))
}

fn rolled_back(mark: Option<&Mark>, service: &str) -> Ending {
    let cause = mark.and_then(|mark| mark.cause.clone());
    Ending::RolledBack(cause.unwrap_or_else(|| format!("{service} was rolled back")))
}
