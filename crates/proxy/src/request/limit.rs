//! Rate and connection limits, which all workers count together.

use std::{collections::hash_map::Entry, rc::Rc, time::Instant};

use foldhash::HashMap;
use lodesman_routing::{
    Reply,
    policy::limits::{Allowance, Ledger},
};
use parking_lot::{Mutex, MutexGuard};

use crate::{telemetry::Record, worker::Worker};

const SHARDS: usize = 64;
/// 6 MiB, once every shard is in use.
const ACCOUNTS: usize = 1 << 18;

/// They live outside the route table, so that no edit resets them by the way.
pub(crate) struct Counters {
    epoch: Instant,
    shards: Box<[Mutex<Shard>]>,
}

struct Shard {
    ledger: Ledger,
    /// Only clients with a request under way have an entry.
    under_way: HashMap<u64, u32>,
}

/// Shows that a request was counted, and holds its place among its client's connections.
pub(crate) struct Ticket(Option<(Rc<Worker>, u64)>);

#[inline]
pub(super) fn admit(record: &mut Record) -> Result<(), Reply> {
    match record.policy().is_some_and(|policy| policy.limits.counts_requests()) {
        true => count(record),
        false => Ok(()),
    }
}

fn count(record: &mut Record) -> Result<(), Reply> {
    // An internal redirect is no new request.
    if record.extras().ticket.is_some() {
        return Ok(());
    }
    let (head, settings) = (record.routed_head(), &record.settings);
    let allowance =
        record.policy().and_then(|policy| policy.limits.allowance(&record.scope(&head), settings));
    let Some(Allowance { rates, connections }) = allowance else { return Ok(()) };
    let worker = &record.client.worker;
    let counters = &worker.shared.limits;
    if let Some((key, rates)) = rates
        && !counters.shard(key).ledger.admit(key, rates, counters.epoch.elapsed())
    {
        return Err(settings.limits.rate_status.into());
    }
    if let Some((key, limit)) = connections {
        let mut shard = counters.shard(key);
        match shard.under_way.entry(key).or_default() {
            count if *count < limit => *count += 1,
            _ => return Err(settings.limits.connection_status.into()),
        }
    }
    let ticket = Ticket(connections.map(|(key, _)| (worker.clone(), key)));
    record.extras().ticket = Some(ticket);
    Ok(())
}

impl Counters {
    /// The ledger reads the key's low bits.
    fn shard(&self, key: u64) -> MutexGuard<'_, Shard> {
        self.shards[(key >> 32) as usize % SHARDS].lock()
    }
}

impl Default for Counters {
    fn default() -> Self {
        let shard =
            || Shard { ledger: Ledger::new(ACCOUNTS / SHARDS), under_way: HashMap::default() };
        Self { epoch: Instant::now(), shards: (0..SHARDS).map(|_| Mutex::new(shard())).collect() }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Some((worker, key)) = &self.0 else { return };
        match worker.shared.limits.shard(*key).under_way.entry(*key) {
            Entry::Occupied(count) if *count.get() == 1 => drop(count.remove()),
            Entry::Occupied(mut count) => *count.get_mut() -= 1,
            Entry::Vacant(_) => {}
        }
    }
}
