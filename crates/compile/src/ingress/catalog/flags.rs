//! The flags of ingress-nginx 1.15.
//!
//! The command line accepts those that are not honoured by reading this table. To honour one, give
//! it a field there, and move its name to the first entry.

use super::{Entry, Reach, Support, is_off, keys::NO_GEOIP, missing, without_meaning};

pub static FLAGS: &[Entry] = &[
    Entry::new(
        "annotations-prefix configmap controller-class default-backend-service
         default-ssl-certificate disable-catch-all disable-svc-external-name election-id
         election-ttl enable-metrics enable-ssl-passthrough healthz-host healthz-port http-port
         https-port ingress-class ingress-class-by-name kubeconfig publish-service
         publish-status-address report-node-internal-ip-address shutdown-grace-period
         tcp-services-configmap udp-services-configmap update-status validating-webhook
         validating-webhook-certificate validating-webhook-key version
         watch-ingress-without-class watch-namespace watch-namespace-selector
         enable-topology-aware-routing exclude-socket-metrics metrics-per-host
         metrics-per-undefined-host report-status-classes length-buckets size-buckets
         time-buckets",
        Support::Honoured,
        "`lodesman ingress --help` describes them.",
    ),
    without_meaning(
        "deep-inspect enable-annotation-validation",
        "An Ingress's text is always parsed, and never becomes configuration.",
    )
    .switch(),
    without_meaning("disable-full-test", "The webhook looks only at the hosts of the Ingress.")
        .switch(),
    without_meaning("disable-sync-events", "There is no Event for each sync.").switch(),
    without_meaning("profiling", NO_PROFILER).switch(),
    without_meaning("profiler-address profiler-port", NO_PROFILER),
    without_meaning(
        "default-server-port dynamic-configuration-retries health-check-timeout
         internal-logger-address monitor-max-batch-size post-shutdown-grace-period
         ssl-passthrough-proxy-port status-port stream-port",
        "They set up how the controller and nginx talk to each other. Here there is one process.",
    ),
    without_meaning(
        "status-update-interval sync-period sync-rate-limit",
        "Changes are watched, and apply at once.",
    ),
    missing("enable-ssl-chain-completion", "Put the intermediate certificates into `tls.crt`.")
        .switch()
        .unless(is_off)
        .reaches(Reach::LoneCertificate),
    missing("health-check-path", "Point probes at `/healthz`.")
        .unless(|path| path == "/healthz")
        .reaches(Reach::CatchAll),
    missing("apiserver-host certificate-authority", "Pass `--kubeconfig` instead.")
        .unless(str::is_empty),
    missing(
        "disable-leader-election",
        "A leader is always elected. To stop it writing status, pass `--update-status=false`.",
    )
    .switch()
    .unless(is_off),
    missing("update-status-on-shutdown", "Status is never cleared at shutdown.")
        .switch()
        .unless(is_off),
    missing("bucket-factor", NO_NATIVE_HISTOGRAMS).unless(|factor| factor == "0"),
    missing("max-buckets", NO_NATIVE_HISTOGRAMS).unless(|count| count == "100"),
    missing(
        "maxmind-edition-ids maxmind-license-key maxmind-mirror maxmind-retries-count
         maxmind-retries-timeout",
        NO_GEOIP,
    )
    .unless(str::is_empty),
];

const NO_PROFILER: &str = "They are for Go's profiler.";
const NO_NATIVE_HISTOGRAMS: &str = "There are no native histograms.";

/// A flag that was given, and is not honoured.
pub struct GivenFlag {
    pub name: &'static str,
    pub entry: &'static Entry,
    /// It may be a secret, such as a licence key, so no message shows it.
    pub value: String,
}

impl GivenFlag {
    /// The warning for the flag, unless it asks for nothing that Lodesman lacks.
    pub fn warning(&self) -> Option<String> {
        let message = || format!("--{} is not supported, and has no effect", self.name);
        self.entry.falls_short(&self.value).then(message)
    }
}
