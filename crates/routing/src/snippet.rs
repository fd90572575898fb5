//! nginx configuration snippets, parsed into typed rules. Their text is never run.

mod block;
mod condition;
mod directives;
mod location;
mod script;
mod syntax;

use std::sync::Arc;

use lodesman_objects::Name;

use self::directives::Context;
pub(crate) use self::{
    block::Block,
    location::{Found, Locations, Matcher, Rival},
    script::{Flow, Step, run},
};
use crate::{
    Policy, Settings, Template,
    annotations::{
        Closes, Declaration, Resolver,
        Risk::Critical,
        declare, set,
        value::{Invalid, boolean},
    },
    report::AS_IN_INGRESS_NGINX,
};

/// The most rules that one Ingress's snippets may come to, over all of its hosts and paths.
const COPY_LIMIT: usize = 100_000;
/// A `location` is a route of its own, which takes as much memory as this many other rules.
const LOCATION_WEIGHT: usize = 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Snippets {
    /// The rewrite rules of a route.
    pub script: Vec<Step>,
    /// The locations inside a route's own.
    pub locations: Vec<(Matcher, Arc<Block>)>,
    /// `auth_request_set`.
    pub auth_variables: Vec<(Name, Template)>,
    /// `internal`: only a rewritten request gets here.
    pub is_internal: bool,
    /// A rule refuses requests by more than their address.
    pub judges_requests: bool,
    pub server: Option<Arc<Block>>,
    /// The rules of the request to the auth server.
    pub auth: Option<Arc<Block>>,
    texts: [Option<Name>; 3],
}

#[derive(Clone, Debug, Default)]
pub(crate) struct GlobalSnippets {
    are_allowed: bool,
    location: Option<Arc<Block>>,
    pub server: Option<Arc<Block>>,
}

/// On a directive that has no effect.
struct Remark {
    fault: Fault,
    holds_in_nginx: bool,
}

/// Why a snippet cannot be honoured.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fault {
    pub position: (u32, u32),
    pub message: String,
}

pub(crate) static ANNOTATIONS: &[Declaration<Policy>] = &[
    declare::<Policy>(
        "configuration-snippet",
        "",
        "Rules for this Ingress's routes.",
        |policy, text| set(&mut policy.snippets.texts[0], Ok(Name::from(text))),
    )
    .risk(Critical),
    declare::<Policy>("server-snippet", "", "Rules for the whole of its hosts.", |policy, text| {
        set(&mut policy.snippets.texts[1], Ok(Name::from(text)))
    })
    .risk(Critical),
    declare::<Policy>(
        "auth-snippet",
        "",
        "Rules for the request to `auth-url`.",
        |policy, text| set(&mut policy.snippets.texts[2], Ok(Name::from(text))),
    )
    .risk(Critical)
    .needs("auth-url"),
];

pub(crate) static KEYS: &[Declaration<Settings>] = &[
    declare(
        "allow-snippet-annotations",
        "false",
        "Lets Ingresses use snippets.",
        |settings, text| set(&mut settings.snippets.are_allowed, boolean(text)),
    ),
    declare::<Settings>("location-snippet", "", "Rules for every route.", |settings, text| {
        read_global(&mut settings.snippets.location, text, Context::Location, &settings.policy)
    })
    .guards_route(),
    declare::<Settings>("server-snippet", "", "Rules for every host.", |settings, text| {
        read_global(&mut settings.snippets.server, text, Context::Server, &settings.policy)
    })
    .guards_route(),
];

