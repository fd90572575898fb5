//! The directives that change headers.

use http::StatusCode;
use lodesman_http::{HeaderName, Known};
use lodesman_route::{
    Template,
    policy::{
        headers::{InputHeader, is_framing},
        response::{AddHeader, Expires, ExpiresRule, SetHeader},
    },
    template::Variables,
};

use super::{Context, Effect, NOT_INHERITED, WRONG_COUNT};
use crate::ingress::{
    policy::block::Block,
    value::{header_value, status},
};

const FRAMING: Effect =
    Effect::None("the proxy frames messages and upgrades connections by itself");

pub(super) fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    Some(match name {
        "more_set_headers" | "more_clear_headers" | "add_header" | "expires" => {
            &[Http, Server, Location, LocationIf, Auth, AuthIf]
        }
        "more_set_input_headers" | "more_clear_input_headers" => {
            &[Http, Server, Location, LocationIf]
        }
        "proxy_set_header" | "grpc_set_header" => &[Http, Server, Location, Auth],
        "proxy_hide_header" | "proxy_pass_header" | "grpc_hide_header" | "grpc_pass_header"
        | "default_type" => &[Http, Server, Location],
        _ => return None,
    })
}

pub(super) fn read(
    directive: &str,
    words: &[&str],
    context: Context,
    defined: &Variables,
    block: &mut Block,
) -> Result<Effect, String> {
    let response = &mut block.response;
    match (directive.trim_start_matches("proxy_").trim_start_matches("grpc_"), words) {
        ("set_header", [name, value]) if asks_for_upgrades(name, value) => {}
        ("set_header" | "add_header" | "hide_header" | "pass_header", [name, ..])
            if is_framing(named(name)?.known()) =>
        {
            return Ok(FRAMING);
        }
        ("set_header", [_, _]) if context.is_outer() => return Ok(NOT_INHERITED),
        ("set_header", [name, value]) if directive.starts_with("grpc_") => {
            block.to_grpc_backend.push((named(name)?, Template::parse(value, defined)?))
        }
        ("set_header", [name, value]) => {
            block.to_backend.push((named(name)?, Template::parse(value, defined)?))
        }
        _ if matches!(context, Context::Auth | Context::AuthIf)
            && !directive.ends_with("set_header") =>
        {
            return Ok(Effect::NoneInNginx("no client sees the auth server's response"));
        }
        ("more_set_headers", [_, ..]) => {
            return set_headers(words, false, defined, &mut response.set);
        }
        ("more_clear_headers", [_, ..]) => {
            return set_headers(words, true, defined, &mut response.set);
        }
        ("more_set_input_headers" | "more_clear_input_headers", [_, ..]) => {
            return input_headers(words, directive.contains("clear"), defined, &mut response.input);
        }
        ("add_header", [name, value] | [name, value, "always"]) => {
            let (name, value) = (named(name)?, Template::parse(&unfolded(value), defined)?);
            response.add.push(AddHeader { name, value, is_always: words.len() == 3 });
        }
        ("hide_header", [name]) => response.hidden.push(named(name)?),
        ("pass_header", [name]) => response.passed.push(named(name)?),
        ("expires", [_] | ["modified", _]) => {
            response.expires = Some(expires(&words.join(" "), defined)?)
        }
        ("default_type", [value]) => {
            response.default_type = Some(header_value(value).map_err(|invalid| invalid.message)?);
        }
        _ => return Err(WRONG_COUNT.into()),
    }
    Ok(Effect::Applied)
}

