//! Holds, for each object, the status that is stored and the one that it should have.
//!
//! Every replica's controller keeps its board up to date, so a new leader can tell at once what is
//! already right. An object is queued when either side changes, and the `writer` takes it from there.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;
use lodesman_compile::Status;
use lodesman_objects::{Kind, Name, ObjectRef};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{resource::Unparsed, status::Goal};

/// An object's first write is sent at once. While more follow, the pause between them doubles up to
/// a limit. That gathers many changes of a Gateway's `attachedRoutes` into one write, and bounds the
/// cost of a quarrel with another program that overwrites our status.
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(super) struct Board {
    state: Mutex<State>,
    /// Is notified when an object is queued.
    pub queued: Notify,
}

#[derive(Default)]
struct State {
    records: HashMap<ObjectRef, Box<Record>>,
    queue: BTreeSet<(Instant, ObjectRef)>,
}

struct Record {
    stored: Stored,
    goal: Option<Goal>,
    /// Its place in the queue.
    due: Option<Instant>,
    /// A write has been based on the stored version, so another one would only get a conflict. The
    /// watch will bring the next version.
    is_outdated: bool,
    /// The end of the pause after the last write, and how many writes have followed each other.
    rests_until: Option<Instant>,
    streak: u8,
}

/// What the API server has, as far as status is concerned.
#[derive(Clone)]
pub(in crate::ingress) struct Stored {
    pub(super) api_version: &'static str,
    pub(super) resource_version: Name,
    uid: Option<Name>,
    generation: i64,
    /// As JSON text, which takes a fraction of the memory of a parsed tree.
    pub(super) status: Option<Arc<str>>,
}

/// An object whose status may have to be written.
pub(super) struct Job {
    pub object: ObjectRef,
    pub stored: Stored,
    pub goal: Goal,
}

pub(super) enum Outcome {
    Written,
    /// The API server found nothing to change, as when an older CRD lacks a field that we write.
    Unchanged,
    Failed,
}

impl Stored {
    pub(super) fn new(object: Unparsed, api_version: &'static str) -> Self {
        Self {
            api_version,
            uid: object.uid(),
            resource_version: object.metadata.resource_version.unwrap_or_default().into(),
            generation: object.metadata.generation.unwrap_or_default(),
            status: object.status,
        }
    }
}

impl Board {
    pub fn observe(&self, object: &ObjectRef, stored: Stored) {
        let mut state = self.state.lock();
        match state.records.get_mut(object) {
            Some(record) => {
                record.goal.take_if(|_| record.stored.uid != stored.uid);
                record.is_outdated &= record.stored.resource_version == stored.resource_version;
                record.stored = stored;
                self.enqueue(&mut state, object);
            }
            None => {
                let (goal, due, rests_until) = (None, None, None);
                let record =
                    Record { stored, goal, due, is_outdated: false, rests_until, streak: 0 };
                state.records.insert(object.clone(), Box::new(record));
            }
        }
    }

    pub fn forget(&self, object: &ObjectRef) {
        let mut state = self.state.lock();
        if let Some(due) = state.records.remove(object).and_then(|record| record.due) {
            state.queue.remove(&(due, object.clone()));
        }
    }

    /// Sets the status that an object should have, which is `None` if it is not ours. An object that
    /// is not in scope may belong to another installation with our controller's name.
    pub fn aim(&self, object: &ObjectRef, status: Option<Arc<Status>>, is_in_scope: bool) {
        let mut state = self.state.lock();
        let Some(record) = state.records.get_mut(object) else { return };
        let names_controllers = !matches!(
            object.kind,
            Kind::GatewayClass | Kind::Gateway | Kind::ListenerSet | Kind::ReferenceGrant
        );
        record.goal = match (status, record.goal.take()) {
            (Some(status), _) => Some(Goal::Show(status)),
            (None, _) if is_in_scope && names_controllers => Some(Goal::KeepOut),
            (None, Some(Goal::Show(last) | Goal::Retract(last))) => Some(Goal::Retract(last)),
            (None, _) => None,
        };
        self.enqueue(&mut state, object);
    }

    pub fn uid(&self, object: &ObjectRef) -> Option<Name> {
        self.state.lock().records.get(object)?.stored.uid.clone()
    }

    /// For a new leader. The writes of its last term may have been cut off.
    pub fn queue_all(&self) {
        let mut state = self.state.lock();
        state.records.values_mut().for_each(|record| record.is_outdated = false);
        for object in state.records.keys().cloned().collect::<Vec<_>>() {
            self.enqueue(&mut state, &object);
        }
    }

    /// The next object to look at. If none is due, the error says when the next one will be.
    pub fn take_job(&self) -> Result<Job, Option<Instant>> {
        let (state, now) = (&mut *self.state.lock(), Instant::now());
        loop {
            let (due, object) = state.queue.pop_first().ok_or(None)?;
            if due > now {
                state.queue.insert((due, object));
                return Err(Some(due));
            }
            let Some(record) = state.records.get_mut(&object) else { continue };
            record.due = None;
            if let Some(goal) = record.goal.as_ref().filter(|goal| record.can_reach(goal)) {
                return Ok(Job { object, stored: record.stored.clone(), goal: goal.clone() });
            }
        }
    }

    pub fn begin_write(&self, job: &Job) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let Some(record) = state.records.get_mut(&job.object) else { return };
        record.is_outdated = record.stored.resource_version == job.stored.resource_version;
        let follows = record.rests_until.is_some_and(|end| now < end + 2 * LONGEST_PAUSE);
        record.streak = if follows { record.streak.saturating_add(1) } else { 0 };
        record.rests_until = Some(now + record.pause().min(LONGEST_PAUSE));
    }

    pub fn end_write(&self, job: &Job, outcome: Outcome) {
        let mut state = self.state.lock();
        let Some(record) = state.records.get_mut(&job.object) else { return };
        let has_new_goal = record.goal.as_ref() != Some(&job.goal);
        match outcome {
            Outcome::Written => {
                // A status is taken back only once, since whoever writes it next may own it.
                record.goal.take_if(|goal| !has_new_goal && matches!(goal, Goal::Retract(_)));
                return;
            }
            _ if record.stored.resource_version != job.stored.resource_version => return,
            Outcome::Unchanged => record.is_outdated = false,
            Outcome::Failed => {
                let pause = (8 * record.pause()).min(LONGEST_PAUSE_AFTER_FAILURE);
                (record.is_outdated, record.rests_until) = (false, Some(Instant::now() + pause));
            }
        }
        if has_new_goal || matches!(outcome, Outcome::Failed) {
            self.enqueue(&mut state, &job.object);
        }
    }

    fn enqueue(&self, state: &mut State, object: &ObjectRef) {
        let Some(record) = state.records.get_mut(object) else { return };
        if record.due.is_none() && record.goal.is_some() {
            let now = Instant::now();
            let due = *record.due.insert(record.rests_until.map_or(now, |end| end.max(now)));
            state.queue.insert((due, object.clone()));
            self.queued.notify_one();
        }
    }
}

impl Record {
    /// A status that was made from another generation is about to be replaced.
    fn can_reach(&self, goal: &Goal) -> bool {
        let Stored { uid, generation, .. } = &self.stored;
        !self.is_outdated
            && match goal {
                Goal::Show(status) => status.uid == *uid && status.generation == *generation,
                Goal::Retract(status) => status.uid == *uid,
                Goal::KeepOut => true,
            }
    }

    fn pause(&self) -> Duration {
        FIRST_PAUSE * (1 << self.streak.min(8))
    }
}
