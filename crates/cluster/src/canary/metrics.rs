//! The release controller's Prometheus metrics. Only the leader shows phases and shares, so that a
//! sum over the replicas counts each release once.

use lodesman_release::Percent;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};

use super::cache::Known;

pub(super) struct Metrics {
    registry: Registry,
    phases: GaugeVec,
    shares: GaugeVec,
    pub outcomes: IntCounterVec,
    pub leader: IntGauge,
    pub reviews: Histogram,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let options = |name: &str, help: &str| Opts::new(format!("lodesman_canary_{name}"), help);
        let phases = options("phase", "1 for the phase of a Deployment's latest release.");
        let shares = options("share", "The part of the requests that the new pods get.");
        let outcomes = options("releases_total", "Releases that have ended.");
        let reviews = options("webhook_duration_seconds", "Time to decide whether a pod is held.");
        let buckets = vec![0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5];
        let metrics = Self {
            registry: Registry::new(),
            phases: GaugeVec::new(phases, &["namespace", "deployment", "phase"])?,
            shares: GaugeVec::new(shares, &["namespace", "deployment"])?,
            outcomes: IntCounterVec::new(outcomes, &["namespace", "outcome"])?,
            leader: IntGauge::with_opts(options("leader", "1 while this replica leads."))?,
            reviews: Histogram::with_opts(HistogramOpts::from(reviews).buckets(buckets))?,
        };
        metrics.registry.register(Box::new(metrics.phases.clone()))?;
        metrics.registry.register(Box::new(metrics.shares.clone()))?;
        metrics.registry.register(Box::new(metrics.outcomes.clone()))?;
        metrics.registry.register(Box::new(metrics.leader.clone()))?;
        metrics.registry.register(Box::new(metrics.reviews.clone()))?;
        Ok(metrics)
    }

    pub fn render(&self, known: &Known) -> prometheus::Result<String> {
        self.phases.reset();
        self.shares.reset();
        for state in known.states().filter(|_| self.leader.get() == 1) {
            let Some(latest) = state.current.as_ref().or(state.history.last()) else { continue };
            let (namespace, name) = (&*state.namespace, &*state.deployment);
            let phase = latest.phase.to_string();
            self.phases.get_metric_with_label_values(&[namespace, name, &phase])?.set(1.0);
            let share = latest.share.millionths() as f64 / Percent::ALL.millionths() as f64;
            self.shares.get_metric_with_label_values(&[namespace, name])?.set(share);
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
