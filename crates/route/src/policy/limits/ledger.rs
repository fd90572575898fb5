//! Leaky buckets for any number of clients, in a fixed amount of memory.
//!
//! A bucket is kept as the time at which it will be empty, in nanoseconds.

use std::time::Duration;

/// The accounts are a hash table with rows of this length. A client's account is somewhere in its
/// row.
const ROW_LENGTH: usize = 8;

/// The rates that a request has to keep to, all at once.
#[derive(Clone, Copy, Debug)]
pub struct Rates(pub(crate) [Rate; 2]);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rate {
    /// What one request adds to the bucket.
    cost: u64,
    /// A request that finds more than this in the bucket is refused.
    capacity: u64,
}

/// What one `limit_req` asks of one request.
#[derive(Clone, Copy, Debug)]
pub struct ZoneCharge {
    /// A hash of the zone and the client, which clients cannot predict.
    pub key: u64,
    rate: Rate,
    /// A request that finds more than this in the bucket waits until the excess has drained.
    undelayed: u64,
}

/// Each client's recent use of its rates.
pub struct Ledger {
    /// Empty until the first request.
    rows: Vec<[Account; ROW_LENGTH]>,
    row_count: usize,
}

#[derive(Clone, Copy, Default)]
struct Account {
    key: u64,
    empty_at: [u64; 2],
}

impl Rate {
    /// `count` requests in each `period`, where 0 is no limit.
    pub fn new(count: u32, period: Duration, burst_multiplier: u32) -> Self {
        let cost = nanoseconds(period).checked_div(count.into()).unwrap_or(0);
        let burst = u64::from(count) * u64::from(burst_multiplier);
        Self { cost, capacity: cost.saturating_mul(burst) }
    }
}

impl ZoneCharge {
    pub(crate) fn new(key: u64, interval: Duration, burst: u32, delay: u32) -> Self {
        let cost = nanoseconds(interval);
        let rate = Rate { cost, capacity: cost.saturating_mul(burst.into()) };
        Self { key, rate, undelayed: cost.saturating_mul(delay.into()) }
    }
}

impl Ledger {
    pub fn new(accounts: usize) -> Self {
        Self { rows: Vec::new(), row_count: accounts.div_ceil(ROW_LENGTH).max(1) }
    }

    /// Counts a request, or returns `false` if it is over a rate. `key` must be a hash that clients
    /// cannot predict.
    pub fn admit(&mut self, key: u64, rates: Rates, now: Duration) -> bool {
        let (account, now) = (self.account(key), nanoseconds(now));
        let is_over = |(empty_at, rate): (&u64, Rate)| empty_at.saturating_sub(now) > rate.capacity;
        if account.empty_at.iter().zip(rates.0).any(is_over) {
            return false;
        }
        for (empty_at, rate) in account.empty_at.iter_mut().zip(rates.0) {
            *empty_at = now.max(*empty_at).saturating_add(rate.cost);
        }
        true
    }

    /// Counts a request in a zone, and returns how long it has to wait. `None` refuses it.
    pub fn charge(&mut self, charge: &ZoneCharge, now: Duration) -> Option<Duration> {
        let ([empty_at, _], now) = (&mut self.account(charge.key).empty_at, nanoseconds(now));
        let level = Some(empty_at.saturating_sub(now)).filter(|it| *it <= charge.rate.capacity)?;
        *empty_at = now.max(*empty_at).saturating_add(charge.rate.cost);
        Some(Duration::from_nanos(level.saturating_sub(charge.undelayed)))
    }

    /// Takes back a charge, for a request that another limit has refused.
    pub fn refund(&mut self, charge: &ZoneCharge) {
        let [empty_at, _] = &mut self.account(charge.key).empty_at;
        *empty_at = empty_at.saturating_sub(charge.rate.cost);
    }

    /// A new client takes the place of the account that has used least, so a flood of new clients
    /// cannot reset a heavy user's account.
    fn account(&mut self, key: u64) -> &mut Account {
        self.rows.resize(self.row_count, Default::default());
        let row = &mut self.rows[key as usize % self.row_count];
        let place = row.iter().position(|account| account.key == key).unwrap_or_else(|| {
            let place = (0..ROW_LENGTH).min_by_key(|&at| row[at].empty_at.into_iter().max());
            let place = place.unwrap_or(0);
            row[place] = Account { key, ..Account::default() };
            place
        });
        &mut row[place]
    }
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn rates(per_second: u32, per_minute: u32, multiplier: u32) -> Rates {
        Rates([
            Rate::new(per_second, SECOND, multiplier),
            Rate::new(per_minute, 60 * SECOND, multiplier),
        ])
    }

