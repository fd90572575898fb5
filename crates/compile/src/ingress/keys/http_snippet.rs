//! Reads the ConfigMap's `http-snippet`: nginx configuration at the level above all hosts.
//!
//! It defines variables and zones that other keys and snippets use, so it is read before them.
//! Unlike other snippets, it is judged one directive at a time. Most of its directives are unrelated
//! to each other, and refusing them all would close every route.

mod maps;
mod servers;
mod tables;
mod zones;

use std::sync::Arc;

use lodesman_objects::{ConfigMap, FieldPath, Reason, Severity};
use lodesman_route::{Template, hash::identity, pattern::Room};

use crate::ingress::{
    annotations::snippets::{
        Remark, SnippetError,
        directives::{Context, compile_directives, is_valid_in},
        syntax::{Directive, parse_http},
    },
    annotations::unsupported::turns_rule_engine_on,
    policy::{Closes, IngressPolicy, block::Block},
    resolver::Resolver,
    settings::{IngressSettings, servers::SnippetServer},
};
use crate::shared::report::IGNORED_UPSTREAM_TOO;

pub(super) const KEY: &str = "http-snippet";

/// These do nothing until another directive uses them, and that one gets an error of its own.
const DECLARATIONS: &str = "
    fastcgi_cache_path geoip2 geoip_city geoip_country geoip_org init_by_lua init_by_lua_block
    init_by_lua_file js_import js_path js_set js_var limit_conn_zone log_format lua_package_cpath
    lua_package_path lua_shared_dict proxy_cache_path split_clients upstream";

/// A directive whose name starts with one of these may refuse a request, and reaches every route.
/// ingress-nginx gives each route a `rewrite_by_lua*` of its own, so that one is not among them.
const GUARDS: [&str; 6] = [
    "auth_",
    "access_by_lua",
    "precontent_by_lua",
    "server_rewrite_by_lua",
    "ssl_client_hello_by_lua",
    "modsecurity_rules_",
];

/// These change the headers of every response, even of one to a request that finds no route.
const RESPONSE_RULES: [&str; 5] =
    ["access_log", "add_header", "expires", "more_clear_headers", "more_set_headers"];

/// What one text of the snippet comes to.
#[derive(Default)]
struct HttpSnippet {
    /// Has the variables and the zones that the snippet defines.
    policy: IngressPolicy,
    /// Set if a map replaces ingress-nginx's `$loggable`, and so decides which requests are logged.
    log_condition: Option<Template>,
    response: Vec<Directive>,
    /// The other directives that routes inherit.
    inherited: Vec<Directive>,
    servers: Vec<SnippetServer>,
    findings: Vec<Finding>,
}

struct Finding {
    fault: SnippetError,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A directive that may restrict access cannot be honoured.
    Guard,
    /// A directive that we know is wrong.
    Invalid,
    /// A map or a zone is wrong. Only what uses it is affected.
    InvalidDefinition,
    /// nginx would act on the directive, and we do not.
    Unsupported,
    /// It is not supported, but does nothing by itself.
    Unused,
    IgnoredUpstreamToo,
}

/// Applies the snippet to `settings`, and returns the text that is to count as the last good one.
pub(super) fn read<'t>(
    settings: &mut IngressSettings,
    map: &'t ConfigMap,
    earlier: Option<&'t ConfigMap>,
    resolver: &mut Resolver,
) -> Option<&'t str> {
    let text = map.data.get(KEY).map_or("", String::as_str);
    let compile = |text| HttpSnippet::compile(text, map, &settings.policy);
    let mut new = compile(text);
    let last_good = earlier.and_then(|it| it.data.get(KEY)).filter(|_| !new.findings.is_empty());
    let kept = last_good.map(|good| (good.as_str(), compile(good)));
    let kept = kept.filter(|(_, good)| !good.has_errors() && new.is_worse_than(good));
    let is_good = !new.has_errors() && !text.trim().is_empty();
    for finding in std::mem::take(&mut new.findings) {
        finding.report(kept.is_some(), settings, resolver);
    }
    let (in_force, snippet) = match kept {
        Some((text, good)) => (Some(text), good),
        None => (is_good.then_some(text), new),
    };
    snippet.install(settings);
    in_force
}

