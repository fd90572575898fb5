//! The directives of nginx's OpenTelemetry module.

use std::sync::Arc;

use super::{Context, Effect, WRONG_COUNT};
use crate::ingress::{
    declaration::set,
    policy::{
        IngressPolicy,
        block::{Block, HasOwn, Setting},
    },
    value::{Invalid, Parser, switch},
};

pub(super) fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    let known = ["", "_attribute", "_operation_name", "_propagate", "_trust_incoming_spans"];
    known.contains(&name.strip_prefix("opentelemetry")?).then_some(&[Http, Server, Location])
}

pub(super) fn read(
    name: &str,
    words: &[&str],
    policy: &IngressPolicy,
    block: &mut Block,
) -> Result<Effect, String> {
    let (parse, value): (Parser<IngressPolicy>, String) = match (name, words) {
        ("opentelemetry", [value]) => {
            (|policy, text| set(&mut policy.traces.is_enabled, switch(text)), value.to_string())
        }
        ("opentelemetry_trust_incoming_spans", [value]) => (
            |policy, text| set(&mut policy.traces.trusts_incoming, switch(text)),
            value.to_string(),
        ),
        ("opentelemetry_operation_name", [value]) => (operation, value.to_string()),
        ("opentelemetry_attribute", [key, _]) if key.contains(['$', '\n']) => {
            return Err("the attribute's name must be plain text".into());
        }
        ("opentelemetry_attribute", [key, value]) => (attribute, format!("{key}\n{value}")),
        // The context is always propagated, in W3C's form.
        ("opentelemetry_propagate", [] | ["w3c"]) => return Ok(Effect::Applied),
        ("opentelemetry_propagate", [_]) => return Ok(Effect::None("only `traceparent` is sent")),
        _ => return Err(WRONG_COUNT.into()),
    };
    let has_own: HasOwn = match name {
        "opentelemetry" => |own, global| own.traces.is_enabled != global.traces.is_enabled,
        // ingress-nginx writes this one into every location.
        "opentelemetry_trust_incoming_spans" => |_, _| true,
        _ => |_, _| false,
    };
    parse(&mut policy.clone(), &value).map_err(|invalid| invalid.message)?;
    // Attributes add up, so each counts as a directive of its own.
    let directive = match (name, words) {
        ("opentelemetry_attribute", [key, _]) => format!("{name} {key}").into(),
        _ => name.into(),
    };
    block.settings.push(Setting { directive, parse, value, concerns: |_| true, has_own });
    Ok(Effect::Applied)
}

fn operation(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    let name = policy.template(text).map(Arc::new);
    set(&mut policy.traces.operation, name)
}

/// `text` holds the name on its first line, and then the value.
fn attribute(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    let (key, value) = text.split_once('\n').unwrap_or_default();
    let value = policy.template(value)?;
    let attributes = &mut policy.traces.attributes;
    attributes.retain(|(earlier, _)| **earlier != *key);
    attributes.push((key.into(), value));
    Ok(())
}
