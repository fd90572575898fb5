//! The ConfigMap keys that refuse some clients on every host.

use lodesman_route::{pattern::Case, settings::blocks::BlockedValue};

use crate::ingress::{
    declaration::{Declaration, key, set},
    settings::IngressSettings,
    value::{addresses::ranges, *},
};

pub(super) static KEYS: &[Declaration<IngressSettings>] = &[
    key(
        "block-cidrs",
        "",
        "The addresses and ranges, separated by commas, that get 403.",
        |settings, text| set(&mut settings.blocks.addresses, ranges(text)),
    )
    .guards_route(),
    key(
        "block-user-agents",
        "",
        "The `User-Agent` values that get 403, separated by commas. Each is a whole value in any case, `~EXPRESSION` or `~*EXPRESSION`.",
        |settings, text| set(&mut settings.blocks.user_agents, entries(text)),
    )
    .guards_route(),
    key(
        "block-referers",
        "",
        "The `Referer` values that get 403, written as for `block-user-agents`.",
        |settings, text| set(&mut settings.blocks.referers, entries(text)),
    )
    .guards_route(),
];

fn entries(text: &str) -> Result<Vec<BlockedValue>, Invalid> {
    let entry = |text: &str| match marked_pattern(unquoted(text), Case::Sensitive) {
        Some(pattern) => pattern.map(BlockedValue::Pattern),
        None => Ok(BlockedValue::Whole(unquoted(text).into())),
    };
    list(text).map(entry).collect()
}
