//! The scheduling queue: it holds the pending pods of all profiles, and decides when each is tried.
//!
//! A pod that fits nowhere is not tried again until a change in the cluster may help it. After each
//! failure a pod also backs off, for twice as long as the time before.

mod equivalence;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;
use lodesman_objects::{Key, Name, Pod};

use self::equivalence::EquivalenceClasses;
use crate::plugins::{PluginSet, priority_sort};

/// An unschedulable pod is tried again after this long, in case we missed an event that helps it.
const MAX_UNSCHEDULABLE_TIME: Duration = Duration::from_mins(5);

pub(crate) struct Queue {
    entries: HashMap<Key, Entry>,
    /// The pods in each [`QueueState`]. Active pods are sorted by priority, and waiting ones by
    /// when they are due.
    by_state: [BTreeMap<SortKey, Key>; 7],
    classes: EquivalenceClasses,
    /// Counts up each time that a pod joins the queue, so that equal pods go in order of arrival.
    next_turn: u64,
    initial_backoff: Duration,
    max_backoff: Duration,
}

/// One pending pod.
pub(crate) struct Entry {
    pub pod: Arc<Pod>,
    pub profile: usize,
    pub nominated: Option<Name>,
    pub attempts: u32,
    pub first_attempt: Option<Duration>,
    pub state: QueueState,
    /// The plugins that rejected the pod in its last attempt.
    pub rejecting: PluginSet,
    /// While the pod is `Unschedulable`: the pod and the plugins as they were when it joined its
    /// equivalence class. The pod may change meanwhile, and we need these to find that class again.
    class_key: Option<(Arc<Pod>, PluginSet)>,
    rejections: u32,
    /// How many attempts in a row have ended in an error.
    errors: u32,
    backoff_ends: Duration,
    /// Set if an event that may help came while the pod was `Preempting`.
    is_woken: bool,
    sort_key: SortKey,
}

/// The pod's rank or due time, depending on its state, and then its turn to break ties.
type SortKey = (i64, u64);

/// Where a pod is in the queue. The first five match kube-scheduler's sub-queues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum QueueState {
    /// Ready to be tried.
    Active,
    /// Backing off after a rejection. The pod may be tried early if no pod is active.
    Backoff,
    /// Backing off after an error. The pod waits the full time, to spare the API server.
    ErrorBackoff,
    /// Rejected, and waiting for an event that may help.
    Unschedulable,
    /// Held back by a `preEnqueue` plugin, as for its scheduling gates.
    Gated,
    /// Waiting while its victims are being deleted.
    Preempting,
    /// In its scheduling cycle, or assumed on a node and being bound.
    InFlight,
}

