//! The controller's ConfigMap. A feature is a module of its own.

mod auth;
mod blocks;
mod connections;
pub mod forwarding;
pub mod gzip;
pub mod headers;
mod ingresses;
pub mod limits;
pub mod log;
pub mod requests;
mod streams;
mod tls;

use std::time::Duration;

use http::{HeaderName, StatusCode};
use lodesman_objects::{ConfigMap, FieldPath};

use self::{forwarding::Forwarding, headers::GlobalHeaders, log::Log};
use crate::{
    ANNOTATIONS, Policy, ResponseRules,
    annotations::{
        Closes, Group, Resolver, Risk, all, defaults, find, guard_names, is_near_miss,
        unsupported_key, value::Invalid,
    },
    policy::error_pages,
    report::{Report, did_you_mean},
    snippet::{self, GlobalSnippets},
};

/// The keys that are not annotations too.
pub static KEYS: &[Group<Settings>] = &[
    ("The client's address", forwarding::KEYS),
    ("Connections", connections::KEYS),
    ("TLS", tls::KEYS),
    ("TCP and UDP services", streams::KEYS),
    ("Requests", requests::KEYS),
    ("Headers", headers::KEYS),
    ("The access log", log::KEYS),
    ("Compression", gzip::KEYS),
    ("Error pages", error_pages::KEYS),
    ("Limits", limits::KEYS),
    ("Blocked clients", blocks::KEYS),
    ("Authentication", auth::KEYS),
    ("Ingresses", ingresses::KEYS),
    ("Snippets", snippet::KEYS),
];

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub forwarding: Forwarding,
    pub headers: GlobalHeaders,
    pub log: Log,
    pub tls: tls::TlsSettings,
    pub streams: streams::StreamSettings,
    pub gzip: gzip::Gzip,
    pub limits: limits::LimitSettings,
    pub head_limits: requests::HeadLimits,
    /// These apply before any route's own.
    pub response: ResponseRules,
    pub keep_alive: Duration,
    pub keep_alive_requests: u32,
    pub client_body_timeout: Duration,
    pub upstream_keepalive_connections: u32,
    pub upstream_keepalive_timeout: Duration,
    pub upstream_keepalive_requests: u32,
    pub drain_deadline: Duration,
    pub(crate) auth: auth::GlobalAuth,
    pub(crate) snippets: GlobalSnippets,
    pub(crate) risk_level: Risk,
    pub(crate) allowed_response_headers: Vec<HeaderName>,
    pub(crate) strict_validate_path_type: bool,
    pub(crate) redirect_status: StatusCode,
    /// The starts of the rules' paths that are never redirected to HTTPS.
    pub(crate) plain_paths: Vec<String>,
    pub(crate) blocks: blocks::Blocks,
    pub(crate) error_pages: error_pages::ErrorPages,
    pub(crate) allow_cross_namespace_resources: bool,
    /// The hosts that any namespace may add to.
    pub(crate) shared_hosts: Vec<String>,
    pub(crate) blocked_words: Vec<String>,
    /// What an Ingress's annotations are laid over.
    pub(crate) policy: Policy,
}

impl Settings {
    pub(crate) fn standard() -> Self {
        let mut settings = Self { policy: defaults(ANNOTATIONS), ..defaults(KEYS) };
        settings.headers.finish();
        settings
    }

