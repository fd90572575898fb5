//! Works out which rate and connection limits apply to one request.

use std::time::Duration;

use crate::{
    hash::identity,
    policy::limits::{
        Allowance, Limits, ZoneLimit,
        ledger::{Rate, Rates, ZoneCharge},
    },
    scope::Scope,
    settings::Settings,
    template::escape::Escape,
};

impl Limits {
    /// `None` for a client that is not limited.
    pub fn allowance(&self, scope: &Scope, settings: &Settings) -> Option<Allowance> {
        let client = settings.limits.client.bytes(scope, Escape::None);
        if client.is_empty() || self.exempt.contains(scope.request.provenance.client) {
            return None;
        }
        let key = identity((&scope.route?.source, client));
        let rate =
            |count, seconds| Rate::new(count, Duration::from_secs(seconds), self.burst_multiplier);
        // A client's usage is stored as a time, which only makes sense for one rate. So the rates
        // are part of the key.
        let rates = (self.per_second | self.per_minute != 0).then(|| {
            let key = identity((key, self.per_second, self.per_minute));
            (key, Rates([rate(self.per_second, 1), rate(self.per_minute, 60)]))
        });
        let connections = (self.connections != 0).then_some((key, self.connections));
        Some(Allowance { rates, connections })
    }

    /// One charge for each `limit_req` whose key has a value for this request.
    pub fn charges(&self, scope: &Scope) -> Vec<ZoneCharge> {
        let charge = |ZoneLimit { zone, burst, delay }: &ZoneLimit| {
            let client = Some(zone.key.bytes(scope, Escape::None)).filter(|it| !it.is_empty())?;
            let key = identity((&zone.name, zone.interval, client));
            Some(ZoneCharge::new(key, zone.interval, *burst, *delay))
        };
        self.zones.list.iter().filter_map(charge).collect()
    }
}
