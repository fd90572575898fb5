//! Hands a run to the release controller as a job, and follows the job until it ends.
//!
//! The controller's log is shown by the code that shows a run in this process, so the two look alike.

use std::{process::ExitCode, time::Duration};

use anyhow::Error;
use lodesman_cluster::release::{ClusterSite, JobStore};
use lodesman_release::{
    Document, Ending, Run, Site,
    job::{self, Entry, Job},
};
use lodesman_serving::Signals;
use tokio::time::{Instant, sleep};

use super::{
    narrator::{self, Narrator, Outcome},
    report::Report,
};
use crate::output::{self, Format};

const POLL: Duration = Duration::from_millis(500);
/// How long a job waits for a controller to take it.
const TAKING_PATIENCE: Duration = Duration::from_secs(20);
/// How long a job that was taken may go without a write. A new leader needs far less.
const SILENCE_PATIENCE: Duration = Duration::from_mins(1);
/// How long the API server may be out of reach before the command gives up following.
const OUTAGE_PATIENCE: Duration = Duration::from_mins(5);
/// How long an interrupted command spends on taking back a job that has not begun.
const WITHDRAWAL_PATIENCE: Duration = Duration::from_secs(3);

struct Follower<'f, 'a> {
    run: &'a Run<'a, ClusterSite>,
    store: JobStore,
    narrator: &'f mut Narrator<'a>,
    /// The job as it was last read.
    job: Job,
    /// How many entries of the log have been shown. It is `None` until the job is seen to be taken.
    shown: Option<usize>,
}

/// Has the controller carry out the run. `None` means that this process must do so itself.
pub(super) async fn hand_over<'a>(
    run: &'a Run<'a, ClusterSite>,
    narrator: &mut Narrator<'a>,
    signals: &mut Signals,
) -> Option<Outcome> {
    let interrupted =
        || Ending::Refused("the run was interrupted before it moved any traffic".into());
    let mut follower = Follower::new(run, narrator, Job::new(run));
    tokio::select! {
        has_controller = follower.has_controller() => has_controller.then_some(())?,
        () = signals.next() => return Some(Outcome::Ended(interrupted())),
    }
    let outcome = tokio::select! {
        outcome = follower.see_through() => outcome,
        () = signals.next() => {
            let withdrawing = follower.remove_if(|job| job.claim.is_none());
            Some(match tokio::time::timeout(WITHDRAWAL_PATIENCE, withdrawing).await {
                Ok(Ok(true)) => Outcome::Ended(interrupted()),
                _ => Outcome::Detached("interrupted, so this command no longer follows the run".into()),
            })
        }
    };
    if let Some(Outcome::Ended(_)) = outcome {
        // A finished job that stays behind does no harm, and the next run replaces it.
        let removing = follower.remove_if(|job| job.ending.is_some());
        drop(tokio::time::timeout(WITHDRAWAL_PATIENCE, removing).await);
    }
    outcome
}

/// `release status INGRESS --wait`: follows the Ingress's unfinished jobs, and exits as `run` does.
/// With no such job, the exit status tells how the last release ended. Nothing is written.
pub(super) async fn wait_for_run(
    site: &ClusterSite,
    ingress: &str,
    output: Format,
) -> anyhow::Result<ExitCode> {
    let mut signals = Signals::listen()?;
    let store = JobStore::new(&site.cluster, &site.namespace, ingress);
    let (jobs, mut worst) = (store.read().await.map_err(Error::msg)?, None);
    for (service, job) in jobs.iter() {
        let Some(job) = job.ok().filter(|job| job.ending.is_none()) else { continue };
        let run = job.run(site, ingress, service.clone());
        let mut narrator = Narrator::begin(&run, output);
        let mut follower = Follower::new(&run, &mut narrator, job);
        let outcome = tokio::select! {
            outcome = follower.follow() => outcome.unwrap_or_else(|cause| Outcome::Ended(Ending::Stopped(cause))),
            () = signals.next() => {
                let cause = "interrupted, so this command no longer follows the run".into();
                return Ok(narrator.end(Outcome::Detached(cause)).into());
            }
        };
        worst = worst.max(Some(narrator.end(outcome)));
    }
    match worst {
        Some(status) => Ok(status.into()),
        None => tell_last_ending(site, ingress, output).await,
    }
}

