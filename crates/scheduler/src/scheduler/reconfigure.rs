//! Gives a running scheduler a new plan, when its configuration file is edited.

use std::time::Duration;

use lodesman_objects::Key;

use super::Scheduler;
use crate::{plan::Plan, profile::Profile, queue::QueueState};

impl Scheduler {
    /// The cache stays, and each pod keeps its turn and its count of attempts. A pod that was
    /// rejected gets another try, and one whose profile has come or gone joins or leaves the queue.
    pub fn reconfigure(&mut self, plan: &Plan, now: Duration) {
        let former: Vec<_> = self.profiles.drain(..).map(Some).collect();
        self.profiles.extend(plan.profiles.iter().map(Profile::new));
        self.serving = self.profiles.len();
        self.extenders.clone_from(&plan.extenders);
        self.queue.set_backoff(plan.initial_backoff, plan.max_backoff);
        self.foreign_names.clear();

        let waiting = self.queue.keys();
        self.renumber(&waiting, former);
        for key in &waiting {
            self.review(key, now);
        }
        let mut foreign: Vec<_> = self.foreign.drain().map(|(_, pod)| pod).collect();
        foreign.sort_by(|a, b| (a.created, &a.key).cmp(&(b.created, &b.key)));
        foreign.into_iter().for_each(|pod| self.put_pending(pod, now));
    }

    /// Takes a pod whose profile was removed out of the queue. We keep the pod, in case a later
    /// plan brings the profile back.
    pub(super) fn drop_from_queue(&mut self, key: &Key, now: Duration) {
        self.nominate(key, None, now);
        if let Some(entry) = self.dequeue(key) {
            // If a change to the pod has arrived since the profile was removed, that copy is the
            // newer one.
            self.foreign.entry(key.clone()).or_insert(entry.pod);
        }
    }

    /// Points each queued pod at its profile in the new list. A removed profile that still has pods
    /// is added at the end, because some of them may be in the middle of a bind.
    fn renumber(&mut self, waiting: &[Key], mut former: Vec<Option<Profile>>) {
        for key in waiting {
            let Some(entry) = self.queue.get_mut(key) else { continue };
            let name = &entry.pod.spec.scheduler_name;
            let known = self.profiles.iter().position(|profile| profile.name == *name);
            entry.profile = known.unwrap_or_else(|| {
                self.profiles.extend(former[entry.profile].take());
                self.profiles.len() - 1
            });
        }
    }

    /// Moves a queued pod to the state that the new plan gives it.
    fn review(&mut self, key: &Key, now: Duration) {
        let Some(entry) = self.queue.get(key) else { return };
        let is_gated = self.profiles[entry.profile].pre_enqueue(&entry.pod, &self.cache).is_some();
        match entry.state {
            QueueState::InFlight => {}
            _ if entry.profile >= self.serving => self.drop_from_queue(key, now),
            _ if is_gated => self.queue.move_to(key, QueueState::Gated, now),
            QueueState::Gated => self.queue.move_to(key, QueueState::Active, now),
            _ => self.queue.wake(key, now),
        }
    }
}