impl Queue {
    pub fn new(initial_backoff: Duration, max_backoff: Duration) -> Self {
        Self {
            entries: HashMap::default(),
            by_state: Default::default(),
            classes: EquivalenceClasses::default(),
            next_turn: 0,
            initial_backoff,
            max_backoff,
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Entry> {
        self.entries.get_mut(key)
    }

    pub fn pods_in(&self, state: QueueState) -> impl ExactSizeIterator<Item = &Key> {
        self.by_state[state as usize].values()
    }

    /// All pods, in the order in which they last joined the queue.
    pub fn keys(&self) -> Vec<Key> {
        let mut sort_keys: Vec<_> = self.by_state.iter().flatten().collect();
        sort_keys.sort_unstable_by_key(|((_, turn), _)| *turn);
        sort_keys.into_iter().map(|(_, key)| key.clone()).collect()
    }

    pub fn set_backoff(&mut self, initial: Duration, max: Duration) {
        (self.initial_backoff, self.max_backoff) = (initial, max);
    }

    pub fn add(&mut self, pod: Arc<Pod>, profile: usize, is_gated: bool) {
        let key = pod.key.clone();
        self.next_turn += 1;
        let entry = Entry {
            pod,
            profile,
            nominated: None,
            attempts: 0,
            first_attempt: None,
            state: QueueState::Gated,
            rejecting: PluginSet::default(),
            class_key: None,
            rejections: 0,
            errors: 0,
            backoff_ends: Duration::ZERO,
            is_woken: false,
            sort_key: (0, self.next_turn),
        };
        self.entries.insert(key.clone(), entry);
        self.move_to(
            &key,
            if is_gated { QueueState::Gated } else { QueueState::Active },
            Duration::ZERO,
        );
    }

    pub fn remove(&mut self, key: &Key) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        self.by_state[entry.state as usize].remove(&entry.sort_key);
        entry.class_key.iter().for_each(|(pod, rejecting)| self.classes.leave(pod, *rejecting));
        Some(entry)
    }

    /// Takes the next pod to try, and marks it `InFlight`.
    pub fn pop(&mut self, now: Duration) -> Option<&Entry> {
        for state in [QueueState::Backoff, QueueState::ErrorBackoff, QueueState::Unschedulable] {
            while let Some(key) =
                self.first(state).filter(|(due, _)| *due <= ticks(now)).map(|(_, key)| key)
            {
                self.move_to(&key, QueueState::Active, now);
            }
        }
        let (_, key) =
            self.first(QueueState::Active).or_else(|| self.first(QueueState::Backoff))?;
        self.move_to(&key, QueueState::InFlight, now);
        let entry = self.entries.get_mut(&key)?;
        entry.attempts += 1;
        entry.first_attempt.get_or_insert(now);
        Some(entry)
    }

    /// When [`Self::pop`] will next have a pod, if nothing changes before that.
    pub fn next_due(&self) -> Option<Duration> {
        if self.first(QueueState::Active).or(self.first(QueueState::Backoff)).is_some() {
            return Some(Duration::ZERO);
        }
        let dues = [QueueState::ErrorBackoff, QueueState::Unschedulable]
            .into_iter()
            .filter_map(|state| self.first(state));
        dues.map(|(due, _)| Duration::from_nanos(due as u64)).min()
    }

    /// Notes that no node fits the pod. `state` is `Unschedulable` or `Preempting`.
    pub fn reject(&mut self, key: &Key, rejecting: PluginSet, state: QueueState, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        (entry.rejecting, entry.errors, entry.is_woken) = (rejecting, 0, false);
        entry.rejections += 1;
        self.back_off(key, state, now);
    }

    /// Notes that the pod's attempt ended in an error.
    pub fn fail(&mut self, key: &Key, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.errors += 1;
        self.back_off(key, QueueState::ErrorBackoff, now);
    }

    pub fn end_preemption(&mut self, key: &Key, now: Duration) {
        let is_woken = self.get(key).is_some_and(|entry| entry.is_woken);
        self.move_to(key, QueueState::Unschedulable, now);
        if is_woken {
            self.wake(key, now);
        }
    }

    /// Gives a rejected pod another try, after what is left of its back-off.
    pub fn wake(&mut self, key: &Key, now: Duration) {
        match self.entries.get_mut(key) {
            Some(entry) if entry.state == QueueState::Preempting => entry.is_woken = true,
            Some(entry) if entry.state == QueueState::Unschedulable => {
                let state =
                    if entry.backoff_ends > now { QueueState::Backoff } else { QueueState::Active };
                self.move_to(key, state, now);
            }
            _ => {}
        }
    }

    /// Wakes the rejected pods for which `is_helped` holds. It is given the index of a pod's
    /// profile, the pod, and the plugins that rejected it.
    pub fn wake_where(
        &mut self,
        now: Duration,
        is_helped: impl Fn(usize, &Pod, PluginSet) -> bool,
    ) {
        let helps = |entry: &Entry, pod| is_helped(entry.profile, pod, entry.rejecting);
        let classes = self.classes.iter().filter(|class| {
            let member = class.members.iter().next().and_then(|key| self.get(key));
            member.is_some_and(|entry| helps(entry, &class.sample))
        });
        let preempting = (self.pods_in(QueueState::Preempting))
            .filter(|key| self.get(key).is_some_and(|entry| helps(entry, &entry.pod)));
        let helped = classes.flat_map(|class| &class.members).chain(preempting);
        for key in helped.cloned().collect::<Vec<_>>() {
            self.wake(&key, now);
        }
    }

    pub fn move_to(&mut self, key: &Key, state: QueueState, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        self.by_state[entry.state as usize].remove(&entry.sort_key);
        entry.state = state;
        let class_key =
            (state == QueueState::Unschedulable).then(|| (entry.pod.clone(), entry.rejecting));
        let former = std::mem::replace(&mut entry.class_key, class_key);
        former.iter().for_each(|(pod, rejecting)| self.classes.leave(pod, *rejecting));
        entry.class_key.iter().for_each(|(pod, rejecting)| self.classes.join(pod, *rejecting));
        entry.sort_key.0 = match state {
            QueueState::Active => priority_sort::rank(&entry.pod),
            QueueState::Backoff | QueueState::ErrorBackoff => ticks(entry.backoff_ends),
            QueueState::Unschedulable => ticks(now + MAX_UNSCHEDULABLE_TIME),
            QueueState::Gated | QueueState::Preempting | QueueState::InFlight => 0,
        };
        self.by_state[state as usize].insert(entry.sort_key, key.clone());
    }

    /// Starts the pod's back-off. It also gets a new turn, behind the other pods of its priority.
    fn back_off(&mut self, key: &Key, state: QueueState, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let failures = if entry.errors > 0 { entry.errors } else { entry.rejections };
        let pause =
            self.initial_backoff.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        entry.backoff_ends = now.saturating_add(pause.min(self.max_backoff));
        self.by_state[entry.state as usize].remove(&entry.sort_key);
        self.next_turn += 1;
        entry.sort_key.1 = self.next_turn;
        self.move_to(key, state, now);
    }

    fn first(&self, state: QueueState) -> Option<(i64, Key)> {
        self.by_state[state as usize]
            .first_key_value()
            .map(|(sort_key, key)| (sort_key.0, key.clone()))
    }
}

fn ticks(time: Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}
