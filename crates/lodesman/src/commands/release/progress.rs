//! Shows the progress of `release run`. Finished steps go to stdout. The reason for a wait goes to
//! stderr, and so does a progress bar if that is a terminal.

use std::{
    collections::HashSet,
    io::{self, Write},
    time::{Duration, Instant},
};

use indicatif::ProgressBar;
use lodesman_objects::printable;
use lodesman_release::{
    PROMOTION_REQUESTS, Progress, Run, Terms,
    job::{Entry, Patience, Reason, Watching},
};
use lodesman_route::figures::Tally;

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
    /// How old the step was at some moment, and that moment.
    step_age: (Duration, Instant),
    warned: HashSet<String>,
    /// The kind of the reason to wait that was printed last, and when.
    last_reason: Option<(String, Instant)>,
}

impl<'a, S> RunDisplay<'a, S> {
    pub fn new(run: &'a Run<'a, S>, indent: &'static str) -> Self {
        Self {
            uses_stderr: false,
            run,
            indent,
            bar: None,
            step_age: (Duration::ZERO, Instant::now()),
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
        self.show_entry(&progress.into());
    }

    pub fn show_entry(&mut self, entry: &Entry) {
        let (indent, count) = (self.indent, self.run.terms.steps.len());
        let name = |step: u32| format!("Step {} of {count}", u64::from(step) + 1);
        let text = match entry {
            Entry::Watching(watching) => return self.watch(&name(watching.step), watching),
            Entry::Warning(warning) => return self.warn(warning),
            Entry::Note(note) => format!("{indent}Note: {}\n", printable(note)),
            Entry::Resumed { step } => {
                format!("{indent}Resuming an earlier run, at step {}.\n", u64::from(*step) + 1)
            }
            Entry::Passed { step, tallies, stable } => format!(
                "{indent}  {GREEN}{} passed{GREEN:#}: {} {DIM}({}: {}){DIM:#}\n",
                name(*step),
                figures(&tallies.new),
                printable(stable),
                figures(&tallies.stable)
            ),
            Entry::Failed { step, evidence, .. } => {
                format!("{indent}  {RED}{} failed{RED:#}: {}\n", name(*step), printable(evidence))
            }
            Entry::Written { ingress, summary, removed_rules, notes, warnings } => {
                self.set_step_age(Duration::ZERO);
                self.last_reason = None;
                warnings.iter().for_each(|warning| self.warn(warning));
                let rules = removed_rules.iter().map(|rule| ("Removed the rule", rule));
                let remarks: String = (rules.chain(notes.iter().map(|note| ("Note:", note))))
                    .map(|(label, text)| format!("{indent}  {label} {}\n", printable(text)))
                    .collect();
                let (ingress, summary) = (printable(ingress), printable(summary));
                format!("{indent}{BOLD}{ingress}{BOLD:#}: {summary}\n{remarks}")
            }
        };
        self.say(&text);
    }

    /// Says how long the step has been under way, which a command that joins a run cannot know.
    pub fn set_step_age(&mut self, age: Duration) {
        self.step_age = (age, Instant::now());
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

    pub fn warn(&mut self, warning: &str) {
        if self.warned.insert(warning.into()) {
            self.clear();
            output::warning(warning);
        }
    }

    fn watch(&mut self, step: &str, Watching { watched, tally, reason, .. }: &Watching) {
        let (indent, terms) = (self.indent, &self.run.terms);
        let age = self.step_age.0.saturating_add(self.step_age.1.elapsed());
        let is_due = |reason: &&Reason| match reason.patience {
            Patience::None => true,
            Patience::Brief => age >= terms.interval.min(Duration::from_secs(2)),
            Patience::Interval => age >= terms.interval,
        };
        if let Some(reason) = reason.as_ref().filter(is_due)
            && (self.last_reason.as_ref())
                .is_none_or(|(last, at)| *last != reason.kind || at.elapsed() >= REMINDER)
        {
            self.clear();
            self.last_reason = Some((reason.kind.clone(), Instant::now()));
            let left = terms.deadline.saturating_sub(age).as_secs();
            drop(writeln!(
                io::stderr(),
                "{indent}  {step} is waiting, for up to {left}s more: {}",
                printable(&reason.text)
            ));
        }
        let bar = self.bar.get_or_insert_with(|| {
            let length = terms.interval.as_millis() as u64;
            output::progress_bar(length, "{prefix} {bar:12} {wide_msg}")
                .with_prefix(format!("{indent}  {step}"))
        });
        bar.set_position(terms.interval.min(*watched).as_millis() as u64);
        bar.set_message(figures(tally));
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
