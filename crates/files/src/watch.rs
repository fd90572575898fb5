//! Waits until manifest or configuration files have changed.
//!
//! A notification from the operating system only wakes the watcher. It then compares each file's
//! metadata with what it saw before, following symbolic links. So an edit, a rename and the link
//! swap of a mounted ConfigMap all look the same. It also polls, for file systems that send no
//! notifications.

use std::{
    collections::{BTreeSet, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::listing;

/// Editors truncate or rename a file before they write it, so we wait until it has been still this
/// long.
const SETTLE: Duration = Duration::from_millis(50);
/// Files that keep changing are still read this often.
const MAX_SETTLE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(500);

/// Watches some files and folders. Waiting blocks, so give it a thread of its own.
pub struct Watcher {
    paths: Vec<PathBuf>,
    stamps: Vec<Stamp>,
    notifier: Option<RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    wakes: Receiver<()>,
    writes: Arc<Mutex<Writes>>,
}

/// Records whether a notification named a watched file. Timestamps are coarse, so a second write of
/// the same length may leave the metadata unchanged.
#[derive(Default)]
struct Writes {
    files: HashSet<PathBuf>,
    seen: bool,
}

/// The metadata by which a change of one path is detected.
#[derive(PartialEq)]
struct Stamp {
    path: PathBuf,
    inode: (u64, u64),
    /// A regular file's length, and when it last changed in any way.
    version: Option<(u64, i64, i64)>,
}

impl Watcher {
    /// Blocks until something has changed and has come to rest.
    pub fn wait(&mut self) {
        while !self.wait_for(Duration::from_secs(3600)) {}
    }

    /// Like [`wait`](Self::wait), but returns false if nothing changes within about `limit`.
    pub fn wait_for(&mut self, limit: Duration) -> bool {
        let started = Instant::now();
        while !self.has_changed() {
            let Some(left) = limit.checked_sub(started.elapsed()) else { return false };
            match self.wakes.recv_timeout(left.min(POLL)) {
                // A busy file in the same folder, such as a log, must not keep this thread
                // spinning.
                Ok(()) => thread::sleep(SETTLE / 5),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => thread::sleep(left.min(POLL)),
            }
        }
        let changed = Instant::now();
        loop {
            self.subscribe();
            thread::sleep(SETTLE);
            if !self.has_changed() || changed.elapsed() > MAX_SETTLE {
                return true;
            }
        }
    }

    pub fn new(paths: Vec<PathBuf>) -> Self {
        let (wake, wakes) = mpsc::sync_channel(1);
        let writes = Arc::<Mutex<Writes>>::default();
        let shared = writes.clone();
        let handler = move |event: notify::Result<Event>| {
            let paths = event.map(|event| event.paths).unwrap_or_default();
            let mut writes = shared.lock().unwrap_or_else(PoisonError::into_inner);
            writes.seen |= paths.iter().any(|path| writes.files.contains(path));
            // If the channel is full, the watcher is already due to wake.
            _ = wake.try_send(());
        };
        // Leave out open and close events, which our own reads cause.
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let notifier = RecommendedWatcher::new(handler, config).ok();
        let paths: Vec<_> = paths.into_iter().filter(|p| !listing::is_standard_input(p)).collect();
        let stamps = stamps(&paths);
        let mut watcher = Self { paths, stamps, notifier, watched: BTreeSet::new(), wakes, writes };
        watcher.subscribe();
        watcher
    }

    #[cfg(test)]
    pub(crate) fn without_notifications(self) -> Self {
        Self { notifier: None, ..self }
    }

    fn has_changed(&mut self) -> bool {
        let written = std::mem::take(&mut self.writes().seen);
        let before = std::mem::replace(&mut self.stamps, stamps(&self.paths));
        written || before != self.stamps
    }

    /// Subscribes to the folders that now hold each path and the target of each link.
    fn subscribe(&mut self) {
        let targets = self.stamps.iter().filter_map(|stamp| stamp.path.canonicalize().ok());
        let (mut folders, files): (Vec<_>, Vec<_>) = targets.partition(|target| target.is_dir());
        let given = self.paths.iter().filter_map(|path| path::absolute(path).ok());
        let parents = given.chain(files.iter().cloned());
        folders.extend(parents.filter_map(|path| path.parent()?.canonicalize().ok()));
        self.writes().files = files.into_iter().collect();

        let Some(notifier) = &mut self.notifier else { return };
        // Subscribe afresh, because a folder may have been replaced by one of the same name. If a
        // call fails, polling still finds the changes.
        for folder in std::mem::replace(&mut self.watched, folders.into_iter().collect()) {
            _ = notifier.unwatch(&folder);
        }
        for folder in &self.watched {
            _ = notifier.watch(folder, RecursiveMode::NonRecursive);
        }
    }

    fn writes(&self) -> std::sync::MutexGuard<'_, Writes> {
        self.writes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn stamps(paths: &[PathBuf]) -> Vec<Stamp> {
    let members = paths.iter().flat_map(|path| listing::manifests(path).unwrap_or_default());
    paths.iter().cloned().chain(members).filter_map(|path| stamp(&path)).collect()
}

fn stamp(path: &Path) -> Option<Stamp> {
    let metadata = fs::metadata(path).ok()?;
    let version = (metadata.len(), metadata.ctime(), metadata.ctime_nsec());
    Some(Stamp {
        path: path.to_owned(),
        inode: (metadata.dev(), metadata.ino()),
        version: metadata.is_file().then_some(version),
    })
}
