//! A cluster at one moment, from files or an API server: what `explain pod` and `simulate` ask.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{anyhow, ensure};
use lodesman_objects::{Change, Files, Kind, Life, Object, Pod, Relist, Report, Severity, nearest};
use lodesman_scheduler::{Scheduler, plan::Plan};

use crate::{output, server, source::SourceFlags};

#[derive(Clone, Default)]
pub struct Snapshot {
    /// The oldest first, as they would have been queued.
    pub pods: Vec<Arc<Pod>>,
    pub others: Vec<Object>,
}

pub struct Reading {
    pub snapshot: Snapshot,
    pub reports: Vec<Report>,
    /// For a name that is given without one.
    pub namespace: String,
    /// Those that were read, which still hold their objects in full.
    pub files: Option<Files>,
}

impl Snapshot {
    pub fn scheduler(&self, plan: &Plan, seed: u64) -> Scheduler {
        let mut scheduler = Scheduler::new(plan, seed);
        let (bound, pending): (Vec<_>, Vec<_>) =
            self.pods.iter().cloned().partition(|pod| pod.node.is_some());
        let pods = bound.into_iter().chain(pending).map(Object::Pod);
        for object in self.others.iter().cloned().chain(pods) {
            scheduler.apply(Change::Put(object), Duration::ZERO);
        }
        scheduler
    }

    pub fn pending(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter().filter(|pod| pod.node.is_none() && pod.life == Life::Active)
    }

    /// A watch may change or delete an object while other kinds are still being listed.
    fn new(changes: Vec<Change>) -> Self {
        let (mut snapshot, mut seen) = (Self::default(), HashSet::new());
        for change in changes.into_iter().rev() {
            match change {
                Change::Delete(reference) => _ = seen.insert(reference),
                Change::Put(object) if !seen.insert(object.reference()) => {}
                Change::Put(Object::Pod(pod)) => snapshot.pods.push(pod),
                Change::Put(object) => snapshot.others.push(object),
            }
        }
        snapshot.others.reverse();
        snapshot.pods.reverse();
        snapshot.pods.sort_by_key(|pod| (pod.created.is_none(), pod.created));
        snapshot
    }
}

impl Reading {
    pub fn of(source: &SourceFlags) -> anyhow::Result<Self> {
        let mut reading = match source.files(Kind::SIMULATING) {
            Some(files) => Self::of_files(files),
            None => server::block_on(async {
                let cluster = source.cluster.connection().open().await?;
                let changes = lodesman_cluster::scheduler::snapshot(&cluster).await;
                let changes = changes.map_err(|cause| anyhow!("{}: {cause}", cluster.server))?;
                let snapshot = Snapshot::new(changes);
                Ok(Self {
                    snapshot,
                    reports: Vec::new(),
                    namespace: cluster.namespace,
                    files: None,
                })
            })?,
        };
        reading.namespace = source.namespace.clone().unwrap_or(reading.namespace);
        Ok(reading)
    }

    pub fn of_files(mut files: Files) -> Self {
        let Relist { changes, mut reports, .. } = files.relist();
        reports.sort_by_key(|report| (report.file.clone(), report.position));
        reports.dedup();
        Self {
            snapshot: Snapshot::new(changes),
            reports,
            namespace: "default".into(),
            files: Some(files),
        }
    }

    /// Shows the reports. Any error is fatal, as a missing pod or node would change the answer.
    pub fn accept(self) -> anyhow::Result<Snapshot> {
        output::show(&self.reports);
        let errors = self.reports.iter().filter(|each| each.severity == Severity::Error).count();
        ensure!(errors == 0, "the files have {}", output::count(errors, "error"));
        if !self.snapshot.others.iter().any(|object| matches!(object, Object::Node(_))) {
            output::warning(
                "there is no Node; files can get them from `kubectl get nodes -o yaml`",
            );
        }
        Ok(self.snapshot)
    }
}

/// Why a pod is none of this configuration's business.
pub fn no_profile(pod: &Pod, plan: &Plan) -> String {
    let name = &pod.spec.scheduler_name;
    let names: Vec<_> = plan.profiles.iter().map(|profile| &*profile.name).collect();
    let advice = match nearest(name, names.iter().copied()) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None => format!("the configuration has {}", names.join(", ")),
    };
    format!("no profile has the scheduler name {name:?}; {advice}")
}
