//! Decides which responses are compressed with gzip. The proxy does the compressing.
//! Brotli uses the same rules for the response and for `Accept-Encoding`.

use std::time::SystemTime;

use http::{StatusCode, Version};
use lodesman_http::{HeaderName, Headers, ascii_text, header};

use crate::{
    budget::Budget,
    pattern::Pattern,
    policy::response::{
        compression::{CompressionRules, Proxied},
        vary_on,
    },
    request::{RequestHead, comma_separated},
};

#[derive(Clone, Debug, Default)]
pub struct Gzip {
    pub is_enabled: bool,
    pub level: u32,
    pub min_length: u64,
    pub types: Vec<String>,
    pub spared_agents: Option<Pattern>,
}

/// nginx's own defaults. They hold where a snippet turns gzip on while `use-gzip` is off, because
/// ingress-nginx then ignores the other keys.
static BARE: Gzip =
    Gzip { is_enabled: false, level: 1, min_length: 20, types: Vec::new(), spared_agents: None };

impl Gzip {
    /// If the body is to be compressed, makes the headers say so and returns the level. `rules` are
    /// those of the route's snippets.
    pub fn negotiate(
        &self,
        rules: &CompressionRules,
        request: &RequestHead,
        status: StatusCode,
        headers: &mut Headers,
        now: impl FnOnce() -> SystemTime,
    ) -> Option<u32> {
        let usual = if self.is_enabled { self } else { &BARE };
        let types = rules.types.as_deref().unwrap_or(&usual.types);
        if !rules.is_enabled.unwrap_or(usual.is_enabled)
            || !suits(status, headers, rules.min_length.unwrap_or(usual.min_length), types)
        {
            return None;
        }
        if rules.varies.unwrap_or(usual.is_enabled) {
            vary_on("Accept-Encoding", headers);
        }
        let has_proxy = || request.headers.contains(&HeaderName::from_static("via"));
        let suits_proxy = match &rules.proxied {
            Some(reasons) => {
                !has_proxy() || Proxied::allows(reasons, request.headers, headers, now())
            }
            None => usual.is_enabled || !has_proxy(),
        };
        if !suits_proxy || !usual.is_welcome(rules, request) {
            return None;
        }
        mark_encoded(headers, "gzip");
        Some(rules.level.unwrap_or(usual.level))
    }

    fn is_welcome(&self, rules: &CompressionRules, request: &RequestHead) -> bool {
        let is_spared = |pattern: &Pattern| {
            let agent = request.headers.get(&header::USER_AGENT);
            agent.is_some_and(|agent| pattern.is_match(agent) != Ok(false))
        };
        let spared =
            rules.spared_agents.as_deref().map_or(self.spared_agents.as_slice(), Vec::as_slice);
        // All of a snippet's expressions share one limit on their work.
        let _budget = Budget::open();
        (request.version >= Version::HTTP_11 || rules.allows_http10 == Some(true))
            && accepts(request, "gzip")
            && !spared.iter().any(is_spared)
    }
}

/// Whether a response is worth compressing, whoever has asked for it.
pub(super) fn suits(
    status: StatusCode,
    headers: &Headers,
    min_length: u64,
    types: &[String],
) -> bool {
    let text = |name: HeaderName| headers.text(&name);
    let length = text(header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
    let found = text(header::CONTENT_TYPE).and_then(|value| value.split(';').next());
    let found = found.unwrap_or_default().trim();
    let is_listed = |each: &str| each == "*" || each.eq_ignore_ascii_case(found);
    matches!(status.as_u16(), 200 | 403 | 404)
        && headers.get(&header::CONTENT_ENCODING).is_none_or(<[u8]>::is_empty)
        && length.is_none_or(|length| length >= min_length)
        && (is_listed("text/html") || types.iter().any(|each| is_listed(each)))
        // gRPC has a compression of its own, and its clients read no other.
        && !found.starts_with("application/grpc")
}

/// Makes a response's headers describe its compressed body.
pub(super) fn mark_encoded(headers: &mut Headers, coding: &str) {
    headers.insert(&header::CONTENT_ENCODING, coding);
    headers.remove(&header::CONTENT_LENGTH);
    headers.remove(&header::ACCEPT_RANGES);
    // A strong ETag promises identical bytes, so it becomes a weak one.
    match headers.get(&header::ETAG) {
        Some([b'W', b'/', ..]) => {}
        Some(strong @ [b'"', ..]) => headers.insert(&header::ETAG, [b"W/", strong].concat()),
        _ => headers.remove(&header::ETAG),
    }
}

pub(super) fn accepts(request: &RequestHead, coding: &str) -> bool {
    let lines = request.headers.get_all(const { &header::ACCEPT_ENCODING });
    lines.filter_map(ascii_text).flat_map(comma_separated).any(|entry| asks_for(entry, coding))
}

/// Whether an entry of `Accept-Encoding` asks for this coding.
fn asks_for(entry: &str, wanted: &str) -> bool {
    let (coding, weight) = entry.split_once(';').unwrap_or((entry, "q=1"));
    let weight = weight.trim_start().strip_prefix(['q', 'Q']).and_then(|it| it.strip_prefix('='));
    coding.trim_end().eq_ignore_ascii_case(wanted)
        && weight.and_then(|weight| weight.parse::<f32>().ok()).is_some_and(|weight| weight > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_has_to_be_named_with_a_weight_above_zero() {
        for entry in ["gzip", "GZip", "gzip;q=0.001", "gzip ; Q=1.0"] {
            assert!(asks_for(entry, "gzip"), "{entry}");
        }
        for entry in ["*", "x-gzip", "gzipped", "gzip;q=0", "gzip;q=0.000", "gzip;q=", "gzip;"] {
            assert!(!asks_for(entry, "gzip"), "{entry}");
        }
    }
}
