//! Carries out the jobs that `release run` leaves on Ingresses and routes, while this replica leads.
//!
//! This file decides which jobs run. `worker` takes one of them to its end.

mod worker;

use std::{collections::BTreeMap, convert::Infallible, future::pending, pin::pin, time::Duration};

use futures_util::{StreamExt, future::join3, stream::FuturesUnordered};
use k8s_openapi::api::networking::v1::Ingress;
use kube::{ResourceExt, core::PartialObjectMeta};
use lodesman_objects::{
    Key, Kind, Name,
    gateway::api::{GrpcRoute, HttpRoute},
    printable,
};
use lodesman_release::{
    Document,
    job::{ANNOTATION, Jobs},
};
use tokio::{sync::mpsc, time::sleep};
use tokio_util::sync::CancellationToken;

use self::worker::Assignment;
use crate::{
    Cluster,
    release::{Replicas, documents::Holder},
    watch::{Update, Watch, key_of},
};

/// Each run asks the API server and every proxy several times a second at worst. A job beyond these
/// limits is not taken, so its command soon carries it out by itself.
const RUN_LIMIT: usize = 64;
const NAMESPACE_RUN_LIMIT: usize = 32;
/// A kind that cannot be listed is tried again this often. A command waits twice as long for a
/// controller to take its job.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

/// The unfinished jobs of one Ingress: each one's id by its Service, or what is wrong with it.
type Found = Vec<Result<(Name, String), String>>;

#[derive(Default)]
struct Roster {
    /// The ids of the unfinished jobs, by document and Service. A document's key has its label as
    /// the name.
    wanted: BTreeMap<Key, BTreeMap<Name, String>>,
    /// A run stays here until it ends, even if its job vanishes. Otherwise a tool that replaces the
    /// Ingress's annotations would leave a new version serving unwatched.
    running: BTreeMap<(Key, Name), (String, CancellationToken)>,
    /// The faults that have been logged already, by Ingress.
    faults: BTreeMap<Key, Vec<String>>,
    is_full: bool,
}

/// Dropping the future abandons the runs where they are, and the next leader resumes them.
pub(super) async fn carry_out(
    cluster: &Cluster,
    scope: Option<&str>,
    replicas: &Replicas,
) -> Infallible {
    let (sender, mut updates) = mpsc::channel(16);
    let mut watching = pin!(async {
        join3(
            watch::<Ingress>(cluster, scope, sender.clone()),
            watch::<HttpRoute>(cluster, scope, sender.clone()),
            watch::<GrpcRoute>(cluster, scope, sender),
        )
        .await;
        pending::<Infallible>().await
    });
    let (mut roster, mut workers) = (Roster::default(), FuturesUnordered::new());
    loop {
        tokio::select! {
            never = &mut watching => return never,
            Some((kind, update)) = updates.recv() => {
                if let Update::Changed { objects, .. } = update {
                    for (key, found) in objects {
                        roster.update(key.sibling(Document::label_of(kind, &key.name)), found);
                    }
                }
            }
            Some(assignment) = workers.next() => roster.finish(assignment),
        }
        for (assignment, replaced) in roster.start_due() {
            workers.push(async move {
                replaced.run_until_cancelled(assignment.work(cluster, replicas)).await;
                assignment
            });
        }
    }
}

/// Many installations have no Gateway API, or no right to it, so nothing is said of that.
async fn watch<K: Holder>(
    cluster: &Cluster,
    scope: Option<&str>,
    sender: mpsc::Sender<(Kind, Update<Found>)>,
) {
    let watch = || Watch::new(cluster.api::<PartialObjectMeta<K>>(scope)).sparse();
    let wrap = |update| (K::AS, update);
    if K::AS == Kind::Ingress {
        return watch().run(find_jobs::<K>, wrap, sender).await;
    }
    while watch().run_until_refused(find_jobs::<K>, wrap, sender.clone()).await.is_some() {
        sleep(PROBE_INTERVAL).await;
    }
}

