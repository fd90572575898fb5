//! Writes one family of series in Prometheus's text format, a few series at a time.

use std::io::Write;

use prometheus::{
    TextEncoder,
    proto::{self, LabelPair, Metric, MetricFamily, MetricType},
};

use crate::telemetry::histograms::{Buckets, Histograms, Measure};

/// A histogram's series is about 4 KB of text.
const BATCH: usize = 16;

pub(super) type LabelSet = Vec<(&'static str, String)>;

pub(super) enum Value<'a> {
    Counter(u64),
    FractionalCounter(f64),
    Gauge(f64),
    Histogram(&'a Histograms, &'a Buckets, Measure),
}

/// The only series of a family that has no labels.
pub(super) fn bare(value: Value<'_>) -> [(LabelSet, Value<'_>); 1] {
    [(Vec::new(), value)]
}

pub(super) fn write<'v>(
    output: &mut dyn Write,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (LabelSet, Value<'v>)>,
) -> prometheus::Result<()> {
    let (mut series, mut is_first) = (series.into_iter().peekable(), true);
    while series.peek().is_some() {
        let mut family = MetricFamily::default();
        let batch = series.by_ref().take(BATCH).map(|(labels, value)| {
            let mut metric = Metric::from_label(label_pairs(labels));
            family.set_field_type(value.store(&mut metric));
            metric
        });
        let batch = batch.collect();
        family.set_metric(batch);
        family.set_name(name.into());
        family.set_help(help.into());
        let text = TextEncoder.encode_to_string(&[family])?;
        // The encoder writes `HELP` and `TYPE` lines for each batch, but they may appear only once.
        let skipped = if std::mem::take(&mut is_first) { 0 } else { 2 };
        let wanted = text.splitn(skipped + 1, '\n').last().unwrap_or_default();
        output.write_all(wanted.as_bytes())?;
    }
    Ok(())
}

fn label_pairs(mut labels: LabelSet) -> Vec<LabelPair> {
    labels.sort_unstable();
    let pair = |(name, value): (&str, String)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value);
        pair
    };
    labels.into_iter().map(pair).collect()
}

impl Value<'_> {
    fn store(self, metric: &mut Metric) -> MetricType {
        match self {
            Self::Counter(count) => Self::FractionalCounter(count as f64).store(metric),
            Self::FractionalCounter(count) => {
                let mut counter = proto::Counter::default();
                counter.set_value(count);
                metric.set_counter(counter);
                MetricType::COUNTER
            }
            Self::Gauge(value) => {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(value);
                metric.set_gauge(gauge);
                MetricType::GAUGE
            }
            Self::Histogram(histograms, bounds, measure) => {
                let buckets = histograms.cumulative(bounds, measure).map(|(bound, below)| {
                    let mut bucket = proto::Bucket::default();
                    bucket.set_upper_bound(bound);
                    bucket.set_cumulative_count(below);
                    bucket
                });
                let mut histogram = proto::Histogram::default();
                histogram.set_bucket(buckets.collect());
                histogram.set_sample_count(histograms.count(measure));
                histogram.set_sample_sum(histograms.sum(measure));
                metric.set_histogram(histogram);
                MetricType::HISTOGRAM
            }
        }
    }
}
