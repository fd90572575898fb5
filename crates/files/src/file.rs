//! One manifest file. While the file is unreadable or broken, this keeps its last good content.

use lodesman_objects::{
    Name, ReadOptions, Report, Severity,
    manifest::{Entry, Manifest},
    yaml::MAX_BYTES,
};
use std::{
    collections::HashSet,
    fs,
    hash::{DefaultHasher, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::listing::is_standard_input;

/// One byte more than the parser accepts, so that an endless stream ends in the parser's "too
/// large" error.
const READ_LIMIT: u64 = MAX_BYTES as u64 + 1;

pub(crate) struct File {
    path: PathBuf,
    /// The last content that parsed.
    manifest: Manifest,
    /// Why the present content is not used.
    problem: Option<Report>,
    /// A hash of the present content.
    digest: Option<u64>,
    /// The file is a pipe that has been read, so it can't be read again.
    is_spent: bool,
    /// How many documents had no usable kind or name when the file was last accepted as it stood.
    /// If an edit adds to them, objects that seem to have vanished are kept.
    tolerated: Option<usize>,
}

impl File {
    pub fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            manifest: Manifest::default(),
            problem: None,
            digest: None,
            is_spent: false,
            tolerated: None,
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.manifest.entries
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.problem.iter().chain(&self.manifest.reports)
    }

    pub fn has_failed(&self) -> bool {
        self.problem.as_ref().is_some_and(|problem| problem.severity == Severity::Error)
    }

    /// Reads the file again. `is_named` is true if the user gave this path itself, and not its
    /// folder. `is_first` is true at start-up, when a missing file is an error.
    pub fn refresh(&mut self, is_named: bool, is_first: bool, options: &ReadOptions) {
        if self.is_spent {
            return;
        }
        let name = name(&self.path);
        let bytes = match self.read() {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound && !(is_named && is_first) => {
                *self = Self::new(&self.path);
                let message = "this path is gone, and so are its objects";
                self.problem =
                    is_named.then(|| Report::about_file(Severity::Warning, name, message));
                return;
            }
            Err(error) => {
                self.digest = None;
                let help = name.contains("://").then(|| "pipe a download into `-f -`".into());
                let mut report =
                    Report::about_file(Severity::Error, name, format!("cannot read: {error}"));
                report.help = help;
                return self.refuse(report);
            }
        };
        let mut hasher = DefaultHasher::new();
        hasher.write(&bytes);
        if self.digest.replace(hasher.finish()) == Some(hasher.finish()) {
            return;
        }
        match Manifest::read(&name, &bytes, options) {
            Ok(manifest) if manifest.documents > 0 => self.accept(manifest),
            Ok(manifest) => {
                // A folder may well hold a values file, or a template that rendered to nothing.
                let matters = is_named || !self.entries().is_empty();
                let severity = if matters { Severity::Error } else { Severity::Warning };
                let mut report = manifest.reports.into_iter().next().unwrap_or_else(|| {
                    Report::about_file(severity, name, "this file has no documents")
                });
                report.severity = severity;
                self.refuse(report);
            }
            Err(report) => self.refuse(*report),
        }
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let input: Box<dyn Read> = if is_standard_input(&self.path) {
            self.is_spent = true;
            Box::new(io::stdin())
        } else {
            let file = fs::File::open(&self.path)?;
            let metadata = file.metadata()?;
            // Check the size first, because reading such a file could use up a running proxy's
            // memory.
            if metadata.len() >= READ_LIMIT {
                return Err(io::Error::other("the file is larger than 1 GiB"));
            }
            self.is_spent = !metadata.is_file() && !metadata.is_dir();
            Box::new(file)
        };
        let mut bytes = Vec::new();
        input.take(READ_LIMIT).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn accept(&mut self, mut manifest: Manifest) {
        if self.tolerated.is_some_and(|tolerated| manifest.unidentified > tolerated) {
            // A typo in an object's kind or name must not delete the object.
            let present: HashSet<_> =
                manifest.entries.iter().map(|e| e.reference.clone()).collect();
            let missing = self.entries().iter().filter(|entry| !present.contains(&entry.reference));
            manifest.entries.extend(missing.cloned());
        } else {
            self.tolerated = Some(manifest.unidentified);
        }
        self.manifest = manifest;
        self.problem = None;
    }

    fn refuse(&mut self, mut report: Report) {
        if !self.entries().is_empty() {
            report.message.push_str("; the file's last good content stays in force");
        }
        self.problem = Some(report);
    }
}

/// How reports name `path`.
pub(crate) fn name(path: &Path) -> Name {
    if is_standard_input(path) { "<stdin>".into() } else { path.to_string_lossy().into() }
}
