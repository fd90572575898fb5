//! Shows a run as it goes: what has happened on stdout, and what it waits for on stderr.

use std::{
    collections::HashSet,
    io::{self, IsTerminal, Write},
    mem::discriminant,
    time::{Duration, Instant},
};

use lodesman_objects::printable;
use lodesman_release::{Finding, Progress, Run, Verdict};
use lodesman_routing::figures::Tally;

use super::change;
use crate::output::{self, BOLD, DIM, GREEN, RED};

const BAR_WIDTH: usize = 12;
/// Away from a terminal, the same reason to wait is repeated only this often.
const REMINDER: Duration = Duration::from_secs(30);

pub struct Display<'a, S> {
    run: &'a Run<'a, S>,
    indent: &'static str,
    is_live: bool,
    step_began: Instant,
    warned: HashSet<String>,
    last_reason: Option<(Finding, Instant)>,
}

impl<'a, S> Display<'a, S> {
    pub fn new(run: &'a Run<'a, S>, indent: &'static str) -> Self {
        let is_live = io::stderr().is_terminal();
        Self {
            run,
            indent,
            is_live,
            step_began: Instant::now(),
            warned: HashSet::new(),
            last_reason: None,
        }
    }

    pub fn introduction(&self) -> String {
        let Run { service, steps, limits, pace, .. } = self.run;
        let steps: Vec<_> = steps.iter().map(ToString::to_string).collect();
        let p99 =
            limits.max_p99.map(|limit| format!(" and a p99 of {limit:?}")).unwrap_or_default();
        format!(
            "{indent}Releasing {BOLD}{}{BOLD:#} at {}. Each step takes {:?} and {}, and allows {}% errors{p99}.\n",
            printable(service),
            steps.join(", "),
            pace.interval,
            output::count(limits.min_requests as usize, "request"),
            (limits.max_error_rate * 1e6).round() / 1e4,
            indent = self.indent,
        )
    }

    pub fn show(&mut self, progress: Progress) {
        let (indent, name) =
            (self.indent, |step: usize| format!("Step {} of {}", step + 1, self.run.steps.len()));
        let text = match progress {
            Progress::Watching { step, watched, tally, verdict } => {
                return self.watch(&name(step), watched, tally, verdict);
            }
            Progress::Resumed { step } => {
                format!("{indent}Resuming an earlier run, at step {}.\n", step + 1)
            }
            Progress::Passed { step, tally } => {
                format!("{indent}  {GREEN}{} passed{GREEN:#}: {}\n", name(step), figures(tally))
            }
            Progress::Failed { step, evidence } => {
                format!("{indent}  {RED}{} failed{RED:#}: {}\n", name(step), printable(evidence))
            }
            Progress::Written(plan) => {
                self.clear();
                (self.step_began, self.last_reason) = (Instant::now(), None);
                let fresh =
                    plan.warnings.iter().filter(|warning| self.warned.insert(warning.to_string()));
                fresh.for_each(|warning| output::warning(warning));
                let remarks = change::remarks(plan, &format!("{indent}  "));
                format!(
                    "{indent}{BOLD}{}{BOLD:#}: {}\n{remarks}",
                    plan.result.key,
                    printable(&plan.summary)
                )
            }
        };
        self.clear();
        // A closed stdout must not strand a release halfway.
        drop(output::print(&text));
    }

    pub fn clear(&self) {
        if self.is_live {
            drop(write!(io::stderr(), "\r\x1b[K"));
        }
    }

    fn watch(&mut self, step: &str, watched: Duration, tally: &Tally, verdict: &Verdict) {
        let (indent, pace, age) = (self.indent, self.run.pace, self.step_began.elapsed());
        if let Verdict::Unsure(finding) = verdict
            && (age >= pace.interval
                || matches!(finding, Finding::Blind(_)) && age >= Duration::from_secs(2))
            && (self.last_reason.as_ref())
                .is_none_or(|(last, at)| !is_same_reason(last, finding) || at.elapsed() >= REMINDER)
        {
            self.clear();
            self.last_reason = Some((finding.clone(), Instant::now()));
            let left = pace.deadline.saturating_sub(age).as_secs();
            drop(writeln!(
                io::stderr(),
                "{indent}  {step} is waiting, for up to {left}s more: {}",
                printable(&finding.to_string())
            ));
        }
        if self.is_live {
            let filled =
                (watched.div_duration_f64(pace.interval).min(1.0) * BAR_WIDTH as f64) as usize;
            let (done, left) = ("█".repeat(filled), "░".repeat(BAR_WIDTH - filled));
            // With wrapping off, a narrow terminal cuts the line instead of scrolling.
            drop(write!(io::stderr(), "\r\x1b[K\x1b[?7l"));
            drop(write!(
                anstream::stderr(),
                "{indent}  {step} {done}{DIM}{left}{DIM:#} {}",
                figures(tally)
            ));
            drop(write!(io::stderr(), "\x1b[?7h"));
        }
    }
}

/// Counts change with every look, but another cause of blindness is news.
fn is_same_reason(one: &Finding, other: &Finding) -> bool {
    match one {
        Finding::Blind(_) => one == other,
        _ => discriminant(one) == discriminant(other),
    }
}

fn figures(tally: &Tally) -> String {
    let p99 =
        tally.latencies.quantile(0.99).map(|p99| format!(", p99 {}", time(p99.as_secs_f64())));
    let [requests, errors] = [tally.requests, tally.errors].map(|count| count as usize);
    format!(
        "{}, {}{}",
        output::count(requests, "request"),
        output::count(errors, "error"),
        p99.unwrap_or_default()
    )
}

pub(super) fn time(seconds: f64) -> String {
    match seconds * 1000.0 {
        milliseconds @ ..10.0 => format!("{milliseconds:.1}ms"),
        milliseconds @ ..1000.0 => format!("{milliseconds:.0}ms"),
        _ => format!("{seconds:.1}s"),
    }
}