    fn admitted(ledger: &mut Ledger, key: u64, rates: Rates, now: Duration) -> usize {
        (0..1000).filter(|_| ledger.admit(key, rates, now)).count()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// The model counts thousandths of a request, and drains them each millisecond.
        #[test]
        fn each_client_is_judged_as_by_a_bucket_of_its_own(
            rate in select(&[1u32, 2, 5, 8, 40, 1000][..]),
            multiplier in 0..4u32,
            requests in prop::collection::vec((0..6usize, prop_oneof![0..3u64, 0..400u64]), 1..200),
        ) {
            let (mut ledger, mut levels, mut now) = (Ledger::new(8), [0u64; 6], Duration::ZERO);
            for (client, gap) in requests {
                now += Duration::from_millis(gap);
                levels = levels.map(|level| level.saturating_sub(gap * u64::from(rate)));
                let fits = levels[client] <= u64::from(rate * multiplier) * 1000;
                levels[client] += 1000 * u64::from(fits);
                prop_assert_eq!(ledger.admit(client as u64, rates(rate, 0, multiplier), now), fits);
            }
        }

        #[test]
        fn no_stretch_of_time_holds_more_than_either_rate_and_its_burst(
            (per_second, per_minute, multiplier) in (1..20u32, 1..200u32, 0..3u32),
            gaps in prop::collection::vec(0..200u64, 1..150),
        ) {
            let (mut ledger, mut now, mut times) = (Ledger::new(8), 0, Vec::new());
            for gap in gaps {
                now += gap;
                let rates = rates(per_second, per_minute, multiplier);
                if ledger.admit(1, rates, Duration::from_millis(now)) {
                    times.push(now);
                }
                for (earlier, start) in times.iter().rev().enumerate() {
                    for (count, period) in [(per_second, 1000), (per_minute, 60_000)] {
                        let earned = (now - start) * u64::from(count) / period;
                        prop_assert!(earlier as u64 <= earned + u64::from(count * multiplier));
                    }
                }
            }
        }

        #[test]
        fn any_numbers_let_a_first_request_in(numbers: [u32; 3], key: u64, now: u64) {
            let rates = rates(numbers[0], numbers[1], numbers[2]);
            prop_assert!(Ledger::new(0).admit(key, rates, Duration::from_secs(now)));
        }
    }

    #[test]
    fn a_request_that_one_rate_refuses_costs_nothing_of_the_other() {
        let (mut ledger, rates) = (Ledger::new(8), rates(2, 10, 1));
        let counts = [0, 2, 4, 6].map(|second| admitted(&mut ledger, 1, rates, second * SECOND));
        assert_eq!(counts, [3, 3, 3, 3]);
        assert_eq!(admitted(&mut ledger, 1, rates, 8 * SECOND), 0);
    }

    #[test]
    fn a_zone_serves_at_once_up_to_its_delay_and_makes_the_rest_of_its_burst_wait() {
        let (mut ledger, charge) = (Ledger::new(8), ZoneCharge::new(1, SECOND, 4, 2));
        let waits = [(); 6].map(|()| ledger.charge(&charge, SECOND).map(|wait| wait.as_secs()));
        assert_eq!(waits, [Some(0), Some(0), Some(0), Some(1), Some(2), None]);
        ledger.refund(&charge);
        assert_eq!(ledger.charge(&charge, SECOND), Some(2 * SECOND));
        assert_eq!(ledger.charge(&charge, 4 * SECOND), Some(Duration::ZERO));
    }

    #[test]
    fn a_crowd_takes_no_more_memory_and_frees_no_heavy_user() {
        let (mut ledger, rates) = (Ledger::new(64), rates(0, 1, 5));
        assert_eq!(admitted(&mut ledger, 0, rates, SECOND), 6);
        assert!((1..50_000).all(|key| ledger.admit(key, rates, 2 * SECOND)));
        assert_eq!(admitted(&mut ledger, 0, rates, 3 * SECOND), 0);
        assert_eq!(ledger.rows.len() * ROW_LENGTH, 64);
    }
}
