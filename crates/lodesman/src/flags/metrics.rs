//! The flags that shape the request metrics of `lodesman ingress`. All but the last are
//! ingress-nginx's.

use anyhow::ensure;
use clap::Args;
use lodesman_proxy::{Buckets, MetricsConfig};

use super::compat::CompatArg;

/// Each bucket is a line of text for each series, so a slip of the pen must not make thousands.
const BUCKET_LIMIT: usize = 64;

#[derive(Args)]
pub struct MetricsFlags {
    /// Give request metrics the label `host`
    #[arg(long, switch = true)]
    metrics_per_host: bool,

    /// Also count requests that match no Ingress, under the host `_`
    #[arg(long, switch = false)]
    metrics_per_undefined_host: bool,

    /// Label request metrics with classes such as 2xx, in place of statuses
    #[arg(long, switch = false)]
    report_status_classes: bool,

    /// Request metrics to leave out, such as bytes_sent,request_size
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    exclude_socket_metrics: Vec<String>,

    /// The buckets of durations [default: 0.005 to 10]
    #[arg(long, value_name = "SECONDS", value_delimiter = ',')]
    time_buckets: Vec<f64>,

    /// The buckets of request_size and response_size [default: 10 to 100]
    #[arg(long, value_name = "BYTES", value_delimiter = ',')]
    length_buckets: Vec<f64>,

    /// The buckets of bytes_sent [default: 10 to 10000000]
    #[arg(long, value_name = "BYTES", value_delimiter = ',')]
    size_buckets: Vec<f64>,

    /// How many combinations of route, method and status get histograms of their own, beside each
    /// route's GET with 200
    #[arg(long, value_name = "N", default_value_t = MetricsConfig::default().histogram_limit)]
    max_histogram_series: usize,
}

impl MetricsFlags {
    pub fn config(&self) -> anyhow::Result<MetricsConfig> {
        ensure!(
            self.metrics_per_host || !self.metrics_per_undefined_host,
            "--metrics-per-undefined-host cannot be used with --metrics-per-host=false"
        );
        let usual = Buckets::default();
        Ok(MetricsConfig {
            has_host_label: self.metrics_per_host,
            // ingress-nginx leaves these requests out only to keep their hosts out of the labels.
            counts_unclaimed: self.metrics_per_undefined_host || !self.metrics_per_host,
            has_status_classes: self.report_status_classes,
            excluded: self.excluded(),
            buckets: Buckets {
                seconds: bounds("--time-buckets", &self.time_buckets)?.unwrap_or(usual.seconds),
                lengths: bounds("--length-buckets", &self.length_buckets)?.unwrap_or(usual.lengths),
                sizes: bounds("--size-buckets", &self.size_buckets)?.unwrap_or(usual.sizes),
            },
            histogram_limit: self.max_histogram_series,
        })
    }

    fn excluded(&self) -> Vec<String> {
        let given = self.exclude_socket_metrics.iter().map(|name| name.trim());
        let names = given.filter(|name| !name.is_empty());
        let names =
            names.map(|name| name.strip_prefix("nginx_ingress_controller_").unwrap_or(name));
        let (known, unknown): (Vec<_>, Vec<_>) =
            names.partition(|name| MetricsConfig::can_exclude(name));
        for name in unknown {
            tracing::warn!(
                "--exclude-socket-metrics: {name:?} is no request metric, and is ignored"
            );
        }
        known.into_iter().map(String::from).collect()
    }
}

/// `None` if the flag is not given.
fn bounds(flag: &str, given: &[f64]) -> anyhow::Result<Option<Box<[f64]>>> {
    // Every histogram has this last bucket anyway.
    let finite = given.strip_suffix(&[f64::INFINITY]).unwrap_or(given);
    ensure!(finite.len() <= BUCKET_LIMIT, "{flag} takes at most {BUCKET_LIMIT} buckets");
    ensure!(
        finite.iter().all(|bound| bound.is_finite()) && finite.is_sorted_by(|a, b| a < b),
        "{flag} takes numbers in increasing order"
    );
    Ok((!given.is_empty()).then(|| finite.into()))
}
