//! Decides which responses are compressed with gzip. The proxy does the compressing.

use http::{StatusCode, Version};
use lodesman_http::{HeaderName, Headers, ascii_text, header};

use crate::{
    pattern::Pattern,
    policy::response::vary_on,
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

impl Gzip {
    /// Returns whether the body is to be compressed, and makes the headers say so.
    pub fn negotiate(
        &self,
        request: &RequestHead,
        status: StatusCode,
        headers: &mut Headers,
    ) -> bool {
        if !self.suits(status, headers) {
            return false;
        }
        vary_on("Accept-Encoding", headers);
        if !self.is_welcome(request) {
            return false;
        }
        headers.insert(&header::CONTENT_ENCODING, "gzip");
        headers.remove(&header::CONTENT_LENGTH);
        headers.remove(&header::ACCEPT_RANGES);
        // A strong ETag promises identical bytes, so it becomes a weak one.
        match headers.get(&header::ETAG) {
            Some([b'W', b'/', ..]) => {}
            Some(strong @ [b'"', ..]) => headers.insert(&header::ETAG, [b"W/", strong].concat()),
            _ => headers.remove(&header::ETAG),
        }
        true
    }

    fn suits(&self, status: StatusCode, headers: &Headers) -> bool {
        let text = |name: HeaderName| headers.text(&name);
        let length = text(header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
        let found = text(header::CONTENT_TYPE).and_then(|value| value.split(';').next());
        let found = found.unwrap_or_default().trim();
        let is_listed = |each: &str| each == "*" || each.eq_ignore_ascii_case(found);
        matches!(status.as_u16(), 200 | 403 | 404)
            && headers.get(&header::CONTENT_ENCODING).is_none_or(<[u8]>::is_empty)
            && length.is_none_or(|length| length >= self.min_length)
            && (is_listed("text/html") || self.types.iter().any(|each| is_listed(each)))
            // gRPC has a compression of its own, and its clients read no other.
            && !found.starts_with("application/grpc")
    }

    fn is_welcome(&self, request: &RequestHead) -> bool {
        let is_spared = |pattern: &Pattern| {
            let agent = request.headers.get(&header::USER_AGENT);
            agent.is_some_and(|agent| pattern.is_match(agent) != Ok(false))
        };
        let lines = request.headers.get_all(const { &header::ACCEPT_ENCODING });
        request.version >= Version::HTTP_11
            && lines.filter_map(ascii_text).flat_map(comma_separated).any(is_gzip)
            && !self.spared_agents.as_ref().is_some_and(is_spared)
    }
}

/// Whether an entry of `Accept-Encoding` asks for gzip.
fn is_gzip(entry: &str) -> bool {
    let (coding, weight) = entry.split_once(';').unwrap_or((entry, "q=1"));
    let weight = weight.trim_start().strip_prefix(['q', 'Q']).and_then(|it| it.strip_prefix('='));
    coding.trim_end().eq_ignore_ascii_case("gzip")
        && weight.and_then(|weight| weight.parse::<f32>().ok()).is_some_and(|weight| weight > 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_has_to_be_named_with_a_weight_above_zero() {
        for entry in ["gzip", "GZip", "gzip;q=0.001", "gzip ; Q=1.0"] {
            assert!(is_gzip(entry), "{entry}");
        }
        for entry in ["*", "x-gzip", "gzipped", "gzip;q=0", "gzip;q=0.000", "gzip;q=", "gzip;"] {
            assert!(!is_gzip(entry), "{entry}");
        }
    }
}
