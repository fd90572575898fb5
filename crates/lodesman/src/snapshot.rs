//! Loads the snapshot that `explain pod` and `simulate` work on, from files or from a cluster, and
//! prints any problems with it.

use anyhow::{anyhow, ensure};
use lodesman_cluster::scheduler::{Listing, Refused};
use lodesman_files::{Files, Relist};
use lodesman_objects::{
    Kind, Name, Object, Pod, ReadOptions, Report, Severity, manifest::Manifest,
};
use lodesman_simulation::Snapshot;

use crate::{flags::SourceFlags, output, runtime};

/// A snapshot whose problems have not been shown to the user yet.
pub struct LoadedSnapshot {
    pub snapshot: Snapshot,
    pub reports: Vec<Report>,
    /// The namespace to assume for a pod's name that is given without one.
    pub namespace: String,
    /// The files that were read, from which extenders get full objects. `None` for a cluster.
    pub files: Option<Files>,
    /// What the cluster did not let us list. The snapshot then has no storage, or no devices.
    pub refused: Refused,
}

impl LoadedSnapshot {
    /// `subject` is the name of the pod that is to be explained, or of its workload.
    pub fn of(source: &SourceFlags, subject: Option<Name>) -> anyhow::Result<Self> {
        let mut loaded = match source.files(Kind::SIMULATING) {
            Some(files) => Self::of_files(files.about(subject)),
            None => runtime::block_on(async {
                let cluster = source.cluster.connection().open().await?;
                let listing = lodesman_cluster::scheduler::snapshot(&cluster).await;
                let Listing { changes, refused } =
                    listing.map_err(|cause| anyhow!("{}: {cause}", cluster.server))?;
                let snapshot = Snapshot::new(changes);
                Ok(Self {
                    snapshot,
                    reports: Vec::new(),
                    namespace: cluster.namespace,
                    files: None,
                    refused,
                })
            })?,
        };
        loaded.namespace = source.namespace.clone().unwrap_or(loaded.namespace);
        Ok(loaded)
    }

    /// The cluster with its workloads, and with any files laid over it.
    pub fn over_cluster(source: &SourceFlags) -> anyhow::Result<Self> {
        let (Listing { mut changes, refused }, lists, namespace) = runtime::block_on(async {
            let cluster = source.cluster.connection().open().await?;
            let failure = |cause| anyhow!("{}: {cause}", cluster.server);
            let listing = lodesman_cluster::scheduler::snapshot(&cluster).await.map_err(failure)?;
            let lists =
                lodesman_cluster::scheduler::definitions(&cluster).await.map_err(failure)?;
            Ok((listing, lists, source.namespace.clone().unwrap_or(cluster.namespace)))
        })?;
        let options =
            ReadOptions { namespace: (*namespace).into(), kinds: Kind::SIMULATING.into() };
        let (origin, mut stored) = (Name::from("the cluster"), Vec::new());
        for list in lists {
            let manifest = Manifest::read(&origin, list.as_bytes(), &options);
            stored.extend(manifest.map_err(|report| anyhow!("{report}"))?.entries);
        }
        let Snapshot { pods, others } = Snapshot::new(changes.clone());
        let live = others.into_iter().chain(pods.into_iter().map(Object::Pod)).collect();
        let mut files = Files::new(source.paths.clone(), options);
        let Relist { changes: edits, mut reports, .. } = files.relist_over(live, &stored);
        changes.extend(edits);
        // What an API server has accepted is not the user's to mend here.
        reports.retain(|report| report.file.as_ref() != Some(&origin));
        reports.sort_by_key(|report| (report.file.clone(), report.position));
        reports.dedup();
        Ok(Self {
            snapshot: Snapshot::new(changes),
            reports,
            namespace,
            files: Some(files),
            refused,
        })
    }

    fn of_files(mut files: Files) -> Self {
        let Relist { changes, mut reports, .. } = files.relist();
        reports.sort_by_key(|report| (report.file.clone(), report.position));
        reports.dedup();
        Self {
            snapshot: Snapshot::new(changes),
            reports,
            namespace: "default".into(),
            files: Some(files),
            refused: Refused::default(),
        }
    }

    /// For a question about one pod: fails if the pod needs a kind that was refused, and forgets the
    /// refusals that cannot matter to it.
    pub fn require_kinds_for(&mut self, pod: &Pod) -> anyhow::Result<()> {
        let Refused { storage, devices } = &mut self.refused;
        for (kinds, is_needed, what) in [
            (&*storage, !pod.spec.volumes.is_empty(), "volumes"),
            (&*devices, !pod.spec.resource_claims.is_empty(), "resource claims"),
        ] {
            ensure!(
                kinds.is_empty() || !is_needed,
                "{} has {what}, but {}",
                pod.key,
                forbidden(kinds)
            );
        }
        storage.clear();
        // A device class may provide an extended resource.
        if pod.spec.requests.scalars.is_empty() {
            devices.clear();
        }
        Ok(())
    }

    /// Prints the reports, and returns the snapshot. Any error is fatal, because a missing pod or
    /// node would change the answer.
    pub fn accept(self) -> anyhow::Result<Snapshot> {
        output::show(&self.reports);
        for (kinds, what) in
            [(&self.refused.storage, "storage"), (&self.refused.devices, "devices")]
        {
            if !kinds.is_empty() {
                let cause = forbidden(kinds);
                output::warning(&format!("{cause}, so the cluster is taken to have no {what}"));
            }
        }
        let errors = self.reports.iter().filter(|each| each.severity == Severity::Error).count();
        ensure!(errors == 0, "the files have {}", output::count(errors, "error"));
        if self.snapshot.nodes().next().is_none() {
            output::warning(
                "there is no Node; files can get them from `kubectl get nodes -o yaml`",
            );
        }
        Ok(self.snapshot)
    }
}

fn forbidden(kinds: &[Kind]) -> String {
    let kinds: Vec<_> = kinds.iter().map(|kind| format!("{kind:?}")).collect();
    format!("it is forbidden to list {}", kinds.join(", "))
}
