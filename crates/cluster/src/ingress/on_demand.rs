//! Fetches the Secrets and ConfigMaps that routes need, and holds no others.
//!
//! Fetches run in tasks of their own, and each object is tried again by itself. So a slow or
//! failing one holds up neither the others nor the controller.

mod fetch;

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;
use lodesman_compile::ParsedSecret;
use lodesman_objects::{Change, Kind, ObjectRef};
use tokio::{
    runtime::Handle,
    task::{self, JoinError, JoinSet},
    time::{Instant, sleep_until},
};

use self::fetch::{Fetched, fetch};
use crate::Cluster;

const CONCURRENT_FETCHES: usize = 32;
/// Renewals get only this many of those, so that an object that is new never queues behind them.
const CONCURRENT_RENEWALS: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// A failed fetch is tried at least this often. An object that no watch covers is read this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Nobody waits for an object any longer once it has been failing for this long.
const BAD_SPELL: Duration = Duration::from_secs(1);

pub(super) struct OnDemand {
    cluster: Cluster,
    /// The only namespace whose objects are watched, if there is just one.
    watched: Option<String>,
    /// The ConfigMap with the controller's settings.
    settings: Option<ObjectRef>,
    entries: HashMap<ObjectRef, Entry>,
    /// What has never been fetched, and what is to be fetched again, each by the time when it is due.
    first_fetches: BTreeSet<(Instant, ObjectRef)>,
    renewals: BTreeSet<(Instant, ObjectRef)>,
    fetches: JoinSet<Fetched>,
    /// Where fetches run. The Lease shares their connections, so a compilation must not block it.
    runtime: Handle,
    /// What each task is fetching, and when it began.
    under_way: HashMap<task::Id, (ObjectRef, Instant)>,
}

/// What fetches have brought.
#[derive(Default)]
pub(super) struct Delivery {
    pub changes: Vec<Change>,
    pub parsed: Vec<ParsedSecret>,
}

#[derive(Default)]
struct Entry {
    /// `None` until a fetch has told whether it exists.
    held: Option<Version>,
    /// What a watch has shown since the last fetch that succeeded.
    seen: Option<Version>,
    /// Its place in a queue. It has none while it is being fetched, or is up to date.
    due: Option<Instant>,
    is_being_fetched: bool,
    failure: Option<Failure>,
}

/// A resource version; `None` for an object that does not exist.
type Version = Option<String>;

struct Failure {
    cause: String,
    since: Instant,
    pause: Duration,
    /// It has gone on for [`BAD_SPELL`].
    is_lasting: bool,
}

impl OnDemand {
    pub fn new(cluster: Cluster, watched: Option<String>, settings: Option<ObjectRef>) -> Self {
        Self {
            cluster,
            watched,
            settings,
            entries: HashMap::default(),
            first_fetches: BTreeSet::new(),
            renewals: BTreeSet::new(),
            fetches: JoinSet::new(),
            runtime: Handle::current(),
            under_way: HashMap::default(),
        }
    }

    pub fn want(&mut self, objects: impl IntoIterator<Item = ObjectRef>) {
        for object in objects {
            if !self.entries.contains_key(&object) {
                let (now, entry) =
                    (Instant::now(), self.entries.entry(object.clone()).or_default());
                entry.due = Some(now);
                self.first_fetches.insert((now, object));
            }
        }
    }

    /// Takes note of what a watch has seen.
    pub fn observe(&mut self, object: ObjectRef, version: Version) {
        let Some(entry) = self.entries.get_mut(&object) else { return };
        let is_news = entry.held.as_ref().is_some_and(|held| *held != version);
        entry.seen = Some(version);
        if is_news && !entry.is_being_fetched && entry.due.is_none() {
            self.renew(object, Duration::ZERO);
        }
    }

    /// Whether it is worth waiting for the object: its first fetch has not ended either way.
    pub fn is_awaited(&self, object: &ObjectRef) -> bool {
        self.entries.get(object).is_some_and(Entry::is_awaited)
    }

    /// Whether every first fetch has ended, in success or in a lasting failure.
    pub fn is_settled(&self) -> bool {
        self.first_fetches.is_empty() && !self.entries.values().any(Entry::is_awaited)
    }

    /// Why an object could never be read, if there is such an object.
    pub fn failure(&self) -> Option<String> {
        self.unread()
            .next()
            .map(|(object, failure)| format!("cannot read {object}: {}", failure.cause))
    }

    /// A few unreadable Secrets cost only their own hosts. But a replica must not take traffic
    /// without its settings, which may hold guards, or while the API server fails most fetches.
    pub fn lacks_too_much(&self) -> bool {
        let unread = self.unread().count();
        self.unread().any(|(object, _)| self.is_setting(object))
            || unread > 2 && 2 * unread > self.entries.len()
    }

    /// Starts the fetches that are due, and waits until at least one has ended. It is cancel-safe.
    pub async fn deliver(&mut self) -> Delivery {
        loop {
            let next_due = self.start_due();
            tokio::select! {
                Some(first) = self.fetches.join_next_with_id() => {
                    let mut delivery = Delivery::default();
                    let mut ended = Some(first);
                    while let Some(fetch) = ended {
                        self.finish(fetch, &mut delivery);
                        ended = self.fetches.try_join_next_with_id();
                    }
                    return delivery;
                }
                () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
                else => return std::future::pending().await,
            }
        }
    }

