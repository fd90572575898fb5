//! The pending pods of all profiles, and when each is tried.

mod crowds;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;
use lodesman_objects::{Key, Name, Pod};

use self::crowds::Crowds;
use crate::{plugins::priority_sort, profile::PluginSet};

/// A parked pod is tried again after this long, in case an event was misjudged.
const LONGEST_PARKING: Duration = Duration::from_mins(5);

pub(crate) struct Queue {
    entries: HashMap<Key, Entry>,
    /// By [`Place`]: the active line by rank, the others by when they are due.
    lines: [BTreeMap<Ticket, Key>; 7],
    crowds: Crowds,
    next_turn: u64,
    initial_backoff: Duration,
    max_backoff: Duration,
}

pub(crate) struct Entry {
    pub pod: Arc<Pod>,
    pub profile: usize,
    pub nominated: Option<Name>,
    pub attempts: u32,
    pub first_attempt: Option<Duration>,
    pub place: Place,
    rejecting: PluginSet,
    /// While it is `Parked`: what it joined its crowd as.
    parked_as: Option<(Arc<Pod>, PluginSet)>,
    rejections: u32,
    /// Errors in a row.
    errors: u32,
    backoff_ends: Duration,
    /// An event that may help came while it was `Preempting`.
    is_woken: bool,
    ticket: Ticket,
}

/// What a line is sorted by, and then the turn.
type Ticket = (i64, u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    Active,
    /// Backing off after a rejection. It may go early when there is nothing else to do.
    Cooling,
    /// Backing off after an error, in full, which spares the API server.
    Failing,
    /// Rejected, and waiting for an event that may help.
    Parked,
    Gated,
    Preempting,
    /// In its cycle, or assumed and being bound.
    Binding,
}

