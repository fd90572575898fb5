//! Decides which series get room on the metrics page, so that clients cannot make it grow without
//! limit by varying their methods and the statuses that they provoke.
//!
//! A counter is one line, but the histograms of the same labels are nearly a hundred. So histograms
//! have a limit for the whole page, and counters have a generous one for each route. What has no
//! room is still counted, under [`Outcome::folded`].

use std::cmp::Reverse;

use foldhash::HashMap;

use super::outcome::{OUTCOME_LIMIT, Outcome};

/// One route may not take all the room for histograms.
const HISTOGRAMS_PER_ROUTE: usize = 32;

/// A hash of a route's labels, and one outcome of its requests.
pub(crate) type Combination = (u64, Outcome);

/// Which metrics show a combination's own method and status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detail {
    All,
    Counter,
    None,
}

/// A combination keeps its detail for as long as it exists. If its counts moved to another series,
/// Prometheus would take that for a restart of one and a burst in the other.
#[derive(Default)]
pub(crate) struct Room(HashMap<Combination, Detail>);

impl Room {
    /// Takes all combinations that exist now, each with its number of requests. Of those that are
    /// new, the busiest get the room that is left.
    pub fn allot(&mut self, mut all: Vec<(Combination, u64)>, histogram_limit: usize) {
        let earlier = std::mem::take(&mut self.0);
        all.sort_by_cached_key(|(it, requests)| (!earlier.contains_key(it), Reverse(*requests)));
        let (mut histograms, mut by_route) = (0, HashMap::<u64, (usize, usize)>::default());
        for (combination @ (route, outcome), _) in all {
            if outcome.is_usual() || outcome == outcome.folded() {
                self.0.insert(combination, Detail::All);
                continue;
            }
            let (own_histograms, own_counters) = by_route.entry(route).or_default();
            let detail = match earlier.get(&combination) {
                Some(detail) => *detail,
                None if *own_counters >= OUTCOME_LIMIT => Detail::None,
                None if histograms >= histogram_limit => Detail::Counter,
                None if *own_histograms >= HISTOGRAMS_PER_ROUTE => Detail::Counter,
                None => Detail::All,
            };
            histograms += usize::from(detail == Detail::All);
            *own_histograms += usize::from(detail == Detail::All);
            *own_counters += usize::from(detail != Detail::None);
            self.0.insert(combination, detail);
        }
    }

    pub fn detail(&self, combination: Combination) -> Detail {
        self.0.get(&combination).copied().unwrap_or(Detail::None)
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;

    #[test]
    fn the_busiest_get_room_and_nothing_moves_when_room_is_freed() {
        let post = |route| (route, Outcome::new(&Method::POST, 200));
        let (get, mut room) = ((1, Outcome::new(&Method::GET, 200)), Room::default());
        room.allot(vec![(post(1), 1), (post(2), 5), (get, 0)], 1);
        let details = [post(1), post(2), get].map(|it| room.detail(it));
        assert_eq!(details, [Detail::Counter, Detail::All, Detail::All]);
        room.allot(vec![(post(1), 100), (post(3), 1)], 1);
        assert_eq!([post(1), post(3)].map(|it| room.detail(it)), [Detail::Counter, Detail::All]);
    }

    #[test]
    fn one_route_cannot_take_it_all() {
        let all: Vec<_> = (300..600).map(|it| ((1, Outcome::new(&Method::GET, it)), 1)).collect();
        let mut room = Room::default();
        room.allot(all.clone(), usize::MAX);
        let count = |detail| all.iter().filter(|(it, _)| room.detail(*it) == detail).count();
        assert_eq!(count(Detail::All), HISTOGRAMS_PER_ROUTE);
        assert_eq!(count(Detail::All) + count(Detail::Counter), OUTCOME_LIMIT);
    }
}