fn set_headers(
    words: &[&str],
    clears: bool,
    defined: &Variables,
    rules: &mut Vec<SetHeader>,
) -> Result<Effect, String> {
    let (mut statuses, mut types, mut appends) = (Vec::<StatusCode>::new(), Vec::new(), false);
    let (mut lines, mut words) = (Vec::new(), words.iter().copied());
    while let Some(word) = words.next() {
        let mut values = || words.next().map(str::split_whitespace).ok_or(WRONG_COUNT);
        match word {
            "-s" => {
                let codes = values()?
                    .map(|code| status(code, 100..=999).map_err(|invalid| invalid.message));
                statuses.extend(codes.collect::<Result<Vec<_>, _>>()?);
            }
            "-t" => types.extend(values()?.map(String::from)),
            "-a" => appends = true,
            _ if word.starts_with('-') => return Err(format!("{word:?} is none of -s, -t and -a")),
            _ => lines.push(word.split_once(':').unwrap_or((word, ""))),
        }
    }
    let mut effect = Effect::Applied;
    for (name, value) in lines {
        let value = if clears { String::new() } else { unfolded(value) };
        let start = name.strip_suffix('*').filter(|_| value.is_empty());
        let rule =
            SetHeader::new(named(start.unwrap_or(name.trim()))?, Template::parse(&value, defined)?);
        match is_framing(rule.name.known()) {
            true => effect = FRAMING,
            false => rules.push(SetHeader {
                is_prefix: start.is_some(),
                appends,
                statuses: statuses.clone(),
                types: types.clone(),
                ..rule
            }),
        }
    }
    Ok(effect)
}

fn input_headers(
    words: &[&str],
    clears: bool,
    defined: &Variables,
    rules: &mut Vec<InputHeader>,
) -> Result<Effect, String> {
    let (mut types, mut only_replaces) = (Vec::new(), false);
    let (mut lines, mut words) = (Vec::new(), words.iter().copied());
    while let Some(word) = words.next() {
        match word {
            "-t" => {
                types.extend(words.next().ok_or(WRONG_COUNT)?.split_whitespace().map(String::from))
            }
            "-r" => only_replaces = !clears,
            _ if word.starts_with('-') => return Err(format!("{word:?} is neither -t nor -r")),
            _ => lines.push(word.split_once(':').unwrap_or((word, ""))),
        }
    }
    let mut effect = Effect::Applied;
    for (name, value) in lines {
        let value = if clears { String::new() } else { unfolded(value) };
        let start = name.strip_suffix('*').filter(|_| value.is_empty());
        let rule = InputHeader {
            name: named(start.unwrap_or(name.trim()))?,
            is_prefix: start.is_some(),
            value: Template::parse(&value, defined)?,
            only_replaces,
            types: types.clone(),
        };
        match rule.name.known().filter(|_| !rule.is_prefix) {
            Some(Known::Host) => effect = Effect::None("`upstream-vhost` sets a backend's Host"),
            Some(Known::Upgrade) if value.is_empty() => rules.push(rule),
            known if is_framing(known) => effect = FRAMING,
            _ => rules.push(rule),
        }
    }
    Ok(effect)
}

/// Whether this is one of the two lines that WebSocket guides recommend. The proxy handles upgrades
/// by itself, so they need no warning.
fn asks_for_upgrades(name: &str, value: &str) -> bool {
    matches!(
        (&*name.to_ascii_lowercase(), &*value.to_ascii_lowercase()),
        ("upgrade", "$http_upgrade")
            | ("connection", "" | "upgrade" | "$connection_upgrade" | "$http_connection")
    )
}

fn named(name: &str) -> Result<HeaderName, String> {
    name.parse().map_err(|_| format!("{name:?} is not a valid header name"))
}

/// Joins a value's lines, since people write a long Content-Security-Policy over several.
fn unfolded(value: &str) -> String {
    value.trim().lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

fn expires(text: &str, defined: &Variables) -> Result<ExpiresRule, String> {
    if text.contains('$') {
        return Template::parse(text, defined).map(ExpiresRule::Computed);
    }
    let fixed = Expires::parse(text).map(ExpiresRule::Fixed);
    fixed.ok_or_else(|| format!("expected a time, `epoch`, `max` or `off`, found {text:?}"))
}
