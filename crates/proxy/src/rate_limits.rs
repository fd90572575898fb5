//! The counters behind the `limit-*` annotations. All workers share them, so that a limit holds for
//! the whole replica. They are split into shards to keep the workers from waiting for each other.

use std::{collections::hash_map::Entry, time::Instant};

use foldhash::HashMap;
use lodesman_route::policy::limits::Ledger;
use parking_lot::{Mutex, MutexGuard};

const SHARDS: usize = 64;
/// The most rate counters that are kept. They take 6 MiB once every shard is in use.
const ACCOUNTS: usize = 1 << 18;

/// The counters live outside the route table, so that a change to an Ingress does not reset them.
pub(crate) struct Counters {
    pub epoch: Instant,
    shards: Box<[Mutex<Shard>]>,
}

pub(crate) struct Shard {
    pub ledger: Ledger,
    /// The number of requests in flight, for each client that has any.
    under_way: HashMap<u64, u32>,
}

impl Counters {
    /// Counts one more request in flight for `key`, unless it has `limit` of them already.
    pub fn begin_request(&self, key: u64, limit: u32) -> bool {
        let mut shard = self.shard(key);
        let count = shard.under_way.entry(key).or_default();
        let has_room = *count < limit;
        *count += u32::from(has_room);
        has_room
    }

    pub fn end_request(&self, key: u64) {
        match self.shard(key).under_way.entry(key) {
            Entry::Occupied(count) if *count.get() == 1 => drop(count.remove()),
            Entry::Occupied(mut count) => *count.get_mut() -= 1,
            Entry::Vacant(_) => {}
        }
    }

    /// Locks the shard for `key`. The high bits choose it, since the ledger indexes by the low
    /// ones.
    pub fn shard(&self, key: u64) -> MutexGuard<'_, Shard> {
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
