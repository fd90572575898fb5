//! The table of the keys in the controller's ConfigMap, and the reading of that ConfigMap.

mod auth;
mod blocks;
mod connections;
mod error_pages;
mod forwarding;
mod gzip;
mod headers;
mod http_snippet;
mod ingresses;
mod limits;
mod log;
mod requests;
mod snippets;
mod streams;
mod tls;
mod traces;

use lodesman_objects::{ConfigMap, FieldPath, Reason};

use super::{
    annotations::{ANNOTATIONS, snippets::defined_variables, unsupported::unsupported_key},
    catalog::keys::{OTHER_KEYS, other_key},
    declaration::{Group, all, defaults, find, group, guard_names, is_near_miss, resolve_all},
    policy::Closes,
    resolver::Resolver,
    settings::IngressSettings,
    value::{Invalid, boolean},
};
use crate::shared::report::{Reporter, did_you_mean};

/// One row for each feature. Keys that only set an annotation's default are declared with it.
pub static KEYS: &[Group<IngressSettings>] = &[
    group("The client's address", forwarding::KEYS),
    group("Connections", connections::KEYS),
    group("TLS", tls::KEYS),
    group("TCP and UDP services", streams::KEYS),
    group("Requests", requests::KEYS),
    group("Headers", headers::KEYS).then(headers::resolve),
    group("Logs", log::KEYS),
    group("Tracing", traces::KEYS).then(traces::resolve),
    group("Compression", gzip::KEYS),
    group("Error pages", error_pages::KEYS),
    group("Limits", limits::KEYS),
    group("Blocked clients", blocks::KEYS),
    group("Authentication", auth::KEYS).then(auth::resolve),
    group("Ingresses", ingresses::KEYS),
    group("Snippets", snippets::KEYS).then(http_snippet::resolve),
];

impl IngressSettings {
    pub(crate) fn standard() -> Self {
        let mut settings = Self { policy: defaults(ANNOTATIONS), ..defaults(KEYS) };
        headers::build_hsts(&mut settings);
        settings
    }

    /// Reads the ConfigMap. A bad value is replaced by the one in `earlier`. Also returns the
    /// values that are now in force, to be passed as `earlier` next time.
    pub(crate) fn read(
        map: &ConfigMap,
        earlier: Option<&ConfigMap>,
        resolver: &mut Resolver,
    ) -> (Self, ConfigMap) {
        let mut settings = Self::standard();
        let mut accepted = ConfigMap { key: map.key.clone(), data: Default::default() };
        let others = || map.data.iter().filter(|(name, _)| *name != http_snippet::KEY);
        for (_, text) in others().filter(|(name, _)| name.ends_with("-snippet")) {
            settings.policy.variables.extend(defined_variables(text));
        }
        let in_force = http_snippet::read(&mut settings, map, earlier, resolver);
        accepted.data.extend(in_force.map(|text| (http_snippet::KEY.into(), text.into())));
        for (name, value) in others().filter(|(_, value)| !value.trim().is_empty()) {
            let last_good = earlier.and_then(|earlier| earlier.data.get(name));
            let in_force = settings.accept(name, value, last_good, resolver);
            accepted.data.extend(in_force.map(|value| (name.clone(), value.into())));
        }
        resolve_all(KEYS, &mut settings, resolver);
        settings.auth.finish(map);
        let names_ranges =
            map.data.get("proxy-real-ip-cidr").is_some_and(|it| !it.trim().is_empty());
        if settings.forwarding.believes_private_peers() && !names_ranges {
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

    /// Applies one key, and returns the value that is in force afterwards.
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
                Some(good) if find(KEYS, name).is_some_and(|key| key.is_secret) => {
                    (Some(&**good), Some("its last good value stays in force".into()))
                }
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
        if invalid.is_ignored_upstream || is_unreadable_upstream(name, value) {
            found.reason = Reason::IgnoredUpstreamToo;
        }
        in_force
    }

    /// `None` if there is no such key.
    fn set(&mut self, name: &str, value: &str) -> Option<(Result<(), Invalid>, Closes)> {
        Some(match find(KEYS, name) {
            Some(key) => (key.apply(self, value), key.guards),
            None => {
                let annotation = find(ANNOTATIONS, name).filter(|each| each.is_also_key)?;
                if annotation.guards != Closes::Nothing {
                    self.policy.add_guard(annotation.name);
                }
                (annotation.apply(&mut self.policy, value), annotation.guards)
            }
        })
    }

    fn refuse(&mut self, name: &str, value: &str, field: FieldPath, report: &mut Reporter) {
        if unsupported_key(name, value) != Closes::Nothing {
            self.policy.close(Closes::Route, name);
            let message = format!("`{name}` is not supported, so every Ingress answers 503");
            report.error(field, message).help = (name == "bind-address")
                .then(|| "remove it, and pass the flag --bind-address".into());
            return;
        }
        if let Some(entry) = other_key(name) {
            if entry.falls_short(value) {
                let message = format!("`{name}` is not supported, and has no effect");
                report.warn(field, message).help = Some(entry.reason.into());
            }
            return;
        }
        let shared = all(ANNOTATIONS).filter(|each| each.is_also_key).map(|each| each.name);
        let guards = guard_names(KEYS).chain(guard_names(ANNOTATIONS));
        let mut guards = guards.filter(|guard| Self::has_key(guard));
        // ingress-nginx ignored the misspelt key too, so closing every route now would do more harm
        // than the typo.
        if let Some(guard) = guards.find(|guard| is_near_miss(name, guard)) {
            report.error(field, "this key is unknown, so it guards nothing").help =
                Some(format!("did you mean `{guard}`?"));
            return;
        }
        let others = OTHER_KEYS.iter().flat_map(|entry| entry.names());
        report.warn(field, "this key is unknown, and has no effect").help =
            did_you_mean(name, all(KEYS).map(|key| key.name).chain(shared).chain(others));
    }

    fn has_key(name: &str) -> bool {
        find(KEYS, name).is_some() || find(ANNOTATIONS, name).is_some_and(|each| each.is_also_key)
    }
}

/// The declared default of a key. `None` if the key is not honoured.
pub(crate) fn default_of(name: &str) -> Option<&'static str> {
    let of_annotation = || find(ANNOTATIONS, name).filter(|it| it.is_also_key).map(|it| it.default);
    find(KEYS, name).map(|key| key.default).or_else(of_annotation)
}

/// Whether the key is a switch or a number and the value is neither, so that ingress-nginx falls
/// back to the default as we do. It takes `hsts-max-age` as text.
fn is_unreadable_upstream(name: &str, value: &str) -> bool {
    let is_scalar = |text: &str| boolean(text).is_ok() || text.parse::<i64>().is_ok();
    name != "hsts-max-age" && default_of(name).is_some_and(is_scalar) && !is_scalar(value.trim())
}
