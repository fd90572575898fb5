//! One workload's samples as a table.

use super::contender::Contender;
use super::workload::Sample;
use crate::bench::statistics::Quartiles;
use crate::bench::table::markdown;

pub fn table(contenders: &[Contender], samples: &[Vec<Sample>]) -> String {
    // Lodesman comes first, so this is the first peer.
    let (baseline, base_samples) = (contenders[1].name, &samples[1]);
    let mut rows = vec![[
        "Proxy".to_owned(),
        "CPU µs/request".to_owned(),
        format!("CPU / {baseline}'s"),
        "Requests/s".to_owned(),
        "p99 ms".to_owned(),
        format!("p99 / {baseline}'s"),
        "Peak MiB".to_owned(),
    ]];
    for (contender, samples) in contenders.iter().zip(samples) {
        let median = |figure: fn(&Sample) -> f64| Quartiles::of(samples.iter().map(figure)).median;
        let ratio = |figure| Quartiles::of_ratios(samples, base_samples, figure).to_string();
        let peak = samples.iter().map(|sample| sample.memory_mebibytes).fold(0.0, f64::max);
        rows.push([
            format!("{} {}", contender.name, contender.version),
            format!("{:.1}", median(|sample| sample.cpu_microseconds)),
            ratio(|sample| sample.cpu_microseconds),
            format!("{:.0}", median(|sample| sample.requests_per_second)),
            format!("{:.2}", median(|sample| sample.p99_milliseconds)),
            ratio(|sample| sample.p99_milliseconds),
            format!("{peak:.1}"),
        ]);
    }
    markdown(&rows)
}