pub(crate) fn resolve(policy: &mut Policy, resolver: &mut Resolver) {
    let kinds = [
        ("configuration-snippet", Context::Location, Closes::Route),
        ("server-snippet", Context::Server, Closes::Host),
        ("auth-snippet", Context::Auth, Closes::Route),
    ];
    for (text, (name, context, covers)) in policy.snippets.texts.clone().into_iter().zip(kinds) {
        let Some(text) = text.filter(|text| syntax::parse(text) != Ok(Vec::new())) else {
            continue;
        };
        if !resolver.settings.snippets.are_allowed {
            // Where snippets are off, an Ingress's author must not be able to close a neighbour.
            let cause = "snippets are off until the ConfigMap sets `allow-snippet-annotations`";
            resolver.close(policy, Closes::Route, name, cause);
            continue;
        }
        let (block, remarks) = match directives::compile(&text, context, policy) {
            Ok(compiled) => compiled,
            Err(fault) => {
                resolver.close(policy, covers, name, fault.message).within = Some(fault.position);
                continue;
            }
        };
        for Remark { fault, holds_in_nginx } in remarks {
            let warning = resolver.warn(name, fault.message);
            warning.within = Some(fault.position);
            warning.help = holds_in_nginx.then(|| AS_IN_INGRESS_NGINX.into());
        }
        match context {
            Context::Server => policy.snippets.server = Some(Arc::new(block)),
            Context::Auth => policy.snippets.auth = Some(Arc::new(block)),
            _ => block.apply_to(policy),
        }
    }
    if let Some(block) = &resolver.settings.snippets.location {
        block.apply_to(policy);
    }
}

/// Each of the Ingress's `routes` gets its own copy of the rules, so their product is bounded.
pub(crate) fn bound_copies(policy: &mut Policy, routes: usize, resolver: &mut Resolver) {
    let kinds = [
        ("configuration-snippet", Context::Location, Closes::Route),
        ("server-snippet", Context::Server, Closes::Host),
    ];
    for (text, (name, context, covers)) in policy.snippets.texts.clone().into_iter().zip(kinds) {
        let Some(text) = text.filter(|_| resolver.settings.snippets.are_allowed) else { continue };
        if weight(&syntax::parse(&text).unwrap_or_default()).saturating_mul(routes) > COPY_LIMIT {
            match context {
                Context::Server => policy.snippets.server = None,
                _ => policy.snippets.locations.clear(),
            }
            let cause = format!("its directives times the hosts and paths are over {COPY_LIMIT}");
            resolver.close(policy, covers, name, cause);
        }
    }
}

fn weight(directives: &[syntax::Directive]) -> usize {
    let weigh = |directive: &syntax::Directive| {
        let own = if &*directive.name == "location" { LOCATION_WEIGHT } else { 1 };
        own + directive.block.as_deref().map_or(0, weight)
    };
    directives.iter().map(weigh).sum()
}

/// The variables that a snippet sets, whether or not the rest of it is sound.
pub(crate) fn defined_variables(text: &str) -> Vec<Name> {
    let mut names = Vec::new();
    let mut pending = syntax::parse(text).unwrap_or_default();
    while let Some(directive) = pending.pop() {
        if let ("set" | "auth_request_set", [name, ..]) = (&*directive.name, &directive.words[..]) {
            names.extend(name.strip_prefix('$').map(|name| Name::from(name.to_ascii_lowercase())));
        }
        names.extend(directive.words.iter().flat_map(|word| group_names(word)));
        pending.extend(directive.block.into_iter().flatten());
    }
    names
}

/// The variables that an expression's `(?<name>...)` set.
pub(crate) fn group_names(source: &str) -> impl Iterator<Item = Name> {
    let after_groups = source.split("(?").skip(1);
    let groups = after_groups.filter_map(|rest| rest.trim_start_matches('P').strip_prefix('<'));
    groups.filter_map(|rest| Some(rest.split_once('>')?.0.to_ascii_lowercase().into()))
}

pub(crate) fn read_global_auth(
    slot: &mut Option<Arc<Block>>,
    text: &str,
    policy: &Policy,
) -> Result<(), Invalid> {
    read_global(slot, text, Context::Auth, policy)
}

fn read_global(
    slot: &mut Option<Arc<Block>>,
    text: &str,
    context: Context,
    policy: &Policy,
) -> Result<(), Invalid> {
    let at = |fault: Fault, invalid: fn(String) -> Invalid| Invalid {
        within: Some(fault.position),
        ..invalid(fault.message)
    };
    let (block, remarks) =
        directives::compile(text, context, policy).map_err(|fault| at(fault, Invalid::from))?;
    *slot = Some(Arc::new(block));
    remarks
        .into_iter()
        .next()
        .map_or(Ok(()), |first| Err(at(first.fault, crate::annotations::value::remark)))
}
