//! Decides which responses are compressed with Brotli. It is asked before gzip, whose rules it
//! shares.

use http::StatusCode;
use lodesman_http::Headers;

use super::gzip::{accepts, mark_encoded, suits};
use crate::{
    policy::response::{compression::CompressionRules, vary_on},
    request::RequestHead,
};

#[derive(Clone, Debug, Default)]
pub struct Brotli {
    pub is_enabled: bool,
    pub level: u32,
    pub min_length: u64,
    pub types: Vec<String>,
}

impl Brotli {
    /// Above this level, one response's tables take 8 to 32 MiB, or each slice of it holds up its
    /// worker for tens of milliseconds.
    pub const HIGHEST_LEVEL: u32 = 6;

    /// If the body is to be compressed, makes the headers say so and returns the level. `rules` are
    /// those of the route's snippets.
    pub fn negotiate(
        &self,
        rules: &CompressionRules,
        request: &RequestHead,
        status: StatusCode,
        headers: &mut Headers,
    ) -> Option<u32> {
        let types = rules.types.as_deref().unwrap_or(&self.types);
        if !rules.is_enabled.unwrap_or(self.is_enabled)
            || !suits(status, headers, rules.min_length.unwrap_or(self.min_length), types)
        {
            return None;
        }
        vary_on("Accept-Encoding", headers);
        let is_welcome = accepts(request, "br");
        if is_welcome {
            mark_encoded(headers, "br");
        }
        is_welcome.then(|| rules.level.unwrap_or(self.level))
    }
}
