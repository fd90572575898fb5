//! The head of a request, whichever version of HTTP carried it.

use http::{Method, Version};

use crate::{headers::Headers, target::Target};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub method: Method,
    pub target: Target,
    pub version: Version,
    pub headers: Headers,
}

impl Request {
    /// Stands in for a request whose first line could not be read, so that it can be logged.
    pub fn unreadable(line: &[u8], version: Version) -> Self {
        let method = Method::from_bytes(b"-").unwrap_or_default();
        Self { method, target: Target::unreadable(line), version, headers: Headers::default() }
    }
}
