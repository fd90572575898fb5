//! Hashes that outlive the process. Cookies and users' places in a release rest on them, so they
//! never change.

use aws_lc_rs::digest::{SHA256, digest};

/// The first eight bytes of the SHA-256, big-endian.
pub(crate) fn fixed(text: impl AsRef<[u8]>) -> u64 {
    let digest = digest(&SHA256, text.as_ref());
    digest.as_ref().first_chunk().map_or(0, |first| u64::from_be_bytes(*first))
}

/// Rendezvous hashing: a key goes to the place that scores highest for it, so a place that comes
/// or goes moves no keys but its own. The mixer is SplitMix64's.
pub(super) fn score(key: u64, place: u64) -> u64 {
    let mixed = key ^ place;
    let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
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
