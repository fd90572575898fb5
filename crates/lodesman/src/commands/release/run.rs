//! `lodesman release run`

use std::{process::ExitCode, time::Duration};

use anyhow::Error;
use clap::{Args, error::ErrorKind};
use lodesman_release::{Ending, Limits, Pace, Percent};

use super::{WriteFlags, change, parse_ingress, progress::Display};
use crate::{go, output};

const LEAST_DEADLINE: Duration = Duration::from_secs(30);

/// Raise a Service's share step by step, then promote it; roll it back if it does badly
#[derive(Args)]
#[command(after_help = "Examples:\n  lodesman release run shop v2\n  \
                        lodesman release run shop v2 --steps 1,10,50 --interval 5m --max-p99 500ms\n\n\
                        If it is killed, the weights stay, and the same command resumes.\n\
                        Exit status: 0 after a promotion, 1 after a rollback or a failure.")]
pub struct Run {
    /// The Ingress's name
    #[arg(value_parser = parse_ingress)]
    ingress: String,

    /// The new version
    service: String,

    /// Its shares of all traffic, rising
    #[arg(long, value_name = "PERCENTS", default_value = "5,25,50,100", value_parser = parse_steps)]
    steps: Steps,

    /// How long each step is watched, at least
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = go::duration)]
    interval: Duration,

    /// The part of its requests that may fail, as 0.01 or 1%
    #[arg(long, value_name = "RATE", default_value = "0.01", value_parser = parse_rate)]
    max_error_rate: f64,

    /// The time within which 99% of its responses must begin [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = go::duration)]
    max_p99: Option<Duration>,

    /// The requests that it must answer in each step
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    min_requests: u64,

    /// How long a step may go without a verdict before it is rolled back [default: 10 intervals, at least 30s]
    #[arg(long, value_name = "TIME", value_parser = go::duration)]
    deadline: Option<Duration>,

    #[command(flatten)]
    flags: WriteFlags,
}

#[derive(Clone)]
struct Steps(Vec<Percent>);

impl Run {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { interval, max_error_rate, max_p99, min_requests, steps: Steps(steps), .. } =
            self;
        let deadline = self.deadline.unwrap_or(LEAST_DEADLINE.max(10 * interval));
        if deadline < interval {
            clap::Error::raw(
                ErrorKind::ArgumentConflict,
                "--deadline is shorter than --interval\n",
            )
            .exit();
        }
        let site = self.flags.site.open().await?;
        let run = lodesman_release::Run {
            operator: self.flags.operator(&site, &self.ingress),
            service: self.service.into(),
            steps,
            limits: Limits { max_error_rate, max_p99, min_requests },
            pace: Pace { interval, deadline },
        };
        let mut display = Display::new(&run, "");
        output::print(&display.introduction())?;
        let ending = match self.flags.dry_run {
            true => match run.rehearse().await.map_err(Error::msg)? {
                Some(plan) => {
                    plan.warnings.iter().for_each(|warning| output::warning(warning));
                    output::print(&change::describe(&plan, true))?;
                    return Ok(ExitCode::SUCCESS);
                }
                None => Ok(Ending::AlreadyPromoted),
            },
            false => run.walk(&mut |progress| display.show(progress)).await,
        };
        display.clear();
        Ok(match ending.map_err(Error::msg)? {
            Ending::Promoted => ExitCode::SUCCESS,
            Ending::RolledBack(_) => ExitCode::FAILURE,
            Ending::AlreadyPromoted => {
                output::print(&format!(
                    "{} already gets every request, so there is nothing to release.\n",
                    run.service
                ))?;
                ExitCode::SUCCESS
            }
        })
    }
}

fn parse_steps(text: &str) -> Result<Steps, String> {
    let steps = text.split(',').map(str::parse).collect::<Result<Vec<Percent>, _>>()?;
    let is_rising = !steps.contains(&Percent::NONE) && steps.is_sorted_by(|a, b| a < b);
    is_rising
        .then_some(Steps(steps))
        .ok_or_else(|| "each step must be above the one before, and above 0".into())
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let rate = match text.strip_suffix('%') {
        Some(percent) => percent.parse::<f64>().map(|percent| percent / 100.0),
        None => text.parse(),
    };
    // 1 is more likely meant as 1% than as "anything goes".
    rate.ok()
        .filter(|rate| (0.0..1.0).contains(rate))
        .ok_or("expected a rate from 0 to below 1, such as 0.01 or 1%")
}