impl Queue {
    pub fn new(initial_backoff: Duration, max_backoff: Duration) -> Self {
        Self {
            entries: HashMap::default(),
            lines: Default::default(),
            crowds: Crowds::default(),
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

    pub fn line(&self, place: Place) -> impl ExactSizeIterator<Item = &Key> {
        self.lines[place as usize].values()
    }

    /// In the order in which they last joined the queue.
    pub fn keys(&self) -> Vec<Key> {
        let mut tickets: Vec<_> = self.lines.iter().flatten().collect();
        tickets.sort_unstable_by_key(|((_, turn), _)| *turn);
        tickets.into_iter().map(|(_, key)| key.clone()).collect()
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
            place: Place::Gated,
            rejecting: PluginSet::default(),
            parked_as: None,
            rejections: 0,
            errors: 0,
            backoff_ends: Duration::ZERO,
            is_woken: false,
            ticket: (0, self.next_turn),
        };
        self.entries.insert(key.clone(), entry);
        self.move_to(&key, if is_gated { Place::Gated } else { Place::Active }, Duration::ZERO);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        self.lines[entry.place as usize].remove(&entry.ticket);
        entry.parked_as.iter().for_each(|(pod, rejecting)| self.crowds.leave(pod, *rejecting));
        Some(entry)
    }

    pub fn pop(&mut self, now: Duration) -> Option<&Entry> {
        for place in [Place::Cooling, Place::Failing, Place::Parked] {
            while let Some(key) =
                self.first(place).filter(|(due, _)| *due <= ticks(now)).map(|(_, key)| key)
            {
                self.move_to(&key, Place::Active, now);
            }
        }
        let (_, key) = self.first(Place::Active).or_else(|| self.first(Place::Cooling))?;
        self.move_to(&key, Place::Binding, now);
        let entry = self.entries.get_mut(&key)?;
        entry.attempts += 1;
        entry.first_attempt.get_or_insert(now);
        Some(entry)
    }

    pub fn next_due(&self) -> Option<Duration> {
        if self.first(Place::Active).or(self.first(Place::Cooling)).is_some() {
            return Some(Duration::ZERO);
        }
        let dues =
            [Place::Failing, Place::Parked].into_iter().filter_map(|place| self.first(place));
        dues.map(|(due, _)| Duration::from_nanos(due as u64)).min()
    }

    /// `place` is `Parked` or `Preempting`.
    pub fn reject(&mut self, key: &Key, rejecting: PluginSet, place: Place, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        (entry.rejecting, entry.errors, entry.is_woken) = (rejecting, 0, false);
        entry.rejections += 1;
        self.back_off(key, place, now);
    }

    pub fn fail(&mut self, key: &Key, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.errors += 1;
        self.back_off(key, Place::Failing, now);
    }

    pub fn end_preemption(&mut self, key: &Key, now: Duration) {
        let is_woken = self.get(key).is_some_and(|entry| entry.is_woken);
        self.move_to(key, Place::Parked, now);
        if is_woken {
            self.wake(key, now);
        }
    }

    /// Gives a rejected pod another try, after what is left of its back-off.
    pub fn wake(&mut self, key: &Key, now: Duration) {
        match self.entries.get_mut(key) {
            Some(entry) if entry.place == Place::Preempting => entry.is_woken = true,
            Some(entry) if entry.place == Place::Parked => {
                let place = if entry.backoff_ends > now { Place::Cooling } else { Place::Active };
                self.move_to(key, place, now);
            }
            _ => {}
        }
    }

    /// `is_helped` is given a profile, one of its pods, and the plugins that rejected that.
    pub fn wake_where(
        &mut self,
        now: Duration,
        is_helped: impl Fn(usize, &Pod, PluginSet) -> bool,
    ) {
        let helps = |entry: &Entry, pod| is_helped(entry.profile, pod, entry.rejecting);
        let crowds = self.crowds.iter().filter(|crowd| {
            let member = crowd.members.iter().next().and_then(|key| self.get(key));
            member.is_some_and(|entry| helps(entry, &crowd.sample))
        });
        let preempting = (self.line(Place::Preempting))
            .filter(|key| self.get(key).is_some_and(|entry| helps(entry, &entry.pod)));
        let helped = crowds.flat_map(|crowd| &crowd.members).chain(preempting);
        for key in helped.cloned().collect::<Vec<_>>() {
            self.wake(&key, now);
        }
    }

    pub fn move_to(&mut self, key: &Key, place: Place, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        self.lines[entry.place as usize].remove(&entry.ticket);
        entry.place = place;
        let parked_as = (place == Place::Parked).then(|| (entry.pod.clone(), entry.rejecting));
        let former = std::mem::replace(&mut entry.parked_as, parked_as);
        former.iter().for_each(|(pod, rejecting)| self.crowds.leave(pod, *rejecting));
        entry.parked_as.iter().for_each(|(pod, rejecting)| self.crowds.join(pod, *rejecting));
        entry.ticket.0 = match place {
            Place::Active => priority_sort::rank(&entry.pod),
            Place::Cooling | Place::Failing => ticks(entry.backoff_ends),
            Place::Parked => ticks(now + LONGEST_PARKING),
            Place::Gated | Place::Preempting | Place::Binding => 0,
        };
        self.lines[place as usize].insert(entry.ticket, key.clone());
    }

    /// A pod that has had its turn goes behind its equals.
    fn back_off(&mut self, key: &Key, place: Place, now: Duration) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let failures = if entry.errors > 0 { entry.errors } else { entry.rejections };
        let pause =
            self.initial_backoff.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        entry.backoff_ends = now.saturating_add(pause.min(self.max_backoff));
        self.lines[entry.place as usize].remove(&entry.ticket);
        self.next_turn += 1;
        entry.ticket.1 = self.next_turn;
        self.move_to(key, place, now);
    }

    fn first(&self, place: Place) -> Option<(i64, Key)> {
        self.lines[place as usize].first_key_value().map(|(ticket, key)| (ticket.0, key.clone()))
    }
}

fn ticks(time: Duration) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}
