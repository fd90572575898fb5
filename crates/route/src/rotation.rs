//! Gives endpoints their turns, and sets aside for a while those that fail.
//!
//! All workers share a backend's rotation, so one failed connect spares all of them the wait. While
//! no endpoint has failed lately, a request takes no lock and reads no clock here.

use std::{
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use foldhash::HashMap;
use http::StatusCode;
use smallvec::SmallVec;

use crate::endpoint::Endpoint;

const BAD_REPLIES_IN_A_ROW: u32 = 5;
const PAUSE: Duration = Duration::from_secs(10);
/// A pod that refuses connections is probably restarting, and asking it again costs no wait.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(2);
/// An endpoint that has not failed for this long has probably left its Service.
const MEMORY: Duration = Duration::from_mins(2);

/// Round robin over one backend's endpoints.
#[derive(Debug, Default)]
pub struct Rotation {
    turn: AtomicUsize,
    /// Whether `troubles` has any entry.
    has_trouble: AtomicBool,
    troubles: Mutex<Troubles>,
}

/// Why a try goes to its endpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    Usual,
    /// It was the turn of an endpoint that is set aside.
    Diverted,
    /// The endpoint's pause is over, and this try shows whether it has recovered.
    Trial,
}

/// Why an endpoint is set aside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Refused,
    Unreachable,
    BadReplies,
}

#[derive(Debug, Default)]
struct Troubles {
    /// The endpoints whose latest try failed.
    by_endpoint: HashMap<Endpoint, Trouble>,
    swept: Option<Instant>,
}

#[derive(Debug)]
struct Trouble {
    bad_replies: u32,
    /// Set while the endpoint is set aside.
    fault: Option<Fault>,
    /// The time of its latest failure or trial.
    since: Instant,
}

impl Rotation {
    /// The next endpoint in turn. Those that were `tried`, or are set aside, are passed over while
    /// there are others.
    pub fn next(
        &self,
        endpoints: &[Endpoint],
        tried: impl Fn(&Endpoint) -> bool,
        now: impl FnOnce() -> Instant,
    ) -> Option<(Endpoint, Turn)> {
        let count = endpoints.len();
        if count < 2 {
            return Some((endpoints.first()?.clone(), Turn::Usual));
        }
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let (before, from) = endpoints.split_at(turn % count);
        let due = from.iter().chain(before).find(|endpoint| !tried(endpoint)).or(from.first())?;
        if !self.has_trouble() {
            return Some((due.clone(), Turn::Usual));
        }
        let now = now();
        let untried = endpoints.iter().filter(|endpoint| !tried(endpoint));
        let (endpoint, turn) =
            self.edit(now, |troubles| troubles.choose(due, untried, turn / count, now));
        Some((endpoint.clone(), turn))
    }

    #[inline]
    pub fn has_trouble(&self) -> bool {
        self.has_trouble.load(Ordering::Relaxed)
    }

    pub fn is_set_aside(&self, endpoint: &Endpoint) -> bool {
        let troubles = self.troubles.lock().unwrap_or_else(PoisonError::into_inner);
        troubles.by_endpoint.get(endpoint).is_some_and(|trouble| trouble.fault.is_some())
    }

    /// Takes note of the status that a try ended in, be it the backend's or the proxy's own.
    #[inline]
    pub fn note_status(&self, endpoint: &Endpoint, status: StatusCode, now: Instant) {
        if !Self::is_bad(status) {
            return self.note_success(endpoint, || now);
        }
        self.edit(now, |troubles| {
            let trouble = troubles.failed(endpoint, now);
            trouble.bad_replies = trouble.bad_replies.saturating_add(1);
            if trouble.bad_replies >= BAD_REPLIES_IN_A_ROW {
                trouble.fault.get_or_insert(Fault::BadReplies);
            }
        });
    }

    #[inline]
    pub fn note_success(&self, endpoint: &Endpoint, now: impl FnOnce() -> Instant) {
        if self.has_trouble() {
            self.edit(now(), |troubles| troubles.by_endpoint.remove(endpoint));
        }
    }

    pub fn set_aside(&self, endpoint: &Endpoint, fault: Fault, now: Instant) {
        self.edit(now, |troubles| troubles.failed(endpoint, now).fault = Some(fault));
    }

    /// Whether the status says that the pod cannot serve, rather than that one request failed.
    #[inline]
    pub fn is_bad(status: StatusCode) -> bool {
        matches!(status.as_u16(), 502..=504)
    }

    #[cold]
    fn edit<T>(&self, now: Instant, change: impl FnOnce(&mut Troubles) -> T) -> T {
        let mut troubles = self.troubles.lock().unwrap_or_else(PoisonError::into_inner);
        if troubles.swept.is_none_or(|swept| now.duration_since(swept) >= PAUSE) {
            troubles.swept = Some(now);
            troubles.by_endpoint.retain(|_, trouble| now.duration_since(trouble.since) < MEMORY);
        }
        let outcome = change(&mut troubles);
        self.has_trouble.store(!troubles.by_endpoint.is_empty(), Ordering::Relaxed);
        outcome
    }
}

