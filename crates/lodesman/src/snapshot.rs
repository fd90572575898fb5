//! Loads the snapshot that `explain pod` and `simulate` work on, from files or from a cluster, and
//! prints any problems with it.

use anyhow::{anyhow, ensure};
use lodesman_files::{Files, Relist};
use lodesman_objects::{Kind, Object, Report, Severity};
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
}

impl LoadedSnapshot {
    pub fn of(source: &SourceFlags) -> anyhow::Result<Self> {
        let mut loaded = match source.files(Kind::SIMULATING) {
            Some(files) => Self::of_files(files),
            None => runtime::block_on(async {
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
        loaded.namespace = source.namespace.clone().unwrap_or(loaded.namespace);
        Ok(loaded)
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
        }
    }

    /// Prints the reports, and returns the snapshot. Any error is fatal, because a missing pod or
    /// node would change the answer.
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
