//! What the flags say of the request metrics: their labels, their buckets, and how many there may be.

use super::histograms::{Buckets, Measure};

#[derive(Clone, Debug)]
pub struct MetricsConfig {
    pub has_host_label: bool,
    /// Requests that match no Ingress are counted too.
    pub counts_unclaimed: bool,
    /// The label `status` is a class, such as `2xx`.
    pub has_status_classes: bool,
    /// The metrics that are left out, named without their prefix.
    pub excluded: Vec<String>,
    pub buckets: Buckets,
    /// How many combinations of route, method and status have histograms of their own, beside each
    /// route's GET with 200.
    pub histogram_limit: usize,
}

impl MetricsConfig {
    pub fn can_exclude(name: &str) -> bool {
        name == "requests" || Measure::ALL.iter().any(|measure| measure.name() == name)
    }

    pub(crate) fn shows(&self, name: &str) -> bool {
        !self.excluded.iter().any(|each| each == name)
    }
}

impl Default for MetricsConfig {
    fn default() -> Self {
        Self {
            has_host_label: true,
            counts_unclaimed: false,
            has_status_classes: false,
            excluded: Vec::new(),
            buckets: Buckets::default(),
            histogram_limit: 128,
        }
    }
}
