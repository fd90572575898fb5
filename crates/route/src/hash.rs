//! Two kinds of hash.
//!
//! `fixed` and `score` are the same in every process. Affinity cookies and the `sticky-by` hash
//! rest on them, so they must never change. `identity` is random for each process, and only names
//! things in memory.

use std::hash::BuildHasher;

use aws_lc_rs::digest::{SHA256, digest};

/// The first eight bytes of the SHA-256, big-endian.
pub(crate) fn fixed(text: impl AsRef<[u8]>) -> u64 {
    let digest = digest(&SHA256, text.as_ref());
    digest.as_ref().first_chunk().map_or(0, |first| u64::from_be_bytes(*first))
}

/// Rendezvous hashing: a key goes to the place that scores highest for it, so a place that comes
/// or goes moves no keys but its own. The mixer is SplitMix64's.
pub(crate) fn score(key: u64, place: u64) -> u64 {
    let mixed = key ^ place;
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// A hash that stands for `value` within this process. Its key is random, so nobody can craft a
/// collision.
pub fn identity(value: impl std::hash::Hash) -> u64 {
    static HASHER: std::sync::LazyLock<std::hash::RandomState> =
        std::sync::LazyLock::new(Default::default);
    HASHER.hash_one(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hashes_never_change() {
        assert_eq!(fixed("abc"), 0xba78_16bf_8f01_cfea);
        assert_eq!(score(0x9e37_79b9_7f4a_7c14, 1), 0xe220_a839_7b1d_cdaf);
    }
}
