//! Converts a route's filters. One that cannot be read becomes [`Filter::Unknown`], for which the
//! route compiler refuses the rule's requests.

use super::{INT32, SERVICE, syntax};
use crate::{
    Kind, Name,
    convert::{FieldRef, Findings},
    gateway::{Cors, Filter, HeaderModifier, PathModifier, Redirect, api},
    intern,
};

/// The types of filters. A GRPCRoute has only the first four.
const TYPES: [&str; 8] = [
    "RequestHeaderModifier",
    "ResponseHeaderModifier",
    "RequestMirror",
    "ExtensionRef",
    "RequestRedirect",
    "URLRewrite",
    "CORS",
    "ExternalAuth",
];

/// For each of [`TYPES`], the field that holds its settings, and whether `filter` has that field.
fn bodies(filter: &api::Filter) -> [(&'static str, bool); 8] {
    [
        ("requestHeaderModifier", filter.request_header_modifier.is_some()),
        ("responseHeaderModifier", filter.response_header_modifier.is_some()),
        ("requestMirror", filter.request_mirror.is_some()),
        ("extensionRef", filter.extension_ref.is_some()),
        ("requestRedirect", filter.request_redirect.is_some()),
        ("urlRewrite", filter.url_rewrite.is_some()),
        ("cors", filter.cors.is_some()),
        ("externalAuth", filter.external_auth.is_some()),
    ]
}

impl Findings {
    pub(super) fn filters(&mut self, at: FieldRef, found: &[api::Filter]) -> Box<[Filter]> {
        let may_repeat = |kind| matches!(kind, "RequestMirror" | "ExtensionRef" | "ExternalAuth");
        self.unique(at, Some("type"), found, |filter| {
            Some(filter.r#type.as_str()).filter(|kind| TYPES.contains(kind) && !may_repeat(*kind))
        });
        let has = |kind| found.iter().any(|filter| filter.r#type == kind);
        if has("RequestRedirect") && has("URLRewrite") {
            self.error(at, "RequestRedirect and URLRewrite cannot be used together")
                .help("a redirect can change the hostname and the path itself");
        }
        self.list(at, found, 0..=16, |findings, at, filter| {
            let known = findings.filter(at, filter);
            known.unwrap_or_else(|| Filter::Unknown(intern::name(&filter.r#type)))
        })
    }

    fn filter(&mut self, at: FieldRef, found: &api::Filter) -> Option<Filter> {
        let types = if self.reference.kind == Kind::GRPCRoute { &TYPES[..4] } else { &TYPES };
        let index = self.word(at.field("type"), &found.r#type, types)?;
        let body = self.body(at, &found.r#type, index, &bodies(found))?;
        let at = at.field(body);
        // Only the field that suits the type is set now.
        if let Some(found) = &found.request_header_modifier {
            Some(Filter::RequestHeaders(self.header_modifier(at, found)))
        } else if let Some(found) = &found.response_header_modifier {
            Some(Filter::ResponseHeaders(self.header_modifier(at, found)))
        } else if let Some(found) = &found.request_mirror {
            Some(self.mirror(at, found))
        } else if let Some(found) = &found.extension_ref {
            Some(Filter::Extension(self.local_reference(at, found)))
        } else if let Some(found) = &found.request_redirect {
            self.redirect(at, found).map(Filter::Redirect)
        } else if let Some(found) = &found.url_rewrite {
            let hostname = self.new_hostname(at, &found.hostname);
            Some(Filter::Rewrite { hostname, path: self.new_path(at, &found.path)? })
        } else {
            found.cors.as_ref().map(|found| Filter::Cors(self.cors(at, found)))
        }
    }

    /// Checks that, of `bodies`, just the one at `index` is set, and returns its name.
    fn body(
        &mut self,
        at: FieldRef,
        kind: &str,
        index: usize,
        bodies: &[(&'static str, bool)],
    ) -> Option<&'static str> {
        let (wanted, is_set) = *bodies.get(index)?;
        match bodies.iter().find(|(name, is_set)| *is_set && *name != wanted) {
            Some((other, _)) => self
                .error(at.field(other), format!("`{other}` does not go with the type {kind}"))
                .help(format!("that type takes `{wanted}`, and nothing else")),
            None if is_set => return Some(wanted),
            None => _ = self.error(at.field("type"), format!("the type {kind} needs `{wanted}`")),
        }
        None
    }

    fn header_modifier(&mut self, at: FieldRef, found: &api::HeaderModifier) -> HeaderModifier {
        let mut headers = |field, headers: &[api::Header]| {
            self.unique(at.field(field), Some("name"), headers, |header| Some(&header.name));
            self.list(at.field(field), headers, 0..=16, |findings, at, header| {
                let name = findings.text(at.field("name"), "name", &header.name, syntax::token);
                (name, findings.sized(at.field("value"), &header.value, 1..=4096))
            })
        };
        let (set, add) = (headers("set", &found.set), headers("add", &found.add));
        let remove = self.set(at.field("remove"), &found.remove, 16, |_, _, _| {});
        HeaderModifier { set, add, remove }
    }

    fn mirror(&mut self, at: FieldRef, found: &api::Mirror) -> Filter {
        let api::MirrorBackend { group, kind, namespace, name, port } = &found.backend_ref;
        let target = self.target(at.field("backendRef"), (group, kind), (namespace, name), SERVICE);
        let port = self.backend_port(at.field("backendRef"), &target, *port);
        if found.percent.is_some() && found.fraction.is_some() {
            self.error(at.field("fraction"), "give a percent or a fraction, not both");
        }
        let (numerator, denominator) = match &found.fraction {
            Some(fraction) => self.fraction(at.field("fraction"), fraction),
            None => (self.number(at.field("percent"), found.percent.unwrap_or(100), 0..=100), 100),
        };
        Filter::Mirror { target, port, numerator, denominator }
    }

    fn fraction(&mut self, at: FieldRef, found: &api::Fraction) -> (u32, u32) {
        let denominator = found.denominator.unwrap_or(100);
        let denominator = self.number(at.field("denominator"), denominator, 1..=INT32);
        if found.numerator.is_none() {
            self.error(at.field("numerator"), "the numerator is missing");
        }
        let numerator = found.numerator.unwrap_or(0);
        (self.number(at.field("numerator"), numerator, 0..=denominator), denominator)
    }

    fn redirect(&mut self, at: FieldRef, found: &api::Redirect) -> Option<Redirect> {
        let scheme = found.scheme.as_deref();
        if let Some(scheme) = scheme {
            self.word(at.field("scheme"), scheme, &["http", "https"]);
        }
        let status = found.status_code.unwrap_or(302);
        if ![301, 302, 303, 307, 308].contains(&status) {
            let message = format!("{status} is not one of 301, 302, 303, 307, 308");
            self.error(at.field("statusCode"), message);
        }
        Some(Redirect {
            scheme: scheme.map(intern::name),
            hostname: self.new_hostname(at, &found.hostname),
            port: found.port.map(|port| self.port_number(at.field("port"), port)),
            path: self.new_path(at, &found.path)?,
            status: status.try_into().ok()?,
        })
    }

    fn new_hostname(&mut self, at: FieldRef, found: &Option<String>) -> Option<Name> {
        let name = found.as_deref()?;
        Some(self.text(at.field("hostname"), "hostname", name, syntax::precise_hostname))
    }

    /// The `path` of a redirect or rewrite, which is optional. The outer `None` means that it
    /// cannot be read.
    fn new_path(
        &mut self,
        at: FieldRef,
        found: &Option<api::PathModifier>,
    ) -> Option<Option<PathModifier>> {
        let Some(found) = found else { return Some(None) };
        let (at, kind) = (at.field("path"), &found.r#type);
        let index =
            self.word(at.field("type"), kind, &["ReplaceFullPath", "ReplacePrefixMatch"])?;
        let (full, prefix) = (&found.replace_full_path, &found.replace_prefix_match);
        let bodies =
            [("replaceFullPath", full.is_some()), ("replacePrefixMatch", prefix.is_some())];
        let body = self.body(at, kind, index, &bodies)?;
        let path = self.sized(at.field(body), full.as_ref().or(prefix.as_ref())?, 0..=1024);
        Some(Some(if full.is_some() {
            PathModifier::Full(path)
        } else {
            PathModifier::Prefix(path)
        }))
    }

    fn cors(&mut self, at: FieldRef, found: &api::Cors) -> Cors {
        let allowed = [
            ("allowOrigins", &found.allow_origins),
            ("allowMethods", &found.allow_methods),
            ("allowHeaders", &found.allow_headers),
        ];
        for (field, items) in allowed {
            if items.len() > 1 && items.iter().any(|item| item == "*") {
                self.error(at.field(field), "\"*\" stands for all, so it must be the only item");
            }
        }
        let origin = |findings: &mut Self, at: FieldRef, text: &str| {
            findings.text(at, "origin", text, syntax::origin);
        };
        let method = |findings: &mut Self, at: FieldRef, text: &str| {
            if text != "*" {
                findings.word(at, text, &syntax::METHODS);
            }
        };
        let header = |findings: &mut Self, at: FieldRef, text: &str| {
            findings.text(at, "name", text, syntax::token);
        };
        Cors {
            origins: self.set(at.field("allowOrigins"), &found.allow_origins, 64, origin),
            methods: self.set(at.field("allowMethods"), &found.allow_methods, 9, method),
            headers: self.set(at.field("allowHeaders"), &found.allow_headers, 64, header),
            exposed: self.set(at.field("exposeHeaders"), &found.expose_headers, 64, header),
            allows_credentials: found.allow_credentials,
            max_age: self.number(at.field("maxAge"), found.max_age.unwrap_or(5), 1..=INT32),
        }
    }

    /// Converts a list of up to `most` distinct words.
    fn set(
        &mut self,
        at: FieldRef,
        words: &[String],
        most: usize,
        check: impl Fn(&mut Self, FieldRef, &str),
    ) -> Box<[Name]> {
        self.unique(at, None, words, Some);
        self.list(at, words, 0..=most, |findings, at, word| {
            check(findings, at, word);
            intern::name(word)
        })
    }
}
