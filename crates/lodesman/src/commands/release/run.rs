//! `lodesman release run`: starts an automatic release. Where a release controller runs, the command
//! hands the run over and follows it. Otherwise it walks the run itself, and rolls back on a signal.

use std::{process::ExitCode, time::Duration};

use anyhow::bail;
use clap::{Args, error::ErrorKind};
use lodesman_release::{Ending, Limits, Percent, Plan, Progress, Terms};
use lodesman_serving::Signals;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    WriteFlags, change, follow,
    narrator::{Narrator, Outcome},
    parse_document,
};
use crate::{
    flags::compat,
    output::{self, Format},
};

const MIN_DEADLINE: Duration = Duration::from_secs(30);
/// For this long after a signal, further ones do not cut the rollback short.
const ROLLBACK_GRACE: Duration = Duration::from_secs(3);

/// Raise a Service's share step by step, then promote it; roll it back if it does worse than the stable one
#[derive(Args)]
#[command(after_help = "Examples:\n  lodesman release run shop v2\n  \
                        lodesman release run shop v2 --steps 1,10,50 --interval 5m --max-p99 500ms\n\n\
                        Where a release controller runs, it carries out the run, and this command only follows it.\n\
                        Otherwise SIGTERM and Ctrl-C roll back; after a SIGKILL the weights stay, and the same command resumes.\n\
                        Exit status: 0 promoted or passed, 1 rolled back or refused, 3 stopped with the new version still live.")]
pub struct Run {
    /// An Ingress's name, httproute/NAME or grpcroute/NAME
    #[arg(value_parser = parse_document)]
    ingress: String,

    /// The Service of the new version
    service: String,

    /// The new version's share of all traffic at each step, in rising order
    #[arg(long, value_name = "PERCENTS", default_value = "5,25,50,100", value_parser = parse_steps)]
    steps: Steps,

    /// The minimum time that each step is watched
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = compat::duration)]
    interval: Duration,

    /// The share of the new version's requests that may fail, as 0.01 or 1% [default: no limit; it
    /// is always compared with the stable version's]
    #[arg(long, value_name = "RATE", value_parser = lodesman_objects::parse_rate)]
    max_error_rate: Option<f64>,

    /// The limit on the new version's 99th percentile time to first byte [default: none; it is
    /// always compared with the stable version's]
    #[arg(long, value_name = "TIME", value_parser = compat::duration)]
    max_p99: Option<Duration>,

    /// How many requests the new version must answer in each step [default: 100 over the whole run]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    min_requests: Option<u64>,

    /// How long a step may go without a verdict before it is rolled back [default: 10 intervals, at least 30s]
    #[arg(long, value_name = "TIME", value_parser = compat::duration)]
    deadline: Option<Duration>,

    /// End after the last step, and leave the promotion to `release promote`
    #[arg(long)]
    no_promote: bool,

    /// The output format; with json, progress goes to stderr
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    #[command(flatten)]
    flags: WriteFlags,
}

#[derive(Clone)]
struct Steps(Vec<Percent>);

impl Run {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (terms, mut signals) = (self.terms(), Signals::listen()?);
        let site = tokio::select! {
            site = self.flags.site.open() => site?,
            () = signals.next() => bail!("the run was interrupted before it moved any traffic"),
        };
        let run = lodesman_release::Run {
            operator: self.flags.operator(&site, &self.ingress),
            service: self.service.as_str().into(),
            terms,
            promotes: !self.no_promote,
            interrupt: CancellationToken::new(),
        };
        let mut narrator = Narrator::begin(&run, self.output);
        if !self.flags.dry_run
            && let Some(outcome) = follow::hand_over(&run, &mut narrator, &mut signals).await
        {
            return Ok(narrator.end(outcome).into());
        }
        let mut show = |progress: Progress| narrator.tell(&progress.into());
        let ending = match self.flags.dry_run {
            true => match run.rehearse().await {
                Ok(Some(plan)) => return self.show_dry_run(&plan).map(|()| ExitCode::SUCCESS),
                Ok(None) => Ending::AlreadyPromoted,
                Err(cause) => Ending::Refused(cause),
            },
            false => tokio::select! {
                ending = run.walk(&mut show) => ending,
                ending = interruptions(&mut signals, &run.interrupt) => ending,
            },
        };
        Ok(narrator.end(Outcome::Ended(ending)).into())
    }

    fn terms(&self) -> Terms {
        let Self { interval, max_error_rate, max_p99, min_requests, .. } = *self;
        let deadline = self.deadline.unwrap_or(MIN_DEADLINE.max(interval.saturating_mul(10)));
        if deadline < interval {
            let message = "--deadline is shorter than --interval\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
        }
        let limits = Limits { max_error_rate, max_p99, min_requests };
        Terms { steps: self.steps.0.clone(), interval, deadline, limits }
    }

    fn show_dry_run(&self, plan: &Plan) -> anyhow::Result<()> {
        plan.warnings.iter().for_each(|warning| output::warning(warning));
        match self.output {
            Format::Text => output::print(&change::describe(plan, true)),
            Format::Json => output::print_json(&json!({ "change": plan, "isWritten": false })),
        }
    }
}

/// Tells the run to roll back on the first signal. It returns only if a later signal arrives before
/// the rollback is done.
async fn interruptions(signals: &mut Signals, interrupt: &CancellationToken) -> Ending {
    signals.next().await;
    interrupt.cancel();
    output::warning("interrupted, so the run rolls back");
    // Some CI systems send SIGINT and SIGTERM together, or a signal to the process and its group.
    let repeats = async {
        loop {
            signals.next().await;
        }
    };
    _ = tokio::time::timeout(ROLLBACK_GRACE, repeats).await;
    signals.next().await;
    Ending::Stopped("the run was interrupted again, before its rollback was confirmed".into())
}

fn parse_steps(text: &str) -> Result<Steps, String> {
    let steps = text.split(',').map(str::parse).collect::<Result<Vec<Percent>, _>>()?;
    let is_rising = !steps.contains(&Percent::NONE) && steps.is_sorted_by(|a, b| a < b);
    is_rising
        .then_some(Steps(steps))
        .ok_or_else(|| "each step must be above the one before, and above 0".into())
}
