//! Shows the progress of `release run`. Finished steps go to stdout. The reason for a wait goes to
//! stderr, and so does a progress bar if that is a terminal.

use std::{
    collections::HashSet,
    io::{self, Write},
    mem::discriminant,
    time::{Duration, Instant},
};

use indicatif::ProgressBar;
use lodesman_objects::printable;
use lodesman_release::{Finding, PROMOTION_REQUESTS, Progress, Run, Terms};
use lodesman_route::figures::Tally;

use super::change;
use crate::output::{self, BOLD, DIM, GREEN, RED};

/// The same reason to wait is printed again only this often.
const REMINDER: Duration = Duration::from_secs(30);

pub struct RunDisplay<'a, S> {
    /// Print everything to stderr, because stdout is reserved for the JSON result.
    pub uses_stderr: bool,
    run: &'a Run<'a, S>,
    indent: &'static str,
    /// How much of the step's interval has been watched. `None` while no bar is shown.
    bar: Option<ProgressBar>,
    step_began: Instant,
    warned: HashSet<String>,
    last_reason: Option<(Finding, Instant)>,
}

impl<'a, S> RunDisplay<'a, S> {
    pub fn new(run: &'a Run<'a, S>, indent: &'static str) -> Self {
        Self {
            uses_stderr: false,
            run,
            indent,
            bar: None,
            step_began: Instant::now(),
            warned: HashSet::new(),
            last_reason: None,
        }
    }

    pub fn introduce(&mut self) {
        let Terms { steps, limits, interval, .. } = &self.run.terms;
        let steps: Vec<_> = steps.iter().map(ToString::to_string).collect();
        let requests = match limits.min_requests {
            Some(count) => format!(" and {}", output::count(count as usize, "request")),
            None => format!(", and a promotion needs {PROMOTION_REQUESTS} requests"),
        };
        let limits = [
            limits.max_error_rate.map(|rate| format!("{}% errors", (rate * 1e6).round() / 1e4)),
            limits.max_p99.map(|limit| format!("a p99 of {limit:?}")),
        ];
        let limits: String =
            limits.iter().flatten().map(|it| format!(", nor exceed {it}")).collect();
        self.say(&format!(
            "{indent}Releasing {BOLD}{}{BOLD:#} at {}. Each step takes {interval:?}{requests}.\n\
             {indent}It may not do worse than the stable version{limits}.\n",
            printable(&self.run.service),
            steps.join(", "),
            indent = self.indent,
        ));
    }

    pub fn show(&mut self, progress: Progress) {
        let (indent, count) = (self.indent, self.run.terms.steps.len());
        let name = |step: usize| format!("Step {} of {count}", step + 1);
        let text = match progress {
            Progress::Watching { step, watched, tallies, finding, stable } => {
                return self.watch(&name(step), watched, &tallies.new, finding, stable);
            }
            Progress::Warning(warning) => return self.warn(warning),
            Progress::Note(note) => format!("{indent}Note: {}\n", printable(note)),
            Progress::Resumed { step } => {
                format!("{indent}Resuming an earlier run, at step {}.\n", step + 1)
            }
            Progress::Passed { step, tallies, stable } => format!(
                "{indent}  {GREEN}{} passed{GREEN:#}: {} {DIM}({}: {}){DIM:#}\n",
                name(step),
                figures(&tallies.new),
                printable(stable),
                figures(&tallies.stable)
            ),
            Progress::Failed { step, evidence, .. } => {
                format!("{indent}  {RED}{} failed{RED:#}: {}\n", name(step), printable(evidence))
            }
            Progress::Written(plan) => {
                (self.step_began, self.last_reason) = (Instant::now(), None);
                plan.warnings.iter().for_each(|warning| self.warn(warning));
                let remarks = change::remarks(plan, &format!("{indent}  "));
                format!(
                    "{indent}{BOLD}{}{BOLD:#}: {}\n{remarks}",
                    plan.result.key,
                    printable(&plan.summary)
                )
            }
        };
        self.say(&text);
    }

    /// Prints some lines. A failed write is ignored, because a closed stdout must not stop a
    /// release halfway.
    pub fn say(&mut self, text: &str) {
        self.clear();
        match self.uses_stderr {
            true => drop(write!(anstream::stderr(), "{text}")),
            false => drop(output::print(text)),
        }
    }

    /// Erases the progress bar, so that a line can be printed. The next update draws it again.
    pub fn clear(&mut self) {
        self.bar = None;
    }

    fn warn(&mut self, warning: &str) {
        if self.warned.insert(warning.into()) {
            self.clear();
            output::warning(warning);
        }
    }

    fn watch(
        &mut self,
        step: &str,
        watched: Duration,
        tally: &Tally,
        finding: Option<&Finding>,
        stable: &str,
    ) {
        let (indent, terms, age) = (self.indent, &self.run.terms, self.step_began.elapsed());
        let is_due = |finding: &&Finding| match finding {
            Finding::SlowSpell(_) | Finding::Rollout(_) => true,
            Finding::Blind(_) => age >= terms.interval.min(Duration::from_secs(2)),
            _ => age >= terms.interval,
        };
        if let Some(finding) = finding.filter(is_due)
            && (self.last_reason.as_ref())
                .is_none_or(|(last, at)| !is_same_reason(last, finding) || at.elapsed() >= REMINDER)
        {
            self.clear();
            self.last_reason = Some((finding.clone(), Instant::now()));
            let left = terms.deadline.saturating_sub(age).as_secs();
            drop(writeln!(
                io::stderr(),
                "{indent}  {step} is waiting, for up to {left}s more: {}",
                printable(&finding.describe(stable))
            ));
        }
        let bar = self.bar.get_or_insert_with(|| {
            let length = terms.interval.as_millis() as u64;
            output::progress_bar(length, "{prefix} {bar:12} {wide_msg}")
                .with_prefix(format!("{indent}  {step}"))
        });
        bar.set_position(watched.min(terms.interval).as_millis() as u64);
        bar.set_message(figures(tally));
    }
}

/// Whether two findings are the same reason to wait. Their counts change all the time, so only
/// their kinds are compared. But a new cause of missing figures is worth printing.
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
    let others = [(tally.client_errors, "4xx"), (tally.retried, "retried")];
    let others = others.iter().filter(|(count, _)| *count > 0);
    format!(
        "{}, {}{}{}",
        output::count(requests, "request"),
        output::count(errors, "error"),
        others.map(|(count, what)| format!(", {count} {what}")).collect::<String>(),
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