async fn tell_last_ending(
    site: &ClusterSite,
    ingress: &str,
    format: Format,
) -> anyhow::Result<ExitCode> {
    let survey = site.survey(Some(ingress)).await.map_err(Error::msg)?;
    let stored = survey.find(ingress).map_err(Error::msg)?;
    let last = job::last_ending(&stored.document).map_err(Error::msg)?;
    let (service, ending) = last.unwrap_or_else(|| ("".into(), Ending::AlreadyPromoted));
    let text = match &ending {
        Ending::Promoted => format!("{service} was promoted"),
        Ending::Passed => format!("{service} has passed every step, and waits for its promotion"),
        Ending::AlreadyPromoted => format!("The {} has had no release", Document::title(ingress)),
        Ending::RolledBack(cause) => format!("The last release was rolled back: {cause}"),
        Ending::Refused(cause) | Ending::Stopped(cause) => {
            format!("There is no run to follow: {cause}")
        }
    };
    match format {
        Format::Text => output::print(&format!("{}.\n", lodesman_objects::printable(&text)))?,
        Format::Json => output::print_json(&Report::new(ingress, &service, &[]).end(&ending))?,
    }
    Ok(narrator::exit_status(&ending).into())
}

impl<'f, 'a> Follower<'f, 'a> {
    fn new(run: &'a Run<'a, ClusterSite>, narrator: &'f mut Narrator<'a>, job: Job) -> Self {
        let site = run.operator.site;
        let store = JobStore::new(&site.cluster, &site.namespace, run.operator.ingress);
        Self { run, store, narrator, job, shown: None }
    }

    /// An unfinished job counts as a sign of a controller too, since two processes must not drive
    /// the same release.
    async fn has_controller(&self) -> bool {
        let (operator, service) = (&self.run.operator, &self.run.service);
        let (readings, jobs) = tokio::join!(operator.site.readings(None), self.store.read());
        let is_reported = readings.iter().flatten().flat_map(|it| &it.figures).any(|figures| {
            figures.has_controller
                && figures.ingresses.iter().any(|it| *it.name == *operator.ingress)
        });
        let has_job =
            jobs.is_ok_and(|jobs| jobs.get(service).is_some_and(|it| it.ending.is_none()));
        (is_reported || has_job) && self.job.check(service).is_ok()
    }

    /// Submits the job and follows it. If no controller carries it out, it is withdrawn, and the
    /// result is `None`.
    async fn see_through(&mut self) -> Option<Outcome> {
        let service = &self.run.service;
        match self.store.update(|jobs| jobs.submit(service, &self.job)).await {
            Ok(job) => self.job = job,
            // The job may have been written all the same, so look before running it here.
            Err(cause) => match self.store.read().await.map(|jobs| jobs.get(service)) {
                Ok(Some(job)) if job.id == self.job.id => {}
                Ok(None) => return self.run_here(&format!("the job cannot be written: {cause}")),
                _ => {
                    return Some(Outcome::Detached(format!(
                        "it is not known whether the release controller has the job: {cause}"
                    )));
                }
            },
        }
        loop {
            let cause = match self.follow().await {
                Ok(outcome) => return Some(outcome),
                Err(cause) => cause,
            };
            let withdrawal = self.remove_if(|job| *job == self.job).await;
            if withdrawal == Ok(true) {
                return match self.ending_in_record().await {
                    Ok(Some(ending)) => Some(Outcome::Ended(ending)),
                    Ok(None) => self.run_here(&cause),
                    Err(error) => {
                        Some(Outcome::Ended(Ending::Stopped(format!("{cause}, and {error}"))))
                    }
                };
            }
            if let Err(error) = withdrawal {
                let cause = format!("{cause}, and the job cannot be withdrawn: {error}");
                return Some(Outcome::Ended(Ending::Stopped(cause)));
            }
        }
    }

    fn run_here(&mut self, cause: &str) -> Option<Outcome> {
        let warning = format!(
            "{cause}; this command carries out the run itself, and must stay alive until it ends"
        );
        self.narrator.tell(&Entry::Warning(warning));
        None
    }

