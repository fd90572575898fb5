//! Parsers for the kinds of value that annotations and ConfigMap keys hold.

pub(crate) mod addresses;
pub(crate) mod tls;
pub(crate) mod url;

use std::{ops::RangeInclusive, time::Duration};

use http::{HeaderValue, StatusCode};
use lodesman_http::HeaderName;
use lodesman_objects::{Name, Severity};
use lodesman_route::{
    pattern::{Case, Pattern},
    policy::headers::is_framing,
};

/// What a parser has to say about a value: an error, or only a warning.
#[derive(Debug)]
pub(crate) struct Invalid {
    pub severity: Severity,
    pub message: String,
    /// Line and column in the value.
    pub within: Option<(u32, u32)>,
    /// The value was stored anyway, and the message is only a warning.
    pub is_applied: bool,
    /// ingress-nginx does nothing with this part of the value either.
    pub is_ignored_upstream: bool,
}

pub(crate) type Parser<T> = fn(&mut T, &str) -> Result<(), Invalid>;

impl From<String> for Invalid {
    fn from(message: String) -> Self {
        Self {
            severity: Severity::Error,
            message,
            within: None,
            is_applied: false,
            is_ignored_upstream: false,
        }
    }
}

pub(crate) fn expected(what: &str, text: &str) -> Invalid {
    format!("expected {what}, found {text:?}").into()
}

/// A warning about a value that a parser has stored.
pub(crate) fn remark(message: String) -> Invalid {
    Invalid { severity: Severity::Warning, is_applied: true, ..message.into() }
}

/// The entries between commas, without their spaces.
pub(crate) fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

pub(crate) fn one_word(text: &str) -> Result<&str, Invalid> {
    match text.chars().find(|c| c.is_control() || c.is_whitespace()) {
        Some(unfit) => Err(format!("this value cannot hold {unfit:?}").into()),
        None => Ok(text),
    }
}

/// A Secret or a ConfigMap: `NAME` or `NAMESPACE/NAME`.
pub(crate) fn reference(text: &str) -> Result<Name, Invalid> {
    let is_name = |part: &str| {
        !part.is_empty()
            && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    };
    let is_valid = text.splitn(2, '/').all(is_name);
    is_valid.then(|| text.into()).ok_or_else(|| expected("NAME or NAMESPACE/NAME", text))
}

pub(crate) fn status(text: &str, range: RangeInclusive<u32>) -> Result<StatusCode, Invalid> {
    StatusCode::from_u16(number(text, range)? as u16).map_err(|_| expected("a status", text))
}

/// nginx's form of a boolean.
pub(crate) fn switch(text: &str) -> Result<bool, Invalid> {
    one_of(text, &[("on", true), ("off", false)])
}

/// Accepts the spellings that Go does, since ingress-nginx uses its parser.
pub(crate) fn boolean(text: &str) -> Result<bool, Invalid> {
    match text {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Ok(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Ok(false),
        _ => Err(expected("\"true\" or \"false\"", text)),
    }
}

pub(crate) fn number(text: &str, range: RangeInclusive<u32>) -> Result<u32, Invalid> {
    text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| match range.end() {
        &u32::MAX => expected("a whole number", text),
        end => expected(&format!("a whole number from {} to {end}", range.start()), text),
    })
}

pub(crate) fn count(text: &str) -> Result<u32, Invalid> {
    number(text, 0..=u32::MAX)
}

pub(crate) fn seconds(text: &str) -> Result<Duration, Invalid> {
    let refusal = || expected("a number of seconds, without a unit", text);
    match count(text) {
        Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
        // ingress-nginx accepts a value with a unit and ignores it, so many charts have one. It is
        // only a warning.
        Err(_) if count(text.trim_end_matches(['s', 'm', 'h'])).is_ok() => {
            Err(Invalid { severity: Severity::Warning, ..refusal() })
        }
        Err(_) => Err(refusal()),
    }
}

