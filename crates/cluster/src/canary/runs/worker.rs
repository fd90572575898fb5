//! Takes one job, walks its run, and keeps the job's log up to date for the command that follows it.

use std::{cell::RefCell, time::Duration};

use lodesman_objects::{Key, Name, printable};
use lodesman_release::{
    Document, Ending, Progress, Site, Survey,
    job::{Job, Log},
};
use lodesman_serving::LogThrottle;
use tokio::time::{Instant, sleep};

use crate::{
    Cluster,
    release::{ClusterSite, JobStore, Replicas},
};

/// How often the log is looked at for news.
const TICK: Duration = Duration::from_millis(250);
/// With no news, the job is written this often. Every proxy reads each write of an Ingress.
const RENEWAL: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(1);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(30);

/// Names one job.
pub(super) struct Assignment {
    /// The namespace and the label of the document.
    pub ingress: Key,
    pub service: Name,
    pub id: String,
}

/// What came of writing the job.
#[derive(PartialEq)]
enum Saved {
    Done,
    Vanished,
    /// Another leader holds the job, or another job has its place.
    Lost,
}

impl Assignment {
    pub async fn work(&self, cluster: &Cluster, replicas: &Replicas) {
        let (Self { ingress, service, .. }, place) = (self, self.place());
        let store = JobStore::new(cluster, &ingress.namespace, &ingress.name);
        let taken = self.persist(async || self.take(cluster, replicas, &store).await).await;
        let Some((job, site, survey)) = taken else { return };
        tracing::info!("carrying out the run of {service} on {place}");
        let earlier = job.ending_in_record(&survey, &ingress.name, service);
        let (run, job) = (job.run(&site, &ingress.name, service.clone()), RefCell::new(job));
        let mut step_began = Instant::now();
        let mut show = |progress: Progress| {
            if let Progress::Written(_) = progress {
                step_began = Instant::now();
            }
            let log = &mut job.borrow_mut().log;
            log.push(progress.into());
            log.step_age = step_began.elapsed();
        };
        let ending = match earlier {
            Some(ending) => {
                if let Ending::RolledBack(cause) = &ending {
                    show(Progress::Note(&format!("the release is already rolled back: {cause}")));
                }
                ending
            }
            None => tokio::select! {
                ending = run.walk_from(survey, &mut show) => ending,
                () = self.report(&store, &job) => return,
            },
        };
        let outcome = format!("{ending:?}");
        tracing::info!("the run of {service} on {place} ended: {}", printable(&outcome));
        let mut job = job.into_inner();
        (job.ending, job.log.watching) = (Some(ending), None);
        self.persist(async || self.save(&store, &job).await).await;
    }

    /// Claims the job, unless it is gone or finished. The survey is the one to begin the run with.
    async fn take(
        &self,
        cluster: &Cluster,
        replicas: &Replicas,
        store: &JobStore,
    ) -> Result<Option<(Job, ClusterSite, Survey)>, String> {
        let is_open = |job: &Job| job.id == self.id && job.ending.is_none();
        let Some(job) = store.read().await?.get(&self.service).filter(is_open) else {
            return Ok(None);
        };
        let site = ClusterSite {
            cluster: cluster.clone(),
            namespace: self.ingress.namespace.to_string(),
            prefix: job.request.prefix,
            replicas: replicas.clone(),
        };
        let survey =
            site.survey_with(&self.ingress.name, std::slice::from_ref(&self.service)).await?;
        let document = &survey.find(&self.ingress.name)?.document;
        let taking = store.update(|jobs| {
            let mut job = jobs.get(&self.service).filter(is_open)?;
            job.take(document);
            job.log.watching = None;
            jobs.set(&self.service, &job);
            Some(job)
        });
        Ok(taking.await?.map(|job| (job, site, survey)))
    }

    /// Writes the log as it grows. It returns only if the job is no longer this worker's.
    async fn report(&self, store: &JobStore, job: &RefCell<Job>) {
        let news_in = |log: &Log| {
            let reason = log.watching.as_ref().and_then(|it| it.reason.as_ref());
            (log.count(), reason.map(|reason| reason.kind.clone()))
        };
        let (mut told, mut told_at) = (news_in(&job.borrow().log), Instant::now());
        let mut verdict_at = None;
        loop {
            sleep(TICK).await;
            let mut copy = job.borrow().clone();
            // A write now would conflict with the rollback or the next step, and so delay it.
            verdict_at =
                copy.log.ends_in_verdict().then(|| verdict_at.unwrap_or_else(Instant::now));
            if verdict_at.is_some_and(|at| at.elapsed() < RENEWAL) {
                continue;
            }
            let news = news_in(&copy.log);
            let pause = match (news.0 == told.0, news.1 == told.1) {
                (false, _) => Duration::ZERO,
                (true, false) => RETRY,
                (true, true) => RENEWAL,
            };
            if told_at.elapsed() < pause {
                continue;
            }
            if let Some(claim) = &mut copy.claim {
                claim.renewals = claim.renewals.wrapping_add(1);
            }
            job.borrow_mut().claim.clone_from(&copy.claim);
            if self.persist(async || self.save(store, &copy).await).await == Saved::Lost {
                return;
            }
            (told, told_at) = (news, Instant::now());
        }
    }

    async fn save(&self, store: &JobStore, job: &Job) -> Result<Saved, String> {
        let holder = |job: &Job| job.claim.as_ref().map(|claim| claim.holder.clone());
        let saving = store.update(|jobs| match jobs.get(&self.service) {
            None => Saved::Vanished,
            // A job with no claim is an earlier copy of this one, which some tool has put back.
            Some(stored)
                if stored.id == job.id
                    && holder(&stored).is_none_or(|it| Some(it) == holder(job)) =>
            {
                jobs.set(&self.service, job);
                Saved::Done
            }
            Some(_) => Saved::Lost,
        });
        saving.await
    }

    /// The document, for the log.
    fn place(&self) -> String {
        let (kind, name) = Document::identify(&self.ingress.name);
        format!("{kind} {}/{name}", self.ingress.namespace)
    }

    /// Tries until it succeeds, so as to outlast an outage of the API server.
    async fn persist<T>(&self, attempt: impl AsyncFn() -> Result<T, String>) -> T {
        let (service, place) = (&self.service, self.place());
        let complaints = LogThrottle::new(COMPLAINT_INTERVAL);
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(cause) if complaints.allows() => tracing::warn!(
                    "cannot update the job for {service} on {place}: {}; trying again",
                    printable(&cause)
                ),
                Err(_) => {}
            }
            sleep(RETRY).await;
        }
    }
}