fn find_jobs<K: Holder>(object: PartialObjectMeta<K>) -> Option<Found> {
    let text = object.annotations().get(ANNOTATION)?;
    let place = format!("{} {}", K::AS, key_of(&object.metadata));
    let jobs = match Jobs::parse(text) {
        Ok(jobs) => jobs,
        Err(cause) => return Some(vec![Err(format!("`{ANNOTATION}` of {place}: {cause}"))]),
    };
    let found = jobs.iter().filter_map(|(service, job)| match job {
        Ok(job) if job.is_abandoned(jiff::Timestamp::now()) => None,
        Ok(job) => job.ending.is_none().then(|| Ok((service.clone(), job.id))),
        Err(cause) => Some(Err(format!("the job for {service} on {place}: {cause}"))),
    });
    Some(found.take(RUN_LIMIT).collect())
}

impl Roster {
    fn update(&mut self, ingress: Key, found: Option<Found>) {
        let told = self.faults.remove(&ingress).unwrap_or_default();
        self.wanted.remove(&ingress);
        for each in found.into_iter().flatten() {
            match each {
                Ok((service, id)) => {
                    self.wanted.entry(ingress.clone()).or_default().insert(service, id);
                }
                Err(fault) => {
                    if !told.contains(&fault) {
                        tracing::warn!("passing over {}", printable(&fault));
                    }
                    self.faults.entry(ingress.clone()).or_default().push(fault);
                }
            }
        }
    }

    fn finish(&mut self, Assignment { ingress, service, id }: Assignment) {
        if let Some(jobs) = self.wanted.get_mut(&ingress)
            && jobs.get(&service) == Some(&id)
        {
            jobs.remove(&service);
        }
        let place = (ingress, service);
        if self.running.get(&place).is_some_and(|(running, _)| *running == id) {
            self.running.remove(&place);
        }
    }

    /// The jobs to start now, each with a token that is cancelled when another job replaces it.
    fn start_due(&mut self) -> Vec<(Assignment, CancellationToken)> {
        let (mut due, mut is_full) = (Vec::new(), false);
        for (ingress, jobs) in &self.wanted {
            for (service, id) in jobs {
                let place = (ingress.clone(), service.clone());
                let neighbours =
                    self.running.keys().filter(|it| it.0.namespace == ingress.namespace);
                match self.running.get(&place) {
                    Some((running, _)) if running == id => continue,
                    Some((_, replaced)) => replaced.cancel(),
                    None if self.running.len() >= RUN_LIMIT
                        || neighbours.count() >= NAMESPACE_RUN_LIMIT =>
                    {
                        is_full = true;
                        continue;
                    }
                    None => {}
                }
                let token = CancellationToken::new();
                self.running.insert(place.clone(), (id.clone(), token.clone()));
                due.push((
                    Assignment { ingress: place.0, service: place.1, id: id.clone() },
                    token,
                ));
            }
        }
        if is_full && !self.is_full {
            tracing::warn!(
                "some jobs of `release run` are not taken: at most {RUN_LIMIT} run at once, and {NAMESPACE_RUN_LIMIT} in a namespace"
            );
        }
        self.is_full = is_full;
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_outlives_its_job_but_not_a_replacement_and_runs_are_limited() {
        let (mut roster, ingress) = (Roster::default(), Key::new("shop", "app"));
        let found = |service: &str, id: &str| Ok((service.into(), id.into()));
        roster.update(ingress.clone(), Some(vec![found("new", "1")]));
        let (first, token) = roster.start_due().remove(0);
        roster.update(ingress.clone(), None);
        assert!(roster.start_due().is_empty() && !token.is_cancelled());
        roster.update(ingress.clone(), Some(vec![found("new", "2")]));
        assert!(roster.start_due().len() == 1 && token.is_cancelled());
        roster.finish(first);
        assert!(roster.start_due().is_empty());
        roster.update(ingress, Some((0..50).map(|it| found(&format!("s{it}"), "3")).collect()));
        assert_eq!(roster.start_due().len(), NAMESPACE_RUN_LIMIT - 1);
    }
}