/// nginx's form: `90`, `90s`, `1m30s`, `500ms`.
pub(crate) fn duration(text: &str) -> Result<Duration, Invalid> {
    lodesman_route::duration::parse(text).ok_or_else(|| expected("a time such as 30s or 5m", text))
}

/// A number of bytes, where 0 means no limit.
pub(crate) fn size_limit(text: &str) -> Result<Option<u64>, Invalid> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" => Some(1),
        "k" => Some(1 << 10),
        "m" => Some(1 << 20),
        "g" => Some(1 << 30),
        _ => None,
    };
    match unit.and_then(|unit| digits.parse::<u64>().ok()?.checked_mul(unit)) {
        Some(bytes) => Ok((bytes > 0).then_some(bytes)),
        None => Err(expected("a size such as 512k, 8m or 1g", text)),
    }
}

pub(crate) fn one_of<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, Invalid> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        expected(&format!("one of {}", names.join(", ")), text)
    })
}

pub(crate) fn header_name(text: &str) -> Result<HeaderName, Invalid> {
    lodesman_route::request::header_name(text).ok_or_else(|| expected("a header's name", text))
}

pub(crate) fn header_value(text: &str) -> Result<HeaderValue, Invalid> {
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| expected("one line of text", text))
}

pub(crate) fn token(text: &str) -> Result<Name, Invalid> {
    let is_token = text.parse::<HeaderName>().is_ok();
    is_token.then(|| text.into()).ok_or_else(|| expected("a name without spaces", text))
}

pub(crate) fn service_name(text: &str) -> Result<Name, Invalid> {
    let is_label = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_label.then(|| text.into()).ok_or_else(|| expected("a Service of this namespace", text))
}

pub(crate) fn pattern(text: &str) -> Result<Pattern, Invalid> {
    pattern_in(text, Case::Sensitive)
}

pub(crate) fn pattern_in(text: &str, case: Case) -> Result<Pattern, Invalid> {
    Pattern::new(text, case)
        .map_err(|cause| format!("the regular expression is invalid: {cause}").into())
}

/// nginx's `~EXPRESSION`, or `~*EXPRESSION` for any case; `None` for plain text.
pub(crate) fn marked_pattern(text: &str, case: Case) -> Option<Result<Pattern, Invalid>> {
    let source = text.strip_prefix('~')?;
    Some(match source.strip_prefix('*') {
        Some(source) => pattern_in(source, Case::Insensitive),
        None => pattern_in(source, case),
    })
}

/// Without the quotes that nginx would have taken off.
pub(crate) fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// Whether an annotation's text turns a switch on.
pub fn is_true(text: &str) -> bool {
    boolean(text.trim()).unwrap_or(false)
}

/// Accepts both `on` and `true`, since charts use either.
pub(crate) fn on_or_true(text: &str) -> Result<bool, Invalid> {
    boolean(text).or_else(|_| switch(text))
}

/// Parses the name of a header, and refuses those that only the proxy may set.
pub(crate) fn settable(name: &str) -> Result<HeaderName, String> {
    match name.parse::<HeaderName>() {
        Ok(name) if is_framing(name.known()) => Err(format!("only the proxy sets {name}")),
        Ok(name) => Ok(name),
        Err(_) => Err(format!("{name:?} is not a valid header name")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_binary_units_and_zero_is_unlimited() {
        for (text, bytes) in [("0", None), ("0m", None), ("10", Some(10)), ("2K", Some(2048))] {
            assert_eq!(size_limit(text).unwrap(), bytes);
        }
        for text in ["m", "1.5m", "8mb", "-1", "99999999999999g", "é"] {
            assert!(size_limit(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_timeout_with_a_unit_is_only_a_warning() {
        assert_eq!(seconds("3600s").unwrap_err().severity, Severity::Warning);
        assert_eq!(seconds("soon").unwrap_err().severity, Severity::Error);
    }
}
