//! Limits on one client's request rate, concurrent requests and download speed.

pub(crate) mod ledger;
mod pace;

pub use self::{
    ledger::{Ledger, Rates},
    pace::Pace,
};
use crate::ranges::Ranges;

#[derive(Clone, Debug, Default)]
pub struct Limits {
    /// For this and the other counts, 0 means no limit.
    pub per_second: u32,
    pub per_minute: u32,
    pub burst_multiplier: u32,
    pub connections: u32,
    pub exempt: Ranges,
    pub pace: Pace,
    /// `pace` applies only if this is set, because nginx paces only responses that it buffers.
    pub is_buffered: bool,
}

/// The limits on one request. Its keys stay the same when the Ingress is compiled again.
pub struct Allowance {
    pub rates: Option<(u64, Rates)>,
    /// How many requests may be under way at once.
    pub connections: Option<(u64, u32)>,
}

impl Limits {
    pub fn counts_requests(&self) -> bool {
        self.per_second | self.per_minute | self.connections != 0
    }

    pub fn pace(&self) -> Option<Pace> {
        (self.is_buffered && self.pace.bytes_per_second != 0).then_some(self.pace)
    }
}
