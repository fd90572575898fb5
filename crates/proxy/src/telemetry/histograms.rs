//! The histograms of one metric series. They are stored side by side, so that counting a request
//! touches few cache lines.

/// ingress-nginx's buckets.
const SECONDS: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const LENGTHS: &[f64] = &[10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0, 90.0, 100.0];
const SIZES: &[f64] = &[1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

const MEASURES: usize = Measure::BytesSent as usize + 1;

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

#[derive(Clone, Default)]
pub(crate) struct Histograms {
    /// One row for each bucket, with counts that are not cumulative. Values above a measure's last
    /// bound go in the row after it.
    buckets: [[u64; MEASURES]; SECONDS.len() + 1],
    sums: [f64; MEASURES],
}

impl Histograms {
    #[inline(always)]
    pub fn observe(&mut self, measure: Measure, value: f64) {
        let bounds = measure.bounds();
        let bucket = bounds.iter().position(|bound| value <= *bound).unwrap_or(bounds.len());
        self.buckets[bucket][measure as usize] += 1;
        self.sums[measure as usize] += value;
    }

    pub fn add(&mut self, other: &Self) {
        let pairs = self.buckets.iter_mut().flatten().zip(other.buckets.as_flattened());
        pairs.for_each(|(count, more)| *count += more);
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, more)| *sum += more);
    }

    pub fn count(&self, measure: Measure) -> u64 {
        self.buckets.iter().map(|row| row[measure as usize]).sum()
    }

    pub fn sum(&self, measure: Measure) -> f64 {
        self.sums[measure as usize]
    }

    /// Each bound, with the number of values up to it.
    pub fn cumulative(&self, measure: Measure) -> impl Iterator<Item = (f64, u64)> {
        measure.bounds().iter().zip(&self.buckets).scan(0, move |below, (bound, row)| {
            *below += row[measure as usize];
            Some((*bound, *below))
        })
    }
}

impl Measure {
    fn bounds(self) -> &'static [f64] {
        match self {
            Self::RequestDuration
            | Self::ConnectDuration
            | Self::HeaderDuration
            | Self::ResponseDuration => SECONDS,
            Self::RequestSize | Self::ResponseSize => LENGTHS,
            Self::BytesSent => SIZES,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket_and_measures_stay_apart() {
        let (mut first, mut second) = (Histograms::default(), Histograms::default());
        first.observe(Measure::BytesSent, 100.0);
        second.observe(Measure::BytesSent, 101.0);
        second.observe(Measure::BytesSent, 2e7);
        second.observe(Measure::RequestDuration, 11.0);
        first.add(&second);
        let below: Vec<_> = first.cumulative(Measure::BytesSent).map(|(_, count)| count).collect();
        assert_eq!(below, [0, 1, 2, 2, 2, 2, 2]);
        assert_eq!(
            (first.count(Measure::BytesSent), first.sum(Measure::BytesSent)),
            (3, 20_000_201.0)
        );
        assert_eq!(first.cumulative(Measure::RequestDuration).last(), Some((10.0, 0)));
        assert_eq!(first.count(Measure::RequestDuration), 1);
        assert_eq!(first.count(Measure::RequestSize), 0);
    }
}
