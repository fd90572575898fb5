//! The ConfigMap keys that allow snippets, and those that hold snippets for all routes.

use std::sync::Arc;

use crate::ingress::{
    annotations::snippets::{
        SnippetError,
        directives::{Context, compile_snippet},
    },
    declaration::{Declaration, key, set},
    policy::{IngressPolicy, block::Block},
    settings::IngressSettings,
    value::*,
};

pub(crate) static KEYS: &[Declaration<IngressSettings>] = &[
    key("allow-snippet-annotations", "false", "Lets Ingresses use snippets.", |settings, text| {
        set(&mut settings.snippets.are_allowed, boolean(text))
    }),
    key("location-snippet", "", "nginx directives for every route.", |settings, text| {
        read_global(&mut settings.snippets.location, text, Context::Location, &settings.policy)
    })
    .snippet()
    .guards_route(),
    key("server-snippet", "", "nginx directives for every host.", |settings, text| {
        read_global(&mut settings.snippets.server, text, Context::Server, &settings.policy)
    })
    .snippet()
    .guards_route(),
    // `http_snippet` reads it ahead of the other keys, which may use what it defines.
    key(
        "http-snippet",
        "",
        "[nginx directives](snippets.md#the-configmaps-http-snippet) above all hosts: maps, rate limits, headers and servers that redirect.",
        |_, _| Ok(()),
    )
    .snippet()
    .guards_route(),
];

pub(crate) fn read_global_auth(
    slot: &mut Option<Arc<Block>>,
    text: &str,
    policy: &IngressPolicy,
) -> Result<(), Invalid> {
    read_global(slot, text, Context::Auth, policy)
}

fn read_global(
    slot: &mut Option<Arc<Block>>,
    text: &str,
    context: Context,
    policy: &IngressPolicy,
) -> Result<(), Invalid> {
    let at = |fault: SnippetError, invalid: fn(String) -> Invalid| Invalid {
        within: Some(fault.position),
        ..invalid(fault.message)
    };
    let (block, remarks) =
        compile_snippet(text, context, policy).map_err(|fault| at(fault, Invalid::from))?;
    *slot = Some(Arc::new(block));
    // Only one remark is reported, so one that `check` counts as a difference comes first.
    let Some(first) = remarks.into_iter().min_by_key(|it| it.holds_in_nginx) else { return Ok(()) };
    Err(Invalid { is_ignored_upstream: first.holds_in_nginx, ..at(first.fault, remark) })
}
