//! Reads Kubernetes objects from files, folders and standard input: what `-f` names.
//!
//! [`Files`] stands in for an API server. Each time it reads the files, it returns the [`Change`]s
//! since the last time, just as a watch would. A file or object that breaks keeps its last good
//! version. A [`Watcher`] says when it is worth reading again.

mod file;
mod listing;
#[cfg(test)]
mod tests;
mod watch;

use std::{
    collections::{HashMap, HashSet},
    mem,
    path::PathBuf,
};

use lodesman_admission::{Backdrop, admit, full_object};
pub use lodesman_admission::{Workloads, workload_of};
use lodesman_objects::{
    Change, Diagnostic, FieldPath, Kind, Name, Object, ObjectRef, ReadOptions, Report, Severity,
    manifest::Entry,
};

use self::file::File;
pub use self::watch::Watcher;

/// The objects in some paths. Each [`relist`](Self::relist) says what changed since the last.
pub struct Files {
    paths: Vec<PathBuf>,
    options: ReadOptions,
    files: HashMap<PathBuf, File>,
    /// Where each object is written, and its last good version.
    objects: HashMap<ObjectRef, Entry>,
    reported: HashSet<Report>,
    is_first: bool,
    workloads: Workloads,
    subject: Option<Name>,
}

/// The result of reading all the files once more.
#[derive(Debug, Default)]
pub struct Relist {
    pub changes: Vec<Change>,
    /// The problems that are new since the last relist.
    pub reports: Vec<Report>,
    /// A file cannot be read or parsed. Its last good content, if any, still counts.
    pub failed: bool,
}

impl Files {
    /// Each path is a file, a folder, or `-` for standard input. Nothing is read yet.
    pub fn new(paths: Vec<PathBuf>, options: ReadOptions) -> Self {
        Self {
            paths,
            options,
            files: HashMap::new(),
            objects: HashMap::new(),
            reported: HashSet::new(),
            is_first: true,
            workloads: Workloads::default(),
            subject: None,
        }
    }

    /// Names the pod that is to be explained, if any. See [`Backdrop::subject`].
    #[must_use]
    pub fn about(self, subject: Option<Name>) -> Self {
        Self { subject, ..self }
    }

    /// Starts watching these paths. Call it before the first relist, so that no edit is missed in
    /// between.
    pub fn watcher(&self) -> Watcher {
        Watcher::new(self.paths.clone())
    }

    /// Reads every file again, and returns what has changed.
    pub fn relist(&mut self) -> Relist {
        self.relist_over(Vec::new(), &[])
    }

    /// Reads the files as if they were applied to a cluster, and returns the changes to that cluster.
    /// It has the `live` objects, and the workloads and classes that are `stored`.
    pub fn relist_over(&mut self, mut live: Vec<Object>, stored: &[Entry]) -> Relist {
        let mut relist = Relist::default();
        let order = self.refresh(&mut relist);
        let mut entries: Vec<&Entry> = Vec::new();
        for file in order.iter().filter_map(|path| self.files.get(path)) {
            relist.reports.extend(file.reports().cloned());
            relist.failed |= file.has_failed();
            entries.extend(file.entries());
        }

        let mut backdrop = Backdrop { subject: self.subject.clone(), ..Backdrop::default() };
        let mut written = last_of_each(&entries, &mut backdrop.replaced, &mut relist.reports);
        // Applying a claim again leaves it its volume or its devices.
        let claims: HashSet<_> = (live.iter().map(Object::reference))
            .filter(|it| matches!(it.kind, Kind::PersistentVolumeClaim | Kind::ResourceClaim))
            .collect();
        written.retain(|entry| !claims.contains(&entry.reference));
        let mut entries = Vec::new();
        if !live.is_empty() || !stored.is_empty() {
            let written: HashSet<_> = written.iter().map(|entry| &entry.reference).collect();
            live.retain(|object| !written.contains(&object.reference()));
            backdrop.live = live;
            for entry in stored.iter().cloned() {
                if written.contains(&entry.reference) {
                    backdrop.replaced.insert(entry.reference.clone(), entry);
                } else {
                    backdrop.stored.insert(entry.reference.clone());
                    entries.push(entry);
                }
            }
        }
        entries.extend(written.into_iter().cloned());
        let (workloads, deleted) =
            admit(&mut entries, &self.options.kinds, &backdrop, &mut relist.reports);
        self.workloads = workloads;
        relist.changes.extend(deleted.into_iter().map(Change::Delete));

        let mut previous = mem::take(&mut self.objects);
        for mut entry in entries {
            let before = previous.remove(&entry.reference).and_then(|before| before.object);
            match &entry.object {
                Some(object) if before.as_ref() != Some(object) => {
                    relist.changes.push(Change::Put(object.clone()));
                }
                _ => entry.object = before,
            }
            self.objects.insert(entry.reference.clone(), entry);
        }
        let gone = previous.into_values().filter(|entry| entry.object.is_some());
        let mut gone: Vec<_> = gone.map(|entry| entry.reference).collect();
        gone.sort();
        relist.changes.extend(gone.into_iter().map(Change::Delete));

        let known = mem::replace(&mut self.reported, relist.reports.iter().map(identity).collect());
        relist.reports.retain(|report| !known.contains(&identity(report)));
        self.is_first = false;
        relist
    }

