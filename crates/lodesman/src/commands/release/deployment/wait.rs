//! `lodesman release status deploy/NAME --wait`: follows the release of the Deployment's current
//! revision to its verdict, and exits by that. It only reads, so cancelling it changes nothing.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Error, bail, ensure};
use jiff::Timestamp;
use lodesman_cluster::release::{ClusterSite, not_annotated};
use lodesman_compile::read_canary;
use lodesman_objects::{Deployment, printable};
use lodesman_release::{
    AttemptStatus, Mark,
    canary::{Attempt, CanaryState, Phase},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::output::{self, DIM, Format};

const PAUSE: Duration = Duration::from_millis(500);
/// How long nothing may show that a controller is at work. A change of leader takes far less.
const SILENCE_LIMIT: Duration = Duration::from_secs(45);
/// How long the controller is given to notice that a broken annotation has been mended.
const MENDING: Duration = Duration::from_secs(5);
/// The exit status of `release run` when it leaves a version live that has not passed.
const UNDECIDED: u8 = 3;

struct Follower<'a> {
    site: &'a ClusterSite,
    format: Format,
    /// The number of the revision that is followed, once Kubernetes has given it one.
    number: Option<u64>,
    printed: Vec<Mark>,
    /// The controller's last sign of life, and when that was first seen here. The two machines'
    /// clocks are never compared.
    sign: (Option<(u64, Option<Timestamp>)>, Instant),
    release: Option<AttemptStatus>,
}

struct Ending {
    outcome: String,
    status: u8,
    message: String,
}

pub async fn wait(site: &ClusterSite, name: &str, format: Format) -> anyhow::Result<ExitCode> {
    let mut follower = Follower {
        site,
        format,
        number: None,
        printed: Vec::new(),
        sign: (None, Instant::now()),
        release: None,
    };
    let Ending { outcome, status, message } = follower.follow(name).await.unwrap_or_else(|error| {
        Ending { outcome: "unknown".into(), status: 1, message: format!("{error:#}") }
    });
    match format {
        Format::Json => output::print_json(&json!({
            "namespace": site.namespace, "deployment": name,
            "outcome": outcome, "message": message, "release": follower.release,
        }))?,
        Format::Text if status == 0 => output::print(&format!("{}.\n", printable(&message)))?,
        Format::Text => {}
    }
    if status != 0 {
        output::failure(&Error::msg(message));
    }
    Ok(status.into())
}

impl Follower<'_> {
    async fn follow(&mut self, name: &str) -> anyhow::Result<Ending> {
        let mut uid = None;
        loop {
            let why_silent = match self.read(name).await {
                // Only a failure at the start is the user's to mend. Later ones may pass.
                Err(cause) if uid.is_none() => bail!(cause),
                Err(cause) => cause,
                Ok((deployment, state)) => {
                    let is_same =
                        *uid.get_or_insert_with(|| deployment.uid.clone()) == deployment.uid;
                    ensure!(is_same, "the Deployment {name} was deleted and made anew");
                    ensure!(deployment.wants_canary(), not_annotated(&deployment.key));
                    self.number =
                        self.number.or(deployment.is_observed.then_some(deployment.revision));
                    if let Some(state) = state
                        && let Some(ending) = self.look(&deployment, &state)?
                    {
                        return Ok(ending);
                    }
                    match self.number {
                        None => "Kubernetes has not acted on the Deployment's last change".into(),
                        Some(_) => "no release controller has attended to the Deployment".into(),
                    }
                }
            };
            ensure!(
                self.sign.1.elapsed() < SILENCE_LIMIT,
                "gave up after {SILENCE_LIMIT:?}: {why_silent}"
            );
            sleep(PAUSE).await;
        }
    }

    async fn read(&self, name: &str) -> Result<(Arc<Deployment>, Option<CanaryState>), String> {
        let deployment = self.site.deployment(name).await?;
        let state = match deployment.wants_canary() {
            true => self.site.trusted_state_of(&deployment).await?,
            false => None,
        };
        Ok((deployment, state))
    }

    fn look(
        &mut self,
        deployment: &Deployment,
        state: &CanaryState,
    ) -> anyhow::Result<Option<Ending>> {
        let sign = Some((state.seen, state.renewed));
        if self.sign.0 != sign {
            self.sign = (sign, Instant::now());
        }
        let Some(number) = self.number.filter(|number| state.seen >= *number) else {
            return Ok(None);
        };
        let attempts = state.history.iter().chain(&state.current);
        let Some(attempt) = attempts.rev().find(|attempt| attempt.number == number) else {
            let (outcome, status, message) = match state.seen == number {
                true => (
                    "nothing-to-release",
                    0,
                    format!("Revision {number} needs no canary, so there is nothing to release"),
                ),
                false => {
                    ("withdrawn", 1, format!("revision {number} was replaced before it was judged"))
                }
            };
            return Ok(Some(Ending { outcome: outcome.into(), status, message }));
        };
        let is_mended = attempt.phase == Phase::Blocked && read_canary(deployment, &[]).0.is_some();
        if is_mended && self.sign.1.elapsed() < MENDING {
            return Ok(None);
        }
        let name = state.name_of(&attempt.revision);
        self.release = Some(AttemptStatus::of(state, attempt));
        self.print_marks(&name, &attempt.marks)?;
        Ok(ending(&name, attempt))
    }

    fn print_marks(&mut self, name: &str, marks: &[Mark]) -> anyhow::Result<()> {
        if let Format::Text = self.format {
            for Mark { at, what, cause } in marks.iter().filter(|it| !self.printed.contains(it)) {
                let because = cause.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                let line = format!("{name}: {what}{because}");
                output::print(&format!("{DIM}{at:.0}{DIM:#}  {}\n", printable(&line)))?;
            }
        }
        self.printed = marks.to_vec();
        Ok(())
    }
}

fn ending(name: &str, attempt: &Attempt) -> Option<Ending> {
    let (status, what) = match attempt.phase {
        Phase::Starting | Phase::Judging => return None,
        Phase::Passed | Phase::Promoting => (0, "has passed, and rolls out"),
        Phase::Awaiting => (0, "has passed every step, and waits for a promotion"),
        Phase::Skipped => {
            (UNDECIDED, "rolls out unjudged, although the Deployment asks for a canary")
        }
        Phase::Failed => (1, "has failed"),
        Phase::Blocked => (1, "stays held, because an annotation has an error"),
        Phase::Withdrawn => (1, "was withdrawn before there was a verdict"),
        Phase::Undecided => (
            UNDECIDED,
            "does badly, but the stable revision does worse; promote it or roll it back",
        ),
    };
    Some(Ending { outcome: attempt.phase.to_string(), status, message: format!("{name} {what}") })
}