/// Runs after the other keys, as ingress-nginx puts the snippet after what it makes of those.
pub(super) fn resolve(settings: &mut IngressSettings, _: &mut Resolver) {
    if let Some(block) = settings.snippets.http_response.take() {
        settings.response.extend(&block.response);
    }
    if let Some(condition) = settings.log.condition.clone() {
        settings.log.skipped = Default::default();
        settings.log.reads_response |= condition.reads_response();
    }
}

impl HttpSnippet {
    fn compile(text: &str, map: &ConfigMap, base: &IngressPolicy) -> Self {
        let _room = Room::open();
        let mut snippet = Self { policy: base.clone(), ..Self::default() };
        let directives = match parse_http(text) {
            Ok(directives) => directives,
            Err(fault) => return snippet.unreadable(text, fault),
        };
        let (definitions, rest): (Vec<_>, Vec<_>) =
            directives.into_iter().partition(|it| matches!(&*it.name, "map" | "geo"));
        let (zones, rest): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|it| it.name == "limit_req_zone");
        let loggable = definitions.iter().rfind(|it| maps::defines_loggable(it));
        let loggable = loggable.map(|directive| directive.position);
        snippet.findings = maps::define(definitions, map, &mut snippet.policy.variables);
        if let Some(position) = loggable {
            snippet.filter_log(position);
        }
        for directive in &zones {
            if let Err(cause) = zones::define(directive, &mut snippet.policy) {
                snippet.findings.push(Finding::about(directive, Kind::InvalidDefinition, &cause));
            }
        }
        rest.into_iter().for_each(|directive| snippet.add(directive));
        snippet
    }

    /// Without a parse, only the words can tell whether the snippet guards anything, and which
    /// variables it was to define.
    fn unreadable(mut self, text: &str, fault: SnippetError) -> Self {
        let mut words = text.split(|c: char| c.is_whitespace() || matches!(c, ';' | '{' | '}'));
        let kind = if words.any(|word| may_guard(word, &[])) { Kind::Guard } else { Kind::Invalid };
        let before_blocks = text.split('{').filter_map(|part| part.split_whitespace().next_back());
        for name in before_blocks.filter_map(maps::name_to_define) {
            self.policy.variables.refuse(name);
        }
        self.findings.push(Finding { fault, kind });
        self
    }

    fn filter_log(&mut self, position: (u32, u32)) {
        match Template::parse("$loggable", &self.policy.variables) {
            Ok(condition) => self.log_condition = Some(condition),
            Err(cause) => {
                let message = format!("the access log is not filtered, as {cause}");
                let fault = SnippetError { position, message };
                self.findings.push(Finding { fault, kind: Kind::Unsupported });
            }
        }
    }

    fn add(&mut self, directive: Directive) {
        let name = &*directive.name;
        if name == "server" {
            return self.servers.push(servers::read(directive, &self.policy, &mut self.findings));
        }
        if DECLARATIONS.split_whitespace().any(|each| each == name) {
            let cause = "it is not supported, so nothing may use what it declares";
            return self.findings.push(Finding::about(&directive, Kind::Unused, cause));
        }
        let alone = std::slice::from_ref(&directive);
        match compile_directives(alone, Context::Http, &self.policy, 0) {
            Ok((_, remarks)) => self.findings.extend(remarks.into_iter().map(Finding::from)),
            Err(fault) => {
                let kind = match is_valid_in(name, Context::Http) {
                    _ if may_guard(name, &directive.words) => Kind::Guard,
                    true => Kind::Invalid,
                    false => Kind::Unsupported,
                };
                return self.findings.push(Finding { fault, kind });
            }
        }
        match RESPONSE_RULES.contains(&name) {
            true => self.response.push(directive),
            false => self.inherited.push(directive),
        }
    }

    fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.kind.is_error())
    }

    /// Whether an edit from `good` to this is a bad one. A misspelt name looks like a directive that
    /// is not supported, but gives itself away by taking the place of one that was honoured.
    fn is_worse_than(&self, good: &Self) -> bool {
        let honoured = |it: &Self| {
            let servers = it.servers.iter().filter(|server| server.block.is_some());
            it.response.len() + it.inherited.len() + servers.count() + it.policy.zones.len()
        };
        let unsupported =
            |it: &Self| it.findings.iter().filter(|it| it.kind == Kind::Unsupported).count();
        self.has_errors()
            || unsupported(self) > unsupported(good) && honoured(self) < honoured(good)
    }

    fn install(self, settings: &mut IngressSettings) {
        // Each of these has compiled by itself, so they are joined without a further check.
        let compile = |directive: &Directive| -> Option<Block> {
            let (alone, id) =
                (std::slice::from_ref(directive), identity((KEY, directive.position)));
            Some(compile_directives(alone, Context::Http, &self.policy, id).ok()?.0)
        };
        let mut all = Block::default();
        self.response.iter().filter_map(compile).for_each(|it| all.response.extend(&it.response));
        settings.snippets.http_response = Some(Arc::new(all));
        if !self.inherited.is_empty() {
            let mut outer = IngressPolicy::default();
            let blocks: Vec<_> = self.inherited.iter().filter_map(compile).collect();
            blocks.iter().for_each(|it| it.apply_to(&mut outer));
            settings.snippets.http_settings =
                blocks.into_iter().flat_map(|it| it.settings).collect();
            settings.snippets.http = Some(outer.runtime);
        }
        settings.log.condition = self.log_condition;
        settings.snippets.servers = self.servers.into();
        (settings.policy.variables, settings.policy.zones) =
            (self.policy.variables, self.policy.zones);
    }
}

