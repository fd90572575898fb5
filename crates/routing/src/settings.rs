//! The controller's ConfigMap.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use lodesman_objects::{ConfigMap, FieldPath};

use crate::{
    Policy,
    annotations::{
        ANNOTATIONS, Closes, Declaration, declare, defaults, set, unsupported_key, value::*,
    },
    report::{Report, did_you_mean},
};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub disable_access_log: bool,
    pub server_tokens: bool,
    pub keep_alive: Duration,
    pub keep_alive_requests: u32,
    pub upstream_keepalive_connections: u32,
    pub upstream_keepalive_timeout: Duration,
    pub upstream_keepalive_requests: u32,
    /// The value of `Strict-Transport-Security`.
    pub hsts_header: Option<HeaderValue>,
    pub drain_deadline: Duration,
    hsts: Hsts,
    pub(crate) strict_validate_path_type: bool,
    pub(crate) redirect_status: StatusCode,
    pub(crate) allow_cross_namespace_resources: bool,
    /// What an Ingress's annotations are laid over.
    pub(crate) policy: Policy,
}

#[derive(Clone, Debug, Default)]
struct Hsts {
    enabled: bool,
    max_age: u32,
    include_subdomains: bool,
    preload: bool,
}

static KEYS: &[Declaration<Settings>] = &[
    declare("disable-access-log", "false", "Turns the access log off.", |settings, text| {
        set(&mut settings.disable_access_log, boolean(text))
    }),
    declare("server-tokens", "false", "Sends a `Server` header.", |settings, text| {
        set(&mut settings.server_tokens, boolean(text))
    }),
    declare(
        "keep-alive",
        "75",
        "Seconds that an idle client stays connected.",
        |settings, text| set(&mut settings.keep_alive, seconds(text)),
    ),
    declare(
        "keep-alive-requests",
        "1000",
        "Requests served on one client connection.",
        |settings, text| set(&mut settings.keep_alive_requests, count(text)),
    ),
    declare(
        "upstream-keepalive-connections",
        "320",
        "Idle backend connections that each worker keeps.",
        |settings, text| set(&mut settings.upstream_keepalive_connections, count(text)),
    ),
    declare(
        "upstream-keepalive-timeout",
        "60",
        "Seconds that an idle backend connection is kept.",
        |settings, text| set(&mut settings.upstream_keepalive_timeout, seconds(text)),
    ),
    declare(
        "upstream-keepalive-requests",
        "10000",
        "Requests sent on one backend connection.",
        |settings, text| set(&mut settings.upstream_keepalive_requests, count(text)),
    ),
    declare("hsts", "true", "Sends `Strict-Transport-Security` over HTTPS.", |settings, text| {
        set(&mut settings.hsts.enabled, boolean(text))
    }),
    declare("hsts-max-age", "31536000", "That header's `max-age`.", |settings, text| {
        set(&mut settings.hsts.max_age, count(text))
    }),
    declare("hsts-include-subdomains", "true", "Adds `includeSubDomains`.", |settings, text| {
        set(&mut settings.hsts.include_subdomains, boolean(text))
    }),
    declare("hsts-preload", "false", "Adds `preload`.", |settings, text| {
        set(&mut settings.hsts.preload, boolean(text))
    }),
    declare("http-redirect-code", "308", "The status of the HTTPS redirect.", |settings, text| {
        let statuses = [
            ("301", StatusCode::MOVED_PERMANENTLY),
            ("302", StatusCode::FOUND),
            ("307", StatusCode::TEMPORARY_REDIRECT),
            ("308", StatusCode::PERMANENT_REDIRECT),
        ];
        set(&mut settings.redirect_status, one_of(text, &statuses))
    }),
    declare(
        "allow-cross-namespace-resources",
        "false",
        "Lets a canary attach to an Ingress of another namespace.",
        |settings, text| set(&mut settings.allow_cross_namespace_resources, boolean(text)),
    ),
    declare(
        "strict-validate-path-type",
        "true",
        "The webhook refuses Exact and Prefix paths with anything but letters, digits and `._-/`.",
        |settings, text| set(&mut settings.strict_validate_path_type, boolean(text)),
    ),
    declare(
        "worker-shutdown-timeout",
        "240s",
        "How long open connections may go on after SIGTERM and the grace period.",
        |settings, text| set(&mut settings.drain_deadline, duration(text)),
    ),
];

impl Settings {
    /// The keys that are not annotations too.
    pub fn keys() -> &'static [Declaration<Self>] {
        KEYS
    }

    pub(crate) fn standard() -> Self {
        let settings = Self { policy: defaults(ANNOTATIONS), ..defaults(KEYS) };
        Self { hsts_header: settings.hsts.header(), ..settings }
    }

    /// Reads `map`, and returns what was accepted of it: a bad value gives way to `earlier`'s.
    pub(crate) fn read(
        map: &ConfigMap,
        earlier: Option<&ConfigMap>,
        report: &mut Report,
    ) -> (Self, ConfigMap) {
        let mut settings = Self::standard();
        let mut accepted = ConfigMap { key: map.key.clone(), data: Default::default() };
        for (name, value) in map.data.iter().filter(|(_, value)| !value.trim().is_empty()) {
            let field = FieldPath::root("data").field(name.as_str());
            let in_force = match settings.set(name, value) {
                Some(Ok(())) => Some(value),
                Some(Err(invalid)) => {
                    let good = earlier.and_then(|earlier| earlier.data.get(name));
                    let good = good.filter(|good| matches!(settings.set(name, good), Some(Ok(()))));
                    report.add(invalid.severity, field, invalid.message).help = Some(match good {
                        Some(good) => format!("its last good value, {good:?}, stays in force"),
                        None => "the default applies".into(),
                    });
                    good
                }
                None => {
                    settings.refuse(name, value, field, report);
                    None
                }
            };
            accepted.data.extend(in_force.map(|value| (name.clone(), value.clone())));
        }
        settings.hsts_header = settings.hsts.header();
        (settings, accepted)
    }

    /// `None` if there is no such key.
    fn set(&mut self, name: &str, value: &str) -> Option<Result<(), Invalid>> {
        if let Some(key) = KEYS.iter().find(|key| key.name == name) {
            return Some((key.parse)(self, value.trim()));
        }
        let annotation = ANNOTATIONS.iter().find(|each| each.is_also_key && each.name == name)?;
        Some((annotation.parse)(&mut self.policy, value.trim()))
    }

    fn refuse(&mut self, name: &str, value: &str, field: FieldPath, report: &mut Report) {
        if unsupported_key(name, value) != Closes::Nothing {
            self.policy.closed_by = Some(name.into());
            report.error(field, format!("`{name}` is not supported, so every route answers 503"));
            return;
        }
        let shared = ANNOTATIONS.iter().filter(|each| each.is_also_key).map(|each| each.name);
        report.warn(field, "this key is not supported, and has no effect").help =
            did_you_mean(name, KEYS.iter().map(|key| key.name).chain(shared));
    }
}

impl Hsts {
    fn header(&self) -> Option<HeaderValue> {
        let subdomains = if self.include_subdomains { "; includeSubDomains" } else { "" };
        let preload = if self.preload { "; preload" } else { "" };
        let value = format!("max-age={}{subdomains}{preload}", self.max_age);
        HeaderValue::try_from(value).ok().filter(|_| self.enabled)
    }
}
