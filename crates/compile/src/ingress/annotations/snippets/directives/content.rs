//! The directives for a response's content and its record: compression, character set, the flags of
//! its cookies, and the access log.

use std::sync::Arc;

use lodesman_route::{
    pattern::Case,
    policy::response::{
        compression::{CompressionRules, Proxied},
        cookie_flags::{CookieFlags, CookieName},
    },
    settings::brotli::Brotli,
};

use super::{Context, Effect, WRONG_COUNT};
use crate::ingress::{policy::block::Block, value::*};

pub(super) fn contexts(name: &str) -> Option<&'static [Context]> {
    use Context::*;
    Some(match name {
        "gzip" | "brotli" | "charset" | "access_log" => &[Http, Server, Location, LocationIf, Auth],
        "gzip_comp_level" | "gzip_min_length" | "gzip_types" | "gzip_disable" | "gzip_vary"
        | "gzip_proxied" | "gzip_http_version" | "brotli_comp_level" | "brotli_min_length"
        | "brotli_types" | "charset_types" | "proxy_cookie_flags" => &[Http, Server, Location],
        _ => return None,
    })
}

pub(super) fn read(name: &str, words: &[&str], block: &mut Block) -> Result<Effect, Invalid> {
    let rules = &mut block.response;
    match (name, words) {
        ("access_log", ["off"]) => rules.logs = Some(false),
        ("access_log", [_, ..]) => {
            rules.logs = Some(true);
            return Ok(Effect::None("the log has one format, and goes to standard output"));
        }
        ("charset", ["off"]) => rules.charset = Some("".into()),
        ("charset", [name]) if name.contains('$') => return Err(expected("no variable", name)),
        ("charset", [name]) => rules.charset = Some(token(name)?),
        ("charset_types", [_, ..]) => extend(&mut rules.charset_types, words, owned)?,
        ("proxy_cookie_flags", ["off"]) => rules.cookie_flags = Some(Arc::default()),
        ("proxy_cookie_flags", [cookie, flags @ ..]) if (1..=3).contains(&flags.len()) => {
            extend(&mut rules.cookie_flags, &[*cookie], |cookie| cookie_flags(cookie, flags))?
        }
        ("brotli_comp_level", [word]) => {
            let level = number(word, 0..=11)?;
            rules.brotli.level = Some(level.min(Brotli::HIGHEST_LEVEL));
            if level > Brotli::HIGHEST_LEVEL {
                return Ok(Effect::Partly(format!("it counts as {}", Brotli::HIGHEST_LEVEL)));
            }
        }
        _ => match name.strip_prefix("brotli") {
            Some(option) => compression(option, words, &mut rules.brotli)?,
            None => compression(name.trim_start_matches("gzip"), words, &mut rules.gzip)?,
        },
    }
    Ok(Effect::Applied)
}

/// `option` is what follows `gzip` or `brotli` in the directive's name.
fn compression(option: &str, words: &[&str], rules: &mut CompressionRules) -> Result<(), Invalid> {
    match (option, words) {
        ("", [word]) => rules.is_enabled = Some(switch(word)?),
        ("_vary", [word]) => rules.varies = Some(switch(word)?),
        ("_comp_level", [word]) => rules.level = Some(number(word, 1..=9)?),
        ("_min_length", [word]) => rules.min_length = Some(size_limit(word)?.unwrap_or(0)),
        ("_http_version", [word]) => {
            rules.allows_http10 = Some(one_of(word, &[("1.0", true), ("1.1", false)])?)
        }
        ("_types", [_, ..]) => extend(&mut rules.types, words, owned)?,
        ("_proxied", [_, ..]) => {
            extend(&mut rules.proxied, words, |word| one_of(word, &Proxied::NAMES))?
        }
        ("_disable", [_, ..]) => extend(&mut rules.spared_agents, words, |word| {
            let source = if word == "msie6" { r"MSIE [4-6]\.(?!.*SV1)" } else { word };
            pattern_in(source, Case::Insensitive)
        })?,
        _ => return Err(WRONG_COUNT.to_owned().into()),
    }
    Ok(())
}

/// A list that is given several times in one block grows each time.
fn extend<T: Clone>(
    list: &mut Option<Arc<Vec<T>>>,
    words: &[&str],
    parse: impl Fn(&str) -> Result<T, Invalid>,
) -> Result<(), Invalid> {
    let list = Arc::make_mut(list.get_or_insert_default());
    words.iter().try_for_each(|word| parse(word).map(|entry| list.push(entry)))
}

fn owned(word: &str) -> Result<String, Invalid> {
    Ok(word.to_owned())
}

fn cookie_flags(cookie: &str, flags: &[&str]) -> Result<CookieFlags, Invalid> {
    const FLAGS: [(&str, (&str, Option<&str>)); 8] = [
        ("secure", ("Secure", Some("Secure"))),
        ("nosecure", ("Secure", None)),
        ("httponly", ("HttpOnly", Some("HttpOnly"))),
        ("nohttponly", ("HttpOnly", None)),
        ("samesite=strict", ("SameSite", Some("SameSite=Strict"))),
        ("samesite=lax", ("SameSite", Some("SameSite=Lax"))),
        ("samesite=none", ("SameSite", Some("SameSite=None"))),
        ("nosamesite", ("SameSite", None)),
    ];
    let name = match cookie.strip_prefix('~') {
        Some(source) => CookieName::Matches(pattern_in(source, Case::Insensitive)?),
        None if cookie.contains('$') => return Err(expected("no variable", cookie)),
        None => CookieName::Is(cookie.into()),
    };
    let attributes = flags.iter().map(|flag| one_of(flag, &FLAGS)).collect::<Result<_, _>>()?;
    Ok(CookieFlags { name, attributes })
}