impl Kind {
    fn is_error(self) -> bool {
        matches!(self, Self::Guard | Self::Invalid | Self::InvalidDefinition)
    }
}

impl Finding {
    fn about(directive: &Directive, kind: Kind, cause: &str) -> Self {
        let message = format!("`{}`: {cause}", directive.name.escape_debug());
        Self { fault: SnippetError { position: directive.position, message }, kind }
    }

    /// `is_rejected` says that the last good text stays in force, in place of this finding's.
    fn report(self, is_rejected: bool, settings: &mut IngressSettings, resolver: &mut Resolver) {
        let Self { fault: SnippetError { position, message }, kind } = self;
        if kind == Kind::Guard && !is_rejected {
            resolver.close(&mut settings.policy, Closes::Route, KEY, message).within =
                Some(position);
            return;
        }
        let is_error = kind.is_error() || is_rejected && kind == Kind::Unsupported;
        let (reason, help) = match kind {
            _ if is_error && is_rejected => {
                (Reason::NotHonoured, "the snippet's last good value stays in force")
            }
            Kind::InvalidDefinition => (Reason::Other, "the routes that use it answer 503"),
            Kind::Unused => (Reason::Other, "a route whose snippet uses it answers 503"),
            Kind::IgnoredUpstreamToo => (Reason::IgnoredUpstreamToo, IGNORED_UPSTREAM_TOO),
            _ => (Reason::NotHonoured, "requests are served without it"),
        };
        let severity = if is_error { Severity::Error } else { Severity::Warning };
        let found = resolver.report.add(severity, FieldPath::root("data").field(KEY), message);
        (found.within, found.reason, found.help) = (Some(position), reason, Some(help.into()));
    }
}

impl From<Remark> for Finding {
    fn from(Remark { fault, holds_in_nginx }: Remark) -> Self {
        Self {
            fault,
            kind: if holds_in_nginx { Kind::IgnoredUpstreamToo } else { Kind::Unsupported },
        }
    }
}

/// Whether ignoring the directive could let in a request that nginx refuses.
fn may_guard(name: &str, words: &[String]) -> bool {
    let text = words.join(" ").to_ascii_lowercase();
    match name {
        _ if text == "off" => false,
        // The file could hold anything.
        "include" => !text.ends_with("mime.types"),
        "modsecurity_rules" => text.is_empty() || turns_rule_engine_on(&text),
        "deny" | "ssl_verify_client" | "ssl_reject_handshake" => true,
        _ => GUARDS.iter().any(|start| name.starts_with(start)),
    }
}
