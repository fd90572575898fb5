//! The text that `release status` prints for a Deployment.

use lodesman_objects::{printable, some_of};
use lodesman_release::{AttemptStatus, DeploymentStatus, Mark, canary::Phase};

use super::table::{IDLE_NOTE, revisions, warnings};
use crate::output::{BOLD, DIM, GREEN, RED, YELLOW};

pub(super) fn render(status: &DeploymentStatus, has_figures: bool) -> String {
    let DeploymentStatus { namespace, deployment, routes, versions, .. } = status;
    let routes =
        if routes.is_empty() { String::new() } else { format!("  {}", some_of(routes.iter(), 3)) };
    let mut text = format!(
        "{BOLD}{}{BOLD:#}  (Deployment){}\n",
        printable(&format!("{namespace}/{deployment}")),
        printable(&routes)
    );
    match &status.latest {
        None => text += "  No release yet: the next change of its pod template starts one.\n",
        Some(latest) => {
            text += &format!("  {}{}\n", headline(latest), progress(latest));
            text.extend(
                latest.waiting.iter().map(|why| format!("  Waiting: {}\n", printable(why))),
            );
            if !versions.is_empty() {
                text += &revisions(versions);
            }
            if status.is_idle && has_figures {
                text += &format!("  {DIM}{IDLE_NOTE}{DIM:#}\n");
            }
            text.extend(latest.marks.iter().map(|each| mark(each, "  ")));
        }
    }
    if !status.history.is_empty() {
        text += &format!("  {DIM}Earlier releases:{DIM:#}\n");
    }
    for attempt in status.history.iter().rev() {
        text += &format!("    {}\n", headline(attempt));
        // A failure may be followed by the mark of the revert, which has no evidence.
        let failure = attempt.marks.iter().rfind(|mark| mark.what.starts_with("failed"));
        text.extend(failure.or(attempt.marks.last()).map(|each| mark(each, "      ")));
    }
    text + &warnings(&status.findings, "  ") + &warnings(&status.warnings, "  ") + "\n"
}

fn headline(AttemptStatus { revision, number, images, phase, .. }: &AttemptStatus) -> String {
    let style = match phase {
        Phase::Failed | Phase::Blocked => RED,
        Phase::Passed | Phase::Promoting => GREEN,
        Phase::Awaiting | Phase::Undecided | Phase::Skipped => YELLOW,
        Phase::Starting | Phase::Judging | Phase::Withdrawn => BOLD,
    };
    let what = format!("{revision} (revision {number}, {})", images.join(", "));
    format!("{}: {style}{phase}{style:#}", printable(&what))
}

fn progress(attempt: &AttemptStatus) -> String {
    let AttemptStatus { phase, step, step_percents, share_percent, .. } = attempt;
    if !phase.has_share() || *phase == Phase::Promoting {
        return String::new();
    }
    let wanted = step_percents.get(step - 1).filter(|_| attempt.is_capped);
    let cap = wanted.map(|it| format!(" ({it}% is capped, as too few pods are new)"));
    format!(
        ", step {step} of {} at {share_percent}%{}",
        step_percents.len(),
        cap.unwrap_or_default()
    )
}

fn mark(Mark { at, what, cause }: &Mark, indent: &str) -> String {
    let because = cause.as_ref().map(|cause| format!("{indent}  {}\n", printable(cause)));
    format!("{indent}{DIM}{at:.0}{DIM:#}  {}\n{}", printable(what), because.unwrap_or_default())
}
