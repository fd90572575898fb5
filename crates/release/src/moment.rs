//! The time, as the pure state machines are told it. They read no clock themselves.

use std::time::Duration;

use jiff::Timestamp;

/// The clocks and the randomness that a step may use.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Monotonic time, counted from any fixed moment before the first step.
    pub elapsed: Duration,
    /// The time that goes into the record.
    pub time: Timestamp,
    /// Becomes the revision, if this step leads to a write.
    pub random: u64,
}
