//! The settings of OpenTelemetry tracing: which requests are traced, and where their spans go.

use std::time::Duration;

use crate::{name::Name, template::Template};

#[derive(Clone, Debug, Default)]
pub struct TraceSettings {
    /// These two hold for a route that does not say otherwise.
    pub is_enabled: bool,
    pub trusts_incoming: bool,
    /// The name of a span. Without one, it is the path of the route's rule.
    pub operation: Option<Template>,
    pub sampler: Sampler,
    /// The share of traces that [`Sampler::Ratio`] records, from 0 to 1.
    pub ratio: f64,
    /// A request that continues a trace is recorded if its parent was, whatever the sampler says.
    pub follows_parent: bool,
    pub export: Export,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sampler {
    #[default]
    AlwaysOn,
    AlwaysOff,
    Ratio,
}

/// Where spans are sent, and how they are gathered until then.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Export {
    /// Without a collector, traces are still propagated and logged.
    pub host: Option<Name>,
    pub port: u16,
    pub service: Name,
    /// The spans that may wait on one worker. Any more are dropped.
    pub queue_limit: usize,
    pub batch_limit: usize,
    pub delay: Duration,
}

impl TraceSettings {
    /// Whether a span is recorded. The ratio goes by the trace's id, so that every replica decides
    /// alike. `parent` is the decision of the span that the request continues, if there is one.
    #[inline]
    pub fn samples(&self, trace_id: u128, parent: Option<bool>) -> bool {
        // W3C Trace Context promises randomness only in the last seven bytes.
        const RANDOM: u64 = (1 << 56) - 1;
        match (parent.filter(|_| self.follows_parent), self.sampler) {
            (Some(was_sampled), _) => was_sampled,
            (None, Sampler::AlwaysOn) => true,
            (None, Sampler::AlwaysOff) => false,
            (None, Sampler::Ratio) => {
                (trace_id as u64 & RANDOM) < (self.ratio * (RANDOM + 1) as f64) as u64
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn a_ratio_records_its_share_of_new_traces_and_a_parent_overrules_it() {
        let mut rng = SmallRng::seed_from_u64(1);
        for (ratio, expected) in [(0.0, 0..=0), (0.01, 900..=1100), (1.0, 100_000..=100_000)] {
            let mut settings = TraceSettings { sampler: Sampler::Ratio, ratio, ..<_>::default() };
            let sampled = (0..100_000).filter(|_| settings.samples(rng.random(), None)).count();
            assert!(expected.contains(&sampled), "{sampled} at {ratio}");
            assert_eq!(settings.samples(u128::MAX, Some(true)), ratio == 1.0);
            settings.follows_parent = true;
            assert!(settings.samples(u128::MAX, Some(true)) && !settings.samples(1, Some(false)));
        }
    }
}
