//! A replica's readiness and its Prometheus metrics, which `probes` serves. The metrics have
//! kube-scheduler's names, so that existing dashboards work.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use lodesman_scheduler::{Pending, Size};
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    Registry, TextEncoder, core::Collector, exponential_buckets,
};

/// From this many attempts on, the `attempts` label says `15+`.
const MANY_ATTEMPTS: u32 = 15;

/// Shared by the driver, which sets the values, and the server that shows them.
pub struct Metrics {
    registry: Registry,
    is_ready: AtomicBool,
    attempts: IntCounterVec,
    attempt_time: HistogramVec,
    cycle_time: Histogram,
    pod_attempts: Histogram,
    pod_time: HistogramVec,
    preemption_attempts: IntCounter,
    victims: Histogram,
    pending: [IntGauge; 4],
    cached: [IntGauge; 3],
    leading: IntGaugeVec,
}

#[derive(Clone, Copy)]
pub(super) enum AttemptResult {
    Scheduled,
    Unschedulable,
    Error,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let options = |name: &str, help: &str| Opts::new(format!("scheduler_{name}"), help);
        let gauges = |options, label| add(&registry, IntGaugeVec::new(options, &[label]));
        let histograms = |name, help, (first, count), labels: &[&str]| {
            let buckets = exponential_buckets(first, 2.0, count)?;
            let options = HistogramOpts::from(options(name, help)).buckets(buckets);
            add(&registry, HistogramVec::new(options, labels))
        };
        let histogram = |name, help, buckets| {
            histograms(name, help, buckets, &[])?.get_metric_with_label_values::<&str>(&[])
        };
        let pending = gauges(options("pending_pods", "Pods in each part of the queue."), "queue")?;
        let cached = gauges(options("cache_size", "Objects in the cache."), "type")?;
        let attempts = options("schedule_attempts_total", "Attempts to schedule a pod.");
        let preemptions = options("preemption_attempts_total", "Searches for victims.");
        let leading = Opts::new("leader_election_master_status", "1 while it holds the Lease.");
        Ok(Self {
            is_ready: AtomicBool::new(false),
            attempts: add(&registry, IntCounterVec::new(attempts, &["profile", "result"]))?,
            attempt_time: histograms(
                "scheduling_attempt_duration_seconds",
                "Time of an attempt, with its bind.",
                (0.001, 15),
                &["profile", "result"],
            )?,
            cycle_time: histogram(
                "scheduling_algorithm_duration_seconds",
                "Time of an attempt, without its bind.",
                (0.001, 15),
            )?,
            pod_attempts: histogram("pod_scheduling_attempts", "Attempts until a bind.", (1.0, 5))?,
            pod_time: histograms(
                "pod_scheduling_sli_duration_seconds",
                "Time from a pod's first attempt until it is bound.",
                (0.01, 20),
                &["attempts"],
            )?,
            preemption_attempts: add(&registry, IntCounter::with_opts(preemptions))?,
            victims: histogram("preemption_victims", "Victims of a preemption.", (1.0, 7))?,
            pending: ["active", "backoff", "unschedulable", "gated"]
                .map(|queue| pending.with_label_values(&[queue])),
            cached: ["nodes", "pods", "assumed_pods"].map(|kind| cached.with_label_values(&[kind])),
            leading: gauges(leading, "name")?,
            registry,
        })
    }

    pub(super) fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    pub(super) fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }

    /// Also resets readiness and the gauges, since a replica starts with an empty cache whenever it
    /// gains or loses the Lease.
    pub(super) fn set_leading(&self, lease: &str, is_leading: bool) {
        self.leading.with_label_values(&[lease]).set(is_leading.into());
        self.set_ready(false);
        self.set_state(Pending::default(), Size::default());
    }

    pub(super) fn set_state(&self, pending: Pending, size: Size) {
        let Pending { active, backoff, unschedulable, gated } = pending;
        let counts = [active, backoff, unschedulable, gated, size.nodes, size.pods, size.assumed];
        for (gauge, count) in self.pending.iter().chain(&self.cached).zip(counts) {
            gauge.set(count as i64);
        }
    }

    pub(super) fn cycle(&self, took: Duration) {
        self.cycle_time.observe(took.as_secs_f64());
    }

    pub(super) fn attempt(&self, profile: &str, ended_as: AttemptResult, took: Duration) {
        let result = match ended_as {
            AttemptResult::Scheduled => "scheduled",
            AttemptResult::Unschedulable => "unschedulable",
            AttemptResult::Error => "error",
        };
        self.attempts.with_label_values(&[profile, result]).inc();
        self.attempt_time.with_label_values(&[profile, result]).observe(took.as_secs_f64());
    }

    pub(super) fn scheduled(&self, attempts: u32, took: Duration) {
        self.pod_attempts.observe(attempts.into());
        let label = match attempts < MANY_ATTEMPTS {
            true => attempts.to_string(),
            false => format!("{MANY_ATTEMPTS}+"),
        };
        self.pod_time.with_label_values(&[label]).observe(took.as_secs_f64());
    }

    pub(super) fn preemption_attempt(&self) {
        self.preemption_attempts.inc();
    }

    pub(super) fn preemption(&self, victims: usize) {
        self.victims.observe(victims as f64);
    }
}

fn add<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
