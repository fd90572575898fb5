//! The snippet annotations, which hold nginx configuration.
//!
//! A snippet is parsed into typed rules, and its text is never run. `syntax` splits it into
//! directives, and `directives` gives each one its meaning.

pub(crate) mod directives;
mod matchers;
pub(crate) mod syntax;

use std::sync::Arc;

use lodesman_objects::Name;
use lodesman_route::{
    Template,
    template::{group_names, variable_names},
};

use self::directives::{Context, compile_snippet};
use crate::{
    ingress::{
        declaration::{Declaration, annotation, set},
        policy::{Closes, IngressPolicy},
        resolver::Resolver,
        risk::Risk,
    },
    shared::report::DiagnosticExt,
};

/// The most rules that one Ingress's snippets may come to, over all of its hosts and paths.
const COPY_LIMIT: usize = 100_000;
/// A `location` is a route of its own, which takes as much memory as this many other rules.
const LOCATION_WEIGHT: usize = 10;
/// ingress-nginx keeps the auth server's `Set-Cookie` in this variable, so snippets read it without
/// setting it.
const AUTH_COOKIE: &str = "auth_cookie";

/// A warning about a directive that is accepted but has no effect.
pub(crate) struct Remark {
    pub fault: SnippetError,
    pub holds_in_nginx: bool,
}

/// Why a snippet cannot be honoured.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SnippetError {
    pub position: (u32, u32),
    pub message: String,
}

pub(crate) static ANNOTATIONS: &[Declaration<IngressPolicy>] = &[
    annotation(
        "configuration-snippet",
        "",
        "nginx directives for this Ingress's routes.",
        |policy, text| set(&mut policy.blocks.texts[0], Ok(Name::from(text))),
    )
    .differs(duplicate_upstream)
    .snippet()
    .risk(Risk::Critical),
    annotation(
        "server-snippet",
        "",
        "nginx directives for all routes of this Ingress's hosts.",
        |policy, text| set(&mut policy.blocks.texts[1], Ok(Name::from(text))),
    )
    .snippet()
    .risk(Risk::Critical),
    annotation(
        "auth-snippet",
        "",
        "nginx directives for the request to `auth-url`.",
        |policy, text| set(&mut policy.blocks.texts[2], Ok(Name::from(text))),
    )
    .snippet()
    .risk(Risk::Critical)
    .needs("auth-url"),
];

pub(crate) fn resolve(policy: &mut IngressPolicy, resolver: &mut Resolver) {
    let kinds = [
        ("configuration-snippet", Context::Location, Closes::Route),
        ("server-snippet", Context::Server, Closes::Host),
        ("auth-snippet", Context::Auth, Closes::Route),
    ];
    for (text, (name, context, covers)) in policy.blocks.texts.clone().into_iter().zip(kinds) {
        let Some(text) = text.filter(|text| syntax::parse(text) != Ok(Vec::new())) else {
            continue;
        };
        if !resolver.settings.snippets.are_allowed {
            // Only the Ingress's own routes close, even for a `server-snippet`. Otherwise anyone
            // could close a shared host while snippets are off.
            let cause = "snippets are off until the ConfigMap sets `allow-snippet-annotations`";
            resolver.close(policy, Closes::Route, name, cause);
            continue;
        }
        let (block, remarks) = match compile_snippet(&text, context, policy) {
            Ok(compiled) => compiled,
            Err(fault) => {
                resolver.close(policy, covers, name, fault.message).within = Some(fault.position);
                continue;
            }
        };
        for Remark { fault, holds_in_nginx } in remarks {
            let warning = resolver.warn(name, fault.message);
            warning.within = Some(fault.position);
            if holds_in_nginx {
                warning.ignored_upstream_too();
            }
        }
        match context {
            Context::Server => policy.blocks.server = Some(Arc::new(block)),
            Context::Auth => policy.blocks.auth = Some(Arc::new(block)),
            _ => block.apply_to(policy),
        }
    }
    if let Some(block) = &resolver.settings.snippets.location {
        block.apply_to(policy);
    }
    if policy.variables.is_assigned(AUTH_COOKIE)
        && let Ok(cookies) = Template::parse("$upstream_http_set_cookie", &policy.variables)
    {
        // It comes first, so that a snippet's own `auth_request_set` can read or replace it.
        policy.snippets.auth_variables.insert(0, (AUTH_COOKIE.into(), cookies));
    }
}

/// Closes the routes if the snippets are too large. Each of the Ingress's `routes` gets its own
/// copy of the rules, so the limit is on rules times routes.
pub(crate) fn bound_copies(policy: &mut IngressPolicy, routes: usize, resolver: &mut Resolver) {
    let kinds = [
        ("configuration-snippet", Context::Location, Closes::Route),
        ("server-snippet", Context::Server, Closes::Host),
    ];
    for (text, (name, context, covers)) in policy.blocks.texts.clone().into_iter().zip(kinds) {
        let Some(text) = text.filter(|_| resolver.settings.snippets.are_allowed) else { continue };
        if weight(&syntax::parse(&text).unwrap_or_default()).saturating_mul(routes) > COPY_LIMIT {
            match context {
                Context::Server => policy.blocks.server = None,
                _ => policy.blocks.locations.clear(),
            }
            let cause = format!("its directives times the hosts and paths are over {COPY_LIMIT}");
            resolver.close(policy, covers, name, cause);
        }
    }
}

/// For `check`: nginx refuses a second line for a value that ingress-nginx sets in every location.
fn duplicate_upstream(text: &str) -> Option<String> {
    const ALWAYS_SET: &str = "client_max_body_size port_in_redirect proxy_buffer_size \
        proxy_buffering proxy_buffers proxy_connect_timeout proxy_http_version \
        proxy_max_temp_file_size proxy_next_upstream_timeout proxy_next_upstream_tries \
        proxy_read_timeout proxy_request_buffering proxy_send_timeout";
    let mut names = syntax::parse(text).ok()?.into_iter().map(|directive| directive.name);
    let name = names.find(|name| ALWAYS_SET.split(' ').any(|each| each == name))?;
    Some(format!("`{name}` is accepted, where ingress-nginx fails to load it as a duplicate"))
}

fn weight(directives: &[syntax::Directive]) -> usize {
    let weigh = |directive: &syntax::Directive| {
        let own = if &*directive.name == "location" { LOCATION_WEIGHT } else { 1 };
        own + directive.block.as_deref().map_or(0, weight)
    };
    directives.iter().map(weigh).sum()
}

/// The variables that a snippet sets, even if the rest of the snippet is invalid. `$auth_cookie`
/// counts if the snippet names it, so that no other route pays for setting it.
pub(crate) fn defined_variables(text: &str) -> Vec<Name> {
    variables_set_by(&syntax::parse(text).unwrap_or_default())
}

pub(crate) fn variables_set_by(directives: &[syntax::Directive]) -> Vec<Name> {
    let mut names = Vec::new();
    let mut pending: Vec<_> = directives.iter().collect();
    while let Some(directive) = pending.pop() {
        if let ("set" | "auth_request_set", [name, ..]) = (&*directive.name, &directive.words[..]) {
            names.extend(name.strip_prefix('$').map(|name| Name::from(name.to_ascii_lowercase())));
        }
        names.extend(directive.words.iter().flat_map(|word| group_names(word)));
        let named = directive.words.iter().flat_map(|word| variable_names(word));
        names.extend(named.filter(|name| &**name == AUTH_COOKIE));
        pending.extend(directive.block.iter().flatten());
    }
    names
}
