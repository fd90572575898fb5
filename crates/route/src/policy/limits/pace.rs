//! How fast a response may be sent.

use std::time::Duration;

/// A limit on a response's speed, which starts after `free_bytes`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub bytes_per_second: u64,
    pub free_bytes: u64,
}

impl Pace {
    /// The most that is sent at once, so that the pauses stay short.
    pub fn piece(self) -> usize {
        (self.bytes_per_second / 8).try_into().unwrap_or(usize::MAX).max(1)
    }

    /// When the first `bytes` may have been sent. As in nginx, one second's worth goes at once.
    pub fn due(self, bytes: u64) -> Duration {
        let paced = u128::from(bytes.saturating_sub(self.free_bytes + self.bytes_per_second));
        let milliseconds = (paced * 1000).checked_div(self.bytes_per_second.into()).unwrap_or(0);
        Duration::from_millis(milliseconds.try_into().unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_free_bytes_and_the_first_second_go_at_once() {
        let pace = Pace { bytes_per_second: 1000, free_bytes: 5000 };
        let due = [0, 6000, 6500, 9000].map(|bytes| pace.due(bytes).as_millis());
        assert_eq!(due, [0, 0, 500, 3000]);
    }
}