impl Troubles {
    fn failed(&mut self, endpoint: &Endpoint, now: Instant) -> &mut Trouble {
        let fresh = Trouble { bad_replies: 0, fault: None, since: now };
        let trouble = self.by_endpoint.entry(endpoint.clone()).or_insert(fresh);
        trouble.since = now;
        trouble
    }

    /// `round` spreads the turns of an endpoint that is set aside evenly over the others.
    fn choose<'e>(
        &mut self,
        due: &'e Endpoint,
        untried: impl Iterator<Item = &'e Endpoint>,
        round: usize,
        now: Instant,
    ) -> (&'e Endpoint, Turn) {
        let Some(&Trouble { fault: Some(fault), since, .. }) = self.by_endpoint.get(due) else {
            return (due, Turn::Usual);
        };
        let is_better = |other: &&Endpoint| {
            let trouble = self.by_endpoint.get(*other);
            trouble.is_none_or(|trouble| fault != Fault::BadReplies && trouble.fault.is_none())
        };
        let others: SmallVec<[_; 32]> = untried.filter(is_better).collect();
        if others.is_empty() {
            // When every pod answers badly, the cause is probably something that they all depend
            // on. They all stay in rotation, so that the first to recover does not get the whole
            // load.
            let answering =
                self.by_endpoint.values_mut().filter(|it| it.fault == Some(Fault::BadReplies));
            answering.for_each(|trouble| (trouble.fault, trouble.bad_replies) = (None, 1));
            return (due, Turn::Usual);
        }
        let pause = if fault == Fault::Refused { PAUSE_AFTER_REFUSAL } else { PAUSE };
        if now.duration_since(since) < pause {
            return (others[round % others.len()], Turn::Diverted);
        }
        // A new pause begins at once, so that only this one request runs the risk.
        self.failed(due, now);
        (due, Turn::Trial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pods() -> Vec<Endpoint> {
        (0..3).map(|port| Endpoint::Address(([192, 0, 2, 1], port).into())).collect()
    }

    /// How many of twelve requests each pod gets, and how many are diverted.
    fn shares(rotation: &Rotation, now: Instant) -> ([usize; 3], usize) {
        let pods = pods();
        let picks: Vec<_> =
            (0..12).map(|_| rotation.next(&pods, |_| false, || now).unwrap()).collect();
        let share = |at: usize| picks.iter().filter(|(pod, _)| *pod == pods[at]).count();
        ([0, 1, 2].map(share), picks.iter().filter(|(_, turn)| *turn == Turn::Diverted).count())
    }

    #[test]
    fn a_retry_goes_to_an_untried_endpoint_while_there_is_one() {
        let (rotation, pods) = (Rotation::default(), pods());
        let untried = rotation.next(&pods, |pod| pods[..2].contains(pod), Instant::now);
        assert_eq!(untried.unwrap().0, pods[2]);
        assert!(rotation.next(&pods, |_| true, Instant::now).is_some());
    }

    #[test]
    fn a_pod_that_is_set_aside_gets_one_trial_after_each_pause() {
        let (rotation, pods, start) = (Rotation::default(), pods(), Instant::now());
        rotation.set_aside(&pods[0], Fault::Unreachable, start);
        assert_eq!(shares(&rotation, start), ([0, 6, 6], 4));
        assert_eq!(shares(&rotation, start + PAUSE).0[0], 1);
        rotation.note_status(&pods[0], StatusCode::NOT_FOUND, start + PAUSE);
        assert_eq!(shares(&rotation, start + PAUSE), ([4, 4, 4], 0));
        assert!(!rotation.has_trouble());
    }

    #[test]
    fn only_five_bad_replies_in_a_row_set_a_pod_aside() {
        let (rotation, pods, now) = (Rotation::default(), pods(), Instant::now());
        for status in [503, 503, 503, 503, 500, 502, 503, 504, 502, 503] {
            assert!(!rotation.is_set_aside(&pods[0]));
            rotation.note_status(&pods[0], status.try_into().unwrap(), now);
        }
        assert!(rotation.is_set_aside(&pods[0]));
    }

    #[test]
    fn when_all_pods_fail_all_keep_their_turns() {
        for fault in [Fault::Refused, Fault::Unreachable, Fault::BadReplies] {
            let (rotation, now) = (Rotation::default(), Instant::now());
            pods().iter().for_each(|pod| rotation.set_aside(pod, fault, now));
            assert_eq!(shares(&rotation, now), ([4, 4, 4], 0));
        }
    }

    #[test]
    fn a_pod_that_has_left_is_forgotten() {
        let (rotation, pods, start) = (Rotation::default(), pods(), Instant::now());
        rotation.set_aside(&pods[0], Fault::Refused, start);
        rotation.next(&pods[1..], |_| false, || start + MEMORY);
        assert!(!rotation.has_trouble());
    }
}
