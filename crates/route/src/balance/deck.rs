//! Shares requests between members in exact proportion to their weights.
//!
//! Each draw works like a shuffled deck of cards. With weights of 1 and 4, every five requests give
//! exactly one to the first member, at a random position.

use foldhash::{HashMap, HashSet};
use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::ewma::MovingAverages;
use crate::{
    split::{Weights, gcd},
    table::RouteTable,
};

/// One worker's state for choosing: its decks, its random numbers and its latency averages.
pub struct Dealer {
    decks: HashMap<u64, Deck>,
    /// When there are more decks than this, those of draws that no longer exist are removed.
    sweep_at: usize,
    pub(crate) rng: SmallRng,
    pub(crate) latencies: MovingAverages,
}

/// Deals each member exactly its share of every cycle, in random order.
#[derive(Default)]
struct Deck {
    weights: Weights,
    left: Weights,
}

impl Dealer {
    pub fn new(seed: u64) -> Self {
        Self {
            decks: HashMap::default(),
            sweep_at: 0,
            rng: SmallRng::seed_from_u64(seed),
            latencies: MovingAverages::default(),
        }
    }

    /// The member whose turn it is; `None` when every weight is 0. `deck` is the id of a draw,
    /// or the `version_id` of a member whose revisions are drawn.
    pub(crate) fn deal(&mut self, table: &RouteTable, deck: u64, weights: &[u64]) -> Option<usize> {
        let first = weights.iter().position(|&weight| weight > 0)?;
        if weights[first + 1..].iter().all(|&weight| weight == 0) {
            return Some(first);
        }
        if self.decks.len() > self.sweep_at {
            self.sweep(table);
        }
        self.decks.entry(deck).or_default().deal(weights, &mut self.rng)
    }

    /// True in `numerator` of every `denominator` calls, at random.
    pub fn chance(&mut self, numerator: u32, denominator: u32) -> bool {
        self.rng.random_range(0..denominator.max(1)) < numerator
    }

    fn sweep(&mut self, table: &RouteTable) {
        let draws = table.routes().flat_map(|route| route.traffic.draws());
        let members = table.routes().flat_map(|route| route.versions());
        let releasing = members.filter(|it| it.backend.has_canaries()).map(|it| it.version_id);
        let live: HashSet<u64> = draws.map(|draw| draw.id).chain(releasing).collect();
        self.decks.retain(|id, _| live.contains(id));
        self.sweep_at = self.decks.len() * 2 + 256;
    }
}

impl Deck {
    fn deal(&mut self, weights: &[u64], rng: &mut SmallRng) -> Option<usize> {
        let mut total: u64 = self.left.iter().sum();
        if total == 0 || *self.weights != *weights {
            let divisor = weights.iter().copied().fold(0, gcd).max(1);
            self.weights = weights.into();
            self.left = weights.iter().map(|weight| weight / divisor).collect();
            total = self.left.iter().sum();
        }
        let mut card = rng.random_range(0..total.max(1));
        for (member, left) in self.left.iter_mut().enumerate() {
            if card < *left {
                *left -= 1;
                return Some(member);
            }
            card -= *left;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use rand::{SeedableRng, rngs::SmallRng};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_cycle_gives_each_member_exactly_its_share(
            shares in prop::collection::vec(0..30u64, 1..6),
            factor in 1..30_000u64,
            seed: u64,
        ) {
            let divisor = shares.iter().copied().fold(0, gcd);
            prop_assume!(divisor > 0);
            let weights: Vec<_> = shares.iter().map(|share| share * factor).collect();
            let cycle: Vec<_> = shares.iter().map(|share| share / divisor).collect();
            let (mut deck, mut rng) = (Deck::default(), SmallRng::seed_from_u64(seed));
            for _ in 0..3 {
                let mut dealt = vec![0; weights.len()];
                for _ in 0..cycle.iter().sum() {
                    dealt[deck.deal(&weights, &mut rng).unwrap()] += 1;
                }
                prop_assert_eq!(&dealt, &cycle);
            }
        }

        #[test]
        fn a_member_that_leaves_in_mid_cycle_is_dealt_nothing_more(dealt in 0..9, seed: u64) {
            let (mut deck, mut rng) = (Deck::default(), SmallRng::seed_from_u64(seed));
            for _ in 0..dealt {
                deck.deal(&[3, 3, 4], &mut rng);
            }
            prop_assert!((0..20).all(|_| deck.deal(&[3, 0, 4], &mut rng) != Some(1)));
        }
    }

    #[test]
    fn a_client_that_alternates_is_not_locked_to_a_version() {
        let (mut deck, mut rng) = (Deck::default(), SmallRng::seed_from_u64(1));
        let dealt: Vec<_> = (0..2000).filter_map(|_| deck.deal(&[50, 50], &mut rng)).collect();
        let second_on_even_turns: usize = dealt.iter().step_by(2).sum();
        assert!((400..600).contains(&second_on_even_turns), "{second_on_even_turns}");
    }
}
