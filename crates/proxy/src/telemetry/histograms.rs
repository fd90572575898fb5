//! The histograms of one metric series. They are stored side by side, so that counting a request
//! touches few cache lines.

use smallvec::{SmallVec, smallvec};

/// ingress-nginx's buckets.
const SECONDS: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const LENGTHS: &[f64] = &[10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 100.0];
const SIZES: &[f64] = &[1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

const MEASURES: usize = Measure::ALL.len();
/// The rows that the usual buckets need. So many are kept without an allocation of their own.
const USUAL_ROWS: usize = SECONDS.len() + 1;

#[derive(Clone, Copy)]
pub(crate) enum Measure {
    RequestDuration,
    ConnectDuration,
    HeaderDuration,
    ResponseDuration,
    RequestSize,
    ResponseSize,
    BytesSent,
}

/// The upper bounds of the buckets, in increasing order.
#[derive(Clone, Debug)]
pub struct Buckets {
    pub seconds: Box<[f64]>,
    /// For the sizes of requests and responses.
    pub lengths: Box<[f64]>,
    /// For `bytes_sent`.
    pub sizes: Box<[f64]>,
}

/// Every method must be given the [`Buckets`] that these were made with.
#[derive(Clone)]
pub(crate) struct Histograms {
    /// One row for each bucket, with counts that are not cumulative. Values above a measure's last
    /// bound go in the row after it.
    rows: SmallVec<[[u64; MEASURES]; USUAL_ROWS]>,
    sums: [f64; MEASURES],
}

impl Histograms {
    pub fn new(buckets: &Buckets) -> Self {
        let most = buckets.seconds.len().max(buckets.lengths.len()).max(buckets.sizes.len());
        Self { rows: smallvec![[0; MEASURES]; most + 1], sums: [0.0; MEASURES] }
    }

    #[inline(always)]
    pub fn observe(&mut self, buckets: &Buckets, measure: Measure, value: f64) {
        let bounds = buckets.of(measure);
        // Nearly every message is longer than the last of ingress-nginx's lengths.
        let row = match bounds.last().is_some_and(|last| value <= *last) {
            true => bounds.iter().take_while(|bound| value > **bound).count(),
            false => bounds.len(),
        };
        self.rows[row][measure as usize] += 1;
        self.sums[measure as usize] += value;
    }

    pub fn add(&mut self, other: &Self) {
        let pairs = self.rows.iter_mut().flatten().zip(other.rows.as_flattened());
        pairs.for_each(|(count, more)| *count += more);
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| *sum += more);
    }

    pub fn count(&self, measure: Measure) -> u64 {
        self.rows.iter().map(|row| row[measure as usize]).sum()
    }

    pub fn sum(&self, measure: Measure) -> f64 {
        self.sums[measure as usize]
    }

    /// Each bound, with the number of values up to it.
    pub fn cumulative(
        &self,
        buckets: &Buckets,
        measure: Measure,
    ) -> impl Iterator<Item = (f64, u64)> {
        buckets.of(measure).iter().zip(&self.rows).scan(0, move |below, (bound, row)| {
            *below += row[measure as usize];
            Some((*bound, *below))
        })
    }
}

impl Buckets {
    #[inline(always)]
    fn of(&self, measure: Measure) -> &[f64] {
        match measure {
            Measure::RequestDuration
            | Measure::ConnectDuration
            | Measure::HeaderDuration
            | Measure::ResponseDuration => &self.seconds,
            Measure::RequestSize | Measure::ResponseSize => &self.lengths,
            Measure::BytesSent => &self.sizes,
        }
    }
}

impl Default for Buckets {
    fn default() -> Self {
        Self { seconds: SECONDS.into(), lengths: LENGTHS.into(), sizes: SIZES.into() }
    }
}

impl Measure {
    pub const ALL: [Self; 7] = [
        Self::RequestDuration,
        Self::ConnectDuration,
        Self::HeaderDuration,
        Self::ResponseDuration,
        Self::RequestSize,
        Self::ResponseSize,
        Self::BytesSent,
    ];

    /// The name of its metric, without the prefix.
    pub fn name(self) -> &'static str {
        match self {
            Self::RequestDuration => "request_duration_seconds",
            Self::ConnectDuration => "connect_duration_seconds",
            Self::HeaderDuration => "header_duration_seconds",
            Self::ResponseDuration => "response_duration_seconds",
            Self::RequestSize => "request_size",
            Self::ResponseSize => "response_size",
            Self::BytesSent => "bytes_sent",
        }
    }

    pub fn help(self) -> &'static str {
        match self {
            Self::RequestDuration => "Time from a request's head to its response's end.",
            Self::ConnectDuration => "Time to connect to the backend.",
            Self::HeaderDuration => "Time until the backend's response began.",
            Self::ResponseDuration => "Time until the backend's response ended.",
            Self::RequestSize => "Bytes of a request, head included.",
            Self::ResponseSize => "Bytes of a response, head included.",
            Self::BytesSent => "Bytes of a response, in wider buckets.",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket_and_measures_stay_apart() {
        let buckets = &Buckets::default();
        let (mut first, mut second) = (Histograms::new(buckets), Histograms::new(buckets));
        first.observe(buckets, Measure::BytesSent, 100.0);
        second.observe(buckets, Measure::BytesSent, 101.0);
        second.observe(buckets, Measure::BytesSent, 2e7);
        second.observe(buckets, Measure::RequestDuration, 11.0);
        first.add(&second);
        let below = first.cumulative(buckets, Measure::BytesSent).map(|(_, count)| count);
        assert_eq!(below.collect::<Vec<_>>(), [0, 1, 2, 2, 2, 2, 2]);
        assert_eq!(
            (first.count(Measure::BytesSent), first.sum(Measure::BytesSent)),
            (3, 20_000_201.0)
        );
        assert_eq!(first.cumulative(buckets, Measure::RequestDuration).last(), Some((10.0, 0)));
        assert_eq!(first.count(Measure::RequestDuration), 1);
        assert_eq!(first.count(Measure::RequestSize), 0);
    }
}
