//! Compiles manifest files into a route table, and describes the result of each compilation.
//!
//! `ingress`, `check`, `explain request` and `demo` all read files through [`FileRoutes`], so they
//! agree on what a manifest means.

use std::sync::Arc;

use lodesman_cluster::ingress::{Applied, Controller};
use lodesman_compile::{Options, Router};
use lodesman_files::{Files, Relist, Watcher};
use lodesman_objects::{Diagnostic, Report};
use lodesman_route::RouteTable;

/// Some manifest files, and the routes that were last compiled from them.
pub struct FileRoutes {
    files: Files,
    router: Router,
}

/// The result of applying one batch of changes.
pub struct Refresh {
    pub table: Arc<RouteTable>,
    /// How many objects were added, changed or removed.
    pub changes: usize,
    /// The problems that are new since the last refresh, sorted by file and line.
    pub reports: Vec<Report>,
    /// A file cannot be read or parsed.
    pub failed: bool,
}

impl FileRoutes {
    pub fn new(files: Files, options: Options) -> Self {
        Self { files, router: Router::new(Options { from_files: true, ..options }) }
    }

    /// Reads the files again, and compiles what has changed.
    pub fn refresh(&mut self) -> Refresh {
        let Relist { changes, mut reports, failed } = self.files.relist();
        let count = changes.len();
        let diagnostics = self.router.apply(changes);
        self.router.take_inventory();
        reports.extend(diagnostics.into_iter().map(|diagnostic| self.files.locate(diagnostic)));
        reports.sort_by_key(|report| (report.file.clone(), report.position));
        Refresh { table: self.router.table(), changes: count, reports, failed }
    }

    pub fn router(&self) -> &Router {
        &self.router
    }

    /// Adds the file, line and column to a diagnostic.
    pub fn locate(&self, diagnostic: Diagnostic) -> Report {
        self.files.locate(diagnostic)
    }

    pub(crate) fn watcher(&self) -> Watcher {
        self.files.watcher()
    }
}

impl Refresh {
    pub fn of_cluster(controller: &Controller, applied: Applied) -> Self {
        let reports = applied.diagnostics.into_iter().map(Report::from).collect();
        Self {
            table: controller.router().table(),
            changes: applied.changes,
            reports,
            failed: false,
        }
    }
}