    /// Lets go of what no route needs any more.
    pub fn prune(&mut self, is_needed: impl Fn(&ObjectRef) -> bool) -> Vec<Change> {
        let unneeded =
            self.entries.extract_if(|object, entry| !entry.is_being_fetched && !is_needed(object));
        let mut changes = Vec::new();
        for (object, entry) in unneeded {
            if let Some(place) = entry.due.map(|due| (due, object.clone())) {
                self.first_fetches.remove(&place);
                self.renewals.remove(&place);
            }
            changes.push(Change::Delete(object));
        }
        changes
    }

    /// Returns when the next fetch is due for which there would be room.
    fn start_due(&mut self) -> Option<Instant> {
        let (now, mut next_due) = (Instant::now(), None);
        for (queue, room) in [
            (&mut self.first_fetches, CONCURRENT_FETCHES),
            (&mut self.renewals, CONCURRENT_RENEWALS),
        ] {
            while self.fetches.len() < room
                && let Some((due, object)) = queue.pop_first()
            {
                if due > now {
                    next_due = Some(due);
                    queue.insert((due, object));
                    break;
                }
                let Some(entry) = self.entries.get_mut(&object) else { continue };
                (entry.due, entry.is_being_fetched) = (None, true);
                let (cluster, wanted) = (self.cluster.clone(), object.clone());
                let held = entry.held.clone().flatten();
                let fetching = async move { fetch(&cluster, &wanted, held).await };
                let task = self.fetches.spawn_on(fetching, &self.runtime);
                self.under_way.insert(task.id(), (object, now));
            }
        }
        next_due
    }

    fn finish(&mut self, ended: Result<(task::Id, Fetched), JoinError>, delivery: &mut Delivery) {
        let (task, fetched) = ended.unwrap_or_else(|error| {
            (error.id(), Fetched::Failed { cause: error.to_string(), is_forbidden: false })
        });
        let Some((object, began)) = self.under_way.remove(&task) else { return };
        let (is_setting, is_watched) = (self.is_setting(&object), self.is_watched(&object));
        let Some(entry) = self.entries.get_mut(&object) else { return };
        entry.is_being_fetched = false;
        let version = match fetched {
            Fetched::Found { version, object: found, parsed } => {
                delivery.changes.extend(found.map(Change::Put));
                delivery.parsed.extend(parsed);
                version
            }
            Fetched::Absent => None,
            Fetched::Failed { cause, is_forbidden } => {
                // The last good state goes on serving, unless it is known to have been taken away.
                let is_withdrawn = is_forbidden && !is_setting || entry.seen == Some(None);
                if is_withdrawn && entry.held.replace(None).flatten().is_some() {
                    delivery.changes.push(Change::Delete(object.clone()));
                }
                let pause = entry.fail(&object, cause, began);
                return self.renew(object, pause);
            }
        };
        if entry.held.replace(version.clone()).flatten().is_some() && version.is_none() {
            delivery.changes.push(Change::Delete(object.clone()));
        }
        if entry.failure.take().is_some() {
            tracing::info!("{object} can be read again");
        }
        if entry.seen.take().is_some_and(|seen| seen != version) {
            self.renew(object, Duration::ZERO);
        } else if !is_watched {
            self.renew(object, LONGEST_PAUSE);
        }
    }

    fn renew(&mut self, object: ObjectRef, pause: Duration) {
        if let Some(entry) = self.entries.get_mut(&object) {
            let due = *entry.due.insert(Instant::now() + pause);
            self.renewals.insert((due, object));
        }
    }

    fn unread(&self) -> impl Iterator<Item = (&ObjectRef, &Failure)> {
        let unread = self.entries.iter().filter(|(_, entry)| entry.held.is_none());
        unread.filter_map(|(object, entry)| Some((object, entry.failure.as_ref()?)))
    }

    fn is_setting(&self, object: &ObjectRef) -> bool {
        object.kind == Kind::ConfigMap && self.settings.as_ref() == Some(object)
    }

    fn is_watched(&self, object: &ObjectRef) -> bool {
        self.watched.as_ref().is_none_or(|watched| **watched == *object.key.namespace)
    }
}

impl Entry {
    fn is_awaited(&self) -> bool {
        self.held.is_none() && self.failure.as_ref().is_none_or(|failure| !failure.is_lasting)
    }

    /// Returns how long to wait before the next try.
    fn fail(&mut self, object: &ObjectRef, cause: String, began: Instant) -> Duration {
        let failure = self.failure.get_or_insert_with(|| {
            tracing::warn!("cannot read {object}: {cause}; trying again");
            Failure {
                cause: String::new(),
                since: began,
                pause: FIRST_PAUSE / 2,
                is_lasting: false,
            }
        });
        (failure.cause, failure.is_lasting) = (cause, failure.since.elapsed() >= BAD_SPELL);
        failure.pause = (2 * failure.pause).min(LONGEST_PAUSE);
        failure.pause
    }
}
