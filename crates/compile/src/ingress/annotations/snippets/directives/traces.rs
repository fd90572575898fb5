//! The directives of nginx's OpenTelemetry module.

use std::sync::Arc;

use lodesman_route::Template;

use super::{Context, Effect, NOT_INHERITED, WRONG_COUNT};
use crate::ingress::{
    declaration::set,
    policy::{
        IngressPolicy,
        block::{Block, HasOwn, Setting},
    },
    value::{Invalid, Parser, switch},
};

/// OpenTelemetry's own default limit. Each route of a host gets a copy of its server's attributes.
const ATTRIBUTE_LIMIT: usize = 128;

pub(super) fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    let known = ["", "_attribute", "_operation_name", "_propagate", "_trust_incoming_spans"];
    known.contains(&name.strip_prefix("opentelemetry")?).then_some(&[Http, Server, Location])
}

pub(super) fn read(
    name: &str,
    words: &[&str],
    context: Context,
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
        "opentelemetry_operation_name" => |own, _| own.traces.operation.is_some(),
        _ => |_, _| false,
    };
    context.check_length(&value)?;
    // The variables are checked only here, where the directive stands. A route that inherits it may
    // belong to another Ingress, which does not know them.
    Template::parse(&value, &policy.variables)?;
    parse(&mut policy.clone(), &value).map_err(|invalid| invalid.message)?;
    if name == "opentelemetry_trust_incoming_spans" && context.is_outer() {
        return Ok(NOT_INHERITED);
    }
    // Attributes add up, so each counts as a directive of its own.
    let directive = match (name, words) {
        ("opentelemetry_attribute", [key, _]) => {
            let earlier = block.settings.iter().filter(|it| it.directive.starts_with(name));
            if earlier.count() == ATTRIBUTE_LIMIT {
                return Err(format!("a block may have {ATTRIBUTE_LIMIT} attributes"));
            }
            format!("{name} {key}").into()
        }
        _ => name.into(),
    };
    block.settings.push(Setting { directive, parse, value, concerns: |_| true, has_own });
    Ok(Effect::Applied)
}

fn operation(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    let name = Template::parse_leniently(text, &policy.variables)?;
    set(&mut policy.traces.operation, Ok(Arc::new(name)))
}

/// `text` holds the name on its first line, and then the value.
fn attribute(policy: &mut IngressPolicy, text: &str) -> Result<(), Invalid> {
    let (key, value) = text.split_once('\n').unwrap_or_default();
    let value = Template::parse_leniently(value, &policy.variables)?;
    let attributes = &mut policy.traces.attributes;
    attributes.retain(|(earlier, _)| **earlier != *key);
    attributes.push((key.into(), value));
    Ok(())
}
