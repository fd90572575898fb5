//! What guards remember across workers: sharded, and bounded in bytes.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use aws_lc_rs::hmac;
use foldhash::HashMap;
use parking_lot::Mutex;

const SHARDS: usize = 16;
/// What an entry costs beyond its value's own bytes, near enough.
const ENTRY_WEIGHT: usize = 192;

/// A keyed hash, so that no password or token is kept, and no client can aim at a shard.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key([u8; 32]);

pub(super) struct Cache<T> {
    shards: [Mutex<Shard<T>>; SHARDS],
    generation_weight: usize,
}

/// When the young generation is full, it takes the old one's place.
struct Shard<T> {
    young: HashMap<Key, (T, Instant)>,
    old: HashMap<Key, (T, Instant)>,
    weight: usize,
}

impl Key {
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

    pub fn get(&self, key: Key, now: Instant) -> Option<T> {
        let shard = self.shards[key.spread(SHARDS)].lock();
        let (value, expiry) = shard.young.get(&key).or_else(|| shard.old.get(&key))?;
        (now < *expiry).then(|| value.clone())
    }

    pub fn put(&self, key: Key, value: T, bytes: usize, now: Instant, lifetime: Duration) {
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
        let (cache, key, now) = (Cache::new(1 << 20), Key::of(&[b"a", b"b"]), Instant::now());
        cache.put(key, 7, 0, now, MINUTE);
        assert_eq!([now, now + MINUTE].map(|at| cache.get(key, at)), [Some(7), None]);
        assert_eq!(cache.get(Key::of(&[b"ab", b""]), now), None);
    }

    #[test]
    fn the_oldest_entries_make_room() {
        let (cache, now) = (Cache::new(320 * 1000), Instant::now());
        let keys: Vec<_> = (0..2000u32).map(|number| Key::of(&[&number.to_le_bytes()])).collect();
        keys.iter().for_each(|key| cache.put(*key, (), 1000 - ENTRY_WEIGHT, now, MINUTE));
        let kept = |keys: &[Key]| keys.iter().filter_map(|key| cache.get(*key, now)).count();
        assert!(kept(&keys) <= 320);
        assert_eq!(kept(&keys[1990..]), 10);
    }
}
