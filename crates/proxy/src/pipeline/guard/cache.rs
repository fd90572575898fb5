//! The cache for auth servers' answers and verified passwords. All workers share it, so it is split
//! into shards, and its size is limited in bytes.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use aws_lc_rs::hmac;
use foldhash::HashMap;
use parking_lot::Mutex;

const SHARDS: usize = 16;
/// An estimate of the bytes that an entry takes beyond its value.
const ENTRY_WEIGHT: usize = 192;

/// A keyed hash of what is looked up. So the cache stores no password or token, and a client cannot
/// choose which shard it fills.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CacheKey([u8; 32]);

pub(super) struct Cache<T> {
    shards: [Mutex<Shard<T>>; SHARDS],
    generation_weight: usize,
}

/// Entries go into `young`. When that is full it replaces `old`, whose entries are dropped. This
/// approximates evicting the oldest, without keeping an order.
struct Shard<T> {
    young: HashMap<CacheKey, (T, Instant)>,
    old: HashMap<CacheKey, (T, Instant)>,
    weight: usize,
}

impl CacheKey {
    pub fn of(parts: &[&[u8]]) -> Self {
        static SECRET: LazyLock<hmac::Key> =
            LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()));
        let mut context = hmac::Context::with_key(&SECRET);
        for part in parts {
            context.update(&part.len().to_le_bytes());
            context.update(part);
        }
        let tag = context.sign();
        Self(std::array::from_fn(|at| tag.as_ref()[at]))
    }

    /// An index below `count`, which is at most 256.
    pub fn spread(self, count: usize) -> usize {
        usize::from(self.0[0]) % count
    }
}

impl<T: Clone> Cache<T> {
    pub fn new(bytes: usize) -> Self {
        let shard = |_| Shard { young: HashMap::default(), old: HashMap::default(), weight: 0 };
        let shards = std::array::from_fn(|at| Mutex::new(shard(at)));
        Self { shards, generation_weight: bytes / SHARDS / 2 }
    }

    pub fn get(&self, key: CacheKey, now: Instant) -> Option<T> {
        let shard = self.shards[key.spread(SHARDS)].lock();
        let (value, expiry) = shard.young.get(&key).or_else(|| shard.old.get(&key))?;
        (now < *expiry).then(|| value.clone())
    }

    pub fn put(&self, key: CacheKey, value: T, bytes: usize, now: Instant, lifetime: Duration) {
        let mut shard = self.shards[key.spread(SHARDS)].lock();
        let mut evicted = HashMap::default();
        if shard.weight + bytes + ENTRY_WEIGHT > self.generation_weight {
            let Shard { young, old, weight } = &mut *shard;
            (evicted, *weight) = (std::mem::replace(old, std::mem::take(young)), 0);
        }
        shard.weight += bytes + ENTRY_WEIGHT;
        shard.young.insert(key, (value, now + lifetime));
        // Freeing a generation takes time, which other workers need not wait for.
        drop(shard);
        drop(evicted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    #[test]
    fn an_entry_expires() {
        let (cache, key, now) = (Cache::new(1 << 20), CacheKey::of(&[b"a", b"b"]), Instant::now());
        cache.put(key, 7, 0, now, MINUTE);
        assert_eq!([now, now + MINUTE].map(|at| cache.get(key, at)), [Some(7), None]);
        assert_eq!(cache.get(CacheKey::of(&[b"ab", b""]), now), None);
    }

    #[test]
    fn the_oldest_entries_make_room() {
        let (cache, now) = (Cache::new(320 * 1000), Instant::now());
        let keys: Vec<_> =
            (0..2000u32).map(|number| CacheKey::of(&[&number.to_le_bytes()])).collect();
        keys.iter().for_each(|key| cache.put(*key, (), 1000 - ENTRY_WEIGHT, now, MINUTE));
        let kept = |keys: &[CacheKey]| keys.iter().filter_map(|key| cache.get(*key, now)).count();
        assert!(kept(&keys) <= 320);
        assert_eq!(kept(&keys[1990..]), 10);
    }
}
