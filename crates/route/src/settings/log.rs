//! The access log's format, the requests that it leaves out, and the level of the error log.

use super::blocks::BlockedValue;
use crate::{
    budget::Budget,
    template::{Template, escape::Escape},
};

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub is_disabled: bool,
    /// Only requests are left out, and not the connections that are relayed.
    pub omits_requests: bool,
    pub has_unclaimed: bool,
    pub format: Template,
    pub reads_response: bool,
    /// A request for which this is empty or `0` is not logged.
    pub condition: Option<Template>,
    /// Targets that are not logged.
    pub skipped: Vec<BlockedValue>,
    pub escapes_json: bool,
    pub escapes_nothing: bool,
    /// The escaping that the format itself names, for when neither of the above is set.
    pub format_escape: Escape,
    pub level: LogLevel,
}

/// The least severe of the proxy's messages that reach the error log.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum LogLevel {
    Debug,
    #[default]
    Info,
    Warn,
    Error,
}

impl Log {
    pub fn escape(&self) -> Escape {
        match (self.escapes_nothing, self.escapes_json) {
            (true, _) => Escape::BareLog,
            (_, true) => Escape::Json,
            _ => self.format_escape,
        }
    }

    /// Whether a request for this path and query is left out. If a search is given up, the request
    /// is logged, so that no client can hide behind a costly target.
    #[inline]
    pub fn skips(&self, target: &[u8]) -> bool {
        if self.skipped.is_empty() {
            return false;
        }
        let _budget = Budget::open();
        self.skipped.iter().any(|entry| entry.matches(target) == Ok(true))
    }
}
