//! The access log's format.

use crate::template::{Template, escape::Escape};

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub is_disabled: bool,
    pub has_unclaimed: bool,
    pub format: Template,
    pub reads_response: bool,
    /// Targets that are not logged.
    pub skipped: Vec<String>,
    pub escapes_json: bool,
    pub escapes_nothing: bool,
}

impl Log {
    pub fn escape(&self) -> Escape {
        match (self.escapes_nothing, self.escapes_json) {
            (true, _) => Escape::BareLog,
            (_, true) => Escape::Json,
            _ => Escape::Log,
        }
    }
}
