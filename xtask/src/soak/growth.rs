//! What the proxy holds, and whether it holds more late in the run than early.

use std::fmt;
use std::time::Duration;

use anyhow::Context;
use lodesman_testkit::Lodesman;

use crate::bench::statistics::Quartiles;
use crate::bench::{machine, table};

/// The proxy sweeps the series of deleted routes this often, and drops them at the second sweep.
const SWEEP: Duration = Duration::from_mins(2);
const WARM_UP: Duration = SWEEP.saturating_mul(2);

const GAUGES: [Gauge; 3] = [
    Gauge { name: "Resident MiB", read: |it| it.mebibytes, summary: median, slack: 4.0 },
    Gauge { name: "Descriptors", read: |it| it.descriptors as f64, summary: median, slack: 8.0 },
    // They rise and fall with the sweeps, so only peaks compare, which a sample may just miss.
    Gauge { name: "Metric series", read: |it| it.series as f64, summary: peak, slack: 1000.0 },
];

pub struct Sample {
    at: Duration,
    mebibytes: f64,
    descriptors: usize,
    series: usize,
}

pub struct Trend {
    gauge: &'static Gauge,
    early: f64,
    late: f64,
}

struct Gauge {
    name: &'static str,
    read: fn(&Sample) -> f64,
    summary: fn(Vec<f64>) -> f64,
    /// A rise that is noise, however long the run.
    slack: f64,
}

impl Sample {
    pub async fn take(proxy: &Lodesman, at: Duration) -> anyhow::Result<Self> {
        let memory = machine::resident_memory(&proxy.process).context("the proxy has ended")?;
        let descriptors = proxy.process.descriptors();
        let scrape = proxy.probe("/metrics").await.context("cannot scrape the metrics")?;
        anyhow::ensure!(scrape.status == 200, "/metrics answered {}", scrape.status);
        let series = scrape.text().lines().filter(|line| !line.starts_with('#')).count();
        Ok(Self { at, mebibytes: memory as f64 / f64::from(1 << 20), descriptors, series })
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, mebibytes, descriptors, series } = self;
        let (minutes, seconds) = (at.as_secs() / 60, at.as_secs() % 60);
        write!(formatter, "{minutes}:{seconds:02}  {mebibytes:.1} MiB, ")?;
        write!(formatter, "{descriptors} descriptors, {series} series")
    }
}

impl Trend {
    pub fn name(&self) -> &'static str {
        self.gauge.name
    }

    pub fn has_grown(&self) -> bool {
        self.late > self.early + self.gauge.slack
    }
}

/// Compares the two halves of what follows the warm-up. Empty unless each half holds a sweep.
pub fn trends(samples: &[Sample], duration: Duration) -> Vec<Trend> {
    let half = duration.saturating_sub(WARM_UP) / 2;
    let warm = samples.iter().filter(|sample| sample.at >= WARM_UP);
    let (early, late): (Vec<_>, Vec<_>) = warm.partition(|sample| sample.at < WARM_UP + half);
    if half < SWEEP || early.is_empty() || late.is_empty() {
        return Vec::new();
    }
    let trend = |gauge: &'static Gauge| {
        let of = |half: &[&Sample]| (gauge.summary)(half.iter().copied().map(gauge.read).collect());
        Trend { gauge, early: of(&early), late: of(&late) }
    };
    GAUGES.iter().map(trend).collect()
}

pub fn report(trends: &[Trend]) -> String {
    if trends.is_empty() {
        return "The run was too short to judge growth.".to_owned();
    }
    let mut rows = vec![["", "First half", "Second half", "Allowed rise"].map(String::from)];
    rows.extend(trends.iter().map(|Trend { gauge, early, late }| {
        let figure = |value: f64| ((value * 10.0).round() / 10.0).to_string();
        [gauge.name.to_owned(), figure(*early), figure(*late), figure(gauge.slack)]
    }));
    table::markdown(&rows)
}

fn median(values: Vec<f64>) -> f64 {
    Quartiles::of(values).median
}

fn peak(values: Vec<f64>) -> f64 {
    values.into_iter().fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What grew in a run whose healthy samples were passed through `leak`.
    fn grown(minutes: u64, leak: fn(&mut Sample, usize)) -> Option<Vec<&'static str>> {
        let sample = |step: usize| {
            let mut sample = Sample {
                at: Duration::from_secs(10 * step as u64),
                mebibytes: 20.0 + step.min(24) as f64,
                descriptors: if step == 100 { 90 } else { 40 },
                series: 5000 + 400 * (step % 12),
            };
            leak(&mut sample, step);
            sample
        };
        let samples: Vec<_> = (1..6 * minutes as usize).map(sample).collect();
        let trends = trends(&samples, Duration::from_mins(minutes));
        let grown = trends.iter().filter(|trend| trend.has_grown()).map(Trend::name);
        (!trends.is_empty()).then(|| grown.collect())
    }

    #[test]
    fn a_warm_up_a_spike_and_a_sawtooth_are_not_growth() {
        for minutes in [8, 13, 20] {
            assert_eq!(grown(minutes, |_, _| ()).unwrap(), [""; 0]);
        }
    }

    #[test]
    fn a_slow_leak_of_each_kind_is_named() {
        let memory = grown(20, |sample, step| sample.mebibytes += step as f64 / 10.0);
        assert_eq!(memory.unwrap(), ["Resident MiB"]);
        let descriptors = grown(20, |sample, step| sample.descriptors += step / 4);
        assert_eq!(descriptors.unwrap(), ["Descriptors"]);
        let series = grown(20, |sample, step| sample.series += step * 30);
        assert_eq!(series.unwrap(), ["Metric series"]);
    }

    #[test]
    fn a_short_run_is_not_judged() {
        assert_eq!(grown(7, |_, _| ()), None);
    }
}
