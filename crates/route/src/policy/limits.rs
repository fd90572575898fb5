//! Limits on one client's request rate, concurrent requests and download speed.

pub(crate) mod ledger;
mod pace;
mod zones;

pub use self::{
    ledger::{Ledger, Rates, ZoneCharge},
    pace::Pace,
    zones::{Zone, ZoneLimit, ZoneLimits},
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
    pub zones: ZoneLimits,
}

/// The limits on one request. Its keys stay the same when the Ingress is compiled again.
#[derive(Default)]
pub struct Allowance {
    pub rates: Option<(u64, Rates)>,
    /// How many requests may be under way at once.
    pub connections: Option<(u64, u32)>,
}

impl Limits {
    pub fn counts_requests(&self) -> bool {
        self.per_second | self.per_minute | self.connections != 0 || !self.zones.list.is_empty()
    }

    /// As in nginx, a level inherits `limit_req` only if it has none of its own. ingress-nginx
    /// writes `limit-rps` and `limit-rpm` as such directives, so they count too.
    pub(super) fn inherit(&mut self, outer: &Self) {
        let (own, outer) = (&mut self.zones, &outer.zones);
        if own.list.is_empty() && self.per_second | self.per_minute == 0 {
            own.list.clone_from(&outer.list);
        }
        own.status = own.status.or(outer.status);
        own.connection_status = own.connection_status.or(outer.connection_status);
        own.is_dry_run = own.is_dry_run.or(outer.is_dry_run);
    }

    pub fn pace(&self) -> Option<Pace> {
        (self.is_buffered && self.pace.bytes_per_second != 0).then_some(self.pace)
    }
}