    /// Reads `map`, and returns what was accepted of it: a bad value gives way to `earlier`'s.
    pub(crate) fn read(
        map: &ConfigMap,
        earlier: Option<&ConfigMap>,
        resolver: &mut Resolver,
    ) -> (Self, ConfigMap) {
        let mut settings = Self::standard();
        let mut accepted = ConfigMap { key: map.key.clone(), data: Default::default() };
        for (_, text) in map.data.iter().filter(|(name, _)| name.ends_with("-snippet")) {
            settings.policy.variables.extend(snippet::defined_variables(text));
        }
        for (name, value) in map.data.iter().filter(|(_, value)| !value.trim().is_empty()) {
            let last_good = earlier.and_then(|earlier| earlier.data.get(name));
            let in_force = settings.accept(name, value, last_good, resolver);
            accepted.data.extend(in_force.map(|value| (name.clone(), value.into())));
        }
        settings.headers.finish();
        headers::resolve(&mut settings, resolver);
        auth::resolve(&mut settings, resolver);
        settings.auth.finish(map);
        if settings.forwarding.believes_private_peers() {
            let message = "without `proxy-real-ip-cidr`, any private peer may name the client's \
                address, and behind source NAT every peer looks private";
            resolver.report.warn(FieldPath::root("data"), message).help = Some(
                "set it to your load balancer's addresses, and give the controller's Service \
                 `externalTrafficPolicy: Local`"
                    .into(),
            );
        }
        (settings, accepted)
    }

    /// Returns the value that is in force.
    fn accept<'v>(
        &mut self,
        name: &str,
        value: &'v str,
        last_good: Option<&'v String>,
        resolver: &mut Resolver,
    ) -> Option<&'v str> {
        let field = FieldPath::root("data").field(name);
        let Some((parsed, guards)) = self.set(name, value) else {
            self.refuse(name, value, field, resolver.report);
            return None;
        };
        let Err(invalid) = parsed else { return Some(value) };
        let is_good = |good: &&String| {
            self.set(name, good)
                .is_some_and(|(parsed, _)| parsed.err().is_none_or(|it| it.is_applied))
        };
        let (in_force, help) = match invalid.is_applied {
            true => (Some(value), None),
            false => match last_good.filter(is_good) {
                Some(good) => {
                    (Some(&**good), Some(format!("its last good value, {good:?}, stays in force")))
                }
                None if guards != Closes::Nothing => {
                    resolver.close(&mut self.policy, guards, name, invalid.message).within =
                        invalid.within;
                    return None;
                }
                None => (None, Some("the default applies".into())),
            },
        };
        let found = resolver.report.add(invalid.severity, field, invalid.message);
        (found.help, found.within) = (help, invalid.within);
        in_force
    }

    /// `None` if there is no such key.
    fn set(&mut self, name: &str, value: &str) -> Option<(Result<(), Invalid>, Closes)> {
        let text = if name.ends_with("-snippet") { value } else { value.trim() };
        Some(match find(KEYS, name) {
            Some(key) => ((key.parse)(self, text), key.guards),
            None => {
                let annotation = find(ANNOTATIONS, name).filter(|each| each.is_also_key)?;
                if annotation.guards != Closes::Nothing {
                    self.policy.add_guard(annotation.name);
                }
                ((annotation.parse)(&mut self.policy, text), annotation.guards)
            }
        })
    }

    fn refuse(&mut self, name: &str, value: &str, field: FieldPath, report: &mut Report) {
        if unsupported_key(name, value) != Closes::Nothing {
            self.policy.close(Closes::Route, name);
            let message = format!("`{name}` is not supported, so every route answers 503");
            report.error(field, message).help = (name == "bind-address")
                .then(|| "remove it, and pass the flag --bind-address".into());
            return;
        }
        let shared = all(ANNOTATIONS).filter(|each| each.is_also_key).map(|each| each.name);
        let guards = guard_names(KEYS).chain(guard_names(ANNOTATIONS));
        let mut guards = guards.filter(|guard| Self::has_key(guard));
        // Closing every route for a key that was always ignored would be worse than the typo.
        if let Some(guard) = guards.find(|guard| is_near_miss(name, guard)) {
            report.error(field, "this key is unknown, so it guards nothing").help =
                Some(format!("did you mean `{guard}`?"));
            return;
        }
        report.warn(field, "this key is not supported, and has no effect").help =
            did_you_mean(name, all(KEYS).map(|key| key.name).chain(shared));
    }

    fn has_key(name: &str) -> bool {
        find(KEYS, name).is_some() || find(ANNOTATIONS, name).is_some_and(|each| each.is_also_key)
    }
}