    /// The Deployments and StatefulSets of the last relist, from which further pods can be made.
    pub fn take_workloads(&mut self) -> Workloads {
        mem::take(&mut self.workloads)
    }

    /// A Pod or Node as JSON with all its fields, for scheduler extenders.
    pub fn full_object(&self, reference: &ObjectRef) -> Option<serde_json::Value> {
        full_object(self.objects.get(reference)?)
    }

    /// Gives a diagnostic its file, line and column.
    pub fn locate(&self, diagnostic: Diagnostic) -> Report {
        match self.objects.get(&diagnostic.object) {
            Some(entry) => entry.locate(diagnostic),
            None => diagnostic.into(),
        }
    }

    /// Brings every file up to date, and returns their paths in order. Where two files define one
    /// object, the later file wins.
    fn refresh(&mut self, relist: &mut Relist) -> Vec<PathBuf> {
        let mut previous = mem::take(&mut self.files);
        let mut order = Vec::new();
        for path in &self.paths {
            let is_named = !listing::is_folder(path);
            let members = if is_named { Ok(vec![path.clone()]) } else { listing::manifests(path) };
            let report =
                |severity, message| Report::about_file(severity, file::name(path), message);
            let members = match members {
                Ok(members) if members.is_empty() => {
                    let message = "this folder has no .yaml, .yml or .json files".to_owned();
                    let help = "subfolders are not read: give each its own -f";
                    relist.reports.push(report(Severity::Warning, message).with_help(help));
                    members
                }
                Ok(members) => members,
                Err(error) => {
                    relist.failed = true;
                    relist.reports.push(report(Severity::Error, format!("cannot list: {error}")));
                    let known = previous.keys().filter(|file| file.parent() == Some(path));
                    let mut known: Vec<_> = known.cloned().collect();
                    known.sort();
                    known
                }
            };
            for member in members {
                // A file that is given twice is read once, and counts at its last place.
                if self.files.contains_key(&member) {
                    order.retain(|earlier| *earlier != member);
                } else {
                    let mut file = previous.remove(&member).unwrap_or_else(|| File::new(&member));
                    file.refresh(is_named, self.is_first, &self.options);
                    self.files.insert(member.clone(), file);
                }
                order.push(member);
            }
        }
        order
    }
}

/// Keeps each object's last definition, and reports those that replace another. The first
/// definition of such an object goes into `replaced`.
fn last_of_each<'e>(
    entries: &[&'e Entry],
    replaced: &mut HashMap<ObjectRef, Entry>,
    reports: &mut Vec<Report>,
) -> Vec<&'e Entry> {
    let mut places = HashMap::with_capacity(entries.len());
    let mut kept: Vec<&Entry> = Vec::with_capacity(entries.len());
    for entry in entries {
        let place = *places.entry(&entry.reference).or_insert(kept.len());
        let Some(earlier) = kept.get_mut(place) else {
            kept.push(entry);
            continue;
        };
        reports.push(entry.locate(Diagnostic::new(
            Severity::Warning,
            entry.reference.clone(),
            FieldPath::root("metadata").field("name"),
            format!("this replaces the object of the same name at {}", earlier.place()),
        )));
        replaced.entry(entry.reference.clone()).or_insert_with(|| Entry::clone(earlier));
        *earlier = entry;
    }
    kept
}

/// What makes two reports the same problem. A report about an object is compared without its
/// position, so that adding lines above the object doesn't report it again.
fn identity(report: &Report) -> Report {
    let mut identity = report.clone().without_excerpt();
    identity.position.take_if(|_| report.object.is_some());
    identity
}
