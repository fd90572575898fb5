//! Runs a route's rules on the headers of a response, in nginx's order.

use std::time::SystemTime;

use http::StatusCode;
use lodesman_http::{Headers, header};

use crate::{
    policy::{
        headers::is_framing,
        response::{ResponseRules, SetHeader},
    },
    scope::Scope,
};

impl ResponseRules {
    /// `levels` are ordered from the outermost to the innermost: global rules, the route's, an
    /// `if`'s.
    pub fn apply(
        levels: &[&Self],
        scope: &Scope,
        status: StatusCode,
        headers: &mut Headers,
        now: SystemTime,
    ) {
        for rule in levels.iter().flat_map(|level| &level.set) {
            rule.apply(scope, status, headers);
        }
        let is_usual = Self::is_usual(status);
        if let Some(expires) =
            levels.iter().rev().find_map(|level| level.expires).filter(|_| is_usual)
        {
            expires.apply(headers, now);
        }
        let added = levels.iter().rev().map(|level| &level.add).find(|add| !add.is_empty());
        for rule in added.into_iter().flatten().filter(|rule| is_usual || rule.is_always) {
            let is_single =
                [header::CONTENT_TYPE, header::ETAG, header::LAST_MODIFIED].contains(&rule.name);
            match rule.value.header(scope) {
                Some(value) if is_single => headers.insert(&rule.name, value),
                Some(value) => headers.append(&rule.name, value),
                None if is_single => headers.remove(&rule.name),
                None => {}
            }
        }
    }
}

impl SetHeader {
    fn apply(&self, scope: &Scope, status: StatusCode, headers: &mut Headers) {
        let is_of_type = |wanted: &String| {
            let found = headers.text(&header::CONTENT_TYPE);
            let found = found.and_then(|value| value.split(';').next());
            found.is_some_and(|found| found.trim().eq_ignore_ascii_case(wanted))
        };
        let holds = (self.statuses.is_empty() || self.statuses.contains(&status))
            && (self.types.is_empty() || self.types.iter().any(is_of_type));
        match holds.then(|| self.value.header(scope)) {
            None => {}
            Some(Some(value)) if self.appends => headers.append(&self.name, value),
            Some(Some(value)) => headers.insert(&self.name, value),
            Some(None) if self.is_prefix => headers.retain(|header| {
                !header.name_starts_with(self.name.as_str()) || is_framing(header.known())
            }),
            Some(None) => headers.remove(&self.name),
        }
    }
}