    /// Shows the job's log as it grows. The error says that no controller is working on the job.
    async fn follow(&mut self) -> Result<Outcome, String> {
        let (mut changed_at, mut read_at) = (Instant::now(), Instant::now());
        loop {
            match self.store.read().await.map(|jobs| jobs.get(&self.run.service)) {
                Ok(Some(job)) if job.id == self.job.id => {
                    let has_changed =
                        job != self.job || (job.claim.is_some() && self.shown.is_none());
                    (self.job, read_at) = (job, Instant::now());
                    if has_changed {
                        changed_at = read_at;
                    }
                    self.replay(has_changed);
                }
                Ok(Some(_)) => {
                    return Ok(Outcome::Detached(
                        "another `release run` has replaced this one".into(),
                    ));
                }
                Ok(None) => return Ok(self.after_vanishing().await),
                Err(cause) if read_at.elapsed() >= OUTAGE_PATIENCE => {
                    return Ok(Outcome::Detached(format!("the run cannot be followed: {cause}")));
                }
                // The controller cannot write during an outage either, so that is no silence.
                Err(cause) => {
                    changed_at = Instant::now();
                    self.narrator.display.warn(&format!("{cause}; trying again"));
                }
            }
            match (&self.job.ending, &self.job.claim, changed_at.elapsed()) {
                (Some(ending), ..) => return Ok(Outcome::Ended(ending.clone())),
                (_, None, waited) if waited >= TAKING_PATIENCE => {
                    return Err(format!(
                        "no release controller took the run within {TAKING_PATIENCE:?}"
                    ));
                }
                (_, _, waited) if waited >= SILENCE_PATIENCE => {
                    return Err(format!(
                        "the release controller has been silent for {SILENCE_PATIENCE:?}"
                    ));
                }
                _ => sleep(POLL).await,
            }
        }
    }

    fn replay(&mut self, has_changed: bool) {
        let (log, narrator) = (&self.job.log, &mut *self.narrator);
        if self.job.claim.is_none() {
            return;
        }
        let shown = self.shown.unwrap_or_else(|| {
            let note =
                "the release controller carries out this run, so it goes on if this command ends";
            narrator.tell(&Entry::Note(note.into()));
            0
        });
        if shown < log.dropped as usize {
            narrator.tell(&Entry::Warning("the run's log has lost its oldest entries".into()));
        }
        log.after(shown).for_each(|entry| narrator.tell(entry));
        self.shown = Some(shown.max(log.count()));
        if let Some(watching) = &log.watching {
            if has_changed {
                narrator.display.set_step_age(log.step_age);
            }
            narrator.tell(&Entry::Watching(watching.clone()));
        }
    }

    /// Another follower may have read the ending and removed the job. The record then tells it too.
    async fn after_vanishing(&mut self) -> Outcome {
        if let Ok(Some(ending)) = self.ending_in_record().await {
            let note = match &ending {
                Ending::RolledBack(cause) => format!("the release was rolled back: {cause}"),
                Ending::Promoted => format!("{} was promoted", self.run.service),
                _ => "the run has ended".into(),
            };
            self.narrator.tell(&Entry::Note(note));
            return Outcome::Ended(ending);
        }
        Outcome::Detached(format!("someone has removed the run's job from `{}`", job::ANNOTATION))
    }

    async fn ending_in_record(&self) -> Result<Option<Ending>, String> {
        if self.job.claim.is_none() {
            return Ok(None);
        }
        let operator = &self.run.operator;
        let survey = operator.site.survey(Some(operator.ingress)).await?;
        Ok(self.job.ending_in_record(&survey, operator.ingress, &self.run.service))
    }

    /// Removes this job if it passes the test, and says whether it did.
    async fn remove_if(&self, test: impl Fn(&Job) -> bool) -> Result<bool, String> {
        let service = &self.run.service;
        let removing = self.store.update(|jobs| {
            let goes = jobs.get(service).is_some_and(|job| job.id == self.job.id && test(&job));
            if goes {
                jobs.remove(service);
            }
            goes
        });
        removing.await
    }
}
