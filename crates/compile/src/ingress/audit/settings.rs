//! Finds the ConfigMap keys and flags that do not work as in ingress-nginx, and reports each on the
//! Ingresses that it affects.

use lodesman_objects::{
    ConfigMap, Diagnostic, FieldPath, Kind, ObjectRef, Reason, Segment, Severity,
};
use lodesman_route::{Route, table::HostTls};

use super::{Auditor, Compatibility, example::Example, http_snippet};
use crate::ingress::{
    annotations::ANNOTATIONS,
    catalog::{Reach, flags::GivenFlag, keys::other_key},
    declaration::{Declaration, find},
    keys::default_of,
    policy::IngressPolicy,
    snapshot::{IngressHost, Snapshot},
    value::{boolean, is_true, url::keeps_no_client_port},
};

/// A key that changes how some requests are treated.
pub(super) struct KeyDifference {
    diagnostic: Diagnostic,
    reach: Reach,
    /// If there are any, only the requests for these names are affected.
    hosts: Vec<String>,
    /// The annotation with which an Ingress replaces the key, if there is one.
    annotation: Option<&'static Declaration<IngressPolicy>>,
}

impl Snapshot<'_> {
    /// The keys are judged once, and not again for each Ingress.
    pub(super) fn key_differences(&self, diagnostics: &[Diagnostic]) -> Vec<KeyDifference> {
        let map = self.options.configmap.as_ref().and_then(|key| self.store.config_maps.get(key));
        let Some(map) = map else { return Vec::new() };
        let object = ObjectRef::new(Kind::ConfigMap, map.key.clone());
        // A ConfigMap or Secret that is missing is missing in ingress-nginx too.
        let is_ours_alone = |found: &&Diagnostic| {
            found.object == object
                && !matches!(found.reason, Reason::IgnoredUpstreamToo | Reason::Missing(_))
        };
        let notes = map.data.iter().filter_map(|(name, value)| {
            let (message, undo) = self.other_meaning(map, name, value.trim())?;
            let field = FieldPath::root("data").field(name.as_str());
            let mut note = Diagnostic::new(Severity::Note, object.clone(), field, message);
            note.help = undo.map(Into::into);
            Some(note)
        });
        let difference = |diagnostic: Diagnostic| {
            let [_, Segment::Field(name), ..] = diagnostic.field.segments() else { return None };
            // ingress-nginx reads most keys in any case.
            let name = name.to_ascii_lowercase();
            let annotation = find(ANNOTATIONS, &name).filter(|declared| !declared.is_snippet);
            let (reach, hosts) = match map.data.get(&name).filter(|_| name == "http-snippet") {
                Some(text) => http_snippet::reach(text, &diagnostic),
                None => (reach_of(map, &name), Vec::new()),
            };
            Some(KeyDifference { diagnostic, reach, hosts, annotation })
        };
        let reported = diagnostics.iter().filter(is_ours_alone).cloned();
        reported.chain(notes).filter_map(difference).collect()
    }

    /// What a valid key means in ingress-nginx, if that is something else, and the line to undo it.
    fn other_meaning(
        &self,
        map: &ConfigMap,
        name: &str,
        value: &str,
    ) -> Option<(String, Option<&'static str>)> {
        let is_set = |name| map.data.get(name).is_some_and(|value| !value.trim().is_empty());
        match name {
            "no-tls-redirect-locations" if value.is_empty() => Some((
                "ACME challenges are not redirected to HTTPS, where ingress-nginx redirects them"
                    .into(),
                None,
            )),
            _ if value.is_empty() && name != "http-redirect-code" => {
                let default = default_of(name).filter(|default| is_lost_if_empty(default))?;
                let message = format!(
                    "an empty value gives the default, {default}, where ingress-nginx reads it as \
                     false or 0"
                );
                Some((message, None))
            }
            "allowlist-source-range" if !is_set("whitelist-source-range") => Some((
                "other addresses get 403, where ingress-nginx never reads this key".into(),
                Some(
                    "remove the key, or rename it to `whitelist-source-range` to have both enforce it",
                ),
            )),
            "custom-http-errors" if self.options.default_backend_service.is_none() => {
                Some((super::NO_ERROR_PAGES.into(), None))
            }
            "global-auth-url" => Some((keeps_no_client_port(value)?, None)),
            _ => None,
        }
    }
}

