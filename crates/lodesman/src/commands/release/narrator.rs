//! Tells the user about a run from its first line to its exit status, whether this process or the
//! release controller carries it out.

use anyhow::Error;
use lodesman_cluster::release::ClusterSite;
use lodesman_release::{Ending, Run, job::Entry};

use super::{progress::RunDisplay, report::Report};
use crate::output::{self, Format};

/// The exit status of a run that stopped with the new version still serving.
const STILL_LIVE: u8 = 3;

pub(super) enum Outcome {
    Ended(Ending),
    /// The command stops following for this reason, and leaves the run to the controller.
    Detached(String),
}

pub(super) struct Narrator<'a> {
    pub display: RunDisplay<'a, ClusterSite>,
    run: &'a Run<'a, ClusterSite>,
    report: Report,
}

impl<'a> Narrator<'a> {
    pub fn begin(run: &'a Run<'a, ClusterSite>, format: Format) -> Self {
        let mut display = RunDisplay::new(run, "");
        display.uses_stderr = matches!(format, Format::Json);
        display.introduce();
        let report = Report::new(run.operator.ingress, &run.service, &run.terms.steps);
        Self { display, run, report }
    }

    pub fn tell(&mut self, entry: &Entry) {
        self.report.note(entry);
        self.display.show_entry(entry);
    }

    /// Prints the last lines and the JSON, and returns the exit status.
    pub fn end(mut self, outcome: Outcome) -> u8 {
        self.display.clear();
        let (operator, service) = (&self.run.operator, &self.run.service);
        let (ingress, namespace) = (operator.ingress, &operator.site.namespace);
        let go_back = format!("To go back: lodesman release rollback {ingress} -n {namespace}\n");
        let next_steps = format!(
            "To go on: lodesman release promote {ingress} {service} -n {namespace}\n{go_back}"
        );
        let closing = match &outcome {
            Outcome::Ended(Ending::Promoted | Ending::RolledBack(_) | Ending::Refused(_)) => {
                String::new()
            }
            Outcome::Ended(Ending::Passed) => {
                format!("{service} keeps its share, and is no longer watched.\n{next_steps}")
            }
            Outcome::Ended(Ending::AlreadyPromoted) => {
                format!("{service} already gets every request, so there is nothing to release.\n")
            }
            Outcome::Ended(Ending::Stopped(_)) => {
                format!("{service} is still live, and nobody watches it.\n{next_steps}")
            }
            Outcome::Detached(_) => format!(
                "The run of {service} goes on in the release controller.\n\
                 To follow it: lodesman release status {ingress} -n {namespace} --wait\n{go_back}"
            ),
        };
        let ending = match outcome {
            Outcome::Ended(ending) => ending,
            Outcome::Detached(cause) => Ending::Stopped(cause),
        };
        if let Ending::Refused(cause) | Ending::Stopped(cause) = &ending {
            output::failure(&Error::msg(cause.clone()));
        }
        self.display.say(&closing);
        if self.display.uses_stderr {
            // A failed write must not change the exit status, which tells a pipeline whether the
            // new version is live.
            output::print_json(&self.report.end(&ending))
                .unwrap_or_else(|error| output::failure(&error));
        }
        exit_status(&ending)
    }
}

pub(super) fn exit_status(ending: &Ending) -> u8 {
    match ending {
        Ending::Promoted | Ending::Passed | Ending::AlreadyPromoted => 0,
        Ending::RolledBack(_) | Ending::Refused(_) => 1,
        Ending::Stopped(_) => STILL_LIVE,
    }
}