impl Auditor<'_> {
    pub(super) fn settings(&mut self, keys: &[KeyDifference], flags: &[GivenFlag]) {
        for KeyDifference { diagnostic, reach, hosts, annotation } in keys {
            let is_replaced = annotation.is_some_and(|declared| {
                // A canary takes most annotations from its primary, whose verdict then shows this.
                self.ingress.policy.canary.enabled && !declared.is_brought_by_canary
                    || self
                        .annotations()
                        .any(|(name, ..)| [declared.name, declared.alias].contains(&name))
            });
            let request = match hosts.is_empty() {
                true => self.example_within(*reach),
                false => hosts.iter().find_map(|name| self.example_for_name(name)),
            };
            if let Some(request) = request.filter(|_| !is_replaced) {
                self.add(Compatibility::Differs, diagnostic, request);
            }
        }
        for flag in flags {
            if let Some((message, request)) =
                flag.warning().zip(self.example_within(flag.entry.reach))
            {
                self.differs(FieldPath::root("spec"), message, request);
            }
        }
        self.narrow_trust();
    }

    fn narrow_trust(&mut self) {
        let is_narrow = self.snapshot.settings.forwarding.trusts_headers_of_some();
        let Some(key) = self.snapshot.options.configmap.as_ref().filter(|_| is_narrow) else {
            return;
        };
        let message = "X-Forwarded-Proto, -Host and -Port count only from these addresses, \
            where ingress-nginx takes them from anyone";
        let object = ObjectRef::new(Kind::ConfigMap, key.clone());
        let field = FieldPath::root("data").field("proxy-real-ip-cidr");
        let note = Diagnostic::new(Severity::Note, object, field, message);
        self.add(
            Compatibility::Differs,
            &note,
            self.example.clone().with("X-Forwarded-Proto: https"),
        );
    }

    /// A request of this Ingress that lies within `reach`, if it has any.
    fn example_within(&self, reach: Reach) -> Option<Example> {
        let (policy, table) = (&self.ingress.policy, self.snapshot.table);
        let value = |wanted| self.annotations().find(|(name, ..)| *name == wanted).map(|it| it.2);
        // The default certificate serves every host, even one without a `tls` section.
        let has_default = self.snapshot.options.default_ssl_certificate.is_some();
        let has_tls = |host: IngressHost| has_default || !matches!(host.tls, HostTls::None);
        let has_chain = |host: IngressHost| {
            let own = if let HostTls::Own(own) = host.tls { Some(own) } else { None };
            own.or(table.default_certificate.as_ref()).is_some_and(|it| it.key.cert.len() > 1)
        };
        let holds = match reach {
            Reach::Nothing => false,
            Reach::All => true,
            Reach::Https => return Some(self.example_on(|host, _| has_tls(host))?.over("https")),
            Reach::LoneCertificate => {
                let request = self.example_on(|host, _| has_tls(host) && !has_chain(host))?;
                return Some(request.over("https"));
            }
            Reach::CatchAll => return self.example_on(|_, route| route.host.is_empty()),
            Reach::Grpc => policy.protocol.is_grpc(),
            Reach::GlobalAuth => policy.external_auth.is_on() && value("auth-url").is_none(),
            Reach::Limited => self.annotations().any(|(name, ..)| name.starts_with("limit-")),
            Reach::ModSecurity => {
                !value("enable-modsecurity").is_some_and(|on| matches!(boolean(on), Ok(false)))
            }
            Reach::SnippetAnswers => self.may_answer_by_snippet(),
        };
        holds.then(|| self.example.clone())
    }

    /// A request for `name`, if one of this Ingress's hosts gets those.
    fn example_for_name(&self, name: &str) -> Option<Example> {
        let name = name.to_ascii_lowercase();
        let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let mut rules = [Some(name.as_str()), wildcard.as_deref(), Some("")].into_iter().flatten();
        let (rule, host) = rules.find_map(|rule| Some((rule, self.snapshot.host(rule)?)))?;
        let is_own = self.ingress.hosts.iter().any(|claim| *claim.name == *rule);
        is_own.then(|| Example::at(host.tls, &name, "/"))
    }

    fn example_on(&self, fits: impl Fn(IngressHost, &Route) -> bool) -> Option<Example> {
        self.ingress.hosts.iter().find_map(|claim| {
            let host = self.snapshot.host(&claim.name)?;
            let mut routes = claim.routes.iter().map(|(route, _)| route).chain(&claim.implicit);
            routes.find(|route| fits(host, route)).map(|route| Example::for_route(host, route))
        })
    }

    fn may_answer_by_snippet(&self) -> bool {
        let Snapshot { options, store, .. } = self.snapshot;
        let map = options.configmap.as_ref().and_then(|key| store.config_maps.get(key));
        let keys = map.into_iter().flat_map(|map| &map.data);
        let keys = keys.map(|(name, text)| (name.as_str(), text.as_str()));
        let mut texts = self.annotations().map(|(name, _, text)| (name, text)).chain(keys);
        texts.any(|(name, text)| name.ends_with("-snippet") && text.contains("return"))
    }
}

/// The Ingresses that a key affects, whether it is honoured or not.
fn reach_of(map: &ConfigMap, name: &str) -> Reach {
    let is_on = |key: &str| map.data.get(key).is_some_and(|value| is_true(value));
    if let Some(entry) = other_key(name) {
        return if entry.needs.iter().copied().all(is_on) { entry.reach } else { Reach::Nothing };
    }
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    // These are honoured, and a bad value in one changes only logs or spans.
    let is_about_telemetry = name.contains("access-log")
        || name.contains("opentelemetry")
        || starts_with(&["log-", "error-log-", "otel-", "otlp-"]);
    match name {
        _ if default_of(name).is_none() || is_about_telemetry => Reach::Nothing,
        _ if starts_with(&["worker-", "proxy-stream-", "strict-validate-"]) => Reach::Nothing,
        // ingress-nginx reads the options of a compression only if that is on.
        _ if starts_with(&["brotli-"]) && !is_on("enable-brotli") => Reach::Nothing,
        _ if starts_with(&["gzip-"]) && !is_on("use-gzip") => Reach::Nothing,
        _ if starts_with(&["ssl-", "hsts", "http2-", "use-http2"]) => Reach::Https,
        _ if starts_with(&["global-auth-"]) => Reach::GlobalAuth,
        _ if starts_with(&["limit-req-", "limit-conn-"]) => Reach::Limited,
        _ => Reach::All,
    }
}

/// ingress-nginx reads an empty switch as off, and an empty number as 0.
fn is_lost_if_empty(default: &str) -> bool {
    default == "true" || default.parse::<u64>().is_ok_and(|number| number > 0)
}
